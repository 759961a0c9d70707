"""Reading actuators."""

import math
from typing import Any

import mujoco

from jaxenv.physics.mujoco.loader.source import JOINT_SIZES, joint_kind, kind_of, numbers
from jaxenv.physics.mujoco.model import Actuator, Numbers


def read_actuator(m: Any, i: int) -> Actuator:
    transmission, subject = kind_of(mujoco.mjtTrn, m.actuator_trntype[i]), int(m.actuator_trnid[i, 0])
    joint, tendon = (subject, None) if transmission == "joint" else (None, subject)
    num_gears = 1 if joint is None else JOINT_SIZES[joint_kind(m, joint)][1]
    lowest, highest = m.actuator_ctrlrange[i].tolist() if m.actuator_ctrllimited[i] else (-math.inf, math.inf)
    return Actuator(
        joint=joint,
        gears=numbers(m.actuator_gear[i, :num_gears]),
        lowest=lowest,
        highest=highest,
        tendon=tendon,
        gain=float(m.actuator_gainprm[i, 0]),
        bias=_bias(m, i),
        force_range=numbers(m.actuator_forcerange[i]) if m.actuator_forcelimited[i] else None,
    )


def _bias(m: Any, i: int) -> Numbers:
    kind = kind_of(mujoco.mjtBias, m.actuator_biastype[i])
    return numbers(m.actuator_biasprm[i, :3]) if kind == "affine" else (0.0, 0.0, 0.0)
