"""Frames a second in the Atari games with the usual preprocessing, beside EnvPool: `atari.py [GAME...]`.

Both sides have every core, random actions, sticky actions, no-op starts and auto-reset, and they take turns. Each
game's rates go to stderr. The table has the well-known games, and those with the highest and the lowest ratio.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import envpool
import jax
import numpy as np
from common import print_heading, print_row, race, short

import jaxenv
from jaxenv.envs.atari import NAMES, title_of
from jaxenv.profiling.throughput import Stopwatch

FRAMESKIP, WARM_UP = 4, 40  # The latter is in steps, and takes a game past its opening.
WELL_KNOWN = "breakout", "montezuma_revenge", "pong", "seaquest"


def ours(game: str, num_envs: int) -> Callable[[float], float]:
    envs = jaxenv.make_vec(f"ALE/{title_of(game)}-v5", num_envs, preprocess=True)

    def step(key: jax.Array, state: Any) -> tuple[Any, Any]:
        """The observations are in the state, so each is written out, as EnvPool's are."""
        state, ts = envs.step(state, envs.action_space.sample(key, num_envs))
        return state, (ts.reward, ts.done)

    stopwatch = Stopwatch(step, envs.reset(jax.random.key(0))[0], num_envs)
    stopwatch.run(WARM_UP)
    return stopwatch.rate


def envpools(game: str, num_envs: int) -> Callable[[float], float]:
    pool = envpool.make_gymnasium(f"{title_of(game)}-v5", num_envs=num_envs, repeat_action_probability=0.25)
    generator = np.random.default_rng(0)

    def rate(seconds: float, least_steps: int = 1) -> float:
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < seconds or steps < least_steps:
            pool.step(generator.integers(pool.action_space.n, size=num_envs, dtype=np.int32))
            steps += 1
        return steps * num_envs / (time.perf_counter() - began)

    pool.reset()
    rate(0, WARM_UP)
    return rate


def frame_rates(game: str, num_envs: int) -> list[float]:
    rates = race({"jaxenv": ours(game, num_envs), "EnvPool": envpools(game, num_envs)}, rounds=5, seconds=0.12)
    frames = [FRAMESKIP * rate for rate in rates.values()]
    print(game, *map(short, frames), file=sys.stderr)
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=NAMES)
    parser.add_argument("--num-envs", type=int, default=32)
    arguments = parser.parse_args()
    rates = {game: frame_rates(game, arguments.num_envs) for game in arguments.games}
    ratios = {game: here / there for game, (here, there) in rates.items()}
    ranked = sorted(ratios, key=ratios.get, reverse=True)
    notes = {ranked[0]: ", the highest", ranked[-1]: ", the lowest"}
    print_heading(["Game", "jaxenv, frames a second", "EnvPool", "Ratio"], ["envpool"])
    for game in (game for game in ranked if game in notes or game in WELL_KNOWN):
        print_row(title_of(game) + notes.get(game, ""), *map(short, rates[game]), f"{ratios[game]:.1f}")
    *means, ratio = map(statistics.geometric_mean, (*zip(*rates.values(), strict=True), ratios.values()))
    print_row(f"The geometric mean of all {len(rates)}", *map(short, means), f"{ratio:.1f}")


if __name__ == "__main__":
    main()
