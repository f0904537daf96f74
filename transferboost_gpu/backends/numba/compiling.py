"""How this backend's loops are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs

CACHE = platformdirs.user_cache_path("transferboost-gpu")

# Fusing a multiply and an add is the only liberty taken: sums keep their order.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Compile with a disk cache, or without one where no folder is writable."""
    # The cache notices changes only in the function's own file, but it goes by this name.
    function.__qualname__ += f"_{_DIGEST}"
    # Numba's default is beside the sources, where its files would outlive an uninstall.
    given = vars(numba.config)["CACHE_DIR"]
    vars(numba.config)["CACHE_DIR"] = given or str(CACHE)
    try:
        return decorator(cache=True, **OPTIONS)(function)
    except RuntimeError:
        return decorator(**OPTIONS)(function)
    finally:
        vars(numba.config)["CACHE_DIR"] = given


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls, from any thread."""
    return cached(lambda **options: numba.njit(nogil=True, **options), function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a piece of such a loop."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)
