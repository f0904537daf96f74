"""Turns the rows, labels and weights that users bring into plain arrays."""

from .reader import RowReader
from .vectors import to_host

__all__ = ["RowReader", "to_host"]
