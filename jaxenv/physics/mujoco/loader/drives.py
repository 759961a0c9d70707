"""Reading actuators and tendons."""

import math
from typing import Any

import mujoco

from jaxenv.physics.mujoco.loader.source import JOINT_SIZES, Source, joint_kind, kind_of, numbers
from jaxenv.physics.mujoco.model import Actuator, Limit, Numbers, Tendon


def read_motor(m: Any, i: int) -> Actuator:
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


def read_tendon(source: Source, i: int) -> Tendon:
    m = source.m
    parts = slice(m.tendon_adr[i], m.tendon_adr[i] + m.tendon_num[i])
    kinds, subjects = [kind_of(mujoco.mjtWrap, x) for x in m.wrap_type[parts]], tuple(m.wrap_objid[parts].tolist())
    if kinds == ["site", "site"]:
        path = Tendon((), (), subjects, limit=_limit(source, i) if m.tendon_limited[i] else None)
    else:
        path = Tendon(subjects, numbers(m.wrap_prm[parts]))
    if m.tendon_stiffness[i]:
        path = path._replace(stiffness=float(m.tendon_stiffness[i]), slack=numbers(m.tendon_lengthspring[i]))
    return path._replace(damping=float(m.tendon_damping[i]))


def _bias(m: Any, i: int) -> Numbers:
    kind = kind_of(mujoco.mjtBias, m.actuator_biastype[i])
    return numbers(m.actuator_biasprm[i, :3]) if kind == "affine" else (0.0, 0.0, 0.0)


def _limit(source: Source, i: int) -> Limit:
    m, (lower, upper) = source.m, source.m.tendon_range[i].tolist()
    softness = source.softness(m.tendon_solref_lim[i], m.tendon_solimp_lim[i], m.tendon_margin[i])
    return Limit(lower, upper, softness)
