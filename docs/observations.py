"""What each entry of a built-in env's observation is, for the tables that `write_pages.py` writes."""

from collections.abc import Iterator
from typing import NamedTuple

import jaxenv
from jaxenv.mujoco import MujocoEnv
from jaxenv.spaces import Dict, Space, Tuple
from jaxenv.walking import Walk


class Part(NamedTuple):
    """Neighbouring entries along an array's last axis."""

    meaning: str
    unit: str = ""
    size: int = 1


Layout = list[Part] | dict[str, list[Part]]

# The keywords that choose each kind of an Atari game's observation, its axes, and its meaning.
ATARI = [
    ({}, "row, column, channel", "The screen, in red, green and blue"),
    ({"obs_type": "grayscale"}, "row, column", "The screen, in grey"),
    ({"obs_type": "ram"}, "address", "The console's RAM, with 0 for the address `0x80`"),
    ({"preprocess": True}, "picture, row, column", "The last four shrunk screens in grey, newest last"),
    ({"preprocess": True, "grayscale": False}, "picture, row, column, channel", "The same, in red, green and blue"),
]
_TAXI = [
    ["`obs // 100`", "Row of the taxi, from the top", ""],
    ["`obs // 20 % 5`", "Column of the taxi, from the left", ""],
    [
        "`obs // 4 % 5`",
        "The passenger's stand: 0 for red, 1 for green, 2 for yellow, 3 for blue, or 4 for the taxi",
        "",
    ],
    ["`obs % 4`", "The stand of the destination", ""],
]


def observation_rows(env: jaxenv.Env) -> list[list[str]]:
    """The index, meaning and unit of each part."""
    space, task = env.observation_space, type(env).__name__
    if task == "Taxi":
        return _TAXI
    families = {"gymnasium": _gymnasium, "control_suite": _control_suite, "walking": _walking, "manipulation": _lifting}
    layout = families.get(type(env).__module__.split(".")[-2], _without_a_model)(task, env)
    if layout is None:
        raise ValueError(f"Describe the observation of {task} in docs/observations.py.")
    if not isinstance(space, Dict):
        return list(_rows(task, "obs", layout, space))
    if set(layout) != (keys := {key for key, _ in space.items()}):
        raise ValueError(f"docs/observations.py gives {task} the keys {sorted(layout)}, but it has {sorted(keys)}.")
    return [row for key, part in space.items() for row in _rows(task, f'obs["{key}"]', layout[key], part)]


def _rows(task: str, array: str, parts: list[Part], space: Space) -> Iterator[list[str]]:
    *leading, length = (len(space),) if isinstance(space, Tuple) else space.shape or (1,)
    start = 0
    for meaning, unit, size in parts:
        index = ":, " * len(leading) + (f"{start}" if size == 1 else f"{start}:{start + size}")
        yield [f"`{array}`" if size == length else f"`{array}[{index}]`", meaning, unit]
        start += size
    if start != length:
        raise ValueError(f"docs/observations.py describes {start} entries of {task}'s {array}, but it has {length}.")


