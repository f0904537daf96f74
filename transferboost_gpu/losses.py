"""Each loss, written once over an array namespace ``xp``.

NumPy runs these formulas as they stand; the compiled backends trace them. Gradients and hessians
are those that the source's library trains with, which are not always the true derivatives.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from .arrays import Array, Host
from .objectives import Library, Objective

Gradient: TypeAlias = Callable[[Any, Array, Array], tuple[Array, Array]]

_TINY = 1e-300


@dataclass(frozen=True)
class Loss:
    """A loss of one row's margin and label.

    Attributes
    ----------
    family
        Objectives of one family differ only in what they predict.
    gradient, value
        ``gradient(xp, margin, y)`` gives ``(g, h)``, and ``value`` the loss, zero at a perfect fit.
        The softmax family's are given the class's probability in place of the margin.
    labels
        Any numbers; probabilities or two classes; or several classes.
    lowest, lowest_allowed
        The bound below the labels, and whether a label may equal it.
    link
        The margin that predicts a given mean.
    starts_at_mean
        The best constant margin is the link of the mean label.
    quantile
        If set, leaves are this quantile of their residuals and not Newton steps.
    max_delta_step
        The clip on steps that comes with the loss.
    """

    family: str
    gradient: Gradient
    value: Callable[[Any, Array, Array], Array] | None
    labels: Literal["numbers", "probabilities", "classes"] = "numbers"
    lowest: float = -math.inf
    lowest_allowed: bool = True
    link: Callable[[Host], Host] = np.asarray
    starts_at_mean: bool = True
    quantile: float | None = None
    max_delta_step: float = 0.0

    def weighted(self, negative: float, positive: float) -> "Loss":
        """Return the loss with one factor on labels that equal 1, and another on the rest."""
        if negative == positive == 1:
            return self

        def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
            g, h = self.gradient(xp, margin, y)
            factor = xp.where(y == 1, positive, negative)
            return g * factor, h * factor

        def value(xp: Any, margin: Array, y: Array) -> Array:
            assert self.value is not None
            return self.value(xp, margin, y) * xp.where(y == 1, positive, negative)

        return replace(self, gradient=gradient, value=value)


def custom_loss(function: Gradient) -> Loss:
    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        pair = function(xp, margin, y)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("objective(xp, margin, y) must return the pair (gradient, hessian)")
        if any(getattr(term, "shape", ()) not in ((), getattr(y, "shape", ())) for term in pair):
            raise TypeError("objective(xp, margin, y) must return one gradient and hessian per row")
        # A negative hessian would step uphill. As NaN, it stops the refit with an error.
        return pair[0], xp.where(pair[1] < 0, xp.nan, pair[1])

    return Loss("custom", gradient, None, starts_at_mean=False)


def builtin_loss(objective: Objective, library: Library, n_outputs: int) -> Loss:
    return _BUILDERS[objective.name](objective, library, n_outputs)


def _squared(*_: Any) -> Loss:
    return Loss("squared", lambda xp, m, y: (m - y, 1.0), lambda xp, m, y: (m - y) ** 2)


def _logistic(objective: Objective, library: Library, _: int) -> Loss:
    slope = objective.parameters.get("sigmoid", 1.0)
    least_hessian = 1e-16 if library == "xgboost" else 0.0

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        p = 1 / (1 + xp.exp(-slope * margin))
        return slope * (p - y), xp.maximum(slope**2 * p * (1 - p), least_hessian)

    def value(xp: Any, margin: Array, y: Array) -> Array:
        odds = slope * margin
        return xp.maximum(odds, 0.0) - y * odds + xp.log1p(xp.exp(-xp.abs(odds)))

    loss = Loss(
        "logistic", gradient, value, "probabilities", link=lambda p: np.log(p / (1 - p)) / slope
    )
    if objective.name == "one_vs_all":
        return replace(loss, family="one_vs_all", labels="classes")
    return loss


def _softmax(_: Objective, library: Library, n_classes: int) -> Loss:
    xgboost = library == "xgboost"
    factor = 2.0 if xgboost else n_classes / max(n_classes - 1, 1)
    least_hessian = 1e-16 if xgboost else 0.0
    return Loss(
        "softmax",
        lambda xp, p, y: (p - y, xp.maximum(factor * p * (1 - p), least_hessian)),
        lambda xp, p, y: -y * xp.log(xp.maximum(p, _TINY)),
        "classes",
        link=np.log,
    )


def _poisson_deviance(xp: Any, margin: Array, y: Array) -> Array:
    return xp.exp(margin) - y + y * (xp.log(xp.maximum(y, _TINY)) - margin)


def _poisson(objective: Objective, library: Library, _: int) -> Loss:
    damping = objective["poisson_max_delta_step"]

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        mean = xp.exp(margin)
        return mean - y, mean * math.exp(damping)

    clip = damping if library == "xgboost" else 0.0
    return Loss(
        "poisson", gradient, _poisson_deviance, lowest=0.0, link=np.log, max_delta_step=clip
    )


def _gamma(*_: Any) -> Loss:
    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        ratio = y * xp.exp(-margin)
        return 1 - ratio, ratio

    def value(xp: Any, margin: Array, y: Array) -> Array:
        return y * xp.exp(-margin) + margin - xp.log(y) - 1

    return Loss("gamma", gradient, value, lowest=0.0, lowest_allowed=False, link=np.log)


def _tweedie(objective: Objective, *_: Any) -> Loss:
    one, two = 1 - objective["tweedie_variance_power"], 2 - objective["tweedie_variance_power"]

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        a, b = y * xp.exp(one * margin), xp.exp(two * margin)
        return b - a, two * b - one * a

    def value(xp: Any, margin: Array, y: Array) -> Array:
        perfect = xp.exp(two * xp.log(xp.maximum(y, _TINY))) / (one * two)
        return perfect - y * xp.exp(one * margin) / one + xp.exp(two * margin) / two

    return Loss("tweedie", gradient, value if one else _poisson_deviance, lowest=0.0, link=np.log)


def _huber(objective: Objective, *_: Any) -> Loss:
    slope = objective["huber_slope"]

    def value(xp: Any, margin: Array, y: Array) -> Array:
        inner = xp.clip(margin - y, -slope, slope)
        return inner * (margin - y - inner / 2)

    return Loss(
        "huber", lambda xp, m, y: (xp.clip(m - y, -slope, slope), 1.0), value, starts_at_mean=False
    )


def _pseudo_huber(objective: Objective, *_: Any) -> Loss:
    slope = objective["huber_slope"]

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        residual = margin - y
        shrink = 1 / xp.sqrt(1 + (residual / slope) ** 2)
        return residual * shrink, shrink * shrink * shrink

    def value(xp: Any, margin: Array, y: Array) -> Array:
        square = (margin - y) ** 2
        return square / (xp.sqrt(1 + square / slope**2) + 1)

    return Loss("pseudo_huber", gradient, value, starts_at_mean=False)


def _fair(objective: Objective, *_: Any) -> Loss:
    c = objective["fair_c"]

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        residual = margin - y
        shrink = c / (xp.abs(residual) + c)
        return residual * shrink, shrink * shrink

    def value(xp: Any, margin: Array, y: Array) -> Array:
        size = xp.abs(margin - y) / c
        return c * c * (size - xp.log1p(size))

    return Loss("fair", gradient, value, starts_at_mean=False)


def _squared_log(*_: Any) -> Loss:
    def gap(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        margin = xp.maximum(margin, -1 + 1e-6)
        return xp.log1p(margin) - xp.log1p(y), 1 + margin

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        difference, scale = gap(xp, margin, y)
        return difference / scale, xp.maximum((1 - difference) / scale**2, 1e-6)

    return Loss(
        "squared_log",
        gradient,
        lambda xp, m, y: gap(xp, m, y)[0] ** 2,
        lowest=-1.0,
        lowest_allowed=False,
        starts_at_mean=False,
    )


def _quantile(objective: Objective, *_: Any) -> Loss:
    absolute = objective.name == "absolute"
    alpha, scale = (0.5, 2.0) if absolute else (objective["quantile_alpha"], 1.0)

    def gradient(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        return scale * xp.where(margin >= y, 1 - alpha, -alpha), 1.0

    def value(xp: Any, margin: Array, y: Array) -> Array:
        return (margin - y) * gradient(xp, margin, y)[0]

    return Loss(objective.name, gradient, value, starts_at_mean=False, quantile=alpha)


_BUILDERS: dict[str, Callable[[Objective, Library, int], Loss]] = {
    "squared": _squared,
    **dict.fromkeys(["binary", "logitraw", "cross_entropy", "one_vs_all"], _logistic),
    **dict.fromkeys(["softmax", "softmax_class"], _softmax),
    "poisson": _poisson,
    "gamma": _gamma,
    "tweedie": _tweedie,
    "huber": _huber,
    "pseudo_huber": _pseudo_huber,
    "fair": _fair,
    "squared_log": _squared_log,
    **dict.fromkeys(["absolute", "quantile"], _quantile),
}
