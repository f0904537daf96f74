"""Columns of Arrow tables and record batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from ..arrays import Host
from .tables import Encoded, Kind, Table, number_kind


class ArrowTable(Table):
    def __init__(self, table: Any) -> None:
        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        self.labels = table.column_names
        self.n_rows = table.num_rows
        self._columns = table.columns
        self._dictionaries: dict[int, tuple[Any, list[Any]]] = {}

    def kind(self, position: int) -> Kind:
        dtype = self._columns[position].type
        if types.is_floating(dtype) or types.is_integer(dtype):
            return number_kind(types.is_floating(dtype), dtype.bit_width // 8)
        if types.is_boolean(dtype):
            return Kind.NARROW
        if types.is_decimal(dtype):
            return Kind.WIDE
        if types.is_dictionary(dtype):
            return Kind.CATEGORY
        if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
            return Kind.TEXT
        return Kind.EMPTY if types.is_null(dtype) else Kind.OTHER

    def type_name(self, position: int) -> str:
        return str(self._columns[position].type)

    def view(self, position: int) -> Host | None:
        column = self._columns[position]
        is_plain = types.is_floating(column.type) or types.is_integer(column.type)
        if is_plain and column.num_chunks == 1 and not column.null_count:
            return column.chunk(0).to_numpy()
        return None

    def numbers(self, positions: Sequence[int], rows: slice, dtype: type) -> Host:
        result: Host = np.empty((rows.stop - rows.start, len(positions)), dtype, order="F")
        for position, target in zip(positions, result.T, strict=True):
            column = self._columns[position].slice(rows.start, len(target))
            if types.is_decimal(column.type):
                # Arrow's direct cast can miss the nearest float, and so cross a threshold.
                column = column.cast(pa.string())
            if not types.is_floating(column.type):
                column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
            target[:] = column.to_numpy()
        return result

    def encode(self, position: int, rows: slice) -> Iterator[Encoded]:
        column = self._columns[position].slice(rows.start, rows.stop - rows.start)
        if types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        if not types.is_dictionary(column.type):
            column = column.dictionary_encode()
        for chunk in column.chunks:
            last = self._dictionaries.get(position)
            if last is None or not last[0].equals(chunk.dictionary):
                last = self._dictionaries[position] = chunk.dictionary, chunk.dictionary.to_pylist()
            indices = chunk.indices
            if indices.null_count:
                indices = indices.cast(pa.int64()).fill_null(-1)
            yield indices.to_numpy(), last[1]
