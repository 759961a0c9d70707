"""What each task's default settings reach: `tuned_scores.py [--seeds N] [--sized-for HARDWARE] [ID...]`.

Each seed adds a row to scores.csv, and one that is there for the same settings is not trained again, so the script can
be stopped and continued. `score_tables.py` makes the tables of docs/scores.md from that file. Without ids, it does the
tasks of those tables. `--sized-for` takes the settings that other hardware would get, and trains with them here.
"""

import argparse
import csv
import time

import numpy as np
from common import FIRST_SEED, SIMPLE_IDS, print_heading, print_row
from score_tables import LAPTOP, SCORES, published, read, runs_of, settings_of

import jaxenv
from jaxenv.catalog.resolve import resolve
from jaxenv.training import train
from jaxenv.training.hardware import Hardware
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.tuned import scaled_to

HARDWARE = {
    "8-cores": LAPTOP,
    "16-cores": Hardware(accelerator=False, num_devices=16),
    "64-cores": Hardware(accelerator=False, num_devices=64),
    "T4": Hardware(accelerator=True, num_devices=1, core_count=40),
    "H100": Hardware(accelerator=True, num_devices=1, core_count=132),
}
COLUMNS = ("env", "seed", "return", "error", "original", "original_error", "cpu_seconds", "steps", "settings")


def new_seed(env_id: str) -> int:
    """Changed settings get new seeds, since the earlier ones had a part in choosing them."""
    return max((int(row["seed"]) + 1 for row in read(SCORES) if row["env"] == env_id), default=FIRST_SEED)


def episodes_for(env_id: str, is_first: bool) -> tuple[int, int]:
    """How many are played in jaxenv, and in the original. dm_control is slow, so it checks only the first seed."""
    if env_id in SIMPLE_IDS:
        return 10_000, 10_000 if "Blackjack" in env_id else 500
    if env_id.startswith("dm_control/"):
        return 100, 10 if is_first else 0
    return 100, 20


def mean_and_error(result: jaxenv.Evaluation) -> tuple[str, str]:
    returns = np.asarray(result.returns, float)
    return f"{returns.mean():.6g}", f"{returns.std(ddof=1) / np.sqrt(returns.size):.3g}"


def measure(env_id: str, hardware: Hardware, is_first: bool) -> tuple[object, ...]:
    seed = new_seed(env_id)
    config, num_envs = scaled_to(hardware, resolve(env_id, {}))
    began = time.process_time()
    run = train(env_id, config, num_envs=num_envs, seed=seed, progress=False)
    seconds = round(time.process_time() - began)
    episodes, in_original = episodes_for(env_id, is_first)
    here = mean_and_error(run.evaluate(episodes))
    there = mean_and_error(evaluate_in_gymnasium(run, in_original)) if in_original else ("", "")
    return env_id, seed, *here, *there, seconds, config.total_steps, settings_of(env_id, hardware)


def append(row: tuple[object, ...]) -> None:
    with SCORES.open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([row] if file.tell() else [COLUMNS, row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=list(published()))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sized-for", choices=HARDWARE, default="8-cores")
    arguments = parser.parse_args()
    hardware = HARDWARE[arguments.sized_for]
    jaxenv.configure()
    print_heading(COLUMNS[:-1], ["gymnasium"])
    for env_id in arguments.ids:
        while len(runs := runs_of(env_id, hardware)) < arguments.seeds:
            append(measure(env_id, hardware, is_first=not runs))
        for run in runs:
            print_row(*(run[name] for name in COLUMNS[:-1]))


if __name__ == "__main__":
    main()
