"""The Numba backend's own short cuts, against the plain definitions."""

import math
import sys
import threading
from dataclasses import replace
from unittest import mock

import lightgbm
import numpy as np
import pytest
import xgboost

import transferboost_gpu as tb
from transferboost_gpu.binning import plan_binning

numba = pytest.importorskip("numba")

from transferboost_gpu.backends.numba import NumbaBackend, maths, selecting, sharing, walking  # noqa: E402
from transferboost_gpu.backends.numba.lanes import pointer  # noqa: E402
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


def spread_of(kind, random, n_rows):
    if kind == "ties":
        return np.round(random.standard_cauchy(n_rows), 1)
    if kind == "mostly zero":
        return random.poisson(0.15, n_rows)
    if kind == "sorted":
        return np.linspace(-1, 1, n_rows)
    return random.normal(size=n_rows)


def weights_of(kind, random, n_rows):
    if kind == "none":
        return None
    if kind == "small integers":
        return random.integers(4, size=n_rows).astype(float)
    return np.exp(4 * random.normal(size=n_rows)) * (random.random(n_rows) < 0.3)


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.5, 0.9])
@pytest.mark.parametrize("weights", ["none", "small integers", "a few heavy"])
@pytest.mark.parametrize("spread", ["normal", "ties", "mostly zero", "sorted"])
@pytest.mark.parametrize("sampling", ["none", "sound", "mostly wrong"])
def test_selected_quantiles_equal_sorted_ones(alpha, weights, spread, sampling, monkeypatch):
    monkeypatch.setattr(selecting, "LEAST_SAMPLED", 10**6 if sampling == "none" else 1)
    if sampling == "mostly wrong":
        monkeypatch.setattr(selecting, "_STANDARD_ERRORS", 0.0)
    random = np.random.default_rng(3)
    leaf = (random.random(40_000) ** 6 * 200).astype(np.uint8)
    label, weight = spread_of(spread, random, len(leaf)), weights_of(weights, random, len(leaf))
    totals = np.stack([np.bincount(leaf, weight, 210), np.bincount(leaf, None, 210)]).astype(float)
    arguments = (leaf, label.astype(np.float32), leaf / 4, weight, totals, alpha)
    backend = NumbaBackend(3)

    with backend.activate():
        selected = backend.leaf_quantiles(*arguments)

    assert np.array_equal(selected, NumpyBackend().leaf_quantiles(*arguments))


def test_any_number_of_jobs_gives_the_same_quantile_leaves():
    X, y = rows(60_000, 5, seed=4)
    model = lightgbm.train({"objective": "l1", "verbose": -1}, lightgbm.Dataset(X, y), 3)

    one, *others = (
        tb.refit(model, X, y.round(), device="numba", n_jobs=n_jobs).refit.ensemble.leaf_value
        for n_jobs in (1, 3, sys.maxsize)
    )

    assert one.any() and all(np.array_equal(one, other) for other in others)


def shared(function):
    """The disk cache would not notice a change to a loop in this file."""
    with mock.patch.object(sharing, "kernel", numba.njit(nogil=True)):
        return sharing.shared(function)


@pytest.fixture(scope="module")
def counting():
    @shared
    def count_visits(first, end, visits, n_bytes):
        for unit in range(first, end):
            visits[unit] += len(np.empty(n_bytes if unit == len(visits) - 1 else 1, np.uint8))

    return count_visits


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_threads_cover_every_unit_once_and_end_with_the_call(counting, n_threads):
    before, threads = threading.active_count(), Threads(n_threads)
    random = np.random.default_rng(n_threads)

    for n_units, cost in zip(
        random.integers(90, size=3000), random.uniform(3, 10, 3000), strict=True
    ):
        visits = np.zeros(n_units, np.int64)
        threads.run(counting, int(n_units), 10**cost, visits, 1)
        assert (visits == 1).all()
    threads.close()

    assert threading.active_count() == before


def test_a_part_that_fails_raises_in_the_caller_and_leaves_the_threads_usable(counting):
    threads, visits = Threads(3), np.zeros(30, np.int64)

    with pytest.raises(MemoryError):
        threads.run(counting, 30, 1e6, visits, 2**60)
    visits[:] = 0
    threads.run(counting, 30, 1e6, visits, 1)
    threads.close()

    assert (visits == 1).all()


def test_a_helper_takes_a_part_of_a_posted_loop():
    """With the caller held inside its own part, only a helper can do the other."""

    @shared
    def wait_for_the_other(first, end, arrived):
        sharing._swap(pointer(arrived), first, 1)
        for _ in range(2 * 10**10):
            if sharing._read(pointer(arrived), 1 - first):
                arrived[2 + first] = 1
                break

    threads, arrived = Threads(2), np.zeros(4, np.int64)
    threads.run(wait_for_the_other, 2, 0, np.ones(4, np.int64))  # compiles it
    board = threads._board

    def help_until_done():
        while not arrived[1]:
            sharing.serve(board, 1)

    helper = threading.Thread(target=help_until_done)
    helper.start()
    wait_for_the_other(board, 0, 2, 2, 2, (arrived,))
    helper.join()

    assert arrived.all()


@pytest.mark.parametrize(("n_thresholds", "twins"), [(1, True), (255, True), (256, False)])
@pytest.mark.parametrize("missing", [np.nan, 7.0])
def test_a_column_that_sends_missing_values_both_ways_finds_the_same_leaves(
    n_thresholds, twins, missing
):
    X = np.arange(-2.0, 600)[:, None]
    settings = {"num_leaves": 301, "min_data_in_leaf": 1, "max_bin": 1000, "min_data_in_bin": 1}
    source = tb.load(lightgbm.train({**settings, "verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 1))
    order = np.random.default_rng(0).permutation(300)
    source.forest = replace(
        source.forest, threshold=np.floor(order * n_thresholds / 300), missing_left=order % 2 == 0
    )
    X[::50] = np.nan

    binning = plan_binning(source.forest, missing)
    found = [tb.apply(source, X, missing=missing, device=device) for device in ("numba", "numpy")]

    assert binning.n_planes == 2 and (np.diff(binning.edge_start) == n_thresholds).all() == twins
    assert (
        found[0][:, 0].tolist()
        == found[1][:, 0].tolist()
        == [walk(source.forest, x, missing) for x in X[:, 0]]
    )


def walk(forest, value, missing):
    node = 0
    while node >= 0:
        is_missing = np.isnan(value) or value == missing
        right = not forest.missing_left[node] if is_missing else value >= forest.threshold[node]
        node = forest.shape.children[node, int(right)]
    return forest.leaf_id[~node]
