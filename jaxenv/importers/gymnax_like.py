"""What gymnax and Craftax, which copies its interface, have in common."""

from typing import Any, ClassVar

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings
from jaxenv.importers.spaces import from_gymnax_like


class GymnaxLike(Adapter):
    limit_field: ClassVar[str]

    def __init__(self, env: Any, params: Any) -> None:
        super().__init__(env)
        self.params = env.default_params if params is None else params
        if not hasattr(self.params, self.limit_field):
            raise TypeError(f"params must be like env.default_params, but is a {type(self.params).__name__}.")
        self.limit = int(getattr(self.params, self.limit_field))

    def parameters(self) -> dict[str, PyTree]:
        return {name: value for name, value in super().parameters().items() if name != self.limit_field}

    def default_parameters(self) -> dict[str, PyTree]:
        defaults = self.env.default_params
        return {name: getattr(defaults, name, value) for name, value in self.parameters().items()}

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        obs, state = self.env.reset_env(key, self.bound(settings))
        return state, obs

    def action_space(self, settings: Settings) -> Space:
        return from_gymnax_like(self.env.action_space(self.bound(settings)))

    def declared_observations(self, settings: Settings) -> Space | None:
        return from_gymnax_like(self.env.observation_space(self.bound(settings)))

    def bound(self, settings: Settings) -> Any:
        return self.params.replace(**settings.parameters, **{self.limit_field: settings.limit})
