"""How far rays get before they meet a course, as in `b2World::RayCast`."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.physics.box2d.course import Course
from jaxenv.physics.math.vectors import Vec

_MOST_BOXES = 6


def cast(course: Course, spacing: float, origin: Vec, rays: np.ndarray) -> jax.Array:
    """Return the free fraction of each ray. `rays` has a row (x, y) for each, and all point down and none left."""
    stretch = course.stretch(spacing, origin.x, int(np.ceil(rays[:, 0].max() / spacing)) + 2, _MOST_BOXES)
    ray = Vec(rays[:, :1], rays[:, 1:])
    xs = (stretch.first_point + np.arange(len(stretch.heights))) * spacing
    fractions = _to_edges(xs[None] - origin.x, stretch.heights[None] - origin.y, ray).min(axis=1)
    if stretch.boxes is None:
        return fractions
    sides = stretch.boxes.T[:, None] - jnp.stack([origin.x, origin.x, origin.y, origin.y])[:, None, None]
    return jnp.minimum(fractions, _to_boxes(sides, ray).min(axis=1))


def _to_edges(xs: jax.Array, ys: jax.Array, ray: Vec) -> jax.Array:
    """Return the fraction at each edge. A ray's line crosses an edge whose ends lie on different sides of it."""
    start, end = Vec(xs[:, :-1], ys[:, :-1]), Vec(xs[:, 1:], ys[:, 1:])
    before, after = ray.cross(start), ray.cross(end)
    crosses = (before * after <= 0) & (before != after)
    fraction = start.cross(end) / jnp.where(crosses, after - before, 1)
    return jnp.where(crosses & (fraction >= 0), jnp.minimum(fraction, 1), 1)


def _to_boxes(sides: jax.Array, ray: Vec) -> jax.Array:
    """Return the fraction at each box. As in `b2PolygonShape::RayCast`, a ray that begins inside does not meet it."""
    left, right, bottom, top = sides
    across = np.maximum(ray.x, 1e-20)
    enters, leaves = jnp.maximum(left / across, top / ray.y), jnp.minimum(right / across, bottom / ray.y)
    return jnp.where((enters > 0) & (enters <= leaves), jnp.minimum(enters, 1), 1)
