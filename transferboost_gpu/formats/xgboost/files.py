"""XGBoost's two file formats, to and from nested dictionaries."""

import codecs
import json
import re
from typing import Any

import numpy as np
import orjson

from ...errors import ModelError
from . import ubjson
from .table import TreeTable

_JSON_OPENING = re.compile(rb'\s*\{\s*["}]')
_ESCAPE = re.compile(rb"\\(?:\\|(u))")


def decode(data: bytes) -> Any:
    data = data.removeprefix(codecs.BOM_UTF8)
    if _JSON_OPENING.match(data):
        # To XGBoost a backslash before "u" is plain text, and it writes "C:\users" unescaped.
        data = _ESCAPE.sub(rb"\\\\\1", data)
        # XGBoost writes bare NaN and Infinity, which only the slower parser reads.
        return (json.loads if b"NaN" in data or b"Infinity" in data else orjson.loads)(data)
    if data.startswith(b"{"):
        return ubjson.decode(data)
    raise ModelError(
        "The file is neither XGBoost's JSON nor its UBJSON. If it is in XGBoost's legacy binary "
        'format, load it in XGBoost 3.0 or older and save it again as "model.ubj".'
    )


def encode(document: dict[str, Any], suffix: str) -> bytes | bytearray:
    """Like XGBoost, write JSON for ".json" and UBJSON for every other suffix."""
    if suffix.lower() == ".json":
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
        return orjson.dumps(document, default=_records, option=options)
    return ubjson.encode(document)


def _records(table: TreeTable) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [
        {"id": tree, "tree_param": parameters} for tree, parameters in enumerate(table.parameters())
    ]
    for name, column in table.columns.items():
        finite = np.isfinite(column.values).all()
        for record, start, stop in zip(records, column.start, column.stop, strict=True):
            values = column.values[start:stop]
            # orjson would write an infinite threshold as null.
            record[name] = values if finite else orjson.Fragment(json.dumps(values.tolist()))
    return records
