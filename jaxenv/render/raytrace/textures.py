"""Textures as one table of words, and OpenGL's trilinear filter on it.

A *sheet* has a texture's levels one below the other, each with a border, so that a filter need not wrap or clamp.
Further sheets have each level blended with the next ahead of time, so that a pixel reads four texels and not eight.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.raytrace.arithmetic import between, bits_of, entries, larger, power_of_two, whole
from jaxenv.render.raytrace.plan import Atlas, Cell
from jaxenv.render.raytrace.scene import Texture

PAGE = 1024  # A table of floats cannot hold a large index, so it counts pages of this many entries.
_SMALL = 2**20  # The most texels of a texture that gets four sheets. A larger one gets two.
_MASKS = 0xFF, 0xFF00, 0xFF0000


def in_pages(entries: np.ndarray) -> np.ndarray:
    return np.pad(entries.ravel(), (0, -entries.size % PAGE))


@functools.lru_cache(64)
def atlas_of(texture: Texture) -> tuple[Atlas, np.ndarray]:
    """With its texels, which start on page 0."""
    level, (height, width) = _faces(texture), texture.pixels.shape[-3:-1]
    last_level = max(height, width).bit_length() - 1
    blends, rows = 4 if level.size <= 3 * _SMALL else 2, _first_row(height, 0.5**last_level, last_level) + 3
    border, texels = "edge" if texture.is_cube else "wrap", np.zeros((len(level), blends, rows, width + 2), np.int32)
    for number in range(last_level + 1):
        row, next_level = _first_row(height, 0.5**number, number), _halved(level)
        change = _resampled(next_level, level.shape[1:3], border) - level
        for blend in range(blends):
            words = _words(level + change * (blend / blends), border)
            texels[:, blend, row : row + words.shape[1], : words.shape[2]] = words
        level = next_level
    return Atlas(0, width, height, rows, blends * (len(texels) > 1), blends, last_level), in_pages(texels)


@functools.lru_cache(16)
def sky_texels(skybox: Texture, pitch: float) -> np.ndarray:
    """The sky is as far away in every frame, so it is filtered once, for pixels of this size."""
    level, blur = _faces(skybox), math.log2(max(pitch * skybox.pixels.shape[1] / 2, 1))
    for _ in range(int(blur)):
        level = _halved(level)
    level = level + (_resampled(_halved(level), level.shape[1:3]) - level) * np.float32(blur % 1)
    return _words(np.broadcast_to(level, (6, *level.shape[1:])), "edge")


def _faces(texture: Texture) -> np.ndarray:
    shades = np.arange(256, dtype=np.float32) / 255
    if texture.is_srgb:
        shades = np.where(shades <= 0.04045, shades / 12.92, ((shades + 0.055) / 1.055) ** 2.4)
    faces: np.ndarray = (255 * shades)[texture.pixels.reshape(-1, *texture.pixels.shape[-3:])]
    return faces


def _halved(faces: np.ndarray) -> np.ndarray:
    return _resampled(faces, [max(count // 2, 1) for count in faces.shape[1:3]])


def _resampled(faces: np.ndarray, size: Any, border: Any = "edge") -> np.ndarray:
    """Linearly, as OpenGL makes a level from the last."""
    mode: Any = "wrap" if border == "wrap" else "clip"
    for axis, count in enumerate(size, start=1):
        places = (np.arange(count) + 0.5) * faces.shape[axis] / count - 0.5
        before, after = (faces.take(rounded(places).astype(int), axis, mode=mode) for rounded in (np.floor, np.ceil))
        faces = before + (after - before) * (places % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
    return faces


def _words(faces: np.ndarray, border: Any) -> np.ndarray:
    red, green, blue = np.moveaxis(np.rint(faces).astype(np.int32), -1, 0)
    return np.pad(red | green << 8 | blue << 16, ((0, 0), (1, 1), (1, 1)), border)


def _first_row(height: Any, scale: Any, level: Any) -> Any:
    row = 2 * height * (1 - scale) + 4 * level
    return int(row) if isinstance(row, float) else jnp.floor(row)


def cell_in(atlas: Atlas, face: Scalar, u: Scalar, v: Scalar, square_step: Scalar) -> Cell:
    """At `u` and `v` from 0 to 1. `square_step` is the square of a pixel's size in texels."""
    # A float's bits are nearly its logarithm. OpenGL allows that.
    blur = bits_of(square_step).astype(np.float32) * 2.0**-24 + (0.5 / atlas.blends - 63.5)
    level = jnp.floor(blur := between(blur, 0.0, atlas.last_level))
    scale, sheet = power_of_two(-whole(level)), face * atlas.sheets_a_face + jnp.floor((blur - level) * atlas.blends)
    width, height = (larger(jnp.floor(count * scale), 1.0) for count in (atlas.width, atlas.height))
    above = _first_row(atlas.height, scale, level) + sheet * atlas.rows_a_sheet
    return cell_at(whole(atlas.page) * PAGE, stride_of(atlas), u * width, v * height, above)


def stride_of(atlas: Atlas) -> Any:
    return whole(atlas.width) + 2


def cell_at(first: Any, stride: Any, x: Scalar, y: Scalar, above: Scalar) -> Cell:
    """`x` and `y` count texels from the image's corner, and `above` the rows before its border."""
    column, row = jnp.floor(x := x + 0.5), jnp.floor(y := y + 0.5)
    return Cell(first + whole(row + above) * stride + whole(column), x - column, y - row)


def bilinear(texels: Any, stride: Any, cell: Cell) -> Vec3:
    total = Vec3()
    for start, share in ((cell.first, 1 - cell.down), (cell.first + stride, cell.down)):
        right = share * cell.across
        for word, weight in zip(entries(texels, start, 2), (share - right, right), strict=True):
            total += Vec3(*((word & mask).astype(np.float32) for mask in _MASKS)) * weight
    return Vec3(*(x * (1 / mask) for x, mask in zip(total, _MASKS, strict=True)))


def on_cube(toward: Vec3) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """The face of a cube map, `u` and `v` on it, and how far one unit across the direction moves them."""
    x, y, z = toward
    by_x = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    by_y = ~by_x & (abs(y) >= abs(z))
    major = jnp.where(by_x, x, jnp.where(by_y, y, z))
    per_major = 0.5 / major
    rate = abs(per_major)
    u = jnp.where(by_x, -z, x) * jnp.where(by_y, rate, per_major)
    v = jnp.where(by_y, z * per_major, -y * rate)
    return jnp.where(by_x, 0.0, jnp.where(by_y, 2.0, 4.0)) + (major < 0), u + 0.5, v + 0.5, rate
