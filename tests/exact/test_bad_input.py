"""Bad input raises an error that names its cause."""

import json
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import transferboost_gpu as tb

from .cases import CATEGORY, LIBRARIES, NEW, OLD, X_NEW, X_OLD, model_of, train

Y, BINARY, CLASSES = NEW["real"], NEW["binary"], NEW["classes"]
ONES = np.ones(len(Y))


def spoilt(values, value):
    return np.where(np.arange(len(values)) == 5, value, values)


def refit_with(library, kind, arguments, device):
    tb.refit(model_of(library, kind), **{"X": X_NEW, "y": NEW[kind]} | arguments, device=device)


def refuses(cause):
    return pytest.raises((ValueError, TypeError), match=cause)


# The source's kind, the arguments that differ from good ones, and the cause.
BAD_ARGUMENTS = [
    ("real", {"X": X_NEW[:, :3]}, "X has 3 columns, but the model was trained on 4"),
    ("real", {"X": pd.DataFrame(X_NEW).astype({2: str})}, "Column 2 holds text"),
    ("real", {"X": X_NEW[:0], "y": []}, "has no rows"),
    ("real", {"y": []}, "y has no rows"),
    ("real", {"y": Y[1:]}, "X has 300 rows, but y has 299"),
    ("real", {"y": None}, "y is None"),
    ("real", {"y": 1.0}, "y"),
    ("real", {"y": Y.reshape(-1, 1, 1)}, "y has shape"),
    ("real", {"y": NEW["two reals"]}, "y has 2 columns"),
    ("real", {"y": spoilt(Y, np.inf)}, "y is NaN or infinite at row 5"),
    ("real", {"y": spoilt(Y, None)}, "y has a missing value .* in row 5"),
    ("real", {"y": Y.astype(str)}, "y holds text, but the squared loss needs numbers"),
    ("real", {"y": Y + 1j}, "y is of type complex128"),
    ("real", {"objective": "poisson"}, "poisson loss needs labels at least 0"),
    ("real", {"objective": "tweedie"}, "tweedie loss needs labels at least 0"),
    ("real", {"objective": "gamma", "y": BINARY}, "gamma loss needs labels above 0"),
    ("real", {"objective": "squared_log", "y": -BINARY}, "loss needs labels above -1"),
    ("real", {"objective": "cross_entropy"}, "needs labels from 0 to 1"),
    ("real", {"objective": "poisson", "y": 0 * Y}, "only zeros"),
    ("binary", {"y": ONES}, "only one class, 1.0"),
    ("binary", {"y": ["a"] * len(Y)}, "only one class, 'a'"),
    ("binary", {"y": Y}, "needs labels from 0 to 1"),
    ("binary", {"y": CLASSES}, "y has 3 classes.* objective='multiclass'"),
    ("binary", {"sample_weight": BINARY * NEW["weight"] / 7}, "only one class"),
    ("binary", {"sample_weight": 1 - BINARY}, "only one class"),
    ("classes", {"y": 0 * Y}, "only one class"),
    ("classes", {"y": Y}, "fractional values"),
    ("classes", {"y": spoilt(CLASSES, 3)}, "y has 4 classes.* the model has 3"),
    ("classes", {"y": np.eye(3)[CLASSES.astype(int)]}, "one class label for each row"),
    ("real", {"sample_weight": spoilt(ONES, -1)}, "sample_weight is negative at row 5"),
    ("real", {"sample_weight": spoilt(ONES, np.nan)}, "sample_weight is NaN or infinite at row 5"),
    ("real", {"sample_weight": 0 * ONES}, "Every sample_weight is zero"),
    ("real", {"sample_weight": 1e308 * ONES}, "too large to sum"),
    ("real", {"sample_weight": ONES[1:]}, r"sample_weight has shape \(299,\)"),
    ("real", {"sample_weight": ONES.astype(str)}, "sample_weight is of type"),
    ("real", {"base_margin": spoilt(Y, np.nan)}, "base_margin is NaN"),
    ("classes", {"base_margin": Y}, r"Pass an array of shape \(300, 3\)"),
    ("real", {"base_margin": Y, "base_score": 1}, "Pass only one"),
    ("binary", {"base_score": 1}, "base_score is 1, which the binary loss cannot predict"),
    ("real", {"base_score": np.nan}, "base_score is nan"),
    ("classes", {"base_score": [0.5, 0.5]}, "one for each output"),
    ("real", {"objective": "lambdarank"}, "'lambdarank' cannot be refitted"),
    ("real", {"objective": lambda y, margin: (y, y)}, r"called as objective\(xp, margin, y\)"),
    ("real", {"learning_rate": 0}, "learning_rate is 0"),
    ("real", {"learning_rate": [0.1, 0.2]}, "one for each of the 6 rounds"),
    ("real", {"learning_rate": "0.1"}, "learning_rate must be a number"),
    ("real", {"reg_lambda": -1}, "reg_lambda is -1"),
    ("real", {"reg_alpha": np.nan}, "reg_alpha is nan"),
    ("real", {"max_delta_step": "1"}, "max_delta_step is '1'"),
    ("real", {"decay_rate": 1.5}, "decay_rate is 1.5"),
    ("binary", {"decay_rate": 0.5, "objective": "l2"}, "decay_rate blends in the source's leaves"),
    ("binary", {"decay_rate": 0.5, "sigmoid": 2}, "decay_rate blends in the source's leaves"),
    ("real", {"huber_slope": 2}, "huber_slope has no effect on the squared loss"),
    ("real", {"objective": "l1", "reg_lambda": 1}, "no effect on leaves that are quantiles"),
    ("real", {"objective": "quantile", "quantile_alpha": [0.1, 0.9]}, "Pass a number"),
    ("classes", {"scale_pos_weight": 2}, "no effect on the softmax loss"),
    ("classes", {"objective": "ova", "is_unbalance": True}, "only for two classes"),
    ("binary", {"scale_pos_weight": 2, "is_unbalance": True}, "Pass only one"),
    ("real", {"class_weight": "balanced"}, "class_weight needs class labels"),
    ("binary", {"class_weight": {2: 1}}, "names 2, which is not a class of y"),
    ("binary", {"class_weight": {0: -1}}, "Pass finite weights"),
    ("binary", {"class_weight": {0: "1"}}, "a weight by label"),
    ("binary", {"class_weight": np.ones(2)}, "a weight by label"),
    ("real", {"monotone_constraints": [1, 0]}, "each of the 4 features"),
    ("real", {"monotone_constraints": "(2,0,0,0)"}, "Pass -1, 0 or 1"),
    ("real", {"monotone_constraints": {"age": 1}}, "'age', which is not a feature"),
    ("real", {"monotone_constraints": {0: -1}, "decay_rate": 0.5}, "leaves, which break these"),
    ("real", {"missing": "NA"}, "missing is 'NA'"),
]


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"), BAD_ARGUMENTS, ids=[cause for *_, cause in BAD_ARGUMENTS]
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_bad_argument_is_named(library, kind, arguments, cause):
    with refuses(cause):
        refit_with(library, kind, arguments, "numpy")


