"""How long tendons are, and what their springs and dampers do."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenv.physics.math.scalars import Scalar, dot, plus, plus_times, times
from jaxenv.physics.math.space import Vec3, X
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.model import Tendon
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.kinematics import Frame, to_body_axes
from jaxenv.physics.mujoco.smooth.tree import Tree


class Path(NamedTuple):
    """A tendon, or what a motor pulls on."""

    length: Scalar
    speed: Scalar
    gradient: list[Scalar]  # The speed for a unit of each entry of qvel.


class Span(NamedTuple):
    """A straight tendon. It starts at a place from the first tree's base."""

    start: Vec3
    direction: Vec3
    length: Scalar


def tendon_paths(tree: Tree, frames: Sequence[Frame], qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> list[Path]:
    paths = []
    for tendon in tree.model.tendons:
        if tendon.sites:
            span = span_of(tree, frames, tendon)
            length, gradient = span.length, to_body_axes(tree, frames, span_gradient(tree, frames, tendon, span))
        else:
            length, gradient = _along_joints(tree, tendon, qpos)
        paths.append(Path(length, dot(gradient, qvel), gradient))
    return paths


def with_tendon_forces(tendons: Sequence[Tendon], paths: Sequence[Path], forces: list[Scalar]) -> list[Scalar]:
    for tendon, path in zip(tendons, paths, strict=True):
        forces = plus_times(forces, path.gradient, passive_force(tendon, path))
    return forces


def passive_force(tendon: Tendon, path: Path) -> Scalar:
    """It is positive if it lengthens the tendon."""
    stretch = path.length - clamp(path.length, *tendon.slack) if tendon.stiffness else 0.0
    return dot((-tendon.stiffness, -tendon.damping), (stretch, path.speed))


def end_bodies(tree: Tree, tendon: Tendon) -> tuple[int, ...]:
    return tuple(tree.model.sites[i].body for i in tendon.sites)


def end_links(tree: Tree, tendon: Tendon) -> tuple[int, ...]:
    return tuple(tree.link_of[body] for body in end_bodies(tree, tendon))


def span_of(tree: Tree, frames: Sequence[Frame], tendon: Tendon) -> Span:
    start, end = (
        frames[link].place(tree.place_in(link, tree.model.sites[i].position)) + frames[link].base_from(frames[0])
        for i, link in zip(tendon.sites, end_links(tree, tendon), strict=True)
    )
    return Span(start, (end - start).direction(X), (end - start).length())


def span_gradient(tree: Tree, frames: Sequence[Frame], tendon: Tendon, span: Span) -> list[Scalar]:
    """With spins in the world's axes."""
    push, (first, second), gradient = Spatial.force(span.direction, span.start), end_links(tree, tendon), []
    for i, frame in enumerate(frames[:-1]):
        sign = float(tree.carries(i, second) - tree.carries(i, first))
        gradient += [times(sign, dot(axis, push.wrench_at(frame.origin_from(frames[0])))) for axis in frame.axes]
    return gradient


def _along_joints(tree: Tree, tendon: Tendon, qpos: Sequence[Scalar]) -> tuple[Scalar, list[Scalar]]:
    links, gradient = [tree.links[i] for i in tendon.joints], [0.0] * tree.model.num_dofs()
    for link, weight in zip(links, tendon.weights, strict=True):
        gradient[link.dofs.start] = plus(gradient[link.dofs.start], weight)
    return dot(tendon.weights, (qpos[link.positions.start] for link in links)), gradient
