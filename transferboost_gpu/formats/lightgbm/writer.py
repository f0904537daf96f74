"""The text of a refitted model. Only checked text and our own numbers go into it."""

import dataclasses
import json
from typing import Any

import numpy as np

from ...arrays import Host
from ...errors import ModelError
from ...objectives import PARAMETERS, Objective, native_name
from ...source import Refit
from ..statistics import describe_nodes
from ..stored import dump_settings
from .footer import INTERCEPT, SETTINGS, Footer, format_footer
from .header import Header, format_header
from .model import NATIVE_PARAMETER, Model
from .schema import category_lists
from .syntax import format_lists
from .trees import format_trees

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def write_refit(model: Model, refit: Refit) -> bytes:
    ensemble = refit.ensemble
    is_native = native_name(ensemble.objective, "lightgbm") is not None
    header = dataclasses.replace(
        model.header,
        version="v4",
        n_outputs=ensemble.layout.n_outputs,
        objective=ensemble.objective if is_native else Objective("custom"),
        averages=model.header.averages and ensemble.layout.n_rounds == 1,
        monotone_constraints=tuple(_constraints(refit)) or None,
    )
    notes = {SETTINGS: dump_settings(refit)}
    if ensemble.intercept.any():
        notes[INTERCEPT] = json.dumps(ensemble.intercept.tolist())
    footer = dataclasses.replace(
        model.footer,
        parameters=_footer_parameters(model, header, refit),
        notes=notes,
        category_lists=category_lists(refit.schema, model.footer.category_lists),
    )
    text = _refitted_fields(model, refit, header.averages)
    return _assemble(model, header, footer, ensemble.layout.source_tree, text)


def write_source(model: Model) -> bytes:
    """Write the model as it was read, without the statistics that reading does not look at."""
    trees, shape = model.trees, model.trees.forest.shape
    chosen = np.arange(shape.n_trees)
    weight, gain = np.ones(len(trees.leaf_value)), np.ones(shape.n_splits)
    weight[: len(trees.first_weight)] = trees.first_weight
    gain[: len(trees.first_gain)] = trees.first_gain
    leaves = _places(shape.leaf_start, trees.forest.leaf_id)
    text = {
        "split_gain": format_lists(gain, _places(shape.split_start, trees.split_id), len(chosen)),
        "leaf_value": format_lists(trees.leaf_value, leaves, len(chosen)),
        "leaf_weight": format_lists(weight, leaves, len(chosen)),
        "shrinkage": format_lists(trees.shrinkage, 2 * chosen, len(chosen)),
    }
    return _assemble(model, model.header, model.footer, chosen, text)


def native_parameters(refit: Refit) -> dict[str, Any]:
    """Return the settings of a refit as LightGBM's parameters."""
    training, objective = refit.training, refit.ensemble.objective
    assert training.learning_rate is not None
    name = native_name(objective, "lightgbm")
    own = PARAMETERS.get(objective.name, {}) if name else {}
    return {
        "objective": name or "custom",
        "num_class": refit.ensemble.layout.n_outputs,
        "learning_rate": float(training.learning_rate[-1]),
        "lambda_l1": training.reg_alpha,
        "lambda_l2": float(training.reg_lambda or 0),
        "max_delta_step": training.max_delta_step,
        "cat_l2": training.cat_l2,
        "path_smooth": training.path_smooth,
        "scale_pos_weight": training.scale_pos_weight,
        "is_unbalance": training.is_unbalance,
        "monotone_constraints": _constraints(refit),
        "reg_sqrt": objective.sqrt,
        **{NATIVE_PARAMETER.get(parameter, parameter): objective[parameter] for parameter in own},
    }


def _constraints(refit: Refit) -> list[int]:
    signs = [int(sign) for sign in refit.training.monotone_constraints or ()]
    return signs if any(signs) else []


