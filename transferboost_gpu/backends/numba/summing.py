"""Adds leaf values to margins and sums a formula by leaf, in blocks that stay in cache.

Rows are cut into tasks whose bounds depend on the rows and trees alone. Each task has sums of its
own, which are totalled in order, so the number of threads cannot change a bit of the result.
"""

from typing import Any

import numpy as np

from ...arrays import Host
from .compiling import inlined, kernel
from .formulas import BLOCK
from .lanes import accumulate, advance, aligned, call_formula, pointer, pointer_at, prefetch
from .maths import exp
from .sharing import shared

COPIES = 4
"""Neighbouring rows add to different copies of a leaf's sums, so that none waits for the last."""


@inlined
def _pointers(trees: tuple[Host, ...], leaves: Host, first_tree: int) -> tuple[Any, ...]:
    """Arrays that are passed on are reference-counted, which threads would fight over."""
    source_tree, output, leaf_start, value = trees
    stride = leaves.shape[1]
    origin = advance(pointer(leaves), -first_tree * stride)
    return (
        origin,
        stride,
        pointer(source_tree),
        pointer(output),
        pointer(leaf_start),
        pointer(value),
    )


@inlined
def _add(
    model: tuple[Any, ...], added: tuple[int, int], margin: Any, n_rows: int, start: int, count: int
) -> None:
    leaves, stride, source_tree, output, leaf_start, value = model
    for tree in range(added[0], added[1]):
        leaf = advance(leaves, source_tree[tree] * stride + start)
        values, margins = (
            advance(value, leaf_start[tree]),
            advance(margin, output[tree] * n_rows + start),
        )
        for row in range(count):
            margins[row] += values[leaf[row]]


@shared
def add_leaves(
    first_block: int,
    end_block: int,
    trees: tuple[Host, ...],
    leaves: Host,
    first_tree: int,
    added: tuple[int, int],
    margin: Host,
) -> None:
    model, n_rows = _pointers(trees, leaves, first_tree), margin.shape[1]
    for start in range(first_block * BLOCK, end_block * BLOCK, 4 * BLOCK):
        count = min(start + 4 * BLOCK, end_block * BLOCK, n_rows) - start
        _add(model, added, pointer(margin), n_rows, start, count)


