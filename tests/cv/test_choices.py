"""What refit_cv chooses, judged on rows that it has not seen."""

import numpy as np
import pytest

import transferboost_gpu as tb

from .models import CPU, LIBRARIES, labels, log_loss, native, rows, source, squared_error

X, SIGNAL, NOISE = rows(150, seed=1)
X_TEST, SIGNAL_TEST, NOISE_TEST = rows(4000, seed=2)


@pytest.mark.parametrize("library", LIBRARIES)
def test_without_drift_it_stays_by_the_source_where_a_refit_overfits(library):
    model, y_test = source(library), SIGNAL_TEST + NOISE_TEST
    chosen, plain = (f(model, X, SIGNAL + NOISE, **CPU) for f in (tb.refit_cv, tb.refit))

    untouched = squared_error(native(model, X_TEST), y_test)
    assert squared_error(native(chosen.model, X_TEST), y_test) < 1.02 * untouched
    assert squared_error(native(plain.model, X_TEST), y_test) > 1.1 * untouched


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_opposite_target_turns_the_source_round(library):
    model = source(library)
    result = tb.refit_cv(model, X, 100 - 3 * (SIGNAL + NOISE), **CPU)

    y_test = 100 - 3 * (SIGNAL_TEST + NOISE_TEST)
    ideal = squared_error(100 - 3 * native(model, X_TEST), y_test)
    assert squared_error(native(result.model, X_TEST), y_test) < 1.05 * ideal
    assert result.report.selection["source_slope"] < -2


@pytest.mark.parametrize("library", LIBRARIES)
def test_labels_of_pure_noise_give_nearly_a_constant(library):
    result = tb.refit_cv(source(library), X, NOISE, **CPU)

    constant = squared_error(NOISE.mean(), NOISE_TEST)
    assert squared_error(native(result.model, X_TEST), NOISE_TEST) < 1.02 * constant


def test_many_rows_of_a_new_target_do_as_well_as_a_refit():
    X, _, noise = rows(4000, seed=3)
    y, y_test = X[:, 0] ** 2 + noise, X_TEST[:, 0] ** 2 + NOISE_TEST
    chosen, plain = (f(source("lightgbm"), X, y, **CPU) for f in (tb.refit_cv, tb.refit))

    assert squared_error(chosen.predict(X_TEST), y_test) < squared_error(
        plain.predict(X_TEST), y_test
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_sources_own_predictions_give_back_the_source(library):
    model = source(library)
    result = tb.refit_cv(model, X, native(model, X), **CPU)

    assert [entry["start"] for entry in result.report.selection["chosen"]] == ["source"]
    np.testing.assert_allclose(native(result.model, X_TEST), native(model, X_TEST), atol=1e-5)


@pytest.mark.parametrize("objective", ["regression", "l1", "huber", "gamma"])
def test_constant_labels_give_that_constant(objective):
    result = tb.refit_cv(source("lightgbm"), X, np.full(len(X), 7.0), objective=objective, **CPU)

    np.testing.assert_allclose(native(result.model, X_TEST, "prediction"), 7.0)


_TARGETS = {
    "l1": lambda v: np.round(v / 2) * 1000,
    "quantile": lambda v: v * 1000,
    "huber": lambda v: v * 1000,
    "fair": lambda v: v * 1000,
    "reg:pseudohubererror": lambda v: v * 1000,
    "reg:squaredlogerror": lambda v: np.maximum(v + 8, 0),
    "poisson": lambda v: np.round(np.exp(v / 3)),
    "tweedie": lambda v: np.round(np.exp(v / 3)),
    "gamma": lambda v: np.exp(v / 3),
    "cross_entropy": lambda v: 1 / (1 + np.exp(-v)),
    "binary": lambda v: labels(v, "binary"),
    "multiclass": lambda v: labels(v, "multiclass"),
    "multiclassova": lambda v: labels(v, "multiclass"),
}


@pytest.mark.parametrize("objective", _TARGETS)
def test_every_loss_carries_over_what_the_source_knows(objective):
    y, y_test = map(_TARGETS[objective], (SIGNAL + NOISE, SIGNAL_TEST + NOISE_TEST))
    model, options = source("lightgbm"), {"objective": objective, "device": "numpy"}

    chosen = tb.refit_cv(model, X, y, **options)
    plain = tb.refit(model, X, y, **options)

    def loss(result):
        report = tb.refit(result, X, y, decay_rate=1, eval_set=[(X_TEST, y_test)], **options).report
        return report.held_out[0].after

    assert loss(chosen) < loss(plain)
    np.testing.assert_allclose(native(chosen.model, X_TEST), chosen.predict(X_TEST, raw=True))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("old", "new"),
    [("binary", "multiclass"), ("multiclass", "binary"), ("multiclass", "multiclass")],
)
def test_any_number_of_classes_beats_a_refit_on_few_rows(library, old, new):
    y, y_test = labels(-SIGNAL - NOISE, new), labels(-SIGNAL_TEST - NOISE_TEST, new)
    model = source(library, old)
    chosen, plain = (f(model, X, y, objective=new, **CPU) for f in (tb.refit_cv, tb.refit))

    chance = native(chosen.model, X_TEST, "prediction")
    np.testing.assert_allclose(chance, chosen.predict(X_TEST), atol=1e-5)
    assert log_loss(chance, y_test) < log_loss(plain.predict(X_TEST), y_test)