def test_bad_argument_reaches_no_kernel(emulated):
    # These are found only from the sums that give the intercept.
    late = ("only zeros", "only one class")
    for kind, arguments, cause in BAD_ARGUMENTS:
        if cause not in late:
            with refuses(cause):
                refit_with("xgboost", kind, arguments, "cuda")

    assert not emulated.launches


@pytest.mark.parametrize("n_rows", [299, 301])
def test_batches_of_another_length_than_the_labels_are_refused(n_rows, device):
    batches = iter(np.array_split(X_OLD[:n_rows], 3))

    with refuses("rows, but y has 300"):
        tb.refit(model_of("xgboost"), batches, Y, device=device)


@pytest.mark.parametrize("library", LIBRARIES)
def test_missing_column_is_named(library):
    frame = pd.DataFrame(X_OLD, columns=[*"uvwx"])

    with refuses(r"missing columns .*\['v'\]"):
        tb.refit(train(library, frame, OLD["real"]), frame.drop(columns="v"), OLD["real"])


@pytest.mark.parametrize("library", LIBRARIES)
def test_constraint_on_categories_is_refused(library):
    model = train(library, X_OLD, OLD["real"], codes=[CATEGORY])

    with refuses("feature 3, whose categories have no order"):
        tb.refit(model, X_NEW, Y, monotone_constraints={CATEGORY: 1})


@pytest.mark.parametrize(
    ("library", "arguments", "cause"),
    [
        ("xgboost", {"y": Y, "cat_l2": 5}, "no effect on an XGBoost model"),
        ("lightgbm", {"y": NEW["two reals"], "objective": "l2"}, "predicts one target"),
    ],
)
def test_what_a_library_cannot_hold_is_refused(library, arguments, cause):
    with refuses(cause):
        tb.refit(model_of(library), X_NEW, **arguments)


@pytest.mark.parametrize(
    ("library", "params", "name"),
    [
        ("xgboost", {"objective": "rank:pairwise"}, "rank:pairwise"),
        ("xgboost", {"objective": "survival:cox"}, "survival:cox"),
        ("xgboost", {"objective": "binary:hinge"}, "binary:hinge"),
        ("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": "[0.1,0.9]"}, "multi_q"),
        ("lightgbm", {"objective": "mape"}, "mape"),
        ("lightgbm", {"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_loss_that_we_lack_is_refused_by_name_but_its_trees_serve_another(library, params, name):
    model = train(library, X_OLD, OLD["binary"], **params)
    with refuses(f"objective, {name}.*, cannot be refitted. Pass objective="):
        tb.refit(model, X_NEW, Y)

    settings = {"learning_rate": 0.3, "reg_lambda": 1, "objective": "l2", "device": "numpy"}
    assert np.std(Y - tb.refit(model, X_NEW, Y, **settings).predict(X_NEW)) < 0.9 * Y.std()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (xgb.XGBClassifier, "is a type"),
        (xgb.XGBClassifier(), "not fitted"),
        (lgb.LGBMRegressor(), "not fitted"),
        (None, "is a NoneType"),
        ({"trees": []}, "is a dict"),
        ("no such model.ubj", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfitted_or_foreign_model_is_refused(model, cause):
    with refuses(cause):
        tb.refit(model, X_NEW, Y)


def file_with_link(library, link):
    if library == "lightgbm":
        text = model_of(library).model_to_string()
        return re.sub(r"left_child=-?\d+", f"left_child={link}", text, count=1)
    document = json.loads(model_of(library).save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = link
    return json.dumps(document)


@pytest.mark.parametrize(("link", "cause"), [(0, "loop"), (10**6, "outside"), (-99, "outside")])
@pytest.mark.parametrize("library", LIBRARIES)
def test_bad_link_reaches_no_kernel(library, link, cause, emulated, tmp_path):
    (path := tmp_path / "model").write_text(file_with_link(library, link))

    with pytest.raises(tb.ModelError, match=cause):
        tb.refit(path, X_NEW, Y, device="cuda")
    assert not emulated.launches


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "", 0])
def test_device_that_is_not_there_is_refused(name):
    with pytest.raises(tb.DeviceError, match=r"(?i)device|GPU|CuPy"):
        tb.refit(model_of("xgboost"), X_NEW, Y, device=name)
