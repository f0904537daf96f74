"""How this backend's loops are compiled and cached."""

from collections.abc import Callable
from typing import Any

import numba

# Fusing a multiply and an add is the only liberty taken: sums keep their order.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Compile with a disk cache, or without one where no folder is writable."""
    try:
        return decorator(cache=True, **OPTIONS)(function)
    except RuntimeError:
        return decorator(**OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls, from any thread."""
    return cached(lambda **options: numba.njit(nogil=True, **options), function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a piece of such a loop."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)
