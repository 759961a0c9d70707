"""The arrays of a model's looks that an env's fields can replace."""

from typing import Any

import numpy as np

from jaxenv.core.fields import require
from jaxenv.physics.mujoco.model.visuals import Visuals

# For each, the parts that have its rows, and its columns.
VISUAL_ARRAYS = {
    "geom_rgba": ("geoms", 4),
    "mat_rgba": ("materials", 4),
    **{f"light_{name}": ("lights", 3) for name in ("pos", "dir", "ambient", "diffuse", "specular")},
    "cam_pos": ("cameras", 3),
    "cam_quat": ("cameras", 4),
}


def visual_array(visuals: Visuals, name: str) -> np.ndarray:
    parts, columns = VISUAL_ARRAYS[name]
    return np.array([getattr(x, name.partition("_")[2]) for x in getattr(visuals, parts)], float).reshape(-1, columns)


def check_visual_array(env: Any, visuals: Visuals, name: str) -> None:
    if (given := np.shape(getattr(env, name))) != (shape := visual_array(visuals, name).shape):
        raise ValueError(
            f"{name} must have shape {shape}, as in MuJoCo, but has shape {given}. "
            f"env.model_info.array({name!r}) gives the model's own."
        )
    require(env, [name], "finite", np.isfinite)
    if name.endswith("rgba"):
        require(env, [name], "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
    elif name in ("light_dir", "cam_quat"):
        require(env, [name], "without a row of zeros", lambda x: x.any(axis=1))
    elif not name.endswith("pos"):
        require(env, [name], "zero or more", lambda x: x >= 0)
