"""On a real NVIDIA GPU. Each runs in a process of its own, since the other tests hold JAX to the CPU."""

import pytest

from tests.helpers import python

pytestmark = pytest.mark.gpu

START = """
import functools, jax, numpy as np, jaxenv
from jaxenv.kernels.primitive import kernel_p, kernels_in
from jaxenv.kernels.targets import route
from tests.helpers import PHYSICS_IDS, key, random_policy
from tests.kernels import targets, test_operations, test_programs
assert jax.default_backend() == "gpu"

def check(kernel, operands):
    assert route(kernel, "cuda").description == "PTX"
    on_card = jax.device_get(kernel_p.bind(*operands, kernel=kernel))
    targets.assert_same_bits(on_card, targets.by_host_reference(kernel, *operands))
"""
PROGRAMS = {
    "operations": """
jax.config.update("jax_enable_x64", True)
types = test_operations.TYPES[:-1]
for dtype in types:
    with jax.default_device("cpu"):
        found = test_operations.compare(functools.partial(test_operations.exact_operations, targets=types), dtype, [])
    check(*found)
""",
    "generated programs": """
for seed in range(20):
    inputs = test_programs.inputs(seed)
    check(targets.kernel_for(test_programs.generated(seed), *inputs), targets.as_rows(inputs))
""",
    "derivatives": """
for env_id in ("Hopper-v5", "Ant-v5"):
    env = jaxenv.make(env_id)
    slopes = jax.jit(jax.vmap(jax.jacrev(lambda action: env.step(key(), env.reset(key())[0], action)[1].obs)))
    actions = env.action_space.sample(key(), 300)
    assert "xla.gpu.ptx" in slopes.lower(actions).as_text()
    on_card, on_cpu = (np.asarray(slopes(jax.device_put(actions, jax.devices(x)[0]))) for x in ("cuda", "cpu"))
    assert np.quantile(np.abs(on_card - on_cpu).max((1, 2)), 0.9) < 1e-3 * np.abs(on_cpu).max(), env_id
""",
    "rollouts": """
for env_id in PHYSICS_IDS:
    envs = jaxenv.make_vec(env_id, 4096)
    run = jax.jit(lambda key: jaxenv.rollout(envs, envs.reset(key)[0], random_policy(envs), key, 200)[1].reward)
    assert "xla.gpu.ptx" in run.lower(key()).as_text()
    on_card, on_cpu = (np.asarray(run(jax.device_put(key(), jax.devices(x)[0]))).sum(0) for x in ("cuda", "cpu"))
    assert abs(on_card.mean() - on_cpu.mean()) <= 4 * on_cpu.std() / 4096**0.5, env_id
""",
}


@pytest.fixture(autouse=True)
def _with_the_gpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda,cpu")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several of these tests may run at once.
    monkeypatch.delenv("XLA_FLAGS")


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_card_agrees_with_the_host(name, tmp_path):
    assert "plain JAX" not in python(tmp_path, "-c", START + PROGRAMS[name]).stderr


def test_doctor_finds_ptx_and_agreement(tmp_path):
    report = python(tmp_path, "-m", "jaxenv", "doctor").stdout
    assert report.count("Path        PTX\n") == report.count("Results     agree") == 3
