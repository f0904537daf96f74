"""Reads labels, weights and base margins whole."""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Host
from .cells import MISSING, Cells, to_known_text
from .columns import few
from .data_file import DataFile

Column: TypeAlias = Sequence[tuple[DataFile, Cells]]

_NO_VALUE = "which needs a value. Drop such rows, or fill them."


def read_numbers(columns: Sequence[Column]) -> Host | None:
    """Return (n_rows,) numbers for one column, (n_rows, n_columns) for more, or None."""
    arrays = [np.concatenate([_numbers(*run) for run in column]) for column in columns]
    return np.column_stack(arrays) if len(arrays) > 1 else next(iter(arrays), None)


def read_weights(column: Column | None) -> Host | None:
    if column is None:
        return None
    runs = [_numbers(*run) for run in column]
    for (_, cells), weights in zip(column, runs, strict=True):
        cells.refuse(pa.array(weights < 0), "which is a negative weight. Make it 0 or more.")
    return np.concatenate(runs)


def _numbers(file: DataFile, cells: Cells) -> Host:
    values = file.numbers(cells)
    cells.refuse(pc.invert(pc.is_finite(values).fill_null(False)), _NO_VALUE)
    return values.to_numpy()


def read_classes(columns: Sequence[Column], known: Host | None) -> list[Host]:
    """Return the class labels of each dataset, in one type that all their rows decide.

    Labels that are all among the model's ``known`` text classes stay text.
    """
    names = known.tolist() if known is not None and known.dtype.kind == "U" else []
    runs = [run for column in columns for run in column]
    kinds = {file.label_kind(cells) for file, cells in runs}
    if "text" in kinds or (names and set(_distinct(runs, names)) <= set(names)):
        odd = [
            text for text in _distinct(runs, names) if text not in names and text.lower() in MISSING
        ]
        if odd:
            warnings.warn(
                f"The label {few(odd)} is taken as a class, not as missing.", stacklevel=1
            )
        return [np.concatenate([_text(cells, names) for _, cells in column]) for column in columns]

    labels = [np.concatenate([_numbers(*run) for run in column]) for column in columns]
    if kinds == {"boolean"}:
        return [values.astype(bool) for values in labels]
    if all((values % 1 == 0).all() and np.abs(values).max() < 2**53 for values in labels):
        return [values.astype(np.int64) for values in labels]
    return labels


def _encode(cells: Cells, names: list[str]) -> pa.Array:
    return to_known_text(cells.values.cast(pa.string()), names, [""])


def _distinct(runs: Column, names: list[str]) -> list[str]:
    found = {text for _, cells in runs for text in _encode(cells, names).dictionary.to_pylist()}
    return sorted(found - {None})


def _text(cells: Cells, names: list[str]) -> Host:
    encoded = _encode(cells, names)
    cells.refuse(encoded.dictionary_decode().is_null(), _NO_VALUE)
    return np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()]
