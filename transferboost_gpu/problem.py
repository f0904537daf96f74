"""Everything that a refit decides from the source, the labels and the options, before any work."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Host
from .backends.base import Formula
from .classes import check_same_places, choose_classes, known_classes
from .forest import Layout
from .labels import Labels, Sample, count_classes, read_base_margin, read_weights
from .leaf_rule import LeafRule
from .losses import Loss, builtin_loss, custom_loss
from .objectives import Objective
from .options import Options
from .settings import choose_objective, choose_training, family_of
from .source import Source, Training
from .team import ALONE, Team


@dataclass(frozen=True, eq=False)
class Problem:
    """What to fit.

    Attributes
    ----------
    same_loss
        The source's margins mean what ours will: one family of loss, and as many outputs.
    class_weight : (n_classes,) float64 or None
        Already part of the weights of the samples that ``encode`` makes.
    balance
        The factors, already part of ``loss``, on labels that are not 1 and on those that are.
    """

    source: Source
    options: Options
    objective: Objective
    loss: Loss
    layout: Layout
    classes: Host | None
    training: Training
    same_loss: bool
    class_weight: Host | None = None
    balance: tuple[float, float] = (1.0, 1.0)

    @property
    def one_hot(self) -> bool:
        return self.loss.labels == "classes"

    @property
    def gradient(self) -> Formula:
        return Formula(self.loss.gradient, self.loss.family == "softmax")

    @property
    def score(self) -> Formula:
        """The loss of each row and output; a row's weighted mean of its sum is what we report."""
        value = self.loss.value
        if value is None:
            raise ValueError(
                "A custom objective gives gradients but no loss, so it cannot be evaluated. "
                "Leave out eval_set and cross-validation, or name a built-in objective."
            )
        share = 1.0 if self.one_hot else 1 / self.layout.n_outputs
        return replace(self.gradient, function=lambda xp, m, y: (value(xp, m, y) * share, 1.0))

    @property
    def score_per_gradient(self) -> float:
        """The derivative of ``score`` over the gradient, which for squares is of half the loss."""
        factor = 2.0 if self.loss.family in ("squared", "squared_log") else 1.0
        return factor if self.one_hot else factor / self.layout.n_outputs

    def labels_by_output(self, sample: Sample) -> Host:
        """Return the (n_outputs, n_rows) label that each output is fitted to."""
        if not self.one_hot:
            return sample.label
        return (sample.label == np.arange(self.layout.n_outputs)[:, None]).view(np.uint8)

    def encode(
        self, y: Any, weight: Any, base_margin: Any, name: str, team: Team = ALONE
    ) -> Sample:
        """Check and number the labels of further rows, such as an evaluation set."""
        labels = Labels(y, f"y of {name}")
        weights = read_weights(weight, labels.values.shape[1], f"sample_weight of {name}")
        sample = self._sample(labels, weights, base_margin)
        if not team.total(sample.total_weight) > 0:
            raise ValueError(f"{name} has no rows with weight. Pass some, or leave it out.")
        return sample

    def _sample(self, labels: Labels, weight: Host | None, base_margin: Any) -> Sample:
        n_outputs = self.layout.n_outputs
        if self.classes is not None:
            label = labels.class_numbers(self.classes)
        elif len(label := labels.numbers(self.loss, self.objective)) != n_outputs:
            raise ValueError(
                f"{labels.name} has {len(label)} columns, but the model has {n_outputs} outputs. "
                "Pass a column for each, or pass objective= to change their number."
            )
        sample = Sample(label, weight, read_base_margin(base_margin, label.shape[1], n_outputs))
        return self._weigh(sample)

    def _weigh(self, sample: Sample) -> Sample:
        if self.class_weight is None:
            return sample
        weight = self.class_weight[sample.label[0].astype(np.intp)]
        return replace(sample, weight=weight if sample.weight is None else weight * sample.weight)

    @cached_property
    def rule(self) -> LeafRule:
        source, layout, training = self.source, self.layout, self.training
        assert training.learning_rate is not None
        forest, decay = source.forest, self.options.decay_rate
        shape = forest.shape.take(layout.source_tree)
        node_lambda = np.full(shape.n_splits + layout.n_leaves, training.reg_lambda, np.float64)
        if training.cat_l2 and source.many_vs_many.any():
            penalised = source.many_vs_many[layout.source_splits(forest.shape)]
            node_lambda[shape.child_nodes[penalised]] += training.cat_l2
        direction = np.zeros(shape.n_splits)
        if any(training.monotone_constraints or ()):
            by_split = np.array(training.monotone_constraints)[forest.feature] * ~forest.categorical
            direction[:] = by_split[layout.source_splits(forest.shape)]
        return LeafRule(
            shape,
            rate=(1 - decay) * (training.learning_rate / layout.n_parallel)[layout.tree_round],
            offset=decay * source.ensemble.leaf_value if decay else np.zeros(layout.n_leaves),
            node_lambda=node_lambda,
            direction=direction,
            reg_alpha=training.reg_alpha or 0.0,
            max_delta_step=training.max_delta_step,
            path_smooth=training.path_smooth,
        )


