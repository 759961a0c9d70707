"""The table of docs/derivatives.md: `python -m benchmarks.derivative_errors [ID...]`, from the root."""

import sys

import numpy as np

from benchmarks.common import print_heading, print_row
from tests.envs.real_derivatives import Differences, of_a_gymnasium_task, our_jacobian
from tests.envs.real_mujoco import PLANAR_IDS

NUM_STATES = 128

if __name__ == "__main__":
    print_heading(["Task", "Median", "90th percentile", "Largest"], ["mujoco"])
    for env_id in sys.argv[1:] or [*PLANAR_IDS, "Ant-v5", "Humanoid-v5"]:
        arguments = of_a_gymnasium_task(env_id, NUM_STATES)
        errors = Differences(*arguments).whole_errors(our_jacobian(*arguments))
        print_row(env_id, *(f"{x:.0e}".replace("e-0", "e-") for x in np.quantile(errors, [0.5, 0.9, 1])))
