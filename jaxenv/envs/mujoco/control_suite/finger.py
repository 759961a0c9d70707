"""dm_control's finger, which pushes a body on a hinge."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import kernel, ops
from jaxenv.core.arguments import check_positive
from jaxenv.core.struct import field
from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes, disc
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import Geom, Scales

_SPIN_SPEED = 15.0
_SPIN_DAMPING = 0.03  # Of the hinge, in place of the model's.


class _Finger(ControlTask):
    xml_file = BuiltIn("dm_control/finger.xml")
    readings = ("sensors",)
    camera_distance = 1.2
    _camera_center = (0.0, 0.0, 0.38)
    _control_timestep = 0.02
    _joints = dict.fromkeys(["proximal", "distal", "hinge"], "hinge")
    _sensors: ClassVar = {
        **{name: f"jointpos of {name}" for name in ("proximal", "distal")},
        **{f"{name}_velocity": f"jointvel of {name}" for name in _joints},
        **{name: f"framepos of {name}" for name in ("tip", "target", "spinner")},
    }

    def __check_init__(self) -> None:
        if np.any(np.asarray(self.friction_scale) != 1):
            raise ValueError("The finger's friction is exact only as it is. Leave friction_scale at 1.")

    def _fields_forced_static(self) -> Iterable[str]:
        return [*super()._fields_forced_static(), "friction_scale"]

    @property
    def _shapes(self) -> Shapes:
        return {"position": (4,), "velocity": (3,), "touch": (2,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        tip = scene.site_place("tip") - scene.body_place("spinner")
        return [*scene.qpos[:2], tip.x, tip.z], scene.qvel, scene.touches("touchtop", "touchbottom")

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._random_joints, key), self.init_qvel


class Spin(_Finger):
    """Keep a hinged body spinning at 15 rad/s.

    Observation: The finger's angles with the position of the body's tip, `qvel`, and two touch sensors.
    Action: The torques of two joints.
    Reward: 1 while the body spins fast enough.
    """

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return scene.qvel[2] <= -_SPIN_SPEED

    def _scales(self) -> Scales:
        scales = super()._scales()
        return scales._replace(damping=scales.damping * np.array([1, 1, _SPIN_DAMPING / self._model.joints[2].damping]))

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if not self._model.joints[-1].damping:
            yield f"some damping in its hinge, which the task then sets to {_SPIN_DAMPING}"


class Turn(_Finger):
    """Turn a hinged body until its tip is at a target.

    Observation: That of the spinning task, with the target's position and the tip's distance from it.
    Action: The torques of two joints.
    Reward: 1 while the tip is in the target.
    """

    target_radius: float = field(default=0.07, static=True)

    _has_target = True

    def __check_init__(self) -> None:
        check_positive("target_radius", self.target_radius)

    @property
    def _shapes(self) -> Shapes:
        return super()._shapes | {"target_position": (2,), "dist_to_target": ()}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        target = scene.target - scene.body_place("spinner")
        return *super()._parts(scene), [target.x, target.z], self._gap(scene)

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return self._gap(scene) <= 0

    def _gap(self, scene: Scene) -> Scalar:
        x, _, z = scene.target - scene.site_place("tip")
        return Vec3(x, z=z).length() - self.target_radius

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        angle, (x, y, z) = ops.uniform(key, (), -math.pi, math.pi), self._model.joints[2].anchor
        reach = sum(self._geom("cap1").size)
        return jnp.array([x + reach * jnp.sin(angle), y, z + reach * jnp.cos(angle)])

    def _markers(self) -> tuple[Geom, ...]:
        return (disc(self.target_radius, (0.0, 0.05, 0.0), upright=True),)
