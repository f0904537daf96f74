"""What a split with two leaves reveals of the learning rate and the penalties.

XGBoost stores each node's hessian sum H and weight w, and each split's gain. A leaf's stored
weight includes the learning rate. With the gradient sum ``G = -w (H + lambda) - alpha sign(w)``:

    gain     = sum over both leaves of w^2 (H + lambda), less the parent's     gives the rate
    parent G = sum over both leaves of G                                       checks the penalties

A node held at a bound, by ``max_delta_step`` or a monotone constraint, breaks the second equation.
Splits for which it holds are called sound, and only they are used.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Host, starts_of
from .nodes import Nodes

SOUND = 3e-6
"""The largest relative residual of a sound split."""
ROUNDING = 3e-7
"""The largest median residual that float32 explains."""


def same(first: Host | float, second: Host | float, tolerance: float = 1e-5) -> Host:
    return np.abs(np.subtract(first, second)) <= tolerance * np.abs(second)


class Penalties(NamedTuple):
    """Candidates for lambda and alpha: numbers, or arrays that broadcast against the splits.

    Where leaves may be bounded, some releases add ``2 alpha |w|`` to each node's term of the gain.
    """

    reg_lambda: Any
    reg_alpha: Any
    alpha_in_gain: bool = False


@dataclass(frozen=True, eq=False)
class Twins:
    """Splits whose children are both leaves.

    Attributes
    ----------
    weight, cover : (3, n) float64
        Of the parent, the left leaf and the right leaf.
    value : (2, n) float64
        What the leaves predict.
    """

    tree: Host
    feature: Host
    weight: Host
    cover: Host
    gain: Host
    value: Host

    @classmethod
    def of(cls, nodes: Nodes, inner: bool = False) -> "Twins":
        """With ``inner``, take splits above two splits instead: they show only the penalties."""
        shape, numbers = nodes.forest.shape, nodes.numbers
        first, second = shape.children.T
        splits = np.flatnonzero((first | second) >= 0 if inner else (first & second) < 0)
        tree = shape.split_tree[splits]
        left = nodes.start[tree] + nodes.left[splits]
        trio = np.stack([nodes.of_split[splits], left, left + 1])
        return cls(
            tree,
            nodes.forest.feature[splits],
            numbers["base_weights"][trio].astype(np.float64),
            numbers["sum_hessian"][trio].astype(np.float64),
            numbers["loss_changes"][trio[0]].astype(np.float64),
            numbers["split_conditions"][trio[1:]].astype(np.float64),
        )

    def __len__(self) -> int:
        return len(self.tree)

    def take(self, chosen: Host) -> "Twins":
        places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Twins(*(values.take(places, axis=-1) for values in vars(self).values()))

    def usable(self, most_per_tree: int | None = None) -> "Twins":
        """Return the splits that say anything, thinned evenly in large trees."""
        # An export raises a negative gain to 1e-30.
        places = np.flatnonzero((self.gain > 1e-29) & self.weight[1:].any(axis=0))
        if most_per_tree:
            tree = self.tree[places]
            counts = np.bincount(tree)
            rank = np.arange(len(places)) - starts_of(counts)[tree]
            places = places[rank % (-(-counts // most_per_tree))[tree] == 0]
        return self.take(places)

    def leaf_factor(self) -> Host:
        """Return the leaves' value over their weight, or NaN where the two disagree on it."""
        left, right = self.value / self.weight[1:]
        factor = np.fmax(left, right)
        return np.where(same(np.fmin(left, right), factor), factor, np.nan)

    def rate(self, penalties: Penalties) -> Host:
        """Return the factor in the leaves' weights that gives each split its gain."""
        terms = [self.weight[i] ** 2 * (self.cover[i] + penalties.reg_lambda) for i in range(3)]
        parent, leaves = self.gain + terms[0], terms[1] + terms[2]
        if not penalties.alpha_in_gain:
            return np.sqrt(leaves / parent)
        sizes = np.abs(self.weight)
        parent = parent + 2 * penalties.reg_alpha * sizes[0]
        linear = penalties.reg_alpha * (sizes[1] + sizes[2])
        return (linear + np.sqrt(linear**2 + leaves * parent)) / parent

    def imbalance(self, penalties: Penalties) -> tuple[Host, Host]:
        """Return the parent's gradient sum less its leaves', and the size of those terms."""
        rate = self.rate(penalties)
        parent, left, right = (
            weight * (cover + penalties.reg_lambda) / scale + penalties.reg_alpha * np.sign(weight)
            for weight, cover, scale in zip(self.weight, self.cover, (1, rate, rate), strict=True)
        )
        return parent - left - right, np.abs(parent) + np.abs(left) + np.abs(right)

    def residual(self, penalties: Penalties) -> Host:
        imbalance, size = self.imbalance(penalties)
        # A weight of zero stands for any gradient sum that alpha cancels.
        slack = penalties.reg_alpha * (self.weight == 0).sum(axis=0)
        return np.fmin(np.maximum(np.abs(imbalance) - slack, 0) / size, 1)
