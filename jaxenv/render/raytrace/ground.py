"""The light on planes. OpenGL lights only the corners of triangles, and on a plane they are far enough apart to show.

So the corners near the camera are lit once for each frame, and pixels interpolate. Further away, each is lit itself.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import Packed, on_scalars
from jaxenv.kernels.records import Chosen, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3, Z
from jaxenv.render.raytrace import lighting
from jaxenv.render.raytrace.arithmetic import between, entries, larger, smaller, whole
from jaxenv.render.raytrace.plan import Cell, Lattice, Layer, Look, Pixel, Plan, Sight, Subject
from jaxenv.render.raytrace.tile import Tile

_BITS = 10  # Of a colour's channel in a word.
_AHEAD = 0.45  # How far the lit corners are shifted to where the camera looks, as a share of their width.


def _brightest(plan: Plan) -> int:
    """A pass's white. The sum of all passes then fits a channel."""
    return (2**_BITS - 1) // (1 + len(plan.shadow_lights))


def lit_corners(plan: Plan, layer: Packed[Layer], sight: Packed[Sight], look: Packed[Look], rgba: Any) -> Any:
    """For one plane, the words of each corner, and the place of the first corner in quads.

    A corner's words are the sum of its passes, and then the pass of each light that casts shadows.
    """
    columns, rows = map(int, look.layout.fill(np.asarray(look.values).tolist()).lattice.counts)
    corners = np.indices((rows, columns), np.float32)[::-1].reshape(2, -1).T
    words, firsts = jax.vmap(lambda corner: _light_corner(plan, layer, sight, look, rgba, corner))(corners)
    return words, firsts[0]


def _corner(plan: Plan, layer: Layer, sight: Sight, look: Look, rgba: list[Scalar], corner: list[Scalar]) -> Any:
    eye, lattice, firsts, place = sight.eye, look.lattice, [], []
    along_axes = zip(eye.origin, eye.axes.z, sight.size, lattice.quad, lattice.counts, corner, strict=False)
    for at, ahead, half, quad, count, i in along_axes:
        half = jnp.where(half > 0, half, jnp.inf)
        wanted, most = jnp.round(at / quad + (count - 1) * (_AHEAD * ahead - 0.5)), jnp.ceil(half / quad)
        firsts.append(larger(smaller(wanted, most - count + 1), -most))
        place.append(between((firsts[-1] + i) * quad, -half, half))
    passes = lighting.passes(plan, layer.lamps, lighting.Surface(look, eye, Vec3(*rgba[:3])), Vec3(*place), Z)
    words = [sum(whole(larger(x, 0.0) * _brightest(plan)) << _BITS * i for i, x in enumerate(rgb)) for rgb in passes]
    return [sum(words), *words[1:]], firsts


_light_corner = kernel(on_scalars(_corner, 1), static_argnums=0, safeguards=False)


def interpolate(tile: Tile, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    """Sets the shade of the pixels whose quad's corners are lit."""
    firsts = jnp.unstack(read(tile.tables.first_corners, subject.shape))

    def light(_: Scalar, pixel: Pixel) -> Pixel:
        red, green, blue = _between_corners(tile, subject.look.lattice, 0, pixel.cell)
        return pixel._replace(shade=Vec3(jnp.where(pixel.cell.first < 0, -1.0, red), green, blue))

    def is_dark(n: int, _: Scalar, pixel: Pixel) -> Scalar:
        return (pixel.from_lights[n].z <= 0) & (pixel.share > 0) & (pixel.cell.first >= 0)

    def darken(n: int, x: Scalar, pixel: Pixel) -> Pixel:
        darker = pixel.shade - _between_corners(tile, subject.look.lattice, 1 + n, pixel.cell)
        return pixel._replace(shade=pixel.shade.unless(is_dark(n, x, pixel), Vec3(*map(abs, darker))))

    pixels = tile.update(blocks, lambda _, x: x._replace(cell=_cell(subject, firsts, x.patch.point)), pixels)
    pixels = tile.update(blocks, light, pixels)
    for n in range(len(tile.plan.shadow_lights)):
        dark = tile.choose(blocks, functools.partial(is_dark, n), pixels)
        pixels = tile.update(dark, functools.partial(darken, n), pixels)
    return pixels


def _cell(subject: Subject, firsts: Any, point: Vec3) -> Cell:
    """Its first entry is negative outside the corners that are lit. The quads at a plane's edge are narrower."""
    size, lattice, places = subject.sight.size, subject.look.lattice, []
    for at, half, quad, first in zip(point, size, lattice.quad, firsts, strict=False):
        most = jnp.where(half > 0, half / quad, jnp.inf)
        at = between(at * (1 / quad), 1e-4 - most, most - 1e-4)
        low, high = larger(number := jnp.floor(at), -most), smaller(number + 1, most)
        places.append((number - first, (at - low) / (high - low)))
    ((column, across), (row, down)), (columns, rows) = places, lattice.counts
    is_inside = (smaller(column, row) >= 0) & (column < columns - 1) & (row < rows - 1)
    return Cell(whole(jnp.where(is_inside, lattice.first + row * columns + column, -1.0)), across, down)


def _between_corners(tile: Tile, lattice: Lattice, n: int, cell: Cell) -> Vec3:
    """From the `n`th word of each. The quad's diagonal runs from its second corner to its third."""
    (first, across, down), table = cell, tile.tables.corners[n]
    words = [*entries(table, first, 2), *entries(table, first + whole(lattice.counts[0]), 2)]
    corners = words[1], words[2], jnp.where(across + down < 1, words[0], words[3])
    weights, total = (smaller(across, 1 - down), smaller(down, 1 - across), abs(across + down - 1)), Vec3()
    for word, weight in zip(corners, weights, strict=True):
        total += Vec3(*((word & 2**_BITS - 1 << _BITS * i).astype(np.float32) for i in range(3))) * weight
    return Vec3(*(x * (2.0 ** (-_BITS * i) / _brightest(tile.plan)) for i, x in enumerate(total)))
