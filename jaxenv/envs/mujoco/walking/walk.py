"""A legged robot follows a velocity command."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import TimeStep, check_fields, kernel
from jaxenv.mujoco import Marker, MujocoState, Staging, built_in_model
from jaxenv.ops import safe_sqrt, sin_cos, uniform
from jaxenv.spaces import Box, Dict

from .base import LeggedEnv, Motion

_CONTROL_STEP, _GRAVITY = 0.02, 9.81
_NOISE = {"velocity": 0.1, "spin": 0.2, "up": 0.05, "angles": 0.03, "speeds": 1.5}  # The largest errors.
_STOPS = 0.1  # The chance that a new command is to stand still.
_IS_ZERO = 0.2  # The chance that an entry of any other is zero.
_STILL = 0.25  # In m/s. A robot that is told to stand keeps stepping until it is this slow.
_LEAST_UP, _MOST_SAG = 0.5, 0.45  # The latter is a fraction of the standing height.
_VARIED = "mass", "friction", "damping", "gear"


class WalkState(NamedTuple):
    """The state of a `Walk` task.

    Attributes:
        physics: The robot.
        command: The forward speed, the speed to the left and the anticlockwise rate of turning that are asked for.
        clock: The gait's phase, from 0 to 1.
        action: The last action.
        delay: How late the actions take effect in this episode, in steps.
        scales: This episode's factors on the env's `mass_scale`, `friction_scale`, `damping_scale` and `gear_scale`.
        totals: The sums over the episode of each term of the reward, of the two errors, and of the steps.
    """

    physics: MujocoState
    command: jax.Array
    clock: jax.Array
    action: jax.Array
    delay: jax.Array
    scales: dict[str, jax.Array]
    totals: jax.Array


class Walk(LeggedEnv):
    """Any legged robot follows a velocity command, under pushes, noise, delays and random physics.

    Observation: `state` has what the robot can sense, with noise. `privileged_state` is for a critic.
    Action: For each joint of the legs, its servo's target from the standing pose, in units of `action_scale` radians.
    Reward: The sum of `reward_terms`, each times its field `<name>_weight` and the seconds in a step.
    End: The trunk tilts by 60 degrees, or sinks to 55% of its standing height.

    Attributes:
        standing_pose: The keyframe in which the robot stands. The default is "home", or else the first.
        feet: The names of the feet's geoms. The default is those that are lowest in that pose.
        roughness: The height of the ground's bumps in metres. With 0, it is a plane.
        physics: "mujoco" takes the steps in MuJoCo itself, for scoring.
        max_forward_speed: The largest command, forward or back, in m/s.
        max_sideways_speed: The same to either side.
        max_turning_rate: The same in rad/s.
        command_seconds: The mean time between commands.
        action_scale: The radians by which an action of 1 moves a servo's target.
        gait_frequency: The steps that each foot should take in a second. The default follows the robot's height.
        step_height: How high it should lift them, in metres. The default follows the robot's height.
        noise_scale: A factor on the noise in `state`.
        push_speed: The largest change of the trunk's velocity in a push, along x and along y, in m/s.
        push_seconds: The mean time between pushes.
        max_delay: The longest delay of the actions, in steps, up to 1.
        mass_spread: Each body's mass is off by up to this fraction, drawn for each episode.
        friction_spread: The same for the friction of all feet.
        damping_spread: The same for the damping of all joints.
        gear_spread: The same for each servo's strength.
    """

    max_episode_steps = 1000
    render_size = (320, 480)

    max_forward_speed: float = 1.0
    max_sideways_speed: float = 0.5
    max_turning_rate: float = 1.0
    command_seconds: float = 5.0
    action_scale: float = 0.75
    gait_frequency: float = None  # type: ignore[assignment]
    step_height: float = None  # type: ignore[assignment]

    noise_scale: float = 1.0
    push_speed: float = 0.5
    push_seconds: float = 5.0
    max_delay: float = 1.0
    mass_spread: float = 0.15
    friction_spread: float = 0.4
    damping_spread: float = 0.2
    gear_spread: float = 0.15

    velocity_weight: float = 8.0
    turning_weight: float = 3.0
    gait_weight: float = 5.0
    lift_weight: float = -12.0
    stride_weight: float = -15.0
    slip_weight: float = -0.5
    tilt_weight: float = -25.0
    sag_weight: float = -10.0
    bounce_weight: float = -1.0
    pose_weight: float = -4.0
    effort_weight: float = -1.0
    action_rate_weight: float = -0.5
    fall_weight: float = -150.0

    def __check_init__(self) -> None:
        spreads = [f"{name}_spread" for name in _VARIED]
        speeds = ["max_forward_speed", "max_sideways_speed", "max_turning_rate", "push_speed"]
        positive = ["command_seconds", "push_seconds", "action_scale", "gait_frequency", "step_height"]
        check_fields(
            self, positive=positive, not_negative=[*speeds, "noise_scale"], probability=[*spreads, "max_delay"]
        )

    def defaults_from_model(self, given: Collection[str]) -> dict[str, Any]:
        """A taller robot takes slower and higher steps, as a longer pendulum swings more slowly."""
        height = self.robot.height
        of_gait = {"gait_frequency": 0.5 * math.sqrt(_GRAVITY / height), "step_height": 0.11 * math.sqrt(height)}
        defaults: dict[str, Any] = {name: round(x, 2) for name, x in of_gait.items() if getattr(self, name) is None}
        if "frame_skip" not in given and type(self).frame_skip == 1:
            defaults["frame_skip"] = max(1, round(_CONTROL_STEP / self.model_info.timestep))
        return defaults

    @property
    def action_space(self) -> Box:
        return Box(-1, 1, (len(self.robot.legs),))

    @property
    def observation_space(self) -> Dict:
        size = 15 + 3 * len(self.robot.legs)
        sizes = {"state": size, "privileged_state": size + 3 + 3 * len(self.robot.feet)}
        return Dict({name: Box(-np.inf, np.inf, (size,)) for name, size in sizes.items()})

    @property
    def reward_weights(self) -> dict[str, Any]:
        """The weight of each term of the reward. Every field whose name ends in `_weight` is one."""
        names = [each.name for each in dataclasses.fields(self) if each.name.endswith("_weight")]
        return {name.removesuffix("_weight"): getattr(self, name) for name in names}

    def reward_terms(self, state: WalkState, motion: Motion, earlier_action: jax.Array) -> dict[str, jax.Array]:
        """The terms of the reward after a step, before their weights. Override this to change or add one."""
        velocity_error, turning_error = _errors(state, motion)
        lifts, strides = self._gait(state, motion)
        # Until a foot leaves the ground, its clearance says nothing of whether the servos are about to lift it.
        targets = jnp.asarray(self.robot.qpos).at[self.robot.qposadr].add(self.action_scale * state.action)
        aims = self.motion(targets, self.init_qvel).strides[:, 2]
        is_down = motion.clearances < 0.1 * self.step_height
        return {
            "velocity": jnp.exp(-velocity_error),
            "turning": jnp.exp(-turning_error),
            "gait": 1 - jnp.abs(motion.clearances - lifts).mean() / (self.step_height / 2),
            "lift": jnp.maximum(lifts - (aims - aims.min()), 0).mean() / self.step_height,
            "stride": (((motion.strides[:, :2] - strides) / self.robot.height) ** 2).sum(axis=1).mean(),
            "slip": (is_down * (motion.slips**2).sum(axis=1)).mean(),
            "tilt": (motion.up[:2] ** 2).sum(),
            "sag": (motion.sag / self.robot.height) ** 2,
            "bounce": motion.velocity[2] ** 2 + 0.1 * (motion.spin[:2] ** 2).sum(),
            "pose": (np.where(self.robot.pitching, 0.1, 1) * motion.angles**2).mean(),
            "effort": ((self.action_scale * state.action - motion.angles) ** 2).mean(),
            "action_rate": ((state.action - earlier_action) ** 2).mean(),
            "fall": self._has_fallen(motion),
        }

    def observe(self, state: WalkState) -> dict[str, jax.Array]:
        """The observation without noise."""
        return self._observed(state, self.motion(state.physics.qpos, state.physics.qvel), None)

    def mirrored(self, obs: dict[str, Any], action: Any) -> tuple[dict[str, jax.Array], jax.Array]:
        """An observation and an action with left and right swapped, for PPO's `mirror_symmetry`."""
        if (twins := self.robot.twins) is None:
            raise ValueError(
                "This robot's left and right legs are not mirror images in its standing pose. Train it with "
                "mirror_symmetry=False, which is --no-mirror-symmetry."
            )

        def of_joints(x: jax.Array) -> jax.Array:
            return twins.signs * x[twins.joints]

        def of_state(x: jax.Array) -> jax.Array:
            trunk, joints, command, clock = jnp.split(x, [9, len(x) - 6, len(x) - 2])
            trunk, command = trunk * np.array([1, -1, 1, -1, 1, -1, 1, -1, 1]), command * np.array([1, -1, -1, 1])
            return jnp.concatenate([trunk, *map(of_joints, jnp.split(joints, 3)), command, -clock])

        ends = np.cumsum([len(obs["state"]), 3, len(twins.feet)])
        exact, hidden, clearances, strides = jnp.split(jnp.asarray(obs["privileged_state"]), ends)
        strides = strides.reshape(-1, 2)[twins.feet] * np.array([[1, -1]])
        privileged = jnp.concatenate([of_state(exact), hidden, clearances[twins.feet], strides.ravel()])
        return {"state": of_state(jnp.asarray(obs["state"])), "privileged_state": privileged}, of_joints(action)

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> Any:
        """A start at these joint positions and velocities, with a command of zero, and with nothing random."""
        state = self._state_at(qpos, qvel)
        return state, self.observe(state)

    @kernel
    def reset(self, key: jax.Array) -> tuple[WalkState, dict[str, jax.Array]]:
        pose_key, command_key, physics_key, noise_key = jax.random.split(key, 4)
        state = self._state_at(*self._random_pose(pose_key))
        state = self._with_random_physics(physics_key, state)._replace(command=self._random_command(command_key))
        return state, self._observed(state, self.motion(state.physics.qpos, state.physics.qvel), noise_key)

    def step(self, key: jax.Array, state: WalkState, action: jax.Array) -> tuple[WalkState, TimeStep]:
        push_key, other_key = jax.random.split(key)
        action = jnp.clip(self.action_space.conform(action, "action"), -1, 1)
        delayed = action + state.delay * (state.action - action)  # Its mean over the step.
        varied = self.replace(**{name: getattr(self, name) * x for name, x in state.scales.items()})
        physics = varied.drive(self._pushed(push_key, state.physics), self.action_scale * delayed)
        clock = (state.clock + self.gait_frequency * self.dt) % 1
        return self._judged(other_key, state._replace(physics=physics, action=action, clock=clock), state.action)

    def staging(self, state: WalkState) -> Staging:
        """A ball above the trunk shows where the command leads in half a second."""
        qpos, height = state.physics.qpos, self.robot.height
        ahead = (self.trunk_axes(qpos)[:2, :2] * state.command[None, :2]).sum(axis=1) / 2
        place = qpos[:3] + jnp.append(ahead, 0.1 + 0.3 * height)
        return Staging([Marker("sphere", (0.02 + 0.03 * height,), place)])

    @kernel
    def _judged(self, key: jax.Array, state: WalkState, earlier_action: jax.Array) -> tuple[WalkState, TimeStep]:
        """The rest of a step, once the robot has moved."""
        command_key, noise_key = jax.random.split(key)
        motion = self.motion(state.physics.qpos, state.physics.qvel)
        rewards, has_fallen = self._weighted(self.reward_terms(state, motion, earlier_action)), self._has_fallen(motion)
        totals = state.totals + jnp.stack([*rewards.values(), *_errors(state, motion), 1])
        state = state._replace(totals=totals, command=self._next_command(command_key, state.command))
        return state, TimeStep(
            obs=self._observed(state, motion, noise_key),
            reward=sum(rewards.values()),
            terminated=has_fallen,
            info={**_info(rewards, totals), "fell": has_fallen},
        )

    def _state_at(self, qpos: ArrayLike, qvel: ArrayLike) -> WalkState:
        info, zero = self.model_info, jnp.zeros(())
        shapes = {"mass": len(info.bodies) - 1, "friction": (), "damping": (), "gear": info.nu}
        scales = {f"{name}_scale": jnp.ones(shape) for name, shape in shapes.items()}
        action, totals = jnp.zeros(len(self.robot.legs), jnp.float32), jnp.zeros(len(self.reward_weights) + 3)
        return WalkState(self.state_at(qpos, qvel), jnp.zeros(3), zero, action, zero, scales, totals)

    def _random_pose(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Near the standing pose, at any place on the bumps and with any heading."""
        robot = self.robot
        place, heading, velocity, angles = jnp.split(uniform(key, (5 + len(robot.legs),), -1, 1), [2, 3, 5])
        (sin, cos), (w, x, y, z) = sin_cos(heading[0] * math.pi / 2, is_small=True), robot.qpos[3:7]
        quaternion = cos * np.array([w, x, y, z]) + sin * np.array([-z, -y, x, w])
        qpos = jnp.concatenate([4 * place, robot.qpos[2:3], quaternion, robot.qpos[7:]])
        qvel = jnp.concatenate([self.push_speed / 2 * velocity, self.init_qvel[2:]])
        return self.on_the_ground(qpos.at[robot.qposadr].add(0.05 * angles)), qvel

    def _with_random_physics(self, key: jax.Array, state: WalkState) -> WalkState:
        timing_key, *keys = jax.random.split(key, 1 + len(_VARIED))
        scales = {}
        for name, own_key in zip(_VARIED, keys, strict=True):
            draws = uniform(own_key, state.scales[f"{name}_scale"].shape, -1, 1)
            scales[f"{name}_scale"] = 1 + getattr(self, f"{name}_spread") * draws
        clock, lateness = uniform(timing_key, (2,))
        return state._replace(scales=scales, clock=clock, delay=lateness * self.max_delay)

    def _random_command(self, key: jax.Array) -> jax.Array:
        sizes, chances = uniform(key, (2, 3))
        limits = jnp.stack([self.max_forward_speed, self.max_sideways_speed, self.max_turning_rate])
        return jnp.where(chances < _IS_ZERO, 0, limits * (2 * sizes - 1))

    def _next_command(self, key: jax.Array, command: jax.Array) -> jax.Array:
        time_key, command_key = jax.random.split(key)
        changes, stops = uniform(time_key, (2,)) < jnp.stack([self.dt / self.command_seconds, _STOPS])
        return jnp.where(changes, jnp.where(stops, 0, self._random_command(command_key)), command)

    def _pushed(self, key: jax.Array, physics: MujocoState) -> MujocoState:
        draws = uniform(key, (3,))
        push = jnp.where(draws[2] < self.dt / self.push_seconds, self.push_speed * (2 * draws[:2] - 1), 0)
        return physics._replace(qvel=physics.qvel.at[:2].add(push))

    def _gait(self, state: WalkState, motion: Motion) -> tuple[jax.Array, jax.Array]:
        """The clearances and the strides that the clock asks for. Each foot swings forward for half of a turn."""
        phases = np.array([foot.phase for foot in self.robot.feet])
        sin, cos = sin_cos(math.tau * (state.clock + phases), is_small=True)
        steps = _is_told_to_move(state) | ((motion.velocity[:2] ** 2).sum() > _STILL**2)
        x, y, _ = np.transpose([foot.place for foot in self.robot.feet])
        travel = state.command[None, :2] + state.command[2] * np.stack([-y, x], axis=1)  # Of the trunk above each foot.
        return steps * self.step_height * jnp.maximum(sin, 0), -cos[:, None] * travel / (4 * self.gait_frequency)

    def _has_fallen(self, motion: Motion) -> jax.Array:
        return (motion.up[2] < _LEAST_UP) | (motion.sag > _MOST_SAG * self.robot.height)

    def _weighted(self, terms: dict[str, jax.Array]) -> dict[str, jax.Array]:
        if unpaired := sorted(terms.keys() ^ self.reward_weights.keys()):
            raise ValueError(
                f"Each term needs an entry in reward_terms and a field `<name>_weight`, unlike {unpaired}."
            )
        return {name: weight * terms[name] * self.dt for name, weight in self.reward_weights.items()}

    def _observed(self, state: WalkState, motion: Motion, noise_key: jax.Array | None) -> dict[str, jax.Array]:
        sensed = exact = jnp.concatenate([getattr(motion, name) for name in _NOISE])
        if noise_key is not None:
            sizes = np.repeat(list(_NOISE.values()), [len(getattr(motion, name)) for name in _NOISE])
            sensed = exact + self.noise_scale * sizes * uniform(noise_key, sizes.shape, -1, 1)
        clock = jnp.stack(sin_cos(math.tau * state.clock, is_small=True))
        known = [state.action, state.command, _is_told_to_move(state)[None], clock]
        hidden = jnp.stack([motion.sag, state.scales["friction_scale"], state.delay])
        privileged = [exact, *known, hidden, motion.clearances, motion.strides[:, :2].ravel()]
        parts = {"state": [sensed, *known], "privileged_state": privileged}
        return {name: jnp.concatenate(arrays, dtype=jnp.float32) for name, arrays in parts.items()}


class Go1Walk(Walk):
    """Unitree's quadruped Go1 follows a velocity command."""

    xml_file = built_in_model("unitree/go1.xml")
    max_forward_speed = 1.5
    max_sideways_speed = 0.8
    max_turning_rate = 1.2
    step_height = 0.07
    velocity_weight = 10.0
    gait_weight = 4.0
    tilt_weight = -40.0
    fall_weight = -400.0


class G1Walk(Walk):
    """Unitree's humanoid G1 follows a velocity command, while servos hold its waist and arms."""

    xml_file = built_in_model("unitree/g1.xml")
    standing_pose = "knees_bent"


def _is_told_to_move(state: WalkState) -> jax.Array:
    return (state.command != 0).any()


def _errors(state: WalkState, motion: Motion) -> tuple[jax.Array, jax.Array]:
    """How far the velocity and the rate of turning are from the command."""
    return safe_sqrt(((motion.velocity[:2] - state.command[:2]) ** 2).sum()), jnp.abs(motion.spin[2] - state.command[2])


def _info(rewards: dict[str, jax.Array], totals: jax.Array) -> dict[str, jax.Array]:
    *returns, velocity_errors, turning_errors, steps = totals
    info = {f"reward_{name}": reward for name, reward in rewards.items()}
    info |= {f"return_{name}": total for name, total in zip(rewards, returns, strict=True)}
    return info | {"velocity_error": velocity_errors / steps, "turning_error": turning_errors / steps}
