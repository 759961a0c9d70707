"""Refusing what cannot fit, before the operating system ends the process for it.

While a function is traced, nothing says where it will run: under `jit`, an argument that is committed to a device
overrules the default one. So the size rides on a primitive that does nothing, and is checked when JAX lowers that.
By then JAX has dropped the arrays that nothing uses, and their share of the size with them.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
from jax.extend.backend import get_default_device
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from jaxenv.core.trees import num_bytes
from jaxenv.runtime import cgroups

T = TypeVar("T")

_COPIES_IN_A_STEP = 3.5  # XLA plans 2.7 to 3.2 for the built-in envs.


@dataclasses.dataclass(frozen=True)
class Need:
    """`size` bytes for `num_envs` instances. `what` is the start of a sentence, which goes on "of 8 instances"."""

    size: int
    num_envs: int
    what: str
    remedy: str

    def scaled(self, old_bytes: int, new_bytes: int, copies: int = 1) -> "Need":
        """The need after the arrays that carry it have gone from one size to another."""
        size = self.size * new_bytes // max(old_bytes, 1)
        return dataclasses.replace(self, size=size, num_envs=copies * self.num_envs)

    def check(self, capacity: float) -> None:
        if self.size > capacity:
            raise MemoryError(
                f"{self.what} of {self.num_envs:,} instances needs {_in_units(self.size)}, "
                f"but there is only {_in_units(capacity)} of memory. {self.remedy}"
            )


def need_of_a_step(kept: int, num_envs: int) -> Need:
    """What a step needs for instances that keep so many bytes.

    A step holds the old and the new ones, its results and its scratch.
    """
    return Need(math.ceil(_COPIES_IN_A_STEP * kept), num_envs, "A step", "Use fewer.")


def if_it_fits(need: Need, tree: T) -> T:
    """The same arrays. A program that uses them is refused unless its devices have the memory.

    Each array carries a share of the need, by its size. A `vmap` that maps it multiplies that share.
    """
    leaves, structure = jax.tree.flatten(tree)
    checked: T = jax.tree.unflatten(structure, _needs.bind(*leaves, need=need))
    return checked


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

    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def _in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _lower(context: Any, *operands: Any, need: Need) -> Sequence[Any]:
    module = context.module_context
    num_devices = getattr(module.axis_context, "num_devices", 1)  # Under shard_map, the need is one device's.
    need.check(_capacity(module.platforms, module.backend, num_devices))
    return operands


def _run_eagerly(*operands: Any, need: Need) -> Sequence[Any]:
    if placements := [list(x.devices()) for x in operands if isinstance(x, jax.Array)]:
        _check_on(need, max(placements, key=len))
    return operands


def _batch(mapped: Any, operands: Sequence[Any], axes: Sequence[int | None], *, need: Need) -> tuple[Any, Any]:
    if any(axis is not None for axis in axes):
        each = [
            num_bytes(x) // (1 if axis is None else mapped.size or 1) for x, axis in zip(operands, axes, strict=True)
        ]
        need = need.scaled(sum(each), num_bytes(operands), mapped.size)
    return _needs.bind(*operands, need=need), axes


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, need: Need) -> tuple[Any, Any]:
    return _needs.bind(*primals, need=need), list(tangents)


def _drop_unused(used: list[bool], *rest: Any) -> tuple[list[bool], Any]:
    equation = rest[-1]  # What comes before it depends on the version of JAX.
    if not any(used):
        return used, None
    inputs, outputs = (list(itertools.compress(each, used)) for each in (equation.invars, equation.outvars))
    sizes = [variable.aval.size * variable.aval.dtype.itemsize for variable in equation.outvars]
    need = equation.params["need"].scaled(sum(sizes), sum(itertools.compress(sizes, used)))
    return used, equation.replace(invars=inputs, outvars=outputs, params={"need": need})


_needs = Primitive("jaxenv_needs_memory")
_needs.multiple_results = True
_needs.def_impl(_run_eagerly)
_needs.def_abstract_eval(lambda *operands, need: operands)
ad.primitive_jvps[_needs] = _differentiate
batching.fancy_primitive_batchers[_needs] = _batch
partial_eval.dce_rules[_needs] = _drop_unused
mlir.register_lowering(_needs, _lower, cacheable=False)
