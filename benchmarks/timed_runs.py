"""`jaxenv train` as a whole process with a cold compile cache, on seeds that its settings were not tuned on."""

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from common import FIRST_SEED, run_process

TIMING = "timing.json"


class TimedRun(NamedTuple):
    folder: Path
    seed: int
    seconds: float
    megabytes: float


def parse_options(description: str | None, default_ids: list[str]) -> argparse.Namespace:
    usage = "%(prog)s [--seeds N] [--first-seed N] [--keep-in FOLDER] [ID...] [-- OPTIONS OF TRAIN]"
    parser = argparse.ArgumentParser(description=description, usage=usage)
    parser.add_argument("ids", nargs="*", default=default_ids)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--keep-in", type=Path, help="a folder for the runs; one that is there is not trained again")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    return parser.parse_args(sys.argv[1:split], argparse.Namespace(of_train=sys.argv[split + 1 :]))


@contextlib.contextmanager
def timed_runs(options: argparse.Namespace) -> Iterator[dict[str, list[TimedRun]]]:
    """Those of each id. All are trained before any is scored, since a child's peak memory starts at its parent's."""
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        place = options.keep_in or Path(scratch)
        yield {each: [_timed_run(place, each, seed, options.of_train) for seed in seeds] for each in options.ids}


def _timed_run(place: Path, env_id: str, seed: int, of_train: list[str]) -> TimedRun:
    folder = place / re.sub(r"[^\w.]+", "-", " ".join([env_id, *of_train, str(seed)]))
    if not folder.exists():
        _train(folder, [env_id, "--seed", str(seed), *of_train])
    return TimedRun(folder, seed, **json.loads((folder / TIMING).read_text()))


def _train(folder: Path, arguments: list[str]) -> None:
    """The folder appears only when the run is whole, since a resumed run's time would mean nothing."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        unfinished, cold = Path(scratch, "run"), os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
        command = [sys.executable, "-m", "jaxenv", "train", *arguments, "--run-dir", str(unfinished)]
        _, seconds, megabytes = run_process(command, env=cold)
        (unfinished / TIMING).write_text(json.dumps({"seconds": seconds, "megabytes": megabytes}))
        unfinished.rename(folder)
