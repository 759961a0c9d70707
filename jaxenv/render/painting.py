"""The path from which `wrappers/pixel_observation.py` imports `in_grey`."""

from jaxenv.render.canvas import in_grey

__all__ = ["in_grey"]
