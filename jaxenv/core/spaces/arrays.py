"""Spaces whose members are single arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxenv.core import random
from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces.base import Space, as_shape
from jaxenv.core.struct import is_traced
from jaxenv.core.trees import is_known


class ArraySpace(Space):
    """Arrays of one shape and dtype, between inclusive bounds."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.low, self.high = low, high
        self.shape: tuple[int, ...] = low.shape
        self.dtype: np.dtype[Any] = low.dtype

    def contains(self, x: Any) -> jax.Array:
        array = _as_numbers(x)
        if array is None or array.shape != self.shape or not self._accepts(array.dtype):
            return jnp.asarray(False)
        if _is_float(self.dtype):
            array = array.astype(self.dtype)  # The bounds were rounded in the same way.
        return jnp.asarray(((array >= self.low) & (array <= self.high)).all())

    def _accepts(self, dtype: np.dtype[Any]) -> bool:
        return _is_float(dtype) if _is_float(self.dtype) else self._accepts_whole_numbers(dtype)

    def _accepts_whole_numbers(self, dtype: np.dtype[Any]) -> bool:
        return jnp.issubdtype(dtype, jnp.integer) or dtype == self.dtype

    def _sample(self, key: jax.Array, batch_shape: tuple[int, ...]) -> jax.Array:
        shape = batch_shape + self.shape
        counts = self.high.astype(np.float64) - self.low + 1
        if counts.size and counts.min() == counts.max() < 2**31:
            offsets = random.integers(key, shape, int(counts.max()))
        else:
            offsets = _wide_integers(key, shape, self.low, self.high)
        return (offsets.astype(self.dtype) + np.broadcast_to(self.low, shape)).astype(self.dtype)

    def conform(self, x: Any, name: str = "x", batch_shape: tuple[int, ...] = ()) -> jax.Array:
        array, shape = _as_numbers(x), batch_shape + self.shape
        if array is None:
            raise TypeError(f"{name} must be an array of shape {shape} for {self}, but got a {type(x).__name__}.")
        if array.shape != shape:
            each = f" ({batch_shape[0]} instances of {self})" if batch_shape else f" for {self}"
            raise ValueError(f"{name} must have shape {shape}{each}, but has shape {array.shape}.")
        if not self._accepts(array.dtype):
            kind = "a floating" if _is_float(self.dtype) else "an integer"
            raise TypeError(
                f"{name} must have {kind} dtype for {self}, but has dtype {array.dtype}. "
                f"If the values are right, convert them with .astype(jnp.{self.dtype})."
            )
        if not batch_shape:  # In a batch, a mask may leave some out.
            self._check_choices(array, name)
        return jnp.asarray(_saturated(array, self.dtype), self.dtype)

    def _check_choices(self, x: Any, name: str, batch_shape: tuple[int, ...] = (), mask: Any = None) -> None:
        """Raise for known integers that are none of the choices. What has another form is left to `conform`."""
        if self.dtype.kind not in "iu" or not is_known(x):
            return
        array, (low, high) = np.asarray(x), self._choices
        if array.shape != batch_shape + self.shape or array.dtype.kind not in "iu":
            return
        if not (outside := (array < low) | (array > high)).any():
            return
        invalid = outside.reshape(*batch_shape, -1).any(axis=-1) & (True if mask is None else np.asarray(mask))
        if invalid.any():
            who = f" of instance {invalid.argmax()}" if len(batch_shape) == 1 else ""
            raise ValueError(
                f"{name}{who} is {array[invalid][0].tolist()}, which is not in {self}. "
                f"Give whole numbers from {_brief(self.low)} to {_brief(self.high)}."
            )

    @property
    def _choices(self) -> tuple[Any, Any]:
        """The least and the greatest integers that mean anything."""
        return self.low, self.high

    def _identity(self) -> Hashable:
        return self.dtype, self.shape, (self.low + 0).tobytes(), (self.high + 0).tobytes()  # -0.0 + 0 is 0.0


def has_finite_bounds(space: ArraySpace) -> bool:
    return bool(np.isfinite(space.low).all() and np.isfinite(space.high).all())


class Box(ArraySpace):
    """Arrays between `low` and `high`, which broadcast to `shape`. A bound may be infinite.

    As everywhere in JAX, a 64-bit dtype becomes 32-bit unless `jax_enable_x64` is on.

    >>> space = jaxenv.spaces.Box(-1, 1, (3,))
    >>> bool(space.contains(space.sample(key)))
    True
    """

    def __init__(self, low: Any, high: Any, shape: Sequence[int] | None = None, dtype: DTypeLike = np.float32) -> None:
        low, high = _concrete(low), _concrete(high)
        try:
            shape = np.broadcast_shapes(low.shape, high.shape) if shape is None else as_shape(shape)
            low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        except ValueError:
            raise ValueError(
                f"Box got low of shape {low.shape}, high of shape {high.shape} and shape={shape}. Make them agree."
            ) from None
        if not np.all(low <= high):
            raise ValueError(f"Box needs low <= high everywhere, but got low={_brief(low)} and high={_brief(high)}.")
        self._declared_dtype, dtype = np.dtype(dtype), jax.dtypes.canonicalize_dtype(dtype)
        super().__init__(_as_bound(low, dtype), _as_bound(high, dtype))

    def _sample(self, key: jax.Array, batch_shape: tuple[int, ...]) -> jax.Array:
        """Draw as Gymnasium does: uniform between two bounds, exponential beyond one, normal with none."""
        if not _is_float(self.dtype):
            return super()._sample(key, batch_shape)
        shape = batch_shape + self.shape
        leading_axes = tuple(range(len(batch_shape)))
        low, high = np.expand_dims(self.low, leading_axes), np.expand_dims(self.high, leading_axes)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        unit = random.uniform(key, shape)
        draw = (1 - unit) * np.where(has_low, low, 0) + unit * np.where(has_high, high, 0)
        if not np.all(has_low & has_high):
            tail = -jnp.log1p(-unit)
            normal = jax.scipy.special.ndtri(jnp.maximum(unit, 2.0**-25))
            draw = jnp.select([has_low & has_high, has_low, has_high], [draw, low + tail, high - tail], normal)
        return jnp.clip(draw.astype(self.dtype), low, high)

    @property
    def _choices(self) -> tuple[Any, Any]:
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max  # Its bounds are the env's to apply.

    def __repr__(self) -> str:
        return f"Box({_brief(self.low)}, {_brief(self.high)}, {self.shape}, {self.dtype})"


