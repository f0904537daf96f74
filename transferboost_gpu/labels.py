"""Checks labels, weights and base margins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Host
from .inputs import to_host
from .losses import Loss
from .objectives import Objective

_RUN = 1 << 18


@dataclass(frozen=True, eq=False)
class Sample:
    """All that a refit knows of some rows besides their features, on the host.

    Attributes
    ----------
    label : (1, n_rows) or (n_outputs, n_rows); uint8, float32 or float64
        Classes are given by number.
    weight : (n_rows,) float64, or None for all 1
    base_margin : (n_outputs, n_rows) float64, or None
    """

    label: Host
    weight: Host | None = None
    base_margin: Host | None = None

    @property
    def n_rows(self) -> int:
        return self.label.shape[1]

    @property
    def total_weight(self) -> float:
        return float(self.n_rows if self.weight is None else self.weight.sum())

    def start(self, intercept: Host) -> Host:
        """Return the starting margins: the base margins if any, else (n_outputs, 1) intercepts."""
        return intercept[:, None] if self.base_margin is None else self.base_margin

    def take(self, rows: Host) -> "Sample":
        parts = (self.label, self.weight, self.base_margin)
        label, weight, margin = (None if p is None else p.take(rows, axis=-1) for p in parts)
        assert label is not None
        return Sample(label, weight, margin)


class Labels:
    """A user's ``y``, checked for shape and for values that are not finite.

    Attributes
    ----------
    values : (n_columns, n_rows)
    low, high
        The extremes of numeric labels; infinite where there are no rows.
    """

    def __init__(self, y: Any, name: str = "y") -> None:
        if y is None:
            raise ValueError(f"{name} is None. Pass one label for each row.")
        values = to_host(y, name)
        if values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise ValueError(f"{name} has shape {values.shape}. Pass one label for each row.")
        if values.dtype == object and not any(isinstance(v, str) for v in values.flat[:1]):
            values = np.array(values.tolist())
        if values.dtype.kind not in "biufOUT":
            raise TypeError(f"{name} is of type {values.dtype}. Pass numbers, booleans or strings.")
        self.name, self.values = name, np.atleast_2d(values.T)
        self.numeric = values.dtype.kind in "biuf"
        self.low, self.high = _extremes(values, name) if self.numeric else (np.inf, -np.inf)
        self._factors: tuple[Host, Host] | None = None

    def factorize(self) -> tuple[Host, Host]:
        """Return the distinct labels, in no set order, and each row's position among them."""
        if self._factors is None:
            if len(self.values) > 1:
                raise ValueError(
                    f"{self.name} has {len(self.values)} columns, but this loss takes one class "
                    "label for each row. Pass a single column of labels."
                )
            self._factors = self._factorize(self.values[0])
        return self._factors

    def _factorize(self, values: Host) -> tuple[Host, Host]:
        if not self.numeric:
            listed = values.tolist()
            position = {label: number for number, label in enumerate(dict.fromkeys(listed))}
            if not all(isinstance(label, str) for label in position):
                raise TypeError(
                    f"{self.name} mixes text with other values. Pass labels of one type."
                )
            codes = np.fromiter(map(position.__getitem__, listed), np.int32, len(listed))
            return np.array(list(position), str), codes
        if 0 <= self.low < self.high <= 255 and (small := _as_bytes(values)) is not None:
            present = np.arange(2)
            if self.high > 1:
                present = np.flatnonzero(count_classes(small, None, 256))
                small = (np.cumsum(np.isin(np.arange(256), present)) - 1).astype(np.uint8)[small]
            return present.astype(values.dtype), small
        distinct = np.unique(values)
        return distinct, np.searchsorted(distinct, values)

    def class_numbers(self, classes: Host) -> Host:
        """Return (1, n_rows) class numbers."""
        distinct, codes = self.factorize()
        number = {label: position for position, label in enumerate(classes.tolist())}
        for label in distinct.tolist():
            if label not in number:
                raise ValueError(
                    f"{self.name} has the label {label!r}, which is not among the classes "
                    f"{list_some(classes)} being fitted. Drop those rows, or refit with that "
                    "class too."
                )
        dtype = np.uint8 if len(classes) <= 256 else np.float32
        table = np.array([number[label] for label in distinct.tolist()], dtype)
        same = codes.dtype == dtype and np.array_equal(table, np.arange(len(table)))
        return (codes if same else table[codes])[None]

    def fit_for(self, loss: Loss) -> bool:
        """Whether these are numbers within the range of a loss."""
        if loss.labels == "probabilities":
            return self.numeric and self.low >= 0 and self.high <= 1
        on_bound = self.low == loss.lowest and loss.lowest_allowed
        return self.numeric and (self.low > loss.lowest or on_bound)

    def numbers(self, loss: Loss, objective: Objective) -> Host:
        """Return (n_columns, n_rows) labels of a type that backends take."""
        if not self.numeric:
            raise TypeError(
                f"{self.name} holds text, but the {objective.name} loss needs numbers. Convert "
                "the labels, or pass objective='binary' or 'multiclass' if they are classes."
            )
        if not self.fit_for(loss) and loss.labels == "probabilities":
            raise ValueError(
                f"{self.name} runs from {self.low:g} to {self.high:g}, but the {objective.name} "
                "loss needs labels from 0 to 1. Rescale them, or pass another objective=."
            )
        if not self.fit_for(loss):
            bound = f"{'at least' if loss.lowest_allowed else 'above'} {loss.lowest:g}"
            raise ValueError(
                f"{self.name} goes down to {self.low:g}, but the {objective.name} loss needs "
                f"labels {bound}. Drop those rows, or pass another objective=."
            )
        values = self.values
        if objective.sqrt:
            values = np.sign(values * 1.0) * np.sqrt(np.abs(values, dtype=np.float64))
        if values.dtype.kind != "f" and self.low >= 0 and self.high <= 255:
            return np.require(values, np.uint8, ["C", "A"])
        return np.require(
            values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "A"]
        )


