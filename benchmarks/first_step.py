"""Seconds from a new process to the first step: `first_step.py [--commit COMMIT] [CASE...]`.

Imports count. The number in brackets is the time as a multiple of a bare JAX program's first result. `--commit` adds
that commit's cold start.
"""

import argparse
import compileall
import contextlib
import os
import statistics
import sys
import tempfile
import time

from against_release import ROOT, checkout_of
from common import print_heading, print_row, run_process

CAMERA = ", with a camera"
CASES = {  # With their numbers of instances.
    "LunarLander-v3": 2048,
    "HalfCheetah-v5": 2048,
    "Humanoid-v5": 2048,
    "dm_control/humanoid-run-v0": 2048,
    "Go1Walk-v0": 2048,
    "ALE/Pong-v5": 64,
    "ALE/DoubleDunk-v5": 64,  # It has the most code.
    f"dm_control/cheetah-run-v0{CAMERA}": 64,
}
BARE_JAX = """import jax
jax.config.update("jax_compilation_cache_dir", os.environ["XDG_CACHE_HOME"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(lambda key: jax.random.key_data(key) + 1)(jax.random.key(0)).block_until_ready()"""
FIRST_STEP = """import jax, jaxenv, numpy
{set_up}
envs = {envs}
actions = numpy.zeros((envs.num_envs, *envs.action_space.shape), envs.action_space.dtype)
jax.block_until_ready(envs.step(envs.reset(jax.random.key(0))[0], actions))"""


def seconds(program: str, cache: str, checkout: object = ROOT) -> float:
    environ = os.environ | {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(checkout)}
    environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # It would make a cold start warm.
    command, began = [sys.executable, "-c", f"import os, time\n{program}\nprint(time.time())"], time.time()
    return float(run_process(command, env=environ, cwd=cache)[0]) - began


def one_round(case: str, num_envs: int, bare_cache: str, other: str | None) -> list[float]:
    envs = f"jaxenv.make_vec({case.removesuffix(CAMERA)!r}, {num_envs})"
    envs = f"jaxenv.wrappers.PixelObservation({envs}, (84, 84))" if case.endswith(CAMERA) else envs
    configured, plain = (FIRST_STEP.format(envs=envs, set_up=each) for each in ("jaxenv.configure()", ""))
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other_cache:
        cold, warm, bare = seconds(configured, cache), seconds(configured, cache), seconds(BARE_JAX, bare_cache)
        return [bare, warm, seconds(plain, cache), cold, *([seconds(configured, other_cache, other)] if other else [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"ids, which may end in {CAMERA!r}")
    parser.add_argument("--commit", help="to compare the cold start with")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    columns = ["Env", "Instances", "Cold", "With the cache", "With the cache, without `configure()`"]
    print_heading(columns + [f"Cold, in {options.commit}"] * bool(options.commit))
    with tempfile.TemporaryDirectory() as bare_cache, contextlib.ExitStack() as stack:
        other = options.commit and stack.enter_context(checkout_of(options.commit))
        seconds(BARE_JAX, bare_cache)
        if other:  # Python's own cache is warm for both.
            compileall.compile_dir(other, quiet=1)
        for case in options.cases:
            num_envs = CASES.get(case, 2048)
            rounds = [one_round(case, num_envs, bare_cache, other) for _ in range(options.rounds)]
            bare, warm, plain, cold, *then = map(statistics.median, zip(*rounds, strict=True))
            cached = (f"{x:.1f} ({x / bare:.1f})" for x in (warm, plain))
            print_row(case, f"{num_envs:,}", f"{cold:.1f}", *cached, *(f"{x:.1f}" for x in then))


if __name__ == "__main__":
    main()
