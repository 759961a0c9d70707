"""Playground's tasks on jaxenv's physics and on MJX: `playground.py [NAME...] [--only TABLE...]`.

- speed: env steps in a CPU-second, under random actions. MJX runs in Playground's own training wrappers, which restart
  from an episode's first state, where jaxenv draws a new one.
- steps: how far a step on our physics is from MJX's, from the same state and with the same action and key.
- scores: the returns of scripted policies on both, from the same keys, with 95% intervals.

It runs on one core. It needs Linux and the packages of the group `suites`, and downloads nothing.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from common import hold_to_one_core, print_heading, print_row, race, short
from mujoco_playground import locomotion
from suites import own_play

import jaxenv
from jaxenv.mjx.data import converted
from jaxenv.profiling.throughput import Stopwatch, random_play

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.suites.menagerie import local_menagerie

NUM_ENVS, NUM_ENVS_ON_MJX, NUM_EPISODES = 1024, 256, 64
PACKAGES = "playground", "mujoco-mjx"
Policy = Callable[[int, int], np.ndarray]  # From the step's number and the number of motors to an action.


def per_cpu_second(stopwatch: Stopwatch) -> Callable[[float], float]:
    def measure(seconds: float) -> float:
        began, cpu_began = time.perf_counter(), time.process_time()
        return stopwatch.rate(seconds) * (time.perf_counter() - began) / (time.process_time() - cpu_began)

    return measure


def speed(names: list[str]) -> None:
    print_heading(["Task", "jaxenv", "MJX", "Ratio", "jaxenv, with `domain_randomization`"], PACKAGES)
    for name in names:
        env = jaxenv.make(env_id := f"playground/{name}", physics="jaxenv")
        watches = [
            random_play(jaxenv.vectorize(env, NUM_ENVS)),
            own_play(env_id, jaxenv.vectorize(env, NUM_ENVS_ON_MJX)),
        ]
        if name in locomotion.ALL_ENVS and locomotion.get_domain_randomizer(name):
            watches.append(random_play(jaxenv.make_vec(env_id, NUM_ENVS, physics="jaxenv", domain_randomization=True)))
        ours, theirs, *varied = race(dict(enumerate(map(per_cpu_second, watches))), 5, 0.5).values()
        print_row(name, short(ours), short(theirs), f"{ours / theirs:.0f}", "".join(map(short, varied)))


class Batch:
    """Episodes of a task, whose keys are the same on either physics."""

    def __init__(self, name: str, physics: str) -> None:
        self.env = jaxenv.make(f"playground/{name}", physics=physics)
        self.first, _ = jax.jit(jax.vmap(self.env.reset))(self._keys(0))
        self._step = jax.jit(jax.vmap(self.env.step))

    def step(self, t: int, state: Any, action: np.ndarray) -> Any:
        actions = np.broadcast_to(action, (NUM_EPISODES, *self.env.action_space.shape)).astype(np.float32)
        return self._step(self._keys(t + 1), state, actions)

    def returns(self, policy: Policy) -> tuple[np.ndarray, int]:
        """Each episode's return, and how many terminated."""
        state, totals, goes_on = self.first, np.zeros(NUM_EPISODES), np.ones(NUM_EPISODES, bool)
        for t in range(self.env.max_episode_steps):
            state, ts = self.step(t, state, policy(t, *self.env.action_space.shape))
            totals += np.where(goes_on, ts.reward, 0)
            if not (goes_on := goes_on & ~np.asarray(ts.done)).any():
                break
        return totals, int((~goes_on).sum())

    @staticmethod
    def _keys(number: int) -> jax.Array:
        return jax.random.split(jax.random.key(number), NUM_EPISODES)


@functools.cache
def both(name: str) -> tuple[Batch, Batch]:
    return Batch(name, "jaxenv"), Batch(name, "mjx")


def steps(names: list[str]) -> None:
    print_heading(["Task", "Observation: median, 90%, 99%", "Reward: median, 90%, 99%", "Another end"], PACKAGES)
    for name in names:
        (ours, theirs), draw, rows = both(name), np.random.default_rng(0), []
        state, goes_on = theirs.first, np.ones(NUM_EPISODES, bool)
        for t in range(50):
            action = draw.uniform(-0.2, 0.2, (NUM_EPISODES, *ours.env.action_space.shape))
            _, our = ours.step(t, state.replace(data=converted(state.data, ours.first.data.readings)), action)
            state, their = theirs.step(t, state, action)
            errors = [np.abs(flat(our.obs) - flat(their.obs)).max(axis=1), np.abs(our.reward - their.reward)]
            rows.append(np.array([*errors, our.done != their.done])[:, goes_on])
            goes_on &= ~np.asarray(their.done)
        *errors, ends = np.concatenate(rows, axis=1)
        quantiles = (", ".join(f"{x:.0e}" for x in np.quantile(each, [0.5, 0.9, 0.99])) for each in errors)
        print_row(name, *quantiles, f"{ends.sum():.0f} of {ends.size:,}")


def flat(obs: Any) -> jax.Array:
    return jnp.concatenate([x.reshape(NUM_EPISODES, -1) for x in jax.tree.leaves(obs)], axis=1)


def stand(t: int, size: int) -> np.ndarray:
    return np.zeros(size)


def sway(t: int, size: int) -> np.ndarray:
    """Each motor follows a sine with a period of 25 steps, and a phase of its own."""
    return 0.15 * np.sin(2 * np.pi * t / 25 + 2.4 * np.arange(size))


def scores(names: list[str]) -> None:
    print_heading(["Task", "Policy", "jaxenv", "MJX", "Difference", "Falls on jaxenv, on MJX"], PACKAGES)
    for name in names:
        for policy in (stand, sway):
            (ours, our_falls), (theirs, their_falls) = (each.returns(policy) for each in both(name))
            print_row(
                name, policy.__name__, *map(interval, (ours, theirs, ours - theirs)), f"{our_falls}, {their_falls}"
            )


def interval(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def main() -> None:
    tables = {"speed": speed, "steps": steps, "scores": scores}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["Go1JoystickFlatTerrain"])
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    arguments = parser.parse_args()
    hold_to_one_core()
    jaxenv.configure(cpu_devices=1)
    with local_menagerie():
        for table in arguments.only:
            tables[table](arguments.names)


if __name__ == "__main__":
    main()
