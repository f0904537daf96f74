"""Files of either library: read without it, and saved whole or not at all."""

import errno
import json
import os
import pickle
import sys

import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import transferboost_gpu as tb
from tests.exact.cases import LIBRARIES, NEW, X_NEW, model_of


@pytest.mark.parametrize("library", LIBRARIES)
def test_file_is_refitted_saved_and_pickled_without_its_library(library, tmp_path, monkeypatch):
    model, y = model_of(library, "classes"), NEW["classes"]
    model.save_model(path := tmp_path / "model.json")
    expected = tb.refit(model, X_NEW, y, device="numpy").predict(X_NEW)
    monkeypatch.setitem(sys.modules, library, None)

    result = pickle.loads(pickle.dumps(tb.refit(path, X_NEW, y, device="numpy")))
    result.save(path)

    assert tb.predict(path, X_NEW, device="numpy") == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{library}\]"'):
        _ = result.model


@pytest.mark.parametrize("library", LIBRARIES)
def test_failed_save_leaves_the_earlier_file_whole(library, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    result = tb.refit(model_of(library), X_NEW, NEW["real"], device="numpy")
    (path := tmp_path / "model.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", disk_full)

    with pytest.raises(OSError, match=r"No space left.*model\.json"):
        result.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
def test_save_does_not_replace_a_pipe(tmp_path):
    result = tb.refit(model_of("xgboost"), X_NEW, NEW["real"], device="numpy")
    os.mkfifo(path := tmp_path / "pipe")

    with pytest.raises(ValueError, match="ordinary file"):
        result.save(path)
    assert path.is_fifo()


@pytest.mark.parametrize("library", LIBRARIES)
def test_text_of_a_model_is_not_mistaken_for_a_path(library, tmp_path):
    model_of(library).save_model(path := tmp_path / "model.json")

    with pytest.raises(TypeError, match=r"model\.encode\(\)"):
        tb.load(path.read_text())
    assert tb.load(path.read_text().encode()).schema.library == library


def test_snapshot_keeps_intercepts_that_an_older_xgboost_would_misread(tmp_path, monkeypatch):
    document = json.loads(model_of("xgboost", "classes").save_raw("json"))
    document["learner"]["learner_model_param"]["base_score"] = "[1E0,2E0,4E0]"
    (path := tmp_path / "model.json").write_text(json.dumps(document | {"version": [3, 2, 0]}))
    monkeypatch.setattr(xgb, "__version__", "2.1.4")

    copy = tb.load(pickle.loads(pickle.dumps(tb.load(path).snapshot())))

    assert_array_equal(copy.ensemble.intercept, [1, 2, 4])
