"""Other packages: which are installed, and those that need care to import."""

import importlib
import os
from importlib import metadata
from typing import Any


def installed_version(package: str) -> str | None:
    """A package's version, or None if it is not installed, as for jaxenv itself if it is run from a checkout."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def check_extra(extra: str, user: str, *also: str) -> None:
    """Refuse to go on without the package of this name, or without the others that its extra installs."""
    try:
        for name in (extra, *also):
            importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f'{user} needs {extra} ({error}). Install it with `pip install "jaxenv[{extra}]"`.'
        ) from error


def imported_pygame(user: str) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL would swallow SIGTERM.
    try:
        import pygame
    except ImportError as error:
        raise ImportError(f'{user} needs pygame-ce. Install it with `pip install "jaxenv[play]"`.') from error
    return pygame
