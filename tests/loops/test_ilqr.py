import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

import jaxenv
from jaxenv import spaces
from jaxenv.planning import CEM, ILQR, simulate
from jaxenv.planning.ilqr.coordinates import Coordinates, correction
from jaxenv.wrappers import StateObservation
from tests.envs.real_dm_control import real_env
from tests.helpers import close, equal, key
from tests.loops.test_planning import Line

A, B = np.array([[1.0, 0.2], [0.1, 1.0]]), np.array([[0.1, 0.0], [0.2, 0.3]])
LOW, HIGH = np.array([-1.0, -3.0]), np.array([2.0, 0.5])


class Linear(jaxenv.Env):
    """A linear system with a quadratic cost. Its state also has a counter, a key, a reading and a fixed goal."""

    observation_space = spaces.Dict({"x": spaces.Box(-np.inf, np.inf, (2,)), "t": spaces.Discrete(100)})
    action_space = spaces.Box(LOW, HIGH)

    def reset(self, key):
        state = {"x": jnp.array([3.0, 1.0]), "t": 0, "key": key, "reading": jnp.zeros(600), "goal": jnp.zeros(2)}
        return state, {"x": state["x"], "t": 0}

    def step(self, key, state, action):
        x, t = A @ state["x"] + B @ jnp.clip(action, LOW, HIGH), state["t"] + 1
        reward = -quadratic({"x": x - state["goal"]}, action)
        state = state | {"x": x, "t": t, "reading": jnp.full(600, x[0])}
        return state, jaxenv.TimeStep(obs={"x": x, "t": t}, reward=reward, terminated=False, info={"cost": 1.0})


def quadratic(obs, action):
    return obs["x"] @ obs["x"] + 0.1 * action @ action


def best_actions(x, horizon):
    """By bounded least squares, for a discount of 0.9 and a terminal value of -5 x.x."""

    def residuals(actions):
        rows, y = [], x
        for t, action in enumerate(actions.reshape(-1, 2)):
            y = A @ y + B @ action
            rows += [0.9 ** (t / 2) * y, (0.1 * 0.9**t) ** 0.5 * action]
        return np.concatenate([*rows, (5 * 0.9**horizon) ** 0.5 * y])

    offset = residuals(np.zeros(2 * horizon))
    matrix = np.transpose([residuals(unit) - offset for unit in np.eye(2 * horizon)])
    fit = scipy.optimize.lsq_linear(matrix, -offset, (np.tile(LOW, horizon), np.tile(HIGH, horizon)), "bvls")
    return fit.x.reshape(-1, 2), -2 * fit.cost


@pytest.mark.parametrize("running_cost", [None, quadratic])
@pytest.mark.sampled
@pytest.mark.every_jax
def test_it_finds_the_optimum_of_a_bounded_linear_system(running_cost):
    env, settings = Linear(), {"discount": 0.9, "terminal_value": lambda obs: -5 * obs["x"] @ obs["x"]}
    planner = ILQR(env, horizon=12, num_candidates=1, num_rounds=8, running_cost=running_cost, **settings)
    state, _ = env.reset(key())
    plan = planner.plan(key(), state)
    actions, value = best_actions(np.array(state["x"], float), 12)
    assert 0.2 < np.mean(actions == LOW) < 0.8
    np.testing.assert_allclose(plan.actions, actions, atol=0.01)
    np.testing.assert_allclose(plan.value, value, rtol=1e-5)
    assert ((plan.actions >= LOW[None]) & (plan.actions <= HIGH[None])).all()
    assert (plan.cost, plan.gains.shape) == (12, (12, 2, 2))
    close(plan.states["x"][1:], simulate(env, key(), state, plan.actions[None]).obs["x"][0, :-1])

    planned = jax.tree.map(lambda x: x[2], plan.states)  # The first entry of its action is at a bound.
    close(planner.follow(plan, 2, planned), plan.actions[2])
    first, second = planner.follow(plan, 2, planned | {"x": planned["x"] + 0.01})
    assert first == LOW[0]
    assert LOW[1] < second < plan.actions[2, 1]
    equal(planner.follow(plan, 2, planned | {"x": planned["x"] + 1e3}), LOW)
    with pytest.raises(IndexError, match="steps 0 to 11"):
        planner.follow(plan, 12, planned)
    assert np.isnan(jax.jit(planner.follow)(plan, 12, planned)).all()


