"""Rows and trained models to time, the libraries' own refits, and the test of agreement."""

import hashlib
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

LEARNING_RATE, REG_LAMBDA = 0.1, 1.0
N_CLASSES = 10

_MODELS = Path(__file__).parent / ".models"
_OBJECTIVES = {
    "binary": ({"objective": "binary:logistic"}, {"objective": "binary"}),
    "squared": ({"objective": "reg:squarederror"}, {"objective": "regression"}),
    "classes": (
        {"objective": "multi:softprob", "num_class": N_CLASSES},
        {"objective": "multiclass", "num_class": N_CLASSES},
    ),
    "tweedie": ({"objective": "reg:tweedie"}, {"objective": "tweedie"}),
    "quantile": (
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"objective": "quantile", "alpha": 0.9},
    ),
}


@dataclass(frozen=True)
class Workload:
    """A model and the rows to refit it on.

    Attributes
    ----------
    library : "xgboost" or "lightgbm"
    depth, n_leaves
        With a depth, trees grow level by level. Otherwise they grow leaf-wise to ``n_leaves``.
    loss : "binary", "squared", "classes", "tweedie" or "quantile"
    columns : "numbers", "categories", "sparse" or "flights"
        A fifth of the columns have 30 categories; or 95% of entries are absent; or real data.
    """

    library: str
    n_rows: int = 1_000_000
    n_columns: int = 50
    n_trees: int = 200
    depth: int | None = 6
    n_leaves: int | None = None
    loss: str = "binary"
    columns: str = "numbers"
    monotone: bool = False

    @property
    def n_rounds(self) -> int:
        return self.n_trees // N_CLASSES if self.loss == "classes" else self.n_trees


