import threading

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import jaxenv
from tests.exports.test_gymnasium import HOST_REFERENCES, HostReference, make_source
from tests.helpers import Noisy, equal, run_export_snippet
from tests.training.test_networks import Rules

torch.set_num_threads(1)


@pytest.mark.parametrize("kind", ["native", "wrapped", "bridged"])
def test_equals_dummy_vec_env(kind):
    ours, theirs = jaxenv.to_sb3(make_source(kind)), DummyVecEnv(HOST_REFERENCES)
    equal(ours.reset(), theirs.reset())
    for (*actual, infos), (*expected, their_infos) in [(ours.step(a), theirs.step(a)) for a in np.ones((7, 3), int)]:
        for mine, wanted in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(mine, wanted, strict=True)
            assert mine.flags.writeable
        for info, done in zip(infos, actual[2], strict=True):
            assert not done or info["episode"]["r"] == info.pop("episode")["l"] == info["count"]
        assert infos == their_infos


def test_seeds_attributes_and_refusals():
    envs = jaxenv.to_sb3(jaxenv.vectorize(Noisy(), 2))
    starts = [envs.seed(3) and envs.reset(), envs.seed(3) and envs.reset(), envs.reset()]
    equal(starts[0], starts[1])
    assert (starts[1] != starts[2]).any()
    assert not envs.has_attr("action_masks")
    with pytest.raises(AttributeError, match="from_gym"):
        envs.set_attr("scale", 2)
    envs.set_options({"low": 0})
    with pytest.raises(ValueError, match="no options"):
        envs.reset()

    envs = jaxenv.to_sb3(jaxenv.from_gym(HOST_REFERENCES, num_workers=2))
    envs.set_attr("goal", [1], indices=[1])
    assert envs.get_attr("goal") == envs.env_method("evaluate", "self.goal") == [2, [1], 9]
    envs.close()


class Locked(HostReference):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def action_masks(self):
        return np.array([True, False])


def test_has_attr_sends_no_value():
    envs = jaxenv.to_sb3(jaxenv.from_gym(Locked, 2, num_workers=1))
    assert [envs.has_attr(name) for name in ("action_masks", "lock", "gravity")] == [True, True, False]
    envs.close()


def test_parameters_the_frame_rate_and_what_a_reset_reports():
    envs = jaxenv.to_sb3(jaxenv.make_vec("CartPole-v1", 2, per_env={"gravity": np.array([1.0, 2.0])}))
    assert (envs.get_attr("gravity"), envs.metadata["render_fps"]) == ([1, 2], 50)

    envs, taxi = jaxenv.to_sb3(jaxenv.make_vec("Taxi-v4", 3, max_episode_steps=1)), gymnasium.make("Taxi-v4").unwrapped
    for move_on in (envs.reset, lambda: envs.step(np.zeros(3, int))[0]):
        expected = [taxi.action_mask(obs) for obs in move_on()]
        equal([info["action_mask"] for info in envs.reset_infos], expected)


def test_ppo_learns():
    envs = VecNormalize(VecMonitor(jaxenv.to_sb3(jaxenv.make_vec("CartPole-v1", 32))))
    model = PPO("MlpPolicy", envs, n_steps=32, batch_size=256, learning_rate=2e-3, seed=0).learn(15_000)
    assert evaluate_policy(model, envs, 32)[0] > 150


class Aim(Noisy):
    """The best action is the position, less 1.5."""

    def step(self, key, state, action):
        return state, jaxenv.TimeStep(obs=self.observe(state), reward=-abs(action[0] - state + 1.5), terminated=True)


def test_sac_learns():
    envs = VecMonitor(jaxenv.to_sb3(jaxenv.vectorize(Aim(), 8)))
    model = SAC("MlpPolicy", envs, 1e-2, ent_coef=0.01, policy_kwargs={"net_arch": [32]}, seed=0).learn(4000)
    assert evaluate_policy(model, envs, 64)[0] > -0.1
    assert isinstance(envs.action_space, gymnasium.spaces.Box)


class RulesFromZero(Rules):
    action_space = jaxenv.spaces.Discrete(4)  # SB3 knows no other start.

    def step(self, key, mask, action):
        return super().step(key, mask, action + 1)


def illegal_moves_while_learning(model, is_illegal):
    counts = []
    model.learn(512, lambda variables, _: counts.append(sum(map(is_illegal, variables["infos"]))) or True)
    return sum(counts)


def test_maskable_ppo_obeys_a_mask_in_the_observation():
    envs = VecMonitor(jaxenv.to_sb3(jaxenv.vectorize(RulesFromZero(), 8)))
    for kind in (PPO, MaskablePPO):
        model = kind("MultiInputPolicy", envs, n_steps=32, n_epochs=1, seed=0)
        assert (illegal_moves_while_learning(model, lambda info: info["illegal"]) == 0) == (kind is MaskablePPO)
    assert evaluate_with_masks(model, envs, 8)[0] > 0


@pytest.mark.parametrize("bridged", [False, True])
def test_maskable_ppo_obeys_taxis_mask(bridged):
    """Taxi charges 10 for an illegal pick-up or drop-off, and 1 for any other move."""
    taxis = jaxenv.make_vec("Taxi-v4", 8, max_episode_steps=10)
    if bridged:
        taxis = jaxenv.from_gym("Taxi-v4", 8, num_workers=0, max_episode_steps=10, info_to_obs=["action_mask"])
    envs = jaxenv.to_sb3(taxis)
    model = MaskablePPO("MultiInputPolicy" if bridged else "MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(512)
    assert min(episode["r"] for episode in model.ep_info_buffer) == -10
    envs.close()


def test_a_mask_with_a_row_for_each_entry_is_laid_end_to_end():
    space = jaxenv.spaces.Dict(action_mask=jaxenv.spaces.MultiBinary((2, 3)))

    class Rows(jaxenv.Env):
        observation_space, action_space = space, jaxenv.spaces.MultiDiscrete([2, 3])

        def reset(self, key):
            return 0, {"action_mask": np.array([[0, 1, 0], [1, 0, 1]], np.int8)}

        def step(self, key, state, action):
            return state, jaxenv.TimeStep(obs=self.reset(key)[1], reward=0, terminated=False)

    envs = jaxenv.to_sb3(jaxenv.vectorize(Rows(), 2))
    with pytest.raises(RuntimeError, match="reset first"):
        envs.env_method("action_masks")
    envs.reset()
    equal(envs.env_method("action_masks", indices=1), [[False, True, True, False, True]])


def test_the_manuals_snippet():
    assert run_export_snippet("sb3")["envs"].num_envs == 16


def test_set_state_reaches_the_instances_that_are_named():
    ours = jaxenv.to_sb3(jaxenv.make_vec("InvertedPendulum-v5", 3))
    theirs = DummyVecEnv([lambda: gymnasium.make("jaxenv/InvertedPendulum-v5")] * 3)
    untouched = ours.reset()[1]
    theirs.reset()
    for envs in (ours, theirs):
        envs.env_method("set_state", np.array([0.1, 0.05]), np.zeros(2), indices=[0])
        envs.get_attr("set_state", 2)[0](np.array([-0.1, 0.0]), np.ones(2))
    equal(ours.env_method("state_vector", indices=1), [untouched])
    steps = [envs.step(np.ones((3, 1), np.float32))[0][::2] for envs in (ours, theirs)]
    speeds = [[data.qvel for data in envs.get_attr("data", [0, 2])] for envs in (ours, theirs)]
    np.testing.assert_allclose(*steps, atol=1e-5)
    np.testing.assert_allclose(*speeds, atol=1e-5)