def test_each_of_several_targets_gets_its_own_slope():
    y = np.column_stack([SIGNAL + NOISE, -2 * SIGNAL + NOISE])
    result = tb.refit_cv(source("xgboost"), X, y, objective="regression", **CPU)

    truth = np.column_stack([SIGNAL_TEST, -2 * SIGNAL_TEST])
    assert squared_error(native(result.model, X_TEST), truth) < 0.05 * truth.var()


def test_a_random_forest_is_rescaled_like_any_source():
    settings = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}
    model = source("lightgbm", **settings)
    result = tb.refit_cv(model, X, -SIGNAL - NOISE, **CPU)

    ideal = squared_error(-model.predict(X_TEST), -SIGNAL_TEST)
    assert squared_error(result.model.predict(X_TEST), -SIGNAL_TEST) < 1.15 * ideal


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_a_class_with_one_row_gets_a_small_finite_chance(loss):
    y = np.zeros(len(X), int) if loss == "binary" else labels(SIGNAL + NOISE, "binary")
    rare = y[7] = y.max() + 1
    result = tb.refit_cv(source("lightgbm", loss), X, y, **CPU)

    chance = result.predict(X_TEST)
    assert 0.2 / len(X) < (chance if loss == "binary" else chance[:, rare]).mean() < 5 / len(X)


@pytest.mark.parametrize("n_rows", [2, 3, 7])
@pytest.mark.parametrize("loss", ["regression", "binary"])
def test_a_handful_of_rows_is_enough(loss, n_rows):
    ends = np.argsort(SIGNAL)[np.linspace(20, 130, n_rows, dtype=int)]
    result = tb.refit_cv(source("xgboost", loss), X[ends], labels(SIGNAL, loss)[ends], **CPU)

    assert result.report.selection["folds"] == min(n_rows, 5)
    assert np.corrcoef(native(result.model, X_TEST), SIGNAL_TEST)[0, 1] > 0.8


def test_a_candidate_that_diverges_is_left_out():
    model, y = source("lightgbm"), SIGNAL + NOISE
    wild = {"learning_rate": 1000, "reg_lambda": 0, **CPU}
    with pytest.raises(tb.DivergenceError):
        tb.refit(model, X, y, **wild)

    result = tb.refit_cv(model, X, y, **wild)

    assert {entry["rounds"] for entry in result.report.selection["chosen"]} == {0}
    assert squared_error(result.predict(X_TEST), SIGNAL_TEST) < 0.2


def test_a_candidate_that_diverges_only_on_all_rows_is_left_out():
    model, y = source("lightgbm"), np.round(np.exp(SIGNAL / 3) + X[:, 0] ** 2)
    settings = {"objective": "poisson", "learning_rate": 1, "reg_lambda": 0, **CPU}
    splits = [(np.arange(1, 100), np.arange(100, 150))]
    usual = tb.refit_cv(model, X, y, cv=splits, base_margin=np.zeros(len(X)), **settings)
    # No fold sees row 0, whose base margin is so low that its step overflows.
    offset = np.where(np.arange(len(X)) == 0, -600.0, 0.0)
    y[0] = 1e9

    result = tb.refit_cv(model, X, y, cv=splits, base_margin=offset, **settings)

    assert any(entry["rounds"] for entry in usual.report.selection["chosen"])
    assert not any(entry["rounds"] for entry in result.report.selection["chosen"])
    assert np.isfinite(native(result.model, X_TEST)).all()


def test_the_unit_of_the_labels_does_not_matter():
    model, y = source("lightgbm", "binary"), SIGNAL + NOISE
    small, large = (
        tb.refit_cv(model, X, y * unit, objective="regression", **CPU).predict(X_TEST) / unit
        for unit in (1e-9, 1e9)
    )

    np.testing.assert_allclose(small, large, atol=1e-6)
