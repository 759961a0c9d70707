"""The time and the peak memory of whole `jaxenv dataset` commands, at two sizes. The compile cache is warm."""

import json
import os
import sys
import tempfile
from pathlib import Path

from common import cpu_seconds_of_children, print_heading, print_row, run_process

CASES = {
    "HalfCheetah-v5": (1_000_000, 4_000_000),
    "CartPole-v1": (100_000, 400_000),
    "ALE/Breakout-v5 --set preprocess=true": (10_000, 40_000),
}


def measure(source: str, steps: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxenv", "dataset", *source.split(), "random-v0", "--steps", str(steps)]
        before = cpu_seconds_of_children()
        _, _, megabytes = run_process(command, env={**os.environ, "MINARI_DATASETS_PATH": folder})
        about = json.loads(Path(folder, "random-v0/data/metadata.json").read_text())
    counts = [f"{about[name]:,}" for name in ("total_steps", "total_episodes")]
    return [*counts, *(f"{x:.0f}" for x in (cpu_seconds_of_children() - before, megabytes, about["dataset_size"]))]


def main() -> None:
    columns = ["Env", "Steps", "Episodes", "CPU-seconds", "Peak memory, MB", "On disk, MB"]
    print_heading(columns, ["minari", "h5py"])
    for source, sizes in CASES.items():
        if sys.argv[1:] and source.split()[0] not in sys.argv[1:]:
            continue
        for steps in sizes:
            measure(source, steps)  # The size decides the number of instances, and so what is compiled.
            print_row(source.split()[0], *measure(source, steps))


if __name__ == "__main__":
    main()
