"""The colour that one shape gives a pixel. As in OpenGL, it is found once, for all the samples that show the shape."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.physics.math.rays import Ray
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.render.tracer import lighting, textures
from jaxenv.render.tracer.arithmetic import between, larger, one_of, product, row_of, unit
from jaxenv.render.tracer.lighting import Spot
from jaxenv.render.tracer.plan import Eye, Look, Plan, Sight
from jaxenv.render.tracer.surfaces import Hit, Stage

_OWN_EYE = Eye(Vec3(), Axes())
_LIFT = 0.4  # In pixels. A mesh or a height field can shade itself, so its points look for shadows from above it.


class Subject(NamedTuple):
    """A shape in a layer."""

    layer: Any
    shape: Any
    look: Look
    sight: Sight
    color: Vec3

    def is_a(self, plan: Plan, *kinds: str) -> Scalar:
        flags = (self.look.kind == plan.kinds.index(kind) for kind in kinds if kind in plan.kinds)
        return functools.reduce(jnp.logical_or, flags, jnp.bool(False))


class Patch(NamedTuple):
    """The middle of the samples that show the shape."""

    x: Scalar
    y: Scalar
    depth: Scalar
    normal: Vec3  # Their mean, in the shape's frame.


def shade(
    stage: Stage, subject: Subject, x: Scalar, y: Scalar, hits: Sequence[Hit], shows: Sequence[Scalar], is_opaque: bool
) -> tuple[Vec3, Patch]:
    """Only an opaque shape of the first layer lies in shadows."""
    plan, eye = stage.plan, subject.sight.eye
    patch = _patch(plan, subject, x, y, hits, shows)
    point = _OWN_EYE.ray(patch.x, patch.y, plan.lens.is_orthographic).at(patch.depth)
    normal = eye.axes.undo(patch.normal)
    spot = Spot(point, unit(normal), normal.length())
    lamps = row_of(stage.tables.layers, subject.layer).lamps
    first, *others = lighting.passes(plan, lamps, subject.look, subject.color, spot)
    color = lighting.at_most_one(sum(others, first)) if others else first
    if is_opaque and others:
        is_wanted = functools.reduce(jnp.logical_or, shows)
        in_shadows = functools.partial(_with_shadows, stage, subject, spot, first, others, is_wanted)
        color = jax.lax.cond(subject.layer == 0, in_shadows, lambda: color)
    if plan.mappings:
        mapped = functools.partial(_texture, stage, subject, patch, hits, shows)
        color = jax.lax.cond(subject.look.mapping < 0, lambda: color, lambda: product(color, mapped()))
    return color, patch


def _patch(plan: Plan, subject: Subject, x: Scalar, y: Scalar, hits: Sequence[Hit], shows: Sequence[Scalar]) -> Patch:
    share = 1 / larger(sum(jnp.where(each, 1.0, 0.0) for each in shows), 1.0)

    def mean(values: Any) -> Scalar:
        return sum(jnp.where(each, value, 0.0) for each, value in zip(shows, values, strict=True)) * share

    across, down = zip(*plan.offsets, strict=True)
    x, y = x + mean(across), y + mean(down)

    def on_plane() -> Patch:
        ray = subject.sight.eye.ray(x, y, plan.lens.is_orthographic)
        return Patch(x, y, -ray.start.z / ray.direction.z, Z)

    def on_solid() -> Patch:
        normal = Vec3(*map(mean, zip(*(unit(hit.normal) for hit in hits), strict=True)))
        return Patch(x, y, mean([hit.depth for hit in hits]), normal)

    patch: Patch = jax.lax.cond(subject.is_a(plan, "plane"), on_plane, on_solid)
    return patch


def _with_shadows(
    stage: Stage, subject: Subject, spot: Spot, total: Vec3, parts: Sequence[Vec3], is_wanted: Scalar
) -> Vec3:
    plan = stage.plan
    is_concave = subject.is_a(plan, "mesh", "hfield")
    lift = jnp.where(is_concave, _LIFT * max(plan.pitch), 0.0) * (1.0 if plan.lens.is_orthographic else spot.point.z)
    point, skipped = spot.point + spot.normal * lift, jnp.where(is_concave, -1, subject.shape)
    for n, (i, part) in enumerate(zip(plan.shadow_lights, parts, strict=True)):
        lamp = row_of(stage.tables.layers, 0).lamps[i]
        faces_it = spot.normal.dot(lamp.pos - point if plan.lights[i].kind == "spot" else -lamp.direction) > 0
        is_lit = faces_it & lighting.is_lit(stage, n, point, skipped, is_wanted & faces_it)
        total += Vec3().unless(is_lit, part)
    return total


def _texture(stage: Stage, subject: Subject, patch: Patch, hits: Sequence[Hit], shows: Sequence[Scalar]) -> Vec3:
    plan, atlas = stage.plan, subject.look.texture
    ray = subject.sight.eye.ray(patch.x, patch.y, plan.lens.is_orthographic)
    steps = _steps(plan, subject.sight.eye, ray, patch)

    def projected() -> tuple[Scalar, ...]:
        place, scale = _in_unit_shape(plan, subject, ray.at(patch.depth))
        across, down = _repeats(plan, subject)
        rates = Vec3(across * scale.x * atlas.width, down * scale.y * atlas.height)
        return 0.0, _wrapped(place.x * across - 0.5), _wrapped(-place.y * down - 0.5), _longest(steps, rates)

    def on_cube() -> tuple[Scalar, ...]:
        place, scale = _in_unit_shape(plan, subject, ray.at(patch.depth))
        stretch = Vec3(1.0, 1.0, 1.0).unless(subject.look.texuniform > 0, _sides(plan, subject))
        face, u, v, rate = textures.on_cube(product(place, stretch))
        return face, u, v, _longest(steps, product(scale, stretch)) * (rate * atlas.width) ** 2

    def as_given() -> tuple[Scalar, ...]:
        u, v, rate = functools.reduce(
            lambda a, b: choose(*b, a), zip(shows, (x.texcoord for x in hits), strict=True), Vec3()
        )
        return 0.0, _wrapped(u), _wrapped(v), _longest(steps, Vec3(rate, rate, rate)) * (atlas.width * atlas.height)

    ways = {"projected": projected, "cube": on_cube, "given": as_given}
    return textures.trilinear(
        stage.assets.texels, atlas, *one_of(subject.look.mapping, [ways[x] for x in plan.mappings])
    )


def _steps(plan: Plan, eye: Eye, ray: Ray, patch: Patch) -> list[Vec3]:
    """From the patch to where the next pixel in its row, and that in its column, meet its tangent plane."""
    per_slope, scale = 1 / patch.normal.dot(ray.direction), 1.0 if plan.lens.is_orthographic else patch.depth
    return [
        (axis - ray.direction * (patch.normal.dot(axis) * per_slope)) * (pitch * scale)
        for axis, pitch in zip(eye.axes, plan.pitch, strict=False)
    ]


def _longest(steps: Sequence[Vec3], rates: Vec3) -> Scalar:
    """Its square."""
    return larger(*(product(step, rates).dot(product(step, rates)) for step in steps))


def _wrapped(x: Scalar) -> Scalar:
    return x - jnp.floor(x)


def _sides(plan: Plan, subject: Subject) -> Vec3:
    """Half of the shape's extent along each axis, without a capsule's caps."""
    size = subject.sight.size
    return size.unless(
        subject.is_a(plan, "capsule", "cylinder"), Vec3(size.x, size.x, jnp.where(size.y > 0, size.y, size.x))
    )


def _is_scaled(plan: Plan, subject: Subject) -> Scalar:
    """Whether OpenGL draws it as a shape of size 1, to which its texture is fixed."""
    return ~subject.is_a(plan, "plane", "hfield", "mesh")


def _in_unit_shape(plan: Plan, subject: Subject, point: Vec3) -> tuple[Vec3, Vec3]:
    """With the scale along each axis."""
    sides, size = _sides(plan, subject), subject.sight.size
    scale = Vec3(*(jnp.where(_is_scaled(plan, subject), 1 / x, 1.0) for x in sides))
    on_tube = jnp.where(subject.is_a(plan, "capsule"), between(point.z, -size.y, size.y), point.z)
    return Vec3(point.x * scale.x, point.y * scale.y, on_tube * scale.z + (point.z - on_tube) * scale.x), scale


def _repeats(plan: Plan, subject: Subject) -> list[Scalar]:
    """How often a flat texture repeats in one unit, along x and y."""
    look, repeats = subject.look, []
    for count, side in zip(look.texrepeat, _sides(plan, subject), strict=False):
        side = jnp.where(side > 0, side, 1.0)
        repeats.append(
            count / 2 * jnp.where(look.texuniform > 0, side, 1.0) / jnp.where(_is_scaled(plan, subject), 1.0, side)
        )
    return repeats
