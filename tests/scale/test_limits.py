"""Refits under a memory limit, beside other threads, and after an error."""

import contextlib
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transferboost_gpu as tb
from tests import emulator
from tests.scale import cases
from tests.scale.cases import assert_same_refit, booster, labels, numbers, runs
from transferboost_gpu.binning import TILE
from transferboost_gpu.shard import SummingShard

WIDE = {"n_rounds": 12, "n_columns": 40}


def least_memory(call):
    """Return the amount that a refusal asks for."""
    with pytest.raises(tb.MemoryLimitError, match="but 1 are free") as caught:
        call(memory_limit=1)
    return int(str(caught.value).split("at least ")[1].split()[0].replace(",", ""))


@contextlib.contextmanager
def host_memory():
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("spare_bytes_per_row", [0, 1, 4])
@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_the_smallest_windows_agree_with_one_piece(device, kind, spare_bytes_per_row):
    (X, score), (X_test, test_score) = numbers(1500), numbers(500, seed=2)
    y, options = labels(kind, score), {"eval_set": [(X_test, labels(kind, test_score))]}

    def refit(**limit):
        return tb.refit(booster(kind), X, y, device=device, **options, **limit)

    result = refit(memory_limit=least_memory(refit) + 2048 * spare_bytes_per_row)

    assert_same_refit(result, booster(kind), X, y, **options)


def test_a_window_of_one_tree_serves_quantiles_predictions_and_leaves(device):
    (X, y), model = numbers(1500), booster("squared")

    def tightly(function, *arguments, **options):
        def call(**limit):
            return function(model, X, *arguments, device=device, **options, **limit)

        return call(memory_limit=least_memory(call))

    assert_same_refit(tightly(tb.refit, y, objective="l1"), model, X, y, objective="l1")
    rows = cases.xgboost.DMatrix(X)
    np.testing.assert_allclose(tightly(tb.predict), model.predict(rows), atol=1e-5)
    np.testing.assert_array_equal(tightly(tb.apply), model.predict(rows, pred_leaf=True))


def test_what_cannot_fit_is_refused_before_a_batch_is_read(device):
    X, score = numbers()
    batches = iter(runs(X, [1000]))

    with pytest.raises(tb.MemoryLimitError, match=r"need at least [\d,]+ bytes, but 20,000 are"):
        tb.refit(booster(), batches, score > 0, device=device, memory_limit=20_000)

    assert len(list(batches)) == 2


@pytest.mark.parametrize("limit", [0, -1, "2GB", float("nan"), float("inf")])
def test_a_limit_must_be_a_number_of_bytes(limit):
    with pytest.raises(ValueError, match="Pass a number of bytes"):
        tb.refit(booster("squared"), *numbers(), device="numpy", memory_limit=limit)


@pytest.mark.parametrize("device", ["numpy", "numba"], indirect=True)
@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_host_memory_stays_near_the_limit(device, kind):
    X, score = numbers(1_000_000, 3)
    source, y = tb.load(booster(kind, 3, 3)), labels(kind, score).astype(np.uint8)

    def refit(**limit):
        return tb.refit(source, X, y, device=device, n_jobs=1, **limit)

    limit = least_memory(refit)
    tb.refit(source, X[:100], y[:100], device=device)
    with host_memory() as used:
        refit(memory_limit=limit)

        assert used()[1] <= 1.1 * limit


def test_a_small_card_streams_batches_of_its_own_accord(emulated):
    X, score = numbers(30_000, 40)
    emulated.capacity = 1_000_000

    result = tb.refit(booster(**WIDE), runs(X, [7000, 20_000]), score > 0, device="cuda")

    assert emulated.launches["walk"] > 10
    assert_same_refit(result, booster(**WIDE), X, score > 0)


def test_rows_of_unknown_number_leave_the_device_when_they_outgrow_it(emulated):
    X, score = numbers(30_000, 40)
    options = {"device": "cuda", "memory_limit": 1_100_000}

    rows = tb.prepare(booster(**WIDE), iter(runs(X, [7000, 20_000])), **options)

    assert emulated.live_bytes == 0
    result = tb.refit(booster(**WIDE), rows, score > 0, **options)
    assert emulated.peak_bytes <= options["memory_limit"]
    assert_same_refit(result, booster(**WIDE), X, score > 0)


def test_codes_that_were_prepared_on_the_device_count_against_the_limit(emulated):
    X, score = numbers(30_000, 40)
    rows = tb.prepare(booster(**WIDE), X, device="cuda")

    def refit(**limit):
        return tb.refit(booster(**WIDE), rows, score > 0, **limit)

    limit = least_memory(refit)
    refit(memory_limit=limit)

    assert emulated.peak_bytes <= limit


def test_a_few_prepared_rows_hold_little_memory(emulated):
    rows = tb.prepare(booster(), iter([numbers(100)[0]]), device="cuda")

    assert len(rows) == 100 and emulated.live_bytes == TILE * rows.binning.n_planes


@pytest.mark.parametrize("device", ["numpy", "numba", "emulator"], indirect=True)
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_memory_is_given_back_while_the_traceback_is_still_held(device, error, monkeypatch):
    X, y = numbers(20_000)
    source = tb.load(booster("squared"))
    tb.refit(source, X, y, device=device)  # loads all the compiled code

    def fail(shard, span):
        raise error

    monkeypatch.setattr(SummingShard, "leaves_of", fail)
    with host_memory() as used:
        with pytest.raises(error) as caught:
            tb.refit(source, X, y, device=device)

        assert caught.tb and (emulator.held_bytes() == 0 if device == "cuda" else used()[0] < 8e4)


def test_threads_refit_at_once_as_each_would_alone(device):
    X, score = numbers(2000)
    kinds = ["squared", "binary", "classes", "binary"]
    together = threading.Barrier(len(kinds), timeout=60)
    sources = {kind: tb.load(booster(kind)) for kind in kinds}

    def leaves(kind, wait=lambda: None):
        def batches():
            yield X[:900]
            wait()
            yield X[900:]

        result = tb.refit(sources[kind], batches(), labels(kind, score), device=device)
        return result.refit.ensemble.leaf_value

    with ThreadPoolExecutor(len(kinds)) as pool:
        found = list(pool.map(lambda kind: leaves(kind, together.wait), kinds))

    for kind, values in zip(kinds, found, strict=True):
        np.testing.assert_array_equal(values, leaves(kind))


def test_a_call_leaves_alone_the_memory_that_a_running_one_has_planned_for(emulated):
    X, score = numbers(30_000)
    source, y = tb.load(booster(n_rounds=12)), score > 0
    emulated.capacity = 1_000_000

    def batches():
        # The outer refit has yet to allocate its margins and leaf numbers.
        with ThreadPoolExecutor(1) as pool, pytest.raises(tb.MemoryLimitError, match="at least"):
            pool.submit(tb.refit, source, X, y, device="cuda").result()
        yield X

    assert_same_refit(tb.refit(source, batches(), y, device="cuda"), source, X, y)
    assert_same_refit(tb.refit(source, X, y, device="cuda"), source, X, y)
