"""The elementary functions in plain arithmetic, which every target has and a CPU does in all lanes at once.

In float32 each is right to a few units in the last place, over its whole range. In float64 most use the host's library.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from jaxenv.kernels.logarithms import log, log1p, log2
from jaxenv.kernels.numbers import Number, iterated, rarely, where

_TINY = float(np.finfo(np.float32).tiny)
_LN2_PARTS = 0.693359375, math.log(2) - 0.693359375  # A product with the first is exact.
_HALF_PI_PARTS = 1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15
_TWO_OVER_PI = 0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041  # Its bits, from 2^31 down.


def _in_float32(function: Callable[..., Number]) -> Callable[..., Number]:
    """In float64, the instruction of the same name stands for it."""

    @functools.wraps(function)
    def either(x: Number, *others: Number) -> Number:
        return x.apply(function.__name__, x, *others) if x.is_double else function(x, *others)

    return either


# Exponentials.


@_in_float32
def exp(x: Number) -> Number:
    return _exp_by_series(x)


def exp2(x: Number) -> Number:
    if x.is_double:
        return pow(x.like(2), x)
    x = _clipped(x, 160)
    twos = x.apply("rint", x)
    return _times_power_of_two(1 + _small_expm1((x - twos) * math.log(2)), twos)


def expm1(x: Number) -> Number:
    return where(abs(x) < 0.35, _small_expm1(x), exp(x) - 1)


def tanh(x: Number) -> Number:
    grown = expm1(2 * _clipped(abs(x), 20))
    return _with_sign(grown / (grown + 2), _is_negative(x))


def _exp_by_series(x: Number) -> Number:
    x = _clipped(x, 110)  # Beyond the range of float32.
    twos = x.apply("rint", x * math.log2(math.e))
    for part in _LN2_PARTS:
        x = twos.times_plus(-part, x)
    return _times_power_of_two(1 + _small_expm1(x), twos)


def _small_expm1(x: Number) -> Number:
    series = x.polynomial([1 / math.factorial(n) for n in range(13 if x.is_double else 7, 1, -1)])
    return series.times_plus(x * x, x)


def _times_power_of_two(x: Number, exponent: Number) -> Number:
    """In two steps, since the power alone may be out of range."""
    limits, half = np.finfo(x.value.dtype), x.apply("rint", exponent * 0.5)
    for part in (half, exponent - half):
        x = x * ((_lowest_bits(part) + (limits.maxexp - 1)) << limits.nmant).view("f")
    return x


# Powers.


@_in_float32
def pow(x: Number, y: Number) -> Number:
    """It is worked out in float64, so that a power that float32 can hold is exact."""
    size = _exp_by_series(log(abs(x).to(np.float64)) * y.to(np.float64)).to(np.float32)
    is_whole, is_even = (y.apply("floor", each).equals(each) for each in (y, y * 0.5))
    power = _with_sign(size, _is_negative(x) & is_whole & ~is_even)
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & is_even)
    return where(is_one, 1, where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, power))


def cbrt(x: Number) -> Number:
    rough = pow(abs(x), x.like(1 / 3))
    improved = rough - (rough - abs(x) / (rough * rough)) / 3
    return _with_sign(where((rough > 0) & (rough < math.inf), improved, rough), _is_negative(x))


# Angles.


@_in_float32
def sin(x: Number) -> Number:
    return _sine(*_quarter_turns(x))


@_in_float32
def cos(x: Number) -> Number:
    quarters, rest = _quarter_turns(x)
    return _sine(quarters + 1, rest)


def tan(x: Number) -> Number:
    return sin(x) / cos(x)


@_in_float32
def atan2(y: Number, x: Number) -> Number:
    is_steep = abs(y) > abs(x)
    short, long = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    slope = where(short.equals(long), where(short.equals(0), x.like(0), 1), short / long)
    is_wide = slope > math.tan(math.pi / 8)
    small = where(is_wide, (slope - 1) / (slope + 1), slope)
    angle = small * (small * small).polynomial([(-1) ** n / (2 * n + 1) for n in range(8, -1, -1)])
    angle = where(is_wide, angle + math.pi / 4, angle)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return _with_sign(where(_is_negative(x), math.pi - angle, angle), _is_negative(y))


@_in_float32
def rem(x: Number, y: Number) -> Number:
    """Exact. Each turn takes away a multiple of `y` that is small enough to be found by one division."""
    divisor = abs(y)

    def reduced(left: Number) -> Number:
        twos = ((left.view("i") - divisor.view("i")) >> 23) - 20
        chunk = (divisor.view("i") + (where(twos > 0, twos, 0) << 23)).view("f")
        left = left.apply("floor", left / chunk).times_plus(-chunk, left)
        return where(left < 0, left + chunk, left)

    start = where((abs(x) < math.inf) & (divisor >= _TINY), abs(x), math.nan)
    return _with_sign(iterated(start, lambda left: left >= divisor, reduced), _is_negative(x))


def _sine(quarters: Number, rest: Number) -> Number:
    square = rest * rest
    of_sine, of_cosine = ([(-1) ** (n // 2) / math.factorial(n) for n in range(top, 1, -2)] for top in (9, 10))
    sine, cosine = square.polynomial(of_sine).times_plus(square * rest, rest), square.polynomial([*of_cosine, 1])
    return _with_sign(where((quarters & 1).equals(0), sine, cosine), (quarters & 2).equals(2))


def _quarter_turns(x: Number) -> list[Number]:
    """The nearest whole number of them, of which the last two bits are right, and the angle that is left."""

    def compute() -> list[Number]:
        quarters, rest = x.apply("rint", x * (2 / math.pi)), x
        for part in _HALF_PI_PARTS:
            rest = quarters.times_plus(-part, rest)
        return rarely(abs(x) > 1e5, lambda: _many_quarter_turns(x), [_lowest_bits(quarters), rest])

    return x.b.once(("quarter turns", x.value), compute)


def _many_quarter_turns(x: Number) -> list[Number]:
    """By Payne and Hanek's method: the bits of 2/pi that would give whole turns are left out of the product."""
    b, bits = x.b, abs(x).view("i")
    table = b.read_only([b.constant(word, np.dtype(np.uint64)) for word in (*_TWO_OVER_PI, 0)], np.dtype(np.uint64))
    first_bit = where(abs(x) > 1e5, (bits >> 23) - 120, 0)
    words = [Number(b, b.load(table, ((first_bit >> 5) + i).value)) for i in range(4)]
    shift, digits = (first_bit & 31).to(np.uint64), (bits & 0x7FFFFF | 0x800000).to(np.uint64)
    high, middle, low = (digits * ((words[i] << 32 | words[i + 1]) << shift >> 32) for i in range(3))
    turn = (high << 32) + middle + (low >> 32)  # As a share of 2^64.
    quarters, rest = ((turn + 2**61) >> 62).to(np.int32), (turn << 2).view("i").to(np.float32) * (math.pi / 2**65)
    return [where(x < 0, 0 - quarters, quarters), where(abs(x) < math.inf, _with_sign(rest, x < 0), math.nan)]


def _lowest_bits(whole: Number) -> Number:
    """A whole float, as an integer whose lower bits are right. A conversion would be undefined for a NaN."""
    return (whole + 1.5 * 2.0 ** np.finfo(whole.value.dtype).nmant).view("i")


def _clipped(x: Number, bound: float) -> Number:
    return where(x < -bound, -bound, where(x > bound, bound, x))


def _is_negative(x: Number) -> Number:
    """By its sign bit, which a zero has too."""
    return x.view("i") < 0


def _with_sign(x: Number, negates: Number) -> Number:
    return where(negates, -x, x)


FUNCTIONS = (atan2, cbrt, cos, exp, exp2, expm1, log, log1p, log2, sin, tan, tanh)
