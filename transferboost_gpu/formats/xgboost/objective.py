"""XGBoost's objective block, and its ``base_score``, which is an output rather than a margin."""

import math
from typing import Any

import numpy as np

from ...arrays import Host
from ...errors import ModelError
from ...objectives import NATIVE_NAMES, OUR_NAMES, Objective, native_name

RAW_MARGINS = "reg:squarederror"
"""The objective that a loss which XGBoost lacks is exported under."""

PARAMETER_PLACES = {
    "poisson": ("poisson_max_delta_step", "poisson_regression_param", "max_delta_step"),
    "tweedie": ("tweedie_variance_power", "tweedie_regression_param", "tweedie_variance_power"),
    "pseudo_huber": ("huber_slope", "pseudo_huber_param", "huber_slope"),
    "quantile": ("quantile_alpha", "quantile_loss_param", "quantile_alpha"),
}
"""By objective: our name for its parameter, XGBoost's block, and XGBoost's name."""

WEIGHS_POSITIVES = {"squared", "binary", "logitraw", "cross_entropy", "gamma", "squared_log"}
SOFTMAX = {"softmax", "softmax_class"}

_LOGIT = {"binary:logistic", "reg:logistic"}
_LOG = {"count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"}
_KNOWN = {
    *NATIVE_NAMES["xgboost"].values(),
    *_LOG,
    *("reg:linear", "reg:expectileerror", "binary:hinge", "rank:pairwise", "rank:ndcg", "rank:map"),
}
_LEAST_PROBABILITY = np.float32(1e-6)


def read_number(text: str) -> float:
    """Return the short decimal behind a float32 setting: 0.3 for "0.300000012"."""
    if not abs(number := float(text)) <= float(np.finfo(np.float32).max):
        raise ValueError(f"a setting is {text}")
    return float(str(np.float32(number)))


def read_numbers(text: str) -> list[float]:
    """Read a setting that is a bare number in some releases and a list in others."""
    return [read_number(item) for item in text.strip("[]() ").split(",") if item.strip()]


def read_objective(block: dict[str, Any]) -> Objective:
    native = block["name"]
    if native not in _KNOWN:
        raise ModelError(
            f"The model's objective, {native!r}, is not one of XGBoost's that this release knows. "
            "If the file is intact, upgrade transferboost-gpu."
        )
    name = OUR_NAMES.get(native, native)
    if name not in PARAMETER_PLACES:
        return Objective(name)
    ours, section, theirs = PARAMETER_PLACES[name]
    if name == "pseudo_huber" and section not in block:  # The slope was fixed before 1.6.
        return Objective(name, {ours: 1.0})
    value, *others = read_numbers(block[section][theirs])
    if others and name == "quantile":
        return Objective("multi_quantile")
    low, high = {"tweedie": (1, 2), "quantile": (0, 1)}.get(name, (0, math.inf))
    if others or not low <= value <= high:
        raise ValueError(f"{theirs} is {block[section][theirs]}")
    return Objective(name, {ours: value})


def write_objective(objective: Objective, n_outputs: int, positive_weight: float) -> dict[str, Any]:
    native = native_name(objective, "xgboost")
    if native is None:
        return {"name": RAW_MARGINS, "reg_loss_param": {"scale_pos_weight": "1"}}
    block: dict[str, Any] = {"name": native}
    if objective.name in WEIGHS_POSITIVES:
        block["reg_loss_param"] = {"scale_pos_weight": f"{positive_weight:.9g}"}
    elif objective.name in SOFTMAX:
        block["softmax_multiclass_param"] = {"num_class": str(n_outputs)}
    elif objective.name in PARAMETER_PLACES:
        ours, section, theirs = PARAMETER_PLACES[objective.name]
        block[section] = {theirs: f"{objective[ours]:.9g}"}
    return block


def margin_of(base_score: Host, native: str, clipped: bool) -> Host:
    """Return the margin that XGBoost starts from, rounded in float32 as XGBoost rounds it."""
    score = base_score.astype(np.float32)
    with np.errstate(all="ignore"):
        if native in _LOGIT:
            if clipped:
                score = np.clip(score, _LEAST_PROBABILITY, np.float32(1) - _LEAST_PROBABILITY)
            score = -np.log(np.float32(1) / score - np.float32(1))
        elif native in _LOG:
            score = np.log(score)
    return score.astype(np.float64)


def base_score_of(margin: Host, native: str) -> Host:
    """Return the nearest float32 score that every release accepts and none clips."""
    if native in _LOGIT:
        margin = 1 / (1 + np.exp(-np.clip(margin, -13, 13)))
    elif native in _LOG:
        margin = np.exp(np.clip(margin, -80, 80))
    with np.errstate(over="ignore"):
        score = margin.astype(np.float32)
    # XGBoost's number parser refuses subnormals.
    return np.where(np.abs(score) < np.finfo(np.float32).tiny, np.float32(0), score)
