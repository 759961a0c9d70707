"""What an instruction gives if its operands are constants."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxenv.kernels.program import DType


def _quotient(x: Any, y: Any) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


_MEANINGS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "div": _quotient,
    "eq": np.equal,
    "floor": np.floor,
    "le": np.less_equal,
    "lt": np.less,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "or": np.bitwise_or,
    "rint": np.rint,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "sqrt": np.sqrt,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}


def folded(instruction: str, dtype: DType, *numbers: Any) -> Any:
    """None if that is left to the target."""
    with np.errstate(all="ignore"):
        if instruction in ("convert", "bitcast"):
            return numbers[0].astype(dtype) if instruction == "convert" else numbers[0].view(dtype)
        return _MEANINGS[instruction](*numbers) if instruction in _MEANINGS else None
