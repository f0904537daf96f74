"""Finds the constant margin that a refit starts from."""

import numpy as np

from .arrays import Host
from .labels import Sample, count_classes
from .problem import Problem
from .shard import SummingShard
from .team import Team

_ABSENT_PRIOR = 1e-6
"""The probability that a class with no rows starts at, or half the rarest class's if less."""


def choose_intercept(problem: Problem, sample: Sample, shard: SummingShard, team: Team) -> Host:
    """Return the (n_outputs,) intercept: given, or else the constant that minimises the loss."""
    loss, decay = problem.loss, problem.options.decay_rate
    if sample.base_margin is not None:
        return np.zeros(problem.layout.n_outputs)
    if problem.options.base_score is not None:
        intercept = given_intercept(problem)
    elif loss.quantile is not None:
        intercept = _quantiles(shard, sample, loss.quantile)
    elif loss.starts_at_mean:
        intercept = _link_of_mean(problem, sample, team)
    else:
        builtin = loss.family != "custom"
        guess = _mean(problem, sample, team) if builtin else np.zeros(problem.layout.n_outputs)
        intercept = _find_root(shard, team, guess)
    return (
        decay * problem.source.ensemble.intercept + (1 - decay) * intercept if decay else intercept
    )


def given_intercept(problem: Problem) -> Host:
    given, n_outputs = problem.options.base_score, problem.layout.n_outputs
    score = np.asarray(given)
    if score.dtype.kind not in "iuf" or score.shape not in ((), (1,), (n_outputs,)):
        raise ValueError(f"base_score is {given!r}. Pass a number, or one for each output.")
    score = np.full(n_outputs, score, np.float64)
    with np.errstate(all="ignore"):
        if problem.objective.sqrt:
            score = np.sign(score) * np.sqrt(np.abs(score))
        # What logitraw predicts is the margin itself.
        intercept = score if problem.objective.name == "logitraw" else problem.loss.link(score)
    if not np.isfinite(intercept).all():
        raise ValueError(
            f"base_score is {given!r}, which the {problem.objective.name} loss cannot predict. "
            "Give it as a prediction: a probability between 0 and 1, or a mean."
        )
    return intercept


def _mean(problem: Problem, sample: Sample, team: Team) -> Host:
    label, weight, (negative, positive) = sample.label, sample.weight, problem.balance

    def total(values: Host) -> Host:
        if weight is None:
            return values.sum(axis=1, dtype=np.float64 if values.dtype.kind == "f" else np.int64)
        return np.einsum("kn,n->k", values, weight)

    total_weight = sample.total_weight
    if problem.classes is not None and (problem.one_hot or weight is not None):
        counts = count_classes(label[0], weight, len(problem.classes))
        # From the same sums, so that a class with all of the weight has a mean of exactly 1.
        sums = ones = counts if problem.one_hot else counts[1:]
        total_weight = counts.sum()
    else:
        sums = total(label)
        ones = total(label == 1) if positive != negative else sums * 0
    sums, ones, weights = team.total(np.stack([sums, ones, np.full(len(sums), total_weight)]))
    extra = (positive - negative) * ones
    return (negative * sums + extra) / (negative * weights + extra)


@np.errstate(all="ignore")
def _link_of_mean(problem: Problem, sample: Sample, team: Team) -> Host:
    mean, loss = _mean(problem, sample, team), problem.loss
    if loss.labels != "numbers" and np.count_nonzero(mean) > 1:
        prior = min(_ABSENT_PRIOR, mean[mean > 0].min() / 2)
        mean = np.where(mean == 0, prior, mean)
    intercept = loss.link(mean)
    if not np.isfinite(intercept).all():
        raise ValueError(
            f"The rows with weight have only one class, or only zeros, so the {loss.family} loss "
            "has no finite best constant. Pass rows with other labels too."
        )
    # Softmax leaves a constant open. XGBoost centres its margins, and LightGBM does not.
    centred = loss.family == "softmax" and problem.source.schema.library == "xgboost"
    return intercept - intercept.mean() if centred else intercept


def _quantiles(shard: SummingShard, sample: Sample, alpha: float) -> Host:
    backend, targets = shard.backend, shard.targets
    leaf = backend.xp.zeros(sample.n_rows, "uint8")
    totals = backend.upload(np.array([[sample.total_weight], [sample.n_rows]]))
    shard.start(np.zeros((len(shard.margin), 1)))
    quantiles = [
        backend.leaf_quantiles(
            leaf, targets.label[k], shard.margin[k], targets.weight, totals, alpha
        )
        for k in range(len(sample.label))
    ]
    return np.concatenate([backend.download(quantile) for quantile in quantiles])


@np.errstate(all="ignore")
def _find_root(shard: SummingShard, team: Team, guess: Host) -> Host:
    """Return, for each output, the constant margin at which the total gradient changes sign."""
    layout = shard.trees.layout
    span = range(layout.round_start[1])
    leaves = shard.leaves_of(span)
    output = np.repeat(layout.output[: span.stop], np.diff(layout.leaf_start[: span.stop + 1]))

    def totals(margin: Host) -> Host:
        shard.start(margin[:, None])
        shard.sum(span, 0)
        sums = team.total(shard.backend.download(shard.sums[:2, leaves]))
        slope, curvature, size = (np.bincount(output, row) for row in (*sums, np.abs(sums[0])))
        # Where the loss is flat, the sign of mere rounding would set the backends apart.
        return np.stack([np.where(np.abs(slope) < 1e-12 * size, 0.0, slope), curvature])

    # Walk downhill in growing strides until the gradient turns, then close in on the turn.
    near, (near_slope, curvature) = guess, totals(guess)
    stride = -np.sign(near_slope) * np.fmin(np.abs(near_slope / curvature), 1 + np.abs(guess))
    far, far_slope = near, near_slope
    for _ in range(200):
        open_ended = np.sign(near_slope) * np.sign(far_slope) > 0
        if not open_ended.any():
            break
        slope = totals(point := far + stride)[0]
        # A stride into overflow, or out of the loss's domain, is taken back and shortened.
        moves = open_ended & np.isfinite(slope)
        near, near_slope = np.where(moves, [far, far_slope], [near, near_slope])
        far, far_slope = np.where(moves, [point, slope], [far, far_slope])
        stride = np.where(moves, 2 * stride, stride / 4)
    if not (np.sign(near_slope) * np.sign(far_slope) <= 0).all():
        raise ValueError(
            "No constant margin minimises this objective: its gradient is not finite, or never "
            "changes sign, on these labels. Check the function, or pass base_score."
        )
    tolerance = 8 * np.spacing(np.maximum(np.abs(near), np.abs(far)))
    widths = [np.full_like(far, np.inf)] * 3
    while (searching := (far_slope != 0) & (np.abs(near - far) > tolerance)).any():
        # The Illinois method: a secant step, which halves the slope of an end that stays. It gives
        # way to bisection where three steps have not halved the interval.
        width, share = np.abs(near - far), far_slope / (far_slope - near_slope)
        share = np.where(np.isfinite(share) & (width <= widths[-3] / 2), share, 0.5)
        step = np.clip(share * width, tolerance / 2, width - tolerance / 2)
        point = np.where(searching, far + np.sign(near - far) * step, far)
        slope = totals(point)[0]
        crossed = np.sign(slope) != np.sign(far_slope)
        near, near_slope = np.where(crossed, [far, far_slope], [near, near_slope / 2])
        far, far_slope = point, slope
        widths.append(width)
    return far