def count_classes(numbers: Host, weight: Host | None, n_classes: int) -> Host:
    """Return the weight of each class, without widening all the labels at once."""
    totals = np.zeros(n_classes)
    for start in range(0, len(numbers), _RUN):
        run = slice(start, start + _RUN)
        weights = None if weight is None else weight[run]
        totals += np.bincount(numbers[run].astype(np.intp), weights, n_classes)
    return totals


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Host | None:
    if sample_weight is None:
        return None
    weight, (low, high) = _read_numbers(sample_weight, name)
    if weight.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {weight.shape}, but there are {n_rows} labels. "
            "Pass one weight for each row."
        )
    if low < 0:
        raise ValueError(
            f"{name} is negative at row {weight.argmin()}. Pass weights that are 0 or more."
        )
    if high * n_rows == np.inf:
        raise ValueError(f"{name} goes up to {high:g}, which is too large to sum. Scale it down.")
    return np.require(weight.reshape(-1), np.float64, ["C", "A"])


def read_base_margin(
    base_margin: Any, n_rows: int, n_outputs: int, name: str = "base_margin"
) -> Host | None:
    if base_margin is None:
        return None
    margin, _ = _read_numbers(base_margin, name)
    if margin.shape != (n_rows, n_outputs) and (margin.shape, n_outputs) != ((n_rows,), 1):
        raise ValueError(
            f"{name} has shape {margin.shape}, but there are {n_rows} rows and {n_outputs} "
            f"outputs. Pass an array of shape {(n_rows, n_outputs)}."
        )
    return np.require(margin.reshape(n_rows, n_outputs).T, np.float64, ["C", "A"])


def _read_numbers(values: Any, name: str) -> tuple[Host, tuple[float, float]]:
    array = to_host(values, name)
    if array.dtype == object:
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} is of type {array.dtype}. Pass numbers.")
    return array, _extremes(array, name)


def _extremes(values: Host, name: str) -> tuple[float, float]:
    if values.size == 0:
        return np.inf, -np.inf
    low, high = float(values.min()), float(values.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise ValueError(f"{name} is NaN or infinite at row {row}. Drop such rows, or fill them.")
    return low, high


def _as_bytes(values: Host) -> Host | None:
    small = np.require(values, np.uint8, ["C", "A"])
    return small if values.dtype.kind != "f" or np.array_equal(small, values) else None


def list_some(classes: Host) -> str:
    shown = ", ".join(map(repr, classes[:6].tolist()))
    return f"[{shown}{', ...' if len(classes) > 6 else ''}]"
