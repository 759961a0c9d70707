"""Kernels from functions of many separate scalars, which is how the physics is written."""

import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.kernels.cache import in_memory
from jaxenv.kernels.kernel import Kernel
from jaxenv.kernels.packed import Layout, Packed, pack
from jaxenv.kernels.primitive import run

Form = tuple[tuple[int, ...], Layout]  # The shape of a Packed's values, and what its last axis holds.


def lanewise(
    function: Callable[..., tuple[Any, ...]],
    *args: Any,
    static: tuple[Hashable, ...] = (),
    where: Any = True,
    otherwise: Sequence[Packed[Any]] = (),
) -> tuple[Packed[Any], ...]:
    """`function(*static, *args)` as a kernel, with each of its results packed.

    A `Packed` in `args` reaches the function unpacked. Leading axes, of a `Packed` or an array, are lists to it, and a
    list that it returns gives one. If `where` is false, the results are `otherwise`, which costs next to nothing.
    """
    leaves, structure = jax.tree.flatten(args, is_leaf=lambda node: isinstance(node, Packed))
    inputs = [leaf if isinstance(leaf, Packed) else pack(leaf) for leaf in leaves]
    forms = tuple((each.values.shape, each.layout) for each in inputs)
    kernel, layouts = _trace(function, static, structure, forms, jnp.result_type(float), masked=bool(otherwise))
    operands = [each.values.astype(float) for each in (*inputs, *otherwise)]
    results = run(kernel, *operands, *([jnp.asarray(where, bool)] if otherwise else []))
    return tuple(map(Packed, results, layouts))


@in_memory
def _trace(
    function: Any, static: tuple[Any, ...], structure: Any, forms: tuple[Form, ...], dtype: Any, masked: bool
) -> tuple[Kernel, list[Layout]]:
    """Also returns the results' layouts."""
    layouts: list[Layout] = []

    def on_arrays(*arrays: jax.Array) -> list[jax.Array]:
        trees = [_nested(iter(jnp.unstack(x.ravel())), *form) for x, form in zip(arrays, forms, strict=True)]
        outputs = function(*static, *structure.unflatten(trees))
        layouts.extend(Layout.of(x[0] if isinstance(x, list) else x) for x in outputs)
        return [_stacked(x, dtype) for x in outputs]

    name = f"{function.__qualname__}-{zlib.crc32(repr(static).encode()):08x}"
    return Kernel.trace(
        name, on_arrays, [jax.ShapeDtypeStruct(shape, dtype) for shape, _ in forms], masked=masked
    ), layouts


def _nested(scalars: Iterator[jax.Array], shape: tuple[int, ...], layout: Layout) -> Any:
    if len(shape) > 1:
        return [_nested(scalars, shape[1:], layout) for _ in range(shape[0])]
    return layout.fill([next(scalars) for _ in layout.is_flag])


def _stacked(output: Any, dtype: Any) -> jax.Array:
    values = jnp.stack([jnp.asarray(leaf, dtype) for leaf in jax.tree.leaves(output)])
    return values.reshape(len(output), -1) if isinstance(output, list) else values
