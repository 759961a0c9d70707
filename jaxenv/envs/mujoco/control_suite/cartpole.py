"""dm_control's cartpole."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, built_in_model

from . import needs
from .base import ControlState, ControlTask, Shapes
from .rewards import bell, gentleness


class Cartpole(ControlTask):
    """Push a cart so that its pole, or its chain of poles, stands up. With `swing_up`, they begin hanging down.

    Observation: The cart's position with the cosine and sine of each pole's angle, and `qvel`.
    Action: The force on the cart.
    Reward: A product of how upright and calm the poles are, and how central the cart. A large action takes up to a
        fifth off. With `sparse`, it is 1 near the goal and otherwise 0.
    """

    swing_up: bool = False
    sparse: bool = False

    xml_file = built_in_model("dm_control/cartpole.xml")
    _time_limit = 10.0

    @property
    def _shapes(self) -> Shapes:
        return {"position": (1 + 2 * len(self._poles),), "velocity": (1 + len(self._poles),)}

    @property
    def _poles(self) -> range:
        """dm_control takes each body after the cart for one."""
        return range(2, len(self.model_info.bodies))

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        directions = [x for pole in map(pose.xmat, self._poles) for x in (pole[2, 2], pole[0, 2])]
        return [pose.qpos[0], *directions], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        cart, cosines = pose.qpos[0], jnp.array([pose.xmat(pole)[2, 2] for pole in self._poles])
        if self.sparse:
            return (jnp.abs(cart) <= 0.25) & jnp.all(cosines >= 0.995)
        factors = jnp.mean(cosines), bell(cart / 2), jnp.min(bell(pose.qvel[1:] / 5))
        upright, centered, calm = ((1 + x) / 2 for x in factors)
        return upright * centered * calm * gentleness(controls[:1])

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        hinges = [f"hinge_{i + 1}" for i in range(max(len(self._poles), 1))]
        yield from needs.of_joints(self.model_info, {"slider": "slide"} | dict.fromkeys(hinges, "hinge"))

    @kernel
    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        (normal_key, uniform_key), others = jax.random.split(key), len(self._poles) - 1
        noise, speeds = 0.01 * ops.normal_from(ops.uniform(normal_key, (2, 2 + others), -1, 1))
        if self.swing_up:
            return noise * np.array([1, 1] + [10] * others) + np.array([0, math.pi] + [0] * others), speeds
        return ops.uniform(uniform_key, (2 + others,), -1, 1) * np.array([0.1, 0.034] + [0.034] * others), speeds
