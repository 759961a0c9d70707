"""What the benchmarks share."""

import os
import platform
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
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


def print_heading(columns: Sequence[str], packages: Sequence[str] = ()) -> None:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", *packages))
    print(f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, {versions}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def millions(rate: float) -> str:
    return f"{rate / 1e6:.3g}M"


def race(contestants: Contestants, rounds: int = 15, seconds: float = 0.2) -> dict[Any, float]:
    """Each one's median rate over short turns, so that a noisy spell hits all alike."""
    turns = [{name: measure(seconds) for name, measure in contestants.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contestants}


def leave_avx512_unused() -> None:
    """In our kernels and in XLA's code. Call it before JAX starts."""
    from jaxenv.kernels.targets.cpu import machine

    triple, cpu, features = machine._processor()
    machine._processor, machine.register_width = lambda: (triple, cpu, f"{features},-avx512f"), lambda: 8
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2"


def run_process(command: Sequence[str], **options: Any) -> tuple[str, float, float]:
    """A whole process's last line of output, its wall seconds and its peak memory in MB (on Linux)."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed.")
    return output.splitlines()[-1], time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6
