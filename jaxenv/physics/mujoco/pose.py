"""Where a model's parts are and how they move, in the world's frame. A part is given by its reference pose."""

import functools
from collections.abc import Sequence

from jaxenv.physics.math.scalars import Scalar, is_known, minus, plus
from jaxenv.physics.math.space import Axes, Quaternion, Vec3
from jaxenv.physics.mujoco.model import Model, Numbers, Scales
from jaxenv.physics.mujoco.smooth.actuators import Actuators, usable_controls
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.forces import Mass, body_mass
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tendons import Transmission, tendon_transmissions
from jaxenv.physics.mujoco.smooth.tree import tree_of


class Pose:
    def __init__(self, model: Model, scales: Scales, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> None:
        self.model, self.tree, self.scales, self.qpos, self.qvel = model, tree_of(model), scales, qpos, qvel
        self.link_frames = link_frames(self.tree, qpos, qvel)
        self.frames = [self.link_frames[link] for link in self.tree.link_of]  # That of each body's link.

    def arm(self, body: int, place: Numbers) -> Vec3:
        """Return where a point of a body is, measured from the origin of the body's link."""
        return self.frames[body].rotation.apply(self.tree.place_in(self.tree.link_of[body], place))

    def place(self, body: int, place: Numbers) -> Vec3:
        return self.frames[body].place(self.tree.place_in(self.tree.link_of[body], place)) + self.frames[body].base

    def axes(self, body: int, orientation: Numbers) -> Axes:
        return self.frames[body].rotation.after(self.tree.axes_in(self.tree.link_of[body], orientation))

    def quaternion(self, body: int, orientation: Numbers) -> Quaternion:
        return self._turns[self.tree.link_of[body]].after(Quaternion.of(orientation))

    def twist(self, body: int, place: Numbers) -> Spatial:
        return self.frames[body].twist.twist_at(self.arm(body, place))

    def subtree_velocity(self, top: int) -> Vec3:
        """Return the velocity of the centre of mass of a body and all that it carries, as `mj_subtreeVel` does."""
        total, momentum, inside = 0.0, Vec3(), {top}
        for i, body in enumerate(self.model.bodies):
            if i == top or body.parent in inside:
                inside.add(i)
                total = plus(total, self.masses[i].total)
                momentum += self.twist(i, body.center).linear * self.masses[i].total
        return Vec3() if is_known(total, 0) else momentum * (1 / total)

    def actuators(self, controls: Sequence[Scalar]) -> Actuators:
        return Actuators(
            self.tree, self.scales, self.tendons, self.qpos, self.qvel, usable_controls(self.model, controls)
        )

    @functools.cached_property
    def tendons(self) -> list[Transmission]:
        return tendon_transmissions(self.tree, self.link_frames, self.qpos, self.qvel)

    @functools.cached_property
    def masses(self) -> list[Mass]:
        """The mass of each body, placed from its base."""
        scales = [1.0, *self.scales.mass]
        return [body_mass(self.tree, i, scales[i]).placed(frame) for i, frame in enumerate(self.frames)]

    @functools.cached_property
    def subtree_centers(self) -> list[Vec3]:
        """The `subtree_com` of each body, measured from its base."""
        totals, moments = [x.total for x in self.masses], [x.center * x.total for x in self.masses]
        for i, body in reversed(list(enumerate(self.model.bodies))[1:]):
            moments[body.parent] += moments[i] + self.frames[i].base_from(self.frames[body.parent]) * totals[i]
            totals[body.parent] = plus(totals[body.parent], totals[i])
        parts = zip(self.masses, totals, moments, strict=True)
        return [own.center if is_known(total, 0) else moment * (1 / total) for own, total, moment in parts]

    @functools.cached_property
    def _turns(self) -> list[Quaternion]:
        """The rotation of each link since the reference pose, and then the world's."""
        turns = [Quaternion()] * (len(self.tree.links) + 1)
        for i, link in enumerate(self.tree.links):
            joint, position, own = link.joint, [self.qpos[n] for n in link.positions], Quaternion()
            if joint.kind == "hinge":
                own = Quaternion.about(Vec3.tidy(joint.axis), minus(position[0], joint.reference[0]))
            elif joint.has_quaternion:
                at_rest = Quaternion.of(self.model.bodies[joint.body].orientation)
                own = Quaternion.of(position[-4:]).after(at_rest.inverse())
                own = at_rest.after(own) if joint.kind == "ball" else own
            turns[i] = turns[link.parent].after(own)
        return turns
