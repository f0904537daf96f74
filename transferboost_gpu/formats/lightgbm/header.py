"""The lines before the trees: outputs, features and the objective that drives prediction."""

import re
from dataclasses import dataclass

from ...errors import ModelError
from ...objectives import NATIVE_NAMES, OUR_NAMES, Objective
from .syntax import NUMBER, damaged

MULTICLASS = ("softmax", "one_vs_all")
WITH_SIGMOID = ("binary", "one_vs_all")
RANKING = ("lambdarank", "rank_xendcg")

_VERSIONS = ("v2", "v3", "v4")
_FIELDS = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos"),
    *("tree_sizes", ""),
}
_OBJECTIVES = {
    **{native: name for name, native in NATIVE_NAMES["lightgbm"].items()},
    **{name: name for name in (*RANKING, "mape", "cross_entropy_lambda", "custom")},
    "xentropy": OUR_NAMES["xentropy"],
    "xentlambda": "cross_entropy_lambda",
}
_OBJECTIVE = re.compile(rf"(\w+)( sqrt)?(?: num_class:([0-9]{{1,9}}))?(?: sigmoid:({NUMBER}))?")
_BOUND = r"-?(?:inf|[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,3})?)"
_INFO = re.compile(rf"none|\[{_BOUND}:{_BOUND}\]|-?[0-9]{{1,10}}(?::-?[0-9]{{1,10}})*")


@dataclass(frozen=True, eq=False)
class Header:
    """A checked header.

    Attributes
    ----------
    objective
        With only the parameter that prediction needs, ``sigmoid``.
    averages
        The model is a random forest: its margin is the mean of its iterations.
    infos
        For each feature: ``[low:high]``, its category codes joined by colons, or ``none``.
    n_trees
        As announced by ``tree_sizes``, if that line is there.
    """

    version: str
    n_outputs: int
    label_index: int
    objective: Objective
    averages: bool
    names: list[str]
    infos: list[str]
    monotone_constraints: tuple[int, ...] | None
    n_trees: int | None


def parse_header(text: str) -> Header:
    fields = dict(line.partition("=")[::2] for line in text.split("\n"))
    version = fields.get("version")
    if version not in _VERSIONS:
        raise ModelError(
            f"The LightGBM model has format version {version!r:.20}, but this release reads "
            f"{', '.join(_VERSIONS)}. Save it again from LightGBM, or upgrade transferboost-gpu."
        )
    if unknown := fields.keys() - _FIELDS:
        raise damaged(f"its header has the unknown line {min(unknown)!r:.40}")
    n_outputs = _count(fields, "num_class")
    if n_outputs == 0 or n_outputs != _count(fields, "num_tree_per_iteration"):
        raise damaged("num_class is zero or differs from num_tree_per_iteration")
    n_features = _count(fields, "max_feature_idx") + 1
    infos = _per_feature(fields, "feature_infos", n_features)
    if not all(map(_INFO.fullmatch, infos)):
        raise damaged("feature_infos cannot be read")
    constraints = None
    if "monotone_constraints" in fields:
        constraints = parse_constraints(fields["monotone_constraints"].split(" "), n_features)
    return Header(
        version,
        n_outputs,
        _count(fields, "label_index"),
        _parse_objective(fields.get("objective", "custom"), n_outputs),
        "average_output" in fields,
        _per_feature(fields, "feature_names", n_features),
        infos,
        constraints,
        len(fields["tree_sizes"].split()) if "tree_sizes" in fields else None,
    )


def parse_constraints(signs: list[str], n_features: int) -> tuple[int, ...]:
    if len(signs) != n_features or not {"-1", "0", "1"}.issuperset(signs):
        raise damaged("monotone_constraints is not one of -1, 0 and 1 for each feature")
    return tuple(map(int, signs))


def _count(fields: dict[str, str], name: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", fields.get(name, "")):
        raise damaged(f"{name} is missing or not a count")
    return int(fields[name])


def _per_feature(fields: dict[str, str], name: str, n_features: int) -> list[str]:
    words = fields.get(name, "").split(" ")
    if len(words) != n_features or not all(words):
        raise damaged(f"{name} does not list {n_features} features")
    return words


def _parse_objective(line: str, n_outputs: int) -> Objective:
    match = _OBJECTIVE.fullmatch(line)
    if not match or match[1] not in _OBJECTIVES:
        raise damaged(f"its objective, {line!r:.60}, is unknown")
    name, sigmoid = _OBJECTIVES[match[1]], float(match[4] or 0)
    if name != "custom" and n_outputs != (int(match[3] or 0) if name in MULTICLASS else 1):
        raise damaged(f"the objective {line!r} does not go with num_class={n_outputs}")
    if name not in WITH_SIGMOID:
        return Objective(name, sqrt=bool(match[2]))
    if sigmoid <= 0:
        raise damaged(f"the objective {line!r} has no positive sigmoid")
    return Objective(name, {"sigmoid": sigmoid})


def format_header(header: Header, tree_sizes: list[int]) -> str:
    lines = [
        "tree",
        f"version={header.version}",
        f"num_class={header.n_outputs}",
        f"num_tree_per_iteration={header.n_outputs}",
        f"label_index={header.label_index}",
        f"max_feature_idx={len(header.names) - 1}",
    ]
    if header.objective.name != "custom":
        lines.append(f"objective={_format_objective(header.objective, header.n_outputs)}")
    if header.averages:
        lines.append("average_output")
    lines.append(f"feature_names={' '.join(header.names)}")
    if header.monotone_constraints:
        lines.append(f"monotone_constraints={' '.join(map(str, header.monotone_constraints))}")
    lines.append(f"feature_infos={' '.join(header.infos)}")
    # With the sizes, LightGBM parses the trees in parallel.
    lines.append(f"tree_sizes={' '.join(map(str, tree_sizes))}")
    return "\n".join(lines) + "\n\n"


def _format_objective(objective: Objective, n_outputs: int) -> str:
    line = NATIVE_NAMES["lightgbm"].get(objective.name, objective.name)
    if objective.sqrt:
        line += " sqrt"
    if objective.name in MULTICLASS:
        line += f" num_class:{n_outputs}"
    if objective.name in WITH_SIGMOID:
        line += f" sigmoid:{float(objective['sigmoid'])!r}"
    return line
