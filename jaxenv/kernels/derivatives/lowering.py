"""How a derivative runs on a platform."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxenv.kernels import targets
from jaxenv.kernels.derivatives.kernels import Derivative, ProgramDerivative, of_program
from jaxenv.kernels.kernel import batch_shape, batch_types, with_rows
from jaxenv.kernels.targets import batched, plain

_FEWEST_SHARING = 4  # With fewer instances, the rows of a Jacobian had better fill the lanes than share a tape.


class Place(NamedTuple):
    platform: str | None  # None if it must be plain JAX.
    splits: bool
    is_at_hand: bool  # Whether this process will run it, so that it can call back.


def call(kernel: Derivative, place: Place, *operands: jax.Array) -> Sequence[jax.Array]:
    if isinstance(kernel, ProgramDerivative):
        return _of_program(kernel, place, operands)
    if place.platform is None:
        return plain.call(kernel, *operands)
    # What is too large for a kernel runs as JAX's own derivative would, which is no cause for a warning.
    return targets.route(kernel, place.platform, place.splits, warns=False).call(*operands)


def _of_program(kernel: ProgramDerivative, place: Place, operands: Sequence[Any]) -> Sequence[jax.Array]:
    path = place.platform if place.platform in targets.COMPILERS and not targets.is_turned_off() else None
    may_share = kernel.form.is_reverse and path == "cpu" and batch_shape(operands) >= (_FEWEST_SHARING,)
    if kernel.form.num_seeds > 1 and not may_share:
        return _in_more_rows(kernel, place, operands)
    own = of_program(kernel.origin, kernel.form, path)
    route = targets.route(own, path, place.splits) if path else None
    if route and not route.is_compiled:
        return _of_program(kernel, place._replace(platform=None), operands)
    compute = route.call if route else functools.partial(batched.call, own)
    if not own.may_fill_its_tape:
        return compute(*operands)
    *results, is_full = compute(*operands[:-1], *[np.zeros(1, bool)] * kernel.masked, operands[-1])
    return _mended(kernel, operands, results, is_full) if place.is_at_hand else results


def _in_more_rows(kernel: ProgramDerivative, place: Place, operands: Sequence[Any]) -> list[jax.Array]:
    """Each cotangent gets a row and a tape of its own."""
    count, batch, rows = kernel.form.num_seeds, batch_shape(operands), list(operands)
    for i in kernel.linear_operands:
        rows[i] = with_rows(rows[i], batch).reshape(count * math.prod(batch), rows[i].shape[-1] // count)
    single = of_program(kernel.origin, kernel.form._replace(num_seeds=1))
    return [x.reshape(*batch, count * x.shape[-1]) for x in _of_program(single, place, rows)]


def _mended(kernel: Derivative, operands: Sequence[Any], results: list[Any], is_full: jax.Array) -> Any:
    """If a tape of a fixed size was full, the host takes over with one that grows."""

    def on_host() -> list[Any]:
        types = batch_types(kernel.result_types, operands)
        found = jax.pure_callback(functools.partial(_run_on_host, kernel), types, *operands)
        return list(map(batched.varying_like, found, results))

    return jax.lax.cond(is_full.any(), on_host, lambda: results)


def _run_on_host(kernel: Derivative, *operands: Any) -> list[np.ndarray]:
    """Without the targets' lock, whose holder may be waiting for the device that waits for this."""
    from jaxenv.kernels.targets import cpu

    return cpu.run_now(kernel, list(map(np.asarray, operands)))
