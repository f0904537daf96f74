"""Sources, results and reports as pickles."""

import copy
import gc
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal

import transferboost_gpu as tb
from tests import emulator
from transferboost_gpu import pickling

from .cases import LIBRARIES, X, X_test, Y, Y_test, trained

each_library = pytest.mark.parametrize("library", LIBRARIES)


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


@each_library
@pytest.mark.parametrize("kind", ["wrapper", "file"])
@pytest.mark.parametrize("duplicate", [reloaded, copy.deepcopy])
def test_copy_of_a_source_refits_alike(tmp_path, library, kind, duplicate):
    model = trained(library, "three", reg_lambda=3.5)
    if kind == "file":
        getattr(model, "booster_", model).save_model(model := tmp_path / "model.ubj")
    source = tb.load(model)
    expected = tb.refit(source, X_test, Y_test["three"], device="numpy")

    result = tb.refit(duplicate(source), X_test, Y_test["three"], device="numpy")

    assert type(result.model) is type(expected.model)
    assert_array_equal(result.predict(X), expected.predict(X))


@each_library
def test_reloaded_result_predicts_exports_and_reports_alike(tmp_path, library):
    labels = np.array(["a", "b", "c"])
    result = tb.refit(
        trained(library, "two", n_estimators=40),
        X[:60],
        labels[Y["three"][:60]],
        objective="multiclass",
        learning_rate=0.9,
        eval_set=[(X_test, labels[Y_test["three"]])],
        early_stopping_rounds=2,
        device="numpy",
    )

    twin = reloaded(result)

    assert twin.report.n_rounds < 40
    assert twin.classes.tolist() == ["a", "b", "c"]
    assert_array_equal(twin.predict(X), result.predict(X))
    assert_array_equal(twin.model.predict_proba(X), result.model.predict_proba(X))
    assert twin.report.to_dict() == reloaded(result.report).to_dict() == result.report.to_dict()
    twin.save(tmp_path / "twin.ubj")
    assert_array_equal(*(tb.predict(m, X, device="numpy") for m in (tmp_path / "twin.ubj", result)))


def test_result_needs_its_categories_only_once():
    rows = np.column_stack([Y["four"], X[:, 0]])
    matrix = xgboost.DMatrix(rows, Y["number"], feature_types=["c", "q"], enable_categorical=True)
    booster = xgboost.train({"max_depth": 2, "eta": 0.5, "nthread": 1}, matrix, 4)
    towns = ["Oslo", "Bern", "Riga", "Graz"]
    frame = pd.DataFrame({"town": pd.Categorical(np.array(towns)[Y["four"]]), "x": X[:, 0]})

    result = tb.refit(booster, frame, Y["number"], categories={0: towns}, device="numpy")

    assert_array_equal(result.predict(frame), result.predict(rows))
    assert_array_equal(reloaded(result).predict(frame), result.predict(rows))


@pytest.mark.filterwarnings("ignore:Running on the CPU")
def test_result_from_a_gpu_holds_none_of_its_memory_and_loads_without_one():
    if emulator.why_unavailable():
        pytest.skip(emulator.why_unavailable())
    model, sets = trained("xgboost", "two"), [(X_test, Y_test["two"])]
    with emulator.installed():
        gc.collect()
        live_bytes = emulator.machine.live_bytes
        result = tb.refit(model, X, Y["two"], eval_set=sets, device="cuda:0")
        assert emulator.machine.live_bytes == live_bytes
        stored, expected = pickle.dumps(result), result.predict(X)

    twin = pickle.loads(stored)

    assert "Emulated GPU" in twin.report.device
    np.testing.assert_allclose(twin.predict(X), expected, rtol=1e-12)


def test_size_of_a_result_does_not_grow_with_its_rows():
    def size(n_copies):
        rows, y = np.tile(X, (n_copies, 1)), np.tile(Y["two"], n_copies)
        result = tb.refit(trained("xgboost", "two"), rows, y, eval_set=(rows, y), device="numpy")
        return len(pickle.dumps(result))

    assert size(20) == size(1)


@each_library
def test_pickle_names_none_of_our_classes(library):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    sets = [(X_test, Y_test["two"])]
    result = tb.refit(trained(library, "two"), X, Y["two"], eval_set=sets, device="numpy")
    Recorder(io.BytesIO(pickle.dumps(result))).load()

    assert {name for name in named if "transferboost" in name} == {
        f"transferboost_gpu.pickling.restore_{kind}" for kind in ("source", "report", "result")
    }


def test_first_version_of_the_stored_form_is_still_read():
    """If this fails, a stored field has changed: raise the version, and convert the old form."""
    stump = trained("xgboost", "number", n_estimators=1, max_depth=1)
    refit = {
        "layout": {
            "n_outputs": 1,
            **dict.fromkeys(["source_tree", "output"], np.zeros(1, np.int32)),
            "round_start": np.array([0, 1]),
            "leaf_start": np.array([0, 2]),
        },
        "leaf_value": np.array([-1.0, 2.0]),
        "intercept": np.array([10.0]),
        "objective": {"name": "squared", "parameters": {}, "sqrt": False},
        "classes": None,
        "sums": np.ones((3, 2)),
        "training": {
            "learning_rate": np.array([0.25]),
            **dict.fromkeys(["reg_alpha", "max_delta_step", "cat_l2", "path_smooth"], 0.0),
            **dict.fromkeys(["reg_lambda", "scale_pos_weight"], 1.0),
            **dict.fromkeys(["class_weight", "monotone_constraints"]),
            "is_unbalance": False,
            "origin": {},
        },
        "schema": {
            "library": "xgboost",
            "n_features": 4,
            "names": None,
            "categorical": frozenset(),
            "categories": {},
            "unplaced_categories": (),
            "missing": np.nan,
        },
    }
    facts = {
        "device": "CPU",
        "seconds": {"rounds": 1.0},
        "settings": {"objective": ("reg:squarederror", "given")},
        "shares_scale": True,
        **dict.fromkeys(["training_loss", "training_exact", "source_loss", "selection"]),
        "held_out": np.empty((0, 2)),
        "unseen": [{}],
        "warnings": [],
    }
    resources = {"device": "numpy", "n_jobs": None, "memory_limit": None}

    source = pickling.restore_source(1, stump)
    report = pickling.restore_report(1, source, refit, facts)
    result = pickling.restore_result(1, source, refit, report, resources)

    assert_array_equal(result.predict(X), np.where(stump.apply(X).ravel() == 1, 9, 12))
    assert_array_equal(result.model.predict(X), result.predict(X))
    assert str(result.report).startswith("Refit of 1 round on 2 rows in 1 s (CPU)")


def test_newer_version_is_refused(monkeypatch):
    result = tb.refit(trained("lightgbm", "two"), X, Y["two"], device="numpy")
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "VERSION", pickling.VERSION + 1)
        pickles = [pickle.dumps(value) for value in (result, result.source, result.report)]

    for stored in pickles:
        with pytest.raises(ValueError, match="Upgrade transferboost-gpu"):
            pickle.loads(stored)
