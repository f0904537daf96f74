"""Tells what kind of object a user passed, without importing the libraries it might be from."""

import os
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import require

# DLPack's device types for CUDA memory and CUDA managed memory.
_DLPACK_CUDA = (2, 13)


def is_instance(value: Any, module: str, *names: str) -> bool:
    """Like ``isinstance``. A module that is not loaded can have no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


def is_sparse(value: Any) -> bool:
    return is_instance(value, "scipy.sparse", "spmatrix", "sparray")


def is_batches(X: Any) -> bool:
    """Tell an iterable of batches from one table of rows."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and len(getattr(X[0], "shape", ())) >= 2
    is_whole = (
        isinstance(X, str | bytes | os.PathLike | Mapping | Set)
        # Looked up on the type, because frames answer for their columns and lazy ones compute.
        or any(hasattr(type(X), name) for name in ("shape", "columns", "__array__", "__dlpack__"))
        or hasattr(X, "__cuda_array_interface__")
        or hasattr(X, "shape")
    )
    return not is_whole and isinstance(X, Iterable)


def as_frame(value: Any, name: str) -> Any:
    """Return a pandas, polars or Arrow frame or series; None if ``value`` is no such thing."""
    if isinstance(value, np.ndarray | list | tuple):
        return None
    if (
        is_instance(value, "pandas", "DataFrame", "Series")
        or is_instance(value, "polars", "DataFrame", "Series")
        or is_instance(value, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array")
    ):
        return value
    if type(value).__module__.partition(".")[0] in ("dask", "dask_expr"):
        raise TypeError(
            f"{name} is a Dask collection. Use transferboost_gpu.dask.refit, or call .compute()."
        )
    import narwhals

    frame = narwhals.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame, whose rows need not come in the same order twice. "
            "Call .collect() on it, or pass its batches."
        )
    if not isinstance(frame, narwhals.DataFrame | narwhals.Series):
        return None
    return frame.to_native() if frame is value else frame.to_arrow()


def as_array(value: Any) -> Array | None:
    """Return a NumPy or CuPy view of an array of any library; None if ``value`` is no array."""
    if is_instance(value, "cupy", "ndarray") or isinstance(value, np.ma.MaskedArray):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if hasattr(value, "__dlpack__"):
        if value.__dlpack_device__()[0] in _DLPACK_CUDA:
            return require("cupy", "cuda12").from_dlpack(value)
        # Before version 2.1, NumPy takes no read-only array through DLPack.
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__"):
        return require("cupy", "cuda12").asarray(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    return None


def is_on_device(array: Array) -> bool:
    return is_instance(array, "cupy", "ndarray")


def from_list(values: Any, name: str) -> Array:
    """Return nested lists as an array, in which numbers that stand beside text stay numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"The rows of {name} differ in length. Give every row the same number of values."
        ) from error
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array
