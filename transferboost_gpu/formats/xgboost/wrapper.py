"""XGBoost's scikit-learn wrappers: remembered without their Booster, and made again."""

import copy
from typing import Any

import numpy as np

from ...errors import require
from ...objectives import Objective, native_name
from ...source import Refit
from .booster import constraint_text
from .objective import PARAMETER_PLACES, RAW_MARGINS, SOFTMAX, WEIGHS_POSITIVES

_CLASSIFYING = {"binary", "logitraw", *SOFTMAX}
_CHANGEABLE = list | dict | set | np.ndarray | np.random.RandomState | np.random.Generator
_REPLACED_KEYWORDS = {
    *("eta", "lambda", "alpha", "num_class", "num_target"),
    *(theirs for _, _, theirs in PARAMETER_PLACES.values()),
}
_OBJECTIVE_KEYWORDS = ("lambdarank_", "ndcg_", "aft_", "expectile_")


def copy_wrapper(wrapper: Any, booster: Any = None) -> Any:
    """Return a wrapper with the same settings around another Booster, or around none."""
    twin = copy.copy(wrapper)
    vars(twin).pop("_Booster", None)
    for name, value in vars(twin).items():
        if isinstance(value, _CHANGEABLE):
            # Callbacks may hold files or locks, so containers are copied one level deep.
            shallow = isinstance(value, list | dict | set)
            vars(twin)[name] = copy.copy(value) if shallow else copy.deepcopy(value)
    if booster is not None:
        twin._Booster = booster
    return twin


def is_classifier(wrapper: Any) -> bool:
    return isinstance(wrapper, require("xgboost", "xgboost").XGBClassifier)


def build_wrapper(template: Any, old: Objective, booster: Any, refit: Refit) -> Any:
    """Return a wrapper whose settings match ``booster``, as ``set_params`` pushes them into it."""
    xgboost = require("xgboost", "xgboost")
    ensemble, training = refit.ensemble, refit.training
    objective, layout = ensemble.objective, ensemble.layout
    assert training.learning_rate is not None
    native = native_name(objective, "xgboost")
    same_loss = objective.name == old.name
    classifies = native is not None and (
        is_classifier(template) if same_loss else objective.name in _CLASSIFYING
    )
    is_forest = isinstance(template, xgboost.XGBRFClassifier | xgboost.XGBRFRegressor)

    wrapper = copy_wrapper(template)
    if classifies != is_classifier(template) or isinstance(template, xgboost.XGBRanker):
        kind = ("XGBRF" if is_forest else "XGB") + ("Classifier" if classifies else "Regressor")
        settings, wrapper = vars(wrapper), getattr(xgboost, kind)()
        shared = settings.keys() & {*vars(wrapper), "kwargs"}
        vars(wrapper).update({name: settings[name] for name in shared})
    for stale in ("evals_result_", "n_classes_"):
        vars(wrapper).pop(stale, None)

    dropped = () if same_loss else ("eval_metric", *_OBJECTIVE_KEYWORDS)
    keywords = {
        name: value
        for name, value in (getattr(wrapper, "kwargs", None) or {}).items()
        if name not in _REPLACED_KEYWORDS and not name.startswith(dropped)
    }
    weighs = native is not None and objective.name in WEIGHS_POSITIVES
    settings = {
        "objective": native or RAW_MARGINS,
        "base_score": None,
        "learning_rate": float(training.learning_rate[-1]),
        "reg_lambda": training.reg_lambda,
        "reg_alpha": training.reg_alpha,
        "max_delta_step": training.max_delta_step or None,
        "scale_pos_weight": training.scale_pos_weight if weighs else None,
        "monotone_constraints": constraint_text(training),
        "missing": refit.schema.missing,
        "n_estimators": int(layout.n_parallel[-1]) if is_forest else layout.n_rounds,
        "_Booster": booster,
    }
    if not same_loss:
        settings["eval_metric"] = None
    if objective.name in PARAMETER_PLACES:
        ours, _, theirs = PARAMETER_PLACES[objective.name]
        (settings if theirs in settings else keywords)[theirs] = objective[ours]
    # A classifier counts its classes in ``fit``, but only from three up.
    if objective.name in SOFTMAX and (layout.n_outputs == 2 or not classifies):
        keywords["num_class"] = layout.n_outputs
    if classifies:
        settings["n_classes_"] = layout.n_outputs if objective.name in SOFTMAX else 2
    vars(wrapper).update(settings, kwargs=keywords)
    return wrapper
