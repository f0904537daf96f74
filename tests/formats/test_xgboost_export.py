"""What stock XGBoost makes of an exported model."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import transferboost_gpu as tb

from .test_xgboost_files import unchanged
from .test_xgboost_models import (
    KINDS,
    REFITTABLE,
    RELEASE,
    assert_close,
    frame,
    labels,
    matrix,
    model_of,
    native,
    rows,
    train,
)

pytestmark = pytest.mark.filterwarnings("error:.*WARNING(?!.*booster=dart)")

X, Y = rows(5, 300)
CLASSES = np.digitize(Y, [-2, 0, 2])
TARGETS = {
    "reg:squarederror": Y,
    "binary:logistic": Y > 1,
    "count:poisson": np.abs(Y).round(),
    "multi:softprob": CLASSES,
    "reg:quantileerror": Y,
}


def refit(model, y=Y, X=X, **options):
    return tb.refit(model, X, y, device="numpy", **options)


def settings(booster):
    section = json.loads(booster.save_config())["learner"]["gradient_booster"]
    return section.get("gbtree", section)["tree_train_param"]


@pytest.mark.parametrize("kind", REFITTABLE)
def test_export_and_its_files_predict_what_the_refit_does(kind, tmp_path):
    source, y = model_of(kind), labels(Y, KINDS[kind])
    before = source.save_raw(), source.save_config()

    result = refit(source, y)

    assert_close(native(result.model, X), result.predict(X))
    assert_array_equal(native(result.model, X, pred_leaf=True), native(source, X, pred_leaf=True))
    for path in tmp_path / "model.ubj", tmp_path / "model.json":
        result.save(path)
        assert_array_equal(native(xgb.Booster(model_file=path), X), native(result.model, X))
        assert_close(refit(path, y).predict(X), result.predict(X))
    assert (source.save_raw(), source.save_config()) == before


@pytest.mark.parametrize("kind", ["pruned", "softmax forest", "dart", "two targets", "ranking"])
@pytest.mark.parametrize("objective", TARGETS)
def test_any_objective_exports_from_any_source_and_trains_on(kind, objective):
    y = TARGETS[objective]
    result = refit(model_of(kind), y, objective=objective)
    n_rounds = result.model.num_boosted_rounds()
    assert_close(native(result.model, X), result.predict(X))
    if (kind, objective) == ("softmax forest", "reg:quantileerror") and RELEASE < (3, 4):
        return  # These releases cannot train parallel trees for a quantile.

    longer = xgb.train({}, matrix(X, y, kind == "softmax forest"), 1, xgb_model=result.model)

    assert json.loads(longer.save_config())["learner"]["objective"]["name"] == objective
    assert tb.load(longer).ensemble.layout.n_rounds == n_rounds + 1
    if kind != "dart":
        assert_close(native(longer[:n_rounds], X), result.predict(X))


@pytest.mark.parametrize(
    ("objective", "y", "options"),
    [("huber", Y, {}), ("binary", Y > 0, {"sigmoid": 2.0}), ("multiclassova", CLASSES, {})],
)
def test_loss_that_xgboost_lacks_exports_margins_and_is_remembered(objective, y, options):
    result = refit(model_of("plain"), y, objective=objective, **options)

    assert_close(native(result.model, X), result.predict(X, raw=True))
    assert_close(refit(result.model, y).predict(X, raw=True), result.predict(X, raw=True))


@pytest.mark.parametrize("intercept", [-20.0, -9.0, 0.0, 9.0, 20.0])
def test_intercept_that_a_float32_probability_cannot_hold_is_kept(intercept):
    source = tb.load(model_of("binary"))
    ensemble = replace(source.ensemble, intercept=np.array([intercept]))

    booster = source.build(replace(unchanged(source), ensemble=ensemble))

    old = native(model_of("binary"), X, output_margin=True)
    assert_close(
        native(booster, X, output_margin=True), old - source.ensemble.intercept + intercept
    )


def test_first_rounds_alone_are_exported():
    source = tb.load(model_of("softmax forest"))
    layout = source.ensemble.layout.first_rounds(2)
    leaves = source.ensemble.leaf_value[: layout.n_leaves]
    ensemble = replace(source.ensemble, layout=layout, leaf_value=leaves)
    training = replace(source.training, learning_rate=np.full(2, 0.2))
    sums = np.ones((3, layout.n_leaves))

    booster = source.build(
        replace(unchanged(source), ensemble=ensemble, sums=sums, training=training)
    )

    assert_close(native(booster, X), native(model_of("softmax forest")[:2], X))


@pytest.mark.parametrize("kind", ["leaf-wise", "pruned", "categories", "softmax"])
def test_shap_values_add_up_even_with_empty_leaves(kind):
    booster = refit(model_of(kind), labels(Y, KINDS[kind])[:12], X[:12]).model

    contributions = native(booster, X[:50], pred_contribs=True)

    margins = native(booster, X[:50], output_margin=True)
    assert_allclose(contributions.sum(axis=-1), margins, atol=1e-5)


def test_covers_and_gains_on_the_training_rows_are_the_sources():
    source = train({"base_score": 0.5})
    training_rows, y = rows(0, 400)

    booster = refit(source, y, training_rows, base_score=0.5).model

    for kind in "total_gain", "total_cover", "weight":
        expected = source.get_score(importance_type=kind)
        assert booster.get_score(importance_type=kind) == pytest.approx(expected, rel=1e-5)


def test_export_keeps_the_sources_configuration_with_the_settings_used():
    booster = refit(train({"subsample": 0.5}), learning_rate=0.125, reg_lambda=6).model

    told = settings(pickle.loads(pickle.dumps(booster)))

    assert [told[name] for name in ("subsample", "max_depth", "eta", "lambda")] == [
        *("0.5", "3", "0.125", "6")
    ]


def test_attributes_are_kept_but_not_a_stale_best_iteration():
    source = model_of("plain").copy()
    source.set_attr(owner="Åse", best_iteration="1", best_score="0.5")

    assert refit(source).model.attributes().keys() == {"owner", "transferboost_gpu"}


def test_names_and_categories_are_kept():
    towns = ("Tromsø", "Bergen", "Alta")
    table, y = frame(0, towns=towns)
    model = xgb.XGBRegressor(n_estimators=4, enable_categorical=True).fit(table, y)
    lists = {name: table[name].cat.categories.tolist() for name in ("town", "size")}

    result = refit(model, -y, table, categories=lists)

    assert result.model.feature_names_in_.tolist() == list(table)
    assert_close(result.model.predict(table), result.predict(table))
    assert tb.load(result.model).schema.categories[1] == list(towns)


def test_builds_from_threads_are_equal():
    source = tb.load(model_of("categories"))

    with ThreadPoolExecutor(4) as pool:
        files = set(pool.map(lambda _: bytes(source.build(unchanged(source)).save_raw()), range(8)))

    assert len(files) == 1


class OwnRegressor(xgb.XGBRegressor):
    pass


@pytest.mark.parametrize(
    ("kind", "old", "objective", "expected"),
    [
        (xgb.XGBRegressor, Y, "reg:squarederror", xgb.XGBRegressor),
        (OwnRegressor, Y, "count:poisson", OwnRegressor),
        (xgb.XGBRegressor, Y, "multi:softprob", xgb.XGBClassifier),
        (xgb.XGBClassifier, Y > 0, "binary:logistic", xgb.XGBClassifier),
        (xgb.XGBClassifier, CLASSES, "binary:logistic", xgb.XGBClassifier),
        (xgb.XGBClassifier, CLASSES, "reg:quantileerror", xgb.XGBRegressor),
        (xgb.XGBRFRegressor, Y, "binary:logistic", xgb.XGBRFClassifier),
        (xgb.XGBRanker, Y > 0, "reg:squarederror", xgb.XGBRegressor),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_wrapper_survives_set_params_pickle_and_clone(kind, old, objective, expected):
    groups = {"qid": np.zeros(len(X))} if kind is xgb.XGBRanker else {}
    source = kind(n_estimators=3, max_depth=3, base_score=0.4).fit(X, old, **groups)
    before, y = repr(source), TARGETS[objective]

    result = refit(source, y, objective=objective)
    wrapper = pickle.loads(pickle.dumps(result.model.set_params(n_jobs=1)))

    assert type(wrapper) is expected
    classifies = hasattr(wrapper, "predict_proba")
    output = wrapper.predict_proba(X) if classifies else wrapper.predict(X)
    assert_close(output[:, 1] if objective == "binary:logistic" else output, result.predict(X))
    assert wrapper.feature_importances_.sum() == pytest.approx(1)
    assert clone(wrapper).fit(X, y).predict(X).shape == wrapper.predict(X).shape == (len(X),)
    assert repr(source) == before


def test_early_stopped_wrapper_and_its_booster_agree_after_a_refit():
    model = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=3)
    model.fit(X, Y, eval_set=[rows(2, 100)], verbose=False)

    wrapper = refit(model).model

    assert wrapper.get_booster().num_boosted_rounds() == model.best_iteration + 1
    assert_array_equal(wrapper.predict(X), native(wrapper.get_booster(), X))


def test_labels_and_missing_value_survive_xgboosts_own_save(tmp_path):
    model = xgb.XGBClassifier(n_estimators=2, missing=-9.0).fit(X, Y > 0)
    classes = ['C:\\users\n"x"', "på 🙂"]
    result = refit(model, np.where(Y > 1, *classes))
    result.save(tmp_path / "ours.json")
    xgb.Booster(model_file=tmp_path / "ours.json").save_model(tmp_path / "theirs.json")

    for name in "ours.json", "theirs.json":
        source = tb.load(tmp_path / name)
        assert source.ensemble.classes.tolist() == classes
        assert source.schema.missing == -9.0
