"""Columns of polars frames. Nothing here needs pyarrow."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ..arrays import Host
from .tables import Encoded, Kind, Table

_NARROW = (pl.Float32, pl.Boolean, pl.Int8, pl.Int16, pl.UInt8, pl.UInt16)
_VIEWABLE = (pl.Float32, pl.Float64, pl.Int32, pl.Int64, pl.UInt32, pl.UInt64, *_NARROW[2:])


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame) -> None:
        self.labels = frame.columns
        self.n_rows = frame.height
        self._columns = frame.get_columns()
        self._types = [dtype.base_type() for dtype in frame.dtypes]

    def kind(self, position: int) -> Kind:
        dtype = self._types[position]
        if dtype in _NARROW:
            return Kind.NARROW
        if dtype.is_numeric():
            return Kind.WIDE
        if dtype in (pl.Categorical, pl.Enum):
            return Kind.CATEGORY
        if dtype is pl.String:
            return Kind.TEXT
        return Kind.EMPTY if dtype is pl.Null else Kind.OTHER

    def type_name(self, position: int) -> str:
        return self._types[position].__name__

    def view(self, position: int) -> Host | None:
        column = self._columns[position]
        if self._types[position] in _VIEWABLE and column.n_chunks() == 1 and not column.has_nulls():
            return column.to_numpy()
        return None

    def numbers(self, positions: Sequence[int], rows: slice, dtype: type) -> Host:
        result: Host = np.empty((rows.stop - rows.start, len(positions)), dtype, order="F")
        for position, target in zip(positions, result.T, strict=True):
            column = self._columns[position].slice(rows.start, len(target))
            if self._types[position] is pl.Decimal:
                # The direct cast can miss the nearest float, and so cross a threshold.
                column = column.cast(pl.String)
            if not self._types[position].is_float():
                column = column.cast(pl.Float32 if dtype is np.float32 else pl.Float64)
            target[:] = column.to_numpy()
        return result

    def encode(self, position: int, rows: slice) -> Iterator[Encoded]:
        column = self._columns[position].slice(rows.start, rows.stop - rows.start)
        # A Categorical shares its list with every other in the process: take what occurs.
        values = column.unique().drop_nulls()
        if column.dtype == pl.String:
            indices = _indices(column.cast(pl.Enum(values)))
        elif self.kind(position) is Kind.CATEGORY:
            physical = _indices(values)
            index_of = np.full(physical.max(initial=0) + 2, -1)
            index_of[physical] = np.arange(len(values))
            indices = index_of.take(_indices(column))
        else:
            values = values.sort()
            indices = _indices(column.rank("dense") - 1)
        yield indices, values.to_list()


def _indices(column: pl.Series) -> Host:
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
