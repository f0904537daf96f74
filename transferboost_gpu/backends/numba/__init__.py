"""The CPU backend: the reference backend with its inner loops compiled and threaded."""

import functools
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...arrays import Array, Host
from ...binning import TILE, Binning
from ...inputs.blocks import Columns, SparseBlock
from ...leaf_rule import LeafRule
from ...tracing import UntraceableError, trace
from ..base import Binner, Formula, Solver, Summer, Targets, Trees, Walker, Window
from ..numpy import NumpyBackend
from . import summing, walking
from .binning import bin_dense, bin_sparse, search_tables
from .formulas import BLOCK, compile_formula
from .lanes import address_of
from .selecting import leaf_quantiles
from .solving import plain_solver, top_down_solver
from .sweeping import BAND, plan_sets
from .threads import Threads, count_tasks

_LEAVES_PER_PASS = 1 << 14


class NumbaBackend(NumpyBackend):
    name = "numba"

    def __init__(self, n_jobs: int | None) -> None:
        self.threads = Threads(n_jobs)

    def describe(self) -> str:
        return f"CPU, Numba, {self.threads.count} thread{'s' * (self.threads.count > 1)}"

    @contextmanager
    def activate(self) -> Iterator[None]:
        try:
            with super().activate():
                yield
        finally:
            self.threads.close()

    def with_temporaries(self, state_bytes: int) -> int:
        return state_bytes

    def trees_per_window(self, bytes_per_tree: int) -> int:
        # Trees share their window's comparisons, so it is worth more memory to have a few dozen.
        few = min(self.largest_window // bytes_per_tree, 64)
        return max(min((256 << 20) // bytes_per_tree, 256), few, 1)

    def binner(self, binning: Binning) -> Binner:
        tables = functools.partial(search_tables, binning)

        def bin_rows(rows: Columns | SparseBlock, page: Host, first_row: int) -> None:
            arguments: tuple[object, ...]
            if isinstance(rows, SparseBlock):
                loop, matrix, n_rows, n_values = (
                    bin_sparse,
                    rows.matrix,
                    rows.n_rows,
                    rows.matrix.nnz,
                )
                arrays = (matrix.indptr, matrix.indices, matrix.data)
                absent = binning.codes_of_constant(rows.absent)
                arguments = (arrays, binning.feature_planes, absent, tables(matrix.dtype))
            else:
                values = self.download(rows.values)
                planes, columns = binning.planes_of(rows.features)
                loop, n_rows, n_values = bin_dense, len(values), len(values) * len(planes)
                down, across = (stride // values.itemsize for stride in values.strides)
                where = (values.ctypes.data, n_rows, down, planes, columns * across)
                arguments = (*where, tables(values.dtype))
            n_tiles = (first_row + n_rows - 1) // TILE - first_row // TILE + 1
            self.threads.run(loop, n_tiles, n_values, *arguments, page, first_row)

        return bin_rows

    def walker(self, binning: Binning) -> Walker:
        shape, swept = binning.shape, walking.choose_swept(binning)
        members = binning.set_words.astype("<u4").view(np.uint8)
        fields = (binning.plane, binning.cut, binning.set_start, shape.divided)
        cost = min(0.2 + shape.most_leaves / 400, 10) * TILE

        @functools.lru_cache(1)
        def plan(trees: range) -> tuple[tuple[object, ...], tuple[Host, ...]]:
            starts, own = (
                shape.split_start[trees.start : trees.stop + 1],
                swept[trees.start : trees.stop],
            )
            records = walking.pack_splits(binning, slice(starts[0], 0 if own.all() else starts[-1]))
            sets = plan_sets(fields, starts, own, binning.edge_start, members)
            return sets, (starts - starts[0], own, records, members)

        def walk(page: Host, window: Window, first_row: int) -> None:
            arguments = (*plan(window.trees), page, window.leaves, first_row)
            nanoseconds = cost * len(page) * len(window.trees)
            self.threads.run(walking.walk, -(-len(page) // BAND), nanoseconds, *arguments)

        return walk

    def name_leaves(self, window: Window, leaf_id: Array, leaf_start: Array, out: Array) -> None:
        arguments = (window.leaves, leaf_id, leaf_start[window.trees.start :], out)
        self.threads.run(walking.name_leaves, len(out), out.size, *arguments)

    def add_leaves(self, trees: Trees, window: Window, span: range, margin: Array) -> None:
        n_rows = margin.shape[1]
        arguments = (_arrays(trees), window.leaves, window.trees.start, _bounds(span), margin)
        self.threads.run(
            summing.add_leaves, -(-n_rows // BLOCK), n_rows * len(span) / 2, *arguments
        )

    def summer(
        self, formula: Formula, trees: Trees, targets: Targets, margin: Array, sums: Array
    ) -> Summer:
        try:
            program = trace(formula.function, 2)
        except UntraceableError:
            return super().summer(formula, trees, targets, margin, sums)
        address, constants = compile_formula(program)
        compiled, arrays = (address, int(formula.softmax)), _arrays(trees)

        n_rows, leaf_start = margin.shape[1], trees.layout.leaf_start.tolist()
        most_leaves = int(np.diff(trees.leaf_start).max())
        widest_round = int(np.diff(trees.leaf_start[trees.layout.round_start]).max())
        width = max(min(widest_round, _LEAVES_PER_PASS), most_leaves)
        n_tasks = count_tasks(n_rows, most_leaves)
        task_sums = np.empty((n_tasks, 3, width))
        label = targets.label
        stride = n_rows if len(label) > 1 else 0
        addresses = (
            address_of(label),
            label.itemsize,
            stride,
            int(targets.one_hot),
            address_of(targets.weight),
        )

        fixed = (margin, addresses, compiled, constants, task_sums)

        def sum_by_leaf(window: Window, added: range, summed: range) -> None:
            first, pending = summed.start, _bounds(added)
            while first < summed.stop:
                end = min(bisect_right(leaf_start, leaf_start[first] + width) - 1, summed.stop)
                arguments = (
                    arrays,
                    window.leaves,
                    window.trees.start,
                    pending,
                    (first, end),
                    *fixed,
                )
                cost = 2 * n_rows * (end - first)
                self.threads.run(summing.sum_by_leaf, n_tasks, cost, *arguments)
                summing.total_tasks(task_sums, sums, leaf_start[first], leaf_start[end])
                first, pending = end, (0, 0)

        return sum_by_leaf

    def solver(self, rule: LeafRule, trees: Trees, sums: Array) -> Solver:
        return (top_down_solver if rule.top_down else plain_solver)(rule, sums, trees.value)

    def leaf_quantiles(
        self,
        leaf: Array,
        label: Array,
        margin: Array,
        weight: Array | None,
        totals: Array,
        alpha: float,
    ) -> Array:
        return leaf_quantiles(self.threads, leaf, label, margin, weight, totals[0], alpha)


def _bounds(span: range) -> tuple[int, int]:
    return span.start, span.stop


def _arrays(trees: Trees) -> tuple[Host, ...]:
    return trees.source_tree, trees.output, trees.leaf_start, trees.value