def _without_a_model(task: str, env: jaxenv.Env) -> Layout | None:
    match task:
        case "Acrobot":
            return [
                Part("Cosine and sine of the upper link's angle, anticlockwise from hanging down", size=2),
                Part("Cosine and sine of the lower link's angle from the upper one", size=2),
                Part("Angular velocity of the upper link", "rad/s"),
                Part("Angular velocity of the elbow", "rad/s"),
            ]
        case "CartPole":
            return [
                Part("Position of the cart, to the right", "m"),
                Part("Velocity of the cart", "m/s"),
                Part("Angle of the pole, clockwise from upright", "rad"),
                Part("Angular velocity of the pole", "rad/s"),
            ]
        case "MountainCar" | "MountainCarContinuous":
            return [Part("Position of the car, to the right"), Part("Velocity of the car, in distance a step")]
        case "Pendulum":
            return [
                Part("Cosine and sine of the angle, anticlockwise from upright", size=2),
                Part("Angular velocity", "rad/s"),
            ]
        case "Blackjack":
            return [
                Part("The player's total"),
                Part("The dealer's shown card, from 1 for an ace to 10"),
                Part("1 if the player has an ace that counts as 11"),
            ]
        case "CliffWalking" | "FrozenLake":
            return [Part("The walker's cell, counted row by row from the top left")]
        case "BipedalWalker":
            return [
                Part("Angle of the hull, anticlockwise", "rad"),
                Part("Angular velocity of the hull", "25 rad/s"),
                Part("Forward velocity of the hull", "8.33 m/s"),
                Part("Upward velocity of the hull", "12.5 m/s"),
                *_leg("first"),
                *_leg("second"),
                Part("Lidar distances, at most 1, from straight down and then forwards by 0.15 rad", "5.33 m", 10),
            ]
        case "LunarLander":
            return [
                Part("Position to the right of the pad's middle", "10 m"),
                Part("Height of the hull's origin, from 0.6 m above the pad", "6.67 m"),
                Part("Velocity to the right", "5 m/s"),
                Part("Upward velocity", "7.5 m/s"),
                Part("Angle, anticlockwise from upright", "rad"),
                Part("Angular velocity", "2.5 rad/s"),
                Part("1 if the right leg touches the ground"),
                Part("1 if the left leg touches the ground"),
            ]
        case "Driving":
            return {
                "car": [
                    Part("Speed", "m/s"),
                    Part("Distance from the nearest centre line", "m"),
                    Part("Cosine and sine of that lane's direction, anticlockwise from the car's", size=2),
                ],
                "segments": [
                    Part("Start of each lane segment, nearest first: ahead of the car and to its left", "m", 2),
                    Part("End of that segment", "m", 2),
                ],
                "segment_mask": [Part("1 for a segment, 0 for a row of padding", size=16)],
                "vehicles": [
                    Part("Centre of each vehicle, nearest first: ahead of the car and to its left", "m", 2),
                    Part("Cosine and sine of its heading, anticlockwise from the car's", size=2),
                    Part("Its speed", "m/s"),
                ],
                "vehicle_mask": [Part("1 for a vehicle, 0 for a row of padding", size=env.num_observed)],
            }
        case "Paddle" if env.pixels:
            rows, columns = env.observation_space.shape[1:]
            return [
                Part(f"For each player, a grey picture of {rows} by {columns} with itself on the left", size=columns)
            ]
        case "Paddle":
            return [
                Part("Height of each player's own paddle, from the court's middle", "half courts"),
                Part("Height of the other paddle", "half courts"),
                Part("x and y of the ball, mirrored so that the player is on the left", "half courts", 2),
                Part("Velocity of the ball, mirrored likewise", "0.12 half courts a step", 2),
                Part("The player's own score, and the other's", "`points_to_win`", 2),
            ]
        case "SimpleSpread":
            return [
                Part("x and y of each agent's own velocity", size=2),
                Part("x and y of its position", size=2),
                Part("x and y from it to each landmark in turn", size=2 * env.N),
                Part("x and y from it to each other agent in turn", size=2 * (env.N - 1)),
                Part("The others' messages, always 0", size=2 * (env.N - 1)),
            ]
    return None


def _leg(which: str) -> list[Part]:
    return [
        Part(f"Angle of the {which} hip", "rad"),
        Part(f"Angular velocity of the {which} hip", "4 rad/s"),
        Part(f"Angle of the {which} knee, plus 1", "rad"),
        Part(f"Angular velocity of the {which} knee", "6 rad/s"),
        Part(f"1 if the {which} shin touches the ground"),
    ]


def _gymnasium(task: str, env: MujocoEnv) -> Layout | None:
    qpos, qvel = _of_each_joint(env, _QPOS), _of_each_joint(env, _QVEL)
    match task:
        case "Ant":
            return qpos[1:] + qvel + _clipped(1, _of_each_body(env, "`cfrc_ext`", "N m, N", 6))
        case "AntV4" | "HalfCheetah" | "HalfCheetahV4":
            return qpos[1:] + qvel
        case "Hopper" | "HopperV4" | "Walker2d" | "Walker2dV4":
            return qpos[1:] + _clipped(10, qvel)
        case "Humanoid" | "HumanoidStandup":
            return [*qpos[1:], *qvel, *(part for readings in _humanoid_readings(env) for part in readings)]
        case "HumanoidV4" | "HumanoidStandupV4":
            cinert, cvel, torques, cfrc_ext = _humanoid_readings(env)
            return [
                *qpos[1:],
                *qvel,
                *(Part("Zeros, for the world's `cinert`", size=10), *cinert),
                *(Part("Zeros, for the world's `cvel`", size=6), *cvel),
                *(Part("Zeros, for the motor torques on the free joint", size=6), *torques),
                *(Part("Zeros, for the world's `cfrc_ext`", size=6), *cfrc_ext),
            ]
        case "InvertedDoublePendulum":
            return [
                qpos[0],
                Part("Sines of the angles of `hinge` (lower pole) and `hinge2` (upper pole)", size=2),
                Part("Cosines of the same", size=2),
                *_clipped(10, [*qvel, Part("Force of the track's ends on the cart", "N")]),
            ]
        case "InvertedDoublePendulumV4":
            zeros = Part("Zeros, for the constraint forces on the hinges", size=2)
            return [*_gymnasium("InvertedDoublePendulum", env), zeros]
        case "InvertedPendulum" | "InvertedPendulumV4":
            return qpos + qvel
        case "Pusher" | "PusherV4":
            places = "the arm's tips", "the cylinder", "the goal"
            return qpos[:7] + qvel[:7] + [Part(f"x, y and z of {place}", "m", 3) for place in places]
        case "Reacher":
            return [
                Part("Cosines of the angles of `joint0` (shoulder) and `joint1` (elbow)", size=2),
                Part("Sines of the same", size=2),
                Part("x and y of the target", "m", 2),
                *qvel[:2],
                Part("x and y from the target to the tip", "m", 2),
            ]
        case "ReacherV4":
            return [*_gymnasium("Reacher", env), Part("Zero, for z from the target to the tip")]
        case "Swimmer" | "SwimmerV4":
            return qpos[2:] + qvel
    return None


