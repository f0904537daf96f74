"""The binning kernels write the codes that the NumPy backend writes."""

import dataclasses

import numpy as np
import pytest

from transferboost_gpu.binning import plan_binning
from transferboost_gpu.inputs.blocks import Columns, SparseBlock

from .cases import REFERENCE, open_with, page_of, random_forest, random_rows

VIEWS = {
    "row-major": lambda xp, rows: rows,
    "column-major": lambda xp, rows: xp.ascontiguousarray(rows.T).T,
    "reversed": lambda xp, rows: rows[::-1, ::-1],
    "every other row": lambda xp, rows: rows[::2],
    "one row repeated": lambda xp, rows: xp.broadcast_to(rows[:1], rows.shape),
}

AWKWARD = [0.0, 1e-45, 1e-40, 1e-35, 1.1e-35, 5e-324, 0.1, 1.0, 999.0, 3.4e38, 1e300, np.inf]
AWKWARD += [-value for value in AWKWARD]


def assert_same_page(backend, binning, parts, n_rows, first_row=0):
    expected = page_of(REFERENCE, binning, parts, n_rows, first_row)
    np.testing.assert_array_equal(page_of(backend, binning, parts, n_rows, first_row), expected)


@pytest.mark.parametrize("place", ["host", "device"])
@pytest.mark.parametrize("view", VIEWS)
def test_rows_of_any_strides_are_binned(cuda, rng, view, place):
    import cupy

    xp = cupy if place == "device" else np
    binning = plan_binning(random_forest(rng, [40] * 4, n_features=37), np.nan)
    rows = VIEWS[view](xp, xp.asarray(random_rows(rng, 300, 37).astype(np.float32)))

    backend = open_with(cuda, chunk_bytes=12_000)

    assert_same_page(backend, binning, [Columns(rows, np.arange(37))], rows.shape[0], first_row=77)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing", [np.nan, 999.0, 0.0, -np.inf])
@pytest.mark.parametrize("float32_rows", [False, True])
def test_subnormals_zeros_and_infinities_get_their_codes(cuda, rng, dtype, missing, float32_rows):
    with np.errstate(over="ignore"):
        thresholds = np.array([*AWKWARD, np.nan], np.float32 if float32_rows else np.float64)
        values = np.array([*AWKWARD, np.nan, -np.nan], dtype)
        values = np.concatenate([values, *(np.nextafter(values, dtype(end)) for end in (-1, 1))])
    forest = random_forest(rng, [200], 2, thresholds, float32_rows=float32_rows)
    forest = dataclasses.replace(forest, zero_is_missing=forest.feature == 1)
    part = Columns(np.stack([values, values], axis=1), np.arange(2))

    assert_same_page(open_with(cuda), plan_binning(forest, missing), [part], len(values))


def test_columns_arrive_one_by_one_in_their_own_types(cuda, rng):
    binning = plan_binning(random_forest(rng, [60] * 3, n_categories=400), np.nan)
    rows = random_rows(rng, 300, n_categories=400)
    parts = [
        Columns(rows[:, [feature]].astype(dtype), np.array([feature]))
        for feature, dtype in zip([3, 0, 4, 1], "fdfd", strict=True)
    ]

    assert binning.dtype == np.uint16
    assert_same_page(open_with(cuda), binning, parts, 300, first_row=5)


def test_columns_that_no_split_uses_stay_on_the_host(emulated, rng):
    binning = plan_binning(random_forest(rng, [4], n_features=400), np.nan)
    rows = random_rows(rng, 500, 400)

    assert_same_page(open_with("cuda"), binning, [Columns(rows, np.arange(400))], 500)
    assert emulated.uploaded_bytes < rows.nbytes / 20


def test_large_chunks_are_copied_by_several_threads(cuda_device, rng):
    binning = plan_binning(random_forest(rng, [3], n_features=1), np.nan)
    rows = random_rows(rng, 600_000, 1)

    assert_same_page(open_with(cuda_device), binning, [Columns(rows, np.arange(1))], len(rows))


@pytest.mark.parametrize(("dtype", "absent"), [(np.float32, np.nan), (np.float64, 0.0)])
def test_sparse_rows_are_binned(cuda, rng, dtype, absent):
    sparse = pytest.importorskip("scipy.sparse")
    binning = plan_binning(random_forest(rng, [20] * 3, n_features=40, n_categories=9), np.nan)
    rows = random_rows(rng, 300, 40, n_categories=9).astype(dtype)
    rows[rng.random(rows.shape) < 0.6] = 0
    rows[100:290] = 0
    block = SparseBlock(300, sparse.csr_matrix(rows), absent)

    assert_same_page(open_with(cuda, chunk_bytes=1000), binning, [block], 300, first_row=250)
