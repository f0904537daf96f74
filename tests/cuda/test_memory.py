"""Device memory stays within its limit, and is given back however a call ends."""

import numpy as np
import pytest

import transferboost_gpu as tb
from tests import emulator
from transferboost_gpu.backends.cuda import open_device
from transferboost_gpu.backends.cuda.runtime import Runtime
from transferboost_gpu.backends.cuda.solver import CudaSolver
from transferboost_gpu.errors import DivergenceError, MemoryLimitError

from .refits import SETTINGS, margins, problem


@pytest.fixture
def held(cuda_device, monkeypatch):
    """Tells the bytes that the test's backends hold, in arrays or in their pools."""
    import cupy

    pools, make_pool = [], cupy.cuda.MemoryPool

    def noted_pool():
        pools.append(make_pool())
        return pools[-1]

    def held_bytes():
        assert pools
        return sum(pool.total_bytes() for pool in pools)

    monkeypatch.setattr(cupy.cuda, "MemoryPool", noted_pool)
    return held_bytes


def test_memory_is_given_back_after_a_refit(held):
    source, X, y = problem()

    result = tb.refit(source, X, y, eval_set=[(X, y)], device="cuda", **SETTINGS)

    assert held() == 0 and result.model


def test_nothing_is_left_in_cupys_own_pool(emulated):
    source, X, y = problem()

    tb.refit(source, X, y, device="cuda", **SETTINGS)

    assert emulated.peak_bytes > 0 and emulator.held_bytes() == 0


def test_memory_is_given_back_when_prepared_rows_die(held):
    source, X, y = problem()
    prepared = tb.prepare(source, X, device="cuda")
    tb.refit(source, prepared, y, **SETTINGS)
    assert held() > 0

    del prepared

    assert held() == 0


def test_memory_is_given_back_while_the_error_is_still_kept(held):
    source, X, y = problem("squared")

    with pytest.raises(DivergenceError) as kept:
        tb.refit(source, X, y, device="cuda", learning_rate=1e30, reg_lambda=1.0)

    assert held() == 0 and kept.tb


def test_memory_is_given_back_after_an_interrupt_between_batches(held):
    source, X, y = problem()

    def batches():
        yield X[:700]
        yield X[700:1400]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        tb.refit(source, batches(), y, device="cuda", **SETTINGS)

    assert held() == 0 and kept.tb


def test_memory_is_given_back_after_an_interrupt_in_a_round(held, monkeypatch):
    source, X, y = problem()
    solve = CudaSolver.__call__

    def interrupted(self, span):
        solve(self, span)
        if span.start == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(CudaSolver, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        tb.refit(source, X, y, device="cuda", **SETTINGS)

    assert held() == 0 and kept.tb


def test_the_pool_keeps_nothing_of_arrays_that_outlive_the_work(held):
    backend = open_device(None)
    with backend.activate():
        with backend.activate():
            kept, dropped = backend.xp.zeros(1 << 20), backend.xp.zeros(1 << 20)
        del dropped
    assert held() == kept.nbytes

    del kept

    assert held() == 0


def test_an_array_may_die_while_the_pool_is_being_emptied(emulated, monkeypatch):
    backend = open_device(None)
    with backend.activate():
        arrays = [backend.xp.zeros(100), backend.xp.zeros(100)]
    pool_type, inside = emulator.cupy.cuda.MemoryPool, []
    free_all_blocks = pool_type.free_all_blocks

    def collecting(pool):
        inside.append(len(inside) % 2)  # odd only if a call is under way
        free_all_blocks(pool)
        arrays.clear()
        inside.append(0)

    monkeypatch.setattr(pool_type, "free_all_blocks", collecting)
    arrays.pop()

    assert inside == [0] * 4 and emulator.held_bytes() == 0


def test_running_out_of_memory_is_a_memory_limit_error(cuda_device):
    backend = open_device(None)

    with pytest.raises(MemoryLimitError, match="ran out of memory"), backend.activate():
        backend.xp.empty(1 << 44, np.uint8)


def test_running_out_of_pinned_memory_is_a_memory_limit_error(emulated, monkeypatch):
    def refuse(size):
        raise emulator.cupy.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(emulator.cupy.cuda, "PinnedMemory", refuse)
    backend = open_device(None)

    with pytest.raises(MemoryLimitError, match="pin memory"), backend.activate():
        backend.park(backend.xp.zeros(100))


def test_a_large_upload_is_not_staged_in_pinned_memory(cuda_device, monkeypatch):
    backend, array = open_device(None), np.arange(2_100_000.0)
    monkeypatch.delattr(backend.xp, "asarray")

    with backend.activate():
        np.testing.assert_array_equal(backend.download(backend.upload(array)), array)


def test_streamed_codes_give_the_same_bits(cuda_device, monkeypatch):
    source, X, y = problem(n_rounds=12, n_rows=60_000, n_features=40)
    expected = margins(source, X[:1000], y, X, device=cuda_device)
    parked, park = [], Runtime.pinned_copy
    monkeypatch.setattr(Runtime, "pinned_copy", lambda *both: parked.append(1) or park(*both))

    found = margins(source, X[:1000], y, X, device=cuda_device, memory_limit=2_000_000)

    np.testing.assert_array_equal(found, expected)
    assert len(parked) > 1


def test_streamed_codes_stay_within_the_limit(emulated):
    source, X, y = problem(n_rounds=12, n_rows=60_000, n_features=40)

    tb.refit(source, X, y, device="cuda", memory_limit=2_000_000, **SETTINGS)

    assert emulated.launches["walk"] > 1 and emulated.peak_bytes <= 2_000_000


def test_leaf_numbers_that_stay_on_the_device_count_towards_the_limit(emulated):
    source, X, _ = problem(n_rounds=100, n_rows=20_000)
    rows = emulator.cupy.asarray(X)

    with pytest.raises(MemoryLimitError, match="need at least 8,"):
        tb.apply(source, rows, device="cuda", memory_limit=2_000_000)
    tb.apply(source, rows, device="cuda", memory_limit=9_500_000)

    assert emulated.peak_bytes - X.nbytes <= 9_500_000
