"""Strings as small pictures, made while tracing."""

import math
from collections.abc import Sequence

import numpy as np

_FONT_SIZE = 96  # Drawn large and shrunk, so that any height and stretch looks smooth.


def rasterize(strings: Sequence[str], height: float, stretch: float) -> np.ndarray:
    """Each string's coverage, centred, as uint8 [strings, rows, columns], for a font of `height` pixels."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(_FONT_SIZE)
    large = (math.ceil(max(map(font.getlength, strings))) + _FONT_SIZE // 4, round(1.4 * _FONT_SIZE))
    scale = height / _FONT_SIZE
    small = (max(1, round(large[0] * scale * stretch)), max(1, round(large[1] * scale)))
    sprites = []
    for string in strings:
        sprite = Image.new("L", large)
        ImageDraw.Draw(sprite).text((large[0] / 2, large[1] / 2), string, 255, font, anchor="mm", stroke_width=1)
        sprites.append(np.asarray(sprite.resize(small, Image.Resampling.LANCZOS)))
    return np.stack(sprites)
