"""The quantiles of ``backends.quantiles``, by selection within each leaf and not by sorting."""

from typing import Any

import numpy as np

from ...arrays import Host
from ..quantiles import TIE
from .compiling import inlined
from .lanes import advance, pointer, pointer_at
from .sharing import shared


@shared
def select_quantiles(
    first: int,
    end: int,
    leaf: Host,
    residual: Host,
    weights: int,
    totals: Host,
    alpha: float,
    quantile: Host,
) -> None:
    """Fill ``quantile[first:end]``. ``weights`` is their address, or 0."""
    starts = np.zeros(len(quantile), np.int64)
    n_own = np.int64(0)
    for number in range(first, end):
        starts[number] = n_own
        n_own += np.int64(totals[1, number])
    # Rows of other threads' leaves all land on one spare pair, which saves a branch.
    starts[:first] = starts[end:] = n_own
    grouped, cursors = np.empty(2 * (n_own + 1)), starts.copy()
    pairs, cursor, weight = pointer(grouped), pointer(cursors), pointer_at(weights, np.float64)
    for row in range(len(leaf)):
        reached_leaf = np.int64(leaf[row])
        place = cursor[reached_leaf]
        pairs[2 * place], pairs[2 * place + 1] = residual[row], weight[row] if weights else 1.0
        cursor[reached_leaf] = place + ((reached_leaf >= first) & (reached_leaf < end))

    for number in range(first, end):
        total, own = totals[0, number], pointer(grouped[2 * starts[number] :])
        quantile[number] = 0.0
        if total > 0:
            count = cursors[number] - starts[number]
            low, reached = _select(own, count, (alpha - TIE) * total)
            level = (alpha + TIE) * total
            quantile[number] = (
                low if reached >= level else (low + _select(own, count, level)[0]) / 2
            )


@inlined
def _select(pairs: Any, count: int, level: float) -> tuple[float, float]:
    """Return the least residual at which the weight reaches ``level``, and the weight up to it."""
    before, seed = 0.0, 1
    while True:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = pairs[2 * (seed % count)], pairs[2 * (count // 2)], pairs[2 * (count - 1)]
        pivot = max(min(a, b), min(max(a, b), c))
        n_below, below, equal = 0, 0.0, 0.0
        for row in range(count):
            value, weight = pairs[2 * row], pairs[2 * row + 1]
            pairs[2 * row], pairs[2 * row + 1] = pairs[2 * n_below], pairs[2 * n_below + 1]
            pairs[2 * n_below], pairs[2 * n_below + 1] = value, weight
            n_below += value < pivot
            below += weight * (value < pivot)
            equal += weight * (value == pivot)
        if n_below and before + below >= level:
            count = n_below
            continue
        before += below + equal
        if before >= level:
            return pivot, before
        pairs, count, n_above = advance(pairs, 2 * n_below), count - n_below, 0
        for row in range(count):
            value, weight = pairs[2 * row], pairs[2 * row + 1]
            pairs[2 * row], pairs[2 * row + 1] = pairs[2 * n_above], pairs[2 * n_above + 1]
            pairs[2 * n_above], pairs[2 * n_above + 1] = value, weight
            n_above += value > pivot
        if n_above == 0:
            return pivot, before
        count = n_above
