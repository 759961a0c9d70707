"""Animations."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from jax.typing import ArrayLike

_SHORTEST_FRAME_MS = 20  # Browsers slow a GIF down if its frames are any shorter.
_MOST_FRAMES_WAITING = 8


def save_gif(path: str | os.PathLike[str], frames: Iterable[ArrayLike], fps: float = 30) -> None:
    """Write uint8 frames of shape [height, width, 3] as a looping GIF. The format shows at most 50 a second."""
    from PIL import Image

    if not fps > 0:
        raise ValueError(f"fps must be positive, but got {fps}.")
    jobs = []
    with ThreadPoolExecutor(2) as pool:  # Choosing a frame's palette takes longer than drawing the next.
        for frame in map(_checked_frame, frames):
            jobs.append(pool.submit(Image.fromarray(frame).quantize, method=Image.Quantize.FASTOCTREE))
            wait(jobs[-_MOST_FRAMES_WAITING - 1 : -_MOST_FRAMES_WAITING])
    images = [job.result() for job in jobs]
    if not images:
        raise ValueError("There are no frames to save.")
    duration = max(_SHORTEST_FRAME_MS, 10 * round(100 / fps))
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=duration, loop=0, optimize=False)


def _checked_frame(frame: ArrayLike) -> np.ndarray:
    array = np.asarray(frame)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(f"A frame must be uint8 of shape [height, width, 3], but got {array.dtype} {array.shape}.")
    return array
