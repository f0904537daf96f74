"""Small trained models, and the margins that refits of them give."""

import functools

import numpy as np
import pytest

import transferboost_gpu as tb

xgboost = pytest.importorskip("xgboost")

SETTINGS = {"learning_rate": 0.3, "reg_lambda": 1.0}
OBJECTIVES = {"squared": "reg:squarederror", "binary": "binary:logistic", "3": "multi:softprob"}


@functools.cache
def problem(kind="binary", n_rounds=6, n_rows=1500, n_features=6):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    score = X[:, 0] * X[:, 1] + X.mean(axis=1) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = {"squared": score, "binary": score > 0, "3": np.digitize(score, [-1, 1])}[kind] * 1.0
    parameters = {"objective": OBJECTIVES[kind], "max_depth": 4, "nthread": 1}
    parameters |= {"num_class": 3} if kind == "3" else {}
    model = xgboost.train(parameters, xgboost.DMatrix(X[:1000], y[:1000]), n_rounds)
    return tb.load(model), X, y


def margins(source, X, y, rows, **options):
    result = tb.refit(source, rows, y, **SETTINGS, **options)
    return result.model.predict(xgboost.DMatrix(X), output_margin=True)


def assert_agree(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * expected.std())
