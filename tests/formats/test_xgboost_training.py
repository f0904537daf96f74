"""The settings of an XGBoost model: from its configuration, its trees or an earlier refit."""

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose

import transferboost_gpu as tb
from transferboost_gpu.formats.xgboost import read_bytes

from .test_xgboost_models import REFITTABLE, X, Y, assert_close, matrix, native, rows, train

CHOSEN = {"eta": 0.07, "lambda": 2.5, "max_depth": 4}
VARIANTS = {name: params for name, params in REFITTABLE.items() if name != "one leaf"} | {
    "approx": {"tree_method": "approx"},
    "row sampling": {"subsample": 0.5},
    "rate of one": {"eta": 1.0},
    "defaults": {"eta": 0.3, "lambda": 1.0},
    "no lambda": {"lambda": 0.0},
    "large lambda": {"lambda": 500.0},
    "faint alpha": {"alpha": 0.1},
    "strong alpha": {"objective": "binary:logistic", "alpha": 6.0},
    "clip": {"max_delta_step": 1.5},
    "clip and alpha": {"max_delta_step": 1.5, "alpha": 0.5},
    "monotone": {"monotone_constraints": "(1,0,0,0)"},
    "monotone and alpha": {"monotone_constraints": "(1,0,0,0)", "alpha": 1.5},
}


def loaded(booster):
    return xgb.Booster(model_file=booster.save_raw())


def every_route(booster):
    """Return the settings found in memory, in the file, and after the user's own load."""
    sources = tb.load(booster), read_bytes(booster.save_raw()), tb.load(loaded(booster))
    return [source.training for source in sources]


@pytest.mark.parametrize("variant", VARIANTS)
def test_settings_are_found_even_after_a_file_has_lost_them(variant):
    params = CHOSEN | VARIANTS[variant]
    poisson_clip = 0.7 if variant == "poisson" else 0

    for training in every_route(train(params, 12, n_rows=1500)):
        assert training.learning_rate.tolist() == [params["eta"]] * 12
        assert training.reg_lambda == params["lambda"]
        assert training.reg_alpha == params.get("alpha", 0)
        assert training.max_delta_step == params.get("max_delta_step", poisson_clip)


def test_origin_tells_configuration_from_recovery():
    in_memory, in_file, after_load = every_route(train(CHOSEN))

    assert "configuration" in in_memory.origin["learning_rate"]
    assert "recovered" in in_file.origin["learning_rate"]
    assert "recovered" in after_load.origin["reg_lambda"]


def test_schedule_is_recovered_round_by_round():
    schedule = xgb.callback.LearningRateScheduler(lambda done: 0.07 * 0.9 ** (done + 1))

    for training in every_route(train(CHOSEN, 10, callbacks=[schedule])):
        assert_allclose(training.learning_rate, 0.07 * 0.9 ** np.arange(10), rtol=2e-6)


def test_continued_training_keeps_each_stages_rate():
    booster = train(CHOSEN | {"eta": 0.2, "lambda": 9}, 2, xgb_model=train(CHOSEN, 5))

    for training in every_route(booster):
        assert training.learning_rate.tolist() == [0.07] * 5 + [0.2] * 2
        assert training.reg_lambda == 2.5
        assert "changed" in training.origin["reg_lambda"]


def test_configuration_that_the_trees_contradict_is_ignored():
    booster = train(CHOSEN)
    booster.set_param({"eta": 0.5, "lambda": 7, "max_delta_step": 0.01})
    booster.set_param("monotone_constraints", "(-1,-1,-1,-1)")
    training = tb.load(booster).training

    assert set(training.learning_rate) == {0.07}
    assert (training.reg_lambda, training.max_delta_step) == (2.5, 0)
    assert training.monotone_constraints is None


