"""The logistic function in plain arithmetic. A call to the C library's exp keeps a loop from using SIMD."""

import numpy as np

from cyp_model.jit import exact_leaf

_LARGEST = 690.0  # Past it, the denominator would overflow.
_LOG_2 = float(np.log(2))
_ROUNDER = 1.5 * 2**52  # Adding it rounds a number, and leaves that integer in the sum's last bits.
_EXPONENT_BIAS = 1023
_MANTISSA_BITS = 52


@exact_leaf
def logistic(score: float) -> float:
    """To 13 digits. exp(-score) is 2^n exp(rest), and exp(rest) is its Padé approximant of order 5."""
    exponent = -_LARGEST if score > _LARGEST else _LARGEST if score < -_LARGEST else -score
    rounded = np.float64(exponent * (1 / _LOG_2) + _ROUNDER)
    rest = exponent - (rounded - _ROUNDER) * _LOG_2
    power_of_two = np.int64((rounded.view(np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    square = rest * rest
    even = 30240 + square * (3360 + square * 30)
    odd = rest * (15120 + square * (420 + square))
    return (even - odd) / (even - odd + power_of_two * (even + odd))
