"""The weighted average of the candidates, which is one model because all have the same splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Host
from ..errors import DivergenceError
from ..labels import Sample
from ..problem import Problem
from .averaging import choose_weights
from .candidates import Candidate, prior_weights
from .corrections import Correction
from .folds import Fold
from .judge import Judge
from .search import Search
from .starts import Start


@dataclass(frozen=True, eq=False)
class Blend:
    """What cross-validation chose.

    Attributes
    ----------
    weights, losses : (n_candidates,) float64
        Each candidate's share, and its own mean loss on held-out rows.
    loss
        That of the average. It is a little optimistic, as the weights were chosen on those rows.
    start
        The average of the candidates' starts.
    leaves : (n_leaves,) float64
        The average of the candidates' leaves, their starts' included.
    """

    candidates: list[Candidate]
    weights: Host
    losses: Host
    loss: float
    start: Start
    leaves: Host

    def describe(self, n_folds: int) -> dict[str, Any]:
        """Return plain data for the report."""

        def entry(number: int) -> dict[str, Any]:
            each = self.candidates[number]
            correction = each.correction
            return {
                "weight": float(self.weights[number]),
                "start": each.start,
                "learning_rate": correction and float(correction.learning_rate.mean()),
                "reg_lambda": correction and correction.reg_lambda,
                "rounds": each.n_rounds,
                "loss": float(self.losses[number]),
            }

        order = np.argsort(-self.weights, kind="stable")
        slope = self.start.slope
        slope = slope.diagonal() if len(slope) == slope.shape[1] else slope
        return {
            "folds": n_folds,
            "candidates": len(self.candidates),
            "loss": self.loss,
            "source_slope": slope.squeeze().tolist(),
            "chosen": [entry(number) for number in order if self.weights[number]],
        }


def cross_validate(
    problem: Problem,
    search: Search,
    sample: Sample,
    folds: Sequence[Fold],
    advance: Callable[[int], object],
) -> Blend:
    """Weigh the candidates by their held-out margins, and fit those with weight to all rows."""
    candidates, margins = search.candidates, search.held_out_margins(folds, advance)
    rows = np.concatenate([fold.held_out for fold in folds])
    judge = Judge(problem, sample.take(rows))
    losses = np.array([judge.mean(margin) for margin in margins])
    # A row that is held out several times is still one row.
    n_rows = 1 / (np.bincount(rows, judge.share) ** 2).sum()

    fitted: dict[Correction | None, Host] = {None: np.zeros(problem.layout.n_leaves)}
    while True:
        if not np.isfinite(losses).any():
            raise DivergenceError(
                "No candidate has a finite loss on the held-out rows. Rescale the labels, weights "
                "or base margins."
            )
        weights = choose_weights(judge, margins, losses, prior_weights(candidates), n_rows)
        chosen = [(each, w) for each, w in zip(candidates, weights, strict=True) if w]
        wanted = {each.correction for each, _ in chosen}
        if not (new := [each for each in search.corrections if each in wanted - fitted.keys()]):
            break
        fitted.update(search.correct(new, advance).items())
        diverged = [each for each in new if np.isnan(fitted[each]).any()]
        if not diverged:
            break
        losses[[each.correction in diverged for each in candidates]] = np.inf

    starts = [search.starts[each.start] for each in candidates]
    start = Start(
        weights @ np.array([each.intercept for each in starts]),
        np.tensordot(weights, [each.slope for each in starts], 1),
    )
    leaves, leaf_round = start.leaves(problem), problem.layout.per_leaf(problem.layout.tree_round)
    for each, weight in chosen:
        leaves += weight * (leaf_round < each.n_rounds) * fitted[each.correction]
    loss = judge.mean(np.tensordot(weights[weights > 0], margins[weights > 0], 1))
    return Blend(candidates, weights, losses, loss, start, leaves)
