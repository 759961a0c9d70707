"""Gymnasium's `-v4` tasks, each as its differences from `-v5`.

A `ClassVar` here turns a parameter that only `-v5` has into a constant, so that its keyword is refused.
"""
# mypy: disable-error-code="misc"

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .ant import Ant
from .base import sum_of_squares, unbounded, unfit_model
from .half_cheetah import HalfCheetah
from .hopper import Hopper
from .humanoid import Humanoid, HumanoidStandup
from .inverted_double_pendulum import InvertedDoublePendulum
from .inverted_pendulum import InvertedPendulum
from .locomotion import UprightLocomotion
from .pusher import Pusher
from .reacher import Reacher
from .swimmer import Swimmer
from .walker2d import Walker2d


class _NoResetInfo:
    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        return {}


class AntV4(_NoResetInfo, Ant):
    """Contact forces are observed and cost reward only with `use_contact_forces=True`. They then include the world's
    six zeros, and `info["reward_ctrl"]` is their cost. The step that ends an episode gets `healthy_reward` too.
    """

    use_contact_forces: bool = False

    forward_reward_weight: ClassVar[float] = 1.0
    main_body: ClassVar[str] = "torso"
    include_cfrc_ext_in_observation: ClassVar[bool] = False

    @property
    def observation_space(self) -> Box:
        return unbounded(super().observation_space.shape[0] + 6 * len(self.model_info.bodies) * self.use_contact_forces)

    def observe(self, state: MujocoState) -> jax.Array:
        forces = [self._contact_forces(state).ravel()] * self.use_contact_forces
        return jnp.concatenate([super().observe(state), *forces])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        forward, control, contact = (ts.info[f"reward_{term}"] for term in ("forward", "ctrl", "contact"))
        survive = ts.info["reward_survive"] + _last_bonus(ts, self.healthy_reward)
        info = {
            "reward_forward": forward,
            "reward_ctrl": contact if self.use_contact_forces else control,
            "reward_survive": survive,
            **_travel(state.xpos[self._main_body], ts.info),
        }
        reward = forward + survive + (control + contact if self.use_contact_forces else control)
        return state, ts.replace(reward=reward, info=info)


class HalfCheetahV4(_NoResetInfo, HalfCheetah):
    """Only `info` differs."""

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        rewards = {"reward_run": ts.info["reward_forward"], "reward_ctrl": ts.info["reward_ctrl"]}
        return state, ts.replace(info={"x_position": state.qpos[0], "x_velocity": ts.info["x_velocity"], **rewards})


class _UprightV4(_NoResetInfo, UprightLocomotion):
    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        info = {"x_position": state.qpos[0], "x_velocity": ts.info["x_velocity"]}
        return state, ts.replace(reward=ts.reward + _last_bonus(ts, self.healthy_reward), info=info)


class HopperV4(Hopper, _UprightV4):
    """The step that ends an episode gets `healthy_reward` too."""


class Walker2dV4(Walker2d, _UprightV4):
    """The right foot's friction is 0.9, and not 1.9. The step that ends an episode gets `healthy_reward` too."""

    xml_file = built_in_model("walker2d.xml")


class _HumanoidBodyV4(_NoResetInfo):
    """The readings are observed whole, with the rows of the world and of the free joint."""

    _first_body, _first_motor = 0, 0


class HumanoidV4(_HumanoidBodyV4, Humanoid):
    """The observation keeps 28 zeros: the world's `cinert`, `cvel` and `cfrc_ext`, and the free joint's
    `qfrc_actuator`. Contact forces cost nothing. The step that ends an episode gets `healthy_reward` too.
    """

    contact_cost_weight: ClassVar[float] = 0.0
    contact_cost_range: ClassVar[tuple[float, float]] = (-math.inf, 10.0)
    include_cinert_in_observation: ClassVar[bool] = True
    include_cvel_in_observation: ClassVar[bool] = True
    include_qfrc_actuator_in_observation: ClassVar[bool] = True
    include_cfrc_ext_in_observation: ClassVar[bool] = True

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        rewards = {
            "reward_linvel": ts.info["reward_forward"],
            "reward_quadctrl": ts.info["reward_ctrl"],
            "reward_alive": ts.info["reward_survive"] + _last_bonus(ts, self.healthy_reward),
        }
        return state, ts.replace(reward=sum(rewards.values()), info=rewards | _travel(state.subtree_com[0], ts.info))


