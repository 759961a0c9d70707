"""The arrays through which actions and outcomes pass, with one row an instance."""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import GymSpace, Path, as_array, as_batch, leaves, space_like
from jaxenv.bridges.host.signature import Signature

_ALIGNMENT = 64


class Layout(NamedTuple):
    """All that two processes need to see one block of memory as the same table."""

    signature: Signature
    num_envs: int
    x64: bool

    def dtype(self, space: GymSpace) -> np.dtype[Any]:
        """The dtype that JAX holds the space's members in."""
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return np.dtype(np.int32)
        dtype = np.dtype(space.dtype)
        return dtype if self.x64 else np.dtype(f"{dtype.kind}{min(dtype.itemsize, 4)}")

    @property
    def num_bytes(self) -> int:
        return Table(self, None).num_bytes


class Column:
    """One leaf of a space. It refuses a value that NumPy would broadcast, round or wrap without a word."""

    def __init__(self, array: np.ndarray, name: str, path: Path = ()) -> None:
        self.array, self.path, self.name = array, path, name + "".join(f"[{key!r}]" for key in path)
        self.shape = array.shape[1:]
        holds_floats = array.dtype.kind == "f"
        self.safe_dtypes = {array.dtype, np.dtype(float)} if holds_floats else {array.dtype}
        scalar_types = (int, float, np.float32, np.float64) if holds_floats else (int,)
        self._safe_types: tuple[type, ...] = () if self.shape else scalar_types

    def write(self, row: int, whole: Any) -> None:
        value = self._part(whole) if self.path else whole
        if type(value) is np.ndarray:
            safe = value.shape == self.shape and value.dtype in self.safe_dtypes
        else:
            safe = type(value) in self._safe_types  # NumPy itself refuses a Python int that is too large.
        self.array[row] = value if safe else self._converted(value, self.shape)

    def write_rows(self, rows: np.ndarray, whole: Any, taken: Any = slice(None)) -> None:
        """Write a batch, or those of its rows that are `taken`."""
        self.array[rows] = self._converted(as_array(self._part(whole), self.name)[taken], (len(rows), *self.shape))

    def _part(self, whole: Any) -> Any:
        try:
            for key in self.path:
                whole = whole[key]
        except (LookupError, TypeError):
            raise ValueError(f"{self.name} is in the space, but not in what the env returned.") from None
        return whole

    def _converted(self, value: Any, shape: tuple[int, ...]) -> np.ndarray:
        array = as_array(value, self.name)
        if array.dtype.kind not in "biuf":
            array = self._as_numbers(array)
        if array.shape != shape:
            if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
                raise ValueError(f"{self.name} has shape {array.shape}, but must have shape {shape}.")
            array = array.reshape(shape)
        return self._cast(array)

    def _cast(self, array: np.ndarray) -> np.ndarray:
        dtype = self.array.dtype
        if dtype.kind == "f" or array.dtype == dtype:
            return array
        with np.errstate(invalid="ignore"):
            converted = array.astype(dtype)
        if (changed := converted != array).any():
            raise ValueError(
                f"{self.name} holds {array[changed].flat[0]}, which {dtype} cannot. Declare it with a float dtype, "
                "or for 64-bit integers, with a Box and jax_enable_x64."
            )
        return converted

    def _as_numbers(self, array: np.ndarray) -> np.ndarray:
        numbers = as_array(array.tolist(), self.name)  # An array of objects may hold plain numbers.
        if numbers.dtype.kind not in "biuf":
            raise TypeError(f"{self.name} must hold numbers of at most 64 bits, but is {array.tolist()!r}.")
        return numbers


class GuessedColumn(Column):
    """An entry of `info` whose dtype nobody declared. A wrong guess must not end a run, so it rounds and warns."""

    def __init__(self, array: np.ndarray, name: str, path: Path = ()) -> None:
        super().__init__(array, name, path)
        self._holds_floats, self._has_warned = array.dtype.kind == "f", False
        if self._holds_floats:
            self._safe_types = tuple(kind for kind in self._safe_types if kind is not int)

    def _cast(self, array: np.ndarray) -> np.ndarray:
        if (array.dtype.kind == "f") == self._holds_floats:
            return super()._cast(array)
        held = array.astype(self.array.dtype) if self._holds_floats else super()._cast(np.rint(array))
        if not self._has_warned and (changed := held != array).any():
            self._has_warned = True
            logging.getLogger("jaxenv").warning(
                f"{self.name} holds {array[changed].flat[0]}, which is rounded, since its first values suggested "
                f"{held.dtype}. To keep such values, give info_keys or info_to_obs a dict with an example of one."
            )
        return held


