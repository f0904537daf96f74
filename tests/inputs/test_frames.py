import datetime
from decimal import Decimal

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from transferboost_gpu.inputs import blocks

from .reading import LIBRARIES, read, reader_of, schema_of

NAN = np.nan
FROM_ARROW = {
    "arrow": lambda table: table,
    "record batch": lambda table: table.combine_chunks().to_batches()[0],
    "polars": pl.from_arrow,
    "polars in chunks": lambda table: pl.from_arrow(table, rechunk=False),
    "narwhals": narwhals.from_native,
    "pandas": pa.Table.to_pandas,
    "pandas with Arrow types": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(params=FROM_ARROW)
def frame(request, monkeypatch):
    """Makes a frame of each library from columns, to be read in several runs."""
    monkeypatch.setattr(blocks, "RUN_BYTES", 40)
    return lambda **columns: FROM_ARROW[request.param](pa.table(columns))


def test_columns_are_matched_by_name_and_extras_ignored(frame):
    X = frame(c=[5.0, 6.0], note=["x", "y"], a=[1, 2], b=[3.0, 4.0])

    assert_array_equal(read(schema_of("abc"), X), [[1, 3, 5], [2, 4, 6]])


def test_a_model_without_names_reads_by_position(frame):
    X = frame(z=[1.0], a=[2.0])

    assert_array_equal(read(schema_of(2), X), [[1, 2]])
    with pytest.raises(ValueError, match=r"2 columns.*trained on 1"):
        reader_of(schema_of(1), X)


@pytest.mark.parametrize("library", LIBRARIES)
def test_nulls_of_every_numeric_type_are_missing(frame, library):
    types = [pa.int8(), pa.uint64(), pa.float32(), pa.float64(), pa.bool_(), pa.decimal128(21, 2)]
    values = pa.chunked_array([[1, None], [0, 1, None]])
    columns = {name: values.cast(dtype) for name, dtype in zip("abcdef", types, strict=True)}

    rows = read(schema_of("abcdefg", library), frame(**columns, g=pa.nulls(5)))

    assert_array_equal(rows.T, [[1, NAN, 0, 1, NAN]] * 6 + [[NAN] * 5])


def test_wide_integers_stay_exact_for_lightgbm_and_round_once_for_xgboost(frame):
    # By way of float64 this would round down to 2**60 instead.
    X = frame(a=[2**24 + 1, 2**60 + 2**36 + 1])

    assert read(schema_of("a", "lightgbm"), X)[0, 0] == 2**24 + 1
    assert read(schema_of("a", "xgboost"), X)[:, 0].tolist() == [2**24, 2**60 + 2**37]


def test_decimals_become_the_nearest_float(frame):
    values = [Decimal(number) / 1000 for number in range(1, 60)]

    assert read(schema_of("a"), frame(a=values))[:, 0].tolist() == list(map(float, values))


@pytest.mark.parametrize("dtype", ["Int8", "UInt64", "Float32", "boolean", "Sparse[float]", object])
def test_pandas_extension_columns_are_read(dtype):
    X = pd.DataFrame({"a": pd.Series([1.0, NAN, 0.0]).astype(dtype)})

    assert_array_equal(read(schema_of("a"), X)[:, 0], [1, NAN, 0])


def test_float_columns_are_not_copied():
    column = np.arange(5.0)
    table = pa.table({"a": column})

    for X in [table, pl.from_arrow(table), pd.DataFrame({"a": column}, copy=False)]:
        (block,) = reader_of(schema_of("a"), X)
        assert np.shares_memory(block.parts[0].values, column)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("extras", [{}, {"note": "text"}])
def test_a_pandas_block_is_one_view_whatever_the_models_order(order, extras):
    values = np.asarray(np.random.default_rng(0).random((6, 4)), order=order)
    X = pd.DataFrame(values, columns=list("abcd"), copy=False)
    for name, value in extras.items():
        X[name] = value

    (block,) = reader_of(schema_of("cadb"), X)

    assert len(block.parts) == 1 and np.shares_memory(block.parts[0].values, values)
    assert_array_equal(read(schema_of("cadb"), X), values[:, [2, 0, 3, 1]])


@pytest.mark.parametrize("seed", range(20))
def test_any_selection_of_a_mixed_pandas_frame_reads_its_own_values(seed, monkeypatch):
    monkeypatch.setattr(blocks, "RUN_BYTES", 200)
    random = np.random.default_rng(seed)
    types = random.choice(["f4", "f8", "i2", "i8"], 30)
    X = pd.DataFrame({f"c{i}": random.integers(99, size=20).astype(t) for i, t in enumerate(types)})
    X = X.iloc[:: random.choice([1, 2, -1])]
    names = random.permutation(X.columns)[:20].tolist()
    used = np.flatnonzero(random.random(20) < random.random())

    rows = read(schema_of(names), X, used)

    assert_array_equal(rows[:, used], X[names].to_numpy()[:, used])


def test_labels_are_spelt_as_the_library_stores_them():
    X = pd.DataFrame([[1.0, 2.0, 3.0]], columns=["a b", 7, "größe"])
    levels = pd.DataFrame([[1.0, 2.0]], columns=pd.MultiIndex.from_tuples([("x", 1), ("x", 2)]))

    assert_array_equal(read(schema_of(["7", "größe", "a_b"], "lightgbm"), X), [[2, 3, 1]])
    assert_array_equal(read(schema_of(["x 2", "x 1"], "xgboost"), levels), [[2, 1]])
    with pytest.raises(ValueError, match=r"missing columns.*a_b"):
        reader_of(schema_of(["a_b"], "xgboost"), X)


@pytest.mark.parametrize("labels", [["a_b", "a_b"], ["a b", "a_b"]])
def test_two_columns_for_one_feature_are_refused(labels):
    with pytest.raises(ValueError, match=r"more than one column.*a_b"):
        reader_of(schema_of(["a_b"]), pd.DataFrame([[1.0, 2.0]], columns=labels))


def test_duplicates_among_the_extras_do_no_harm():
    X = pd.DataFrame([[1.0, 2.0, 3.0]], columns=["x", "a", "x"])

    assert_array_equal(read(schema_of("a"), X), [[2]])


@pytest.mark.parametrize(
    "column",
    [["1.5"], [datetime.datetime(2020, 1, 1)], [[1.0]], pa.array(["x"]).dictionary_encode()],
)
def test_a_numeric_feature_refuses_other_columns_by_name(frame, column):
    with pytest.raises(TypeError, match=r"Column 'b' holds.*trained on real numbers"):
        reader_of(schema_of("ab"), frame(a=[1.0], b=column))


def test_lazy_frames_are_refused_with_the_remedy():
    with pytest.raises(TypeError, match="collect"):
        reader_of(schema_of("a"), pl.LazyFrame({"a": [1.0]}))
