"""``refit`` writes what the library call saves, whatever the options and the kind of file."""

import json
import shlex
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import transferboost_gpu as tb

from .conftest import CATEGORIES, FEATURES, library_refit, make_rows, train_lightgbm, train_xgboost

NUMERIC = ["age", "net income"]


def test_each_device_gives_the_library_s_model(run, rows, device):
    run.refit("new.csv", f"--device {device} --n-jobs 1 --memory-limit 500MB")

    oracle = tb.refit("model.txt", rows, rows["churn"], device="numpy").predict(rows)
    stock = lgb.Booster(model_file="out.txt").predict(rows[FEATURES])
    np.testing.assert_allclose(stock, oracle, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--learning-rate 0.5 --reg-lambda 0", {"learning_rate": 0.5, "reg_lambda": 0}),
        ("--learning-rate 1,1,1,1,.5,.5,.5,.5", {"learning_rate": [1] * 4 + [0.5] * 4}),
        ("--reg-alpha 2 --max-delta-step .4", {"reg_alpha": 2, "max_delta_step": 0.4}),
        ("--decay-rate 0.5", {"decay_rate": 0.5}),
        ("--base-score 0.2", {"base_score": 0.2}),
        ("--is-unbalance", {"is_unbalance": True}),
        ("--class-weight balanced", {"class_weight": "balanced"}),
        ("""--class-weight '{"1": 3}'""", {"class_weight": {1: 3}}),
        ("--monotone-constraints '(-1,0,0,0,0)'", {"monotone_constraints": [-1, 0, 0, 0, 0]}),
        ("""--monotone-constraints '{"age": -1}'""", {"monotone_constraints": {"age": -1}}),
        ("--objective huber --huber-slope .1", {"objective": "huber", "huber_slope": 0.1}),
        ("--missing 40", {"missing": 40}),
    ],
)
def test_options_are_the_library_s_keywords(run, rows, expected, options, keywords):
    assert run.refit("new.csv", options) == library_refit(rows, rows["churn"], **keywords)
    assert Path("out.txt").read_bytes() != expected


def test_weights_margins_and_evaluation_rows_are_passed_on(run, rows):
    held = make_rows(2)
    held.to_parquet("held.parquet")
    columns = "--weight weight --base-margin spend"

    model = run.refit(
        "new.csv", f"{columns} --eval held.parquet --early-stopping-rounds 2 --report report.json"
    )

    result = tb.refit(
        "model.txt",
        rows,
        rows["churn"],
        sample_weight=rows["weight"],
        base_margin=rows["spend"],
        eval_set=[(held, held["churn"], held["weight"], held["spend"])],
        early_stopping_rounds=2,
        device="numpy",
    )
    result.save("expected.txt")
    report, oracle = json.loads(Path("report.json").read_text()), result.report.to_dict()
    assert model == Path("expected.txt").read_bytes()
    assert report | {"seconds": None} == oracle | {"seconds": None}
    assert "300 rows" in run.out


def test_cross_validation_is_the_library_s(run, rows):
    keywords = {"cv": 3, "groups": rows["age"], "random_state": 7}
    oracle = library_refit(rows, rows["churn"], function=tb.refit_cv, **keywords)
    assert run.refit("new.csv", "--cv 3 --groups age --random-state 7") == oracle


def test_cross_validation_without_a_number_takes_the_library_s_folds(run, monkeypatch):
    calls = []

    def recording(*arguments, **keywords):
        calls.append(keywords)
        return tb.refit_cv(*arguments, **keywords)

    monkeypatch.setattr("transferboost_gpu.cli.commands.refit_cv", recording)
    run.refit("new.csv", "--cv")

    assert [keywords.get("cv") for keywords in calls] == [None]


@pytest.mark.parametrize("suffix", ["ubj", "json"])
def test_xgboost_categories_come_from_an_option_or_a_file(run, rows, suffix):
    lists = {"region": CATEGORIES["region"], "plan": CATEGORIES["plan"]}
    model = f"model.{suffix}"
    train_xgboost(rows[NUMERIC + list(lists)], rows["churn"]).save_model(model)
    Path("lists.json").write_text(json.dumps(lists))
    oracle = library_refit(rows, rows["churn"], model, categories=lists)

    assert run.refit("new.csv", "--categories lists.json", model) == oracle
    assert run.refit("new.csv", f"--categories {shlex.quote(json.dumps(lists))}", model) == oracle
    assert xgb.Booster(model_file=f"out.{suffix}").num_boosted_rounds() == 8


