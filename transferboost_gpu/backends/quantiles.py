"""Weighted quantiles of the residuals in each leaf, as array code for any device."""

from typing import Any

from ..arrays import Array

TIE = 1e-10
"""A share of weight this close to the quantile's level counts as equal to it."""

_UNIT = 2.0**62


def leaf_quantiles(
    xp: Any, leaf: Array, residual: Array, weight: Array | None, totals: Array, alpha: float
) -> Array:
    """Return, for each leaf, the value that minimises the pinball loss of its residuals.

    Where a whole interval does, as for the median of an even number, this is its middle. A leaf
    with no weight gives 0. ``totals`` is (2, n_leaves): each leaf's weight and number of rows.
    """
    order = xp.argsort(residual)
    order = order[xp.argsort(leaf[order], kind="stable")]
    leaf = leaf[order].astype("int64")
    total, count = totals[0], totals[1].astype("int64")
    end = xp.cumsum(count)
    first = end - count

    # Shares of each leaf's weight are summed as integers, which wrap around between leaves but
    # subtract exactly, so a light leaf loses nothing to a heavy one and order cannot matter.
    share = (1.0 if weight is None else weight[order]) / xp.where(total > 0, total, 1.0)[leaf]
    running = xp.zeros(len(leaf) + 1, "int64")
    running[1:] = xp.cumsum((share * _UNIT).astype("int64"))
    whole = (running[end] - running[first]).astype("float64")
    reached = (running[1:] - running[first][leaf]) / xp.maximum(whole, 1.0)[leaf]

    def first_reaching(level: float) -> Array:
        short = xp.zeros(len(leaf) + 1, "int64")
        short[1:] = xp.cumsum(reached < level)
        position = xp.minimum(first + short[end] - short[first], end - 1)
        return residual[order[xp.maximum(position, 0)]]

    middle = (first_reaching(alpha - TIE) + first_reaching(alpha + TIE)) / 2
    return xp.where(total > 0, middle, 0.0)
