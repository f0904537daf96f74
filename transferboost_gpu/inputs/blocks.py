"""The one form in which rows of every kind reach binning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Host


@dataclass(frozen=True, eq=False)
class Columns:
    """Some columns of a run of rows, usually a view of the user's own array.

    Attributes
    ----------
    values : (n_rows, n_columns) float32 or float64
        NumPy or CuPy, in native byte order and aligned, with any strides; possibly read-only.
        Missing values are NaN, and categories are the model's codes.
    features : (n_columns,) int
        The model's feature in each column.
    """

    values: Array
    features: Host


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """A run of rows. Together the parts hold each used feature once, and perhaps others."""

    n_rows: int
    parts: list[Columns]


@dataclass(frozen=True, eq=False)
class SparseBlock:
    """A run of rows as a SciPy CSR matrix with one column per feature.

    The matrix is float32 or float64, with valid indices and no duplicate entries. ``absent`` is
    the value of an entry that is not stored.
    """

    n_rows: int
    matrix: Any
    absent: float


RUN_BYTES = 32_000_000
"""The size of one run of converted rows. A consumer still holds one while the next is made."""


def runs(n_rows: int, bytes_per_row: int) -> Iterator[slice]:
    """Cut rows into runs of at most ``RUN_BYTES``; rows that cost nothing make one run."""
    step = max(RUN_BYTES // bytes_per_row if bytes_per_row else n_rows, 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def is_readable(values: Array) -> bool:
    """Tell whether binning can read an array where it lies."""
    is_aligned = not isinstance(values, np.ndarray) or values.flags.aligned
    return values.dtype in (np.float32, np.float64) and is_aligned
