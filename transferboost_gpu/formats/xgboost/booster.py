"""Live Boosters: their bytes and in-memory configuration, out and back in."""

import importlib.util
import re
from typing import Any

import orjson

from ...errors import ModelError, require
from ...source import Training
from . import ubjson
from .document import Document, model_parameters, tree_counts, write_document
from .table import TreeTable


def installed_release() -> tuple[int, ...] | None:
    if importlib.util.find_spec("xgboost") is None:
        return None
    return tuple(map(int, re.findall(r"\d+", require("xgboost", "xgboost").__version__)[:3]))


def reads_score_lists(version: tuple[int, ...]) -> bool:
    """Whether both this release and the installed one take a ``base_score`` for each output."""
    return min(version, installed_release() or version) >= (3, 1)


def save_booster(booster: Any) -> tuple[bytes, str]:
    """Return the model's bytes, and the configuration that a file would lose."""
    xgboost = require("xgboost", "xgboost")
    try:
        return bytes(booster.save_raw("ubj")), booster.save_config()
    except xgboost.core.XGBoostError as error:
        raise ModelError(
            f"The Booster is not fitted: XGBoost cannot save it ({_first_line(error)}). "
            "Train it, or load a saved model into it."
        ) from error


def tree_section(config: dict[str, Any]) -> dict[str, Any]:
    section = config["learner"]["gradient_booster"]
    return section.get("gbtree", section)


def load_booster(
    document: Document, table: TreeTable, config_text: str | None, training: Training | None
) -> Any:
    """Return a Booster with the source's configuration, updated to ``training`` if given."""
    xgboost = require("xgboost", "xgboost")
    data = ubjson.encode(write_document(document, table, installed_release() or ()))
    try:
        booster = xgboost.Booster(model_file=data)
        if config_text or training:
            config = orjson.loads(config_text or booster.save_config())
            _describe_model(config, document)
            if training:
                _describe_training(config, training)
            booster.load_config(orjson.dumps(config).decode())
    except xgboost.core.XGBoostError as error:
        raise ModelError(
            f"XGBoost {xgboost.__version__} refuses the model: {_first_line(error)}"
        ) from error
    return booster


def _describe_model(config: dict[str, Any], document: Document) -> None:
    learner = config["learner"]
    if learner["objective"]["name"] != document.objective["name"]:
        learner["metrics"] = []
    learner["objective"] = document.objective
    learner["learner_train_param"]["objective"] = document.objective["name"]
    learner["learner_model_param"] = model_parameters(document)
    tree_section(config)["gbtree_model_param"] = tree_counts(document)


def _describe_training(config: dict[str, Any], training: Training) -> None:
    assert training.learning_rate is not None
    settings = tree_section(config)["tree_train_param"]
    for names, value in [
        (("eta", "learning_rate"), training.learning_rate[-1]),
        (("lambda", "reg_lambda"), training.reg_lambda),
        (("alpha", "reg_alpha"), training.reg_alpha),
        (("max_delta_step",), training.max_delta_step),
    ]:
        settings.update(dict.fromkeys(names, f"{value:.9g}"))
    settings["monotone_constraints"] = constraint_text(training) or "()"


def constraint_text(training: Training) -> str | None:
    signs = training.monotone_constraints or ()
    return f"({','.join(str(int(sign)) for sign in signs)})" if any(signs) else None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
