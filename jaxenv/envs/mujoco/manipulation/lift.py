"""A Franka Panda picks up a cube, and holds it at a goal in the air."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import TimeStep, check_fields, kernel
from jaxenv.mujoco import Kinematics, MujocoState
from jaxenv.ops import safe_sqrt, sin_cos, uniform
from jaxenv.spaces import Box

from .base import PandaEnv
from .panda import arm_angles

_JOINTS = ["hinge"] * 7 + ["slide", "slide", "free"]
_WORKSPACE = (0.3, -0.3, 0.01), (0.65, 0.3, 0.4)  # The lowest and the highest place that the gripper is sent to.
_MOST_YAW = 1.2  # The last joint then stays within its range, all over the workspace.
_CUBES = (0.4, -0.2), (0.6, 0.2)
_GOALS = (0.4, -0.2, 0.1), (0.6, 0.2, 0.3)
_STARTS = (0.4, -0.2, 0.15), (0.6, 0.2, 0.3)  # Of the gripper.
_SUNK = 2e-6  # How deep the cube starts in the table. At zero, rounding would decide whether it touches.
_OPEN = 0.04  # Each finger's travel.
_TOUCH = 0.003  # A pad whose middle is this near the cube is on it.
_AROUND = 0.02  # A gripper this near the cube's centre has the cube between its fingers.
_LIFTED = 0.06  # Raising the cube pays up to here, which is below every goal.


class LiftState(NamedTuple):
    """The state of `PandaLift`.

    Attributes:
        physics: The robot and the cube. Its `mocap_pos` is the goal.
        action: The last action.
        returns: The sum over the episode of each term of the reward.
    """

    physics: MujocoState
    action: jax.Array
    returns: jax.Array


class Grip(NamedTuple):
    """Where the gripper, the cube and the goal are. Vectors are in the world's axes.

    Attributes:
        place: The point between the fingertips.
        opening: The fingers' distance, from 0 when closed to 1 when open.
        to_cube: From that point to the cube's centre.
        to_goal: From the cube's centre to the goal.
        alignment: The cosine and sine of four times the cube's yaw from the hand's, as a cube looks the same after a
            quarter turn. They shrink if the cube is tilted.
        is_held: Whether both fingers' pads are on the cube.
    """

    place: jax.Array
    opening: jax.Array
    to_cube: jax.Array
    to_goal: jax.Array
    alignment: jax.Array
    is_held: jax.Array


class PandaLift(PandaEnv):
    """A Franka Panda picks up a cube, and holds it at a goal in the air.

    Observation: The robot's joints, the cube's velocity, all of `Grip`, and the last action.
    Action: The gripper's step along x, y and z, its turn about z, and its opening.
    Reward: The sum of `reward_terms`, each times its field `<name>_weight`.
    End: Only the time limit.

    Attributes:
        physics: "mujoco" takes the steps in MuJoCo itself, for scoring.
        max_step: How far from the gripper an action of 1 puts its target along an axis, in metres.
        max_turn: The same for its yaw, in radians.
        tolerance: A held cube whose centre is this near the goal is a success, in metres.
    """

    max_episode_steps = 80
    frame_skip = 10
    render_size = (320, 480)
    free_camera: ClassVar = {"azimuth": 140.0, "elevation": -20.0, "distance": 1.35, "lookat": (0.33, 0.0, 0.3)}
    action_space = Box(-1, 1, (5,))
    observation_space = Box(-np.inf, np.inf, (39,))

    max_step: float = 0.04
    max_turn: float = 0.15
    tolerance: float = 0.025

    reach_weight: float = 1.0
    open_weight: float = 0.25
    align_weight: float = 0.25
    grasp_weight: float = 0.5
    lift_weight: float = 2.0
    carry_weight: float = 4.0
    success_weight: float = 0.5
    action_rate_weight: float = -0.1

    def __check_init__(self) -> None:
        check_fields(self, positive=["max_step", "max_turn", "tolerance"])
        if [joint.type for joint in self.model_info.joints] != _JOINTS or self.model_info.nu != 8:
            raise ValueError(
                "PandaLift needs a Panda's nine joints and eight servos, and then a cube's free joint. Edit a copy of "
                "jaxenv/envs/mujoco/models/franka/panda_lift.xml."
            )

    @property
    def reward_weights(self) -> dict[str, Any]:
        """The weight of each term of the reward. Every field whose name ends in `_weight` is one."""
        names = [each.name for each in dataclasses.fields(self) if each.name.endswith("_weight")]
        return {name.removesuffix("_weight"): getattr(self, name) for name in names}

    def reward_terms(self, state: LiftState, grip: Grip, earlier_action: jax.Array) -> dict[str, jax.Array]:
        """The terms of the reward after a step, before their weights. Override this to change or add one."""
        height = grip.place[2] + grip.to_cube[2] - self.model_info.geom("cube").size[2]
        return {
            "reach": _nearness(grip.to_cube, 0.05),
            "open": jnp.where(grip.is_held | (_length(grip.to_cube) < _AROUND), 1, grip.opening),
            "align": (1 + grip.alignment[0]) / 2,
            "grasp": grip.is_held,
            "lift": grip.is_held * jnp.clip(height / _LIFTED, 0, 1),
            "carry": grip.is_held * _nearness(grip.to_goal, 0.1),
            "success": self._is_success(grip),
            "action_rate": ((state.action - earlier_action) ** 2).mean(),
        }

    def grip(self, physics: MujocoState) -> Grip:
        """Where the gripper, the cube and the goal are in this state."""
        pose = self.kinematics(physics.qpos)
        place, cube = pose.site_xpos("gripper"), pose.xpos("cube")
        gaps = jnp.stack([self._gap(pose, f"{side}_finger_pad") for side in ("left", "right")])
        return Grip(
            place=place,
            opening=physics.qpos[7:9].mean() / _OPEN,
            to_cube=cube - place,
            to_goal=physics.mocap_pos[self.mocap_id("goal")] - cube,
            alignment=_alignment(pose.xmat("hand"), pose.xmat("cube")),
            is_held=gaps.max() < _TOUCH,
        )

    def controls(self, qpos: jax.Array, action: jax.Array) -> jax.Array:
        """The eight servos' targets for an action in this pose. They keep the hand pointing down."""
        pose = self.kinematics(qpos)
        x, y, _ = pose.xmat("hand")[:, 0]
        place = jnp.clip(pose.site_xpos("gripper") + self.max_step * action[:3], *np.array(_WORKSPACE))
        yaw = jnp.clip(jnp.arctan2(y, x) + self.max_turn * action[3], -_MOST_YAW, _MOST_YAW)
        return jnp.append(arm_angles(place, yaw), _OPEN * (1 + action[4]) / 2)

    def observe(self, state: LiftState) -> jax.Array:
        return _observed(state, self.grip(state.physics))

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike, goal: ArrayLike | None = None) -> Any:
        """A start at these joint positions and velocities. Without `goal`, that is where the model has it."""
        physics = self.state_at(qpos, qvel, mocap_pos=None if goal is None else jnp.asarray(goal)[None])
        state = LiftState(physics, jnp.zeros(5, jnp.float32), jnp.zeros(len(self.reward_weights)))
        return state, self.observe(state)

    @kernel
    def reset(self, key: jax.Array) -> Any:
        start, cube, goal, (yaw, cube_yaw) = jnp.split(uniform(key, (10,)), [3, 5, 8])
        arm = arm_angles(_within(_STARTS, start), yaw - 0.5)
        sin, cos = sin_cos(math.pi * cube_yaw, is_small=True)
        resting = jnp.stack([self.model_info.geom("cube").size[2] - _SUNK, cos, 0, 0, sin])
        qpos = jnp.concatenate([arm, np.full(2, _OPEN), _within(_CUBES, cube), resting])
        return self.reset_to(qpos, self.init_qvel, _within(_GOALS, goal))

    def step(self, key: jax.Array, state: LiftState, action: jax.Array) -> tuple[LiftState, TimeStep]:
        action = jnp.clip(self.action_space.conform(action, "action"), -1, 1)
        physics = self.drive(state.physics, kernel(self.controls)(state.physics.qpos, action))
        return self._judged(state._replace(physics=physics, action=action), state.action)

    @kernel
    def _judged(self, state: LiftState, earlier_action: jax.Array) -> tuple[LiftState, TimeStep]:
        """The rest of a step, once the robot has moved."""
        grip = self.grip(state.physics)
        rewards = self._weighted(self.reward_terms(state, grip, earlier_action))
        state = state._replace(returns=state.returns + jnp.stack(list(rewards.values())))
        info = {f"reward_{name}": reward for name, reward in rewards.items()}
        info |= {f"return_{name}": total for name, total in zip(rewards, state.returns, strict=True)}
        info |= {"goal_distance": _length(grip.to_goal), "is_held": grip.is_held, "success": self._is_success(grip)}
        return state, TimeStep(obs=_observed(state, grip), reward=sum(rewards.values()), terminated=False, info=info)

    def _gap(self, pose: Kinematics, pad: str) -> jax.Array:
        """How far the middle of a pad's inner face is outside the cube."""
        face = pose.geom_xpos(pad) - self.model_info.geom(pad).size[1] * pose.geom_xmat(pad)[:, 1]
        in_cube = ((face - pose.xpos("cube"))[:, None] * pose.xmat("cube")).sum(axis=0)
        return (jnp.abs(in_cube) - np.array(self.model_info.geom("cube").size)).max()

    def _is_success(self, grip: Grip) -> jax.Array:
        return grip.is_held & (_length(grip.to_goal) < self.tolerance)

    def _weighted(self, terms: dict[str, jax.Array]) -> dict[str, jax.Array]:
        if unpaired := sorted(terms.keys() ^ self.reward_weights.keys()):
            raise ValueError(
                f"Each term needs an entry in reward_terms and a field `<name>_weight`, unlike {unpaired}."
            )
        return {name: weight * jnp.asarray(terms[name], float) for name, weight in self.reward_weights.items()}


