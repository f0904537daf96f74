"""scikit-learn's own estimator checks.

A source fixes the number of columns, and each check invents its own rows. So each check runs
twice: first only as far as its first ``fit``, to learn the rows, and then on the real estimator,
with a source that was trained on those rows for an unrelated target.
"""

import contextlib
import functools

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import estimator_checks

import transferboost_gpu as tb

from .samples import X, unfitted

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]

EXPECTED_FAILURES = {
    "check_dtype_object": (
        "A dict in X raises TypeError as required, but in other words than Python's float().",
        "Column 0 of X holds",
    ),
    **dict.fromkeys(
        WEIGHT_CHECKS,
        (
            "The check sets cv, and refit_cv counts a row of weight 3 as one observation. "
            "The default reg_lambda also follows the mean weight.",
            "is not equivalent to fitting with removed or repeated data points",
        ),
    ),
}
"""By check: why it fails, and the words that its failure must have."""


def rows_of(check, kind, monkeypatch):
    """Return the rows of a check's first ``fit``, or others if those could train no model."""
    seen = []

    @functools.wraps(kind.fit)
    def look(self, X, *_, **__):
        seen.append(X)
        raise AssertionError("Far enough.")

    with monkeypatch.context() as patch, contextlib.suppress(AssertionError):
        patch.setattr(kind, "fit", look)
        check(kind(None))
    for given in seen:
        rows = np.asarray(given.toarray() if sparse.issparse(given) else given)
        if rows.ndim == 2 and rows.size and rows.dtype.kind != "c":
            return np.nan_to_num(rows.astype(np.float64))
    return X


def source_for(rows):
    rows = np.tile(rows, (4, 1))
    target = np.random.default_rng(0).normal(size=len(rows)) / 4
    target += np.sin((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9)).sum(axis=1)
    model = unfitted("xgboost", "Regressor", n_estimators=20, colsample_bytree=0.5, random_state=0)
    return model.fit(rows, target)


def all_checks():
    for kind in (tb.TransferClassifier, tb.TransferRegressor):
        checks = [check for _, check in estimator_checks.estimator_checks_generator(kind(None))]
        # scikit-learn runs this one on its own estimators, besides the public list.
        names = estimator_checks.check_dataframe_column_names_consistency
        for check in [*checks, functools.partial(names, kind.__name__)]:
            yield pytest.param(kind, check, id=f"{kind.__name__}-{check.func.__name__}")


@pytest.mark.parametrize(("kind", "check"), list(all_checks()))
def test_estimator_check(kind, check, monkeypatch):
    name = check.func.__name__
    source = source_for(rows_of(check, kind, monkeypatch))
    estimator = kind(source, device="numpy")
    if name not in EXPECTED_FAILURES:
        check(estimator)
        return
    reason, words = EXPECTED_FAILURES[name]
    with pytest.raises(AssertionError) as failure:
        check(estimator)
    assert words in f"{failure.value} {failure.value.__cause__}"
    pytest.xfail(reason)


@pytest.mark.parametrize("kind", [tb.TransferClassifier, tb.TransferRegressor])
@pytest.mark.parametrize("name", WEIGHT_CHECKS)
def test_without_cv_and_at_a_given_penalty_weights_are_repeated_rows(kind, name, monkeypatch):
    class WithoutCV(kind):
        def __init__(self, model):
            super().__init__(model, reg_lambda=1.0, device="numpy")

    check = functools.partial(getattr(estimator_checks, name), kind.__name__)
    check(WithoutCV(source_for(rows_of(check, kind, monkeypatch))))
