"""What a step reports."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.trees import PyTree, as_array

# Entries of `info` for a task whose score is not what it trains on, as in Atari's usual preprocessing.
GAME_REWARD = "game_reward"  # It counts towards `episode_return`, in place of the reward.
GAME_GOES_ON = "game_goes_on"  # A terminal step then brings no reset, and `episode_return` and its length go on.
# Before an entry's name, it names the entry's sum over the steps that an action lasted. Only the loops ask for those.
OVER_THE_REPEATS = "over the repeats: "


class Record:
    """Makes each subclass a pytree of all its dataclass fields."""

    __dataclass_fields__: dict[str, dataclasses.Field[Any]]

    def __init_subclass__(cls) -> None:
        def flatten(record: Record) -> tuple[list[tuple[Any, Any]], None]:
            return [(jax.tree_util.GetAttrKey(name), getattr(record, name)) for name in cls.__dataclass_fields__], None

        def unflatten(_: None, children: Iterable[Any]) -> Record:
            # JAX fills pytrees with placeholders, which a constructor would try to convert.
            record = object.__new__(cls)
            vars(record).update(zip(cls.__dataclass_fields__, children, strict=True))
            return record

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __iter__(self) -> NoReturn:
        names = ", ".join(f".{name}" for name in self.__dataclass_fields__)
        raise TypeError(f"A {type(self).__name__} is not a tuple to unpack. Read its attributes: {names}.")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TimeStep(Record):
    """The outcome of one step. Python scalars become arrays.

    Attributes:
        obs: The observation after the step.
        reward: A float; one an agent if the env has several.
        terminated: The task itself has ended, so the future is worth nothing.
        truncated: The episode was cut short. Both flags can be true at once.
        info: Arrays that describe the step just taken.
        status: A `jaxenv.Status` as an int32: zero, or why the step cannot be trusted.
    """

    obs: PyTree
    reward: Any
    terminated: Any
    truncated: Any = False
    info: Mapping[str, PyTree] = dataclasses.field(default_factory=dict)
    status: Any = 0

    def __post_init__(self) -> None:
        if isinstance(self.status, int):
            vars(self)["status"] = np.int32(self.status)
        for name, value in vars(self).items():
            vars(self)[name] = jax.tree.map(_scalar_to_array, value)
        if isinstance(self.reward, jax.Array | np.ndarray) and not jnp.issubdtype(self.reward.dtype, jnp.floating):
            vars(self)["reward"] = self.reward.astype(float)

    @property
    def done(self) -> jax.Array:
        """Whether the episode has ended, for either reason."""
        return self.terminated | self.truncated

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class VectorTimeStep(TimeStep):
    """The outcome of one step of every instance.

    When an episode ends, `obs` already belongs to the next one, and all else describes the step just taken.

    Attributes:
        final_obs: The step's true successor; equal to `obs` where nothing ended.
        episode_return: The episode's raw reward so far, this step included.
        episode_length: The episode's steps so far, this one included. Under `ActionRepeat`, each repeat counts.
        active: False for the instances that a mask left out.
    """

    final_obs: PyTree
    episode_return: jax.Array
    episode_length: jax.Array
    active: jax.Array


def is_game_over(step: Any) -> Any:
    """Whether a step, or each of a trajectory's, was the last before a reset. Usually that is `done`."""
    goes_on = step.info.get(GAME_GOES_ON)
    return step.truncated | (step.terminated if goes_on is None else step.terminated & ~goes_on)


def _scalar_to_array(leaf: Any) -> Any:
    return as_array(leaf) if isinstance(leaf, int | float | np.generic) else leaf
