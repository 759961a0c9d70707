"""Arrays of MuJoCo's `mjData`, under their names there. Each has a row for each body, site, tendon or dof.

MuJoCo fills them in `mj_kinematics`, `mj_comPos`, `mj_comVel`, `mj_tendon`, `mj_fwdActuation` and
`mj_rnePostConstraint`.
"""

from collections.abc import Sequence
from typing import Any

from jaxenv.physics.math.scalars import plus, times
from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.integration import Joints
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.tendons import end_bodies, passive_force, segment_of


def shapes_of_readings(model: Model) -> dict[str, tuple[int, ...]]:
    bodies = len(model.bodies)
    return {
        **dict.fromkeys(["xpos", "xipos", "subtree_com"], (bodies, 3)),
        **dict.fromkeys(["cvel", "cfrc_ext"], (bodies, 6)),
        **dict.fromkeys(["ten_length", "ten_velocity"], (len(model.tendons),)),
        "xquat": (bodies, 4),
        "xmat": (bodies, 3, 3),
        "cinert": (bodies, 10),
        "site_xpos": (len(model.sites), 3),
        "qfrc_actuator": (model.num_dofs(),),
    }


def take_readings(model: Model, names: Sequence[str], *arguments: Any) -> tuple[Any, ...]:
    readings = _Readings(model, *arguments)
    return tuple(getattr(readings, name)() for name in names)


class _Readings:
    def __init__(
        self, model: Model, scales: Scales, qpos: Joints, qvel: Joints, controls: Joints, wrenches: Sequence[Joints]
    ) -> None:
        self._model, self._pose = model, Pose(model, scales, qpos, qvel)
        self._frames, self._controls, self._wrenches = self._pose.frames, controls, wrenches

    def xpos(self) -> list[Vec3]:
        return [self._pose.place(i, body.position) for i, body in enumerate(self._model.bodies)]

    def xipos(self) -> list[Vec3]:
        return [self._pose.place(i, body.center) for i, body in enumerate(self._model.bodies)]

    def site_xpos(self) -> list[Vec3]:
        return [self._pose.place(site.body, site.position) for site in self._model.sites]

    def xmat(self) -> list[Any]:
        return [list(zip(*self._pose.axes(i, x.orientation), strict=True)) for i, x in enumerate(self._model.bodies)]

    def xquat(self) -> list[Quaternion]:
        return [self._pose.quaternion(i, body.orientation) for i, body in enumerate(self._model.bodies)]

    def subtree_com(self) -> list[Vec3]:
        return [center + frame.base for center, frame in zip(self._pose.subtree_centers, self._frames, strict=True)]

    def cvel(self) -> list[Spatial]:
        return [frame.twist.twist_at(self._root_com(i) - frame.origin) for i, frame in enumerate(self._frames)]

    def cfrc_ext(self) -> list[Spatial]:
        pose, wrenches = self._pose, list(map(Spatial.of, self._wrenches))
        for i, tendon in enumerate(self._model.tendons):
            if tendon.sites:
                force = plus(passive_force(tendon, pose.tendons[i]), pose.actuators(self._controls).on_tendon(i))
                start, direction, _ = segment_of(pose.tree, pose.link_frames, tendon)
                for body, sign in zip(end_bodies(pose.tree, tendon), (-1.0, 1.0), strict=True):
                    arm = start - self._frames[body].origin_from(pose.link_frames[0])
                    wrenches[body] += Spatial.force(direction * times(sign, force), arm)
        return [
            Spatial(),
            *(x.wrench_at(self._root_com(i) - self._frames[i].origin) for i, x in enumerate(wrenches) if i),
        ]

    def cinert(self) -> list[Any]:
        rows: list[Any] = [[0.0] * 10]
        for i, mass in enumerate(self._pose.masses[1:], start=1):
            (xx,), (xy, yy), (xz, yz, zz) = mass.inertia(self._root_com(i)).lower[:3]
            rows.append([xx, yy, zz, xy, xz, yz, *(mass.center - self._root_com(i)) * mass.total, mass.total])
        return rows

    def ten_length(self) -> Joints:
        return [tendon.length for tendon in self._pose.tendons]

    def ten_velocity(self) -> Joints:
        return [tendon.velocity for tendon in self._pose.tendons]

    def qfrc_actuator(self) -> Joints:
        return self._pose.actuators(self._controls).on_joints()

    def _root_com(self, body: int) -> Vec3:
        """Return the centre of mass of the body's whole tree, from the body's base."""
        top = body
        while self._model.bodies[top].parent:
            top = self._model.bodies[top].parent
        return self._pose.subtree_centers[top] + self._frames[top].base_from(self._frames[body])
