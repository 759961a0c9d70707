"""Long scalar programs, such as a physics step, run for many instances at once.

XLA's CPU back end cuts such a program into thousands of kernels, and computes shared values again in each. On a CPU,
`lanewise` compiles it with LLVM into one kernel, in which every vector lane is an instance. Elsewhere it is a `vmap`.
"""

from jaxenv.core.lanes.lanewise import lanewise
from jaxenv.core.lanes.packed import Packed, pack

__all__ = ["Packed", "lanewise", "pack"]
