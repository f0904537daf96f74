"""An XGBoost model as a source."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Host
from ...errors import ModelError, require
from ...forest import Layout
from ...objectives import Objective, native_name
from ...source import Ensemble, Refit, Schema, Source, Training
from ..stored import KEY, Stored, read_settings
from . import files
from .booster import load_booster, save_booster
from .document import Document, read_document, write_document
from .encoder import trusted_categories
from .evidence import belies_squared_error
from .export import export
from .nodes import read_nodes
from .objective import RAW_MARGINS, SOFTMAX, read_number, read_objective, write_objective
from .table import Column
from .training import find_training
from .wrapper import build_wrapper, copy_wrapper, is_classifier


def read_model(model: Any) -> Source:
    """Read a Booster or a fitted scikit-learn wrapper."""
    xgboost = require("xgboost", "xgboost")
    if isinstance(model, xgboost.Booster):
        return XGBoostSource(*save_booster(model))
    name = type(model).__name__
    if not isinstance(model, xgboost.XGBModel):
        raise TypeError(
            f"The model is a {name}. Pass an XGBoost Booster, a fitted wrapper such as "
            "XGBClassifier, or the path of a saved model."
        )
    if not model.__sklearn_is_fitted__():
        raise ModelError(f"The {name} is not fitted. Call its fit or load_model first.")
    return XGBoostSource(*save_booster(model.get_booster()), copy_wrapper(model))


def read_bytes(data: bytes) -> Source:
    """Read the content of a JSON or UBJSON file."""
    return XGBoostSource(bytes(data))


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Turn whatever a missing entry, or one of the wrong type, raises into one error."""
    try:
        yield
    except ModelError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"The XGBoost model is damaged: {reason}. Save it again from XGBoost."
        ) from error


