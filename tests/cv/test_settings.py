"""The keywords of refit_cv, and the model that it exports."""

import json

import numpy as np
import pytest
import xgboost

import transferboost_gpu as tb

from .models import CPU, LIBRARIES, labels, native, rows, source, squared_error

X, SIGNAL, NOISE = rows(300, seed=1)
Y = SIGNAL + X[:, 0] ** 2 + NOISE
X_TEST, SIGNAL_TEST, _ = rows(1000, seed=2)


def margins(model, X, y, **keywords):
    return tb.refit_cv(model, X, y, **CPU | keywords).predict(X_TEST, raw=True, device="numpy")


@pytest.mark.parametrize("objective", ["regression", "multiclass", "l1"])
def test_every_device_gives_the_same_model(device, objective):
    model, y = source("xgboost", n_rounds=3), labels(Y, objective)
    keywords = {"objective": objective, "cv": 2, "sample_weight": 1 + X[:, 3] ** 2}

    expected = margins(model, X, y, **keywords, device="numpy")

    found = margins(model, X, y, **keywords, device=device)
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.std())


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_model_is_the_average_that_the_report_lists(library):
    model = source(library)
    result = tb.refit_cv(model, X, Y, **CPU)

    old, old_test = native(model, X), native(model, X_TEST)
    line = np.polyfit(old, Y, 1)
    starts = {
        "constant": (np.full(len(X), Y.mean()), np.full(len(X_TEST), Y.mean())),
        "rescaled source": (np.polyval(line, old), np.polyval(line, old_test)),
        "source": (old, old_test),
    }
    chosen, expected = json.loads(json.dumps(result.report.to_dict()))["selection"]["chosen"], 0
    for entry in chosen:
        start, margin = starts[entry["start"]]
        if n_rounds := entry["rounds"]:
            rates = np.where(np.arange(20) < n_rounds, entry["learning_rate"], 1e-300)
            settings = {"learning_rate": rates, "reg_lambda": entry["reg_lambda"], **CPU}
            member = tb.refit(model, X, Y, base_margin=start, **settings)
            margin = member.predict(X_TEST, base_margin=margin)
        expected += entry["weight"] * margin

    assert len({(entry["start"], entry["reg_lambda"]) for entry in chosen}) > 2
    assert sum(entry["weight"] for entry in chosen) == pytest.approx(1)
    # The slope is held back by a tenth of a row in 300.
    np.testing.assert_allclose(native(result.model, X_TEST), expected, atol=3e-3)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_export_keeps_the_splits_and_has_covers_of_the_new_rows(library):
    model = source(library)
    refitted = tb.refit_cv(model, X, Y, **CPU).model

    assert type(refitted) is type(model)
    assert (native(refitted, X_TEST, "leaves") == native(model, X_TEST, "leaves")).all()
    shap = native(refitted, X, "shap")
    np.testing.assert_allclose(shap.sum(axis=1), native(refitted, X), atol=1e-4)
    # LightGBM needs an empty leaf to count one row.
    assert shap[0, -1] == pytest.approx(native(refitted, X).mean(), abs=0.05)


@pytest.mark.parametrize(("library", "name"), [("xgboost", "m.ubj"), ("lightgbm", "m.txt")])
def test_a_later_refit_of_the_file_equals_one_of_the_source(library, name, tmp_path):
    tb.refit_cv(source(library), X, Y, **CPU).save(tmp_path / name)

    later, direct = (tb.refit(m, X, -Y, **CPU) for m in (tmp_path / name, source(library)))

    np.testing.assert_allclose(later.predict(X_TEST), direct.predict(X_TEST), atol=1e-9)


