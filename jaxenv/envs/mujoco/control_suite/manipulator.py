"""dm_control's manipulator."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, built_in_model

from . import needs
from .arm import CLOSE, Arm, in_plane
from .base import ControlState, Shapes
from .rewards import bell, short_of
from .starts import first_accepted
from .vectors import norm

_SHARE_IN_HAND = _SHARE_IN_TARGET = 0.1


class Manipulator(Arm):
    """Bring a ball, or with `use_peg` a peg, to a target. With `insert`, the target is in a cup or a slot.

    Observation: The arm's angles and velocities, and five touch sensors. With `fully_observable`, also the poses of the
        hand, the object and the target, and the object's velocity.
    Action: The torques of four joints, and that of the grip.
    Reward: 1 within a centimetre of the target, fading quickly beyond. Holding the peg earns up to a third.
    """

    use_peg: bool = False
    insert: bool = False

    xml_file = built_in_model("dm_control/manipulator_bring_ball.xml")
    _target_form = "x, z and angle"

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        def draw(failures: jax.Array, last: Any) -> Any:
            return self._draw(jax.random.fold_in(key, failures), last[1] if last else jnp.zeros(self.model_info.nv))

        return self.reset_to(*first_accepted(draw, lambda x: self.has_contacts(x[0], **self._mocap_at(x[2]))))

    @property
    def _props(self) -> list[str]:
        return ["peg" if self.use_peg else "ball"]

    @property
    def _goals(self) -> list[str]:
        """The bodies that a reset moves: the target, and any receptacle."""
        return ["target_peg", "slot"][: 1 + self.insert] if self.use_peg else ["target_ball", "cup"][: 1 + self.insert]

    @property
    def _shapes_of_props(self) -> Shapes:
        return {"object_pos": (4,), "object_vel": (3,), "target_pos": (4,)}

    def _parts_of_props(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        velocity = pose.qvel[self._places(self._joints_of_props("xzy"))]
        return in_plane(pose, self._props[0]), velocity, in_plane(pose, self._goals[0])

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        def nearness(site: str, other: str) -> jax.Array:
            return bell(short_of(CLOSE, norm(pose.site_xpos(site) - pose.site_xpos(other))) / (2 * CLOSE))

        if not self.use_peg:
            return nearness("ball", "target_ball")
        grasping = (nearness("peg_grasp", "grasp") + nearness("peg_pinch", "pinch")) / 2
        bringing = (nearness("peg", "target_peg") + nearness("peg_tip", "target_peg_tip")) / 2
        return jnp.maximum(bringing, grasping / 3)

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if missing := list(needs.of_names("bodies", self.model_info.bodies, self._goals)):
            yield from missing
        elif not needs.are_all_mocap_bodies(self, self._goals):
            yield f'mocap="true" on {" and ".join(self._goals)}, and on no other body'

    def _mocap_at(self, target: Any) -> dict[str, Any]:
        (x, z, angle), at_rest = target, self.kinematics(self.init_qpos)
        places = [jnp.array([x, at_rest.xpos(body)[1], z]) for body in sorted(self._goals, key=self.mocap_id)]
        turn = jnp.array([jnp.cos(angle / 2), 0, jnp.sin(angle / 2), 0])
        return {"mocap_pos": jnp.stack(places), "mocap_quat": jnp.stack([turn] * len(places))}

    @jax.jit(inline=True)
    @kernel
    def _draw(self, key: jax.Array, qvel: jax.Array) -> tuple[jax.Array, jax.Array, Any]:
        """As in dm_control, an object in the hand or the target keeps the `qvel` of a draw that was rejected."""
        arm_key, other_key = jax.random.split(key)
        qpos, shares = self._random_arm(arm_key), ops.uniform(other_key, (8,))
        tilt = math.pi / 3 if self.insert else math.pi
        target = np.array([-0.4, 0.1, -tilt]) + shares[:3] * np.array([0.8, 0.3, 2 * tilt])
        anywhere = np.array([-0.5, 0, 0]) + shares[3:6] * np.array([1, 0.7, 2 * math.pi])
        pose = self.kinematics(qpos)
        (x, _, z), axes = pose.site_xpos("grasp"), pose.site_xmat("grasp")
        in_hand = jnp.array([x, z, math.pi - jnp.arctan2(axes[2, 0], axes[0, 0])])
        is_held, is_thrown = shares[6] < _SHARE_IN_HAND, shares[6] >= _SHARE_IN_HAND + _SHARE_IN_TARGET
        joints = self._places(self._joints_of_props("xzy"))
        qpos = qpos.at[joints].set(jnp.where(is_thrown, anywhere, jnp.where(is_held, in_hand, target)))
        return qpos, jnp.where(is_thrown, qvel.at[joints[0]].set(10 * shares[7] - 5), qvel), target
