"""Small saved models, new rows for them, and a way to run the command in a temporary folder."""

import shlex
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import transferboost_gpu as tb
from transferboost_gpu.cli import main

CATEGORIES = {"region": ["01", "1", "NA", "Zürich"], "plan": [10, 20, 30], "member": [False, True]}
FEATURES = ["age", "net income", *CATEGORIES]


def make_rows(seed, n_rows=300):
    """Rows whose every feature matters, with labels, a weight and a column of no use."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": [f"row {number}" for number in range(n_rows)],
            "age": rng.integers(18, 80, n_rows),
            "net income": np.round(rng.uniform(0, 5000, n_rows), 2),
        }
    )
    signal = rows["age"] / 30 + rows["net income"] / 2500 + rng.normal(0, 0.3, n_rows)
    for name, values in CATEGORIES.items():
        codes = rng.integers(0, len(values), n_rows)
        rows[name] = pd.Categorical.from_codes(codes, values)
        signal += rng.permutation(len(values))[codes] * 2 / len(values)
    rows.loc[rng.random(n_rows) < 0.05, "net income"] = np.nan
    rows.loc[rng.random(n_rows) < 0.05, ["region", "plan"]] = np.nan
    churn = (signal > signal.median()).astype(int)
    return rows.assign(churn=churn, spend=signal.round(4), weight=rng.integers(1, 9, n_rows) / 4)


def train_lightgbm(X, y, **parameters):
    small = {"min_data_in_leaf": 3, "min_data_per_group": 3, "num_leaves": 12, "verbose": -1}
    return lgb.train({"objective": "binary", **small, **parameters}, lgb.Dataset(X, y), 8)


def train_xgboost(X, y, **parameters):
    data = xgb.DMatrix(X, y, enable_categorical=True)
    return xgb.train({"objective": "binary:logistic", "max_depth": 4, **parameters}, data, 8)


class Command:
    """Runs the command in this process, on NumPy unless it names a device."""

    def __init__(self, capsys):
        self._capsys = capsys

    def status(self, line):
        words = shlex.split(line)
        if words[0] in ("refit", "predict") and "--device" not in words:
            words += ["--device", "numpy"]
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        self.out, self.err = self._capsys.readouterr()
        return status

    def __call__(self, line):
        assert self.status(line) == 0, self.err

    def fails(self, line):
        """Return the one line of the error, having checked that no file changed."""
        before = _files()
        assert self.status(line) in (1, 2)
        assert _files() == before
        (message,) = self.err.splitlines()
        assert message.startswith("transferboost-gpu: error: ")
        return message

    def refit(self, data, options="", model="model.txt", target="churn"):
        """Return the bytes of the refitted model."""
        output = Path(model).with_stem("out")
        self(f"refit {model} {data} --target {target} --output {output} {options}")
        return output.read_bytes()

    def refit_fails(self, data, options="", model="model.txt", target="churn"):
        return self.fails(f"refit {model} {data} --target {target} --output out.txt {options}")

    def predict(self, data, options="", model="model.txt"):
        self(f"predict {model} {data} --output predictions.parquet {options}")
        return pd.read_parquet("predictions.parquet")


def _files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def library_refit(X, y, model="model.txt", function=tb.refit, **keywords):
    """Return the bytes that the library call saves."""
    output = Path(model).with_stem("expected")
    function(model, X, y, device="numpy", **keywords).save(output)
    return output.read_bytes()


@pytest.fixture(scope="session")
def booster():
    old = make_rows(0)
    model = train_lightgbm(old[FEATURES], old["churn"])
    assert model.feature_importance().all()
    return model


@pytest.fixture
def rows():
    return make_rows(1)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, booster, rows):
    """The command, in a folder that holds ``model.txt`` and ``rows`` as ``new.csv``."""
    monkeypatch.chdir(tmp_path)
    booster.save_model("model.txt")
    rows.to_csv("new.csv", index=False)
    return Command(capsys)


@pytest.fixture
def expected(run, rows):
    """The model that ``rows`` give through the library."""
    return library_refit(rows, rows["churn"])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("transferboost_gpu.cli.delimited._BLOCK_BYTES", 1024)
    monkeypatch.setattr("transferboost_gpu.cli.data_file._VALUES_PER_BATCH", 200)
