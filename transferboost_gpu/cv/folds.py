"""Turns ``cv`` and ``groups`` into the rows that each fold fits and holds out."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Host
from ..inputs import to_host
from ..labels import Sample

_MANY_ROWS = 10_000
"""From here on, three folds choose as well as five, with half the work."""


class Fold(NamedTuple):
    """Row numbers. Every one of these rows has weight."""

    fitted: Host
    held_out: Host


def read_seed(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_state is {random_state!r}. Pass a whole number from 0, a NumPy generator, "
            "or None for fresh folds."
        ) from None


def read_groups(groups: Any, n_rows: int) -> Host | None:
    if groups is None:
        return None
    values = to_host(groups, "groups")
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {values.shape}, but there are {n_rows} labels. "
            "Pass one group for each row."
        )
    if (values != values).any():
        raise ValueError("groups has missing values. Give every row a group.")
    return values.reshape(-1)


def make_folds(
    cv: Any, sample: Sample, stratify: bool, groups: Host | None, rng: np.random.Generator
) -> list[Fold]:
    """Return the folds of a count, a scikit-learn splitter or an iterable of splits."""
    counts = np.ones(sample.n_rows, bool) if sample.weight is None else sample.weight > 0
    if cv is None:
        cv = 5 if np.count_nonzero(counts) < _MANY_ROWS else 3
    if isinstance(cv, Integral):
        if cv < 2:
            raise ValueError(f"cv is {cv!r}. Pass at least 2 folds.")
        rows = np.flatnonzero(counts)
        strata = sample.label[0, rows].astype(np.intp) if stratify else np.zeros_like(rows)
        fold = _deal(int(cv), strata, None if groups is None else groups[rows], rng)
        return [Fold(rows[fold != k], rows[fold == k]) for k in range(fold.max() + 1)]

    if isinstance(cv, str | bytes | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            f"cv is {cv!r}. Pass a number of folds, a scikit-learn splitter, or an iterable of "
            "(training rows, held-out rows)."
        )
    if hasattr(cv, "split"):
        # X may be a stream or lie on a GPU, and splitters ask only for its length.
        y = sample.label[0] if len(sample.label) == 1 else sample.label.T
        cv = cv.split(np.empty((sample.n_rows, 1), np.uint8), y, groups)
    elif groups is not None:
        raise ValueError("groups has no effect when cv lists the splits. Leave it out.")
    folds = [_read_split(split, number, counts) for number, split in enumerate(cv)]
    if not any(len(fold.held_out) for fold in folds):
        raise ValueError(
            "cv holds out no rows with weight. Pass at least one split that does; a generator "
            "of splits can be used only once."
        )
    return [fold for fold in folds if len(fold.held_out)]


def thin(rows: Host, most: int, rng: np.random.Generator) -> Host:
    """Return at most ``most`` of the rows."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def thin_held_out(folds: list[Fold], most: int, rng: np.random.Generator) -> list[Fold]:
    """Return the folds with about ``most`` held-out rows in all, if they have more."""
    total = sum(len(fold.held_out) for fold in folds)
    return [Fold(fitted, thin(rows, -(-len(rows) * most // total), rng)) for fitted, rows in folds]


def _deal(n_folds: int, strata: Host, groups: Host | None, rng: np.random.Generator) -> Host:
    """Return each row's fold. Rows, or whole groups, are dealt like cards, class by class."""
    if groups is None:
        unit, order = np.arange(len(strata)), rng.permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
    else:
        _, unit, size = np.unique(groups, return_inverse=True, return_counts=True)
        rarest = np.full(len(size), len(strata))
        np.minimum.at(rarest, unit, np.bincount(strata)[strata])
        order = np.lexsort((rng.random(len(size)), size, rarest))
    if len(order) < 2:
        raise ValueError(
            f"Cross-validation needs at least two {'rows' if groups is None else 'groups'} with "
            "weight. Pass more, or use refit."
        )
    fold = np.empty(len(order), np.int32)
    fold[order] = np.arange(len(order)) % min(n_folds, len(order))
    return fold[unit]


def _read_split(split: Any, number: int, counts: Host) -> Fold:
    try:
        fitted, held_out = split
    except (TypeError, ValueError):
        raise TypeError(
            f"Split {number} of cv is not a pair. Pass (training rows, held-out rows) for each."
        ) from None
    fitted, held_out = (_read_rows(rows, number, len(counts)) for rows in (fitted, held_out))
    fold = Fold(fitted[counts[fitted]], held_out[counts[held_out]])
    if not len(fold.fitted):
        raise ValueError(f"Split {number} of cv has no training rows with weight. Leave it out.")
    if np.isin(fold.held_out, fold.fitted).any():
        raise ValueError(
            f"Split {number} of cv holds out rows that it also trains on, which would reward "
            "overfitting. Pass two sets of rows that do not overlap."
        )
    return fold


def _read_rows(given: Any, number: int, n_rows: int) -> Host:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    numbers = rows.dtype.kind in "iu" and ((rows >= 0) & (rows < n_rows)).all()
    if rows.ndim != 1 or (rows.size and not numbers):
        raise ValueError(
            f"Split {number} of cv does not list rows. Pass positions from 0 to {n_rows - 1}, "
            "or a mask with an entry for each row."
        )
    return rows.astype(np.intp)