@pytest.mark.parametrize(
    ("params", "n_rounds"),
    [
        ({"max_depth": 1}, 1),
        ({"max_depth": 1, "alpha": 20.0}, 6),
        ({"gamma": 1e9, "base_score": 1.0}, 6),
        ({"max_delta_step": 0.001}, 6),
    ],
)
def test_what_the_trees_do_not_show_is_known_only_in_memory(params, n_rounds):
    in_memory, *from_files = every_route(train(CHOSEN | params, n_rounds))

    assert (set(in_memory.learning_rate), in_memory.reg_lambda) == ({0.07}, 2.5)
    for training in from_files:
        assert training.reg_lambda is None
        assert training.learning_rate is None or set(training.learning_rate) == {0.07}


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_balanced_stumps_are_believed_only_where_their_configuration_fits(tree_method):
    # Every root has a weight of exactly 0, which any alpha would give.
    square = xgb.DMatrix(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 5, 6])
    params = {"eta": 0.5, "lambda": 2, "max_depth": 1, "base_score": 3, "tree_method": tree_method}
    booster = xgb.train(params, square, 2)
    reloaded = loaded(booster)
    reloaded.set_param("max_depth", 1)

    training = tb.load(booster).training

    assert training.learning_rate.tolist() == [0.5, 0.5]
    assert (training.reg_lambda, training.reg_alpha) == (2, 0)
    assert tb.load(reloaded).training.learning_rate is None


def test_monotone_constraints_are_never_guessed():
    in_memory, in_file, after_load = every_route(train({"monotone_constraints": "(1,0,-1)"}))

    assert in_memory.monotone_constraints == (1, 0, -1, 0)
    assert in_file.monotone_constraints is after_load.monotone_constraints is None


def test_scale_pos_weight_survives_a_file():
    booster = train({"objective": "binary:logistic", "scale_pos_weight": 3.3})

    assert [training.scale_pos_weight for training in every_route(booster)] == [3.3] * 3


def test_file_refitted_on_its_training_rows_is_the_source(tmp_path):
    booster = train(CHOSEN | {"alpha": 0.5, "base_score": 0.25})
    booster.save_model(tmp_path / "model.ubj")

    result = tb.refit(tmp_path / "model.ubj", *rows(0, 400), base_score=0.25, device="numpy")

    assert_close(native(result.model, X), native(booster, X))


def exported(**options):
    options = {"learning_rate": 0.11, "reg_lambda": 4.0, "reg_alpha": 0.3} | options
    return tb.refit(train(CHOSEN), X, Y, device="numpy", **options).model


@pytest.mark.parametrize(
    "options", [{}, {"decay_rate": 0.5}, {"objective": "huber"}, {"learning_rate": 1.0}]
)
def test_export_remembers_its_settings(options):
    for training in every_route(exported(**options)):
        assert training.learning_rate.tolist() == [options.get("learning_rate", 0.11)] * 6
        assert (training.reg_lambda, training.reg_alpha) == (4.0, 0.3)
        assert "stored" in training.origin["learning_rate"]


def test_export_with_quantile_leaves_remembers_its_rate():
    options = {"objective": "absolute", "learning_rate": 0.11, "device": "numpy"}

    for training in every_route(tb.refit(train(CHOSEN), X, Y, **options).model):
        assert training.learning_rate.tolist() == [0.11] * 6


def test_export_remembers_constraints_and_clip():
    booster = exported(monotone_constraints=(1, 0, 0, 0), max_delta_step=0.4)

    for training in every_route(booster):
        assert (training.monotone_constraints, training.max_delta_step) == ((1, 0, 0, 0), 0.4)


def test_export_trained_further_has_both_rates():
    booster = xgb.train({"eta": 0.4}, matrix(X, Y), 2, xgb_model=exported())

    for training in every_route(booster):
        assert training.learning_rate.tolist() == [0.11] * 6 + [0.4] * 2
        assert (training.reg_lambda, training.reg_alpha) == (4.0, 0.3)


def test_export_trained_further_has_the_later_weight_of_positives():
    booster = xgb.train({"scale_pos_weight": 5}, matrix(X, Y), 2, xgb_model=exported())

    assert [training.scale_pos_weight for training in every_route(booster)] == [5] * 3


def test_slice_of_an_export_has_the_rates_of_its_own_rounds():
    source = train(CHOSEN | {"eta": 0.2}, 3, xgb_model=train(CHOSEN, 3))
    booster = tb.refit(source, X, Y, device="numpy").model

    for training in every_route(booster[2:5]):
        assert training.learning_rate.tolist() == [0.07, 0.2, 0.2]
