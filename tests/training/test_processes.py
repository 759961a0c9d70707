"""Real processes on loopback, with one CPU device each."""

import contextlib
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import jaxenv
from jaxenv.training import PPOConfig, load, train
from tests.helpers import Noisy, child_environment, close, equal, key, random_policy, wait_until

CONFIG = PPOConfig(total_steps=1024, num_steps=8, num_minibatches=2, hidden_sizes=())
MEMBER = """
import sys, jax, numpy as np, jaxenv
jaxenv.configure(cpu_devices=1, coordinator=sys.argv[2], num_processes=2, process_index=int(sys.argv[-1]))
from jaxenv.runtime.processes import gathered
from jaxenv.training import train
from tests.bridges.gym_envs import Costly
from tests.training.test_processes import CONFIG, rewards

native = train("CartPole-v1", CONFIG, num_envs=16, progress=False)
with jaxenv.from_gym("Acrobot-v1", 8, num_workers=0) as pool:
    bridged = train(pool, CONFIG, run_dir="bridged", progress=False)
with jaxenv.from_gym(Costly, 8, num_workers=0, max_episode_steps=12) as pool:
    assert np.nanmean(train(pool, CONFIG, sum_info=["cost"], progress=False).metrics["info_sum.cost"]) == 0.5
weights = [jax.flatten_util.ravel_pytree(run.policy)[0] for run in (native, bridged)]
own_obs = bridged._arrays["env_state.obs"]
np.savez(f"results{jax.process_index()}", gathered(rewards(jax.devices())), *weights, own_obs)
"""


def rewards(devices):
    envs = jaxenv.vectorize(Noisy(), 6, devices=devices, per_env={"scale": np.arange(6.0)})
    return jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(1), 12)[1].reward


@contextlib.contextmanager
def two_processes(folder, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        joining = f"--coordinator 127.0.0.1:{probe.getsockname()[1]} --num-processes 2 --process-index".split()
    options = {"cwd": folder, "env": {**child_environment(folder), "JAX_NUM_CPU_DEVICES": "1"}, "text": True}
    with contextlib.ExitStack() as stack:
        members = []
        for index in "01":
            command = [sys.executable, *arguments, *joining, index]
            members.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, **options)))
            stack.callback(members[-1].kill)
        yield members


@pytest.mark.slow
def test_two_processes_step_and_train_as_one(tmp_path):
    with two_processes(tmp_path, "-c", MEMBER) as members:
        for member in members:
            errors = member.communicate(timeout=500)[1]
            assert member.returncode == 0, errors
    first, second = (list(dict(np.load(tmp_path / f"results{i}.npz")).values()) for i in range(2))
    close(first[0], rewards(None), 1e-6)
    chex.assert_trees_all_equal(first[:3], second[:3])
    alone = train(jaxenv.make_vec("CartPole-v1", 16, devices=jax.devices()[:2]), CONFIG, progress=False)
    close(first[1], jax.flatten_util.ravel_pytree(alone.policy)[0], 1e-4)
    assert not np.isin(first[3], second[3]).any()  # Each pool has its own episodes.
    assert load(tmp_path / "bridged").policy.normalizer.num_samples == 1024  # Both pools' observations count.
    with jaxenv.from_gym("Acrobot-v1", 16, num_workers=0) as pool:
        resumed = train(pool, run_dir=tmp_path / "bridged", resume=True, progress=False)
    equal(jax.flatten_util.ravel_pytree(resumed.policy)[0], first[2])


@pytest.mark.parametrize("victim", [1, 0])
@pytest.mark.slow
def test_when_one_dies_the_other_stops_and_one_alone_resumes(victim, tmp_path):
    line = "-m jaxenv train tests.helpers:Noisy --total-steps 4e4 --num-envs 16 --num-steps 8 --hidden-sizes"
    with two_processes(tmp_path, *line.split(), "--run-dir", "run", "--checkpoint-seconds", "0") as members:
        wait_until(lambda: members[0].poll() is not None or any(tmp_path.glob("run/checkpoints/[2-9]")))
        members[victim].kill()
        errors = members[1 - victim].communicate(timeout=120)[1]
    assert members[1 - victim].returncode
    assert "Another process has died" in errors or (victim == 0 and "another task died" in errors), errors
    stopped = load(tmp_path / "run").metrics["entropy"]
    resumed = train("tests.helpers:Noisy", run_dir=tmp_path / "run", resume=True, progress=False).metrics["entropy"]
    assert len(stopped) < len(resumed) == 313
    equal(resumed[: len(stopped)], stopped)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_processes": 2}, "all three"),
        ({"coordinator": "127.0.0.1", "num_processes": 2, "process_index": 0}, "HOST:PORT"),
        ({"coordinator": "127.0.0.1:1", "num_processes": 2, "process_index": 2}, "from 0 to 1"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        jaxenv.configure(cache_dir=False, **options)
