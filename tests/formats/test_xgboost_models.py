"""Every kind of XGBoost model routes and predicts as XGBoost does, or is refused by name."""

import functools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb
from transferboost_gpu.errors import ModelError

RELEASE = tuple(int(part) for part in xgb.__version__.split(".")[:2])
CATEGORY = 3


def rows(seed, n_rows):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4)).astype(np.float32)
    X[:, CATEGORY] = random.integers(0, 12, n_rows)
    y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 1] * X[:, 2] + (X[:, CATEGORY] % 3 == 0)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y + random.normal(size=n_rows)


def labels(y, params):
    objective = params.get("objective", "")
    if "num_class" in params:
        return np.digitize(y, [-1, 1])
    if "num_target" in params:
        return np.stack([y, 50 - y**2], axis=1)
    if objective.startswith(("binary", "rank", "reg:logistic")):
        return (y > 0) * 1.0
    if objective.startswith(("count", "survival", "reg:gamma", "reg:tweedie", "reg:squaredlog")):
        return np.exp(y / 3)
    return y


def matrix(X, y=None, categorical=False):
    types = ["q", "q", "q", "c"] if categorical else None
    data = xgb.DMatrix(X, y, feature_types=types, enable_categorical=True)
    if y is not None and y.ndim == 1:
        data.set_info(label_lower_bound=y, label_upper_bound=y)
    return data


def train(params, n_rounds=6, n_rows=400, **options):
    params = {"eta": 0.2, "max_depth": 3, "nthread": 1} | params
    X, y = rows(0, n_rows)
    data = matrix(X, labels(y, params), "max_cat_to_onehot" in params)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*booster=.*deprecated")
        return xgb.train(params, data, n_rounds, **options)


SOFTMAX = {"objective": "multi:softprob", "num_class": 3}
REFITTABLE = {
    "plain": {},
    "one leaf": {"gamma": 1e9, "base_score": 1.0},
    "stumps": {"max_depth": 1},
    "pruned": {"tree_method": "exact", "gamma": 25, "max_depth": 6},
    "leaf-wise": {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 300},
    "categories": {"max_cat_to_onehot": 1, "max_depth": 5},
    "one-hot categories": {"max_cat_to_onehot": 99, "max_depth": 5},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "parallel trees": {"num_parallel_tree": 3, "colsample_bynode": 0.6},
    "softmax": SOFTMAX,
    "softmax forest": SOFTMAX | {"num_parallel_tree": 2, "max_cat_to_onehot": 1},
    "softmax classes": SOFTMAX | {"objective": "multi:softmax"},
    "two targets": {"num_target": 2},
    "binary": {"objective": "binary:logistic"},
    "logitraw": {"objective": "binary:logitraw"},
    "logistic": {"objective": "reg:logistic"},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
    "pseudo-huber": {"objective": "reg:pseudohubererror", "huber_slope": 4},
    "squared log": {"objective": "reg:squaredlogerror"},
    "absolute": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
}
KINDS = REFITTABLE | {
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])},
    "hinge": {"objective": "binary:hinge"},
    "ranking": {"objective": "rank:ndcg"},
    "cox": {"objective": "survival:cox"},
    "aft": {"objective": "survival:aft"},
}
if RELEASE >= (3, 3):
    KINDS["expectile"] = {"objective": "reg:expectileerror", "expectile_alpha": 0.7}


@functools.cache
def model_of(kind):
    return train(KINDS[kind])


def native(booster, X, **options):
    return booster.predict(matrix(X, categorical=bool(booster.feature_types)), **options)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=2e-6, atol=2e-6 * max(np.abs(expected).max(), 1))


def assert_same_model(model, booster, X):
    leaves = native(booster, X, pred_leaf=True).reshape(len(X), -1)
    assert_array_equal(tb.apply(model, X, device="numpy"), leaves)
    margins = tb.predict(model, X, raw=True, device="numpy")
    assert_close(margins, native(booster, X, output_margin=True))


def frame(seed, n_rows=300, towns=("Oslo", "Bergen", "Alta"), integer=np.int64):
    random = np.random.default_rng(seed)
    sizes = np.array([np.iinfo(integer).max, 3, 7], integer)
    X = pd.DataFrame(
        {
            "høyde": random.normal(size=n_rows),
            "town": pd.Categorical(random.choice(towns, n_rows), towns),
            "size": pd.Categorical(random.choice(sizes, n_rows), sizes),
        }
    )
    return X, (X["høyde"] + 2 * (X["town"] == towns[0]) - (X["size"] == 3)).to_numpy()


X, Y = rows(1, 200)


@pytest.mark.parametrize("kind", KINDS)
def test_booster_and_both_files_give_xgboosts_leaves_and_margins(kind, tmp_path):
    booster = model_of(kind)
    assert_same_model(booster, booster, X)
    for name in "model.ubj", "model.json":
        booster.save_model(tmp_path / name)
        assert_same_model(tmp_path / name, booster, X)


@pytest.mark.parametrize("kind", KINDS)
def test_snapshot_is_the_same_model(kind):
    twin = pickle.loads(pickle.dumps(tb.load(model_of(kind)).snapshot()))

    assert_array_equal(native(twin, X), native(model_of(kind), X))
    assert twin.get_dump(with_stats=True) == model_of(kind).get_dump(with_stats=True)


def test_pruned_model_really_has_deleted_nodes():
    assert b'"num_deleted":"0"' not in model_of("pruned").save_raw("json")


