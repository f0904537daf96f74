import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from transferboost_gpu.inputs import blocks

from .reading import gather, read, reader_of, schema_of

NAN = np.nan
CITIES = ["Zürich", "東京", "Oslo", "Lima"]
VALUES = ["Oslo", None, "Paris", "東京", "Zürich", "Paris", "Oslo"]
CODES = [2, NAN, NAN, 1, 0, NAN, 2]
OWN_ORDER = ["Paris", "Oslo", "never occurs", "Zürich", "東京"]
CHUNKS = pa.chunked_array([pa.array(part).dictionary_encode() for part in (VALUES[:3], VALUES[3:])])
CITY = schema_of(["city"], lists={0: CITIES})


def pandas_of(**columns):
    return pd.DataFrame({name: pd.Categorical(values) for name, values in columns.items()})


@pytest.mark.parametrize("run_bytes", [60, 10**6])
@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"city": pd.Categorical(VALUES, OWN_ORDER)}),
        pd.DataFrame({"city": pd.Series(VALUES, dtype=object)}),
        pd.DataFrame({"city": pd.Series(VALUES, dtype="string")}),
        pd.DataFrame({"city": pd.arrays.ArrowExtensionArray(CHUNKS)}),
        pl.DataFrame({"city": VALUES}),
        pl.DataFrame({"city": VALUES}, {"city": pl.Categorical}),
        pl.DataFrame({"city": VALUES}, {"city": pl.Enum(OWN_ORDER)}),
        pa.table({"city": VALUES}),
        pa.table({"city": pa.array(VALUES, pa.large_string())}),
        pa.table({"city": CHUNKS}),
        pa.table({"city": pa.array(VALUES).dictionary_encode(null_encoding="encode")}),
    ],
)
def test_categories_are_matched_by_value_and_unseen_ones_counted(X, run_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "RUN_BYTES", run_bytes)
    reader = reader_of(CITY, X)

    assert_array_equal(gather(reader)[:, 0], CODES)
    assert reader.unseen == {"city": 2}


@pytest.mark.parametrize(
    "X",
    [
        pandas_of(city=[None, None]),
        pd.DataFrame({"city": [None, None]}),
        pl.DataFrame({"city": [None, None]}, {"city": pl.String}),
        pl.DataFrame({"city": [None, None]}, {"city": pl.Categorical}),
        pa.table({"city": pa.array([None, None], pa.string())}),
    ],
)
def test_a_column_of_nulls_is_missing_and_not_unseen(X):
    reader = reader_of(CITY, X)

    assert np.isnan(gather(reader)).all()
    assert reader.unseen == {}


def test_integer_categories_are_values_and_not_codes():
    schema = schema_of("a", lists={0: [30, 0, 2**60 + 1]})

    assert_array_equal(read(schema, pandas_of(a=[0, 2**60, 2**60 + 1, 30]))[:, 0], [1, NAN, 2, 0])


def test_categories_of_another_type_are_refused():
    with pytest.raises(TypeError, match=r"'a' has categories like '10'.*like 10"):
        reader_of(schema_of("a", lists={0: [10, 20]}), pandas_of(a=["10", "20"]))


@pytest.mark.parametrize("known", [CITIES, [0, 1, 2]])
def test_plain_numbers_are_codes(known):
    X = pd.DataFrame({"a": [2, -0.5, 9]})

    assert_array_equal(read(schema_of("a", lists={0: known}), X), X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numbers_that_could_be_values_or_codes_are_refused_unless_the_list_is_given(frame):
    schema, X = schema_of("a", lists={0: [1, 2, 3]}), frame({"a": [3, None, 1, 7, 3]})

    with pytest.raises(ValueError, match=r"'a' holds plain numbers.*category type"):
        reader_of(schema, X)
    assert_array_equal(read(schema, X, categories={"a": [1, 2, 3]})[:, 0], [2, NAN, 0, NAN, 2])


def test_a_category_column_without_a_list_asks_for_one_if_it_is_used():
    schema = schema_of("ab", "xgboost", categorical=frozenset({0}))
    X = pandas_of(a=["x"]).assign(b=1.0)

    with pytest.raises(ValueError, match=r"categories=\{'a': \[values in training order\]\}"):
        reader_of(schema, X)
    assert read(schema, X, used=[1])[0, 1] == 1


@pytest.mark.parametrize("names", [["city"], 1])
@pytest.mark.parametrize("key", ["city", 0, np.int64(0)])
@pytest.mark.parametrize("form", [list, np.array, pd.Index, pl.Series, pa.array])
def test_given_lists_override_the_models(names, key, form):
    schema = schema_of(names, lists={0: CITIES})
    reader = reader_of(schema, pandas_of(city=["Oslo"]), categories={key: form(["Oslo", "Lima"])})

    assert_array_equal(gather(reader), [[0]])
    assert reader.schema.categories == {0: ["Oslo", "Lima"]}
    assert schema.categories == {0: CITIES}


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ([CITIES], "Pass a dict"),
        ({"town": CITIES}, "none of the model's columns"),
        ({2: CITIES}, "none of the model's columns"),
        ({"size": CITIES}, "reads as a number"),
        ({"city": CITIES, 0: CITIES}, "two lists"),
        ({"city": "Oslo"}, "is a str"),
        ({"city": set(CITIES)}, "is a set"),
        ({"city": []}, "is empty"),
        ({"city": ["a", "a"]}, "more than once"),
        ({"city": ["a", None]}, "holds None"),
        ({"city": [1.0, NAN]}, "holds nan"),
    ],
)
def test_bad_lists_are_refused(categories, message):
    schema = schema_of(["city", "size"], lists={0: CITIES})

    with pytest.raises((TypeError, ValueError), match=message):
        reader_of(schema, np.zeros((1, 2)), categories=categories)


UNPLACED = schema_of("abc", categorical=frozenset({2}), unplaced_categories=[["s", "m"], [10, 20]])


def test_unplaced_lists_follow_the_models_column_order():
    reader = reader_of(UNPLACED, pandas_of(c=[20, 10], a=["m", "m"]).assign(b=0.5))

    assert_array_equal(gather(reader), [[1, 0.5, 1], [1, 0.5, 0]])
    assert reader.schema.categories == {0: ["s", "m"], 2: [10, 20]}
    assert not reader.schema.unplaced_categories


@pytest.mark.parametrize(
    "X",
    [
        pandas_of(c=[10]).assign(a=0, b=0),
        pandas_of(a=["s"], b=["s"], c=[10]),
        pandas_of(b=["other"], c=[10]).assign(a=0),
        pd.DataFrame({"a": [0], "b": [0], "c": [10]}),
    ],
)
def test_unplaced_lists_are_not_guessed(X):
    with pytest.raises(ValueError, match="2 category columns and does not say which"):
        reader_of(UNPLACED, X)


def test_a_list_is_not_moved_to_another_categorical_feature():
    schema = schema_of("ab", categorical=frozenset({0, 1}), unplaced_categories=[[10, 20]])

    assert_array_equal(read(schema, pandas_of(a=[20]).assign(b=3)), [[1, 3]])
    with pytest.raises(ValueError, match="does not say which"):
        reader_of(schema, pandas_of(b=[3]).assign(a=1))


def test_codes_need_no_placing():
    schema = schema_of("ab", categorical=frozenset({1}), unplaced_categories=[["s", "m"]])

    assert_array_equal(read(schema, pd.DataFrame({"a": [0.5], "b": [1]})), [[0.5, 1]])
