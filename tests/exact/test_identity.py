"""A refit on the training rows, from the source's intercept, returns the source model."""

import functools

import lightgbm as lgb
import numpy as np
import pytest

import transferboost_gpu as tb

from .cases import CATEGORY, N_ROUNDS, OLD, X_NEW, X_OLD, train
from .reference import assert_agree, native_margin

SIGNS = [1, 0, -1, 0]
SOFTMAX = {"objective": "multi:softprob", "num_class": 3}

XGBOOST = {
    "squared": ("real", {}),
    "logistic": ("binary", {"objective": "binary:logistic"}),
    "logitraw": ("binary", {"objective": "binary:logitraw"}),
    "soft labels": ("soft", {"objective": "reg:logistic"}),
    "softmax": ("classes", SOFTMAX),
    "softmax classes": ("classes", SOFTMAX | {"objective": "multi:softmax"}),
    "poisson": ("count", {"objective": "count:poisson"}),
    "poisson step": ("count", {"objective": "count:poisson", "max_delta_step": 0.2}),
    "gamma": ("positive", {"objective": "reg:gamma"}),
    "tweedie": ("count", {"objective": "reg:tweedie", "tweedie_variance_power": 1.3}),
    "pseudo-huber": ("real", {"objective": "reg:pseudohubererror", "huber_slope": 3}),
    "squared log": ("positive", {"objective": "reg:squaredlogerror"}),
    "alpha": ("real", {"alpha": 8}),
    "clip": ("real", {"max_delta_step": 0.6}),
    "monotone": ("real", {"monotone_constraints": tuple(SIGNS), "max_depth": 5}),
    "positives": ("binary", {"objective": "binary:logistic", "scale_pos_weight": 3}),
    "squared positives": ("count", {"scale_pos_weight": 3}),
    "gamma positives": ("count plus one", {"objective": "reg:gamma", "scale_pos_weight": 3}),
    "parallel trees": ("real", {"num_parallel_tree": 3, "colsample_bynode": 0.6}),
    "parallel softmax": ("classes", SOFTMAX | {"num_parallel_tree": 2, "colsample_bytree": 0.6}),
    "two targets": ("two reals", {}),
    "two labels": ("two binary", {"objective": "binary:logistic"}),
    "categories": ("real", {"codes": [CATEGORY], "max_cat_to_onehot": 1}),
    "pruned": ("real", {"tree_method": "exact", "gamma": 10, "max_depth": 6}),
    "one leaf": ("real", {"gamma": 1e9}),
}
LIGHTGBM = {
    "squared": ("real", {}),
    "square root": ("real", {"reg_sqrt": True}),
    "logistic": ("binary", {"objective": "binary"}),
    "sigmoid": ("binary", {"objective": "binary", "sigmoid": 0.6}),
    "soft labels": ("soft", {"objective": "cross_entropy"}),
    "softmax": ("classes", {"objective": "multiclass", "num_class": 3}),
    "one-vs-all": ("classes", {"objective": "multiclassova", "num_class": 3, "sigmoid": 1.5}),
    "poisson": ("count", {"objective": "poisson", "poisson_max_delta_step": 0.3}),
    "gamma": ("positive", {"objective": "gamma"}),
    "tweedie": ("count", {"objective": "tweedie", "tweedie_variance_power": 1.3}),
    "huber": ("real", {"objective": "huber", "alpha": 0.7}),
    "fair": ("real", {"objective": "fair", "fair_c": 3}),
    "alpha": ("real", {"lambda_l1": 8}),
    "clip": ("real", {"max_delta_step": 0.6}),
    "monotone": ("real", {"monotone_constraints": SIGNS, "num_leaves": 20}),
    "positives": ("binary", {"objective": "binary", "scale_pos_weight": 3}),
    "one-vs-all positives": (
        "classes",
        {"objective": "multiclassova", "num_class": 3, "scale_pos_weight": 3},
    ),
    "unbalance": ("binary", {"objective": "binary", "is_unbalance": True}),
    "cat_l2": ("real", {"codes": [CATEGORY], "cat_l2": 25}),
    "one-hot": ("real", {"codes": [CATEGORY], "max_cat_to_onehot": 20}),
    "path_smooth": ("real", {"path_smooth": 15}),
    "everything": (
        "real",
        {"codes": [CATEGORY], "path_smooth": 5, "monotone_constraints": SIGNS}
        | {"lambda_l1": 1, "max_delta_step": 1.5},
    ),
}
LABELS = OLD | {"count plus one": OLD["count"] + 1}


