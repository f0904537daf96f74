"""What each kind of cell times on both sides, and how it checks our result."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import transferboost_gpu as tb

from . import workloads
from .workloads import LEARNING_RATE, REG_LAMBDA, Workload, library_margins, library_refit

_CHECKED_ROWS = 20_000


@dataclass(frozen=True)
class Setup:
    workload: Workload
    model: Any
    X: Any
    y: np.ndarray
    device: str
    n_jobs: int

    @property
    def where(self) -> dict[str, Any]:
        return {"device": self.device, "n_jobs": self.n_jobs}

    @property
    def some_rows(self) -> Any:
        return self.X[:_CHECKED_ROWS]

    def refit(self, **settings: Any) -> Any:
        return tb.refit(self.model, self.X, self.y, **{**self.where, **settings}).model

    def library_refit(self, n_jobs: int | None = None, objective: Any = None) -> Any:
        n_jobs = n_jobs or self.n_jobs
        return library_refit(self.workload, self.model, self.X, self.y, n_jobs, objective)

    def agree(self, ours: Any, theirs: Any) -> bool:
        """Whether two models, or two arrays of predictions, agree."""
        one, other = (
            side if isinstance(side, np.ndarray) else library_margins(side, self.some_rows)
            for side in (ours, theirs)
        )
        return workloads.disagreement(one, other, self.workload.n_trees) <= 1


@dataclass(frozen=True)
class Contest:
    """Two calls to time, and a check that is given both of their results."""

    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    check: Callable[[Any, Any], bool]


def _refit(setup: Setup, loaded: bool = False) -> Contest:
    ours = replace(setup, model=tb.load(setup.model)) if loaded else setup
    # The timed call has the defaults, which also find the intercept. The libraries' do not.
    settings = workloads.settings_of_library_refit(setup.workload, setup.model)
    return Contest(
        ours.refit,
        setup.library_refit,
        lambda _, theirs: setup.agree(ours.refit(**settings), theirs),
    )


def _refit_checked_by_numpy(setup: Setup) -> Contest:
    """The libraries ignore constraints, and do not make leaves quantiles."""
    return Contest(
        setup.refit,
        setup.library_refit,
        lambda ours, _: setup.agree(ours, setup.refit(device="numpy")),
    )


def _logistic(xp: Any, margin: Any, y: Any) -> tuple[Any, Any]:
    p = 1 / (1 + xp.exp(-margin))
    return p - y, p * (1 - p)


def _users_loss(setup: Setup) -> Contest:
    """LightGBM's refit takes no function, so its side is the same loss built in."""
    settings = workloads.settings_of_library_refit(setup.workload, setup.model)
    settings["base_score"] = np.log(settings["base_score"] / (1 - settings["base_score"]))
    return Contest(
        partial(setup.refit, objective=_logistic),
        partial(setup.library_refit, objective=lambda margin, _: _logistic(np, margin, setup.y)),
        lambda _, theirs: setup.agree(setup.refit(objective=_logistic, **settings), theirs),
    )


def _numpy_backend(setup: Setup) -> Contest:
    return _refit(Setup(setup.workload, setup.model, setup.X, setup.y, "numpy", 1))


def _predict(setup: Setup, loaded: bool = False) -> Contest:
    model = tb.load(setup.model) if loaded else setup.model
    if setup.workload.library == "xgboost":
        theirs = partial(setup.model.inplace_predict, setup.X)
    else:
        theirs = partial(setup.model.predict, setup.X, num_threads=setup.n_jobs)
    return Contest(partial(tb.predict, model, setup.X, **setup.where), theirs, setup.agree)


def _apply(setup: Setup) -> Contest:
    return Contest(
        partial(tb.apply, setup.model, setup.X, **setup.where),
        partial(workloads.library_leaves, setup.model, setup.X, setup.n_jobs),
        np.array_equal,
    )


def _pred_leaf_and_numpy(setup: Setup) -> Contest:
    """What one writes by hand. It stops at the leaf values, and builds no model."""

    def by_hand() -> np.ndarray:
        leaves, y = workloads.library_leaves(setup.model, setup.X, setup.n_jobs), setup.y
        margin = np.full(len(y), np.log(y.mean(dtype=float) / (1 - y.mean(dtype=float))))
        for leaf in leaves.T:
            leaf = leaf.astype(np.intp)
            G, H = (np.bincount(leaf, term) for term in _logistic(np, margin, y))
            margin -= (LEARNING_RATE * G / (H + REG_LAMBDA))[leaf]
        return margin[:_CHECKED_ROWS]

    return Contest(setup.refit, by_hand, setup.agree)


