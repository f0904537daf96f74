"""Measures, beside the rounds, the losses that only the report needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Host
from .backends.base import Summer, Window
from .backends.numpy import softmax
from .forest import Layout
from .labels import Sample
from .problem import Problem
from .settings import family_of
from .shard import Shard, SummingShard, upload_trees
from .team import Team

_FEW_MARGINS = 12_000
"""NumPy evaluates this many sooner than a backend sets up its pass."""

_QUANTILE_READINGS = (0, 3, 9, 27, 81, 243, 729)
"""The sums of quantile leaves tell little of the loss, so it is read after these rounds too."""

_SHARED_SCALES = (
    {"squared", "squared_log", "huber", "pseudo_huber", "fair", "absolute", "quantile"},
    {"poisson", "gamma", "tweedie"},
)


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean training loss at the start and after each round.

    Attributes
    ----------
    loss : (n_rounds_run + 1,) float64
    exact : (n_rounds_run + 1,) bool
        False where the loss is estimated from leaf sums.
    """

    loss: Host
    exact: Host

    def up_to(self, n_rounds: int) -> "Curve":
        return Curve(self.loss[: n_rounds + 1], self.exact[: n_rounds + 1])


def shares_scale(problem: Problem) -> bool:
    """Whether the source's margins predict what ours will, so that one loss can judge both."""
    old, new = problem.source.ensemble, problem.objective
    families = {family_of(problem.source), problem.loss.family}
    same_link = problem.same_loss or any(families <= scale for scale in _SHARED_SCALES)
    same_slope = new.parameters.get("sigmoid", 1) == old.objective.parameters.get("sigmoid", 1)
    same_outputs = problem.layout.n_outputs == old.layout.n_outputs
    if old.classes is not None and problem.classes is not None:
        # Classes 0, 1, ... may be codes for any labels.
        named = old.classes.tolist()
        same_outputs &= named in (problem.classes.tolist(), list(range(len(named))))
    return same_link and same_slope and same_outputs and new.sqrt == old.objective.sqrt


class LossMeter:
    """Reads the mean loss of a shard's rows at the margins that it holds."""

    def __init__(self, problem: Problem, shard: SummingShard, sample: Sample, team: Team) -> None:
        self._formula, self._shard, self._sample, self._team = problem.score, shard, sample, team
        self._problem = problem
        self._sum: Summer | None = None
        if shard.margin.size > _FEW_MARGINS:
            # The sum of a tree with one leaf is the total of its output.
            backend, rows, n_outputs = shard.backend, shard.finder.rows, len(shard.margin)
            lone = np.arange(n_outputs + 1)
            output = lone[:-1].astype(np.int32)
            layout = Layout(n_outputs, 0 * output, output, lone[[0, -1]], lone)
            trees = upload_trees(backend, layout, np.zeros(n_outputs))
            leaves = backend.xp.zeros((1, rows.n_padded), rows.binning.leaf_dtype)
            self._window = Window(range(1), leaves)
            self._sums = backend.xp.zeros((3, n_outputs), "float64")
            self._sum = backend.summer(
                self._formula, trees, shard.targets, shard.margin, self._sums
            )
        self.weight = team.total(sample.total_weight)

    def read(self) -> float:
        return float(self._team.total(self._total()) / self.weight)

    def _total(self) -> float:
        shard, sample = self._shard, self._sample
        if self._sum is not None:
            self._sum(self._window, range(0), range(len(shard.margin)))
            return shard.backend.download(self._sums)[0].sum()
        if not sample.n_rows:
            return 0.0
        margin, label = shard.backend.download(shard.margin), self._problem.labels_by_output(sample)
        with np.errstate(all="ignore"):
            scores = softmax(np, margin) if self._formula.softmax else margin
            loss = self._formula.function(np, scores, label.astype(np.float64))[0]
            return (loss if sample.weight is None else loss * sample.weight).sum()


class TrainingMonitor:
    """Follows the training loss without a pass over the rows in every round.

    The loss is read at the start and at the end. In between it falls as the leaf sums say: by
    ``G v + H v² / 2`` for a leaf of value ``v``, plus a share of what that misses in all. For
    squared error it misses nothing.
    """

    def __init__(self, problem: Problem, shard: SummingShard, sample: Sample, team: Team) -> None:
        self._problem, self._shard = problem, shard
        self._meter = LossMeter(problem, shard, sample, team)
        self._due = (0,) if problem.loss.quantile is None else _QUANTILE_READINGS
        self._readings: dict[int, float] = {}

    @staticmethod
    def suits(problem: Problem) -> bool:
        """A random forest never forms its final margins: that would cost half of its refit."""
        layout = problem.layout
        return problem.loss.value is not None and (layout.n_rounds > 1 or layout.n_parallel[0] == 1)

    def reach(self, n_rounds: int) -> None:
        """Be told that the shard's margins hold this many rounds."""
        if n_rounds in self._due:
            self._readings[n_rounds] = self._meter.read()

    @np.errstate(all="ignore")
    def finish(self, n_rounds: int) -> Curve:
        """Return the curve, once this many rounds have been solved."""
        self._shard.add(int(self._problem.layout.round_start[n_rounds]))
        self._readings[n_rounds] = self._meter.read()
        read, readings = np.array(list(self._readings)), np.array(list(self._readings.values()))
        change = np.concatenate([[0.0], self._changes(n_rounds)])
        fall, effort = change.cumsum(), np.abs(change).cumsum()
        loss = fall + np.interp(effort, effort[read], readings - fall[read])
        exact = np.isfinite(loss) & self._is_quadratic
        loss[read], exact[read] = readings, True
        return Curve(loss, exact)

    @property
    def _is_quadratic(self) -> bool:
        return self._problem.loss.family == "squared" and self._problem.layout.n_parallel.max() == 1

    def _changes(self, n_rounds: int) -> Host:
        problem, shard = self._problem, self._shard
        starts = problem.layout.leaf_start[problem.layout.round_start[: n_rounds + 1]]
        leaves = slice(int(starts[-1]))
        gradient, hessian = shard.backend.download(shard.sums[:2, leaves])
        value = shard.backend.download(shard.trees.value[leaves])
        change = np.add.reduceat(value * (gradient + hessian * value / 2), starts[:-1])
        return change * (problem.score_per_gradient / self._meter.weight)


class SourceMonitor:
    """Adds up the untouched source's margins for evaluation rows, while their leaves are known."""

    def __init__(self, problem: Problem, sets: Sequence[tuple[SummingShard, Sample]]) -> None:
        old = problem.source.ensemble
        trees = upload_trees(sets[0][0].backend, old.layout, old.leaf_value)
        self._problem, self._sets = problem, sets
        self._shards = [Shard(shard.finder, trees) for shard, _ in sets]
        for shard, (_, sample) in zip(self._shards, sets, strict=True):
            shard.start(sample.start(old.intercept))

    def follow(self) -> None:
        """Add the trees that each set's window has gained."""
        for shard in self._shards:
            if (n_found := shard.finder.window.trees.stop) > shard.n_added:
                shard.add(n_found)

    def finish(self, team: Team) -> Host:
        """Return the source's loss on each set. This overwrites the margins of their shards."""
        losses = []
        for old, (shard, sample) in zip(self._shards, self._sets, strict=True):
            old.add(old.trees.layout.n_trees)
            shard.margin[...] = old.margin
            losses.append(LossMeter(self._problem, shard, sample, team).read())
        return np.array(losses)
