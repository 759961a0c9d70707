"""Every figure of docs/benchmarks.md: `xvfb-run python benchmarks/run_all.py > figures.md`. It takes hours.

A script whose peer is not installed prints its error, and the others go on. Some peers need an older JAX or MuJoCo than
the others, so `--suites-python` can name the Python of an environment that has the other JAX suites, and `--sb3-python`
that of one with SB3. The trained runs stay in `--keep-in`, for `benchmarks.fidelity` and `docs/draw_figures.py`.
"""

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRAINED_IDS = """CartPole-v1 LunarLander-v3 BipedalWalker-v3 HalfCheetah-v5 Hopper-v5 Walker2d-v5 Ant-v5 Humanoid-v5
InvertedDoublePendulum-v5 Reacher-v5 Swimmer-v5
dm_control/cartpole-swingup-v0 dm_control/cheetah-run-v0 dm_control/walker-walk-v0"""
SCRIPTS = [
    *("physics", "compile_time", "devices", "scaling", "robots", "own_kernels", "pixels", "bridge", "exports"),
    *("planning", "realtime", "tuned_scores", "paddle_from_pixels"),
    "train_command --seeds 1 CartPole-v1 HalfCheetah-v5 -- --tuned-for accelerator",
]
WITH_SUITES = ["suites", "against_gymnax --plain", "against_mjx", "train_command --seeds 1 gymnax/Breakout-MinAtar"]


def script(line: str, python: str = sys.executable) -> list[str]:
    name, *arguments = line.split()
    return [python, f"benchmarks/{name}.py", *arguments]


def passes(command: list[str]) -> bool:
    print(f"\n## {' '.join(command[1:])}\n", flush=True)
    return subprocess.run(command, cwd=ROOT).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites-python", default=sys.executable)
    parser.add_argument("--sb3-python", default=sys.executable)
    parser.add_argument("--keep-in", default="runs/benchmarks")
    arguments = parser.parse_args()
    commands = [
        *map(script, SCRIPTS),
        [*script(f"train_command {TRAINED_IDS}"), "--keep-in", str(Path(arguments.keep_in).resolve())],
        *(script(line, arguments.suites_python) for line in WITH_SUITES),
        script("sb3_ppo", arguments.sb3_python),
        [sys.executable, "examples/mpc_driving.py", "--episodes", "200"],
        [sys.executable, "-m", "benchmarks.gpu_compile"],
    ]
    sys.exit(not all(list(map(passes, commands))))


if __name__ == "__main__":
    main()
