"""What reading needs from a data frame, whichever library it is from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any

from ..arrays import Host


class Kind(Enum):
    NARROW = auto()  # Numbers that float32 holds exactly, and booleans.
    WIDE = auto()  # Other numbers.
    CATEGORY = auto()
    TEXT = auto()
    EMPTY = auto()  # Nothing but nulls, and so of no type.
    OTHER = auto()


def number_kind(is_float: bool, n_bytes: int) -> Kind:
    return Kind.NARROW if n_bytes <= (4 if is_float else 2) else Kind.WIDE


Encoded = tuple[Host, Sequence[Any]]
"""For each of some rows an index, -1 for a null; and the values that the indices point to.

A table that hands out the same list object again saves the work of matching its values again.
"""


class Table(ABC):
    """A frame's columns, by position."""

    labels: Sequence[Any]
    n_rows: int

    @abstractmethod
    def kind(self, position: int) -> Kind: ...

    @abstractmethod
    def type_name(self, position: int) -> str: ...

    @abstractmethod
    def view(self, position: int) -> Host | None:
        """Return a numeric column as a NumPy array if that takes no copy."""

    @abstractmethod
    def numbers(self, positions: Sequence[int], rows: slice, dtype: type) -> Host:
        """Return numeric columns as a 2-D array of floats, with NaN for nulls."""

    @abstractmethod
    def encode(self, position: int, rows: slice) -> Iterator[Encoded]:
        """Return a column's values for matching, in one or more consecutive pieces."""