class Discrete(ArraySpace):
    """The integers from `start` to `start + n - 1`, as int32."""

    def __init__(self, n: int, start: int = 0) -> None:
        self.n, self.start = checked_count("Discrete's n", n), int(start)
        if self.start < -(2**31) or self.start + self.n > 2**31:
            raise ValueError(f"A Discrete's members must fit in int32, but n={n} and start={start}. Use a Box.")
        super().__init__(np.array(self.start, np.int32), np.array(self.start + self.n - 1, np.int32))

    def __repr__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


class MultiDiscrete(ArraySpace):
    """int32 arrays whose entry i has `nvec[i]` values, counted from `start[i]`."""

    def __init__(self, nvec: Any, start: Any = 0) -> None:
        nvec = _concrete(nvec)
        if not np.issubdtype(nvec.dtype, np.integer) or not np.all((nvec >= 1) & (nvec < 2**31)):
            raise ValueError(f"MultiDiscrete's nvec must hold ints from 1 to 2**31 - 1, but got {nvec}.")
        self.nvec = _as_bound(nvec, np.int32)
        self.start = _as_bound(np.broadcast_to(_concrete(start), nvec.shape), np.int32)
        super().__init__(self.start, _as_bound(self.start + (self.nvec - 1), np.int32))

    def __repr__(self) -> str:
        start = f", start={self.start.tolist()}" if self.start.any() else ""
        return f"MultiDiscrete({self.nvec.tolist()}{start})"


class MultiBinary(ArraySpace):
    """int8 arrays of zeros and ones, of length or shape `n`."""

    def __init__(self, n: int | Sequence[int]) -> None:
        self.n = as_shape(n) if isinstance(n, Sequence) else checked_count("MultiBinary's n", n)
        super().__init__(np.zeros(self.n, np.int8), np.ones(self.n, np.int8))

    def _accepts_whole_numbers(self, dtype: np.dtype[Any]) -> bool:
        return jnp.issubdtype(dtype, jnp.integer) or dtype == np.bool_

    def __repr__(self) -> str:
        return f"MultiBinary({self.n})"


def _is_float(dtype: DTypeLike) -> bool:
    return jnp.issubdtype(dtype, jnp.floating)


def _concrete(bound: Any) -> np.ndarray:
    if is_traced(bound):
        raise TypeError(
            "A space's bounds must be concrete, but these are traced. Compute them with NumPy instead of jax.numpy, "
            "from static fields."
        )
    return np.asarray(bound)


def _as_bound(bound: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A read-only array of `dtype`. A bound beyond what the dtype holds becomes its limit."""
    if jnp.issubdtype(dtype, jnp.integer):
        limits = np.iinfo(dtype)
        below, above = bound <= limits.min, bound >= limits.max
        bound = np.where(below | above, 0, bound).astype(dtype)
        bound[below], bound[above] = limits.min, limits.max
    with np.errstate(over="ignore"):
        bound = np.array(bound, dtype)
    bound.flags.writeable = False
    return bound


def _as_numbers(x: Any) -> Any:
    """`x` as an array, or None if it is none. Host values stay in NumPy, where 64 bits are not cut to 32."""
    try:
        array = x if isinstance(x, jax.Array) else jnp.asarray(x) if is_traced(x) else np.asarray(x)
    except (TypeError, ValueError):
        return None
    return array if jnp.issubdtype(array.dtype, jnp.number) or array.dtype == np.bool_ else None


def _saturated(array: Any, dtype: np.dtype[Any]) -> Any:
    """Integers that the dtype cannot hold become its limits. A cast would wrap them round, perhaps into the space."""
    if array.dtype.kind not in "iu" or dtype.kind not in "iu" or np.can_cast(array.dtype, dtype):
        return array
    own, wanted = np.iinfo(array.dtype), np.iinfo(dtype)
    return array.clip(array.dtype.type(max(own.min, wanted.min)), array.dtype.type(min(own.max, wanted.max)))


def _wide_integers(key: jax.Array, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray) -> jax.Array:
    """Uniform offsets from 0 to `high - low`, which may be all that the dtype holds."""
    unsigned = np.uint64 if low.dtype.itemsize == 8 else np.uint32
    spans = np.broadcast_to(np.subtract(high.astype(unsigned), low.astype(unsigned)), shape)
    whole_range = spans == np.iinfo(unsigned).max
    within_key, whole_key = jax.random.split(key)
    within = jax.random.randint(within_key, shape, 0, np.where(whole_range, 0, spans) + unsigned(1), unsigned)
    return jnp.where(whole_range, jax.random.bits(whole_key, shape, unsigned), within)


def _brief(bound: np.ndarray) -> str:
    if bound.size and np.all(bound == bound.flat[0]):
        return str(bound.flat[0])
    return " ".join(np.array2string(bound, threshold=8, precision=4).split())
