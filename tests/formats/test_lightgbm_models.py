"""LightGBM models of every kind: their leaves, their predictions and the settings behind them."""

import functools
import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb
from transferboost_gpu.errors import ModelError
from transferboost_gpu.forest import NEAR_ZERO

QUIET = {"verbose": -1, "num_threads": 1}
CATEGORY = 3


def rows(seed=0, n_rows=600):
    """Return four columns (plain, with NaN, with zeros, of codes) and a positive label."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    X[:, CATEGORY] = rng.integers(0, 8, n_rows)
    X[rng.random(n_rows) < 0.3, 2] = 0
    missing = rng.random(n_rows) < 0.2
    y = X[:, 0] + 2 * missing + (X[:, 2] == 0) + X[:, CATEGORY] % 3 + rng.normal(size=n_rows) / 2
    X[missing, 1] = np.nan
    return X, y + 10


def labels(y, parameters):
    if "num_class" in parameters:
        return np.digitize(y, [11, 12.5])
    return y > 11.5 if parameters.get("objective") in ("binary", "cross_entropy") else y


def train(n_rounds=5, init_score=None, init_model=None, callbacks=None, **parameters):
    X, y = rows()
    data = lgb.Dataset(
        X, labels(y, parameters), categorical_feature=[CATEGORY], init_score=init_score
    )
    parameters = {"num_leaves": 8, "min_data_per_group": 5, **QUIET, **parameters}
    return lgb.train(parameters, data, n_rounds, init_model=init_model, callbacks=callbacks)


def squared_error(margin, data):
    return margin - data.get_label(), np.ones(len(margin))


FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
KINDS = {
    "plain": {},
    "one tree": {"n_rounds": 1},
    "one leaf": {"min_gain_to_split": 1e9},
    "some lone leaves": {"objective": "multiclass", "num_class": 4},
    "zero as missing": {"zero_as_missing": True},
    "no missing": {"use_missing": False},
    "one-hot": {"max_cat_to_onehot": 20},
    "from zero": {"boost_from_average": False},
    "dart": {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
    "forest": FOREST,
    "softmax forest": {**FOREST, "objective": "multiclass", "num_class": 3},
    "binary": {"objective": "binary", "sigmoid": 0.7},
    "softmax": {"objective": "multiclass", "num_class": 3},
    "one-vs-all": {"objective": "multiclassova", "num_class": 3, "sigmoid": 2},
    "cross entropy": {"objective": "cross_entropy"},
    "square root": {"reg_sqrt": True},
    "poisson": {"objective": "poisson", "poisson_max_delta_step": 0.3},
    "tweedie": {"objective": "tweedie", "tweedie_variance_power": 1.2},
    "quantile": {"objective": "quantile", "alpha": 0.2},
    "huber": {"objective": "huber", "alpha": 0.4},
    "mape": {"objective": "mape"},
    "custom": {"objective": squared_error},
}


@functools.cache
def model_of(kind):
    return train(**KINDS[kind])


def edge_rows(model):
    """Return rows with values on and beside every threshold, and those that have special rules."""
    lines = [line for line in model.model_to_string().split("\n") if line.startswith("threshold=")]
    edges = [float(word) for line in lines for word in line.partition("=")[2].split()]
    edges = np.array([*edges, 0, NEAR_ZERO, -NEAR_ZERO, -1, 1, 7, 8, 32])
    special = [np.nan, np.inf, -np.inf, -0.0, -0.5, 2.5, 1e-40, 1e300] * (len(edges) // 4)
    values = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), special]
    rng = np.random.default_rng(1)
    X = rows(2, 2000)[0]
    return np.where(rng.random(X.shape) < 0.6, rng.choice(np.concatenate(values), X.shape), X)


def assert_reads_like_lightgbm(model, X, source=None):
    source = tb.load(model if source is None else source)
    leaves = model.predict(X, pred_leaf=True).reshape(len(X), -1)
    assert_array_equal(tb.apply(source, X, device="numpy"), leaves)
    assert_allclose(tb.predict(source, X, device="numpy"), model.predict(X), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_leaves_and_predictions_are_lightgbms(kind):
    assert_reads_like_lightgbm(model_of(kind), edge_rows(model_of(kind)))


@pytest.mark.parametrize("threshold", ["0", "1e-36", "-1e-36", repr(-NEAR_ZERO), "inf", "-inf"])
@pytest.mark.parametrize("decision", [0, 2, 4, 6, 8, 10])
def test_every_missing_rule_holds_at_special_thresholds(threshold, decision):
    lines = train(1, num_leaves=2, max_cat_threshold=1).model_to_string().split("\n")
    changes = {"threshold": threshold, "decision_type": decision, "num_cat": 0, "split_feature": 0}
    fields = [line.partition("=")[0] for line in lines]
    text = "\n".join(
        f"{field}={changes[field]}" if field in changes else line
        for field, line in zip(fields, lines, strict=True)
        if field != "tree_sizes"
    )
    model = lgb.Booster(model_str=text)

    assert_reads_like_lightgbm(model, edge_rows(model))


def test_thousands_of_leaves_thresholds_and_categories_in_over_a_mebibyte():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=12_000), rng.integers(0, 2000, 12_000)])
    y = rng.normal(size=2000)[X[:, 1].astype(int)] + rng.normal(size=len(X))
    parameters = {"num_leaves": 2500, "max_bin": 3000, "max_cat_threshold": 500, "cat_smooth": 1}
    parameters |= {"min_data_in_leaf": 1, "min_data_per_group": 1, **QUIET}
    model = lgb.train(parameters, lgb.Dataset(X, y, categorical_feature=[1]), 4)
    assert len(model.model_to_string()) > 2**20

    assert_reads_like_lightgbm(model, X[:1000])
    result = tb.refit(model, X[:1000], y[:1000], device="numpy")
    assert_allclose(result.model.predict(X[:1000]), result.predict(X[:1000]), atol=1e-6)


def test_only_the_trees_up_to_the_best_iteration_are_read():
    (X, y), (X_valid, y_valid) = rows(), rows(1)
    model = lgb.train(
        {"learning_rate": 0.8, **QUIET},
        lgb.Dataset(X, y),
        50,
        [lgb.Dataset(X_valid, y_valid)],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert model.best_iteration < model.num_trees()

    assert_reads_like_lightgbm(model, X)
    exported = tb.refit(model, X, y, device="numpy").model
    assert exported.num_trees() == model.best_iteration
    assert exported.best_iteration <= 0


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"learning_rate": 1.0},
        {"eta": 0.123456789, "reg_lambda": 2.34567891, "lambda_l1": 0.5},
        {"objective": "binary", "sigmoid": 0.7, "lambda_l2": 5},
        {"objective": "multiclass", "num_class": 3},
        {"objective": "poisson", "poisson_max_delta_step": 0.3},
        {"path_smooth": 10},
        {"max_cat_to_onehot": 20},
        {"monotone_constraints": [1, 0, -1, 0]},
        {"callbacks": [lgb.reset_parameter(learning_rate=[0.5, 0.2, 0.2, 0.1, 0.3])]},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_refit_on_the_training_rows_returns_the_source(parameters):
    X, y = rows()
    source = tb.load(model := train(**parameters))

    result = tb.refit(
        source, X, labels(y, parameters), reg_lambda=source.training.reg_lambda, device="numpy"
    )

    expected = model.predict(X)
    assert_allclose(result.model.predict(X), expected, atol=1e-5 * expected.std())


@pytest.mark.parametrize("parameters", [{}, {"lambda_l2": 50}, {"learning_rate": 1.0}])
def test_intercept_is_the_initial_score(parameters):
    source = tb.load(train(**parameters))

    assert_allclose(source.ensemble.intercept, rows()[1].mean(), rtol=1e-7)
    assert_allclose(source.training.learning_rate, [parameters.get("learning_rate", 0.1)] * 5)


@pytest.mark.parametrize(
    "parameters",
    [
        {"boost_from_average": False},
        {"boost_from_average": False, "learning_rate": 1.0},
        {"init_score": np.full(600, 3.0)},
        {"objective": squared_error, "learning_rate": 1.0},
    ],
)
def test_model_that_did_not_start_at_the_average_has_no_intercept(parameters):
    assert tb.load(train(**parameters)).ensemble.intercept.tolist() == [0]


def test_region_without_new_rows_predicts_near_the_intercept():
    X, y = rows()
    seen = X[:, 0] < 0

    model = tb.refit(train(), X[seen], y[seen] + 90, device="numpy").model

    assert_allclose(model.predict(X[~seen]), y[seen].mean() + 90, atol=2)


@pytest.mark.parametrize("n_first", [1, 3])
def test_continued_training_keeps_each_rounds_rate(n_first):
    model = train(2, init_model=train(n_first, learning_rate=0.3), learning_rate=0.05)

    assert_reads_like_lightgbm(model, rows()[0])
    assert_allclose(tb.load(model).training.learning_rate, [0.3] * n_first + [0.05] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "rates"),
    [("dart", [0.1] * 5), ("forest", [1]), ("one leaf", [0.1]), ("some lone leaves", [0.1] * 5)],
)
def test_shrinkage_that_is_no_learning_rate_is_passed_over(kind, rates):
    assert tb.load(model_of(kind)).training.learning_rate.tolist() == rates


@pytest.mark.parametrize(
    ("kind", "name", "parameters"),
    [
        ("one-vs-all", "one_vs_all", {"sigmoid": 2}),
        ("poisson", "poisson", {"poisson_max_delta_step": 0.3}),
        ("tweedie", "tweedie", {"tweedie_variance_power": 1.2}),
        ("quantile", "quantile", {"quantile_alpha": 0.2}),
        ("huber", "huber", {"huber_slope": 0.4}),
        ("mape", "mape", {}),
        ("custom", "custom", {}),
    ],
)
def test_objective_comes_with_its_parameters(kind, name, parameters):
    objective = tb.load(model_of(kind)).ensemble.objective

    assert (objective.name, objective.parameters) == (name, parameters)


def test_weights_of_positives_count_only_where_lightgbm_uses_them():
    assert tb.load(train(objective="binary", scale_pos_weight=3)).training.scale_pos_weight == 3
    assert tb.load(train(objective="binary", is_unbalance=True)).training.is_unbalance
    assert tb.load(train(scale_pos_weight=3)).training.scale_pos_weight == 1


def test_ranker_is_a_source_for_another_objective():
    X, y = rows()
    ranker = lgb.LGBMRanker(n_estimators=3, **QUIET).fit(X, y > 12, group=[20] * 30)

    assert_reads_like_lightgbm(ranker, X)
    with pytest.raises(ValueError, match="lambdarank"):
        tb.refit(ranker, X, y > 12, device="numpy")
    result = tb.refit(ranker, X, y, objective="regression", device="numpy")
    assert type(result.model) is lgb.LGBMRegressor
    assert_allclose(result.model.predict(X), result.predict(X), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_pickled_source_is_an_equal_source(kind):
    source = tb.load(model_of(kind))

    copy = tb.load(pickle.loads(pickle.dumps(source.snapshot())))

    assert_array_equal(copy.ensemble.leaf_value, source.ensemble.leaf_value)
    assert_array_equal(copy.ensemble.intercept, source.ensemble.intercept)
    assert_array_equal(copy.forest.threshold, source.forest.threshold)
    assert_array_equal(copy.training.learning_rate, source.training.learning_rate)
    assert copy.ensemble.objective == source.ensemble.objective


def frame():
    X, y = rows()
    city = pd.Categorical.from_codes(X[:, CATEGORY].astype(int), list("äbcdefg東"))
    size = pd.Categorical.from_codes((y > 12).astype(int), ["small", "large"], ordered=True)
    return pd.DataFrame({"a=b c": X[:, 0], "city": city, "size": size, "flag": X[:, 2] == 0}), y


def schema_of(X, y):
    return tb.load(lgb.train(QUIET, lgb.Dataset(X, y), 2)).schema


def test_default_names_are_no_names():
    assert tb.load(model_of("plain")).schema.names is None
    assert schema_of(*frame()).names == ("a=b_c", "city", "size", "flag")


def test_category_lists_are_placed_where_only_one_placement_fits():
    X, y = frame()
    cities, sizes = list("äbcdefg東"), ["small", "large"]

    assert schema_of(X.drop(columns="size"), y).categories == {1: cities}
    assert schema_of(X.drop(columns="flag"), y).categories == {1: cities, 2: sizes}
    # The codes of "size" and the values of "flag" look the same to the model.
    undecided = schema_of(X, y)
    assert (undecided.categories, undecided.unplaced_categories) == ({}, [cities, sizes])
    assert undecided.categorical == {1}


def test_frame_corrects_a_list_that_was_placed_by_count():
    X, y = frame()
    store = X["city"].cat.codes % 2
    X, y = X.drop(columns=["city", "flag"]).assign(store=store), y + 3 * store
    model = lgb.train(QUIET, lgb.Dataset(X, y, categorical_feature=["store"]), 5)
    assert model.feature_importance().all()

    assert_reads_like_lightgbm(model, X)
    assert_reads_like_lightgbm(tb.refit(model, X, y, device="numpy").model, X)


def test_linear_leaves_are_refused_by_name():
    with pytest.raises(ModelError, match="linear"):
        tb.load(train(linear_tree=True))


def test_unfitted_and_foreign_objects_are_refused():
    with pytest.raises(ModelError, match="not fitted"):
        tb.load(lgb.LGBMClassifier())
    with pytest.raises(ModelError, match="no trees"):
        tb.load(lgb.Booster(QUIET, lgb.Dataset(*rows(), params=QUIET)))
    with pytest.raises(TypeError, match="Dataset"):
        tb.load(lgb.Dataset(*rows()))
