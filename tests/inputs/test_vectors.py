from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from transferboost_gpu.inputs import to_host

FORMS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(pd.array(values)),
    "extension array": pd.array,
    "index": pd.Index,
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "pandas Arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([values[:2], values[2:]]),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
}
FRAMES = [pd.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes(), pl.DataFrame, pa.table]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("values", "kinds"),
    [([3, 1, 3], "i"), ([0.5, 1.5, 0.5], "f"), ([True, False, True], "b"), (["é", "a", "é"], "OU")],
)
def test_values_keep_their_type(form, values, kinds):
    array = to_host(FORMS[form](values), "y")

    assert type(array) is np.ndarray and array.dtype.kind in kinds
    assert array.tolist() == values


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", [True, "a"])
def test_a_null_is_refused_by_argument_and_row(form, value):
    with pytest.raises(ValueError, match=r"sample_weight has a missing value.* in row 1"):
        to_host(FORMS[form]([value, None, value, None]), "sample_weight")


@pytest.mark.parametrize(
    "values",
    [
        ["a", float("nan")],
        [1, None],
        pd.array([1, None]),
        pl.Series([1.0, None]),
        pl.DataFrame({"a": [1, 2, None], "b": [1, None, 3]}),
        pa.array(["a", None]).dictionary_encode(null_encoding="encode"),
        np.ma.masked_equal([[1, 2], [3, 0]], 0),
    ],
)
def test_other_spellings_of_null_are_refused(values):
    with pytest.raises(ValueError, match=r"y has a missing value.* in row 1"):
        to_host(values, "y")


@pytest.mark.parametrize("frame", FRAMES)
def test_frames_become_two_dimensional(frame):
    assert to_host(frame({"a": [1, 2], "b": [0.5, 1.5]}), "y").tolist() == [[1, 0.5], [2, 1.5]]
    assert to_host(frame({"a": ["x", "y"]}), "y").tolist() == [["x"], ["y"]]


@pytest.mark.parametrize(
    "form", [np.asarray, lambda a: pd.Series(a, copy=False), pl.Series, pa.array]
)
def test_plain_numbers_are_not_copied(form):
    values = np.arange(4, dtype=np.float32)

    assert np.shares_memory(to_host(form(values), "y"), values)


def test_polars_categories_and_decimals_give_their_values():
    assert to_host(pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"])), "y").tolist() == ["b", "a"]
    assert to_host(pl.Series([Decimal("0.5")]), "y").dtype == np.float64


@pytest.mark.parametrize("values", [["a", 1], iter([1, 2]), {"a": 1}])
def test_mixed_and_foreign_values_are_refused(values):
    with pytest.raises(TypeError, match="y holds"):
        to_host(values, "y")
