"""Finds the powers of two that bring a formula's terms into the accumulator's range.

That range, 2**-120 to 2**136, holds all usual data, but not weights of 1e-60 or the squares of
targets of 1e30. A step is two whole limbs, so it changes no bit of a sum that was in range before.
"""

from collections.abc import Callable

import numpy as np

from ...arrays import Host

_STEP, _FURTHEST_EXPONENT = 2.0**64, 960
_SMALLEST, _LARGEST = 2.0**-64, 2.0**112


def settle_scales(measure: Callable[[Host], Host]) -> None:
    """Try scales for the two terms, and end with those to keep.

    ``measure(scales)`` makes a pass, and returns the size of each term's largest scaled sum: NaN
    for both if either overflowed.
    """
    scales = np.ones(2)
    sizes = measure(scales)

    def search(factors: Host, is_reached: Callable[[Host], bool]) -> None:
        """Step until the goal is reached. Sums that are truly zero or infinite never reach it."""
        nonlocal scales, sizes
        if is_reached(sizes):
            return
        tried = scales
        while np.abs(np.log2(tried) + np.log2(factors)).max() <= _FURTHEST_EXPONENT:
            tried = tried * factors
            if is_reached(found := measure(tried)):
                scales, sizes = tried, found
                return
        measure(scales)

    search(np.full(2, 1 / _STEP), lambda found: found.max() < _LARGEST)
    if not np.isnan(sizes).any():
        search(np.array([_STEP, 1.0]), lambda found: found[0] >= _SMALLEST)
        search(np.array([1.0, _STEP]), lambda found: found[1] >= _SMALLEST)
