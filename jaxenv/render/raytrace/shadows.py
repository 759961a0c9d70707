"""Which pixels a light reaches. Rays go from the light to each, so that a light is an eye like the camera."""

from typing import Any

import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import Chosen, choose_among, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.raytrace.plan import Beam, Hit, Pixel, Plan, Rectangle, Subject
from jaxenv.render.raytrace.surfaces import nearest_hits
from jaxenv.render.raytrace.tile import Tile, by_name, each

_LIFT = 0.4  # In pixels. A mesh or a height field can shade itself, so its points look for shadows from above it.


def cast(tile: Tile, n: int, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    """Sets the pixels' `n`th `from_lights`, whose depth is zero in a shadow."""
    eye = tile.plan.num_layers + n
    lit = tile.subject(eye, subject.shape)
    pixels = tile.update(blocks, lambda _, x: _with_place(x, n, _place(tile.plan, n, lit, x)), pixels)

    def widen(block: Any, around: Rectangle) -> Rectangle:
        x, y, depth = read(pixels.from_lights[n], block)
        return around.around(Rectangle(x, x, y, y).unless(depth <= tile.plan.znear))

    def may_shade(shape: Any) -> Scalar:
        caster, is_other = tile.subject(eye, shape), (shape != subject.shape) | _is_concave(tile.plan, subject)
        return any_lane(caster.sight.outline.overlaps(around)) & (caster.look.casts_shadow > 0) & is_other

    around = tile.fold(blocks, widen, Rectangle.nowhere())
    casters = choose_among(tile.plan.num_shapes, may_shade)
    return each(casters, lambda shape, x: _behind(tile, n, tile.subject(eye, shape), blocks, x), pixels)


def _is_concave(plan: Plan, subject: Subject) -> Scalar:
    return subject.is_a(plan, "mesh", "hfield")


def _is_orthographic(plan: Plan, n: int) -> bool:
    return plan.lights[plan.shadow_lights[n]].kind == "directional"


def _with_place(pixel: Pixel, n: int, place: Vec3) -> Pixel:
    return pixel._replace(from_lights=[place if i == n else x for i, x in enumerate(pixel.from_lights)])


def _place(plan: Plan, n: int, lit: Subject, pixel: Pixel) -> Vec3:
    """The pixel's x, y and depth as the light sees it. A surface that faces away is in its own shadow."""
    light, patch = lit.sight.eye, pixel.patch
    offset = patch.point - light.origin
    if {"mesh", "hfield"} & set(plan.kinds):
        lift = jnp.where(_is_concave(plan, lit), _LIFT * max(plan.pitch), 0.0)
        offset += patch.normal * (lift if plan.lens.is_orthographic else lift * patch.depth)
    x, y, depth = light.axes.undo(offset)
    x, y, toward = (x, y, light.axes.z) if _is_orthographic(plan, n) else (x * (1 / depth), y * (1 / depth), offset)
    is_mapped = (depth > plan.znear) & (depth < plan.zfar)  # MuJoCo has no shadows at other depths.
    depth = jnp.where(is_mapped, jnp.where(patch.normal.dot(toward) < 0, depth * (1 - 1e-4), 0.0), plan.znear)
    return Vec3(x, y, jnp.where(pixel.share > 0, depth, 0.0))


def _behind(tile: Tile, n: int, caster: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    def may_be(_: Scalar, pixel: Pixel) -> Scalar:
        place = pixel.from_lights[n]
        return caster.sight.outline.holds(place.x, place.y) & (caster.sight.nearest < place.z)

    def as_kind(kind: str, pixels: Pixel) -> Pixel:
        def darken(_: Scalar, pixel: Pixel) -> Pixel:
            x, y, depth = pixel.from_lights[n]
            ray = caster.sight.eye.ray(x, y, _is_orthographic(tile.plan, n))
            beam = Beam([ray], ray, 0.0, tile.plan.znear, is_light=True)
            (hit,) = nearest_hits(tile, kind, caster, beam, [Hit(depth, jnp.float32(-1))])
            return _with_place(pixel, n, Vec3(x, y, jnp.where(hit.number < 0, depth, 0.0)))

        return tile.update(near, darken, pixels)

    near = tile.choose(blocks, may_be, pixels)
    return by_name(tile.plan.kinds, caster.look.kind, as_kind, pixels)
