"""From an id to a VectorEnv, whether jaxenv has the task or only Gym."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from jaxenv.bridges.from_gym import from_gym
from jaxenv.bridges.sources import check_gym_has
from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.core.vector import VectorEnv
from jaxenv.native.vectorize import vectorize
from jaxenv.physics.mujoco.model import UnsupportedModelError
from jaxenv.runtime.devices import Devices

_OF_THE_BRIDGE = set(inspect.signature(from_gym).parameters) - {"max_episode_steps"}
_OF_GYMNASIUM = {"disable_env_checker", "render_mode", "width", "height", "camera_id", "camera_name", "max_geom"}
_OF_GYMNASIUM |= {"visual_options", "task_kwargs", "environment_kwargs", "visualize_reward", "render_kwargs"}


@dataclasses.dataclass(frozen=True)
class Task:
    """What an id and its parameters mean. Its size and its devices may depend on that."""

    env_id: str
    parameters: Mapping[str, Any]
    env: Env | None  # None if it is Gym's.

    @property
    def num_agents(self) -> int:
        return (self.env and self.env.num_agents) or 1

    def build(self, num_envs: int, devices: Devices = None, **host_options: Any) -> VectorEnv:
        """`devices` is for a native task. `host_options` are defaults for the keywords of `from_gym`."""
        if self.env is None:
            return from_gym(self.env_id, num_envs, **{**host_options, **self.parameters})
        return vectorize(self.env, num_envs, devices=devices)


def resolve(
    env_id: str, parameters: Mapping[str, Any], bridged: bool | None = None, make: Callable[..., Env] = registry.make
) -> Task:
    """The native task if there is one, unless `bridged` says which."""
    bridged = needs_bridge(env_id, parameters) if bridged is None else bridged
    return Task(env_id, parameters, None if bridged else make(env_id, **parameters))


def needs_bridge(env_id: str, parameters: Mapping[str, Any] | None = None) -> bool:
    """Whether Gym has this task and jaxenv does not. An id that neither has is refused."""
    if entry := registry.find(env_id):
        return entry.was_bridged and _what_only_gym_takes(env_id, parameters or {}) is not None
    try:
        check_gym_has(env_id, also_known=() if env_id in registry.ONLY_BRIDGED else registry.env_ids())
    except ValueError:
        if registry.meant_id(env_id) in (None, env_id) or env_id.startswith("ALE/"):
            raise
        raise registry.unknown(env_id) from None
    return True


def fallback_notice(env_id: str, parameters: Mapping[str, Any], envs: VectorEnv) -> str:
    if registry.find(env_id) is None:
        reason = f"jaxenv has no native {env_id}"
    elif unknown := _what_only_gym_takes(env_id, parameters):
        reason = f"The native {env_id} does not take {unknown}"
    else:
        reason = f"This run did not begin on the native {env_id}"
    notice = f"{reason}, so Gym's runs through the bridge, {envs.metadata.place}."
    return f"{notice} That is much slower. {registry.older_version_hint(env_id)}".strip()


def _what_only_gym_takes(env_id: str, parameters: Mapping[str, Any]) -> str | None:
    if options := sorted(parameters.keys() & (_OF_THE_BRIDGE | _OF_GYMNASIUM)):
        return " or ".join(options)
    try:
        registry.make(env_id, **parameters)
    except UnsupportedModelError as refusal:
        return f"a model with {refusal.feature}"
    return None
