"""Labels and weights of extreme size agree with the float64 reference, or stop with an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transferboost_gpu as tb

from . import reference
from .cases import (
    LIBRARIES,
    NEW,
    RATE,
    X_NEW,
    X_OLD,
    assert_matches,
    expected_refit,
    model_of,
    rows,
)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e9), (1e9, 1), (0, 1e-6), (1e-6, 1e-9)])
@pytest.mark.parametrize("library", LIBRARIES)
def test_huge_and_tiny_targets(library, offset, scale, device):
    model, y = model_of(library), offset + scale * NEW["real"]

    result = tb.refit(model, X_NEW, y, device=device)

    assert_matches(result, expected_refit(model, "real", X_NEW, y))


@pytest.mark.parametrize("scale", [1e9, 1e-6])
def test_huge_and_tiny_targets_of_a_log_link(scale, device):
    def poisson(margin, y):
        return np.exp(margin) - y, np.exp(margin + 0.7)

    model, y = model_of("lightgbm"), scale * NEW["positive"]

    result = tb.refit(model, X_NEW, y, objective="poisson", reg_lambda=0, device=device)

    expected = reference.reference_refit(model, X_NEW, y, poisson, np.log(y.mean()), RATE, 0)
    assert_matches(result, expected)


@pytest.mark.parametrize("kind", ["real", "binary", "classes"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_weights_across_twelve_orders_of_magnitude(library, kind, device):
    # They follow a feature, so that whole leaves are light, and no penalty hides those.
    weight = np.logspace(-6, 6, len(X_NEW))[X_NEW[:, 0].argsort().argsort()]
    model, y = model_of(library, kind), NEW[kind]

    result = tb.refit(
        model, X_NEW, y, sample_weight=weight, reg_lambda=0, max_delta_step=4, device=device
    )

    expected = expected_refit(model, kind, X_NEW, y, weight, reg_lambda=0, max_delta_step=4)
    assert_matches(result, expected)


@pytest.mark.parametrize("rare", [1, 0])
@pytest.mark.parametrize("library", LIBRARIES)
def test_class_of_one_row_in_ten_thousand(library, rare, device):
    model, (X, labels) = model_of(library, "binary"), rows(3, 30_000)
    y = np.full(len(X), 1 - rare)
    y[labels["real"].argsort()[-3:]] = rare

    result = tb.refit(model, X, y, device=device)

    assert_matches(result, expected_refit(model, "binary", X, y))


def test_rows_of_zero_weight_count_for_nothing(device):
    model, kept = model_of("xgboost"), X_NEW[:, 0] < 0.3
    y = np.where(kept, NEW["real"], 1e12)

    result = tb.refit(model, X_NEW, y, sample_weight=kept, reg_lambda=0, device=device)

    assert_matches(result, expected_refit(model, "real", X_NEW[kept], y[kept], reg_lambda=0))


@pytest.mark.parametrize("library", LIBRARIES)
def test_one_row_is_enough(library, device):
    result = tb.refit(model_of(library), X_NEW[:1], [7.5], reg_lambda=0, device=device)

    assert_allclose(reference.native_prediction(result.model, X_OLD), 7.5)


def test_leaf_whose_hessian_has_vanished_still_steps_under_a_penalty(device):
    model, y = model_of("lightgbm", "binary"), NEW["binary"]
    start = np.full(len(y), 50.0)

    result = tb.refit(model, X_NEW, y, base_margin=start, device=device)

    expected = expected_refit(model, "binary", X_NEW, y, base_margin=start, intercept=0)
    assert expected.values[0].min() < -1
    assert_matches(result, expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 1e12},
        {"objective": "poisson", "learning_rate": 1e4, "reg_lambda": 0},
        {"objective": lambda xp, m, y: (xp.log(m - y), 1.0), "base_score": 0},
        {"objective": lambda xp, m, y: (m - y, m - y), "base_score": 1},
    ],
    ids=["overflow", "exponent", "NaN gradient", "negative hessian"],
)
def test_refit_that_stops_being_finite_raises(settings, device):
    with pytest.raises(tb.DivergenceError, match="stopped being finite by round"):
        tb.refit(model_of("lightgbm"), X_NEW, NEW["positive"], device=device, **settings)
