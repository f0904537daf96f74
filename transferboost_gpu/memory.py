"""Decides how a job fits in a device's memory."""

from dataclasses import dataclass

from .binning import TILE
from .errors import MemoryLimitError

_PAGE_BYTES = 64 << 20
_LEAST_USEFUL_WINDOW = 8


@dataclass(frozen=True)
class Demand:
    """What a job keeps in memory.

    Attributes
    ----------
    code_bytes, leaf_bytes, state_bytes
        Per row: its codes; its leaf number in one tree; its margins, label, weight and scratch.
    fixed_bytes
        The model's own arrays.
    n_trees
        The most trees worth walking at once.
    """

    n_rows: int
    code_bytes: int
    leaf_bytes: int
    state_bytes: int
    fixed_bytes: int
    n_trees: int


@dataclass(frozen=True)
class MemoryPlan:
    """How many trees to walk at once, and whether the codes stay on the device.

    Codes that do not stay are kept on the host, and streamed, in pages of ``page_rows`` rows.
    """

    trees_at_once: int
    resident: bool
    page_rows: int


def plan_memory(demand: Demand, budget: int, can_stream: bool) -> MemoryPlan:
    """Fit a job into ``budget`` bytes, or refuse it."""
    n_rows = max(-(-demand.n_rows // TILE), 1) * TILE
    tile_bytes = max(demand.code_bytes, 1) * TILE
    page_rows = max(min(_PAGE_BYTES, budget // 16) // tile_bytes, 1) * TILE
    per_tree = n_rows * demand.leaf_bytes
    base = demand.fixed_bytes + n_rows * demand.state_bytes
    resident = base + n_rows * demand.code_bytes
    streamed = base + 2 * page_rows * demand.code_bytes if can_stream else resident

    def trees_beside(taken: int) -> int:
        return min((budget - taken) // per_tree, demand.n_trees)

    # Each window reads all the codes again, so streaming pays only if it allows far larger ones.
    kept, freed = trees_beside(resident), trees_beside(streamed)
    if kept >= min(_LEAST_USEFUL_WINDOW, demand.n_trees) or (kept >= 1 and freed < 32 * kept):
        return MemoryPlan(kept, True, page_rows)
    if freed >= 1:
        return MemoryPlan(freed, False, page_rows)
    raise MemoryLimitError(
        f"{demand.n_rows:,} rows need at least {min(resident, streamed) + per_tree:,} bytes, but "
        f"{max(budget, 0):,} are free or allowed. Raise memory_limit, free some memory, use fewer "
        "rows, or spread them over machines with transferboost_gpu.dask."
    )
