"""What a kernel's author can promise of its arrays, so that a CPU does less. In plain JAX, each changes nothing."""

from typing import TypeVar

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

T = TypeVar("T")
NUM_NEIGHBOURS = 16


def in_common(operands: T) -> T:
    """These operands of a kernel, with the promise that each run of `NUM_NEIGHBOURS` instances has the same ones.

    A CPU then reads them as scalars, and what follows from them alone is shared by all lanes. The kernel must have no
    mask, which would part the neighbours.
    """
    same: T = jax.tree.map(_in_common.bind, operands)
    return same


def unfilled(blanks: T) -> T:
    """These new arrays, with the promise that no result depends on an entry before it has been written."""
    same: T = jax.tree.map(_unfilled.bind, blanks)
    return same


def _identity(name: str) -> Primitive:
    primitive = Primitive(name)
    primitive.def_impl(lambda x: x)
    primitive.def_abstract_eval(lambda x: x)
    batching.defvectorized(primitive)
    mlir.register_lowering(primitive, lambda context, x: [x])
    return primitive


_in_common, _unfilled = _identity("in_common"), _identity("unfilled")
