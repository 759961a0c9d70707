"""OpenGL's fixed lighting. MuJoCo draws each light that casts shadows in a pass of its own."""

import math
from collections.abc import Sequence

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.tracer.arithmetic import larger, product, root_to_the, smaller, unit
from jaxenv.render.tracer.plan import Lamp, Look, Plan
from jaxenv.render.tracer.scene import Light

_WITHOUT_LIGHTS = 0.3  # The ambient light of a scene that has no other.


def passes(plan: Plan, lamps: Sequence[Lamp], look: Look, color: Vec3, point: Vec3, normal: Vec3) -> list[Vec3]:
    """What the lights without shadows give together, and then what each of the others adds. Each is at most 1."""
    to_eye = unit(-point)
    parts = [
        _lit(light, lamp, look, color, point, normal, to_eye) for light, lamp in zip(plan.lights, lamps, strict=True)
    ]
    glow = color * (look.emission + _WITHOUT_LIGHTS * (not lamps))
    unshaded = sum((part for i, part in enumerate(parts) if i not in plan.shadow_lights), glow)
    return [Vec3(*(smaller(x, 1.0) for x in each)) for each in (unshaded, *(parts[i] for i in plan.shadow_lights))]


def _lit(light: Light, lamp: Lamp, look: Look, color: Vec3, point: Vec3, normal: Vec3, to_eye: Vec3) -> Vec3:
    to_light = unit(lamp.pos - point) if light.kind == "spot" else -lamp.direction
    incidence = normal.dot(to_light)
    matt = product(color, lamp.ambient + lamp.diffuse * larger(incidence, 0.0))
    # The cosine between the normal and the direction halfway between the two, without a root.
    toward = larger(incidence + normal.dot(to_eye), 0.0)
    gleam = root_to_the(look.shininess, toward * toward, 2 + 2 * to_light.dot(to_eye)) * look.specular
    total = matt + lamp.specular * jnp.where(incidence > 0, gleam, 0.0)
    return total * _reach(light, lamp, point, to_light) if light.kind == "spot" else total


def _reach(light: Light, lamp: Lamp, point: Vec3, to_light: Vec3) -> Scalar:
    """The share of a spotlight that arrives."""
    cosine, distance = -to_light.dot(lamp.direction), to_light.dot(lamp.pos - point)
    fading = Vec3(*light.attenuation).dot(Vec3(1.0, distance, distance * distance))
    if light.cutoff > 90:  # It shines all around.
        return 1 / fading
    return (
        jnp.where(
            cosine >= math.cos(math.radians(light.cutoff)), root_to_the(light.exponent, cosine * cosine, 1.0), 0.0
        )
        / fading
    )
