"""The Numba backend's own short cuts, against the plain definitions."""

import math
import threading

import lightgbm
import numpy as np
import pytest
import xgboost

import transferboost_gpu as tb

numba = pytest.importorskip("numba")

from transferboost_gpu.backends.numba import NumbaBackend, maths, walking  # noqa: E402
from transferboost_gpu.backends.numba.threads import Threads  # noqa: E402
from transferboost_gpu.backends.numpy import NumpyBackend  # noqa: E402


def rows(n_rows, n_categories, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    X[:, 4:] = random.integers(n_categories, size=(n_rows, 2))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 4] * 7) + 0.2 * X[:, 2] + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.parametrize("most_swept", [walking.MOST_SWEPT, 110, 0])
@pytest.mark.parametrize("n_categories", [3, 40, 700])
def test_swept_descended_and_mixed_windows_find_the_librarys_leaves(
    monkeypatch, most_swept, n_categories
):
    X, y = rows(4000, n_categories, seed=0)
    settings = {"num_leaves": 90, "min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1}
    data = lightgbm.Dataset(X, y, categorical_feature=[4, 5])
    model = lightgbm.train({**settings, "verbose": -1}, data, 8)
    monkeypatch.setattr(walking, "MOST_SWEPT", most_swept)
    new, _ = rows(3 * 256 + 5, n_categories + 3, seed=1)

    assert np.array_equal(tb.apply(model, new, device="numba"), model.predict(new, pred_leaf=True))


@pytest.mark.parametrize("n_leaves", [2, 255, 256, 257, 1025, 5001, 5002])
def test_every_size_of_tree_numbers_its_leaves_as_the_library_does(n_leaves):
    X, y = rows(14_000, 5, seed=2)
    settings = {"max_leaves": n_leaves, "max_depth": 0, "grow_policy": "lossguide", "lambda": 0}
    data = xgboost.DMatrix(X, y)
    model = xgboost.train(settings, data, 2)

    assert tb.load(model).forest.shape.most_leaves == n_leaves
    assert np.array_equal(tb.apply(model, X, device="numba"), model.predict(data, pred_leaf=True))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.append(np.linspace(-708, 708, 5001), [0.0, 1e-20, -1e-9])),
        ("log", np.append(np.geomspace(5e-324, 1e308, 5001), [1.0, 1 + 1e-12, 1 - 1e-12])),
        ("log1p", np.append(np.geomspace(1e-300, 1e300, 5001), -np.geomspace(1e-30, 0.999, 99))),
    ],
)
def test_exp_and_log_match_the_c_librarys(name, values):
    function = getattr(maths, name)
    compiled = numba.njit(lambda x: function(x))

    np.testing.assert_allclose([compiled(x) for x in values], getattr(np, name)(values), rtol=2e-15)
    with np.errstate(all="ignore"):
        for x in (math.inf, -math.inf, math.nan, -1e3, 0.0):
            np.testing.assert_equal(compiled(x), getattr(np, name)(x))


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("weighted", [False, True])
def test_selected_quantiles_equal_sorted_ones(alpha, weighted):
    random = np.random.default_rng(3)
    leaf = (random.random(60_000) ** 6 * 200).astype(np.uint8)
    residual = np.round(random.standard_cauchy(len(leaf)), 2)
    weight = random.integers(4, size=len(leaf)).astype(float) if weighted else None
    totals = np.stack([np.bincount(leaf, weight, 210), np.bincount(leaf, None, 210)]).astype(float)
    backend = NumbaBackend(3)

    with backend.activate():
        selected = backend.leaf_quantiles(leaf, residual, weight, totals, alpha)

    expected = NumpyBackend().leaf_quantiles(leaf, residual, weight, totals, alpha)
    assert np.array_equal(selected, expected)


def test_threads_cover_every_unit_once_and_end_with_the_call():
    before, threads, seen = threading.active_count(), Threads(3), []

    threads.run(lambda first, end: seen.extend(range(first, end)), 100, 2e9)
    threads.close()

    assert sorted(seen) == list(range(100))
    assert threading.active_count() == before
