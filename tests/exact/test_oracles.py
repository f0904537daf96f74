"""A refit on new rows agrees with the float64 reference and with each library's own refit."""

import re

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb

from . import reference
from .cases import (
    LIBRARIES,
    N_ROUNDS,
    NEW,
    OBJECTIVES,
    OLD,
    RATE,
    X_NEW,
    X_OLD,
    assert_matches,
    expected_refit,
    model_of,
    rows,
    train,
)
from .reference import assert_agree, native_margin

KINDS = ["real", "binary", "classes"]


@pytest.mark.parametrize("weight", [None, NEW["weight"]], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_refit_agrees_with_the_reference(library, kind, weight, device):
    model = model_of(library, kind)

    result = tb.refit(model, X_NEW, NEW[kind], sample_weight=weight, device=device)

    assert_matches(result, expected_refit(model, kind, X_NEW, NEW[kind], weight))
    assert_allclose(
        result.predict(X_OLD), reference.native_prediction(result.model, X_OLD), 0, 2e-6
    )


@pytest.mark.filterwarnings("ignore:.*manually specified the `updater`")
@pytest.mark.parametrize("kind", KINDS)
def test_refit_agrees_with_xgboosts_refresh(kind, device):
    params = OBJECTIVES["xgboost"][kind] | {"base_score": 0.4}
    model = train("xgboost", X_OLD, OLD[kind], **params)
    settings = {"learning_rate": 0.4, "reg_lambda": 0.5, "reg_alpha": 0.1, "max_delta_step": 1.5}
    refresh = {"process_type": "update", "updater": "refresh", "min_child_weight": 0}
    data = xgb.DMatrix(X_NEW, NEW[kind], weight=NEW["weight"])
    aliases = {"eta": 0.4, "lambda": 0.5}
    theirs = xgb.train(params | settings | aliases | refresh, data, N_ROUNDS, xgb_model=model)

    # XGBoost's base_score is a margin under softmax, and ours a probability.
    base_score = np.exp(0.4) if kind == "classes" else 0.4
    keywords = {"sample_weight": NEW["weight"], "base_score": base_score, **settings}
    ours = tb.refit(model, X_NEW, NEW[kind], device=device, **keywords)

    assert_agree(ours.predict(X_OLD, raw=True), native_margin(theirs, X_OLD), N_ROUNDS)


@pytest.mark.parametrize("kind", KINDS)
def test_refit_agrees_with_lightgbms_refit(kind, device):
    model, y, weight = model_of("lightgbm", kind), NEW[kind], NEW["weight"]
    start = expected_refit(model, kind, X_NEW, y, weight).intercept
    # LightGBM's refit starts from its init_score, and takes each tree's shrinkage as the rate.
    text = model.model_to_string().replace("shrinkage=1\n", f"shrinkage={RATE}\n")
    theirs = lgb.Booster(model_str=re.sub("tree_sizes=.*\n", "", text))
    theirs.params = dict(model.params)
    init_score = np.tile(start, (len(y), 1)).squeeze()
    theirs = theirs.refit(X_NEW, y, decay_rate=0, weight=weight, init_score=init_score)

    ours = tb.refit(model, X_NEW, y, sample_weight=weight, device=device)

    assert_agree(ours.predict(X_OLD, raw=True), native_margin(theirs, X_OLD) + start)


@pytest.mark.parametrize("kind", ["real", "classes"])
@pytest.mark.parametrize(
    ("library", "params"),
    [("xgboost", {"booster": "dart", "rate_drop": 0.5}), ("lightgbm", {"boosting": "dart"})],
    ids=LIBRARIES,
)
def test_dart_refits_as_plain_boosting(library, params, kind, device):
    model = train(library, X_OLD, OLD[kind], skip_drop=0, **params, **OBJECTIVES[library][kind])

    result = tb.refit(model, X_NEW, NEW[kind], device=device)

    assert_matches(result, expected_refit(model, kind, X_NEW, NEW[kind]))


@pytest.mark.parametrize("kind", KINDS)
def test_lightgbm_forest_is_one_round_whose_margin_is_the_average(kind, device):
    forest = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
    model = train("lightgbm", X_OLD, OLD[kind], **forest, **OBJECTIVES["lightgbm"][kind])

    result = tb.refit(model, X_NEW, NEW[kind], device=device)

    expected = expected_refit(model, kind, X_NEW, NEW[kind], rate=1.0)
    assert_matches(result, expected, export=False)
    assert_agree(native_margin(result.model, X_OLD) / N_ROUNDS, expected.margin(X_OLD))


@pytest.mark.filterwarnings("ignore:`XGBRF.*deprecated")
@pytest.mark.parametrize("kind", KINDS)
def test_xgboost_forest_is_one_round_with_the_floor_on_its_penalty(kind, device):
    forest = xgb.XGBRFRegressor if kind == "real" else xgb.XGBRFClassifier
    model = forest(n_estimators=5, max_depth=3, n_jobs=1).fit(X_OLD, OLD[kind])

    result = tb.refit(model, X_NEW, NEW[kind], device=device)

    assert_matches(result, expected_refit(model, kind, X_NEW, NEW[kind], rate=1.0, reg_lambda=1.0))


@pytest.mark.parametrize(("old", "new"), [("real", "classes"), ("classes", "binary")])
@pytest.mark.parametrize("library", LIBRARIES)
def test_trees_serve_another_number_of_outputs(library, old, new, device):
    model, objective = model_of(library, old), OBJECTIVES[library][new]["objective"]

    result = tb.refit(model, X_NEW, NEW[new], objective=objective, device=device)

    source_leaves = reference.native_leaves(model, X_OLD)
    copies = 3 if new == "classes" else 1
    assert_array_equal(
        reference.native_leaves(result.model, X_OLD), source_leaves.repeat(copies, 1)
    )
    assert_matches(result, expected_refit(result.model, new, X_NEW, NEW[new]))


@pytest.mark.parametrize("weight", [None, NEW["weight"]], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("alpha", [0.5, 0.9])
@pytest.mark.parametrize("library", LIBRARIES)
def test_absolute_and_quantile_leaves_are_quantiles_of_residuals(library, alpha, weight, device):
    model, y = model_of(library), NEW["real"]
    loss = {"objective": "l1"} if alpha == 0.5 else {"objective": "quantile", "quantile_alpha": 0.9}

    result = tb.refit(model, X_NEW, y, sample_weight=weight, device=device, **loss)

    start = reference.weighted_quantile(y, np.ones(len(y)) if weight is None else weight, alpha)
    expected = reference.reference_refit(
        model, X_NEW, y, None, start, RATE, weight=weight, quantile=alpha
    )
    assert_matches(result, expected)


@pytest.mark.parametrize(
    ("weight", "medians"),
    [([1, 1, 1, 1, 1], [3, 20]), ([1, 2, 1, 1, 3], [4, 40]), ([0, 1, 1, 0, 1], [4, 25])],
)
def test_quantile_ties_take_the_midpoint(weight, medians, device):
    X = np.array([[0.0], [0], [1], [1], [1]])
    y = np.array([2, 4, 10, 20, 40])
    stump = train("xgboost", X, y, n_rounds=1, eta=1, **{"lambda": 0})

    result = tb.refit(stump, X, y, sample_weight=weight, objective="l1", device=device)

    assert_allclose(result.predict(X[1:3]), medians, rtol=1e-12)


def test_quantile_leaves_do_not_inherit_newton_settings(device):
    newton = {"path_smooth": 20, "lambda_l1": 5, "max_delta_step": 0.5}
    model, y = train("lightgbm", X_OLD, OLD["real"], objective="l1", **newton), NEW["real"]

    result = tb.refit(model, X_NEW, y, device=device)

    expected = reference.reference_refit(model, X_NEW, y, None, np.median(y), RATE, quantile=0.5)
    assert_matches(result, expected)


@pytest.mark.parametrize(
    ("kind", "objective"), [("binary", None), ("classes", None), ("real", "l1"), ("real", "huber")]
)
def test_same_call_gives_the_same_bits_for_any_number_of_threads(kind, objective, device):
    # Numba cuts rows into tasks from about 16,000; the emulator needs only several blocks.
    X, labels = rows(2, {"numba": 150_000}.get(device, 6_000))
    source = tb.load(model_of("lightgbm", kind))
    keywords = {"sample_weight": labels["weight"], "objective": objective, "device": device}

    first, *others = (
        tb.refit(source, X, labels[kind], n_jobs=n_jobs, **keywords) for n_jobs in (1, 1, 3, 8)
    )

    for other in others:
        assert_array_equal(other.refit.ensemble.leaf_value, first.refit.ensemble.leaf_value)
        assert other.model.model_to_string() == first.model.model_to_string()
    if objective is None:
        assert_matches(first, expected_refit(first.model, kind, X, labels[kind], labels["weight"]))


@pytest.mark.parametrize("library", LIBRARIES)
def test_source_and_arguments_are_left_unchanged(library, device):
    model = model_of(library)
    before = native_margin(model, X_OLD)
    arguments = [X_NEW, NEW["real"], NEW["weight"], NEW["soft"]]
    X, y, weight, margin = copies = [array.copy() for array in arguments]

    result = tb.refit(model, X, y, sample_weight=weight, base_margin=margin, device=device)

    assert not np.allclose(native_margin(result.model, X_OLD), before)
    assert_array_equal(native_margin(model, X_OLD), before)
    for copy, array in zip(copies, arguments, strict=True):
        assert_array_equal(copy, array)
