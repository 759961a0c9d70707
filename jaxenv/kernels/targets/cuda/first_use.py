"""To be trusted on a card, a kernel must give the bits of its *host reference*: its program, compiled for the host."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxenv.kernels.kernel import Kernel, Row
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.targets.cuda.ptx import THREADS

NUM_ROWS = 8 * THREADS + 5  # The last block is not full.


def check(launch: Callable[..., Any], make_operands: Callable[[], Any], make_reference: Callable[[], Any]) -> None:
    """On one local card of each kind. A process that compiles for a card that it does not have can check nothing."""
    for card in _one_card_of_each_kind():
        operands = make_operands()
        try:
            # This is called while another program is being lowered. A new thread has none of its traces or settings.
            with ThreadPoolExecutor(1) as thread:
                found = thread.submit(_run_on, card, launch, operands).result()
        except Exception as error:
            raise UnsupportedError(f"the {card.device_kind} could not run it ({_cause(error)})") from error
        expected = make_reference()(*operands)
        if not all(np.array_equal(x.view(y.dtype), y, equal_nan=True) for x, y in zip(found, expected, strict=True)):
            raise UnsupportedError(f"its results on the {card.device_kind} were not those on the host")


def made_up_operands(kernel: Kernel, common: Collection[int] = ()) -> list[np.ndarray]:
    """With exact bits to expect, they need not make physical sense. All instances share those that are `common`."""
    generator = np.random.default_rng(0)

    def made_up(i: int, row: Row) -> np.ndarray:
        shape = (row.size,) if i in common else (NUM_ROWS, row.size)
        numbers = generator.uniform(-0.5, 1.5, shape) if row.dtype.kind == "f" else generator.integers(1, 8, shape)
        return np.where(generator.random(shape) < 0.25, 0, numbers).astype(row.dtype)

    return [made_up(*each) for each in enumerate(kernel.operands)]


def _cause(error: Exception) -> str:
    cause = str(error).partition("\n")[0]
    if re.search("RESOURCE_EXHAUSTED|out.of.memory", cause, re.IGNORECASE):
        return f"{cause}; a kernel's own memory lies outside JAX's pool, so set XLA_PYTHON_CLIENT_MEM_FRACTION=0.5"
    return cause


def _one_card_of_each_kind() -> list[Any]:
    try:
        return list({card.device_kind: card for card in reversed(jax.local_devices(backend="cuda"))}.values())
    except RuntimeError:  # JAX has no such back end.
        return []


def _run_on(card: Any, launch: Callable[..., Any], operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False), jax.disable_jit(False):
        results: list[np.ndarray] = jax.device_get(jax.jit(launch)(*jax.device_put(operands, card)))
    return results
