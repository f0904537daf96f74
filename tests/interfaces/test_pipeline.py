"""A fitted Pipeline as the model of a refit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import transferboost_gpu as tb

from .samples import X_OLD, Y_OLD, X, Y, classifier, each_library, native_leaves, unfitted

# LightGBM's wrapper invents column names, and then warns that arrays lack them.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

SHIFTED = X * 1.5 + 0.5


def scaled(library, **scaling):
    steps = StandardScaler(**scaling), PolynomialFeatures(), unfitted(library)
    return make_pipeline(*steps).fit(X_OLD * 3, Y_OLD)


def table(rows):
    towns = [f"town {number}" for number in np.digitize(rows[:, 0], np.linspace(-2, 2, 20))]
    return pd.DataFrame({"town": towns, "b": rows[:, 1], "c": rows[:, 2], "unused": "text"})


def encoder(**options):
    towns = OneHotEncoder(handle_unknown="ignore", **options)
    return make_column_transformer((towns, ["town"]), (StandardScaler(), ["b", "c"]))


def assert_refits_the_transformed_rows(pipeline, rows):
    result = tb.refit(pipeline, rows, Y)
    direct = tb.refit(pipeline[-1], pipeline[:-1].transform(rows), Y)
    expected = direct.model.predict_proba(pipeline[:-1].transform(rows))

    assert isinstance(result.model, Pipeline)
    assert_array_equal(result.model.predict_proba(rows), expected)
    assert_allclose(result.predict(rows), expected[:, 1], atol=1e-6)
    assert np.abs(pipeline.predict_proba(rows) - expected).max() > 0.05


@each_library
def test_transformers_are_applied_as_fitted_and_a_pipeline_comes_back(library):
    assert_refits_the_transformed_rows(scaled(library), SHIFTED)


@each_library
def test_sparse_output(library):
    pipeline = make_pipeline(encoder(), unfitted(library)).fit(table(X_OLD), Y_OLD)
    assert sparse.issparse(pipeline[0].transform(table(X)))
    assert_refits_the_transformed_rows(pipeline, table(X))


@each_library
def test_pandas_output(library):
    steps = encoder(sparse_output=False).set_output(transform="pandas"), unfitted(library)
    pipeline = make_pipeline(*steps).fit(table(X_OLD), Y_OLD)
    assert_refits_the_transformed_rows(pipeline, table(X))


def test_polars_output():
    pipeline = scaled("lightgbm")
    expected = native_leaves(pipeline[-1], pipeline[:-1].transform(X))
    pipeline[1].set_output(transform="polars")
    assert_array_equal(tb.apply(pipeline, X), expected)


def test_a_list_of_texts_is_one_table():
    def texts(rows):
        return [" ".join(f"w{k}{value > 0}" for k, value in enumerate(row)) for row in rows]

    pipeline = make_pipeline(TfidfVectorizer(), unfitted("xgboost")).fit(texts(X_OLD), Y_OLD)
    assert_refits_the_transformed_rows(pipeline, texts(X))
    estimator = tb.TransferClassifier(pipeline).fit(np.array(texts(X)), Y)
    assert_array_equal(estimator.predict(texts(X)), estimator.model_.predict(texts(X)))


@each_library
def test_nested_pipelines_and_skipped_steps_keep_their_shape(library):
    inner = Pipeline([("none", None), ("poly", PolynomialFeatures()), ("gbm", unfitted(library))])
    steps = [("first", make_pipeline(StandardScaler())), ("skip", "passthrough"), ("rest", inner)]
    pipeline = Pipeline(steps).fit(X_OLD * 3, Y_OLD)

    result = tb.refit(pipeline, SHIFTED, Y)

    assert list(result.model.named_steps) == ["first", "skip", "rest"]
    assert list(result.model["rest"].named_steps) == ["none", "poly", "gbm"]
    flat = tb.refit(scaled(library), SHIFTED, Y).model
    assert_array_equal(result.model.predict_proba(SHIFTED), flat.predict_proba(SHIFTED))


def test_batches_prepared_rows_and_evaluation_sets_are_transformed(device):
    pipeline = scaled("xgboost")
    rows, held_out = pipeline[:-1].transform(SHIFTED), pipeline[:-1].transform(X_OLD)
    stopping = {"early_stopping_rounds": 1, "learning_rate": 1.0, "device": device}
    direct = tb.refit(pipeline[-1], rows, Y, eval_set=[(held_out, Y_OLD)], **stopping)
    assert direct.model.n_estimators < 6

    batches = iter([SHIFTED[:150], SHIFTED[:0], SHIFTED[150:]])
    for given in (batches, tb.prepare(pipeline, SHIFTED, device=device)):
        result = tb.refit(pipeline, given, Y, eval_set=[(X_OLD, Y_OLD)], **stopping)
        assert_array_equal(result.predict(SHIFTED), direct.predict(rows))


@each_library
def test_apply_and_predict_match_the_pipeline(library):
    pipeline = scaled(library)
    rows = pipeline[:-1].transform(X)
    assert_array_equal(tb.apply(pipeline, X), native_leaves(pipeline[-1], rows))
    assert_allclose(tb.predict(pipeline, X), pipeline.predict_proba(X)[:, 1], atol=1e-6)


@each_library
def test_source_result_and_returned_pipeline_share_nothing(library):
    pipeline = scaled(library)
    before = pipeline.predict_proba(X)
    result = tb.refit(pipeline, SHIFTED, Y)
    refitted = result.predict(X)

    result.model.fit(X + 7, 1 - Y)
    assert_array_equal(pipeline.predict_proba(X), before)
    pipeline.fit(X - 7, 1 - Y)
    assert_array_equal(result.predict(X), refitted)


def test_a_transformer_that_works_in_place_does_not_change_the_rows():
    rows = SHIFTED.copy()
    result = tb.refit(scaled("xgboost", copy=False), rows, Y)
    assert_array_equal(rows, SHIFTED)
    assert_array_equal(result.predict(rows), tb.refit(scaled("xgboost"), rows, Y).predict(rows))


@each_library
def test_pickles_and_further_refits_keep_the_transformers(library):
    result = tb.refit(scaled(library), SHIFTED, Y)
    restored = pickle.loads(pickle.dumps(result))
    assert_array_equal(restored.predict(X), result.predict(X))
    assert_array_equal(restored.model.predict_proba(X), result.model.predict_proba(X))
    assert_allclose(tb.refit(result, SHIFTED, Y).predict(X), result.predict(X), atol=1e-6)


def test_cross_validated_refit_gives_a_pipeline():
    pipeline = scaled("lightgbm")
    rows = pipeline[:-1].transform(SHIFTED)
    result, direct = (
        tb.refit_cv(pipeline, SHIFTED, Y, cv=2),
        tb.refit_cv(pipeline[-1], rows, Y, cv=2),
    )
    assert_array_equal(result.model.predict_proba(SHIFTED), direct.model.predict_proba(rows))


def test_save_refuses_to_drop_the_transformers(tmp_path):
    result = tb.refit(scaled("xgboost"), X, Y)
    with pytest.raises(ValueError, match=r"cannot hold a Pipeline's transformers.*joblib\.dump"):
        result.save(tmp_path / "model.ubj")
    assert not list(tmp_path.iterdir())


def test_frozen_estimators_are_read_through():
    model = classifier("xgboost")
    expected = tb.refit(model, X, Y).predict(X)
    for frozen in (FrozenEstimator(model), make_pipeline(FrozenEstimator(model))):
        assert_array_equal(tb.refit(frozen, X, Y).predict(X), expected)


class Resampler(BaseEstimator):
    def fit_resample(self, X, y):
        return X[::2], y[::2]


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        (lambda: [], tb.ModelError, "no steps"),
        (lambda: [LogisticRegression()], TypeError, "last step, '0', is a LogisticRegression"),
        (lambda: [StandardScaler(), "passthrough"], TypeError, "last step, '1', is 'passthrough'"),
        (lambda: [StandardScaler(), unfitted("xgboost")], tb.ModelError, "not fitted"),
        (lambda: [StandardScaler(), classifier("xgboost")], NotFittedError, "StandardScaler"),
        (lambda: [Resampler(), classifier("xgboost")], TypeError, "'0', a Resampler, has no"),
    ],
)
def test_other_pipelines_are_refused(steps, error, message):
    pipeline = Pipeline([(str(number), step) for number, step in enumerate(steps())])
    with pytest.raises(error, match=message):
        tb.refit(pipeline, X, Y)
