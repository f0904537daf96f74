"""The candidates that are compared: each start alone, and corrected for some rounds."""

from dataclasses import dataclass

import numpy as np

from ..problem import Problem
from .corrections import Correction

_STEPS = ((1.0, 10000.0), (1.0, 1000.0), (1.0, 100.0), (0.3, 10.0))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A start, and the first ``n_rounds`` of a correction to it."""

    start: str
    correction: Correction | None = None
    n_rounds: int = 0


def list_corrections(problem: Problem, hessians: dict[str, float]) -> list[Correction]:
    """Return the settings to try. ``hessians`` is the mean row's at each start."""
    options, training = problem.options, problem.training
    corrections = {}
    for start, hessian in hessians.items():
        for rate, rows in _STEPS:
            rates = np.full(problem.layout.n_rounds, rate)
            if options.learning_rate is not None:
                rates = np.asarray(training.learning_rate)
            reg_lambda = rows * hessian if options.reg_lambda is None else options.reg_lambda
            corrections[start, rates[0], reg_lambda] = Correction(start, rates, reg_lambda)
    return list(corrections.values())


def list_stops(n_rounds: int) -> list[int]:
    """Return the rounds after which a correction may stop."""
    return sorted({-(-n_rounds // part) for part in (16, 4, 2, 1)})
