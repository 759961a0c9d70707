"""What a dataset says of its env: the spaces, and the spec from which Minari makes it again."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import jax
from gymnasium.envs.registration import EnvSpec

from jaxenv import wrappers
from jaxenv.bridges.bridged import BridgedVectorEnv
from jaxenv.bridges.sources import check_gym_has
from jaxenv.catalog.identify import Identity, identify
from jaxenv.core.registry import REGISTRY
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.conversion import from_gymnasium, to_gymnasium
from jaxenv.core.struct import field_values
from jaxenv.core.vector import VectorEnv
from jaxenv.datasets import recover
from jaxenv.wrappers.base import Wrapper

_WHOLE_GAMES = {"reward_clipping": False, "episodic_life": False, "life_loss_info": False}  # As a dataset has Atari's.


class Task(NamedTuple):
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    spec: EnvSpec | None


def task_of(envs: VectorEnv, limit: int | None, given: str | EnvSpec | Identity | None) -> Task:
    """The original's task if there is one, so that a reader needs no jaxenv. `limit` is where episodes are cut."""
    if not isinstance(given, Identity | None):
        return _made(_checked_spec(given), envs)
    for spec in _specs(envs, given):
        with contextlib.suppress(Exception):  # It lacks a package, or takes other keywords.
            return _made(dataclasses.replace(spec, max_episode_steps=limit), envs)
    return Task(to_gymnasium(envs.observation_space), to_gymnasium(envs.action_space), None)


def _checked_spec(given: Any) -> EnvSpec:
    if isinstance(given, str):
        check_gym_has(given, also_known=())
        return gymnasium.spec(given.rpartition(":")[2])
    if not isinstance(given, EnvSpec):
        raise TypeError(f"env_spec must be a Gymnasium id or an EnvSpec, but got {given!r}.")
    return given


def _specs(envs: VectorEnv, hint: Identity | None) -> Iterator[EnvSpec]:
    if isinstance(envs, BridgedVectorEnv):
        with contextlib.suppress(Exception):
            spec, *others = envs.get_attr("spec")
            if isinstance(spec, EnvSpec) and all(each == spec for each in others) and not envs._host.has_set_attr:
                yield spec
    elif (layers := _layers(envs)) is not None and (identity := identify(envs.unwrapped, hint)):
        yield from _specs_of_native(identity, layers)


def _layers(envs: VectorEnv) -> recover.Layers | None:
    """None if a wrapper is the user's own. One that holds a function or an array fails later, as JSON."""
    if not isinstance(envs, Wrapper):
        return []
    if (inner := _layers(envs.envs)) is None or getattr(wrappers, type(envs).__name__, None) is not type(envs):
        return None
    return [*inner, (type(envs).__name__, {name: x for name, x in field_values(envs).items() if name != "envs"})]


def _specs_of_native(identity: Identity, layers: recover.Layers) -> Iterator[EnvSpec]:
    env_id, parameters = identity.env_id, {**identity.parameters}
    if parameters.get("preprocess") and env_id in REGISTRY and REGISTRY[env_id].name.startswith("jaxenv.envs.atari."):
        parameters |= _WHOLE_GAMES
    if layers:
        parameters["wrappers"] = layers
    else:
        parameters.pop("max_episode_steps", None)
    if not layers and not env_id.startswith("dm_control/") and ":" not in env_id:  # Shimmy's specs cannot be stored.
        with contextlib.suppress(ValueError):
            original = _checked_spec(env_id)
            yield dataclasses.replace(original, kwargs=original.kwargs | parameters)
    name = re.sub(r"[^\w.-]", "-", env_id.rpartition(":")[2])
    yield EnvSpec(f"jaxenv/{name}", f"{recover.__name__}:make_env", kwargs={"env_id": env_id, **parameters})


def _made(spec: EnvSpec, envs: VectorEnv) -> Task:
    """The task as a reader will get it, whose spaces may have wider dtypes than ours."""
    with _quietly(spec):
        env = gymnasium.make(EnvSpec.from_json(spec.to_json()))
    env.close()
    for name in ("observation_space", "action_space"):
        if _shapes(from_gymnasium(theirs := getattr(env, name))) != _shapes(ours := getattr(envs, name)):
            raise ValueError(f"{spec.id} has the {name} {theirs}, but the dataset has {ours}. Give another env_spec.")
    return Task(env.observation_space, env.action_space, spec)


@contextlib.contextmanager
def _quietly(spec: EnvSpec) -> Iterator[None]:
    """The original's warnings are for whoever runs it. MuJoCo would log its own to a file in the current folder."""
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        if str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
            import mujoco

            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        yield


def _shapes(space: Space) -> Any:
    return jax.tree.map(lambda part: (type(part).__name__, part.shape), as_tree(space))
