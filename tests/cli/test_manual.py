"""The commands and options that docs/command-line.md shows are real."""

import json
import re
from pathlib import Path

import pandas as pd
import xgboost as xgb

from .conftest import make_rows, train_xgboost

PAGE = (Path(__file__).parents[2] / "docs/command-line.md").read_text("utf-8")


def test_every_command_runs(run, rows):
    train_xgboost(rows[["age", "net income"]], rows["churn"]).save_model("model.ubj")
    make_rows(2).to_parquet("held-out.parquet")
    rows.to_csv("export.csv", sep=";", decimal=",", encoding="cp1252")
    Path("months").mkdir()
    for month in (1, 2):
        make_rows(month).to_csv(f"months/{month}.csv")
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "")
    lines = [line for line in script.splitlines() if line and not line.startswith("#")]

    for line in lines:
        run(line.removeprefix("transferboost-gpu "))

    assert len(pd.read_csv("predictions.csv")) == len(rows)
    assert json.loads(Path("report.json").read_text())["n_rows"] == len(rows)
    for name in ("refitted.ubj", "spend.json"):
        assert xgb.Booster(model_file=name).num_boosted_rounds() == 8


def test_every_option_exists(run):
    def options(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    known = set()
    for command in ("refit", "predict"):
        run(f"{command} --help")
        known |= options(run.out)

    assert options(PAGE) <= known
