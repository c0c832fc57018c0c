"""exp, log, log-gamma and the normal tail across lanes. libm's versions take one number at a time."""

import math
from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.lanes import (
    exponent_from_low_bits,
    exponent_in_low_bits,
    fraction,
    larger,
    polynomial,
    spread,
    where,
)

_LN2_HIGH = 0.6931471803691238  # Its low bits are zero, so whole multiples are exact.
_LN2_LOW = 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it rounds to a whole number and leaves a biased exponent in the low bits.
_ROOT_2 = math.sqrt(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 1, -2))
_STIRLING_FROM = 8
_STIRLING_SERIES = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
# Chebyshev fit of (x + 5) * mills_ratio(x) in (x - 5) / (x + 5).
_MILLS_SERIES = (
    -2.0469609328476833e-09, 1.262664393784261e-09, 2.367968496638553e-08, -1.2572369954898982e-08,
    -1.7001344922544334e-07, 8.978341548404004e-08, 1.0879424939523628e-06, -8.298689394855559e-07,
    -6.941700609564945e-06, 9.971148298923085e-06, 4.181331469574555e-05, -0.0001247342626600514,
    -0.00014883274148516504, 0.0013658588163496476, -0.001999962021267729, -0.007503282768653042,
    0.05212550241608068, -0.17325473409151876, 0.41364471573254236, -0.7859110755463757,
    1.241547061573868, -1.667866595188962, 1.9280810471531578,
)  # fmt: skip


@inline
def exp(x: Any) -> Any:
    """exp(x) for x in [-708, 700]; zero from -709 down, and infinite above 700 so that sums cannot overflow unseen."""
    x = where(x > 700.0, 710.0, larger(x, -709.0))
    rounded = x * _LOG2_E + _ROUNDER
    power = rounded - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return polynomial(rest, _EXP_SERIES) * exponent_from_low_bits(rounded)


@inline
def log(x: Any) -> Any:
    """log(x) for positive normal x."""
    mantissa = fraction(x)
    high = mantissa > _ROOT_2
    power = exponent_in_low_bits(x) - where(high, 2.0**52 + 1022, 2.0**52 + 1023)
    excess = where(high, 0.5 * mantissa, mantissa) - 1.0
    ratio = excess / (2.0 + excess)
    square = ratio * ratio
    correction = ratio * (excess - square * polynomial(square, _ATANH_SERIES))
    return power * _LN2_HIGH + (excess - (correction - power * _LN2_LOW))


@inline
def mills_ratio(x: Any) -> Any:
    """The standard normal's upper tail divided by its density, for x >= 0."""
    scale = 1.0 / (x + 5.0)
    return polynomial((x - 5.0) * scale, _MILLS_SERIES) * scale


@inline
def log_gamma(x: Any) -> Any:
    """log Γ(x) and its derivative, for positive x: Stirling's series, after stepping a small x up."""
    small = x < _STIRLING_FROM
    product, slope = spread(1.0), spread(0.0)
    for shift in range(_STIRLING_FROM):
        product, slope = product * (x + shift), slope * (x + shift) + product
    product, slope, x = where(small, product, 1.0), where(small, slope, 0.0), where(small, x + _STIRLING_FROM, x)
    inverse, logged = 1.0 / x, log(x)
    square = inverse * inverse
    value = (x - 0.5) * logged - x + LOG_ROOT_2_PI + inverse * polynomial(square, _STIRLING_SERIES) - log(product)
    return value, logged - 0.5 * inverse - square * polynomial(square, _DIGAMMA_SERIES) - slope / product