def test_rows_on_and_beside_thresholds_and_odd_codes_follow_xgboost():
    booster = model_of("categories")
    forest = tb.load(booster).forest
    random = np.random.default_rng(0)
    on = forest.threshold[~forest.categorical].astype(np.float32)
    values = np.concatenate([on, np.nextafter(on, -np.inf), on.astype(float) - 1e-12, [np.nan]])
    odd = random.choice(values, (2000, 4))
    odd[:, CATEGORY] = random.choice([-0.5, -1, 0.5, 2.9, 3, 40, 2.0**25, np.nan], len(odd))

    assert_same_model(booster, booster, odd)


def test_one_tree_of_thousands_of_leaves():
    booster = train({"max_depth": 40, "lambda": 0}, n_rounds=1, n_rows=4000)

    assert tb.load(booster).forest.shape.most_leaves > 2000
    assert_same_model(booster, booster, X)


def test_thousands_of_categories():
    random = np.random.default_rng(0)
    many = np.zeros((6000, 4), np.float32)
    many[:, CATEGORY] = random.integers(0, 3000, len(many))
    data = matrix(many, np.sin(many[:, CATEGORY]), categorical=True)
    booster = xgb.train({"max_cat_threshold": 2000, "max_depth": 2}, data, 2)

    assert len(tb.load(booster).forest.members) > 1000
    assert_same_model(booster, booster, many)


def test_continued_training():
    booster = train({"max_depth": 5}, 2, xgb_model=model_of("parallel trees"))

    assert tb.load(booster).ensemble.layout.n_parallel.tolist() == [3] * 8
    assert_same_model(booster, booster, X)


def test_wrapper_stops_at_its_best_iteration_and_its_booster_does_not():
    model = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=3, n_jobs=1)
    model.fit(X, Y, eval_set=[rows(2, 100)], verbose=False)

    assert tb.load(model).ensemble.layout.n_rounds == model.best_iteration + 1
    assert_close(tb.predict(model, X, device="numpy"), model.predict(X))
    assert_same_model(model.get_booster(), model.get_booster(), X)
    assert tb.load(model.get_booster()).ensemble.layout.n_rounds == model.best_iteration + 4


def test_wrapper_gives_its_missing_value_and_classes():
    model = xgb.XGBClassifier(n_estimators=2, missing=-9.0).fit(X, np.digitize(Y, [-1, 1]))
    source = tb.load(model)

    assert source.schema.missing == -9.0
    assert source.ensemble.classes.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("kind", "name", "parameters"),
    [
        ("tweedie", "tweedie", {"tweedie_variance_power": 1.2}),
        ("poisson", "poisson", {"poisson_max_delta_step": 0.7}),
        ("pseudo-huber", "pseudo_huber", {"huber_slope": 4}),
        ("quantile", "quantile", {"quantile_alpha": 0.3}),
        ("quantiles", "multi_quantile", {}),
        ("ranking", "rank:ndcg", {}),
    ],
)
def test_objective_is_read_with_its_parameters(kind, name, parameters):
    objective = tb.load(model_of(kind)).ensemble.objective

    assert (objective.name, objective.parameters) == (name, parameters)


def test_regressor_with_its_own_loss_is_custom():
    model = xgb.XGBRegressor(n_estimators=2, objective=lambda y, m: (m - y, np.ones_like(m)))

    assert tb.load(model.fit(X, Y)).ensemble.objective.name == "custom"


def test_base_score_is_explicit_only_if_the_user_gave_it():
    given = train({"objective": "binary:logistic", "base_score": 0.2})

    assert tb.load(given).explicit_base_score == 0.2
    assert tb.load(model_of("binary")).explicit_base_score is None


# Up to 3.3, XGBoost itself fails on unsigned categories wider than a byte.
@pytest.mark.parametrize(
    "integer", [np.int8, np.uint8, np.int32, np.int64, *[np.uint32] * (RELEASE >= (3, 4))]
)
def test_category_lists_are_read_where_xgboost_keeps_them(integer, tmp_path):
    table, y = frame(0, integer=integer)
    model = xgb.XGBRegressor(n_estimators=3, enable_categorical=True).fit(table, y)
    model.save_model(tmp_path / "model.json")
    lists = {1: ["Oslo", "Bergen", "Alta"], 2: [np.iinfo(integer).max, 3, 7]}

    for source in tb.load(model), tb.load(tmp_path / "model.json"):
        assert source.schema.names == ("høyde", "town", "size")
        assert source.schema.categorical == {1, 2}
        assert source.schema.categories == (lists if RELEASE >= (3, 1) else {})
    assert_array_equal(tb.load(model).snapshot().predict(table), model.predict(table))


def test_non_ascii_categories_are_left_out_where_xgboost_garbles_them():
    towns = ("Tromsø", "Ålesund", "Oslo")
    model = xgb.XGBRegressor(n_estimators=2, enable_categorical=True).fit(*frame(0, towns=towns))

    assert tb.load(model).schema.categories.get(1) == (list(towns) if RELEASE >= (3, 4) else None)


def test_later_changes_to_the_booster_do_not_reach_a_loaded_source():
    booster = model_of("plain").copy()
    source = tb.load(booster)
    booster.update(matrix(X, Y), 6)

    assert_same_model(source, model_of("plain"), X)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: xgb.train({"booster": "gblinear"}, matrix(X, Y), 1), "gblinear"),
        (lambda: train({"num_target": 2, "multi_strategy": "multi_output_tree"}), "Vector leaves"),
        (lambda: train({}, n_rounds=0), "no trees"),
        (xgb.Booster, "not fitted"),
        (xgb.XGBClassifier, "not fitted"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_unsupported_model_is_refused_by_name(make, cause):
    with pytest.raises(ModelError, match=cause):
        tb.load(make())


def test_other_xgboost_object_is_a_type_error():
    with pytest.raises(TypeError, match="DMatrix"):
        tb.load(matrix(X))
