"""What a command needs of one data file, and how a Parquet file gives it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from .cells import Cells, LabelKind
from .columns import Key, Wanted, few

Block: TypeAlias = tuple[int, dict[Key, Cells]]
"""The number of some consecutive rows, and their cells by column."""

_VALUES_PER_BATCH = 2_000_000
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)


class DataFile(ABC):
    """A file whose header has been read and matched.

    Attributes
    ----------
    labels
        The features' names: the model's, or else the header's.
    lists
        The categories, by feature.
    """

    def __init__(self, path: Path, header: Sequence[str], wanted: Wanted) -> None:
        self.path, self.header, schema = path, header, wanted.schema
        try:
            self.positions = wanted.locate(header)
        except ValueError as error:
            raise ValueError(f"{path}: {error}{_note_on_folders(path, header)}") from error
        self.labels = list(
            schema.names or (header[self.positions[i]].strip() for i in range(schema.n_features))
        )
        self.lists = wanted.lists(self.labels)

    def blocks(self, keys: Sequence[Key]) -> Iterator[Block]:
        """Read these columns, and no others."""
        first_row, positions = 0, [self.positions[key] for key in keys]
        for n_rows, columns in self._read(positions):
            cells = [
                Cells(self.path, self.header[position], first_row, values)
                for position, values in zip(positions, columns, strict=True)
            ]
            if n_rows:
                yield n_rows, dict(zip(keys, cells, strict=True))
            first_row += n_rows

    @abstractmethod
    def _read(self, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]: ...

    @abstractmethod
    def feature(self, cells: Cells, known: Sequence[Any] | None) -> pa.Array:
        """Return a column of ``X``: values of the ``known`` categories if any, else numbers."""

    @abstractmethod
    def numbers(self, cells: Cells) -> pa.Array: ...

    @abstractmethod
    def label_kind(self, cells: Cells) -> LabelKind: ...


def _note_on_folders(path: Path, header: Sequence[str]) -> str:
    """Explain the absence of the columns by which a dataset was partitioned, as in year=2026."""
    keys = [unquote(name.partition("=")[0]) for name in path.parent.parts if "=" in name]
    if not (absent := [key for key in keys if key not in header]):
        return ""
    return (
        f" Folder names give no column, so {few(absent)} cannot be read from them. "
        "Write the data again with each needed column inside the files."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in the errors of the reader."""
    try:
        yield
    except UnicodeError as error:
        raise wrong_encoding(path) from error
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise ValueError(f"{path} cannot be read: {error}") from error


def wrong_encoding(path: Path) -> ValueError:
    return ValueError(
        f"{path} is not text in the encoding that it was read with. Name its own with --encoding, "
        "such as cp1252 or utf-16, or save it as UTF-8."
    )


class ParquetFile(DataFile):
    def __init__(self, path: Path, wanted: Wanted) -> None:
        with reading(path):
            self._names = pq.read_schema(path).names
        # An index that pandas stored has no name of the user's, as in a CSV file.
        header = ["" if name.startswith("__index_level_") else name for name in self._names]
        super().__init__(path, header, wanted)

    def _read(self, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        names = [self._names[position] for position in positions]
        n_rows = _VALUES_PER_BATCH // (len(names) + 1) + 1
        with reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(n_rows, columns=list(dict.fromkeys(names))):
                yield batch.num_rows, [batch[name] for name in names]

    def feature(self, cells: Cells, known: Sequence[Any] | None) -> pa.Array:
        # Parquet forgets that whole numbers were categories, and they must not pass for codes.
        values = cells.values
        is_plain = any(is_kind(values.type) for is_kind in (*_NUMERIC, pa.types.is_boolean))
        return values.dictionary_encode() if known and is_plain else values

    def numbers(self, cells: Cells) -> pa.Array:
        values = cells.values
        if self.label_kind(cells) == "text":
            cells.refuse(values.is_valid(), f"of type {values.type}. Store it as a number.")
        if pa.types.is_decimal(values.type):
            values = values.cast(pa.string())  # The direct cast can miss the nearest float.
        return values.cast(pa.float64(), safe=False)

    def label_kind(self, cells: Cells) -> LabelKind:
        dtype = getattr(cells.values.type, "value_type", cells.values.type)
        if pa.types.is_nested(cells.values.type):
            cells.refuse(cells.values.is_valid(), "which is not one value. Store one in each row.")
        if pa.types.is_boolean(dtype):
            return "boolean"
        kinds = (*_NUMERIC, pa.types.is_null)
        return "number" if any(is_kind(dtype) for is_kind in kinds) else "text"
