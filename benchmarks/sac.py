"""`examples/sac.py ID --gymnasium` as a whole process with a cold compile cache, on seeds that it was not tuned on.

`sac.py [--seeds N] [--first-seed N] [ID...]`. The CPU-seconds include the scoring, here and in the original task.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_heading, print_row

EXAMPLE = Path(__file__).parents[1] / "examples/sac.py"
IDS = ["dm_control/walker-walk-v0", "dm_control/cheetah-run-v0"]


def measure(env_id: str, seed: int) -> None:
    before = os.times()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, EXAMPLE, env_id, "--seed", str(seed), "--gymnasium"]
        environ = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
        lines = subprocess.check_output(command, env=environ, text=True).splitlines()
    after = os.times()
    print(*lines, sep="\n", file=sys.stderr)
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    scores = (line.partition(": ")[2].replace("+/-", "±") for line in lines[-2:])
    print_row(env_id, seed, *scores, f"{cpu_seconds:.0f}", f"{after.elapsed - before.elapsed:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=10)
    arguments = parser.parse_args()
    print_heading(["Env", "Seed", "Return", "In the original", "CPU-seconds", "Seconds"], ["gymnasium"])
    for env_id in arguments.ids:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            measure(env_id, seed)


if __name__ == "__main__":
    main()