def test_a_file_that_has_lost_its_learning_rate_needs_none():
    document = json.loads(source("xgboost").save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["base_weights"] = tree["loss_changes"] = [0.0] * len(tree["base_weights"])
    model = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    with pytest.raises(ValueError, match="learning_rate"):
        tb.refit(model, X, Y, **CPU)

    result = tb.refit_cv(model, X, Y, **CPU)

    assert squared_error(result.predict(X), Y) < 0.8 * Y.var()
    assert squared_error(tb.refit(result.model, X, -Y, **CPU).predict(X), -Y) < 0.8 * Y.var()


@pytest.mark.parametrize(
    "given", [{"learning_rate": 0.2}, {"reg_lambda": 3}, {"learning_rate": 0.2, "reg_lambda": 3}]
)
def test_a_given_setting_holds_for_every_candidate(given):
    chosen = tb.refit_cv(source("lightgbm"), X, Y, **given, **CPU).report.selection["chosen"]

    for name, value in given.items():
        used = [entry[name] for entry in chosen if entry["rounds"]]
        assert used and used == pytest.approx([value] * len(used))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("decay_rate", 0.5),
        ("base_score", 1.0),
        ("eval_set", [(X, Y)]),
        ("early_stopping_rounds", 3),
        ("objective", lambda xp, margin, y: (margin - y, 1.0)),
    ],
)
def test_a_setting_that_cannot_be_kept_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        tb.refit_cv(source("lightgbm"), X, Y, **{name: value}, **CPU)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("inherited", [True, False])
def test_monotone_constraints_are_kept_even_against_the_labels(library, sign, inherited):
    constraints = {"monotone_constraints": (0, 1, 0, 0)}
    model = source(library, **constraints) if inherited else source(library)
    result = tb.refit_cv(
        model, X, sign * (SIGNAL + NOISE), **({} if inherited else constraints), **CPU
    )

    grid = X_TEST[:40].repeat(50, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 50), 40)
    assert np.diff(native(result.model, grid).reshape(40, 50)).min() >= -1e-6
    assert np.corrcoef(native(result.model, X_TEST), sign * SIGNAL_TEST)[0, 1] > 0.8
    assert (result.report.selection["source_slope"] > 0.5) == (inherited and sign == 1)


def test_rows_without_weight_change_nothing():
    model, weight = source("lightgbm"), np.arange(len(X)) % 3 * 1.0
    kept, garbled = weight > 0, np.where(weight > 0, Y, 1e6)

    np.testing.assert_allclose(
        margins(model, X, garbled, sample_weight=weight, reg_lambda=2, learning_rate=0.3),
        margins(
            model, X[kept], Y[kept], sample_weight=weight[kept], reg_lambda=2, learning_rate=0.3
        ),
        atol=1e-9,
    )


def test_weights_decide_which_rows_are_followed_and_their_unit_does_not():
    model, heavy = source("lightgbm"), np.arange(len(X)) % 2 == 0
    y, weight = np.where(heavy, SIGNAL, -SIGNAL) + NOISE, np.where(heavy, 1, 1e-4)

    found = margins(model, X, y, sample_weight=weight)

    assert squared_error(found, SIGNAL_TEST) < 0.2
    np.testing.assert_allclose(margins(model, X, y, sample_weight=1e6 * weight), found, atol=1e-6)


def test_a_base_margin_takes_the_place_of_the_intercept():
    offset = 10 * X[:, 3].astype(float)
    result = tb.refit_cv(source("xgboost"), X, offset + SIGNAL + NOISE, base_margin=offset, **CPU)

    trees_alone = result.model.predict(xgboost.DMatrix(X_TEST, base_margin=np.zeros(len(X_TEST))))
    np.testing.assert_allclose(native(result.model, X_TEST), trees_alone)
    assert squared_error(trees_alone, SIGNAL_TEST) < 0.3


def test_text_labels_and_class_weights_carry_through():
    names = np.where(SIGNAL + NOISE > 3, "rare", "usual")
    result = tb.refit_cv(source("lightgbm", "binary"), X, names, class_weight="balanced", **CPU)

    assert result.classes.tolist() == ["rare", "usual"]
    chance = result.predict(X)
    balanced_mean = (chance[names == "rare"].mean() + chance[names == "usual"].mean()) / 2
    assert balanced_mean == pytest.approx(0.5, abs=0.03)


def test_prepared_rows_and_batches_give_the_same_model():
    model = source("lightgbm")
    expected = margins(model, X, Y)

    assert (margins(model, tb.prepare(model, X, **CPU), Y) == expected).all()
    assert (margins(model, iter(np.array_split(X, 4)), Y) == expected).all()


def test_too_little_memory_to_keep_the_leaves_gives_the_same_model():
    model, (X, signal, noise) = source("lightgbm", n_rounds=300, max_depth=1), rows(20_000, seed=3)
    rows_in_little = tb.prepare(model, X, **CPU)

    found = margins(model, rows_in_little, signal + noise, cv=2, memory_limit=6_000_000)

    assert rows_in_little.leaves is None
    assert (found == margins(model, X, signal + noise, cv=2)).all()


def test_the_seed_decides_the_result():
    first, again, other = (margins(source("xgboost"), X, Y, random_state=s) for s in (1, 1, 2))

    assert (first == again).all()
    assert (first != other).any()
