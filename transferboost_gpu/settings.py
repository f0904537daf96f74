"""Settles each setting of a refit: as given, else the source's, else the loss's default."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .arrays import Host
from .forest import Layout
from .inputs.names import describe, stored_name
from .losses import Loss, builtin_loss
from .objectives import OUR_NAMES, PARAMETERS, Objective
from .options import OBJECTIVE_HINT, Options
from .orderings import obeys
from .source import Schema, Source, Training

# Where a setting came from, in the report's words.
GIVEN, INHERITED, LOSS_DEFAULT = "given", "the source's", "default of the loss"

_WEIGHS_POSITIVES = {
    "xgboost": ("logistic", "one_vs_all", "squared", "gamma", "squared_log"),
    "lightgbm": ("logistic", "one_vs_all"),
}


def family_of(source: Source) -> str | None:
    """Return the family of the source's loss, or None if we cannot refit it."""
    old = source.ensemble.objective
    return builtin_loss(old, source.schema.library, 1).family if old.name in OUR_NAMES else None


def choose_objective(source: Source, options: Options) -> Objective:
    old, library = source.ensemble.objective, source.schema.library
    if callable(options.objective):
        name = "custom"
    elif options.objective is not None:
        name = OUR_NAMES[options.objective]
    elif (name := old.name) not in OUR_NAMES:
        raise ValueError(f"The model's objective, {name}, cannot be refitted. {OBJECTIVE_HINT}")
    elif old.masks_custom:
        raise ValueError(
            f"The model is saved with the {name} loss, but seems to have been trained with a "
            "custom one. Pass that as objective=, a function (xp, margin, y) -> (g, h), or pass "
            f"objective={name!r} to fit the saved loss."
        )
    if library == "lightgbm" and name == "softmax_class":
        name = "softmax"

    own = PARAMETERS.get(name, {})
    for parameter in {key for keys in PARAMETERS.values() for key in keys} - own.keys():
        if getattr(options, parameter) is not None:
            raise ValueError(
                f"{parameter} has no effect on the {name} loss. Leave it out, or pass objective=."
            )
    inherited = dict(old.parameters) if name == old.name else {}
    given = {key: value for key in own if (value := getattr(options, key)) is not None}
    if library == "xgboost" and name == "poisson" and options.max_delta_step:
        inherited["poisson_max_delta_step"] = options.max_delta_step  # one setting in XGBoost
    return Objective(name, {**own, **inherited, **given}, old.sqrt and name == old.name)


def choose_training(
    source: Source,
    options: Options,
    loss: Loss,
    layout: Layout,
    same_loss: bool,
    mean_weight: float,
) -> Training:
    """Return the settings to use, with the origin of each."""
    old, library = source.training, source.schema.library
    origin: dict[str, str] = {}

    def choose(name: str, default: Any = None, inherit: bool = True) -> Any:
        if (given := getattr(options, name)) is not None:
            origin[name] = GIVEN
            return given
        if not inherit:
            origin[name] = LOSS_DEFAULT
            return default
        origin[name] = old.origin.get(name, INHERITED)
        return getattr(old, name)

    newton = loss.quantile is None
    for name in ("reg_lambda", "reg_alpha", "max_delta_step", "cat_l2", "path_smooth"):
        if not newton and getattr(options, name):
            raise ValueError(f"{name} has no effect on leaves that are quantiles. Leave it out.")
    if library == "xgboost" and options.cat_l2:
        raise ValueError("cat_l2 has no effect on an XGBoost model. Leave it out.")
    weighs = loss.family in _WEIGHS_POSITIVES[library]
    if not weighs and (options.scale_pos_weight not in (None, 1) or options.is_unbalance):
        raise ValueError(
            f"scale_pos_weight and is_unbalance have no effect on the {loss.family} loss. "
            "Pass sample_weight or class_weight."
        )
    # In LightGBM, cross_entropy ignores the two settings.
    weighs &= library == "xgboost" or source.ensemble.objective.name != "cross_entropy"
    inherit_balance = same_loss and weighs and options.scale_pos_weight is None
    # In XGBoost, Poisson's parameter is the clip too.
    new_clip = library == "xgboost" and options.poisson_max_delta_step is not None
    inherit_clip = same_loss and newton and not new_clip

    rate = choose("learning_rate")
    reg_lambda = choose("reg_lambda", 0.0, newton)
    reg_alpha = choose("reg_alpha", 0.0, same_loss and newton)
    lost = {"learning_rate": rate, "reg_lambda": reg_lambda, "reg_alpha": reg_alpha}
    if names := [name for name, value in lost.items() if value is None]:
        raise ValueError(
            f"The model does not record its {' or '.join(names)}, and its trees do not reveal "
            f"{'them' if names[1:] else 'it'}. Pass {', '.join(f'{name}=' for name in names)} "
            "as used in training (XGBoost's defaults are learning_rate=0.3, reg_lambda=1, "
            "reg_alpha=0)."
        )
    unfloored = None
    if newton and options.reg_lambda is None:
        reg_lambda = reg_lambda if old.unfloored_lambda is None else old.unfloored_lambda
        if reg_lambda < mean_weight:
            origin["reg_lambda"] = f"the mean sample weight, as the source's {reg_lambda:g} is less"
            reg_lambda, unfloored = mean_weight, reg_lambda
    training = Training(
        learning_rate=_rate_per_round(rate, options.learning_rate is not None, source, layout),
        reg_lambda=reg_lambda,
        reg_alpha=reg_alpha,
        max_delta_step=choose("max_delta_step", loss.max_delta_step, inherit_clip),
        scale_pos_weight=choose(
            "scale_pos_weight", 1.0, same_loss and weighs and not options.is_unbalance
        ),
        is_unbalance=bool(choose("is_unbalance", False, inherit_balance)),
        class_weight=choose("class_weight", None, same_loss) or None,
        monotone_constraints=_constraints(
            choose("monotone_constraints", (0,) * source.schema.n_features, same_loss),
            source.schema,
        ),
        cat_l2=choose("cat_l2", 0.0, newton),
        path_smooth=choose("path_smooth", 0.0, newton),
        unfloored_lambda=unfloored,
        origin=origin,
    )
    if training.is_unbalance and training.scale_pos_weight != 1:
        raise ValueError("is_unbalance and scale_pos_weight both weigh the classes. Pass only one.")
    if options.monotone_constraints is not None:
        _check_can_hold(np.array(training.monotone_constraints), source, options)
    return training


