"""The faults that other refit tools have, each with the value that is right."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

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
    XGBOOST_RELEASE,
    assert_matches,
    expected_refit,
    model_of,
    train,
)
from .reference import assert_agree, native_margin

each_library = pytest.mark.parametrize("library", LIBRARIES)
TOWNS = np.array([*"abcdefghi"])


def wrapper(library, kind, **params):
    params = {
        "n_estimators": N_ROUNDS,
        "learning_rate": RATE,
        "reg_lambda": 2,
        "n_jobs": 1,
    } | params
    if library == "xgboost":
        return getattr(xgb, f"XGB{kind}")(max_depth=3, enable_categorical=True, **params)
    return getattr(lgb, f"LGBM{kind}")(num_leaves=8, verbose=-1, min_data_per_group=5, **params)


def frame(X, towns=TOWNS):
    town = pd.Categorical(TOWNS[X[:, CATEGORY].astype(int)], towns)
    return pd.DataFrame(X[:, :CATEGORY], columns=["u", "v", "w"]).assign(town=town)


@each_library
def test_1_shorter_category_list_in_another_order_is_matched_by_value(library, device):
    model = wrapper(library, "Regressor", **{"cat_l2": 0} if library == "lightgbm" else {})
    model.fit(frame(X_OLD), OLD["real"])
    kept = X_NEW[:, CATEGORY] >= 2
    X, y = X_NEW[kept], NEW["real"][kept]
    lists = {"town": TOWNS} if library == "xgboost" and XGBOOST_RELEASE < (3, 1) else None

    result = tb.refit(model, frame(X, TOWNS[:1:-1]), y, categories=lists, device=device)

    assert_matches(result, expected_refit(model, "real", frame(X), y), frame(X_OLD))


@each_library
def test_2_reordered_columns_are_read_by_name(library, device):
    old, new = (pd.DataFrame(X, columns=[*"uvwx"]) for X in (X_OLD, X_NEW))
    model, y = train(library, old, OLD["real"]), NEW["real"]

    result = tb.refit(model, new.assign(note="text").iloc[:, ::-1], y, device=device)

    assert_matches(result, expected_refit(model, "real", new, y), old)


@pytest.mark.parametrize("way", ["path", "booster", "wrapper"])
def test_3_xgboost_file_is_refitted_with_the_settings_it_was_trained_with(way, device, tmp_path):
    trained = wrapper("xgboost", "Regressor", learning_rate=0.07, reg_lambda=12, reg_alpha=1.5)
    trained.fit(X_OLD, OLD["real"]).save_model(path := tmp_path / "model.ubj")
    (loaded := xgb.XGBRegressor()).load_model(path)
    model = {"path": path, "booster": xgb.Booster(model_file=path), "wrapper": loaded}[way]

    result = tb.refit(model, X_NEW, NEW["real"], device=device)

    settings = {"rate": 0.07, "reg_lambda": 12, "reg_alpha": 1.5}
    assert_matches(result, expected_refit(trained, "real", X_NEW, NEW["real"], **settings))


def test_3_settings_that_a_file_does_not_reveal_are_asked_for(tmp_path):
    train("xgboost", X_OLD, OLD["real"], n_rounds=1, max_depth=1).save_model(tmp_path / "m.ubj")

    with pytest.raises(ValueError, match=r"does not record its .* Pass .*reg_lambda="):
        tb.refit(tmp_path / "m.ubj", X_NEW, NEW["real"], device="numpy")


def test_4_region_without_rows_predicts_the_intercept_and_the_first_step_is_shrunk(device):
    X = np.repeat([[0.0], [1], [2]], 20, axis=0)
    model = train("lightgbm", X, 100 + X[:, 0] ** 2, n_rounds=1, min_data_in_leaf=1)

    result = tb.refit(model, X[:40], 98 + 4 * X[:40, 0], device=device)

    step = RATE * 2 * 20 / (20 + 2)
    assert_allclose(result.model.predict(X[::20]), [100 - step, 100 + step, 100], rtol=1e-9)


@pytest.mark.parametrize("objective", ["poisson", "gamma"])
def test_5_log_link_keeps_its_large_predictions_on_its_training_rows(objective, device):
    y = np.ceil(1000 * OLD["positive"])
    model = train("lightgbm", X_OLD, y, objective=objective)

    result = tb.refit(model, X_OLD, y, device=device)

    assert_allclose(result.model.predict(X_OLD), model.predict(X_OLD), rtol=1e-6)


@pytest.mark.parametrize(
    ("library", "params", "alpha"),
    [
        ("lightgbm", {"objective": "l1"}, 0.5),
        ("lightgbm", {"objective": "quantile", "alpha": 0.9}, 0.9),
        ("xgboost", {"objective": "reg:absoluteerror"}, 0.5),
        ("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": 0.9}, 0.9),
    ],
    ids=str,
)
def test_5_quantile_covers_its_share_of_the_training_rows(library, params, alpha, device):
    y = 100 + 10 * OLD["real"]
    model = train(library, X_OLD, y, n_rounds=20, **params)

    refitted = native_margin(tb.refit(model, X_OLD, y, device=device).model, X_OLD)

    def pinball(predicted):
        return np.mean((y - predicted) * (alpha - (y < predicted)))

    assert np.mean(y <= refitted) == pytest.approx(alpha, abs=0.02)
    assert pinball(refitted) < 1.05 * pinball(native_margin(model, X_OLD))


@pytest.mark.parametrize("decay_rate", [0, 0.5])
@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"monotone_constraints": (1, 0, 0, 0), "max_depth": 5}),
        ("lightgbm", {"monotone_constraints": [1, 0, 0, 0]}),
        ("lightgbm", {"monotone_constraints": [1, 0, 0, 0], "mc_method": "intermediate"}),
    ],
    ids=str,
)
def test_6_constraints_hold_where_the_new_labels_oppose_them(library, params, decay_rate, device):
    model = train(library, X_OLD, OLD["real"], **params)
    grid = X_OLD[:40].repeat(50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 50), 40)
    y = NEW["real"] - 2 * np.abs(X_NEW[:, 0])

    result = tb.refit(model, X_NEW, y, decay_rate=decay_rate, device=device)

    rise = np.diff(native_margin(result.model, grid).reshape(40, 50))
    assert rise.min() >= 0
    assert rise.max() > 0.1


@pytest.mark.parametrize("kind", ["real", "binary", "classes"])
def test_7_nan_label_is_refused(kind, device):
    y = np.where(np.arange(len(X_NEW)) == 17, np.nan, NEW[kind])

    with pytest.raises(ValueError, match="y is NaN or infinite at row 17"):
        tb.refit(model_of("lightgbm", kind), X_NEW, y, device=device)


@pytest.mark.parametrize("first", [0, 1])
def test_7_string_labels_keep_their_class_whichever_comes_first(first, device):
    names = np.array(["no", "yes"])
    model = wrapper("lightgbm", "Classifier").fit(X_OLD, names[OLD["binary"].astype(int)])
    order = np.argsort(NEW["binary"] != first)
    X, y = X_NEW[order], NEW["binary"][order]

    result = tb.refit(model, X, names[y.astype(int)], device=device)

    expected = expected_refit(model, "binary", X, y)
    assert_matches(result, expected)
    assert_array_equal(result.model.predict(X), np.where(expected.margin(X) > 0, "yes", "no"))


@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"scale_pos_weight": 4}),
        ("lightgbm", {"scale_pos_weight": 4}),
        ("lightgbm", {"class_weight": {0: 1, 1: 4}}),
    ],
    ids=str,
)
def test_8_class_weights_and_alpha_are_inherited_twice_over(library, params, device):
    model = wrapper(library, "Classifier", reg_alpha=3, **params)
    model, y = model.fit(X_OLD, OLD["binary"].astype(int)), NEW["binary"]

    first = tb.refit(model, X_NEW, y, device=device)
    second = tb.refit(reference.booster_of(first.model), X_NEW, y, device=device)

    for result in (first, second):
        assert_matches(result, expected_refit(model, "binary", X_NEW, y, 1 + 3 * y, reg_alpha=3))


@pytest.mark.parametrize(
    ("keyword", "meant"),
    [("reg_lamda", "reg_lambda"), ("sample_weights", "sample_weight"), ("eta", "learning_rate")],
)
def test_8_misspelt_keyword_is_refused(keyword, meant):
    with pytest.raises(TypeError, match=rf"no keyword '{keyword}'.* Did you mean {meant}\?"):
        tb.refit(model_of("xgboost"), X_NEW, NEW["real"], **{keyword: 1})


@each_library
def test_9_shap_values_add_up_despite_empty_leaves(library, device):
    model, X, y = model_of(library), X_NEW[:3], NEW["real"][:3]

    refitted = tb.refit(model, X, y, device=device).model

    if library == "xgboost":
        shap = refitted.predict(xgb.DMatrix(X_OLD), pred_contribs=True)
    else:
        shap = refitted.predict(X_OLD, pred_contrib=True)
    expected = expected_refit(model, "real", X, y).margin(X_OLD)
    assert_agree(shap.sum(axis=1), expected, 2 * N_ROUNDS)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@each_library
def test_10_wrapper_that_stopped_early_agrees_with_its_booster(library, device):
    model = wrapper(library, "Regressor", n_estimators=60, learning_rate=0.9)
    validation = {"eval_set": [(X_NEW, NEW["real"] - 1)]}
    if library == "xgboost":
        model.set_params(early_stopping_rounds=5).fit(X_OLD, OLD["real"], verbose=0, **validation)
        used = model.get_booster()[: model.best_iteration + 1]
    else:
        stop = lgb.early_stopping(5, verbose=False)
        used = model.fit(X_OLD, OLD["real"], callbacks=[stop], **validation).booster_

    result = tb.refit(model, X_NEW, NEW["real"], device=device)

    expected = expected_refit(used, "real", X_NEW, NEW["real"], rate=0.9)
    assert len(expected.values) < 50
    assert_matches(result, expected)
    assert_agree(result.model.predict(X_OLD), expected.margin(X_OLD), len(expected.values))


@each_library
def test_11_second_fit_starts_from_its_own_base_rate(library, device):
    model, rare = model_of(library, "binary"), NEW["real"] > 4
    source = tb.load(model)
    first = tb.refit(source, X_NEW, NEW["binary"], device=device)

    for again in (source, first.model):
        result = tb.refit(again, X_NEW, rare, device=device)
        assert_matches(result, expected_refit(model, "binary", X_NEW, rare))


def stump(library, values, y, **params):
    X = np.repeat(np.array(values, np.float64), 30)[:, None]
    model = train(library, X, np.repeat(y, 30), n_rounds=1, **params)
    return model, reference.native_leaves(model, X[::30])[:, 0]


def test_12_row_on_the_threshold_goes_right_in_xgboost_after_rounding(device):
    model, (left, right) = stump("xgboost", [0.25, 0.5], [0, 1])
    X = np.array([[0.5], [0.5 - 1e-12], [0.5 - 1e-7]])

    assert tb.apply(model, X, device=device)[:, 0].tolist() == [right, right, left]


def test_12_row_on_the_threshold_goes_left_in_lightgbm_without_rounding(device):
    model, (left, right) = stump("lightgbm", [1, 2], [0, 1])
    threshold = model.dump_model()["tree_info"][0]["tree_structure"]["threshold"]
    X = np.array([[threshold], [np.nextafter(threshold, 2)]])

    assert tb.apply(model, X, device=device)[:, 0].tolist() == [left, right]


def test_12_zero_as_missing_sends_zero_with_nan(device):
    model, (low, zero, high) = stump("lightgbm", [1, 0, 2], [0, 1, 1], zero_as_missing=True)
    X = np.array([[0.0], [1e-40], [np.nan], [1e-30], [-1]])

    assert low != zero
    assert tb.apply(model, X, device=device)[:, 0].tolist() == [high, high, high, low, low]


@pytest.mark.parametrize(("library", "like"), [("xgboost", 99), ("lightgbm", 0)])
def test_12_category_of_minus_a_half_is_unknown_or_zero(library, like, device):
    model, _ = stump(library, [0, 1, 2], [1, 0, 0], codes=[0], max_cat_to_onehot=9)
    X = np.array([[0.0], [99], [like], [-0.5]])

    zero, unknown, expected, found = tb.apply(model, X, device=device)[:, 0]

    assert zero != unknown
    assert found == expected == reference.native_leaves(model, X)[-1]


@pytest.mark.parametrize(("library", "absent"), [("xgboost", 1), ("lightgbm", 0)])
def test_12_absent_sparse_entry_is_missing_or_zero(library, absent, device):
    model, leaves = stump(library, [0, np.nan, 1], [0, 5, 5])
    X = scipy.sparse.csr_matrix(([0.0], [0], [0, 1, 1]), (2, 1))

    assert leaves[0] != leaves[1]
    assert tb.apply(model, X, device=device)[:, 0].tolist() == [leaves[0], leaves[absent]]