def _wrapper(setup: Setup) -> Any:
    """Return a scikit-learn wrapper with the model's trees, which transferboost needs."""
    library = import_module(setup.workload.library)
    settings = {"learning_rate": LEARNING_RATE, "reg_lambda": REG_LAMBDA, "n_jobs": setup.n_jobs}
    if setup.workload.library == "xgboost":
        wrapper = library.XGBClassifier(n_estimators=setup.workload.n_trees, **settings)
        wrapper.load_model(setup.model.save_raw())
        vars(wrapper).update(settings)
        return wrapper
    wrapper = library.LGBMClassifier(n_estimators=1, verbose=-1, **settings)
    wrapper.fit(setup.X[:1000], setup.y[:1000])._Booster = setup.model
    return wrapper.set_params(n_estimators=setup.workload.n_trees)


def _learner(package: str, setup: Setup, wrapper: Any, **where: Any) -> Any:
    prefix = "XGB" if setup.workload.library == "xgboost" else "LGBM"
    learner = getattr(import_module(f"{package}.models"), f"{prefix}TransferLearner")
    return learner(wrapper, float(setup.y.mean(dtype=float)), **where).fit(setup.X, setup.y)


def _transferboost(setup: Setup) -> Contest:
    wrapper = _wrapper(setup)
    return Contest(
        partial(_learner, "transferboost_gpu", setup, wrapper, **setup.where),
        partial(_learner, "transferboost", setup, wrapper),
        lambda *both: setup.agree(*(side.predict_proba(setup.some_rows) for side in both)),
    )


def _transferboost_api(setup: Setup) -> Contest:
    wrapper = _wrapper(setup)
    return Contest(
        partial(_learner, "transferboost_gpu", setup, wrapper, **setup.where),
        partial(tb.refit, wrapper, setup.X, setup.y, **setup.where),
        lambda ours, theirs: setup.agree(
            ours.predict_proba(setup.some_rows)[:, 1], theirs.predict(setup.some_rows)
        ),
    )


def _estimator(setup: Setup) -> Contest:
    return Contest(
        lambda: tb.TransferClassifier(setup.model, **setup.where).fit(setup.X, setup.y),
        partial(tb.refit, setup.model, setup.X, setup.y, **setup.where),
        lambda ours, theirs: setup.agree(
            ours.predict_proba(setup.some_rows)[:, 1], theirs.predict(setup.some_rows)
        ),
    )


def _command_line(setup: Setup) -> Contest:
    """Both sides read the same Parquet file and model, and write a model, in this process."""
    import pyarrow
    from pyarrow import parquet

    from transferboost_gpu.cli import main

    folder = tempfile.TemporaryDirectory()
    suffix = ".ubj" if setup.workload.library == "xgboost" else ".txt"
    source, data, ours, theirs = (
        Path(folder.name, name)
        for name in (f"source{suffix}", "rows.parquet", f"ours{suffix}", f"theirs{suffix}")
    )
    setup.model.save_model(source)
    columns = {f"Column_{number}": column for number, column in enumerate(setup.X.T)}
    parquet.write_table(pyarrow.table({**columns, "y": setup.y}), data, use_dictionary=False)

    def command() -> None:
        where = ["--device", setup.device, "--n-jobs", str(setup.n_jobs)]
        with contextlib.redirect_stdout(io.StringIO()):
            main(["refit", str(source), str(data), "--target", "y", "--output", str(ours), *where])

    def call() -> None:
        table = parquet.read_table(data)
        tb.refit(source, table.drop_columns("y"), table["y"], **setup.where).save(theirs)

    def check(*_: Any) -> bool:
        with folder:
            return setup.agree(
                *(tb.predict(path, setup.some_rows, **setup.where) for path in (ours, theirs))
            )

    return Contest(command, call, check)


def _read_and_write(setup: Setup) -> Contest:
    """Ours starts and ends at a Booster, so it includes the library's own save and load."""
    library, model = import_module(setup.workload.library), setup.model
    refit = tb.refit(model, setup.X, setup.y, decay_rate=1, **setup.where).refit

    def theirs() -> Any:
        if setup.workload.library == "xgboost":
            return library.Booster(model_file=model.save_raw("ubj"))
        return library.Booster(model_str=model.model_to_string())

    return Contest(lambda: tb.load(model).build(refit), theirs, setup.agree)


CONTESTS: dict[str, Callable[[Setup], Contest]] = {
    "refit": _refit,
    "refit, loaded": partial(_refit, loaded=True),
    "refit, not the library's result": _refit_checked_by_numpy,
    "a user's loss": _users_loss,
    "predict": _predict,
    "predict, loaded": partial(_predict, loaded=True),
    "apply": _apply,
    "pred_leaf and NumPy": _pred_leaf_and_numpy,
    "transferboost": _transferboost,
    "NumPy backend, one thread": _numpy_backend,
    "scikit-learn": _estimator,
    "transferboost's API": _transferboost_api,
    "command line": _command_line,
    "read and write": _read_and_write,
}
