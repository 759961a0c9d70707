"""Tasks on planar MuJoCo models of your own."""

from jaxenv.envs.mujoco.base import PlanarEnv, PlanarState
from jaxenv.envs.mujoco.models import load_model

__all__ = ["PlanarEnv", "PlanarState", "load_model"]
