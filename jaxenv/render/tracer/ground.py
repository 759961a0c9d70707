"""The light on planes. OpenGL lights only the corners of triangles, and on a plane they are far enough apart to show.

So the corners near the camera are lit once for each frame, and pixels interpolate. Further away, each is lit itself.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import Packed, on_scalars
from jaxenv.kernels.records import Chosen, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3, Z
from jaxenv.render.tracer import lighting
from jaxenv.render.tracer.arithmetic import between, entries, larger, smaller, whole
from jaxenv.render.tracer.plan import Cell, Lattice, Layer, Look, Pixel, Plan, Sight, Subject
from jaxenv.render.tracer.tile import Tile

_BITS = 10  # Of a colour's channel in a word.


def _brightest(plan: Plan) -> int:
    """A pass's white. The sum of all passes then fits a channel."""
    return (2**_BITS - 1) // (1 + len(plan.shadow_lights))


def lit_corners(
    plan: Plan, layer: Packed[Layer], sight: Packed[Sight], look: Packed[Look], rgba: Any
) -> tuple[Any, Any]:
    """For one plane, a word for each corner and pass, and the place of the first corner in quads."""
    lattice = look.layout.fill(np.asarray(look.values).tolist()).lattice
    corners = np.indices((int(lattice.counts[1]), int(lattice.counts[0])), np.float32)[::-1].reshape(2, -1).T
    words, firsts = jax.vmap(lambda corner: _light_corner(plan, layer, sight, look, rgba, corner))(corners)
    return words.ravel(), firsts[0]


def _corner(plan: Plan, layer: Layer, sight: Sight, look: Look, rgba: list[Scalar], corner: list[Scalar]) -> Any:
    eye, firsts, place = sight.eye, [], []
    for at, ahead, half, quad, count, i in zip(
        eye.origin, eye.axes.z, sight.size, *look.lattice[1:], corner, strict=False
    ):
        half = jnp.where(half > 0, half, jnp.inf)
        wanted, most = jnp.round(at / quad + (count - 1) * (0.45 * ahead - 0.5)), jnp.ceil(half / quad)
        firsts.append(larger(smaller(wanted, most - count + 1), -most))
        place.append(between((firsts[-1] + i) * quad, -half, half))
    passes = lighting.passes(plan, layer.lamps, lighting.Surface(look, eye, Vec3(*rgba[:3])), Vec3(*place), Z)
    return [
        sum(whole(larger(x, 0.0) * _brightest(plan)) << _BITS * i for i, x in enumerate(each)) for each in passes
    ], firsts


_light_corner = kernel(on_scalars(_corner, 1), static_argnums=0, safeguards=False)


def interpolate(tile: Tile, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    """Sets the shade of the pixels whose quad's corners are lit."""
    firsts = jnp.unstack(read(tile.tables.first_corners, subject.shape))
    pixels = tile.update(blocks, lambda _, x: x._replace(cell=_cell(tile.plan, subject, firsts, x.patch.point)), pixels)
    return tile.update(blocks, lambda _, x: x._replace(shade=_shade(tile, subject.look.lattice, x)), pixels)


def _cell(plan: Plan, subject: Subject, firsts: Any, point: Vec3) -> Cell:
    """Its first entry is negative outside the corners that are lit. The quads at a plane's edge are narrower."""
    size, lattice, places = subject.sight.size, subject.look.lattice, []
    for at, half, quad, first in zip(point, size, lattice.quad, firsts, strict=False):
        most = jnp.where(half > 0, half / quad, jnp.inf)
        at = between(at * (1 / quad), 1e-4 - most, most - 1e-4)
        low, high = larger(number := jnp.floor(at), -most), smaller(number + 1, most)
        places.append((number - first, (at - low) / (high - low)))
    ((column, across), (row, down)), (columns, rows) = places, lattice.counts
    is_inside = (smaller(column, row) >= 0) & (column < columns - 1) & (row < rows - 1)
    first = (lattice.first + row * columns + column) * (1 + len(plan.shadow_lights))
    return Cell(whole(jnp.where(is_inside, first, -1.0)), across, down)


def _shade(tile: Tile, lattice: Lattice, pixel: Pixel) -> Vec3:
    (first, across, down), stride = pixel.cell, whole(lattice.counts[0]) * (1 + len(pixel.from_lights))
    words = [*_sums(tile, first, pixel), *_sums(tile, first + stride, pixel)]
    is_first = across + down < 1  # The quad's diagonal runs from its second corner to its third.
    weights = smaller(across, 1 - down), smaller(down, 1 - across), abs(across + down - 1)
    masks, total = [2**_BITS - 1 << _BITS * i for i in range(3)], Vec3()
    for word, weight in zip((words[1], words[2], jnp.where(is_first, words[0], words[3])), weights, strict=True):
        total += Vec3(*((word & mask).astype(np.float32) for mask in masks)) * weight
    red, green, blue = (x * (2.0 ** (-_BITS * i) / _brightest(tile.plan)) for i, x in enumerate(total))
    return Vec3(jnp.where(first < 0, -1.0, red), green, blue)


def _sums(tile: Tile, index: Any, pixel: Pixel) -> list[Any]:
    """Those of the passes that reach the pixel, for a corner and for the next."""
    count = 1 + len(pixel.from_lights)
    words = entries(tile.tables.corners, index, 2 * count)
    return [
        sum((jnp.where(place.z > 0, word, 0) for place, word in zip(pixel.from_lights, others, strict=True)), first)
        for first, *others in (words[:count], words[count:])
    ]
