"""TransferClassifier and TransferRegressor."""

import copy
import dataclasses
import inspect
import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import transferboost_gpu as tb
from tests import emulator
from transferboost_gpu import pickling
from transferboost_gpu.options import Options

from .samples import (
    SCORE,
    X_OLD,
    Y_OLD,
    X,
    Y,
    booster_of,
    classes,
    classifier,
    each_library,
    regressor,
    unfitted,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

WORDS = np.array(["pear", "apple", "fig", "date"])


def objective_of(estimator):
    return estimator.result_.refit.ensemble.objective.name


@each_library
def test_the_numbers_are_those_of_refit(library, device):
    settings = {"learning_rate": 0.4, "reg_lambda": 3.0, "decay_rate": 0.25, "device": device}
    weight, model = 1 + np.abs(X[:, 0]), classifier(library)
    estimator = tb.TransferClassifier(model, **settings).fit(X, Y, weight)
    result = tb.refit(model, X, Y, sample_weight=weight, **settings)

    assert_array_equal(estimator.decision_function(X_OLD), result.predict(X_OLD, raw=True))
    assert_allclose(estimator.predict_proba(X_OLD), result.model.predict_proba(X_OLD), atol=1e-6)
    assert_array_equal(estimator.predict(X_OLD), result.model.predict(X_OLD))
    assert type(estimator.model_) is type(model)


def test_rows_on_the_gpu_give_numpy_predictions(cuda_device):
    import cupy

    estimator = tb.TransferClassifier(classifier("xgboost"), device=cuda_device)
    estimator.fit(cupy.asarray(X), cupy.asarray(Y))
    found = estimator.predict_proba(cupy.asarray(X))
    assert type(found) is np.ndarray
    assert_array_equal(found, estimator.predict_proba(X))


def test_every_setting_of_refit_is_a_parameter():
    keywords = {*inspect.signature(tb.refit).parameters} | {
        field.name for field in dataclasses.fields(Options)
    }
    given_to_fit = {*inspect.signature(tb.TransferClassifier.fit).parameters, "settings"}
    parameters = {
        *tb.TransferClassifier(None).get_params(),
        *tb.TransferRegressor(None).get_params(),
    }
    assert keywords - given_to_fit == parameters - {"cv", "random_state"}


@each_library
@pytest.mark.parametrize("n_old", [None, 2, 3])
@pytest.mark.parametrize(("n_new", "objective"), [(2, "binary"), (3, "softmax"), (4, "softmax")])
def test_the_classes_choose_the_loss(library, n_old, n_new, objective):
    model = regressor(library) if n_old is None else classifier(library, n_old)
    y = WORDS[classes(SCORE, n_new)]
    estimator = tb.TransferClassifier(model).fit(X, y)

    assert objective_of(estimator) == objective
    assert estimator.classes_.tolist() == sorted(WORDS[:n_new])
    native = estimator.model_.predict_proba(X)
    assert_allclose(estimator.predict_proba(X), native, atol=1e-6)
    assert_array_equal(estimator.predict(X), estimator.classes_[native.argmax(axis=1)])
    assert estimator.score(X, y) > np.mean(y == "pear")


@pytest.mark.parametrize(
    ("library", "n_classes", "parameters", "objective"),
    [
        ("xgboost", 2, {"objective": "binary:logitraw"}, "logitraw"),
        ("xgboost", 2, {"objective": "reg:logistic"}, "binary"),
        ("xgboost", 2, {"objective": "binary:hinge"}, "binary"),
        ("xgboost", 2, {"objective": "multi:softprob", "num_class": 2}, "softmax"),
        ("xgboost", 3, {"objective": "multi:softmax"}, "softmax_class"),
        ("lightgbm", 2, {"sigmoid": 2.0}, "binary"),
        ("lightgbm", 3, {"objective": "multiclassova", "sigmoid": 2.0}, "one_vs_all"),
    ],
)
def test_every_classification_loss_gives_probabilities(library, n_classes, parameters, objective):
    model = booster_of(classifier(library, n_classes, **parameters))
    y = classes(SCORE, n_classes) * 2 + 3
    estimator = tb.TransferClassifier(model, learning_rate=0.25, reg_lambda=1, reg_alpha=0).fit(
        X, y
    )

    margin = tb.predict(estimator.model_, X, raw=True) * parameters.get("sigmoid", 1)
    odds = np.exp(np.column_stack([np.zeros(len(X)), margin]) if margin.ndim == 1 else margin)
    odds = odds / (1 + odds) if objective == "one_vs_all" else odds
    assert objective_of(estimator) == objective
    assert_allclose(estimator.predict_proba(X), odds / odds.sum(axis=1)[:, None], atol=1e-6)
    assert_array_equal(estimator.predict(X), odds.argmax(axis=1) * 2 + 3)


@pytest.mark.parametrize(
    ("labels", "decay_rate", "n_outputs"), [([0, 1, 3], 0, 4), ([1, 3], 0.5, 4), ([1, 3], 0, 1)]
)
def test_a_class_that_y_lacks_gets_no_column(labels, decay_rate, n_outputs):
    model, y = classifier("xgboost", 4), np.array(labels)[classes(SCORE, len(labels))]
    estimator = tb.TransferClassifier(model, decay_rate=decay_rate).fit(X, y)

    native = estimator.model_.predict_proba(X)
    native = native[:, labels] if n_outputs > 1 else native
    assert estimator.classes_.tolist() == labels
    assert estimator.result_.refit.ensemble.layout.n_outputs == n_outputs
    assert_allclose(estimator.predict_proba(X), native / native.sum(axis=1)[:, None], atol=1e-6)
    assert_array_equal(estimator.predict(X), estimator.classes_[native.argmax(axis=1)])


def test_a_sources_custom_loss_gives_way_to_the_usual_one():
    def squared(y, margin):
        return margin - y, np.ones(len(y))

    model = classifier("xgboost", objective=squared)
    assert objective_of(tb.TransferClassifier(model).fit(X, Y)) == "binary"
    assert objective_of(tb.TransferRegressor(model).fit(X, SCORE)) == "squared"


def test_a_custom_loss_serves_any_two_labels():
    def logistic(xp, margin, y):
        p = 1 / (1 + xp.exp(-margin))
        return p - y, p * (1 - p)

    model = classifier("lightgbm")
    for y in (WORDS[Y], WORDS[1 - Y], Y == 1, Y * 2 - 1):
        custom = tb.TransferClassifier(model, objective=logistic).fit(X, y)
        builtin = tb.TransferClassifier(model).fit(X, y)
        assert_allclose(custom.predict_proba(X), builtin.predict_proba(X), atol=1e-7)
        assert custom.predict(X).dtype == y.dtype


@pytest.mark.parametrize(
    ("library", "old", "y", "objective"),
    [
        ("xgboost", "count:poisson", np.floor(np.abs(SCORE)), "poisson"),
        ("xgboost", "count:poisson", SCORE, "squared"),
        ("xgboost", "reg:gamma", np.exp(SCORE / 2), "gamma"),
        ("xgboost", "reg:gamma", np.floor(np.abs(SCORE)), "squared"),
        ("xgboost", "reg:squarederror", np.column_stack([SCORE, X[:, 1]]), "squared"),
        ("lightgbm", "huber", SCORE, "huber"),
        ("lightgbm", "quantile", SCORE, "quantile"),
        ("lightgbm", "mape", SCORE, "squared"),
    ],
)
def test_a_regressor_keeps_the_sources_loss_where_it_suits(library, old, y, objective):
    model = regressor(library, objective=old)
    estimator = tb.TransferRegressor(model).fit(X, y)
    assert objective_of(estimator) == objective
    assert_allclose(estimator.predict(X), estimator.model_.predict(X), rtol=1e-5, atol=1e-5)
    assert_array_equal(estimator.predict(X), tb.refit(model, X, y, objective=objective).predict(X))


@pytest.mark.parametrize(
    ("old", "y", "objective"),
    [
        ("binary", Y, "squared"),
        ("xentropy", Y / 2, "cross_entropy"),
        ("xentropy", Y * 2, "squared"),
    ],
)
def test_a_regressor_on_a_logistic_source(old, y, objective):
    estimator = tb.TransferRegressor(classifier("lightgbm", objective=old)).fit(X, y)
    assert objective_of(estimator) == objective
    assert_allclose(estimator.predict(X).mean(), y.mean(), atol=0.02)


@each_library
def test_grid_search_tunes_settings_over_every_kind_of_source(library, tmp_path):
    model, path = classifier(library), tmp_path / "model.json"
    booster_of(model).save_model(path)
    folds, rates = KFold(2), [0.01, 0.5]
    expected = [
        np.mean(
            [
                -log_loss(
                    Y[test], tb.refit(model, X[fit], Y[fit], learning_rate=rate).predict(X[test])
                )
                for fit, test in folds.split(X)
            ]
        )
        for rate in rates
    ]
    for source in (model, booster_of(model), path, tb.load(model), FrozenEstimator(model)):
        pipeline = make_pipeline(FunctionTransformer(), tb.TransferClassifier(source))
        grid = {"transferclassifier__learning_rate": rates}
        search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=folds, error_score="raise")
        assert_allclose(search.fit(X, Y).cv_results_["mean_test_score"], expected)
        assert search.best_estimator_[-1].model is source


