"""Rows of every kind reach the leaves that the libraries themselves find."""

import functools

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_array_equal
from scipy import sparse

import transferboost_gpu as tb
from transferboost_gpu.inputs import blocks

from .reading import LIBRARIES, OnlyCudaInterface, OnlyDLPack

N_ROWS = 300
CITIES = ["Zürich", "東京", "Oslo", "Lima", "Åre", "Bern"]
LISTS = {"home town": CITIES, "zip": [70, 10, 0, 40, 2], "size": ["s", "m", "l", "xl"]}

pytestmark = pytest.mark.parametrize("library", LIBRARIES)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(blocks, "RUN_BYTES", 4_000)


def train(library, X, missing=np.nan):
    y = np.random.default_rng(0).normal(size=N_ROWS)
    if library == "xgboost":
        rows = xgboost.DMatrix(X, y, missing=missing, enable_categorical=True)
        return xgboost.train({"max_depth": 5, "nthread": 1}, rows, 6)
    settings = {"min_data_in_leaf": 2, "min_data_in_bin": 1, "min_data_per_group": 2}
    settings |= {"cat_smooth": 1, "verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(X, y), 6)


def leaves(model, X, missing=np.nan):
    if isinstance(model, xgboost.Booster):
        X = xgboost.DMatrix(X, missing=missing, enable_categorical=True)
    return model.predict(X, pred_leaf=True)


def numbers(seed):
    """Small numbers with many zeros, and integers too large for float32 to tell apart."""
    random = np.random.default_rng(seed)
    small = random.integers(-3, 9, (N_ROWS, 3)) * (random.random((N_ROWS, 3)) < 0.6)
    return np.column_stack([small, 2**25 + random.integers(40, size=N_ROWS)]).astype(float)


def people(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.normal(size=N_ROWS), "visits": numbers(seed)[:, 3].astype(int)})
    for name, values in LISTS.items():
        codes = random.integers(-1, len(values), N_ROWS)
        X[name] = pd.Categorical.from_codes(codes, values, ordered=name == "size")
    return X


@functools.cache
def numeric_model(library):
    return train(library, numbers(1))


@functools.cache
def people_model(library):
    return train(library, people(1))


def lists_for(library):
    """XGBoost stores these lists faithfully only from version 3.4."""
    version = tuple(map(int, xgboost.__version__.split(".")[:2]))
    return LISTS if library == "xgboost" and version < (3, 4) else None


ARRAYS = {
    "float32": lambda X: X.astype("f4"),
    "float64 by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "int64": lambda X: X.astype("i8"),
    "bool": lambda X: X > 0,
    "float16": lambda X: X.clip(max=99).astype("f2"),
    "objects": lambda X: X.astype(object),
    "lists of floats": lambda X: X.tolist(),
    "lists of integers": lambda X: X.astype(int).tolist(),
    "pandas int32": lambda X: pd.DataFrame(X.astype("i4")),
    "pandas nullable": lambda X: pd.DataFrame(X).mask(X == 2).astype("Int64"),
    "csr": sparse.csr_matrix,
    "csc": lambda X: sparse.csc_matrix(X.astype("f4")),
    "coo": sparse.coo_matrix,
}


@pytest.mark.filterwarnings("ignore:Converting data to scipy sparse")
@pytest.mark.parametrize("form", ARRAYS)
def test_numbers_of_every_form(library, form, device):
    model, X = numeric_model(library), ARRAYS[form](numbers(2))

    assert_array_equal(tb.apply(model, X, device=device), leaves(model, X))


def shuffled_lists(X):
    return X.assign(**{name: X[name].cat.reorder_categories(LISTS[name][::-1]) for name in LISTS})


def arrow_batches(X):
    for start in range(0, N_ROWS, 70):
        part = X.iloc[start : start + 70]
        yield pa.table(part.assign(**{n: part[n].cat.remove_unused_categories() for n in LISTS}))


FRAMES = {
    "as trained": lambda X: X,
    "reordered with extras": lambda X: X[X.columns[::-1]].assign(note="text"),
    "reordered lists": shuffled_lists,
    "text": lambda X: X.astype({"home town": object, "size": "string"}),
    "arrow": lambda X: pa.table(shuffled_lists(X)),
    "arrow batches": arrow_batches,
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_with_categories(library, form, device):
    model, X = people_model(library), people(2)

    found = tb.apply(model, FRAMES[form](X), categories=lists_for(library), device=device)

    assert_array_equal(found, leaves(model, X))


def test_polars_frames_with_categories(library, device):
    model, X = people_model(library), people(2)
    frame = pl.from_pandas(X.astype({"zip": "Int64"}))
    frame = frame.cast({"size": pl.Enum(LISTS["size"][::-1])})

    found = tb.apply(model, frame, categories=LISTS, device=device)

    assert_array_equal(found, leaves(model, X))


def test_unseen_categories_go_where_missing_ones_do(library, device):
    model, X = people_model(library), people(2)
    new = X.assign(**{"home town": X["home town"].cat.add_categories("Paris").fillna("Paris")})

    found = tb.apply(model, new, categories=lists_for(library), device=device)

    assert_array_equal(found, leaves(model, X))


@pytest.mark.parametrize("missing", [0, 2])
def test_a_sentinel_takes_category_codes_only_where_the_library_does(library, missing, device):
    model, X = train(library, people(1), missing), people(2)

    found = tb.apply(model, X, missing=missing, categories=lists_for(library), device=device)

    assert_array_equal(found, leaves(model, X, missing))


@pytest.mark.parametrize(
    "wrap", [lambda X: X, OnlyDLPack, OnlyCudaInterface, lambda X: [X[:100], X[100:]]]
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_arrays_on_the_gpu(library, wrap, dtype, cuda_device):
    import cupy

    model, X = numeric_model(library), numbers(2).astype(dtype)

    found = tb.apply(model, wrap(cupy.asarray(X)), device=cuda_device)

    assert_array_equal(cupy.asnumpy(found), leaves(model, X))
