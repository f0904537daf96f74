"""Everything in an XGBoost model but the nodes: checked on the way in, rebuilt on the way out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Host, segment_of
from ...errors import ModelError
from .encoder import check_encoder
from .objective import margin_of, read_numbers
from .table import TreeTable, as_type

_OLDEST_WRITTEN = (2, 1, 0)
_FEATURE_TYPES = {"int", "float", "i", "q", "c"}


@dataclass(frozen=True, eq=False)
class Document:
    """A model in XGBoost's own terms, the same for every release.

    Attributes
    ----------
    base_score : (1,) or (n_outputs,) float32
    score_estimated
        False if the user gave ``base_score``.
    output : (n_trees,) int32
    round_start : (n_rounds + 1,) int64
    drop_weight : (n_trees,) float32 or None
        DART's factor for each tree.
    """

    version: tuple[int, ...]
    attributes: dict[str, str]
    n_features: int
    feature_names: list[str]
    feature_types: list[str]
    encoder: dict[str, Any] | None
    objective: dict[str, Any]
    n_classes: int
    n_outputs: int
    base_score: Host
    score_estimated: bool
    output: Host
    round_start: Host
    drop_weight: Host | None

    @property
    def intercept(self) -> Host:
        margin = margin_of(self.base_score, self.objective["name"], self.version >= (3, 2))
        return np.broadcast_to(margin, self.n_outputs).copy()


def read_document(root: dict[str, Any]) -> tuple[Document, TreeTable]:
    learner = root.get("Model", root)["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise ModelError('A gblinear model has no trees to refit. Train with booster="gbtree".')
    if booster["name"] not in ("gbtree", "dart"):
        raise ValueError(f"its booster is called {booster['name']!r}")
    model = booster.get("gbtree", booster)["model"]
    table = model["trees"]
    if not isinstance(table, TreeTable):
        table = TreeTable.from_records(table)
    if table.vector_leaves:
        raise ModelError(
            'Vector leaves (multi_strategy="multi_output_tree") cannot be refitted. '
            'Train with multi_strategy="one_output_per_tree".'
        )
    if not table.columns:
        raise ModelError("The model has no trees. Train it for at least one round.")

    sizes = learner["learner_model_param"]
    n_features, n_classes = int(sizes["num_feature"]), int(sizes["num_class"])
    n_outputs = max(n_classes, int(sizes.get("num_target", 1)))
    output = as_type(model["tree_info"], np.int32)
    n_trees = len(table.columns["left_children"].start)
    if not 0 < n_features < 2**31 or n_classes < 0:
        raise ValueError(f"it claims {n_features} features and {n_classes} classes")
    if not len(output) == n_trees == int(model["gbtree_model_param"]["num_trees"]):
        raise ValueError("its counts of trees disagree")

    weights = model.get("weight_drop", booster.get("weight_drop", ()))
    document = Document(
        version=tuple(as_type(root.get("Model", root)["version"], np.int32).tolist()),
        attributes=_texts_by_name(learner.get("attributes", {})),
        n_features=n_features,
        feature_names=_texts_by_feature(learner.get("feature_names", []), n_features),
        feature_types=_texts_by_feature(learner.get("feature_types", []), n_features),
        encoder=check_encoder(model["cats"], n_features) if "cats" in model else None,
        objective=_check_objective(learner["objective"]),
        n_classes=n_classes,
        n_outputs=n_outputs,
        base_score=np.array(read_numbers(sizes["base_score"]), np.float32),
        score_estimated=sizes.get("boost_from_average") != "0",
        output=output,
        round_start=_find_rounds(model, output, n_outputs),
        drop_weight=as_type(weights, np.float32) if len(weights) else None,
    )
    if len(weights) not in (0, n_trees):
        raise ValueError("its dropout weights do not match its trees")
    if len(document.version) != 3 or min(document.version) < 0:
        raise ValueError("its version is not three numbers")
    if not _FEATURE_TYPES.issuperset(document.feature_types):
        raise ValueError("a feature has an unknown type")
    if len(set(document.feature_names)) != len(document.feature_names):
        raise ValueError("two features have the same name")
    if len(document.base_score) not in (1, n_outputs) or not np.isfinite(document.intercept).all():
        raise ValueError(f"its base_score is {sizes['base_score']}")
    return document, table


def _texts_by_name(texts: dict[str, str]) -> dict[str, str]:
    "".join([*texts.keys(), *texts.values()]).encode()  # Raises for anything but valid text.
    return texts


def _check_objective(block: dict[str, Any]) -> dict[str, Any]:
    sections = {key: _texts_by_name(value) for key, value in block.items() if key != "name"}
    return _texts_by_name({"name": block["name"]}) | sections


def _texts_by_feature(texts: list[str], n_features: int) -> list[str]:
    "".join(texts).encode()  # Raises for anything but valid text.
    if len(texts) not in (0, n_features):
        raise ValueError(f"it describes {len(texts)} of its {n_features} features")
    return list(texts)


def _find_rounds(model: dict[str, Any], output: Host, n_outputs: int) -> Host:
    n_trees = len(output)
    if not 0 < n_outputs <= n_trees or output.min() < 0 or output.max() >= n_outputs:
        raise ValueError("its trees do not match its outputs")
    if "iteration_indptr" in model:
        starts = as_type(model["iteration_indptr"], np.int64)
    else:
        # Releases before 1.6 do not save num_parallel_tree, but several outputs betray it.
        first_run = max(int(np.argmax(output != 0)), 1)
        n_parallel = int(model["gbtree_model_param"].get("num_parallel_tree", first_run))
        starts = np.arange(0, n_trees + 1, max(n_parallel, 1) * n_outputs)
    if starts[0] != 0 or starts[-1] != n_trees or starts.min() < 0 or np.diff(starts).min() < 1:
        raise ValueError("its rounds do not cover its trees")
    n_rounds = len(starts) - 1
    if n_rounds * n_outputs <= n_trees:
        counts = np.bincount(segment_of(starts) * n_outputs + output, None, n_rounds * n_outputs)
        if not np.ptp(counts.reshape(n_rounds, n_outputs), axis=1).any():
            return starts
    raise ValueError("a round has more trees for one output than for another")


def model_parameters(document: Document) -> dict[str, str]:
    # XGBoost up to 3.0 reads a bracketed score as 0.5, and every release spreads a bare one.
    scores = ",".join(f"{score:.8E}" for score in document.base_score.tolist())
    return {
        "base_score": scores if len(document.base_score) == 1 else f"[{scores}]",
        "boost_from_average": str(int(document.score_estimated)),
        "num_class": str(document.n_classes),
        "num_feature": str(document.n_features),
        "num_target": "1" if document.n_classes else str(document.n_outputs),
    }


def tree_counts(document: Document) -> dict[str, str]:
    last_round = document.round_start[-1] - document.round_start[-2]
    return {
        "num_parallel_tree": str(last_round // document.n_outputs),
        "num_trees": str(len(document.output)),
    }


def write_document(
    document: Document, table: TreeTable, release: tuple[int, ...]
) -> dict[str, Any]:
    """Return the nested dictionaries of a file, with dropout weights where ``release`` looks."""
    model: dict[str, Any] = {
        "gbtree_model_param": tree_counts(document),
        "iteration_indptr": document.round_start.tolist(),
        "tree_info": document.output.tolist(),
        "trees": table,
    }
    if document.encoder is not None:
        model["cats"] = document.encoder
    booster: dict[str, Any] = {"model": model, "name": "gbtree"}
    if document.drop_weight is not None:
        if release < (3, 3):
            booster = {"gbtree": booster, "name": "dart"}
        (booster if release < (3, 4) else model)["weight_drop"] = document.drop_weight.tolist()
    learner = {
        "attributes": document.attributes,
        "feature_names": document.feature_names,
        "feature_types": document.feature_types,
        "gradient_booster": booster,
        "learner_model_param": model_parameters(document),
        "objective": document.objective,
    }
    return {"learner": learner, "version": list(max(document.version, _OLDEST_WRITTEN))}
