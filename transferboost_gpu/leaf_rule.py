"""How a leaf's gradient and hessian sums become its value, written once for every backend."""

from dataclasses import dataclass
from typing import Any

from .arrays import Array, Host
from .shape import Shape


@dataclass(frozen=True, eq=False)
class LeafRule:
    """A leaf's value is ``offset + rate * step``.

    Unless the rule is ``top_down``, the step is ``self.step`` of the leaf's sums. Otherwise that
    is found for every node, the root takes its own with infinite bounds, and ``divide`` settles
    the children of each split in turn.

    Attributes
    ----------
    shape
        Of the trees being fitted.
    rate : (n_trees,) float64
    offset : (n_leaves,) float64
    node_lambda : (n_splits + n_leaves,) float64
        The L2 penalty of all splits, then all leaves.
    direction : (n_splits,) float64
        1 where the right side must not be below the left, -1 for the reverse, else 0.
    """

    shape: Shape
    rate: Host
    offset: Host
    node_lambda: Host
    direction: Host
    reg_alpha: float
    max_delta_step: float
    path_smooth: float

    @property
    def top_down(self) -> bool:
        return self.path_smooth > 0 or bool(self.direction.any())

    def step(self, xp: Any, gradient: Array, hessian: Array, reg_lambda: Array) -> tuple[Array]:
        """The Newton step of a node: 0 where it has neither hessian nor penalty."""
        if self.reg_alpha > 0:
            gradient = gradient - xp.clip(gradient, -self.reg_alpha, self.reg_alpha)
        stiffness = hessian + reg_lambda
        step = gradient / xp.where(stiffness > 0, -stiffness, -xp.inf)
        if self.max_delta_step > 0:
            step = xp.clip(step, -self.max_delta_step, self.max_delta_step)
        return (step,)

    def divide(
        self,
        xp: Any,
        parent: Array,
        lower: Array,
        upper: Array,
        direction: Array,
        left: Array,
        left_count: Array,
        right: Array,
        right_count: Array,
    ) -> tuple[Array, ...]:
        """From a split's settled step and bounds, and its children's own steps and row counts,
        return the step, lower bound and upper bound of the left child, then of the right."""

        def settle(step: Array, count: Array) -> Array:
            if self.path_smooth > 0:
                smoothed = (count * step + self.path_smooth * parent) / (count + self.path_smooth)
                step = xp.where(count > 0, smoothed, 0.0)
            return xp.minimum(xp.maximum(step, lower), upper)

        left, right = settle(left, left_count), settle(right, right_count)
        middle = (left + right) / 2
        rising, falling = direction > 0, direction < 0

        def bound(step: Array, floored: Array, capped: Array) -> tuple[Array, ...]:
            low, high = xp.where(floored, middle, lower), xp.where(capped, middle, upper)
            return xp.minimum(xp.maximum(step, low), high), low, high

        return *bound(left, falling, rising), *bound(right, rising, falling)
