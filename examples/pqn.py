"""PQN (Gallici et al., 2024) on CartPole: Q-learning on many instances at once.

Layer normalisation keeps it stable, so it needs neither a replay buffer nor a target network.

python examples/pqn.py [ENV_ID]
"""

import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import jaxenv

NUM_ENVS, NUM_STEPS, NUM_EPOCHS, NUM_MINIBATCHES = 64, 32, 2, 8
NUM_ROUNDS, ITERATIONS_A_ROUND = 10, 50
NUM_ITERATIONS = NUM_ROUNDS * ITERATIONS_A_ROUND
GAMMA, LAMBDA, REWARD_SCALE = 0.99, 0.9, 0.1


class Learner(NamedTuple):
    weights: Any
    optimizer_state: Any
    env_state: Any


jaxenv.configure()
envs = jaxenv.make_vec(sys.argv[1] if sys.argv[1:] else "CartPole-v1", NUM_ENVS)
hidden = [layer for _ in range(2) for layer in (nn.Dense(64), nn.LayerNorm(), nn.relu)]
network = nn.Sequential([*hidden, nn.Dense(envs.action_space.n)])
q_values = network.apply
step_size = optax.linear_schedule(1e-3, 0, NUM_ITERATIONS * NUM_EPOCHS * NUM_MINIBATCHES)
optimizer = optax.chain(optax.clip_by_global_norm(10), optax.radam(step_size))
exploration = optax.linear_schedule(1.0, 0.1, NUM_ITERATIONS // 5)


def collect(learner, key, epsilon):
    def policy(key, obs):
        coin_key, action_key = jax.random.split(key)
        explores = jax.random.bernoulli(coin_key, epsilon, (NUM_ENVS,))
        greedy = q_values(learner.weights, obs).argmax(axis=1)
        return jnp.where(explores, envs.action_space.sample(action_key, NUM_ENVS), greedy)

    return jaxenv.rollout(envs, learner.env_state, policy, key, NUM_STEPS)


def lambda_returns(weights, traj):
    """A time limit ends the sum, and is bootstrapped from next_obs. Only termination ends the future."""
    next_values = jnp.where(traj.terminated, 0, q_values(weights, traj.next_obs).max(axis=-1))

    def step_back(later, row):
        reward, next_value, done = row
        future = jnp.where(done, next_value, (1 - LAMBDA) * next_value + LAMBDA * later)
        target = REWARD_SCALE * reward + GAMMA * future
        return target, target

    return jax.lax.scan(step_back, next_values[-1], (traj.reward, next_values, traj.done), reverse=True)[1]


def descend(learner, minibatch):
    obs, actions, targets = minibatch

    def loss(weights):
        chosen = jnp.take_along_axis(q_values(weights, obs), actions[:, None], axis=1)[:, 0]
        return optax.l2_loss(chosen, targets).mean()

    updates, optimizer_state = optimizer.update(jax.grad(loss)(learner.weights), learner.optimizer_state)
    return learner._replace(
        weights=optax.apply_updates(learner.weights, updates), optimizer_state=optimizer_state
    ), None


@jax.jit
def train_round(learner, key, first_iteration):
    def iterate(learner, iteration):
        act_key, *epoch_keys = jax.random.split(jax.random.fold_in(key, iteration), 1 + NUM_EPOCHS)
        env_state, traj = collect(learner, act_key, exploration(iteration))
        batch = traj.obs, traj.action, lambda_returns(learner.weights, traj)
        order = jnp.concatenate([jax.random.permutation(each, NUM_STEPS * NUM_ENVS) for each in epoch_keys])
        rows = order.reshape(NUM_EPOCHS * NUM_MINIBATCHES, -1)
        minibatches = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[rows], batch)
        return jax.lax.scan(descend, learner._replace(env_state=env_state), minibatches)

    return jax.lax.scan(iterate, learner, first_iteration + jnp.arange(ITERATIONS_A_ROUND))[0]


@jax.jit
def score(weights, key):
    return jaxenv.evaluate(envs, lambda _, obs: q_values(weights, obs).argmax(axis=1), key, 64).returns.mean()


def main():
    weights_key, reset_key, train_key, score_key = jax.random.split(jax.random.key(0), 4)
    env_state, obs = envs.reset(reset_key)
    weights = network.init(weights_key, obs)
    learner = Learner(weights, optimizer.init(weights), env_state)
    for finished in range(ITERATIONS_A_ROUND, NUM_ITERATIONS + 1, ITERATIONS_A_ROUND):
        learner = train_round(learner, train_key, finished - ITERATIONS_A_ROUND)
        print(f"Return after {finished * NUM_STEPS * NUM_ENVS:,} steps: {score(learner.weights, score_key):.1f}")


if __name__ == "__main__":
    main()
