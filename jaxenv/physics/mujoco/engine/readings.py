"""What MuJoCo's data holds about a pose, under its names. Each has a row for each body, site, tendon or dof."""

import functools
from collections.abc import Sequence
from typing import Any

from jaxenv.physics.mujoco.engine.algebra import Spatial
from jaxenv.physics.mujoco.engine.forces import Mass, body_mass
from jaxenv.physics.mujoco.engine.integration import Joints
from jaxenv.physics.mujoco.engine.joints import motor_forces
from jaxenv.physics.mujoco.engine.kinematics import link_frames
from jaxenv.physics.mujoco.engine.tree import tree_of
from jaxenv.physics.mujoco.model import Model, Numbers, Scales
from jaxenv.physics.scalars import Scalar, dot, is_known, minus, plus
from jaxenv.physics.space import Quaternion, Vec3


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
        self._model, self._tree, self._scales = model, tree_of(model), scales
        self._qpos, self._qvel, self._controls, self._wrenches = qpos, qvel, controls, wrenches
        frames = link_frames(self._tree, qpos, qvel)
        self._frames = [frames[link] for link in self._tree.link_of]  # For each body.

    def xpos(self) -> list[Vec3]:
        return [self._in_world(i, body.position) for i, body in enumerate(self._model.bodies)]

    def xipos(self) -> list[Vec3]:
        return [self._in_world(i, body.center) for i, body in enumerate(self._model.bodies)]

    def site_xpos(self) -> list[Vec3]:
        return [self._in_world(site.body, site.position) for site in self._model.sites]

    def xmat(self) -> list[Any]:
        rows = zip(self._frames, self._tree.link_of, self._model.bodies, strict=True)
        return [
            list(zip(*x.rotation.after(self._tree.axes_in(link, body.orientation)), strict=True))
            for x, link, body in rows
        ]

    def xquat(self) -> list[Quaternion]:
        turns = [Quaternion()] * (len(self._tree.links) + 1)  # Since the reference pose.
        for i, link in enumerate(self._tree.links):
            joint, position, own = link.joint, [self._qpos[n] for n in link.positions], Quaternion()
            if joint.kind == "hinge":
                own = Quaternion.about(Vec3.tidy(joint.axis), minus(position[0], joint.reference[0]))
            elif joint.has_quaternion:
                at_rest = Quaternion.of(self._model.bodies[joint.body].orientation)
                own = Quaternion.of(position[-4:]).after(at_rest.inverse())
                own = at_rest.after(own) if joint.kind == "ball" else own
            turns[i] = turns[link.parent].after(own)
        bodies = zip(self._tree.link_of, self._model.bodies, strict=True)
        return [turns[link].after(Quaternion.of(body.orientation)) for link, body in bodies]

    def subtree_com(self) -> list[Vec3]:
        return [center + frame.base for center, frame in zip(self._subtree_centers, self._frames, strict=True)]

    def cvel(self) -> list[Spatial]:
        return [frame.twist.twist_at(self._pivot(i) - frame.origin) for i, frame in enumerate(self._frames)]

    def cfrc_ext(self) -> list[Spatial]:
        return [Spatial.of(x).wrench_at(self._pivot(i) - self._frames[i].origin) for i, x in enumerate(self._wrenches)]

    def cinert(self) -> list[Any]:
        rows: list[Any] = [[0.0] * 10]
        for i, mass in enumerate(self._masses[1:], start=1):
            (xx,), (xy, yy), (xz, yz, zz) = mass.inertia(self._pivot(i)).lower[:3]
            rows.append([xx, yy, zz, xy, xz, yz, *(mass.center - self._pivot(i)) * mass.total, mass.total])
        return rows

    def ten_length(self) -> Joints:
        return self._along_tendons([self._qpos[link.positions.start] for link in self._tree.links])

    def ten_velocity(self) -> Joints:
        return self._along_tendons([self._qvel[link.dofs.start] for link in self._tree.links])

    def qfrc_actuator(self) -> Joints:
        return motor_forces(self._model, self._scales, self._controls)

    def _in_world(self, body: int, place: Numbers) -> Vec3:
        return self._frames[body].place(self._tree.place_in(self._tree.link_of[body], place)) + self._frames[body].base

    def _along_tendons(self, by_joint: Sequence[Scalar]) -> Joints:
        return [dot(tendon.weights, (by_joint[i] for i in tendon.joints)) for tendon in self._model.tendons]

    @functools.cached_property
    def _masses(self) -> list[Mass]:
        scales = [1.0, *self._scales.mass]
        return [body_mass(self._tree, i, scales[i]).placed(frame) for i, frame in enumerate(self._frames)]

    @functools.cached_property
    def _subtree_centers(self) -> list[Vec3]:
        """For each body, from its base."""
        totals, moments = [x.total for x in self._masses], [x.center * x.total for x in self._masses]
        for i, body in reversed(list(enumerate(self._model.bodies))[1:]):
            moments[body.parent] += moments[i] + self._frames[i].base_from(self._frames[body.parent]) * totals[i]
            totals[body.parent] = plus(totals[body.parent], totals[i])
        parts = zip(self._masses, totals, moments, strict=True)
        return [own.center if is_known(total, 0) else moment * (1 / total) for own, total, moment in parts]

    def _pivot(self, body: int) -> Vec3:
        """The centre of mass of the whole that a body is part of, from the body's base."""
        top = body
        while self._model.bodies[top].parent:
            top = self._model.bodies[top].parent
        return self._subtree_centers[top] + self._frames[top].base_from(self._frames[body])
