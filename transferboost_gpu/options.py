"""The keywords that decide a refit's leaves, and their checks."""

import dataclasses
import difflib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .objectives import OUR_NAMES


@dataclass(frozen=True, eq=False)
class Options:
    """What the user asked for. None leaves the choice to the source; ``refit`` describes each."""

    objective: str | Callable[..., Any] | None = None
    learning_rate: Any = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    max_delta_step: float | None = None
    cat_l2: float | None = None
    path_smooth: float | None = None
    monotone_constraints: Any = None
    scale_pos_weight: float | None = None
    is_unbalance: bool | None = None
    class_weight: str | Mapping[Any, float] | None = None
    base_score: Any = None
    decay_rate: float = 0.0
    sigmoid: float | None = None
    poisson_max_delta_step: float | None = None
    tweedie_variance_power: float | None = None
    huber_slope: float | None = None
    fair_c: float | None = None
    quantile_alpha: float | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in keywords.keys() - known:
            close = difflib.get_close_matches(name, [*known, *_OTHER_KEYWORDS], 1)
            meant = _LIBRARY_KEYWORDS.get(name) or next(iter(close), None)
            hint = f"Did you mean {meant}?" if meant else f"The settings are {', '.join(known)}."
            raise TypeError(f"There is no keyword {name!r} here. {hint}")
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def __post_init__(self) -> None:
        for name, (wanted, holds) in _RANGES.items():
            value = getattr(self, name)
            if value is None:
                continue
            if not isinstance(value, Real):
                raise TypeError(f"{name} is {value!r}. Pass a number that is {wanted}.")
            if not (math.isfinite(value) and holds(value)):
                raise ValueError(f"{name} is {value!r}. Pass a finite number that is {wanted}.")
            object.__setattr__(self, name, float(value))
        named = isinstance(self.objective, str) and self.objective in OUR_NAMES
        if not (named or self.objective is None or callable(self.objective)):
            raise ValueError(f"objective={self.objective!r} cannot be refitted. {OBJECTIVE_HINT}")
        if self.is_unbalance not in (None, True, False):
            raise TypeError(f"is_unbalance is {self.is_unbalance!r}. Pass True or False.")
        if callable(self.objective):
            _check_signature(self.objective)
        if self.class_weight is not None:
            object.__setattr__(self, "class_weight", _checked_class_weight(self.class_weight))


def _check_signature(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind("xp", "margin", "y")
    except TypeError:
        raise TypeError(
            "objective cannot be called as objective(xp, margin, y), where xp is the array module. "
            "Unlike the libraries' own objectives, it takes these three and returns (g, h)."
        ) from None


def _checked_class_weight(weights: Any) -> str | dict[Any, float]:
    if isinstance(weights, str) and weights == "balanced":
        return weights
    if not (isinstance(weights, Mapping) and all(isinstance(w, Real) for w in weights.values())):
        raise TypeError(f"class_weight is {weights!r}. Pass 'balanced' or a weight by label.")
    return {label: float(weight) for label, weight in weights.items()}


OBJECTIVE_HINT = (
    "Pass objective= a function (xp, margin, y) -> (g, h), or either library's name for one of: "
    f"{', '.join(dict.fromkeys(OUR_NAMES.values()))}."
)

_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(
        ["reg_lambda", "reg_alpha", "max_delta_step", "cat_l2", "path_smooth"],
        ("0 or more", lambda value: value >= 0),
    ),
    **dict.fromkeys(
        ["scale_pos_weight", "sigmoid", "huber_slope", "fair_c"],
        ("above 0", lambda value: value > 0),
    ),
    "poisson_max_delta_step": ("above 0 and at most 100", lambda value: 0 < value <= 100),
    "decay_rate": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "tweedie_variance_power": ("at least 1 and below 2", lambda value: 1 <= value < 2),
    "quantile_alpha": ("between 0 and 1", lambda value: 0 < value < 1),
}

_OTHER_KEYWORDS = [
    *("sample_weight", "base_margin", "eval_set", "early_stopping_rounds", "missing"),
    *("categories", "device", "n_jobs", "memory_limit", "progress"),
]

_LIBRARY_KEYWORDS = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "lambda_l2": "reg_lambda",
    "lambda_l1": "reg_alpha",
    "alpha": "reg_alpha, quantile_alpha or huber_slope",
    "weight": "sample_weight",
    "init_score": "base_margin",
    "nthread": "n_jobs",
    "num_threads": "n_jobs",
}
