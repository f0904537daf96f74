"""The walk finds the leaves that the NumPy backend finds, wherever it keeps codes and nodes."""

import numpy as np
import pytest

from transferboost_gpu.backends.base import Window
from transferboost_gpu.backends.cuda.nodes import COMPACT, pack_nodes
from transferboost_gpu.binning import TILE, plan_binning
from transferboost_gpu.inputs.blocks import Columns

from .cases import REFERENCE, n_tiles, open_with, page_of, random_forest, random_rows

PATHS = {
    "shared": {},
    "many stages": {"walk_stage_bytes": 600, "walk_blocks_per_processor": 1},
    "global codes": {"shared_codes": False},
    "global nodes": {"shared_nodes": False},
    "global, wide nodes": {"shared_codes": False, "shared_nodes": False, "compact_nodes": False},
}


def leaves_of(backend, binning, page, trees, parked=False):
    """Walk a page into the middle of a window."""
    with backend.activate():
        shape = (len(trees) + 1, (len(page) + 2) * TILE)
        window = Window(trees, backend.upload(np.full(shape, 9, binning.leaf_dtype)))
        page = backend.upload(page)
        backend.walker(binning)(backend.park(page) if parked else page, window, TILE)
        return backend.download(window.leaves)


def assert_same_leaves(backend, forest, rows, trees=None, parked=False):
    binning = plan_binning(forest, np.nan)
    page = page_of(REFERENCE, binning, [Columns(rows, np.arange(rows.shape[1]))], len(rows))
    trees = trees or range(forest.shape.n_trees)
    expected = leaves_of(REFERENCE, binning, page, trees)
    np.testing.assert_array_equal(leaves_of(backend, binning, page, trees, parked), expected)
    return binning


@pytest.mark.parametrize("n_categories", [0, 70])
@pytest.mark.parametrize("path", PATHS)
def test_every_path_finds_the_same_leaves(cuda, rng, path, n_categories):
    forest = random_forest(rng, [5, 1, 2, 30, 1, 17, 31, 8, 3, 9], n_categories=n_categories)
    rows = random_rows(rng, 1100, n_categories=n_categories)

    assert_same_leaves(open_with(cuda, **PATHS[path]), forest, rows, range(1, 9))


@pytest.mark.parametrize("n_features", [90, 160, 1500])
def test_wide_rows_take_fewer_tiles_to_a_block(cuda, rng, n_features):
    forest = random_forest(rng, [200] * 14, n_features, missing_left=np.zeros(199 * 14, bool))

    assert_same_leaves(open_with(cuda), forest, random_rows(rng, 600, n_features))


@pytest.mark.parametrize(("n_leaves", "is_compact"), [(256, True), (4096, True), (4097, False)])
def test_the_largest_trees_of_each_type_are_walked(cuda_device, rng, n_leaves, is_compact):
    forest = random_forest(rng, [n_leaves, 3], n_features=30)

    binning = assert_same_leaves(open_with(cuda_device), forest, random_rows(rng, 3000, 30))

    assert (pack_nodes(binning, compact=True).format == COMPACT) == is_compact


@pytest.mark.parametrize(("n_categories", "dtype"), [(600, np.uint16), (70_000, np.uint32)])
def test_codes_wider_than_a_byte_are_walked(cuda, rng, n_categories, dtype):
    forest = random_forest(rng, [12, 12], n_features=2, n_categories=n_categories)
    rows = random_rows(rng, 500, 2, n_categories)

    assert assert_same_leaves(open_with(cuda), forest, rows).dtype == dtype


def test_a_forest_with_no_splits_is_walked(cuda, rng):
    assert_same_leaves(open_with(cuda), random_forest(rng, [1, 1]), random_rows(rng, 10))


def test_a_parked_page_streams_in_chunks(cuda, rng):
    backend = open_with(cuda, chunk_bytes=8000)

    assert_same_leaves(backend, random_forest(rng, [9] * 3), random_rows(rng, 4000), parked=True)


@pytest.mark.parametrize("place", ["host", "device"])
def test_leaves_are_given_the_librarys_numbers(cuda, rng, place):
    leaf_start, leaf_id = np.arange(0, 50, 7), rng.permutation(49).astype(np.int32)
    leaves = rng.integers(7, size=(6, n_tiles(1030) * TILE), dtype=np.uint8)
    backend = open_with(cuda)

    with backend.activate():
        names = (backend.xp if place == "device" else np).empty((5, 1030), np.int32)
        window = Window(range(2, 7), backend.upload(leaves))
        backend.name_leaves(window, backend.upload(leaf_id), backend.upload(leaf_start), names)

    expected = leaf_id[leaf_start[2:7, None] + leaves[:5, :1030]]
    np.testing.assert_array_equal(backend.download(names), expected)
