"""Reads data frames: decides how each column is to be read, then reads it run by run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Host
from ..source import Schema
from .blocks import Columns, DenseBlock, is_readable, runs
from .categories import Coder, by_feature, looks_like_codes, place_lists, remedy, takes_categories
from .names import match_columns
from .recognise import is_instance
from .tables import Kind, Table
from .views import join_views

# What coding one column needs for a moment: indices, in a few widths.
_CODING_BYTES_PER_ROW = 24


def open_table(frame: Any) -> Table:
    if is_instance(frame, "pandas", "DataFrame"):
        from .table_pandas import PandasTable

        return PandasTable(frame)
    if is_instance(frame, "polars", "DataFrame"):
        from .table_polars import PolarsTable

        return PolarsTable(frame)
    from .table_arrow import ArrowTable

    return ArrowTable(frame)


class FrameReader:
    """Reads the frames of one X, and keeps what they teach about its categories."""

    def __init__(self, schema: Schema, used: Host, lists: Mapping[Any, list[Any]]) -> None:
        self.schema = schema
        self.unseen: Counter[str] = Counter()
        self._used = set(used.tolist())
        self._coders: dict[int, Coder] = {}
        self._given: set[int] = set()
        self._waiting = lists
        # For a model without names, a key that is a name must wait for a frame's labels.
        if schema.names is not None or not any(isinstance(key, str) for key in lists):
            self.adopt_lists(schema.names or ())

    def adopt_lists(self, labels: Sequence[Any]) -> None:
        """Put the user's lists in the schema, if they are not there yet."""
        if self._waiting:
            given = by_feature(self.schema, self._waiting, labels)
            self.schema = replace(self.schema, categories={**self.schema.categories, **given})
            self._given, self._waiting = set(given), {}

    def read(self, table: Table) -> Iterator[DenseBlock]:
        """Check a frame now, and return its blocks."""
        positions = match_columns(self.schema, table.labels)
        kinds = [table.kind(position) for position in positions]
        self.adopt_lists(table.labels)
        if self._contradicts_placement(kinds):
            lists = [values for _, values in sorted(self.schema.categories.items())]
            self.schema = replace(self.schema, categories={}, unplaced_categories=lists)
        if self.schema.unplaced_categories:
            columns = {
                feature: _some_values(table, positions[feature])
                for feature, kind in enumerate(kinds)
                if kind in (Kind.CATEGORY, Kind.TEXT)
            }
            self.schema = place_lists(self.schema, columns)

        views: dict[int, Host] = {}
        converted: dict[type, list[int]] = defaultdict(list)
        coded = []
        for feature, (position, kind) in enumerate(zip(positions, kinds, strict=True)):
            if self._is_by_value(table, position, feature, kind):
                if feature in self._used:
                    self._start_coding(table, position, feature)
                    coded.append(feature)
            elif (view := table.view(position)) is not None:
                # Unused columns too, since a gap would keep their neighbours from joining.
                views[feature] = view
            elif feature in self._used:
                converted[self._float_type(kind)].append(feature)

        viewed = [
            (part, None if is_readable(part.values) else self._float_type(kinds[part.features[0]]))
            for part in join_views(views)
            if not self._used.isdisjoint(part.features.tolist())
        ]
        return self._blocks(table, positions, viewed, converted, coded)

    def _contradicts_placement(self, kinds: list[Kind]) -> bool:
        """Tell whether LightGBM's lists may belong to other columns than the model suggested.

        A category column that was split as numbers has a list, and an integer column that was
        declared categorical has none. With one of each, only a frame shows which is which.
        """
        schema = self.schema
        if (
            schema.library != "lightgbm"
            or schema.unplaced_categories
            or self._given
            or self._coders
        ):
            return False
        columns = [feature for feature, kind in enumerate(kinds) if kind is Kind.CATEGORY]
        return len(columns) == len(schema.categories) and not all(
            takes_categories(schema, feature) for feature in columns
        )

    def _float_type(self, kind: Kind) -> type:
        # LightGBM reads a frame in a type that holds all its columns; XGBoost rounds to float32.
        is_wide = kind is Kind.WIDE and self.schema.library == "lightgbm"
        return np.float64 if is_wide else np.float32

    def _is_by_value(self, table: Table, position: int, feature: int, kind: Kind) -> bool:
        """Tell whether a column holds category values rather than numbers or codes."""
        label, known = table.labels[position], self.schema.categories.get(feature)
        if kind in (Kind.NARROW, Kind.WIDE):
            if known is None or feature not in self._used or not looks_like_codes(known):
                return False
            if feature in self._given:
                return True
            raise ValueError(
                f"Column {label!r} holds plain numbers, which could be the model's categories "
                f"(such as {list(known[:3])}) or their codes. If they are categories, give the "
                f"column a category type. {remedy(label)} to the same effect. "
                "If they are codes, pass X as an array."
            )
        if kind is Kind.EMPTY:
            return False
        if kind is Kind.OTHER or not takes_categories(self.schema, feature):
            found = {Kind.CATEGORY: "categories", Kind.TEXT: "text"}.get(kind, "values")
            needed = "categories" if takes_categories(self.schema, feature) else "real numbers"
            raise TypeError(
                f"Column {label!r} holds {found} of type {table.type_name(position)}, but the "
                f"model was trained on {needed} there. Convert the column as in training."
            )
        if known is None and feature in self._used:
            raise ValueError(
                f"Column {label!r} holds categories, but the model has no list of them that can "
                f"be trusted, so their codes are unknown. {remedy(label)}, or integer codes."
            )
        return True

    def _start_coding(self, table: Table, position: int, feature: int) -> None:
        if feature not in self._coders:
            self._coders[feature] = Coder(self.schema, feature)
        # Values of the wrong type are found before any work.
        for _, values in table.encode(position, slice(0, 1)):
            self._coders[feature].match(table.labels[position], values)

    def _blocks(
        self,
        table: Table,
        positions: list[int],
        viewed: list[tuple[Columns, type | None]],
        converted: Mapping[type, list[int]],
        coded: list[int],
    ) -> Iterator[DenseBlock]:
        kept = [part for part, dtype in viewed if dtype is None]
        cast: dict[type, list[Columns]] = defaultdict(list)
        for part, dtype in viewed:
            if dtype is not None:
                cast[dtype].extend(self._used_of(part))
        bytes_per_row = (
            sum(np.dtype(dtype).itemsize * len(group) for dtype, group in converted.items())
            + sum(np.dtype(t).itemsize * len(p.features) for t in cast for p in cast[t])
            + (4 * len(coded) + _CODING_BYTES_PER_ROW if coded else 0)
        )

        def read_run(rows: slice) -> DenseBlock:
            parts = [Columns(part.values[rows], part.features) for part in kept]
            with np.errstate(over="ignore"):
                parts += [_cast(group, rows, dtype) for dtype, group in cast.items()]
                for dtype, features in converted.items():
                    values = table.numbers([positions[f] for f in features], rows, dtype)
                    parts.append(Columns(values, np.array(features)))
            if coded:
                parts.append(self._codes(table, positions, coded, rows))
            return DenseBlock(rows.stop - rows.start, parts)

        return map(read_run, runs(table.n_rows, bytes_per_row))

    def _used_of(self, part: Columns) -> list[Columns]:
        """Split a part into its used columns, unless most of them are."""
        used = [i for i, feature in enumerate(part.features.tolist()) if feature in self._used]
        if 2 * len(used) >= len(part.features):
            return [part]
        return [Columns(part.values[:, i : i + 1], part.features[i : i + 1]) for i in used]

    def _codes(self, table: Table, positions: list[int], coded: list[int], rows: slice) -> Columns:
        codes = np.empty((rows.stop - rows.start, len(coded)), np.float32, order="F")
        for feature, target in zip(coded, codes.T, strict=True):
            coder, label = self._coders[feature], table.labels[positions[feature]]
            for indices, values in table.encode(positions[feature], rows):
                coder.match(label, values)
                if n_unseen := coder.write(indices, target[: len(indices)]):
                    self.unseen[str(label)] += n_unseen
                target = target[len(indices) :]
        return Columns(codes, np.array(coded))


def _cast(parts: list[Columns], rows: slice, dtype: type) -> Columns:
    features = np.concatenate([part.features for part in parts])
    if len(parts) == 1:
        return Columns(parts[0].values[rows].astype(dtype), features)
    values: Host = np.empty((rows.stop - rows.start, len(features)), dtype, order="F")
    np.concatenate([part.values[rows] for part in parts], axis=1, out=values, casting="unsafe")
    return Columns(values, features)


def _some_values(table: Table, position: int) -> list[Any]:
    pieces = table.encode(position, slice(0, min(table.n_rows, 10_000)))
    return [value for _, values in pieces for value in values]
