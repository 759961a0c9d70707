"""What a walking task finds out about its robot: how it stands, its feet, and the actuators of its legs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from jaxenv.envs.mujoco.model_info import id_of
from jaxenv.physics.mujoco.model import WORLD, Model, Numbers

_USUAL_KEYFRAMES = "home", "stand", "standing"
_INSIDE_A_LIMIT = 0.1  # In radians, for a hinge whose reference position is at a limit or beyond it.
_SOLE = 0.04  # How far a foot's geom may be above the lowest one, as a fraction of the trunk's height.
_MIRROR = np.array([1, -1, 1])
_LOPSIDED = 0.05  # How far twins may be from mirror images, in heights of the trunk plus radians.
_SAY_HOW = (
    "Each foot needs a sphere, capsule, cylinder or box that can collide, as in Menagerie's files for MJX. Add a "
    "keyframe 'home' in which the robot stands, or name another as standing_pose, or name the feet's geoms as feet."
)


class Foot(NamedTuple):
    geoms: tuple[int, ...]
    place: np.ndarray  # Of its geoms' mean centre in the standing pose, from the trunk.
    phase: float  # In turns of the gait's clock.


class Twins(NamedTuple):
    """What becomes of a robot's legs in a mirror between its left and its right."""

    joints: np.ndarray  # For each actuated joint of the legs, the place of its twin among them.
    signs: np.ndarray  # -1 if that turns the other way.
    feet: np.ndarray


class Robot(NamedTuple):
    """The robot faces along the world's x axis in its standing pose."""

    qpos: np.ndarray  # It stands above the origin, and its lowest foot is at a height of zero.
    feet: tuple[Foot, ...]
    legs: np.ndarray  # The actuators between the trunk and a foot.
    joint_names: tuple[str, ...]  # Of their joints.
    qposadr: np.ndarray
    dofadr: np.ndarray
    pitching: np.ndarray  # Whether each of those joints swings forward and back.
    twins: Twins | None  # None if its two sides differ.

    @property
    def height(self) -> float:
        return float(self.qpos[2])

    @property
    def standing_angles(self) -> np.ndarray:
        """Those of the legs' joints, from which an action is measured."""
        return np.asarray(self.qpos[self.qposadr])

    @property
    def axes(self) -> np.ndarray:
        """The trunk's orientation in the standing pose."""
        return np.asarray(rotation(self.qpos[3:7]).as_matrix())


def rotation(quaternion: Numbers | np.ndarray) -> Rotation:
    return Rotation.from_quat(quaternion, scalar_first=True)


def depth(kind: str, size: Numbers, up: Any) -> Any:
    """How far a geom reaches below its centre. `up` is the world's z axis in the geom's own axes."""
    if kind == "box":
        return sum(half * abs(x) for half, x in zip(size, up, strict=True))
    if kind == "cylinder":  # The tiny term keeps the gradient of an upright one finite.
        return size[0] * (up[0] ** 2 + up[1] ** 2 + 1e-30) ** 0.5 + size[1] * abs(up[2])
    return size[0] + size[1] * abs(up[2]) if kind == "capsule" else size[0]


def find_robot(model: Model, standing_pose: str | None, feet: Sequence[str] | None) -> Robot:
    """`model` is what `on_a_floor` gives."""
    pose = _Pose(model, _standing_qpos(model, standing_pose))
    geoms = _lowest_geoms(pose) if feet is None else _named_geoms(model, feet)
    groups = _by_leg(model, geoms)
    _check_stance(pose, groups)
    qpos = np.array([0, 0, pose.qpos[2] - min(map(pose.lowest_point, geoms)), *pose.qpos[3:]])
    places = np.array([np.mean(list(map(pose.center, group)), axis=0) - pose.qpos[:3] for group in groups])
    in_legs = {joint for geom in geoms for joint in _path(model, model.link_of_geom(geom))}
    legs = {i: actuator.joint or 0 for i, actuator in enumerate(model.actuators) if actuator.joint in in_legs}
    if not legs:
        raise ValueError("This robot has no actuator between its trunk and its feet. Give its legs servos or motors.")
    return Robot(
        qpos=qpos,
        feet=tuple(map(Foot, groups, places, _phases(places))),
        legs=np.array(list(legs)),
        joint_names=tuple(model.joints[joint].name for joint in legs.values()),
        qposadr=np.array([model.position_ranges()[joint].start for joint in legs.values()]),
        dofadr=np.array([model.speed_ranges()[joint].start for joint in legs.values()]),
        pitching=np.array([abs(pose.axis(joint)[1]) > 0.8 for joint in legs.values()]),
        twins=_twins(pose, list(legs.values()), places, qpos[2]),
    )