def _observed(state: LiftState, grip: Grip) -> jax.Array:
    parts = [state.physics.qpos[:7], state.physics.qvel[:8], state.physics.qvel[9:], *grip, state.action]
    return jnp.concatenate([jnp.ravel(part).astype(jnp.float32) for part in parts])


def _alignment(hand: jax.Array, cube: jax.Array) -> jax.Array:
    """Half of the sum of (x + iy)^4 over the cube's axes, in the hand's frame. It is the same whichever face is up."""
    x, y = (hand[:, :2, None] * cube[:, None]).sum(axis=0)
    real, imaginary = x**2 - y**2, -2 * x * y  # The hand's z axis points down.
    return jnp.stack([(real**2 - imaginary**2).sum() / 2, (real * imaginary).sum()])


def _within(bounds: tuple[tuple[float, ...], ...], fractions: jax.Array) -> jax.Array:
    low, high = np.array(bounds)
    return jnp.asarray(low + (high - low) * fractions, float)


def _length(vector: jax.Array) -> jax.Array:
    return safe_sqrt((vector**2).sum())


def _nearness(vector: jax.Array, scale: float) -> jax.Array:
    """It has a sharp peak of 1 for precision, is a half at `scale`, and still slopes far away."""
    return 1 / (1 + _length(vector) / scale)
