"""The candidates that are compared: each start alone, and corrected for some rounds.

A leaf moves by ``rate * G / (H + λ)``. A full rate with a large λ is close to ridge regression on
the leaves, which suits few rows. A low rate with a small λ is ordinary boosting, which suits many.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Host
from ..problem import Problem
from .corrections import Correction
from .starts import CONSTANT, RESCALED

_RIDGE_ROWS = {CONSTANT: (5.0, 0.5), RESCALED: (15.0, 1.5)}
"""λ at a full rate, in mean rows' hessians for each round, as every round adds to the variance."""

_BOOSTING_ROWS, _BOOSTING_TOTAL = 10.0, 60.0
"""λ, and the sum of the rates, for boosting on top of the rescaled source."""

_STOPS = (16, 4, 1)
"""A correction may stop after one of this many parts of the rounds."""

MOST_CORRECTIONS = 6
MOST_CANDIDATES = 3 + MOST_CORRECTIONS * len(_STOPS)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A start, and the first ``n_rounds`` of a correction to it."""

    start: str
    correction: Correction | None = None
    n_rounds: int = 0


def list_corrections(problem: Problem, hessians: dict[str, float], n_rows: int) -> list[Correction]:
    """Return the settings to try, a plain refit's first. ``hessians`` is a mean row's, by start."""
    layout, options, training = problem.layout, problem.options, problem.training
    assert training.learning_rate is not None and training.reg_lambda is not None
    given_rates, given_lambda = training.learning_rate, training.reg_lambda
    leaf_rows = n_rows * layout.n_trees / layout.n_leaves

    def correction(start: str, rate: float, rows: float) -> Correction:
        """Where the user has fixed one setting, the other moves to shrink about as hard."""
        rates, reg_lambda = np.full(layout.n_rounds, rate), rows * hessians[start]
        if options.learning_rate is not None:
            rates, reg_lambda = given_rates, reg_lambda * given_rates.mean() / rate
        if options.reg_lambda is not None:
            if options.learning_rate is None:
                leaf = leaf_rows * hessians[start]
                rates = np.minimum(rates * (leaf + given_lambda) / (leaf + reg_lambda), 1.0)
            reg_lambda = given_lambda
        return Correction(start, rates, float(reg_lambda))

    tried = [Correction(CONSTANT, given_rates, given_lambda)]
    for start in (start for start in _RIDGE_ROWS if hessians.get(start, 0) > 0):
        tried += [correction(start, 1.0, rows * layout.n_rounds) for rows in _RIDGE_ROWS[start]]
        if start == RESCALED:
            rate = min(_BOOSTING_TOTAL / layout.n_rounds, 1.0)
            tried.append(correction(start, rate, _BOOSTING_ROWS))
    distinct = {(each.start, each.learning_rate.tobytes(), each.reg_lambda): each for each in tried}
    return list(distinct.values())


def list_stops(n_rounds: int) -> list[int]:
    return sorted({-(-n_rounds // parts) for parts in _STOPS})


def prior_weights(candidates: list[Candidate]) -> Host:
    """Return what each candidate deserves before any row is seen, in no set unit.

    The untouched source is favoured: it alone has learnt nothing from these rows, and a few rows
    cannot show the small cost of learning a slope or an intercept.
    """
    corrected = np.array([each.correction is not None for each in candidates])
    alone = [0.2 if each.start in (CONSTANT, RESCALED) else 2.0 for each in candidates]
    return np.where(corrected, 1 / corrected.sum(), alone)