class XGBoostSource(Source):
    """An XGBoost Booster, wrapper or file.

    Attributes
    ----------
    explicit_base_score
        The ``base_score`` that the user trained with, as an output; None if it was estimated.
    """

    explicit_base_score: float | None

    def __init__(self, data: bytes, config: str | None = None, wrapper: Any = None) -> None:
        self._config, self._wrapper = config, wrapper
        with _reporting_damage():
            document, table = read_document(files.decode(data))
            if wrapper is not None and "best_iteration" in document.attributes:
                document = _first_rounds(document, int(document.attributes["best_iteration"]) + 1)
            self._document = document
            self._nodes = read_nodes(table, len(document.output), document.n_features)
            self.forest = self._nodes.forest
            self._stored = None
            if KEY in document.attributes:
                self._stored = read_settings(document.attributes[KEY])
            self.ensemble = self._read_ensemble()
            self.schema = self._read_schema()
            block = document.objective.get("reg_loss_param", {})
            self._positive_weight = read_number(block.get("scale_pos_weight", "1"))
            if self._positive_weight < 0:
                raise ValueError("scale_pos_weight is negative")
        self.many_vs_many = np.zeros(self.forest.shape.n_splits, bool)
        given = not document.score_estimated and np.ptp(document.base_score) == 0
        self.explicit_base_score = float(str(document.base_score[0])) if given else None

    def _read_ensemble(self) -> Ensemble:
        document, nodes, wrapper = self._document, self._nodes, self._wrapper
        n_outputs = document.n_outputs
        layout = Layout.of(self.forest.shape, n_outputs, document.output, document.round_start)
        leaves = nodes.numbers["split_conditions"][nodes.of_leaf]
        weights = np.ones(1) if document.drop_weight is None else document.drop_weight
        if not (np.isfinite(leaves).all() and np.isfinite(weights).all()):
            raise ValueError("a leaf is not finite")
        leaves = leaves.astype(np.float64)
        if document.drop_weight is not None:
            leaves *= layout.per_leaf(weights)

        objective = read_objective(document.objective)
        if objective.name in SOFTMAX and not 2 <= document.n_classes == n_outputs:
            raise ValueError(f"a softmax model claims {document.n_classes} classes")
        if objective.name == "reg:expectileerror" and n_outputs > 1:
            raise ModelError("A model of several expectiles cannot be read. Train one for each.")
        classes = None
        n_classes = n_outputs if objective.name in SOFTMAX else 2
        if stored := self._stored_for_objective():
            if native_name(stored.objective, "xgboost") is None:
                objective, classes = stored.objective, stored.classes
            elif stored.classes is not None and len(stored.classes) == n_classes:
                classes = stored.classes
        is_raw = document.objective["name"] == RAW_MARGINS
        if wrapper is not None and callable(wrapper.objective):
            objective = Objective("custom") if is_raw else replace(objective, masks_custom=True)
        elif is_raw and self._stored is None and belies_squared_error(document, nodes):
            objective = replace(objective, masks_custom=True)
        if wrapper is not None:
            one_label = n_outputs == 1 or objective.name in SOFTMAX
            if classes is None and is_classifier(wrapper) and one_label:
                classes = np.arange(n_classes)
        return Ensemble(layout, leaves, document.intercept, objective, classes)

    def _stored_for_objective(self) -> Stored | None:
        """Return the stored settings, unless later training has changed the objective."""
        if self._stored is None:
            return None
        exported = native_name(self._stored.objective, "xgboost") or RAW_MARGINS
        return self._stored if exported == self._document.objective["name"] else None

    def _read_schema(self) -> Schema:
        document, forest, stored = self._document, self.forest, self._stored
        categories: dict[int, list[Any]] = {}
        if document.encoder is not None:
            categories = trusted_categories(document.encoder, document.version)
        missing = math.nan
        if stored is not None:
            categories, missing = categories | stored.categories, stored.missing
            if not all(0 <= feature < document.n_features for feature in categories):
                raise ValueError("stored categories belong to no feature")
        if self._wrapper is not None and self._wrapper.missing is not None:
            given = float(self._wrapper.missing)
            missing = missing if math.isnan(given) else given
        declared = (feature for feature, kind in enumerate(document.feature_types) if kind == "c")
        return Schema(
            library="xgboost",
            n_features=document.n_features,
            names=tuple(document.feature_names) or None,
            categorical=frozenset({*declared, *forest.feature[forest.categorical].tolist()}),
            categories=categories,
            missing=missing,
        )

    def read_training(self) -> Training:
        with _reporting_damage(), np.errstate(all="ignore"):
            return find_training(
                self._nodes,
                self.ensemble,
                self._config,
                self._stored.training if self._stored else None,
                same_loss=self._stored_for_objective() is not None,
                positive_weight=self._positive_weight,
            )

    def build(self, refit: Refit) -> Any:
        document, table = export(self._document, self._nodes, refit)
        booster = load_booster(document, table, self._config, refit.training)
        if self._wrapper is None:
            return booster
        return build_wrapper(self._wrapper, self.ensemble.objective, booster, refit)

    def serialize(self, refit: Refit, suffix: str) -> bytes | bytearray:
        document, table = export(self._document, self._nodes, refit)
        return files.encode(write_document(document, table, document.version), suffix)

    def snapshot(self) -> Any:
        nodes, document = self._nodes, self._document
        objective = read_objective(document.objective)
        if native_name(objective, "xgboost"):  # Older files lack blocks that loaders now demand.
            block = write_objective(objective, document.n_outputs, self._positive_weight)
            document = replace(document, objective=block)
        numbers = {name: Column.cut(values, nodes.start) for name, values in nodes.numbers.items()}
        table = nodes.table(np.arange(self.forest.shape.n_trees), numbers)
        if self._config is None:
            # A file stays a file: XGBoost may be absent, or too old to read its intercepts.
            return bytes(files.encode(write_document(document, table, document.version), ".ubj"))
        booster = load_booster(document, table, self._config, None)
        return booster if self._wrapper is None else copy_wrapper(self._wrapper, booster)


def _first_rounds(document: Document, n_rounds: int) -> Document:
    if n_rounds < 1:
        raise ValueError("its best iteration is negative")
    starts = document.round_start[: n_rounds + 1]
    weights: Host | None = document.drop_weight
    return replace(
        document,
        round_start=starts,
        output=document.output[: starts[-1]],
        drop_weight=None if weights is None else weights[: starts[-1]],
    )
