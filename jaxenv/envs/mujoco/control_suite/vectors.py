"""Vectors in the axes of a model's parts."""

import jax
import jax.numpy as jnp

from jaxenv.mujoco import Kinematics
from jaxenv.ops import safe_sqrt


def norm(vector: jax.Array) -> jax.Array:
    return safe_sqrt(jnp.sum(vector * vector))


def normalized(vector: jax.Array) -> jax.Array:
    return vector * jax.lax.rsqrt(jnp.sum(vector * vector))


def in_axes(xmat: jax.Array, vector: jax.Array) -> jax.Array:
    """`vector @ xmat`, which as a matrix product would lose precision on some back ends."""
    return jnp.sum(vector[:, None] * xmat, axis=0)


def motion_at(pose: Kinematics, body: int, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The spin of a body and the velocity of one of its points, in the world's axes."""
    twist = pose.object_velocity(body)
    return twist[:3], twist[3:] + jnp.cross(twist[:3], point - pose.xpos(body))


def gyro_and_velocimeter(pose: Kinematics, body: int, site: str) -> list[jax.Array]:
    """What those sensors would read at a body's site. A step's own are of its last part, and not of its end."""
    return [in_axes(pose.site_xmat(site), x) for x in motion_at(pose, body, pose.site_xpos(site))]
