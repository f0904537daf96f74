"""The text of a model: its three parts, and lists of numbers for many trees at once.

LightGBM aborts the process on some malformed text. What passes the checks here is a subset of what
it accepts, so checked lists can be handed back to it as they are.
"""

import array
import codecs
import io

import numpy as np
import orjson

from ...arrays import Host
from ...errors import ModelError

NUMBER = r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:e(?:-[0-9]{1,3}|\+?[0-9]{1,2}))?"
"""A pattern for a finite number that both LightGBM and a JSON parser read."""

# JSON has no infinity, so an arbitrary number near the top of the range stands in for it.
_INFINITY = b"1.2345678987654321e308"
_TO_JSON = bytes(
    ord(",") if byte == ord(" ") else byte if byte in b"0123456789+-.eE\n" else ord("?")
    for byte in range(256)
)
_FROM_JSON = bytes.maketrans(b",", b" ")


def damaged(reason: str) -> ModelError:
    return ModelError(
        f"The LightGBM model is damaged or cut short: {reason}. Save it again from LightGBM."
    )


def split_parts(data: bytes) -> tuple[str, list[bytes], str]:
    """Return the header, the lines of the trees with their line ends, and the footer."""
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
    stream = io.BytesIO(data)
    stream.seek(start)
    lines = stream.readlines(end - start)
    return _decode(data[:start]), lines, _decode(data[end:]).removeprefix("end of trees")


def _decode(part: bytes) -> str:
    if b"\0" in part or b"\r" in part:
        raise damaged("it holds a control character")
    try:
        return part.decode()
    except UnicodeDecodeError as error:
        raise damaged("it is not UTF-8 text") from error


def parse_lists(field: str, lists: list[bytes], typecode: str, sizes: Host | int) -> Host:
    """Read space-separated lists of the given sizes into one array of an ``array`` typecode."""
    numbers = array.array(typecode)
    if not lists:
        return np.zeros(0, typecode)
    text = b"\n".join(lists)
    has_infinity = b"i" in text
    if has_infinity:
        text = text.replace(b"inf", _INFINITY)
    try:
        rows = orjson.loads(b"[[%b]]" % text.translate(_TO_JSON).replace(b"\n", b"],["))
        for row in rows:
            numbers.fromlist(row)
    except (ValueError, TypeError, OverflowError) as error:
        raise damaged(f"a tree's {field} holds something that is not a valid number") from error
    if (np.fromiter(map(len, rows), np.int64, len(rows)) != sizes).any():
        raise damaged(f"a tree's {field} has the wrong length")
    values = np.frombuffer(numbers, typecode)
    if has_infinity:
        values = np.where(np.abs(values) == float(_INFINITY), np.copysign(np.inf, values), values)
    return values


def format_lists(values: Host, places: Host, n_lists: int) -> list[bytes]:
    """Write finite floats or non-negative integers as space-separated lists.

    ``places`` gives each value's position in a sequence that has one gap after every list.
    """
    gap, mark = (np.nan, b"null") if values.dtype.kind == "f" else (-1, b"-1")
    spaced = np.full(len(values) + n_lists, gap, values.dtype)
    spaced[places] = values
    text = orjson.dumps(spaced, option=orjson.OPT_SERIALIZE_NUMPY).translate(_FROM_JSON)
    return [part[1:-1] for part in text.split(mark)[:-1]]
