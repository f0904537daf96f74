"""Finds the model's features, and the columns that options name, in a file's header."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..inputs.categories import by_feature, check_lists
from ..inputs.names import stored_name
from ..source import Schema

Key: TypeAlias = int | str
"""A feature by its number, or another column by the name that the user gave."""


@dataclass(frozen=True, eq=False)
class Wanted:
    """The columns that a command looks for in every file.

    Attributes
    ----------
    targets, numbers, groups
        The labels; the weights and base margins; and the groups of cross-validation.
    ignored
        Columns that are no features of a model without names.
    categories
        The user's lists, as ``refit`` takes them.
    codes
        Whether the user has said that category columns without a list hold codes.
    """

    schema: Schema
    targets: Sequence[str]
    numbers: Sequence[str]
    groups: Sequence[str]
    ignored: Sequence[str]
    categories: Mapping[str, Any] | None
    codes: bool

    def __post_init__(self) -> None:
        features = self.schema.names or ()
        for target in self.targets:
            if stored_name(self.schema, target) in features:
                raise ValueError(
                    f"--target {target!r} is one of the model's features, so the trees would see "
                    "the answer. Name the column that holds the labels."
                )
        if self.ignored and features:
            raise ValueError(
                "--ignore is for models without column names. This one finds its columns by "
                "name and reads no others, so leave it out."
            )

    @property
    def _names(self) -> dict[Key, str]:
        features: dict[Key, str] = dict(enumerate(self.schema.names or ()))
        return features | {name: name for name in (*self.targets, *self.numbers, *self.groups)}

    def likeness(self, row: Sequence[str]) -> tuple[int, int]:
        """Rank a row as the header: by the names that it holds, then by being wide enough."""
        cells = [self._loose(cell) for cell in row if cell.strip()]
        names = {self._loose(name) for name in self._names.values()}
        width = self.schema.n_features + len(self.targets)
        return len(names.intersection(cells)), min(len(cells), width)

    def locate(self, header: Sequence[str]) -> dict[Key, int]:
        """Return the position of every feature and of every column that an option names."""
        names = self._names
        found = self._match(header, list(names.values()))
        if absent := [name for name in dict.fromkeys(names.values()) if name not in found]:
            raise ValueError(
                f"There is no column {few(absent)}. The header seems to be {few(header)}."
            )
        positions = {key: found[name] for key, name in names.items()}
        if self.schema.names is not None:
            return positions

        taken = {*positions.values(), *self._match(header, self.ignored).values()}
        rest = [i for i, name in enumerate(header) if i not in taken and name.strip()]
        if len(rest) != self.schema.n_features:
            raise ValueError(
                f"The model has no column names and takes {self.schema.n_features} columns in "
                f"training order, but there are {len(rest)}: {few([header[i] for i in rest])}. "
                "Add those that are lacking, or name each that is no feature with --ignore."
            )
        return {**positions, **dict(enumerate(rest))}

    def lists(self, labels: Sequence[str]) -> dict[int, Sequence[Any]]:
        """Return the categories by feature, given the features' names."""
        given = by_feature(self.schema, check_lists(self.categories), labels)
        return {**self.schema.categories, **given}

    def _match(self, header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
        """Find names as they are spelled, and only then in another letter case or padding."""
        exact: dict[str, list[int]] = {stored_name(self.schema, name): [] for name in names}
        loose: dict[str, list[int]] = defaultdict(list)
        for position, cell in enumerate(header):
            exact.get(stored_name(self.schema, cell), loose[self._loose(cell)]).append(position)

        found = {}
        for name in dict.fromkeys(names):
            # A loose match is used up, so that one column cannot stand for both "x" and "X".
            places = exact[stored_name(self.schema, name)] or loose.pop(self._loose(name), [])
            if len(places) > 1:
                raise ValueError(
                    f"More than one column could be {name!r}: {few([header[i] for i in places])}. "
                    "Keep only one of them."
                )
            if places:
                found[name] = places[0]
        return found

    def _loose(self, name: str) -> str:
        return stored_name(self.schema, name.strip()).casefold()


def few(values: Sequence[Any]) -> str:
    """List the first values for a message."""
    more = f" and {len(values) - 8} more" if len(values) > 8 else ""
    return ", ".join(repr(value)[:40] for value in values[:8]) + more
