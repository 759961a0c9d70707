"""Each instruction's slopes. Forward mode multiplies them with tangents, and reverse mode with cotangents."""

from collections.abc import Callable

from jaxenv.kernels.derivatives import slopes
from jaxenv.kernels.derivatives.writer import Writer
from jaxenv.kernels.program import Value

Term = tuple[Value, int, Callable[[Value], Value]]  # An operand, a sign, and the product of a change with the slope.
Recall = Callable[[Value], Value]  # It gives a value of the program where the derivative needs it.


def terms(w: Writer, value: Value, recall: Recall) -> list[Term]:
    """A slope that may be infinite in a sound run gives zero for a change of zero."""
    name, xs = value.instruction, value.operands

    def times(factor: Value) -> Callable[[Value], Value]:
        return lambda change: w.apply("mul", change, recall(factor))

    def if_any(product: Callable[[Value], Value]) -> Callable[[Value], Value]:
        return lambda change: w.select(w.apply("eq", change, 0), 0, product(change))

    match name:
        case "add" | "sub" | "neg":
            return [(x, 1 if name == "add" or i < len(xs) - 1 else -1, _same) for i, x in enumerate(xs)]
        case "mul" | "fma":
            return [(xs[0], 1, times(xs[1])), (xs[1], 1, times(xs[0])), *((x, 1, _same) for x in xs[2:])]
        case "div":
            is_inverse = xs[0].number is not None and xs[0].number == 1
            over = times(value) if is_inverse else if_any(lambda change: w.apply("div", change, recall(xs[1])))
            return [(xs[0], 1, over), (xs[1], -1, lambda change: times(value)(over(change)))]
        case "sqrt":
            return [(xs[0], 1, lambda change: _over_twice(w, change, recall(value)))]
        case "abs":
            return [(xs[0], 1, lambda d: w.select(w.apply("lt", recall(xs[0]), 0), w.apply("neg", d), d))]
        case "select":
            if_true, if_false = (lambda d: w.select(recall(xs[0]), d, 0)), (lambda d: w.select(recall(xs[0]), 0, d))
            return [(xs[1], 1, if_true), (xs[2], 1, if_false)]
        case "convert":
            return [(xs[0], 1, lambda d: w.cast("convert", d, value.dtype if d.dtype == xs[0].dtype else xs[0].dtype))]
        case slopes.EXTREME:
            first, second = (lambda: recall(xs[3])), (lambda: w.apply("sub", 1, recall(xs[3])))
            return [(xs[1], 1, lambda d: _part(w, d, first())), (xs[2], 1, lambda d: _part(w, d, second()))]
    assert name == slopes.SLOPED, name
    return [(x, 1, if_any(times(slope))) for x, slope in zip(xs[1::2], xs[2::2], strict=True)]


def _same(change: Value) -> Value:
    return change


def _part(w: Writer, change: Value, share: Value) -> Value:
    return w.select(w.apply("eq", share, 0), 0, w.apply("mul", change, share))


def _over_twice(w: Writer, change: Value, root: Value) -> Value:
    """At zero, as for the length of a null vector, the slope is taken as zero."""
    return w.select(w.apply("eq", root, 0), 0, w.apply("div", change, w.apply("add", root, root)))
