"""The two classes of the transferboost package, with its arguments and its numbers."""

import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .api import load, prepare, refit
from .arrays import Array, Host
from .classifying import class_probabilities, is_last_class, sorted_classes
from .errors import require
from .formats import library_of
from .formats.pipeline import PipelineSource
from .inputs import to_host
from .labels import Labels
from .losses import Gradient
from .objectives import Library
from .pickling import VERSION, check_version
from .result import RefitResult
from .settings import family_of
from .source import Ensemble, Source
from .tracing import UntraceableError, trace
from .warning import warn

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

__all__ = ["LGBMTransferLearner", "XGBTransferLearner"]

# Models whose library shows only once they are read.
_UNREAD = (str, os.PathLike, bytes, bytearray, Source, RefitResult, Pipeline)
# transferboost's leaves know a learning rate and an L2 penalty, and none of these.
_PLAIN_LEAVES: dict[str, Any] = {
    **dict.fromkeys(["reg_alpha", "max_delta_step", "cat_l2", "path_smooth"], 0.0),
    "scale_pos_weight": 1.0,
    "is_unbalance": False,
    "class_weight": {},
    "monotone_constraints": (),
}
# Under one of these names, a setting overrides the wrapper's parameter.
_ALIASES = {
    "learning_rate": {"eta", "shrinkage_rate"},
    "reg_lambda": {"lambda", "lambda_l2", "l2_regularization"},
}


