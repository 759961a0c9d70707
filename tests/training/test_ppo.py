import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.training import PPOConfig, train
from jaxenv.training.networks.distributions import Gaussian, categorical
from jaxenv.training.ppo import algorithm
from tests.helpers import Counter, Noisy, close, counters, equal, idle_policy, key

QUICK = PPOConfig(total_steps=10_000, num_steps=16, num_minibatches=2, hidden_sizes=(16,), learning_rate=0.02)


class Guess(jaxenv.Env):
    """Pays for an action close to a fixed one."""

    space: spaces.Space
    answer: jax.Array

    observation_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (2, 2)))

    @property
    def action_space(self):
        return self.space

    def reset(self, key):
        return (), self.observation_space.sample(key)

    def step(self, key, state, action):
        reward = -jnp.abs(action - self.answer).sum()
        return state, jaxenv.TimeStep(obs=self.observation_space.sample(key), reward=reward, terminated=True)


def test_a_time_limit_is_bootstrapped_from_the_final_observation_and_a_failure_is_not():
    envs = counters([9.0, 3.0], max_episode_steps=3)
    _, traj = jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), 4)
    value, next_value = traj.obs[..., 0], traj.next_obs[..., 0]
    targets = value + algorithm.advantages(traj, traj.reward, value, next_value, gamma=0.5, gae_lambda=1.0)
    equal(targets[2], [2.5, 1])
    equal(targets[1], [2.25, 1.5])


def test_the_critic_learns_that_life_goes_on_after_a_time_limit():
    config = QUICK.replace(gamma=0.5, normalize_rewards=False)
    envs = wrappers.TransformObservation(jaxenv.vectorize(Counter(max_episode_steps=1), 16), jnp.zeros_like)
    policy = train(envs, config, progress=False).policy
    close(policy.value(jnp.zeros(1)), 2, 0.05)  # Treated as an end, it would be 1.


@pytest.mark.parametrize(
    ("space", "answer"),
    [
        (spaces.Discrete(3, start=5), 7),
        (spaces.MultiDiscrete([2, 4]), [1, 2]),
        (spaces.MultiBinary(2), [0, 1]),
        (spaces.Box([[10, -np.inf]], [[12, np.inf]]), [[11.5, -1]]),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_learns_every_kind_of_action(space, answer):
    env = Guess(space, np.array(answer))
    policy = train(jaxenv.vectorize(env, 16), QUICK, progress=False).policy
    np.testing.assert_allclose(policy(key(), env.reset(key())[1]), answer, atol=0.15)
    assert jax.vmap(space.contains)(policy.sample(key(), env.observation_space.sample(key(), 100))).all()


def test_distributions_agree_with_scipy():
    gaussian = Gaussian(jnp.array([1.0, -1.0]), jnp.log(jnp.array([0.5, 2.0])))
    close(gaussian.log_prob(jnp.zeros(2)), stats.norm([1, -1], [0.5, 2]).logpdf(0).sum())
    close(gaussian.entropy(), stats.norm([1, -1], [0.5, 2]).entropy().sum())
    odds = np.array([0.2, 0.3, 0.5])
    choices = categorical(spaces.Discrete(3), jnp.tile(jnp.log(odds), (20_000, 1)))
    close(np.bincount(choices.sample(key())[:, 0]) / 20_000, odds, 0.01)
    close(choices.entropy()[0], stats.entropy(odds))


def test_gradients_are_averaged_across_devices():
    """With one minibatch the shuffle does not matter, so any number of devices must agree."""
    config = QUICK.replace(total_steps=500, num_minibatches=1, learning_rate=1e-3, hidden_sizes=())
    one, four = (
        train(jaxenv.vectorize(Noisy(), 16, devices=devices), config, progress=False)
        for devices in (None, jax.devices())
    )
    chex.assert_trees_all_close(one.policy, four.policy, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_seeds_trained_together_are_those_trained_alone():
    envs = wrappers.NormalizeObservation(jaxenv.vectorize(Noisy(), 16, devices=jax.devices()[:2]))
    config = QUICK.replace(total_steps=500, learning_rate=1e-3)
    together, alone = (
        train(envs, config, seed=3, num_seeds=2, progress=False),
        train(envs, config, seed=4, progress=False),
    )
    assert together.seeds == (3, 4)
    chex.assert_trees_all_close(together.policies[1], alone.policy, rtol=1e-4, atol=1e-5)
    close(together.evaluate(20).returns[1], alone.evaluate(20).returns[0], 1e-3)
    assert together.metrics["mean_return"][0, 0] != together.metrics["mean_return"][0, 1]


@pytest.mark.slow
def test_trains_with_64_bit_floats_switched_on():
    with jax.enable_x64(True):
        run = train("Pendulum-v1", QUICK.replace(total_steps=256), num_envs=8, progress=False)
        assert np.isfinite(run.evaluate(2).returns).all()


@pytest.mark.slow
def test_the_tuned_settings_swing_the_pendulum_up():
    assert train("Pendulum-v1", progress=False).evaluate().returns.mean() > -200


def test_an_array_of_one_number_is_that_number():
    config = PPOConfig(learning_rate=jax.numpy.array([0.25, 0.5])[0], num_steps=np.array(8))
    assert repr(config) == repr(PPOConfig(learning_rate=0.25, num_steps=8))


def test_nan_stops_training_with_advice():
    envs = wrappers.TransformReward(counters([3.0] * 2), lambda reward: reward * np.nan)
    with pytest.raises(FloatingPointError, match="NonFiniteGuard"):
        train(envs, QUICK, progress=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PPOConfig(learning_rat=1.0), "Did you mean 'learning_rate'"),
        (lambda: PPOConfig(gamma=1.5), "gamma must be a number from 0 to 1"),
        (lambda: PPOConfig(learning_rate=np.array([1e-3, 1e-4])), "learning_rate must be one.*sweep="),
        (lambda: PPOConfig(gamma=[0.9, 0.99]), "gamma must be one.*2 of them"),
        (lambda: jax.vmap(lambda x: PPOConfig(learning_rate=x))(np.ones(2)), "a traced one.*sweep="),
        (lambda: PPOConfig(learning_rate=lambda step: 1e-3), "anneal_learning_rate"),
        (lambda: PPOConfig(total_steps=0), "at least 1"),
        (lambda: PPOConfig(hidden_sizes=64), "tuple of ints"),
        (lambda: train("CartPole-v1", {"gamma": 0.9}), "must be a PPOConfig"),
        (lambda: train(Counter()), "must be a VectorEnv"),
        (lambda: train(counters([1.0]), num_envs=4), "go with an env id"),
        (lambda: train(counters([1.0]), PPOConfig(num_steps=3)), "multiple of num_minibatches"),
        (lambda: train("CartPole-v1", resume=True), "needs the run_dir"),
        (lambda: train("CartPole-v1", seed=-1), "seed must be at least 0"),
        (lambda: train("FrozenLake-v1", parameters={"map_name": None}), "differently each time"),
        (lambda: train(jaxenv.vectorize(Guess(spaces.Tuple([spaces.Discrete(2)]), 0), 1)), "PPO needs a Box"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