class Table:
    """Laid out in `memory`, which may be shared. With None it only counts its bytes."""

    def __init__(self, layout: Layout, memory: Any) -> None:
        self.layout, self.signature, self._memory, self.num_bytes = layout, layout.signature, memory, 0
        signature, flag, number = layout.signature, space_like(False, "a flag"), space_like(0.0, "a number")
        self.actions = self._columns(signature.action_space, "action")
        self.obs = self._obs_columns()
        self.final_obs = self._obs_columns()  # Only where an episode has ended.
        self.info = {name: self._info_columns(name) for name in sorted(signature.info)}
        rewards = number if signature.num_agents is None else space_like(np.zeros(signature.num_agents), "reward")
        (self.reward,) = self._columns(rewards, "reward")
        (self.terminated,) = self._columns(flag, "terminated")
        (self.truncated,) = self._columns(flag, "truncated")
        (self.restarted,) = self._columns(flag, "restarted")
        self.busy_seconds = self._array(number)  # A shard's last step, in the row of its first instance.
        self.reset_seconds = self._array(number)  # Each instance's last auto-reset.
        # Writing a scalar through NumPy takes several times as long.
        self._outcome_views: list[Any] = [
            column.array.data for column in (self.reward, self.terminated, self.truncated)
        ]
        is_plain = not self.info and signature.num_agents is None and [column.path for column in self.obs] == [()]
        self._plain_obs = self.obs[0] if is_plain and self.obs[0].array.ndim > 1 else None

    def _columns(self, space: GymSpace, name: str) -> list[Column]:
        return [Column(self._array(part), name, path) for path, part in leaves(space)]

    def _obs_columns(self) -> list[Column]:
        guessed = self.signature.guessed & self.signature.info_in_obs.keys()
        return [
            (GuessedColumn if path and path[0] in guessed else Column)(self._array(part), "obs", path)
            for path, part in leaves(self.signature.full_observation_space)
        ]

    def _info_columns(self, name: str) -> list[Column]:
        kind = GuessedColumn if name in self.signature.guessed else Column
        return [kind(self._array(part), f"info[{name!r}]", path) for path, part in leaves(self.signature.info[name])]

    def _array(self, space: GymSpace) -> np.ndarray:
        shape, dtype, offset = (self.layout.num_envs, *(space.shape or ())), self.layout.dtype(space), self.num_bytes
        self.num_bytes += math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT) * _ALIGNMENT
        if self._memory is None:
            return np.broadcast_to(np.zeros((), dtype), shape)
        return np.frombuffer(self._memory, dtype, math.prod(shape), offset).reshape(shape)

    def read_actions(self, rows: Any) -> Any:
        """A copy, which an env may keep or change."""
        rows = slice(rows.start, rows.stop) if type(rows) is range else rows
        return as_batch(self.signature.action_space, (column.array[rows] for column in self.actions))

    def took_plain_step(self, row: int, obs: Any, reward: Any) -> bool:
        """Write the usual step in one call: an array and a float, with no end. Otherwise it writes nothing."""
        column = self._plain_obs
        if column is None or type(obs) is not np.ndarray or not isinstance(reward, float):
            return False
        if obs.shape != column.shape or obs.dtype not in column.safe_dtypes:
            return False
        column.array[row] = obs
        rewards, terminations, truncations = self._outcome_views
        rewards[row], terminations[row], truncations[row] = reward, False, False
        return True

    def write_obs(self, row: int, obs: Any, info: Mapping[str, Any], final: bool = False) -> None:
        if self.signature.info_in_obs:
            obs = self.signature.full_observation(obs, info)
        for column in self.final_obs if final else self.obs:
            column.write(row, obs)

    def write_outcome(self, row: int, reward: Any, terminated: bool, truncated: bool, info: Mapping[str, Any]) -> None:
        rewards, terminations, truncations = self._outcome_views
        terminations[row], truncations[row] = terminated, truncated
        if isinstance(reward, float):
            rewards[row] = reward
        else:
            self.reward.write(row, reward)
        for name, columns in self.info.items():
            for column in columns:
                if info.get(name) is None:
                    column.array[row] = 0
                else:
                    column.write(row, info[name])

    def observations(self) -> list[np.ndarray]:
        return [column.array for column in self.obs]

    def outcomes(self) -> list[np.ndarray]:
        """All that a step writes."""
        info = [column for columns in self.info.values() for column in columns]
        scalars = [self.reward, self.terminated, self.truncated, self.restarted]
        return [column.array for column in (*self.obs, *self.final_obs, *info, *scalars)]
