"""Any target from any source."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb
from tests.exact import reference
from tests.exact.reference import native_leaves, native_margin, native_prediction

from .cases import LIBRARIES, RATE, X, X_test, Y, trained, wrapper

each_library = pytest.mark.parametrize("library", LIBRARIES)

OBJECTIVES = {
    "number": ("reg:squarederror", "regression"),
    "two": ("binary:logistic", "binary"),
    "three": ("multi:softprob", "multiclass"),
    "four": ("multi:softprob", "multiclass"),
}
CHANGES = [
    ("two", "number"),
    ("number", "two"),
    ("two", "three"),
    ("three", "two"),
    ("three", "number"),
    ("three", "four"),
    ("four", "three"),
]


def expected_margins(library, model, target):
    """Each of the source's trees is a round, and serves every output."""
    y = Y[target]
    if target == "number":
        y, gradient, intercept = y[:, None], reference.squared, y.mean()
    elif target == "two":
        y, gradient, intercept = y[:, None], reference.logistic, np.log(y.mean() / (1 - y.mean()))
    else:
        y = np.eye(n_classes := y.max() + 1)[y]
        gradient = reference.softmax(2 if library == "xgboost" else n_classes / (n_classes - 1))
        intercept = np.log(y.mean(axis=0))
        if library == "xgboost":
            intercept -= intercept.mean()
    margin = np.zeros(y.shape) + intercept
    for leaf in native_leaves(model, X).T:
        same_leaf = (leaf[:, None] == leaf).astype(float)
        g, h = gradient(margin, y)
        margin -= RATE * (same_leaf @ g) / (same_leaf @ h + 1)
    return margin.squeeze()


@each_library
@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_changed_target_follows_the_method(device, library, old, new):
    model = trained(library, old, n_estimators=3)

    result = tb.refit(model, X, Y[new], objective=OBJECTIVES[new][1], device=device)

    assert_allclose(result.predict(X, raw=True), expected_margins(library, model, new), atol=1e-6)


@each_library
@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_export_of_a_changed_target_is_the_right_kind_of_model(tmp_path, library, old, new):
    model, path = trained(library, old, n_estimators=3), tmp_path / "model.json"

    result = tb.refit(model, X, Y[new], objective=OBJECTIVES[new][0], device="numpy")
    result.save(path)

    kind = "Regressor" if new == "number" else "Classifier"
    assert type(result.model).__name__ == {"xgboost": "XGB", "lightgbm": "LGBM"}[library] + kind
    objective = result.model.objective if library == "xgboost" else result.model.objective_
    assert objective == OBJECTIVES[new][library == "lightgbm"]
    stock = (xgboost if library == "xgboost" else lightgbm).Booster(model_file=path)
    assert_allclose(native_margin(stock, X), expected_margins(library, model, new), atol=1e-5)
    predicted = result.predict(X_test)
    assert_allclose(native_prediction(stock, X_test), predicted, atol=1e-5)
    if new == "number":
        assert result.classes is None
        assert_allclose(result.model.predict(X_test), predicted, atol=1e-5)
    else:
        assert_array_equal(result.model.classes_, np.unique(Y[new]))
        probability = result.model.predict_proba(X_test)
        assert_allclose(probability[:, 1] if new == "two" else probability, predicted, atol=1e-5)
    assert not result.report.raw_margins


@each_library
def test_changed_target_can_be_refitted_again_without_naming_its_loss(library):
    labels = np.array(["low", "middle", "top"])[Y["three"]]
    first = tb.refit(trained(library, "number"), X, labels, objective="multiclass", device="numpy")

    second = tb.refit(first.model, X, labels, device="numpy")

    assert second.classes.tolist() == ["low", "middle", "top"]
    assert_allclose(second.predict(X_test), first.predict(X_test), atol=1e-6)


@pytest.mark.parametrize(
    ("library", "target", "objective"),
    [
        ("xgboost", "three", "multiclassova"),
        ("xgboost", "number", "huber"),
        ("lightgbm", "number", "reg:pseudohubererror"),
        ("lightgbm", "two", lambda xp, margin, y: (1 / (1 + xp.exp(-margin)) - y, 0.25)),
    ],
)
def test_loss_that_the_library_lacks_exports_raw_margins_and_says_so(library, target, objective):
    result = tb.refit(trained(library, "two"), X, Y[target], objective=objective, device="numpy")

    margin = result.predict(X_test, raw=True)
    assert_array_equal(result.predict(X_test), margin)
    assert_allclose(result.model.predict(X_test), margin, atol=1e-5)
    assert "raw margins" in repr(result)
    assert "raw margins" in " ".join(str(result.report).split())
    assert result.report.to_dict()["raw_margins"] is True


@each_library
@pytest.mark.parametrize("target", ["two", "three"])
def test_predict_takes_a_base_margin_as_the_library_does(device, library, target):
    shape = (len(X), 3) if target == "three" else len(X)
    offset = np.random.default_rng(0).normal(size=shape)

    result = tb.refit(trained(library, target), X, Y[target], base_margin=offset, device=device)

    margin = result.predict(X, raw=True, base_margin=offset)
    assert_allclose(margin, native_margin(result.model, X) + offset, atol=1e-5)
    if library == "xgboost":
        native = result.model.get_booster().predict(xgboost.DMatrix(X, base_margin=offset))
        assert_allclose(result.predict(X, base_margin=offset), native, atol=1e-6)
    assert result.report.settings["intercept"].origin == "base_margin takes its place"


@each_library
def test_base_margin_replaces_the_intercept_of_a_refit_that_had_none(library):
    result = tb.refit(trained(library, "number"), X, Y["number"] + 5, device="numpy")

    margin = result.predict(X, base_margin=np.zeros(len(X)))

    assert_allclose(margin, result.predict(X) - Y["number"].mean() - 5, atol=1e-9)


def test_decay_never_blends_one_class_into_another():
    def named(*names):
        return np.array(names)[Y["three"]]

    model = wrapper("lightgbm", "three").fit(X, named("cat", "dog", "eel"))

    with pytest.raises(ValueError, match=r"'cat' is class 1 of y.*class 0 of the model"):
        tb.refit(model, X, named("cat", "dog", "ant"), decay_rate=0.5, device="numpy")
    renamed = tb.refit(model, X, named("cat", "dog", "fox"), decay_rate=1, device="numpy")
    assert_allclose(renamed.predict(X), model.predict_proba(X))


@each_library
def test_floor_of_lambda_does_not_outlive_the_weights_that_set_it(library, tmp_path):
    model, y = trained(library, "two", reg_lambda=2), Y["two"]
    weighted = {"sample_weight": np.full(len(y), 1e4), "device": "numpy"}
    heavy = tb.refit(model, X, y, **weighted)
    heavy.save(path := tmp_path / "model.json")
    given = tb.refit(model, X, y, reg_lambda=1e4, **weighted)

    def lambda_of(export, **options):
        return tb.refit(export, X, y, **{"device": "numpy"} | options).report.settings["reg_lambda"]

    for export in heavy.model, path, tb.refit(path, X, y, **weighted):
        assert lambda_of(export).value == 2
        assert lambda_of(export, **weighted).value == 1e4
    assert lambda_of(given.model).value == 1e4
