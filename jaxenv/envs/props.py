"""Things that several envs draw."""

from typing import Any

from jaxenv.render import Canvas, palette
from jaxenv.render.canvas import Point


def draw_flag(canvas: Canvas, foot: Point, height: float, color: str = palette.GREEN, opacity: Any = 1.0) -> None:
    """A pennant on a pole. The height is negative on a canvas whose y runs downwards."""
    x, y = foot
    cloth = [(x, y + height), (x + 0.62 * abs(height), y + 0.77 * height), (x, y + 0.54 * height)]
    canvas.polygon(cloth, color, opacity)
    canvas.line(foot, (x, y + height), 0.07 * abs(height), palette.INK, opacity)
