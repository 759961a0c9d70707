"""All that the ray tracer needs for one picture, which is the work of `mjv_updateScene`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.envs.mujoco.model_info import id_of
from jaxenv.envs.mujoco.pictures import assets
from jaxenv.envs.mujoco.pictures.arrays import visual_array
from jaxenv.envs.mujoco.pictures.staging import Staging, resized, shape_at_origin
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.model.visuals import GREY, Camera, Cord, Mount, Shape, Visuals
from jaxenv.physics.mujoco.visualization.cords import Drawn
from jaxenv.physics.mujoco.visualization.poses import Inputs, Part, Poses, Rig, poses
from jaxenv.render import raytrace

MARKER, GEOM, SITE, TENDON = 0, 5, 6, 18  # As in `mjtObj`, where the first is mjOBJ_UNKNOWN.
KINDS = "rgb", "depth", "segmentation"


class Shot(NamedTuple):
    scene: raytrace.Scene
    frame: raytrace.Frame
    view: raytrace.View
    labels: np.ndarray  # The id and the type of what each shape shows.

    def picture(self, lens: raytrace.Lens, kind: str) -> jax.Array:
        if kind == "rgb":
            return raytrace.draw(self.scene, self.frame, lens, self.view)
        depth, number = raytrace.look(self.scene, self.frame, lens, self.view)
        return depth if kind == "depth" else jnp.asarray(np.vstack([[-1, -1], self.labels]), jnp.int32)[number + 1]


class _Item(NamedTuple):
    """What one of the scene's shapes shows."""

    id: int
    type: int
    part: Any  # A `Shape` or a `Cord`.
    place: Any = None  # Where the task has put it.


def shoot(
    model: Model,
    visuals: Visuals,
    staging: Staging,
    camera: Camera,
    inputs: Inputs,
    arrays: Mapping[str, Any],
    heights: tuple[Any, ...],
) -> Shot:
    """`arrays` replace those of the visuals, by name. The camera's own are in `inputs`."""
    shapes = _shapes(visuals, staging, arrays)
    rig, places = _rig(visuals, staging, camera, shapes, _tendons(visuals, arrays))
    lights = np.array(assets.shining(visuals), int)
    of_lights = {name: jnp.asarray(x)[lights] for name, x in arrays.items() if name.startswith("light")}
    inputs = inputs._replace(light_pos=of_lights.pop("light_pos", None), light_dir=of_lights.pop("light_dir", None))
    placed = poses(model, rig, inputs._replace(places=places))

    owners = [x.tendon for x in rig.tendons for _ in range(x.num_pieces(model))]
    pieces = [_Item(i, TENDON, visuals.tendons[i]) for i in owners]
    capsules = (assets.tracer_capsule(visuals, x.part) for x in pieces)
    scene = assets.tracer_scene(visuals, (*(assets.tracer_shape(model, visuals, x.part) for x in shapes), *capsules))
    impedances = {x.tendon: impedance for x, impedance in zip(rig.tendons, placed.impedances, strict=True)}
    frame = raytrace.Frame(
        pos=placed.pos.reshape(-1, 3),
        mat=placed.mat.reshape(-1, 3, 3),
        size=_sizes(scene, placed) if pieces else None,
        rgba=_colors(model, visuals, shapes + pieces, arrays, impedances),
        heights=heights,
        **_after_the_headlight(scene, {"light_pos": placed.light_pos, "light_dir": placed.light_dir, **of_lights}),
    )
    labels = np.array([(x.id, x.type) for x in shapes + pieces], int).reshape(-1, 2)
    return Shot(scene, frame, raytrace.View(placed.cam_pos, placed.cam_mat), labels)


def _rig(
    visuals: Visuals, staging: Staging, camera: Camera, shapes: Sequence[_Item], tendons: tuple[Drawn, ...]
) -> tuple[Rig, jax.Array | None]:
    """With the places that the task has chosen, if there are any."""
    places: list[jax.Array] = []

    def part(mount: Mount, pos: Any, turn: Any, place: Any) -> Part:
        if place is not None:
            places.append(_checked_place(place))
        return Part(mount, pos, turn, None if place is None else len(places) - 1)

    lights, light_xpos = assets.shining(visuals), _by_id("light", staging.light_xpos, visuals.lights)
    rig = Rig(
        tuple(part(Mount(x.part.body), x.part.pos, x.part.quat, x.place) for x in shapes),
        tendons,
        tuple(part(x.mount, x.pos, x.dir, light_xpos.get(i)) for i, x in enumerate(visuals.lights) if i in lights),
        part(camera.mount, camera.pos, camera.quat, staging.lookat),
    )
    return rig, jnp.stack(places) if places else None


