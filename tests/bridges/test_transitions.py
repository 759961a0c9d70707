"""A bridged env gives the transitions that the Gym env does, in the form that a native one would."""

import contextlib
import functools
import io
import warnings

import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import jaxenv
from jaxenv import wrappers
from jaxenv.bridges.state import instance_seeds
from tests.bridges.gym_envs import Costly, Counter, Echo, FourValues, Lazy, Returning, Sloppy
from tests.helpers import close, counters, equal, idle, idle_policy, key, play, random_policy, scan, slow_but
from tests.wrappers.test_contract import MASK, WRAPPERS, in_every_wrapper


def gym_counters(goals):
    return [functools.partial(Counter, goal) for goal in goals]


def random_rollout(envs, num_steps, seed=0):
    return jaxenv.rollout(envs, envs.reset(key(seed))[0], random_policy(envs), key(), num_steps)[1]


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.sampled
def test_counters_match_native_ones_through_masks_and_resets(bridge, each_callback, num_workers):
    def script(envs):
        state, first = envs.reset(key())
        state, everyone = scan(envs, state, 7)
        state, some = scan(envs, state, 4, mask=MASK)
        state, restarted = envs.reset_where(state, ~MASK)
        state, rest = scan(envs, state, 5)
        return (
            first,
            restarted,
            envs.observe(state),
            [ts.replace(info=ts.info["count"]) for ts in (everyone, some, rest)],
        )

    goals = [2.0, 3.0, 4.0, 9.0]
    envs = bridge(gym_counters(goals), max_episode_steps=3, info_keys={"count": 0.0}, num_workers=num_workers)
    expected = script(counters(goals, max_episode_steps=3))
    chex.assert_trees_all_equal(jax.jit(script)(envs), expected, strict=True)
    chex.assert_trees_all_equal(script(envs), expected, strict=True)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Blackjack-v1", "HalfCheetah-v5", "ALE/Pong-v5"])
@pytest.mark.sampled
def test_matches_gymnasium_stepped_by_hand(bridge, env_id):
    envs = bridge(env_id, 2, max_episode_steps=12, num_workers=1)
    traj = jax.device_get(random_rollout(envs, 30))
    env = gymnasium.make(env_id, max_episode_steps=12)
    obs, _ = env.reset(seed=int(instance_seeds(key(), 2)[1]))
    for t in range(30):
        row = jax.tree.map(lambda x, t=t: x[t, 1], traj)
        close(row.obs, obs)
        obs, reward, terminated, truncated, _ = env.step(row.action)
        close(row.next_obs, obs)
        close((row.reward, row.terminated, row.truncated), (reward, terminated, truncated))
        if terminated or truncated:
            obs, _ = env.reset()
    env.close()


@pytest.mark.parametrize("source", ["CartPole-v1", Sloppy, FourValues])
@pytest.mark.sampled
def test_results_depend_on_the_key_alone(bridge, source):
    envs = bridge(source, 6)
    expected = random_rollout(envs, 40)
    chex.assert_trees_all_equal(random_rollout(envs, 40), expected)
    chex.assert_trees_all_equal(random_rollout(bridge(source, 6, num_workers=4), 40), expected)
    equal(bridge(source, 3).reset(key())[1], expected.obs[0, :3])
    starts = np.concatenate([bridge(source, 64).reset(key(seed))[1] for seed in (0, 1)])
    assert len(np.unique(starts, axis=0)) == 128


def test_reset_where_with_a_key_restarts_the_streams(bridge):
    envs = bridge("CartPole-v1", 4)
    _, fresh = envs.reset(key(5))
    state, before = envs.reset(key())
    _, obs = envs.reset_where(state, MASK, key(5))
    equal(obs, np.where(MASK[:, None], fresh, before))


def test_a_sloppy_env_corrupts_nothing(bridge, each_callback):
    np.random.seed(3)
    traj = random_rollout(bridge(Sloppy, 3), 30)
    assert np.random.rand() == np.random.RandomState(3).rand()
    equal(traj.terminated, traj.next_obs[..., 0] < 0.3)
    equal(traj.next_obs[1:, :, 2], np.where(traj.done[:-1], 0, 2 * traj.action[:-1, :, 0]))
    equal(traj.reward, 0.5)


def test_kept_results_stay_as_they_were(bridge):
    envs = bridge(Counter, 1024, num_workers=1)
    state, first = envs.reset(key())
    state, ts = envs.step(state, idle(envs))
    for _ in range(3):
        state, _ = envs.step(state, idle(envs))
    equal(first, 0)
    equal(ts.obs, 1)