class _TransferLearner:
    _library: ClassVar[Library]

    def __init__(
        self,
        model: Any,
        base_score: float | None = None,
        f_obj: str | Callable[[Any, Any], Any] | None = None,
        verbosity: int = 0,
        *,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        if not isinstance(model, _UNREAD):
            self._check_library(library_of(model), f"a {type(model).__name__}")
        if hasattr(model, "fit"):
            check_is_fitted(model)
        if base_score is not None and not (isinstance(base_score, Real) and 0 < base_score < 1):
            raise ValueError(f"base_score is {base_score!r}. Pass a probability between 0 and 1.")
        if not (callable(f_obj) or f_obj in (None, "logloss")):
            raise ValueError(
                f"f_obj is {f_obj!r}. Pass 'logloss', or a function (probability, y) that returns "
                "the negative gradient and the hessian."
            )
        self.model, self.base_score, self.f_obj = model, base_score, f_obj
        self.verbosity, self.device, self.n_jobs = verbosity, device, n_jobs

    def _check_library(self, library: Library | None, found: str) -> None:
        if library != self._library:
            raise TypeError(
                f"{type(self).__name__} takes a model of {self._library}, not {found}. "
                "Use XGBTransferLearner for XGBoost, and LGBMTransferLearner for LightGBM."
            )

    def fit(self, X: Any, y: Any) -> Self:
        """Recompute the leaves of ``model``, which is never changed, for ``X`` and ``y``."""
        source, labels = load(self.model), Labels(y)
        self._check_library(source.schema.library, f"one of {source.schema.library}")
        classes, target = _read_classes(labels)
        settings = {**_PLAIN_LEAVES, **self._rate_and_penalty(source), "n_jobs": self.n_jobs}
        if len(classes) == 2:
            result = self._fit_two_classes(source, X, labels, target, settings)
        elif self.base_score is not None or callable(self.f_obj):
            raise ValueError(
                f"base_score and f_obj concern one probability, but y has {len(classes)} classes. "
                "Leave them out, or pass two classes."
            )
        else:
            result = refit(source, X, labels, objective="softmax", device=self.device, **settings)
            assert result.classes is not None
            classes = result.classes
        self.result_, self.classes_ = result, classes
        self.n_trees_ = result.refit.ensemble.layout.n_trees
        return self

    def _rate_and_penalty(self, source: Source) -> dict[str, Any]:
        """Prefer the wrapper's parameters, as transferboost does, even if set after training."""
        named = self.model.get_params() if hasattr(self.model, "get_params") else {}
        found = {name: named.get(name) for name in _ALIASES if _ALIASES[name].isdisjoint(named)}
        if self._library == "lightgbm" and source.ensemble.layout.n_parallel.max() > 1:
            found.pop("learning_rate", None)  # Its random forests ignore that parameter.
        for name in _ALIASES:
            if found.get(name) is None and getattr(source.training, name) is None:
                raise ValueError(
                    f"The model does not record its {name}, and its trees do not reveal it. Load "
                    f"it into a scikit-learn wrapper, and call its set_params({name}=...)."
                )
        if found.get("reg_lambda") is None:
            found["reg_lambda"] = source.training.reg_lambda
        return found

    def _fit_two_classes(
        self, source: Source, X: Any, labels: Labels, target: Host, settings: dict[str, Any]
    ) -> RefitResult:
        start = self.base_score or _base_score_of(source)
        if not callable(self.f_obj):
            settings |= {"objective": "binary", "sigmoid": 1.0}
            return refit(source, X, labels, base_score=start, device=self.device, **settings)

        start = start or target.mean(dtype=np.float64)
        settings |= {
            "objective": _on_margins(self.f_obj),
            "base_score": np.log(start / (1 - start)),
        }
        device = self.device
        if device == "auto" and not _is_traceable(settings["objective"]):
            device = "cpu"
        return refit(source, X, target, device=device, **settings)

    def predict_proba(self, X: Any, tree_index: int = -1) -> Host:
        """Return (n_rows, n_classes) probabilities.

        A positive ``tree_index`` uses at most that many rounds, and any other value all of them.
        """
        if not hasattr(self, "result_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call its fit first.")
        if not isinstance(tree_index, Integral):
            raise TypeError(f"tree_index is {tree_index!r}. Pass a number of rounds, or -1.")
        ensemble = self.result_.refit.ensemble
        if 0 < tree_index < ensemble.layout.n_rounds:
            layout = ensemble.layout.first_rounds(int(tree_index))
            leaves = ensemble.leaf_value[: layout.n_leaves]
            ensemble = replace(ensemble, layout=layout, leaf_value=leaves)
        if self.verbosity > 0:
            X = prepare(self.result_.source, X, device=self.result_.resources.device)
            self._warn_of_empty_leaves(ensemble, X)
        return class_probabilities(self._margins(ensemble, X), ensemble.objective)

    def _margins(self, ensemble: Ensemble, X: Any) -> Host:
        own = self.result_
        result = RefitResult(
            own.source, replace(own.refit, ensemble=ensemble), own.report, own.resources
        )
        return to_host(result.predict(X, raw=True), "The prediction")

    def _warn_of_empty_leaves(self, ensemble: Ensemble, X: Any) -> None:
        # With 1 in each empty leaf and 0 in the others, a margin counts the empty leaves reached.
        empty = self.result_.refit.sums[2, : ensemble.layout.n_leaves] == 0
        counter = replace(ensemble, leaf_value=empty * 1.0, intercept=ensemble.intercept * 0)
        if n_rows := self._margins(counter, X).reshape(len(X), -1).any(axis=1).sum():
            warn(
                f"{n_rows:,} of {len(X):,} rows reach a leaf that no row reached in fit. "
                "Such a leaf adds 0."
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_score={self.base_score!r})"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return VERSION, vars(self)

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        check_version(state[0])
        vars(self).update(state[1])


class XGBTransferLearner(_TransferLearner):
    """Refits the leaves of an XGBoost model to class labels, as transferboost does.

    Parameters
    ----------
    model
        A fitted ``XGBClassifier``, or any other XGBoost model that ``load`` accepts.
    base_score
        The starting probability. By default the one that ``model`` was given, or else the share
        of the second class in ``y``.
    f_obj
        ``"logloss"``, or a function ``(probability, y) -> (g, h)``. ``g`` is the *negative*
        gradient with respect to the margin: ``y - probability`` for the log loss.
    verbosity
        Above 0, ``predict_proba`` warns of rows in leaves that no row reached in ``fit``.
    device, n_jobs
        As for ``refit``.

    Attributes
    ----------
    result_, classes_, n_trees_
        What the refit returned, the label of each predicted column, and the number of trees.
    """

    _library = "xgboost"


class LGBMTransferLearner(_TransferLearner):
    """Refits the leaves of a LightGBM model to class labels, as transferboost does.

    The parameters and attributes are those of ``XGBTransferLearner``. A LightGBM model is never
    given a ``base_score``, so the default is always the share of the second class.
    """

    _library = "lightgbm"


def _read_classes(labels: Labels) -> tuple[Host, Host]:
    """Return the classes, and each row's share in the last: labels from 0 to 1 may be soft."""
    if 0 <= labels.low < labels.high <= 1 and len(labels.values) == 1:
        return np.arange(2), labels.values[0]
    return sorted_classes(labels), is_last_class(labels)


def _base_score_of(source: Source) -> float | None:
    """Return the ``base_score`` that an XGBoost classifier was given, if it is a probability."""
    if isinstance(source, PipelineSource):
        return _base_score_of(source.last)
    score = getattr(source, "explicit_base_score", None)
    classifies = source.ensemble.classes is not None or family_of(source) == "logistic"
    return score if classifies and score is not None and 0 < score < 1 else None


def _on_margins(f_obj: Callable[[Any, Any], Any]) -> Gradient:
    """Turn a loss in transferboost's convention into an ``objective`` for ``refit``."""

    def objective(xp: Any, margin: Array, y: Array) -> tuple[Array, Array]:
        pair = f_obj(1 / (1 + xp.exp(-margin)), y)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("f_obj(probability, y) must return (negative gradient, hessian)")
        descent, hessian = (xp.asarray(term) for term in pair)
        return -descent, hessian

    return objective


def _is_traceable(objective: Gradient) -> bool:
    try:
        trace(objective, 2)
    except UntraceableError:
        return False
    return True
