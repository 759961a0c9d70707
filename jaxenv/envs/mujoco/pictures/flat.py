"""Drawing a model that moves in a plane, seen from the side or from above."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.physics.math.space import Quaternion
from jaxenv.physics.math.vectors import Vec
from jaxenv.physics.mujoco.model import WORLD, Geom, Model, Numbers
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.render import Canvas, palette

_BRANCH_COLORS = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.RED)
_DEPTH = 20.0  # Of the floor's stripes, which is more than any window shows.
_SIDE, _ABOVE = (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)  # The normals of the two planes.
_HIDDEN = {"box", "cylinder", "ellipsoid", "hfield", "mesh"}  # Obstacles that a flat picture would not show.
_TOLERANCE = 1e-9


class FlatView(NamedTuple):
    """The window of a flat picture, in metres. Its y is the world's z from the side, and the world's y from above.

    Attributes:
        height: The window's height. Its width follows from `render_size`.
        center_y: The y of its middle.
        follows_x: Whether it moves sideways with the first body.
        follows_y: Whether it moves up and down with that body.
        grid: The spacing of dots that show movement where there is no floor.
    """

    height: float = 2.4
    center_y: float = 0.9
    follows_x: bool = True
    follows_y: bool = False
    grid: float | None = None


def is_planar(model: Model) -> bool:
    is_tilted = any(math.hypot(*model.geoms[x.first].orientation[1:3]) > _TOLERANCE for x in model.plane_pairs())
    kinds = {model.geoms[i].kind for pair in model.fixed_pairs() + model.body_pairs() for i in pair[:2]}
    if is_tilted or model.mocap_bodies() or kinds & _HIDDEN:
        return False
    return _stays_in_plane(model, _SIDE) or _stays_in_plane(model, _ABOVE)


def draw(model: Model, qpos: jax.Array, view: FlatView, size: tuple[int, int]) -> jax.Array:
    geoms = [geom for geom in model.geoms if geom.kind in ("sphere", "capsule")]
    center, *ends = _points(model, geoms, qpos, view)
    half_height, half_width = view.height / 2, view.height / 2 * size[1] / size[0]
    canvas = Canvas(size, x=(-half_width, half_width), y=(-half_height, half_height))
    if view.grid:
        x, y = (_from_multiple(each, view.grid) for each in (canvas.x + center[0], canvas.y + center[1]))
        canvas.fill(jnp.hypot(x, y) - view.grid / 30, palette.GREY)
    if _stays_in_plane(model, _SIDE) and model.plane_pairs():
        level = max(model.geoms[pair.first].position[2] for pair in model.plane_pairs())
        _draw_floor(canvas, center[0], level - center[1], half_width)
    for geom, start, end in zip(geoms, ends[::2], ends[1::2], strict=True):
        canvas.line(start, end, 2 * geom.size[0], _color(model, geom.body))
        canvas._outline(view.height / 400, palette.INK)
    return canvas.image()


@kernel
def _points(model: Model, geoms: list[Geom], qpos: jax.Array, view: FlatView) -> jax.Array:
    """The middle of the window, and from there the two ends of each geom's axis."""
    tree, trunk, from_side = tree_of(model), model.joints[_trunk(model)], _stays_in_plane(model, _SIDE)
    frames = link_frames(tree, jnp.unstack(qpos))

    def place(body: int, at_rest: Numbers | np.ndarray) -> Vec:
        link = tree.link_of[body]
        x, y, z = frames[link].place(tree.place_in(link, at_rest)) + frames[link].base
        return Vec(x, z if from_side else y)

    followed = place(trunk.body, trunk.anchor)
    points = [Vec(followed.x * view.follows_x, followed.y * view.follows_y + view.center_y)]
    for geom in geoms:
        half = np.array(list(Quaternion.of(geom.orientation).axes().z)) * geom.size[1] * (geom.kind == "capsule")
        points += [place(geom.body, geom.position + offset) - points[0] for offset in (-half, half)]
    return jnp.array([(point.x, point.y) for point in points])


def _stays_in_plane(model: Model, normal: Numbers) -> bool:
    """A hinge's axis must be the normal, and a slide's at right angles to it."""
    tilts = (np.cross(x.axis, normal) if x.kind == "hinge" else np.dot(x.axis, normal) for x in model.joints)
    return not any(x.has_quaternion for x in model.joints) and all(np.linalg.norm(x) < _TOLERANCE for x in tilts)


def _draw_floor(canvas: Canvas, travel: jax.Array, level: jax.Array, half_width: float) -> None:
    """The floor has a stripe at every metre."""
    canvas.fill(canvas.y - level, palette.LIGHT_GREY)
    for metre in range(-math.ceil(half_width), math.ceil(half_width) + 1):
        canvas.rectangle((metre + jnp.round(travel) - travel, level - _DEPTH / 2), (0.5, _DEPTH), palette.GREY, 0.35)
    canvas.fill(jnp.abs(canvas.y - level + 0.006) - 0.006, palette.INK)


def _from_multiple(values: jax.Array, spacing: float) -> jax.Array:
    return jnp.abs(values - spacing * jnp.round(values / spacing))


def _trunk(model: Model) -> int:
    """The last joint of the first body that moves."""
    return model.joint_that_carries(model.joints[0].body)


def _color(model: Model, body: int) -> str:
    """The first body has a colour, and so has each limb on it and each further tree."""
    link, trunk = model.joint_that_carries(body), _trunk(model)
    if link == WORLD:
        return palette.LIGHT_GREY
    later_branches = sum(model.joint_before(i) in (trunk, WORLD) for i in range(trunk + 1, link + 1))
    return _BRANCH_COLORS[later_branches % len(_BRANCH_COLORS)]
