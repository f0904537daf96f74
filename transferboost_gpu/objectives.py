"""The names and parameters of objectives, ours and both libraries'."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Library: TypeAlias = Literal["xgboost", "lightgbm"]

NATIVE_NAMES: dict[Library, dict[str, str]] = {
    "xgboost": {
        "squared": "reg:squarederror",
        "binary": "binary:logistic",
        "logitraw": "binary:logitraw",
        "cross_entropy": "reg:logistic",
        "softmax": "multi:softprob",
        "softmax_class": "multi:softmax",
        "poisson": "count:poisson",
        "gamma": "reg:gamma",
        "tweedie": "reg:tweedie",
        "pseudo_huber": "reg:pseudohubererror",
        "squared_log": "reg:squaredlogerror",
        "absolute": "reg:absoluteerror",
        "quantile": "reg:quantileerror",
    },
    "lightgbm": {
        "squared": "regression",
        "binary": "binary",
        "cross_entropy": "cross_entropy",
        "softmax": "multiclass",
        "one_vs_all": "multiclassova",
        "poisson": "poisson",
        "gamma": "gamma",
        "tweedie": "tweedie",
        "huber": "huber",
        "fair": "fair",
        "absolute": "regression_l1",
        "quantile": "quantile",
    },
}
"""What each library calls the objectives that we can refit and that it has."""

MULTICLASS = ("softmax", "softmax_class", "one_vs_all")
"""The objectives with an output for each class."""

PARAMETERS: dict[str, dict[str, float]] = {
    "binary": {"sigmoid": 1.0},
    "one_vs_all": {"sigmoid": 1.0},
    "poisson": {"poisson_max_delta_step": 0.7},
    "tweedie": {"tweedie_variance_power": 1.5},
    "huber": {"huber_slope": 0.9},
    "pseudo_huber": {"huber_slope": 1.0},
    "fair": {"fair_c": 1.0},
    "quantile": {"quantile_alpha": 0.9},
}
"""Each objective's own parameters, which are keywords of ``refit``, with their defaults."""

_ALIASES = {
    "squared": "reg:linear regression_l2 l2 mse mean_squared_error rmse l2_root "
    "root_mean_squared_error squared_error",
    "absolute": "l1 mae mean_absolute_error absolute_error",
    "binary": "logistic",
    "cross_entropy": "xentropy",
    "one_vs_all": "multiclass_ova ova ovr",
}

OUR_NAMES: dict[str, str] = {
    alias: name
    for names in NATIVE_NAMES.values()
    for name, native in names.items()
    for alias in (name, native, *_ALIASES.get(name, "").split())
}
"""Our name for each name that ``objective=`` accepts."""


@dataclass(frozen=True)
class Objective:
    """What a model was, or will be, fitted for.

    Attributes
    ----------
    name
        A value of ``OUR_NAMES``; ``"custom"`` for a user's function; or the library's name for an
        objective that we can predict with but not refit, such as ``"rank:ndcg"``.
    parameters
        The entries of ``PARAMETERS[name]``. Those left out have their defaults.
    sqrt
        LightGBM's ``reg_sqrt``: the trees fit the signed square root of the label.
    masks_custom
        The model predicts with this objective, but was evidently trained with a user's function.
    """

    name: str
    parameters: Mapping[str, float] = field(default_factory=dict)
    sqrt: bool = False
    masks_custom: bool = False

    def __getitem__(self, parameter: str) -> float:
        return self.parameters.get(parameter, PARAMETERS[self.name][parameter])


def native_name(objective: Objective, library: Library) -> str | None:
    """Return the library's name for an objective, or None if it must export raw margins."""
    has_sigmoid = "sigmoid" in PARAMETERS.get(objective.name, {})
    if library == "xgboost" and has_sigmoid and objective["sigmoid"] != 1:
        return None
    return NATIVE_NAMES[library].get(objective.name)
