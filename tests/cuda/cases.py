"""Random forests, rows and rounds, which run alike on any backend."""

import dataclasses
from types import SimpleNamespace

import numpy as np

from transferboost_gpu.arrays import starts_of
from transferboost_gpu.backends import choose_backend
from transferboost_gpu.backends.base import Formula, Targets, Trees, Window
from transferboost_gpu.backends.cuda import LaunchShapes, using_shapes
from transferboost_gpu.backends.numpy import NumpyBackend
from transferboost_gpu.binning import TILE
from transferboost_gpu.forest import Forest, Layout
from transferboost_gpu.shape import follow_links

REFERENCE = NumpyBackend()


def open_with(device, **shapes):
    with using_shapes(LaunchShapes(**shapes)):
        return choose_backend(device, None)


def random_shape(rng, leaves_per_tree):
    """Grow each tree by dividing a random leaf."""
    lefts = []
    for n_leaves in leaves_per_tree:
        left, open_nodes = np.full(2 * n_leaves - 1, -1), [0]
        for child in range(1, len(left), 2):
            left[open_nodes.pop(rng.integers(len(open_nodes)))] = child
            open_nodes += [child, child + 1]
        lefts.append(left)
    left = np.concatenate(lefts)
    return follow_links(starts_of([len(tree) for tree in lefts]), left, left + 1)[0]


def random_forest(rng, leaves_per_tree, n_features=5, thresholds=None, n_categories=0, **changes):
    """With ``n_categories``, feature 0 is categorical."""
    shape = random_shape(rng, leaves_per_tree)
    n_splits = shape.n_splits
    feature = rng.integers(n_features, size=n_splits, dtype=np.int32)
    categorical = (feature == 0) & (n_categories > 0)
    members = [np.flatnonzero(rng.random(n_categories * flag) < 0.5) for flag in categorical]
    thresholds = np.linspace(-2, 2, 33) if thresholds is None else thresholds
    forest = Forest(
        shape=shape,
        n_features=n_features,
        feature=feature,
        threshold=rng.choice(np.asarray(thresholds, np.float64), n_splits),
        missing_left=rng.random(n_splits) < 0.5,
        zero_is_missing=np.zeros(n_splits, bool),
        categorical=categorical,
        member_start=starts_of([len(codes) for codes in members]),
        members=np.concatenate([[], *members]).astype(np.int32),
        members_go_left=False,
        category_floor=0.0,
        float32_rows=False,
        leaf_id=np.arange(shape.leaf_start[-1], dtype=np.int32),
    )
    return dataclasses.replace(forest, **changes)


def random_rows(rng, n_rows, n_features=5, n_categories=0):
    rows = rng.normal(size=(n_rows, n_features))
    if n_categories:
        rows[:, 0] = rng.integers(-1, n_categories + 2, n_rows)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


def n_tiles(n_rows):
    return -(-n_rows // TILE)


def page_of(backend, binning, parts, n_rows, first_row=0):
    """Bin some parts into a page of ones, so that a stray write shows."""
    with backend.activate():
        shape = (n_tiles(first_row + n_rows), binning.n_planes, TILE)
        page = backend.upload(np.ones(shape, binning.dtype))
        bin_rows = backend.binner(binning)
        for part in parts:
            bin_rows(part, page, first_row)
        return backend.download(page)


def logistic(xp, margin, y):
    p = 1 / (1 + xp.exp(-margin))
    return p - y, xp.maximum(p * (1 - p), 1e-16)


def random_rounds(rng, leaves_per_tree, n_rows, outputs=(0,), weighted=False, softmax=False):
    """Rounds of ``len(outputs)`` trees, with random leaves, values, labels and margins."""
    shape = random_shape(rng, leaves_per_tree)
    n_outputs, n_trees = max(outputs) + 1, shape.n_trees
    round_start = np.arange(0, n_trees + 1, len(outputs))
    layout = Layout.of(shape, n_outputs, np.resize(outputs, n_trees), round_start)
    leaves = rng.integers(
        np.array(leaves_per_tree)[:, None], size=(n_trees, n_tiles(n_rows) * TILE)
    )
    label = (
        rng.integers(n_outputs, size=(1, n_rows)) if softmax else rng.random((n_outputs, n_rows))
    )
    return SimpleNamespace(
        shape=shape,
        layout=layout,
        leaves=leaves.astype(np.min_scalar_type(max(leaves_per_tree) - 1)),
        value=rng.normal(size=layout.n_leaves),
        margin=rng.normal(size=(n_outputs, n_rows)),
        label=label.astype(np.uint8 if softmax else np.float32),
        weight=rng.random(n_rows) if weighted else None,
        formula=Formula((lambda xp, p, y: (p - y, p * (1 - p))) if softmax else logistic, softmax),
    )


def trees_on(backend, case):
    layout = case.layout
    arrays = layout.source_tree, layout.output, layout.leaf_start, case.value.copy()
    return Trees(layout, *map(backend.upload, arrays))


def run_passes(backend, case, window=None):
    """Make each round's pass, and return the sums and the margins."""
    with backend.activate():
        upload = backend.upload
        window = window or Window(range(len(case.leaves)), upload(case.leaves))
        weight = None if case.weight is None else upload(case.weight)
        targets = Targets(upload(case.label), case.formula.softmax, weight)
        margin, sums = upload(case.margin.copy()), upload(np.full((3, case.layout.n_leaves), 7.0))
        sum_by_leaf = backend.summer(case.formula, trees_on(backend, case), targets, margin, sums)
        added, starts = range(0), case.layout.round_start.tolist()
        for summed in map(range, starts, starts[1:]):
            sum_by_leaf(window, added, summed)
            added = summed
        return backend.download(sums), backend.download(margin)
