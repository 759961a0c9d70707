"""The colour that one shape gives a pixel. As in OpenGL, it is found once, for all the samples that show the shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.render.tracer import lighting
from jaxenv.render.tracer.arithmetic import larger, product, row_of, smaller, unit
from jaxenv.render.tracer.lighting import Spot
from jaxenv.render.tracer.mapping import texture_color
from jaxenv.render.tracer.plan import Eye, Hit, Patch, Plan, Stage, Subject

T = TypeVar("T")
_OWN_EYE = Eye(Vec3(), Axes())
_LIFT = 0.4  # In pixels. A mesh or a height field can shade itself, so its points look for shadows from above it.


def shade(
    stage: Stage, subject: Subject, x: Scalar, y: Scalar, hits: Sequence[Hit], shows: Sequence[Scalar], is_opaque: bool
) -> tuple[Vec3, Patch]:
    """Only an opaque shape of the first layer lies in shadows."""
    plan, eye = stage.plan, subject.sight.eye
    patch = _patch(plan, subject, x, y, hits, shows)
    point = _OWN_EYE.ray(patch.x, patch.y, plan.lens.is_orthographic).at(patch.depth)
    spot = Spot(point, unit(eye.axes.undo(patch.normal)))
    lamps = row_of(stage.tables.layers, subject.layer).lamps
    light = functools.partial(lighting.passes, plan, lamps, subject.look, subject.color)
    first, *others = _by_kind(plan, subject, lambda: _on_quad(plan, subject, point, light), lambda: light(spot))
    color = lighting.at_most_one(sum(others, first)) if others else first
    if is_opaque and others:
        is_wanted = functools.reduce(jnp.logical_or, shows)
        in_shadows = functools.partial(_with_shadows, stage, subject, spot, first, others, is_wanted)
        color = jax.lax.cond(subject.layer == 0, in_shadows, lambda: color)
    if plan.mappings:
        mapped = functools.partial(texture_color, stage, subject, patch, _first_texcoord(hits, shows))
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

    return _by_kind(plan, subject, on_plane, on_solid)


def _by_kind(plan: Plan, subject: Subject, on_plane: Callable[[], T], on_solid: Callable[[], T]) -> T:
    found: T = jax.lax.cond(subject.is_a(plan, "plane"), on_plane, on_solid) if "plane" in plan.kinds else on_solid()
    return found


def _on_quad(plan: Plan, subject: Subject, point: Vec3, light: Callable[[Spot], list[Vec3]]) -> list[Vec3]:
    """OpenGL lights only the corners of triangles, and interpolates. On a plane they are far enough apart to show."""
    eye, spans = subject.sight.eye, []
    for at, quad, half in zip(eye.axes.apply(point, eye.origin), subject.look.quad, subject.sight.size, strict=False):
        half, start = jnp.where(half > 0, half, jnp.inf), jnp.floor(at * (1 / quad)) * quad
        low, high = larger(start, -half), smaller(start + quad, half)
        spans.append((low - at, high - at, (at - low) / larger(high - low, 1e-9)))
    (left, right, across), (bottom, top, up) = spans
    is_lower = across + up < 1
    corners = (right, bottom), (left, top), choose(is_lower, (left, bottom), (right, top))
    weights = jnp.where(is_lower, across, 1 - up), jnp.where(is_lower, up, 1 - across), abs(across + up - 1)
    lit = [light(Spot(point + eye.axes.undo(Vec3(*corner)), eye.axes.undo(Z))) for corner in corners]
    return [sum((x * w for x, w in zip(each, weights, strict=True)), Vec3()) for each in zip(*lit, strict=True)]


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


def _first_texcoord(hits: Sequence[Hit], shows: Sequence[Scalar]) -> Any:
    """A mean could cross a seam."""
    found = hits[-1].texcoord
    for hit, is_shown in zip(hits[-2::-1], shows[-2::-1], strict=True):
        found = choose(is_shown, hit.texcoord, found)
    return found
