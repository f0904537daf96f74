"""Small rows, targets and fitted sources for the tests of the interfaces."""

import lightgbm
import numpy as np
import pytest
import xgboost

each_library = pytest.mark.parametrize("library", ["xgboost", "lightgbm"])


def _rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=400) / 2


X_OLD, SCORE_OLD = _rows(0)
X, SCORE = _rows(1)
SCORE = SCORE + X[:, 3]


def classes(score, n_classes):
    """Cut a score into classes of unequal sizes."""
    shares = np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.7
    return np.digitize(score, np.quantile(score, shares))


Y_OLD, Y = classes(SCORE_OLD, 2), classes(SCORE, 2)


def unfitted(library, kind="Classifier", **parameters):
    shared = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.25, "n_jobs": 1}
    if library == "xgboost":
        return getattr(xgboost, f"XGB{kind}")(**shared | parameters)
    own = {"verbose": -1, "min_child_samples": 5}
    return getattr(lightgbm, f"LGBM{kind}")(**shared | own | parameters)


def classifier(library, n_classes=2, **parameters):
    return unfitted(library, **parameters).fit(X_OLD, classes(SCORE_OLD, n_classes))


def regressor(library, **parameters):
    return unfitted(library, "Regressor", **parameters).fit(X_OLD, np.exp(SCORE_OLD / 2))


def booster_of(model):
    return model.get_booster() if hasattr(model, "get_booster") else model.booster_


def native_leaves(model, rows):
    """Return the library's own (n_rows, n_trees) leaf numbers."""
    if isinstance(model, xgboost.XGBModel):
        return model.apply(rows).reshape(rows.shape[0], -1).astype(int)
    return model.predict(rows, pred_leaf=True)
