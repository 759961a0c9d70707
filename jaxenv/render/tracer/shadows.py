"""Which pixels a light reaches. Rays go from the light to each, so that a light is an eye like the camera."""

from typing import Any

import jax.numpy as jnp

from jaxenv.kernels.records import Chosen, choose_among, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.tracer.arithmetic import row_of
from jaxenv.render.tracer.plan import Beam, Eye, Hit, Pixel, Plan, Rectangle, Subject
from jaxenv.render.tracer.surfaces import nearest_hits
from jaxenv.render.tracer.tile import Tile, by_name, each

_LIFT = 0.4  # In pixels. A mesh or a height field can shade itself, so its points look for shadows from above it.


def cast(tile: Tile, n: int, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    """Sets the pixels' `n`th `from_lights`, whose depth is zero in a shadow."""
    plan, is_concave = tile.plan, subject.is_a(tile.plan, "mesh", "hfield")
    is_orthographic = plan.lights[plan.shadow_lights[n]].kind == "directional"

    camera, light = row_of(tile.tables.to_lights, n), tile.subject(plan.num_layers + n, subject.shape).sight.eye

    def aim(_: Scalar, pixel: Pixel) -> Pixel:
        point = pixel.patch.point
        if {"mesh", "hfield"} & set(plan.kinds):
            lift = jnp.where(is_concave, _LIFT * max(plan.pitch), 0.0) * (1.0 if plan.lens.is_orthographic else point.z)
            point += subject.sight.eye.axes.undo(pixel.patch.normal) * lift
        place = camera.axes.apply(point, camera.origin)
        return _with_place(pixel, n, _projected(plan, light, is_orthographic, place, pixel))

    def widen(block: Any, around: Rectangle) -> Rectangle:
        x, y, depth = read(pixels.from_lights[n], block)
        return around.around(Rectangle(x, x, y, y).unless(depth <= 0))

    def may_shade(shape: Any) -> Scalar:
        caster = tile.subject(plan.num_layers + n, shape)
        return (
            caster.sight.outline.overlaps(around)
            & (caster.look.casts_shadow > 0)
            & (is_concave | (shape != subject.shape))
        )

    def shade(shape: Any, pixels: Pixel) -> Pixel:
        return _behind(tile, n, tile.subject(plan.num_layers + n, shape), is_orthographic, blocks, pixels)

    pixels = tile.update(blocks, aim, pixels)
    around = tile.fold(blocks, widen, Rectangle.nowhere())
    return each(choose_among(plan.num_shapes, may_shade), shade, pixels)


def _with_place(pixel: Pixel, n: int, place: Vec3) -> Pixel:
    return pixel._replace(from_lights=[place if i == n else x for i, x in enumerate(pixel.from_lights)])


def _projected(plan: Plan, light: Eye, is_orthographic: bool, place: Vec3, pixel: Pixel) -> Vec3:
    """The pixel's x, y and depth as the light sees it. A surface that faces away is in its own shadow."""
    x, y, depth = place
    x, y = (x, y) if is_orthographic else (x * (per_depth := 1 / depth), y * per_depth)
    is_lit = (pixel.share > 0) & (pixel.patch.normal.dot(light.ray(x, y, is_orthographic).direction) < 0)
    # Behind a spotlight, and beyond its shadow map, nothing casts a shadow.
    is_mapped = (depth > plan.znear) & (depth < plan.zfar)
    return Vec3(x, y, jnp.where(is_mapped, jnp.where(is_lit, depth * (1 - 1e-4), 0.0), plan.znear))


def _behind(tile: Tile, n: int, caster: Subject, is_orthographic: bool, blocks: Chosen, pixels: Pixel) -> Pixel:
    def may_be(x: Scalar, pixel: Pixel) -> Scalar:
        place = pixel.from_lights[n]
        return caster.sight.outline.holds(place.x, place.y) & (caster.sight.nearest < place.z)

    def as_kind(kind: str, pixels: Pixel) -> Pixel:
        def darken(_: Scalar, pixel: Pixel) -> Pixel:
            x, y, depth = pixel.from_lights[n]
            ray = caster.sight.eye.ray(x, y, is_orthographic)
            (hit,) = nearest_hits(
                tile, kind, caster, Beam([ray], ray, 0.0, tile.plan.znear), [Hit(depth, jnp.float32(-1))]
            )
            return _with_place(pixel, n, Vec3(x, y, jnp.where(hit.number < 0, depth, 0.0)))

        return tile.update(near, darken, pixels)

    near = tile.choose(blocks, may_be, pixels)
    return by_name(tile.plan.kinds, caster.look.kind, as_kind, pixels)