def pose(
    source: Source,
    y: Any,
    sample_weight: Any,
    base_margin: Any,
    options: Options,
    team: Team = ALONE,
) -> tuple[Problem, Sample]:
    """Check a refit's arguments, all but ``X``, and settle what it will fit."""
    library, old = source.schema.library, source.ensemble
    objective = choose_objective(source, options)

    def loss_for(n_outputs: int) -> Loss:
        if callable(options.objective):
            return custom_loss(options.objective)
        return builtin_loss(objective, library, n_outputs)

    labels = y if isinstance(y, Labels) else Labels(y)
    weight = read_weights(sample_weight, labels.values.shape[1])
    own = Sample(labels.values, weight)
    n_rows, total_weight = team.total(np.array([own.n_rows, own.total_weight]))
    if n_rows == 0:
        raise ValueError("y has no rows. Pass at least one row and its label.")
    if total_weight == 0:
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")

    may_change, loss = options.objective is not None, loss_for(1)
    classes = choose_classes(labels, loss, objective, known_classes(source), may_change, team)
    if classes is not None and loss.labels == "classes":
        n_outputs = len(classes)
    else:
        n_outputs = len(labels.values) if may_change else old.layout.n_outputs
        if n_outputs > 1 and classes is not None:
            classes = None
        if n_outputs > 1 and library == "lightgbm":
            raise ValueError(
                f"y has {n_outputs} columns, but a LightGBM model predicts one target. "
                "Refit once for each column, with rows from prepare()."
            )
    loss, layout = loss_for(n_outputs), old.layout.with_outputs(n_outputs)
    same_loss = loss.family == family_of(source) and layout is old.layout
    was_custom = old.objective.name == "custom" or old.objective.masks_custom
    same_loss |= loss.family == "custom" and was_custom and layout is old.layout
    same_scale = objective.parameters.get("sigmoid", 1) == old.objective.parameters.get(
        "sigmoid", 1
    )
    if options.decay_rate and not (same_loss and same_scale):
        raise ValueError(
            "decay_rate blends in the source's leaves, which mean something else under this loss "
            "or number of classes. Leave it out, or use refit_cv."
        )
    if options.decay_rate:
        check_same_places(old.classes, classes)
    if options.base_score is not None and base_margin is not None:
        raise ValueError("base_margin takes the place of base_score. Pass only one of them.")

    training = choose_training(source, options, loss, layout, same_loss, total_weight / n_rows)
    if base_margin is not None:
        origin = {**training.origin, "intercept": "base_margin takes its place"}
        training = replace(training, origin=origin)
    problem = Problem(source, options, objective, loss, layout, classes, training, same_loss)
    sample = problem._sample(labels, weight, base_margin)
    balance = _balance(problem, sample, team)
    problem = replace(
        problem,
        loss=loss.weighted(*balance),
        balance=balance,
        class_weight=_class_weights(problem, sample, team),
    )
    return problem, problem._weigh(sample)


def _balance(problem: Problem, sample: Sample, team: Team) -> tuple[float, float]:
    if not problem.training.is_unbalance:
        return 1.0, problem.training.scale_pos_weight
    if problem.classes is None or problem.one_hot:
        raise ValueError(
            "is_unbalance can be refitted only for two classes with hard labels. "
            "Pass is_unbalance=False, with class_weight='balanced' or sample_weight if you like."
        )
    counts = team.total(count_classes(sample.label[0], None, 2))
    negative, positive = counts.max() / counts
    return float(negative), float(positive)


def _class_weights(problem: Problem, sample: Sample, team: Team) -> Host | None:
    weights, classes = problem.training.class_weight, problem.classes
    if weights is None:
        return None
    if classes is None:
        raise ValueError(
            "class_weight needs class labels, and these labels are numbers to fit. "
            "Pass class_weight={} to do without, or use sample_weight."
        )
    counts = team.total(count_classes(sample.label[0], None, len(classes)))
    if isinstance(weights, str):
        return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    if unknown := weights.keys() - set(classes.tolist()):
        raise ValueError(
            f"class_weight ({problem.training.origin['class_weight']}) names {unknown.pop()!r}, "
            "which is not a class of y. Pass class_weight= with y's labels, or {} for none."
        )
    factors = np.array([weights.get(label, 1.0) for label in classes.tolist()], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors @ counts > 0:
        raise ValueError(f"class_weight is {weights!r}. Pass finite weights, 0 or more, not all 0.")
    return factors
