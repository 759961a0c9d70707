"""Measures the manual's figures: `xvfb-run python benchmarks/run_all.py [GROUP or TABLE...]`, on a quiet machine.

speed      every rate of docs/benchmarks.md
training   the times of whole `jaxenv train` commands, in docs/scores.md
learning   the other results of docs/scores.md, which do not depend on the machine's speed
errors     the tables of docs/fidelity.md and its like, with the policies that `training` has left
gpu        what XLA's GPU compiler makes of a step

The first two are the default. Each table goes into a file of its own in `--keep-in`, beside the trained runs, and a
second call measures only what is not there yet. It needs Linux, the `dev` extra and dm_control. Some peers need an
older JAX, so the options can name the Python of another environment for them.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from common import FIRST_SEED, SIMPLE_IDS, processor

ROOT = Path(__file__).parents[1]
ON_THE_FRONT_PAGE = "HalfCheetah-v5 Ant-v5 Humanoid-v5 LunarLander-v3 dm_control/walker-walk-v0"
OTHER_TASKS = """CartPole-v1 BipedalWalker-v3 Hopper-v5 Walker2d-v5 InvertedDoublePendulum-v5 Reacher-v5 Swimmer-v5
dm_control/cartpole-swingup-v0 dm_control/cheetah-run-v0"""
Tables = dict[str, list[str]]  # The command that prints each.


def script(line: str, python: str = sys.executable) -> list[str]:
    name, *arguments = line.split()
    return [python, f"benchmarks/{name}.py", *arguments]


def module(name: str, python: str = sys.executable) -> list[str]:
    """For a script that imports from the tests."""
    return [python, "-m", f"benchmarks.{name}"]


def example(line: str) -> list[str]:
    return [sys.executable, *f"examples/{line}".split()]


def speed(options: argparse.Namespace) -> Tables:
    """The most important come first."""
    return {
        **{name: script(name) for name in ("physics", "atari", "first_step")},
        **{name: module(name) for name in ("cameras", "legged", "arms")},
        **{name: script(name) for name in ("derivatives", "exports", "one_env", "devices", "robots", "own_kernels")},
        **{name: script(name) for name in ("cores", "kernel_share", "pixels", "bridge", "planning")},
        "playground": script("playground --only speed", options.suites_python),
        **{name: script(name, options.suites_python) for name in ("against_gymnax", "suites")},
        "sb3_ppo": script("sb3_ppo", options.sb3_python),
        **{name: script(name) for name in ("minari_datasets", "realtime", "scaling")},
    }


def training(options: argparse.Namespace) -> Tables:
    def timed(name: str, seeds: int, arguments: str) -> list[str]:
        return [*script(name), "--keep-in", str(options.keep_in), "--seeds", str(seeds), *arguments.split()]

    return {
        "walking_go1": timed("walking", 1, "Go1Walk-v0"),
        "pong_from_ram": timed("train_command", 1, "ALE/Pong-v5 -- --set obs_type=ram"),
        "front_page_tasks": timed("train_command", 3, ON_THE_FRONT_PAGE),
        "walking_g1": timed("walking", 1, "G1Walk-v0"),
        "lift": timed("lift", 1, "PandaLift-v0"),
        "other_tasks": timed("train_command", 1, OTHER_TASKS),
    }


def learning(options: argparse.Namespace) -> Tables:
    return {
        "tuned_scores": script("tuned_scores"),
        "simple_tasks": script(f"tuned_scores --seeds 5 {' '.join(SIMPLE_IDS)}"),
        "for_an_accelerator": script("train_command --seeds 1 CartPole-v1 -- --tuned-for accelerator"),
        "for_an_h100": script("tuned_scores --sized-for H100 --seeds 1 CartPole-v1"),
        "imported_task": script("train_command --seeds 1 gymnax/Breakout-MinAtar", options.suites_python),
        "breakout_from_pixels": script("train_command --seeds 1 ALE/Breakout-v5 -- --total-steps 2.5e5"),
        "paddle_from_pixels": script("paddle_from_pixels"),
        "pixel_training": [*script("pixel_training"), "--keep-in", str(options.keep_in)],
        "sac": ["taskset", "-c", "0", *script("sac")],
        "identify": example("identify.py"),
        "short_horizon": example("short_horizon.py"),
        "mpc_driving": example("mpc_driving.py --episodes 200"),
    }


def errors(options: argparse.Namespace) -> Tables:
    tasks = [each.replace("/", "-") for each in f"{ON_THE_FRONT_PAGE} {OTHER_TASKS}".split() if each != "CartPole-v1"]
    runs = [str(run) for task in tasks if (run := options.keep_in / f"{task}-{FIRST_SEED}").exists()]
    return {
        "fidelity": [*module("fidelity"), *runs],
        **{name: module(name) for name in ("camera_fidelity", "derivative_errors")},
        "playground_errors": script("playground --only steps scores", options.suites_python),
    }


def gpu(options: argparse.Namespace) -> Tables:
    return {"gpu_compile": module("gpu_compile", options.cuda_python)}


def measure(command: list[str], table: Path) -> bool:
    """A script that fails, as it does without its peer, leaves its output as `.unfinished`. Its stderr is in `.log`."""
    print(f"{table.stem}: ", end="", flush=True)
    began, unfinished = time.monotonic(), table.with_suffix(".unfinished")
    environ = os.environ | {"PYTHONPATH": str(ROOT)}  # So that every Python measures this checkout.
    with unfinished.open("w") as output, table.with_suffix(".log").open("w") as log:
        passed = subprocess.run(command, cwd=ROOT, env=environ, stdout=output, stderr=log).returncode == 0
    if passed:
        unfinished.rename(table)
    print(f"{(time.monotonic() - began) / 60:.1f} minutes" + ("" if passed else f", and failed. See {log.name}"))
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["speed", "training"], help="groups or tables, in their order")
    parser.add_argument("--suites-python", default=sys.executable, help="one that has the other JAX suites")
    parser.add_argument("--sb3-python", default=sys.executable, help="one that has SB3")
    parser.add_argument("--cuda-python", default=sys.executable, help="one that has JAX's CUDA plugin")
    parser.add_argument("--keep-in", default="runs/benchmarks", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    groups = {group.__name__: group for group in (speed, training, learning, errors, gpu)}
    known = {name: command for group in groups.values() for name, command in group(options).items()}
    if unknown := [name for name in options.names if name not in groups | known]:
        parser.error(f"{unknown[0]} is no group or table. Choose from {', '.join(groups | known)}.")
    options.keep_in.mkdir(parents=True, exist_ok=True)
    print(f"Measuring on {processor()}, into {options.keep_in}", flush=True)
    failed = []
    for chosen in options.names:
        for name, command in (groups[chosen](options) if chosen in groups else {chosen: known[chosen]}).items():
            if not (table := options.keep_in / f"{name}.md").exists() and not measure(command, table):
                failed.append(name)
    sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