@functools.cache
def case(library, name, weighted):
    kind, params = {"xgboost": XGBOOST, "lightgbm": LIGHTGBM}[library][name]
    y, weight = LABELS[kind], OLD["weight"] if weighted else None
    if library == "xgboost":
        params = params | {"base_score": 0.4}
    return train(library, X_OLD, y, weight=weight, **params), y, weight


@pytest.mark.parametrize("name", XGBOOST)
def test_xgboost_model_comes_back(name, device):
    model, y, weight = case("xgboost", name, True)
    base_score = np.exp(0.4) if "softmax" in name else 0.4

    result = tb.refit(model, X_OLD, y, sample_weight=weight, base_score=base_score, device=device)

    expected = native_margin(model, X_NEW)
    assert_agree(result.predict(X_NEW, raw=True), expected, 3 * N_ROUNDS)
    assert_agree(native_margin(result.model, X_NEW), expected, 3 * N_ROUNDS)


@pytest.mark.parametrize("name", LIGHTGBM)
def test_lightgbm_model_comes_back(name, device):
    # LightGBM estimates the row counts for path_smooth from hessians, exactly only if those are 1.
    model, y, weight = case("lightgbm", name, "path_smooth" not in LIGHTGBM[name][1])
    # It starts these at the plain mean, which is not the constant that minimises their loss.
    at_mean = name in ("huber", "fair", "positives", "one-vs-all positives", "unbalance")
    targets = np.eye(3)[y.astype(int)] if "one-vs-all" in name else y
    base_score = np.average(targets, axis=0, weights=weight) if at_mean else None

    result = tb.refit(model, X_OLD, y, sample_weight=weight, base_score=base_score, device=device)

    assert_agree(result.predict(X_NEW, raw=True), native_margin(model, X_NEW))
    assert_agree(result.predict(X_NEW), model.predict(X_NEW))
    assert_agree(result.model.predict(X_NEW), model.predict(X_NEW))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_model_trained_from_a_base_margin_comes_back(library, device):
    start = OLD["soft"] * 2
    params = {"base_score": 0} if library == "xgboost" else {}
    model = train(library, X_OLD, OLD["real"], margin=start, **params)

    result = tb.refit(model, X_OLD, OLD["real"], base_margin=start, device=device)

    assert_agree(native_margin(result.model, X_NEW), native_margin(model, X_NEW), N_ROUNDS)


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 4.0, "high": 0.5}], ids=str)
def test_classifier_with_class_weights_comes_back(class_weight, device):
    y = np.array(["low", "middle", "high"])[OLD["classes"].astype(int)]
    model = lgb.LGBMClassifier(n_estimators=4, num_leaves=8, reg_lambda=2, verbose=-1, n_jobs=1)
    model.set_params(class_weight=class_weight).fit(X_OLD, y, sample_weight=OLD["weight"])

    result = tb.refit(model, X_OLD, y, sample_weight=OLD["weight"], device=device)

    assert_agree(result.predict(X_NEW, raw=True), native_margin(model, X_NEW))


def test_xgboost_model_with_its_own_intercept_comes_back_by_default(device):
    model = train("xgboost", X_OLD, OLD["real"], weight=OLD["weight"])

    result = tb.refit(model, X_OLD, OLD["real"], sample_weight=OLD["weight"], device=device)

    assert_agree(native_margin(result.model, X_NEW), native_margin(model, X_NEW), N_ROUNDS)
