"""The sensors, as in `mj_sensorPos`, `mj_sensorVel` and `mj_sensorAcc`. Each has the name of its element in MJCF."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jaxenv.physics.math.rays import Ray, meets
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Axes, Quaternion, Vec3
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.collision.shapes import ContactForce
from jaxenv.physics.mujoco.model import Geom, Model, Sensor
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.smooth.actuators import Actuators
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.kinematics import to_world_axes

_NEED_FORCES = ("touch", "accelerometer", "framelinacc", "frameangacc")


class Outcome(NamedTuple):
    """The results of the constraint solver that sensors read."""

    qacc: Sequence[Scalar]
    sum_over_contacts: Callable[[Callable[[ContactForce], Scalar]], Scalar]


class _SensorFrame(NamedTuple):
    """A frame on a body. The default is the world's."""

    place: Vec3 = Vec3()
    axes: Axes = Axes()
    quaternion: Quaternion = Quaternion()
    twist: Spatial = Spatial()


def simulated_sensors(model: Model) -> list[Sensor]:
    return [sensor for sensor in model.sensors if not sensor.refusal]


def sensors_need_forces(model: Model) -> bool:
    return any(sensor.kind in _NEED_FORCES for sensor in simulated_sensors(model))


def read_sensors(pose: Pose, actuators: Actuators, outcome: Outcome) -> list[Scalar]:
    """Return the values of all simulated sensors one after another, like `sensordata`."""
    values = []
    for sensor in simulated_sensors(pose.model):
        own = getattr(_Reading(sensor, pose, actuators, outcome), sensor.kind)()
        own = own if isinstance(own, Vec3 | list) else [own]
        values += [clamp(x, -sensor.cutoff, sensor.cutoff) if sensor.cutoff else x for x in own]
    return values


class _Reading:
    def __init__(self, sensor: Sensor, pose: Pose, actuators: Actuators, outcome: Outcome) -> None:
        self._pose, self._actuators, self._outcome, self._subject = pose, actuators, outcome, sensor.subject
        self._geom: Any = sensor.place
        self._own, self._reference = _sensor_frame(pose, sensor.place), _sensor_frame(pose, sensor.reference)

    def jointpos(self) -> Scalar:
        return self._pose.qpos[self._pose.tree.links[self._subject].positions.start]

    def jointvel(self) -> Scalar:
        return self._pose.qvel[self._pose.tree.links[self._subject].dofs.start]

    def jointactuatorfrc(self) -> Scalar:
        return self._actuators.on_joints()[self._pose.tree.links[self._subject].dofs.start]

    def ballquat(self) -> list[Scalar]:
        return Quaternion.of(self._pose.qpos[n] for n in self._pose.tree.links[self._subject].positions).numbers()

    def ballangvel(self) -> list[Scalar]:
        return [self._pose.qvel[n] for n in self._pose.tree.links[self._subject].dofs]

    def tendonpos(self) -> Scalar:
        return self._pose.tendons[self._subject].length

    def tendonvel(self) -> Scalar:
        return self._pose.tendons[self._subject].velocity

    def actuatorpos(self) -> Scalar:
        return self._actuators.transmissions[self._subject].length

    def actuatorvel(self) -> Scalar:
        return self._actuators.transmissions[self._subject].velocity

    def actuatorfrc(self) -> Scalar:
        return self._actuators.force(self._subject)

    def framepos(self) -> Vec3:
        return self._reference.axes.undo(self._own.place - self._reference.place)

    def framequat(self) -> list[Scalar]:
        return self._reference.quaternion.inverse().after(self._own.quaternion).numbers()

    def framexaxis(self) -> Vec3:
        return self._reference.axes.undo(self._own.axes.x)

    def frameyaxis(self) -> Vec3:
        return self._reference.axes.undo(self._own.axes.y)

    def framezaxis(self) -> Vec3:
        return self._reference.axes.undo(self._own.axes.z)

    def framelinvel(self) -> Vec3:
        carried = self._reference.twist.velocity_at(self._own.place - self._reference.place)
        return self._reference.axes.undo(self._own.twist.linear - carried)

    def frameangvel(self) -> Vec3:
        return self._reference.axes.undo(self._own.twist.angular - self._reference.twist.angular)

    def framelinacc(self) -> Vec3:
        """Return the acceleration less gravity, as an accelerometer feels it."""
        gravity, twist = Vec3(*self._pose.model.gravity) * self._pose.scales.gravity, self._own.twist
        return twist.angular.cross(twist.linear, self._acceleration().linear) - gravity

    def frameangacc(self) -> Vec3:
        return self._acceleration().angular

    def velocimeter(self) -> Vec3:
        return self._own.axes.undo(self._own.twist.linear)

    def gyro(self) -> Vec3:
        return self._own.axes.undo(self._own.twist.angular)

    def accelerometer(self) -> Vec3:
        return self._own.axes.undo(self.framelinacc())

    def subtreecom(self) -> Vec3:
        return self._pose.subtree_centers[self._subject] + self._pose.frames[self._subject].base

    def subtreelinvel(self) -> Vec3:
        return self._pose.subtree_velocity(self._subject)

    def touch(self) -> Scalar:
        """A contact of the site's body counts if the ray along its normal, out of that body, meets the site."""
        site, axes, frame = self._geom, self._own.axes, self._pose.frames[self._geom.body]
        center = frame.origin_from(self._pose.link_frames[0]) + self._pose.arm(site.body, site.position)

        def normal_force(contact: ContactForce) -> Scalar:
            is_first, is_second = (body == site.body for body in contact.bodies)
            ray = Ray(axes.undo(contact.point - center), axes.undo(contact.normal.unless(is_second, -contact.normal)))
            return where((is_first ^ is_second) & meets(ray, site.kind, site.size), contact.force, 0.0)

        return self._outcome.sum_over_contacts(normal_force)

    def _acceleration(self) -> Spatial:
        """Return the rate of change of the twist about the point where the sensor is."""
        tree, frames, body = self._pose.tree, self._pose.link_frames, self._geom.body
        qacc, arm = to_world_axes(tree, frames, self._outcome.qacc), self._pose.arm(body, self._geom.position)
        total, place = self._pose.frames[body].bias.twist_at(arm), self._pose.frames[body].origin + arm
        for i, link in enumerate(tree.links):
            if tree.carries(i, tree.link_of[body]):
                for dof, axis in zip(link.dofs, frames[i].axes, strict=True):
                    total += axis.twist_at(place - frames[i].origin) * qacc[dof]
        return total


SENSOR_KINDS = tuple(name for name in vars(_Reading) if not name.startswith("_"))


def _sensor_frame(pose: Pose, geom: Geom | None) -> _SensorFrame:
    if geom is None:
        return _SensorFrame()
    at, turned = (geom.body, geom.position), (geom.body, geom.orientation)
    return _SensorFrame(pose.place(*at), pose.axes(*turned), pose.quaternion(*turned), pose.twist(*at))
