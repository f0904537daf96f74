"""The public function."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..api import load
from ..fitting import state_bytes
from ..job import Job, Resources, progress_bar, run_job
from ..options import Options
from ..problem import pose
from ..report import Report
from ..result import RefitResult
from ..rounds import run_rounds
from ..rows import RowSource
from ..source import Refit
from ..stopwatch import Stopwatch
from .averaging import choose_weights
from .folds import make_folds, read_groups, read_seed
from .judge import Judge
from .search import Search


def refit_cv(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    random_state: Any = 0,
    sample_weight: Any = None,
    base_margin: Any = None,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> RefitResult:
    """Refit a model, choosing by cross-validation how much of it to keep and how hard to shrink."""
    options, stopwatch, rng = Options.of(settings), Stopwatch(), read_seed(random_state)
    source = load(model)
    rows = RowSource(source, X, missing, categories)
    problem, sample = pose(source, y, sample_weight, base_margin, options)
    rows.expect(sample.n_rows)
    _ = problem.score
    groups = read_groups(groups, sample.n_rows)
    folds = make_folds(cv, sample, problem.classes is not None, groups, rng)
    resources = Resources(device, n_jobs, memory_limit)

    def work(job: Job) -> RefitResult:
        search = Search(problem, job, sample, rng)
        total = (len(folds) + 1) * len(search.corrections) * problem.layout.n_rounds
        with progress_bar(total, progress) as advance:
            margins = search.held_out_margins(folds, advance)
            judge = Judge(problem, sample.take(np.concatenate([f.held_out for f in folds])))
            start, leaves = search.average(choose_weights(judge, margins, rng), advance)
        final = replace(problem)
        rule = problem.rule
        vars(final)["rule"] = replace(
            rule, rate=0 * rule.rate, offset=start.leaves(problem) + leaves
        )
        base = replace(start, slope=0 * start.slope).margin(search.source_sum, sample)
        fitted = run_rounds(final, (job.finder(job.rows[0]), replace(sample, base_margin=base)))
        ensemble = replace(fitted.ensemble, intercept=start.intercept)
        refit = Refit(ensemble, fitted.sums, problem.training, job.rows[0].schema)
        return RefitResult(source, refit, Report(job.backend.describe(), {}, []), resources)

    state = state_bytes(problem, sample)
    return run_job(work, [rows], resources, state, problem.layout.n_leaves, stopwatch)
