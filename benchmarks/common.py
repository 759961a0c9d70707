"""What the benchmarks share."""

import os
import platform
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

NUM_ENVS = 4096
FIRST_SEED = 10  # Settings are tuned on the seeds below it.
CLASSIC_CONTROL = ("CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1")
_TOY_TEXT = ("Blackjack-v1", "CliffWalking-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4")
SIMPLE_IDS = sorted([*CLASSIC_CONTROL, "MountainCarContinuous-v0", *_TOY_TEXT])
Contestants = Mapping[Any, Callable[[float], float]]  # Each is called with a time to run for, and gives its rate.


def ids_but_ataris() -> list[str]:
    """Those have a benchmark of their own."""
    import jaxenv

    return [each for each in jaxenv.env_ids() if not each.startswith("ALE/") and "NoFrameskip" not in each]


def processor() -> str:
    """A virtual machine often hides the full name, so this adds the model's number and the width of its vectors."""
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(.+?)\t*: (.*)$", info.read_text() if info.exists() else "", re.M))
    if "cpu family" not in facts:
        return platform.processor() or platform.machine()
    vectors = "AVX-512" if "avx512f" in facts["flags"] else "AVX2" if "avx2" in facts["flags"] else "no AVX2"
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']}, with {vectors})"


def print_heading(columns: Sequence[str], packages: Sequence[str] = ()) -> None:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", *packages))
    print(f"\n{os.cpu_count()} cores of {processor()}, Python {platform.python_version()}, {versions}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def short(rate: float) -> str:
    """To three digits, as in 28.6k and 1.78M. A peer that lacks the task has a rate of zero, and an empty cell."""
    rate = float(f"{rate:.3g}")
    size, letter = (1e6, "M") if rate >= 1e6 else (1e3, "k") if rate >= 1e3 else (1, "")
    return f"{rate / size:g}{letter}" if rate else ""


def median_and_range(values: Sequence[float]) -> str:
    return "{} ({} to {})".format(*map(short, (statistics.median(values), min(values), max(values))))


def race(contestants: Contestants, rounds: int = 15, seconds: float = 0.2) -> dict[Any, float]:
    """Each one's median rate over short turns, so that a noisy spell hits all alike."""
    turns = [{name: measure(seconds) for name, measure in contestants.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contestants}


def hold_to_one_core() -> None:
    """Call it before JAX starts, which sizes its pool of threads from this. It needs Linux."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_process(command: Sequence[str], **options: Any) -> tuple[str, float, float]:
    """A whole process's last line of output, its wall seconds and its peak memory in MB (on Linux)."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed.")
    return output.splitlines()[-1], time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6
