"""Wrappers as users write them, and the check that holds them to the contract."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.wrappers import Wrapper
from tests.helpers import Counter, Noisy, close, counters, equal, idle, key, play


class ActionDelay(Wrapper):
    def on_reset(self, key, obs):
        return jnp.zeros(self.action_space.shape, self.action_space.dtype)

    def on_action(self, key, memory, action):
        return action, memory


class Shaped(Wrapper):
    weight: float = 10.0

    def on_reset(self, key, obs):
        return obs[0]

    def on_step(self, key, memory, ts):
        return ts.obs[0], ts.replace(reward=self.weight * (ts.obs[0] - memory) - ts.info["cost"])


class EndsAtTwo(Wrapper):
    def on_step(self, key, memory, ts):
        return memory, ts.replace(terminated=ts.obs[0] >= 2)


class ShowsStart(Wrapper):
    """Observes a number that it draws for each episode."""

    observation_space = spaces.Box(0, 1, shape=())

    def on_reset(self, key, obs):
        return jax.random.uniform(key, dtype=jnp.float32)

    def on_observation(self, memory, obs):
        return memory


def test_a_delayed_action_does_not_reach_the_next_episode():
    ts = play(ActionDelay(counters([2.0, 3.0])), 6, actions=jnp.ones(2, jnp.int32))
    equal(ts.info["action"].T, [[0, 1, 0, 1, 0, 1], [0, 1, 1, 0, 1, 1]])


def test_a_shaped_reward_sees_the_true_successor_and_leaves_the_raw_return():
    ts = play(Shaped(counters([2.0])), 4)
    equal(ts.reward[:, 0], [9, 10, 9, 10])
    equal(ts.episode_return[:, 0], [1, 2, 1, 2])


def test_a_flag_that_a_hook_sets_ends_the_episode_for_the_wrappers_inside_and_outside():
    ts = play(wrappers.FrameStack(EndsAtTwo(Shaped(counters([9.0]))), 2), 4)
    equal(ts.terminated[:, 0], [False, True, False, True])
    equal(ts.reward[:, 0], [9, 10, 9, 10])
    equal(ts.obs[:, 0, :, 0], [[0, 1], [0, 0], [0, 1], [0, 0]])
    equal(ts.final_obs[1, 0, :, 0], [1, 2])
    equal(ts.episode_length[:, 0], [1, 2, 1, 2])


def test_each_instance_and_episode_has_its_own_draw_and_final_obs_has_the_old_one():
    ts = play(ShowsStart(counters([2.0, 2.0])), 4)
    assert len(np.unique(ts.obs)) == 6
    equal(ts.final_obs[1], ts.obs[0])
    equal(play(ShowsStart(counters([2.0])), 4).obs[:, 0], ts.obs[:, 0])


def test_a_wrappers_number_is_a_leaf():
    def total(weight):
        return play(Shaped(counters([2.0]), weight), 4).reward.sum()

    close(jax.grad(total)(1.0), 4)


def test_it_runs_around_bridged_envs():
    with EndsAtTwo(ActionDelay(jaxenv.from_gym("Pendulum-v1", 2, num_workers=0))) as envs:
        assert play(envs, 3).obs.shape == (3, 2, 3)
        assert isinstance(envs.unwrapped, jaxenv.BridgedVectorEnv)


@pytest.mark.parametrize("wrap", [ActionDelay, Shaped, EndsAtTwo, ShowsStart])
@pytest.mark.sampled
def test_sound_wrappers_pass_the_check(wrap):
    jaxenv.check_wrapper(wrap, Counter(4.0))


def having(**members):
    return type("Faulty", (Wrapper,), members)


def remembers_zero(self, key, obs):
    return 0.0


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"on_stepp": lambda *_: None}, "is no hook.*Did you mean 'on_step'"),
        ({"on_reset": lambda self, key, obs: key}, "memory holds a key"),
        ({"on_action": lambda self, key, memory, action: action}, "must return a pair"),
        (
            {"on_reset": remembers_zero, "on_action": lambda self, key, memory, action: (action, action)},
            "must return a memory like the one from on_reset",
        ),
        ({"on_step": lambda self, key, memory, ts: (memory, ts.replace(obs=ts.obs + 1))}, "Do that in on_observation"),
        ({"on_step": lambda self, key, memory, ts: (memory, ts.replace(info=1))}, "info must be a dict"),
        ({"on_step": lambda self, key, memory, ts: (memory, ts.replace(reward=ts.obs))}, "must have shape"),
        ({"on_step": lambda self, key, memory, ts: (memory, ts.replace(truncated=ts.reward))}, "must be a bool"),
        ({"on_observation": lambda self, memory, obs: obs[0]}, "observation_space that fits it"),
    ],
)
def test_a_hook_of_the_wrong_form_is_refused_at_its_first_use(members, message):
    def use():
        envs = having(**members)(counters([2.0, 3.0]))
        envs.step(envs.reset(key())[0], idle(envs))

    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(use)


def paying_when_masked(self, state, actions, mask=None):
    state, ts = Wrapper.step(self, state, actions, mask)
    return state, ts.replace(reward=ts.reward + 1)


class Tally(Wrapper):
    """Writes its own step, and adds a total to the reward."""

    counts_masked_steps: bool = False
    is_cleared: bool = True

    def reset(self, key):
        state, obs = super().reset(key)
        return state._replace(own=jnp.zeros(self.num_envs)), obs

    def step(self, state, actions, mask=None):
        state, ts = super().step(state, actions, mask)
        total = state.own + (ts.active | self.counts_masked_steps) * (2 + actions[:, 0])
        reward = ts.active * total
        return state._replace(own=total * ~(ts.done & self.is_cleared)), ts.replace(reward=reward)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (having(on_observation=lambda self, memory, obs: obs + np.random.rand()), "hidden state or NumPy randomness"),
        (having(on_observation=lambda self, memory, obs: obs if obs[0] else -obs), "test_your_own.py"),
        (having(on_step=lambda self, key, memory, ts: (memory, ts.replace(reward=jnp.nan))), "ts.reward is NaN"),
        (having(observation_space=spaces.Box(0, 1, shape=(2,))), "ts.obs is outside"),
        (having(observe=lambda self, state: self.envs.observe(state.inner) + 1), "differs between step and observe"),
        (having(step=paying_when_masked), "reward.* is not zero for an instance that is masked"),
        (lambda envs: Tally(envs, counts_masked_steps=True), "changes after a step that a mask left out"),
        (lambda envs: Tally(envs, is_cleared=False), "depends on the episode before. Clear it"),
        (Tally, "depends on the episode before a reset_where"),
    ],
)
@pytest.mark.sampled
def test_the_check_names_each_fault(wrap, message):
    with pytest.raises(jaxenv.EnvCheckError, match=message):
        jaxenv.check_wrapper(wrap, Noisy())


def test_the_check_takes_no_wrapper_that_is_already_built():
    with pytest.raises(TypeError, match="builds the envs itself"):
        jaxenv.check_wrapper(ActionDelay(counters([2.0])), Counter())


def test_the_normalisers_statistics_can_be_read_through_other_wrappers():
    envs = ActionDelay(wrappers.NormalizeReward(wrappers.NormalizeObservation(counters([9.0, 9.0])), gamma=1.0))
    state, _ = envs.reset(key())
    for _ in range(4):
        state, _ = envs.step(state, idle(envs))
    found = jax.jit(wrappers.running_statistics)(envs, state)
    close([found["obs"][name].squeeze() for name in ("mean", "variance", "count")], [2, 2, 10])
    close([found["return"][name] for name in ("mean", "variance", "count")], [2.5, 1.25, 8])
    with pytest.raises(ValueError, match="keep no statistics"):
        wrappers.running_statistics(envs.unwrapped, envs.unwrapped.reset(key())[0])


def test_an_observation_hook_that_wants_a_key_is_told_where_to_draw():
    class Noise(Wrapper):
        def on_observation(self, key, memory, obs):
            return obs + jax.random.normal(key, obs.shape)

    with pytest.raises(TypeError, match="Draw noise in on_reset and on_step"):
        Noise(counters([3.0]))
