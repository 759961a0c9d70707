"""Gymnasium's render modes. In two of them, an env draws itself at each step without being asked."""

import importlib.util
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxenv.runtime.packages import imported_pygame

WATCHED_MODES = ("human", "rgb_array_list")
RENDER_MODES = ("rgb_array", *WATCHED_MODES)


def listed_modes(render_mode: str | None) -> list[str]:
    """For `metadata`. Gymnasium's checker tries each, and an env lists "rgb_array_list" only while it is in it."""
    modes = ["human", "rgb_array"] if importlib.util.find_spec("pygame") else ["rgb_array"]
    return modes if render_mode in (None, *modes) else [*modes, str(render_mode)]


class Viewer:
    """Shows the instances' frames in a window, or keeps those of each one's episode until they are asked for."""

    def __init__(self, count: int) -> None:
        self._count, self._kept = count, dict[int, list[np.ndarray]]()
        self._shown_at: float | None = None

    def watch(self, export: Any, frames: Sequence[np.ndarray], began: Any, stepped: Any) -> None:
        """`began` and `stepped` are masks of what has just happened to each instance."""
        if export.render_mode == "human":
            self.show(frames, export.metadata["render_fps"])
            return
        for i in np.flatnonzero(np.logical_or(began, stepped)).tolist():
            if began[i]:
                self._kept.pop(i, None)
            self._kept.setdefault(i, []).append(frames[i])

    def take(self) -> tuple[list[np.ndarray], ...]:
        return tuple(self._kept.pop(i, []) for i in range(self._count))

    def show(self, frames: Sequence[np.ndarray], fps: float) -> None:
        pygame = _pygame()
        pygame.display.init()
        size, screen = frames[0].shape[1::-1], pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        _tile(screen, frames)
        pygame.event.pump()
        if self._shown_at is not None:
            time.sleep(np.clip(self._shown_at + 1 / fps - time.monotonic(), 0, 1 / fps))
        self._shown_at = time.monotonic()
        pygame.display.flip()

    def close(self) -> None:
        if self._shown_at is not None:
            _pygame().display.quit()
            self._shown_at = None


def _tile(screen: Any, frames: Sequence[np.ndarray]) -> None:
    pygame, columns = _pygame(), math.ceil(math.sqrt(len(frames)))
    width, height = (max(1, side // columns) for side in screen.get_size())
    for i, frame in enumerate(frames):
        image = pygame.image.frombuffer(np.ascontiguousarray(frame), frame.shape[1::-1], "RGB")
        screen.blit(pygame.transform.smoothscale(image, (width, height)), (i % columns * width, i // columns * height))


def _pygame() -> Any:
    return imported_pygame("render_mode='human'")
