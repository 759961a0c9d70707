"""The window: a frame, some lines of text, and the keys that are down."""

import contextlib
import functools
import os
import textwrap
from typing import Any

import numpy as np

from jaxenv.runtime.packages import imported_pygame

_SMALLEST_HEIGHT, _SMALLEST_WIDTH = 400, 600  # A small frame is enlarged, and a narrow one centred.
_LINE_HEIGHT, _MARGIN, _CHARACTER_WIDTH = 20, 6, 7.2
_BACKGROUND, _STATUS_COLOR, _HELP_COLOR = "#22303f", "#ffffff", "#a9b6c4"


class Window:
    """The game's window. Making one checks that there is a display. `open` shows it.

    Attributes:
        held: The names of the keys that are down or were tapped since the last `poll`, the latest last.
        pressed: Those that went down since then.
    """

    def __init__(self) -> None:
        self._pygame = _started_pygame()
        self._down: list[str] = []
        self.held: list[str] = []
        self.pressed: list[str] = []
        self._text = functools.lru_cache(maxsize=16)(self._pygame.font.Font(None, 22).render)

    def open(self, title: str, frame: np.ndarray, help_lines: list[str]) -> None:
        height, width = (each * max(1, round(_SMALLEST_HEIGHT / len(frame))) for each in frame.shape[:2])
        whole_width = max(width, _SMALLEST_WIDTH)
        lines = [part for line in help_lines for part in textwrap.wrap(line, int(whole_width / _CHARACTER_WIDTH))]
        self._pygame.display.set_caption(title)
        self._screen = self._pygame.display.set_mode((whole_width, height + (len(lines) + 1) * _LINE_HEIGHT + _MARGIN))
        self._picture = self._pygame.Rect((whole_width - width) // 2, 0, width, height)
        self._screen.fill(_BACKGROUND)
        for number, line in enumerate(lines, start=1):
            self._write(number, line, _HELP_COLOR)

    def poll(self) -> None:
        """Closing the window counts as the escape key."""
        pygame, self.pressed = self._pygame, []
        for event in pygame.event.get():
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                name = pygame.key.name(event.key)
                self._down = [each for each in self._down if each != name]
                if event.type == pygame.KEYDOWN:
                    self._down.append(name)
                    self.pressed.append(name)
            elif event.type == pygame.QUIT:
                self.pressed.append("escape")
        self.held = [*(each for each in self._down if each not in self.pressed), *self.pressed]

    def draw(self, frame: np.ndarray, status: str) -> None:
        image = self._pygame.image.frombuffer(np.ascontiguousarray(frame), frame.shape[1::-1], "RGB")
        if image.get_size() != self._picture.size:
            image = self._pygame.transform.scale(image, self._picture.size)
        self._screen.blit(image, self._picture)
        self._write(0, status, _STATUS_COLOR)

    def show(self) -> None:
        """Put what was drawn on the screen."""
        self._pygame.display.flip()

    def close(self) -> None:
        self._pygame.display.quit()

    def _write(self, line: int, text: str, color: str) -> None:
        top = self._picture.bottom + line * _LINE_HEIGHT + _MARGIN
        self._screen.fill(_BACKGROUND, (0, top, self._screen.get_width(), _LINE_HEIGHT))
        self._screen.blit(self._text(text, True, color), (_MARGIN, top))


def _started_pygame() -> Any:
    pygame = imported_pygame("Playing")
    with contextlib.suppress(pygame.error):
        pygame.display.init()
    driver = pygame.display.get_driver() if pygame.display.get_init() else None
    if driver is None or (driver in ("offscreen", "dummy") and driver != os.environ.get("SDL_VIDEODRIVER")):
        pygame.display.quit()
        raise OSError("There is no display to open a window on. Play on a desktop, or over `ssh -X`.")
    if driver == "x11":  # Without a GPU, OpenGL would take most of a frame. Cocoa and Wayland have no other way.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
    pygame.font.init()
    return pygame
