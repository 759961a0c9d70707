"""Animations."""

import os
from collections.abc import Iterable

import numpy as np
from jax.typing import ArrayLike

_SHORTEST_FRAME_MS = 20  # Browsers slow a GIF down if its frames are any shorter.


def save_gif(path: str | os.PathLike[str], frames: Iterable[ArrayLike], fps: float = 30) -> None:
    """Write uint8 frames of shape [height, width, 3] as a looping GIF. The format shows at most 50 a second."""
    from PIL import Image

    if not fps > 0:
        raise ValueError(f"fps must be positive, but got {fps}.")
    images = []
    for frame in map(np.asarray, frames):
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise ValueError(f"A frame must be uint8 of shape [height, width, 3], but got {frame.dtype} {frame.shape}.")
        images.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))
    if not images:
        raise ValueError("There are no frames to save.")
    duration = max(_SHORTEST_FRAME_MS, 10 * round(100 / fps))
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=duration, loop=0, optimize=False)
