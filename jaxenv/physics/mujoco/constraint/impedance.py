"""How soft each constraint row is, as in `mj_makeImpedance` and `mj_referenceConstraint`.

With depth = margin - dist, the impedance d(depth) of solimp, and the stiffness k and the damping b of solref:

    efc_D = d / ((1 - d) invweight)
    aref  = k d depth - b (J qvel)
    force = efc_D max(aref - J qacc, 0)
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import constant
from jaxenv.physics.math.scalars import TINY, Scalar, epsilon, is_known, where
from jaxenv.physics.mujoco.model import Limit, SolverParameters


class RowImpedance(NamedTuple):
    efc_D: Scalar  # 1 / efc_R. It is zero while the distance is beyond the margin.
    aref_at_rest: Scalar
    damping: Scalar

    def aref(self, velocity: Scalar) -> Scalar:
        """Return the reference acceleration, for the row's velocity `J qvel`."""
        return self.aref_at_rest - self.damping * velocity


def contact_impedance(
    solparam: SolverParameters, dist: Scalar, invweight: Scalar, factor: Scalar, whole_invweight: Scalar, is_soft: bool
) -> RowImpedance:
    """Return the impedance of a contact's rows, whose invweight is that of its bodies times `factor`.

    A contact's `efc_D` is added to its body's inertia, and one that is far larger would round that away. MuJoCo's grows
    without limit as friction goes to zero, or the invweight, as for a wheel that only turns about its centre of mass.
    Ours stops where softening costs as much as rounding. `whole_invweight` is that of all the moving mass.
    """
    least_efc_R = epsilon() ** 0.5 * jnp.maximum(invweight, whole_invweight)
    return _make_impedance(solparam, dist, invweight * factor, least_efc_R, is_soft)


def nearer_limit(limit: Limit, position: Scalar) -> tuple[Scalar, Scalar]:
    """Return the way back from it, which is 1 or -1, and its distance."""
    from_lower, from_upper = position - limit.lower, limit.upper - position
    return jnp.where(from_lower < from_upper, 1.0, -1.0), jnp.minimum(from_lower, from_upper)


def limit_impedance(solparam: SolverParameters, dist: Scalar, invweight: Scalar, is_soft: bool) -> RowImpedance:
    return _make_impedance(solparam, dist, invweight, TINY, is_soft)


def equality_impedance(solparam: SolverParameters, size: Scalar, error: Scalar, invweight: Scalar) -> RowImpedance:
    """Return the impedance of one row of an equality. `size` is the length of all its rows' errors."""
    impedance = _solimp_curve(solparam, size)
    efc_D = impedance / ((1 - impedance) * jnp.maximum(invweight, TINY))
    return RowImpedance(efc_D, -solparam.stiffness * impedance * error, solparam.damping)


def friction_impedance(solparam: SolverParameters, invweight: Scalar) -> RowImpedance:
    """Return the impedance of a friction loss, which has no stiffness."""
    impedance = _solimp_curve(solparam, 0.0)
    return RowImpedance(impedance / ((1 - impedance) * jnp.maximum(invweight, TINY)), 0.0, solparam.damping)


def _make_impedance(
    solparam: SolverParameters, dist: Scalar, invweight: Scalar, least_efc_R: Scalar, is_soft: bool
) -> RowImpedance:
    """The impedance rises steeply within a millimetre or so. A derivative that `is_soft` leaves that out."""
    depth = solparam.margin - dist
    impedance = _solimp_curve(solparam, constant(depth) if is_soft else depth)
    scaled_efc_R = jnp.maximum((1 - impedance) * invweight, impedance * least_efc_R)
    efc_D = jnp.where(depth > 0, impedance / scaled_efc_R, 0)
    return RowImpedance(efc_D, solparam.stiffness * impedance * depth, solparam.damping)


def _solimp_curve(solparam: SolverParameters, depth: Scalar) -> Scalar:
    """Return the impedance, which rises until the depth is `width`, along two power curves that meet at `midpoint`."""
    least, most, midpoint = solparam.least_impedance, solparam.most_impedance, solparam.midpoint
    is_level, is_narrow = least == most, solparam.width <= TINY
    if is_known(is_level, True) or is_known(is_narrow, True):
        return (least + most) / 2

    power = int(solparam.power) if is_known(solparam.power) and solparam.power % 1 == 0 else solparam.power

    def curve(x: Scalar, length: Scalar) -> Scalar:
        return x**power * length ** (1 - power)

    x = jnp.minimum(jnp.abs(depth) * (1 / solparam.width), 1)
    fraction = jnp.where(x <= midpoint, curve(x, midpoint), 1 - curve(1 - x, 1 - midpoint))
    return least + (most - least) * where(is_level | is_narrow, 0.5, fraction)
