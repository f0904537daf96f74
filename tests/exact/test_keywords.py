"""What each keyword of ``refit`` does, and what it defaults to."""

import functools

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import transferboost_gpu as tb

from . import reference
from .cases import (
    CATEGORY,
    LIBRARIES,
    N_ROUNDS,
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

each_library = pytest.mark.parametrize("library", LIBRARIES)


def margins(model, y, device, **keywords):
    return tb.refit(model, X_NEW, y, device=device, **keywords).predict(X_OLD, raw=True)


@pytest.mark.parametrize(
    ("keywords", "equivalent"),
    [
        ({"learning_rate": 0.7}, {"rate": 0.7}),
        ({"learning_rate": [0.9, 0.1, 0.5] * 2}, {"rate": [0.9, 0.1, 0.5] * 2}),
        ({"reg_lambda": 0}, {"reg_lambda": 0}),
        ({"reg_alpha": 3}, {"reg_alpha": 3}),
        ({"max_delta_step": 0.4}, {"max_delta_step": 0.4}),
        ({"base_score": 0.2}, {"intercept": np.log(0.25)}),
        ({"scale_pos_weight": 3}, {"weight": 1 + 2 * NEW["binary"]}),
        ({"class_weight": {0: 0.5, 1: 9}}, {"weight": 0.5 + 8.5 * NEW["binary"]}),
    ],
    ids=lambda keywords: next(iter(keywords)),
)
@each_library
def test_given_setting_is_used_exactly(library, keywords, equivalent, device):
    model, y = model_of(library, "binary"), NEW["binary"]

    result = tb.refit(model, X_NEW, y, device=device, **keywords)

    assert_matches(result, expected_refit(model, "binary", X_NEW, y, **equivalent))


@pytest.mark.parametrize(("scale", "used"), [(None, 1), (40, 40), (0.01, 0.1)])
@each_library
def test_inherited_penalty_is_at_least_the_mean_weight(library, scale, used, device):
    penalty = "lambda" if library == "xgboost" else "lambda_l2"
    model, y = train(library, X_OLD, OLD["real"], **{penalty: 0.1}), NEW["real"]
    weight = scale and scale * NEW["weight"] / NEW["weight"].mean()

    result = tb.refit(model, X_NEW, y, sample_weight=weight, device=device)

    assert_matches(result, expected_refit(model, "real", X_NEW, y, weight, reg_lambda=used))


def test_balance_is_recomputed_from_the_new_labels(device):
    y = NEW["real"] > 2.5
    model = train("lightgbm", X_OLD, OLD["binary"], objective="binary", is_unbalance=True)
    expected = functools.partial(expected_refit, model, "binary", X_NEW, y)

    inherited = tb.refit(model, X_NEW, y, device=device)
    balanced = tb.refit(model, X_NEW, y, is_unbalance=False, class_weight="balanced", device=device)

    assert_matches(inherited, expected(np.where(y, (~y).sum() / y.sum(), 1)))
    assert_matches(balanced, expected(0.5 / np.where(y, y.mean(), 1 - y.mean())))


def test_empty_class_weight_drops_the_inherited_one(device):
    model = lgb.LGBMClassifier(n_estimators=3, class_weight={0: 5}, verbose=-1, n_jobs=1)
    model.fit(X_OLD, OLD["binary"].astype(int))

    result = tb.refit(model, X_NEW, NEW["binary"], class_weight={}, device=device)

    expected = expected_refit(model, "binary", X_NEW, NEW["binary"], rate=0.1, reg_lambda=1)
    assert_matches(result, expected)
    assert result.model.class_weight is None


@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"objective": "count:poisson", "alpha": 2}),
        ("xgboost", {"objective": "binary:logistic", "scale_pos_weight": 4}),
        ("lightgbm", {"objective": "binary", "sigmoid": 2, "is_unbalance": True}),
        ("lightgbm", {"objective": "poisson", "max_delta_step": 0.3, "lambda_l1": 2}),
        ("lightgbm", {"objective": "binary", "monotone_constraints": [-1, 0, 0, 0]}),
        ("xgboost", {"objective": "rank:pairwise"}),
    ],
    ids=str,
)
def test_new_loss_comes_with_its_own_defaults(library, params, device):
    model, y = train(library, X_OLD, OLD["binary"], **params), np.round(10 * NEW["real"]) / 8

    result = tb.refit(model, X_NEW, y, objective="squared_error", device=device)

    assert_matches(result, expected_refit(model, "real", X_NEW, y))


