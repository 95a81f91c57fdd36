"""The exponential on vectors. numba calls the scalar one, at several times the cost."""

import math

from .jit import inlined
from .simd import Lanes, low_bits_as_exponent, where_greater

_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
_LOG2_E = 1 / math.log(2)
_LN2_HEAD = 355 / 512  # few bits, so that its product with a whole exponent is exact
_LN2_TAIL = -2.1219444005469058e-4  # ln 2 minus _LN2_HEAD


@inlined
def exp(x: Lanes, single: bool) -> Lanes:
    """exp(x) for x <= 0, within 2 ulp. Results that would be subnormal are 0."""
    # Adding `magic` rounds x / ln 2 to a whole n, and leaves n's biased exponent in the low bits.
    magic = 1.5 * 2.0**23 + 127 if single else 1.5 * 2.0**52 + 1023
    rounded = x * _LOG2_E + magic
    n = rounded - magic
    r = x - n * _LN2_HEAD - n * _LN2_TAIL
    degree = 7 if single else 13
    series = r * _TAYLOR[degree] + _TAYLOR[degree - 1]
    for power in range(degree - 2, -1, -1):
        series = series * r + _TAYLOR[power]
    lowest = -87.0 if single else -708.0
    return where_greater(x, lowest, series * low_bits_as_exponent(rounded), 0.0)
