"""dm_control's swimmer."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import kernel, ops
from jaxenv.envs.mujoco.control_suite import needs
from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes, disc
from jaxenv.envs.mujoco.control_suite.rewards import long_tail, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import Geom

_SHARE_OF_NEAR_TARGETS = 0.2


class Swimmer(ControlTask):
    """Wriggle a chain of links through a fluid, until its nose is at a target.

    Observation: The joints' angles, the vector from the nose to the target, and each link's velocity and spin in its
        own axes.
    Action: The torque of each joint.
    Reward: 1 in the target, fading slowly with the distance outside it.
    """

    xml_file = BuiltIn("dm_control/swimmer6.xml")
    camera_elevation = -60.0
    camera_distance = 3.0
    _has_target = True
    _control_timestep = 0.03

    @property
    def _shapes(self) -> Shapes:
        links = len(self._model.bodies) - 1
        return {"joints": (self._sizes[0] - 3,), "to_target": (2,), "body_velocities": (3 * links,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        velocities = []
        for i, body in enumerate(scene.model.bodies[1:], start=1):
            axes, twist = scene.axes(i, body.orientation), scene.twist(i, body.position)
            velocities += [axes.x.dot(twist.linear), axes.y.dot(twist.linear), axes.z.dot(twist.angular)]
        return scene.qpos[3:], _from_nose(scene), velocities

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return long_tail(short_of(1, Vec3(*_from_nose(scene)).length() / self._radius_of("target")) / 5)

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        yield from needs.of_sensors_on_links(self._model)

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        chance, x, y = ops.uniform(key, (3,))
        reach = jnp.where(chance < _SHARE_OF_NEAR_TARGETS, 0.3, 2.0)
        return jnp.array([reach * (2 * x - 1), reach * (2 * y - 1), self._geom("target").position[2]])

    def _markers(self) -> tuple[Geom, ...]:
        return (disc(self._radius_of("target"), (0.0, 0.0, -self._geom("target").position[2]), upright=False),)


def _from_nose(scene: Scene) -> list[Scalar]:
    """To the target, in the head's axes."""
    return list(scene.body_axes("head").undo(scene.target - scene.geom_place("nose")))[:2]