def test_numbers_are_not_taken_for_codes_unasked(run, rows):
    """Such a model is what XGBoost up to 3.0 saves of a frame whose plans are 10, 20 and 30."""
    X = np.column_stack([rows["age"], rows["plan"].cat.codes.replace(-1, np.nan)])
    types = {"feature_names": ["age", "plan"], "feature_types": ["q", "c"]}
    data = xgb.DMatrix(X, rows["churn"], enable_categorical=True, **types)
    model = xgb.train({"objective": "binary:logistic"}, data, 4)
    model.save_model("model.ubj")
    rows.assign(plan=X[:, 1]).to_csv("codes.csv", index=False)

    assert "categories of 'plan'" in run.refit_fails("new.csv", model="model.ubj")
    by_value = run.predict("new.csv", """--categories '{"plan": [10, 20, 30]}'""", "model.ubj")
    by_code = run.predict("codes.csv", "--codes", "model.ubj")
    for predicted in (by_value, by_code):
        np.testing.assert_allclose(predicted["probability_1"], model.predict(data), rtol=1e-5)


def test_categories_that_the_model_cannot_place_are_asked_for(run, rows):
    rows["region"] = rows["region"].cat.as_ordered()
    rows["flag"] = rows["churn"] ^ (rows["age"] % 5 == 0)
    train_lightgbm(rows[["flag", "region"]], rows["churn"]).save_model("model.txt")
    rows.to_csv("new.csv", index=False)
    rows.to_parquet("new.parquet")
    oracle = library_refit(rows, rows["churn"])
    lists = shlex.quote(json.dumps({"region": CATEGORIES["region"]}))

    assert "--categories" in run.refit_fails("new.csv")
    assert run.refit("new.csv", f"--categories {lists}") == oracle
    assert run.refit("new.parquet") == oracle


def test_unknown_category_gives_a_warning_of_one_line(run, rows):
    Path("new.csv").write_text(Path("new.csv").read_text("utf-8").replace("Zürich", "Bern"))
    count = (rows["region"] == "Zürich").sum()

    for command in (run.refit, run.predict):
        command("new.csv")
        (line,) = run.err.splitlines()
        assert f"'region' has a category that the model does not know in {count} rows" in line


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
@pytest.mark.parametrize(
    "classes", [["no", "yes"], [False, True], [-1, 1], ["01", "1"], ["EU", "NA"], [0.25, 0.75]]
)
def test_labels_keep_their_type(run, rows, classes, name):
    rows["churn"] = np.array(classes)[rows["churn"]]
    rows.to_csv("new.csv", index=False)
    rows.to_parquet("new.parquet")

    assert run.refit(name) == library_refit(rows, rows["churn"])
    assert ("taken as a class" in run.err) == ("NA" in classes)


def test_labels_that_the_model_knows_as_text_stay_text(run, rows):
    labels = np.array(["10", "9"])[rows["churn"]]
    tb.refit("model.txt", rows, labels, device="numpy").save("model.txt")
    rows.assign(churn=labels).to_csv("new.csv", index=False)

    assert run.refit("new.csv") == library_refit(rows, labels)


def test_evaluation_labels_take_the_type_of_the_training_labels(run, rows):
    rows["churn"] = np.array(["1", "other"])[rows["churn"]]
    rows.to_csv("new.csv", index=False)
    rows[rows["churn"] == "1"].to_csv("held.csv", index=False)

    assert run.refit("new.csv", "--eval held.csv") == library_refit(rows, rows["churn"])


def test_text_in_a_numeric_target_is_located(run):
    message = run.refit_fails("new.csv", "--objective regression", target="id")
    assert "Row 1 of the data has 'row 0' in column 'id'" in message


def test_several_targets_fit_several_outputs(run, rows):
    y = rows[["spend", "weight"]]
    train_xgboost(rows[NUMERIC], y, objective="reg:squarederror").save_model("model.ubj")

    model = run.refit("new.csv", "--target weight", "model.ubj", target="spend")

    assert model == library_refit(rows, y, "model.ubj")
    assert list(run.predict("new.csv", model="out.ubj")) == ["prediction_0", "prediction_1"]


def test_feature_is_refused_as_the_target(run):
    assert "one of the model's features" in run.refit_fails("new.csv", target="'net income'")


