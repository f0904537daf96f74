"""A refit in plain CuPy: array indexing to find leaves, and ``bincount`` to sum them.

This is what one would write without kernels, and the baseline that the GPU path is timed against.
It covers numeric splits, one tree to a round, and squared error or binary logistic loss.
"""

import numpy as np

from transferboost_gpu.forest import Forest


def refit(
    forest: Forest,
    X,
    y,
    *,
    objective: str,
    learning_rate: float,
    reg_lambda: float,
    n_trees: int | None = None,
):
    """Return the intercept and the leaf values, in the order of ``forest.shape``, on the host.

    ``X`` and ``y`` are CuPy arrays, and ``objective`` is ``"squared"`` or ``"binary"``. With
    ``n_trees``, only that many of the first trees are refitted.
    """
    import cupy

    if objective not in ("squared", "binary"):
        raise ValueError(f"The baseline has no objective {objective!r}. Pass squared or binary.")
    if forest.categorical.any() or forest.zero_is_missing.any():
        raise ValueError("The baseline has no categorical splits, and only NaN is missing.")

    shape = forest.shape
    nodes = [cupy.asarray(array) for array in _all_nodes(forest)]
    X = X.astype(cupy.float32, copy=False) if forest.float32_rows else X
    y = y.astype(cupy.float64)
    mean = float(y.mean())
    intercept = mean if objective == "squared" else float(np.log(mean / (1 - mean)))
    margin = cupy.full(len(y), intercept)
    rows = cupy.arange(len(y))

    values = []
    for tree in range(shape.n_trees)[:n_trees]:
        first, end = shape.split_start[tree : tree + 2].tolist()
        first_leaf = shape.n_splits + int(shape.leaf_start[tree])
        root, depth = (first, int(shape.depth[end - 1]) + 1) if end > first else (first_leaf, 0)
        leaf = _descend(cupy, nodes, X, rows, root, depth) - first_leaf

        if objective == "squared":
            gradient, hessian = margin - y, None
        else:
            p = 1 / (1 + cupy.exp(-margin))
            gradient, hessian = p - y, p * (1 - p)
        G = cupy.bincount(leaf, weights=gradient, minlength=end - first + 1)
        H = cupy.bincount(leaf, weights=hessian, minlength=end - first + 1)
        value = -learning_rate * G / cupy.where(H > 0, H + reg_lambda, np.inf)
        margin += value[leaf]
        values.append(value)
    return intercept, cupy.concatenate(values).get()


def _all_nodes(forest: Forest):
    """Return feature, threshold, missing_left and children of all splits, then all leaves.

    A leaf is its own child, so every row can take the same number of steps.
    """
    shape = forest.shape
    leaves = np.arange(shape.leaf_start[-1]) + shape.n_splits
    arrays = forest.feature, forest.threshold, forest.missing_left
    children = np.concatenate([shape.child_nodes, np.stack([leaves, leaves], axis=1)])
    return *(np.pad(array, (0, len(leaves))) for array in arrays), children.astype(np.int32).ravel()


def _descend(cupy, nodes, X, rows, root, depth):
    feature, threshold, missing_left, children = nodes
    node = cupy.full(len(rows), root, dtype=cupy.int32)
    for _ in range(depth):
        value = X[rows, feature[node]]
        right = cupy.where(cupy.isnan(value), ~missing_left[node], value >= threshold[node])
        node = children[2 * node + right]
    return node
