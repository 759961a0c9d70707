"""How each eye sees each shape: the rays in the shape's own frame, and a rectangle around its image."""

import functools
import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace.arithmetic import larger, product, smaller
from jaxenv.render.raytrace.plan import Eye, Rectangle, Sight

_SIGNS = list(itertools.product((-1.0, 1.0), repeat=3))


class Viewer(NamedTuple):
    eye: Eye  # In the world.
    window: Rectangle
    is_orthographic: Scalar  # 1 or 0.
    near: Scalar
    far: Scalar


class Bounds(NamedTuple):
    """A shape lies within the radius of a box in its own frame. A negative radius hides it."""

    center: Any
    half: Any
    radius: Any


def sight_of(viewer: Viewer, pos: list[Scalar], mat: list[list[Scalar]], size: list[Scalar], bounds: Bounds) -> Sight:
    axes = Axes(*(Vec3(*column) for column in zip(*mat, strict=True)))
    eye = Eye(axes.undo(viewer.eye.origin - Vec3(*pos)), Axes(*map(axes.undo, viewer.eye.axes)))
    center = Vec3(*bounds.center) - eye.origin
    half = Vec3(*(smaller(x, abs(at) + 4 * viewer.far) for x, at in zip(bounds.half, center, strict=True)))
    corners = {signs: eye.axes.undo(center + product(half, Vec3(*signs))) for signs in _SIGNS}
    nearest, farthest = (functools.reduce(pick, (x.z for x in corners.values())) for pick in (smaller, larger))
    nearest, farthest = nearest - bounds.radius, farthest + bounds.radius
    outline = _outline(viewer, corners, bounds.radius)
    # A rounded box that reaches behind the eye may show anywhere.
    outline = choose((nearest < viewer.near) & (bounds.radius > 0), viewer.window, outline).within(viewer.window)
    is_seen = (
        (farthest > viewer.near)
        & (bounds.radius >= 0)
        & (outline.left < outline.right)
        & (outline.top < outline.bottom)
    )
    return Sight(eye, Vec3(*size), choose(is_seen, outline, Rectangle.nowhere()), larger(nearest, 0.0), farthest)


def _outline(viewer: Viewer, corners: dict[tuple[float, ...], Vec3], radius: Scalar) -> Rectangle:
    """Around the corners that are ahead of the eye, and the places where edges pass behind it."""
    parts = [choose(x.z >= viewer.near, _around_ball(viewer, x, radius), Rectangle.nowhere()) for x in corners.values()]
    for (first, a), (second, b) in itertools.combinations(corners.items(), 2):
        if sum(x != y for x, y in zip(first, second, strict=True)) == 1:
            cut = a + (b - a) * ((viewer.near - a.z) / (b.z - a.z))
            x, y = (each / jnp.where(viewer.is_orthographic > 0, 1.0, viewer.near) for each in (cut.x, cut.y))
            parts.append(choose((a.z < viewer.near) != (b.z < viewer.near), Rectangle(x, x, y, y), Rectangle.nowhere()))
    return functools.reduce(Rectangle.around, parts)


def _around_ball(viewer: Viewer, center: Vec3, radius: Scalar) -> Rectangle:
    clearance, edges = center.z * center.z - radius * radius, []
    for x in (center.x, center.y):
        in_perspective = x * center.z / clearance, radius * jnp.sqrt(x * x + clearance) / clearance
        middle, reach = choose(viewer.is_orthographic > 0, (x, radius), in_perspective)
        edges += [middle - reach, middle + reach]
    return Rectangle(*edges)
