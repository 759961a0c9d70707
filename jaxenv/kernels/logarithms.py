"""Logarithms, by the formulas that the installed XLA has for a CPU. So random draws get its bits."""

import math

import jaxlib.version
import numpy as np

from jaxenv.kernels.numbers import Number, where

LN2_PARTS = 0.693359375, math.log(2) - 0.693359375  # A product with the first is exact.
_IS_BY_RATIO = jaxlib.version.__version_info__ >= (0, 12, 1)

# (log(1 + x) - x) / x^2 as a ratio, for float32 and float64. Each side has its odd and its even powers.
_RATIOS = (
    (((0.00109759613, -0.284526885), (-0.00868221093, -0.37500003)), ((1.06905341,), (0.355070919, 0.75))),
    (
        (
            (-0.0021273053265907175, -0.26144796114439556, -0.6923120527836293),
            (-0.04368664266506768, -0.6434513667907894, -0.2699999999999999),
        ),
        (
            (0.05248507746719703, 1.3199075165893273, 1.744624105567259),
            (0.0021709964712179584, 0.3951685366405143, 2.179985470626362, 0.54),
        ),
    ),
)

# Earlier versions follow Moshier's Cephes library.
_CEPHES_THIRDS = (
    (7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1),
    (-1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1),
    (2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1),
)
_CEPHES_ABOVE = (
    *(4.52700008624452e-5, 0.49854102823193375, 6.578732594206104, 29.911919328553072),
    *(60.94966798098779, 57.11296359058554, 20.039553499201283),
)
_CEPHES_BELOW = (
    *(1.0, 15.062909083469192, 83.04756596796722, 221.76239823732857),
    *(309.09872225312057, 216.42788614495947, 60.11866049760384),
)


def log(x: Number) -> Number:
    if _IS_BY_RATIO:
        return log_by_ratio(x)
    return x.apply("log", x) if x.is_double else _log_by_cephes(x)


def log1p(x: Number) -> Number:
    if not _IS_BY_RATIO:
        square, ratio = x * x, x.polynomial(_CEPHES_ABOVE) / x.polynomial(_CEPHES_BELOW)
        return where(abs(x) < math.sqrt(2) - 1, x + square.times_plus(-0.5, x * square * ratio), log(x + 1))
    twos, excess = _split(x + 1)
    for power in (-1, 1, 0):  # Near one, the sum has lost digits that x has.
        excess = where(twos.equals(power), x.times_plus(2.0**-power, 2.0**-power - 1) if power else x, excess)
    return _with_limits(x + 1, twos.times_plus(math.log(2), _near_one(excess)))


def log2(x: Number) -> Number:
    twos, excess = _split(x)
    return _with_limits(x, _near_one(excess).times_plus(math.log2(math.e), twos))


def log_by_ratio(x: Number) -> Number:
    twos, excess = _split(x)
    return _with_limits(x, twos.times_plus(math.log(2), _near_one(excess)))


def _near_one(excess: Number) -> Number:
    square = excess * excess
    above, below = (excess.times_plus(*map(square.polynomial, side)) for side in _RATIOS[excess.is_double])
    return square.times_plus(above / below, excess)


def _log_by_cephes(x: Number) -> Number:
    twos, excess = _split(x, rounds_up=True)
    square = excess * excess
    cube, (high, middle, low) = square * excess, map(excess.polynomial, _CEPHES_THIRDS)
    tail = high.times_plus(cube, middle).times_plus(cube, low).times_plus(cube, twos * LN2_PARTS[1])
    return _with_limits(x, twos.times_plus(LN2_PARTS[0], square.times_plus(-0.5, excess) + tail))


def _split(x: Number, rounds_up: bool = False) -> tuple[Number, Number]:
    """A positive number as `2^twos * (1 + excess)`, with the nearest power. The root of two lies between two."""
    num_digits, bits = np.finfo(x.value.dtype).nmant, x.view("i")
    twos = (bits - (x.like(math.sqrt(0.5)).view("i") + (not rounds_up))) >> num_digits
    return twos.to(x.value.dtype), (bits - (twos << num_digits)).view("f") - 1


def _with_limits(x: Number, logarithm: Number) -> Number:
    finite = where(x < float(np.finfo(x.value.dtype).tiny), -math.inf, logarithm)
    return where(x < 0, math.nan, where(x < math.inf, finite, x))
