"""dm_control's cartpole."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes
from .rewards import bell, gentleness


class Cartpole(ControlTask):
    """Push a cart so that its pole stands up. With `swing_up`, the pole begins hanging down.

    Observation: The cart's position with the cosine and sine of the pole's angle, and `qvel`.
    Action: The force on the cart.
    Reward: A product of how upright and calm the pole is, and how central the cart. A large action takes up to a fifth
        off. With `sparse`, it is 1 near the goal and otherwise 0.
    """

    swing_up: bool = False
    sparse: bool = False

    xml_file = built_in_model("dm_control/cartpole.xml")
    camera_distance = 5.0
    _camera_center = (0.0, 0.0, 1.0)
    _time_limit = 10.0
    _joints: ClassVar = {"slider": "slide", "hinge_1": "hinge"}

    @property
    def _shapes(self) -> Shapes:
        return {"position": (3,), "velocity": (2,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        pole = pose.xmat("pole_1")
        return [pose.qpos[0], pole[2, 2], pole[0, 2]], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        cart, cosine = pose.qpos[0], pose.xmat("pole_1")[2, 2]
        if self.sparse:
            return (jnp.abs(cart) <= 0.25) & (cosine >= 0.995)
        upright, centered, calm = ((1 + x) / 2 for x in (cosine, bell(cart / 2), bell(pose.qvel[1] / 5)))
        return upright * centered * calm * gentleness(controls[:1])

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if [body.name for body in self.model_info.bodies[2:]] != ["pole_1"]:  # dm_control takes each for a pole.
            yield "just two bodies, the cart and pole_1"

    @kernel
    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        normal_key, uniform_key = jax.random.split(key)
        noise, speeds = 0.01 * ops.normal_from(ops.uniform(normal_key, (2, 2), -1, 1))
        if self.swing_up:
            return noise + np.array([0, math.pi]), speeds
        return ops.uniform(uniform_key, (2,), -1, 1) * np.array([0.1, 0.034]), speeds
