"""`jaxenv train ID --pixels`, and its policy's score in dm_control with MuJoCo's own renderer.

`pixel_training.py [ID...] [--seed N] [--episodes N] [--keep-in FOLDER] [-- OPTIONS OF TRAIN]`

A run that is in `--keep-in` already is only scored. It fails if a policy keeps less than 90% of its return.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import cpu_seconds_of_children, print_heading, print_row, run_process

from jaxenv.training import load
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium

LEAST_KEPT = 0.9


def with_error(returns: np.ndarray) -> str:
    return f"{returns.mean():.0f} ± {returns.std(ddof=1) / np.sqrt(returns.size):.0f}"


def transfers(env_id: str, folder: str, arguments: argparse.Namespace, train_options: list[str]) -> bool:
    run_dir, before = Path(folder, f"{env_id.replace('/', '-')}-pixels-{arguments.seed}"), cpu_seconds_of_children()
    if not run_dir.exists():
        options = ["--pixels", "--seed", str(arguments.seed), "--episodes", "0", "--gif-frames", "0", *train_options]
        command = [sys.executable, "-m", "jaxenv", "train", env_id, "--run-dir", str(run_dir), *options]
        run_process(command, stderr=subprocess.DEVNULL)
    cpu_seconds, run = cpu_seconds_of_children() - before, load(run_dir)
    ours, real = np.asarray(run.evaluate(100).returns), evaluate_in_gymnasium(run, arguments.episodes).returns
    kept, actions = real.mean() / ours.mean(), f"{run.metrics['env_steps'][-1, 0]:,}"
    print_row(env_id, actions, f"{cpu_seconds:.0f}", with_error(ours), with_error(real), f"{kept:.0%}")
    return kept >= LEAST_KEPT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=["dm_control/walker-walk-v0"])
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=10, help="those in dm_control")
    parser.add_argument("--keep-in", help="a folder for the run folders")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    print_heading(["Env", "Actions", "CPU-seconds", "Return", "In dm_control", "Kept"], ["mujoco"])
    with tempfile.TemporaryDirectory() as folder:
        kept = [transfers(x, arguments.keep_in or folder, arguments, sys.argv[split + 1 :]) for x in arguments.ids]
    sys.exit(0 if all(kept) else "A policy missed the target.")


if __name__ == "__main__":
    main()
