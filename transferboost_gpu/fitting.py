"""Runs a whole refit: checks, binning, rounds and the result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from .intercept import given_intercept
from .job import Job, Resources, progress_bar, run_job
from .labels import Sample
from .monitor import shares_scale
from .orderings import warn_of_orderings
from .problem import Problem
from .report import Report
from .report.facts import Facts
from .report.settings import note_settings
from .result import RefitResult
from .rounds import Fit, run_rounds
from .rows import PreparedRows, RowSource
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
    sets[0][0].expect(sets[0][1].n_rows)
    if problem.options.base_score is not None:
        given_intercept(problem)

    def work(job: Job) -> RefitResult:
        with stopwatch.stage("rounds"), progress_bar(problem.layout.n_rounds, progress) as advance:
            pairs = [(job.finder(rows), s) for rows, (_, s) in zip(job.rows, sets, strict=True)]
            fitted = run_rounds(problem, pairs[0], pairs[1:], patience, team, advance, report=True)
        return make_result(problem, fitted, job, resources, team, patience=patience)

    inputs = [rows for rows, _ in sets]
    # The report keeps a leaf number for each row, and the source's margins for evaluation rows.
    state = state_bytes(problem, sets[0][1]) + 2 + (8 * problem.layout.n_outputs if sets[1:] else 0)
    return run_job(work, inputs, resources, state, problem.layout.n_leaves, stopwatch)


def make_result(
    problem: Problem,
    fitted: Fit,
    job: Job,
    resources: Resources,
    team: Team = ALONE,
    selection: Mapping[str, Any] | None = None,
    patience: int | None = None,
) -> RefitResult:
    """Turn finished rounds into a result with its report. Every member of a team calls this.

    ``selection`` is plain data on what was chosen by cross-validation.
    """
    source, schema, rates = problem.source, job.rows[0].schema, problem.training.learning_rate
    assert rates is not None
    training = replace(problem.training, learning_rate=rates[: fitted.ensemble.layout.n_rounds])
    refit = Refit(fitted.ensemble, fitted.sums, training, schema)
    cautions = warn_of_orderings(source, refit)
    curve = fitted.training_loss
    facts = Facts(
        device=job.backend.describe(),
        seconds=dict(job.stopwatch.seconds),
        settings=note_settings(problem, schema, fitted.ensemble.intercept, patience),
        shares_scale=shares_scale(problem),
        training_loss=None if curve is None else curve.loss,
        training_exact=None if curve is None else curve.exact,
        held_out=fitted.held_out,
        source_loss=fitted.source_loss,
        unseen=[dict(team.total(Counter(rows.unseen))) for rows in job.rows],
        warnings=cautions,
        selection=None if selection is None else dict(selection),
    )
    return RefitResult(source, refit, Report(source, refit, facts), resources)


def state_bytes(problem: Problem, sample: Sample) -> int:
    """Return what a refit keeps on the device for each row, besides codes and leaf numbers."""
    margins = 8 * problem.layout.n_outputs * (1 if sample.base_margin is None else 2)
    labels = len(sample.label) * sample.label.itemsize + (0 if sample.weight is None else 8)
    sorting = 0 if problem.loss.quantile is None else 80
    return margins + labels + sorting


def evaluation_entries(eval_set: Any, patience: int | None) -> list[tuple[Any, ...]]:
    """Check the form of ``eval_set``, and return each entry as (X, y, weight, base margin)."""
    entries = [] if eval_set is None else eval_set
    if isinstance(entries, tuple) and not all(isinstance(entry, tuple) for entry in entries):
        entries = [entries]
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, tuple | list) and 2 <= len(entry) <= 4 for entry in entries
    ):
        raise TypeError("eval_set must be a list of (X, y[, sample_weight[, base_margin]]).")
    whole = isinstance(patience, Integral) and not isinstance(patience, bool)
    if patience is not None and not (whole and patience >= 1):
        raise ValueError(f"early_stopping_rounds is {patience!r}. Pass a whole number from 1.")
    if patience is not None and not entries:
        raise ValueError("early_stopping_rounds needs rows to judge by. Pass eval_set=[(X, y)].")
    return [(*entry, None, None)[:4] for entry in entries]


def read_evaluation_sets(
    problem: Problem,
    sample: Sample,
    eval_set: Any,
    patience: int | None,
    missing: float | None,
    categories: Any,
    team: Team = ALONE,
    training: RowSource | None = None,
) -> list[tuple[RowSource, Sample]]:
    """Check ``eval_set`` and ``early_stopping_rounds``.

    Rows are read as the ``training`` rows are, which may have been prepared with other keywords.
    """
    entries = evaluation_entries(eval_set, patience)
    if entries:
        _ = problem.score

    schema = None
    if training is not None:
        schema = training.reader.schema if training.prepared is None else training.prepared.schema
    sets = []
    for number, (X, y, weight, base_margin) in enumerate(entries):
        if (base_margin is None) != (sample.base_margin is None):
            raise ValueError(
                f"eval_set[{number}] needs a base margin exactly if the refit has one. Pass "
                "base_margin= and (X, y, sample_weight, base_margin), or neither."
            )
        held_out = problem.encode(y, weight, base_margin, f"eval_set[{number}]", team)
        sentinel, lists = (None, None) if isinstance(X, PreparedRows) else (missing, categories)
        try:
            rows = RowSource(problem.source, X, sentinel, lists, schema, team.size > 1)
            rows.expect(held_out.n_rows)
        except (TypeError, ValueError) as error:
            error.add_note(f"This is in eval_set[{number}].")
            raise
        sets.append((rows, held_out))
    return sets
