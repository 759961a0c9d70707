"""Reading sensors. None affects motion, so one that is not simulated is refused only when it is asked for."""

from typing import Any

import mujoco

from jaxenv.physics.mujoco.loader.bodies import read_body, read_geom, read_site
from jaxenv.physics.mujoco.loader.flags import is_disabled
from jaxenv.physics.mujoco.loader.source import Source, joint_kind, kind_of, numbers
from jaxenv.physics.mujoco.model import Geom, Sensor
from jaxenv.physics.mujoco.sensors import SENSOR_KINDS

_IN_MJCF = {"jointactfrc": "jointactuatorfrc", "tendonactfrc": "tendonactuatorfrc"}
_UNSEEN = (0.0, 0.0, 0.0, 0.0)


def read_sensor(source: Source, i: int) -> Sensor:
    m, kind = source.m, kind_of(mujoco.mjtSensor, source.m.sensor_type[i])
    sensor = Sensor(m.sensor(i).name, _IN_MJCF.get(kind, kind), int(m.sensor_dim[i]), int(m.sensor_objid[i]))
    if refusal := _refusal(m, i, sensor):
        return sensor._replace(refusal=refusal)
    return sensor._replace(
        place=_frame(source, m.sensor_objtype[i], sensor.subject),
        reference=_frame(source, m.sensor_reftype[i], int(m.sensor_refid[i])),
        cutoff=float(m.sensor_cutoff[i]),
    )


def _refusal(m: Any, i: int, sensor: Sensor) -> str:
    if is_disabled(m, "sensor"):
        return "the model's flags turn sensors off"
    if sensor.kind not in SENSOR_KINDS:
        return f"jaxenv does not simulate sensors of the kind {sensor.kind}"
    if "camera" in (kind_of(mujoco.mjtObj, kinds[i]) for kinds in (m.sensor_objtype, m.sensor_reftype)):
        return "jaxenv does not simulate sensors on cameras"
    if sensor.kind == "actuatorpos" and _is_on_ball(m, sensor.subject):
        return "jaxenv does not simulate the length of an actuator on a ball joint"
    if sensor.kind == "actuatorvel" and is_disabled(m, "actuation"):
        return "the model's flags turn actuators off"
    if sensor.kind == "touch" and m.site_type[sensor.subject] == mujoco.mjtGeom.mjGEOM_MESH:
        return "jaxenv does not simulate touch on a site that is a mesh"
    if any(getattr(m, name)[i].any() for name in ("sensor_delay", "sensor_interval") if hasattr(m, name)):
        return "jaxenv does not simulate a sensor's delay or interval"
    return ""


def _is_on_ball(m: Any, actuator: int) -> bool:
    is_on_joint = m.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return bool(is_on_joint) and joint_kind(m, m.actuator_trnid[actuator, 0]) == "ball"


def _frame(source: Source, object_type: int, i: int) -> Geom | None:
    m, kind = source.m, kind_of(mujoco.mjtObj, object_type)
    if kind == "geom":
        return read_geom(source, i)
    if kind == "site":
        name, body, position, _ = read_site(source, i)
        shape, orientation = kind_of(mujoco.mjtGeom, m.site_type[i]), source.orientation(body, m.site_quat[i])
        return Geom(name, shape, body, position, orientation, numbers(m.site_size[i]), _UNSEEN)
    if kind in ("body", "xbody"):
        own = read_body(source, i)
        frame = (own.center, own.principal_axes) if kind == "body" else (own.position, own.orientation)
        return Geom(own.name, "sphere", i, *frame, (0.0, 0.0, 0.0), _UNSEEN)
    return None
