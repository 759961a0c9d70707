"""Tasks on planar MuJoCo models of your own."""

from jaxenv.envs.mujoco.planar.base import PlanarEnv, PlanarState, load_model

__all__ = ["PlanarEnv", "PlanarState", "load_model"]
