"""Flat pictures. A `Canvas` lists its shapes, and a painter turns them into pixels."""

from jaxenv.render.canvas.canvas import Canvas
from jaxenv.render.canvas.painting import in_grey

__all__ = ["Canvas", "in_grey"]
