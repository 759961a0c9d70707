"""The arrays through which actions and outcomes pass, with one row an instance."""

import contextvars
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import GymSpace, Path, as_array, as_batch, leaves, space_like
from jaxenv.bridges.host.signature import Signature

_ALIGNMENT = 64
_SCALARS_OF_KIND = {"f": (int, float, np.float32, np.float64), "i": (int,), "u": (int,), "b": (bool, np.bool_)}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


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
    """One leaf of a space. It refuses a value that NumPy would broadcast, round or wrap without a word.

    A float is still rounded to the nearest of the column's dtype.
    """

    def __init__(self, array: np.ndarray, name: str, path: Path = ()) -> None:
        self.array, self.path, self.name = array, path, name + "".join(f"[{key!r}]" for key in path)
        self.shape = array.shape[1:]
        self._safe_types = () if self.shape else _SCALARS_OF_KIND[array.dtype.kind]
        self._safe_dtypes = {array.dtype, np.dtype(float)} if array.dtype.kind == "f" else {array.dtype}
        # NumPy keeps its error settings in a context, and entering one is far quicker than `np.errstate`.
        strict = contextvars.Context()
        strict.run(np.seterr, over="raise")
        self._strictly, self._set = strict.run, array.__setitem__

    def write(self, row: int, whole: Any) -> None:
        value = self._part(whole) if self.path else whole
        if not self.took(row, value):
            self.array[row] = self._converted(value, self.shape)

    def took(self, row: int, value: Any) -> bool:
        """Write a value of the usual kind, which needs no conversion."""
        if type(value) is np.ndarray:
            if value.shape != self.shape or value.dtype not in self._safe_dtypes:
                return False
        elif type(value) not in self._safe_types:
            return False
        try:
            self._strictly(self._set, row, value)
        except (FloatingPointError, OverflowError):
            return False
        return True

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
        if array.dtype == self.array.dtype:
            return array
        with np.errstate(invalid="ignore", over="ignore"):
            held = array.astype(self.array.dtype)
            lost = np.isinf(held) & np.isfinite(array) if self._may_round(array.dtype) else _differs(held, array)
        if lost.any():
            raise ValueError(f"{self.name} holds {array[lost].flat[0]}, which {held.dtype} cannot. {self._mend(array)}")
        return held

    def _may_round(self, given: np.dtype[Any]) -> bool:
        return self.array.dtype.kind == "f"

    def _mend(self, given: np.ndarray) -> str:
        if self.array.dtype == np.float32:
            return "Scale it in the env, or turn on jax_enable_x64 and declare it as float64."
        return "Declare it with a wider or a float dtype, or for 64-bit integers, with a Box and jax_enable_x64."

    def _as_numbers(self, array: np.ndarray) -> np.ndarray:
        numbers = as_array(array.tolist(), self.name)  # An array of objects may hold plain numbers.
        if numbers.dtype.kind not in "biuf":
            raise TypeError(f"{self.name} must hold numbers of at most 64 bits, but is {array.tolist()!r}.")
        return numbers


class GuessedColumn(Column):
    """An entry of `info` whose dtype nobody declared, so that nobody has agreed to any rounding but JAX's own."""

    def __init__(self, array: np.ndarray, name: str, path: Path, option: str, entry: str) -> None:
        super().__init__(array, name, path)
        self._option, self._entry = option, entry
        if array.dtype.kind == "f":
            self._safe_types = tuple(kind for kind in self._safe_types if self._may_round(np.dtype(kind)))
            self._safe_dtypes = {dtype for dtype in self._safe_dtypes if self._may_round(dtype)}

    def _may_round(self, given: np.dtype[Any]) -> bool:
        return given.kind == "f" and self.array.dtype in (np.float32, np.float64)

    def _mend(self, given: np.ndarray) -> str:
        if self._may_round(given.dtype):
            return super()._mend(given)
        number = "0.0" if given.dtype.kind == "f" else "0"
        example = f"np.full({self.shape}, {number})" if self.shape else number
        return (
            "That dtype was guessed from its first values. Give an example of the entry in place of its name, as in "
            f"{self._option}={{{self._entry!r}: {example}}}. A 64-bit integer also needs jax_enable_x64."
        )


def _differs(held: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Comparing in a common dtype alone could round both, and going back alone could undo a wrap."""
    differs: np.ndarray = ((held != given) | (held.astype(given.dtype) != given)) & ~(np.isnan(held) & np.isnan(given))
    return differs


class Table:
    """The columns, laid out in `memory`, which may be shared. With None it only counts its bytes."""

    def __init__(self, layout: Layout, memory: Any) -> None:
        self.layout, self.signature, self._memory, self.num_bytes = layout, layout.signature, memory, 0
        signature, flag, number = layout.signature, space_like(False, "a flag"), space_like(0.0, "a number")
        self.actions = self._columns(signature.action_space, "action")
        own_dtypes = (np.dtype(part.dtype) for _, part in leaves(signature.action_space))
        self._narrower_actions = [
            (column, dtype)
            for column, dtype in zip(self.actions, own_dtypes, strict=True)
            if not np.can_cast(column.array.dtype, dtype)
        ]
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
            GuessedColumn(self._array(part), "obs", path, "info_to_obs", path[0])
            if path and path[0] in guessed
            else Column(self._array(part), "obs", path)
            for path, part in leaves(self.signature.full_observation_space)
        ]

    def _info_columns(self, name: str) -> list[Column]:
        space, label = self.signature.info[name], f"info[{name!r}]"
        if name not in self.signature.guessed:
            return self._columns(space, label)
        return [GuessedColumn(self._array(part), label, path, "info_keys", name) for path, part in leaves(space)]

    def _array(self, space: GymSpace) -> np.ndarray:
        shape, dtype, offset = (self.layout.num_envs, *(space.shape or ())), self.layout.dtype(space), self.num_bytes
        self.num_bytes += math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT) * _ALIGNMENT
        if self._memory is None:
            return np.broadcast_to(np.zeros((), dtype), shape)
        return np.frombuffer(self._memory, dtype, math.prod(shape), offset).reshape(shape)

    def check_actions(self, rows: Any) -> None:
        """Refuse an action that would wrap around in the env's own dtype, and so might become a valid one."""
        for column, dtype in self._narrower_actions:
            values = column.array[rows]
            if (wrapped := values.astype(dtype) != values).any():
                raise ValueError(f"{column.name} holds {values[wrapped][0]}, which is not in the action space.")

    def read_actions(self, rows: Any) -> Any:
        """A copy of the actions, which an env may keep or change."""
        rows = slice(rows.start, rows.stop) if type(rows) is range else rows
        return as_batch(self.signature.action_space, (column.array[rows] for column in self.actions))

    def took_plain_step(self, row: int, obs: Any, reward: Any) -> bool:
        """Write the usual step in one call: an array and a float, with no end. False if it is another."""
        column = self._plain_obs
        if column is None or not isinstance(reward, float) or abs(reward) > _LARGEST_FLOAT32:
            return False
        if not column.took(row, obs):
            return False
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
        if isinstance(reward, float) and abs(reward) <= _LARGEST_FLOAT32:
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
