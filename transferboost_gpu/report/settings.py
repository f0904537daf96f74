"""Each setting that a refit used, and where it came from."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Host
from ..objectives import PARAMETERS, Objective, native_name
from ..problem import Problem
from ..settings import GIVEN, INHERITED, LOSS_DEFAULT
from ..source import Refit, Schema

NEUTRAL = {
    **dict.fromkeys(["reg_alpha", "max_delta_step", "cat_l2", "path_smooth", "decay_rate"], 0),
    **dict.fromkeys(["class_weight", "monotone_constraints", "missing"]),
    "early_stopping_rounds": None,
    "scale_pos_weight": 1,
    "is_unbalance": False,
    "sigmoid": 1,
}
"""The values at which settings have no effect."""


class Setting(NamedTuple):
    value: Any
    origin: str


def column_name(schema: Schema, feature: int) -> str:
    return schema.names[feature] if schema.names else f"f{feature}"


def note_settings(
    problem: Problem, schema: Schema, intercept: Host, patience: int | None
) -> dict[str, tuple[Any, str]]:
    """Return the settings that a ``Refit`` does not hold, or not with their origin."""
    options, objective, source = problem.options, problem.objective, problem.source
    name = native_name(objective, schema.library) or objective.name
    inherited = INHERITED if objective.name == source.ensemble.objective.name else None
    settings: dict[str, tuple[Any, str]] = {
        "objective": (name, INHERITED if options.objective is None else GIVEN)
    }
    for parameter in PARAMETERS.get(objective.name, ()):
        value = objective[parameter]
        usual = (source.ensemble.objective if inherited else Objective(objective.name))[parameter]
        given = getattr(options, parameter) is not None or value != usual
        settings[parameter] = value, GIVEN if given else inherited or LOSS_DEFAULT
    if objective.sqrt:
        settings["reg_sqrt"] = True, INHERITED
    missing: Any = None if math.isnan(schema.missing) else schema.missing
    if math.isinf(schema.missing):  # JSON has no such number.
        missing = str(missing)
    own_missing = repr(schema.missing) == repr(source.schema.missing)
    margin = intercept.tolist() if len(intercept) > 1 else float(intercept[0])
    return settings | {
        "intercept": (margin, _intercept_origin(problem)),
        "decay_rate": (options.decay_rate, GIVEN if options.decay_rate else "default"),
        "early_stopping_rounds": (patience, GIVEN if patience else "default"),
        "missing": (missing, INHERITED if own_missing else GIVEN),
    }


def _intercept_origin(problem: Problem) -> str:
    options = problem.options
    if "intercept" in problem.training.origin:
        return problem.training.origin["intercept"]
    origin = "the best constant margin" if options.base_score is None else "base_score, as a margin"
    return f"{origin}, blended with the source's" if options.decay_rate else origin


def list_settings(refit: Refit, noted: Mapping[str, tuple[Any, str]]) -> dict[str, Setting]:
    training, schema = refit.training, refit.schema
    assert training.learning_rate is not None
    rates, weights = training.learning_rate, training.class_weight
    signs = enumerate(training.monotone_constraints or ())
    names = ["reg_lambda", "reg_alpha", "max_delta_step", "scale_pos_weight", "is_unbalance"]
    names += [
        name
        for name in ("cat_l2", "path_smooth")
        if schema.library == "lightgbm" or getattr(training, name)
    ]
    values = {
        "learning_rate": rates.tolist() if np.ptp(rates) else float(rates[0]),
        **{name: getattr(training, name) for name in names},
        "class_weight": dict(weights) if isinstance(weights, Mapping) else weights,
        "monotone_constraints": {column_name(schema, f): sign for f, sign in signs if sign} or None,
    }
    settings = {"objective": Setting(*noted["objective"])}
    for name, value in values.items():
        settings[name] = Setting(value, training.origin.get(name, INHERITED))
    if training.monotone_constraints is None and schema.library == "xgboost":
        settings["monotone_constraints"] = Setting(None, "not recorded in the model")
    return settings | {name: Setting(*pair) for name, pair in noted.items()}


def is_neutral(name: str, setting: Setting) -> bool:
    return name in NEUTRAL and setting.value == NEUTRAL[name]
