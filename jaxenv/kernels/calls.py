"""From a call of a Python function to a kernel and its operands: the two ways in which `jaxenv.kernel` traces."""

import collections
import dataclasses
import enum
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.cache import in_memory
from jaxenv.kernels.definitions import is_key
from jaxenv.kernels.derivatives import marks, rules
from jaxenv.kernels.kernel import Kernel, Options, with_parts, without_collections
from jaxenv.kernels.masks import NO_MASK, Mask
from jaxenv.kernels.primitive import run
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.remembered import remembered, settings, with_settings
from jaxenv.kernels.translate import refuse_effects

T = TypeVar("T")
OnRefusal = Callable[[str], None]  # It is told why a function runs as plain JAX.
_DICTS = dict, collections.defaultdict
# Any other object could hide traced values.
_PLAIN_LEAVES = jax.Array, np.ndarray, np.generic, np.dtype, numbers.Number, str, bytes, enum.Enum, range, type
rules.register()


@dataclasses.dataclass(frozen=True)
class Bound:
    """A function with its rule for derivatives and its static arguments. It is called with the other arguments."""

    function: Callable[..., Any]
    jvp: Callable[..., Any] | None
    static: tuple[tuple[int, Any], ...]  # Each with its position.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        merged = list(args)
        for position, x in self.static:
            merged.insert(position, x)
        if self.jvp is None:
            return self.function(*merged, **kwargs)
        # The rule stays in the kernel's jaxpr, where JAX finds it when it differentiates that.
        with_rule = jax.custom_jvp(self.function, nondiff_argnums=[position for position, _ in self.static])
        with_rule.defjvp(self.jvp)
        return with_rule(*merged, **kwargs)


# With `static_argnums`: the operands are the arguments, and calls of one form share a trace.


def with_shared_trace(
    options: Options, function: Bound, args: Any, kwargs: Any, on_refusal: OnRefusal, mask: Mask
) -> Any:
    leaves, structure = jax.tree.flatten((args, kwargs))
    try:
        hash(function)
        types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in map(jax.typeof, leaves))
    except TypeError as error:
        raise TypeError(
            f"With static_argnums, {options.name} takes hashable values as its static arguments, and pytrees of arrays "
            f"as the others. {error}"
        ) from None
    context = *settings(), *(type(x) for _, x in function.static)  # 1, 1.0 and True are equal.
    try:
        kernel, results = _shared_trace(options, function, structure, types, mask.is_given, context)
    except UnsupportedError as reason:
        on_refusal(str(reason))
        return mask.apply(functools.partial(function, *args, **kwargs))
    kinds, structure = jax.tree.flatten(mask.checked(results))
    return jax.tree.unflatten(structure, _run(kernel, leaves, mask, kinds))


@in_memory
def _shared_trace(
    options: Options, function: Bound, structure: Any, types: tuple[Any, ...], masked: bool, context: object
) -> tuple[Kernel, Any]:
    """The kernel, and a pytree of its results' types. `context` is whatever else may change the trace."""
    trace = functools.partial(_trace, options, function, structure, types, masked)
    args, kwargs = structure.unflatten(types)
    call = function.function, function.jvp, function.static, args, list(kwargs.items())
    kernel, results = trace() if options.safeguards else remembered(options, masked, call, trace)
    if options.derives_program:
        kernel.for_derivatives = functools.partial(_with_marks, settings(), trace)
    return kernel, results


@functools.partial(in_memory, size=4)  # A long jaxpr is many small objects, which slow Python down.
def _with_marks(values: tuple[Any, ...], trace: Callable[[], tuple[Kernel, Any]]) -> Any:
    with marks.differentiating():
        return with_settings(values, trace)[0].jaxpr


def _trace(options: Options, function: Bound, structure: Any, types: Sequence[Any], masked: bool) -> tuple[Kernel, Any]:
    results = []

    def on_arrays(*arrays: jax.Array) -> list[jax.Array]:
        args, kwargs = structure.unflatten(map(_like, arrays, types))
        outputs = jax.tree.map(jnp.asarray, function(*args, **kwargs))
        results.append(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), outputs))
        return list(map(_bare, jax.tree.leaves(outputs)))

    bare_types = [jax.eval_shape(_bare, x) if is_key(x) else x for x in types]
    return Kernel.trace(options, on_arrays, bare_types, masked=masked), results[0]


