"""The seconds of `jaxenv train PandaLift-v0` from a cold start, and its policy's score in MuJoCo.

It fails if a policy succeeds in fewer than 90% of its episodes.
"""

import sys

from common import print_heading, print_row
from timed_runs import TimedRun, parse_options, timed_runs

from jaxenv.training import load
from jaxenv.training.real_mujoco import in_mujoco

EPISODES, LEAST_SUCCESS = 512, 0.9


def lifts(env_id: str, timed: TimedRun) -> bool:
    info = in_mujoco(load(timed.folder)).evaluate(EPISODES).info
    success, distance = (float(info[name].mean()) for name in ("success", "goal_distance"))
    print_row(env_id, timed.seed, f"{timed.seconds:.0f}", f"{success:.1%}", f"{1000 * distance:.1f}")
    return success >= LEAST_SUCCESS


def main() -> None:
    options = parse_options(__doc__, ["PandaLift-v0"])
    print_heading(["Env", "Seed", "Seconds", "Successes", "Mean miss, mm"], ["mujoco"])
    with timed_runs(options) as runs:
        results = [lifts(env_id, timed) for env_id in runs for timed in runs[env_id]]
    sys.exit(0 if all(results) else "A policy missed the target.")


if __name__ == "__main__":
    main()
