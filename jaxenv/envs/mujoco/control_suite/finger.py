"""dm_control's finger, which pushes a body on a hinge."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import check_fields, field, kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from .base import ControlState, ControlTask, Shapes

_SPIN_SPEED = 15.0
_SPIN_DAMPING = 0.03  # Of the hinge, in place of the model's.


class _Finger(ControlTask):
    # These two are static, so that they cannot be varied.
    friction_scale: float = field(default=1.0, static=True, kw_only=True)
    geom_friction: Any = field(default=None, static=True, kw_only=True)

    xml_file = built_in_model("dm_control/finger.xml")
    readings = ("sensors",)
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
        if self.geom_friction is not None:
            raise ValueError("The finger's friction is exact only as it is. Leave geom_friction out.")

    @property
    def _shapes(self) -> Shapes:
        return {"position": (4,), "velocity": (3,), "touch": (2,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        x, _, z = pose.site_xpos("tip") - pose.xpos("spinner")
        return [*pose.qpos[:2], x, z], pose.qvel, self._touches(state, "touchtop", "touchbottom")

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._random_joints, key), self.init_qvel


class Spin(_Finger):
    """Keep a hinged body spinning at 15 rad/s.

    Observation: The finger's angles with the position of the body's tip, `qvel`, and two touch sensors.
    Action: The torques of two joints.
    Reward: 1 while the body spins fast enough.
    """

    def __check_init__(self) -> None:
        given, own = self.dof_damping, self.model_info.joints[2].damping
        if given is not None and not isinstance(given, jax.core.Tracer) and abs(given[2] / own - 1) > 1e-6:
            raise ValueError(
                f"This task sets the hinge's damping to {_SPIN_DAMPING}. Leave dof_damping[2] at the model's {own}, "
                "and vary it with damping_scale."
            )

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return pose.qvel[2] <= -_SPIN_SPEED

    def staging(self, state: ControlState) -> Staging:
        return Staging(hide=["target", "tip"])

    def scale_factors(self) -> dict[str, Any]:
        of_hinge = _SPIN_DAMPING / self.model_info.joints[2].damping
        return super().scale_factors() | {"damping_scale": jnp.asarray(self.damping_scale) * np.array([1, 1, of_hinge])}

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if not self.model_info.joints[-1].damping:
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
        check_fields(self, positive=["target_radius"])

    @property
    def _shapes(self) -> Shapes:
        return super()._shapes | {"target_position": (2,), "dist_to_target": ()}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        x, _, z = state.target - pose.xpos("spinner")
        return *super()._parts(state, pose), [x, z], self._gap(state, pose)

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return self._gap(state, pose) <= 0

    def _gap(self, state: ControlState, pose: Kinematics) -> jax.Array:
        x, _, z = state.target - pose.site_xpos("tip")
        return ops.safe_sqrt(x * x + z * z) - self.target_radius

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        angle, (x, y, z) = ops.uniform(key, (), -math.pi, math.pi), self.model_info.joints[2].anchor
        reach = sum(self.model_info.geom("cap1").size)
        return jnp.array([x + reach * jnp.sin(angle), y, z + reach * jnp.cos(angle)])

    def staging(self, state: ControlState) -> Staging:
        return Staging(site_xpos={"target": state.target}, site_size={"target": (self.target_radius,)})
