"""What a Gym env says of itself."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple


class Label(NamedTuple):
    name: str | None = None  # That of its id, without the version.
    render_fps: int | None = None


def read_label(layers: Iterable[Any]) -> Label:
    """Read the name and frame rate from the outermost layer that has each.

    An env need have neither, or may have something else.
    """
    name = fps = None
    for layer in layers:
        with contextlib.suppress(Exception):
            name = name or str(layer.spec.name)
        with contextlib.suppress(Exception):
            fps = fps or round(layer.metadata["render_fps"])
    return Label(name, fps)