def _check_can_hold(signs: Host, source: Source, options: Options) -> None:
    if unordered := [feature for feature in sorted(source.schema.categorical) if signs[feature]]:
        raise ValueError(
            f"monotone_constraints constrains feature {describe(source.schema, unordered[0])}, "
            "whose categories have no order. Pass 0 for it."
        )
    if options.decay_rate and signs.any():
        direction = signs[source.forest.feature]
        if not obeys(source.forest.shape, source.ensemble.leaf_value, direction):
            raise ValueError(
                "decay_rate blends in the source's leaves, which break these "
                "monotone_constraints. Leave out one of the two."
            )


def _rate_per_round(rate: Any, given: bool, source: Source, layout: Layout) -> Host:
    if not given:
        return rate[source.ensemble.layout.tree_round[layout.source_tree[layout.round_start[:-1]]]]
    rates = np.asarray(rate)
    if rates.dtype.kind not in "iuf" or rates.shape not in ((), (layout.n_rounds,)):
        raise ValueError(
            f"learning_rate must be a number, or one for each of the {layout.n_rounds} rounds."
        )
    if not (np.isfinite(rates) & (rates > 0)).all():
        raise ValueError(f"learning_rate is {rate!r}. Pass a finite number above 0.")
    return np.full(layout.n_rounds, rates, np.float64)


def _constraints(constraints: Any, schema: Schema) -> tuple[int, ...] | None:
    if constraints is None:
        return None
    if isinstance(constraints, Mapping):
        listed = [0] * schema.n_features
        for column, direction in constraints.items():
            listed[_feature_named(column, schema)] = direction
    elif isinstance(constraints, str):
        words = constraints.strip("()[] ").replace(",", " ").split()
        listed = [{"-1": -1, "0": 0, "1": 1}.get(word, 2) for word in words]
    else:
        listed = np.atleast_1d(constraints).tolist()
    if len(listed) not in (0, schema.n_features) or any(d not in (-1, 0, 1) for d in listed):
        raise ValueError(
            f"monotone_constraints is {constraints!r}. Pass -1, 0 or 1 for each of the "
            f"{schema.n_features} features, or a dictionary of those by column."
        )
    return tuple(map(int, listed)) or (0,) * schema.n_features


def _feature_named(column: Any, schema: Schema) -> int:
    if (name := stored_name(schema, column)) in (names := schema.names or ()):
        return names.index(name)
    if isinstance(column, int | np.integer) and 0 <= column < schema.n_features:
        return int(column)
    raise ValueError(
        f"monotone_constraints names {column!r}, which is not a feature of the model. "
        "Use the training columns' names or positions."
    )
