"""Double DQN on CartPole, with flashbax as the replay buffer. Acting, storing and learning are all in one scan.

pip install ".[examples]"
python examples/dqn.py
"""

from typing import Any, NamedTuple

import flashbax
import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import jaxenv

NUM_ENVS = 16
NUM_ROUNDS, STEPS_A_ROUND = 10, 3000
EXPLORATION_STEPS = 5000
BUFFER_SIZE, BATCH_SIZE = 20_000, 128
GAMMA, TARGET_RATE = 0.995, 0.05


class Transition(NamedTuple):
    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    terminated: jax.Array


class Learner(NamedTuple):
    weights: Any
    target_weights: Any
    optimizer_state: Any
    buffer_state: Any
    env_state: Any


jaxenv.configure()
envs = jaxenv.make_vec("CartPole-v1", NUM_ENVS)
network = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(64), nn.relu, nn.Dense(envs.action_space.n)])
q_values = network.apply
optimizer = optax.adam(optax.linear_schedule(1e-3, 0, NUM_ROUNDS * STEPS_A_ROUND))
buffer = flashbax.make_item_buffer(BUFFER_SIZE, NUM_ENVS, BATCH_SIZE, add_batches=True)


def pick(values, actions):
    return jnp.take_along_axis(values, actions[:, None], axis=1)[:, 0]


def act(learner, key, epsilon):
    """Take one step in every instance, and store it."""
    coin_key, action_key = jax.random.split(key)
    obs = envs.observe(learner.env_state)
    explores = jax.random.bernoulli(coin_key, epsilon, (NUM_ENVS,))
    greedy = q_values(learner.weights, obs).argmax(axis=1)
    actions = jnp.where(explores, envs.action_space.sample(action_key, NUM_ENVS), greedy)
    env_state, ts = envs.step(learner.env_state, actions)
    # final_obs, not obs: after an ending, obs is already the next episode's.
    # terminated, not done: a time limit does not make the future worthless.
    transition = Transition(obs, actions, ts.reward, ts.final_obs, ts.terminated)
    return learner._replace(env_state=env_state, buffer_state=buffer.add(learner.buffer_state, transition))


def learn(learner, key):
    batch = buffer.sample(learner.buffer_state, key).experience
    next_actions = q_values(learner.weights, batch.next_obs).argmax(axis=1)
    next_values = pick(q_values(learner.target_weights, batch.next_obs), next_actions)
    targets = batch.reward + GAMMA * jnp.where(batch.terminated, 0, next_values)

    def loss(weights):
        return optax.l2_loss(pick(q_values(weights, batch.obs), batch.action), targets).mean()

    updates, optimizer_state = optimizer.update(jax.grad(loss)(learner.weights), learner.optimizer_state)
    weights = optax.apply_updates(learner.weights, updates)
    target_weights = optax.incremental_update(weights, learner.target_weights, TARGET_RATE)
    return learner._replace(weights=weights, target_weights=target_weights, optimizer_state=optimizer_state)


@jax.jit
def train_round(learner, key, first_step):
    def step(learner, t):
        act_key, learn_key = jax.random.split(jax.random.fold_in(key, t))
        epsilon = optax.linear_schedule(1.0, 0.05, EXPLORATION_STEPS)(t)
        return learn(act(learner, act_key, epsilon), learn_key), None

    return jax.lax.scan(step, learner, first_step + jnp.arange(STEPS_A_ROUND))[0]


@jax.jit
def score(weights, key):
    return jaxenv.evaluate(envs, lambda _, obs: q_values(weights, obs).argmax(axis=1), key, 64).returns.mean()


def main():
    weights_key, reset_key, train_key, score_key = jax.random.split(jax.random.key(0), 4)
    env_state, obs = envs.reset(reset_key)
    first_weights = network.init(weights_key, obs)
    buffer_state = buffer.init(Transition(obs[0], jnp.int32(0), jnp.float32(0), obs[0], jnp.bool(False)))
    learner = Learner(first_weights, first_weights, optimizer.init(first_weights), buffer_state, env_state)
    for finished in range(1, NUM_ROUNDS + 1):
        learner = train_round(learner, train_key, (finished - 1) * STEPS_A_ROUND)
        print(f"Return after {finished * STEPS_A_ROUND * NUM_ENVS:,} steps: {score(learner.weights, score_key):.1f}")


if __name__ == "__main__":
    main()
