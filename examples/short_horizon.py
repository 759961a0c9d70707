"""Train HalfCheetah by differentiating the physics, and score the policy in real MuJoCo.

This is a short-horizon actor-critic, after Xu et al. (ICLR 2022). The actor climbs the gradient of a few steps' rewards
plus a critic's value of where they end. Exact gradients through contacts are too wild for that, so the env has
`soft_derivatives=True`, which changes no step. PPO still reaches a higher score.

python examples/short_horizon.py [--exact]
"""

import argparse
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

import jaxenv

ENV_ID, NUM_ENVS, HORIZON, ITERATIONS = "HalfCheetah-v5", 64, 16, 2000
DISCOUNT, LAMBDA, CRITIC_BATCHES, VALUE_SCALE = 0.99, 0.95, 8, 100.0


class Learner(NamedTuple):
    actor: dict
    critic: list
    actor_moments: Any
    critic_moments: Any
    obs_mean: jax.Array
    obs_variance: jax.Array


def new_mlp(key, *sizes):
    shapes = list(itertools.pairwise(sizes))
    keys, gains = jax.random.split(key, len(shapes)), [1.0] * (len(shapes) - 1) + [0.1]
    return [
        (gain * jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for key, gain, shape in zip(keys, gains, shapes, strict=True)
    ]


def mlp(layers, learner, obs):
    x = (obs - learner.obs_mean) / jnp.sqrt(learner.obs_variance + 1e-4)
    for weights, bias in layers[:-1]:
        x = jax.nn.elu(jax.nn.standardize(x @ weights + bias))
    return x @ layers[-1][0] + layers[-1][1]


def act(actor, learner, obs, noise):
    return jnp.tanh(mlp(actor["layers"], learner, obs) + jnp.exp(actor["log_std"]) * noise)


def value(critic, learner, obs):
    return VALUE_SCALE * mlp(critic, learner, obs)[..., 0]


def adam(rate, num_updates):
    schedule = optax.linear_schedule(rate, rate / 100, num_updates)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule, b1=0.7, b2=0.95))


ACTOR_ADAM, CRITIC_ADAM = adam(2e-3, ITERATIONS), adam(1e-3, CRITIC_BATCHES * ITERATIONS)


def actor_loss(actor, learner, envs, state, key):
    """The gradient flows through `envs.step`. It stops at a reset, and at the state in which the horizon begins."""

    def step(loop, noise):
        state, discount = loop
        obs = jax.lax.stop_gradient(envs.observe(state))  # Gradients round the loop through the actor grow wild.
        state, ts = envs.step(state, act(actor, learner, obs, noise))
        return (state, jnp.where(ts.done, 1, DISCOUNT * discount)), (obs, ts, discount)

    noise = jax.random.normal(key, (HORIZON, NUM_ENVS, *envs.action_space.shape))
    (state, _), (obs, ts, discount) = jax.lax.scan(step, (state, jnp.ones(NUM_ENVS)), noise)
    rest = jnp.where(ts.terminated, 0, value(learner.critic, learner, ts.final_obs))
    is_last = ts.done.at[-1].set(True)
    return -jnp.mean(discount * (ts.reward + DISCOUNT * rest * is_last)), (state, obs, ts.reward, rest, is_last)


def lambda_returns(reward, rest, is_last):
    def step_back(later, row):
        reward, rest, is_last = row
        target = reward + DISCOUNT * jnp.where(is_last, rest, (1 - LAMBDA) * rest + LAMBDA * later)
        return target, target

    return jax.lax.scan(step_back, rest[-1], (reward, rest, is_last), reverse=True)[1]


def fit_critic(learner, batch):
    obs, targets = batch
    gradient = jax.grad(lambda critic: jnp.mean((value(critic, learner, obs) - targets) ** 2))(learner.critic)
    changes, moments = CRITIC_ADAM.update(gradient, learner.critic_moments)
    return learner._replace(critic=optax.apply_updates(learner.critic, changes), critic_moments=moments), None


def iterate(envs, loop, key):
    (learner, state), (noise_key, batch_key) = loop, jax.random.split(key)
    climb = jax.grad(actor_loss, has_aux=True)
    gradient, (state, obs, reward, rest, is_last) = climb(learner.actor, learner, envs, state, noise_key)
    changes, moments = ACTOR_ADAM.update(gradient, learner.actor_moments)
    learner = learner._replace(actor=optax.apply_updates(learner.actor, changes), actor_moments=moments)

    obs, targets = obs.reshape(HORIZON * NUM_ENVS, -1), lambda_returns(reward, rest, is_last).ravel()
    rows = jax.random.permutation(batch_key, len(obs)).reshape(CRITIC_BATCHES, -1)
    learner, _ = jax.lax.scan(fit_critic, learner, (obs[rows], targets[rows]))

    learner = learner._replace(
        obs_mean=0.99 * learner.obs_mean + 0.01 * obs.mean(axis=0),
        obs_variance=0.99 * learner.obs_variance + 0.01 * jnp.mean((obs - learner.obs_mean) ** 2, axis=0),
    )
    return (learner, state), reward.mean()


def train(envs, key):
    actor_key, critic_key, reset_key, loop_key = jax.random.split(key, 4)
    (inputs,), (outputs,) = envs.observation_space.shape, envs.action_space.shape
    actor = {"layers": new_mlp(actor_key, inputs, 64, 64, outputs), "log_std": -jnp.ones(outputs)}
    critic = new_mlp(critic_key, inputs, 64, 64, 1)
    moments = ACTOR_ADAM.init(actor), CRITIC_ADAM.init(critic)
    loop = Learner(actor, critic, *moments, jnp.zeros(inputs), jnp.ones(inputs)), envs.reset(reset_key)[0]

    run = jax.jit(functools.partial(jax.lax.scan, functools.partial(iterate, envs)))
    for tenth, keys in enumerate(jax.random.split(loop_key, (10, ITERATIONS // 10)), start=1):
        loop, rewards = run(loop, keys)
        print(f"{tenth * len(keys) * HORIZON * NUM_ENVS:9,} steps: {rewards.mean():5.2f} reward a step", flush=True)
    learner, _ = loop
    return lambda key, obs: act(learner.actor, learner, obs, 0.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--exact", action="store_true", help="use the exact derivative, to compare")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    jaxenv.configure()

    key = jax.random.key(arguments.seed)
    # With short episodes, a cheetah that has flipped over soon gets a new start. The score is of whole ones.
    policy = train(jaxenv.make_vec(ENV_ID, NUM_ENVS, max_episode_steps=200, soft_derivatives=not arguments.exact), key)
    with jaxenv.from_gym(ENV_ID, 10) as real:
        returns = jaxenv.evaluate(real, policy, key, num_episodes=10).returns
    print(f"Mean return of ten episodes in real MuJoCo: {returns.mean():.1f}")


if __name__ == "__main__":
    main()
