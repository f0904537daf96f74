"""The public function."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..api import load
from ..fitting import make_result, state_bytes
from ..job import Job, Resources, progress_bar, run_job
from ..labels import Sample
from ..options import Options
from ..problem import Problem, pose
from ..result import RefitResult
from ..rounds import run_rounds
from ..rows import RowSource
from ..source import Source
from ..stopwatch import Stopwatch
from .blend import Blend, cross_validate
from .candidates import MOST_CANDIDATES, MOST_CORRECTIONS
from .corrections import batch_size
from .folds import Fold, make_folds, read_groups, read_seed, thin_held_out
from .search import Search
from .starts import CONSTANT

_CHOSEN_HERE = {
    "decay_rate": "how much of the source to keep",
    "base_score": "the intercept",
    "eval_set": "its own held-out rows, by cv=",
    "early_stopping_rounds": "where to stop",
}

_MOST_HELD_OUT_MARGINS = 1 << 22
"""Of all candidates together. Rows beyond these are fitted, but not scored."""


def refit_cv(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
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
    """Refit a model, choosing by cross-validation how much of it to keep and how hard to shrink.

    The result is a weighted average of candidates: a constant, the untouched source, the source
    under a fitted slope and intercept, and refits on top of those. ``report.selection`` lists
    them. The rows must be new to the source, or it will look better than it is.

    Parameters
    ----------
    cv
        A number of folds, which are shuffled, and stratified for classes; a scikit-learn
        splitter; or an iterable of ``(training rows, held-out rows)``. By default 5 folds, and 3
        from 10,000 rows.
    groups
        A group for each row. No group is divided between folds. A splitter is given them.
    random_state
        Seeds the folds.
    **settings
        Those of ``refit``, like the other keywords. A given ``learning_rate`` or ``reg_lambda``
        holds for every candidate. ``decay_rate``, ``base_score`` and a custom objective are
        refused.
    """
    options, stopwatch, rng = _read_options(settings), Stopwatch(), read_seed(random_state)
    with stopwatch.stage("read model"):
        source = load(model)
    with stopwatch.stage("check input"):
        rows = RowSource(source, X, missing, categories)
        problem, sample = pose(source, y, sample_weight, base_margin, _fill_gaps(options, source))
        problem = replace(problem, options=options)
        rows.expect(sample.n_rows)
        _ = problem.score
        groups = read_groups(groups, sample.n_rows)
        folds = make_folds(cv, sample, problem.classes is not None, groups, rng)
        most_scored = _MOST_HELD_OUT_MARGINS // (MOST_CANDIDATES * problem.layout.n_outputs)
        folds = thin_held_out(folds, max(most_scored, 20_000), rng)
    resources = Resources(device, n_jobs, memory_limit)

    def work(job: Job) -> RefitResult:
        blend = _choose(problem, job, sample, folds, rng, progress)
        with stopwatch.stage("rounds"):
            # A pass that leaves the values as they are gives their covers, gains and losses.
            rule = replace(problem.rule, rate=np.zeros(problem.layout.n_trees), offset=blend.leaves)
            pair = job.finder(job.rows[0]), sample
            fitted = run_rounds(
                problem, pair, report=True, rule=rule, intercept=blend.start.intercept
            )
        stored = _with_stored_settings(problem, blend)
        return make_result(stored, fitted, job, resources, selection=blend.describe(len(folds)))

    # Each row has a batch's margins, their starts, and a copy of its codes in a fold.
    size = min(batch_size(problem, sample.n_rows), MOST_CORRECTIONS)
    state = size * (state_bytes(problem, sample) + 8 * problem.layout.n_outputs)
    state += rows.binning.row_bytes
    return run_job(work, [rows], resources, state, size * problem.layout.n_leaves, stopwatch)


def _choose(
    problem: Problem,
    job: Job,
    sample: Sample,
    folds: list[Fold],
    rng: np.random.Generator,
    progress: bool | None,
) -> Blend:
    # A candidate that overflows has an infinite loss, and so no weight.
    with job.stopwatch.stage("cross-validation"), np.errstate(all="ignore"):
        search = Search(problem, job, sample, rng)
        n_rounds = (len(folds) + 1) * len(search.corrections) * problem.layout.n_rounds
        with progress_bar(n_rounds, progress) as advance:
            return cross_validate(problem, search, sample, folds, advance)


def _read_options(settings: Mapping[str, Any]) -> Options:
    for name, choice in _CHOSEN_HERE.items():
        value = settings.get(name)
        if value is not None and not (name == "decay_rate" and np.array_equal(value, 0)):
            raise ValueError(f"refit_cv chooses {choice}. Leave out {name}, or use refit.")
    return Options.of({name: settings[name] for name in settings.keys() - _CHOSEN_HERE.keys()})


def _lost_settings(options: Options, source: Source) -> list[str]:
    """Return the settings that neither the user nor an XGBoost file tells."""
    names = ("learning_rate", "reg_lambda", "reg_alpha")
    return [n for n in names if getattr(options, n) is None and getattr(source.training, n) is None]


def _fill_gaps(options: Options, source: Source) -> Options:
    """Give lost settings values to try. They make one candidate, which is judged like the rest."""
    trial: dict[str, Any] = {"learning_rate": 0.1, "reg_lambda": 0.0, "reg_alpha": 0.0}
    return replace(options, **{name: trial[name] for name in _lost_settings(options, source)})


def _with_stored_settings(problem: Problem, blend: Blend) -> Problem:
    """Settle what a later refit inherits: the settings that a refit of the source would use.

    Those that are lost become the ones with which a refit from a constant did best.
    """
    training, lost = problem.training, _lost_settings(problem.options, problem.source)
    origin = dict(training.origin)
    for name in ("learning_rate", "reg_lambda"):
        if getattr(problem.options, name) is None:
            origin[name] = f"stored for later refits: {origin[name]}"
    if "reg_alpha" in lost:
        origin["reg_alpha"] = "default, as the source's is not known"
    if {"learning_rate", "reg_lambda"} & set(lost):
        refits = [
            (loss, each.correction)
            for each, loss in zip(blend.candidates, blend.losses, strict=True)
            if each.correction and each.start == CONSTANT
            if each.n_rounds == problem.layout.n_rounds
        ]
        _, best = min(refits, key=lambda pair: pair[0])
        reg_lambda = best.reg_lambda if problem.loss.quantile is None else 0.0
        if reg_lambda != training.reg_lambda:
            training = replace(training, reg_lambda=reg_lambda, unfloored_lambda=None)
        training = replace(training, learning_rate=best.learning_rate)
        for name in ("learning_rate", "reg_lambda"):
            if getattr(problem.options, name) is None:
                origin[name] = "stored for later refits: the best in cross-validation"
    origin.setdefault("intercept", "the candidates' average")
    return replace(problem, training=replace(training, origin=origin))
