"""The learning rates and the leaf clip that a model's trees bear out, whatever it claims."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...arrays import Host, starts_of
from ...source import Ensemble
from .document import Document
from .nodes import Nodes
from .penalties import Fit, explains, fit_penalties, shortest
from .twins import SOUND, Penalties, Twins, same

_MOST_STAGES = 4
_TWINS_PER_TREE = 12
_QUANTILES = {"absolute", "quantile", "multi_quantile"}
_ROUNDS_OF_A_TREND = 8


def belies_squared_error(document: Document, nodes: Nodes) -> bool:
    """Whether the hessians are a custom loss's, which XGBoost saves as squared error.

    Under squared error a root's cover is the weight of its rows, so only sampling of weighted rows
    makes it both fractional and different in every round. That shows no trend, and XGBoost would
    have estimated a ``base_score``, which for a custom loss it leaves at 0.5.
    """
    roots = nodes.start[document.round_start[:-1][:_ROUNDS_OF_A_TREND]]
    covers = nodes.numbers["sum_hessian"]
    first_trees = covers[: nodes.start[document.round_start[:3][-1]]]
    if len(roots) < 2 or (first_trees == np.rint(first_trees)).all():
        return False
    with np.errstate(all="ignore"):
        cover = covers[roots].astype(np.float64)
        rise = np.where(same(cover[1:], cover[:-1]), 0, np.sign(np.diff(cover)))
    if document.score_estimated and document.version >= (2, 0):
        return bool(rise.all() and (document.base_score == 0.5).all())
    return len(roots) == _ROUNDS_OF_A_TREND and bool(abs(rise.sum()) == len(rise))


class Evidence:
    """Measurements from the trees.

    Attributes
    ----------
    rate : (n_rounds,) float64
        NaN where a round does not show it.
    stages
        The penalties of each stage of training, None where they are too faint to tell, with the
        number of rounds that they explain.
    """

    def __init__(self, nodes: Nodes, ensemble: Ensemble, told: Sequence[Penalties]) -> None:
        self._nodes, self._layout = nodes, ensemble.layout
        self.twins = Twins.of(nodes)
        # Up to 3.3 these losses overwrite a leaf's value; its base weight keeps the Newton step.
        self._is_quantile = ensemble.objective.name in _QUANTILES
        self._reset = self._is_quantile and (
            len(self.twins) < 2 or np.isnan(self.twins.leaf_factor()).any()
        )
        self.rate = np.full(self._layout.n_rounds, np.nan)
        self.stages: list[tuple[Penalties | None, int]] = []
        self._used: list[Penalties] = []

        twins = self.twins.usable(_TWINS_PER_TREE)
        self.has_splits = len(twins) > 0
        # Zero weights hide alpha and leave slack in the check, so they are a last resort.
        self._checkable = twins.weight.all(axis=0).any()
        twins = twins.take(
            ~self._look_clipped(twins) & (twins.weight.all(axis=0) | ~self._checkable)
        )
        while len(twins) and len(self.stages) < _MOST_STAGES and self._add_stage(twins, told):
            twins = twins.take(np.isnan(self.rate)[self._layout.tree_round[twins.tree]])
        if np.isnan(self.rate).any() and not self._reset:
            self._measure_lone_leaves()

    def _look_clipped(self, twins: Twins) -> Host:
        """Mark splits with a node at a peak that recurs, as some of them pass for sound."""
        of_splits, of_leaves = self._peaks
        rounds = self._layout.tree_round[twins.tree]
        at_top = (of_splits == of_splits.max()) & (of_splits > 0)
        level = of_leaves[1:] == of_leaves[:-1]
        recurs = np.append(level, False) | np.append(False, level) | (at_top & (at_top.sum() > 1))
        leaves = np.abs(twins.weight[1:] if self._reset else twins.value).max(axis=0)
        at_peak = leaves * self._layout.n_parallel[rounds] == of_leaves[rounds]
        return recurs[rounds] & (at_peak | (np.abs(twins.weight[0]) == of_splits.max()))

    def _add_stage(self, twins: Twins, told: Sequence[Penalties]) -> bool:
        checkable = self._checkable or len(twins) == 1
        options = [option for option in [*self._used, *told] if checkable or option.reg_alpha]
        penalties = next((option for option in options if explains(twins, option)), None)
        is_known = True
        if penalties is None and (fit := self._fit(twins, told)):
            penalties = fit.penalties
            is_known = fit.is_sharp or penalties[:2] in [option[:2] for option in told]
        if penalties is None:
            # Too few sound splits for a fit can still bear out what the model claims.
            counts = [(twins.residual(option) < SOUND / 10).sum() for option in options]
            if max(counts, default=0) < max(0.1 * len(twins), 1):
                return False
            penalties = options[int(np.argmax(counts))]

        sound = twins.take(twins.residual(penalties) < SOUND)
        n_rounds = self._record(sound.tree, self._implied_rate(sound, penalties))
        self._used.append(penalties)
        self.stages.append((penalties if is_known else None, n_rounds))
        return n_rounds > 0

    def _implied_rate(self, twins: Twins, penalties: Penalties) -> Host:
        rate = twins.rate(penalties)
        # The exact method and a refresh leave the rate out of a leaf's weight.
        return np.where(same(rate, 1.0), np.nan if self._reset else twins.leaf_factor(), rate)

    def agrees_with(self, penalties: Penalties, rate: Host) -> bool:
        """Whether these settings would give the splits, though others might too."""
        twins = self.twins.usable(_TWINS_PER_TREE)
        claimed = (rate / self._layout.n_parallel)[self._layout.tree_round[twins.tree]]
        agrees = same(self._implied_rate(twins, penalties), claimed)
        return explains(twins, penalties) and bool(agrees.all())

    def _fit(self, twins: Twins, told: Sequence[Penalties]) -> Fit | None:
        fit = fit_penalties(twins, told)
        if fit is None and not self.stages:
            # Bounds and alpha spoil the splits next to the leaves first.
            return fit_penalties(Twins.of(self._nodes, inner=True).usable(), told)
        return fit

    def _record(self, tree: Host, rate: Host) -> int:
        """Give each round that has no rate yet the median of its trees' measurements."""
        rounds = self._layout.tree_round[tree]
        new = np.isnan(self.rate[rounds]) & (rate > 0) & np.isfinite(rate)
        rounds, rate = rounds[new], rate[new]
        counts = np.bincount(rounds)
        found = np.flatnonzero(counts)
        middle = np.lexsort((rate, rounds))[starts_of(counts)[found] + counts[found] // 2]
        self.rate[found] = rate[middle] * self._layout.n_parallel[found]
        return len(found)

    def _measure_lone_leaves(self) -> None:
        nodes = self._nodes
        tree = np.flatnonzero(np.diff(nodes.forest.shape.split_start) == 0)
        value, weight = (nodes.numbers[name] for name in ("split_conditions", "base_weights"))
        rate = value[nodes.start[tree]] / weight[nodes.start[tree]].astype(np.float64)
        # A root that was pruned, or grown by a release that scales its weight, shows 1.
        self._record(tree[rate != 1], rate[rate != 1])

    @cached_property
    def _peaks(self) -> tuple[Host, Host]:
        """By round: the largest split weight, and the largest leaf times the parallel trees."""
        nodes, layout = self._nodes, self._layout
        shape, weights = nodes.forest.shape, nodes.numbers["base_weights"]
        splits = np.abs(np.append(weights[nodes.of_split], 0))
        first = shape.split_start[layout.round_start]
        of_splits = np.maximum.reduceat(splits, first[:-1]) * (np.diff(first) > 0)
        leaves = (weights if self._reset else nodes.numbers["split_conditions"])[nodes.of_leaf]
        of_leaves = np.maximum.reduceat(np.abs(leaves), shape.leaf_start[layout.round_start[:-1]])
        return of_splits, of_leaves * layout.n_parallel

    def _round_peaks(self) -> Host:
        of_splits, of_leaves = self._peaks
        return np.fmax(of_splits, of_leaves / self.rate)

    def allows_clip(self, clip: float) -> bool:
        """Whether the last round, which a configuration describes, stays within ``clip``."""
        return bool(self._round_peaks()[-1] <= clip * (1 + 1e-5))

    def find_clip(self) -> float:
        """Return the ``max_delta_step`` that nodes were held at, or 0 if none was."""
        peaks = self._round_peaks()
        clip = float(peaks.max())
        if not 0 < clip < np.inf:
            return 0.0
        recurs = same(peaks, clip, 5e-7).sum() > 1
        if self._used:
            # Only the rounds that reach the peak can tell a clip from a coincidence.
            rounds = self._layout.tree_round[self.twins.tree]
            twins = self.twins.take(same(peaks, clip)[rounds]).usable()
            rounds = self._layout.tree_round[twins.tree]
            rate = (self.rate / self._layout.n_parallel)[rounds]
            leaves = (twins.weight[1:] if self._reset else twins.value) / rate
            touches = np.asarray(same(np.abs([twins.weight[0], *leaves]), clip).any(axis=0))
            broken = np.min([twins.residual(option) for option in self._used], axis=0) >= SOUND
            # Pure nodes recur too, where lambda is 0 or gradients have only two values.
            never_recurs = self._used[0].reg_lambda > 0 and not self._is_quantile
            recurs &= broken[touches].any() if touches.any() else never_recurs
            recurs |= broken.any() and touches[broken].all()
        return shortest(clip, 1e-6 * clip) if recurs else 0.0

    def measure_clipped_rounds(self, clip: float, plausible: Host) -> None:
        """Read the rate of rounds with no sound split from their largest leaf."""
        of_splits, of_leaves = self._peaks
        rate = of_leaves / clip
        known = np.unique(np.concatenate([self.rate, plausible]).astype(np.float32))
        rounds = np.flatnonzero(np.isnan(self.rate) & (rate > 0))
        reached = same(of_splits[rounds], clip) | same(rate[rounds, None], known).any(axis=1)
        self.rate[rounds[reached]] = rate[rounds[reached]]

    def keeps_order(self, signs: Sequence[int], first_round: int) -> bool:
        """Whether the leaves from ``first_round`` on are ordered as these constraints demand."""
        twins = self.twins
        rise = np.asarray(signs)[twins.feature] * (twins.weight[2] - twins.weight[1])
        return not (rise < 0)[self._layout.tree_round[twins.tree] >= first_round].any()
