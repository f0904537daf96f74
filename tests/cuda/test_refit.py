"""Whole refits on CUDA: their results, and how they use launches, waits and streams."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transferboost_gpu as tb
from benchmarks import cupy_baseline
from tests import emulator
from transferboost_gpu.backends.cuda import LaunchShapes, open_device, using_shapes

from .refits import OBJECTIVES, SETTINGS, assert_agree, margins, problem


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_refit_from_device_rows_agrees_with_numpy(cuda, kind):
    import cupy

    source, X, y = problem(kind)

    found = margins(source, X, y, cupy.asarray(X), device=cuda)

    assert_agree(found, margins(source, X, y, X, device="numpy"))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8])
def test_device_rows_of_any_type_give_device_results(cuda_device, dtype):
    import cupy

    source, X, _ = problem()
    X = np.nan_to_num(3 * X).astype(dtype)
    rows = cupy.asarray(X)

    leaves, predicted = (call(source, rows, device=cuda_device) for call in (tb.apply, tb.predict))

    np.testing.assert_array_equal(leaves.get(), tb.apply(source, X, device="numpy"))
    assert_agree(predicted.get(), tb.predict(source, X, device="numpy"))


@pytest.mark.parametrize("size", [1e9, 1e30, 1e-30])
def test_targets_of_any_size_agree_with_numpy(cuda_device, size):
    source, X, y = problem("squared")
    y = size * (y + 3)

    found, expected = (
        tb.refit(source, X, y, eval_set=[(X, y)], device=device, **SETTINGS)
        for device in (cuda_device, "numpy")
    )

    np.testing.assert_allclose(found.predict(X), expected.predict(X), rtol=0, atol=1e-8 * size)
    np.testing.assert_allclose(*(own.report.held_out[0].loss for own in (found, expected)), 1e-8)


@pytest.mark.parametrize("size", [1e-9, 1e-60, 1e60])
def test_hessians_of_any_size_agree_with_numpy(cuda_device, size):
    source, X, y = problem("binary")
    options = {"sample_weight": np.full(len(y), 4 * size), "learning_rate": 0.3, "reg_lambda": size}

    found, expected = (
        tb.refit(source, X, y, device=device, **options).predict(X, raw=True)
        for device in (cuda_device, "numpy")
    )

    assert expected.std() > 0.3
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * expected.std())


def test_hessians_that_vanish_only_at_first_agree_with_numpy(cuda_device):
    source, X, y = problem("squared", n_rounds=12)
    start = np.full(len(y), -200.0)
    options = {"base_margin": start, "max_delta_step": 20, "learning_rate": 1, "reg_lambda": 0}
    options["objective"] = lambda xp, margin, y: (xp.exp(margin) - y, xp.exp(margin))

    found, expected = (
        tb.refit(source, X, np.abs(y) + 1, device=device, **options).predict(
            X, raw=True, base_margin=start
        )
        for device in (cuda_device, "numpy")
    )

    assert 0 < np.median(expected) < 2
    assert_agree(found, expected)


@pytest.mark.parametrize("kind", ["binary", "3"])
def test_every_run_and_launch_shape_gives_the_same_bits(cuda_device, kind):
    source, X, y = problem(kind)
    others = {"replica_bytes": 1, "alternate_direction": False, "trees_per_window": 2}

    def run(shapes):
        with using_shapes(shapes):
            return tb.refit(source, X, y, device=cuda_device, **SETTINGS).predict(X, raw=True)

    runs = map(run, [LaunchShapes(), LaunchShapes(), LaunchShapes(**others)])

    assert len({found.tobytes() for found in runs}) == 1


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


def test_the_host_waits_less_than_once_in_ten_rounds(emulated):
    def waits(n_rounds):
        source, X, y = problem("binary", n_rounds)
        emulated.reset_counters()
        tb.refit(source, X[:64], y[:64], device="cuda", **SETTINGS)
        return emulated.host_waits

    open_device(None)

    assert waits(10 + 192) - waits(10) < 192 / 10


def test_rows_made_on_the_users_own_stream_are_waited_for(cuda):
    import cupy

    source, X, y = problem()

    with cupy.cuda.Stream(non_blocking=True):
        rows = cupy.asarray(X / 2) * 2
        prepared = tb.prepare(source, rows, device=cuda)
        rows[...] = 0

    assert_agree(margins(source, X, y, prepared), margins(source, X, y, X, device="numpy"))


@pytest.mark.parametrize("place", ["host", "device"])
def test_batches_may_be_yielded_from_within_the_users_own_stream(cuda_device, place):
    import cupy

    source, X, y = problem()

    def batches():
        with cupy.cuda.Stream(non_blocking=True):
            for batch in np.array_split(X, 3):
                yield cupy.asarray(batch / 2) * 2 if place == "device" else batch

    found = margins(source, X, y, batches(), device=cuda_device)

    assert_agree(found, margins(source, X, y, X, device="numpy"))


def test_batches_yielded_with_another_gpu_selected_are_refused(emulated):
    emulated.n_devices = 2
    source, X, y = problem()

    def batches():
        with emulator.cupy.cuda.Device(1):
            yield X

    with pytest.raises(ValueError, match="Yield each batch outside"):
        margins(source, X, y, batches(), device="cuda:0")


def test_threads_refit_the_same_prepared_rows_at_once(cuda_device):
    source, X, y = problem()
    prepared = tb.prepare(source, X, device=cuda_device)
    targets = [y, 1 - y, y[::-1], y]

    def refit(target):
        return margins(source, X, target, prepared, device=cuda_device)

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(refit, targets))

    np.testing.assert_array_equal(together, [refit(target) for target in targets])


def test_threads_refit_different_models_at_once(cuda_device):
    def refit(kind):
        source, X, y = problem(kind)
        return margins(source, X, y, X, device=cuda_device)

    alone = [refit(kind) for kind in OBJECTIVES]

    with ThreadPoolExecutor(len(alone)) as threads:
        for found, expected in zip(threads.map(refit, OBJECTIVES), alone, strict=True):
            np.testing.assert_array_equal(found, expected)


def test_rows_on_another_gpu_are_fetched(emulated):
    emulated.n_devices = 2
    source, X, y = problem()

    found = margins(source, X, y, emulator.cupy.asarray(X), device="cuda:1")

    assert_agree(found, margins(source, X, y, X, device="numpy"))


def test_launch_shapes_reach_a_refit(emulated):
    source, X, y = problem(n_rounds=6)

    with using_shapes(LaunchShapes(trees_per_window=2)):
        tb.refit(source, X, y, device="cuda", **SETTINGS)

    assert emulated.launches["walk"] == 3
