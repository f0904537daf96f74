"""Seeded rows, labels of every kind, and small models trained on them."""

import functools
import warnings

import lightgbm as lgb
import numpy as np
import xgboost as xgb

from . import reference

LIBRARIES = ["xgboost", "lightgbm"]
XGBOOST_RELEASE = tuple(int(part) for part in xgb.__version__.split(".")[:2])
N_ROUNDS, RATE, CATEGORY = 6, 0.25, 3

OBJECTIVES = {
    "xgboost": {
        "real": {"objective": "reg:squarederror"},
        "binary": {"objective": "binary:logistic"},
        "classes": {"objective": "multi:softprob", "num_class": 3},
    },
    "lightgbm": {
        "real": {"objective": "regression"},
        "binary": {"objective": "binary"},
        "classes": {"objective": "multiclass", "num_class": 3},
    },
}


def rows(seed, n_rows=500):
    """Return four columns (plain, with NaN, plain, of codes) and labels by kind.

    Labels and weights are float32 numbers, which both libraries store without rounding.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    X[:, CATEGORY] = rng.integers(0, 9, n_rows)
    signal = X[:, 0] + np.sin(2 * X[:, 1]) - X[:, 0] * X[:, 2] / 2 + X[:, CATEGORY] % 3 - 1
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    real = signal + rng.normal(size=n_rows) / 2 + seed % 3
    labels = {
        "real": real,
        "binary": real > 1,
        "soft": 1 / (1 + np.exp(-real)),
        "classes": np.digitize(real, [0, 1.5]),
        "count": rng.poisson(np.exp(real / 3)),
        "positive": np.exp(real / 3),
        "two reals": np.column_stack([real, 5 + X[:, 2] - real]),
        "two binary": np.column_stack([real > 1, X[:, 2] > -1]),
        "weight": rng.uniform(0.1, 1.8, n_rows),
    }
    return X, {kind: y.astype(np.float32).astype(np.float64) for kind, y in labels.items()}


X_OLD, OLD = rows(0)
X_NEW, NEW = rows(1, 300)


def train(library, X, y, *, weight=None, margin=None, n_rounds=N_ROUNDS, codes=(), **params):
    """Return a Booster. ``codes`` are the columns that hold categories."""
    if library == "lightgbm":
        data = lgb.Dataset(
            X, y, weight=weight, init_score=margin, categorical_feature=list(codes) or "auto"
        )
        usual = {"learning_rate": RATE, "num_leaves": 8, "min_data_per_group": 5, "lambda_l2": 2}
        return lgb.train({**usual, "verbose": -1, "num_threads": 1, **params}, data, n_rounds)
    types = ["c" if column in codes else "q" for column in range(X.shape[1])] if codes else None
    data = xgb.DMatrix(
        X, y, weight=weight, base_margin=margin, feature_types=types, enable_categorical=True
    )
    loss = params.pop("objective") if callable(params.get("objective")) else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*booster=.*deprecated")
        usual = {"eta": RATE, "max_depth": 3, "lambda": 2, "nthread": 1}
        return xgb.train(usual | params, data, n_rounds, obj=loss)


@functools.cache
def model_of(library, kind="real"):
    """Return a model with the learning rate ``RATE`` and a penalty of 2."""
    return train(library, X_OLD, OLD[kind], **OBJECTIVES[library][kind])


def expected_refit(model, kind, X, y, weight=None, *, rate=RATE, reg_lambda=2.0, **keywords):
    """Return the reference refit for one of the three kinds of ``OBJECTIVES``."""
    if kind == "classes":
        y = np.eye(3)[y.astype(int)]
    intercept = mean = np.average(y, axis=0, weights=weight)
    gradient = reference.squared
    if kind == "binary":
        gradient, intercept = reference.logistic, np.log(mean / (1 - mean))
    elif kind == "classes" and reference.is_xgboost(model):
        gradient, intercept = reference.softmax(2), np.log(mean) - np.log(mean).mean()
    elif kind == "classes":
        gradient, intercept = reference.softmax(3 / 2), np.log(mean)
    intercept = keywords.pop("intercept", intercept)
    return reference.reference_refit(
        model, X, y, gradient, intercept, rate, reg_lambda, weight=weight, **keywords
    )


def assert_matches(result, expected, X=X_OLD, *, export=True):
    """The result, and the native model too, agree with a reference refit on some rows."""
    margin = expected.margin(X)
    reference.assert_agree(result.predict(X, raw=True), margin)
    if export:
        n_terms = (len(expected.values) + 1) * reference.is_xgboost(result.model)
        reference.assert_agree(reference.native_margin(result.model, X), margin, n_terms)
