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

from jaxenv.bridges.bridged import BridgedVectorEnv
from jaxenv.bridges.sources import check_gym_has
from jaxenv.catalog.identify import Identity, identify
from jaxenv.core.registry import REGISTRY
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.conversion import from_gymnasium, to_gymnasium
from jaxenv.core.vector import VectorEnv
from jaxenv.datasets import recover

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
            if isinstance(spec := envs.get_attr("spec")[0], EnvSpec):
                yield spec
    elif identity := identify(envs, hint):
        yield from _specs_of_native(identity)


def _specs_of_native(identity: Identity) -> Iterator[EnvSpec]:
    env_id, parameters = identity.env_id, {**identity.parameters}
    parameters.pop("max_episode_steps", None)
    if parameters.get("preprocess") and env_id in REGISTRY and REGISTRY[env_id].name.startswith("jaxenv.envs.atari."):
        parameters |= _WHOLE_GAMES
    if not env_id.startswith("dm_control/") and ":" not in env_id:  # Shimmy's specs cannot be stored.
        with contextlib.suppress(ValueError):
            original = _checked_spec(env_id)
            yield dataclasses.replace(original, kwargs=original.kwargs | parameters)
    name = re.sub(r"[^\w.-]", "-", env_id.rpartition(":")[2])
    yield EnvSpec(f"jaxenv/{name}", f"{recover.__name__}:make_env", kwargs={"env_id": env_id, **parameters})


def _made(spec: EnvSpec, envs: VectorEnv) -> Task:
    """The task as a reader will get it, whose spaces may have wider dtypes than ours."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that the id has a later version.
        env = gymnasium.make(EnvSpec.from_json(spec.to_json()))
    env.close()
    for name in ("observation_space", "action_space"):
        if _shapes(from_gymnasium(theirs := getattr(env, name))) != _shapes(ours := getattr(envs, name)):
            raise ValueError(f"{spec.id} has the {name} {theirs}, but the dataset has {ours}. Give another env_spec.")
    return Task(env.observation_space, env.action_space, spec)


def _shapes(space: Space) -> Any:
    return jax.tree.map(lambda part: (type(part).__name__, part.shape), as_tree(space))
