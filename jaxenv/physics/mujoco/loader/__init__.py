"""The loader, which turns a compiled `mjModel` into a `Model`, or refuses it."""

import warnings
from typing import Any

from jaxenv.physics.mujoco.loader import actuators, bodies, contacts, flags, rounding, sensors, tendons
from jaxenv.physics.mujoco.loader.known import unknown_features
from jaxenv.physics.mujoco.loader.size import excess_size
from jaxenv.physics.mujoco.loader.source import Source, integrator, numbers
from jaxenv.physics.mujoco.loader.unsupported import unsupported_values
from jaxenv.physics.mujoco.model import Keyframe, Model, UnsupportedModelError

_FEWEST_ITERATIONS = 10


def read(mj_model: Any) -> Model:
    """Return the model, or raise one refusal that names every cause."""
    m = (source := Source(mj_model)).m
    partners = contacts.count_partners(m)
    causes = [*unknown_features(m), *flags.unknown_flags(m), *unsupported_values(source, partners)]
    if too_large := excess_size(m, partners):  # Its contacts would take long to search.
        raise UnsupportedModelError(*causes, *too_large)
    touches = rounding.find_touches(source)
    if causes := [*causes, *rounding.causes_among(source, touches)]:
        raise UnsupportedModelError(*causes)
    if (iterations := m.opt.iterations) < _FEWEST_ITERATIONS:
        warnings.warn(
            f"This model stops MuJoCo's solver after {iterations} iterations. jaxenv solves contacts exactly, so its "
            "steps are those of MuJoCo with more.",
            stacklevel=4,
        )
    return _model(source, touches.never)


def _model(source: Source, never_touching: set[tuple[int, int]]) -> Model:
    m, (surfaces, pairs) = source.m, contacts.read_contacts(source, never_touching)
    is_implicit = integrator(m) == "implicitfast"
    return Model(
        timestep=float(m.opt.timestep),
        runge_kutta=integrator(m) == "rk4",
        gravity=numbers(m.opt.gravity),
        density=float(m.opt.density),
        viscosity=float(m.opt.viscosity),
        bodies=tuple(bodies.read_body(source, i) for i in range(m.nbody)),
        joints=tuple(bodies.read_joint(source, i) for i in range(m.njnt)),
        geoms=tuple(bodies.read_geom(source, i) for i in range(m.ngeom)),
        surfaces=surfaces,
        pairs=pairs,
        actuators=tuple(actuators.read_actuator(m, i) for i in range(m.nu)),
        sites=tuple(bodies.read_site(source, i) for i in range(m.nsite)),
        tendons=tuple(tendons.read_tendon(source, i) for i in range(m.ntendon)),
        sensors=tuple(sensors.read_sensor(source, i) for i in range(m.nsensor) if m.sensor(i).name),
        keyframes=tuple(_keyframe(m.key(i)) for i in range(m.nkey) if m.key(i).name),
        clamps_controls=not flags.is_disabled(m, "clampctrl"),
        implicit_dampers=is_implicit or not flags.is_disabled(m, "eulerdamp"),
        implicit_servos=is_implicit,
    )


def _keyframe(key: Any) -> Keyframe:
    return Keyframe(key.name, numbers(key.qpos), numbers(key.qvel), numbers(key.ctrl))
