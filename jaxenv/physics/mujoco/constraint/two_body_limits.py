"""The limits of ball joints and tendons, as in `mj_instantiateLimit`. Each acts between two links, like a contact."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.collision.shapes import Contact
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.model import Limit, SolverParameters
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tendons import end_bodies, end_links, segment_of
from jaxenv.physics.mujoco.smooth.tree import Tree


class TwoBodyLimit(NamedTuple):
    is_torque: bool  # True for a ball joint, and false for a tendon.
    number: int  # Of the joint or the tendon.
    links: tuple[int, ...]
    bodies: tuple[int, ...]  # Those whose `cfrc_ext` gets the force. The world stands for none.
    limit: Limit

    @property
    def solparam(self) -> SolverParameters:
        return self.limit.solparam

    def invweight(self, invweights: InvWeights) -> Scalar:
        return (invweights.joints if self.is_torque else invweights.tendons)[self.number]

    def contact(self, tree: Tree, frames: Sequence[Frame], qpos: Sequence[Scalar]) -> Contact:
        """Return the nearer limit as a contact without friction. For a ball joint, the normal is a torque's axis."""
        lower, upper, _ = self.limit
        if self.is_torque:
            axis, angle = Quaternion.of(qpos[n] for n in tree.links[self.number].positions).axis_and_angle()
            return Contact(Vec3(), -frames[self.number].rotation.apply(axis), max(lower, upper) - angle)
        start, direction, length = segment_of(tree, frames, tree.model.tendons[self.number])
        normal = direction.unless(length > (lower + upper) / 2, -direction)
        return Contact(start, normal, jnp.minimum(length - lower, upper - length))


def two_body_limits(tree: Tree) -> Iterator[TwoBodyLimit]:
    for i, link in enumerate(tree.links):
        if link.joint.kind == "ball" and link.joint.limit:
            yield TwoBodyLimit(True, i, (link.parent, i), (0, 0), link.joint.limit)
    for i, tendon in enumerate(tree.model.tendons):
        if tendon.limit and len(set(end_links(tree, tendon))) > 1:  # Within one link, it can move nothing.
            yield TwoBodyLimit(False, i, end_links(tree, tendon), end_bodies(tree, tendon), tendon.limit)