@pytest.mark.parametrize(
    ("library", "kind", "objective", "ours", "theirs"),
    [
        ("xgboost", "count", "count:poisson", "poisson_max_delta_step", "max_delta_step"),
        ("xgboost", "count", "count:poisson", "max_delta_step", "max_delta_step"),
        ("xgboost", "real", "reg:pseudohubererror", "huber_slope", "huber_slope"),
        ("lightgbm", "count", "poisson", "poisson_max_delta_step", "poisson_max_delta_step"),
        ("lightgbm", "count", "tweedie", "tweedie_variance_power", "tweedie_variance_power"),
        ("lightgbm", "binary", "binary", "sigmoid", "sigmoid"),
        ("lightgbm", "real", "huber", "huber_slope", "alpha"),
        ("lightgbm", "real", "fair", "fair_c", "fair_c"),
        ("lightgbm", "real", "regression", "cat_l2", "cat_l2"),
        ("lightgbm", "real", "regression", "path_smooth", "path_smooth"),
    ],
)
def test_keyword_means_what_the_librarys_parameter_does(
    library, kind, objective, ours, theirs, device
):
    # LightGBM's clip is a setting apart from Poisson's, and must outlast a change in that.
    usual = {"base_score": 0.5} if library == "xgboost" else {"max_delta_step": 0.9}
    codes = [CATEGORY] * (ours == "cat_l2")
    params = {"objective": objective, theirs: 1.2, **usual}
    model = train(library, X_OLD, OLD[kind], codes=codes, **params)
    other = tb.refit(model, X_OLD, OLD[kind], device="numpy", **{ours: 1.8})
    assert not np.allclose(native_margin(other.model, X_NEW), native_margin(model, X_NEW), 1e-3)

    start = usual.get("base_score", OLD[kind].mean())
    result = tb.refit(other.model, X_OLD, OLD[kind], base_score=start, device=device, **{ours: 1.2})

    assert_agree(native_margin(result.model, X_NEW), native_margin(model, X_NEW), N_ROUNDS)


@pytest.mark.parametrize("constraints", ["(-1,0,1,0)", [-1, 0, 1, 0], {"a b": -1, 2: 1}], ids=str)
@pytest.mark.parametrize("objective", ["squared", "l1"])
def test_given_constraints_hold_even_against_the_labels(constraints, objective, device):
    frame = pd.DataFrame(X_OLD, columns=["a b", "b", "c", "d"])
    model = train("lightgbm", frame, OLD["real"], num_leaves=16)

    result = tb.refit(
        model,
        X_NEW,
        NEW["real"],
        objective=objective,
        monotone_constraints=constraints,
        device=device,
    )

    moves = [result.model.predict(X_OLD + step) for step in np.eye(4)] - result.model.predict(X_OLD)
    assert moves[0].max() <= 0 <= moves[2].min()
    assert moves[1].min() < 0 < moves[1].max()


@pytest.mark.parametrize("kind", ["binary", "classes"])
@each_library
def test_base_margin_takes_the_place_of_the_intercept(library, kind, device):
    model, y = model_of(library, kind), NEW[kind]
    start = X_NEW[:, [0, 2, 3]] / 3 if kind == "classes" else X_NEW[:, 2]

    result = tb.refit(model, X_NEW, y, base_margin=start, device=device)

    expected = expected_refit(model, kind, X_NEW, y, base_margin=start, intercept=0)
    assert_matches(result, expected)
    assert_agree(result.predict(X_NEW, True, base_margin=start), expected.margin(X_NEW) + start)


def test_base_score_may_differ_by_output(device):
    model, prior = model_of("xgboost", "classes"), np.array([0.2, 0.7, 0.1])

    result = tb.refit(model, X_NEW, NEW["classes"], base_score=prior, device=device)

    expected = expected_refit(model, "classes", X_NEW, NEW["classes"], intercept=np.log(prior))
    assert_matches(result, expected)


