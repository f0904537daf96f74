"""The one form in which rows of every kind reach binning."""

from dataclasses import dataclass
from typing import Any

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
