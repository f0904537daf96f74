"""The quantiles of ``backends.quantiles``, by selection within each leaf and not by sorting.

Where leaves have many rows, a sample first gives each an interval that should hold its quantile,
and only the rows inside it are selected among. A pass over all rows checks the intervals, so the
sample affects the time and never the result.
"""

from typing import Any, TypeAlias

import numpy as np

from ...arrays import Host
from ..quantiles import TIE
from .compiling import inlined
from .lanes import accumulate, address_of, advance, pointer, pointer_at
from .sharing import shared
from .threads import Threads, count_tasks

LEAST_SAMPLED = 500
"""The mean number of rows in a leaf from which a sample pays."""

_STANDARD_ERRORS = 3.5
_MOST_SELECTING = 8  # threads, as each of them reads all the rows
_UNBOUNDED = np.array([[-np.inf], [np.inf]])


RowData: TypeAlias = tuple[Host, Host, Host, int]
"""Contiguous leaves, labels and margins, and the address of their weights or 0."""


def leaf_quantiles(
    threads: Threads,
    leaf: Host,
    label: Host,
    margin: Host,
    weight: Host | None,
    total: Host,
    alpha: float,
) -> Host:
    """``total`` is each leaf's weight."""
    columns = (leaf, label, margin, address_of(weight))
    levels = np.array([[alpha - TIE], [alpha + TIE]]) * total
    if len(leaf) < LEAST_SAMPLED * max(len(total), 64):
        found = _reaching(threads, columns, np.arange(len(leaf)), levels)
    else:
        bounds = _guess_bounds(threads, columns, weight, total, alpha)
        rows, below, above = _rows_within(threads, columns, bounds)
        missed = ((below >= levels[0]) | (total - above < levels[1])) & (total > 0)
        if missed.any():
            bounds = np.where(missed, _UNBOUNDED, bounds)
            rows, below, _ = _rows_within(threads, columns, bounds)
        found = _reaching(threads, columns, rows, levels - below)
        found = np.where(bounds[0] == bounds[1], bounds, found)
    return np.where(total > 0, (found[0] + found[1]) / 2, 0.0)


def _guess_bounds(
    threads: Threads, columns: RowData, weight: Host | None, total: Host, alpha: float
) -> Host:
    """Return (2, n_leaves) residuals, between which each leaf's quantile very probably lies."""
    leaf, n_leaves = columns[0], len(total)
    # This step makes the sample about as large as the rows that its bounds will hold.
    step = int(1.5 * (len(leaf) / n_leaves) ** (1 / 3)) | 1
    sampled = leaf[::step].astype(np.intp)
    some = None if weight is None else weight[::step]
    mass = np.bincount(sampled, some, n_leaves)
    variance: Host = (
        1 / mass if some is None else np.bincount(sampled, (some / mass[sampled]) ** 2, n_leaves)
    )
    reach = _STANDARD_ERRORS * np.sqrt(alpha * (1 - alpha) * variance) + variance
    shares = alpha + np.array([-reach, reach])
    known = (shares > 0) & (shares < 1) & (mass > 0)
    rows = np.arange(0, len(leaf), step)
    found = _reaching(threads, columns, rows, np.where(known, shares * mass, 0))
    return np.where(known, found, _UNBOUNDED)


def _reaching(threads: Threads, columns: RowData, rows: Host, levels: Host) -> Host:
    """Return the residuals at which the weight of some rows reaches (2, n_leaves) ``levels``."""
    found = np.zeros(levels.shape)
    n_shares = min(levels.shape[1], _MOST_SELECTING)
    arguments = (n_shares, rows, columns, levels, found)
    threads.run(_select, n_shares, 8 * len(rows), *arguments, few_parts=True)
    return found


