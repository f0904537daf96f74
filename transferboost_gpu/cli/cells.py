"""Reads the text of cells as numbers, booleans or a model's own categories."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

LabelKind: TypeAlias = Literal["text", "boolean", "number"]

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n")
"""What spreadsheets, R, pandas and databases write for a missing value, in lower case."""

_BOOLEANS = ("false", "true")
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_GROUP_MARKS = ", '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPS = "|".join(rf"({mark}\d{{3}})+" for mark in _GROUP_MARKS)
_NUMBER = rf"^[+-]?((\d+|[1-9]\d{{0,2}}({_GROUPS}))(\.\d*)?|\.\d+)(e[+-]?\d+)?$"
_INFINITY = r"^[+-]?inf(inity)?$"


@dataclass(frozen=True, eq=False)
class Cells:
    """A run of one column's values, and where they came from."""

    path: Path
    column: str
    first_row: int
    values: pa.Array

    def refuse(self, is_bad: pa.Array, problem: str) -> None:
        """Raise for the first of the marked cells, if there is one."""
        if (row := pc.index(is_bad, True).as_py()) >= 0:
            raise ValueError(
                f"{self.path}: Row {self.first_row + row + 1} of the data has "
                f"{self.values[row].as_py()!r:.60} in column {self.column!r}, {problem}"
            )


def has_marks(text: pa.Array) -> bool:
    """Tell quickly whether a point or a comma may be among the cells."""
    data = bytes(text.buffers()[2] or b"")
    return b"." in data or b"," in data


def could_be_numbers(text: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(_words(_with_points(text, decimal)), _NUMBER)


def to_numbers(cells: Cells, decimal: str) -> pa.Array:
    """Return float64 values, with nulls where they are missing."""
    text = _with_points(cells.values, decimal)
    with suppress(pa.ArrowInvalid):  # Plain numbers and gaps need none of the slower steps below.
        is_empty = pc.equal(pc.binary_length(text), 0)
        filled = pc.if_else(is_empty, None, text) if is_empty.true_count else text
        return filled.cast(pa.float64())
    words = _words(text)
    cells.refuse(
        pc.invert(_is_numeric(words)),
        f"which is not a number with the decimal mark {decimal!r}. Correct it.",
    )
    if pc.any(pc.match_substring_regex(words, f"[{_GROUP_MARKS}]")).as_py():
        words = pc.replace_substring_regex(words, f"[{_GROUP_MARKS}]", "")
    truth = pc.index_in(words, pa.array(_BOOLEANS)).cast(pa.float64())
    digits = pc.if_else(pc.is_in(words, pa.array(MISSING + _BOOLEANS)), None, words)
    return pc.coalesce(digits.cast(pa.float64()), truth)


def to_known_text(text: pa.Array, known: Sequence[Any], missing: Sequence[str]) -> pa.Array:
    """Return a dictionary array in which every ``known`` value stays exactly what it was.

    Other cells lose their padding, and are null if they are among the ``missing`` words.
    """
    encoded, listed = text.dictionary_encode(), pa.array(known, pa.string())
    exact = encoded.dictionary
    trimmed = pc.utf8_trim_whitespace(exact)
    is_missing = pc.and_not(pc.is_in(_words(exact), pa.array(missing)), pc.is_in(trimmed, listed))
    values = pc.if_else(pc.is_in(exact, listed), exact, pc.if_else(is_missing, None, trimmed))
    return pa.DictionaryArray.from_arrays(encoded.indices, values)


def to_known_numbers(cells: Cells, decimal: str, known: Sequence[Any]) -> pa.Array:
    """Return a dictionary array of numbers. Whole ones stay exact beyond float64's 53 bits."""
    numbers = to_numbers(cells, decimal)
    if max(map(abs, known)) < 2**53:
        return numbers.dictionary_encode()
    words = _words(cells.values)
    is_whole = pc.match_substring_regex(words, r"^-?\d{1,20}$")
    cells.refuse(
        pc.and_not(pc.invert(is_whole), pc.is_null(numbers, nan_is_null=True)),
        "but the model's categories there are long whole numbers. Write them with all digits.",
    )
    return pc.if_else(is_whole, words, None).cast(pa.decimal128(20)).dictionary_encode()


def label_kind(text: pa.Array) -> LabelKind:
    """Tell what class labels are. Codes such as "01" are text."""
    words = _words(text.unique())
    if pc.all(pc.is_in(words, pa.array(MISSING + _BOOLEANS))).as_py():
        return "boolean"
    is_number = pc.or_(_is_numeric(words), could_be_numbers(words, ","))
    is_code = pc.match_substring_regex(words, r"^0\d")
    return "number" if pc.all(pc.and_not(is_number, is_code)).as_py() else "text"


def _words(text: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.utf8_trim_whitespace(text))


def _with_points(text: pa.Array, decimal: str) -> pa.Array:
    """Respell numbers so that the point marks decimals and the comma thousands."""
    if decimal == ".":
        return text
    validity, offsets, data = text.buffers()
    buffers = [validity, offsets, pa.py_buffer(bytes(data or b"").translate(_SWAP_MARKS))]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


def _is_numeric(words: pa.Array) -> pa.Array:
    is_number = pc.match_substring_regex(words, f"{_NUMBER}|{_INFINITY}")
    return pc.or_(is_number, pc.is_in(words, pa.array(MISSING + _BOOLEANS)))
