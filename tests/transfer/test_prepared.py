"""Rows that are prepared once, for many targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import transferboost_gpu as tb
from transferboost_gpu.backends import choose_backend

from .cases import WEIGHT, X, X_test, Y, Y_test, trained, wrapper

REFITS = [
    ("two", {}),
    ("two", {"learning_rate": 0.05, "reg_lambda": 7, "sample_weight": WEIGHT}),
    ("number", {"objective": "regression"}),
    ("three", {"objective": "multiclass"}),
]


def test_later_targets_neither_bin_nor_walk_and_give_the_same_bits(device, monkeypatch):
    source = tb.load(trained("xgboost", "two"))

    def refit_all(rows, test):
        results = [
            tb.refit(source, rows, Y[y], eval_set=[(test, Y_test[y])], device=device, **settings)
            for y, settings in REFITS
        ]
        return [(result.predict(test), result.report.held_out[0].loss) for result in results]

    expected = refit_all(X, X_test)
    rows, test = (tb.prepare(source, values, device=device) for values in (X, X_test))
    tb.refit(source, rows, Y["two"], eval_set=[(test, Y_test["two"])], device=device)
    for loop in ("binner", "walker"):
        backend = type(choose_backend(device, None))
        monkeypatch.setattr(backend, loop, lambda *_: pytest.fail("The work was done again."))

    for found, wanted in zip(refit_all(rows, test), expected, strict=True):
        assert_array_equal(found[0], wanted[0])
        assert_array_equal(found[1], wanted[1])


def test_rows_serve_the_export_of_their_model_and_no_other():
    model = trained("lightgbm", "two")
    rows = tb.prepare(model, X, device="numpy")
    result = tb.refit(model, rows, 1 - Y["two"], device="numpy")

    again = tb.refit(result.model, rows, 1 - Y["two"], device="numpy")

    assert_array_equal(again.predict(rows), result.predict(rows))
    with pytest.raises(ValueError, match="other splits"):
        tb.refit(trained("lightgbm", "number"), rows, Y["number"], device="numpy")


def test_rows_read_with_another_sentinel_are_refused():
    holes = np.where(Y["two"][:, None] & (np.arange(4) == 0), -999, X)
    model = wrapper("xgboost", "two", missing=-999).fit(holes, Y["two"])
    booster = model.get_booster()
    unaware = tb.prepare(booster, holes, device="numpy")
    aware = tb.prepare(model, holes, device="numpy")
    result = tb.refit(booster, holes, Y["two"], missing=-999, device="numpy")

    for use in (
        lambda: tb.predict(model, unaware),
        lambda: result.predict(unaware),
        lambda: tb.refit(booster, aware, Y["two"], eval_set=[(unaware, Y["two"])]),
    ):
        with pytest.raises(ValueError, match="missing=nan, not -999"):
            use()
    assert_array_equal(result.predict(aware), result.predict(holes))
    overridden = tb.prepare(model, holes, missing=0, device="numpy")
    assert_array_equal(
        tb.apply(model, overridden), tb.apply(model, holes, missing=0, device="numpy")
    )


@pytest.mark.parametrize(
    ("column", "values", "fault"), [("b", "xy", "column names"), ("a", "yx", "category lists")]
)
def test_rows_that_mean_something_else_to_the_same_splits_are_refused(column, values, fault):
    def fitted(column, values):
        frame = pd.DataFrame({column: pd.Categorical.from_codes(Y["two"], list(values))})
        return wrapper("lightgbm", "number").fit(frame, Y["number"]), frame

    rows = tb.prepare(*fitted("a", "xy"), device="numpy")

    with pytest.raises(ValueError, match=fault):
        tb.predict(fitted(column, values)[0], rows)
