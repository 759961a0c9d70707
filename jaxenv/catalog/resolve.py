"""From an id to a VectorEnv, whether jaxenv has the task or only Gym."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from jaxenv.bridges.from_gym import from_gym
from jaxenv.bridges.sources import check_gym_has
from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.core.vector import VectorEnv
from jaxenv.native.vectorize import vectorize
from jaxenv.runtime.devices import Devices


@dataclasses.dataclass(frozen=True)
class Task:
    """What an id and its parameters mean: a native env, or one of Gym's that runs through the bridge."""

    env_id: str
    parameters: Mapping[str, Any]
    bridged: bool
    recipe: Mapping[str, Any]  # As in `registry.Entry`. It is empty for a bridged task.
    make: Callable[..., Env]

    @functools.cached_property
    def env(self) -> Env | None:
        """The native env, made when it is first needed, or None for a bridged task."""
        return None if self.bridged else self.make(self.env_id, **self.parameters)

    def with_parameters(self, parameters: Mapping[str, Any]) -> "Task":
        """The same task with these parameters, whose env is made anew."""
        return dataclasses.replace(self, parameters=parameters)

    @property
    def num_agents(self) -> int:
        return (self.env and self.env.num_agents) or 1

    def build(self, num_envs: int, devices: Devices = None, **host_options: Any) -> VectorEnv:
        """Build the envs. `devices` is for a native task, and `host_options` are default keywords for `from_gym`."""
        if self.env is not None:
            return vectorize(self.env, num_envs, devices=devices)
        try:
            return from_gym(self.env_id, num_envs, **{**host_options, **self.parameters})
        except Exception as error:
            if hint := registry.older_version_hint(self.env_id):  # Gymnasium lists such ids, but cannot make them.
                error.add_note(f"jaxenv has no native {self.env_id}. {hint}")
            raise


def resolve(
    env_id: str, parameters: Mapping[str, Any], bridged: bool | None = None, make: Callable[..., Env] = registry.make
) -> Task:
    """The id means the native task if there is one, unless `bridged` says which."""
    bridged = needs_bridge(env_id) if bridged is None else bridged
    entry = None if bridged else registry.entry_of(env_id)
    return Task(env_id, parameters, bridged, entry.recipe_for(parameters) if entry else {}, make)


def needs_bridge(env_id: str) -> bool:
    """Whether Gym has this task and jaxenv does not. An id that neither has is refused."""
    if registry.find(env_id):
        return False
    try:
        check_gym_has(env_id, also_known=registry.env_ids())
    except ValueError:
        if registry.meant_id(env_id) in (None, env_id) or env_id.startswith("ALE/"):
            raise
        raise registry.unknown(env_id) from None
    return True


def bridge_notice(env_id: str, envs: VectorEnv) -> str:
    """A line that tells the user why these envs are slow."""
    notice = f"{env_id} runs in Gym, through the bridge, {envs.metadata.place}."
    return f"{notice} That is much slower than a native env. {registry.older_version_hint(env_id)}".strip()