def test_the_four_value_api(bridge):
    envs = bridge(FourValues, 2)
    ts = play(envs, 3, actions=jnp.array([0, 1]))
    equal(ts.terminated, [[0, 1]] * 3)
    equal(ts.truncated, [[0, 0], [0, 0], [1, 0]])
    equal(ts.final_obs[:, 0, 0], [1, 2, 3])
    equal(envs.render(envs.reset(key())[0]), np.ones((2, 3, 3)))


@pytest.mark.parametrize("by_id", [False, True])
def test_gym_0_26(bridge, by_id):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        import gym
    if "Old-v0" not in gym.envs.registry:
        gym.register("Old-v0", "gym.envs.classic_control:CartPoleEnv", max_episode_steps=500)
    source = "Old-v0" if by_id else lambda: gym.make("CartPole-v1", disable_env_checker=True)
    envs = bridge(source, 2, num_workers=1)
    assert envs.max_episode_steps == 500
    chex.assert_trees_all_equal(random_rollout(envs, 60), random_rollout(bridge("CartPole-v1", 2), 60))


def test_a_cost_arrives_in_info(bridge):
    equal(play(bridge(Costly, 1), 3).info["cost"][:, 0], [0, 0.5, 0])


@pytest.mark.sampled
def test_nested_spaces_go_both_ways(bridge, each_callback, x64):
    parts = [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([[2, 3]]), spaces.MultiBinary(2)]
    boxes = [
        (str(np.dtype(kind)), spaces.Box(0, 9, (2,), kind)) for kind in (np.uint8, np.float16, np.float64, np.int64)
    ]
    envs = bridge(Echo, 2, space=spaces.Dict([("z", spaces.Tuple(parts)), *boxes]))
    actions = envs.action_space.sample(key(), 2)
    _, ts = jax.jit(envs.step)(envs.reset(key())[0], actions)
    chex.assert_trees_all_equal(ts.obs, actions, strict=True)
    assert ts.reward.dtype == jnp.zeros(()).dtype


@pytest.mark.parametrize("space", [spaces.Text(3), spaces.Sequence(spaces.Discrete(2))])
def test_a_space_with_no_fixed_shape_is_refused_by_name(bridge, space):
    with pytest.raises(TypeError, match=rf"observation_space\['words'\] is a {type(space).__name__}.* pad"):
        bridge(Echo, 1, space=spaces.Dict(words=space))


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 1, (3,)), np.zeros(1), r"shape \(1,\), but must have shape \(3,\)"),
        (spaces.Box(0, 1, (3,)), None, "must hold numbers"),
        (spaces.Box(0, 9, (1,), np.int64), np.array([2**40 + 5]), "1099511627781, which int32 cannot"),
        (spaces.Discrete(3), 2**40, "int32|too large"),
        (spaces.Box(0, 255, (1,), np.uint8), np.array([0.5]), "0.5, which uint8 cannot"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, r"obs\['a'\] is in the space"),
    ],
)
def test_an_observation_that_would_change_on_the_way_is_refused(bridge, space, value, message):
    envs = bridge(Returning, 1, space=space, value=value)
    with pytest.raises(jaxenv.BridgeError, match=message):
        envs.step(envs.reset(key())[0], idle(envs))


def test_a_lazy_observation(bridge):
    equal(play(bridge(Returning, 1, space=spaces.Box(0, 9, (2,)), value=Lazy([1, 2])), 1).obs, [[[1, 2]]])


def test_info_describes_the_step_and_the_mask_belongs_to_the_observation(bridge):
    envs = bridge("Taxi-v4", 2, info_keys=["prob"], info_to_obs=["action_mask"], max_episode_steps=4)
    traj, taxi = random_rollout(envs, 9), gymnasium.make("Taxi-v4").unwrapped
    for obs in (traj.obs, traj.next_obs):
        equal(obs["action_mask"].reshape(-1, 6), [taxi.action_mask(int(each)) for each in obs["obs"].ravel()])
    equal(traj.info["prob"], 1)
    with pytest.raises(ValueError, match="Did you mean 'prob'"):
        bridge("Taxi-v4", 1, info_keys=["porb"])


def test_reset_options_reach_every_reset(bridge):
    equal(random_rollout(bridge(Counter, 1, goal=7, reset_options={"start": 5}), 5).obs[:, 0, 0], [5, 6, 5, 6, 5])


def test_the_time_limit_replaces_an_ids_and_only_shortens_a_factorys(bridge):
    def factory():
        return gymnasium.make("Pendulum-v1", max_episode_steps=5)

    cases = [("Pendulum-v1", ..., 200), ("Pendulum-v1", 202, 202), ("Pendulum-v1", None, None)]
    for source, given, limit in [*cases, (factory, 3, 3), (factory, 9, 5), (factory, None, 5)]:
        envs = bridge(source, 1, max_episode_steps=given)
        assert envs.max_episode_steps == limit
        assert next(iter(np.flatnonzero(play(envs, 205).truncated) + 1), None) == limit


