"""Whole refits on CUDA: their results, and how they use launches, waits, streams and memory."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transferboost_gpu as tb
from benchmarks import cupy_baseline
from tests import emulator
from transferboost_gpu.backends.cuda import LaunchShapes, open_device, using_shapes
from transferboost_gpu.errors import DivergenceError, MemoryLimitError

xgboost = pytest.importorskip("xgboost")

SETTINGS = {"learning_rate": 0.3, "reg_lambda": 1.0}
OBJECTIVES = {"squared": "reg:squarederror", "binary": "binary:logistic", "3": "multi:softprob"}


def problem(kind="binary", n_rounds=6, n_rows=1500, n_features=6):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    score = X[:, 0] * X[:, 1] + X.mean(axis=1) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = {"squared": score, "binary": score > 0, "3": np.digitize(score, [-1, 1])}[kind] * 1.0
    parameters = {"objective": OBJECTIVES[kind], "max_depth": 4, "nthread": 1}
    parameters |= {"num_class": 3} if kind == "3" else {}
    model = xgboost.train(parameters, xgboost.DMatrix(X[:1000], y[:1000]), n_rounds)
    return tb.load(model), X, y


def margins(source, X, y, rows, **options):
    result = tb.refit(source, rows, y, **SETTINGS, **options)
    return result.model.predict(xgboost.DMatrix(X), output_margin=True)


def assert_agree(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * expected.std())


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_refit_from_device_rows_agrees_with_numpy(cuda, kind):
    import cupy

    source, X, y = problem(kind)

    found = margins(source, X, y, cupy.asarray(X), device=cuda)

    assert_agree(found, margins(source, X, y, X, device="numpy"))


@pytest.mark.parametrize("kind", ["squared", "binary"])
def test_the_plain_cupy_baseline_agrees(cuda_device, kind):
    import cupy

    source, X, y = problem(kind)
    forest = source.forest

    intercept, values = cupy_baseline.refit(
        forest, cupy.asarray(X), cupy.asarray(y), objective=kind, **SETTINGS
    )

    found, starts = np.full(len(y), intercept), forest.shape.leaf_start
    for ids, first, end in zip(
        tb.apply(source, X, device="numpy").T, starts, starts[1:], strict=False
    ):
        found += (ids[:, None] == forest.leaf_id[first:end]) @ values[first:end]
    assert_agree(found, margins(source, X, y, X, device=cuda_device))


@pytest.mark.parametrize("kind", ["binary", "3"])
def test_a_round_is_three_launches_and_no_wait(emulated, kind):
    def counts(n_rounds):
        source, X, y = problem(kind, n_rounds)
        emulated.reset_counters()
        tb.refit(source, X, y, device="cuda", **SETTINGS)
        return emulated.launches, emulated.array_operations, emulated.host_waits

    open_device(None)
    (few, *others_of_few), (many, *others_of_many) = counts(10), counts(50)

    assert many - few == {"sum_by_leaf": 40, "finish_sums": 40, "solve": 40}
    assert many["walk"] == 1
    assert others_of_many == others_of_few


def test_rows_made_on_the_users_own_stream_are_waited_for(cuda):
    import cupy

    source, X, y = problem()

    with cupy.cuda.Stream(non_blocking=True):
        rows = cupy.asarray(X / 2) * 2
        prepared = tb.prepare(source, rows, device=cuda)
        rows[...] = 0

    assert_agree(margins(source, X, y, prepared), margins(source, X, y, X, device="numpy"))


def test_threads_refit_the_same_prepared_rows_at_once(cuda_device):
    source, X, y = problem()
    prepared = tb.prepare(source, X, device=cuda_device)
    targets = [y, 1 - y, y[::-1], y]

    def refit(target):
        return margins(source, X, target, prepared, device=cuda_device)

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(refit, targets))

    np.testing.assert_array_equal(together, [refit(target) for target in targets])


def test_rows_on_another_gpu_are_fetched(emulated):
    emulated.n_devices = 2
    source, X, y = problem()

    found = margins(source, X, y, emulator.cupy.asarray(X), device="cuda:1")

    assert_agree(found, margins(source, X, y, X, device="numpy"))


def test_streamed_codes_stay_within_the_limit_and_give_the_same_bits(emulated):
    source, X, y = problem(n_rounds=12, n_rows=60_000, n_features=40)
    expected = margins(source, X, y, X, device="cuda")
    emulated.reset_counters()

    found = margins(source, X, y, X, device="cuda", memory_limit=2_000_000)

    np.testing.assert_array_equal(found, expected)
    assert emulated.launches["walk"] > 1 and emulated.peak_bytes <= 2_000_000


def test_launch_shapes_reach_a_refit(emulated):
    source, X, y = problem(n_rounds=6)

    with using_shapes(LaunchShapes(trees_per_window=2)):
        tb.refit(source, X, y, device="cuda", **SETTINGS)

    assert emulated.launches["walk"] == 3


def test_memory_is_given_back_after_a_refit(emulated):
    source, X, y = problem()

    result = tb.refit(source, X, y, device="cuda", **SETTINGS)

    assert emulated.peak_bytes > 0 and emulator.held_bytes() == 0 and result.model


def test_memory_is_given_back_when_prepared_rows_die(emulated):
    source, X, _ = problem()
    prepared = tb.prepare(source, X, device="cuda")
    assert emulator.held_bytes() == emulated.live_bytes > 0

    del prepared

    assert emulator.held_bytes() == 0


def test_memory_is_given_back_after_an_error(emulated):
    source, X, y = problem("squared")

    with pytest.raises(DivergenceError):
        tb.refit(source, X, y, device="cuda", learning_rate=1e30, reg_lambda=1.0)

    gc.collect()
    assert emulator.held_bytes() == 0


def test_memory_is_given_back_after_an_interrupt(emulated):
    source, X, y = problem()

    def batches():
        yield X[:700]
        yield X[700:1400]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tb.refit(source, batches(), y, device="cuda", **SETTINGS)

    gc.collect()
    assert emulated.peak_bytes > 0 and emulator.held_bytes() == 0


def test_the_pool_keeps_nothing_of_arrays_that_outlive_the_work(cuda_device):
    backend = open_device(None)
    pool = backend._runtime._pool.blocks
    with backend.activate():
        with backend.activate():
            kept, dropped = backend.xp.zeros(1 << 20), backend.xp.zeros(1 << 20)
        del dropped
    assert pool.total_bytes() == kept.nbytes

    del kept

    assert pool.total_bytes() == 0


def test_running_out_of_memory_is_a_memory_limit_error(cuda_device):
    backend = open_device(None)

    with pytest.raises(MemoryLimitError, match="ran out of memory"), backend.activate():
        backend.xp.empty(1 << 44, np.uint8)
