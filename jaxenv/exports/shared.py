"""What the stateful exports share: seeds, copies for the caller, and refusals."""

import functools
import operator
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import GymSpace, in_own_dtype
from jaxenv.core.arguments import checked_count
from jaxenv.core.env import Env
from jaxenv.core.spaces import Box, Discrete
from jaxenv.core.spaces.actions import check_choices
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree, as_array
from jaxenv.core.vector import VectorEnv, check_single_agent


def key_for(seed: int | None) -> jax.Array:
    """A key from all the bits of a seed of any size, or from the system's entropy."""
    seed = secrets.randbits(64) if seed is None else checked_count("seed", seed, minimum=0)
    words: Any = np.random.SeedSequence(seed).generate_state(2)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def copier(space: Any) -> Callable[[PyTree], Any]:
    """A function that makes new NumPy arrays, in the space's containers and dtypes."""
    if space.shape is not None:
        return functools.partial(np.array, dtype=space.dtype)
    if isinstance(space, spaces.Dict):
        return functools.partial(_copy_dict, {name: _copier_of_a_part(part) for name, part in space.items()})
    return functools.partial(_copy_tuple, list(map(_copier_of_a_part, space)))


def _copier_of_a_part(space: GymSpace) -> Callable[[PyTree], Any]:
    """Holding values against bounds takes longer than the copy."""
    is_bounded = isinstance(space, spaces.Box) and np.count_nonzero(space.bounded_below | space.bounded_above)
    return functools.partial(_copy_within, space) if is_bounded else copier(space)


def _copy_within(space: GymSpace, values: Any) -> np.ndarray:
    return in_own_dtype(space, np.asarray(values))


def _copy_dict(copiers: Mapping[str, Any], values: PyTree) -> dict[str, Any]:
    return {name: copy(values[name]) for name, copy in copiers.items()}


def _copy_tuple(copiers: Sequence[Any], values: PyTree) -> tuple[Any, ...]:
    return tuple(map(operator.call, copiers, values))


def own_actions(space: Any, actions: Any, keep_jax: bool = False) -> PyTree:
    """NumPy's copies of the actions, since JAX may read them after the caller has changed its own."""
    if isinstance(space, ArraySpace):
        return actions if keep_jax and isinstance(actions, jax.Array) else np.array(actions)
    plain = dict(actions) if isinstance(actions, Mapping) else actions  # To JAX, an OrderedDict is another tree.
    return jax.tree.map(functools.partial(own_actions, keep_jax=keep_jax), space.spaces, plain)


def check_actions(space: Any, actions: PyTree, batch_shape: tuple[int, ...] = (), mask: Any = None) -> None:
    """`check_choices`, which takes as long as one instance's step, unless there is plainly nothing to find."""
    if type(space) is Box and space.dtype.kind == "f":
        return
    is_one_choice = type(space) is Discrete and actions.size == 1 and actions.dtype.kind in "iu"
    if not (is_one_choice and 0 <= actions.item() - space.start < space.n):
        check_choices(space, actions, batch_shape, mask)


def row(tree: PyTree, i: Any) -> Any:
    if isinstance(tree, dict):  # Not tree.map, which is slower and would sort the keys.
        return {name: row(part, i) for name, part in tree.items()}
    return tuple(row(part, i) for part in tree) if isinstance(tree, tuple | list) else tree[i].copy()


def has_reset_info(env: Env | None) -> bool:
    return env is not None and type(env).reset_info is not Env.reset_info and callable(env.reset_info)


def reset_info(env: Env | None, env_state: PyTree) -> dict[str, jax.Array]:
    return jax.tree.map(as_array, dict(env.reset_info(env_state))) if env and has_reset_info(env) else {}


def check_one_instance(envs: VectorEnv, export: str) -> None:
    """For an export without a batch, if it is not given an Env."""
    if not isinstance(envs, VectorEnv):
        raise TypeError(
            f"{export} takes a jaxenv.Env, such as jaxenv.make('CartPole-v1'), or wrappers around "
            f"jaxenv.make_vec('CartPole-v1', 1), but got {envs!r}."
        )
    check_single_agent(envs, "An export")
    if envs.num_envs != 1:
        raise ValueError(
            f"{export} gives one instance, but these envs have {envs.num_envs}. Make them with num_envs=1, and tell "
            "the trainer how many to run."
        )


def checked_render_mode(render_mode: str | None, modes: tuple[str, ...] = ("rgb_array",)) -> str | None:
    if render_mode not in (None, *modes):
        raise ValueError(f"render_mode must be None or {' or '.join(map(repr, modes))}, but got {render_mode!r}.")
    return render_mode


def refuse_options(options: Any) -> None:
    if options:
        raise ValueError(
            f"These envs' reset takes no options, but got {options!r}. Set parameters where you make the envs; "
            "for a Gym env, pass reset_options to from_gym."
        )
