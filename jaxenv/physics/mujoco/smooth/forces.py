"""The links' inertias, as in `mj_comPos`, and the bias forces, as in `mj_rne`."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenv.physics.math.scalars import Scalar, dot, is_known, minus, plus, times
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.mujoco.model import WORLD, Scales
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric, rigid_inertia
from jaxenv.physics.mujoco.smooth.fluid import Resistance, drag_of
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree


class Mass(NamedTuple):
    total: Scalar = 0.0
    center: Vec3 = Vec3()
    about_center: Symmetric = Symmetric.zero(3)

    def placed(self, frame: Frame) -> "Mass":
        """Convert this mass from its link's frame to the world's axes, measured from the base."""
        turned = self.turned(frame.rotation)
        return turned._replace(center=turned.center + frame.origin)

    def turned(self, rotation: Axes) -> "Mass":
        return Mass(self.total, rotation.apply(self.center), self.about_center.rotated(rotation))

    def inertia(self, about: Vec3 = Vec3()) -> Symmetric:  # noqa: B008 (frozen)
        return rigid_inertia(self.total, self.center - about, self.about_center)

    def joined(self, other: "Mass") -> "Mass":
        if is_known(self.total, 0) or is_known(other.total, 0):
            return other if is_known(self.total, 0) else self
        total = plus(self.total, other.total)
        center = self.center + (other.center - self.center) * (other.total / total)
        return Mass(total, center, Symmetric((self.inertia(center) + other.inertia(center)).lower[:3]))


class Dynamics(NamedTuple):
    """The equation `M qacc = forces`, where M is given by the links' inertias and the joints' armatures."""

    inertias: list[Symmetric]  # For each link.
    armatures: list[Scalar]
    forces: list[Scalar]


def body_mass(tree: Tree, body: int, scale: Scalar = 1.0) -> Mass:
    """Return a body's mass, centre of mass and inertia, in its link's frame."""
    own, link = tree.model.bodies[body], tree.link_of[body]
    inertia = Symmetric.diagonal(own.moments).rotated(tree.axes_in(link, own.principal_axes))
    tidied = Symmetric([[x if abs(x) > 1e-15 * max(own.moments) else 0.0 for x in row] for row in inertia.lower])
    return Mass(times(own.mass, scale), tree.place_in(link, own.center), tidied * scale)


def link_masses(tree: Tree, scales: Scales) -> list[Mass]:
    masses = [Mass()] * len(tree.links)
    for body, scale in enumerate(scales.mass, start=1):
        if (link := tree.link_of[body]) != WORLD:
            masses[link] = masses[link].joined(body_mass(tree, body, scale))
    return masses


def smooth_dynamics(
    tree: Tree, scales: Scales, masses: Sequence[Mass], frames: Sequence[Frame], at_joints: Dynamics
) -> Dynamics:
    """Complete the equation of motion by the recursive Newton-Euler algorithm.

    `at_joints` has the armatures and the forces of the joints themselves. This subtracts `qfrc_bias`, which holds
    gravity and the Coriolis and centrifugal forces, and adds the fluid's drag.
    """
    gravity, forces, inertias = Vec3(*tree.model.gravity) * scales.gravity, list(at_joints.forces), []
    cfrc = [Spatial() - each for each in _drag_on_links(tree, frames)]  # What each link needs if no joint accelerates.
    for i, link in reversed(list(enumerate(tree.links))):
        mass = masses[i] if is_known(masses[i].total, 0) else masses[i].turned(frames[i].rotation)
        inertias.append(mass.inertia())
        if not is_known(mass.total, 0):
            cfrc[i] += _inertial_wrench(mass, frames[i], gravity)
        cfrc[link.parent] += cfrc[i].applied_at(frames[i].arm)
        for dof, axis in zip(link.dofs, frames[i].axes, strict=True):
            forces[dof] = minus(forces[dof], dot(axis, cfrc[i]))
    return Dynamics(inertias[::-1], at_joints.armatures, forces)


def _inertial_wrench(mass: Mass, frame: Frame, gravity: Vec3) -> Spatial:
    spin, (total, center, inertia) = frame.twist.angular, mass
    force = (spin.cross(frame.twist.velocity_at(center), frame.bias.velocity_at(center)) - gravity) * total
    torque = spin.cross(Vec3(*inertia.apply(spin)), inertia.apply(frame.bias.angular))
    return Spatial(center.cross(force, torque), force)


def _drag_on_links(tree: Tree, frames: Sequence[Frame]) -> list[Spatial]:
    def against(resistances: Sequence[Resistance], axes: Axes, velocity: Vec3) -> Vec3:
        return axes.apply(Vec3(*map(Resistance.against, resistances, axes.undo(velocity))))

    wrenches = [Spatial()] * len(frames)
    for body, link in zip(tree.model.bodies, tree.link_of, strict=True):
        if link != WORLD and (drag := drag_of(tree.model, body)):
            frame = frames[link]
            center = frame.rotation.apply(tree.place_in(link, body.center))
            axes = frame.rotation.after(tree.axes_in(link, body.principal_axes))
            force = against(drag.along, axes, frame.twist.velocity_at(center))
            wrenches[link] += Spatial(center.cross(force, against(drag.about, axes, frame.twist.angular)), force)
    return wrenches