def _humanoid_readings(env: MujocoEnv) -> list[list[Part]]:
    return [
        _of_each_body(env, "`cinert`", "kg m², kg m, kg", 10),
        _of_each_body(env, "`cvel`", "rad/s, m/s", 6),
        [Part(f"Motor torque on `{joint.name}`", "N m") for joint in env.model_info.joints[1:]],
        _of_each_body(env, "`cfrc_ext`", "N m, N", 6),
    ]


def _walking(task: str, env: Walk) -> Layout:
    info, joints = env.model_info, env.robot.joint_names
    feet = [info.bodies[info.geoms[foot.geoms[0]].bodyid].name for foot in env.robot.feet]
    state = [
        Part("Velocity of the trunk, in its own axes", "m/s", 3),
        Part("Angular velocity of the trunk, in its own axes", "rad/s", 3),
        Part("The upward direction, in the trunk's axes", size=3),
        *(Part(f"Angle of `{name}`, from the standing pose", "rad") for name in joints),
        Part("Angular velocities of the same joints", "rad/s", len(joints)),
        Part("The last action, with an entry for each of those joints", size=len(joints)),
        Part("The command: forward, to the left, and anticlockwise", "m/s, m/s, rad/s", 3),
        Part("0 if the whole command is zero, and else 1"),
        Part("Sine and cosine of the gait's clock", size=2),
    ]
    privileged = [
        Part('`obs["state"]` without its noise', size=sum(part.size for part in state)),
        Part("Drop of the trunk from its standing height", "m"),
        Part("The episode's factor on friction"),
        Part("The episode's delay of the actions", "steps"),
        *(Part(f"Height of the foot on `{name}` above the ground", "m") for name in feet),
        *(Part(f"x and y of the foot on `{name}`, from its standing place", "m", 2) for name in feet),
    ]
    return {"state": state, "privileged_state": privileged}


def _lifting(task: str, env: MujocoEnv) -> Layout:
    return [
        *_of_each_joint(env, _QPOS)[:7],
        *_of_each_joint(env, _QVEL)[:8],
        Part("Velocity of the cube, in the world's axes", "m/s", 3),
        Part("Angular velocity of the cube, in its own axes", "rad/s", 3),
        Part("x, y and z of the gripper, between the fingertips", "m", 3),
        Part("Distance between the fingers", "8 cm"),
        Part("Vector from the gripper to the cube", "m", 3),
        Part("Vector from the cube to the goal", "m", 3),
        Part("Cosine and sine of four times the cube's yaw from the hand's, shrunk if the cube is tilted", size=2),
        Part("1 if both fingers are on the cube"),
        Part("The last action", size=5),
    ]


