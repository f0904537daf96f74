"""LightGBM's scikit-learn wrappers: a copy of one, and a fitted one around a new Booster."""

import copy
import functools
import inspect
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import require
from ...objectives import Objective
from ...source import Refit
from .header import MULTICLASS
from .writer import native_parameters

_WRAPPER_NAMES = {"lambda_l1": "reg_alpha", "lambda_l2": "reg_lambda"}
# At these values a parameter is left out, unless the wrapper's class names it.
_DEFAULTS = {
    "num_class": 1,
    "max_delta_step": 0,
    "cat_l2": 10,
    "path_smooth": 0,
    "scale_pos_weight": 1,
    "is_unbalance": False,
    "monotone_constraints": [],
    "reg_sqrt": False,
    "sigmoid": 1,
}


def copy_wrapper(wrapper: Any, booster: Any = None) -> Any:
    """Return a copy that has another Booster, and shares no list, dict or array with this one."""
    twin = copy.copy(wrapper)
    twin._Booster = booster
    twin._evals_result, twin._best_score = {}, defaultdict(OrderedDict)
    twin._best_iteration = 0
    containers = {
        name: value
        for name, value in vars(twin).items()
        if isinstance(value, list | dict | np.ndarray)
    }
    # One call, so that a parameter and its entry in _other_params stay the same object.
    vars(twin).update(copy.deepcopy(containers))
    return twin


def wrap(source: Any, source_objective: Objective, booster: Any, refit: Refit) -> Any:
    """Return a fitted wrapper that has the source's parameters, but for those of the refit."""
    lightgbm = require("lightgbm", "lightgbm")
    ensemble = refit.ensemble
    same_objective = ensemble.objective.name == source_objective.name
    kind = _choose_kind(lightgbm, source, refit, same_objective)
    wrapper = copy_wrapper(source, booster)
    if not isinstance(wrapper, kind):
        fitted, wrapper = vars(wrapper), kind()
        shared = vars(wrapper).keys() | fitted["_other_params"].keys() | {"fitted_"}
        vars(wrapper).update({name: fitted[name] for name in shared & fitted.keys()})

    _set_parameters(lightgbm, wrapper, refit, same_objective)
    wrapper._class_weight, wrapper._class_map = None, None
    wrapper._classes, wrapper._n_classes = None, -1
    if isinstance(wrapper, lightgbm.LGBMClassifier):
        codes = np.arange(max(ensemble.layout.n_outputs, 2))
        _set_classes(wrapper, codes if ensemble.classes is None else ensemble.classes)
    return wrapper


def _set_parameters(lightgbm: Any, wrapper: Any, refit: Refit, same_objective: bool) -> None:
    """Set the refit's parameters, and remove the aliases that would override them."""
    kind: type = type(wrapper)
    aliases = lightgbm.basic._ConfigAliases.get
    parameters, arguments = native_parameters(refit), _arguments(kind)
    named = (getattr(wrapper, alias, None) for alias in aliases("objective"))
    chooses_objective = all(objective is None for objective in named)
    if parameters["objective"] == "custom":
        parameters |= {"objective": "regression", "num_class": 1}
    if isinstance(wrapper, lightgbm.LGBMClassifier) and parameters["num_class"] > 2:
        # The classifier passes its own number, also when it is fitted again on other classes.
        parameters["num_class"] = 1
    parameters["num_iterations"] = wrapper._Booster.current_iteration()
    stale = () if same_objective else ("metric", "eval_at", "auc_mu_weights")
    for name in (*parameters, *stale):
        for alias in aliases(name) & wrapper._other_params.keys():
            del wrapper._other_params[alias]
            if alias not in arguments:
                vars(wrapper).pop(alias, None)
    parameters["n_estimators"] = parameters.pop("num_iterations")
    for name, value in parameters.items():
        if value != _DEFAULTS.get(name) or name in arguments:
            wrapper.set_params(**{_WRAPPER_NAMES.get(name, name): value})
    if same_objective and chooses_objective:
        # Left open, so that a clone can still be fitted on another number of classes.
        wrapper.objective = wrapper._other_params["objective"] = None
    weights = refit.training.class_weight
    wrapper.set_params(class_weight=dict(weights) if isinstance(weights, Mapping) else weights)


@functools.cache
def _arguments(kind: type) -> frozenset[str]:
    """Return the parameters that a class or one of its bases names, and so must keep."""
    lineage = (base for base in kind.__mro__ if "__init__" in vars(base) and base is not object)
    return frozenset(name for base in lineage for name in inspect.signature(base).parameters)


def _choose_kind(lightgbm: Any, source: Any, refit: Refit, same_objective: bool) -> Any:
    name = refit.ensemble.objective.name
    is_classifier = isinstance(source, lightgbm.LGBMClassifier)
    if same_objective and not is_classifier and not isinstance(source, lightgbm.LGBMRanker):
        return type(source)
    has_labels = is_classifier and refit.ensemble.classes is not None
    if name in ("binary", *MULTICLASS) or (name == "cross_entropy" and has_labels):
        return lightgbm.LGBMClassifier
    return lightgbm.LGBMRegressor


def _set_classes(wrapper: Any, classes: Any) -> None:
    wrapper._le = require("sklearn.preprocessing", "sklearn").LabelEncoder()
    wrapper._le.classes_ = wrapper._classes = np.array(classes)
    wrapper._n_classes = len(classes)
    wrapper._class_map = {label: code for code, label in enumerate(wrapper._classes)}
