"""Long programs on small data, such as a physics step, run for many instances as one kernel.

XLA would cut such a program into thousands of kernels. Here a JAX function of one instance is translated into a small
typed program, which becomes vector code on a CPU and a thread's code on an NVIDIA GPU. Elsewhere it runs under `vmap`.
"""

from jaxenv.kernels import records
from jaxenv.kernels.any_lane import any_lane
from jaxenv.kernels.derivatives.marks import (
    constant,
    is_differentiated,
    settle,
    with_derivative_of,
    with_slopes,
)
from jaxenv.kernels.packed import Packed, on_scalars, pack
from jaxenv.kernels.sums import sum_of_products
from jaxenv.kernels.tracing import traced_once

__all__ = [
    "Packed",
    "any_lane",
    "constant",
    "is_differentiated",
    "on_scalars",
    "pack",
    "records",
    "settle",
    "sum_of_products",
    "traced_once",
    "with_derivative_of",
    "with_slopes",
]
