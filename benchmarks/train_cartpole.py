"""`jaxenv train CartPole-v1` as a whole process with a cold compile cache, for five seeds."""

import os
import subprocess
import sys
import tempfile

from common import print_heading, print_row, run_process


def main() -> None:
    print_heading(["Seed", "Return", "Seconds", "Peak memory, MB"])
    for seed in range(5):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "jaxenv", "train", "CartPole-v1", "--seed", str(seed)]
            cold = {**os.environ, "JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
            line, seconds, peak = run_process(command, cwd=folder, env=cold, stderr=subprocess.DEVNULL)
        print_row(seed, line.split()[2], f"{seconds:.1f}", f"{peak:.0f}")


if __name__ == "__main__":
    main()
