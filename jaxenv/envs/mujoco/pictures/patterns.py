"""MJCF's built-in textures, with the very bytes that MuJoCo's compiler gives them."""

import functools
import math

import numpy as np

from jaxenv.physics.mujoco.model.visuals import Pattern

_UP, _DOWN = 2, 3  # Among a cube's faces.
# The 64-bit Mersenne Twister of Matsumoto and Nishimura, and the seed of MuJoCo's random marks.
_SEED, _WORDS, _HALF = 42, 312, 156
_MULTIPLIER, _TWIST, _LOW_BITS = 6364136223846793005, np.uint64(0xB5026F5AA96619E9), np.uint64(2**31 - 1)


@functools.lru_cache(8)
def generated(pattern: Pattern, is_cube: bool) -> np.ndarray:
    """Bytes of shape [height, width, 3]. A cube has six square faces, one above the other."""
    faces = _cube(pattern) if is_cube else _sheet(pattern)[None]
    _, height, width, _ = faces.shape
    color = _bytes(pattern.markrgb)
    if pattern.mark == "edge":
        faces[:, [0, -1]] = faces[:, :, [0, -1]] = color
    elif pattern.mark == "cross":
        faces[:, [(height - 1) // 2, height // 2]] = faces[:, :, [(width - 1) // 2, width // 2]] = color
    elif pattern.mark == "random":
        faces.reshape(-1, 3)[_draws_below(pattern.random, faces.size // 3)] = color
    return faces.reshape(-1, width, 3)


def _sheet(pattern: Pattern) -> np.ndarray:
    if pattern.builtin == "gradient":
        x, y = _coordinates(pattern.height, pattern.width)
        return _blend(pattern.rgb2, pattern.rgb1, 2 * np.sqrt(x * x + y * y) - 1)
    other = pattern.rgb2 if pattern.builtin == "checker" else pattern.rgb1
    return _checker(pattern.height, pattern.width, pattern.rgb1, other)


def _cube(pattern: Pattern) -> np.ndarray:
    width, first, second = pattern.width, pattern.rgb1, pattern.rgb2
    if pattern.builtin == "checker":
        return np.stack([_checker(width, width, first, second)] * 4 + [_checker(width, width, second, first)] * 2)
    faces = np.empty((6, width, width, 3), np.uint8)
    if pattern.builtin == "flat":
        faces[:], faces[_DOWN] = _bytes(first), _bytes(second)
        return faces
    x, y = _coordinates(width, width)
    distance = np.sqrt(1 + x * x + y * y)
    elevation_above = 1 - np.arccos(1 / distance) / (math.pi / 2)
    faces[:] = _blend(first, second, np.arcsin(y / distance) / (math.pi / 2))
    faces[_UP], faces[_DOWN] = _blend(first, second, elevation_above), _blend(first, second, -elevation_above)
    return faces


def _bytes(color: np.typing.ArrayLike) -> np.ndarray:
    return (255 * np.asarray(color, float)).astype(np.uint8)


def _coordinates(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """From -1 to 1, with y upward."""
    return 2 * np.arange(width)[None] / max(width - 1, 1) - 1, 1 - 2 * np.arange(height)[:, None] / max(height - 1, 1)


def _blend(high: tuple[float, ...], low: tuple[float, ...], place: np.ndarray) -> np.ndarray:
    """Along a sigmoid, from one colour at -1 to the other at 1."""
    share = np.clip(0.5 * (1 + place / np.sqrt(1 + place * place) / (1 / math.sqrt(2))), 0, 1)
    return np.stack([_bytes(share * a + (1 - share) * b) for a, b in zip(high, low, strict=True)], axis=-1)


def _checker(height: int, width: int, first: tuple[float, ...], second: tuple[float, ...]) -> np.ndarray:
    is_first = (np.arange(height)[:, None] < height // 2) == (np.arange(width)[None] < width // 2)
    return np.where(is_first[..., None], _bytes(first), _bytes(second))


@functools.lru_cache(4)
def _draws_below(probability: float, count: int) -> np.ndarray:
    """Which of the generator's first draws from 0 to 1 are below this."""
    words = np.empty(_WORDS + count + _HALF, np.uint64)
    words[0] = word = _SEED
    for i in range(1, _WORDS):
        words[i] = word = (_MULTIPLIER * (word ^ word >> 62) + i) % 2**64
    twists = np.array([0, _TWIST], np.uint64)
    for i in range(0, count, _HALF):  # No word needs any of the last so many.
        mixed = words[i : i + _HALF] & ~_LOW_BITS | words[i + 1 : i + _HALF + 1] & _LOW_BITS
        twisted = mixed >> 1 ^ twists[(mixed & 1).view(np.int64)]
        words[i + _WORDS : i + _WORDS + _HALF] = words[i + _HALF : i + _WORDS] ^ twisted
    draws = words[_WORDS : _WORDS + count]
    draws ^= draws >> 29 & 0x5555555555555555
    draws ^= draws << 17 & 0x71D67FFFEDA60000
    draws ^= draws << 37 & 0xFFF7EEE000000000
    return np.flatnonzero((draws ^ draws >> 43) < probability * 2.0**64)
