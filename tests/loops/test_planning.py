import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces
from jaxenv.planning import CEM, MPPI, RandomShooting, simulate
from jaxenv.wrappers import StateObservation
from tests.helpers import Counter, close, equal, key

PLANNERS = [RandomShooting, CEM, MPPI]


class Line(jaxenv.Env):
    """Is paid for its position. Beyond `fence` each step costs 1, and beyond `cliff` it falls."""

    pace: float = 1.0
    fence: float = 100.0
    cliff: float = 100.0
    discrete: bool = False
    max_episode_steps = 6

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    @property
    def action_space(self):
        return spaces.Discrete(3, start=-1) if self.discrete else spaces.Box(-1, 1, ())

    def reset(self, key):
        return jnp.zeros(1), jnp.zeros(1)

    def step(self, key, state, action):
        x = state + self.pace * action
        info = {"cost": (x[0] > self.fence).astype(float)}
        return x, jaxenv.TimeStep(obs=x, reward=x[0], terminated=x[0] > self.cliff, info=info)


class Coin(jaxenv.Env):
    """Pays for calling the toss, which it draws from a key in its state."""

    max_episode_steps = 400
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, key):
        return key, 0

    def step(self, key, state, action):
        state, toss = jax.random.split(state)
        return state, jaxenv.TimeStep(obs=0, reward=jax.random.bernoulli(toss) == action, terminated=False)


def returns(planner, env, num_envs=2, warm=True):
    carry = planner.initial_carry(num_envs) if warm else None
    envs = StateObservation(jaxenv.vectorize(env, num_envs))
    return jaxenv.evaluate(envs, planner, key(), num_envs, carry=carry).returns


def test_an_imagined_crash_ends_its_candidate_alone():
    future = simulate(Line(cliff=1.5), key(), jnp.zeros(1), jnp.array([[1.0, 1, -1, 1], [1, -1, 1, 0]]))
    equal(future.reward, [[1, 2, 0, 0], [1, 0, 1, 1]])
    equal(future.obs[..., 0], [[1, 2, 2, 2], [1, 0, 1, 1]])
    equal(future.active, [[1, 1, 0, 0], [1, 1, 1, 1]])
    equal(future.terminated, [True, False])


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("kind", PLANNERS)
@pytest.mark.sampled
def test_it_runs_up_to_the_fence_in_closed_loop(kind, discrete):
    env = Line(fence=2.2, discrete=discrete)
    planner, envs = kind(env, horizon=3, num_candidates=128, cost_limit=0.0), StateObservation(jaxenv.vectorize(env, 2))
    collect = jax.jit(lambda planner: jaxenv.rollout(envs, envs.reset(key())[0], planner, key(), 6, carry=carry)[1])
    carry = planner.initial_carry(2)
    safe, free = collect(planner), collect(planner.replace(cost_limit=np.inf))
    assert not safe.info["cost"].any()
    assert (safe.episode_return[-1] > 9).all()
    assert (free.episode_return[-1] > 13).all()
    equal(safe.extras["cost"], 0)


def test_with_no_safe_candidate_it_takes_the_cheapest():
    plan = CEM(Line(fence=-1.5, discrete=True), horizon=3, cost_limit=0.0).plan(key(), jnp.zeros(1))
    equal(plan.actions, [-1, -1, 0])
    assert (plan.cost, plan.value) == (1, -5)


def test_the_terminal_value_is_discounted_and_lost_in_a_fall():
    env = Line(cliff=1.5, discrete=True)
    plan = RandomShooting(env, horizon=2, discount=0.5, terminal_value=lambda obs: 8 * obs[0]).plan(key(), jnp.zeros(1))
    equal(plan.actions, [1, 0])
    close(plan.value, 1 + 0.5 + 0.25 * 8)


def test_a_warm_start_carries_the_plan_on():
    planner = CEM(Line(), horizon=8, num_candidates=8, num_rounds=1)
    plans = [planner.plan(key(), jnp.zeros(1))]
    close(plans[0].warm_start[:-1, 0], plans[0].actions[1:])
    for seed in range(1, 12):
        plans.append(planner.plan(key(seed), jnp.zeros(1), plans[-1].warm_start))
    assert plans[-1].value > plans[0].value + 5


@pytest.mark.slow
def test_it_never_sees_the_real_futures_random_numbers():
    planner = RandomShooting(Coin(), horizon=1, num_candidates=16)
    assert (abs(returns(planner, Coin(), warm=False) - 200) < 40).all()
    heads = jnp.ones((1, 64), int)
    equal(*(simulate(Coin(), key(), key(seed), heads).reward for seed in (1, 2)))


def test_a_diverging_candidate_is_never_chosen():
    class Brittle(Line):
        def step(self, key, state, action):
            return super().step(key, state, jnp.where(action > 0.5, jnp.nan, action))

    assert 0 < MPPI(Brittle(), horizon=1, temperature=0.1).plan(key(), jnp.zeros(1)).actions[0] <= 0.5


@pytest.mark.slow
def test_new_weights_compile_nothing_and_devices_change_nothing():
    @jax.jit
    @chex.assert_max_traces(1)
    def act(planner):
        return planner(key(), jnp.zeros((4, 1)))

    planner = CEM(Line(), horizon=2, num_samples=2, state_from_obs=lambda obs: obs)
    assert (act(planner) > 0.8).all()
    assert (act(planner.replace(model=Line(pace=-1.0))) < -0.8).all()
    close(planner.replace(devices=jax.devices()[:2])(key(), jnp.zeros((4, 1))), act(planner))


@pytest.mark.slow
def test_it_swings_the_true_pendulum_up():
    env = jaxenv.make("Pendulum-v1")
    assert returns(MPPI(env, num_candidates=64, noise=1.0), env, 4).mean() > -300


def test_the_state_observation_ends_with_the_true_successor():
    envs = StateObservation(jaxenv.vectorize(Counter(), 1))
    _, traj = jaxenv.rollout(envs, envs.reset(key())[0], lambda key, obs: jnp.zeros(1, int), key(), 4)
    equal(traj.obs["env_state"][0].ravel(), [0, 1, 2, 0])
    equal(traj.next_obs["env_state"][0].ravel(), [1, 2, 3, 1])


def test_mistakes_are_explained():
    pendulum = jaxenv.make("Pendulum-v1")
    with pytest.raises(TypeError, match="StateObservation"):
        CEM(Line())(key(), jnp.zeros((2, 1)))
    with pytest.raises(ValueError, match="same sizes"):
        returns(CEM(pendulum), Line())
    with pytest.raises(ValueError, match="does not report"):
        CEM(pendulum, cost_limit=1.0).plan(key(), pendulum.reset(key())[0])
    with pytest.raises(ValueError, match="horizon must be at least 1"):
        MPPI(pendulum, horizon=0)
    with jaxenv.from_gym("CartPole-v1", 1) as bridged, pytest.raises(TypeError, match="no pure Env"):
        StateObservation(bridged)
