"""Brings labels, weights and margins to the host."""

from typing import Any

import numpy as np

from ..arrays import Host
from .dense import NUMBER_TYPES, is_null
from .recognise import as_array, as_frame, from_list, is_instance, is_on_device, is_sparse


def to_host(values: Any, name: str) -> Host:
    """Return the argument called ``name`` as a NumPy array of its own type, with no nulls.

    The result may be a read-only view of ``values``. A NaN in an array of floats is left for the
    caller's range check.
    """
    if is_instance(values, "pandas", "Index") or is_instance(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        import pandas

        values = pandas.Series(values, copy=False)
    if is_sparse(values):
        return values.toarray()
    if (frame := as_frame(values, name)) is not None:
        return _from_frame(frame, name)

    array = as_array(values)
    if array is None:
        array = from_list(values, name)
    if is_on_device(array):
        return array.get()
    if isinstance(array, np.ma.MaskedArray):
        _refuse_nulls(np.ma.getmaskarray(array), name)
    return _plain(np.asarray(array), name)


def _refuse_nulls(is_missing: Host, name: str) -> None:
    if is_missing.any():
        row = np.argwhere(np.atleast_1d(is_missing))[0, 0]
        raise ValueError(
            f"{name} has a missing value (null or NaN) in row {row}. Drop such rows, or fill them."
        )


def _from_frame(frame: Any, name: str) -> Host:
    if is_instance(frame, "pandas", "DataFrame"):
        if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
            return _plain(frame.to_numpy(), name)
        columns = [column for _, column in frame.items()]
    elif is_instance(frame, "polars", "DataFrame"):
        columns = frame.get_columns()
    elif is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        columns = frame.columns
    else:
        if (is_missing := _nulls(frame)) is not None:
            _refuse_nulls(is_missing, name)
        return _plain(_from_series(frame), name)

    if masks := [mask for mask in map(_nulls, columns) if mask is not None]:
        _refuse_nulls(np.logical_or.reduce(masks), name)
    arrays = [_plain(_from_series(column), name) for column in columns]
    if len(arrays) == 1:
        return arrays[0][:, None]
    return _plain(np.column_stack(arrays), name) if arrays else np.empty((len(frame), 0))


def _nulls(series: Any) -> Host | None:
    """Return which entries are null, or None if that is left to the array's own type."""
    if is_instance(series, "pandas", "Series"):
        return None if isinstance(series.dtype, np.dtype) else series.isna().to_numpy(bool)
    count = series.null_count() if is_instance(series, "polars", "Series") else series.null_count
    return np.asarray(series.is_null()) if count else None


def _from_series(series: Any) -> Host:
    if is_instance(series, "pandas", "Series"):
        numpy_type = getattr(series.dtype, "numpy_dtype", np.dtype(object))
        return series.to_numpy(numpy_type if numpy_type.kind in "biuf" else None)
    return np.asarray(series)


def _plain(array: Host, name: str) -> Host:
    """Check an array of Python objects, and unbox it if they are numbers."""
    if hasattr(array.dtype, "na_object"):
        array = array.astype(object)
    if array.dtype != object:
        return array
    items = array.ravel().tolist()
    types = set(map(type, items))
    if items and all(issubclass(kind, str | bytes) for kind in types):
        return array
    if all(issubclass(kind, NUMBER_TYPES) for kind in types):
        numbers = np.array(items).reshape(array.shape)
        numbers = numbers.astype(np.float64) if numbers.dtype == object else numbers
        _refuse_nulls(numbers != numbers, name)
        return numbers
    _refuse_nulls(np.reshape([is_null(item) for item in items], array.shape), name)
    raise TypeError(
        f"{name} holds {' and '.join(sorted(kind.__name__ for kind in types))} values. "
        "Pass an array or a list of only numbers, only booleans or only strings."
    )
