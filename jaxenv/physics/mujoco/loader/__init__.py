"""Reading a model out of MuJoCo's."""

import warnings
from collections.abc import Iterator
from typing import Any

import mujoco

from jaxenv.physics.mujoco.loader import bodies, contacts, drives, flags, sensors
from jaxenv.physics.mujoco.loader.known import unknown_features
from jaxenv.physics.mujoco.loader.source import Source, kind_of, numbers
from jaxenv.physics.mujoco.model import Keyframe, Model, UnsupportedModelError

_FEWEST_ITERATIONS = 10


def read(mj_model: Any) -> Model:
    m = flags.without_what_is_disabled(mj_model)
    if features := [*unknown_features(m), *flags.unknown_flags(m), *_unsupported_values(m)]:
        raise UnsupportedModelError(" and ".join(dict.fromkeys(features)))
    if (iterations := m.opt.iterations) < _FEWEST_ITERATIONS:
        warnings.warn(
            f"This model stops MuJoCo's solver after {iterations} iterations. jaxenv solves contacts exactly, so its "
            "steps are those of MuJoCo with more.",
            stacklevel=3,
        )
    model = _model(source := Source(m))
    if names := contacts.bodies_with_rigid_contacts(source, model.pairs):
        warnings.warn(
            f"MuJoCo gives no softness to a contact between bodies whose centres of mass cannot move, as with {names}. "
            "jaxenv's steps can differ from MuJoCo's while they touch. Move the centre of mass off the joint's axis, "
            "or keep them apart with contype and conaffinity.",
            stacklevel=3,
        )
    return model


def _unsupported_values(m: Any) -> Iterator[str]:
    if _integrator(m) not in ("euler", "rk4", "implicitfast"):
        yield "integrators other than Euler, RK4 and implicitfast"
    if _integrator(m) == "implicitfast" and (m.opt.density or m.opt.viscosity or drives.has_damped_tendons(m)):
        yield "the implicitfast integrator together with a fluid or a damped tendon"
    if _integrator(m) == "implicitfast" and _has_loose_body(m):  # MuJoCo integrates its spin in another way.
        yield "the implicitfast integrator together with a free body that carries no joint"
    if any((solref <= 0).any() for solref in (m.jnt_solref, m.dof_solref, m.geom_solref, m.tendon_solref_lim)):
        yield "a direct (negative) solref"
    if not m.nv:
        yield "no joints"


def _has_loose_body(m: Any) -> bool:
    trees = m.dof_treeid[m.jnt_dofadr[m.jnt_type == mujoco.mjtJoint.mjJNT_FREE]]
    return bool((m.tree_dofnum[trees] == 6).any())


def _integrator(m: Any) -> str:
    return kind_of(mujoco.mjtIntegrator, m.opt.integrator)


def _model(source: Source) -> Model:
    m, (surfaces, pairs) = source.m, contacts.read_contacts(source)
    is_implicit = _integrator(m) == "implicitfast"
    return Model(
        timestep=float(m.opt.timestep),
        runge_kutta=_integrator(m) == "rk4",
        gravity=numbers(m.opt.gravity),
        density=float(m.opt.density),
        viscosity=float(m.opt.viscosity),
        bodies=tuple(bodies.read_body(source, i) for i in range(m.nbody)),
        joints=tuple(bodies.read_joint(source, i) for i in range(m.njnt)),
        geoms=tuple(bodies.read_geom(source, i) for i in range(m.ngeom)),
        surfaces=surfaces,
        pairs=pairs,
        motors=tuple(drives.read_motor(m, i) for i in range(m.nu)),
        sites=tuple(bodies.read_site(source, i) for i in range(m.nsite)),
        tendons=tuple(drives.read_tendon(source, i) for i in range(m.ntendon)),
        sensors=tuple(sensors.read_sensor(source, i) for i in range(m.nsensor) if m.sensor(i).name),
        keyframes=tuple(_keyframe(m.key(i)) for i in range(m.nkey) if m.key(i).name),
        clamps_controls=not flags.is_disabled(m, "clampctrl"),
        implicit_dampers=is_implicit or not flags.is_disabled(m, "eulerdamp"),
        implicit_servos=is_implicit,
    )


def _keyframe(key: Any) -> Keyframe:
    return Keyframe(key.name, numbers(key.qpos), numbers(key.qvel), numbers(key.ctrl))
