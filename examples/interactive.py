"""An agent learns from your play and your feedback while the game runs.

    python interactive.py                   # LunarLander. Needs `pip install "jaxenv[play]"`.
    python interactive.py MountainCar-v0

Press an arrow to take over, and the agent learns to do as you do. Tab hands the controls back. While it plays, g makes
its last actions more likely, and b less.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxenv
from jaxenv.realtime import Logger, play

CAPACITY, MINIBATCH, UPDATES_A_CALL = 50_000, 256, 20
CREDITED_STEPS = 20  # Feedback comes a moment after what it is about.
ADAM = optax.adam(1e-3)


def logits(layers, obs):
    (first, bias), (last, last_bias) = layers
    return jnp.tanh(obs @ first + bias[None]) @ last + last_bias[None]


def policy(layers, key, obs):
    return jax.random.categorical(key, logits(layers, obs))


@jax.jit
def update(layers, adam, minibatches):
    """An approval of 1 pulls an action's probability up, and one of -1 pushes it down."""

    def loss(layers, obs, action, approval):
        chance = (jax.nn.softmax(logits(layers, obs)) * jax.nn.one_hot(action, len(layers[-1][1]))).sum(axis=1)
        return -(jnp.abs(approval) * jnp.log(1e-6 + jnp.where(approval > 0, chance, 1 - chance))).mean()

    def step(learner, minibatch):
        value, gradient = jax.value_and_grad(loss)(learner[0], *minibatch)
        changes, adam = ADAM.update(gradient, learner[1])
        return (optax.apply_updates(learner[0], changes), adam), value

    (layers, adam), losses = jax.lax.scan(step, (layers, adam), minibatches)
    return layers, adam, losses.mean()


class Learner:
    def __init__(self, envs, logger):
        self.rng, self.logger, self.count, self.num_updates = np.random.default_rng(0), logger, 0, 0
        (inputs,), outputs = envs.observation_space.shape, envs.action_space.n
        layers = [(self.rng.normal(0, 1, (inputs, 64)), np.zeros(64)), (np.zeros((64, outputs)), np.zeros(outputs))]
        self.layers = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), layers)
        self.adam = ADAM.init(self.layers)
        self.memory = (
            np.zeros((CAPACITY, inputs), np.float32),
            np.zeros(CAPACITY, np.int32),
            np.zeros(CAPACITY, np.float32),
        )
        update(self.layers, self.adam, self.minibatches([0]))  # Compiling during the game would make it stutter.

    def minibatches(self, rows):
        chosen = self.rng.choice(rows, (UPDATES_A_CALL, MINIBATCH))
        return [column[chosen] for column in self.memory]

    def remember(self, traj):
        obs, action, approval = self.memory
        for t in range(len(traj.obs)):
            row, self.count = self.count % CAPACITY, self.count + 1
            obs[row], action[row], approval[row] = traj.obs[t, 0], traj.action[t, 0], traj.extras["by_person"][t, 0]
            if feedback := traj.extras["feedback"][t, 0]:
                approval[np.arange(max(self.count - CREDITED_STEPS, 0), self.count) % CAPACITY] = np.sign(feedback)

    def __call__(self, feed):
        while feed.is_open:
            for batch in feed.drain():
                self.remember(batch.traj)
            if not len(judged := np.flatnonzero(self.memory[2])):
                time.sleep(0.05)
                continue
            self.layers, self.adam, loss = update(self.layers, self.adam, self.minibatches(judged))
            self.num_updates += UPDATES_A_CALL
            feed.publish(self.layers)
            self.logger.log(self.num_updates, {"loss": loss, "judged_steps": len(judged)})

    def agreement(self):
        obs, action, approval = self.memory
        same = np.asarray(logits(self.layers, obs).argmax(axis=1) == action)
        return same[approval > 0].sum() / max((approval > 0).sum(), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("env", nargs="?", default="LunarLander-v3", help="an id with discrete actions")
    parser.add_argument("--fps", type=float)
    parser.add_argument("--log", default="interactive.csv")
    arguments = parser.parse_args()

    jaxenv.configure()
    envs = jaxenv.make_vec(arguments.env, 1)
    with Logger(csv=arguments.log) as logger:
        learner = Learner(envs, logger)
        play(envs, policy, weights=learner.layers, learner=learner, fps=arguments.fps)
    print(f"After {learner.num_updates} updates, it picks {100 * learner.agreement():.1f}% of the approved actions.")


if __name__ == "__main__":
    main()
