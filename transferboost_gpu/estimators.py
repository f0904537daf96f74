"""scikit-learn estimators whose ``fit`` is a refit."""

import copy
import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .api import load, refit
from .arrays import Host
from .classifying import class_probabilities, is_last_class, sorted_classes
from .errors import require
from .fitting import evaluation_entries
from .formats.pipeline import PipelineSource
from .inputs import to_host
from .inputs.recognise import is_batches
from .labels import Labels
from .losses import builtin_loss
from .objectives import MULTICLASS, OUR_NAMES
from .pickling import VERSION, check_version
from .result import RefitResult
from .rows import PreparedRows
from .source import Source

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

_CLASSIFYING = ("binary", "logitraw", *MULTICLASS)
_FITTED = ("result_", "classes_", "n_features_in_", "feature_names_in_")


@dataclass(eq=False, repr=False)
class _TransferEstimator(BaseEstimator):
    model: Any
    _: KW_ONLY
    objective: Any = None
    learning_rate: Any = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    max_delta_step: float | None = None
    cat_l2: float | None = None
    path_smooth: float | None = None
    monotone_constraints: Any = None
    scale_pos_weight: float | None = None
    base_score: Any = None
    decay_rate: float | None = None
    early_stopping_rounds: int | None = None
    cv: Any = None
    random_state: Any = 0
    missing: float | None = None
    categories: Any = None
    device: str = "auto"
    n_jobs: int | None = None
    memory_limit: int | None = None
    progress: bool | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Any = None,
        groups: Any = None,
    ) -> Self:
        """Recompute the leaves of ``model``, which is read afresh and never changed.

        The arguments are those of ``refit``; ``groups`` goes to the splitter of ``cv``.
        """
        for name in _FITTED:
            self.__dict__.pop(name, None)
        validates = self.cv is not None and self.cv is not False
        if groups is not None and not validates:
            raise ValueError("groups only serves to split rows. Set cv=, or leave groups out.")
        source = load(self.model)
        self._check_rows(source, X, y=y, reset=True)
        for rows, *_ in evaluation_entries(eval_set, self.early_stopping_rounds):
            self._check_rows(source, rows, reset=False)
        y, objective = self._read_target(source, y)

        keywords = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        keywords |= {
            "objective": objective,
            "sample_weight": sample_weight,
            "base_margin": base_margin,
            "eval_set": eval_set,
            "groups": groups,
        }
        del keywords["model"], keywords["cv"], keywords["random_state"]
        keywords = {name: value for name, value in keywords.items() if value is not None}
        if validates:
            from .cv import refit_cv

            folds = None if self.cv is True else self.cv
            result = refit_cv(source, X, y, cv=folds, random_state=self.random_state, **keywords)
        else:
            result = refit(source, X, y, **keywords)
        self.result_: RefitResult = result
        self._fitted_device = self.device
        return self

    @property
    def model_(self) -> Any:
        """The refitted native model, of the kind that ``model`` is."""
        check_is_fitted(self)
        return self.result_.model

    def _read_target(self, source: Source, y: Any) -> tuple[Any, Any]:
        """Return the labels to fit and the objective for them; None stands for the source's."""
        raise NotImplementedError

    def _check_rows(self, source: Source, X: Any, **options: Any) -> None:
        """Apply scikit-learn's checks of shape and column names. They convert nothing."""
        if isinstance(X, PreparedRows) or is_batches(X):
            return
        # What a Pipeline takes, such as a vector of texts, is for its first step to judge.
        if type(X) is np.ndarray and not isinstance(source, PipelineSource):
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        # A fit on batches recorded no columns to compare with. The refit checks them itself.
        if options["reset"] or hasattr(self, "n_features_in_"):
            validate_data(self, X, skip_check_array=True, **options)

    def _predict(self, X: Any, raw: bool, base_margin: Any) -> Host:
        check_is_fitted(self)
        self._check_rows(self.result_.source, X, reset=False)
        prediction = self.result_.predict(
            X,
            raw,
            base_margin=base_margin,
            # An unpickled result knows to do without the GPU that it was fitted on.
            device=None if self.device == self._fitted_device else self.device,
            n_jobs=self.n_jobs,
            memory_limit=self.memory_limit,
        )
        return to_host(prediction, "The prediction")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. The source's own are left out, as it is never trained again."""
        return super().get_params(deep=False)

    def set_params(self, **parameters: Any) -> Self:
        for name in parameters:
            if name.startswith("model__"):
                raise ValueError(
                    f"{name} would change the source model, which is used as it was trained. "
                    "Set this estimator's own parameters, such as learning_rate and reg_lambda."
                )
        return super().set_params(**parameters)

    def __sklearn_clone__(self) -> Self:
        """Share the source, which ``clone`` would replace with an unfitted one."""
        shell = copy.copy(self)
        shell.model = None
        twin = BaseEstimator.__sklearn_clone__(shell)
        twin.model = self.model
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state.pop("_version"))
        super().__setstate__(state)


