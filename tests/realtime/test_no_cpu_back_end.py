"""A JAX that has no back end named "cpu", as with JAX_PLATFORMS=cuda or tpu.

In a child process, XLA's CPU client is registered as "card", and is the only platform.
"""

import pytest

from tests.helpers import python

pytestmark = pytest.mark.every_jax

START = """
import os, sys, warnings
os.environ.update(JAX_PLATFORMS="card", SDL_VIDEODRIVER="dummy")

import jax, jax.extend.backend, numpy as np, pytest
from jaxlib import xla_client

make_client = xla_client.make_cpu_client
jax.extend.backend.register_backend_factory("card", lambda: make_client(num_devices=2))
with pytest.raises(RuntimeError, match="Unknown backend cpu"):
    jax.local_devices(backend="cpu")

import jaxenv
from jaxenv.realtime import Logger, Sampler, play

key, envs = jax.random.key(0), jaxenv.make_vec("CartPole-v1", 2)


def policy(weights, key, obs):
    return jax.numpy.full(2, weights)


def check_sampler(envs, **options):
    with Sampler(envs, policy, key, 3, weights=0, **options) as sampler:
        assert sampler.get().traj.episode_length[:, 0].tolist() == [1, 2, 3]
        sampler.publish(1)
        assert next(batch for batch in sampler if batch.version).traj.action.all()


def check_play(envs):
    with pytest.raises(SystemExit) as ended:
        play(envs, policy, weights=1, on_step=sys.exit)
    assert ended.value.code.action.tolist() == [[1, 1]]
"""

WORKS = """
with warnings.catch_warnings(action="error"):
    jaxenv.configure(cache_dir=False)
check_sampler(envs)
check_sampler(envs, device=jax.devices()[-1])
check_sampler(jaxenv.make_vec("CartPole-v1", 2, devices=jax.devices()))
check_play(envs)
with jaxenv.from_gym("CartPole-v1", 2, num_workers=0, render_mode="rgb_array") as bridged:
    check_sampler(bridged)
    check_play(bridged)
exported = jaxenv.to_gymnasium(envs)
exported.reset(seed=0)
assert exported.step(np.zeros(2, int))[1].tolist() == [1, 1]
"""

WITHOUT_A_SPARE_CPU = """
del xla_client.make_cpu_client
check_sampler(envs)
check_play(envs)
"""

REFUSES = """
def refused():
    return pytest.raises(RuntimeError, match="needs JAX's CPU back end.* Set JAX_PLATFORMS=card,cpu, or")

with pytest.raises(RuntimeError, match="cannot make 3 CPU devices"):
    jaxenv.configure(cpu_devices=3)
with Logger(csv="log.csv") as logger:
    logger.log(0, {"loss": jax.numpy.ones(())})
    with refused():
        jax.jit(lambda loss: logger.log(1, {"loss": loss}))(1.0)
checked = jaxenv.wrappers.CheckActions(envs)
state, _ = checked.reset(key)
with refused():
    jax.jit(checked.step)(state, np.array([0, 2]))
_, ts = jax.jit(checked.replace(warn=False).step)(state, np.array([0, 2]))
assert ts.info["invalid_action"].tolist() == [False, True]
os.environ["JAXENV_PUBLIC_CALLBACK"] = "1"
with jaxenv.from_gym("CartPole-v1", 2, num_workers=0) as bridged, refused():
    check_sampler(bridged)
"""


@pytest.mark.parametrize("script", [WORKS, WITHOUT_A_SPARE_CPU, REFUSES], ids=["works", "no spare CPU", "refuses"])
@pytest.mark.sampled
def test_without_a_cpu_back_end(tmp_path, script):
    assert python(tmp_path, "-c", f"{START}{script}print('done')").stdout.endswith("done\n")
