"""Notices when a refit breaks what may have been a monotone constraint.

An XGBoost file does not list its constraints. They leave a trace: at every split on a constrained
feature, no leaf of one side is above any leaf of the other. Shallow trees can look so by chance,
which is why the trace only ever gives a warning.
"""

import weakref

import numpy as np

from .arrays import Host
from .shape import Shape
from .source import Refit, Source
from .warning import warn

_FEWEST_SPLITS = 30
_KEPT: weakref.WeakKeyDictionary[Source, Host] = weakref.WeakKeyDictionary()


def warn_of_orderings(source: Source, refit: Refit) -> list[str]:
    """Issue the warning if it is due, and return what was issued."""
    broken = _broken_orderings(source, refit)
    if not broken:
        return []
    names = refit.schema.names
    signs = {names[feature] if names else feature: sign for feature, sign in broken.items()}
    message = (
        f"Every split of the source on {', '.join(map(repr, signs))} keeps one order of its "
        "leaves, which the refit breaks. The model does not record its monotone constraints. If "
        f"it had any, pass them all, as in monotone_constraints={signs}; if not, pass "
        "monotone_constraints={}."
    )
    warn(message)
    return [message]


def _broken_orderings(source: Source, refit: Refit) -> dict[int, int]:
    """Return, by feature, the direction that the source's splits all keep and the refit breaks."""
    if source.schema.library != "xgboost" or refit.training.monotone_constraints is not None:
        return {}
    if source not in _KEPT:
        _KEPT[source] = _kept_directions(source)
    kept, forest, layout = _KEPT[source], source.forest, refit.ensemble.layout
    if not kept.any():
        return {}
    feature = forest.feature[layout.source_splits(forest.shape)]
    rises, falls = _split_orders(forest.shape.take(layout.source_tree), refit.ensemble.leaf_value)
    broken = feature[((kept[feature] > 0) & ~rises) | ((kept[feature] < 0) & ~falls)]
    return {number: int(kept[number]) for number in np.unique(broken).tolist()}


def _kept_directions(source: Source) -> Host:
    """Return 1 or -1 for each feature whose many splits all rise or all fall, and else 0."""
    forest, value = source.forest, source.ensemble.leaf_value

    def count(splits: Host) -> Host:
        return np.bincount(forest.feature[splits], minlength=forest.n_features)

    possible = count(~forest.categorical) >= _FEWEST_SPLITS
    # The splits into two leaves are cheap to check, and usually rule out every feature.
    shape = forest.shape
    twins = np.flatnonzero((shape.children[:, 0] & shape.children[:, 1]) < 0)
    left, right = value[shape.leaf_start[shape.split_tree[twins]] + ~shape.children[twins].T]
    possible &= (count(twins[right > left]) == 0) | (count(twins[right < left]) == 0)
    if not possible.any():
        return np.zeros(forest.n_features, int)
    rises, falls = _split_orders(shape, value)
    return possible * ((count(~rises) == 0).astype(int) - (count(~falls) == 0))


def obeys(shape: Shape, leaf_value: Host, direction: Host) -> bool:
    """Whether the leaves rise at each split of positive direction, and fall at each of negative."""
    rises, falls = _split_orders(shape, leaf_value)
    return bool(rises[direction > 0].all() and falls[direction < 0].all())


def _split_orders(shape: Shape, leaf_value: Host) -> tuple[Host, Host]:
    """Return whether, at each split, no left leaf is above a right one; and the reverse."""
    low, high = np.tile(np.concatenate([np.empty(shape.n_splits), leaf_value]), (2, 1))
    for level, left, right in reversed(shape.levels):
        low[level] = np.minimum(low[left], low[right])
        high[level] = np.maximum(high[left], high[right])
    left, right = shape.child_nodes.T
    return high[left] <= low[right], low[left] >= high[right]
