"""Fits every candidate in every fold, and then the chosen ones on all rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Host
from ..intercept import choose_intercept
from ..job import Job
from ..labels import Sample
from ..prediction import margins_of
from ..problem import Problem
from ..shard import SummingShard, upload_trees
from ..team import ALONE
from .candidates import Candidate, list_corrections, list_stops
from .corrections import Batch, Correction, batch_size
from .folds import Fold
from .judge import Judge
from .starts import Start, available_starts, fit_start

_MOST_REGRESSED = 1 << 16
"""More rows than this say little more of a slope and an intercept."""


class Search:
    """The candidates for one problem and its rows.

    Attributes
    ----------
    source_sum : (n_source_outputs, n_rows) float64
        The source's margins, less its intercept.
    constant : (n_outputs,) float64
        The best constant for all rows.
    starts
        Fitted to all rows.
    """

    def __init__(
        self, problem: Problem, job: Job, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.problem, self.job, self.sample, self.rng = problem, job, sample, rng
        self.rows, backend, layout = job.rows[0], job.backend, problem.layout
        self.rows.reusable = True
        finder, old = job.finder(self.rows), problem.source.ensemble
        trees_only = replace(old, intercept=np.zeros_like(old.intercept))
        self.source_sum = backend.download(margins_of(trees_only, finder))
        trees = upload_trees(backend, layout, np.zeros(layout.n_leaves))
        shard = SummingShard(finder, trees, sample, problem.one_hot, problem.gradient)
        self.constant = choose_intercept(problem, sample, shard, ALONE)

        weighted = np.arange(sample.n_rows) if sample.weight is None else sample.weight.nonzero()[0]
        few = thin(weighted, _MOST_REGRESSED, rng)
        self.starts = self._fit_starts(few)
        some = sample.take(few)
        judge, mean_weight = Judge(problem, some), some.total_weight / some.n_rows
        hessians = {
            name: float(judge.derivatives(margin)[1].sum(axis=1).mean()) * mean_weight
            for name, margin in self._margins(self.starts, few).items()
        }
        self.corrections = list_corrections(problem, hessians)
        self.stops = list_stops(layout.n_rounds)
        self.candidates = [Candidate(name) for name in self.starts] + [
            Candidate(correction.start, correction, stop)
            for correction in self.corrections
            for stop in self.stops
        ]

    def held_out_margins(self, folds: Sequence[Fold], advance: Callable[[int], object]) -> Host:
        """Return (n_candidates, n_outputs, n_rows) margins of each fold's held-out rows in turn."""
        job, parts = self.job, []
        batches = list(self._batches(self.corrections))
        for fold in folds:
            starts = self._fit_starts(thin(fold.fitted, _MOST_REGRESSED, self.rng))
            fitted, held_out = (job.finder(self.rows.take(job.backend, rows)) for rows in fold)
            before, after = (self._margins(starts, rows) for rows in fold)
            sample, margins = self.sample.take(fold.fitted), list(after.values())
            for batch in batches:
                values = batch.fit(fitted, sample, before, advance)
                sums = batch.sums_after(values, held_out, self.stops)
                for correction, by_stop in zip(batch.corrections, sums, strict=True):
                    margins.extend(after[correction.start] + by_stop)
            parts.append(np.stack(margins))
        return np.concatenate(parts, axis=-1)

    def average(self, weights: Host, advance: Callable[[int], object]) -> tuple[Start, Host]:
        """Fit the candidates that have weight to all rows, and return their weighted mean: of
        their starts, and of the leaves that correct those."""
        layout = self.problem.layout
        chosen = [pair for pair in zip(self.candidates, weights, strict=True) if pair[1] > 0]
        start = Start(
            sum(weight * self.starts[each.start].intercept for each, weight in chosen),
            sum(weight * self.starts[each.start].slope for each, weight in chosen),
        )
        shares: dict[Correction, Host] = {}
        for each, weight in chosen:
            if each.correction is not None:
                share = weight * (layout.tree_round < each.n_rounds)
                shares[each.correction] = shares.get(each.correction, 0.0) + share
        finder, leaves = self.job.finder(self.rows), np.zeros(layout.n_leaves)
        margins = self._margins(self.starts, np.arange(self.sample.n_rows))
        for batch in self._batches(list(shares)):
            fitted = batch.fit(finder, self.sample, margins, advance)
            for correction, values in zip(batch.corrections, fitted, strict=True):
                leaves += layout.per_leaf(shares[correction]) * values
        return start, leaves

    def _fit_starts(self, rows: Host) -> dict[str, Start]:
        sample, source_sum = self.sample.take(rows), self.source_sum[:, rows]
        return {
            name: fit_start(name, self.problem, sample, source_sum, self.constant)
            for name in available_starts(self.problem)
        }

    def _margins(self, starts: dict[str, Start], rows: Host) -> dict[str, Host]:
        sample, source_sum = self.sample.take(rows), self.source_sum[:, rows]
        return {name: start.margin(source_sum, sample) for name, start in starts.items()}

    def _batches(self, corrections: Sequence[Correction]) -> Iterator[Batch]:
        size = batch_size(self.problem, self.sample.n_rows)
        for first in range(0, len(corrections), size):
            yield Batch(self.problem, corrections[first : first + size])


def thin(rows: Host, most: int, rng: np.random.Generator) -> Host:
    """Return at most ``most`` of the rows, in order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
