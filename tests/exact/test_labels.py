"""Which label becomes which class."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb

from . import reference
from .cases import LIBRARIES, NEW, OLD, X_NEW, X_OLD, assert_matches, expected_refit, model_of

CODES = NEW["classes"].astype(int)
NAMES = np.array(["high", "low", "middle"])


def classifier(y, **params):
    return lgb.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1, **params).fit(X_OLD, y)


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-1, 1], [1, 2], [0.0, 255.0], ["no", "sí"], [2**60, 2**60 + 1]],
    ids=str,
)
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical])
def test_two_labels_of_any_type_are_sorted(classes, form):
    model, y = model_of("xgboost", "binary"), [classes[int(code)] for code in NEW["binary"]]

    result = tb.refit(model, X_NEW, form(y), device="numpy")

    assert repr(result.classes.tolist()) == repr(classes)
    assert_matches(result, expected_refit(model, "binary", X_NEW, NEW["binary"]))


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f4", ">f4", np.longdouble, object])
@pytest.mark.parametrize("kind", ["real", "classes"])
def test_numbers_of_any_type_give_one_result(kind, dtype, device):
    model = model_of("lightgbm", kind)

    result = tb.refit(model, X_NEW, CODES.astype(dtype)[:, None], device=device)

    assert_matches(result, expected_refit(model, kind, X_NEW, CODES))


@pytest.mark.parametrize("objective", ["multiclass", "multiclassova"])
def test_absent_class_keeps_its_number_and_a_small_prior(objective, device):
    model, kept = classifier(NAMES[OLD["classes"].astype(int)], objective=objective), CODES != 1

    result = tb.refit(model, X_NEW[kept], NAMES[CODES[kept]], device=device)

    assert_array_equal(result.classes, NAMES)
    absent = result.model.predict_proba(X_OLD)[:, 1]
    assert 0 < absent.min() <= absent.max() < 1e-5
    assert (result.model.predict(X_NEW[kept]) == NAMES[CODES[kept]]).mean() > 0.7


@pytest.mark.parametrize(
    ("labels", "objective", "classes"),
    [
        ([0, 1, 1], None, [0, 1, 2]),
        ([0, 1, 1], "multiclass", [0, 1]),
        ([0, 2, 2], "multiclass", [0, 1, 2]),
        ([0, 2, 2], "binary", [0, 2]),
        ([7, 1, 3], None, [1, 3, 7]),
        (["c", "a", "b"], None, ["a", "b", "c"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_classes_follow_the_source_unless_the_labels_leave_it(library, labels, objective, classes):
    y = np.array(labels)[CODES]

    result = tb.refit(model_of(library, "classes"), X_NEW, y, objective=objective, device="numpy")

    assert result.classes.tolist() == classes
    predicted = reference.native_prediction(result.model, X_NEW)
    predicted = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
    assert_allclose(predicted.mean(axis=0), [(y == label).mean() for label in classes], atol=0.05)


def test_more_classes_than_a_byte_holds(device):
    model = lgb.train({"num_leaves": 3, "verbose": -1}, lgb.Dataset(X_OLD, OLD["real"]), 1)
    y = np.arange(len(X_NEW)) % 260

    result = tb.refit(model, X_NEW, y, objective="multiclass", device=device)

    one_hot, gradient = np.eye(260)[y], reference.softmax(260 / 259)
    start = np.log(one_hot.mean(axis=0))
    expected = reference.reference_refit(result.model, X_NEW, one_hot, gradient, start, 0.1)
    assert_matches(result, expected, X_NEW)


@pytest.mark.parametrize("library", LIBRARIES)
def test_fractions_are_soft_labels(library, device):
    model = model_of(library, "binary")

    result = tb.refit(model, X_NEW, NEW["soft"], device=device)

    assert result.classes is None
    assert_matches(result, expected_refit(model, "binary", X_NEW, NEW["soft"]))


def test_cross_entropy_classifier_stays_a_classifier_of_its_labels():
    model = classifier(OLD["binary"] * 4 + 3, objective="cross_entropy", class_weight="balanced")

    refitted = tb.refit(model, X_OLD, OLD["binary"] * 4 + 3, reg_lambda=0, device="numpy").model

    assert refitted.classes_.tolist() == [3, 7]
    assert_allclose(refitted.predict_proba(X_NEW), model.predict_proba(X_NEW), atol=1e-6)


def test_columns_of_labels_become_outputs_of_an_xgboost_model(device):
    model, y = model_of("xgboost"), NEW["two reals"]

    result = tb.refit(model, X_NEW, y, objective="reg:squarederror", device=device)

    columns = [expected_refit(model, "real", X_NEW, column).margin(X_OLD) for column in y.T]
    reference.assert_agree(result.model.predict(xgb.DMatrix(X_OLD)), np.column_stack(columns), 7)
