"""How CartPole's time and memory grow with the number of instances, on one device.

Each size runs in a process of its own, three times.
"""

import statistics
import sys

from common import print_heading, print_row, run_process

import jaxenv
from jaxenv.profiling.throughput import random_play


def measure(num_envs: int) -> None:
    jaxenv.configure()
    stopwatch = random_play(jaxenv.make_vec("CartPole-v1", num_envs))
    rate = statistics.median(stopwatch.rate(max(0.5, num_envs / 1e6)) for _ in range(3))  # Dozens of steps at least.
    sizes = stopwatch.program.memory_analysis()
    program_bytes = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    print(1e9 / rate, program_bytes / num_envs)


def main() -> None:
    print_heading(["Instances", "ns for an env step", "Bytes for an instance", "Peak memory, MB"])
    for num_envs in (4096, 65_536, 1_048_576):
        runs = [run_process([sys.executable, __file__, str(num_envs)]) for _ in range(3)]
        columns = zip(*([*map(float, line.split()), peak] for line, _, peak in runs), strict=True)
        nanoseconds, size, peak = map(statistics.median, columns)
        print_row(f"{num_envs:,}", f"{nanoseconds:.1f}", f"{size:.0f}", f"{peak:.0f}")


if __name__ == "__main__":
    measure(int(sys.argv[1])) if sys.argv[1:] else main()
