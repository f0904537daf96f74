"""Reads SciPy sparse matrices as runs of CSR rows, leaving the user's matrix as it is."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Host, starts_of
from ..source import Schema
from . import blocks
from .blocks import SparseBlock, is_readable, runs
from .dense import check_real
from .names import check_shape

# A value and an index, in each of the forms that an entry passes through.
_BYTES_PER_ENTRY = 24


def read_sparse(schema: Schema, X: Any) -> Iterator[SparseBlock]:
    """Check a sparse matrix now, and return its blocks."""
    check_real(X.dtype)
    check_shape(schema, X.shape)
    if X.format == "bsr":
        height, width = X.blocksize
        _check_compressed(X, X.shape[0] // height, X.shape[1] // width)
    if X.format not in ("csr", "csc", "coo"):
        X = X.tocsr()

    n_rows, n_columns = X.shape
    if X.format == "csr":
        _check_compressed(X, n_rows, n_columns)
        pieces = _csr_runs(X)
    elif X.format == "csc":
        _check_compressed(X, n_columns, n_rows)
        pieces = (X[rows].tocsr() for rows in _runs_of(X.indices[: X.indptr[-1]], n_rows))
    else:
        _check(len(X.row) == len(X.col) == len(X.data), "its arrays differ in length")
        _check_range(X.row, n_rows)
        _check_range(X.col, n_columns)
        pieces = (_coo_rows(X, rows) for rows in _runs_of(X.row, n_rows))
    absent = math.nan if schema.library == "xgboost" else 0.0
    return (SparseBlock(piece.shape[0], _tidy(piece), absent) for piece in pieces)


def _check(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"The sparse matrix X is damaged: {fault}. Build it again.")


def _check_range(indices: Host, size: int) -> None:
    _check(indices.dtype.kind in "iu", "its indices are not integers")
    _check(
        len(indices) == 0 or (indices.min() >= 0 and indices.max() < size),
        "an index lies outside its shape",
    )


def _check_compressed(X: Any, n_major: int, n_minor: int) -> None:
    """SciPy's own ``check_format`` would rewrite the matrix."""
    starts = X.indptr
    _check(
        starts.dtype.kind in "iu"
        and starts.shape == (n_major + 1,)
        and starts[0] == 0
        and starts[-1] <= min(len(X.indices), len(X.data))
        and (starts[1:] >= starts[:-1]).all(),
        "its indptr does not describe its entries",
    )
    _check_range(X.indices[: starts[-1]], n_minor)


def _runs_by_entries(starts: Host) -> Iterator[slice]:
    """Cut rows into runs with a bounded number of entries, given each row's first entry."""
    start, n_rows, total = 0, len(starts) - 1, int(starts[-1])
    while start < n_rows:
        limit = min(int(starts[start]) + blocks.RUN_BYTES // _BYTES_PER_ENTRY, total)
        stop = max(int(starts.searchsorted(starts.dtype.type(limit), "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def _runs_of(row_of_entry: Host, n_rows: int) -> Iterator[slice]:
    counts = np.zeros(n_rows, np.int64)
    for entries in runs(len(row_of_entry), 8):
        counts += np.bincount(row_of_entry[entries], minlength=n_rows)
    yield from _runs_by_entries(starts_of(counts))


def _csr_runs(X: Any) -> Iterator[Any]:
    whole = _csr_view(X, slice(0, X.shape[0]))
    if is_readable(whole.data) and whole.has_canonical_format:
        yield whole
    else:
        yield from (_csr_view(X, rows) for rows in _runs_by_entries(X.indptr))


def _csr_view(X: Any, rows: slice) -> Any:
    """Return rows that share the matrix's entries but not its cached, perhaps stale, flags."""
    from scipy.sparse import csr_matrix

    starts = X.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    index_type = np.result_type(starts.dtype, X.indices.dtype, np.int32)
    # The constructor would copy these arrays to narrow or to trim them.
    view = csr_matrix((rows.stop - rows.start, X.shape[1]))
    view.data = np.ascontiguousarray(X.data[entries])
    view.indices = np.ascontiguousarray(X.indices[entries], index_type)
    view.indptr = np.ascontiguousarray(starts - starts[0] if starts[0] else starts, index_type)
    return view


def _coo_rows(X: Any, rows: slice) -> Any:
    from scipy.sparse import csr_matrix

    found = [np.empty(0, np.intp)]
    for entries in runs(len(X.row), 8):
        row = X.row[entries]
        found.append(np.flatnonzero((row >= rows.start) & (row < rows.stop)) + entries.start)
    chosen = np.concatenate(found)
    return csr_matrix(
        (X.data[chosen], (X.row[chosen] - rows.start, X.col[chosen])),
        shape=(rows.stop - rows.start, X.shape[1]),
    )


def _tidy(piece: Any) -> Any:
    """Sum duplicate entries, as SciPy defines them, and make the values floats."""
    if not piece.has_canonical_format:
        piece = piece.copy()
        piece.sum_duplicates()
    if not is_readable(piece.data):
        with np.errstate(over="ignore"):
            piece.data = piece.data.astype(np.float64 if piece.dtype == np.float64 else np.float32)
    return piece
