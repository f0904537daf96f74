"""Rows that are prepared once, for many targets."""

import pytest
from numpy.testing import assert_array_equal

import transferboost_gpu as tb
from transferboost_gpu.backends import choose_backend

from .cases import WEIGHT, X, X_test, Y, Y_test, trained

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