@shared
def sum_by_leaf(
    first_task: int,
    end_task: int,
    trees: tuple[Host, ...],
    leaves: Host,
    first_tree: int,
    added: tuple[int, int],
    summed: tuple[int, int],
    margin: Host,
    targets: tuple[int, ...],
    formula: tuple[int, int],
    constants: Host,
    task_sums: Host,
) -> None:
    """Fill (n_tasks, 3, n_leaves) ``task_sums`` for some tasks, from their first column.

    ``targets`` is the labels' address, item size and stride between outputs, whether they are class
    numbers, and the weights' address or 0. ``formula`` is its address, and whether it takes softmax
    probabilities.
    """
    model = _pointers(trees, leaves, first_tree)
    origin, leaf_stride, source_tree, output, leaf_start, _ = model
    (n_outputs, n_rows), (address, softmax) = margin.shape, formula
    first_leaf = leaf_start[summed[0]]
    n_leaves, n_blocks = leaf_start[summed[1]] - first_leaf, -(-n_rows // BLOCK)
    copies = COPIES if n_leaves <= 256 * (summed[1] - summed[0]) else 1
    work, totals = aligned(4 * BLOCK, np.float64), aligned(n_leaves * copies * 4, np.float64)
    shares = aligned(n_outputs * BLOCK if softmax else 0, np.float64)

    for task in range(first_task, end_task):
        scores = pointer(work)
        first, second = advance(scores, 2 * BLOCK), advance(scores, 3 * BLOCK)
        totals[:] = 0.0
        for block in range(
            n_blocks * task // len(task_sums), n_blocks * (task + 1) // len(task_sums)
        ):
            start = block * BLOCK
            count = min(BLOCK, n_rows - start)
            _add(model, added, pointer(margin), n_rows, start, count)
            margins, stride = advance(pointer(margin), start), n_rows
            if softmax:
                _softmax(margins, n_outputs, n_rows, count, pointer(shares), scores)
                margins, stride = pointer(shares), BLOCK
            for tree in range(summed[0], summed[1]):
                if tree == summed[0] or output[tree] != output[tree - 1]:
                    _copy(advance(margins, output[tree] * stride), scores, count)
                    _read_labels(targets, output[tree], start, count, advance(scores, BLOCK))
                    call_formula(address, scores, pointer(constants), count)
                    if targets[4]:
                        _weigh(advance(pointer_at(targets[4], np.float64), start), first, count)
                leaf = advance(origin, source_tree[tree] * leaf_stride + start)
                for ahead in range(BLOCK, 2 * BLOCK, 64):
                    prefetch(leaf, ahead)
                sums = advance(pointer(totals), (leaf_start[tree] - first_leaf) * 4)
                coming = advance(pointer(margin), output[tree] * n_rows + start + BLOCK)
                _scatter(leaf, first, second, count, sums, n_leaves * 4 * (copies > 1), coming)
        for part in range(3):
            for leaf in range(n_leaves):
                total = 0.0
                for copy in range(copies):
                    total += totals[(copy * n_leaves + leaf) * 4 + part]
                task_sums[task, part, leaf] = total


@kernel
def total_tasks(task_sums: Host, sums: Host, first_leaf: int, end_leaf: int) -> None:
    for part in range(3):
        totals = pointer(sums[part, first_leaf:])
        _copy(pointer(task_sums[0, part]), totals, end_leaf - first_leaf)
        for task in range(1, len(task_sums)):
            terms = pointer(task_sums[task, part])
            for leaf in range(end_leaf - first_leaf):
                totals[leaf] += terms[leaf]


@inlined
def _copy(source: Any, target: Any, count: int) -> None:
    for row in range(count):
        target[row] = source[row]


@inlined
def _read_labels(targets: tuple[int, ...], output: int, start: int, count: int, y: Any) -> None:
    address, itemsize, stride, one_hot, _ = targets
    address += (output * stride + start) * itemsize
    if itemsize == 1:
        _copy(pointer_at(address, np.uint8), y, count)
    elif itemsize == 4:
        _copy(pointer_at(address, np.float32), y, count)
    else:
        _copy(pointer_at(address, np.float64), y, count)
    if one_hot:
        for row in range(count):
            y[row] = 1.0 if y[row] == output else 0.0


@inlined
def _weigh(weight: Any, terms: Any, count: int) -> None:
    for row in range(count):
        factor = weight[row]
        terms[row] *= factor
        terms[BLOCK + row] *= factor


@inlined
def _scatter(
    leaf: Any, first: Any, second: Any, count: int, sums: Any, stride: int, coming: Any
) -> None:
    """Memory is idle here, so the ``coming`` block's margins are fetched meanwhile."""
    whole = count - count % COPIES
    for start in range(0, whole, COPIES):
        prefetch(coming, start)
        for copy in range(COPIES):
            row = start + copy
            accumulate(
                advance(sums, copy * stride), 4 * np.int64(leaf[row]), first[row], second[row]
            )
    for row in range(whole, count):
        accumulate(sums, 4 * np.int64(leaf[row]), first[row], second[row])


@inlined
def _softmax(margins: Any, n_outputs: int, stride: int, count: int, shares: Any, work: Any) -> None:
    largest, total = work, advance(work, BLOCK)
    for row in range(count):
        largest[row], total[row] = -np.inf, 0.0
    for output in range(n_outputs):
        margin = advance(margins, output * stride)
        for row in range(count):
            largest[row] = max(largest[row], margin[row])
    for output in range(n_outputs):
        margin, share = advance(margins, output * stride), advance(shares, output * BLOCK)
        for row in range(count):
            odds = exp(margin[row] - largest[row])
            share[row] = odds
            total[row] += odds
    for row in range(count):
        total[row] = 1 / total[row]
    for output in range(n_outputs):
        share = advance(shares, output * BLOCK)
        for row in range(count):
            share[row] *= total[row]
