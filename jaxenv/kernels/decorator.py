"""`jaxenv.kernel`: a kernel from a function of one instance, written as ordinary array code."""

import collections
import contextlib
import contextvars
import enum
import functools
import numbers
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import targets
from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.definitions import is_key
from jaxenv.kernels.kernel import Kernel, without_collections
from jaxenv.kernels.primitive import run
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.translate import blame

P = ParamSpec("P")
T = TypeVar("T")
_IS_OFF = contextvars.ContextVar("jaxenv.kernel is off", default=False)
_DICTS = dict, collections.defaultdict
# Any other object could hide traced values.
_PLAIN_LEAVES = jax.Array, np.ndarray, np.generic, np.dtype, numbers.Number, str, bytes, enum.Enum, range, type


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """The same pure function of one instance, which under `jit` and `vmap` is one kernel on a CPU or a GPU.

    Use it as a decorator on an env's `step` or `reset`, or on any helper. It suits long computations on small arrays.
    The results are the function's own, up to rounding, and so are its gradients. What a kernel cannot hold runs as
    plain JAX, with one warning that names the line.

    >>> @jaxenv.kernel
    ... def fall(height):
    ...     return jax.lax.fori_loop(0, 4, lambda _, x: jnp.maximum(x - 0.25, 0), height)
    >>> jax.jit(jax.vmap(fall))(jnp.array([0.5, 3.0])).tolist()
    [0.0, 2.0]
    """
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"jaxenv.kernel takes a function, such as an env's step, but got {function!r}.")
    name = getattr(function, "__qualname__", type(function).__name__)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        bound = functools.partial(function, *args, **kwargs)
        return as_kernel(name, bound, functools.partial(_warn_once, name)) if _is_being_compiled() else bound()

    return call


@contextlib.contextmanager
def turned_off() -> Iterator[None]:
    """What is traced meanwhile is as it would be without the decorator."""
    token = _IS_OFF.set(True)
    try:
        yield
    finally:
        _IS_OFF.reset(token)


def as_kernel(name: str, compute: Callable[[], T], on_refusal: Callable[[str], None]) -> T:
    """What `compute` gives, from a kernel whose operands are the arrays that it reads, or else as plain JAX."""
    leaves: list[Any] = []
    outputs: list[T] = []

    def flat() -> list[Any]:
        outputs.append(compute())
        _map_in_order(lambda x: leaves.append(x) or x, outputs[0])  # type: ignore[func-returns-value]
        return [x for x in leaves if isinstance(x, jax.core.Tracer)]

    with without_collections():
        traced = jax.make_jaxpr(flat)()
    if opaque := [type(x).__name__ for x in leaves if not isinstance(x, _PLAIN_LEAVES)]:
        on_refusal(f"a kernel gives only pytrees of arrays and plain values, and a {opaque[0]} is neither")
        return compute()
    try:
        arrays = _results(name, traced)
    except UnsupportedError as reason:
        on_refusal(str(reason))
        arrays = jax.core.eval_jaxpr(traced.jaxpr, traced.consts)
    results = map(jnp.asarray, arrays)  # A jaxpr may hold a constant in NumPy.
    result: T = _map_in_order(lambda x: next(results) if isinstance(x, jax.core.Tracer) else x, outputs[0])
    return result


def _map_in_order(change: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map`, which does not sort the keys of dicts."""

    def visit(node: Any) -> Any:
        if type(node) not in _DICTS:
            return change(node)
        changed = node.copy()
        changed.update({key: _map_in_order(change, x) for key, x in node.items()})
        return changed

    return jax.tree.map(visit, tree, is_leaf=lambda node: type(node) in _DICTS)


def _results(name: str, traced: Any) -> list[Any]:
    """An array that is returned as it came stays out of the kernel."""
    if traced.effects:
        raise blame(
            UnsupportedError("a kernel cannot have side effects or collectives"),
            next(x for x in traced.eqns if x.effects),
        )
    known = dict(zip(map(id, traced.jaxpr.constvars), traced.consts, strict=True))
    wanted = [x for x in traced.outvars if id(x) not in known]
    operands = [x for x in traced.consts if _is_operand(x)]

    def on_arrays(*arrays: jax.Array) -> list[jax.Array]:
        given = iter(map(_like, arrays, operands))
        values = jax.core.eval_jaxpr(traced.jaxpr, [next(given) if _is_operand(x) else x for x in traced.consts])
        return [_bare(x) for x, var in zip(values, traced.outvars, strict=True) if id(var) not in known]

    arrays = list(map(_bare, operands))
    computed = run(Kernel.of_users(name, on_arrays, arrays), *arrays) if wanted and arrays else on_arrays(*arrays)
    results = iter(map(_like, computed, (x.aval for x in wanted)))
    return [known[id(x)] if id(x) in known else next(results) for x in traced.outvars]


def _is_operand(x: Any) -> bool:
    """The others are constants of the kernel."""
    return isinstance(x, jax.core.Tracer) or is_key(x) or x.size > MOST_UNROLLED_ON_ENTRY


def _bare(x: Any) -> Any:
    return jax.random.key_data(x) if is_key(x) else x


def _like(bare: jax.Array, like: Any) -> jax.Array:
    return jax.random.wrap_key_data(bare, dtype=like.dtype) if is_key(like) else bare


def _is_being_compiled() -> bool:
    """If not, or if JAX checks how keys are used, the function runs as it is written, where it can be debugged."""
    is_debugged = jax.config.jax_debug_key_reuse or jax.config.jax_disable_jit  # type: ignore[attr-defined]
    if is_debugged or _IS_OFF.get() or targets.is_turned_off():
        return False
    return isinstance(jnp.logical_not(True), jax.core.Tracer)


@functools.cache
def _warn_once(name: str, reason: str) -> None:
    warnings.warn(
        f"{name} runs as plain JAX, because {reason}. The results are the same. For speed, move jaxenv.kernel to a "
        "helper that leaves that out.",
        RuntimeWarning,
        stacklevel=4,
    )
