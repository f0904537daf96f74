"""A refit in XGBoost's terms: the source's nodes with new leaves, covers, gains and objective."""

from dataclasses import replace

import numpy as np

from ...arrays import Host, starts_of, take_segments
from ...errors import DivergenceError
from ...source import Refit
from ..statistics import describe_nodes
from ..stored import KEY, dump_settings
from .booster import reads_score_lists
from .document import Document
from .nodes import Nodes
from .objective import SOFTMAX, base_score_of, margin_of, write_objective
from .table import Column, TreeTable

_STALE_ATTRIBUTES = {"best_iteration", "best_ntree_limit", "best_score", "scikit_learn"}
_LARGEST = float(np.finfo(np.float32).max)


def export(source: Document, nodes: Nodes, refit: Refit) -> tuple[Document, TreeTable]:
    ensemble, layout = refit.ensemble, refit.ensemble.layout
    objective = write_objective(
        ensemble.objective, layout.n_outputs, refit.training.scale_pos_weight
    )
    base_score, remainder = _split_intercept(ensemble.intercept, objective["name"], source.version)
    leaf_value = ensemble.leaf_value
    if remainder.any():
        share = remainder[layout.output] / layout.n_parallel[0] * (layout.tree_round == 0)
        leaf_value = leaf_value + layout.per_leaf(share)
    if not (np.abs(leaf_value).max() <= _LARGEST and np.isfinite(base_score).all()):
        raise DivergenceError(
            "The refitted leaves do not fit in XGBoost's float32. Scale the target down."
        )

    # XGBoost expects a round's trees to be grouped by output.
    order = np.argsort(layout.tree_round * layout.n_outputs + layout.output, kind="stable")
    numbers = {
        name: column.take(order) for name, column in _numbers(nodes, refit, leaf_value).items()
    }
    kept = {key: text for key, text in source.attributes.items() if key not in _STALE_ATTRIBUTES}
    document = replace(
        source,
        attributes=kept | {KEY: dump_settings(refit)},
        objective=objective,
        n_classes=layout.n_outputs if ensemble.objective.name in SOFTMAX else 0,
        n_outputs=layout.n_outputs,
        base_score=base_score,
        score_estimated=True,
        output=layout.output[order],
        round_start=layout.round_start,
        drop_weight=None if source.drop_weight is None else np.ones(layout.n_trees, np.float32),
    )
    return document, nodes.table(layout.source_tree[order], numbers)


def _split_intercept(intercept: Host, native: str, version: tuple[int, ...]) -> tuple[Host, Host]:
    """Return ``base_score``, and what it cannot hold and the first round's leaves must.

    That is the digits which a float32 probability near 1 lacks, and the differences between
    outputs where the source's release or the installed one has a single score.
    """
    held = intercept[:1]
    if np.ptp(intercept) > 0:
        held = intercept if reads_score_lists(version) else np.zeros(1)
    base_score = base_score_of(held, native)
    remainder = intercept - margin_of(base_score, native, clipped=False)
    # A link rounds a margin near zero as much as one near 1.
    has_link = base_score != held.astype(np.float32)
    is_rounding = np.abs(remainder) <= 2.0**-22 * np.maximum(np.abs(intercept), has_link)
    return base_score, np.where(is_rounding, 0.0, remainder)


def _numbers(nodes: Nodes, refit: Refit, leaf_value: Host) -> dict[str, Column]:
    """Return the float32 fields of the refitted trees, in the layout's order."""
    layout, shape = refit.ensemble.layout, nodes.forest.shape
    statistics = describe_nodes(shape, refit)
    start, splits, leaves = nodes.start, nodes.of_split, nodes.of_leaf
    conditions = nodes.numbers["split_conditions"]
    if statistics.shape is not shape:
        start = starts_of(np.diff(nodes.start)[layout.source_tree])
        shift = start[:-1] - nodes.start[layout.source_tree]
        splits = splits[layout.source_splits(shape)] + shift[statistics.shape.split_tree]
        leaves = leaves[layout.source_leaves(shape)] + layout.per_leaf(shift)
        conditions = conditions[take_segments(nodes.start, layout.source_tree)]

    def spread(at_splits: Host, at_leaves: Host | float) -> Column:
        values = np.zeros(start[-1], np.float32)
        values[splits], values[leaves] = at_splits, at_leaves
        return Column.cut(values, start)

    # Base weights are plain Newton steps, times the rate in a leaf, as in the trees that XGBoost
    # grows, so the rate can be recovered. A lone leaf would imply a false rate, and gets none.
    n_splits = len(splits)
    step = np.clip(statistics.step, -_LARGEST, _LARGEST)
    leaf_weight = np.clip(step[n_splits:] * layout.per_leaf(statistics.rate), -_LARGEST, _LARGEST)
    leaf_weight[layout.leaf_start[:-1][np.diff(layout.leaf_start) == 1]] = 0
    cover = np.minimum(statistics.cover, _LARGEST)
    return {
        "base_weights": spread(step[:n_splits], leaf_weight),
        "loss_changes": spread(statistics.gain, 0),
        "split_conditions": spread(conditions[splits], leaf_value),
        "sum_hessian": spread(cover[:n_splits], cover[n_splits:]),
    }
