"""Frames a second from `PixelObservation` at 84 by 84, beside a release: `pixels.py [ID...]`, in a git clone."""

import sys
import time
from typing import Any

import jax
from against_release import checkout_of, contestant
from common import print_heading, print_row, race

import jaxenv

try:
    from jaxenv.profiling.throughput import Stopwatch
except ImportError:  # Where commit 667bb58 has it.
    from jaxenv.loops.throughput import Stopwatch

NUM_ENVS = 256
ENV_IDS = [
    *("CartPole-v1", "LunarLander-v3", "HalfCheetah-v5", "FrozenLake-v1"),
    *("SimpleSpread-v4", "Paddle-v0", "Driving-v0", "Ant-v5"),
]
IN_COLOR_TOO, NOT_RELEASED = ENV_IDS[:3], ["Ant-v5"]


def serve(env_id: str, colors: str) -> None:
    """Answers a time with the rate over that time, and zero with the seconds to the first frames."""
    jaxenv.configure(cache_dir=False)
    began, envs = time.perf_counter(), jaxenv.make_vec(env_id, NUM_ENVS, devices=jax.devices())
    envs = jaxenv.wrappers.PixelObservation(envs, (84, 84), grayscale=colors == "grey")

    def step(key: jax.Array, state: Any) -> Any:
        state, ts = envs.step(state, envs.action_space.sample(key, NUM_ENVS))
        frames = jax.lax.optimization_barrier((ts.obs, ts.final_obs))
        return state, [each.reshape(NUM_ENVS, -1).max(axis=1) for each in frames]

    stopwatch = Stopwatch(step, envs.reset(jax.random.key(0))[0], NUM_ENVS)
    stopwatch.run(1)
    seconds = time.perf_counter() - began
    stopwatch.run(10 if env_id == "Ant-v5" else 150)  # Until the episodes are out of step with each other.
    for line in sys.stdin:
        print(stopwatch.rate(float(line)) if float(line) else seconds, flush=True)


def main() -> None:
    print_heading(["Env", "Colours", "Frames/s", "First call, s", "Commit 667bb58", "Its first call, s", "Ratio"])
    with checkout_of("667bb58") as release:
        for env_id in sys.argv[1:] or ENV_IDS:
            for colors in ("grey", "RGB") if env_id in IN_COLOR_TOO else ("grey",):
                print_row(
                    env_id,
                    colors,
                    *figures([__file__, "--serve", env_id, colors], env_id not in NOT_RELEASED and release),
                )


def figures(command: list[str], release: Any) -> list[str]:
    with contestant(command) as ours:
        if not release:
            return [f"{race({'now': ours}, rounds=7)['now']:,.0f}", f"{ours(0):.1f}", "", "", ""]
        with contestant(command, release) as released:
            now, then = race({"now": ours, "then": released}, rounds=7).values()
            return [f"{now:,.0f}", f"{ours(0):.1f}", f"{then:,.0f}", f"{released(0):.1f}", f"{now / then:.1f}"]


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
