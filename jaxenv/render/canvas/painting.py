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
from jaxenv.render.canvas import rows
from jaxenv.render.canvas.scene import Channels, Form, Scene
from jaxenv.render.canvas.words import grey, word_of
from jaxenv.runtime.xla import materialize

# Its operands are a vector of the scene's constants, and then its other numbers and its arrays. Those that are `mapped`
# have the same leading `axes`, one for each `vmap`.
_picture = Primitive("picture")


def paint(scene: Scene, size: tuple[int, int]) -> jax.Array:
    leaves, structure = jax.tree.flatten(scene)
    places = tuple(2 if np.ndim(x) else int(isinstance(x, jax.Array)) for x in leaves)
    constants, numbers, arrays = ([x for x, at in zip(leaves, places, strict=True) if at == n] for n in range(3))
    others = [*(jnp.asarray(x, np.float32) for x in numbers), *(_as_matrix(x, size) for x in arrays)]
    operands = np.array([*constants, 0], np.float32), *jax.lax.stop_gradient(others)
    image: jax.Array = _picture.bind(
        *operands, form=Form(size, structure, places), axes=(), mapped=(False,) * len(operands)
    )
    return image


def in_grey(draw: Callable[[], jax.Array]) -> jax.Array:
    """What `draw` gives, without colour. If that is straight from a canvas, the shapes are painted in grey instead."""
    traced = jax.make_jaxpr(draw)()
    last = traced.eqns[-1] if traced.eqns else None
    if last is None or last.primitive is not _picture or last.outvars[0] is not traced.jaxpr.outvars[0]:
        return grey(jax.core.eval_jaxpr(traced.jaxpr, traced.consts)[0])
    until_then = traced.jaxpr.replace(eqns=traced.eqns[:-1], outvars=last.invars)
    operands = jax.core.eval_jaxpr(until_then, traced.consts)
    image: jax.Array = _picture.bind(*operands, **last.params | {"form": last.params["form"]._replace(is_grey=True)})
    return image[..., 0]


def _as_matrix(array: Any, size: tuple[int, int]) -> jax.Array:
    if np.broadcast_shapes(np.shape(array), size) != size:
        raise ValueError(
            f"On this canvas, a value for each pixel must broadcast to {size}, but has shape {np.shape(array)}."
        )
    return jnp.atleast_2d(jnp.asarray(array, jnp.float32))


def _at_once(form: Form, constants: jax.Array, *others: jax.Array) -> jax.Array:
    """Every shape at every pixel, which XLA makes one pass. Under `vmap`, what all frames share is painted once."""
    numbers, arrays = ([x for x in others if x.ndim == ndim] for ndim in (0, 2))
    window, layers = form.filled(constants, [materialize(x) for x in numbers], arrays)
    row, column = (jnp.arange(count, dtype=jnp.float32) for count in form.size)
    channels: Channels = (jnp.zeros(form.size, jnp.float32),) * len(layers[0].color)
    for layer in layers:
        channels = layer.over(channels, window, window.x(column[None]), window.y(row[:, None]))
    if form.is_grey:
        return materialize(word_of(channels).astype(np.uint8))[..., None]  # type: ignore[no-any-return]
    return jax.lax.bitcast_convert_type(materialize(word_of(channels)), np.uint8)[..., :3]


@_picture.def_abstract_eval
def _image_type(*operands: Any, form: Form, axes: tuple[int, ...], mapped: Any) -> Any:
    varying = frozenset().union(*(x.manual_axis_type.varying for x in operands))  # Between devices, under shard_map.
    like, shape = operands[-1], (*axes, *form.size, 1 if form.is_grey else 3)
    kind = jax.core.ShapedArray(shape, np.uint8, sharding=like.sharding.update(spec=jax.P()))
    return kind.update(manual_axis_type=like.manual_axis_type.update(varying=varying))


@_picture.def_impl
@jax.jit(static_argnames=("form", "axes", "mapped"))
def _compile_and_paint(*operands: jax.Array, **params: Any) -> Any:
    return _picture.bind(*operands, **params)


def _batch(new: Any, operands: Sequence[Any], places: Sequence[Any], form: Form, axes: Any, mapped: Any) -> Any:
    if all(place is None for place in places):
        return _picture.bind(*operands, form=form, axes=axes, mapped=mapped), None

    def stacked(x: jax.Array, place: int | None, was_mapped: bool) -> jax.Array:
        if place is None and not was_mapped:
            return x
        x = x[None] if place is None else jnp.moveaxis(x, place, 0)
        x = x if was_mapped else jnp.expand_dims(x, range(1, 1 + len(axes)))
        return jnp.broadcast_to(x, (new.size, *axes, *x.shape[1 + len(axes) :]))

    now_mapped = tuple(was or place is not None for was, place in zip(mapped, places, strict=True))
    return _picture.bind(
        *map(stacked, operands, places, mapped), form=form, axes=(new.size, *axes), mapped=now_mapped
    ), 0


def _lower(has_kernels: bool, context: Any, *operands: Any, form: Form, axes: Any, mapped: Any) -> Any:
    exported = context.module_context.lowering_parameters.for_export
    widths = [x.shape[-1] for x in context.avals_in[1 + form.places.count(1) :]]
    by_rows = has_kernels and rows.suits(form, widths) and not exported and not targets.is_turned_off()
    painter: Any = functools.partial(rows.paint_by_rows if by_rows else _at_once, form)
    for _ in axes:
        painter = jax.vmap(painter, [0 if each else None for each in mapped])
    return mlir.lower_fun(painter, multiple_results=False)(context, *operands)


batching.fancy_primitive_batchers[_picture] = _batch
mlir.register_lowering(_picture, functools.partial(_lower, False))
mlir.register_lowering(_picture, functools.partial(_lower, True), platform="cpu")
