"""Tasks on MuJoCo models of your own."""

from jaxenv.envs.mujoco.models import load_model
from jaxenv.envs.mujoco.spatial.base import MujocoEnv, MujocoState

__all__ = ["MujocoEnv", "MujocoState", "load_model"]
