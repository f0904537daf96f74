"""The text of a model: its three parts, and lists of numbers for many trees at once.

LightGBM aborts the process on some malformed text. What passes the checks here is a subset of what
it accepts, so checked lists can be handed back to it as they are.
"""

import codecs
from typing import Any

import numpy as np
import orjson
import simdjson

from ...arrays import Host, cut
from ...errors import ModelError

NUMBER = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:e(?:-[0-9]{1,3}|\+?[0-9]{1,2}))?"
"""A pattern for a finite number that both LightGBM and a JSON parser read."""

# JSON has no infinity, so an arbitrary number near the top of the range stands in for it.
_INFINITY = b"1.2345678987654321e308"
_LONGEST_COUNTED = 2**24 - 1  # simdjson gives this as the length of any longer list
_TO_JSON = bytes(
    ord(",") if byte == ord(" ") else byte if byte in b"0123456789+-.eE\n" else ord("?")
    for byte in range(256)
)


def damaged(reason: str) -> ModelError:
    return ModelError(
        f"The LightGBM model is damaged or cut short: {reason}. Save it again from LightGBM."
    )


def split_parts(data: bytes) -> tuple[str, "Lines", str]:
    """Return the header, the lines of the trees, and the footer."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    if not data.startswith(b"tree\n"):
        raise damaged('it does not begin with the line "tree"')
    end = data.rfind(b"\nend of trees") + 1
    if not end:
        raise damaged('the line "end of trees" is missing')
    start = data.find(b"\nTree=", 0, end) + 1
    if not start:
        raise ModelError("The model has no trees. Train it for at least one round.")
    footer = _decode(data[end:]).removeprefix("end of trees")
    return _decode(data[:start]), Lines(data, start, end), footer


class Lines:
    """The lines of a part of the text, found by how they begin and copied only on demand."""

    def __init__(self, data: bytes, start: int, end: int) -> None:
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8, end - start, start) == ord("\n"))
        self._data, self._stop = data, breaks + start
        self._start = np.append(start, self._stop[:-1] + 1)
        # Each line's first 16 bytes, as two words. The twelve of "end of trees" follow the last.
        words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        self._heads = words[self._start], words[np.minimum(self._start + 8, len(words) - 1)]

    def find(self, opening: str) -> Host:
        """Return the numbers of the lines that begin with these 4 to 16 characters."""
        number, mask = int.from_bytes(opening.encode(), "little"), 256 ** len(opening) - 1
        first, second = (
            head & np.uint64(mask >> shift & 2**64 - 1) == np.uint64(number >> shift & 2**64 - 1)
            for head, shift in zip(self._heads, (0, 64), strict=True)
        )
        return np.flatnonzero(first & second)

    def values(self, numbers: Host, opening: str) -> list[bytes]:
        """Return what follows the opening in some lines."""
        return cut(self._data, self._start[numbers] + len(opening), self._stop[numbers])


def _decode(part: bytes) -> str:
    if b"\0" in part or b"\r" in part:
        raise damaged("it holds a control character")
    try:
        return part.decode()
    except UnicodeDecodeError as error:
        raise damaged("it is not UTF-8 text") from error


def parse_lists(field: str, lists: list[bytes], dtype: type[np.generic], sizes: Host | int) -> Host:
    """Read space-separated lists of the given sizes into one array of float64 or integers."""
    if not lists:
        return np.zeros(0, dtype)
    # Searching for one character is many times quicker than for three.
    first, *infinite = b"\n".join(lists).split(b"i")
    text = _INFINITY.join([first, *(part[2:] if part[:2] == b"nf" else b"?" for part in infinite)])
    text = b"[[%b]]" % text.translate(_TO_JSON).replace(b"\n", b"],[")
    try:
        rows: Any = simdjson.Parser().parse(text)
        values = _numbers_of(rows, dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise damaged(f"a tree's {field} holds something that is not a valid number") from error
    lengths = np.fromiter(map(len, rows), np.int64, len(lists))
    for number in np.flatnonzero(lengths == _LONGEST_COUNTED):
        lengths[number] = lists[number].count(b" ") + 1
    if (lengths != sizes).any():
        raise damaged(f"a tree's {field} has the wrong length")
    if infinite:
        values = np.where(np.abs(values) == float(_INFINITY), np.copysign(np.inf, values), values)
    return values


def _numbers_of(rows: Any, dtype: type[np.generic]) -> Host:
    if dtype is np.float64:
        return np.frombuffer(rows.as_buffer(of_type="d"), dtype)
    wide = np.frombuffer(rows.as_buffer(of_type="i"), np.int64)
    values = wide.astype(dtype)
    if (values != wide).any():
        raise OverflowError
    return values


def format_lists(values: Host, places: Host, n_lists: int) -> list[bytes]:
    """Write finite floats or non-negative integers as space-separated lists.

    ``places`` gives each value's position in a sequence that has one gap after every list.
    """
    gap, mark = (np.nan, b"null") if values.dtype.kind == "f" else (-1, b"-1")
    spaced = np.full(len(values) + n_lists, gap, values.dtype)
    spaced[places] = values
    json = np.frombuffer(orjson.dumps(spaced, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    text = (json - (json == ord(",")).view(np.uint8) * np.uint8(ord(",") - ord(" "))).tobytes()
    # No number holds a mark's first character.
    gaps = np.flatnonzero(json == mark[0])
    return cut(text, np.append(1, gaps[:-1] + len(mark) + 1), gaps - 1)
