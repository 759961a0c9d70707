"""From a frame to the tables that the kernels read."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import Packed, on_scalars
from jaxenv.render.raytrace.assets import heightfields_of
from jaxenv.render.raytrace.eyes import eyes_of
from jaxenv.render.raytrace.ground import lit_corners
from jaxenv.render.raytrace.plan import OPAQUE, Assets, Plan, Sight, Tables
from jaxenv.render.raytrace.scene import Frame, Heightfield, Mesh, Scene, Shape
from jaxenv.render.raytrace.sights import Bounds, sight_of
from jaxenv.render.raytrace.textures import PAGE

_FROM_BEHIND = 0.3  # The factor on the alpha of a plane that the camera is behind.
_OF_FIXED_SIZE = "plane", "hfield", "mesh"
_eyes_of = kernel(on_scalars(eyes_of, 1), static_argnums=0, safeguards=False)
_sight_of = kernel(on_scalars(sight_of), static_argnums=(), safeguards=False)


def tables_of(scene: Scene, plan: Plan, assets: Assets, frame: Frame, mat: Any, in_color: bool) -> Tables:
    """The frame's origin is at the camera, which has the rotation `mat`."""
    size, rgba = _sizes(scene, frame.size), _own(scene.shapes, "rgba", frame.rgba)
    viewers, layers = _eyes_of(plan, mat, _lights(scene, frame)[: len(plan.lights)], _mirror(scene, plan, frame, size))
    bounds = _bounds(scene, size, rgba[:, 3] > 0)
    sights = jax.vmap(lambda viewer: jax.vmap(partial(_sight_of, viewer))(frame.pos, frame.mat, size, bounds))(viewers)
    in_rows: Packed[Sight] = Packed(sights.values.reshape(-1, sights.values.shape[-1]), sights.layout)
    tables = Tables(in_rows, heights=_heights(scene, frame))
    if not in_color:
        return tables
    is_plane, sight = _are(scene, "plane"), sights[0].unpack()
    rgba = rgba * jnp.where((is_plane & (sight.eye.origin.z < 0))[:, None], np.float32([1, 1, 1, _FROM_BEHIND]), 1)
    tables = tables._replace(layers=layers, rgba=rgba, glasses=_glasses(scene, frame, rgba, sight, bounds))
    if not is_plane.any():
        return tables
    lit = [lit_corners(plan, layers[0], sights[0, i], assets.looks[i], rgba[i]) for i in np.flatnonzero(is_plane)]
    words, firsts = jnp.concatenate([each for each, _ in lit]), jnp.stack([first for _, first in lit])
    return tables._replace(corners=list(words.T), first_corners=firsts[np.maximum(np.cumsum(is_plane) - 1, 0)])


def _are(scene: Scene, *kinds: str) -> np.ndarray:
    return np.array([shape.kind in kinds for shape in scene.shapes])


def _heights(scene: Scene, frame: Frame) -> Any:
    heights = [jnp.ravel(frame.heights[x.number]) for x in heightfields_of(scene)]
    return jnp.concatenate([jnp.pad(x, (0, -x.size % PAGE)) for x in heights]) if heights else None


def _own(parts: Any, name: str, given: Any) -> Any:
    return np.array([getattr(part, name) for part in parts], np.float32) if given is None else given


def _sizes(scene: Scene, given: Any) -> Any:
    """A sphere is a capsule without length."""
    own = _own(scene.shapes, "size", None)
    size = own if given is None else jnp.where(_are(scene, *_OF_FIXED_SIZE)[:, None], own, given)
    return size * np.where(_are(scene, "sphere")[:, None], [1, 0, 0], 1).astype(np.float32)


def _lights(scene: Scene, frame: Frame) -> Any:
    colors = (_own(scene.lights, name, getattr(frame, f"light_{name}")) for name in ("ambient", "diffuse", "specular"))
    return jnp.stack([jnp.reshape(x, (len(scene.lights), 3)) for x in (frame.light_pos, frame.light_dir, *colors)], 1)


def _mirror(scene: Scene, plan: Plan, frame: Frame, size: Any) -> Any:
    if plan.mirror is None:
        return None
    shape, normal = scene.shapes[plan.mirror], frame.mat[plan.mirror, :, 2]
    top = frame.pos[plan.mirror] + normal * size[plan.mirror, 2] * (shape.kind == "box")
    return top, normal, np.float32(shape.material.reflectance)


def _bounds(scene: Scene, size: Any, is_drawn: Any) -> Bounds:
    boxes = np.array([_fixed_box(shape) for shape in scene.shapes], np.float32)
    is_round, is_tube = _are(scene, "sphere", "capsule"), _are(scene, "sphere", "capsule", "cylinder")
    half = jnp.where(is_tube[:, None], size[:, [0, 0, 1]] * np.where(is_round[:, None], [0, 0, 1], 1), size)
    half = jnp.where(_are(scene, *_OF_FIXED_SIZE)[:, None], boxes[:, 1], half)
    return Bounds(boxes[:, 0], half, jnp.where(is_drawn, size[:, 0] * is_round, -1))


def _fixed_box(shape: Shape) -> Any:
    """Its centre and half of each side, for the kinds whose size cannot change."""
    if isinstance(shape.data, Mesh):
        low, high = shape.data.vertices.min(axis=0), shape.data.vertices.max(axis=0)
        return (low + high) / 2, (high - low) / 2
    if isinstance(shape.data, Heightfield):
        x, y, top, base = shape.data.size
        return (0, 0, (top - base) / 2), (x, y, (top + base) / 2)
    return (0, 0, 0), (shape.size[0] or np.inf, shape.size[1] or np.inf, 0)


def _glasses(scene: Scene, frame: Frame, rgba: Any, sight: Sight, bounds: Bounds) -> Any:
    """The number of transparent shapes, and then those shapes in MuJoCo's order. Others may follow."""
    may_be = [frame.rgba is not None or x.kind == "plane" or 0 < x.rgba[3] < OPAQUE for x in scene.shapes]
    if not len(shapes := np.flatnonzero(may_be).astype(np.int32)):
        return np.zeros(1, np.int32)
    distance = sight.eye.origin.length() - jnp.linalg.norm(bounds.half, axis=1) - bounds.radius
    distance = jnp.where(_are(scene, "plane"), 1e10, distance)
    is_glass = ((rgba[:, 3] > 0) & (rgba[:, 3] < OPAQUE))[shapes]
    if len(shapes) > 1:
        shapes = jax.lax.sort_key_val(jnp.where(is_glass, distance[shapes], np.inf), shapes)[1]  # type: ignore[assignment]
    return jnp.append(is_glass.sum(), shapes)
