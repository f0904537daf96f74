from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from transferboost_gpu.inputs import blocks, to_host

from .reading import (
    LIBRARIES,
    OnlyCudaInterface,
    OnlyDLPack,
    peak_bytes,
    read,
    reader_of,
    schema_of,
)

ROWS = np.arange(24.0).reshape(8, 3)
THREE = schema_of(3)
FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(blocks, "RUN_BYTES", 60)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "arrange",
    [np.asarray, np.asfortranarray, lambda X: X[::-2, ::-1], lambda X: np.broadcast_to(X, X.shape)],
)
def test_float_arrays_pass_as_one_view(dtype, arrange):
    X = arrange(ROWS.astype(dtype))
    reader = reader_of(THREE, X)
    (block,) = reader

    assert (reader.n_rows, reader.on_device) == (len(X), False)
    assert np.shares_memory(block.parts[0].values, X)
    assert_array_equal(block.parts[0].values, X)


def test_memory_maps_and_dlpack_arrays_are_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")

    for X, memory in [(mapped, mapped), (OnlyDLPack(ROWS), ROWS)]:
        (block,) = reader_of(THREE, X)
        assert np.shares_memory(block.parts[0].values, memory)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8", "f2", "g", ">f4", ">f8", "O"])
def test_other_types_are_converted_in_runs(dtype):
    X = ROWS.astype(dtype)

    assert len(list(reader_of(THREE, X))) == 2
    assert_array_equal(read(THREE, X), X.astype(float))


@pytest.mark.parametrize("wrap", [lambda X: X, OnlyDLPack, OnlyCudaInterface])
def test_gpu_floats_are_read_where_they_lie(wrap, cuda_device):
    import cupy

    X = cupy.asarray(ROWS)
    reader = reader_of(THREE, wrap(X))
    (block,) = reader

    assert (reader.n_rows, reader.on_device) == (8, True)
    assert block.parts[0].values.data.ptr == X.data.ptr
    assert_array_equal(to_host(wrap(X), "y"), ROWS)


@pytest.mark.parametrize("used", [[1], [0, 1, 2]])
def test_gpu_integers_are_converted_on_the_gpu(used, cuda_device):
    import cupy

    parts = [block.parts[0] for block in reader_of(THREE, cupy.asarray(ROWS.astype(int)), used)]

    assert all(part.values.dtype == np.float32 for part in parts)
    assert_array_equal(np.concatenate([part.values.get() for part in parts]), ROWS[:, used])


def test_integer_arrays_and_lists_are_rounded_to_float32():
    X = [[2**24 + 1, 0, 0]]

    assert read(THREE, X)[0, 0] == read(THREE, np.array(X))[0, 0] == 2**24


def test_misaligned_floats_keep_their_precision():
    X = np.zeros(8, [("pad", "u1"), ("values", "f8", 3)])["values"]
    X[:] = ROWS + 0.1

    assert_array_equal(read(THREE, X), ROWS + 0.1)


@pytest.mark.parametrize("dtype", [int, float, object])
def test_masked_entries_are_missing(dtype):
    X = np.ma.masked_array(ROWS.astype(dtype), ROWS % 5 == 0)

    assert_array_equal(read(THREE, X), np.where(ROWS % 5 == 0, np.nan, ROWS))
    assert_array_equal(X.data, ROWS)


def test_python_nulls_are_missing():
    assert_array_equal(read(THREE, [[None, pd.NA, Decimal("1.5")]]), [[np.nan, np.nan, 1.5]])


@pytest.mark.parametrize("used", [[], [1]])
def test_unused_columns_are_not_converted(used):
    rows = read(THREE, ROWS.astype(int), used)

    assert_array_equal(rows[:, used], ROWS[:, used])
    assert (rows[:, [0, 2]] == -999).all()


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix, sparse.coo_matrix])
def test_conversion_needs_memory_for_a_few_runs_only(monkeypatch, form):
    monkeypatch.setattr(blocks, "RUN_BYTES", 100_000)
    X = form(np.ones((5_000, 100), int))

    assert peak_bytes(schema_of(100), X) < 500_000


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (ROWS[0], ValueError, "must be 2-D"),
        (ROWS[None], ValueError, "must be 2-D"),
        (pd.Series([1.0, 2, 3]), ValueError, "must be 2-D"),
        (ROWS[:, :2], ValueError, "2 columns.*trained on 3"),
        (sparse.csr_matrix(ROWS[:, :2]), ValueError, "2 columns.*trained on 3"),
        (ROWS[:0], ValueError, "no rows"),
        ([], ValueError, "no rows"),
        ([[1, 2, 3], [1, 2]], ValueError, "differ in length"),
        (ROWS.astype(complex), TypeError, "complex"),
        (sparse.csr_matrix(ROWS.astype(complex)), TypeError, "complex"),
        (ROWS.astype(str), TypeError, "text"),
        (ROWS.astype(int).astype("M8[s]"), TypeError, "dates"),
        ("rows.csv", TypeError, "X is a str"),
        ({"a": [1.0]}, TypeError, "X is a dict"),
        (None, TypeError, "X is a NoneType"),
    ],
)
def test_bad_rows_are_refused_before_reading(X, error, message):
    with pytest.raises(error, match=message):
        reader_of(THREE, X)


def test_text_that_looks_like_a_number_is_refused_by_column():
    with pytest.raises(TypeError, match="Column 'b' of X holds text"):
        read(schema_of("abc"), [[1, "2", 3]])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
@pytest.mark.parametrize("form", FORMATS)
def test_absent_entries_take_the_librarys_meaning(library, dtype, form):
    dense = (ROWS * (ROWS % 4 == 1)).astype(dtype)
    absent = np.nan if library == "xgboost" else 0

    rows = read(schema_of(3, library), sparse.csr_array(dense).asformat(form))

    assert_array_equal(rows, np.where(dense == 0, absent, dense))


@pytest.mark.parametrize("form", FORMATS[:3])
def test_duplicates_are_summed_and_stored_zeros_kept_without_changing_the_matrix(form):
    data, minor, starts = [1.0, 0.0, 2.0, 5.0], [2, 0, 2, 1], [0, 3, 3, 4]
    expected = np.array([[0, np.nan, 3], [np.nan] * 3, [np.nan, 5, np.nan]])
    X = sparse.csr_matrix((data, minor, starts))
    X, expected = (X.T, expected.T) if form == "csc" else (X.asformat(form), expected)

    assert_array_equal(read(schema_of(3, "xgboost"), X), expected)
    assert X.data.tolist() == data


def test_float_csr_is_not_copied():
    X = sparse.csr_matrix(ROWS)
    (block,) = reader_of(THREE, X)

    assert np.shares_memory(block.matrix.data, X.data)
    assert np.shares_memory(block.matrix.indices, X.indices)


@pytest.mark.parametrize("value", [-1, 1000])
@pytest.mark.parametrize(
    ("form", "array"),
    [
        *((form, array) for form in ("csr", "csc", "bsr") for array in ("indices", "indptr")),
        ("coo", "row"),
        ("coo", "col"),
    ],
)
def test_indices_outside_the_matrix_are_refused(form, array, value):
    X = sparse.csr_matrix(ROWS).asformat(form)
    getattr(X, array)[1] = value

    with pytest.raises(ValueError, match="damaged"):
        reader_of(THREE, X)