def test_loaded_sources_can_themselves_be_searched():
    sources = [tb.load(classifier("xgboost", max_depth=depth)) for depth in (1, 4)]
    search = GridSearchCV(tb.TransferRegressor(None), {"model": sources}, cv=2).fit(X, SCORE)
    scores = [cross_val_score(tb.TransferRegressor(s), X, SCORE, cv=2).mean() for s in sources]
    assert_allclose(search.cv_results_["mean_test_score"], scores)


def test_metadata_is_routed_through_a_meta_estimator():
    weight = 1 + 9 * Y
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = tb.TransferClassifier(classifier("xgboost"))
        pipeline = clone(make_pipeline(estimator.set_fit_request(sample_weight=True)))
        found = pipeline.fit(X, Y, sample_weight=weight).predict_proba(X)
    assert_array_equal(found, estimator.fit(X, Y, weight).predict_proba(X))
    assert CalibratedClassifierCV(estimator, cv=2).fit(X, Y).score(X, Y) > 0.7


@each_library
def test_the_source_is_shared_by_clones_and_never_changed(library):
    model = classifier(library)
    before = pickle.dumps(model)
    estimator = tb.TransferClassifier(model, class_weight={0: 2.0}).fit(X, Y)
    twin = clone(estimator)

    assert twin.model is model and twin.class_weight is not estimator.class_weight
    with pytest.raises(NotFittedError):
        twin.predict(X)
    with pytest.raises(ValueError, match="would change the source"):
        twin.set_params(model__learning_rate=1.0)
    assert not any("__" in name for name in twin.get_params())
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("from_file", [False, True])
def test_each_fit_reads_the_source_as_it_is_then(from_file, tmp_path):
    model, path = classifier("xgboost"), tmp_path / "model.ubj"
    model.save_model(path)
    estimator = tb.TransferClassifier(path if from_file else model).fit(X, Y)
    first = estimator.decision_function(X)

    model.fit(X_OLD[:, ::-1], Y_OLD).save_model(path)
    assert_array_equal(estimator.decision_function(X), first)
    expected = tb.refit(model, X, Y).predict(X, raw=True)
    assert np.abs(expected - first).max() > 0.1
    for again in (clone(estimator), estimator):
        assert_allclose(again.fit(X, Y).decision_function(X), expected, atol=1e-6)


