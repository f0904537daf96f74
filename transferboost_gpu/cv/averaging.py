"""Weighs the candidates so that their average has a low held-out loss.

Picking the one best candidate follows the noise of a few rows, and so do weights that only
minimise the loss. A penalty on their relative entropy from prior weights spreads them over the
candidates that the rows cannot tell apart, and fades as the rows grow.
"""

import numpy as np

from ..arrays import Host
from .judge import Judge

_PENALTY = 2.0
"""In units of the log-likelihood of all rows."""

_HOPELESS = 4.0
"""A candidate with this many times the best one's loss gets no weight."""

_LEAST_WEIGHT = 0.002


def choose_weights(judge: Judge, margins: Host, losses: Host, prior: Host, n_rows: float) -> Host:
    """Return weights that sum to 1, for (n_candidates, n_outputs, n_rows) held-out margins.

    ``losses`` are the candidates' own, and ``n_rows`` how many equal rows the evidence is worth.
    """
    best = losses.argmin()
    weights = np.zeros(len(margins))
    penalty = _PENALTY * judge.dispersion(margins[best]) / n_rows
    if not 0 < penalty < np.inf:
        weights[best] = 1.0
        return weights
    kept = losses <= _HOPELESS * losses[best]
    prior = prior[kept] / prior[kept].sum()
    likely = prior * np.exp((losses[best] - losses[kept]) / penalty)
    first = 0.99 * likely / likely.sum() + 0.01 * prior
    weights[kept] = _minimise(judge, margins[kept], first, prior, penalty)
    weights[weights < _LEAST_WEIGHT] = 0.0
    return weights / weights.sum()


def _minimise(judge: Judge, margins: Host, weights: Host, prior: Host, penalty: float) -> Host:
    """Take Newton steps in the relative change of each weight, which keeps them all positive."""

    def cost(weights: Host) -> float:
        loss = judge.mean(np.tensordot(weights, margins, 1))
        return loss / penalty + float(weights @ np.log(weights / prior))

    current = cost(weights)
    for _ in range(30):
        average = np.tensordot(weights, margins, 1)
        gradient, curvature = judge.true_derivatives(average)
        root = np.sqrt(weights)
        offsets = (margins - average).reshape(len(margins), -1)
        slope = offsets @ gradient.ravel() / penalty + np.log(weights / prior)
        offsets *= np.sqrt(curvature.ravel() / penalty)
        system = offsets @ offsets.T * np.outer(root, root) + np.eye(len(root))
        if not np.isfinite(system).all():
            break
        # The second solution is what takes the step back to weights that sum to 1.
        free, back = np.linalg.lstsq(system, np.column_stack([root * slope, root]), None)[0].T
        change = (back * (root @ free) / (root @ back) - free) / root
        for size in 0.5 ** np.arange(12):
            step = size * change
            trial = np.maximum(weights * np.where(step > 0, 1 + step, np.exp(step)), 1e-12)
            if (lower := cost(trial := trial / trial.sum())) <= current:
                break
        else:
            break
        weights, gain, current = trial, current - lower, lower
        if gain < 0.01:
            break
    return weights
