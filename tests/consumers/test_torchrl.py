import numpy as np
import pytest
import torch
from torchrl.collectors import Collector
from torchrl.envs import GymEnv, GymWrapper, check_env_specs

import jaxenv
from tests.helpers import Counter, equal, run_export_snippet

torch.set_num_threads(1)


class Quiet(Counter):
    """TorchRL would take the entry "action" of a counter's info for its own."""

    def step(self, key, state, action):
        state, ts = super().step(key, state, action)
        return state, ts.replace(info={})


def collected(env, num_frames):
    collector = Collector(env, None, frames_per_batch=num_frames, total_frames=num_frames)
    (batch,) = (each.clone() for each in collector)
    collector.shutdown()
    return batch


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_an_id_makes_an_env_that_keeps_to_its_specs(env_id):
    check_env_specs(GymEnv(f"jaxenv/{env_id}"))


def test_the_collector_sees_whole_episodes_of_one_env():
    batch = collected(GymEnv("jaxenv/Pendulum-v1"), 450)
    equal(np.flatnonzero(batch["next", "truncated"]), [199, 399])
    assert not batch["next", "terminated"].any()
    goes_on = ~batch["next", "done"][:-1, 0]
    equal((batch["next", "observation"][:-1] == batch["observation"][1:]).all(dim=1), goes_on)


def test_the_collector_gets_final_observations_from_a_batch():
    envs = jaxenv.vectorize(Quiet(), 4, per_env={"goal": np.array([5.0, 9.0] * 2)}, max_episode_steps=6)
    envs = jaxenv.to_gymnasium(envs, autoreset_mode="SameStep")
    batch, lengths = collected(GymWrapper(envs), 48), np.array([[5], [6]] * 2)
    counts = np.arange(12) % lengths
    equal(batch["observation"].reshape(4, 12), counts)
    equal(batch["next", "observation"].reshape(4, 12), counts + 1)
    equal(batch["next", "terminated"].reshape(4, 12), counts + 1 == [[5], [-1]] * 2)
    equal(batch["next", "truncated"].reshape(4, 12), counts + 1 == 6)


def test_the_manuals_snippet():
    assert run_export_snippet("torchrl")["batch"].shape == (16, 64)
