"""Launches a round's pass over the rows, and the kernel that turns its sums into doubles."""

import functools
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...tracing import Program, trace
from ..base import Formula, Targets, Trees, Window
from .launch import Kernel
from .leaves import QUAD, add_leaves, tree_arguments, window_arguments
from .runtime import Card, Runtime
from .shapes import LaunchShapes, ceil_divide, floor_power_of_two
from .sources import Source, assemble, constants_of

WORDS, ALL_WORDS = 14, 143
"""The words that one leaf has in shared memory, and in global; see ``accumulator.cuh``."""

_LEAVES_PER_PASS = 1 << 14  # bounds the accumulator of a round of many trees
_WORD_SWITCHES = {"WORDS": WORDS, "ALL_WORDS": ALL_WORDS}
_FINISH_THREADS = 128
_MOST_ROWS_PER_BLOCK = 1 << 30  # a block counts rows in 32 bits
_WARP = 32
_ROOMIER_BLOCKS = (768, 512)


@dataclass(frozen=True)
class SumPlan:
    """How the trees of one call are grouped, and what a block keeps in shared memory."""

    n_groups: int
    trees_per_group: int
    replicas: int
    shared_bytes: int


def plan_sums(
    card: Card, shapes: LaunchShapes, n_trees: int, most_leaves: int, one_tree: bool
) -> SumPlan:
    """With no ``shared_bytes``, the sums go straight to global memory."""
    tree_bytes, value_bytes = 4 * WORDS * most_leaves, 8 * most_leaves * one_tree
    room = card.shared_bytes_per_block - value_bytes
    if not shapes.shared_sums or tree_bytes > room:
        return SumPlan(1, n_trees, 1, 0)
    trees_per_group = ceil_divide(n_trees, ceil_divide(n_trees, room // tree_bytes))
    group_bytes = trees_per_group * tree_bytes
    replicas = min(floor_power_of_two(min(shapes.replica_bytes, room) // group_bytes), _WARP)
    n_groups = ceil_divide(n_trees, trees_per_group)
    return SumPlan(n_groups, trees_per_group, replicas, replicas * group_bytes + value_bytes)


def block_sizes(shapes: LaunchShapes, one_tree: bool) -> list[int]:
    """Return the numbers of threads to try in turn. A smaller block has more registers for each."""
    largest = shapes.sum_threads if one_tree else shapes.general_sum_threads
    return [largest, *(threads for threads in _ROOMIER_BLOCKS if threads < largest)]


def sum_source(
    program: Program,
    leaf: np.dtype,
    label: np.dtype,
    *,
    threads: int,
    one_tree: bool,
    shared_sums: bool,
    weighted: bool,
    softmax: bool,
) -> Source:
    switches = {
        "THREADS": threads,
        **_WORD_SWITCHES,
        "ONE_TREE": one_tree,
        "MANY_OUTPUTS": not one_tree,
        "SHARED_SUMS": shared_sums,
        "WEIGHTED": weighted,
        "SOFTMAX": softmax,
    }
    return assemble("sum_by_leaf", {"Leaf": leaf, "Label": label}, switches, {"formula": program})


@functools.cache
def finish_source() -> Source:
    return assemble("finish_sums", {}, {"THREADS": _FINISH_THREADS, **_WORD_SWITCHES})


@dataclass(frozen=True, eq=False)
class _Pass:
    """A launch of ``sum_by_leaf`` for some number of summed trees."""

    kernel: Kernel
    plan: SumPlan
    blocks: int
    threads: int


class CudaSummer:
    def __init__(
        self,
        runtime: Runtime,
        shapes: LaunchShapes,
        formula: Formula,
        trees: Trees,
        targets: Targets,
        margin: Array,
        sums: Array,
    ) -> None:
        self._runtime, self._shapes = runtime, shapes
        self._trees, self._targets, self._margin = trees, targets, margin
        self._program, self._softmax = trace(formula.function, 2), formula.softmax
        if len(self._program.outputs) != 2:
            raise TypeError(
                f"The function returns {len(self._program.outputs)} values. "
                "Return two: the gradient and the hessian."
            )
        self._leaf_start = trees.layout.leaf_start.tolist()
        self._most_leaves = int(np.diff(trees.layout.leaf_start).max(initial=1))
        self._totals = runtime.cupy.empty(0, np.uint64)
        self._finish = runtime.kernel(finish_source(), sums=sums, n_leaves=sums.shape[1])
        self._passes: dict[tuple[int, bool], _Pass] = {}
        self._backwards = False

        per_row = [margin, targets.label] + ([] if targets.weight is None else [targets.weight])
        if any(array.shape[-1] != margin.shape[1] for array in per_row):
            raise ValueError("Labels, weights and margins differ in their number of rows.")
        self._is_plain = (
            margin.shape[0] == 1
            and not (targets.one_hot or formula.softmax)
            and all(array.data.ptr % 16 == 0 for array in per_row)
        )

    def __call__(self, window: Window, added: range, summed: range) -> None:
        if not summed:
            add_leaves(self._runtime, self._trees, window, added, self._margin)
        step = max(_LEAVES_PER_PASS // self._most_leaves, 1)
        for first in range(0, len(summed), step):
            self._sum(window, range(0) if first else added, summed[first : first + step])

    def _sum(self, window: Window, added: range, summed: range) -> None:
        key = len(summed), self._is_plain and len(summed) == 1 and len(added) <= 1
        if key not in self._passes:
            self._passes[key] = self._prepare(window.leaves.dtype, *key)
        launch = self._passes[key]
        if launch.plan.n_groups > 1:
            add_leaves(self._runtime, self._trees, window, added, self._margin)
            added = range(0)

        first_leaf = self._leaf_start[summed.start]
        n_slots = self._leaf_start[summed.stop] - first_leaf
        if self._totals.size < ALL_WORDS * n_slots:
            n_reserved = min(len(summed) * self._most_leaves, self._leaf_start[-1])
            self._totals = self._runtime.cupy.zeros(ALL_WORDS * n_reserved, np.uint64)
        launch.kernel(
            launch.blocks,
            launch.threads,
            launch.plan.shared_bytes,
            added_begin=added.start,
            added_end=added.stop,
            summed_begin=summed.start,
            summed_end=summed.stop,
            backwards=self._backwards,
            totals=self._totals,
            **window_arguments(self._trees, window, self._margin.shape[1], added, summed),
        )
        launch.kernel.forget("leaves")
        self._backwards = self._shapes.alternate_direction and not self._backwards
        self._finish(
            ceil_divide(n_slots, _FINISH_THREADS),
            _FINISH_THREADS,
            totals=self._totals,
            n_slots=n_slots,
            first_leaf=first_leaf,
        )

    def _prepare(self, leaf: np.dtype, n_trees: int, one_tree: bool) -> _Pass:
        runtime, shapes, targets = self._runtime, self._shapes, self._targets
        n_outputs, n_rows = self._margin.shape
        plan = plan_sums(runtime.card, shapes, n_trees, self._most_leaves, one_tree)
        # Only the compiler knows how many registers a formula needs on this card.
        for threads in block_sizes(shapes, one_tree):
            source = sum_source(
                self._program,
                leaf,
                targets.label.dtype,
                threads=threads,
                one_tree=one_tree,
                shared_sums=plan.shared_bytes > 0,
                weighted=targets.weight is not None,
                softmax=self._softmax,
            )
            if not runtime.kernel(source).compiled.spills:
                break
        kernel = runtime.kernel(
            source,
            trees_per_group=plan.trees_per_group,
            replicas=plan.replicas,
            margins=self._margin,
            n_rows=n_rows,
            n_outputs=n_outputs,
            labels=targets.label,
            label_stride=n_rows if targets.label.shape[0] > 1 else 0,
            one_hot=targets.one_hot,
            weights=runtime.cupy.empty(0, np.float64) if targets.weight is None else targets.weight,
            **tree_arguments(self._trees),
            **constants_of({"formula": self._program}),
        )
        # Every block clears and flushes its sums, so there are only as many as can run at once.
        at_once = runtime.card.resident_blocks(
            threads, plan.shared_bytes, kernel.compiled.registers
        )
        row_blocks = max(at_once // plan.n_groups, ceil_divide(n_rows, _MOST_ROWS_PER_BLOCK))
        row_blocks = min(row_blocks, ceil_divide(n_rows, QUAD * threads))
        return _Pass(kernel, plan, row_blocks * plan.n_groups, threads)
