"""The actuators' lengths and moments, as in `mj_transmission`."""

from collections.abc import Sequence

from jaxenv.physics.math.scalars import Scalar, dot, plus, times
from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.model import WORLD, Actuator
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.kinematics import Frame, frame_of, link_turns, place_of, quaternion_of, to_body_axes
from jaxenv.physics.mujoco.smooth.tendons import Transmission, links_along, with_wrench
from jaxenv.physics.mujoco.smooth.tree import Tree


def transmission_of(
    tree: Tree,
    actuator: Actuator,
    frames: Sequence[Frame],
    tendons: Sequence[Transmission],
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
) -> Transmission:
    if actuator.tendon is not None:
        (gear,), tendon = actuator.gears, tendons[actuator.tendon]
        length, velocity, *jacobian = (times(gear, x) for x in (tendon.length, tendon.velocity, *tendon.jacobian))
        return Transmission(length, velocity, jacobian)
    length, jacobian = _on_site(tree, actuator, frames, qpos) if actuator.sites else _on_joint(tree, actuator, qpos)
    return Transmission(length, dot(jacobian, qvel), jacobian)


def links_moved_by(tree: Tree, actuator: Actuator) -> set[int]:
    if actuator.tendon is not None:
        return links_along(tree, tree.model.tendons[actuator.tendon])
    if actuator.joint is not None:
        return {actuator.joint}
    first, second, *_ = *(tree.link_of[tree.model.sites[i].body] for i in actuator.sites), WORLD
    return set(tree.links_between(first, second))


def turned_by(tree: Tree, actuator: Actuator, qpos: Sequence[Scalar]) -> Scalar:
    """Return the part of its length that is a rotation: that of a ball joint, or of a site against its refsite."""
    if actuator.joint is not None:
        turn = Quaternion.of(qpos[i] for i in tree.links[actuator.joint].positions)
    else:
        turns, sites = link_turns(tree, qpos), (tree.model.sites[i] for i in actuator.sites)
        own, reference = (quaternion_of(tree, turns, x.body, x.orientation or ()) for x in sites)
        turn = reference.inverse().after(own)
    axis, angle = turn.rotation_vector()
    return times(dot(axis, actuator.gears[-3:]), angle)


def _on_joint(tree: Tree, actuator: Actuator, qpos: Sequence[Scalar]) -> tuple[Scalar, list[Scalar]]:
    link, gears, jacobian = tree.links[actuator.joint or 0], list(actuator.gears), [0.0] * tree.model.num_dofs()
    if actuator.in_parent:
        gears[-3:] = Quaternion.of(qpos[i] for i in link.positions[-4:]).axes().undo(Vec3(*gears[-3:]))
    jacobian[link.dofs.start : link.dofs.stop] = gears
    if link.joint.has_quaternion:
        return turned_by(tree, actuator, qpos) if link.joint.kind == "ball" else 0.0, jacobian
    return times(gears[0], qpos[link.positions.start]), jacobian


def _on_site(
    tree: Tree, actuator: Actuator, frames: Sequence[Frame], qpos: Sequence[Scalar]
) -> tuple[Scalar, list[Scalar]]:
    """The gear is in the axes of the refsite if there is one. The joints that carry both sites then feel nothing."""
    sites = [tree.model.sites[i] for i in actuator.sites]
    links, points = [tree.link_of[x.body] for x in sites], [place_of(tree, frames, x.body, x.position) for x in sites]
    axes = frame_of(tree, frames, sites[-1].body).rotation.after(tree.axes_in(links[-1], sites[-1].orientation or ()))
    force, torque = axes.apply(Vec3(*actuator.gears[:3])), axes.apply(Vec3(*actuator.gears[3:]))
    sides = tree.links_between(links[1] if links[1:] else WORLD, links[0])
    jacobian: list[Scalar] = [0.0] * tree.model.num_dofs()
    for sign, point in zip((1.0, -1.0), points, strict=False):
        own = {link: sign for link, side in sides.items() if side == sign}
        jacobian = with_wrench(tree, frames, jacobian, Spatial(torque, force).applied_at(point), own)
    length = force.dot(points[0] - points[1]) if links[1:] else 0.0
    if links[1:] and any(actuator.gears[3:]):
        length = plus(length, turned_by(tree, actuator, qpos))
    return length, to_body_axes(tree, frames, jacobian)
