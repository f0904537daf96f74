"""What stock LightGBM makes of an exported model."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import transferboost_gpu as tb

from .test_lightgbm_models import CATEGORY, KINDS, QUIET, frame, labels, model_of, rows, train

X, Y = rows(5, 300)
WORDS = np.array(["low", "mid", "høy"])[np.digitize(Y, [11, 12.5])]
TARGETS = {
    "regression": Y,
    "binary": Y > 11.5,
    "poisson": Y.round(),
    "multiclass": np.digitize(Y, [11, 11.7, 12.2, 13]),
    "multiclassova": np.digitize(Y, [11, 12.5]),
    "reg:pseudohubererror": Y,
}


def refit(model, y=Y, X=X, **options):
    return tb.refit(model, X, y, device="numpy", **options)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("mape", "custom")])
def test_export_predicts_what_the_refit_does_and_reads_back(kind):
    before = model_of(kind).model_to_string()

    result = refit(model_of(kind), labels(Y, KINDS[kind]))

    assert_close(result.model.predict(X), result.predict(X))
    assert_array_equal(
        result.model.predict(X, pred_leaf=True), model_of(kind).predict(X, pred_leaf=True)
    )
    assert_close(refit(result.model, labels(Y, KINDS[kind])).predict(X), result.predict(X))
    assert model_of(kind).model_to_string() == before


@pytest.mark.parametrize("kind", ["plain", "softmax", "softmax forest", "one leaf"])
@pytest.mark.parametrize("objective", TARGETS)
def test_any_objective_exports_from_any_source(kind, objective):
    result = refit(model_of(kind), TARGETS[objective], objective=objective)

    assert_close(result.model.predict(X), result.predict(X))
    assert_close(refit(result.model, TARGETS[objective]).predict(X), result.predict(X))


def test_users_loss_exports_raw_margins():
    result = refit(
        model_of("binary"), objective=lambda xp, margin, y: (margin - y, 0 * y + 1), base_score=11
    )

    assert_close(result.model.predict(X), result.predict(X, raw=True))
    assert tb.load(result.model).ensemble.intercept.tolist() == [11]


def test_stopped_refit_exports_only_its_rounds():
    result = refit(model_of("plain"), eval_set=[(X, 23 - Y)], early_stopping_rounds=1)

    assert result.model.num_trees() < model_of("plain").num_trees()
    assert_close(result.model.predict(X), result.predict(X))


def test_shap_values_and_importances_survive_empty_leaves():
    source = model_of("plain")

    model = refit(source, Y[:4], X[:4]).model

    assert_allclose(model.predict(X, pred_contrib=True).sum(axis=1), model.predict(X))
    assert_array_equal(model.feature_importance(), source.feature_importance())
    assert np.isfinite(model.feature_importance("gain")).all()


def test_statistics_on_the_training_rows_are_lightgbms_own():
    source = train(cat_l2=0)

    model = refit(source, *rows()[::-1], reg_lambda=0).model

    ours, theirs = model.trees_to_dataframe(), source.trees_to_dataframe()
    # LightGBM 4.0 leaves the root's weight at zero.
    theirs.loc[theirs["node_depth"] == 1, "weight"] = len(rows()[1])
    for column in ("count", "weight", "value", "split_gain"):
        assert_allclose(ours[column].astype(float), theirs[column].astype(float), 1e-5, 1e-6)


def test_settings_survive_lightgbms_own_saving_in_silence(tmp_path, capfd):
    rates = {"learning_rate": 0.0123456789, "reg_lambda": 7.123456789, "reg_alpha": 0.25}
    weights = {"low": 2.0, "mid": 1.0, "høy": 0.5}
    result = refit(model_of("softmax"), WORDS, class_weight=weights, **rates)
    result.save(tmp_path / "ours.txt")
    # LightGBM's verbosity is global, and the last training run set it.
    lgb.train({"verbose": 1}, lgb.Dataset(X, Y), 1)
    capfd.readouterr()

    lgb.Booster(model_file=tmp_path / "ours.txt").save_model(tmp_path / "theirs.txt")
    model = pickle.loads(pickle.dumps(lgb.Booster(model_file=tmp_path / "theirs.txt")))

    assert capfd.readouterr() == ("", "")
    assert not any("transferboost" in name for name in model.params)
    source = tb.load(model)
    assert source.training.learning_rate.tolist() == [rates["learning_rate"]] * 5
    assert (source.training.reg_lambda, source.training.reg_alpha) == (7.123456789, 0.25)
    assert source.training.class_weight == weights
    assert_array_equal(source.ensemble.classes, result.classes)
    assert_array_equal(source.ensemble.intercept, tb.load(result.model).ensemble.intercept)


def test_slices_of_an_export_keep_their_own_rates():
    schedule = [0.5, 0.4, 0.3, 0.2, 0.1]
    model = refit(train(callbacks=[lgb.reset_parameter(learning_rate=schedule)])).model

    for start, n_rounds in ((0, 2), (2, 3)):
        part = lgb.Booster(model_str=model.model_to_string(n_rounds, start))
        source = tb.load(part)
        assert_allclose(source.training.learning_rate, schedule[start : start + n_rounds])
        assert source.ensemble.intercept.any() == (start == 0)
        assert_close(tb.predict(source, X, device="numpy"), part.predict(X))


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
def test_training_continues_from_an_export(objective, tmp_path):
    y = TARGETS[objective]
    refit(model_of("softmax"), y, objective=objective, learning_rate=0.2).save(tmp_path / "m.txt")
    model = lgb.Booster(model_file=tmp_path / "m.txt")
    parameters = model.params | {"learning_rate": 0.05}
    for name in ("categorical_feature", "num_iterations", "early_stopping_round"):
        parameters.pop(name, None)

    data = lgb.Dataset(X, y, categorical_feature=[CATEGORY])
    longer = lgb.train(parameters, data, 2, valid_sets=[data], init_model=model)

    n_rounds = model.current_iteration()
    assert_close(longer.predict(X, num_iteration=n_rounds), model.predict(X))
    assert_allclose(tb.load(longer).training.learning_rate, [0.2] * n_rounds + [0.05] * 2, 1e-5)


def test_monotone_constraints_are_exported():
    model = refit(model_of("plain"), monotone_constraints=[1, 0, 0, 0]).model

    assert model.dump_model()["monotone_constraints"] == [1, 0, 0, 0]


def test_names_and_category_lists_are_kept():
    table, y = frame()
    source = lgb.train(QUIET, lgb.Dataset(table, y), 3)

    result = refit(source, y, table)

    assert result.model.feature_name() == source.feature_name()
    assert result.model.pandas_categorical == source.pandas_categorical
    assert_close(result.model.predict(table), result.predict(table))


def test_categories_given_for_a_model_without_any_reach_lightgbm():
    values = list("hgfedcba")
    table = pd.DataFrame(X)
    table[CATEGORY] = pd.Categorical(np.array(values)[X[:, CATEGORY].astype(int)])

    result = refit(model_of("plain"), Y, table, categories={CATEGORY: values})

    assert_close(result.model.predict(table), refit(model_of("plain")).predict(X))


def test_one_source_exports_from_several_threads():
    source = tb.load(model_of("plain"))

    with ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(lambda _: refit(source).model.model_to_string(), range(8)))

    assert len(texts) == 1


def wrapper_of(kind, y, **parameters):
    return kind(n_estimators=4, num_leaves=6, **QUIET, **parameters).fit(X, y)


def assert_works_as_a_wrapper(model, result, y):
    if isinstance(model, lgb.LGBMClassifier):
        probability = result.predict(X)
        if probability.ndim == 1:
            probability = np.column_stack([1 - probability, probability])
        assert_close(model.predict_proba(X), probability)
        assert_array_equal(model.predict(X), result.classes[probability.argmax(axis=1)])
    else:
        assert_close(model.predict(X), result.predict(X))
    copy = pickle.loads(pickle.dumps(model)).set_params(num_leaves=3, learning_rate=0.5)
    assert_array_equal(copy.predict(X), model.predict(X))
    assert_array_equal(model.booster_.predict(X, raw_score=True), copy.predict(X, raw_score=True))
    assert clone(model).fit(X, y).predict(X).shape == y.shape
    assert model.n_features_in_ == len(model.feature_importances_) == X.shape[1]


@pytest.mark.parametrize(
    ("kind", "y"), [(lgb.LGBMRegressor, Y), (lgb.LGBMClassifier, WORDS)], ids=["regressor", "words"]
)
@pytest.mark.parametrize(
    ("objective", "new_y", "new_kind"),
    [
        ("poisson", Y.round(), lgb.LGBMRegressor),
        ("reg:pseudohubererror", Y, lgb.LGBMRegressor),
        ("binary", np.where(Y > 12, "yes", "no"), lgb.LGBMClassifier),
        ("multiclass", TARGETS["multiclass"] * 10, lgb.LGBMClassifier),
    ],
    ids=["poisson", "raw", "binary", "multiclass"],
)
def test_wrapper_comes_back_as_the_kind_that_the_objective_needs(
    kind, y, objective, new_y, new_kind
):
    source = wrapper_of(kind, y, metric="multi_logloss" if y is WORDS else "l1", lambda_l2=3)
    parameters, predictions = source.get_params(), source.predict(X)

    result = refit(source, new_y, objective=objective)

    assert type(result.model) is new_kind
    assert result.model.reg_lambda == 3
    assert_works_as_a_wrapper(result.model, result, new_y)
    assert source.get_params() == parameters
    assert_array_equal(source.predict(X), predictions)


class Subclass(lgb.LGBMClassifier):
    pass


def test_subclass_keeps_its_type_labels_and_class_weights():
    weights = {"low": 5.0, "mid": 1.0, "høy": 1.0}
    wrapper = wrapper_of(Subclass, WORDS, class_weight=dict(weights))
    source = tb.load(wrapper)
    wrapper.class_weight["low"] = 0

    result = refit(source, WORDS)

    assert type(result.model) is Subclass
    assert source.training.class_weight == result.model.class_weight == weights
    assert_works_as_a_wrapper(result.model, result, WORDS)
    assert tb.load(source.snapshot()).training.class_weight == weights


def test_clone_of_a_default_classifier_still_fits_other_classes():
    model = refit(wrapper_of(lgb.LGBMClassifier, WORDS), WORDS).model

    assert model.objective_ == "multiclass"
    assert clone(model).fit(X, Y > 12).objective_ == "binary"


@pytest.mark.filterwarnings("ignore:The argument .eval_set. is deprecated")
def test_wrapper_that_stopped_early_agrees_with_its_booster():
    source = lgb.LGBMRegressor(learning_rate=0.9, **QUIET)
    stop = [lgb.early_stopping(2, verbose=False)]
    source.fit(X, Y, eval_set=[rows(6)], callbacks=stop)

    result = refit(source)

    assert result.model.n_estimators_ == source.best_iteration_
    assert_works_as_a_wrapper(result.model, result, Y)