def _footer_parameters(model: Model, header: Header, refit: Refit) -> dict[str, str]:
    changes = native_parameters(refit) | {
        "boosting": "rf" if header.averages else "gbdt",
        "num_iterations": refit.ensemble.layout.n_trees // header.n_outputs,
        "linear_tree": False,
    }
    if (header.objective.name, header.n_outputs) != (
        model.header.objective.name,
        model.header.n_outputs,
    ):
        # These belong to the old objective, and would stop further training.
        changes |= {"metric": "", "auc_mu_weights": ""}
    return model.footer.parameters | {name: _as_text(value) for name, value in changes.items()}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")


def _refitted_fields(model: Model, refit: Refit, averages: bool) -> dict[str, list[bytes]]:
    ensemble, layout, forest = refit.ensemble, refit.ensemble.layout, model.trees.forest
    nodes = describe_nodes(forest.shape, refit)
    shape, n_trees = nodes.shape, layout.n_trees

    # LightGBM averages a random forest's trees, so each holds the intercept and a whole step.
    n_holders = n_trees if averages else layout.n_outputs
    scale = n_holders // layout.n_outputs
    offset, shrinkage = np.zeros(n_trees), nodes.rate * scale
    offset[:n_holders] = ensemble.intercept[layout.output[:n_holders]]
    n_splits = np.diff(shape.split_start)
    leaf_value = ensemble.leaf_value * scale + layout.per_leaf(offset)
    split_value = nodes.step[: shape.n_splits] * shrinkage.repeat(n_splits) + offset.repeat(
        n_splits
    )
    if averages or ensemble.intercept.any():
        shrinkage[:n_holders] = 1
    if not (np.isfinite(leaf_value).all() and np.isfinite(shrinkage).all()):
        raise ModelError("A refitted leaf is not finite. Raise reg_lambda or set max_delta_step.")

    split_id, leaf_id = model.trees.split_id, forest.leaf_id
    if shape is not forest.shape:
        split_id = split_id[layout.source_splits(forest.shape)]
        leaf_id = leaf_id[layout.source_leaves(forest.shape)]
    splits, leaves = _places(shape.split_start, split_id), _places(shape.leaf_start, leaf_id)
    split_cover, leaf_cover = np.split(_narrow(nodes.cover), [shape.n_splits])
    count = np.minimum(nodes.count, np.iinfo(np.int32).max).astype(np.int32)
    split_count, leaf_count = np.split(count, [shape.n_splits])
    columns = {
        "split_gain": (_narrow(nodes.gain), splits),
        "leaf_value": (leaf_value, leaves),
        "leaf_weight": (leaf_cover, leaves),
        "leaf_count": (leaf_count, leaves),
        "internal_value": (_narrow(split_value), splits),
        "internal_weight": (split_cover, splits),
        "internal_count": (split_count, splits),
        "shrinkage": (shrinkage, 2 * np.arange(n_trees)),
    }
    return {field: format_lists(*column, n_trees) for field, column in columns.items()}


def _narrow(statistic: Host) -> Host:
    """Return finite float32 values: half the text, and more digits than LightGBM keeps of most."""
    return np.fmax(np.fmin(statistic, _FLOAT32_MAX), -_FLOAT32_MAX).astype(np.float32)


def _places(starts: Host, number: Host) -> Host:
    """Return the places for ``format_lists`` of nodes that have these numbers in their trees."""
    return np.repeat(starts[:-1] + np.arange(len(starts) - 1), np.diff(starts)) + number


def _assemble(
    model: Model, header: Header, footer: Footer, chosen: Host, text: dict[str, list[bytes]]
) -> bytes:
    forest = model.trees.forest
    blocks = format_trees(model.trees, chosen, text)
    uses = np.bincount(chosen, minlength=forest.shape.n_trees)[forest.shape.split_tree]
    n_splits_by_feature = np.bincount(forest.feature, uses, forest.n_features).astype(np.int64)
    before = format_header(header, list(map(len, blocks)))
    after = format_footer(footer, header, n_splits_by_feature)
    return b"".join([before.encode(), *blocks, after.encode()])