def _control_suite(task: str, env: MujocoEnv) -> Layout | None:
    qpos, qvel = _of_each_joint(env, _QPOS), _of_each_joint(env, _QVEL)
    pole = Part("Cosine and sine of the pole's angle from upright", size=2)
    match task:
        case "Acrobot":
            sines = Part("Sines of the upper and the lower link's angles from upright", size=2)
            return {"orientations": [sines, Part("Cosines of the same", size=2)], "velocity": qvel}
        case "BallInCup" | "LQR" | "PointMass" | "PointMassHard":
            return {"position": qpos, "velocity": qvel}
        case "Cartpole":
            poles = _of_each_body(env, "Cosine and sine of the angle from upright", "", 2)[1:]
            return {"position": [qpos[0], *poles], "velocity": qvel}
        case "Cheetah":
            return {"position": qpos[1:], "velocity": qvel}
        case "Spin":
            tip = Part("x and z from the body's hinge to its tip", "m", 2)
            return {"position": [*qpos[:2], tip], "velocity": qvel, "touch": _touches("touchtop", "touchbottom")}
        case "Turn":
            return _control_suite("Spin", env) | {
                "target_position": [Part("x and z from the body's hinge to the target", "m", 2)],
                "dist_to_target": [Part("Distance from the tip to the target's edge, negative inside", "m")],
            }
        case "Upright":
            return {"joint_angles": qpos[3:], "upright": [Part("Cosine of the torso's tilt")], "velocity": qvel}
        case "Swim":
            target = Part("Vector from the mouth to the target, in the mouth's axes", "m", 3)
            return _control_suite("Upright", env) | {"target": [target]}
        case "Hopper":
            return {"position": qpos[1:], "velocity": qvel, "touch": _touches("touch_toe", "touch_heel")}
        case "Humanoid" if env.pure_state:
            return {"position": qpos, "velocity": qvel}
        case "HumanoidCMU":
            hinges = {"joint_angles": [_hinges(env, "Angles", "rad")]}
            root = [Part(x.meaning.replace("torso", "pelvis"), x.unit, x.size) for x in qvel[:2]]
            return _control_suite("Humanoid", env) | hinges | {"velocity": [*root, _hinges(env, "Velocities", "rad/s")]}
        case "Humanoid":
            limbs = "left hand", "left foot", "right hand", "right foot"
            return {
                "joint_angles": qpos[3:],
                "head_height": [Part("Height of the head", "m")],
                "extremities": [Part(f"Vector from the torso to the {x}, in the torso's axes", "m", 3) for x in limbs],
                "torso_vertical": [Part("The upward direction, in the torso's axes", size=3)],
                "com_velocity": [Part("Velocity of the centre of mass, in the world's axes", "m/s", 3)],
                "velocity": qvel,
            }
        case "Pendulum":
            return {"orientation": [pole], "velocity": qvel}
        case "Reacher":
            to_target = Part("x and y from the tip to the target", "m", 2)
            return {"position": qpos, "to_target": [to_target], "velocity": qvel}
        case "Swimmer":
            return {
                "joints": qpos[3:],
                "to_target": [Part("x and y from the nose to the target, in the head's axes", "m", 2)],
                "body_velocities": _of_each_body(env, "Local x and y velocity, and spin,", "m/s, rad/s", 3),
            }
        case "Walker":
            pitches = _of_each_body(env, "Cosine and sine of the pitch", "", 2)
            return {"orientations": pitches, "height": [Part("Height of the torso", "m")], "velocity": qvel}
    return _arm(task, env) or _quadruped(task, env) or _dog(task, env)


def _arm(task: str, env: MujocoEnv) -> Layout | None:
    joints = "the root, shoulder, elbow, wrist, finger, fingertip, thumb and thumbtip"
    pose = "x and z of {}, and the w and y of its quaternion"
    arm = {
        "arm_pos": [Part(f"A row for each of {joints}, with the sine and cosine of its angle", size=2)],
        "arm_vel": [Part("Angular velocities of the same joints", "rad/s", 8)],
        "touch": [Part("log(1 + newtons) at the palm, the finger, the thumb, and their two tips", size=5)],
        "hand_pos": [Part(pose.format("the hand"), "m", 4)],
    }
    match task:
        case "Manipulator":
            return arm | {
                "object_pos": [Part(pose.format("the object"), "m", 4)],
                "object_vel": [Part("Its velocity along x and z, and its spin", "m/s, rad/s", 3)],
                "target_pos": [Part(pose.format("the target"), "m", 4)],
            }
        case "Stacker":
            velocity = "Velocity of box {} along x, its spin, and its velocity along z"
            return arm | {
                "box_pos": [Part(pose.format("each box"), "m", 4)],
                "box_vel": [Part(velocity.format(i), "m/s, rad/s", 3) for i in range(env.n_boxes)],
                "target_pos": [Part("x and z of the target", "m", 2)],
            }
    return None


