"""MuJoCo Playground."""

from collections.abc import Sequence
from typing import Any, Self

from mujoco_playground import MjxEnv, registry

from jaxenv.importers.adapter import check_kind
from jaxenv.importers.brax_like import BraxLike

_EPISODE_LENGTH = 1000  # That of its training wrapper.


class Playground(BraxLike):
    model_attribute = "_mjx_model"

    def __init__(self, env: Any) -> None:
        inner = getattr(env, "unwrapped", env)
        check_kind(inner, MjxEnv, "from_playground", "registry.load(id, config_overrides={'impl': 'jax'})")
        _check_impl(inner.mjx_model.impl.value)
        config = inner._config
        super().__init__(env, config.get("episode_length", _EPISODE_LENGTH), config.get("action_repeat", 1))

    @staticmethod
    def names() -> Sequence[str]:
        suites = registry.dm_control_suite, registry.locomotion, registry.manipulation
        return [name for suite in suites for name in suite.ALL_ENVS]  # `registry.ALL_ENVS` lacks a user's own.

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        _check_impl(keywords.setdefault("impl", "jax"))
        return cls(registry.load(name, config_overrides=keywords))


def _check_impl(impl: str) -> None:
    if impl != "jax":
        raise ValueError(
            f"With impl={impl!r}, a batch shares its contact buffers, so its instances cannot be reset one by one. "
            "Load the env with config_overrides={'impl': 'jax'}."
        )
