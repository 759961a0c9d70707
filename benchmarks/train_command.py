"""`jaxenv train ID` as a whole process with a cold compile cache, on seeds that its settings were not tuned on.

`train_command.py [--seeds N] [--first-seed N] [--keep-in FOLDER] ID... [-- OPTIONS OF TRAIN]`
"""

import argparse
import os
import subprocess
import sys
import tempfile

import gymnasium
from common import FIRST_SEED, print_heading, print_row, run_process


def measure(env_id: str, seed: int, keep_in: str | None, train_options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        jaxenv, run_dir = [sys.executable, "-m", "jaxenv"], f"{keep_in or folder}/{env_id}-{seed}"
        options = {"env": os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}, "stderr": subprocess.DEVNULL}
        command = [*jaxenv, "train", env_id, "--seed", str(seed), "--run-dir", run_dir, *train_options]
        here, seconds, peak = run_process(command, **options)
        in_gymnasium = [*jaxenv, "eval", run_dir, "--gymnasium"]
        has_original = env_id in gymnasium.registry or env_id.startswith(("dm_control/", "ALE/"))
        there = run_process(in_gymnasium, **options)[0] if has_original else ""
    scores = (line.partition(": ")[2].partition(" (")[0].replace("+/-", "±") for line in (here, there))
    print_row(env_id, seed, *scores, f"{seconds:.1f}", f"{peak:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--keep-in", help="a folder for the run folders")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    print_heading(["Env", "Seed", "Return", "In Gymnasium", "Seconds", "Peak memory, MB"], ["gymnasium"])
    for env_id in arguments.ids:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            measure(env_id, seed, arguments.keep_in, sys.argv[split + 1 :])


if __name__ == "__main__":
    main()
