"""One process's rows and margins, and the order in which a backend's loops run over them."""

import math
from bisect import bisect_left
from collections.abc import Iterator

from .arrays import Host
from .backends.base import Backend, Formula, Summer, Targets, Trees, Window
from .budget import Budget
from .forest import Layout
from .labels import Sample
from .prepared import PreparedRows
from .stopwatch import Stopwatch


def upload_trees(backend: Backend, layout: Layout, value: Host) -> Trees:
    arrays = (layout.source_tree, layout.output, layout.leaf_start, value.copy())
    return Trees(layout, *map(backend.upload, arrays))


class LeafFinder:
    """Finds the leaves of some rows, a window of trees at a time."""

    def __init__(
        self, backend: Backend, rows: PreparedRows, budget: Budget, stopwatch: Stopwatch
    ) -> None:
        self.backend, self.rows, self.stopwatch = backend, rows, stopwatch
        self.n_trees = rows.binning.shape.n_trees
        with rows.lock:
            if rows.leaves is None:
                keep = rows.reusable and budget.claim_all_leaves()
                self._walk = backend.walker(rows.binning)
                self.capacity = self.n_trees if keep else budget.plan(rows.n_rows).trees_at_once
                buffer = backend.xp.empty((self.capacity, rows.n_padded), rows.binning.leaf_dtype)
                self.window = Window(range(0), buffer)
                if keep:
                    rows.leaves = self.find(range(self.n_trees))
            else:
                self.capacity, self.window = self.n_trees, rows.leaves

    def holds(self, trees: range) -> bool:
        return self.window.trees.start <= trees.start and trees.stop <= self.window.trees.stop

    def find(self, trees: range) -> Window:
        """Return a window with these trees, which must fit in one. It replaces the last."""
        if not self.holds(trees):
            # Rounds are usually all of one size, so a multiple of this one wastes no walk.
            # Every window has a fixed cost, so the last should be no smaller than the others.
            n_runs = math.ceil((self.n_trees - trees.start) / len(trees))
            n_windows = math.ceil(n_runs / (self.capacity // len(trees)))
            size = math.ceil(n_runs / n_windows) * len(trees)
            ahead = range(trees.start, min(trees.start + size, self.n_trees))
            self.window = Window(ahead, self.window.leaves)
            with self.stopwatch.stage("find leaves"):
                for first_row, page in self.rows.located_pages():
                    self._walk(page, self.window, first_row)
        return self.window


class Shard:
    """Margins for some rows, to which the trees of a layout are added in order.

    Attributes
    ----------
    margin : (n_outputs, n_rows) float64
    n_added
        How many of the layout's trees the margins hold.
    """

    def __init__(self, finder: LeafFinder, trees: Trees) -> None:
        self.finder, self.backend, self.trees = finder, finder.backend, trees
        self.margin = self.backend.xp.empty((trees.layout.n_outputs, finder.rows.n_rows), "float64")
        self.n_added = 0
        self._source_tree: list[int] = trees.layout.source_tree.tolist()

    def start(self, margin: Host) -> None:
        """Start again from (n_outputs, 1) or (n_outputs, n_rows) margins."""
        self.margin[...] = self.backend.upload(margin)
        self.n_added = 0

    def add(self, n_trees: int) -> None:
        """Bring the margins up to the layout's first ``n_trees``."""
        for span in self._pieces(range(self.n_added, n_trees)):
            window = self.finder.find(self._sources(span))
            if self.margin.size:
                self.backend.add_leaves(self.trees, window, span, self.margin)
        self.n_added = n_trees

    def _sources(self, span: range) -> range:
        return range(self._source_tree[span.start], self._source_tree[span.stop - 1] + 1)

    def _pieces(self, span: range) -> Iterator[range]:
        """Cut some of the layout's trees into runs that each fit in a window."""
        start = span.start
        while start < span.stop:
            beyond = self._source_tree[start] + self.finder.capacity
            stop = bisect_left(self._source_tree, beyond, start, span.stop)
            yield range(start, stop)
            start = stop


class SummingShard(Shard):
    """A shard with labels, which totals a formula by leaf.

    Attributes
    ----------
    sums : (3, n_leaves) float64
        The formula's two weighted totals, and the number of rows.
    """

    def __init__(
        self, finder: LeafFinder, trees: Trees, sample: Sample, one_hot: bool, formula: Formula
    ) -> None:
        super().__init__(finder, trees)
        backend = self.backend
        weight = None if sample.weight is None else backend.upload(sample.weight)
        self.targets = Targets(backend.upload(sample.label), one_hot, weight)
        self.sums = backend.xp.zeros((3, trees.layout.n_leaves), "float64")
        self._leaf_start: list[int] = trees.layout.leaf_start.tolist()
        self._sum: Summer | None = None
        if sample.n_rows:
            self._sum = backend.summer(formula, trees, self.targets, self.margin, self.sums)

    def sum(self, span: range, n_added: int, quantile: float | None = None) -> None:
        """Total the trees ``span`` at the margins of the layout's first ``n_added`` trees.

        With ``quantile``, the first total becomes the one whose Newton step is that quantile of
        the leaf's residuals.
        """
        if self._sum is None:
            self.sums[:, self.leaves_of(span)] = 0.0
            return
        if self._holds(span, n_added):
            self._sum_within(self.finder.window, span, n_added, quantile)
            return
        for piece in self._pieces(span):
            if self.n_added < n_added and not self._holds(piece, n_added):
                self.add(n_added)
            self._sum_within(self.finder.find(self._sources(piece)), piece, n_added, quantile)

    def leaves_of(self, span: range) -> slice:
        return slice(self._leaf_start[span.start], self._leaf_start[span.stop])

    def _holds(self, span: range, n_added: int) -> bool:
        """Whether the window has both the trees to sum and those still to be added."""
        needed = range(min(self.n_added, span.start), max(n_added, span.stop))
        return self.finder.holds(self._sources(needed))

    def _sum_within(
        self, window: Window, span: range, n_added: int, quantile: float | None
    ) -> None:
        assert self._sum is not None
        self._sum(window, range(self.n_added, n_added), span)
        self.n_added = n_added
        if quantile is not None:
            for tree in span:
                self._fit_quantiles(window, tree, quantile)

    def _fit_quantiles(self, window: Window, tree: int, alpha: float) -> None:
        output, leaves = int(self.trees.layout.output[tree]), self.leaves_of(range(tree, tree + 1))
        leaf = window.leaves[self._source_tree[tree] - window.trees.start, : self.margin.shape[1]]
        rows = (leaf, self.targets.label[output], self.margin[output], self.targets.weight)
        totals = self.sums[1:, leaves]
        quantiles = self.backend.leaf_quantiles(*rows, totals, alpha)
        self.sums[0, leaves] = -quantiles * totals[0]
