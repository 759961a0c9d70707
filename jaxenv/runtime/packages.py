"""Other packages: which are installed, and those that need care to import."""

import os
from importlib import metadata
from typing import Any


def installed_version(package: str) -> str | None:
    """A package's version, or None if it is not installed, as for jaxenv itself if it is run from a checkout."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def imported_pygame(user: str) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL would swallow SIGTERM.
    try:
        import pygame
    except ImportError as error:
        raise ImportError(f'{user} needs pygame-ce. Install it with `pip install "jaxenv[play]"`.') from error
    return pygame
