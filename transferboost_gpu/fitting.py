"""Runs a whole refit: checks, binning, rounds and the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .intercept import given_intercept
from .job import Job, Resources, progress_bar, run_job
from .labels import Sample
from .problem import Problem
from .report import Report
from .result import RefitResult
from .rounds import run_rounds
from .rows import RowSource
from .source import Refit
from .stopwatch import Stopwatch
from .team import ALONE, Team


def fit(
    problem: Problem,
    sets: Sequence[tuple[RowSource, Sample]],
    patience: int | None,
    resources: Resources,
    progress: bool | None,
    stopwatch: Stopwatch,
    team: Team = ALONE,
) -> RefitResult:
    """Refit on the first of ``sets``, and evaluate on the others."""
    for rows, sample in sets:
        rows.expect(sample.n_rows)
    if problem.options.base_score is not None:
        given_intercept(problem)

    def work(job: Job) -> RefitResult:
        with stopwatch.stage("rounds"), progress_bar(problem.layout.n_rounds, progress) as advance:
            pairs = [(job.finder(rows), s) for rows, (_, s) in zip(job.rows, sets, strict=True)]
            fitted = run_rounds(problem, pairs[0], pairs[1:], patience, team, advance)
        rates = problem.training.learning_rate
        assert rates is not None
        training = replace(problem.training, learning_rate=rates[: fitted.ensemble.layout.n_rounds])
        refit = Refit(fitted.ensemble, fitted.sums, training, job.rows[0].schema)
        report = Report(job.backend.describe(), dict(stopwatch.seconds), fitted.held_out.tolist())
        return RefitResult(problem.source, refit, report, resources)

    inputs = [rows for rows, _ in sets]
    state = state_bytes(problem, sets[0][1])
    return run_job(work, inputs, resources, state, problem.layout.n_leaves, stopwatch)


def state_bytes(problem: Problem, sample: Sample) -> int:
    """Return what a refit keeps on the device for each row, besides codes and leaf numbers."""
    margins = 8 * problem.layout.n_outputs * (1 if sample.base_margin is None else 2)
    labels = len(sample.label) * sample.label.itemsize + (0 if sample.weight is None else 8)
    sorting = 0 if problem.loss.quantile is None else 80
    return margins + labels + sorting


def read_evaluation_sets(
    problem: Problem,
    sample: Sample,
    eval_set: Any,
    patience: int | None,
    missing: float | None,
    categories: Any,
) -> list[tuple[RowSource, Sample]]:
    """Check ``eval_set`` and ``early_stopping_rounds``."""
    entries = [] if eval_set is None else eval_set
    if isinstance(entries, tuple) and not all(isinstance(entry, tuple) for entry in entries):
        entries = [entries]
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, tuple | list) and 2 <= len(entry) <= 4 for entry in entries
    ):
        raise TypeError("eval_set must be a list of (X, y[, sample_weight[, base_margin]]).")
    if patience is not None and not (hasattr(patience, "__index__") and patience >= 1):
        raise ValueError(f"early_stopping_rounds is {patience!r}. Pass a whole number from 1.")
    if patience is not None and not entries:
        raise ValueError("early_stopping_rounds needs rows to judge by. Pass eval_set=[(X, y)].")
    if entries:
        _ = problem.score

    sets = []
    for number, entry in enumerate(entries):
        X, y, weight, base_margin = (*entry, None, None)[:4]
        if (base_margin is None) != (sample.base_margin is None):
            raise ValueError(
                f"eval_set[{number}] needs a base margin exactly if the refit has one. Pass "
                "base_margin= and (X, y, sample_weight, base_margin), or neither."
            )
        held_out = problem.encode(y, weight, base_margin, f"eval_set[{number}]")
        sets.append((RowSource(problem.source, X, missing, categories), held_out))
    return sets
