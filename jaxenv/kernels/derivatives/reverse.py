"""Reverse mode. The program runs once and fills the tape, and then goes back once for each cotangent of its results."""

import functools
import math
from collections.abc import Sequence

from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.derivatives.activity import find_active
from jaxenv.kernels.derivatives.sweep import Sweep
from jaxenv.kernels.derivatives.writer import UNMASKED, Writer, as_scratch, finished, is_rolled
from jaxenv.kernels.program import FLAG, Memory, Program, Value


def reverse(
    program: Program, moving: Sequence[int], wanted: Sequence[int], count: int = 1, most_words: int | None = None
) -> Program:
    """It takes the inputs and then `count` cotangents of each wanted result, and gives as many of each moving input.

    With `most_words` the tape does not grow, and `count` must be 1. A last result then says whether the tape was full,
    in which case the others are NaN. It uses up `program`.
    """
    given, taken, w = [program.inputs[i] for i in moving], [program.results[i] for i in wanted], Writer()
    for x in given + taken:
        x.is_indexed |= count * x.size > MOST_UNROLLED_ON_ENTRY
    seeds, results = (
        {x: w.buffer(x.dtype, count * x.size, count > 1 or is_rolled(x)) for x in xs} for xs in (taken, given)
    )
    is_full = None if most_words is None else w.zeros(FLAG, depth=UNMASKED)
    sweep = Sweep(w, program, find_active(program, given, taken), max(x.dtype.itemsize for x in given), is_full)
    opening, w.block, flags = w.block + as_scratch(w, program.results), [], []
    tapes_end = w.load(sweep.shared.top)

    def go_back(turn: Value | None = None) -> None:
        sweep.shadows |= {x: w.zeros(x.dtype, x.size, x.is_indexed) for x in given + taken}
        w.store(sweep.shared.top, 0, tapes_end)
        for x, seed in seeds.items():
            w.for_each_entry(x, functools.partial(_sow, w, x, seed, sweep.shadows[x], turn))
        estimates = sweep.run(program.body)
        for x, result in results.items():
            w.for_each_entry(x, functools.partial(_reap, w, sweep.shadows[x], result, turn))
        for stack, words in zip((sweep.wide, sweep.shared), estimates, strict=True):
            if most_words is not None:
                stack.fix_size(min(words, most_words))

    if is_full:
        w.unless(w.load(is_full), go_back)
        flags = [_report(w, w.load(is_full), list(results.values()))]
    elif count > 1:
        w.repeat(count, go_back)
    else:
        go_back()
    return finished([*program.inputs, *seeds.values()], [*results.values(), *flags], opening + program.body + w.block)


def _sow(w: Writer, result: Memory, seeds: Memory, shadow: Memory, turn: Value | None, i: Value) -> None:
    """The tape holds no NaN, so it is from a result that one reaches the cotangents."""
    cotangent, value = w.load(seeds, _place(w, turn, result.size, i)), w.load(result, i)
    is_lost = w.apply("and", w.apply("ne", value, value), w.apply("ne", cotangent, 0))
    w.store(shadow, i, w.select(is_lost, math.nan, cotangent))


def _reap(w: Writer, shadow: Memory, result: Memory, turn: Value | None, i: Value) -> None:
    w.store(result, _place(w, turn, shadow.size, i), w.load(shadow, i))


def _place(w: Writer, turn: Value | None, size: int, i: Value) -> Value:
    return i if turn is None else w.apply("add", w.apply("mul", turn, size), i)


def _report(w: Writer, is_full: Value, results: Sequence[Memory]) -> Memory:
    def spoil() -> None:
        for result in results:
            w.for_each_entry(result, functools.partial(w.store, result, value=math.nan))

    w.unless(w.apply("xor", is_full, True), spoil)
    w.store(flag := w.buffer(FLAG, 1), 0, is_full)
    return flag
