"""The kernel that places all that one picture shows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.physics.kernel import as_floats, physics_kernel
from jaxenv.physics.math.scalars import TINY, Scalar, is_known, plus, times
from jaxenv.physics.math.space import Axes, Quaternion, Vec3, X, Z
from jaxenv.physics.mujoco.inputs import Mocap
from jaxenv.physics.mujoco.integration import displaced
from jaxenv.physics.mujoco.model import Model, Numbers
from jaxenv.physics.mujoco.model.visuals import Mount
from jaxenv.physics.mujoco.parameters import Scales, Values
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.rays.scene import is_static
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.physics.mujoco.visualization.cords import Drawn, pieces_of

FREE = "free"  # The mode of a camera that is placed from what it looks at: a given point, or its body's subtree.
_NEVER_TURNING = "track", "trackcom", FREE


class Part(NamedTuple):
    """A shape, a light or a camera, in its body's frame."""

    mount: Mount
    pos: Numbers
    turn: Numbers  # A quaternion, or a light's direction.
    moved: int | None = None  # The row of `places` that says where in the world it is.


class Rig(NamedTuple):
    """What stays the same from frame to frame. It has no colours, meshes or textures."""

    shapes: tuple[Part, ...]
    tendons: tuple[Drawn, ...]
    lights: tuple[Part, ...]
    camera: Part


class Inputs(NamedTuple):
    """A field that is None is as the model or the rig has it."""

    qpos: Any
    mocap: Mocap | None
    mass_scale: Any
    values: Values
    lagging_qvel: Any = None  # With it, the pose is that before a step of Euler's method which ended at this speed.
    places: Any = None
    light_pos: Any = None
    light_dir: Any = None
    cam_pos: Any = None
    cam_quat: Any = None


class Poses(NamedTuple):
    """The shapes are followed by the tendons' capsules. Each matrix has the axes as its columns."""

    pos: jax.Array
    mat: jax.Array
    light_pos: jax.Array
    light_dir: jax.Array
    cam_pos: jax.Array
    cam_mat: Any
    half_lengths: jax.Array  # Of the capsules.
    impedances: jax.Array  # Of the tendons' limits.


def poses(model: Model, rig: Rig, inputs: Inputs) -> Poses:
    """A camera that never turns has a constant matrix, so that a batch of pictures can share one sky."""
    placed = Poses(*physics_kernel(_poses, model, rig)(as_floats(jax.lax.stop_gradient(inputs))))
    body, mode, _ = rig.camera.mount
    if inputs.cam_quat is None and (mode in _NEVER_TURNING or (mode == "fixed" and is_static(model, body))):
        return placed._replace(cam_mat=np.array(_rows(Quaternion.of(_at_rest(model, rig.camera)).axes())))
    return placed


def _poses(model: Model, rig: Rig, given: Inputs) -> tuple[list[Any], ...]:
    tree = tree_of(model).varied(Scales.ones(model)._replace(mass=given.mass_scale), given.values, given.mocap)
    qpos = given.qpos
    if given.lagging_qvel is not None:
        qpos = displaced(model, qpos, [times(-model.timestep, x) for x in given.lagging_qvel])
    pose = Pose(tree, qpos, [0.0] * model.num_dofs())
    shapes = [(_place(pose, x, given), pose.axes(x.mount.body, _at_rest(model, x))) for x in rig.shapes]
    tendons = [pieces_of(tree, pose.link_frames, drawn) for drawn in rig.tendons]
    pieces = [piece for own, _ in tendons for piece in own]
    shapes += [(x.center + pose.link_frames[0].base, x.axes) for x in pieces]
    lights = [_light(pose, _varied(x, given.light_pos, given.light_dir, i), given) for i, x in enumerate(rig.lights)]
    cam_pos, cam_axes = _camera(pose, _varied(rig.camera, given.cam_pos, given.cam_quat, 0), given)
    return (
        [list(place) for place, _ in shapes],
        [_rows(axes) for _, axes in shapes],
        [list(place) for place, _ in lights],
        [list(direction) for _, direction in lights],
        list(cam_pos),
        _rows(cam_axes),
        [x.half_length for x in pieces],
        [impedance for _, impedance in tendons],
    )


def _rows(axes: Axes) -> list[list[Scalar]]:
    return list(map(list, zip(*axes, strict=True)))


def _varied(part: Part, pos: Any, turn: Any, row: int) -> Part:
    return part._replace(pos=part.pos if pos is None else pos[row], turn=part.turn if turn is None else turn[row])


def _body_at_rest(model: Model, part: Part) -> Quaternion:
    return Quaternion() if part.mount.mode == FREE else Quaternion.of(model.bodies[part.mount.body].orientation)


def _at_rest(model: Model, part: Part) -> Numbers:
    return tuple(_body_at_rest(model, part).after(Quaternion.of(part.turn)).numbers())


def _body_axes(pose: Pose, part: Part) -> Axes:
    if part.mount.mode in _NEVER_TURNING:
        return _body_at_rest(pose.model, part).axes()
    return pose.axes(part.mount.body, pose.model.bodies[part.mount.body].orientation)


def _place(pose: Pose, part: Part, given: Inputs) -> Vec3:
    (body, mode, target), offset = part.mount, _body_axes(pose, part).apply(Vec3(*part.pos))
    if mode == FREE:
        return offset + (_center(pose, body) if part.moved is None else Vec3(*given.places[part.moved]))
    if part.moved is not None:
        return Vec3(*given.places[part.moved])
    if mode == "trackcom":
        own = pose.tree.parameters
        at_rest = Pose(pose.tree.varied(own.scales, own.values, None), own.values.qpos0, pose.qvel)
        start = _center(at_rest, body if target is None else target)  # So mj_setConst has it.
        return offset + Vec3(*pose.model.bodies[body].position) + _center(pose, body) - start
    return offset + _origin(pose, body)


def _origin(pose: Pose, body: int) -> Vec3:
    return pose.place(body, pose.model.bodies[body].position)


def _center(pose: Pose, top: int) -> Vec3:
    """Return a body's `subtree_com`."""
    masses = {i: pose.tree.parameters.mass(i) for i in pose.model.subtree(top)}
    total, center = functools.reduce(plus, masses.values()), pose.center(top)
    moment = sum(((pose.center(i) - center) * mass for i, mass in masses.items() if i != top), Vec3())
    return center + moment * (1 / (max(total, TINY) if is_known(total) else jnp.maximum(total, TINY)))


def _target(pose: Pose, mount: Mount) -> Vec3 | None:
    if mount.target is None or not mount.mode.startswith("targetbody"):
        return None
    return _origin(pose, mount.target) if mount.mode == "targetbody" else _center(pose, mount.target)


def _light(pose: Pose, light: Part, given: Inputs) -> tuple[Vec3, Vec3]:
    place, target = _place(pose, light, given), _target(pose, light.mount)
    direction = _body_axes(pose, light).apply(Vec3(*light.turn)) if target is None else target - place
    return place, direction.direction(X)


def _camera(pose: Pose, camera: Part, given: Inputs) -> tuple[Vec3, Axes]:
    place, target = _place(pose, camera, given), _target(pose, camera.mount)
    if target is None:
        return place, _body_axes(pose, camera).after(Quaternion.of(camera.turn).axes())
    z = (place - target).direction(X)
    x = Z.cross(z).direction(X)
    return place, Axes(x, z.cross(x).direction(X), z)
