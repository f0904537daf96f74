"""Reads a CSV file as spreadsheets save it. Cells arrive as text, and the model types them."""

import csv
import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..arrays import Host
from . import cells as text
from .cells import Cells, LabelKind
from .columns import Key, Wanted, few
from .data_file import DataFile, reading, wrong_encoding

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

# The comma is last, so that "1,5" stays whole in a file of one column.
_SEPARATORS = ";\t|,"
_HEADER_LINES = 100
_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Dialect:
    """What the user has said about the files. None leaves it to what a file shows.

    Attributes
    ----------
    blank_rows
        ``"skip"`` or ``"keep"``, for rows that hold only separators.
    """

    encoding: str
    decimal: str | None
    blank_rows: str | None


class DelimitedFile(DataFile):
    def __init__(self, path: Path, wanted: Wanted, used: Sequence[int], dialect: Dialect) -> None:
        self.path, self._dialect = path, dialect
        with reading(path), self._as_text() as file:
            lines = [line.removeprefix("\ufeff") for line in islice(file, _HEADER_LINES)]
        if not "".join(lines).strip():
            raise ValueError(f"{path} is empty. Pass a file with a header and rows.")
        header, self._separator, self._header_end = _find_header(lines, wanted)
        self._has_rows = self._header_end < len(lines) or len(lines) == _HEADER_LINES
        super().__init__(path, header, wanted)
        if wanted.schema.names is None and not wanted.targets:
            self._check_is_header()
        self._check_lists(len(wanted.schema.unplaced_categories))
        numeric = [feature for feature in used if not _is_text(self.lists.get(feature))]
        self._numeric: list[Key] = [*numeric, *wanted.numbers, *wanted.targets]

    def feature(self, cells: Cells, known: Sequence[Any] | None) -> pa.Array:
        if not known:
            return self.numbers(cells)
        if _is_text(known):
            return text.to_known_text(cells.values, known, text.MISSING)
        return text.to_known_numbers(cells, self._decimal_for(cells), known)

    def numbers(self, cells: Cells) -> pa.Array:
        return text.to_numbers(cells, self._decimal_for(cells))

    def label_kind(self, cells: Cells) -> LabelKind:
        return text.label_kind(cells.values)

    def _check_is_header(self) -> None:
        """With no name to look for, a file without a header would silently lose its first row."""
        names = pa.array(self.labels)
        numbered = self.labels == [str(number) for number in range(len(names))]
        if not numbered and any(pc.any(text.could_be_numbers(names, m)).as_py() for m in ".,"):
            raise ValueError(
                f"{self.path} seems to have no header: it begins with {few(self.labels)}. "
                "Add a line that names the columns."
            )

    def _check_lists(self, n_unplaced: int) -> None:
        if len(self.lists) < n_unplaced:
            raise ValueError(
                f"The model was trained with {n_unplaced} category columns and does not say "
                f"which, nor can {self.path}. Pass --categories with the list for each of them."
            )
        for feature, known in self.lists.items():
            if len({isinstance(value, str) for value in known}) > 1:
                raise ValueError(
                    f"The categories of {self.labels[feature]!r} mix text and numbers, which "
                    f"{self.path} cannot tell apart. Pass --categories with them all as text."
                )

    def _decimal_for(self, cells: Cells) -> str:
        return self._dialect.decimal or (self._decimal if text.has_marks(cells.values) else ".")

    @cached_property
    def _decimal(self) -> str:
        """The file's decimal mark, from the first number that can be read in only one way."""
        doubt = None
        for _, block in self.blocks(self._numeric):
            for cells in block.values():
                if not text.has_marks(cells.values):
                    continue
                point, comma = (text.could_be_numbers(cells.values, mark) for mark in ".,")
                if (row := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
                    return "." if point[row].as_py() else ","
                # Between commas, a point is a decimal point unless another cell shows otherwise.
                marks = "," if self._separator == "," else "[.,]"
                is_open = pc.and_(point, pc.match_substring_regex(cells.values, marks))
                doubt = doubt or (pc.any(is_open).as_py() and (cells, is_open))
        if doubt:
            doubt[0].refuse(
                doubt[1],
                "and no number in the file shows whether that marks decimals or thousands. "
                "Pass --decimal . or --decimal , to name the decimal mark.",
            )
        return "."

    def _read(self, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        first_row = 0
        for batch in self._parse(positions, pa.string()):
            rows = np.flatnonzero(_is_blank(batch)) + first_row
            keep = np.ones(batch.num_rows, bool)
            if len(rows) and self._dialect.blank_rows != "keep":
                keep[rows - first_row] = ~np.isin(rows, self._blank_rows)
            first_row += batch.num_rows
            if not keep.all():
                batch = batch.filter(keep)
            yield batch.num_rows, [batch[str(position)] for position in positions]

    @cached_property
    def _blank_rows(self) -> Host:
        """The rows that are empty in every column, also in those that nothing else reads."""
        batches = self._parse(range(len(self.header)), pa.binary())
        rows = np.flatnonzero(np.concatenate([_is_blank(batch) for batch in batches]))
        named = {position for position, name in enumerate(self.header) if name.strip()}
        if len(rows) and not self._dialect.blank_rows and named <= set(self.positions.values()):
            raise ValueError(
                f"{self.path}: Row {rows[0] + 1} of the data is blank, which may be padding or a "
                "row whose values are all missing. Pass --blank-rows skip or --blank-rows keep."
            )
        return rows

    def _parse(self, positions: Sequence[int], dtype: pa.DataType) -> Iterator[pa.RecordBatch]:
        if not self._has_rows:
            return
        names = [str(position) for position in range(len(self.header))]
        types = {names[-1]: pa.binary()} | {names[position]: dtype for position in positions}
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.replace(self._separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self._header_end,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        last_cell = b""
        with reading(self.path), self._as_utf8() as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, *options):
                    if batch.num_rows:
                        last_cell = batch[names[-1]].cast(pa.binary())[-1].as_py()
                        yield batch
            except pa.ArrowInvalid as error:
                if ragged:
                    raise self._ragged(ragged[0]) from error
                if "invalid UTF8" in str(error):
                    raise wrong_encoding(self.path) from error
                if "straddl" in str(error):
                    raise self._unclosed() from error
                raise
        # The parser lets a quotation that is never closed swallow the remaining rows.
        if last_cell.endswith((b"\n", b"\r")) and self._separator.encode() in last_cell:
            raise self._unclosed()

    def _as_bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.path, COMPRESSIONS.get(self.path.suffix.lower()))

    def _as_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._as_bytes(), self._dialect.encoding, newline="")

    @contextmanager
    def _as_utf8(self) -> Iterator[pa.NativeFile]:
        if self._dialect.encoding in ("utf-8", "utf-8-sig"):
            yield self._as_bytes()
            return
        # Arrow's own transcoding runs Python on its read-ahead thread, and hangs on a parse error.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "rows")
            with self._as_text() as original, path.open("w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(original, copy)
            yield pa.input_stream(path)

    def _ragged(self, row: Any) -> ValueError:
        return ValueError(
            f"{self.path}: The header has {row.expected_columns} cells, but this row has "
            f"{row.actual_columns}: {row.text!r:.100}. Correct or remove it, and put quotes "
            f"around any cell that holds {self._separator!r}."
        )

    def _unclosed(self) -> ValueError:
        return ValueError(f'{self.path}: A cell opens with " and is never closed. Correct it.')


def _find_header(lines: list[str], wanted: Wanted) -> tuple[list[str], str, int]:
    """Return the first row that is most like the header, its separator, and its last line."""

    def candidates() -> Iterator[tuple[list[str], str, int]]:
        for start in range(len(lines)):
            for separator in _SEPARATORS:
                rows = csv.reader(lines[start:], delimiter=separator)
                try:
                    yield next(rows), separator, start + rows.line_num
                except csv.Error:
                    yield [], separator, start

    return max(candidates(), key=lambda candidate: wanted.likeness(candidate[0]))


def _is_blank(batch: pa.RecordBatch) -> Host:
    is_blank = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        is_blank &= np.asarray(pc.match_substring_regex(column, r"^\s*$"))
        if not is_blank.any():
            break
    return is_blank


def _is_text(known: Sequence[Any] | None) -> bool:
    return any(isinstance(value, str) for value in (known or ())[:1])
