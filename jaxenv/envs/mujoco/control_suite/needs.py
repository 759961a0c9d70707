"""What the suite's tasks need of a user's model. Each function yields what the model lacks."""

from collections.abc import Iterator, Mapping

import numpy as np

from jaxenv.physics.mujoco.model import Geom, Model, Sensor, Site


def of_joints(model: Model, kinds: Mapping[str, str] | None) -> Iterator[str]:
    """dm_control finds a joint by its name, and we by its place. A name that it would not look for does no harm."""
    if kinds is None:
        if any(joint.kind == "ball" for joint in model.joints):
            yield "no ball joint"
        return
    is_misplaced = any(x.name in kinds and x.name != name for x, name in zip(model.joints, kinds, strict=False))
    if is_misplaced or [joint.kind for joint in model.joints] != list(kinds.values()):
        yield f"just the joints {', '.join(f'{name} ({kind})' for name, kind in kinds.items())}, in that order"


def of_sensors(model: Model, subjects: Mapping[str, str]) -> Iterator[str]:
    """A subject is such as "subtreelinvel of torso". A sensor may be left out, since it is not read."""
    for sensor in model.sensors:
        if sensor.name in subjects and (not _is_plain(sensor) or _subject(model, sensor) != subjects[sensor.name]):
            yield f"the {subjects[sensor.name]} as its sensor {sensor.name}, with no cutoff, delay or reference frame"


def of_sensors_on_links(model: Model) -> Iterator[str]:
    """For the swimmer, whose velocities are worked out at its bodies' origins."""
    for sensor in model.sensors:
        if sensor.kind in ("velocimeter", "gyro") and not (_is_plain(sensor) and _is_at_origin(model, sensor)):
            yield f"its sensor {sensor.name} in the frame of its body, with no cutoff or delay"


def of_target(model: Model) -> Iterator[str]:
    """One that moves between episodes is a place in the state, and no part of the model."""
    parts: list[Geom | Site] = [*model.geoms, *model.sites]
    if any(part.name == "target" and part.body for part in parts):
        yield "its target directly in the worldbody"
    if any(model.geoms[i].name == "target" for pair in model.pairs for i in pair[:2]):
        yield 'contype="0" and conaffinity="0" on its target'


def _is_plain(sensor: Sensor) -> bool:
    return not (sensor.cutoff or sensor.reference or sensor.refusal)


def _is_at_origin(model: Model, sensor: Sensor) -> bool:
    assert sensor.place is not None
    site, body = sensor.place, model.bodies[sensor.place.body]
    return np.allclose(site.position + site.orientation, body.position + body.orientation, rtol=0, atol=1e-9)


def _subject(model: Model, sensor: Sensor) -> str:
    if sensor.kind.startswith("joint"):
        return f"{sensor.kind} of {model.joints[sensor.subject].name}"
    return f"{sensor.kind} of {sensor.place.name if sensor.place else ''}"
