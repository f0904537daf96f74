"""The renumbering of nodes and the ranking of thresholds, which both readers rely on."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest

import transferboost_gpu as tb
from transferboost_gpu.arrays import starts_of
from transferboost_gpu.binning import plan_binning
from transferboost_gpu.errors import ModelError
from transferboost_gpu.shape import follow_links


def random_links(random):
    """Return (left, right) of a tree whose nodes are shuffled among unreachable ones."""
    n_splits = random.choice([0, 1, 2, 9, 60])
    size = 2 * n_splits + 1 + random.integers(3)
    links = random.integers(-5, size + 5, (2, size))
    unused, leaves = list(random.permutation(np.arange(1, size))), [0]
    for _ in range(n_splits):
        node = leaves.pop(-1 if size % 3 == 0 else random.integers(len(leaves)))
        links[:, node] = children = unused.pop(), unused.pop()
        leaves += children
    links[0, leaves] = -1
    return links


def follow(trees):
    starts = starts_of([len(tree[0]) for tree in trees])
    return starts, *follow_links(starts, *np.concatenate(trees, axis=1).astype(np.int32))


@pytest.mark.parametrize("seed", range(20))
def test_nodes_are_numbered_as_a_plain_breadth_first_walk_numbers_them(seed):
    random = np.random.default_rng(seed)
    trees = [random_links(random) for _ in range(random.choice([1, 7, 300]))]

    starts, shape, split_node, leaf_node = follow(trees)

    for tree, (left, right) in enumerate(trees):
        queue, splits, leaves, link = [(0, 0, 0)], [], {}, {}
        for node, leaf, depth in queue:
            if left[node] == -1:
                leaves[leaf], link[node] = node, ~leaf
            else:
                link[node] = len(splits)
                splits.append((node, leaf, depth))
                queue += [(left[node], leaf, depth + 1), (right[node], len(splits), depth + 1)]
        own = slice(*shape.split_start[tree : tree + 2])
        found = split_node[own] - starts[tree], shape.divided[own], shape.depth[own]
        assert list(zip(*found, strict=True)) == splits
        assert shape.children[own].tolist() == [[link[left[n]], link[right[n]]] for n, *_ in splits]
        own_leaves = leaf_node[slice(*shape.leaf_start[tree : tree + 2])] - starts[tree]
        assert own_leaves.tolist() == [leaves[leaf] for leaf in range(len(splits) + 1)]


@pytest.mark.parametrize(
    ("left", "right", "reason"),
    [
        ([0], [0], "loop or meet"),
        ([1, -1], [1, -1], "loop or meet"),
        ([1, -1, 3, -1], [2, -1, 0, -1], "loop or meet"),
        ([*range(1, 200), -1], [*range(1, 200), -1], "loop or meet"),
        ([1, -1, -1], [3, -1, -1], "outside"),
        ([1, -2, -1], [2, 2, -1], "outside"),
        ([1, -1, -1], [-1, -1, -1], "outside"),
    ],
)
def test_a_damaged_tree_is_named(left, right, reason):
    sound = [[1, -1, -1], [2, -1, -1]]

    with pytest.raises(ModelError, match=f"Tree 1 .*{reason}"):
        follow([sound, [left, right], sound])


def test_edges_ascend_with_one_zero_and_any_nan_last():
    X = np.arange(200.0)[:, None]
    settings = {"num_leaves": 11, "min_data_in_leaf": 1, "verbose": -1}
    forest = tb.load(lightgbm.train(settings, lightgbm.Dataset(X, X[:, 0]), 1)).forest
    threshold = np.array([-np.nan, 2, -0.0, -1, np.inf, 0, -5e-324, np.nan, -np.inf, -3])

    binning = plan_binning(replace(forest, threshold=threshold), np.nan)

    np.testing.assert_equal(binning.edges, [-np.inf, -3, -1, -5e-324, 0, 2, np.inf, np.nan])
    assert binning.cut.tolist() == [7, 5, 4, 2, 6, 4, 3, 7, 0, 1]
