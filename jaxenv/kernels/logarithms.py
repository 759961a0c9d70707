"""Logarithms in plain arithmetic, in float32 and float64."""

import math

import numpy as np

from jaxenv.kernels.numbers import Number, where

# (log(1 + x) - x) / x^2 as XLA's ratio, for float32 and float64. Each side has its odd and its even powers.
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


def log(x: Number) -> Number:
    twos, excess = _split(x)
    return _with_limits(x, twos.times_plus(math.log(2), _near_one(excess)))


def log1p(x: Number) -> Number:
    twos, excess = _split(x + 1)
    for power in (-1, 1, 0):  # Near one, the sum has lost digits that x has.
        excess = where(twos.equals(power), x.times_plus(2.0**-power, 2.0**-power - 1) if power else x, excess)
    return _with_limits(x + 1, twos.times_plus(math.log(2), _near_one(excess)))


def log2(x: Number) -> Number:
    twos, excess = _split(x)
    return _with_limits(x, _near_one(excess).times_plus(math.log2(math.e), twos))


def _near_one(excess: Number) -> Number:
    square = excess * excess
    above, below = (excess.times_plus(*map(square.polynomial, side)) for side in _RATIOS[excess.is_double])
    return square.times_plus(above / below, excess)


def _split(x: Number) -> tuple[Number, Number]:
    """A positive number as `2^twos * (1 + excess)`, with the nearest power. The root of two lies between two."""
    num_digits, bits = np.finfo(x.value.dtype).nmant, x.view("i")
    twos = (bits - (x.like(math.sqrt(0.5)).view("i") + 1)) >> num_digits
    return twos.to(x.value.dtype), (bits - (twos << num_digits)).view("f") - 1


def _with_limits(x: Number, logarithm: Number) -> Number:
    finite = where(x < float(np.finfo(x.value.dtype).tiny), -math.inf, logarithm)
    return where(x < 0, math.nan, where(x < math.inf, finite, x))
