"""The round loop: the one place where the method lives, for every backend and every team."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Host
from .backends.base import Trees
from .errors import DivergenceError
from .intercept import choose_intercept
from .labels import Sample
from .leaf_rule import LeafRule
from .monitor import Curve, SourceMonitor, TrainingMonitor, shares_scale
from .problem import Problem
from .shard import LeafFinder, SummingShard, upload_trees
from .source import Ensemble
from .team import ALONE, Team

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Fit:
    """What the rounds leave, on the host.

    Attributes
    ----------
    ensemble
        Cut to the best round if stopping was asked for.
    sums : (3, n_leaves) float64
        Gradient, hessian and number of rows, for the ensemble's leaves.
    held_out : (n_evaluation_sets, n_rounds_run + 1) float64
        Mean loss at the start and after each round.
    training_loss, source_loss
        For the report; the latter is the untouched source's, on each evaluation set.
    """

    ensemble: Ensemble
    sums: Host
    held_out: Host
    training_loss: Curve | None = None
    source_loss: Host | None = None


def run_rounds(
    problem: Problem,
    rows: tuple[LeafFinder, Sample],
    evaluation: Sequence[tuple[LeafFinder, Sample]] = (),
    patience: int | None = None,
    team: Team = ALONE,
    advance: Callable[[int], object] = lambda n_rounds: None,
    *,
    report: bool = False,
    rule: LeafRule | None = None,
    intercept: Host | None = None,
) -> Fit:
    """Fit each round's leaves at the margins that the rounds before it left.

    Stops once the last evaluation set has not improved for ``patience`` rounds. ``advance`` is
    told of finished rounds. With ``report``, the losses that only a report shows are found too.
    ``rule`` and ``intercept`` take the place of the problem's own.
    """
    (finder, sample), layout = rows, problem.layout
    backend, round_start = finder.backend, layout.round_start.tolist()
    trees = upload_trees(backend, layout, np.zeros(layout.n_leaves))
    shard = SummingShard(finder, trees, sample, problem.one_hot, problem.gradient)
    solve = backend.solver(rule or problem.rule, trees, shard.sums)
    if intercept is None:
        intercept = choose_intercept(problem, sample, shard, team)
    shard.start(sample.start(intercept))
    scorers = [Scorer(problem, *pair, trees, intercept, team) for pair in evaluation]
    training = before = None
    if report and TrainingMonitor.suits(problem):
        training = TrainingMonitor(problem, shard, sample, team)
    if report and scorers and shares_scale(problem):
        before = SourceMonitor(problem, [(scorer.shard, scorer.sample) for scorer in scorers])

    n_rounds = best = layout.n_rounds
    n_checked = 0
    for first in range(0, layout.n_rounds, backend.rounds_per_check):
        rounds = range(first, min(first + backend.rounds_per_check, layout.n_rounds))
        for number in rounds:
            span = range(round_start[number], round_start[number + 1])
            shard.sum(span, span.start, problem.loss.quantile)
            team.share_sums(backend, shard.sums, shard.leaves_of(span))
            solve(span)
            if training:
                training.reach(number)
            if before:
                before.follow()
            for scorer in scorers:
                scorer.shard.sum(span, span.stop)

        for scorer in scorers:
            scorer.collect(rounds)
        if patience is not None:
            best, n_rounds = _best_round(scorers[-1].losses, patience)
        # Rounds that diverge after the best one do no harm.
        if (n_kept := min(rounds.stop, best)) > n_checked:
            _check_finite(shard, range(n_checked, n_kept), problem)
            n_checked = n_kept
        advance(len(rounds))
        if patience is not None and n_rounds - best >= patience:
            break

    kept = layout if best == layout.n_rounds else layout.first_rounds(best)
    value = backend.download(trees.value[: kept.n_leaves])
    held_out = np.array([scorer.losses[: n_rounds + 1] for scorer in scorers])
    return Fit(
        Ensemble(kept, value, intercept, problem.objective, problem.classes),
        backend.download(shard.sums[:, : kept.n_leaves]),
        held_out.reshape(len(scorers), n_rounds + 1),
        training.finish(rounds.stop).up_to(n_rounds) if training else None,
        before.finish(team) if before else None,
    )


class Scorer:
    """The mean loss of some rows at the start and after each round, summed on the device.

    Summing the loss by leaf lets the pass that serves gradients serve it too.
    """

    def __init__(
        self,
        problem: Problem,
        finder: LeafFinder,
        sample: Sample,
        trees: Trees,
        intercept: Host,
        team: Team = ALONE,
    ) -> None:
        self.shard = SummingShard(finder, trees, sample, problem.one_hot, problem.score)
        self.layout, self.sample, self.team = trees.layout, sample, team
        self.weight = team.total(sample.total_weight)
        self.losses: list[float] = []
        self.shard.start(sample.start(intercept))
        self.shard.sum(range(self.layout.round_start[1]), 0)
        self.collect(range(1))

    def collect(self, rounds: range) -> None:
        """Append the losses of rounds that have been summed."""
        starts = self.layout.leaf_start[self.layout.round_start[rounds.start : rounds.stop + 1]]
        sums = self.shard.backend.download(self.shard.sums[0, int(starts[0]) : int(starts[-1])])
        totals = self.team.total(np.add.reduceat(sums, starts[:-1] - starts[0]))
        self.losses.extend(
            totals / self.layout.n_parallel[rounds.start : rounds.stop] / self.weight
        )


def _best_round(losses: list[float], patience: int) -> tuple[int, int]:
    """Return the best round, from 1, and the round at which patience ran out or the last so far."""
    scores = np.nan_to_num(losses[1:], nan=np.inf, posinf=np.inf)
    rounds = np.arange(1, len(losses))
    improved = scores < np.minimum.accumulate(np.append(np.inf, scores[:-1]))
    best = np.maximum.accumulate(np.where(improved, rounds, 1))
    spent = rounds - best >= patience
    last = int(spent.argmax()) if spent.any() else -1
    return int(best[last]), int(rounds[last])


def _check_finite(shard: SummingShard, rounds: range, problem: Problem) -> None:
    layout, download = problem.layout, shard.backend.download
    leaves = shard.leaves_of(
        range(layout.round_start[rounds.start], layout.round_start[rounds.stop])
    )
    sound = np.isfinite(download(shard.sums[:2, leaves])).all(axis=0)
    sound &= np.abs(download(shard.trees.value[leaves])) < _LARGEST
    if not sound.all():
        tree = np.searchsorted(layout.leaf_start, leaves.start + sound.argmin(), "right") - 1
        custom = problem.loss.family == "custom"
        raise DivergenceError(
            f"The refit diverged: its margins or gradients stopped being finite by round "
            f"{layout.tree_round[tree] + 1}. Lower learning_rate, raise reg_lambda, set "
            "max_delta_step, or rescale the labels and weights."
            + (" The objective's hessian must also never be negative." if custom else "")
        )
