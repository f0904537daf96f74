"""Columns of pandas frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Host
from .tables import Encoded, Kind, Table, number_kind

_OBJECT_KINDS = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), Kind.WIDE),
    **dict.fromkeys(("string", "mixed", "mixed-integer"), Kind.TEXT),
    "boolean": Kind.NARROW,
    "empty": Kind.EMPTY,
}


class PandasTable(Table):
    def __init__(self, frame: Any) -> None:
        self.labels = frame.columns.tolist()
        self.n_rows = len(frame)
        self._columns = _arrays_of(frame)
        self._categories: dict[int, list[Any]] = {}
        self._arrow = {
            position: _as_arrow(column)
            for position, column in enumerate(self._columns)
            if isinstance(column.dtype, pd.ArrowDtype)
        }

    def kind(self, position: int) -> Kind:
        if position in self._arrow:
            return self._arrow[position].kind(0)
        column = self._columns[position]
        dtype = column.dtype
        if not isinstance(dtype, np.dtype):
            if isinstance(dtype, pd.CategoricalDtype):
                return Kind.CATEGORY
            if isinstance(dtype, pd.StringDtype):
                return Kind.TEXT
            if dtype.kind not in "biuf":
                return Kind.OTHER
            dtype = np.dtype(dtype.type)
        if dtype.kind in "biuf":
            return number_kind(dtype.kind == "f", dtype.itemsize)
        if dtype.kind == "O":
            return _OBJECT_KINDS.get(pd.api.types.infer_dtype(column, skipna=True), Kind.OTHER)
        return Kind.OTHER

    def type_name(self, position: int) -> str:
        return str(self._columns[position].dtype)

    def view(self, position: int) -> Host | None:
        if position in self._arrow:
            return self._arrow[position].view(0)
        column = self._columns[position]
        return column if isinstance(column, np.ndarray) and column.dtype.kind != "O" else None

    def numbers(self, positions: Sequence[int], rows: slice, dtype: type) -> Host:
        result: Host = np.empty((rows.stop - rows.start, len(positions)), dtype, order="F")
        for position, target in zip(positions, result.T, strict=True):
            if position in self._arrow:
                target[:] = self._arrow[position].numbers([0], rows, dtype)[:, 0]
                continue
            column = self._columns[position][rows]
            if isinstance(column, np.ndarray):
                target[:] = np.where(pd.isna(column), np.nan, column)
            elif isinstance(column.dtype, pd.SparseDtype):
                target[:] = column.to_dense()
            else:
                target[:] = column.to_numpy(dtype, na_value=np.nan)
        return result

    def encode(self, position: int, rows: slice) -> Iterator[Encoded]:
        column = self._columns[position]
        if position in self._arrow:
            yield from self._arrow[position].encode(0, rows)
        elif isinstance(column, pd.Categorical):
            if position not in self._categories:
                self._categories[position] = column.categories.tolist()
            yield column.codes[rows], self._categories[position]
        else:
            indices, values = pd.factorize(column[rows])
            yield indices, values.tolist()


def _arrays_of(frame: Any) -> list[Any]:
    """Return the array behind each column."""
    # Making a Series for each of thousands of columns takes longer than reading a small batch.
    if frame.dtypes.nunique() == 1 and isinstance(frame.dtypes.iloc[0], np.dtype):
        head = frame.iloc[:1]
        if np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()):
            return list(frame.to_numpy().T)
    return [
        column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        for _, column in frame.items()
    ]


def _as_arrow(column: Any) -> Table:
    import pyarrow

    from .table_arrow import ArrowTable

    return ArrowTable(pyarrow.table({"column": pyarrow.array(column)}))
