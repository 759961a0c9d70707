"""Drawing in JAX, and saving what was drawn."""

from jaxenv.render import palette
from jaxenv.render.canvas import Canvas
from jaxenv.render.video import save_gif

__all__ = ["Canvas", "palette", "save_gif"]
