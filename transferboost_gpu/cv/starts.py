"""The margins that candidates start from: a constant, the source's, and the source's rescaled."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Host
from ..labels import Sample
from ..problem import Problem
from .judge import Judge

CONSTANT, SOURCE, RESCALED = "constant", "source", "rescaled source"

_PULL = 0.1
"""Coefficients are held back with the weight of this many rows, so that they stay finite when a
fold lacks a class or the source separates its classes."""


@dataclass(frozen=True, eq=False)
class Start:
    """The margins ``intercept + slope @ (the sum of the source's leaves)``.

    Attributes
    ----------
    intercept : (n_outputs,) float64
        Zero if the rows have base margins.
    slope : (n_outputs, n_source_outputs) float64
        Diagonal unless the number of outputs changes, as only then does each tree serve them all.
    """

    intercept: Host
    slope: Host

    def margin(self, source_sum: Host, sample: Sample) -> Host:
        base = self.intercept[:, None] if sample.base_margin is None else sample.base_margin
        return base + self.slope @ source_sum

    def leaves(self, problem: Problem) -> Host:
        """Return the leaf values that give these margins, less the intercept."""
        layout, source = problem.layout, problem.source
        old = source.ensemble
        slope = self.slope[layout.output, old.layout.output[layout.source_tree]]
        return layout.per_leaf(slope) * old.leaf_value[layout.source_leaves(source.forest.shape)]


def available_starts(problem: Problem) -> list[str]:
    """Return the starts from which the result can keep its monotone constraints."""
    if not _source_keeps_constraints(problem):
        return [CONSTANT]
    return [CONSTANT, RESCALED, SOURCE] if problem.same_loss else [CONSTANT, RESCALED]


def fit_start(name: str, problem: Problem, sample: Sample, source_sum: Host, best: Host) -> Start:
    """Fit a start to some rows. ``best`` is the best constant for all rows."""
    n_outputs, n_old = problem.layout.n_outputs, len(source_sum)
    if name == SOURCE:
        intercept = problem.source.ensemble.intercept * (sample.base_margin is None)
        return Start(intercept, np.eye(n_outputs))

    judge = Judge(problem, sample)
    free = np.eye(n_old, dtype=bool) if n_old == n_outputs else np.ones((n_outputs, n_old), bool)
    free &= name == RESCALED
    while True:
        start = _regress(judge, sample, source_sum, best, free)
        if not (problem.rule.direction.any() and (start.slope < 0).any()):
            return start
        free &= start.slope >= 0


def _regress(judge: Judge, sample: Sample, source_sum: Host, best: Host, free: Host) -> Start:
    """Minimise the loss over the intercept and the ``free`` slopes, by damped Newton steps."""
    has_intercept = sample.base_margin is None
    base = best[:, None] if sample.base_margin is None else sample.base_margin
    centre = source_sum @ judge.share * has_intercept
    centred = source_sum - centre[:, None]
    spread = np.sqrt(centred**2 @ judge.share)
    # A source that gives every row the same margin has no slope, whatever rounding leaves.
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf
    columns = np.vstack([np.ones(sample.n_rows), centred / spread[:, None]])
    free = np.column_stack([np.full(len(free), has_intercept), free])

    coefficients = np.zeros(free.shape)
    margin = base + coefficients @ columns
    loss, pull = judge.mean(margin), None
    for _ in range(30):
        gradient, curvature = _secant_derivatives(judge, margin)
        if pull is None:
            pull = _PULL * curvature.sum(axis=1).mean() / sample.n_rows
        step = np.zeros(free.shape)
        for output, chosen in enumerate(free):
            used = columns[chosen]
            system = (used * curvature[output]) @ used.T + pull * np.eye(len(used))
            slope = used @ gradient[output] + pull * coefficients[output, chosen]
            if np.isfinite(system).all() and pull > 0:
                step[output, chosen] = -np.linalg.solve(system, slope)
        change = step @ columns
        for size in 0.25 ** np.arange(6):
            if (lower := judge.mean(trial := margin + size * change)) <= loss:
                break
        else:
            break
        coefficients, margin = coefficients + size * step, trial
        gain, loss = loss - lower, lower
        if gain <= 1e-6 * loss:
            break
    slope = coefficients[:, 1:] / spread
    return Start(best + coefficients[:, 0] - slope @ centre, slope)


def _secant_derivatives(judge: Judge, margin: Host) -> tuple[Host, Host]:
    """Return gradients, and curvatures with which a Newton step has the right size.

    The hessians of robust and quantile losses are constant or near zero. The gradient over the
    residual gives their iteratively reweighted least squares.
    """
    gradient, hessian = judge.derivatives(margin)
    if judge.loss.starts_at_mean:
        return gradient, hessian
    distance = np.abs(margin - judge.y)
    least = 1e-3 * (distance @ judge.share)[:, None] + np.finfo(float).tiny
    return gradient, np.abs(gradient) / np.maximum(distance, least)


def _source_keeps_constraints(problem: Problem) -> bool:
    """Whether the source was fitted under the constraints, or each of its splits obeys them."""
    rule, source = problem.rule, problem.source
    wanted = np.array(problem.training.monotone_constraints or 0)
    if not ((wanted != 0) & (wanted != np.array(source.training.monotone_constraints or 0))).any():
        return True
    shape = rule.shape
    leaves = source.ensemble.leaf_value[problem.layout.source_leaves(source.forest.shape)]
    low = np.concatenate([np.empty(shape.n_splits), leaves])
    high = low.copy()
    for level in reversed(shape.levels):
        children = shape.child_nodes[level]
        low[level], high[level] = low[children].min(axis=1), high[children].max(axis=1)
    left, right = shape.child_nodes.T
    broken = np.where(rule.direction > 0, high[left] > low[right], low[left] < high[right])
    return not broken[rule.direction != 0].any()
