"""A native env's attributes, as seen through an export. Its parameters can be read, and nothing can be assigned."""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxenv.core.env import Env
from jaxenv.core.registry import ORIGINAL_ATTRIBUTES
from jaxenv.core.struct import with_fields
from jaxenv.core.suggest import suggestion
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers.layers import unwrapped_state

_STATELESS = ("get_action_meanings",)  # Methods that Gymnasium's wrappers call.


class Guarded:
    """A mixin that refuses an assignment that is meant for the env behind the export.

    Other names are the caller's to use.
    """

    _refused_names: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._refused_names:
            raise self._refusal(name)
        super().__setattr__(name, value)

    def _guard(self, env: Env | None) -> None:
        """Call this once the export has all its own attributes. `env` is None for bridged envs."""
        own = [name for name in dir(env) if not name.startswith("_")]
        spellings = {spelling for name in own for spelling in (name, f"_{name}", name.upper())}
        self._refused_names = frozenset({*spellings, *ORIGINAL_ATTRIBUTES} - set(dir(self)))

    def _refusal(self, name: str) -> AttributeError:
        return AttributeError(
            f"Assigning {name!r} to an export would not reach its env. Set a native env's parameters where you make "
            "it, or with per_env or randomize, and a bridged env's with set_attr. To return to a state, keep a "
            "copy.deepcopy of the export. To choose one, call a MuJoCo task's set_state, or step the jaxenv.Env "
            "itself."
        )


def read_parameter(env: Env, name: str) -> Any:
    """A field, constant or property. Most methods are left out: they would not act on the export's state."""
    if not _is_parameter(env, name):
        known = [each for each in dir(env) if _is_parameter(env, each)]
        raise AttributeError(
            f"An export shows only the parameters of a native env, and {type(env).__name__} has no {name!r}. "
            f"{suggestion(name, known)}"
        )
    value = getattr(env, name)
    if not isinstance(value, jax.Array | np.ndarray):
        return value
    value = np.array(value)
    value.flags.writeable = False  # Writing to it would change nothing.
    return value[()]


def read_from_instances(envs: VectorEnv, state: PyTree, name: str, ids: Sequence[int]) -> list[Any]:
    """The parameter as `per_env` and `randomize` have set it for each instance. `state` is None before a reset."""
    base: Any = envs.unwrapped
    env, varied = base.template.env, dict(base.per_env)
    read_parameter(env, name)  # A wrong name is refused first.
    if base.template.randomize is not None:
        varied |= _drawn_parameters(state)
    varied, num_agents = jax.device_get(varied), envs.num_envs // base.num_envs
    own = (jax.tree.map(operator.itemgetter(i // num_agents), varied) for i in ids)
    return [read_parameter(with_fields(env, values), name) for values in own]


def _drawn_parameters(state: PyTree) -> dict[str, PyTree]:
    if state is None:
        raise RuntimeError("With randomize, the parameters are drawn at a reset. Call reset first.")
    return dict(unwrapped_state(state).episode.parameters)


def _is_parameter(env: Env, name: str) -> bool:
    if name.startswith("_") or hasattr(Env, name):
        return False
    is_constant = hasattr(type(env), name) and (name in _STATELESS or not inspect.isroutine(getattr(env, name)))
    return name in vars(env) or is_constant