def test_cv_goes_through_refit_cv():
    model, groups = classifier("xgboost"), np.arange(len(X)) % 7
    for options, given in [
        ({"cv": 2, "random_state": 3}, {}),
        ({"cv": GroupKFold(2)}, {"groups": groups}),
    ]:
        estimator = tb.TransferClassifier(model, **options).fit(X, WORDS[Y], **given)
        expected = tb.refit_cv(model, X, WORDS[Y], **options, **given).predict(X, raw=True)
        assert_array_equal(estimator.decision_function(X), expected)


def test_cv_true_takes_the_default_folds():
    model = regressor("lightgbm")
    estimator = tb.TransferRegressor(model, cv=True).fit(X, SCORE)
    assert_array_equal(estimator.predict(X), tb.refit_cv(model, X, SCORE).predict(X))


def test_cv_false_is_a_plain_refit():
    model = regressor("lightgbm")
    estimator = tb.TransferRegressor(model, cv=False).fit(X, SCORE)
    assert_array_equal(estimator.predict(X), tb.refit(model, X, SCORE).predict(X))


@pytest.mark.filterwarnings("error:X has feature names")
def test_a_fit_on_batches_of_frames_predicts_a_frame_without_a_warning():
    old, new = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X_OLD, X))
    model = unfitted("lightgbm").fit(old, Y_OLD)
    estimator = tb.TransferClassifier(model).fit(iter([new[:90], new[90:]]), Y)
    assert_allclose(estimator.predict_proba(new), estimator.model_.predict_proba(new))


def test_early_stopping_and_base_margins_reach_the_refit():
    model, margin = regressor("lightgbm"), X[:, 3]
    given = {"base_margin": margin, "eval_set": [(X, -SCORE, None, margin)]}
    estimator = tb.TransferRegressor(model, early_stopping_rounds=2).fit(X, SCORE, **given)
    result = tb.refit(model, X, SCORE, early_stopping_rounds=2, **given)
    assert estimator.model_.booster_.num_trees() == 1
    assert_array_equal(
        estimator.predict(X, base_margin=margin), result.predict(X, base_margin=margin)
    )


def test_batches_and_prepared_rows():
    source = tb.load(classifier("xgboost"))
    expected = tb.TransferClassifier(source).fit(X, Y).predict_proba(X)
    for make in (lambda: [X[:90], X[90:]], lambda: iter([X]), lambda: tb.prepare(source, X)):
        estimator = tb.TransferClassifier(source).fit(make(), Y)
        assert_array_equal(estimator.predict_proba(make()), expected)


