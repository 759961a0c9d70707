"""Operands that neighbouring instances have in common, such as the frame of which each draws some pixels."""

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


_in_common = Primitive("in_common")
_in_common.def_impl(lambda x: x)
_in_common.def_abstract_eval(lambda x: x)
batching.defvectorized(_in_common)
mlir.register_lowering(_in_common, lambda context, x: [x])
