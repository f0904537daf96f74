"""Settles which list of values belongs to each feature, and turns values into codes."""

import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Host
from ..source import Schema
from .dense import NUMBER_TYPES, is_null
from .names import describe, stored_name


def remedy(label: Any) -> str:
    return f"Pass categories={{{label!r}: [values in training order]}}"


def check_lists(categories: Any) -> dict[Any, list[Any]]:
    """Return a user's ``categories`` with each list made of plain Python values."""
    if categories is None:
        return {}
    if not isinstance(categories, Mapping):
        raise TypeError(
            f"categories is a {type(categories).__name__}. "
            "Pass a dict: {column: [values in training order]}."
        )
    return {key: _check_list(key, values) for key, values in categories.items()}


def _check_list(key: Any, given: Any) -> list[Any]:
    if isinstance(given, str | bytes | Set | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"categories[{key!r}] is a {type(given).__name__}. {remedy(key)}.")
    values = given.to_pylist() if hasattr(given, "to_pylist") else given
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for value in values:
        if is_null(value) or not isinstance(value, str | int | float):
            raise ValueError(
                f"categories[{key!r}] holds {value!r}. List only strings or numbers; "
                "a missing value is not a category."
            )
    if not values or len(set(values)) < len(values):
        fault = "lists a value more than once" if values else "is empty"
        raise ValueError(f"categories[{key!r}] {fault}. List each training value once.")
    return values


def by_feature(
    schema: Schema, lists: Mapping[Any, list[Any]], labels: Sequence[Any]
) -> dict[int, list[Any]]:
    """Key a user's lists by feature. ``labels`` names the features, if anything does."""
    names = [stored_name(schema, label) for label in labels]
    found: dict[int, list[Any]] = {}
    for key, values in lists.items():
        name = stored_name(schema, key)
        features = {feature for feature, other in enumerate(names) if other == name}
        if isinstance(key, numbers.Integral) and 0 <= int(key) < schema.n_features:
            features.add(int(key))
        if not features:
            raise ValueError(
                f"categories has the key {key!r}, which is none of the model's columns. "
                f"Use a column's name, or its position from 0 to {schema.n_features - 1}."
            )
        if len(features) > 1:
            raise ValueError(
                f"The key {key!r} of categories could mean any of the columns at "
                f"{sorted(features)}. Give names as strings, and keep them distinct."
            )
        (feature,) = features
        if feature in found:
            raise ValueError(f"categories has two lists for column {key!r}. Keep one of them.")
        if not (takes_categories(schema, feature) or schema.unplaced_categories):
            raise ValueError(
                f"categories has a list for column {key!r}, which the model reads as a number. "
                "Remove that list."
            )
        found[feature] = values
    return found


def takes_categories(schema: Schema, feature: int) -> bool:
    # LightGBM has a list for an ordered category column too, but splits its codes as numbers.
    return feature in schema.categorical or feature in schema.categories


def looks_like_codes(values: Sequence[Any]) -> bool:
    """Tell whether a number could be one of these values and also another one's code."""
    has_numbers = any(isinstance(value, NUMBER_TYPES) for value in values)
    return has_numbers and list(values) != list(range(len(values)))


def place_lists(schema: Schema, columns: Mapping[int, Sequence[Any]]) -> Schema:
    """Give LightGBM's lists to a frame's category columns, in order, as LightGBM does.

    ``columns`` has, by feature, some of the values of each category or text column.
    """
    lists, known = schema.unplaced_categories, schema.categories
    features = sorted({*columns, *known})
    if len(features) == len(lists):
        placed = dict(zip(features, lists, strict=True))
        # The model vouches for its categorical features, unless one of them comes as codes and
        # so may own a list too. Any other column must show a value from the list that it gets.
        vouched = schema.categorical if schema.categorical <= placed.keys() else frozenset()
        if all(
            feature in known
            or feature in vouched
            or not columns[feature]
            or not set(columns[feature]).isdisjoint(placed[feature])
            for feature in features
        ):
            return replace(schema, categories={**placed, **known}, unplaced_categories=())
    elif columns.keys() <= known.keys() and (
        sum(map(looks_like_codes, lists)) <= sum(map(looks_like_codes, known.values()))
    ):
        return schema
    found = ", ".join(describe(schema, feature) for feature in features) or "none"
    raise ValueError(
        f"The model was trained with {len(lists)} category columns and does not say which. "
        f"Those of X ({found}) cannot be matched to them. Give the same columns a category "
        "type as in training, or pass categories={column: [values in training order]} for each."
    )


class Coder:
    """Turns the values of one feature into the model's codes."""

    def __init__(self, schema: Schema, feature: int) -> None:
        self._known = schema.categories[feature]
        self._code_of: dict[Any, float] = {value: code for code, value in enumerate(self._known)}
        self._values: Sequence[Any] | None = None
        missing = schema.missing
        # XGBoost compares codes with its sentinel, in training too. LightGBM has no sentinel, so
        # that code moves aside by too little for a split to tell.
        if schema.library == "lightgbm" and missing in range(len(self._known)):
            direction = 1 if feature in schema.categorical else -1
            moved = missing + direction * max(missing * 2.0**-22, 1e-37)
            self._code_of[self._known[int(missing)]] = moved

    def match(self, label: Any, values: Sequence[Any]) -> None:
        """Prepare to code indices into ``values``."""
        if values is self._values:
            return
        # The last entry is where index -1, a null, lands.
        codes = np.array([*(self._code_of.get(value, np.nan) for value in values), np.nan], "f4")
        unmatched = np.flatnonzero(np.isnan(codes[:-1])).tolist()
        unknown = [index for index in unmatched if not is_null(values[index])]
        if unknown and self._known and np.isnan(codes).all():
            self._check_types(label, [values[index] for index in unknown])
        self._is_unseen = np.zeros(len(codes), bool)
        self._is_unseen[unknown] = True
        self._codes, self._values = codes, values

    def _check_types(self, label: Any, values: Sequence[Any]) -> None:
        def sorts(items: Sequence[Any]) -> set[tuple[bool, bool]]:
            return {(isinstance(item, str), isinstance(item, NUMBER_TYPES)) for item in items}

        if sorts(values).isdisjoint(sorts(self._known)):
            raise TypeError(
                f"Column {label!r} has categories like {values[0]!r}, but the model's are like "
                f"{self._known[0]!r}, so none can match. Convert them to the training type."
            )

    def write(self, indices: Host, target: Host) -> int:
        """Write the codes of indices into the matched values. Return how many were unseen."""
        # Any mode but "raise" writes straight to the target.
        self._codes.take(indices, out=target, mode="wrap")
        return int(np.count_nonzero(self._is_unseen.take(indices))) if self._is_unseen.any() else 0
