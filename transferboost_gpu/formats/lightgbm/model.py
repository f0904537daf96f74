"""What a model's text tells of how it was trained: intercept, learning rates and penalties."""

import dataclasses
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Host
from ...forest import Layout
from ...objectives import PARAMETERS, Objective, native_name
from ...source import Ensemble, Training
from ..stored import Stored, read_settings
from .footer import INTERCEPT, SETTINGS, Footer
from .header import RANKING, WITH_SIGMOID, Header, parse_constraints
from .syntax import damaged
from .trees import Trees

NATIVE_PARAMETER = {"huber_slope": "alpha", "quantile_alpha": "alpha"}
"""LightGBM's name for an objective's parameter, where it is not ours."""


@dataclass(frozen=True, eq=False)
class Model:
    """The three checked parts of a model's text, and what follows from them.

    Attributes
    ----------
    params
        A Booster's float parameters, which have the digits that the text has lost; None for a file.
    """

    header: Header
    trees: Trees
    footer: Footer
    params: dict[str, Any] | None

    @cached_property
    def stored(self) -> Stored | None:
        """Further training rewrites the parameters and drops these; slicing keeps them."""
        notes = self.footer.notes
        return read_settings(notes[SETTINGS]) if SETTINGS in notes else None

    @cached_property
    def _unrounded(self) -> dict[float, float]:
        # Matching by value finds a parameter under any of its aliases.
        return {float(f"{value:g}"): float(value) for value in (self.params or {}).values()}

    def number(self, name: str, default: float) -> float:
        try:
            value = float(self.footer.parameters.get(name, default))
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise damaged(f"its parameter {name} is not a number")
        return self._unrounded.get(value, value)

    @cached_property
    def objective(self) -> Objective:
        objective, stored = self.header.objective, self.stored
        if objective.name == "custom" and stored and not native_name(stored.objective, "lightgbm"):
            return stored.objective
        parameters = {
            name: self.number(NATIVE_PARAMETER.get(name, name), default)
            for name, default in PARAMETERS.get(objective.name, {}).items()
        }
        return dataclasses.replace(objective, parameters={**parameters, **objective.parameters})

    @cached_property
    def many_vs_many(self) -> Host:
        forest = self.trees.forest
        n_bins = np.array([info.count(":") + 1 for info in self.header.infos])
        many_bins = n_bins > self.number("max_cat_to_onehot", 4)
        return forest.categorical & (many_bins[forest.feature] | (np.diff(forest.member_start) > 1))

    @cached_property
    def _holds_intercept(self) -> Host:
        """(n_outputs,) bool. Adding the intercept to a tree sets its shrinkage to 1."""
        n_outputs = self.header.n_outputs
        starts_at_average = self.objective.name not in ("custom", *RANKING) and bool(
            self.number("boost_from_average", 1)
        )
        # Dropout goes on to scale the first trees, and their shrinkage with them.
        marked = (self.trees.shrinkage[:n_outputs] == 1) | self._drops_out
        lone_leaf = np.diff(self.trees.forest.shape.leaf_start[: n_outputs + 1]) == 1
        if self.stored:
            return marked & (INTERCEPT in self.footer.notes)
        return marked & (starts_at_average | lone_leaf)

    @property
    def _drops_out(self) -> bool:
        return self.footer.parameters.get("boosting") == "dart"

    @cached_property
    def _first_stiffness(self) -> Host:
        """What each leaf of the first round divided its gradient sum by."""
        trees, shape = self.trees, self.trees.forest.shape
        stiffness = trees.first_weight + np.clip(self.number("lambda_l2", 0), 0, 1e30)
        splits = np.flatnonzero(self.many_vs_many[: len(stiffness)])
        tree = np.searchsorted(shape.split_start, splits, side="right") - 1
        children = shape.children[splits]
        leaves = (shape.leaf_start[tree, None] + ~children)[children < 0]
        stiffness[leaves[leaves < len(stiffness)]] += np.clip(self.number("cat_l2", 10), 0, 1e30)
        return stiffness

    def _read_intercept(self, leaf_output: Host) -> Host:
        """The gradients at the intercept sum to zero, and so do the first steps times stiffness."""
        if self.stored and INTERCEPT in self.footer.notes:
            try:
                intercept = np.array(json.loads(self.footer.notes[INTERCEPT]), np.float64)
                intercept = intercept.reshape(self.header.n_outputs)
            except (ValueError, TypeError, OverflowError) as error:
                raise damaged("its stored intercept cannot be read") from error
        else:
            weight = self._first_stiffness
            weight = weight / np.bincount(leaf_output, weight)[leaf_output]
            shares = weight * self.trees.leaf_value[: len(weight)]
            intercept = np.bincount(leaf_output, shares).astype(np.float64)
        if not np.isfinite(intercept).all():
            raise damaged("its intercept is not finite")
        return np.where(self._holds_intercept, intercept, 0.0)

    def read_ensemble(self, classes: Host | None) -> Ensemble:
        shape, n_outputs = self.trees.forest.shape, self.header.n_outputs
        round_size = shape.n_trees if self.header.averages else n_outputs
        output = np.arange(shape.n_trees) % n_outputs
        layout = Layout.of(shape, n_outputs, output, np.arange(0, shape.n_trees + 1, round_size))
        leaf_output = np.repeat(output[:round_size], np.diff(shape.leaf_start[: round_size + 1]))
        intercept = self._read_intercept(leaf_output)
        leaf_value = self.trees.leaf_value.copy()
        first_round = leaf_value[: len(leaf_output)]
        first_round -= intercept[leaf_output]
        first_round /= round_size // n_outputs
        if classes is None and self.stored:
            classes = self.stored.classes
        if classes is not None and len(classes) != max(n_outputs, 2):
            classes = None
        return Ensemble(layout, leaf_value, intercept, self.objective, classes)

    def read_training(self, ensemble: Ensemble, class_weight: Any) -> Training:
        rates = self._read_rates(ensemble)
        if self.stored:
            training = self.stored.training
            if len(training.monotone_constraints or self.header.names) != len(self.header.names):
                raise damaged("its stored monotone_constraints do not match its features")
            return dataclasses.replace(training, learning_rate=rates)
        parameters = self.footer.parameters
        constraints = self.header.monotone_constraints
        if constraints is None and (listed := parameters.get("monotone_constraints")):
            constraints = parse_constraints(listed.split(","), len(self.header.names))
        # LightGBM ignores these two under any other objective.
        weighs_positives = self.objective.name in WITH_SIGMOID
        return Training(
            learning_rate=rates,
            reg_lambda=self.number("lambda_l2", 0) if "lambda_l2" in parameters else None,
            reg_alpha=self.number("lambda_l1", 0) if "lambda_l1" in parameters else None,
            max_delta_step=max(self.number("max_delta_step", 0), 0.0),
            scale_pos_weight=self.number("scale_pos_weight", 1) if weighs_positives else 1.0,
            is_unbalance=weighs_positives and bool(self.number("is_unbalance", 0)),
            class_weight=class_weight,
            monotone_constraints=constraints if any(constraints or ()) else None,
            cat_l2=self.number("cat_l2", 10),
            path_smooth=self.number("path_smooth", 0),
        )

    def _read_rates(self, ensemble: Ensemble) -> Host | None:
        rates = self._recorded_rates(ensemble.layout)
        known = np.flatnonzero(~np.isnan(rates))
        if self.stored and (exported := self.stored.training.learning_rate) is not None:
            exported = exported[: len(rates)]
            if len(exported) == len(rates) and np.allclose(exported[known], rates[known], 1e-5, 0):
                return exported
        if self.header.averages:
            return np.ones(1)
        if len(known):
            # A round without a record takes the rate of the next one that has it, or of the last.
            rates = rates[
                known[np.searchsorted(known, np.arange(len(rates))).clip(0, len(known) - 1)]
            ]
        elif "learning_rate" in self.footer.parameters:
            rates[:] = self.number("learning_rate", 0)
        if self._holds_intercept[0] and not self._drops_out:
            implied = self._rate_implied_by_gains(ensemble)
            if implied and not math.isclose(implied, rates[0], rel_tol=1e-4):
                rates[0] = implied
        if np.isnan(rates).any():
            return None
        return np.array([self._unrounded.get(rate, rate) for rate in rates.tolist()])

    def _recorded_rates(self, layout: Layout) -> Host:
        """Return each round's shrinkage, or NaN where no tree's shrinkage is a learning rate."""
        if self.header.averages or self._drops_out:
            return np.full(layout.n_rounds, np.nan)
        shrinkage = np.where(np.diff(layout.leaf_start) > 1, self.trees.shrinkage, np.nan)
        shrinkage[: layout.n_outputs][self._holds_intercept] = np.nan
        return np.fmax.reduce(shrinkage.reshape(-1, layout.n_outputs), axis=1)

    def _rate_implied_by_gains(self, ensemble: Ensemble) -> float | None:
        """Recover the first tree's rate, which a schedule may have set apart from the second's.

        Gains computed from the leaves are the stored gains times the squared rate. The result
        counts only if all splits agree on it, which they do for plain Newton leaves.
        """
        stored_gain = self.trees.first_gain
        if len(stored_gain) < 2 or stored_gain.min() <= 0:
            return None
        shape = self.trees.forest.shape.take(np.arange(1))
        leaves = slice(len(stored_gain) + 1)
        with np.errstate(all="ignore"):
            pull = ensemble.leaf_value[leaves] * self._first_stiffness[leaves]
            pull, weight = shape.sum_upward(np.stack([pull, self.trees.first_weight[leaves]]))
            stiffness, children = weight + self.number("lambda_l2", 0), shape.child_nodes.T
            extra = self.many_vs_many[: shape.n_splits] * self.number("cat_l2", 10)
            gain = (pull[children] ** 2 / (stiffness[children] + extra)).sum(axis=0)
            gain -= (pull**2 / stiffness)[: shape.n_splits]
            rates = np.sqrt(gain / stored_gain)
            agree = np.ptp(rates) < 1e-4 * rates[0]
        return float(f"{rates.mean():.6g}") if agree else None
