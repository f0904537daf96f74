"""The public functions."""

from typing import Any

from .arrays import Array
from .fitting import fit, read_evaluation_sets
from .formats import read_source
from .job import Job, Resources, run_job
from .options import Options
from .prediction import find_leaf_ids, predict_rows
from .problem import pose
from .result import RefitResult
from .rows import PreparedRows, RowSource
from .source import Source
from .stopwatch import Stopwatch


def load(model: Any) -> Source:
    """Parse a model once, for use wherever ``model`` is accepted.

    ``model`` is an XGBoost or LightGBM Booster, a fitted scikit-learn wrapper of one, a fitted
    Pipeline that ends in one, the path or bytes of a saved model, or the result of a refit.
    """
    return read_source(model.model if isinstance(model, RefitResult) else model)


def refit(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    base_margin: Any = None,
    eval_set: Any = None,
    early_stopping_rounds: int | None = None,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> RefitResult:
    """Keep a model's trees, and recompute its leaves for ``X`` and ``y``.

    Parameters
    ----------
    model
        Anything that ``load`` accepts. It is never changed.
    X
        An array, frame or sparse matrix, an iterable of batches of those, or prepared rows.
    y, sample_weight
        One label and weight for each row. Class labels may be strings or booleans.
    base_margin
        Each row's starting margin, in place of the intercept.
    eval_set, early_stopping_rounds
        A list of ``(X, y[, sample_weight[, base_margin]])`` to score after each round. With the
        latter, the model is cut to the best round on the last entry.
    missing
        A value that counts as missing besides NaN; by default the XGBoost wrapper's.
    categories
        ``{column: [values in training order]}``, where the model does not hold these lists.
    device
        ``"auto"``, ``"cuda"``, ``"cuda:1"``, ``"cpu"`` or ``"numpy"``.
    n_jobs, memory_limit, progress
        CPU threads; bytes of device memory; whether to show a bar. By default all cores, most of
        the free memory, and a bar on a terminal for long work.
    **settings
        Each defaults to the source's, or to the new loss's default if ``objective`` changes it:

        - ``objective``: either library's name for a loss, or ``(xp, margin, y) -> (g, h)``.
        - ``learning_rate``: a number, or one for each round.
        - ``reg_lambda``: unless given, at least the mean sample weight.
        - ``reg_alpha``, ``max_delta_step``, ``monotone_constraints``, ``cat_l2``, ``path_smooth``.
        - ``scale_pos_weight``, ``is_unbalance``, ``class_weight``.
        - ``sigmoid``, ``poisson_max_delta_step``, ``tweedie_variance_power``, ``huber_slope``,
          ``fair_c``, ``quantile_alpha``: the loss's own.
        - ``base_score``: the starting prediction; by default the best constant for ``y``.
        - ``decay_rate``: the share of each old leaf to keep; 0 by default.
    """
    options, stopwatch = Options.of(settings), Stopwatch()
    with stopwatch.stage("read model"):
        source = load(model)
    with stopwatch.stage("check input"):
        rows = RowSource(source, X, missing, categories)
        problem, sample = pose(source, y, sample_weight, base_margin, options)
        held_out = read_evaluation_sets(
            problem, sample, eval_set, early_stopping_rounds, missing, categories, training=rows
        )
    resources = Resources(device, n_jobs, memory_limit)
    sets = [(rows, sample), *held_out]
    return fit(problem, sets, early_stopping_rounds, resources, progress, stopwatch)


def prepare(
    model: Any,
    X: Any,
    *,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
) -> PreparedRows:
    """Bin rows once, for use wherever ``X`` is accepted, with any labels and settings.

    Their leaves are found on first use, and kept too where they fit in memory.
    """
    source = load(model)

    def work(job: Job) -> PreparedRows:
        job.rows[0].reusable = True
        return job.rows[0]

    rows, resources = (
        RowSource(source, X, missing, categories),
        Resources(device, n_jobs, memory_limit),
    )
    layout = source.ensemble.layout
    return run_job(work, [rows], resources, 8 * layout.n_outputs + 16, layout.n_leaves)


def apply(
    model: Any,
    X: Any,
    *,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
) -> Array:
    """Return the (n_rows, n_trees) int32 leaf of each row in each tree, in the library's numbering.

    Rows that are on the GPU give a CuPy array there, and all others a NumPy array.
    """
    rows = RowSource(load(model), X, missing, categories)
    return find_leaf_ids(rows, Resources(device, n_jobs, memory_limit))


def predict(
    model: Any,
    X: Any,
    raw: bool = False,
    *,
    base_margin: Any = None,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
) -> Array:
    """Return, in float64, what the model's Booster predicts, or with ``raw`` its margins.

    ``base_margin`` takes the place of the intercept. Rows that are on the GPU give a CuPy array
    there, and all others a NumPy array.
    """
    source = load(model)
    rows = RowSource(source, X, missing, categories)
    resources = Resources(device, n_jobs, memory_limit)
    return predict_rows(source.ensemble, source.schema.library, rows, raw, base_margin, resources)
