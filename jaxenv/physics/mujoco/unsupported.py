"""What a MuJoCo model may hold that the planar engine does not simulate."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

# Each of these must be zero. One that this version of MuJoCo lacks is skipped.
_FEATURES = {
    "tendons": ["ntendon"],
    "equality constraints": ["neq"],
    "explicit contact pairs or exclusions": ["npair", "nexclude"],
    "flexes": ["nflex"],
    "mocap bodies": ["nmocap"],
    "plugins": ["nplugin"],
    "plasticity": ["nplastic"],
    "gravity compensation": ["body_gravcomp"],
    "frictionloss": ["dof_frictionloss"],
    "nonlinear springs or dampers": ["jnt_stiffnesspoly", "dof_dampingpoly"],
    "the ellipsoid fluid model": ["geom_fluid"],
    "contact gaps": ["geom_gap"],
    "geom priorities": ["geom_priority"],
    "adhesion": ["geom_adhesion"],
    "surface velocities": ["geom_surfacevel"],
    "actuators other than motors on joints": [f"actuator_{x}type" for x in ("trn", "dyn", "gain", "bias")],
    "actuator force limits": ["actuator_forcelimited", "jnt_actfrclimited"],
    "actuator armature or damping": ["actuator_armature", "actuator_damping", "actuator_dampingpoly"],
    "actuator delays": ["actuator_delay"],
}
_DEFAULT_OPTIONS = (
    "cone",
    "impratio",
    "fricmix",
    "solmix",
    "wind",
    "noslip_iterations",
    "disableactuator",
    "disableflags",
)


def unsupported_features(model: Any) -> Iterator[str]:
    for feature, names in _FEATURES.items():
        if any(np.any(getattr(model, name, 0)) for name in names):
            yield feature
    if np.ptp(getattr(model, "geom_solmix", [1])):  # Older versions only.
        yield "unequal solmix weights"
    defaults = mujoco.MjOption()
    for name in _DEFAULT_OPTIONS:
        if np.any(getattr(model.opt, name, 0) != getattr(defaults, name, 0)):
            yield f"the option {name}"
    if model.opt.enableflags & ~int(mujoco.mjtEnableBit.mjENBL_ENERGY):
        yield "the option enableflags"
    if model.opt.integrator not in (mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_RK4):
        yield "integrators other than Euler and RK4"
    if np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)]).any():
        yield "free or ball joints"
    if (model.jnt_solref <= 0).any() or (model.geom_solref <= 0).any():
        yield "a direct (negative) solref"
    if not model.nv:
        yield "no joints"
