"""dm_control's stacker."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import field, kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from .arm import CLOSE, Arm, in_plane
from .base import ControlState, Shapes
from .rewards import bell, short_of
from .vectors import norm

_HAND_AWAY = 0.1  # In metres.


class Stacker(Arm):
    """Leave a box at a target, which may be so high that the box must lie on others.

    Observation: The arm's angles and velocities, and five touch sensors. With `fully_observable`, also the poses of the
        hand and the boxes, the boxes' velocities, and the target's position.
    Action: The torques of four joints, and that of the grip.
    Reward: How near the nearest box is to the target, as long as the hand is 10 cm away from it.
    """

    n_boxes: int = field(default=2, static=True)

    xml_file = built_in_model("dm_control/stacker_stack_2.xml")

    @property
    def _props(self) -> list[str]:
        if not isinstance(self.n_boxes, numbers.Integral) or self.n_boxes < 1:
            raise ValueError(f"n_boxes must be an int of at least 1, but got {self.n_boxes!r}.")
        return [f"box{i}" for i in range(self.n_boxes)]

    @property
    def _shapes_of_props(self) -> Shapes:
        return {"box_pos": (self.n_boxes, 4), "box_vel": (3 * self.n_boxes,), "target_pos": (2,)}

    def _parts_of_props(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        velocities = pose.qvel[self._places(self._joints_of_props("xyz"))]
        return [in_plane(pose, box) for box in self._props], velocities, state.target[::2]

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        target = state.target + (pose.site_xpos("target") - pose.xpos("target"))
        hand, *boxes = (norm(pose.site_xpos(site) - target) for site in ("grasp", *self._props))
        arrived = bell(jnp.min(jnp.array(boxes)) / (2 * self._radius_of("target")))
        return arrived * bell(short_of(hand, _HAND_AWAY) / CLOSE)

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if self.model_info.geom("target").can_collide:
            yield 'contype="0" and conaffinity="0" on its target'

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._with_boxes_anywhere, key), self.init_qvel

    @jax.jit(inline=True)
    @kernel
    def _with_boxes_anywhere(self, key: jax.Array) -> jax.Array:
        arm_key, box_key = jax.random.split(key)
        boxes = np.array([[0.1, 0, 0]]) + ops.uniform(box_key, (self.n_boxes, 3)) * np.array([[0.2, 0.7, 2 * math.pi]])
        return self._random_arm(arm_key).at[self._places(self._joints_of_props("xzy"))].set(boxes.ravel())

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        place_key, level_key = jax.random.split(key)
        height = (2 * ops.integers(level_key, (), self.n_boxes) + 1) * self._radius_of("target")
        depth = self.kinematics(self.init_qpos).xpos("target")[1]
        return jnp.array([ops.uniform(place_key, (), -0.37, 0.37), depth, height])

    def staging(self, state: ControlState) -> Staging:
        at_rest = self.kinematics(self.init_qpos)
        shift = state.target - at_rest.xpos("target")
        return Staging(
            geom_xpos={"target": at_rest.geom_xpos("target") + shift},
            site_xpos={"target": at_rest.site_xpos("target") + shift},
        )
