"""Brax."""

from collections.abc import Sequence
from typing import Any, Self

import jax
from brax import envs

from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Settings, check_kind
from jaxenv.importers.brax_like import BraxLike, explaining_new_mujoco

_EPISODE_LENGTH = 1000  # That of `envs.create`.


class Brax(BraxLike):
    model_attribute = "sys"

    def __init__(self, env: Any) -> None:
        check_kind(env, envs.Env, "from_brax", "brax.envs.get_environment(id)")
        super().__init__(env, _EPISODE_LENGTH, action_repeat=1)

    @staticmethod
    def names() -> Sequence[str]:
        return list(envs._envs)  # Brax has no public list.

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        if "batch_size" in keywords:
            raise TypeError("An Env is one instance, so it takes no batch_size. Use make_vec(id, num_envs).")
        return cls(envs.create(name, auto_reset=False, **keywords))

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        with explaining_new_mujoco():
            return super().reset(settings, key)