class HumanoidStandupV4(_HumanoidBodyV4, HumanoidStandup):
    """The observation is that of `Humanoid-v4`."""

    ctrl_cost_weight: ClassVar[float] = 0.1
    reset_noise_scale: ClassVar[float] = 1e-2
    uph_cost_weight: ClassVar[float] = 1.0
    impact_cost_weight: ClassVar[float] = 0.5e-6
    impact_cost_range: ClassVar[tuple[float, float]] = (-math.inf, 10.0)
    exclude_current_positions_from_observation: ClassVar[bool] = True
    include_cinert_in_observation: ClassVar[bool] = True
    include_cvel_in_observation: ClassVar[bool] = True
    include_qfrc_actuator_in_observation: ClassVar[bool] = True
    include_cfrc_ext_in_observation: ClassVar[bool] = True


class InvertedDoublePendulumV4(InvertedDoublePendulum):
    """The observation ends in two zeros, the constraint forces on the hinges. Every step gets the bonus of 10."""

    healthy_reward: ClassVar[float] = 10.0
    reset_noise_scale: ClassVar[float] = 0.1

    free_camera: ClassVar = {"distance": 4.1225, "lookat": (0.0, 0.0, 0.1225)}

    def __check_init__(self) -> None:
        if any(joint.frictionloss for joint in self.model_info.joints):
            raise unfit_model("no frictionloss, whose forces it would not see")
        if self.dof_frictionloss is not None:
            raise ValueError("This task would not see the forces of friction. Leave dof_frictionloss out, or use -v5.")

    @property
    def _num_forces(self) -> int:
        return len(self.init_qvel)

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        return state, ts.replace(reward=ts.reward + _last_bonus(ts, 10.0), info={})


class InvertedPendulumV4(InvertedPendulum):
    """The step that ends an episode gets 1 too."""

    reset_noise_scale: ClassVar[float] = 0.01

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        return state, ts.replace(reward=jnp.ones_like(ts.reward), info={})


class PusherV4(Pusher):
    """The reward is for the distances before the step. The object is lighter, and has a hidden sphere. Its contacts
    have the softness and margins of MuJoCo 2, which Gymnasium requires for this id. MuJoCo 2 only approximates where
    they lie, so a step of a push can differ from its step.
    """

    reward_near_weight: ClassVar[float] = 0.5
    reward_dist_weight: ClassVar[float] = 1.0
    reward_control_weight: ClassVar[float] = 0.1

    xml_file = built_in_model("pusher_v4.xml")

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        rewards, state = self._rewards(state, action), self.simulate(state, action)
        info = {"reward_dist": rewards["reward_dist"], "reward_ctrl": -sum_of_squares(action)}
        return state, TimeStep(obs=self.observe(state), reward=sum(rewards.values()), terminated=False, info=info)


class ReacherV4(Reacher):
    """The reward is for the distance before the step. The observation ends in a zero, the distance in z."""

    reward_dist_weight: ClassVar[float] = 1.0
    reward_control_weight: ClassVar[float] = 1.0

    readings = ("xpos",)  # They lag behind `qpos`, and the next step's reward needs them as they were.

    @property
    def observation_space(self) -> Box:
        return unbounded(11)

    def observe(self, state: MujocoState) -> jax.Array:
        return self._observe(state, self._last_miss(state))

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        info, state = self._rewards(self._last_miss(state), action), self.simulate(state, action)
        return state, TimeStep(obs=self.observe(state), reward=sum(info.values()), terminated=False, info=info)

    def _last_miss(self, state: MujocoState) -> list[jax.Array]:
        return list(state.xpos[self.body_id("fingertip")] - state.xpos[self.body_id("target")])


class SwimmerV4(_NoResetInfo, Swimmer):
    """Only `info` differs."""

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        rewards = {"reward_fwd": ts.info["reward_forward"], "reward_ctrl": ts.info["reward_ctrl"]}
        return state, ts.replace(info=rewards | _travel(state.qpos, ts.info))


def _last_bonus(ts: TimeStep, healthy_reward: float) -> jax.Array:
    """What `-v5` withholds from the step that ends an episode."""
    return jnp.where(ts.terminated, jnp.asarray(healthy_reward, float), 0)


def _travel(position: jax.Array, info: Mapping[str, Any]) -> dict[str, jax.Array]:
    """The entries of `info` that the tasks which move over a plane share, from those of `-v5`."""
    x, y = position[0], position[1]
    speeds = {"x_velocity": info["x_velocity"], "y_velocity": info["y_velocity"]}
    place = {"x_position": x, "y_position": y, "distance_from_origin": jnp.hypot(x, y)}
    return {**place, **speeds, "forward_reward": info["reward_forward"]}
