"""Refusing what cannot fit, before the operating system ends the process for it.

While a function is traced, nothing says where it will run: under `jit`, an argument that is committed to a device
overrules the default one. So the size rides on a primitive that does nothing, and is checked when JAX lowers that.
"""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
from jax.extend.backend import get_default_device
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Need:
    """`size` bytes for `num_envs` instances. `what` is the start of a sentence, which goes on "of 8 instances"."""

    size: int
    num_envs: int
    what: str
    remedy: str

    def times(self, copies: int) -> "Need":
        return dataclasses.replace(self, size=copies * self.size, num_envs=copies * self.num_envs)

    def check(self, capacity: float) -> None:
        if self.size > capacity:
            raise MemoryError(
                f"{self.what} of {self.num_envs:,} instances needs {_in_units(self.size)}, "
                f"but there is only {_in_units(capacity)} of memory. {self.remedy}"
            )


def if_it_fits(need: Need, tree: T) -> T:
    """The same arrays. A program that uses them is refused unless its devices have the memory.

    A `vmap` that maps them multiplies the need.
    """
    return jax.tree.map(lambda x: _needs.bind(x, need=need), tree)


def check_on_default_device(need: Need) -> None:
    _check_on(need, [get_default_device()])


def _check_on(need: Need, devices: Sequence[Any]) -> None:
    need.check(_capacity([devices[0].platform], devices[0].client, len(devices)))


def _capacity(platforms: Sequence[str], client: Any, num_devices: int) -> float:
    """The most bytes that so many of a client's devices hold, or infinity if they do not say."""
    if client is None:  # The program is being exported.
        return math.inf
    try:
        if tuple(platforms) == ("cpu",):  # The CPU devices of a host share its memory.
            return _host_memory() * min(num_devices, len({device.process_index for device in client.devices()}))
        limits = [(device.memory_stats() or {}).get("bytes_limit") for device in client.local_devices()]
    except jax.errors.JaxRuntimeError:  # They are only a description to compile for.
        return math.inf
    return num_devices * max(filter(None, limits), default=math.inf)


def _host_memory() -> int:
    import psutil

    installed = psutil.virtual_memory().total
    try:
        return min(installed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # No container, or its limit is "max".
        return installed


def _in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _lower(context: Any, x: Any, *, need: Need) -> list[Any]:
    module = context.module_context
    num_devices = getattr(module.axis_context, "num_devices", 1)  # Under shard_map, the need is one device's.
    need.check(_capacity(module.platforms, module.backend, num_devices))
    return [x]


def _run_eagerly(x: Any, *, need: Need) -> Any:
    if isinstance(x, jax.Array):
        _check_on(need, list(x.devices()))
    return x


def _batch(mapped: Any, operands: Sequence[Any], axes: Sequence[int | None], *, need: Need) -> tuple[Any, int | None]:
    (x,), (axis,) = operands, axes
    return _needs.bind(x, need=need if axis is None else need.times(mapped.size)), axis


_needs = Primitive("jaxenv_needs_memory")
_needs.def_impl(_run_eagerly)
_needs.def_abstract_eval(lambda x, *, need: x)
ad.defjvp(_needs, lambda tangent, x, *, need: tangent)
batching.fancy_primitive_batchers[_needs] = _batch
mlir.register_lowering(_needs, _lower, cacheable=False)
