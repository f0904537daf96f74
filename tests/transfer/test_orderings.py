"""The warning about monotone constraints that an XGBoost file has lost."""

import warnings

import pandas as pd
import pytest

import transferboost_gpu as tb

from .cases import X, X_test, Y, Y_test, trained, wrapper

SETTINGS = {"learning_rate": 0.25, "reg_lambda": 1, "reg_alpha": 0, "device": "numpy"}
NAMES = ["a", "b", "price", "d"]


def saved(model, folder):
    model.save_model(folder / "model.ubj")
    return folder / "model.ubj"


def constrained(sign):
    model = wrapper("xgboost", "number", n_estimators=60, monotone_constraints={"price": sign})
    return model.fit(pd.DataFrame(X, columns=NAMES), sign * Y["number"])


@pytest.mark.parametrize("sign", [1, -1])
def test_broken_order_is_named_and_not_imposed(tmp_path, sign):
    path, y = saved(constrained(sign), tmp_path), -sign * Y_test["number"]

    with pytest.warns(UserWarning, match=rf"monotone_constraints={{'price': {sign}}}") as caught:
        result = tb.refit(path, X_test, y, **SETTINGS)

    assert caught[0].filename == __file__
    assert result.report.warnings == [str(caught[0].message)]
    free = tb.refit(path, X_test, y, monotone_constraints={}, **SETTINGS)
    assert (result.predict(X) == free.predict(X)).all()


def test_no_warning_once_the_constraints_are_known_or_the_order_is_kept(tmp_path):
    model = constrained(1)
    path, y = saved(model, tmp_path), Y_test["number"]

    with warnings.catch_warnings(action="error"):
        results = [
            tb.refit(model, X_test, y, device="numpy"),
            tb.refit(path, X_test, y, monotone_constraints={"price": 1}, **SETTINGS),
            tb.refit(path, X_test, y, monotone_constraints={}, **SETTINGS),
            tb.refit(path, X_test, y, decay_rate=1, **SETTINGS),
            tb.refit(path, X_test, y > 0, objective="binary", **SETTINGS),
        ]

    assert not any(result.report.warnings for result in results)


@pytest.mark.parametrize("depth", [1, 2, 3, 6])
@pytest.mark.parametrize("target", ["number", "two"])
def test_unconstrained_models_give_no_warning(tmp_path, target, depth):
    path = saved(trained("xgboost", target, n_estimators=60, max_depth=depth), tmp_path)

    result = tb.refit(path, X_test, 1 - Y_test[target], **SETTINGS)

    assert result.report.warnings == []
    assert result.report.settings["monotone_constraints"] == (None, "not recorded in the model")
