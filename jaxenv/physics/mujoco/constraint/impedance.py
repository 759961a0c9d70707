"""MuJoCo's soft constraints. A row pushes with `weight * (target - acceleration)`, if that is positive."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, epsilon, is_known, where
from jaxenv.physics.mujoco.model import Geom, Limit, Model, Pair, Scales, SolverParameters

_TINY = 1e-15
_LEAST_FRICTION = 1e-5


class Spring(NamedTuple):
    weight: Scalar  # Zero while the shapes are apart.
    pull: Scalar
    damping: Scalar

    def target(self, speed: Scalar) -> Scalar:
        """The acceleration that a row aims at, while it opens at this speed."""
        return self.pull - self.damping * speed


def contact_spring(
    softness: SolverParameters, gap: Scalar, mobility: Scalar, factor: Scalar, whole_mobility: Scalar
) -> Spring:
    """`mobility` is MuJoCo's invweight0, and `factor` multiplies it. `whole_mobility` is that of all the moving mass.

    A contact's weight is added to its body's inertia, and one that is far larger would round that away. MuJoCo's
    weights grow without limit as friction goes to zero, or the mobility, as for a wheel that only turns about its
    centre of mass. Ours stop where softening costs as much as rounding.
    """
    least_give = epsilon() ** 0.5 * jnp.maximum(mobility, whole_mobility)
    return _spring(softness, gap, mobility * factor, least_give)


def limit_spring(limit: Limit, position: Scalar, mobility: Scalar) -> tuple[Scalar, Spring]:
    """For the nearer end of a hinge or a slide. Also returns the sign of its push."""
    from_lower, from_upper = position - limit.lower, limit.upper - position
    sign = jnp.where(from_lower < from_upper, 1.0, -1.0)
    return sign, _spring(limit.softness, jnp.minimum(from_lower, from_upper), mobility, least_give=_TINY)


def friction_spring(softness: SolverParameters, mobility: Scalar) -> Spring:
    """For friction loss, which aims at no speed wherever the joint is."""
    impedance = _impedance(softness, 0.0)
    return Spring(impedance / ((1 - impedance) * jnp.maximum(mobility, _TINY)), 0.0, softness.damping)


def pair_friction(model: Model, scales: Scales, pair: Pair) -> Scalar | None:
    """The larger of its two geoms', each with its body's scale. None for a frictionless contact."""
    if (unscaled := model.surfaces[pair.surface].friction) is None:
        return None

    def of(geom: Geom) -> Scalar:
        if geom.friction is None:  # An older run's model has only the pair's, which belonged to the bodies.
            return scales.friction[geom.body] * (unscaled if geom.body else 0.0)
        return scales.friction[geom.body] * geom.friction

    return jnp.maximum(of(model.geoms[pair.first]), of(model.geoms[pair.second]))


def friction_and_factor(friction: Scalar | None, num_edges: int) -> tuple[Scalar, Scalar]:
    """The slope of a friction pyramid's edges, and the factor on their mobility. Without friction they are one row.

    Two edges stand for an elliptic cone in a model that moves in a plane, where only a wedge of the cone can act. That
    is exact if the slope is 1: the edges are then at right angles, so their costs add up to the cone's.
    """
    if friction is None:
        return 0.0, float(num_edges)
    slope = jnp.maximum(friction, _LEAST_FRICTION)
    return slope, 1 + slope**2 if num_edges == 2 else 2 * slope**2 * (1 + slope**2)


def _spring(softness: SolverParameters, gap: Scalar, mobility: Scalar, least_give: Scalar) -> Spring:
    depth = softness.margin - gap
    impedance = _impedance(softness, depth)
    give = jnp.maximum((1 - impedance) * mobility, impedance * least_give)
    weight = jnp.where(depth > 0, impedance / give, 0)
    return Spring(weight, softness.stiffness * impedance * depth, softness.damping)


def _impedance(softness: SolverParameters, depth: Scalar) -> Scalar:
    """From the least to the most as the depth grows to `width`, along two power curves that meet at `midpoint`."""
    least, most, midpoint = softness.least_impedance, softness.most_impedance, softness.midpoint
    is_level, is_narrow = least == most, softness.width <= _TINY
    if is_known(is_level, True) or is_known(is_narrow, True):
        return (least + most) / 2

    power = int(softness.power) if is_known(softness.power) and softness.power % 1 == 0 else softness.power

    def curve(x: Scalar, length: Scalar) -> Scalar:
        return x**power * length ** (1 - power)

    x = jnp.minimum(jnp.abs(depth) * (1 / softness.width), 1)
    share = jnp.where(x <= midpoint, curve(x, midpoint), 1 - curve(1 - x, 1 - midpoint))
    return least + (most - least) * where(is_level | is_narrow, 0.5, share)