@pytest.mark.usefixtures("small_blocks")
def test_parquet_is_read_by_value(run, rows, expected):
    plain = rows.astype({"region": object, "plan": "Int64", "member": bool})
    plain.rename(columns=str.title).to_parquet("plain.parquet", row_group_size=70)
    rows.to_parquet("typed.PQ")

    assert run.refit("plain.parquet") == expected
    assert run.refit("typed.PQ") == expected


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [
        ({"region": 1}, "", "'region' has categories like 1"),
        ({"age": "30"}, "", "'age' holds text"),
        ({"weight": "heavy"}, "--weight weight", "'heavy' in column 'weight'"),
        ({"churn": np.nan}, "", "in column 'churn', which needs a value"),
        ({"churn": [[0]] * 300}, "", "not one value"),
    ],
)
def test_parquet_column_of_the_wrong_type_is_named(run, rows, column, options, cause):
    rows.assign(**column).to_parquet("new.parquet")
    assert cause in run.refit_fails("new.parquet", options)


def test_rows_reach_the_library_in_batches(run, monkeypatch, small_blocks, expected):
    sizes, refit = [], tb.refit

    def counting(model, X, y, **keywords):
        return refit(model, (sizes.append(len(batch)) or batch for batch in X), y, **keywords)

    monkeypatch.setattr("transferboost_gpu.api.refit", counting)

    assert run.refit("new.csv") == expected
    assert sum(sizes) == 300 and max(sizes) < 40


def test_folder_is_read_in_natural_order_without_its_markers(run, rows, expected):
    Path("data/part-11").mkdir(parents=True)
    rows[:100].to_csv("data/part-2.csv", index=False)
    rows[:0].to_csv("data/part-3.csv", index=False)
    rows[100:200].iloc[:, ::-1].to_csv("data/part-10.csv", sep=";", decimal=",")
    rows[200:].to_parquet("data/part-11/0.parquet")
    for name in ["_SUCCESS", ".part-2.csv.crc", "~$part-2.csv"]:
        Path("data", name).write_text("no rows")
    Path("data/part-4.csv").touch()

    assert run.refit("data") == expected
    pd.testing.assert_frame_equal(run.predict("data"), run.predict("new.csv"))

    Path("data/part-5").write_text("perhaps rows")
    assert "part-5 is not named as CSV" in run.refit_fails("data")


def test_column_that_is_only_in_folder_names_is_explained(run, rows, expected):
    rows.assign(year=2026).to_parquet("by-year", partition_cols=["year"])
    rows.to_parquet("by-age", partition_cols=["age"])

    assert run.refit("by-year") == expected
    assert "Folder names give no column, so 'age'" in run.refit_fails("by-age")


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
def test_table_whose_files_hold_outdated_rows_is_refused(run, rows, log):
    Path("table", log).mkdir(parents=True)
    rows.to_parquet("table/part-0.parquet")

    assert "outdated rows" in run.refit_fails("table")


class TestModelWithoutNames:
    @pytest.fixture(autouse=True)
    def unnamed(self, run, rows):
        self.X = rows[NUMERIC].to_numpy()
        self.model = train_lightgbm(self.X, rows["churn"])
        self.model.save_model("model.txt")

    def test_target_weight_and_index_are_no_features(self, run, rows):
        table = rows[["churn", "age", "weight", "net income"]].set_axis(range(900, 0, -3))
        Path("new.csv").write_text("Churn\n" + table.to_csv(sep=";"))
        table.set_axis(np.arange(300) ** 2).to_parquet("new.parquet")
        oracle = library_refit(self.X, rows["churn"], sample_weight=rows["weight"])

        assert run.refit("new.csv", "--weight weight") == oracle
        assert run.refit("new.parquet", "--weight weight") == oracle

    @pytest.mark.parametrize("columns", [["age", "churn"], [*NUMERIC, "weight", "churn"]])
    def test_another_number_of_columns_is_refused(self, run, rows, columns):
        rows[columns].to_csv("new.csv", index=False)
        assert "takes 2 columns in training order" in run.refit_fails("new.csv")

    def test_other_columns_can_be_ignored(self, run, rows):
        rows[["id", *NUMERIC, "churn"]].to_csv("new.csv", index=False)
        predicted = run.predict("new.csv", "--ignore ID --ignore churn")
        np.testing.assert_allclose(predicted["probability_1"], self.model.predict(self.X))

    def test_files_in_different_orders_are_refused(self, run, rows):
        rows[[*NUMERIC, "churn"]].to_csv("new.csv", index=False)
        rows[[*NUMERIC[::-1], "churn"]].to_csv("held.csv", index=False)
        assert "training order" in run.refit_fails("new.csv", "--eval held.csv")

    def test_first_row_is_never_taken_for_the_header(self, run):
        pd.DataFrame(self.X).to_csv("numbered.csv")
        pd.DataFrame(self.X).to_csv("bare.csv", header=False, index=False)

        assert len(run.predict("numbered.csv")) == 300
        assert "no header" in run.fails("predict model.txt bare.csv --output p.csv")
