"""What a model expects of its columns, and which column each list of categories belongs to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...forest import Forest
from ...source import Schema
from ..stored import Stored
from .footer import Footer
from .header import Header
from .syntax import damaged


def read_schema(header: Header, footer: Footer, forest: Forest, stored: Stored | None) -> Schema:
    n_features = forest.n_features
    # A constant column has the info "none"; only the parameters tell that it was categorical.
    declared = set(footer.parameters.get("categorical_feature", "").split(","))
    categorical = frozenset(np.unique(forest.feature[forest.categorical]).tolist()).union(
        feature
        for feature, info in enumerate(header.infos)
        if (str(feature) in declared if info == "none" else info[0] != "[")
    )
    lists = footer.category_lists or []
    categories = stored.categories if stored else {}
    if not all(0 <= feature < n_features for feature in categories):
        raise damaged("its stored categories belong to a feature that it does not have")
    if len(categories) < len(lists):
        categories = _place(lists, header.infos, sorted(categorical)) | categories
    unnamed = all(name == f"Column_{feature}" for feature, name in enumerate(header.names))
    return Schema(
        library="lightgbm",
        n_features=n_features,
        names=None if unnamed else tuple(header.names),
        categorical=categorical,
        categories=categories,
        unplaced_categories=lists if len(categories) < len(lists) else (),
        missing=stored.missing if stored else math.nan,
    )


def _place(
    lists: list[list[Any]], infos: list[str], categorical: list[int]
) -> dict[int, list[Any]]:
    """Return the lists by feature, or nothing if the model leaves their features open.

    There is a list for each category column in order. That includes ordered ones, which are split
    as numbers, and leaves out integer columns that were declared categorical.
    """
    n_codes = [_codes_needed(info) for info in infos]
    sizes = [len(values) for values in lists]
    if len(categorical) == len(lists) and _earliest_fit(sizes, n_codes, categorical):
        return dict(zip(categorical, lists, strict=True))
    features = range(len(infos))
    earliest = _earliest_fit(sizes, n_codes, features)
    latest = _earliest_fit(sizes[::-1], n_codes, features[::-1])[::-1]
    return dict(zip(earliest, lists, strict=False)) if earliest == latest else {}


def _codes_needed(info: str) -> float:
    """Return the length of the shortest list that a feature's values could be the codes of."""
    if info == "none":
        return 0
    values = [float(value) for value in info.strip("[]").split(":")]
    if info[0] == "[" and not all(value >= 0 and value.is_integer() for value in values):
        return math.inf
    return max(values) + 1


def _earliest_fit(sizes: list[int], n_codes: list[float], features: Sequence[int]) -> list[int]:
    """Give each list in turn the next feature that it fits; return nothing if one is left over."""
    placed: list[int] = []
    for feature in features:
        if len(placed) < len(sizes) and n_codes[feature] <= sizes[len(placed)]:
            placed.append(feature)
    return placed if len(placed) == len(sizes) else []


def category_lists(schema: Schema, source_lists: list[list[Any]] | None) -> list[list[Any]] | None:
    """Return the lists that let LightGBM read a frame as the refit did."""
    if not schema.categories or len(schema.categories) < len(source_lists or ()):
        return source_lists
    return [list(schema.categories[feature]) for feature in sorted(schema.categories)]
