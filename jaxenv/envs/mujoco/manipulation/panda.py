"""The Panda's inverse kinematics, for a hand that points down.

With its third and fifth joints at zero, the arm lies in an upright plane, where its two long links make a triangle.
"""

import math

import jax
import jax.numpy as jnp

from jaxenv.ops import safe_sqrt

_SHOULDER_HEIGHT = 0.333
_UPPER_ARM, _FOREARM = (0.0825, 0.316), (-0.0825, 0.384)  # How far each leads forward and up, with all joints at zero.
_WRIST_TO_GRIPPER = 0.088, -0.207  # The same from the sixth joint to the site between the fingertips.
_HAND_TURN = math.pi / 4  # The seventh joint's angle at which the hand's x axis lies in the arm's plane.


def arm_angles(place: jax.Array, yaw: jax.Array) -> jax.Array:
    """The seven angles that put the gripper at this place, with the hand's x axis at this angle from the world's."""
    x, y, z = place
    forward, up = jnp.sqrt(x**2 + y**2) - _WRIST_TO_GRIPPER[0], z - _WRIST_TO_GRIPPER[1] - _SHOULDER_HEIGHT
    upper, lower = math.hypot(*_UPPER_ARM), math.hypot(*_FOREARM)
    cos = jnp.clip((forward**2 + up**2 - upper**2 - lower**2) / (2 * upper * lower), -1, 1)
    sin = safe_sqrt(1 - cos**2)  # Of the bend between the two links.
    shoulder = jnp.arctan2(forward, up) - jnp.arctan2(lower * sin, upper + lower * cos) - math.atan2(*_UPPER_ARM)
    elbow = math.atan2(*_FOREARM) - math.atan2(*_UPPER_ARM) - jnp.arctan2(sin, cos)
    base = jnp.arctan2(y, x)
    return jnp.stack([base, shoulder, 0, elbow, 0, shoulder - elbow, base - yaw + _HAND_TURN])