def test_evaluate_gives_each_instance_its_quota(bridge, each_callback):
    envs = bridge(gym_counters([2, 100]))
    assert jaxenv.evaluate(envs, idle_policy(envs), key(), 10).lengths.mean() == 51
    assert envs.get_attr("steps_ever") == [10, 500]
    equal(jaxenv.evaluate(envs, idle_policy(envs), key(), 4, max_steps=5).lengths, [2, 5, 2, 5])


class Steered(Counter):
    action_space = spaces.Box(-1, 1, (1,))


class NativeSteered(jaxenv.Env):
    goal: float = 3.0
    observation_space, action_space = jaxenv.spaces.Box(0, 1e6, (1,)), jaxenv.spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return jnp.zeros(1), jnp.zeros(1)

    def step(self, key, state, action):
        return state + 1, jaxenv.TimeStep(obs=state + 1, reward=1.0, terminated=state[0] + 1 >= self.goal)

    def render(self, state):
        return jnp.full((4, 6, 3), state[0], jnp.uint8)


def test_a_gym_env_has_no_state_to_observe(bridge):
    with pytest.raises(TypeError, match="no pure Env behind it"):
        wrappers.StateObservation(bridge(Steered, 4, goal=3))


@pytest.mark.parametrize("name", slow_but([*sorted(WRAPPERS.keys() - {"StateObservation"}), "all"], ["all"]))
@pytest.mark.slow
def test_every_wrapper_does_what_it_does_on_native_envs(bridge, name):
    wrap = WRAPPERS.get(name, in_every_wrapper)

    @jax.jit
    def script(envs):
        state, ts = scan(envs, envs.reset(key())[0], 5, mask=np.arange(4) < 3)
        return ts, envs.reset_where(state, MASK)[1]

    actual, expected = script(wrap(bridge(Steered, 4, goal=3))), script(wrap(jaxenv.vectorize(NativeSteered(), 4)))
    chex.assert_trees_all_equal_shapes_and_dtypes(actual, expected)
    chex.assert_trees_all_close(actual, expected, atol=1e-5)


@pytest.mark.slow
def test_frozen_statistics_carry_from_a_native_env_onto_a_bridged_one(bridge):
    native = wrappers.NormalizeObservation(counters([3.0, 5.0]))
    state, _ = scan(native, native.reset(key())[0], 9)
    onto = native.frozen(state, onto=bridge(gym_counters([3, 5])))
    close(play(onto, 6).obs, play(native.frozen(state), 6).obs)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_attributes_methods_and_frames(bridge, num_workers):
    envs = bridge(lambda: gymnasium.wrappers.TimeLimit(Counter(), 9), 3, num_workers=num_workers)
    envs.set_attr("goal", [1, 2, 3])
    envs.set_attr("goal", 5, ids=1)
    assert envs.get_attr("goal", [2, 1, 0]) == [3, 5, 1]
    state, _ = scan(envs, envs.reset(key())[0], 4)
    assert envs.call("evaluate", "self.count") == [0, 4, 1]
    equal(envs.render(state, 1), np.full((4, 6, 3), 4))
    with pytest.raises(AttributeError, match="Did you mean 'goal'"):
        envs.set_attr("gaol", 1)
    with pytest.raises(ValueError, match="each of 3 instances"):
        envs.set_attr("goal", [1, 2])
    with pytest.raises(jaxenv.BridgeError, match="outside jit"):
        jax.jit(lambda: envs.get_attr("goal"))()
    equal(envs.step(state, idle(envs))[1].final_obs[:, 0], [1, 5, 2])


def test_a_gymnasium_env_draws_without_a_render_mode(bridge):
    envs = bridge("CartPole-v1", 1, num_workers=1)
    frame = envs.render(envs.reset(key())[0])
    assert frame.shape == (400, 600, 3)
    assert frame.std() > 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("Cartpole-v1", 1), {}, "Did you mean 'CartPole-v1'"),
        ((Counter(), 1), {}, "pass a function that builds it"),
        ((Counter,), {}, "needs num_envs"),
        (([Counter], 2), {}, "Leave num_envs out"),
        (([Counter, Sloppy],), {}, "the same spaces"),
        ((lambda one=Counter(): one, 2), {}, "the same env twice"),  # noqa: B008
        ((Counter, 1), {"info_keys": "count"}, "list of names"),
        ((Counter, 1), {"timeout": 0}, "timeout"),
        ((Counter, 1), {"num_workers": -1}, "num_workers"),
        ((Counter, 1), {"gaol": 1}, "gaol"),
    ],
)
def test_bad_arguments(bridge, arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bridge(*arguments, **options)
