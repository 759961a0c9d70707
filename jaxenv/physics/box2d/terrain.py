"""The ground: a chain of separate edges over evenly spaced points."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape, bulge
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Rotation, Vec, choose, clamp

_ONE_STEPS_FALL = 0.2  # Metres, at about the speed of a crash.


class Edge(NamedTuple):
    start: Vec
    end: Vec
    tangent: Vec  # Of unit length. The sky is on its left.

    @property
    def corners(self) -> tuple[Vec, ...]:
        return self.start, self.end

    @property
    def sides(self) -> tuple["Edge", ...]:
        return (self,)

    def farthest(self, direction: Vec) -> Vec:
        return choose(direction.dot(self.tangent) > 0, self.end, self.start)


@traced_once
def edges_near(heights: Sequence[Scalar], spacing: float, x: Scalar) -> tuple[Edge, Edge]:
    """Return the two edges that meet at the inner point nearest to `x`. A body smaller than `spacing` touches no other.

    The even-numbered one is first, so an edge keeps its place in the pair as a body moves along it.
    """
    middle = clamp(jnp.rint(x / spacing), 1, len(heights) - 2)
    nearby = tuple(heights[:3])
    for i in range(2, len(heights) - 1):
        nearby = choose(middle == i, tuple(heights[i - 1 : i + 2]), nearby)
    left, center, right = (Vec((middle + i - 1) * spacing, height) for i, height in enumerate(nearby))
    before, after = edge_between(left, center), edge_between(center, right)
    return choose(middle == 2 * jnp.floor(middle / 2), (after, before), (before, after))


def is_newer(edge: Edge, other: Edge) -> Scalar:
    """Guess whether Box2D made a body's contact with this edge after its contact with the other.

    A body that comes down reaches the edge with the lower top later. Of two in one step, the right one is made last.
    """
    top, other_top = (jnp.maximum(each.start.y, each.end.y) for each in (edge, other))
    return top - other_top < jnp.where(edge.start.x > other.start.x, _ONE_STEPS_FALL, -_ONE_STEPS_FALL)


@traced_once
def clearance(shape: Shape, poses: Sequence[Motion], edge: Edge) -> Scalar:
    """Return a lower bound on the distance to the edge, in these poses and on the straight way between them."""
    gaps = []
    for pose in poses:
        up = Rotation.by(pose.angular).undo(edge.tangent.left())
        lowest = functools.reduce(jnp.minimum, [up.dot(vertex) for vertex in shape.vertices])
        above = edge.tangent.left().dot(pose.linear - edge.start) + lowest
        gaps.append((above, edge.start.x - pose.linear.x - shape.radius, pose.linear.x - edge.end.x - shape.radius))
    above, before, beyond = (functools.reduce(jnp.minimum, each) for each in zip(*gaps, strict=True))
    return jnp.maximum(above - bulge(shape, poses), jnp.maximum(before, beyond))


def edge_between(start: Vec, end: Vec) -> Edge:
    return Edge(start, end, (end - start) * (1 / (end - start).length()))
