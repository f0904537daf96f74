"""Universal Binary JSON as XGBoost writes it, with all trees read and written side by side."""

import re
import struct
from typing import Any

import numpy as np

from ...arrays import Host, cut, starts_of
from .table import FIELDS, Column, TreeTable

_CODES = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_NUMBERS = {marker: struct.Struct(">" + code) for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(">" + code) for marker, code in _CODES.items()}
_MARKERS = {(dtype.kind, dtype.itemsize): marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}
_WIDTHS = np.zeros(256, np.int64)
_WIDTHS[list(b"iUIlL")] = 1, 1, 2, 4, 8
_TREE_OPENING = b"{L" + struct.pack(">q", 12) + b"base_weights"
_TREE_ENTRY = re.compile(
    rb"(?:\{|L\0{7}\x0atree_param\{)?L\0{7}.(?P<key>[a-z_]+?)"
    rb"(?:\[\$(?P<type>[UlLd])#L|SL|(?<=\x02id))",
    re.DOTALL,
)
_integer = struct.Struct(">cq").pack


def decode(data: bytes) -> Any:
    """Return the document. Typed arrays become NumPy arrays, and ``trees`` may be a table."""
    reader = _Reader(data)
    document = reader.value()
    if data[reader.position :].strip():
        raise ValueError("bytes follow the end of the model")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if size < 0 or self.position > len(self.data):
            raise ValueError("it ends too early")
        return self.data[start : self.position]

    def skip(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.position)
        self.position += found * len(marker)
        return found

    def number(self, marker: bytes) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"byte {self.position - 1} starts no known value")
        layout = _NUMBERS[marker]
        return layout.unpack(self.take(layout.size))[0]

    def text(self) -> str:
        return self.take(self.number(self.take(1))).decode()

    def value(self) -> Any:
        marker = self.take(1)
        if marker == b"{":
            record = {}
            while not self.skip(b"}"):
                key = self.text()
                record[key] = (key == "trees" and self.table()) or self.value()
            return record
        if marker == b"[":
            return self.array()
        if marker == b"S":
            return self.text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self.number(marker)

    def array(self) -> Any:
        if self.skip(b"$"):
            dtype = _DTYPES[self.take(2).removesuffix(b"#")]
            return np.frombuffer(self.take(self.number(self.take(1)) * dtype.itemsize), dtype)
        if self.skip(b"#"):
            size = self.number(self.take(1))
            items = self.small_integers(size)
            return items + [self.value() for _ in range(size - len(items))]
        items = []
        while not self.skip(b"]"):
            items.append(self.value())
        return items

    def small_integers(self, most: int) -> list[int]:
        """Read the runs of one- and two-byte integers that open an array with an entry per tree."""
        items: list[int] = []
        for marker in b"i", b"I":
            record = np.dtype([("marker", "S1"), ("number", _DTYPES[marker])])
            room = min(most - len(items), (len(self.data) - self.position) // record.itemsize)
            if room > 8 and self.data.startswith(marker, self.position):
                run = np.frombuffer(self.data, record, room, self.position)
                length = int(np.append(run["marker"] != marker, True).argmax())
                items += run["number"][:length].tolist()
                self.position += length * record.itemsize
        return items

    def table(self) -> TreeTable | None:
        """Read the trees in step, or nothing if they are not all laid out like the first."""
        before = self.position
        if self.skip(b"[#L"):
            n_trees = self.number(b"L")
            if found := _read_in_step(self.data, self.position, n_trees):
                table, self.position = found
                return table
        self.position = before
        return None


def _read_in_step(data: bytes, first: int, n_trees: int) -> tuple[TreeTable, int] | None:
    if not data.startswith(_TREE_OPENING, first):
        return None
    # These are guesses until each tree proves to end where the next begins.
    openings = [first]
    for _ in range(n_trees - 1):
        openings.append(data.find(_TREE_OPENING, openings[-1] + 1))
        if openings[-1] < 0:
            return None

    def peek(dtype: str, places: Host) -> Host:
        last = len(data) - np.dtype(dtype).itemsize
        return np.ndarray(last + 1, dtype, data, strides=(1,))[np.minimum(places, last)]

    cursor = np.array(openings)
    columns, vector_leaves = {}, False
    while entry := _TREE_ENTRY.match(data, cursor[0]):
        key, heading = entry["key"].decode(), entry[0]
        if peek(f"V{len(heading)}", cursor).tobytes() != heading * n_trees:
            return None
        cursor = cursor + len(heading)
        if key == "id":
            cursor += 1 + _WIDTHS[peek("u1", cursor)]
            continue
        sizes, start = peek(">i8", cursor).astype(np.int64), cursor + 8
        dtype = _DTYPES[entry["type"] or b"U"]
        cursor = start + sizes * dtype.itemsize
        if sizes.min() < 0 or max(sizes.max(), cursor.max()) > len(data):
            return None
        if (cursor[:-1] > openings[1:]).any():
            return None
        if key == "size_leaf_vector":
            vector_leaves = bool(((sizes > 1) | (peek("u1", start) > ord("1"))).any())
        elif key in FIELDS:
            parts = cut(data, start, cursor) if sizes.any() else []
            values = np.frombuffer(b"".join(parts), dtype)
            columns[key] = Column.cut(values, starts_of(sizes))
    if peek("V2", cursor).tobytes() != b"}}" * n_trees or (cursor[:-1] + 2 != openings[1:]).any():
        return None
    return TreeTable(columns, vector_leaves), int(cursor[-1]) + 2


def encode(document: Any) -> bytearray:
    parts: list[Any] = []
    _write(document, parts)
    return bytearray().join(parts)


def _text(text: str) -> bytes:
    data = text.encode()
    return _integer(b"L", len(data)) + data


def _write(value: Any, parts: list[Any]) -> None:
    if isinstance(value, str):
        parts.append(b"S" + _text(value))
    elif isinstance(value, dict):
        parts.append(b"{")
        for key, item in value.items():
            parts.append(_text(key))
            _write(item, parts)
        parts.append(b"}")
    elif isinstance(value, TreeTable):
        parts += _write_in_step(value)
    elif isinstance(value, np.ndarray):
        parts.append(_array_heading(value) + struct.pack(">q", len(value)))
        parts.append(_big_endian(value))
    elif isinstance(value, list):
        parts.append(b"[#" + _integer(b"L", len(value)))
        if set(map(type, value)) == {int}:
            parts += _headings(b"L", np.array(value, np.int64))
        else:
            for item in value:
                _write(item, parts)
    elif isinstance(value, float):
        parts.append(struct.pack(">cf", b"d", value))
    else:
        parts.append(_integer(b"L", value))


def _array_heading(values: Host) -> bytes:
    return b"[$" + _MARKERS[values.dtype.kind, values.itemsize] + b"#L"


def _big_endian(values: Host) -> bytes:
    return values.astype(values.dtype.newbyteorder(">")).tobytes()


def _headings(prefix: bytes, numbers: Host) -> list[bytes]:
    """Return ``prefix`` followed by each number as eight bytes."""
    records = np.empty(len(numbers), [("prefix", f"V{len(prefix)}"), ("number", ">i8")])
    records["prefix"], records["number"] = np.void(prefix), numbers
    return records.view(f"V{records.itemsize}").tolist()


def _write_in_step(table: TreeTable) -> list[Any]:
    assert table.n_deleted is not None
    n_trees = len(table.n_deleted)
    pieces: list[list[Any]] = [_headings(b"{" + _text("id") + b"L", np.arange(n_trees))]
    for name, column in table.columns.items():
        sizes = column.sizes
        pieces.append(_headings(_text(name) + _array_heading(column.values), sizes))
        if sizes.any():
            width = column.values.itemsize
            data = _big_endian(column.values)
            pieces.append(cut(data, column.start * width, column.stop * width))

    records = table.parameters()
    keys = [(record["num_nodes"], record["num_deleted"]) for record in records]
    endings = {
        key: _text("tree_param") + encode(record) + b"}"
        for key, record in dict(zip(keys, records, strict=True)).items()
    }
    pieces.append([endings[key] for key in keys])

    parts: list[Any] = [b"[#" + _integer(b"L", n_trees)] * (1 + n_trees * len(pieces))
    for place, piece in enumerate(pieces):
        parts[1 + place :: len(pieces)] = piece
    return parts
