"""Small rows and models, and the comparison with the one-piece refit."""

import functools

import numpy as np
import pandas as pd
import pytest

import transferboost_gpu as tb
from tests.exact.reference import assert_agree

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")

COLOURS = ["red", "green", "blue", "grey", "pink"]


def numbers(n_rows=3000, n_columns=6, seed=1):
    """Return rows, and a noisy score to make labels from."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32)
    score = X[:, 0] * X[:, 1] + X.sum(axis=1) / np.sqrt(n_columns) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, score


def labels(kind, score):
    return {"squared": score, "binary": score > 0, "classes": np.digitize(score, [-1, 1])}[kind] * 1


@functools.cache
def booster(kind="binary", n_rounds=6, n_columns=6):
    X, score = numbers(1000, n_columns, seed=0)
    parameters = {
        "squared": {"objective": "reg:squarederror"},
        "binary": {"objective": "binary:logistic"},
        "classes": {"objective": "multi:softprob", "num_class": 3},
    }[kind] | {"max_depth": 4, "nthread": 1}
    return xgboost.train(parameters, xgboost.DMatrix(X, labels(kind, score)), n_rounds)


def coloured(n_rows=3000, seed=1):
    """Return a frame with a category column that is sorted, so that its runs lack some values."""
    X, score = numbers(n_rows, 3, seed)
    codes = np.sort(np.random.default_rng(seed).integers(len(COLOURS), size=n_rows))
    frame = pd.DataFrame(X, columns=list("abc"))
    frame["colour"] = pd.Categorical.from_codes(codes, COLOURS)
    return frame, score + 2 * (codes % 2)


@functools.cache
def colour_model():
    model = lightgbm.LGBMRegressor(n_estimators=6, num_leaves=8, n_jobs=1, verbose=-1)
    return model.fit(*coloured(1000, seed=0))


def with_own_list(frame):
    """Keep only the categories that these rows have, in alphabetical order."""
    return frame.assign(colour=frame["colour"].astype(str).astype("category"))


def runs(values, ends):
    """Cut rows at the given ends, and after the last."""
    rows = getattr(values, "iloc", values)
    return [rows[start:stop] for start, stop in zip([0, *ends], [*ends, None], strict=True)]


def assert_same_refit(result, model, X, y, **options):
    """Compare with the refit of the same rows in one piece."""
    expected = tb.refit(model, X, y, device="numpy", **options)
    margins = result.predict(X, raw=True, device="numpy", memory_limit=1 << 40)
    assert_agree(margins, expected.predict(X, raw=True))
    np.testing.assert_array_equal(result.refit.sums[2], expected.refit.sums[2])
    np.testing.assert_array_equal(result.classes, expected.classes)
    assert result.report.training_loss == pytest.approx(expected.report.training_loss, rel=1e-6)
    assert result.report.unseen == expected.report.unseen
    for found, wanted in zip(result.report.held_out, expected.report.held_out, strict=True):
        np.testing.assert_allclose(found.loss, wanted.loss, rtol=1e-6)
        assert found.before == (wanted.before and pytest.approx(wanted.before, rel=1e-6))
