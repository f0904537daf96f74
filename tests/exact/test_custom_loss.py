"""A user's loss: fitted like ours, and never replaced by another in silence."""

import numpy as np
import pytest
import xgboost as xgb

import transferboost_gpu as tb

from . import reference
from .cases import (
    LIBRARIES,
    NEW,
    OLD,
    RATE,
    X_NEW,
    X_OLD,
    assert_matches,
    expected_refit,
    model_of,
    train,
)
from .reference import assert_agree, native_margin


def lopsided(xp, margin, y):
    cost = xp.where(margin > y, 1.0, 4.0)
    return cost * (margin - y), cost


def logistic(xp, margin, y):
    p = 1 / (1 + xp.exp(-margin))
    return p - y, p * (1 - p)


def untraceable(xp, margin, y):
    assert isinstance(margin, np.ndarray)
    margin -= y
    return margin, np.ones(len(y))


def for_training(function):
    return lambda margin, data: function(np, margin, data.get_label())


@pytest.mark.parametrize("library", LIBRARIES)
def test_users_loss_agrees_with_the_reference(library, device):
    model, y, weight = model_of(library), NEW["real"], NEW["weight"]

    result = tb.refit(model, X_NEW, y, objective=lopsided, sample_weight=weight, device=device)

    start = y.mean()
    for _ in range(20):
        start = np.average(y, weights=weight * lopsided(np, start, y)[1])
    expected = reference.reference_refit(
        model, X_NEW, y, lambda m, y: lopsided(np, m, y), start, RATE, 2, weight=weight
    )
    assert_matches(result, expected)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_best_constant_of_a_steep_loss_is_found(scale, device):
    def poisson(xp, margin, y):
        return xp.exp(margin) - y, xp.exp(margin)

    y = scale * NEW["positive"]

    result = tb.refit(model_of("lightgbm"), X_NEW, y, objective=poisson, device=device)

    assert result.refit.ensemble.intercept == pytest.approx(np.log(y.mean()), abs=1e-10)


def test_loss_without_a_hessian_steps_by_its_gradient_over_the_penalty(device):
    def first_order(xp, margin, y):
        return margin - y, xp.zeros_like(y)

    model, y = model_of("xgboost"), NEW["real"]

    result = tb.refit(model, X_NEW, y, objective=first_order, reg_lambda=200, device=device)

    expected = reference.reference_refit(
        model, X_NEW, y, lambda m, y: first_order(np, m, y), y.mean(), RATE, 200
    )
    assert_matches(result, expected)


def test_untraceable_loss_runs_through_numpy_but_not_on_cuda(device):
    model, y = model_of("xgboost"), NEW["real"]
    if device == "cuda":
        with pytest.raises(TypeError, match=r"(?s)cannot be compiled.*device='cpu'"):
            tb.refit(model, X_NEW, y, objective=untraceable, device=device)
    else:
        result = tb.refit(model, X_NEW, y, objective=untraceable, device=device)
        assert_matches(result, expected_refit(model, "real", X_NEW, y))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda xp, m, y: m - y, "must return the pair"),
        (lambda xp, m, y: (m - y, 1.0, 1.0), "must return the pair"),
        (
            lambda xp, m, y: ((m - y)[1:], 1.0),
            "one gradient and hessian per row|cannot be compiled",
        ),
        (lambda xp, m, y: (xp.exp(m) + 1, 1.0), "No constant margin minimises"),
    ],
)
def test_unusable_loss_is_refused(function, cause, device):
    with pytest.raises((TypeError, ValueError), match=cause):
        tb.refit(model_of("xgboost"), X_NEW, NEW["real"], objective=function, device=device)


@pytest.mark.parametrize(("library", "start"), [("xgboost", 0.5), ("lightgbm", 0)])
def test_model_of_a_users_loss_comes_back_only_with_that_loss(library, start, device):
    params = {"objective": for_training(logistic), "reg_alpha": 2}
    model, y = train(library, X_OLD, OLD["binary"], **params), OLD["binary"]
    with pytest.raises(ValueError, match=r"custom.* Pass .*objective="):
        tb.refit(model, X_OLD, y, device=device)

    result = tb.refit(model, X_OLD, y, objective=logistic, base_score=start, device=device)

    assert_agree(native_margin(result.model, X_NEW), native_margin(model, X_NEW), 6)
    with pytest.raises(ValueError, match=r"custom.* Pass objective="):
        tb.refit(result.model, X_OLD, y, device=device)


@pytest.mark.parametrize("params", [{}, {"base_score": 0}], ids=str)
def test_xgboost_file_betrays_a_custom_loss_by_its_hessians(params, tmp_path):
    model = train(
        "xgboost", X_OLD, OLD["binary"], n_rounds=8, objective=for_training(logistic), **params
    )
    model.save_model(path := tmp_path / "model.ubj")

    with pytest.raises(ValueError, match="trained with a custom one"):
        tb.refit(path, X_NEW, NEW["real"])
    result = tb.refit(path, X_NEW, NEW["real"], objective="squared", device="numpy")
    assert_matches(result, expected_refit(model, "real", X_NEW, NEW["real"]))


def test_classifier_with_a_custom_loss_predicts_probabilities_but_is_not_refitted_as_logistic():
    model = xgb.XGBClassifier(n_estimators=2, objective=lambda y, m: lopsided(np, m, y), n_jobs=1)
    model.fit(X_OLD, OLD["binary"])

    assert_agree(tb.predict(model, X_NEW, device="numpy"), model.predict_proba(X_NEW)[:, 1], 3)
    with pytest.raises(ValueError, match="saved with the binary loss, but seems to have been"):
        tb.refit(model, X_NEW, NEW["binary"])


@pytest.mark.parametrize("weight", [None, OLD["weight"]], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("base_score", [None, 0.5])
def test_row_sampling_is_not_taken_for_a_custom_loss(base_score, weight):
    for seed in range(10):
        params = {"subsample": 0.7, "seed": seed, "base_score": base_score}
        model = train("xgboost", X_OLD, OLD["real"], weight=weight, n_rounds=8, **params)

        assert not tb.load(model).ensemble.objective.masks_custom
