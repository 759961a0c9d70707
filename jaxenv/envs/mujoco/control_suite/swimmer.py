"""dm_control's swimmer."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from . import needs
from .base import ControlState, ControlTask, Shapes
from .rewards import long_tail, short_of
from .vectors import in_axes, norm

_SHARE_OF_NEAR_TARGETS = 0.2


class Swimmer(ControlTask):
    """Wriggle a chain of links through a fluid, until its nose is at a target.

    Observation: The joints' angles, the vector from the nose to the target, and each link's velocity and spin in its
        own axes.
    Action: The torque of each joint.
    Reward: 1 in the target, fading slowly with the distance outside it.
    """

    xml_file = built_in_model("dm_control/swimmer6.xml")
    _has_target = True
    _control_timestep = 0.03

    @property
    def _shapes(self) -> Shapes:
        links = len(self.model_info.bodies) - 1
        return {"joints": (self.model_info.nq - 3,), "to_target": (2,), "body_velocities": (3 * links,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        twists = [pose.object_velocity(body, local=True) for body in range(1, len(self.model_info.bodies))]
        velocities = [x for _, _, spin, x_speed, y_speed, _ in twists for x in (x_speed, y_speed, spin)]
        return pose.qpos[3:], _from_nose(state, pose), velocities

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return long_tail(short_of(1, norm(_from_nose(state, pose)) / self._radius_of("target")) / 5)

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        yield from needs.of_sensors_on_links(self.model_info)

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        chance, x, y = ops.uniform(key, (3,))
        reach = jnp.where(chance < _SHARE_OF_NEAR_TARGETS, 0.3, 2.0)
        height = self.kinematics(self.init_qpos).geom_xpos("target")[2]
        return jnp.array([reach * (2 * x - 1), reach * (2 * y - 1), height])

    def staging(self, state: ControlState) -> Staging:
        """The light above the target moves with it."""
        heights = dict(zip(self.model_info.lights, self.model_info.array("light_pos")[:, 2], strict=True))
        light = {name: state.target.at[2].set(height) for name, height in heights.items() if name == "target_light"}
        return Staging(geom_xpos={"target": state.target}, light_xpos=light)


def _from_nose(state: ControlState, pose: Kinematics) -> jax.Array:
    """The x and y of the vector to the target, in the head's axes."""
    return in_axes(pose.xmat("head"), state.target - pose.geom_xpos("nose"))[:2]
