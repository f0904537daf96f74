"""Reads NumPy and CuPy arrays."""

import numbers
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from ..arrays import Array, Host
from ..source import Schema
from .blocks import Columns, DenseBlock, is_readable, runs
from .names import check_shape, describe
from .recognise import is_instance, is_on_device

NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)


def check_real(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        found = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(
            f"X holds {found.get(dtype.kind, 'text')} (dtype {dtype}), but the model needs real "
            "numbers. Convert it as in training, or pass a data frame."
        )


def read_array(schema: Schema, used: Host, X: Array) -> Iterator[DenseBlock]:
    """Check an array now, and return its blocks."""
    if X.dtype != object:
        check_real(X.dtype)
    check_shape(schema, X.shape)
    if isinstance(X, np.ma.MaskedArray) and X.mask is np.ma.nomask:
        X = np.asarray(X)
    if is_readable(X) and not isinstance(X, np.ma.MaskedArray):
        return iter([DenseBlock(X.shape[0], [Columns(X, np.arange(X.shape[1]))])])
    return _converted_blocks(schema, used, X)


def _converted_blocks(schema: Schema, used: Host, X: Array) -> Iterator[DenseBlock]:
    # Both libraries take every array but a native float64 one through float32.
    dtype = np.dtype(np.float64 if X.dtype == np.float64 else np.float32)
    # Picking columns costs more than converting them, unless it leaves most of them out.
    is_picked = 2 * len(used) < X.shape[1]
    features = used if is_picked else np.arange(X.shape[1])

    def convert(rows: slice) -> Array:
        values = X[rows][:, features] if is_picked else X[rows]
        if isinstance(values, np.ma.MaskedArray):
            mask, values = values.mask, np.asarray(values)
            if values.dtype == object:
                return _from_objects(schema, np.where(mask, np.nan, values), features)
            converted = values.astype(dtype)
            converted[mask] = np.nan
            return converted
        if values.dtype == object:
            return _from_objects(schema, values, features)
        return values.astype(dtype)

    bytes_per_row = len(features) * (dtype.itemsize + is_picked * X.dtype.itemsize)
    for rows in runs(X.shape[0], bytes_per_row):
        with X.device if is_on_device(X) else np.errstate(over="ignore"):
            parts = [Columns(convert(rows), features)] if len(features) else []
        yield DenseBlock(rows.stop - rows.start, parts)


def _from_objects(schema: Schema, values: Host, features: Host) -> Host:
    """Convert Python numbers. A bare ``astype`` would also parse text that looks like one."""
    converted = np.empty(values.shape, np.float32, order="F")
    for column, target, feature in zip(values.T, converted.T, features, strict=True):
        if not all(issubclass(kind, NUMBER_TYPES) for kind in set(map(type, column))):
            column = np.array([_number(schema, feature, value) for value in column], object)
        target[:] = column
    return converted


def _number(schema: Schema, feature: int, value: object) -> object:
    if isinstance(value, NUMBER_TYPES):
        return value
    if is_null(value):
        return np.nan
    raise TypeError(
        f"Column {describe(schema, feature)} of X holds {'text, ' * isinstance(value, str)}"
        f"{value!r}, where the model needs a number. Convert it as in training; "
        "categories can be given by value only in a data frame."
    )


def is_null(value: object) -> bool:
    """Tell whether a Python object is one of the many spellings of "no value"."""
    if isinstance(value, NUMBER_TYPES):
        return bool(value != value)
    return value is None or is_instance(value, "pandas.api.typing", "NAType", "NaTType")