class _Pose:
    """Forward kinematics in NumPy, since making an env must not start JAX."""

    def __init__(self, model: Model, qpos: np.ndarray) -> None:
        self.model, self.qpos = model, qpos
        self._moves = {WORLD: (Rotation.identity(), np.zeros(3))}  # Of each link, from the reference pose.
        for i, (joint, positions) in enumerate(zip(model.joints, model.position_ranges(), strict=True)):
            own, turn, shift = qpos[positions], Rotation.identity(), np.zeros(3)
            if joint.kind == "free":
                turn, shift = rotation(own[3:]) * rotation(joint.reference[3:]).inv(), own[:3] - joint.anchor
            elif joint.kind == "ball":
                body = rotation(model.bodies[joint.body].orientation)
                turn = body * rotation(own) * body.inv()
            elif joint.kind == "hinge":
                turn = Rotation.from_rotvec((own - joint.reference) * joint.axis)
            else:
                shift = (own - joint.reference) * joint.axis
            before = model.joint_before(i)
            origin = self._place(before, shift + joint.anchor - turn.apply(joint.anchor))
            self._moves[i] = self._moves[before][0] * turn, origin

    def axis(self, joint: int) -> np.ndarray:
        return np.asarray(self._moves[joint][0].apply(self.model.joints[joint].axis))

    def anchor(self, joint: int) -> np.ndarray:
        return self._place(joint, self.model.joints[joint].anchor)

    def center(self, geom: int) -> np.ndarray:
        return self._place(self.model.link_of_geom(geom), self.model.geoms[geom].position)

    def lowest_point(self, geom: int) -> float:
        own = self.model.geoms[geom]
        axes = self._moves[self.model.link_of_geom(geom)][0] * rotation(own.orientation)
        return float(self.center(geom)[2] - depth(own.kind, own.size, axes.as_matrix()[2]))

    def center_of_mass(self) -> np.ndarray:
        links = {i: self.model.joint_that_carries(i) for i in range(len(self.model.bodies))}
        bodies = [(link, self.model.bodies[i]) for i, link in links.items() if link != WORLD]
        centers = [self._place(link, body.center) for link, body in bodies]
        return np.asarray(np.average(centers, axis=0, weights=[body.mass for _, body in bodies]))

    def _place(self, link: int, point: Any) -> np.ndarray:
        turn, origin = self._moves[link]
        return np.asarray(origin + turn.apply(point))


def _standing_qpos(model: Model, name: str | None) -> np.ndarray:
    names = [keyframe.name for keyframe in model.keyframes]
    name = name or next((each for each in (*_USUAL_KEYFRAMES, *names) if each in names), None)
    if name is not None:
        return np.array(model.keyframes[id_of("keyframe", name, model.keyframes)].qpos)
    qpos = np.concatenate([joint.reference for joint in model.joints])
    for joint, positions in zip(model.joints, model.position_ranges(), strict=True):
        if joint.kind == "hinge" and joint.span and not joint.span[0] < joint.reference[0] < joint.span[1]:
            inside = min(_INSIDE_A_LIMIT, (joint.span[1] - joint.span[0]) / 2)
            qpos[positions] = np.clip(qpos[positions], joint.span[0] + inside, joint.span[1] - inside)
    return qpos


