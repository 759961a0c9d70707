"""Each env's rate as a share of a release's: `against_release.py [--commit COMMIT] [ID...]`, in a git clone.

The two versions run in processes of their own, on every core, and take turns.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
from common import NUM_ENVS, ids_but_ataris, print_heading, print_row, race, short

import jaxenv

try:
    from jaxenv.profiling.throughput import random_play
except ImportError:  # Where commit 667bb58 has it.
    from jaxenv.loops.throughput import random_play

ROOT = Path(__file__).parents[1]


def serve(env_id: str) -> None:
    """Answers each time that it reads with the rate over that time."""
    jaxenv.configure(cache_dir=False)
    stopwatch = random_play(jaxenv.make_vec(env_id, NUM_ENVS, devices=jax.devices()))
    stopwatch.run(150)
    for line in sys.stdin:
        print(stopwatch.rate(float(line)), flush=True)


@contextlib.contextmanager
def checkout_of(commit: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        yield folder


@contextlib.contextmanager
def contestant(arguments: list[str], checkout: str | Path = ROOT) -> Iterator[Callable[[float], float]]:
    command, environ = [sys.executable, *arguments], os.environ | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def rate(seconds: float) -> float:
            print(seconds, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        rate(0.1)  # Waits until it has compiled.
        yield rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=ids_but_ataris())
    parser.add_argument("--commit", default="6ff02b3")
    arguments = parser.parse_args()
    print_heading(["Env", "This version", arguments.commit, "Share"])
    with checkout_of(arguments.commit) as release:
        for env_id in arguments.ids:
            server = [__file__, "--serve", env_id]
            with contestant(server) as ours, contestant(server, release) as released:
                now, then = race({"now": ours, "then": released}, rounds=31, seconds=0.1).values()
            print_row(env_id, short(now), short(then), f"{now / then:.0%}")


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
