"""Every kernel reaches more than 2**32 bytes from the start of an array.

The arrays are huge, but only a few rows of each are touched.
"""

import numpy as np
import pytest

from tests import emulator
from transferboost_gpu.backends.base import Window
from transferboost_gpu.backends.cuda import open_device
from transferboost_gpu.binning import TILE, plan_binning
from transferboost_gpu.inputs.blocks import Columns, SparseBlock

from .cases import (
    REFERENCE,
    page_of,
    random_forest,
    random_rounds,
    random_rows,
    run_passes,
    trees_on,
)

FAR = 2**32 + TILE
NEEDED_BYTES = FAR + 2**28


@pytest.fixture
def backend(cuda_device):
    emulator.machine.capacity = 2 * NEEDED_BYTES
    backend = open_device(None)
    if backend.free_memory() < NEEDED_BYTES:
        pytest.skip(f"the GPU has less than {NEEDED_BYTES:,} bytes free")
    with backend.activate():
        yield backend


def spread_window(backend, leaves):
    """Copy leaves to the first rows of a window whose last tree begins beyond 2**32."""
    stride = (FAR // (len(leaves) - 1) // TILE + 1) * TILE
    window = Window(range(len(leaves)), backend.xp.empty((len(leaves), stride), np.uint8))
    for tree, own in enumerate(leaves):
        window.leaves[tree, : len(own)].set(own)
    return window


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_rows_are_binned_far_into_a_page(backend, rng, layout):
    forest = random_forest(rng, [9], 1, missing_left=np.zeros(8, bool))
    binning, rows = plan_binning(forest, np.nan), random_rows(rng, TILE, 1)
    part = Columns(rows, np.arange(1))
    if layout == "sparse":
        part = SparseBlock(TILE, pytest.importorskip("scipy.sparse").csr_matrix(rows), 0.0)
    page = backend.xp.empty((FAR // TILE + 1, 1, TILE), np.uint8)

    backend.binner(binning)(part, page, FAR)

    np.testing.assert_array_equal(page[-1:].get(), page_of(REFERENCE, binning, [part], TILE))


def test_rows_that_lie_far_apart_are_binned(backend, rng):
    binning, rows = plan_binning(random_forest(rng, [30], 2), np.nan), random_rows(rng, 300, 2)
    step = FAR // 8 // 299 + 1
    spread = backend.xp.empty((300, step))[:, :2]
    for row, values in enumerate(rows):
        spread[row].set(values)

    found = page_of(backend, binning, [Columns(spread, np.arange(2))], 300)

    expected = page_of(REFERENCE, binning, [Columns(rows, np.arange(2))], 300)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("n_trees", [1, 64])
def test_leaves_are_written_far_into_a_window(backend, rng, n_trees):
    binning = plan_binning(random_forest(rng, [9] * n_trees), np.nan)
    page = page_of(REFERENCE, binning, [Columns(random_rows(rng, TILE), np.arange(5))], TILE)
    expected = Window(range(n_trees), np.empty((n_trees, TILE), np.uint8))
    REFERENCE.walker(binning)(page, expected, 0)
    first_row = (FAR // max(n_trees - 1, 1) // TILE + 1) * TILE
    window = Window(range(n_trees), backend.xp.empty((n_trees, first_row + TILE), np.uint8))

    backend.walker(binning)(backend.upload(page), window, first_row)

    found = [window.leaves[tree, first_row:].get() for tree in range(n_trees)]
    np.testing.assert_array_equal(found, expected.leaves)


@pytest.mark.parametrize("outputs", [(0,), (0, 1)])
def test_rounds_read_leaves_far_into_a_window(backend, rng, outputs):
    case = random_rounds(rng, [5] * 64, 30, outputs)

    sums, margin = run_passes(backend, case, spread_window(backend, case.leaves))

    expected_sums, expected_margin = run_passes(REFERENCE, case)
    np.testing.assert_array_equal(margin, expected_margin)
    np.testing.assert_allclose(sums, expected_sums, rtol=0, atol=1e-8)


def test_leaves_far_into_a_window_are_added_and_named(backend, rng):
    case = random_rounds(rng, [5] * 64, 30)
    window, trees = spread_window(backend, case.leaves), trees_on(backend, case)
    margin, names = backend.xp.zeros((1, 30)), backend.xp.empty((64, 30), np.int32)
    leaf_id = backend.upload(np.arange(5 * 64, dtype=np.int32))

    backend.add_leaves(trees, window, range(63, 64), margin)
    backend.name_leaves(window, leaf_id, trees.leaf_start, names)

    expected = 5 * np.arange(64)[:, None] + case.leaves[:, :30]
    np.testing.assert_array_equal(names.get(), expected)
    np.testing.assert_array_equal(margin.get()[0], case.value[expected[63]])
