"""A flag that all lanes share, from which shared loops, lists and branches are made."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir


def any_lane(flag: jax.Array) -> jax.Array:
    """True if the flag is, and perhaps if another instance's is. So what it guards must be harmless to the others.

    What depends only on such flags and on constants is the same in every lane. An index of that kind is an ordinary
    load or store, where one that differs between lanes is a gather or a scatter. A `cond` on it stays one under
    `vmap`.
    """
    shared: jax.Array = _any_lane.bind(jnp.asarray(flag, bool).reshape(()))
    return shared


def _over_the_batch(_: Any, flags: Sequence[jax.Array], axes: Sequence[int | None]) -> tuple[jax.Array, None]:
    return any_lane(flags[0].any()), None


_any_lane = Primitive("any_lane")
_any_lane.def_impl(lambda flag: flag)
_any_lane.def_abstract_eval(lambda flag: flag)
batching.fancy_primitive_batchers[_any_lane] = _over_the_batch
mlir.register_lowering(_any_lane, lambda context, flag: [flag])
