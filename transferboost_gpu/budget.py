"""The memory that a call may use, beside the other calls that are running on its device."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from .backends.base import Backend
from .memory import Demand, MemoryPlan, plan_memory

USABLE_SHARE = 0.9
"""The part of the free memory that is planned for. The rest is for what plans leave out."""

_OPEN: list["Budget"] = []
_OPENING = threading.Lock()


def check_memory_limit(memory_limit: Any) -> None:
    if memory_limit is not None and not (
        isinstance(memory_limit, Real) and 0 < float(memory_limit) < math.inf
    ):
        raise ValueError(f"memory_limit is {memory_limit!r}. Pass a number of bytes.")


class Budget:
    """What one call may use, as it stood when the call began.

    Attributes
    ----------
    demand
        For all of the call's rows that are known so far, and all trees.
    held
        The bytes of the call's codes that were on the device already, and so must stay there.
    claimed
        What the latest plan adds to those. Calls that begin meanwhile leave it alone, whether or
        not it has been allocated yet.
    ceiling
        What the calls that overlap with this one may claim together.
    """

    def __init__(
        self,
        backend: Backend,
        demand: Demand,
        held: int,
        memory_limit: int | None,
        others: list["Budget"],
    ) -> None:
        self.backend, self.demand, self.held, self.claimed = backend, demand, held, 0
        free = int(USABLE_SHARE * backend.free_memory())
        self.ceiling: int = max([free, *(other.ceiling for other in others)])
        unclaimed = min(free, self.ceiling - sum(other.claimed for other in others))
        self.bytes = int(min(unclaimed + held, memory_limit or math.inf))
        self.plan()

    def plan(self, n_rows: int = 0) -> MemoryPlan:
        """Plan for the call's rows, or for ``n_rows`` if that many have turned up."""
        backend = self.backend
        demand = self.demand = replace(self.demand, n_rows=max(self.demand.n_rows, n_rows))
        worthwhile = min(demand.n_trees, backend.trees_per_window(demand.tree_bytes))
        can_stream = backend.place != "host" and not self.held
        plan = plan_memory(replace(demand, n_trees=worthwhile), self.bytes, can_stream)
        self.claimed = max(self.claimed, plan.n_bytes - self.held)
        return plan

    def claim_all_leaves(self) -> bool:
        """Make room for every tree's leaf numbers, if that takes at most half of what is spare."""
        demand = self.demand
        leaves = demand.n_trees * demand.tree_bytes
        fits = demand.resident_bytes + 2 * leaves <= self.bytes
        if fits:
            self.claimed = max(self.claimed, demand.resident_bytes + leaves - self.held)
        return fits


@contextmanager
def open_budget(
    backend: Backend, demand: Demand, held: int, memory_limit: int | None
) -> Iterator[Budget]:
    """Yield a call's budget, or refuse the call if it cannot fit."""
    check_memory_limit(memory_limit)
    budget = None
    try:
        with _OPENING:
            others = [other for other in _OPEN if other.backend.place == backend.place]
            budget = Budget(backend, demand, held, memory_limit, others)
            _OPEN.append(budget)
        yield budget
    finally:
        with _OPENING:
            _OPEN[:] = [other for other in _OPEN if other is not budget]
