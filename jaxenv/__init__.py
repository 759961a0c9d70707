"""Gymnasium's reinforcement-learning tasks as pure JAX functions.

Importing this builds no array, starts no back end and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING

from jaxenv import envs as envs  # Registers the built-in ids.
from jaxenv import render, spaces, wrappers
from jaxenv.checking.check_env import check_env
from jaxenv.checking.fault import EnvCheckError
from jaxenv.core.configure import configure
from jaxenv.core.env import Env
from jaxenv.core.registry import env_ids, make, register
from jaxenv.core.struct import field
from jaxenv.core.timestep import TimeStep, VectorTimeStep
from jaxenv.core.vector import VectorEnv
from jaxenv.core.vectorize import make_vec, vectorize
from jaxenv.loops.evaluate import Evaluation, evaluate
from jaxenv.loops.rollout import Trajectory, rollout

__all__ = [
    "Env",
    "EnvCheckError",
    "Evaluation",
    "TimeStep",
    "Trajectory",
    "VectorEnv",
    "VectorTimeStep",
    "check_env",
    "configure",
    "env_ids",
    "evaluate",
    "field",
    "make",
    "make_vec",
    "register",
    "render",
    "rollout",
    "spaces",
    "vectorize",
    "wrappers",
]

if TYPE_CHECKING:
    from jaxenv import training as training
else:

    def __getattr__(name: str) -> object:
        if name == "training":  # Loaded on first use, since it brings Flax, Optax and Orbax.
            return importlib.import_module("jaxenv.training")
        raise AttributeError(f"module 'jaxenv' has no attribute {name!r}")