def _lowest_geoms(pose: _Pose) -> list[int]:
    heights = {pair.second: pose.lowest_point(pair.second) for pair in pose.model.pairs}
    ground = min(heights.values(), default=0.0)
    return [geom for geom, height in heights.items() if height <= ground + _SOLE * abs(pose.qpos[2] - ground)]


def _named_geoms(model: Model, names: Sequence[str]) -> list[int]:
    geoms = sorted({id_of("geom", name, model.geoms) for name in names})
    if others := [model.geoms[geom].name for geom in geoms if geom not in {pair.second for pair in model.pairs}]:
        raise ValueError(f"feet must name spheres, capsules, cylinders or boxes that can collide, but has {others}.")
    return geoms


def _path(model: Model, joint: int) -> list[int]:
    """The joints from the trunk's to this one."""
    return [] if joint == WORLD else [*_path(model, model.joint_before(joint)), joint]


def _by_leg(model: Model, geoms: Sequence[int]) -> list[tuple[int, ...]]:
    """The geoms of each foot. A toe belongs to the foot that carries it."""
    links = [model.link_of_geom(geom) for geom in geoms]
    feet = [next(joint for joint in _path(model, link) if joint in links) for link in links]
    return [tuple(geom for geom, own in zip(geoms, feet, strict=True) if own == foot) for foot in dict.fromkeys(feet)]


def _check_stance(pose: _Pose, feet: Sequence[tuple[int, ...]]) -> None:
    geoms = [geom for foot in feet for geom in foot]
    found = f"it rests on the geoms {[pose.model.geoms[geom].name or geom for geom in geoms]}"
    if len(feet) < 2:
        raise ValueError(f"This robot does not stand on two feet or more: {found}. {_SAY_HOW}")
    offsets = np.array(list(map(pose.center, geoms))) - pose.center_of_mass()
    reaches = np.array([[sum(pose.model.geoms[geom].size)] for geom in geoms])
    is_between = ((offsets - reaches).min(axis=0) < 0) & ((offsets + reaches).max(axis=0) > 0)
    if not is_between[:2].all() or offsets[:, 2].max() > 0:
        raise ValueError(f"This robot's centre of mass is not above its feet: {found}. {_SAY_HOW}")


def _phases(places: np.ndarray) -> list[float]:
    """Neighbours step in turn, along each side and across. So two feet walk, four trot, and six make tripods."""
    is_left = places[:, 1] > places[:, 1].mean()
    ahead = [np.sum((is_left == side) & (places[:, 0] > x)) for x, side in zip(places[:, 0], is_left, strict=True)]
    return [float((count + side) % 2 / 2) for count, side in zip(ahead, is_left, strict=True)]


def _twins(pose: _Pose, joints: Sequence[int], places: np.ndarray, height: float) -> Twins | None:
    anchors, axes = np.array(list(map(pose.anchor, joints))) - pose.qpos[:3], np.array(list(map(pose.axis, joints)))
    cosines = (-_MIRROR * axes) @ axes.T  # A mirror also reverses the sense of a turn.
    of_joints = _distances(_MIRROR * anchors, anchors) / height + np.arccos(np.minimum(np.abs(cosines), 1))
    of_feet = _distances(_MIRROR * places, places) / height
    twins, feet, phases = of_joints.argmin(axis=1), of_feet.argmin(axis=1), np.array(_phases(places))
    are_pairs = all((x[x] == np.arange(len(x))).all() for x in (twins, feet)) and (phases[feet] != phases).all()
    if not are_pairs or max(of_joints.min(axis=1).max(), of_feet.min(axis=1).max()) > _LOPSIDED:
        return None
    return Twins(twins, np.sign(cosines[np.arange(len(joints)), twins]).astype(np.float32), feet)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(first[:, None] - second[None], axis=2))