@pytest.mark.slow
def test_a_fall_ends_the_reward_but_not_a_running_cost():
    env, start = Line(cliff=1.5), jnp.zeros(1)
    plan = ILQR(env, horizon=6).plan(key(), start)
    future = simulate(env, key(), start, plan.actions[None])
    close(plan.value, future.reward.sum())
    equal(plan.active, future.active[0])
    assert plan.value > 6  # Full speed falls in the second step, with 3.

    plan = ILQR(env, horizon=6, running_cost=lambda obs, action: (obs[0] - 3) ** 2).plan(key(), start)
    np.testing.assert_allclose(plan.actions, [1, 1, 1, 0, 0, 0], atol=0.01)
    np.testing.assert_allclose(plan.value, -5, atol=1e-3)
    equal(plan.active, [1, 1, 0, 0, 0, 0])


@pytest.mark.slow
def test_only_an_angle_that_the_env_wraps_goes_the_short_way_round():
    env = jaxenv.make("Pendulum-v1")
    state, _ = env.reset(jax.random.key(0))
    wraps = Coordinates.of(env, state).wraps(env, state)
    assert wraps.tolist() == [True, False]  # Its speed is clipped, and no angle.
    change = correction(jnp.eye(2), jnp.full(2, -2.0), jnp.full(2, 2.0), wraps)
    np.testing.assert_allclose(change, [4 - 2 * np.pi, 4], atol=1e-5)


def test_a_diverging_sequence_is_never_chosen():
    class Brittle(Line):
        def step(self, key, state, action):
            return super().step(key, state, jnp.where(action > 0.5, jnp.nan, action))

    assert 0.45 < ILQR(Brittle(), horizon=1).plan(key(), jnp.zeros(1)).actions[0] <= 0.5


@pytest.mark.slow
def test_a_slope_that_is_nan_at_one_step_spoils_no_other():
    def cost(obs, action):
        return jnp.linalg.norm(obs) / 100 + (action - 0.5) ** 2

    guess = jnp.array([[0.0], [0.2], [0.2]])  # Its first step stays where the norm is zero.
    plan = ILQR(Line(), horizon=3, num_candidates=1, running_cost=cost).plan(key(), jnp.zeros(1), guess)
    np.testing.assert_allclose(plan.actions, [0.485, 0.49, 0.495], atol=1e-3)


@pytest.mark.slow
def test_one_plan_for_the_pendulum_beats_a_large_search():
    env, keys = jaxenv.make("Pendulum-v1"), jax.random.split(key(), 16)
    ours, searched = (
        jax.vmap(planner.plan)(keys, jax.vmap(env.reset)(keys)[0]).value
        for planner in (ILQR(env, horizon=60), CEM(env, horizon=60, num_rounds=30))
    )
    assert ours.mean() > searched.mean() + 10


@pytest.mark.slow
def test_as_a_policy_it_swings_the_pendulum_up_on_two_devices():
    env = jaxenv.make("Pendulum-v1")
    planner = ILQR(env, horizon=30, num_rounds=3, devices=jax.devices()[:2])
    envs = StateObservation(jaxenv.vectorize(env, 8))
    assert jaxenv.evaluate(envs, planner, key(), 8, carry=planner.initial_carry(8)).returns.mean() > -220


def replay(planner, data, step, steers=True):
    """Plan from MuJoCo's `data`, and play the plan there. `step` takes an action, and gives its reward."""
    state_at = jax.jit(lambda qpos, qvel: planner.model.reset_to(qpos, qvel)[0])
    plan, total = planner.plan(key(), state_at(data.qpos.copy(), data.qvel.copy())), 0.0
    for t in range(planner.horizon):
        state = state_at(data.qpos.copy(), data.qvel.copy())
        total += step(np.array(planner.follow(plan, t, state) if steers else plan.actions[t]))
    return plan, total


