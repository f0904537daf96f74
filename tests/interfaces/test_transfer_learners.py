"""XGBTransferLearner and LGBMTransferLearner, against transferboost and a plain reference."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import transferboost_gpu as tb
from transferboost_gpu import models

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
    native_leaves,
    regressor,
    unfitted,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

NAMES = {"xgboost": "XGBTransferLearner", "lightgbm": "LGBMTransferLearner"}
GAPPED = np.where(np.random.default_rng(2).random(X.shape) < 0.05, np.nan, X)
# transferboost crashes unless an XGBoost model was given these.
GIVEN = {"xgboost": {"reg_lambda": 1.0, "base_score": 0.3}, "lightgbm": {}}


def learner(library, *arguments, **keywords):
    return getattr(models, NAMES[library])(*arguments, **keywords)


def logloss(p, y):
    return y - p, p * (1 - p)


def reference(model, rows, y, rate, penalty, start, n_trees=None, f_obj=logloss):
    """Return the second class's probability for X_OLD, from the library's own leaves."""
    fitted, asked = native_leaves(model, rows), native_leaves(model, X_OLD)
    margin = answer = np.log(start / (1 - start))
    for leaf, other in list(zip(fitted.T, asked.T, strict=True))[:n_trees]:
        descent, hessian = np.array(f_obj(np.ones(len(y)) / (1 + np.exp(-margin)), y))
        value = np.zeros(max(leaf.max(), other.max()) + 1)
        for number in set(leaf):
            inside = leaf == number
            value[number] = rate * descent[inside].sum() / (hessian[inside].sum() + penalty)
        margin, answer = margin + value[leaf], answer + value[other]
    return 1 / (1 + np.exp(-answer))


def assert_predicts(fitted, expected, **keywords):
    found = fitted.predict_proba(X_OLD, **keywords)
    assert_allclose(found, np.column_stack([1 - expected, expected]), rtol=0, atol=1e-9)


SOURCES = [
    ("xgboost", {}),
    ("xgboost", {"reg_lambda": 0.0, "learning_rate": 0.1}),
    ("xgboost", {"reg_lambda": 0.2, "reg_alpha": 2.0, "max_delta_step": 0.5, "subsample": 0.7}),
    ("xgboost", {"scale_pos_weight": 3.0, "monotone_constraints": (1, 0, 0, -1)}),
    ("xgboost", {"booster": "dart", "rate_drop": 0.5}),
    ("xgboost", {"objective": "binary:hinge"}),
    ("lightgbm", {}),
    ("lightgbm", {"reg_lambda": 0.2, "reg_alpha": 2.0, "max_delta_step": 0.5, "path_smooth": 5.0}),
    ("lightgbm", {"class_weight": "balanced", "monotone_constraints": [1, 0, 0, -1]}),
    ("lightgbm", {"is_unbalance": True, "sigmoid": 2.0}),
    ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0.0}),
]


@pytest.mark.parametrize(("library", "parameters"), SOURCES)
def test_leaves_know_only_the_rate_and_the_penalty(library, parameters):
    model = classifier(library, **GIVEN[library] | parameters)
    start = GIVEN[library].get("base_score", Y.mean())
    expected = reference(model, GAPPED, Y, model.learning_rate, model.reg_lambda, start)
    assert_predicts(learner(library, model).fit(GAPPED, Y), expected)


@pytest.mark.parametrize(("library", "parameters"), SOURCES)
def test_numbers_are_those_of_transferboost(library, parameters):
    theirs = getattr(pytest.importorskip("transferboost.models"), NAMES[library])
    model = classifier(library, **GIVEN[library] | parameters)
    for rows, y, base_score in [(GAPPED, Y, None), (X[:20], Y[:20] * 0.8, 0.6)]:
        ours = learner(library, model, base_score).fit(rows, y)
        original = theirs(model, base_score).fit(rows, y)
        assert ours.n_trees_ == original.n_trees_
        for tree_index in (-1, 0, 1, 4, 99):
            expected = original.predict_proba(X_OLD, tree_index)
            assert_predicts(ours, expected[:, 1], tree_index=tree_index)


@each_library
@pytest.mark.parametrize(("tree_index", "n_trees"), [(1, 1), (4, 4), (99, 6), (0, 6), (-3, 6)])
def test_a_positive_tree_index_uses_that_many_rounds(library, tree_index, n_trees):
    model = classifier(library, reg_lambda=0.5)
    expected = reference(model, X, Y, 0.25, 0.5, 0.7, n_trees)
    assert_predicts(learner(library, model, 0.7).fit(X, Y), expected, tree_index=tree_index)


def test_a_default_xgboost_classifier_starts_at_the_mean():
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(X_OLD, Y_OLD)
    fitted = learner("xgboost", model).fit(X[:300], Y[:300])
    assert_predicts(fitted, reference(model, X[:300], Y[:300], 0.3, 1.0, Y[:300].mean()))


@pytest.mark.parametrize("base_score", [None, 0.3])
def test_a_loaded_xgboost_model_keeps_its_settings(base_score, tmp_path):
    model, path = classifier("xgboost", reg_lambda=0.5, base_score=base_score), tmp_path / "m.ubj"
    model.save_model(path)
    loaded = xgboost.XGBClassifier()
    loaded.load_model(path)
    expected = reference(model, X[:300], Y[:300], 0.25, 0.5, base_score or Y[:300].mean())
    for source in (loaded, path, path.read_bytes(), loaded.get_booster(), make_pipeline(loaded)):
        assert_predicts(learner("xgboost", source).fit(X[:300], Y[:300]), expected)


def test_a_saved_lightgbm_model_and_an_alias_keep_the_penalty(tmp_path):
    model, path = classifier("lightgbm", lambda_l2=0.5), tmp_path / "model.txt"
    booster_of(model).save_model(path)
    for source in (model, path):
        assert_predicts(
            learner("lightgbm", source).fit(X, Y), reference(model, X, Y, 0.25, 0.5, Y.mean())
        )


@each_library
def test_parameters_that_were_set_after_training_count(library):
    model = classifier(library).set_params(learning_rate=0.6, reg_lambda=4.0)
    assert_predicts(learner(library, model).fit(X, Y), reference(model, X, Y, 0.6, 4.0, Y.mean()))


def test_settings_that_a_file_has_lost_are_asked_for_and_can_be_set():
    model = classifier("xgboost", n_estimators=2, gamma=1e9)  # Lone leaves reveal nothing.
    loaded = xgboost.XGBClassifier()
    loaded.load_model(booster_of(model).save_raw("ubj"))
    with pytest.raises(ValueError, match=r"set_params\((learning_rate|reg_lambda)="):
        learner("xgboost", loaded).fit(X, Y)
    loaded.set_params(learning_rate=0.5, reg_lambda=2.0)
    assert_predicts(learner("xgboost", loaded, 0.2).fit(X, Y), reference(model, X, Y, 0.5, 2, 0.2))


def test_an_earlier_refits_intercept_is_not_a_given_base_score():
    model = classifier("xgboost", base_score=0.3)
    fitted = learner("xgboost", tb.refit(model, X, 1 - Y).model).fit(X, Y)
    assert_predicts(fitted, reference(model, X, Y, 0.25, 1.0, Y.mean()))


@pytest.mark.parametrize(
    ("library", "parameters"),
    [
        ("xgboost", {"num_parallel_tree": 3}),
        ("lightgbm", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
    ],
)
def test_the_trees_of_one_round_are_fitted_together(library, parameters):
    model = classifier(library, reg_lambda=2.0, **parameters)
    assert_predicts(learner(library, model).fit(X, Y), tb.refit(model, X, Y).predict(X_OLD))


def test_a_regressors_base_score_is_not_a_probability():
    model = regressor("xgboost", base_score=0.9)
    assert_predicts(
        learner("xgboost", model).fit(X, Y), reference(model, X, Y, 0.25, 1.0, Y.mean())
    )


def test_a_second_fit_starts_at_its_own_mean():
    model = classifier("lightgbm")
    fitted = learner("lightgbm", model).fit(X, Y).fit(X, 1 - Y)
    assert_predicts(fitted, reference(model, X, 1 - Y, 0.25, 0.0, 1 - Y.mean()))


@pytest.mark.parametrize("f_obj", [None, logloss])
@pytest.mark.parametrize("y", [np.ones(len(X)), ["yes"] * len(X), [], SCORE])
def test_a_target_without_two_classes_is_refused(y, f_obj):
    with pytest.raises(ValueError, match=r"only one class|no rows|continuous"):
        learner("xgboost", classifier("xgboost"), f_obj=f_obj).fit(X, y)


@pytest.mark.parametrize("f_obj", ["logloss", logloss])
def test_any_two_labels_are_sorted(f_obj):
    model = classifier("xgboost")
    expected = reference(model, X, Y, 0.25, 1.0, Y.mean())
    for y in (
        pd.Series(Y),
        pd.DataFrame({"y": Y}),
        list(Y),
        Y == 1,
        Y + 1,
        np.where(Y, "yes", "no"),
    ):
        fitted = learner("xgboost", model, f_obj=f_obj).fit(X, y)
        assert_predicts(fitted, expected)
        assert fitted.classes_.tolist() == np.unique(y).tolist()


@each_library
@pytest.mark.parametrize("n_old", [2, 3])
def test_three_classes_get_a_softmax(library, n_old):
    model, y = classifier(library, n_old, reg_lambda=0.5, base_score=None), classes(SCORE, 3)
    fitted = learner(library, model).fit(X, y)
    native = tb.refit(model, X, y, objective="multiclass", reg_lambda=0.5).model
    first_two = {"iteration_range": (0, 2)} if library == "xgboost" else {"num_iteration": 2}

    assert_allclose(fitted.predict_proba(X_OLD), native.predict_proba(X_OLD), atol=1e-6)
    expected = native.predict_proba(X_OLD, **first_two)
    assert_allclose(fitted.predict_proba(X_OLD, tree_index=2), expected, atol=1e-6)
    with pytest.raises(ValueError, match="y has 3 classes"):
        learner(library, model, base_score=0.5).fit(X, y)


def weighted(p, y):
    weight = np.where(y == 1, 3.0, 1.0)
    return weight * (y - p), weight * p * (1 - p)


def balanced(p, y):
    """Needs all rows at once, so it cannot be compiled."""
    weight = np.where(y == 1, (1 - y.mean()) / y.mean(), 1.0)
    return list(weight * (y - p)), pd.Series(weight * p * (1 - p))


def test_f_obj_takes_probabilities_and_gives_the_negative_gradient(device):
    model = classifier("lightgbm", reg_lambda=0.5)
    fitted = learner("lightgbm", model, f_obj=weighted, device=device).fit(X, Y)
    expected = reference(model, X, Y, 0.25, 0.5, Y.mean(), f_obj=weighted)
    assert_allclose(fitted.predict_proba(X_OLD)[:, 1], expected, atol=1e-7)


def test_f_obj_that_cannot_be_compiled_runs_on_the_cpu_even_beside_a_gpu(cuda_device):
    model = classifier("xgboost", base_score=0.3)
    expected = reference(model, X, Y, 0.25, 1.0, 0.3, f_obj=balanced)
    assert_predicts(learner("xgboost", model, f_obj=balanced).fit(X, Y), expected)


def test_transferboosts_own_loss_function_is_a_valid_f_obj():
    f_obj = pytest.importorskip("transferboost.utils.loss_functions").logloss
    model = classifier("xgboost")
    fitted = learner("xgboost", model, f_obj=f_obj).fit(X, Y)
    assert_predicts(fitted, reference(model, X, Y, 0.25, 1.0, Y.mean()))


def test_verbosity_warns_once_of_rows_in_empty_leaves():
    model = classifier("xgboost")
    seen, asked = native_leaves(model, X[:20]), native_leaves(model, X_OLD)
    n_rows = (~(asked[:, None] == seen).any(axis=1)).any(axis=1).sum()
    fitted = learner("xgboost", model, verbosity=1, device="cpu").fit(X[:20], Y[:20])

    with pytest.warns(UserWarning, match=f"^{n_rows} of 400 rows reach a leaf") as caught:
        found = fitted.predict_proba(iter([X_OLD]))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error", category=UserWarning):
        fitted.predict_proba(X[:20])
        fitted.verbosity = 0
        assert_array_equal(fitted.predict_proba(X_OLD), found)


@each_library
def test_a_pickle_predicts_the_same(library):
    fitted = learner(library, classifier(library)).fit(X, Y)
    restored = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(restored.predict_proba(X_OLD, 3), fitted.predict_proba(X_OLD, 3))
    assert repr(restored).startswith(f"{NAMES[library]}(")


@each_library
def test_bad_arguments_are_refused_at_construction(library):
    model, other = classifier(library), classifier(({*NAMES} - {library}).pop())
    with pytest.raises(NotFittedError):
        learner(library, unfitted(library))
    for wrong in (other, LogisticRegression(), None):
        with pytest.raises(TypeError, match=f"takes a model of {library}"):
            learner(library, wrong)
    for base_score in (0, 1.0, np.nan, "0.5"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            learner(library, model, base_score)
    with pytest.raises(ValueError, match="f_obj is 'hinge'"):
        learner(library, model, f_obj="hinge")

    with pytest.raises(TypeError, match=f"takes a model of {library}"):
        learner(library, tb.load(other)).fit(X, Y)
    with pytest.raises(TypeError, match="must return"):
        learner(library, model, f_obj=lambda p, y: y - p).fit(X, Y)
    with pytest.raises(NotFittedError):
        learner(library, model).predict_proba(X)
    with pytest.raises(TypeError, match=r"tree_index is 1\.5"):
        learner(library, model).fit(X, Y).predict_proba(X, 1.5)
