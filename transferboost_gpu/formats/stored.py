"""The settings that an export carries inside the native file, as one line of ASCII JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Host
from ..errors import ModelError
from ..objectives import Objective
from ..source import Refit, Training

KEY = "transferboost_gpu"
VERSION = 1

_NUMBERS = (
    "reg_lambda",
    "reg_alpha",
    "max_delta_step",
    "scale_pos_weight",
    "cat_l2",
    "path_smooth",
)


@dataclass(frozen=True, eq=False)
class Stored:
    """What an earlier refit left in a model.

    The model may have been trained further or sliced since. ``training`` then describes only the
    rounds that were exported, whose number is the length of its ``learning_rate``.
    """

    objective: Objective
    training: Training
    classes: Host | None
    categories: dict[int, list[Any]]
    missing: float


def dump_settings(refit: Refit) -> str:
    training, ensemble, schema = refit.training, refit.ensemble, refit.schema
    assert training.learning_rate is not None
    weights = training.class_weight
    record = {
        "version": VERSION,
        "objective": {
            name: getattr(ensemble.objective, name) for name in ("name", "parameters", "sqrt")
        },
        "learning_rate": training.learning_rate,
        **{name: getattr(training, name) for name in _NUMBERS},
        "unfloored_lambda": training.unfloored_lambda,
        "is_unbalance": training.is_unbalance,
        "class_weight": list(weights.items()) if isinstance(weights, Mapping) else weights,
        "monotone_constraints": training.monotone_constraints,
        "classes": ensemble.classes,
        "categories": [[feature, list(values)] for feature, values in schema.categories.items()],
        "missing": None if math.isnan(schema.missing) else schema.missing,
    }
    return json.dumps(record, separators=(",", ":"), default=_plain)


def read_settings(text: str) -> Stored:
    try:
        record = json.loads(text)
        if record["version"] == VERSION:
            return _read_record(record)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(
            f"The {KEY} settings inside the model are damaged ({error!r}). Export it again."
        ) from error
    raise ModelError(
        f"The model holds {KEY} settings of version {record['version']}, but this release reads "
        f"version {VERSION}. Upgrade transferboost-gpu."
    )


def _read_record(record: dict[str, Any]) -> Stored:
    weights, constraints = record["class_weight"], record["monotone_constraints"]
    numbers: dict[str, Any] = {name: float(record[name]) for name in _NUMBERS}
    if (unfloored := record["unfloored_lambda"]) is not None:
        if not 0 <= unfloored <= numbers["reg_lambda"]:
            raise ValueError("unfloored_lambda is out of range")
        numbers["unfloored_lambda"] = float(unfloored)
    training = Training(
        learning_rate=np.array(record["learning_rate"], np.float64).reshape(-1),
        is_unbalance=bool(record["is_unbalance"]),
        class_weight=dict(weights) if isinstance(weights, list) else weights,
        monotone_constraints=None if constraints is None else tuple(map(int, constraints)),
        origin=dict.fromkeys(record, "stored by an earlier refit"),
        **numbers,
    )
    objective = record["objective"]
    parameters = {name: float(value) for name, value in dict(objective["parameters"]).items()}
    return Stored(
        Objective(str(objective["name"]), parameters, bool(objective["sqrt"])),
        training,
        None if record["classes"] is None else np.array(record["classes"]).reshape(-1),
        {int(feature): list(values) for feature, values in record["categories"]},
        math.nan if record["missing"] is None else float(record["missing"]),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(
        f"A label or category of type {type(value).__name__} cannot be stored in a model. "
        "Use strings, numbers or booleans."
    )
