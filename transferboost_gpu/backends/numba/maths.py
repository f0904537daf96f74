"""Float64 ``exp`` and ``log`` in plain arithmetic, as a call to the C library stops vectorising."""

import math

from .compiling import inlined
from .lanes import reinterpret

_LN2 = math.log(2)
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32  # exact when multiplied by any exponent
_LN2_LOW = 1.9082149292705877e-10  # ln 2 less the above
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP = tuple(1 / math.factorial(power) for power in range(13))
_LOG = tuple(2 / power for power in range(1, 21, 2))
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inlined
def exp(x: float) -> float:
    """Within 1e-15 of the true value for ``|x| <= 708``, and 0 or infinity beyond."""
    rounded = x * (1 / _LN2) + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    # Estrin's scheme: the chain of dependent steps is a third as long as Horner's.
    r2 = r * r
    r4 = r2 * r2
    low = (_EXP[0] + _EXP[1] * r) + (_EXP[2] + _EXP[3] * r) * r2
    middle = (_EXP[4] + _EXP[5] * r) + (_EXP[6] + _EXP[7] * r) * r2
    high = (_EXP[8] + _EXP[9] * r) + (_EXP[10] + _EXP[11] * r) * r2 + _EXP[12] * r4
    result = (low + (middle + high * r4) * r4) * reinterpret((reinterpret(rounded) + 1023) << 52)
    result = 0.0 if x < -708.0 else result
    return math.inf if x > 708.0 else result


@inlined
def log(x: float) -> float:
    small = x < 1e-300
    bits = reinterpret(x * 2.0**100 if small else x)
    power = (bits - _ROOT_HALF_BITS) >> 52
    fraction = reinterpret(bits - (power << 52))
    s = (fraction - 1) / (fraction + 1)
    s2 = s * s
    s4 = s2 * s2
    even = _LOG[0] + s4 * (_LOG[2] + s4 * (_LOG[4] + s4 * (_LOG[6] + s4 * _LOG[8])))
    odd = _LOG[1] + s4 * (_LOG[3] + s4 * (_LOG[5] + s4 * (_LOG[7] + s4 * _LOG[9])))
    result = (power - (100 if small else 0)) * _LN2 + s * (even + s2 * odd)
    result = result if x < math.inf else x
    result = -math.inf if x == 0 else result
    return math.nan if x < 0 else result


@inlined
def log1p(x: float) -> float:
    whole = 1 + x
    lost = (x - (whole - 1)) / whole
    return log(whole) + (lost if abs(x) < 1 else 0.0)
