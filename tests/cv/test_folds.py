"""How cv and groups become folds."""

import numpy as np
import pytest

import transferboost_gpu as tb
from transferboost_gpu.cv.folds import make_folds, thin_held_out
from transferboost_gpu.labels import Sample

from .models import CPU, rows, source, squared_error

X, SIGNAL, NOISE = rows(120, seed=1)
Y = SIGNAL + NOISE
HALVES = [(np.arange(60), np.arange(60, 120)), (np.arange(60, 120), np.arange(60))]


def folds_of(cv, y, groups=None):
    return make_folds(cv, Sample(y[None]), True, groups, np.random.default_rng(0))


def test_a_count_holds_out_each_row_once_and_shares_each_class():
    y = np.repeat([0, 1, 2], [88, 8, 4])
    folds = folds_of(4, y)

    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(100))
    for fitted, held_out in folds:
        assert sorted([*fitted, *held_out]) == list(range(100))
        assert np.bincount(y[held_out]).tolist() == [22, 2, 1]


def test_groups_stay_whole_and_those_of_a_rare_class_are_spread():
    groups = np.repeat(list("abcdefghijkl"), np.arange(1, 13))
    y = np.isin(groups, ["a", "d", "g"]).astype(int)

    for fitted, held_out in folds_of(3, y, groups):
        assert not set(groups[fitted]) & set(groups[held_out])
        assert len(set(groups[held_out]) & {"a", "d", "g"}) == 1


def test_many_rows_get_fewer_folds_and_only_some_are_scored():
    assert len(folds_of(None, np.zeros(9_999))) == 5
    folds = folds_of(None, np.zeros(30_000))

    thinned = thin_held_out(folds, 900, np.random.default_rng(0))

    assert [tuple(map(len, fold)) for fold in thinned] == [(20_000, 300)] * 3
    assert all(np.isin(a.held_out, b.held_out).all() for a, b in zip(thinned, folds, strict=True))


def test_groups_stop_repeated_rows_from_rewarding_overfitting():
    groups = np.arange(60).repeat(8)
    X_test, _, noise = rows(2000, seed=2)

    def loss(**keywords):
        result = tb.refit_cv(source("lightgbm"), X[groups], NOISE[groups], **keywords, **CPU)
        return squared_error(result.predict(X_test), noise)

    assert loss(groups=groups) < 0.85 * loss()


def test_a_splitter_its_splits_and_masks_give_the_same_model():
    splitters = pytest.importorskip("sklearn.model_selection")
    groups, splitter = np.arange(120) // 7, splitters.GroupKFold(3)
    splits = list(splitter.split(X, Y, groups))
    masks = [[np.isin(np.arange(120), part) for part in split] for split in splits]

    first, *others = (
        tb.refit_cv(source("xgboost"), X, Y, **keywords, **CPU).predict(X)
        for keywords in ({"cv": splitter, "groups": groups}, {"cv": iter(splits)}, {"cv": masks})
    )

    assert all((other == first).all() for other in others)


def test_repeating_the_splits_adds_no_evidence():
    once, thrice = (
        tb.refit_cv(source("xgboost"), X, Y, cv=HALVES * times, **CPU).predict(X)
        for times in (1, 3)
    )

    np.testing.assert_allclose(thrice, once, atol=1e-9)


def test_the_reported_loss_of_a_candidate_is_that_of_refits_on_the_splits():
    model, y = source("lightgbm"), X[:, 0] ** 2 + NOISE / 10
    settings = {"learning_rate": 0.3, "reg_lambda": 1, **CPU}
    chosen = tb.refit_cv(model, X, y, cv=HALVES, **settings).report.selection["chosen"]

    [entry] = [entry for entry in chosen if (entry["start"], entry["rounds"]) == ("constant", 20)]
    losses = [
        squared_error(tb.refit(model, X[a], y[a], **settings).predict(X[b]), y[b])
        for a, b in HALVES
    ]
    assert entry["loss"] == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"cv": 1}, ValueError, "at least 2 folds"),
        ({"cv": 0.2}, TypeError, "number of folds"),
        ({"cv": "5"}, TypeError, "number of folds"),
        ({"cv": []}, ValueError, "holds out no rows"),
        ({"cv": [1, 2]}, TypeError, "not a pair"),
        ({"cv": [([0, 1], [1, 2])]}, ValueError, "also trains on"),
        ({"cv": [([], [1, 2])]}, ValueError, "no training rows"),
        ({"cv": [([0], [120])]}, ValueError, "from 0 to 119"),
        ({"cv": [([0], [-1])]}, ValueError, "from 0 to 119"),
        ({"cv": [([0.5], [1])]}, ValueError, "from 0 to 119"),
        ({"cv": HALVES, "groups": np.arange(120)}, ValueError, "groups has no effect"),
        ({"groups": np.arange(7)}, ValueError, "one group for each row"),
        ({"groups": np.zeros(120)}, ValueError, "at least two groups"),
        ({"groups": np.where(Y > 0, np.nan, 1)}, ValueError, "missing"),
        ({"sample_weight": np.arange(120) == 0}, ValueError, "at least two rows"),
        ({"random_state": -1}, ValueError, "random_state"),
        ({"random_state": "seed"}, TypeError, "random_state"),
    ],
)
def test_bad_folds_are_refused_with_the_remedy(keywords, error, words):
    with pytest.raises(error, match=words):
        tb.refit_cv(source("lightgbm"), X, Y, **keywords, **CPU)
