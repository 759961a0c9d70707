"""Where a shape wears its texture, as in MuJoCo 4.2."""

import math
from collections.abc import Sequence

import jax.numpy as jnp

from jaxenv.kernels.records import Chosen
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace import textures
from jaxenv.render.raytrace.arithmetic import between, larger, product
from jaxenv.render.raytrace.plan import Eye, Patch, Pixel, Plan, Subject
from jaxenv.render.raytrace.tile import Tile, by_name

Place = tuple[Scalar, Scalar, Scalar, Scalar]  # A face, `u`, `v` and the square of a pixel's size in texels.
_SMALL = 1 / 32  # The share of a step over which a slope is measured.


def apply_texture(tile: Tile, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    plan, eye = tile.plan, subject.sight.eye
    ways = {"projected": _projected, "wrapped": _wrapped, "cube": _on_cube, "given": _given}

    def by_way(name: str, pixels: Pixel) -> Pixel:
        def locate(_: Scalar, pixel: Pixel) -> Pixel:
            point = pixel.patch.texcoord if name == "given" else pixel.patch.point
            place = ways[name](plan, subject, point, _steps(plan, eye, pixel.patch))
            return pixel._replace(cell=textures.cell_in(subject.look.texture, *place))

        return tile.update(blocks, locate, pixels)

    def multiply(_: Scalar, pixel: Pixel) -> Pixel:
        color = textures.bilinear(tile.assets.texels, textures.stride_of(subject.look.texture), pixel.cell)
        return pixel._replace(shade=product(pixel.shade, color))

    return tile.update(blocks, multiply, by_name(plan.mappings, subject.look.mapping, by_way, pixels))


def _steps(plan: Plan, eye: Eye, patch: Patch) -> list[Vec3]:
    """From the patch to where the next pixel in its row, and that in its column, meet its tangent plane."""
    toward, scale = (eye.axes.z, 1.0) if plan.lens.is_orthographic else (patch.point - eye.origin, patch.depth)
    per_slope = 1 / patch.normal.dot(toward)
    return [
        (axis - toward * (patch.normal.dot(axis) * per_slope)) * (pitch * scale)
        for axis, pitch in zip(eye.axes, plan.pitch, strict=False)
    ]


def _projected(plan: Plan, subject: Subject, point: Vec3, steps: Sequence[Vec3]) -> Place:
    """From above, on a plane, a height field or a mesh. It starts at the corner of a plane that has one."""
    size, atlas, is_plane = subject.sight.size, subject.look.texture, subject.is_a(plan, "plane")
    shift, rates, starts = jnp.where(is_plane & (size.x > 0) & (size.y > 0), 0.0, 0.5), [], []
    for count, half in zip(_repeats(plan, subject), size, strict=False):
        rates.append(count / 2 / jnp.where(half > 0, half, 1.0))
        starts.append(jnp.where(is_plane & (half > 0), count / 2, 0.0) - shift)
    u, v = _fraction(starts[0] + point.x * rates[0]), _fraction(starts[1] - point.y * rates[1])
    return 0.0, u, v, _longest(steps, Vec3(rates[0] * atlas.width, rates[1] * atlas.height))


def _wrapped(plan: Plan, subject: Subject, point: Vec3, steps: Sequence[Vec3]) -> Place:
    """Around a solid of one of MuJoCo's own kinds."""
    (across, down), atlas = _repeats(plan, subject), subject.look.texture
    here, *beside = (_on_solid(plan, subject, point + step * _SMALL) for step in (Vec3(), *steps))
    changes = [Vec3(*(x - jnp.round(x) for x in each - here)) for each in beside]
    square = _longest(changes, Vec3(across * atlas.width, down * atlas.height) * (1 / _SMALL))
    return 0.0, _fraction(here.x * across), _fraction(here.y * down), square


def _on_solid(plan: Plan, subject: Subject, point: Vec3) -> Vec3:
    """Its `u` and `v` from 0 to 1. Each side of a box, and each end of a tube, has the whole texture."""
    x, y, z = _in_unit_shape(plan, subject, point)[0]
    around, length = jnp.sqrt(x * x + y * y), subject.sight.size.y
    turn = _fraction(jnp.arctan2(y, x) / math.tau)
    is_ball = subject.is_a(plan, "ellipsoid") | (length == 0)
    from_pole = jnp.arctan2(around, jnp.where(is_ball, z, z - jnp.sign(z))) / math.pi
    on_capsule = jnp.where(abs(z) <= 1, (1 - z) / 2, 2 * from_pole - (z < 0))
    on_round = Vec3(turn, jnp.where(is_ball, from_pole, on_capsule))
    on_cylinder = choose(abs(z) > around, Vec3((1 + x) / 2, (1 + y) / 2), Vec3(turn, (1 - z) / 2))
    on_box = Vec3(
        1 + jnp.where(abs(x) > larger(abs(y), abs(z)), y, x), 1 - jnp.where(abs(z) > larger(abs(x), abs(y)), y, z)
    )
    return on_round.unless(subject.is_a(plan, "cylinder"), on_cylinder).unless(subject.is_a(plan, "box"), on_box * 0.5)


def _on_cube(plan: Plan, subject: Subject, point: Vec3, steps: Sequence[Vec3]) -> Place:
    place, scale = _in_unit_shape(plan, subject, point)
    stretch = Vec3(1.0, 1.0, 1.0).unless(subject.look.texuniform > 0, _sides(plan, subject))
    face, u, v, rate = textures.on_cube(product(place, stretch))
    return face, u, v, _longest(steps, product(scale, stretch)) * (rate * subject.look.texture.width) ** 2


def _given(plan: Plan, subject: Subject, texcoord: Vec3, steps: Sequence[Vec3]) -> Place:
    """By a mesh's own `texcoords`."""
    (across, down), atlas, (u, v, rate) = _repeats(plan, subject), subject.look.texture, texcoord
    square = _longest(steps, Vec3(rate, rate, rate)) * (across * down * atlas.width * atlas.height)
    return 0.0, _fraction(u * across), _fraction(v * down), square


def _longest(steps: Sequence[Vec3], rates: Vec3) -> Scalar:
    """Its square."""
    return larger(*(product(step, rates).dot(product(step, rates)) for step in steps))


def _fraction(x: Scalar) -> Scalar:
    return x - jnp.floor(x)


def _repeats(plan: Plan, subject: Subject) -> list[Scalar]:
    look, sides = subject.look, _sides(plan, subject)
    return [
        count * jnp.where((look.texuniform > 0) & (x > 0), x, 1.0)
        for count, x in zip(look.texrepeat, sides, strict=False)
    ]


def _sides(plan: Plan, subject: Subject) -> Vec3:
    """Half of the shape's extent along each axis, without a capsule's caps."""
    size = subject.sight.size
    of_tube = Vec3(size.x, size.x, jnp.where(size.y > 0, size.y, size.x))
    return size.unless(subject.is_a(plan, "capsule", "cylinder"), of_tube)


def _in_unit_shape(plan: Plan, subject: Subject, point: Vec3) -> tuple[Vec3, Vec3]:
    """OpenGL draws a solid by stretching one of size 1. This is the point on that one, and the scale of each axis."""
    length, is_solid = subject.sight.size.y, ~subject.is_a(plan, "plane", "hfield", "mesh")
    scale = Vec3(*(jnp.where(is_solid, 1 / x, 1.0) for x in _sides(plan, subject)))
    on_tube = jnp.where(subject.is_a(plan, "capsule"), between(point.z, -length, length), point.z)
    return Vec3(point.x * scale.x, point.y * scale.y, on_tube * scale.z + (point.z - on_tube) * scale.x), scale
