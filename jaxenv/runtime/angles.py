"""Angles, and sines that use a CPU's vector units."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane

_LARGEST_FOR_POLYNOMIALS = 1e4


@jax.jit
def wrap_angle(angle: jax.Array) -> jax.Array:
    """The same direction, between -pi and pi."""
    angle = _within(2 * math.tau, angle * 1.0)  # Each turn that is taken off adds the rounding error of tau.
    return angle - math.tau * jnp.round(angle / math.tau)


@jax.jit
def made_small(angle: jax.Array) -> jax.Array:
    """The same direction, as an angle for which `sin_cos` is exact to rounding."""
    if jnp.result_type(angle) != jnp.float32:
        return angle
    small = functools.partial(_within, _LARGEST_FOR_POLYNOMIALS)
    return jax.lax.platform_dependent(angle, cpu=small, default=lambda angle: angle)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _within(bound: float, angle: jax.Array) -> jax.Array:
    """Wrap exactly any angle that is beyond the bound. A CPU skips that work unless some instance needs it."""

    def wrapped(x: jax.Array) -> jax.Array:
        return jnp.where(jnp.abs(x) > bound, jnp.arctan2(*_library_sin_cos(x)), x)

    def if_needed(x: jax.Array) -> jax.Array:
        return jax.lax.cond(any_lane(jnp.any(jnp.abs(x) > bound)), wrapped, lambda x: x, x)

    return jax.lax.platform_dependent(angle, cpu=if_needed, default=wrapped)


_within.defjvp(lambda bound, primals, tangents: (_within(bound, *primals), tangents[0]))


@jax.custom_jvp
@jax.jit
def sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sine and cosine, exact to rounding up to 10,000 radians.

    Up to a million, they err by less than the angle's own rounding.
    """
    if jnp.result_type(angle) != jnp.float32:
        return _library_sin_cos(angle)
    return jax.lax.platform_dependent(angle, cpu=_polynomial_sin_cos, default=_library_sin_cos)


@sin_cos.defjvp
def _sin_cos_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    sin, cos = sin_cos(*primals)
    return (sin, cos), (cos * tangents[0], -sin * tangents[0])


def _library_sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.sin(angle), jnp.cos(angle)


def _polynomial_sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA before 0.12 calls the C library for one element at a time; polynomials use the vector units.

    The split of pi/2 and the coefficients are those of Moshier's Cephes library.
    """
    quarter_turns = jnp.round(angle * (2 / math.pi))
    x = angle
    for part_of_half_pi in (1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8):
        x = x - quarter_turns * part_of_half_pi
    xx = x * x
    sin = x + x * xx * (-1.6666654611e-1 + xx * (8.3321608736e-3 + xx * -1.9515295891e-4))
    cos = 1 + xx * (-0.5 + xx * (4.166664568298827e-2 + xx * (-1.388731625493765e-3 + xx * 2.443315711809948e-5)))
    # The sum's lowest bits are those of the whole number. A conversion would also have to test its range.
    quadrant = jax.lax.bitcast_convert_type(quarter_turns + 1.5 * 2**23, jnp.int32)
    odd = quadrant & 1 == 1
    sin, cos = jnp.where(odd, cos, sin), jnp.where(odd, sin, cos)
    return jnp.where(quadrant & 2 == 2, -sin, sin), jnp.where((quadrant + 1) & 2 == 2, -cos, cos)
