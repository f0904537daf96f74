"""Covers, counts and gains of refitted trees, for SHAP values, importances and dumps."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Host
from ..shape import Shape
from ..source import Refit


@dataclass(frozen=True, eq=False)
class NodeStatistics:
    """What the new rows say of each node.

    Attributes
    ----------
    shape
        Of the refitted trees.
    rate : (n_trees,) float64
        The learning rate of each tree: its round's, divided among parallel trees.
    cover, count, step : (n_splits + n_leaves,) float64
        For all splits, then all leaves. ``cover`` is the hessian sum. It and ``count`` are
        positive even for an empty leaf, as SHAP divides by them, and a split's is the sum of its
        children's. ``step`` is the node's Newton step before the learning rate.
    gain : (n_splits,) float64
        Positive, because LightGBM leaves any other split out of its importances.
    """

    shape: Shape
    rate: Host
    cover: Host
    count: Host
    step: Host
    gain: Host


def describe_nodes(source_shape: Shape, refit: Refit) -> NodeStatistics:
    layout, training = refit.ensemble.layout, refit.training
    assert training.learning_rate is not None
    shape = source_shape.take(layout.source_tree)
    gradient, hessian, count = refit.sums
    tree_cover = np.add.reduceat(hessian, layout.leaf_start[:-1])
    least_cover = layout.per_leaf(np.clip(1e-6 * tree_cover, 1e-30, 1e-6))
    gradient, cover, count = shape.sum_upward(
        np.stack([gradient, np.maximum(hessian, least_cover), np.maximum(count, 1)])
    )
    alpha = training.reg_alpha or 0.0
    pull = np.clip(gradient, -alpha, alpha) - gradient
    step = pull / (cover + training.reg_lambda)
    quality = pull * step
    left, right = shape.child_nodes.T
    gain = quality[left] + quality[right] - quality[: shape.n_splits]
    rate = (training.learning_rate / layout.n_parallel)[layout.tree_round]
    return NodeStatistics(shape, rate, cover, count, step, np.clip(gain, 1e-30, 1e38))
