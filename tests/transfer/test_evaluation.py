"""``eval_set`` and early stopping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error

import transferboost_gpu as tb
from tests.exact.reference import native_margin, rounds_of

from .cases import LIBRARIES, WEIGHT_test, X, X_test, Y, Y_test, trained

each_library = pytest.mark.parametrize("library", LIBRARIES)


def native_loss(model, target, n_rounds=None, weight=None):
    """The loss on the test rows of the library's own predictions from its first rounds."""
    is_xgboost = hasattr(model, "get_booster")
    cut = {"iteration_range": (0, n_rounds or 0)} if is_xgboost else {"num_iteration": n_rounds}
    if target == "number":
        predicted = model.predict(X_test, **cut)
        return mean_squared_error(Y_test[target], predicted, sample_weight=weight)
    return log_loss(Y_test[target], model.predict_proba(X_test, **cut), sample_weight=weight)


@each_library
@pytest.mark.parametrize("target", ["number", "two", "three"])
def test_held_out_losses_are_those_of_the_native_models(device, library, target):
    model, y = trained(library, target), Y_test[target]
    sets = [(X_test, y), (X_test, y, WEIGHT_test)]

    result = tb.refit(model, X[:150], Y[target][:150], eval_set=sets, device=device)

    for entry, weight in zip(result.report.held_out, [None, WEIGHT_test], strict=True):
        by_round = [native_loss(result.model, target, n, weight) for n in range(1, 7)]
        assert_allclose(entry.loss[1:], by_round, rtol=1e-5)
        assert entry.after == entry.loss[-1]
        assert entry.before == pytest.approx(native_loss(model, target, None, weight), rel=1e-5)


@each_library
def test_each_entry_starts_from_its_own_margins(device, library):
    model, offset = trained(library, "number"), X_test[:, 3]
    sets = [(X_test, Y_test["number"], None, offset)]

    result = tb.refit(model, X, Y["number"], base_margin=X[:, 3], eval_set=sets, device=device)

    (entry,) = result.report.held_out
    refitted = native_margin(result.model, X_test) + offset
    untouched = tb.predict(model, X_test, base_margin=offset, device="numpy")
    losses = [mean_squared_error(Y_test["number"], m) for m in (offset, refitted, untouched)]
    assert_allclose([entry.loss[0], entry.after, entry.before], losses, rtol=1e-5)


@each_library
@pytest.mark.parametrize(("old", "new"), [("number", "number"), ("two", "three")])
def test_stopped_model_is_cut_to_its_best_round(device, library, old, new):
    model, y = trained(library, old, n_estimators=40), Y[new][:60]
    objective = "multiclass" if new == "three" else None
    settings = {"objective": objective, "learning_rate": 0.9, "reg_lambda": 0.1, "device": device}
    whole = tb.refit(model, X[:60], y, **settings | {"device": "numpy"})
    losses = [native_loss(whole.model, new, n) for n in range(1, 21)]
    n_run = next(n for n in range(1, 21) if n - (np.argmin(losses[:n]) + 1) == 4)
    best = np.argmin(losses[:n_run]) + 1
    sets = [(X[:60], y), (X_test, Y_test[new])]

    result = tb.refit(model, X[:60], y, eval_set=sets, early_stopping_rounds=4, **settings)

    report = result.report
    assert (report.n_rounds, report.n_source_rounds) == (best, 40)
    assert len(rounds_of(result.model)[1]) == best
    assert len(report.held_out[1].loss) == len(report.training_loss) == n_run + 1
    assert report.held_out[1].after == pytest.approx(losses[best - 1], rel=1e-5)
    assert native_loss(result.model, new) == pytest.approx(losses[best - 1], rel=1e-5)
    assert_allclose(result.predict(X, raw=True), native_margin(result.model, X), atol=1e-5)


def test_source_is_scored_with_all_of_its_trees_though_the_refit_stops_early(device):
    model = trained("lightgbm", "number", n_estimators=100)
    sets = [(X_test, Y_test["number"])]

    result = tb.refit(model, X, -Y["number"], eval_set=sets, early_stopping_rounds=2, device=device)

    assert result.report.n_rounds == 1
    assert result.report.held_out[0].before == pytest.approx(native_loss(model, "number"))
    assert "The untouched source has the lower held-out loss" in str(result.report)