def make_rows(workload: Workload, seed: int = 1) -> tuple[Any, np.ndarray]:
    """Return ``X`` and ``y``. Numbers are float32, with one in a hundred missing."""
    if workload.columns == "flights":
        return _flights(workload, seed)
    random = np.random.default_rng(seed)
    n_rows, n_columns = workload.n_rows, workload.n_columns
    weights = np.random.default_rng(0).normal(size=n_columns) / np.sqrt(1 + np.arange(n_columns))
    if workload.columns == "sparse":
        from scipy import sparse

        X = sparse.random(n_rows, n_columns, 0.05, "csr", np.float32, random)
        return X, _labels(workload.loss, 4 * (X @ weights), random)

    X = random.standard_normal((n_rows, n_columns), np.float32)
    # Not X @ weights: BLAS threads would go on spinning through whatever is timed next.
    linear = np.einsum("ij,j->i", X, weights.astype(np.float32))
    signal = linear / 2 + X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])
    if workload.columns == "categories":
        import pandas as pd

        frame = pd.DataFrame(X, columns=[f"x{number}" for number in range(n_columns)])
        for name in frame.columns[::5]:
            codes = np.clip(frame[name].to_numpy() * 6 + 15, 0, 29).astype(np.int8) % 30
            frame[name] = pd.Categorical.from_codes(codes, [f"c{7 * c % 30}" for c in range(30)])
        return frame, _labels(workload.loss, signal, random)
    X.flat[random.integers(X.size, size=X.size // 100)] = np.nan
    return X, _labels(workload.loss, signal, random)


def _labels(loss: str, signal: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noisy = signal + random.standard_normal(len(signal), np.float32)
    if loss == "binary":
        return (noisy > 0).astype(np.float32)
    if loss == "classes":
        return np.clip(np.floor(1.5 * noisy + N_CLASSES / 2), 0, N_CLASSES - 1).astype(np.float32)
    return (np.maximum(noisy, 0) if loss == "tweedie" else noisy).astype(np.float32)


def _flights(workload: Workload, seed: int) -> tuple[Any, np.ndarray]:
    from examples.flights import FEATURES, load_flights

    arrived = load_flights().dropna(subset="delayed")
    drawn = arrived.sample(min(workload.n_rows, len(arrived)), random_state=seed)
    return drawn[FEATURES], drawn["delayed"].to_numpy(np.float32)


def parameters(workload: Workload, n_jobs: int = 0) -> dict[str, Any]:
    """Return the library's training parameters."""
    for_xgboost, for_lightgbm = _OBJECTIVES[workload.loss]
    directions = ((1, 0, 0, -1) * workload.n_columns)[: workload.n_columns]
    shared: dict[str, Any] = {"learning_rate": LEARNING_RATE, "nthread": n_jobs}
    if workload.monotone:
        shared["monotone_constraints"] = directions
    if workload.library == "xgboost":
        leafwise = {"grow_policy": "lossguide", "max_leaves": workload.n_leaves, "max_depth": 0}
        growth = {"max_depth": workload.depth} if workload.depth else leafwise
        return {**shared, **for_xgboost, **growth, "lambda": REG_LAMBDA}
    return {
        **shared,
        **for_lightgbm,
        "max_depth": workload.depth or -1,
        "num_leaves": 2**workload.depth if workload.depth else workload.n_leaves,
        "lambda_l2": REG_LAMBDA,
        "cat_l2": 0,
        "verbose": -1,
    }


def trained(workload: Workload) -> Any:
    """Return a Booster trained on other rows of the same kind. It is kept on disk."""
    library = import_module(workload.library)
    heavy = workload.n_columns * workload.n_trees > 100_000
    workload = replace(workload, n_rows=20_000 if heavy else 100_000)
    digest = hashlib.sha256(f"{workload}{library.__version__}".encode()).hexdigest()[:16]
    path = _MODELS / f"{digest}.{'ubj' if workload.library == 'xgboost' else 'txt'}"
    if not path.exists():
        X, y = make_rows(workload, seed=0)
        rows = _dmatrix(X, y) if workload.library == "xgboost" else library.Dataset(X, y)
        _MODELS.mkdir(exist_ok=True)
        partial = path.with_stem(f"{digest}-{time.time_ns()}")
        library.train(parameters(workload), rows, workload.n_rounds).save_model(partial)
        partial.replace(path)
    model = library.Booster(model_file=path)
    if workload.library == "xgboost":
        model.set_param(parameters(workload))
    return model


def _dmatrix(X: Any, y: Any = None, n_jobs: int = 0) -> Any:
    import xgboost

    return xgboost.DMatrix(X, y, enable_categorical=True, nthread=n_jobs or None)


def library_refit(
    workload: Workload, model: Any, X: Any, y: np.ndarray, n_jobs: int, objective: Any = None
) -> Any:
    """Return the Booster that XGBoost's refresh updater or LightGBM's ``refit`` makes.

    ``objective`` is a function in XGBoost's form; LightGBM's ``refit`` takes none.
    """
    if workload.library == "lightgbm":
        model.params.update(parameters(workload, n_jobs))
        return model.refit(X, y, decay_rate=0.0, num_threads=n_jobs)
    import xgboost

    # The updater raises on monotone constraints, and up to 3.3 it zeroes light leaves.
    refresh = {**parameters(workload, n_jobs), "process_type": "update", "updater": "refresh"}
    refresh |= {"monotone_constraints": "()", "min_child_weight": 0}
    with warnings.catch_warnings(action="ignore"):
        rows = _dmatrix(X, y, n_jobs)
        return xgboost.train(refresh, rows, workload.n_rounds, xgb_model=model, obj=objective)


def settings_of_library_refit(workload: Workload, model: Any) -> dict[str, Any]:
    """Return the keywords that make our refit do what the library's does.

    XGBoost keeps the old intercept. LightGBM starts at a margin of 0, and gives its first round
    a full step.
    """
    if workload.library == "xgboost":
        stored = re.search(r'"base_score":"\[?([^]"]*)', model.save_config())
        assert stored is not None
        score = np.array(stored[1].split(","), np.float32).astype(np.float64)
        return {"base_score": np.exp(score) if workload.loss == "classes" else score}
    rates = np.append(1.0, np.full(workload.n_rounds - 1, LEARNING_RATE))
    at_zero = {"binary": 0.5, "classes": 1.0, "tweedie": 1.0}.get(workload.loss, 0.0)
    return {"learning_rate": rates, "base_score": at_zero}


def library_margins(model: Any, X: Any) -> np.ndarray:
    if type(model).__module__.startswith("xgboost"):
        return model.predict(_dmatrix(X), output_margin=True)
    return model.predict(X, raw_score=True)


def library_leaves(model: Any, X: Any, n_jobs: int = 0) -> np.ndarray:
    if type(model).__module__.startswith("xgboost"):
        return model.predict(_dmatrix(X, None, n_jobs), pred_leaf=True)
    return model.predict(X, pred_leaf=True, num_threads=n_jobs)


def disagreement(margins: np.ndarray, reference: np.ndarray, n_trees: int) -> float:
    """Return the largest gap as a share of what is allowed, so that at most 1 means agreement.

    Allowed is 1e-5 of the reference's standard deviation, plus float32 rounding of its sums.
    """
    rounding = np.finfo(np.float32).eps * np.abs(reference).max() * np.sqrt(n_trees)
    return float(np.abs(margins - reference).max() / (1e-5 * reference.std() + rounding))


def timed(call: Callable[[], Any], patience: float = 1.0) -> tuple[float, Any]:
    """Return the median seconds of a call, repeated for ``patience`` seconds, and its result."""
    seconds: list[float] = []
    while not seconds or (sum(seconds) < patience and len(seconds) < 21):
        result = None  # so that two results are never in memory at once
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result
