"""OpenGL's fixed lighting, in a shape's own frame. MuJoCo draws each light that casts shadows in a pass of its own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.raytrace.arithmetic import larger, product, root_to_the, smaller, unit
from jaxenv.render.raytrace.plan import Eye, Lamp, Look, Plan
from jaxenv.render.raytrace.scene import Light

_WITHOUT_LIGHTS = 0.3  # The ambient light of a scene that has no other.


class Surface(NamedTuple):
    look: Look
    eye: Eye
    color: Vec3


def passes(plan: Plan, lamps: Sequence[Lamp], surface: Surface, point: Vec3, normal: Vec3) -> list[Vec3]:
    """What the lights without shadows give together, and then what each of the others adds. Each is at most 1."""
    parts = [_lit(light, lamp, surface, point, normal) for light, lamp in zip(plan.lights, lamps, strict=True)]
    glow = surface.color * (surface.look.emission + _WITHOUT_LIGHTS * (not lamps))
    unshaded = sum((part for i, part in enumerate(parts) if i not in plan.shadow_lights), glow)
    return [Vec3(*(smaller(x, 1.0) for x in each)) for each in (unshaded, *(parts[i] for i in plan.shadow_lights))]


def _lit(light: Light, lamp: Lamp, surface: Surface, point: Vec3, normal: Vec3) -> Vec3:
    look, eye, color = surface
    offset, back = eye.axes.apply(lamp.pos, eye.origin) - point, eye.axes.apply(-lamp.direction)
    to_light, to_eye = unit(offset) if light.kind == "spot" else back, unit(eye.origin - point)
    incidence = normal.dot(to_light)
    # The cosine between the normal and the direction halfway between the two, without a root.
    toward = larger(incidence + normal.dot(to_eye), 0.0)
    gleam = jnp.where(incidence > 0, root_to_the(look.shininess, toward * toward, 2 + 2 * to_light.dot(to_eye)), 0.0)
    matt = product(color, lamp.ambient) + product(color, lamp.diffuse) * larger(incidence, 0.0)
    total = matt + lamp.specular * look.specular * gleam
    return total * _reach(light, to_light.dot(back), to_light.dot(offset)) if light.kind == "spot" else total


def _reach(light: Light, cosine: Scalar, distance: Scalar) -> Scalar:
    """The share of a spotlight that arrives."""
    fading = Vec3(*light.attenuation).dot(Vec3(1.0, distance, distance * distance))
    if light.cutoff > 90:  # It shines all around.
        return 1 / fading
    in_cone = cosine >= math.cos(math.radians(light.cutoff))
    return jnp.where(in_cone, root_to_the(light.exponent, cosine * cosine, 1.0), 0.0) / fading
