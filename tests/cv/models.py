"""Small sources and rows, shared by the tests of refit_cv."""

import functools

import lightgbm
import numpy as np
import xgboost

LIBRARIES = ["xgboost", "lightgbm"]
CPU = {"device": "cpu", "n_jobs": 1}

_XGBOOST_NAMES = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
}


def rows(n_rows, seed):
    """Return features, the signal in them, and noise of variance 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    signal = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + (X[:, 2] > 0)
    return X, signal.astype(np.float64), rng.normal(size=n_rows)


def labels(value, loss):
    if loss == "multiclass":
        return np.digitize(value, [-0.5, 1.5])
    return (value > 0.5).astype(int) if loss == "binary" else value


@functools.cache
def source(library, loss="regression", n_rounds=20, **settings):
    X, signal, noise = rows(3000, seed=0)
    y = labels(signal + noise, loss)
    settings = {"learning_rate": 0.3, "max_depth": 3, "nthread": 1, **settings}
    if loss == "multiclass":
        settings["num_class"] = 3
    if library == "xgboost":
        settings["objective"] = _XGBOOST_NAMES[loss]
        return xgboost.train(settings, xgboost.DMatrix(X, y), n_rounds)
    settings |= {"objective": loss, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(X, y), n_rounds)


def native(model, X, kind="raw"):
    """Ask the library for margins ("raw"), "leaves", "shap" values or its "prediction"."""
    if isinstance(model, xgboost.Booster):
        flag = {"raw": "output_margin", "leaves": "pred_leaf", "shap": "pred_contribs"}.get(kind)
        return model.predict(xgboost.DMatrix(X), **({flag: True} if flag else {}))
    flag = {"raw": "raw_score", "leaves": "pred_leaf", "shap": "pred_contrib"}.get(kind)
    return model.predict(X, **({flag: True} if flag else {}))


def squared_error(prediction, y):
    return np.mean((prediction - y) ** 2)


def log_loss(chance, y):
    chance = np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance
    return -np.mean(np.log(chance[np.arange(len(y)), y]))