# Without: the operands are the traced values that the call reads, however it comes by them.


def traced_anew(options: Options, compute: Callable[[], T], on_refusal: OnRefusal, mask: Mask = NO_MASK) -> T:
    leaves: list[Any] = []
    outputs: list[T] = []

    def is_computed(leaf: Any) -> bool:
        return mask.is_given or isinstance(leaf, jax.core.Tracer)

    def flat() -> list[Any]:
        outputs.append(mask.checked(compute()))
        _map_in_order(lambda x: leaves.append(x) or x, outputs[0])  # type: ignore[func-returns-value]
        return list(filter(is_computed, leaves))

    def filled(arrays: Sequence[Any]) -> Any:
        results = map(jnp.asarray, arrays)  # A jaxpr may hold a constant in NumPy.
        return _map_in_order(lambda x: next(results) if is_computed(x) else x, outputs[0])

    with without_collections():
        traced = jax.make_jaxpr(flat)()
    if opaque := [type(x).__name__ for x in leaves if not isinstance(x, _PLAIN_LEAVES)]:
        on_refusal(f"a kernel gives only pytrees of arrays and plain values, and a {opaque[0]} is neither")
        return compute()
    try:
        result: T = filled(_results(options, traced, mask))
    except UnsupportedError as reason:
        on_refusal(str(reason))
        result = mask.apply(lambda: filled(jax.core.eval_jaxpr(traced.jaxpr, traced.consts)))
    return result


def _results(options: Options, traced: Any, mask: Mask) -> list[Any]:
    """An array that is returned as it came stays out of the kernel, unless a mask may replace it."""
    refuse_effects(traced)
    known = {} if mask.is_given else dict(zip(map(id, traced.jaxpr.constvars), traced.consts, strict=True))
    wanted = [x for x in traced.outvars if id(x) not in known]
    operands, kinds = [x for x in traced.consts if _is_operand(x)], [x.aval for x in wanted]
    jaxpr = _with_operands(traced, wanted)

    def on_bare_arrays(*arrays: jax.Array) -> list[jax.Array]:
        return list(map(_bare, jaxpr_as_fun(jaxpr)(*map(_like, arrays, operands))))

    if any(map(is_key, [*operands, *kinds])):
        kernel = Kernel.trace(options, on_bare_arrays, list(map(_bare, operands)), masked=mask.is_given)
    else:
        kernel = Kernel(options, jaxpr, mask.is_given).checked()
    results = iter(_run(kernel, operands, mask, kinds))
    return [known[id(x)] if id(x) in known else next(results) for x in traced.outvars]


def _with_operands(traced: Any, results: list[Any]) -> Any:
    """The jaxpr of these results, whose inputs are those of its constants that are operands."""
    inputs = [var for var, x in zip(traced.jaxpr.constvars, traced.consts, strict=True) if _is_operand(x)]
    constants = {var: x for var, x in zip(traced.jaxpr.constvars, traced.consts, strict=True) if not _is_operand(x)}
    jaxpr = with_parts(traced.jaxpr, constvars=list(constants), invars=inputs, outvars=results)
    return ClosedJaxpr(jaxpr, list(constants.values()))


def _is_operand(x: Any) -> bool:
    """The others are constants of the kernel."""
    return isinstance(x, jax.core.Tracer) or is_key(x) or x.size > MOST_UNROLLED_ON_ENTRY


def _map_in_order(change: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map`, which does not sort the keys of dicts."""

    def visit(node: Any) -> Any:
        if type(node) not in _DICTS:
            return change(node)
        changed = node.copy()
        changed.update({key: _map_in_order(change, x) for key, x in node.items()})
        return changed

    return jax.tree.map(visit, tree, is_leaf=lambda node: type(node) in _DICTS)


# In both, a key passes in and out as its bare data.


def _run(kernel: Kernel, inputs: Sequence[Any], mask: Mask, kinds: Sequence[Any]) -> list[jax.Array]:
    return list(map(_like, run(kernel, *(_bare(jnp.asarray(x)) for x in (*inputs, *mask.operands))), kinds))


def _bare(x: Any) -> Any:
    return jax.random.key_data(x) if is_key(x) else x


def _like(bare: jax.Array, like: Any) -> jax.Array:
    return jax.random.wrap_key_data(bare, dtype=like.dtype) if is_key(like) else bare
