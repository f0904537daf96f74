"""Fits leaf corrections for many settings at once, as further outputs of one layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Host, starts_of
from ..errors import DivergenceError
from ..forest import Layout
from ..labels import Sample
from ..problem import Problem
from ..rounds import run_rounds
from ..shard import LeafFinder, Shard, upload_trees

_MOST_MARGINS = 1 << 18
_MOST_LEAVES = 1 << 19


@dataclass(frozen=True, eq=False)
class Correction:
    """The settings of a refit on top of a start.

    Attributes
    ----------
    learning_rate : (n_rounds,) float64
    """

    start: str
    learning_rate: Host
    reg_lambda: float


def batch_size(problem: Problem, n_rows: int) -> int:
    """Return how many corrections share a pass. That pays while a round's fixed cost is felt."""
    layout = problem.layout
    if problem.gradient.softmax:
        return 1  # A softmax spans all of a layout's outputs.
    return max(
        min(_MOST_MARGINS // (n_rows * layout.n_outputs), _MOST_LEAVES // layout.n_leaves), 1
    )


class Batch:
    """Some corrections side by side. Each tree is repeated once for each, in turn."""

    def __init__(self, problem: Problem, corrections: Sequence[Correction]) -> None:
        self.single, self.corrections = problem, corrections
        old, size = problem.layout, len(corrections)
        member = np.tile(np.arange(size, dtype=np.int32), old.n_trees)
        self.layout = layout = Layout(
            old.n_outputs * size,
            old.source_tree.repeat(size),
            old.output.repeat(size) + old.n_outputs * member,
            old.round_start * size,
            starts_of(np.diff(old.leaf_start).repeat(size)),
        )
        leaf_member = layout.per_leaf(member)
        self._places = np.argsort(leaf_member, kind="stable").reshape(size, old.n_leaves)
        self.problem = replace(
            problem,
            layout=layout,
            loss=problem.loss if size == 1 else replace(problem.loss, labels="numbers"),
            training=replace(problem.training, reg_lambda=0.0),
        )
        rule = self.problem.rule
        rates = np.stack([each.learning_rate for each in corrections]) / old.n_parallel
        lambdas = np.array([each.reg_lambda for each in corrections])
        node_member = np.concatenate([member[rule.shape.split_tree], leaf_member])
        self.rule = replace(
            rule,
            rate=rates[member, layout.tree_round],
            node_lambda=rule.node_lambda + lambdas[node_member],
        )

    def fit(
        self,
        finder: LeafFinder,
        sample: Sample,
        margins: dict[str, Host],
        advance: Callable[[int], object],
    ) -> Host:
        """Return (n_corrections, n_leaves) values to add to those of the starts, whose margins
        are given. A correction that diverges is all NaN."""
        size, label = len(self.corrections), sample.label
        if size > 1:
            label = np.tile(self.single.labels_by_output(sample), (size, 1))
        start = np.concatenate([margins[each.start] for each in self.corrections])
        rows = (finder, Sample(label, sample.weight, start))
        try:
            fitted = run_rounds(
                self.problem, rows, advance=lambda done: advance(done * size), rule=self.rule
            )
        except DivergenceError:
            if size == 1:
                return np.full((1, self.layout.n_leaves), np.nan)
            halves = self.corrections[: size // 2], self.corrections[size // 2 :]
            batches = [Batch(self.single, half) for half in halves]
            return np.vstack([batch.fit(finder, sample, margins, advance) for batch in batches])
        return fitted.ensemble.leaf_value[self._places]

    def sums_after(self, values: Host, finder: LeafFinder, stops: Sequence[int]) -> Host:
        """Return (n_corrections, n_stops, n_outputs, n_rows): the sum of each row's ``values``
        in the first rounds."""
        side_by_side = np.empty(values.size)
        side_by_side[self._places] = values
        shard = Shard(finder, upload_trees(finder.backend, self.layout, side_by_side))
        shard.start(np.zeros((self.layout.n_outputs, 1)))
        sums = np.empty((len(values), len(stops), self.single.layout.n_outputs, finder.rows.n_rows))
        for position, stop in enumerate(stops):
            shard.add(int(self.layout.round_start[stop]))
            sums[:, position] = finder.backend.download(shard.margin).reshape(sums[:, 0].shape)
        return sums


def make_batches(problem: Problem, corrections: Sequence[Correction], n_rows: int) -> list[Batch]:
    size = batch_size(problem, n_rows)
    firsts = range(0, len(corrections), size)
    return [Batch(problem, corrections[first : first + size]) for first in firsts]
