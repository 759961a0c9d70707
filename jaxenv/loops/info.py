"""The entries of `info` that a loop reports for each episode: their last values, or their sums."""

import warnings
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from jaxenv.core.suggest import suggestion
from jaxenv.core.timestep import OVER_THE_REPEATS
from jaxenv.core.trees import PyTree, zero_unless

Entries = dict[str, jax.Array]


def checked_names(argument: str, names: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        example = "cost" if argument == "sum_info" else "success"
        raise TypeError(f"{argument} must be a list of names, such as [{example!r}], but got {names!r}.")
    return tuple(dict.fromkeys(names))


def warn_of_last_cost(info_keys: Sequence[str], sum_info: Sequence[str]) -> None:
    """A cost is usually that of one step, so its last value is easily taken for the episode's."""
    if "cost" in info_keys and "cost" not in sum_info:
        warnings.warn(
            "info_keys gives only the cost of an episode's last step. For the episode's cost, add sum_info=['cost'], "
            "or --sum-info cost.",
            stacklevel=3,
        )


def chosen_info(info: Mapping[str, PyTree], names: Sequence[str], shape: tuple[int, ...]) -> Entries:
    """These entries as floats. `shape` is that of one number for each step."""
    for name in names:
        if name not in info:
            known = [each for each in info if not each.startswith(OVER_THE_REPEATS)]
            hint = suggestion(name, known) if info else "It is empty. A bridged env passes on only its own info_keys."
            raise ValueError(f"The env's info has no {name!r}. {hint}")
        if getattr(info[name], "shape", None) != shape:
            raise ValueError(f"info[{name!r}] must be one number for each instance. Report its parts under own names.")
    return {name: info[name].astype(float) for name in names}


def summands(info: Mapping[str, PyTree], names: Sequence[str], shape: tuple[int, ...]) -> Entries:
    """What each step adds to these entries' sums. The envs must be `envs._summing(names)`."""
    return {name: info.get(OVER_THE_REPEATS + name, x) for name, x in chosen_info(info, names, shape).items()}


def added(sums: Entries, step: tuple[Entries, jax.Array]) -> tuple[Entries, Entries]:
    """Add a step's summands. Returns the sums to go on from, which are zero where it has ended, and those with it."""
    values, ended = step
    totals = jax.tree.map(jnp.add, sums, values)
    return zero_unless(~ended, totals), totals


def zero_sums(names: Sequence[str], num_envs: int) -> Entries:
    return {name: jnp.zeros(num_envs, float) for name in names}
