"""What the leaf sums of a refit say about its rows and about how far it moved."""

from dataclasses import dataclass

import numpy as np

from ..source import Refit, Source
from .settings import column_name

THIN = 10
"""A leaf is thin if some rows reach it, but fewer than this."""


@dataclass(frozen=True)
class Coverage:
    """The number of leaves, and the shares that no row and that only 1 to 9 rows reach."""

    count: int
    empty: float
    thin: float


def measure_coverage(refit: Refit) -> Coverage:
    n_rows = refit.sums[2]
    empty = float(np.mean(n_rows == 0))
    return Coverage(len(n_rows), empty, float(np.mean((n_rows > 0) & (n_rows < THIN))))


def moved_columns(source: Source, refit: Refit, shares_scale: bool) -> dict[str, float]:
    """Return each column's share of the change in the trees, largest first.

    Over the rows, the variance of a tree's new minus old output is a sum of one term per split:
    the squared change in the gap between the means of its sides, times ``n_left * n_right / n``.
    Old leaves of another scale are first stretched to the size of the new.
    """
    forest, layout = source.forest, refit.ensemble.layout
    old, new, count = source.leaves_behind(layout), refit.ensemble.leaf_value, refit.sums[2]
    if not shares_scale and (size := count @ old**2):
        old = old * np.sqrt(count @ new**2 / size)
    shape = forest.shape.take(layout.source_tree)
    total, count = shape.sum_upward(np.stack([count * (new - old), count]))
    mean, (left, right) = total / np.maximum(count, 1), shape.child_nodes.T
    weight = count[left] * count[right] / np.maximum(count[: shape.n_splits], 1)
    feature = forest.feature[layout.source_splits(forest.shape)]
    moved = np.bincount(feature, weight * (mean[right] - mean[left]) ** 2, forest.n_features)
    order = np.argsort(-moved, kind="stable")[: np.count_nonzero(moved)]
    shares = moved[order] / moved.sum()
    return {column_name(refit.schema, f): s for f, s in zip(order, shares.tolist(), strict=True)}
