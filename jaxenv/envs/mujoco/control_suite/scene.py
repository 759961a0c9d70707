"""What a task of the suite looks at."""

from typing import Any

import jax.numpy as jnp

from jaxenv.envs.mujoco.base import number_of
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.mujoco.model import Geom, Model, Scales
from jaxenv.physics.mujoco.pose import Pose


class Scene(Pose):
    """A pose whose parts go by name, with the episode's target and what the touch sensors felt."""

    def __init__(self, model: Model, scales: Scales, state: Any) -> None:
        super().__init__(model, scales, jnp.unstack(state.physics.qpos), jnp.unstack(state.physics.qvel))
        self.target = Vec3() if state.target is None else Vec3(*jnp.unstack(state.target))
        self._sensors = state.physics.sensors

    def body_place(self, name: str) -> Vec3:
        return self.place(i := self._body(name), self.model.bodies[i].position)

    def body_center(self, name: str) -> Vec3:
        return self.place(i := self._body(name), self.model.bodies[i].center)

    def body_axes(self, name: str) -> Axes:
        return self.axes(i := self._body(name), self.model.bodies[i].orientation)

    def center_velocity(self, name: str) -> Vec3:
        """Of a body with all that it carries."""
        return self.subtree_velocity(self._body(name))

    def site_place(self, name: str) -> Vec3:
        site = self.model.sites[number_of("site", name, self.model.sites)]
        return self.place(site.body, site.position)

    def geom(self, name: str) -> Geom:
        return self.model.geoms[number_of("geom", name, self.model.geoms)]

    def geom_place(self, name: str) -> Vec3:
        return self.place(self.geom(name).body, self.geom(name).position)

    def touches(self, *names: str) -> list[Scalar]:
        return [jnp.log1p(self._sensors[name][0]) for name in names]

    def _body(self, name: str) -> int:
        return number_of("body", name, self.model.bodies)
