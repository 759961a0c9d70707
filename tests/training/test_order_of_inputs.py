"""Dicts are flattened as the original does it, and a stored policy goes on getting the order that it learned."""

import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.training import PPOConfig, Progress, load, train
from jaxenv.training.networks.mlp import MLP
from jaxenv.training.policy import initial_policy, raw_inputs
from tests.helpers import equal, key

LOW, HIGH = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(0, 9, (1,))
INNER = gymnasium.spaces.Dict([("z", HIGH), ("a", gymnasium.spaces.Discrete(2))])
THEIRS = gymnasium.spaces.Dict([("speed", LOW), ("parts", gymnasium.spaces.Tuple([INNER])), ("fuel", HIGH)])
OBS = {"speed": np.float32([0.5]), "parts": ({"z": np.float32([7]), "a": np.int32(1)},), "fuel": np.float32([2])}
SORTED = [2, 0, 1, 7, 0.5]


class Gauges(jaxenv.Env):
    observation_space = spaces.from_gymnasium(THEIRS)
    action_space = spaces.Discrete(2)

    def reset(self, key):
        return jnp.zeros(()), OBS

    def step(self, key, state, action):
        return state, jaxenv.TimeStep(obs=OBS, reward=1.0, terminated=True)


def first_obs(envs):
    return envs.reset(key())[1][0]


def test_a_space_from_gymnasium_is_flattened_as_there():
    envs = jaxenv.vectorize(Gauges(), 1)
    flat = wrappers.FlattenObservation(wrappers.FrameStack(envs, 1))
    equal(first_obs(flat), gymnasium.spaces.flatten(THEIRS, OBS))
    equal(flat.observation_space.high, gymnasium.spaces.flatten_space(THEIRS).high)
    equal(first_obs(wrappers.FlattenObservation(envs, sort_keys=True)), SORTED)


def test_ppo_sorts_the_keys_of_a_dict_that_it_gets_whole():
    """A run folder stores spaces without their order."""
    policy = initial_policy(key(), MLP(num_outputs=2), Gauges.observation_space, Gauges.action_space, PPOConfig())
    equal(raw_inputs(policy, jax.tree.map(lambda x: x[None], OBS)).vector, [SORTED])


@pytest.mark.slow
@pytest.mark.parametrize("is_older", [True, False])
def test_a_stored_run_is_flattened_as_it_was_trained(is_older, tmp_path):
    def build(**options):
        return wrappers.NormalizeReward(wrappers.FlattenObservation(jaxenv.vectorize(Gauges(), 8), **options))

    config, options = PPOConfig(total_steps=128, num_steps=8), {"run_dir": tmp_path, "progress": False}
    train(build(sort_keys=is_older), config, callback=Progress.stop, **options)
    if is_older:  # It had no such field.
        stored = json.loads((tmp_path / "config.json").read_text())
        del stored["env_fields"]["envs.envs.sort_keys"]
        (tmp_path / "config.json").write_text(json.dumps(stored))
    expected = SORTED if is_older else gymnasium.spaces.flatten(THEIRS, OBS)
    equal(train(build(), resume=True, **options).policy.normalizer.mean, expected)
    equal(first_obs(load(tmp_path, build()).frozen_envs()), expected)


@pytest.mark.parametrize(("domain", "task"), [("walker", "walk"), ("finger", "turn_hard"), ("reacher", "easy")])
def test_a_task_of_the_control_suite_is_flattened_as_dm_control_does_it(domain, task):
    from dm_control import suite
    from dm_control.rl.control import flatten_observation

    obs, envs = suite.load(domain, task).reset().observation, jaxenv.make_vec(f"dm_control/{domain}-{task}-v0", 1)
    flat = wrappers.FlattenObservation(envs).on_observation(None, {name: np.float32(x) for name, x in obs.items()})
    equal(flat, np.float32(flatten_observation(obs)["observations"]))
