"""The margins that candidates start from: a constant, the source's, and the source's rescaled."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Host
from ..labels import Sample
from ..monitor import shares_scale
from ..orderings import obeys
from ..problem import Problem
from .judge import Judge

CONSTANT, SOURCE, RESCALED = "constant", "source", "rescaled source"

_PULL = 0.1
"""Coefficients are held back with the weight of this many rows, so that they stay finite when a
fold lacks a class or the source separates its classes."""

_CLOSE_ENOUGH = 0.1
"""Fitting ends when a step gains less than this many rows' loss, which is below the noise."""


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
        return sample.start(self.intercept) + self.slope @ source_sum

    def leaves(self, problem: Problem) -> Host:
        """Return the leaf values that give these margins, less the intercept."""
        layout, source = problem.layout, problem.source
        old = source.ensemble
        slope = self.slope[layout.output, old.layout.output[layout.source_tree]]
        return layout.per_leaf(slope) * source.leaves_behind(layout)


def available_starts(problem: Problem) -> list[str]:
    """Return the starts from which the result can keep its monotone constraints."""
    if not _source_keeps_constraints(problem):
        return [CONSTANT]
    return [CONSTANT, RESCALED, SOURCE] if shares_scale(problem) else [CONSTANT, RESCALED]


def fit_starts(
    names: list[str], problem: Problem, sample: Sample, source_sum: Host, best: Host
) -> dict[str, Start]:
    """Fit the named starts to some rows. ``best`` is the best constant for all rows."""
    n_outputs, n_old = problem.layout.n_outputs, len(source_sum)
    judge = Judge(problem, sample)
    free = np.eye(n_old, dtype=bool) if n_old == n_outputs else np.ones((n_outputs, n_old), bool)
    starts = {CONSTANT: _regress(judge, sample, source_sum, best, np.zeros_like(free))}
    while RESCALED in names:
        starts[RESCALED] = start = _regress(judge, sample, source_sum, best, free)
        # A negative slope would turn a monotone source round.
        if not (problem.rule.direction.any() and (start.slope < 0).any()):
            break
        free &= start.slope >= 0
    if SOURCE in names:
        intercept = problem.source.ensemble.intercept * (sample.base_margin is None)
        starts[SOURCE] = Start(intercept, np.eye(n_outputs))
    return starts


def _regress(judge: Judge, sample: Sample, source_sum: Host, best: Host, free: Host) -> Start:
    """Minimise the loss over the intercept and the ``free`` slopes, by damped Newton steps."""
    has_intercept = sample.base_margin is None
    base = sample.start(best)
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
        gradient, curvature = judge.true_derivatives(margin)
        if pull is None:
            pull = _PULL * curvature.sum(axis=1).mean() / sample.n_rows
        step = np.zeros(free.shape)
        for output, chosen in enumerate(free):
            used = columns[chosen]
            system = (used * curvature[output]) @ used.T + pull * np.eye(len(used))
            slope = used @ gradient[output] + pull * coefficients[output, chosen]
            if len(used) and np.isfinite(system).all():
                step[output, chosen] = -np.linalg.lstsq(system, slope, None)[0]
        change = step @ columns
        for size in 0.25 ** np.arange(6):
            if (lower := judge.mean(trial := margin + size * change)) <= loss:
                break
        else:
            break
        coefficients, margin = coefficients + size * step, trial
        gain, loss = loss - lower, lower
        if not gain > _CLOSE_ENOUGH * loss / sample.n_rows:
            break
    slope = coefficients[:, 1:] / spread
    return Start(best + coefficients[:, 0] - slope @ centre, slope)


def _source_keeps_constraints(problem: Problem) -> bool:
    """Whether the source was fitted under the constraints, or each of its splits obeys them."""
    rule, source = problem.rule, problem.source
    wanted = np.array(problem.training.monotone_constraints or 0)
    if not ((wanted != 0) & (wanted != np.array(source.training.monotone_constraints or 0))).any():
        return True
    return obeys(rule.shape, source.leaves_behind(problem.layout), rule.direction)
