"""From a scene to pixels. It is a JAX primitive, so only the code for the platform and the colours in use is traced."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jaxenv.kernels import targets
from jaxenv.render import rows
from jaxenv.render.scene import Channels, Form, Scene
from jaxenv.render.words import grey

# Its operands are those of `Form.filled`. All but the constants have the same leading axes, one for each `vmap`.
_picture = Primitive("picture")


def paint(scene: Scene, size: tuple[int, int]) -> jax.Array:
    leaves, structure = jax.tree.flatten(scene)
    places = tuple(2 if np.ndim(x) else int(isinstance(x, jax.Array)) for x in leaves)
    constants, numbers, arrays = ([x for x, at in zip(leaves, places, strict=True) if at == n] for n in range(3))
    traced = jax.lax.stop_gradient([jnp.stack([*numbers, 0], dtype=np.float32), *(_by_row(x, size) for x in arrays)])
    image: jax.Array = _picture.bind(np.array([*constants, 0], np.float32), *traced, form=Form(size, structure, places))
    return image


def in_grey(draw: Callable[[], jax.Array]) -> jax.Array:
    """What `draw` gives, without colour. If that is straight from a canvas, the shapes are painted in grey instead."""
    traced = jax.make_jaxpr(draw)()
    last = traced.eqns[-1] if traced.eqns else None
    if last is None or last.primitive is not _picture or last.outvars[0] is not traced.jaxpr.outvars[0]:
        return grey(jax.core.eval_jaxpr(traced.jaxpr, traced.consts)[0])
    until_then = traced.jaxpr.replace(eqns=traced.eqns[:-1], outvars=last.invars)
    operands = jax.core.eval_jaxpr(until_then, traced.consts)
    image: jax.Array = _picture.bind(*operands, form=last.params["form"]._replace(is_grey=True))
    return image[..., 0]


def _by_row(array: Any, size: tuple[int, int]) -> jax.Array:
    return jnp.broadcast_to(jnp.asarray(array, jnp.float32), (size[0], 1 if np.shape(array)[-1] == 1 else size[1]))


def _at_once(form: Form, constants: jax.Array, numbers: jax.Array, *arrays: jax.Array) -> jax.Array:
    """Every shape at every pixel, which XLA makes one pass."""
    window, layers = form.filled(constants, numbers, arrays)
    row, column = (jnp.arange(count, dtype=jnp.float32) for count in form.size)
    channels: Channels = (jnp.zeros(form.size, jnp.float32),) * len(layers[0].color)
    for layer in layers:
        channels = layer.over(channels, window, window.x(column[None]), window.y(row[:, None]))
    return jnp.stack([jnp.round(channel).astype(jnp.uint8) for channel in channels], axis=-1)


@_picture.def_abstract_eval
def _image_type(constants: Any, numbers: Any, *arrays: Any, form: Form) -> Any:
    varying = frozenset().union(*(x.manual_axis_type.varying for x in (numbers, *arrays)))  # Under shard_map.
    shape, axes = (*numbers.shape[:-1], *form.size, 1 if form.is_grey else 3), numbers.manual_axis_type
    return numbers.update(shape=shape, dtype=np.dtype(np.uint8), manual_axis_type=axes.update(varying=varying))


@_picture.def_impl
@jax.jit(static_argnames="form")
def _compile_and_paint(*operands: jax.Array, form: Form) -> Any:
    return _picture.bind(*operands, form=form)


def _batch(mapped: Any, operands: Sequence[Any], axes: Sequence[int | None], form: Form) -> tuple[Any, int | None]:
    if all(axis is None for axis in axes):
        return _picture.bind(*operands, form=form), None
    stacked = [
        jnp.broadcast_to(x, (mapped.size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands[1:], axes[1:], strict=True)
    ]
    return _picture.bind(operands[0], *stacked, form=form), 0


def _lower(has_kernels: bool, context: Any, *operands: Any, form: Form) -> Any:
    exported = context.module_context.lowering_parameters.for_export
    by_rows = has_kernels and rows.fits(form) and not exported and not targets.is_turned_off()
    painter: Any = functools.partial(rows.paint_by_rows if by_rows else _at_once, form)
    for _ in context.avals_in[1].shape[:-1]:
        painter = jax.vmap(painter, (None, *[0] * (len(operands) - 1)))
    return mlir.lower_fun(painter, multiple_results=False)(context, *operands)


batching.fancy_primitive_batchers[_picture] = _batch
mlir.register_lowering(_picture, functools.partial(_lower, False))
mlir.register_lowering(_picture, functools.partial(_lower, True), platform="cpu")
