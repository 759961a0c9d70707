"""The seconds of `jaxenv train` on a walking task from a cold start, and its policy's score in MuJoCo.

It fails if a policy misses its command by more than 0.2 m/s, or falls in more than 5% of its episodes.
"""

import sys

from common import print_heading, print_row
from timed_runs import TimedRun, parse_options, timed_runs

from jaxenv.training import load
from jaxenv.training.real_mujoco import in_mujoco

EPISODES, LARGEST_MISS, MOST_FALLS = 256, 0.2, 0.05


def walks(env_id: str, timed: TimedRun) -> bool:
    info = in_mujoco(load(timed.folder)).evaluate(EPISODES).info
    miss, turning, falls = (float(info[name].mean()) for name in ("velocity_error", "turning_error", "fell"))
    print_row(env_id, timed.seed, f"{timed.seconds:.0f}", f"{miss:.3f}", f"{turning:.3f}", f"{falls:.1%}")
    return miss <= LARGEST_MISS and falls <= MOST_FALLS


def main() -> None:
    options = parse_options(__doc__, ["Go1Walk-v0"])
    print_heading(["Env", "Seed", "Seconds", "Miss, m/s", "Miss, rad/s", "Falls"], ["mujoco"])
    with timed_runs(options) as runs:
        results = [walks(env_id, timed) for env_id in runs for timed in runs[env_id]]
    sys.exit(0 if all(results) else "A policy missed the target.")


if __name__ == "__main__":
    main()
