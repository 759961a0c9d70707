"""The collider of capsules and spheres, which matches `mjc_CapsuleCapsule`, `mjc_SphereCapsule` and `mjc_SphereSphere`.

A sphere is a capsule without length.
"""

from typing import Any, TypeVar

import jax.numpy as jnp

from jaxenv.kernels.records import repeat
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3, X
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.collision.shapes import Contact, Report, Shape, noise_floor

T = TypeVar("T")
_PARALLEL = 1e-4  # The sine of the angle below which MuJoCo takes two capsules to be parallel.


def nearest_ts(first: Shape, second: Shape) -> tuple[Scalar, Scalar]:
    """Return the parameters at which the two axes are nearest."""
    across = first.half.cross(second.half)
    crossing = (second.center - first.center).cross(second.half).dot(across) / jnp.maximum(across.dot(across), 1e-30)
    t = second.nearest_t(first.at(clamp(crossing, -1, 1)))
    return first.nearest_t(second.at(t)), t


def capsule_distance(first: Shape, second: Shape) -> Scalar:
    ts = nearest_ts(first, second)
    return (second.at(ts[1]) - first.at(ts[0])).length() - (first.size.radius + second.size.radius)


def capsule_capsule(first: Shape, second: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """Report the nearest points, or for parallel capsules, both ends of the stretch that they share."""
    across, nearest = first.half.cross(second.half), nearest_ts(first, second)[0]
    are_parallel = across.dot(across) < (_PARALLEL * first.size.half_length * second.size.half_length) ** 2
    ends = [first.nearest_t(second.at(end)) for end in (-1.0, 1.0)]

    def attempt(n: Any, contacts: T) -> T:
        t = where(are_parallel, where(n == 0, *ends), nearest)
        other_t = where(are_parallel & (jnp.abs(t) < 1), 2.0 * n - 1, second.nearest_t(first.at(t)))
        contact = _sphere_sphere(first, t, second, other_t)
        return report(contacts, contact, (contact.dist < margin) & (are_parallel | (n == 0)))

    return repeat(jnp.where(are_parallel, 2, 1), attempt, contacts)


def across_both(first: Shape, second: Shape) -> Vec3:
    """Return the normal that MuJoCo takes where two axes meet."""
    return first.axis.cross(second.axis).direction(X, shortest=noise_floor())


def _sphere_sphere(first: Shape, t: Scalar, second: Shape, other_t: Scalar) -> Contact:
    center = first.at(t)
    apart = second.at(other_t) - center
    normal = apart.direction(across_both(first, second), shortest=noise_floor())
    dist = apart.length() - (first.size.radius + second.size.radius)
    return Contact(center + normal * (first.size.radius + dist / 2), normal, dist)
