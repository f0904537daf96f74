"""Fit lambda and alpha to a model's splits, of which many may be bounded and must be left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Host
from .twins import ROUNDING, SOUND, Penalties, Twins

_N_SPLITS = 192
_N_STARTS = 96


class Fit(NamedTuple):
    """Penalties, and how far from the truth each may be."""

    penalties: Penalties
    lambda_error: float
    alpha_error: float
    n_sound: int

    @property
    def is_sharp(self) -> bool:
        """False where the leaves hold so many rows that rounding hides lambda."""
        return self.lambda_error <= 0.05 * max(self.penalties.reg_lambda, 1)


def shortest(value: float, error: float, preferred: Sequence[float] = ()) -> float:
    """Return a preferred number within ``error`` of ``value``, else the shortest decimal there."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(7))
    options = (option for group in (preferred, (0.0,), rounded) for option in group)
    return next((option for option in options if abs(option - value) <= error), value)


def explains(twins: Twins, penalties: Penalties) -> bool:
    """Whether nearly every split is sound, to no more than rounding."""
    residual = twins.residual(penalties)
    return bool((residual < SOUND).mean() >= 0.95 and (residual < ROUNDING).mean() >= 0.8)


def fit_penalties(twins: Twins, told: Sequence[Penalties]) -> Fit | None:
    """Return the penalties that make most splits sound, as ``told`` if the fit allows that."""
    places = np.flatnonzero(twins.weight.all(axis=0))
    twins = twins.take(np.random.default_rng(0).permutation(places)[:_N_SPLITS])
    best = None
    for free_alpha, alpha_in_gain in (False, False), (True, False), (True, True):
        fit = _fit(twins, free_alpha, alpha_in_gain)
        # One unknown more makes a split or two sound by itself.
        if fit and (best is None or fit.n_sound > 1.05 * best.n_sound + 1):
            best = fit
        if best and best.n_sound >= 0.95 * len(twins):
            break
    if best is None:
        return None
    reg_lambda, reg_alpha, alpha_in_gain = best.penalties
    penalties = Penalties(
        shortest(reg_lambda, best.lambda_error, [other.reg_lambda for other in told]),
        shortest(reg_alpha, best.alpha_error, [other.reg_alpha for other in told]),
        alpha_in_gain,
    )
    return best._replace(penalties=penalties)


def _fit(twins: Twins, free_alpha: bool, alpha_in_gain: bool) -> Fit | None:
    """Solve a few splits at a time exactly, and refine the solution that suits most others."""
    n_unknowns = 1 + free_alpha
    if len(twins) <= n_unknowns:
        return None
    groups = twins.take(np.arange(_N_STARTS * n_unknowns).reshape(_N_STARTS, -1) % len(twins))
    starts = Penalties(np.ones((_N_STARTS, 1)), np.zeros((_N_STARTS, 1)), alpha_in_gain)
    for _ in range(8):
        starts, _, _ = _improve(groups, starts, free_alpha)
    winner = np.log(twins.residual(starts) + 1e-7).sum(axis=1).argmin()
    found = Penalties(starts.reg_lambda[winner], starts.reg_alpha[winner], alpha_in_gain)

    for tolerance in SOUND, SOUND, 1e-6:
        sound = twins.take(twins.residual(found) < tolerance)
        found, lambda_spread, alpha_spread = _improve(sound, found, free_alpha)
    residual = twins.residual(found)
    n_near_misses = int(((residual >= SOUND) & (residual < 30 * SOUND)).sum())
    residual = residual[residual < SOUND]
    # Splits that pass by chance fill the tolerance evenly, and many more just miss it.
    enough = min(n_unknowns + 3 + n_near_misses // 2, len(twins))
    if len(residual) < enough or np.median(residual) > ROUNDING:
        return None
    noise = 6 * max(float(np.sqrt(np.mean(residual**2))), 4e-8)
    reg_lambda, reg_alpha = found.reg_lambda.item(), found.reg_alpha.item()
    return Fit(
        Penalties(reg_lambda, reg_alpha, alpha_in_gain),
        noise * lambda_spread.item() + 1e-6 * reg_lambda,
        noise * alpha_spread.item() + 1e-6 * reg_alpha,
        len(residual),
    )


def _improve(twins: Twins, at: Penalties, free_alpha: bool) -> tuple[Penalties, Host, Host]:
    """Take a Gauss-Newton step along the last axis; give each unknown's error per unit of noise."""

    def dot(first: Host, second: Host) -> Host:
        return (first * second).sum(axis=-1, keepdims=True)

    imbalance, size = twins.imbalance(at)
    residual = imbalance / size
    nudge = 1e-6 * (twins.cover[0] + at.reg_lambda)
    nudged, _ = twins.imbalance(at._replace(reg_lambda=at.reg_lambda + nudge))
    by_lambda = (nudged - imbalance) / (nudge * size)
    lambda_norm, lambda_pull = dot(by_lambda, by_lambda), dot(by_lambda, residual)
    if free_alpha:
        nudged, _ = twins.imbalance(at._replace(reg_alpha=at.reg_alpha + 1e-6 * size))
        by_alpha = (nudged - imbalance) / (1e-6 * size**2)
        alpha_norm, alpha_pull = dot(by_alpha, by_alpha), dot(by_alpha, residual)
        shared = dot(by_lambda, by_alpha)
    else:
        alpha_norm, alpha_pull, shared = np.ones(1), np.zeros(1), np.zeros(1)
    determinant = lambda_norm * alpha_norm - shared**2
    reg_lambda = at.reg_lambda - (alpha_norm * lambda_pull - shared * alpha_pull) / determinant
    reg_alpha = at.reg_alpha - (lambda_norm * alpha_pull - shared * lambda_pull) / determinant
    return (
        at._replace(reg_lambda=np.fmax(reg_lambda, 0), reg_alpha=np.fmax(reg_alpha, 0)),
        np.sqrt(alpha_norm / determinant),
        np.sqrt(lambda_norm / determinant) * free_alpha,
    )
