"""Tasks on MuJoCo models of your own."""

from jaxenv.envs.mujoco.base import MujocoEnv
from jaxenv.envs.mujoco.kinematics import Kinematics
from jaxenv.envs.mujoco.model_info import ModelInfo
from jaxenv.envs.mujoco.models import built_in_model, load_model
from jaxenv.envs.mujoco.pictures.flat import FlatView
from jaxenv.envs.mujoco.pictures.staging import Marker, Staging
from jaxenv.envs.mujoco.states import MujocoState

__all__ = [
    "FlatView",
    "Kinematics",
    "Marker",
    "ModelInfo",
    "MujocoEnv",
    "MujocoState",
    "Staging",
    "built_in_model",
    "load_model",
]
