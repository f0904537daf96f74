"""What the report says, and how it is set."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_squared_error

import transferboost_gpu as tb
from tests.exact.reference import native_leaves
from transferboost_gpu import monitor

from .cases import LIBRARIES, WEIGHT, X, X_test, Y, Y_test, trained, wrapper

each_library = pytest.mark.parametrize("library", LIBRARIES)

ODD_NAME = "<b>$\\frac$ & \x1b[2J"


@pytest.fixture(scope="module")
def odd_report():
    """A refit whose most telling column has an awkward name, and values that are new."""
    towns = np.array(["Bern", "Graz", "Oslo", "Riga"], object)[Y["four"]]
    frame = pd.DataFrame({"x": X[:, 0], ODD_NAME: pd.Categorical(towns)})
    codes = frame.assign(**{ODD_NAME: Y["four"]}).to_numpy()
    model = wrapper("lightgbm", "number", min_data_per_group=5)
    model.fit(codes, Y["number"], categorical_feature=[1])
    frame[ODD_NAME] = pd.Categorical(np.where(np.arange(400) < 7, "Pisa", towns))
    return tb.refit(
        model,
        frame,
        -Y["number"],
        categories={1: ["Bern", "Graz", "Oslo", "Riga"]},
        eval_set=[(frame[4:], -Y["number"][4:])],
        device="numpy",
    ).report


def test_settings_come_with_their_origin(tmp_path):
    trained("xgboost", "two", reg_lambda=0.5).save_model(tmp_path / "model.ubj")

    result = tb.refit(tmp_path / "model.ubj", X, Y["two"], reg_alpha=2, missing=-9, device="numpy")

    settings, mean = result.report.settings, Y["two"].mean()
    assert settings["objective"] == ("binary:logistic", "the source's")
    assert settings["learning_rate"] == (0.25, "recovered from the trees")
    assert settings["reg_lambda"] == (1, "the mean sample weight, as the source's 0.5 is less")
    assert settings["reg_alpha"] == (2, "given")
    assert settings["missing"] == (-9, "given")
    assert settings["intercept"].value == pytest.approx(np.log(mean / (1 - mean)))
    assert result.report.notices == []


@pytest.mark.parametrize(
    ("old", "keywords", "expected"),
    [
        ("tweedie", {}, (1.2, "the source's")),
        ("tweedie", {"tweedie_variance_power": 1.7}, (1.7, "given")),
        ("regression", {"objective": "tweedie"}, (1.5, "default of the loss")),
    ],
)
def test_parameter_of_the_loss_comes_with_its_origin(old, keywords, expected):
    model = trained("lightgbm", "count", objective=old, tweedie_variance_power=1.2)

    result = tb.refit(model, X, Y["count"], device="numpy", **keywords)

    assert result.report.settings["tweedie_variance_power"] == expected


@pytest.mark.parametrize(
    ("library", "name", "value", "off"),
    [
        ("xgboost", "scale_pos_weight", 4, 1),
        ("lightgbm", "is_unbalance", True, False),
        ("lightgbm", "class_weight", "balanced", {}),
    ],
)
def test_inherited_weights_are_named_with_the_way_to_drop_them(library, name, value, off):
    model = trained(library, "two", **{name: value})

    inherited = tb.refit(model, X, Y["two"], device="numpy")
    dropped = tb.refit(model, X, Y["two"], device="numpy", **{name: off})

    assert inherited.report.settings[name].value == value
    (notice,) = inherited.report.notices
    assert f"Pass {name}={off} " in notice
    assert dropped.report.notices == []
    assert dropped.predict(X).mean() == pytest.approx(Y["two"].mean(), abs=0.01)


@pytest.mark.parametrize("few_margins", [0, 10**6], ids=["backend", "host"])
@pytest.mark.parametrize("target", ["number", "two", "three"])
def test_training_loss_is_exact_at_both_ends(device, monkeypatch, target, few_margins):
    monkeypatch.setattr(monitor, "_FEW_MARGINS", few_margins)
    y, metric = Y[target], mean_squared_error if target == "number" else log_loss

    result = tb.refit(trained("xgboost", target), X, y, sample_weight=WEIGHT, device=device)

    mean = np.average(np.eye(3)[y] if target == "three" else y, axis=0, weights=WEIGHT)
    predictions = np.array([mean] * len(y)), result.predict(X)
    expected = [metric(y, predicted, sample_weight=WEIGHT) for predicted in predictions]
    assert_allclose(result.report.training_loss[[0, -1]], expected, rtol=1e-7)
    exact = [True, *[target == "number"] * 5, True]
    assert result.report.training_loss_is_exact.tolist() == exact


@pytest.mark.parametrize(
    ("target", "settings", "share"),
    [
        ("number", {}, 1e-12),
        ("number", {"decay_rate": 0.7, "reg_alpha": 3, "max_delta_step": 0.5}, 1e-12),
        ("two", {"objective": "binary"}, 0.01),
        ("three", {"objective": "multiclass"}, 0.01),
        ("count", {"objective": "poisson"}, 0.01),
        ("number", {"objective": "huber"}, 0.01),
        ("number", {"objective": "l1"}, 0.03),
    ],
)
def test_training_loss_between_the_ends_follows_the_true_one(target, settings, share):
    model, rows = trained("lightgbm", "number", n_estimators=40), (X_test, Y_test[target])

    report = tb.refit(model, *rows, eval_set=[rows], device="numpy", **settings).report

    true, exact = report.held_out[0].loss, report.training_loss_is_exact
    assert_allclose(report.training_loss, true, rtol=0, atol=share * np.ptp(true))
    assert_allclose(report.training_loss[exact], true[exact], rtol=1e-12)


def test_training_loss_of_several_targets_is_their_mean():
    y = np.column_stack([Y["number"], 3 * X[:, 3]])
    model = wrapper("xgboost", "number").fit(X, y)

    result = tb.refit(model, X, y, device="numpy")

    staged = [result.model.predict(X, iteration_range=(0, n)) for n in range(1, 7)]
    expected = [mean_squared_error(y, predicted) for predicted in staged]
    assert_allclose(result.report.training_loss[1:], expected, rtol=1e-5)


def test_report_adds_two_passes_to_a_refit_of_any_length(emulated, monkeypatch):
    monkeypatch.setattr(monitor, "_FEW_MARGINS", 0)

    tb.refit(trained("lightgbm", "number", n_estimators=40), X, Y["number"], device="cuda")

    assert emulated.launches["sum_by_leaf"] == 40 + 2


@each_library
def test_empty_and_thin_leaves_are_counted(device, library):
    model = trained(library, "number")

    report = tb.refit(model, X[:30], Y["number"][:30], device=device).report

    leaves = native_leaves(model, X).T
    counts = np.array([(tree[:30] == leaf).sum() for tree in leaves for leaf in np.unique(tree)])
    assert (report.n_rows, report.leaves.count) == (30, len(counts))
    assert report.leaves.empty == np.mean(counts == 0) > 0
    assert report.leaves.thin == np.mean((counts > 0) & (counts < 10)) > 0


def test_column_whose_effect_changed_moved_most():
    model = wrapper("xgboost", "number", n_estimators=30).fit(X, X[:, :3].sum(axis=1))

    report = tb.refit(model, X, X[:, :3] @ [1, -1, 1], device="numpy").report

    assert next(iter(report.moved)) == "f1"
    assert report.moved["f1"] > 0.8
    assert sum(report.moved.values()) == pytest.approx(1)
    assert tb.refit(model, X, Y["number"], decay_rate=1, device="numpy").report.moved == {}


def test_device_and_stages_are_named(device):
    report = tb.refit(trained("xgboost", "two"), X, Y["two"], device=device).report

    assert ("CPU" in report.device) == (device != "cuda")
    stages = {"read model", "check input", "bin rows", "find leaves", "rounds"}
    assert report.seconds.keys() == stages


def test_unseen_categories_are_counted_by_column(odd_report):
    assert odd_report.unseen == {ODD_NAME: 7}
    assert odd_report.held_out[0].unseen == {ODD_NAME: 3}


def test_users_text_stays_text(odd_report):
    shown = "<b>$\\frac$ & \\x1b[2J in 7 rows"

    page = ElementTree.fromstring(odd_report._repr_html_())

    assert shown in str(odd_report)
    assert shown in ["".join(cell.itertext()) for cell in page.iter("td")]
    assert all(text.count("$") < 2 for text in page.itertext())


def test_dictionary_is_strict_json():
    labels, weights = Y["two"].astype(bool), {np.False_: np.float32(1), np.True_: np.int64(2)}
    settings = {"class_weight": weights, "learning_rate": np.linspace(0.1, 0.3, 6)}
    model, sets = trained("lightgbm", "two"), [(X, labels)]

    result = tb.refit(model, X, labels, eval_set=sets, missing=np.inf, device="numpy", **settings)

    record = result.report.to_dict()
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    assert record["version"] == 1
    assert record["settings"]["class_weight"]["value"] == {"False": 1, "True": 2}
    assert record["settings"]["missing"]["value"] == "inf"
    assert record["held_out"][0]["after"] == pytest.approx(record["training"]["loss"][-1])


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    yield (pyplot := pytest.importorskip("matplotlib.pyplot"))
    pyplot.close("all")


def test_plot_draws_the_losses_the_leaves_and_the_columns(pyplot, odd_report):
    losses, leaves, columns = odd_report.plot().axes

    drawn = [line.get_ydata() for line in losses.lines]
    assert_allclose(drawn[:2], [odd_report.training_loss, odd_report.held_out[0].loss])
    points = np.concatenate([dots.get_offsets() for dots in leaves.collections])
    assert len(points) == odd_report.leaves.count
    assert np.corrcoef(points.T)[0, 1] < -0.8
    widths = [bar.get_width() / 100 for bar in columns.patches]
    assert_allclose(widths, list(odd_report.moved.values()))


def test_dollar_signs_in_a_column_name_are_not_a_formula(pyplot):
    frame = pd.DataFrame(X, columns=["a", "b", "$\\frac$", "d"])
    model = wrapper("xgboost", "number").fit(frame, Y["number"])
    figure = tb.refit(model, frame, -Y["number"], device="numpy").report.plot()

    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture := io.StringIO(), format="svg")

    assert ">$\\frac$<" in picture.getvalue()


@pytest.mark.parametrize("kind", ["custom objective", "random forest", "no splits"])
def test_unusual_refits_are_reported_and_drawn(pyplot, kind):
    model, settings = trained("xgboost", "number"), {}
    if kind == "custom objective":
        settings["objective"] = lambda xp, margin, y: (margin - y, 1.0)
    elif kind == "random forest":
        model = trained("xgboost", "number", n_estimators=1, num_parallel_tree=4, subsample=0.6)
    else:
        model = trained("xgboost", "number", gamma=1e9)

    report = tb.refit(model, X, Y["number"], device="numpy", **settings).report

    has_loss = kind == "no splits"
    assert (report.to_dict()["training"] is not None) == ("Mean loss" in str(report)) == has_loss
    assert len(report.plot().axes) == 2 + has_loss


def test_source_is_not_called_better_for_its_rounding():
    model, y = trained("lightgbm", "number"), Y["number"]

    report = tb.refit(model, X, -y, decay_rate=1 - 1e-7, eval_set=[(X, y)], device="numpy").report

    assert report.held_out[0].before < report.held_out[0].after
    assert report.notices == []


@each_library
def test_export_that_predicts_numbers_for_labels_is_noted(library):
    result = tb.refit(trained(library, "two"), X, Y["two"] + 1, device="numpy")

    predicts_labels = set(result.model.predict(X)) == {1, 2}
    assert predicts_labels == (library == "lightgbm")
    assert ("result.classes, [1, 2]" in "".join(result.report.notices)) != predicts_labels


@each_library
def test_constraints_that_a_new_loss_drops_are_noted(library):
    model = trained(library, "number", monotone_constraints=(0, 0, 1, 0))

    def notices(**settings):
        return "".join(tb.refit(model, X, Y["number"], device="numpy", **settings).report.notices)

    assert "constraints no longer hold" in notices(objective="absolute")
    assert notices() == notices(objective="absolute", monotone_constraints=(0, 0, 1, 0)) == ""


def test_sentinel_that_lightgbm_cannot_keep_is_noted():
    result = tb.refit(trained("lightgbm", "two"), X, Y["two"], missing=999, device="numpy")

    assert "999 counts as missing" in result.report.notices[0]


def test_refit_that_loses_to_a_constant_is_noted():
    y, options = Y["number"], {"objective": "regression", "device": "numpy"}

    report = tb.refit(trained("xgboost", "two"), X, y, eval_set=[(X, -y)], **options).report

    assert report.held_out[0].before is None
    assert "lower before the first round" in report.notices[0]
