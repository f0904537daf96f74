"""The category lists that XGBoost keeps from 3.1 on, under ``cats``."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from ...arrays import starts_of
from .table import as_type

# By XGBoost's type code: the type in the file, then the type that it stands for.
_INTEGERS: dict[int, tuple[type[np.generic], type[np.generic]]] = {
    9: (np.int8, np.int8),
    10: (np.uint8, np.uint8),
    11: (np.int16, np.int16),
    12: (np.int16, np.uint16),
    13: (np.int32, np.int32),
    14: (np.int32, np.uint32),
    15: (np.int64, np.int64),
    16: (np.int64, np.uint64),
}
_FIRST_WITH_SOUND_TEXT = (3, 4, 1)


def check_encoder(cats: dict[str, Any], n_features: int) -> dict[str, Any]:
    """Return the encoder with typed arrays, once its indices are known to be in range."""
    entries = [_check_entry(entry) for entry in cats["enc"]]
    sizes = [
        len(entry["offsets"][1:]) if "offsets" in entry else len(entry["values"])
        for entry in entries
    ]
    segments = as_type(cats["feature_segments"], np.int32)
    order = as_type(cats["sorted_idx"], np.int32)
    if (
        len(entries) not in (0, n_features)
        or not np.array_equal(segments[1:], starts_of(sizes)[1:])
        or segments[:1].any()
        or len(order) != sum(sizes)
        or (entries and ((order < 0) | (order >= np.repeat(sizes, sizes))).any())
    ):
        raise ValueError("its category lists do not match their index")
    return {"enc": entries, "feature_segments": segments, "sorted_idx": order}


def _check_entry(entry: dict[str, Any]) -> dict[str, Any]:
    if "offsets" not in entry:
        stored, _ = _INTEGERS[entry["type"]]
        values = as_type(entry["values"], np.int64).astype(stored)
        return {"type": int(entry["type"]), "values": values}
    offsets, values = as_type(entry["offsets"], np.int32), as_type(entry["values"], np.int8)
    if len(offsets) and (np.diff(offsets, prepend=0, append=len(values)) < 0).any():
        raise ValueError("a category's text lies outside its list")
    return {"offsets": offsets, "values": values}


def trusted_categories(cats: dict[str, Any], version: tuple[int, ...]) -> dict[int, list[Any]]:
    """Return the values by feature, without the lists that earlier releases garbled.

    Those releases measured text in characters and stored it in bytes, which cuts non-ASCII
    values in the wrong places.
    """
    lists = {}
    for feature, entry in enumerate(cats["enc"]):
        values = []
        if "type" in entry:
            values = entry["values"].view(_INTEGERS[entry["type"]][1]).tolist()
        elif (text := entry["values"].tobytes()).isascii() or version >= _FIRST_WITH_SOUND_TEXT:
            with suppress(UnicodeDecodeError):
                bounds = pairwise(entry["offsets"].tolist())
                values = [text[start:stop].decode() for start, stop in bounds]
        if values and len(set(values)) == len(values):
            lists[feature] = values
    return lists
