"""OpenGL's fixed lighting, and the shadows that MuJoCo adds to it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels.records import read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.tracer.arithmetic import if_any_lane, larger, power, product, row_of, smaller, unit
from jaxenv.render.tracer.plan import Beam, Hit, Lamp, Look, Plan, Stage
from jaxenv.render.tracer.scene import Light
from jaxenv.render.tracer.surfaces import nearest_hits, root_for

_WITHOUT_LIGHTS = 0.3  # The ambient light of a scene that has no other.


class Spot(NamedTuple):
    """A place on a surface, in a layer's coordinates."""

    point: Vec3
    normal: Vec3  # A unit vector.


def passes(plan: Plan, lamps: Sequence[Lamp], look: Look, color: Vec3, spot: Spot) -> list[Vec3]:
    """What the lights without shadows give together, and then what each of the others adds. Each is at most 1."""
    to_eye = unit(-spot.point)
    parts = [_lit(light, lamp, look, color, spot, to_eye) for light, lamp in zip(plan.lights, lamps, strict=True)]
    glow = color * (look.emission + _WITHOUT_LIGHTS * (not lamps))
    unshaded = sum((part for i, part in enumerate(parts) if i not in plan.shadow_lights), glow)
    return [at_most_one(each) for each in (unshaded, *(parts[i] for i in plan.shadow_lights))]


def at_most_one(color: Vec3) -> Vec3:
    return Vec3(*(smaller(x, 1.0) for x in color))


def _lit(light: Light, lamp: Lamp, look: Look, color: Vec3, spot: Spot, to_eye: Vec3) -> Vec3:
    to_light = unit(lamp.pos - spot.point) if light.kind == "spot" else -lamp.direction
    incidence = spot.normal.dot(to_light)
    matt = product(color, lamp.ambient + lamp.diffuse * larger(incidence, 0.0))
    gleam = power(spot.normal.dot(unit(to_light + to_eye)), look.shininess) * look.specular
    total = matt + lamp.specular * jnp.where(incidence > 0, gleam, 0.0)
    return total * _reach(light, lamp, spot.point, to_light) if light.kind == "spot" else total


def _reach(light: Light, lamp: Lamp, point: Vec3, to_light: Vec3) -> Scalar:
    """The share of a spotlight that arrives."""
    cosine, distance = -to_light.dot(lamp.direction), to_light.dot(lamp.pos - point)
    fading = Vec3(*light.attenuation).dot(Vec3(1.0, distance, distance * distance))
    if light.cutoff > 90:  # It shines all around.
        return 1 / fading
    return jnp.where(cosine >= math.cos(math.radians(light.cutoff)), power(cosine, light.exponent), 0.0) / fading


def is_lit(stage: Stage, n: int, point: Vec3, skipped: Any, is_wanted: Scalar) -> Scalar:
    """Whether the `n`th light with shadows reaches a point of the first layer, past all shapes but the skipped one."""
    plan, assets, tables = stage
    is_orthographic, num_groups = plan.lights[plan.shadow_lights[n]].kind == "directional", len(assets.groups)
    camera = row_of(tables.to_lights, n)
    x, y, depth = camera.axes.apply(point, camera.origin)
    x, y = (x, y) if is_orthographic else (x / depth, y / depth)

    def past_caster(i: Any, hit: Hit) -> Hit:
        shape = read(assets.casters, i)
        index = (plan.num_layers + n) * plan.num_shapes + shape

        def past(hit: Hit) -> Hit:
            look, sight = row_of(assets.looks, shape), row_of(tables.sights, index)
            ray = sight.eye.ray(x, y, is_orthographic)
            beam = Beam([ray], ray, 0.0, plan.znear)
            (nearest,) = nearest_hits(stage, 0.0, look, sight, root_for(stage, look, shape), beam, [hit])
            return nearest._replace(depth=jnp.where(nearest.number < 0, nearest.depth, 0.0))

        sight = row_of(tables.sights, index)
        return if_any_lane(sight.outline.holds(x, y) & (sight.nearest < hit.depth) & (shape != skipped), past, hit)

    def past_group(group: Any, hit: Hit) -> Hit:
        def past(hit: Hit) -> Any:
            return jax.lax.fori_loop(*jnp.unstack(read(assets.groups, group)), past_caster, hit)

        return if_any_lane(row_of(tables.group_outlines, n * num_groups + group).holds(x, y), past, hit)

    start = Hit(jnp.where(is_wanted & (depth < plan.zfar), depth * (1 - 1e-4), 0.0), jnp.float32(-1))
    return jax.lax.fori_loop(0, num_groups, past_group, start).number < 0