def replay_in_dm_control(env_id, **settings):
    real = real_env(env_id, converged=False)
    real.reset()
    data = real.physics.data
    return data, *replay(ILQR(jaxenv.make(env_id), **settings), data, lambda action: real.step(action).reward)


def replay_in_gymnasium(env_id, steers, **settings):
    real = gymnasium.make(env_id).unwrapped
    real.reset(seed=0)

    def step(action):
        _, reward, terminated, _, _ = real.step(action)
        return -np.inf if terminated else reward

    return real.data, *replay(ILQR(jaxenv.make(env_id), **settings), real.data, step, steers)


@pytest.mark.slow
def test_it_swings_two_poles_up_in_real_mujoco_with_the_tasks_own_reward():
    data, plan, total = replay_in_dm_control("dm_control/cartpole-two_poles-v0", horizon=300)
    assert np.cos(plan.states.physics.qpos[0, 1]) < -0.99
    assert (np.cos(np.cumsum(data.qpos[1:])) > 0.95).all()
    assert (abs(data.qvel[1:]) < 1).all()
    np.testing.assert_allclose(total, plan.value, rtol=1e-3)


@pytest.mark.slow
def test_it_swings_the_acrobot_up_in_real_mujoco_with_a_running_cost():
    def squares(obs, action):
        gap = obs["orientations"] - jnp.array([0, 0, 1, 1])
        return gap @ gap + 0.01 * (obs["velocity"] @ obs["velocity"] + action @ action)

    data, _, total = replay_in_dm_control("dm_control/acrobot-swingup-v0", horizon=800, running_cost=squares)
    assert (np.cos(np.cumsum(data.qpos)) > 0.8).all()
    assert total > 150


@pytest.mark.slow
def test_the_hoppers_plan_works_in_real_mujoco_without_feedback():
    def cost(obs, action):
        height, angle, speed = obs[0], obs[1], obs[5]
        return (speed - 1.5) ** 2 + 20 * angle**2 + 10 * (height - 1.2) ** 2 + 0.1 * action @ action

    data, plan, total = replay_in_gymnasium("Hopper-v5", False, horizon=150, running_cost=cost)
    assert plan.active.all()
    assert data.qpos[0] > 1.3
    assert total > 310


@pytest.mark.slow
def test_the_hopper_goes_on_along_the_edge_of_a_fall():
    """Leaning forward as far as is healthy, and no more, is worth about 210."""
    env, keys = jaxenv.make("Hopper-v5"), jax.random.split(key(), 4)
    assert jax.vmap(ILQR(env, horizon=150).plan)(keys, jax.vmap(env.reset)(keys)[0]).value.mean() > 280


@pytest.mark.slow
def test_a_state_with_a_quaternion_and_readings():
    _, plan, total = replay_in_gymnasium("Ant-v5", True, horizon=12, num_rounds=12)
    assert plan.gains.shape == (12, 8, 15 + 14 + 42)  # Of the readings, the step reads only `xpos`.
    np.testing.assert_allclose(np.linalg.norm(plan.states.qpos[1:, 3:7], axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(total, plan.value, rtol=0.05)
    assert total > 13  # Standing still is worth 12.


def test_mistakes_are_explained():
    class Wide(Line):
        observation_space = spaces.Box(-np.inf, np.inf, (600,))

    with pytest.raises(TypeError, match="Use CEM"):
        ILQR(jaxenv.make("CartPole-v1"))
    with pytest.raises(TypeError, match="running_cost must be a function"):
        ILQR(Line(), running_cost=1.0)
    with pytest.raises(ValueError, match="running_cost must give one number"):
        ILQR(Line(), running_cost=lambda obs, action: obs).plan(key(), jnp.zeros(1))
    with pytest.raises(ValueError, match="an earlier plan's"):
        ILQR(Line()).plan(key(), jnp.zeros(1), jnp.zeros(3))
    with pytest.raises(ValueError, match="up to 512 changing floats"):
        ILQR(Wide()).plan(key(), jnp.zeros(600))
    with pytest.raises(TypeError, match="no parameter 'cost_limit'"):
        ILQR(Line(), cost_limit=0.0)