def test_frames_keep_their_categories_and_their_order_is_checked():
    def frame(rows):
        return pd.DataFrame(
            {"size": rows[:, 1], "kind": pd.Categorical(WORDS[classes(rows[:, 0], 4)])}
        )

    model = unfitted("lightgbm", min_data_per_group=1).fit(frame(X_OLD), Y_OLD)
    estimator = tb.TransferClassifier(model).fit(frame(X), pd.Series(Y).astype("category"))
    assert_allclose(estimator.predict_proba(frame(X)), estimator.model_.predict_proba(frame(X)))

    unnamed, columns = tb.TransferClassifier(classifier("xgboost")), pd.DataFrame(X, columns=WORDS)
    with pytest.raises(ValueError, match="same order"):
        unnamed.fit(columns, Y).predict(columns[WORDS[::-1]])
    with pytest.raises(ValueError, match="same order"):
        unnamed.fit(columns, Y, eval_set=[(columns[WORDS[::-1]], Y)])


def test_a_pickle_does_not_grow_with_the_rows():
    rows = lightgbm.Dataset(X_OLD, Y_OLD, free_raw_data=False)
    model = lightgbm.train(
        {"objective": "binary", "verbose": -1}, rows, 3, keep_training_booster=True
    )
    small, large = (
        pickle.dumps(tb.TransferClassifier(model).fit(np.tile(X, (n, 1)), np.tile(Y, n)))
        for n in (1, 50)
    )
    assert abs(len(large) - len(small)) < 200
    assert not any(row.tobytes() in small for row in (X[0], X_OLD[0]))


def test_a_pickle_from_a_gpu_predicts_without_one_and_without_the_file(tmp_path):
    if reason := emulator.why_unavailable():
        pytest.skip(reason)
    path = tmp_path / "model.ubj"
    classifier("xgboost").save_model(path)
    with emulator.installed():
        estimator = tb.TransferClassifier(path, device="cuda").fit(X, WORDS[Y])
        expected, stored = estimator.predict_proba(X), pickle.dumps(estimator)
    path.unlink()

    restored = pickle.loads(stored)
    assert b"cupy" not in stored and b"emulator.arrays" not in stored
    assert_allclose(restored.predict_proba(X), expected, atol=1e-12)
    with pytest.raises(tb.DeviceError, match="no device 'abacus'"):
        restored.set_params(device="abacus").predict(X)


def test_a_pickle_of_another_version_is_refused(monkeypatch):
    estimator = tb.TransferRegressor("model.ubj", reg_lambda=2)
    assert copy.deepcopy(estimator).get_params() == estimator.get_params()
    stored = pickle.dumps(estimator)
    monkeypatch.setattr(pickling, "VERSION", pickling.VERSION + 1)
    with pytest.raises(ValueError, match="version"):
        pickle.loads(stored)


@pytest.mark.parametrize(
    ("kind", "settings", "given", "error", "message"),
    [
        ("Classifier", {}, {"y": SCORE}, ValueError, "continuous"),
        ("Classifier", {}, {"y": Y / 2}, ValueError, "continuous"),
        ("Classifier", {}, {"y": Y * 0}, ValueError, "only one class"),
        ("Classifier", {}, {"y": np.column_stack([Y, Y])}, ValueError, "1d array"),
        ("Classifier", {"objective": "poisson"}, {}, ValueError, "does not classify"),
        ("Classifier", {"objective": "nonsense"}, {}, ValueError, "cannot be refitted"),
        ("Classifier", {"objective": max}, {"y": classes(SCORE, 3)}, ValueError, "serves two"),
        ("Classifier", {}, {"groups": Y}, ValueError, "Set cv="),
        ("Classifier", {"reg_lambda": -1}, {}, ValueError, "reg_lambda is -1"),
        ("Regressor", {}, {"y": WORDS[Y]}, TypeError, "TransferClassifier"),
        ("Regressor", {"objective": "multiclass"}, {}, ValueError, "classifies"),
        ("Regressor", {"model": unfitted("xgboost")}, {}, tb.ModelError, "not fitted"),
    ],
)
def test_a_refused_fit_leaves_the_estimator_unfitted(kind, settings, given, error, message):
    estimator = getattr(tb, f"Transfer{kind}")(classifier("xgboost")).fit(X, Y)
    with pytest.raises(error, match=message):
        estimator.set_params(**settings).fit(**{"X": X, "y": Y} | given)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_without_scikit_learn_the_error_gives_the_install_line():
    script = """
import sys
sys.modules["sklearn"] = None
import transferboost_gpu as tb
for statement in ("tb.TransferClassifier", "import transferboost_gpu.models"):
    try:
        exec(statement)
    except ImportError as error:
        print(error)
"""
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert output.stdout.count('pip install ".[sklearn]"') == 2