def test_decay_blends_leaves_and_intercept_and_feeds_the_next_round(device):
    model, y = model_of("lightgbm"), NEW["real"]

    def old_value(tree):
        values = np.array([model.get_leaf_output(tree, leaf) for leaf in range(8)])
        return values - (tree == 0) * OLD["real"].mean()

    result = tb.refit(model, X_NEW, y, decay_rate=0.7, device=device)

    blend = {"intercept": 0.7 * OLD["real"].mean() + 0.3 * y.mean(), "old_value": old_value}
    assert_matches(result, expected_refit(model, "real", X_NEW, y, decay_rate=0.7, **blend))


@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"objective": "multi:softprob", "num_class": 3}),
        ("xgboost", {"booster": "dart", "rate_drop": 0.5}),
        ("xgboost", {"objective": "reg:absoluteerror"}),
        ("lightgbm", {"objective": "multiclassova", "num_class": 3}),
        ("lightgbm", {"boosting": "dart", "skip_drop": 0, "drop_rate": 0.5}),
        ("lightgbm", {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}),
    ],
    ids=str,
)
def test_full_decay_returns_the_sources_predictions(library, params, device):
    model = train(library, X_OLD, OLD["classes"], **params)

    result = tb.refit(model, X_NEW, NEW["classes"], decay_rate=1, learning_rate=1, device=device)

    expected = reference.native_prediction(model, X_NEW)
    assert_agree(reference.native_prediction(result.model, X_NEW), expected, N_ROUNDS)


@each_library
def test_missing_is_a_second_nan_that_the_result_remembers(library, device):
    model, y = model_of(library), NEW["real"]
    X, X_test = (np.nan_to_num(rows, nan=999) for rows in (X_NEW, X_OLD))

    result = tb.refit(model, X, y, missing=999, device=device)

    expected = expected_refit(model, "real", X_NEW, y).margin(X_OLD)
    assert_agree(result.predict(X_test), expected)
    assert_agree(tb.predict(result.model, X_test, device=device), expected, N_ROUNDS)


def test_missing_defaults_to_the_wrappers(device):
    model = xgb.XGBRegressor(n_estimators=N_ROUNDS, learning_rate=RATE, missing=999, n_jobs=1)
    model.fit(np.nan_to_num(X_OLD, nan=999), OLD["real"])

    result = tb.refit(model, np.nan_to_num(X_NEW, nan=999), NEW["real"], device=device)

    assert_matches(result, expected_refit(model, "real", X_NEW, NEW["real"], reg_lambda=1))


@each_library
def test_categories_need_to_be_given_only_once(library, device, tmp_path):
    towns = np.array(["Ås", "Bø", "東京", *"abcdef"])
    model, y = train(library, X_OLD, OLD["real"], codes=[CATEGORY]), NEW["real"]
    frame = pd.DataFrame(X_NEW)
    frame[CATEGORY] = pd.Categorical(towns[X_NEW[:, CATEGORY].astype(int)])
    with pytest.raises(ValueError, match=r"categories=\{3: \[values in training order\]\}"):
        tb.refit(model, frame, y, device=device)

    result = tb.refit(model, frame, y, categories={CATEGORY: towns}, device=device)
    result.save(path := tmp_path / "model.json")

    expected = tb.refit(model, X_NEW, y, device="numpy").predict(X_NEW)
    assert_agree(result.predict(frame), expected)
    for export in (result.model, path):
        assert_agree(tb.refit(export, frame, y, device=device).predict(frame), expected)


def test_prepared_rows_and_a_loaded_source_change_nothing(device):
    model = model_of("xgboost")
    prepared = tb.prepare(source := tb.load(model), X_NEW, device=device)

    for y in (NEW["real"], NEW["positive"]):
        result = tb.refit(source, prepared, y, device=device)
        assert_array_equal(result.predict(X_OLD, raw=True), margins(model, y, device))


def test_memory_limit_and_progress_change_nothing(device, capsys):
    model, y = model_of("lightgbm"), NEW["real"]
    plain = margins(model, y, device, progress=False)
    assert not capsys.readouterr().err

    assert_array_equal(margins(model, y, device, progress=True, memory_limit=1 << 27), plain)
    assert f"/{N_ROUNDS}" in capsys.readouterr().err
    with pytest.raises(tb.MemoryLimitError, match="memory_limit"):
        margins(model, y, device, memory_limit=100)
