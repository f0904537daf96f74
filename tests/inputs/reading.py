"""Helpers that put a reader's blocks back together."""

import tracemalloc

import numpy as np

from transferboost_gpu.inputs import RowReader
from transferboost_gpu.inputs.blocks import SparseBlock
from transferboost_gpu.source import Schema

LIBRARIES = ["xgboost", "lightgbm"]


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyCudaInterface:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def schema_of(names, library="lightgbm", lists=None, **fields):
    """Return a schema for a number of columns, or for their names, with lists by feature."""
    fields.setdefault("categorical", frozenset(lists or ()))
    if isinstance(names, int):
        return Schema(library, names, None, categories=lists or {}, **fields)
    return Schema(library, len(names), tuple(names), categories=lists or {}, **fields)


def reader_of(schema, X, used=None, **options):
    used = np.arange(schema.n_features) if used is None else np.array(used, int)
    return RowReader(schema, used, X, **options)


def gather(reader):
    """Return all rows as float64, checking each block's contract. Unread columns are -999."""
    pieces = []
    for block in reader:
        rows = np.full((block.n_rows, reader.schema.n_features), -999.0)
        if isinstance(block, SparseBlock):
            matrix = block.matrix
            assert matrix.format == "csr" and matrix.shape == rows.shape
            assert matrix.dtype in (np.float32, np.float64)
            row = np.repeat(np.arange(block.n_rows), np.diff(matrix.indptr))
            assert len(set(zip(row, matrix.indices, strict=True))) == len(row)
            rows[:] = block.absent
            rows[row, matrix.indices] = matrix.data
        else:
            features = [feature for part in block.parts for feature in part.features]
            assert len(set(features)) == len(features)
            for part in block.parts:
                assert type(part.values) is np.ndarray and part.values.flags.aligned
                assert part.values.dtype in (np.float32, np.float64)
                assert part.values.shape == (block.n_rows, len(part.features))
                rows[:, part.features] = part.values
        pieces.append(rows)
    return np.concatenate(pieces)


def read(schema, X, used=None, **options):
    return gather(reader_of(schema, X, used, **options))


def peak_bytes(schema, X):
    """Return the most memory that reading X holds at once."""
    tracemalloc.start()
    try:
        for _ in reader_of(schema, X):
            pass
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
