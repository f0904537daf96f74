"""Rows, targets and small source models that the transfer tests share."""

import functools

import lightgbm
import numpy as np
import xgboost

LIBRARIES = ["xgboost", "lightgbm"]
RATE = 0.25

_random = np.random.default_rng(5)
_rows = _random.normal(size=(700, 4)).astype(np.float32)
_signal = _rows[:, 0] * _rows[:, 1] + _rows[:, 2]
_score = _signal + 0.7 * _random.normal(size=700)
_targets = {
    "number": _score,
    "count": _random.poisson(np.exp(_signal / 3)),
    "two": (_score > 0.4).astype(int),
    "three": np.digitize(_score, [-0.5, 0.8]),
    "four": np.digitize(_score, [-1, 0, 1]),
}
_weight = _random.uniform(0.5, 1.5, 700)

X, X_test = _rows[:400], _rows[400:]
Y = {name: values[:400] for name, values in _targets.items()}
Y_test = {name: values[400:] for name, values in _targets.items()}
WEIGHT, WEIGHT_test = _weight[:400], _weight[400:]


def wrapper(library, target, **settings):
    classifies = target not in ("number", "count")
    settings = {"n_estimators": 6, "learning_rate": RATE, "max_depth": 3, "n_jobs": 1} | settings
    if library == "xgboost":
        return (xgboost.XGBClassifier if classifies else xgboost.XGBRegressor)(**settings)
    kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    return kind(verbose=-1, **settings)


@functools.cache
def trained(library, target, **settings):
    """Return a wrapper fitted on ``X``. It is shared, so leave it as it is."""
    return wrapper(library, target, **settings).fit(X, Y[target])
