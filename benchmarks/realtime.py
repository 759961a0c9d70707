"""LunarLander in a window at 60 FPS with scripted keys: idle, with a learner inline, and with one in the background.

It needs a display; `xvfb-run` gives one. The learner logs heavily, and its rate is compared with that of it alone.
With `--wide` it has a larger network.
"""

import itertools
import sys
import tempfile
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pygame
from common import print_heading, print_row

import jaxenv
from jaxenv.realtime import Feed, Logger, play

FPS, NUM_ROWS = 60, 2048
# The layers, minibatches and epochs of an update. The first network is PPO's. The second keeps every core busy.
SIZES, NUM_MINIBATCHES, NUM_EPOCHS = ((8, 256, 256, 4), 1, 1) if "--wide" in sys.argv else ((8, 64, 64, 4), 16, 4)
SCRIPT = (pygame.K_UP, pygame.K_LEFT, pygame.K_UP, pygame.K_RIGHT)
ADAM = optax.adam(1e-3)


def logits(layers: Any, x: jax.Array) -> jax.Array:
    for weights in layers[:-1]:
        x = jnp.tanh(x @ weights)
    return x @ layers[-1]


def policy(layers: Any, key: jax.Array, obs: jax.Array) -> jax.Array:
    return jax.random.categorical(key, logits(layers, obs))


@jax.jit
def clone(layers: Any, adam: Any, obs: jax.Array, action: jax.Array) -> Any:
    def loss(layers: Any, rows: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits(layers, obs[rows]), action[rows]).mean()

    def step(learner: Any, rows: jax.Array) -> Any:
        value, gradient = jax.value_and_grad(loss)(learner[0], rows)
        changes, adam = ADAM.update(gradient, learner[1])
        return (optax.apply_updates(learner[0], changes), adam), value

    minibatches = np.tile(np.arange(NUM_ROWS).reshape(NUM_MINIBATCHES, -1), (NUM_EPOCHS, 1))
    learner, losses = jax.lax.scan(step, (layers, adam), minibatches)
    return *learner, losses.mean()


class Learner:
    """Clones the last steps that were played. Each update logs 50 numbers, and every tenth histograms and a picture."""

    def __init__(self, logger: Logger) -> None:
        rng = np.random.default_rng(0)
        self.layers = [jnp.asarray(rng.normal(0, m**-0.5, (m, n)), jnp.float32) for m, n in itertools.pairwise(SIZES)]
        self.adam, self.logger, self.count = ADAM.init(self.layers), logger, 0
        self.data = rng.normal(size=(NUM_ROWS, 8)).astype(np.float32), np.zeros(NUM_ROWS, np.int32)
        env = jaxenv.make("LunarLander-v3", render_size=(200, 300))
        self.picture = np.asarray(jax.jit(env.render)(jax.jit(env.reset)(jax.random.key(0))[0]))
        self.update()

    def remember(self, traj: jaxenv.Trajectory) -> None:
        new = traj.obs[:, 0], traj.action[:, 0]
        self.data = jax.tree.map(lambda old, new: np.concatenate([old[len(new) :], new]), self.data, new)

    def update(self) -> None:
        self.layers, self.adam, loss = clone(self.layers, self.adam, *self.data)
        self.count, loss = self.count + 1, float(loss)
        self.logger.log(self.count, {f"metric_{i}": loss + i for i in range(50)})
        if self.count % 10 == 0:
            self.logger.log(self.count, {"picture": self.picture, "weights": dict(enumerate(self.layers))})

    def __call__(self, feed: Feed) -> None:
        while feed.is_open:
            for batch in feed.drain():
                self.remember(batch.traj)
            self.update()
            feed.publish(self.layers)


def updates_alone(learner: Learner, seconds: float) -> float:
    first, began = learner.count, time.perf_counter()
    while time.perf_counter() - began < seconds:
        learner.update()
    return (learner.count - first) / seconds


def measure(case: str, learner: Learner, seconds: float) -> tuple[float, float, float]:
    """The mean FPS, the 99th percentile of the frame time in ms, and the updates a second."""
    ticks, first = [], learner.count

    def on_step(row: jaxenv.Trajectory) -> None:
        ticks.append(time.perf_counter())
        turn, phase = divmod(len(ticks), 12)
        if phase in (1, 7):
            pygame.event.post(pygame.Event(pygame.KEYDOWN if phase == 1 else pygame.KEYUP, key=SCRIPT[turn % 4]))
        if case == "inline":
            learner.remember(row)
            learner.update()

    options = {"weights": learner.layers, "on_step": on_step, "fps": FPS, "seconds": seconds}
    play(jaxenv.make_vec("LunarLander-v3", 1), policy, learner=learner if case == "background" else None, **options)
    frame_seconds = np.diff(ticks)
    return 1 / frame_seconds.mean(), 1e3 * np.quantile(frame_seconds, 0.99), (learner.count - first) / seconds


def main(seconds: float = 20.0) -> None:
    jaxenv.configure()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in ("idle", "inline", "alone", "background", "alone again"):
            with Logger(csv=f"{folder}/{case}.csv", tensorboard=f"{folder}/{case}") as logger:
                learner = Learner(logger)
                results[case] = (
                    updates_alone(learner, seconds / 2) if "alone" in case else measure(case, learner, seconds)
                )
    alone = (results.pop("alone") + results.pop("alone again")) / 2
    print_heading(["Learner", "Frames a second", "99th percentile, ms", "Share of its updates alone"], ["pygame-ce"])
    for case, (fps, slowest, updates) in results.items():
        print_row(case.capitalize(), f"{fps:.0f}", f"{slowest:.1f}", f"{updates / alone:.0%}" if updates else "")


if __name__ == "__main__":
    main()
