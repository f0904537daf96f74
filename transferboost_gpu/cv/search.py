"""Fits every candidate in every fold, and then the chosen ones on all rows."""

from collections.abc import Callable, Sequence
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
from .corrections import Batch, Correction, make_batches
from .folds import Fold, thin
from .judge import Judge
from .starts import CONSTANT, Start, available_starts, fit_starts

_MOST_REGRESSED = 1 << 16
"""More rows than this say little more of a slope and an intercept."""


class Search:
    """The candidates for one problem and its rows.

    Attributes
    ----------
    starts
        By name, fitted to all rows.
    """

    def __init__(
        self, problem: Problem, job: Job, sample: Sample, rng: np.random.Generator
    ) -> None:
        self._problem, self._job, self._sample, self._rng = problem, job, sample, rng
        self._rows, backend, layout = job.rows[0], job.backend, problem.layout
        self._rows.reusable = True
        finder, old = job.finder(self._rows), problem.source.ensemble
        trees_only = replace(old, intercept=np.zeros_like(old.intercept))
        self._source_sum = backend.download(margins_of(trees_only, finder))
        trees = upload_trees(backend, layout, np.zeros(layout.n_leaves))
        shard = SummingShard(finder, trees, sample, problem.one_hot, problem.gradient)
        self._best = choose_intercept(problem, sample, shard, ALONE)

        weighted = np.arange(sample.n_rows) if sample.weight is None else sample.weight.nonzero()[0]
        few = thin(weighted, _MOST_REGRESSED, rng)
        self._names = available_starts(problem)
        self.starts = self._fit_starts(few)
        self.starts[CONSTANT] = replace(self.starts[CONSTANT], intercept=self._best)

        some = sample.take(few)
        judge, mean_weight = Judge(problem, some), some.total_weight / some.n_rows
        margins = self._margins(self.starts, few)
        hessians = {name: judge.mean_hessian(each) * mean_weight for name, each in margins.items()}
        self.corrections = list_corrections(problem, hessians, len(weighted))
        self._stops = list_stops(layout.n_rounds)
        self.candidates = [Candidate(name) for name in self.starts] + [
            Candidate(correction.start, correction, stop)
            for correction in self.corrections
            for stop in self._stops
        ]

    def held_out_margins(self, folds: Sequence[Fold], advance: Callable[[int], object]) -> Host:
        """Return (n_candidates, n_outputs, n_rows) margins of each fold's held-out rows in turn."""
        batches = make_batches(self._problem, self.corrections, self._sample.n_rows)
        return np.concatenate([self._hold_out(fold, batches, advance) for fold in folds], axis=-1)

    def correct(
        self, corrections: Sequence[Correction], advance: Callable[[int], object]
    ) -> dict[Correction, Host]:
        """Return the leaves of some corrections on all rows: NaN for one that diverges."""
        finder, margins = self._job.finder(self._rows), self._margins(self.starts, None)
        leaves: dict[Correction, Host] = {}
        for batch in make_batches(self._problem, corrections, self._sample.n_rows):
            fitted = batch.fit(finder, self._sample, margins, advance)
            leaves.update(zip(batch.corrections, fitted, strict=True))
        return leaves

    def _hold_out(self, fold: Fold, batches: list[Batch], advance: Callable[[int], object]) -> Host:
        job, sample = self._job, self._sample.take(fold.fitted)
        starts = self._fit_starts(thin(fold.fitted, _MOST_REGRESSED, self._rng))
        fitted, held_out = (job.finder(self._rows.take(job.backend, rows)) for rows in fold)
        before, after = (self._margins(starts, rows) for rows in fold)
        margins = list(after.values())
        for batch in batches:
            values = batch.fit(fitted, sample, before, advance)
            sums = batch.sums_after(values, held_out, self._stops)
            for correction, by_stop in zip(batch.corrections, sums, strict=True):
                margins.extend(after[correction.start] + by_stop)
        return np.stack(margins)

    def _fit_starts(self, rows: Host) -> dict[str, Start]:
        sample, source_sum = self._sample.take(rows), self._source_sum.take(rows, axis=1)
        return fit_starts(self._names, self._problem, sample, source_sum, self._best)

    def _margins(self, starts: dict[str, Start], rows: Host | None) -> dict[str, Host]:
        sample, source_sum = self._sample, self._source_sum
        if rows is not None:
            sample, source_sum = sample.take(rows), source_sum.take(rows, axis=1)
        return {name: start.margin(source_sum, sample) for name, start in starts.items()}
