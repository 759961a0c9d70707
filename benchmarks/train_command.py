"""`jaxenv train ID` as a whole process with a cold compile cache: `train_command.py [ID [NUM_SEEDS]]`.

With a third argument, the run folders are kept in that folder.
"""

import os
import subprocess
import sys
import tempfile

from common import print_heading, print_row, run_process


def main(env_id: str = "CartPole-v1", num_seeds: str = "5", keep_in: str | None = None) -> None:
    print_heading(["Seed", "Return", "In Gymnasium", "Seconds", "Peak memory, MB"], ["gymnasium"])
    for seed in range(int(num_seeds)):
        with tempfile.TemporaryDirectory() as folder:
            jaxenv, run_dir = [sys.executable, "-m", "jaxenv"], f"{keep_in or folder}/{env_id}-{seed}"
            options = {"env": os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}, "stderr": subprocess.DEVNULL}
            command = [*jaxenv, "train", env_id, "--seed", str(seed), "--run-dir", run_dir]
            here, seconds, peak = run_process(command, **options)
            there, _, _ = run_process([*jaxenv, "eval", run_dir, "--gymnasium"], **options)
        scores = (line.partition(": ")[2].partition(" (")[0].replace("+/-", "±") for line in (here, there))
        print_row(seed, *scores, f"{seconds:.1f}", f"{peak:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