def _rows_within(threads: Threads, columns: RowData, bounds: Host) -> tuple[Host, Host, Host]:
    """Return the rows within their leaves' (2, n_leaves) bounds, and each leaf's weight below and
    above them. Equal bounds, as tied labels give, leave nothing to select and so keep no rows."""
    n_rows, n_leaves = len(columns[0]), bounds.shape[1]
    n_tasks = count_tasks(n_rows, n_leaves)
    starts = np.arange(n_tasks + 1) * n_rows // n_tasks
    rows, ends = np.empty(n_rows, np.int64), np.empty(n_tasks, np.int64)
    outside = np.zeros((n_tasks, n_leaves, 4))  # in the layout of ``accumulate``
    threads.run(_sift, n_tasks, n_rows, columns, bounds, starts, rows, ends, outside)
    kept = [rows[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=False)]
    below, above, *_ = outside.sum(axis=0).T
    return np.concatenate(kept), below, above


@shared
def _sift(
    first_task: int,
    end_task: int,
    columns: RowData,
    bounds: Host,
    starts: Host,
    rows: Host,
    ends: Host,
    outside: Host,
) -> None:
    """Write each task's rows that are within bounds to ``rows[starts[task]:ends[task]]``."""
    leaf, label, margin = pointer(columns[0]), pointer(columns[1]), pointer(columns[2])
    weights = columns[3]
    weight, low, high = pointer_at(weights, np.float64), pointer(bounds[0]), pointer(bounds[1])
    for task in range(first_task, end_task):
        end, kept, sums = starts[task], pointer(rows), pointer(outside[task])
        for row in range(starts[task], starts[task + 1]):
            own, value = np.int64(leaf[row]), label[row] - margin[row]
            mass = weight[row] if weights else 1.0
            below, above = value < low[own], value > high[own]
            accumulate(sums, 4 * own, mass * below, mass * above)
            kept[end] = row
            end += not (below | above | (low[own] == high[own]))
        ends[task] = end


@shared
def _select(
    first_share: int,
    end_share: int,
    n_shares: int,
    rows: Host,
    columns: RowData,
    levels: Host,
    found: Host,
) -> None:
    """With the rows grouped by leaf, take the leaves that begin in some equal shares of them."""
    first, end = len(rows) * first_share // n_shares, len(rows) * end_share // n_shares
    leaf, label, margin = pointer(columns[0]), pointer(columns[1]), pointer(columns[2])
    weights = columns[3]
    starts = np.zeros(levels.shape[1] + 1, np.int64)
    for row in rows:
        starts[np.int64(leaf[row]) + 1] += 1
    first_leaf = end_leaf = 0
    for number in range(levels.shape[1]):
        first_leaf += starts[number] < first
        end_leaf += starts[number] < end
        starts[number + 1] += starts[number]
    if first_leaf == end_leaf:
        return
    starts -= starts[first_leaf]
    n_own = starts[end_leaf]
    # Rows of other parts' leaves all land on one spare pair, which saves a branch.
    starts[:first_leaf] = starts[end_leaf:] = n_own
    grouped, cursors = np.empty(2 * (n_own + 1)), starts.copy()
    pairs, cursor, weight = pointer(grouped), pointer(cursors), pointer_at(weights, np.float64)
    for row in rows:
        own = np.int64(leaf[row])
        place = cursor[own]
        pairs[2 * place] = label[row] - margin[row]
        pairs[2 * place + 1] = weight[row] if weights else 1.0
        cursor[own] = place + ((own >= first_leaf) & (own < end_leaf))

    for number in range(first_leaf, end_leaf):
        count = cursors[number] - starts[number]
        if count:
            own_pairs = pointer(grouped[2 * starts[number] :])
            value, reached = _least_reaching(own_pairs, count, levels[0, number])
            found[0, number] = value
            if reached < levels[1, number]:
                value = _least_reaching(own_pairs, count, levels[1, number])[0]
            found[1, number] = value


@inlined
def _least_reaching(pairs: Any, count: int, level: float) -> tuple[float, float]:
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
