"""A user's ``X``, from the check against a model to its binned rows."""

import dataclasses
import weakref
from typing import Any

import numpy as np

from .backends.base import Backend
from .binning import Binning, plan_binning
from .budget import Budget
from .forest import Forest
from .inputs import RowReader
from .pages import PageWriter
from .prepared import PreparedRows
from .source import Schema, Source

_BINNINGS: weakref.WeakKeyDictionary[Forest, tuple[str, Binning]] = weakref.WeakKeyDictionary()


class RowSource:
    """A user's ``X``, checked against a model but not yet read."""

    def __init__(
        self,
        source: Source,
        X: Any,
        missing: float | None = None,
        categories: Any = None,
        schema: Schema | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.forest, self._model_schema = source.forest, source.schema
        schema = schema or source.schema
        self.n_rows: int | None
        self.prepared = X if isinstance(X, PreparedRows) else None
        if self.prepared is not None:
            _check_prepared(self.prepared, source.forest, schema, missing, categories)
            self.binning, self.n_rows = self.prepared.binning, self.prepared.n_rows
            return
        if missing is not None:
            if not isinstance(missing, int | float | np.number):
                raise TypeError(f"missing is {missing!r}. Pass a number, such as -999 or NaN.")
            schema = dataclasses.replace(schema, missing=float(missing))
        self.binning = _binning_for(source.forest, schema.missing)
        self.reader = RowReader(
            schema,
            np.unique(self.binning.feature),
            X,
            categories=categories,
            transform=source.transform,
            allow_empty=allow_empty,
        )
        self.n_rows = self.reader.n_rows

    def expect(self, n_labels: int) -> None:
        """Require this many rows: at once if their number is known, else while they are read."""
        if self.n_rows not in (None, n_labels):
            raise _length_error(f"{self.n_rows:,}", n_labels)
        self.n_rows = n_labels

    def read(self, backend: Backend, budget: Budget) -> PreparedRows:
        if self.prepared is not None:
            return self.prepared
        reader, expected = self.reader, self.n_rows
        writer = PageWriter(backend, self.binning, budget, expected)
        for block in reader:
            if expected is not None and writer.n_rows + block.n_rows > expected:
                raise _length_error(f"more than {expected:,}", expected)
            writer.write(block)
            del block  # A batch must be gone before the next is made.
        if expected is not None and writer.n_rows != expected:
            raise _length_error(f"{writer.n_rows:,}", expected)
        return PreparedRows(
            self.forest,
            reader.schema,
            self._model_schema,
            self.binning,
            "cpu" if backend.place == "host" else backend.place,
            writer.n_rows,
            writer.finish(),
            reader.unseen,
            reader.on_device,
        )


def _binning_for(forest: Forest, missing: float) -> Binning:
    key, binning = _BINNINGS.get(forest, ("", None))
    if binning is None or key != repr(missing):
        binning = plan_binning(forest, missing)
        _BINNINGS[forest] = repr(missing), binning
    return binning


def _check_prepared(
    rows: PreparedRows, forest: Forest, schema: Schema, missing: Any, categories: Any
) -> None:
    if missing is not None or categories is not None:
        raise ValueError("These rows are already binned. Pass missing and categories to prepare().")
    if not rows.forest.routes_like(forest):
        raise ValueError(
            "These rows were prepared for a model with other splits. Call prepare() with this one."
        )
    if difference := schema.differs_from(rows.schema, rows.model_schema):
        raise ValueError(
            f"These rows were prepared with {difference}. Call prepare() with this model, and "
            "with any missing= and categories= of its refit."
        )


def _length_error(n_rows: str, n_labels: int) -> ValueError:
    return ValueError(
        f"X has {n_rows} rows, but y has {n_labels:,}. Pass one label for each row, in order."
    )