def _checked_place(place: Any) -> jax.Array:
    if (array := jnp.asarray(place, float)).shape != (3,):
        raise ValueError(f"A place in a picture must be three numbers, but has shape {array.shape}.")
    return array


def _by_id(kind: str, by_name: Mapping[str, Any], parts: Sequence[Any]) -> dict[int, Any]:
    return {id_of(kind, name, parts): value for name, value in by_name.items()}


def _may_be_seen(visuals: Visuals, part: Shape | Cord, arrays: Mapping[str, Any], is_geom: bool = False) -> bool:
    varies = ("geom_rgba" in arrays and is_geom) or ("mat_rgba" in arrays and part.material is not None)
    return part.is_shown if varies else visuals.is_visible(part)


def _shapes(visuals: Visuals, staging: Staging, arrays: Mapping[str, Any]) -> list[_Item]:
    """The geoms, the sites and the markers."""
    if isinstance(staging.hide, str):
        raise TypeError(f"hide must be a list of names, but is {staging.hide!r}.")
    for name in staging.hide:
        id_of("geom or site", name, visuals.geoms + visuals.sites)
    items = []
    for of, kind, parts in ("geom", GEOM, visuals.geoms), ("site", SITE, visuals.sites):
        places, sizes = (_by_id(of, getattr(staging, f"{of}_{what}"), parts) for what in ("xpos", "size"))
        for i, shape in enumerate(parts):
            if shape.name not in staging.hide and _may_be_seen(visuals, shape, arrays, kind == GEOM):
                items.append(_Item(i, kind, resized(shape, sizes[i]) if i in sizes else shape, places.get(i)))
    return items + [_Item(i, MARKER, shape_at_origin(x), x.pos) for i, x in enumerate(staging.markers)]


def _tendons(visuals: Visuals, arrays: Mapping[str, Any]) -> tuple[Drawn, ...]:
    seen = ((i, cord) for i, cord in enumerate(visuals.tendons) if _may_be_seen(visuals, cord, arrays))
    return tuple(Drawn(i, cord.hanging_length, visuals.settings.numslices) for i, cord in seen)


def _sizes(scene: raytrace.Scene, placed: Poses) -> jax.Array:
    return jnp.array([x.size for x in scene.shapes], float).at[-len(placed.half_lengths) :, 1].set(placed.half_lengths)


def _colors(
    model: Model, visuals: Visuals, items: Sequence[_Item], arrays: Mapping[str, Any], impedances: Mapping[int, Any]
) -> jax.Array | None:
    """None if they are the model's own. A grey tendon without a material turns red as it reaches its limit."""
    plain = (i for i in impedances if visuals.tendons[i].rgba == GREY and visuals.tendons[i].material is None)
    reddening = [i for i in plain if model.tendons[i].limit]
    if not (reddening or "geom_rgba" in arrays or "mat_rgba" in arrays) or not items:
        return None
    colors, grey = jnp.array([x.part.rgba for x in items], float), np.array([GREY])
    if "geom_rgba" in arrays:
        geoms = np.array([x.id for x in items if x.type == GEOM], int)  # They come first.
        colors = colors.at[: len(geoms)].set(jnp.asarray(arrays["geom_rgba"], float)[geoms])
    if visuals.materials:
        mat_rgba = jnp.asarray(arrays.get("mat_rgba", visual_array(visuals, "mat_rgba")), float)
        has_material = np.array([[x.part.material is not None] for x in items])
        of_material = mat_rgba[np.array([x.part.material or 0 for x in items])]
        colors = jnp.where(has_material & (colors == grey).all(axis=1, keepdims=True), of_material, colors)
    for i in reddening:
        is_own = np.array([[(x.id, x.type) == (i, TENDON)] for x in items])
        colors += impedances[i] * (is_own * (np.array([[*visuals.settings.limit_rgb, 1.0]]) - grey))
    return colors


def _after_the_headlight(scene: raytrace.Scene, arrays: Mapping[str, jax.Array]) -> dict[str, Any]:
    """Arrays of the model's lights, with a row for each light of the scene."""
    heads = [light for light in scene.lights if light.kind == "headlight"]

    def first_rows(name: str) -> np.ndarray:
        return np.reshape([getattr(x, name.removeprefix("light_"), (0.0, 0.0, 1.0)) for x in heads], (-1, 3))

    return {name: jnp.concatenate([first_rows(name), x.reshape(-1, 3)], dtype=float) for name, x in arrays.items()}
