"""Envs with `jaxenv.kernel` on their step, beside the same code without: `own_kernels.py [ID...]`, on every core."""

import sys
from pathlib import Path

import jax
from common import NUM_ENVS, print_heading, print_row, race, short

import jaxenv
from jaxenv.diagnosis.own_kernels import with_and_without
from jaxenv.profiling.throughput import random_play


def main() -> None:
    jaxenv.configure()
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    print_heading(["Env", "As a kernel", "Plain JAX", "Ratio"])
    for env_id in sys.argv[1:] or ["drone:Drone", "snake:Snake"]:
        pair = with_and_without(
            jaxenv.make(env_id), lambda env: random_play(jaxenv.vectorize(env, NUM_ENVS, devices=jax.devices()))
        )
        for stopwatch in pair:
            stopwatch.run(150)  # Until the episodes are out of step with each other.
        fast, plain = race({i: each.rate for i, each in enumerate(pair)}, rounds=15, seconds=0.1).values()
        print_row(env_id, short(fast), short(plain), f"{fast / plain:.1f}")


if __name__ == "__main__":
    main()
