"""The plain reference backend, which needs nothing but NumPy."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Host
from ..binning import TILE, Binning
from ..inputs.blocks import Columns, SparseBlock
from ..leaf_rule import LeafRule
from ..memory import free_host_memory
from .base import Backend, Binner, Formula, Solver, Summer, Targets, Trees, Walker, Window

_TILES_AT_ONCE = 128


class NumpyBackend(Backend):
    name = "numpy"
    place = "host"
    xp = np
    rounds_per_check = 8
    most_trees = 32
    largest_window = 768 << 20

    def with_temporaries(self, state_bytes: int) -> int:
        return 32 + 3 * state_bytes

    def describe(self) -> str:
        return "CPU, NumPy"

    def activate(self) -> AbstractContextManager[Any]:
        # Overflow is reported once, by the round loop's check of the sums.
        return np.errstate(all="ignore")

    def free_memory(self) -> int:
        return free_host_memory()

    def upload(self, array: Host) -> Array:
        return np.ascontiguousarray(array)

    def download(self, array: Array) -> Host:
        return array if isinstance(array, np.ndarray) else array.get()

    def binner(self, binning: Binning) -> Binner:
        def bin_rows(rows: Columns | SparseBlock, page: Host, first_row: int) -> None:
            if isinstance(rows, SparseBlock):
                _bin_sparse(binning, rows, page, first_row)
            else:
                _bin_dense(binning, self.download(rows.values), rows.features, page, first_row)

        return bin_rows

    def walker(self, binning: Binning) -> Walker:
        return partial(_walk, binning)

    def add_leaves(self, trees: Trees, window: Window, span: range, margin: Array) -> None:
        for tree in span:
            leaf = window.leaves[trees.source_tree[tree] - window.trees.start, : margin.shape[1]]
            margin[trees.output[tree]] += trees.value[trees.leaf_start[tree] :].take(leaf)

    def summer(
        self, formula: Formula, trees: Trees, targets: Targets, margin: Array, sums: Array
    ) -> Summer:
        n_rows = margin.shape[1]

        def sum_by_leaf(window: Window, added: range, summed: range) -> None:
            self.add_leaves(trees, window, added, margin)
            scores = softmax(np, margin) if formula.softmax else margin
            outputs = trees.output[summed.start : summed.stop]
            for output in np.unique(outputs):
                terms = _terms(formula, scores[output], targets, output)
                for tree in np.flatnonzero(outputs == output) + summed.start:
                    leaves = window.leaves[trees.source_tree[tree] - window.trees.start]
                    leaf = leaves[:n_rows].astype(np.intp)
                    first, end = trees.leaf_start[tree : tree + 2]
                    for total, term in zip(sums, (*terms, None), strict=True):
                        total[first:end] = np.bincount(leaf, term, end - first)

        return sum_by_leaf

    def solver(self, rule: LeafRule, trees: Trees, sums: Array) -> Solver:
        rate = trees.layout.per_leaf(rule.rate)
        leaf_lambda = rule.node_lambda[rule.shape.n_splits :]
        leaf_start, top_down = trees.leaf_start.tolist(), rule.top_down

        def solve(span: range) -> None:
            leaves = slice(leaf_start[span.start], leaf_start[span.stop])
            if top_down:
                step = _settle_top_down(rule, span, sums[:, leaves], leaf_lambda[leaves])
            else:
                (step,) = rule.step(np, sums[0, leaves], sums[1, leaves], leaf_lambda[leaves])
            trees.value[leaves] = rule.offset[leaves] + rate[leaves] * step

        return solve


def softmax(xp: Any, margin: Array) -> Array:
    odds = xp.exp(margin - margin.max(axis=0))
    return odds / odds.sum(axis=0)


def _bin_dense(binning: Binning, values: Host, features: Host, page: Host, first_row: int) -> None:
    planes, columns = binning.planes_of(features)
    for start in range(0, len(values), _TILES_AT_ONCE * TILE):
        run = values[start : start + _TILES_AT_ONCE * TILE]
        tile, lane = np.divmod(first_row + start + np.arange(len(run)), TILE)
        for plane, column in zip(planes, columns, strict=True):
            page[tile, plane, lane] = binning.codes(plane, run[:, column])


def _bin_sparse(binning: Binning, rows: SparseBlock, page: Host, first_row: int) -> None:
    matrix = rows.matrix.tocsc()
    tile, lane = np.divmod(first_row + np.arange(rows.n_rows), TILE)
    for plane, feature in enumerate(binning.feature):
        stored = slice(*matrix.indptr[feature : feature + 2])
        codes = binning.codes(plane, np.array([rows.absent])).repeat(rows.n_rows)
        codes[matrix.indices[stored]] = binning.codes(plane, matrix.data[stored])
        page[tile, plane, lane] = codes


def _walk(binning: Binning, page: Host, window: Window, first_row: int) -> None:
    for tile in range(0, len(page), _TILES_AT_ONCE):
        tiles = page[tile : tile + _TILES_AT_ONCE]
        n_rows = len(tiles) * TILE
        codes = tiles.transpose(1, 0, 2).reshape(binning.n_planes, n_rows)
        leaves = window.leaves[:, first_row + tile * TILE :][:, :n_rows]
        for leaf, tree in zip(leaves, window.trees, strict=False):
            first, end = binning.shape.split_start[tree : tree + 2]
            # A sweep makes a few cheap passes per split, and a descent a few dear ones per level.
            if end - first <= min(255, n_rows // 128):
                _sweep(binning, codes, range(first, end), leaf)
            else:
                _descend(binning, codes, first, leaf)


def _in_set(binning: Binning, set_start: Any, code: Host) -> Host:
    return (binning.set_words[set_start + (code >> 5).astype(np.int64)] >> (code & 31)) & 1 != 0


def _sweep(binning: Binning, codes: Host, splits: range, leaf: Host) -> None:
    leaf[:] = 0
    for new_leaf, split in enumerate(splits, 1):
        code, cut = codes[binning.plane[split]], int(binning.cut[split])
        if binning.set_start[split] < 0:
            moves = code > cut
        else:
            moves = _in_set(binning, binning.set_start[split], np.arange(cut + 1)).take(code)
        divided = int(binning.shape.divided[split])
        moves &= leaf == divided
        leaf += moves.view(np.uint8) * np.uint8(new_leaf - divided)


def _descend(binning: Binning, codes: Host, root: int, leaf: Host) -> None:
    rows = np.arange(len(leaf))
    split = np.full(len(leaf), root)
    while len(rows):
        code, set_start = codes[binning.plane[split], rows], binning.set_start[split]
        right = code > binning.cut[split]
        categorical = np.flatnonzero(set_start >= 0)
        right[categorical] = _in_set(binning, set_start[categorical], code[categorical])
        child = binning.shape.children[split, right.view(np.uint8)]
        arrived = child < 0
        leaf[rows[arrived]] = ~child[arrived]
        rows, split = rows[~arrived], root + child[~arrived]


def _terms(formula: Formula, score: Host, targets: Targets, output: int) -> list[Host]:
    label = targets.label[0] == output if targets.one_hot else targets.label[output]
    # Copies, because a user's function may write to its arguments.
    terms = formula.function(np, score.copy(), label.astype(np.float64))
    if targets.weight is not None:
        return [term * targets.weight for term in terms]
    return [np.broadcast_to(term, score.shape) for term in terms]


def _settle_top_down(rule: LeafRule, span: range, sums: Host, leaf_lambda: Host) -> Host:
    shape = rule.shape.take(np.asarray(span))
    splits = slice(rule.shape.split_start[span.start], rule.shape.split_start[span.stop])
    gradient, hessian, count = shape.sum_upward(sums)
    node_lambda = np.concatenate([rule.node_lambda[splits], leaf_lambda])
    (step,) = rule.step(np, gradient, hessian, node_lambda)
    state = np.stack([step, np.full_like(step, -np.inf), np.full_like(step, np.inf)])
    for level, left, right in shape.levels:
        parent, lower, upper = state[:, level]
        direction = rule.direction[splits][level]
        children = rule.divide(
            np, parent, lower, upper, direction, step[left], count[left], step[right], count[right]
        )
        state[:, left], state[:, right] = children[:3], children[3:]
    return state[0, shape.n_splits :]