@dataclass(eq=False, repr=False, kw_only=True)
class TransferClassifier(ClassifierMixin, _TransferEstimator):
    """A classifier with the trees of ``model``, and leaves fitted to the rows given to ``fit``.

    Parameters
    ----------
    model
        Anything that ``load`` accepts, whatever it was trained to predict.
    objective
        By default the source's where it suits the classes of ``y``, else logistic or softmax.
        A function serves two classes, and its margins are read as log-odds.
    cv, random_state
        If ``cv`` is given, ``fit`` calls ``refit_cv`` with these in place of ``refit``.
        ``cv=True`` takes its default folds.

    The other parameters are keywords of ``refit``, and None leaves each at its default.

    Attributes
    ----------
    classes_
        The sorted labels of ``y``.
    result_
        What the refit returned, with its ``report`` and ``save``.
    model_
        The refitted native model.
    n_features_in_, feature_names_in_
        As in scikit-learn. Neither is set by batches or prepared rows.
    """

    class_weight: Any = None
    is_unbalance: bool | None = None
    sigmoid: float | None = None

    def _read_target(self, source: Source, y: Any) -> tuple[Any, Any]:
        labels = Labels(y)
        if len(getattr(y, "shape", ())) == 2:
            column_or_1d(labels.values.T, warn=True)
        self.classes_ = sorted_classes(labels)
        if callable(self.objective):
            if len(self.classes_) != 2:
                raise ValueError(
                    f"y has {len(self.classes_)} classes, but an objective function serves two. "
                    "Leave objective out, or name a built-in one."
                )
            return is_last_class(labels), self.objective
        if self.objective is None:
            return labels, self._suitable_objective(source)
        name = _our_name(self.objective)
        if name not in (None, "cross_entropy", *_CLASSIFYING):
            raise ValueError(
                f"objective={self.objective!r} does not classify. Pass 'binary' or 'multiclass', "
                "leave it out, or use TransferRegressor."
            )
        # The same loss, but one that takes any two labels.
        return labels, "binary" if name == "cross_entropy" else self.objective

    def _suitable_objective(self, source: Source) -> str | None:
        old, n_classes = source.ensemble, len(self.classes_)
        name, n_outputs = _loss_name(source), old.layout.n_outputs
        if name in MULTICLASS:
            known = range(n_outputs) if old.classes is None else old.classes.tolist()
            within = set(self.classes_.tolist()) <= set(known)
            # Two classes need only one output, unless the source's leaves are to be blended in.
            if n_classes == n_outputs or (within and (n_classes > 2 or self.decay_rate)):
                return None
            return name if n_classes > 2 else "binary"
        if n_classes > 2:
            return "softmax"
        return None if name in _CLASSIFYING and n_outputs == 1 else "binary"

    def _margins(self, X: Any, base_margin: Any) -> Host:
        """Return the margins, less those of the source's classes that ``y`` did not have."""
        margin = self._predict(X, True, base_margin)
        if margin.ndim == 1 or margin.shape[1] == len(self.classes_):
            return margin
        assert self.result_.classes is not None
        fitted = self.result_.classes.tolist()
        return margin[:, [fitted.index(label) for label in self.classes_.tolist()]]

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Host:
        """Return the margin of each class; for two classes, the second's lead over the first."""
        margin = self._margins(X, base_margin)
        return margin[:, 1] - margin[:, 0] if margin.shape[1:] == (2,) else margin

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Host:
        """Return (n_rows, n_classes) probabilities, in the order of ``classes_``."""
        margin = self._margins(X, base_margin)
        return class_probabilities(margin, self.result_.refit.ensemble.objective)

    def predict(self, X: Any, *, base_margin: Any = None) -> Host:
        """Return the most probable label of each row."""
        score = self.decision_function(X, base_margin=base_margin)
        best = (score > 0).astype(np.intp) if score.ndim == 1 else score.argmax(axis=1)
        return self.classes_[best]


@dataclass(eq=False, repr=False, kw_only=True)
class TransferRegressor(RegressorMixin, _TransferEstimator):
    """A regressor with the trees of ``model``, and leaves fitted to the rows given to ``fit``.

    Parameters
    ----------
    model
        Anything that ``load`` accepts, whatever it was trained to predict.
    objective
        By default the source's if it is a regression loss that is defined on all of ``y``, else
        squared error.
    cv, random_state
        If ``cv`` is given, ``fit`` calls ``refit_cv`` with these in place of ``refit``.
        ``cv=True`` takes its default folds.

    The other parameters are keywords of ``refit``, and None leaves each at its default. The
    attributes are those of ``TransferClassifier``, but for ``classes_``.
    """

    poisson_max_delta_step: float | None = None
    tweedie_variance_power: float | None = None
    huber_slope: float | None = None
    fair_c: float | None = None
    quantile_alpha: float | None = None

    def _read_target(self, source: Source, y: Any) -> tuple[Any, Any]:
        labels, old = Labels(y), source.ensemble
        if not labels.numeric:
            raise TypeError("y holds text. Pass numbers, or use TransferClassifier.")
        if _our_name(self.objective) in _CLASSIFYING:
            raise ValueError(
                f"objective={self.objective!r} classifies. Pass a regression loss, such as "
                "'cross_entropy' for labels from 0 to 1, or use TransferClassifier."
            )
        if self.objective is not None:
            return labels, self.objective
        name = _loss_name(source)
        if name not in OUR_NAMES or name in _CLASSIFYING:
            return labels, "squared"
        if not labels.fit_for(builtin_loss(old.objective, source.schema.library, 1)):
            return labels, "squared"
        return labels, None if len(labels.values) == old.layout.n_outputs else name

    def predict(self, X: Any, *, base_margin: Any = None) -> Host:
        """Return a prediction for each row, and each target if there are several."""
        return self._predict(X, False, base_margin)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _our_name(objective: Any) -> str | None:
    return OUR_NAMES.get(objective) if isinstance(objective, str) else None


def _loss_name(source: Source) -> str:
    objective = source.ensemble.objective
    return "custom" if objective.masks_custom else objective.name
