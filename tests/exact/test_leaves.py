"""On random models and awkward rows, every leaf is the one that ``pred_leaf`` gives."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import transferboost_gpu as tb

from . import reference
from .cases import LIBRARIES, assert_matches, expected_refit
from .random_models import CODES, N_FEATURES, random_model

FLOAT32 = np.finfo(np.float32)
EDGES = np.array([0, 1e-45, 1e-40, FLOAT32.tiny, 1e-35, 1, 0.1, FLOAT32.max], np.float32)
EDGES = np.concatenate([EDGES, -EDGES]).astype(np.float64)
SPECIAL = np.array([*EDGES, np.nan, np.nan, np.inf, -np.inf, 5e-324, -5e-324, 1e300, -1e300])
ODD_CODES = [np.nan, -0.0, -0.5, -1, -7, 0.5, 1.99, 2.0**24, 2.0**31, 1e-40, 1e30, np.inf, -np.inf]

# The sizes of the trees, the number of thresholds and of categories, and the features to split.
SHAPES = {
    "stumps": ([1, 2, 2, 1, 3], 4, 3, range(4)),
    "small": ([9, 31, 16, 2, 64] * 3, 30, 12, range(4)),
    "254 thresholds": ([64] * 8, 254, 1, [0]),
    "255 thresholds": ([64] * 8, 255, 1, [0]),
    "256 thresholds": ([64] * 8, 256, 1, [0]),
    "255 to 257 leaves": ([255, 256, 257], 700, 40, range(4)),
    "1,000 thresholds": ([256] * 6, 1000, 1, [0, 1]),
    "70,000 thresholds": ([256] * 280, 70_000, 1, [1]),
    "256 categories": ([20] * 5, 10, 256, [0, CODES]),
    "5,000 categories": ([12] * 5, 10, 5000, [0, CODES]),
    "thousands of leaves": ([3000, 5, 6000], 200, 8, range(4)),
}


def awkward_rows(rng, thresholds, n_categories, n_rows):
    """Return float64 rows on the thresholds, and one float32 or float64 step to either side."""
    X = rng.choice(thresholds, (n_rows, N_FEATURES))
    special = rng.random(X.shape) < 0.25
    X[special] = rng.choice(SPECIAL, special.sum())
    X[:, CODES] = rng.integers(0, n_categories + 2, n_rows)
    X[special[:, CODES], CODES] = rng.choice(ODD_CODES, special[:, CODES].sum())
    way = rng.choice([-np.inf, np.inf], X.shape)
    with np.errstate(all="ignore"):
        narrow = np.nextafter(X.astype(np.float32), way.astype(np.float32))
        return np.choose(rng.integers(0, 4, X.shape), [X, X, np.nextafter(X, way), narrow])


def native_leaves(model, X):
    # A DMatrix refuses infinity, which goes where the largest float32 does, but for a threshold
    # of exactly its negative. There XGBoost's in-place prediction is the oracle.
    if reference.is_xgboost(model):
        X = np.clip(X, -FLOAT32.max, FLOAT32.max)
    return reference.native_leaves(model, X)


@functools.cache
def case(library, shape, seed):
    rng = np.random.default_rng([seed, list(SHAPES).index(shape)])
    tree_sizes, n_thresholds, n_categories, features = SHAPES[shape]
    thresholds = rng.normal(size=n_thresholds) * 10.0 ** rng.integers(-2, 3, n_thresholds)
    edges = [*EDGES, np.inf, 1e-300, -1e-300]
    if library == "xgboost":
        thresholds = thresholds.astype(np.float32).astype(np.float64)
        edges = EDGES[-FLOAT32.max < EDGES]
    if "thresholds" not in shape:
        thresholds[::2] = rng.choice(edges, len(thresholds[::2]))
    model = random_model(library, rng, tree_sizes, thresholds, n_categories, features)
    X = awkward_rows(rng, thresholds, n_categories, 1500)
    with np.errstate(over="ignore"):
        forms = [X, X.astype(np.float32)]
    return model, tb.load(model), [(X, native_leaves(model, X)) for X in forms]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_leaves_are_the_librarys(library, shape, device):
    for seed in range(8 if shape in ("stumps", "small") else 1):
        _, source, forms = case(library, shape, seed)
        for X, leaves in forms:
            assert_array_equal(tb.apply(source, X, device=device), leaves, f"seed {seed}")


@pytest.mark.parametrize("library", LIBRARIES)
def test_largest_case_has_more_thresholds_than_two_bytes_can_number(library):
    _, source, _ = case(library, "70,000 thresholds", 0)

    assert len(np.unique(source.forest.threshold)) > 65_535


def test_infinite_rows_go_where_xgboosts_in_place_prediction_sends_them(device):
    rng = np.random.default_rng(0)
    model = random_model("xgboost", rng, [16] * 8, EDGES, 5)
    X = awkward_rows(rng, EDGES, 5, 1000)

    reference.assert_agree(tb.predict(model, X, device=device), model.inplace_predict(X), 8)


@pytest.mark.parametrize("shape", ["255 to 257 leaves", "5,000 categories", "thousands of leaves"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_large_trees_refit_and_export(library, shape, device):
    model, source, [(X, _), _] = case(library, shape, 0)
    X, y = np.clip(X, -1e38, 1e38), np.random.default_rng(0).normal(size=len(X))
    settings = {"learning_rate": 0.5, "reg_lambda": 2.0, "reg_alpha": 0, "max_delta_step": 0}

    result = tb.refit(source, X[:1000], y[:1000], cat_l2=0, device=device, **settings)

    assert_matches(result, expected_refit(model, "real", X[:1000], y[:1000], rate=0.5), X)