def _quadruped(task: str, env: MujocoEnv) -> Layout | None:
    toes = "the front left, front right, back right and back left toe"
    walking = {
        "egocentric_state": [
            _hinges(env, "Angles", "rad"),
            _hinges(env, "Velocities", "rad/s"),
            Part("The filtered target of each servo", "rad", env.model_info.na),
        ],
        "torso_velocity": [Part("Velocity of the torso, in its own axes", "m/s", 3)],
        "torso_upright": [Part("Cosine of the torso's tilt")],
        "imu": [Part("The torso's accelerometer", "m/s²", 3), Part("Its gyro", "rad/s", 3)],
        "force_torque": [Part(f"arcsinh of the force at {toes}", size=12), Part("The same of the torques", size=12)],
    }
    match task:
        case "Quadruped":
            return walking
        case "QuadrupedEscape":
            return walking | {
                "origin": [Part("Vector from the torso to the bowl's middle, in the torso's axes", "m", 3)],
                "rangefinder": [Part("tanh of the metres along 4 rows of 5 rays, or 1 for a miss", size=20)],
            }
        case "QuadrupedFetch":
            return walking | {
                "ball_state": [
                    Part("Vector from the torso to the ball, in the torso's axes", "m", 3),
                    Part("The ball's velocity less the torso's, in those axes", "m/s", 3),
                    Part("The ball's spin in its own axes, turned likewise", "rad/s", 3),
                ],
                "target_position": [Part("Vector from the torso to the target, in the torso's axes", "m", 3)],
            }
    return None


def _dog(task: str, env: MujocoEnv) -> Layout | None:
    standing = {
        "joint_angles": [_hinges(env, "Angles", "rad")],
        "joint_velocites": [_hinges(env, "Velocities", "rad/s")],
        "torso_pelvis_height": [Part("Heights of the torso and the pelvis", "m", 2)],
        "z_projection": [Part("The upward direction, in the axes of the skull, the torso and the pelvis", size=9)],
        "torso_com_velocity": [Part("Velocity of the centre of mass, in the torso's axes", "m/s", 3)],
        "inertial_sensors": [Part("The head's accelerometer, velocimeter and gyro", "m/s², m/s, rad/s", 9)],
        "foot_forces": [Part("Force in the left and the right hind foot, and then in the forefeet", "N", 12)],
        "touch_sensors": [Part("Touch of the left and the right forepaw, and then of the hind paws", "N", 4)],
        "actuator_state": [Part("The filtered input of each motor", size=env.model_info.na)],
    }
    ball = "Place and velocity of the ball relative to the head, in the head's axes"
    fetching = {
        "ball_state": [Part(ball, "m, m/s", 6)],
        "target_position": [Part("Vector from the head to the target, in the head's axes", "m", 3)],
    }
    return {"Dog": standing, "DogFetch": standing | fetching}.get(task)


def _hinges(env: MujocoEnv, quantity: str, unit: str) -> Part:
    """One row for them all, for a model that has many."""
    count = sum(joint.type == "hinge" for joint in env.model_info.joints)
    return Part(f"{quantity} of the hinges, in the order of the table of bodies", unit, count)


# The parts that a joint of each type has in `qpos` and in `qvel`. The free joints that the tables show carry a torso.
_QPOS = {
    "slide": [Part("Position of `{}`", "m")],
    "hinge": [Part("Angle of `{}`", "rad")],
    "free": [
        Part("x and y of the torso", "m", 2),
        Part("Height of the torso", "m"),
        Part("Orientation of the torso, as a quaternion with w first", size=4),
    ],
}
_QVEL = {
    "slide": [Part("Velocity of `{}`", "m/s")],
    "hinge": [Part("Angular velocity of `{}`", "rad/s")],
    "free": [
        Part("Velocity of the torso, in the world's axes", "m/s", 3),
        Part("Angular velocity of the torso, in its own axes", "rad/s", 3),
    ],
}


def _of_each_joint(env: MujocoEnv, parts: dict[str, list[Part]]) -> list[Part]:
    joints = env.model_info.joints
    return [part._replace(meaning=part.meaning.format(joint.name)) for joint in joints for part in parts[joint.type]]


def _of_each_body(env: MujocoEnv, quantity: str, unit: str, size: int) -> list[Part]:
    bodies = env.model_info.bodies
    names = (f"`{body.name}`" if body.name else f"the child of `{bodies[body.parentid].name}`" for body in bodies[1:])
    return [Part(f"{quantity} of {name}", unit, size) for name in names]


def _clipped(bound: int, parts: list[Part]) -> list[Part]:
    return [part._replace(meaning=f"{part.meaning}, clipped to ±{bound}") for part in parts]


def _touches(*sensors: str) -> list[Part]:
    return [Part(f"log(1 + newtons) at the sensor `{name}`") for name in sensors]
