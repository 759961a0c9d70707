"""Where the links are, and how they move.

MuJoCo measures the spin of a ball or free joint in its body's axes. Here it is in the world's, which are constants.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxenv.physics.mujoco.model import WORLD, Geom
from jaxenv.physics.mujoco.spatial.algebra import Spatial
from jaxenv.physics.mujoco.spatial.tree import Link, Tree
from jaxenv.physics.scalars import Scalar, minus
from jaxenv.physics.space import Axes, Quaternion, Vec3


class Frame(NamedTuple):
    rotation: Axes = Axes()
    origin: Vec3 = Vec3()  # From the base.
    base: Vec3 = Vec3()
    axes: Sequence[Spatial] = ()  # The twist that a unit of speed adds, for each degree of freedom.
    twist: Spatial = Spatial()
    bias: Spatial = Spatial()  # The twist's rate of change when no joint accelerates.

    def place(self, point: Vec3) -> Vec3:
        """From the link's frame to the base."""
        return self.rotation.apply(point, self.origin)

    def base_from(self, other: "Frame") -> Vec3:
        return Vec3() if self.base is other.base else self.base - other.base


class Placed(NamedTuple):
    """A geom, from its link's base."""

    center: Vec3
    axes: Axes


def link_frames(tree: Tree, qpos: Sequence[Scalar], qvel: Sequence[Scalar] | None = None) -> list[Frame]:
    """A frame for each link, and then the world's, so that the index WORLD finds it."""
    frames, bases = [Frame()] * (len(tree.links) + 1), _bases(tree, qpos)
    for i, link in enumerate(tree.links):
        parent = frames[link.parent]
        frames[i] = _posed(tree, link, parent, [qpos[n] for n in link.positions])._replace(base=bases[i])
        if qvel is not None:
            frames[i] = _moving(link, parent, frames[i], [qvel[n] for n in link.dofs])
    return frames


def placed(tree: Tree, frames: Sequence[Frame], geom: Geom) -> Placed:
    link = tree.link_of[geom.body]
    axes = frames[link].rotation.after(tree.axes_in(link, geom.orientation))
    return Placed(frames[link].place(tree.place_in(link, geom.position)), axes)


def to_world_axes(tree: Tree, frames: Sequence[Frame], by_dof: Sequence[Scalar]) -> list[Scalar]:
    return _with_spins_turned(tree, frames, by_dof, Axes.apply)


def to_body_axes(tree: Tree, frames: Sequence[Frame], by_dof: Sequence[Scalar]) -> list[Scalar]:
    return _with_spins_turned(tree, frames, by_dof, Axes.undo)


def _with_spins_turned(
    tree: Tree, frames: Sequence[Frame], by_dof: Sequence[Scalar], turn: Callable[[Axes, Vec3], Vec3]
) -> list[Scalar]:
    values = list(by_dof)
    for link, frame in zip(tree.links, frames, strict=False):
        if link.joint.has_quaternion:
            spin = slice(link.dofs.stop - 3, link.dofs.stop)
            values[spin] = turn(frame.rotation, Vec3(*values[spin]))
    return values


def _bases(tree: Tree, qpos: Sequence[Scalar]) -> list[Vec3]:
    """That of each link's tree."""
    roots: list[int] = []
    bases: dict[int, Vec3] = {}
    for i, link in enumerate(tree.links):
        roots.append(root := i if link.parent == WORLD else roots[link.parent])
        bases.setdefault(root, link.offset)
        if link.joint.kind == "free":
            bases[root] = Vec3(*(qpos[n] for n in link.positions[:3]))
        elif link.moves_base:
            bases[root] += Vec3.tidy(link.joint.axis) * minus(qpos[link.positions.start], link.joint.reference[0])
    return [bases[root] for root in roots]


def _posed(tree: Tree, link: Link, parent: Frame, position: Sequence[Scalar]) -> Frame:
    joint, origin = link.joint, Vec3() if link.parent == WORLD else parent.place(link.offset)
    if joint.kind == "free":
        axes = [*(Spatial(linear=axis) for axis in Axes()), *map(Spatial, Axes())]
        return Frame(Quaternion.of(position[3:]).axes(), origin, axes=axes)
    if joint.kind == "ball":
        rotation = parent.rotation.after(link.axes).after(Quaternion.of(position).axes())
        return Frame(rotation, origin, axes=[Spatial(axis, origin.cross(axis)) for axis in Axes()])
    travel = minus(position[0], joint.reference[0])
    if joint.kind == "hinge":
        rotation = parent.rotation.after(link.axes).turned_about_z(travel)
        return Frame(rotation, origin, axes=[Spatial(rotation.z, origin.cross(rotation.z))])
    direction = parent.rotation.apply(tree.direction_in(link.parent, joint.axis))
    origin = origin if link.moves_base else origin + direction * travel
    return Frame(parent.rotation, origin, axes=[Spatial(linear=direction)])


def _moving(link: Link, parent: Frame, frame: Frame, speeds: list[Scalar]) -> Frame:
    carrier = parent.twist
    if link.joint.has_quaternion:
        carrier += Spatial(linear=Vec3(*speeds[:-3]))  # A free joint is three slides, and then a ball.
        spin = frame.rotation.apply(Vec3(*speeds[-3:]))
        own = Spatial(spin, frame.origin.cross(spin))
    else:
        own = frame.axes[0] * speeds[0]
    return frame._replace(twist=carrier + own, bias=carrier.carrying(own, parent.bias))
