"""Soft actor-critic (Haarnoja et al., 2018) on Pendulum, with flashbax as the replay buffer, all in one scan.

pip install ".[examples]"
python examples/sac.py [ENV_ID]
"""

import sys
from typing import Any, NamedTuple

import flashbax
import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import jaxenv

NUM_ENVS = 8
NUM_ROUNDS, STEPS_A_ROUND = 8, 1000
BUFFER_SIZE, BATCH_SIZE, WIDTH = 100_000, 128, 64
GAMMA, TARGET_RATE, LEARNING_RATE = 0.99, 0.01, 1e-3


class Transition(NamedTuple):
    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    terminated: jax.Array


class Learner(NamedTuple):
    weights: dict[str, Any]  # The actor's, both critics' and the log of the entropy's weight.
    target_critics: Any
    optimizer_state: Any
    buffer_state: Any
    env_state: Any


def mlp(num_outputs):
    return nn.Sequential([nn.Dense(WIDTH), nn.relu, nn.Dense(WIDTH), nn.relu, nn.Dense(num_outputs)])


jaxenv.configure()
envs = jaxenv.make_vec(sys.argv[1] if sys.argv[1:] else "Pendulum-v1", NUM_ENVS)
envs = jaxenv.wrappers.RescaleAction(envs, -1, 1)
(action_size,) = envs.action_space.shape
actor, critic = mlp(2 * action_size), mlp(1)
optimizer = optax.adam(LEARNING_RATE)
buffer = flashbax.make_item_buffer(BUFFER_SIZE, NUM_ENVS, BATCH_SIZE, add_batches=True)


def sample(weights, key, obs):
    """Normal draws squashed by tanh, and their log-densities."""
    mean, log_std = jnp.split(actor.apply(weights, obs), 2, axis=1)
    std = jnp.exp(jnp.clip(log_std, -5, 2))
    draw = mean + std * jax.random.normal(key, mean.shape)
    log_slope = 2 * (jnp.log(2) - draw - jax.nn.softplus(-2 * draw))  # Of tanh, in a form that cannot overflow.
    return jnp.tanh(draw), (jax.scipy.stats.norm.logpdf(draw, mean, std) - log_slope).sum(axis=1)


def q_values(critics, obs, action):
    return jnp.stack([critic.apply(weights, jnp.hstack([obs, action]))[:, 0] for weights in critics])


def act(learner, key):
    """Take one step in every instance, and store it."""
    obs = envs.observe(learner.env_state)
    actions, _ = sample(learner.weights["actor"], key, obs)
    env_state, ts = envs.step(learner.env_state, actions)
    # final_obs and terminated, not obs and done: a time limit does not make the future worthless.
    transition = Transition(obs, actions, ts.reward, ts.final_obs, ts.terminated)
    return learner._replace(env_state=env_state, buffer_state=buffer.add(learner.buffer_state, transition))


def learn(learner, key):
    batch_key, target_key, actor_key = jax.random.split(key, 3)
    batch, old = buffer.sample(learner.buffer_state, batch_key).experience, learner.weights
    temperature = jnp.exp(old["log_temperature"])
    next_actions, next_log_probs = sample(old["actor"], target_key, batch.next_obs)
    next_values = q_values(learner.target_critics, batch.next_obs, next_actions).min(axis=0)
    targets = batch.reward + GAMMA * jnp.where(batch.terminated, 0, next_values - temperature * next_log_probs)

    def loss(weights):
        """Each term moves one part of the weights, and sees the old values of the others."""
        critic_loss = optax.l2_loss(q_values(weights["critics"], batch.obs, batch.action) - targets[None]).mean()
        actions, log_probs = sample(weights["actor"], actor_key, batch.obs)
        actor_loss = (temperature * log_probs - q_values(old["critics"], batch.obs, actions).min(axis=0)).mean()
        spare_entropy = jax.lax.stop_gradient(action_size - log_probs.mean())  # The aim is -1 for each entry.
        return critic_loss + actor_loss + weights["log_temperature"] * spare_entropy

    updates, optimizer_state = optimizer.update(jax.grad(loss)(old), learner.optimizer_state)
    weights = optax.apply_updates(old, updates)
    target_critics = optax.incremental_update(weights["critics"], learner.target_critics, TARGET_RATE)
    return learner._replace(weights=weights, target_critics=target_critics, optimizer_state=optimizer_state)


@jax.jit
def train_round(learner, key):
    def step(learner, key):
        act_key, learn_key = jax.random.split(key)
        return learn(act(learner, act_key), learn_key), None

    return jax.lax.scan(step, learner, jax.random.split(key, STEPS_A_ROUND))[0]


@jax.jit
def score(weights, key):
    def policy(key, obs):
        return jnp.tanh(actor.apply(weights, obs)[:, :action_size])

    return jaxenv.evaluate(envs, policy, key, 64).returns.mean()


def main():
    actor_key, reset_key, train_key, score_key, *critic_keys = jax.random.split(jax.random.key(0), 6)
    env_state, obs = envs.reset(reset_key)
    actions = jnp.zeros((NUM_ENVS, action_size))
    critics = [critic.init(key, jnp.hstack([obs, actions])) for key in critic_keys]
    weights = {"actor": actor.init(actor_key, obs), "critics": critics, "log_temperature": jnp.zeros(())}
    buffer_state = buffer.init(Transition(obs[0], actions[0], jnp.float32(0), obs[0], jnp.bool(False)))
    learner = Learner(weights, critics, optimizer.init(weights), buffer_state, env_state)
    for finished, key in enumerate(jax.random.split(train_key, NUM_ROUNDS), start=1):
        learner = train_round(learner, key)
        steps = finished * STEPS_A_ROUND * NUM_ENVS
        print(f"Return after {steps:,} steps: {score(learner.weights['actor'], score_key):.1f}")


if __name__ == "__main__":
    main()