def test_rounds_that_diverge_after_the_best_are_cut_and_not_an_error(device):
    model, sets = trained("lightgbm", "number"), [(X_test, Y_test["number"])]
    settings = {"learning_rate": [0.3, 0.3, 1e200, 1e200, 1, 1], "eval_set": sets, "device": device}

    result = tb.refit(model, X, Y["number"], early_stopping_rounds=3, **settings)

    assert result.report.n_rounds == 2
    assert result.report.to_dict()["held_out"][0]["loss"][-1] is None
    with pytest.raises(tb.DivergenceError, match="round 3"):
        tb.refit(model, X, Y["number"], **settings)


def test_parallel_trees_are_scored_once_per_round(device):
    model = trained("xgboost", "three", num_parallel_tree=3, subsample=0.7)
    sets = [(X_test, Y_test["three"])]

    result = tb.refit(model, X, Y["three"], eval_set=sets, device=device)

    (entry,) = result.report.held_out
    by_round = [native_loss(result.model, "three", n) for n in range(1, 7)]
    assert_allclose(entry.loss[1:], by_round, rtol=1e-5)
    assert entry.before == pytest.approx(native_loss(model, "three"), rel=1e-5)


def test_source_has_a_loss_wherever_its_margins_keep_their_meaning():
    def before(old, y, y_test, **settings):
        model, sets = trained("lightgbm", old), [(X_test, y_test)]
        result = tb.refit(model, X, y, eval_set=sets, device="numpy", **settings)
        return result.report.held_out[0].before

    numbers, classes = (Y["number"], Y_test["number"]), (Y["two"], Y_test["two"])
    absolute = mean_absolute_error(numbers[1], trained("lightgbm", "number").predict(X_test))
    assert before("number", *numbers, objective="l1") == pytest.approx(absolute)
    assert before("two", *numbers, objective="regression") is None
    assert before("three", Y["four"], Y_test["four"], objective="multiclass") is None
    assert before("two", *classes, sigmoid=2) is None


def test_evaluation_changes_no_leaf(device):
    model, sets = trained("xgboost", "two"), (X_test, Y_test["two"])

    scored = tb.refit(model, X, Y["two"], eval_set=sets, device=device)

    assert_array_equal(scored.predict(X), tb.refit(model, X, Y["two"], device=device).predict(X))


@pytest.mark.parametrize("prepared", ["training", "evaluation"])
def test_evaluation_rows_are_read_as_the_training_rows_were(prepared):
    model, reading = trained("xgboost", "number"), {"missing": 9, "device": "numpy"}
    rows, test = np.where(X < -1, 9, X), np.where(X_test < -1, 9, X_test)

    def refit(rows, test, **keywords):
        sets = [(test, Y_test["number"])]
        return tb.refit(model, rows, Y["number"], eval_set=sets, **keywords).report.held_out[0]

    if prepared == "training":
        entry = refit(tb.prepare(model, rows, **reading), test, device="numpy")
    else:
        entry = refit(rows, tb.prepare(model, test, **reading), **reading)

    assert_array_equal(entry.loss, refit(rows, test, **reading).loss)


GOOD = (X_test, Y_test["two"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"eval_set": X_test}, "eval_set must be a list"),
        ({"eval_set": [GOOD[:1]]}, "eval_set must be a list"),
        ({"eval_set": [(X_test, Y["two"])]}, "300 rows, but y has 400"),
        ({"eval_set": [GOOD, (X_test, Y_test["three"])]}, r"y of eval_set\[1\] has the label 2"),
        ({"eval_set": [(*GOOD, 0 * WEIGHT_test)]}, "no rows with weight"),
        ({"eval_set": [GOOD], "base_margin": X[:, 0]}, "needs a base margin"),
        ({"eval_set": [GOOD], "objective": lambda xp, m, y: (m - y, 1.0)}, "gives gradients but"),
        ({"early_stopping_rounds": 3}, "Pass eval_set"),
        ({"eval_set": [GOOD], "early_stopping_rounds": 0}, "whole number"),
        ({"eval_set": [GOOD], "early_stopping_rounds": True}, "whole number"),
    ],
)
def test_bad_evaluation_is_refused(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tb.refit(trained("xgboost", "two"), X, Y["two"], device="numpy", **keywords)


@pytest.mark.parametrize(("rows", "fault"), [(X_test[:, :2], "2 columns"), (X_test[:9], "9 rows")])
def test_error_in_evaluation_rows_names_their_entry(rows, fault):
    eval_set = [(X_test, Y_test["two"]), (rows, Y_test["two"])]

    with pytest.raises(ValueError, match=fault) as caught:
        tb.refit(trained("xgboost", "two"), X, Y["two"], eval_set=eval_set, device="numpy")
    assert caught.value.__notes__ == ["This is in eval_set[1]."]
