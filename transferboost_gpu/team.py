"""Lets one refit run in several processes, each holding some of the rows."""

from typing import Any, TypeVar

from .arrays import Array
from .backends.base import Backend

T = TypeVar("T")


class Team:
    """The processes that share a refit. This base class is a team of one.

    Every member runs the same code, and makes the same calls here in the same order.
    """

    size = 1

    def gather(self, value: T) -> list[T]:
        """Return every member's value, in an order that is the same for all."""
        return [value]

    def total(self, value: Any) -> Any:
        """Return the sum of every member's value, with the same bits for all."""
        first, *others = self.gather(value)
        return sum(others, first)

    def share_sums(self, backend: Backend, sums: Array, leaves: slice) -> None:
        """Replace some columns of a device array by their totals over the team."""
        if self.size > 1:
            sums[:, leaves] = backend.upload(self.total(backend.download(sums[:, leaves])))


ALONE = Team()
