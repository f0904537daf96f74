"""``predict`` writes what the stock library predicts, under names that say what it is."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import transferboost_gpu as tb

from .conftest import FEATURES, train_xgboost


@pytest.mark.usefixtures("small_blocks")
def test_csv_holds_exact_predictions_in_the_order_of_the_rows(run, rows, booster):
    run("predict model.txt new.csv --output predictions.csv")

    written = pd.read_csv("predictions.csv")
    oracle = booster.predict(rows[FEATURES])
    assert list(written) == ["label", "probability_1"]
    np.testing.assert_allclose(written["probability_1"], oracle, rtol=1e-12)
    assert written["label"].tolist() == (oracle > 0.5).tolist()


def test_raw_margins_start_from_the_base_margin(run, rows):
    run.refit("new.csv", "--base-margin spend")

    written = run.predict("new.csv", "--raw --base-margin spend", "out.txt")

    oracle = lgb.Booster(model_file="out.txt").predict(rows[FEATURES], raw_score=True)
    np.testing.assert_allclose(written["margin"], oracle + rows["spend"])


def test_classes_are_written_as_their_labels(run, rows):
    classes = np.array(["01", 'a, "b"', "c\nd"])
    rows.assign(churn=classes[rows["age"] % 3]).to_csv("new.csv", index=False)
    run.refit("new.csv", "--objective multiclass")

    run("predict out.txt new.csv --output predictions.csv")

    written = pd.read_csv("predictions.csv", dtype={"label": str})
    oracle = lgb.Booster(model_file="out.txt").predict(rows[FEATURES])
    assert list(written) == ["label", *(f"probability_{name}" for name in classes)]
    assert written["label"].tolist() == classes[oracle.argmax(axis=1)].tolist()
    np.testing.assert_allclose(written.iloc[:, 1:], oracle)


@pytest.mark.parametrize(
    ("classes", "in_csv"), [(["=1+1", "@x"], {"'=1+1", "'@x"}), (["-", "-1.5"], {"-", "-1.5"})]
)
def test_label_is_never_a_formula_in_csv(run, rows, classes, in_csv):
    labels = np.array(classes)[rows["churn"]]
    tb.refit("model.txt", rows, labels, device="numpy").save("model.txt")

    run("predict model.txt new.csv --output predictions.csv")

    assert ("formula" in run.err) == (in_csv != set(classes))
    assert set(pd.read_csv("predictions.csv", dtype=str)["label"]) == in_csv
    assert set(run.predict("new.csv")["label"]) == set(classes)


@pytest.mark.parametrize(
    ("parameters", "columns"),
    [
        ({"objective": "count:poisson"}, ["prediction"]),
        ({"objective": "reg:logistic"}, ["prediction"]),
        ({"objective": "binary:hinge"}, ["prediction"]),
        ({"objective": "binary:logitraw"}, ["label", "margin"]),
        ({"objective": "multi:softmax", "num_class": 2}, ["label"]),
        (
            {"objective": "multi:softprob", "num_class": 2},
            ["label", "probability_0", "probability_1"],
        ),
    ],
)
def test_columns_follow_the_objective(run, rows, parameters, columns):
    X = rows[["age", "net income"]]
    model = train_xgboost(X, rows["churn"], **parameters)
    model.save_model("model.json")

    written = run.predict("new.csv", model="model.json")

    oracle = model.predict(xgb.DMatrix(X)).reshape(len(X), -1)
    assert list(written) == columns
    np.testing.assert_allclose(written.iloc[:, -oracle.shape[1] :], oracle, atol=1e-5)
