"""Decides how a job fits in a device's memory."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .binning import TILE
from .errors import MemoryLimitError

_SMALLEST_PAGE, LARGEST_PAGE = 64 << 10, 64 << 20
_LEAST_USEFUL_WINDOW, _AMPLE_WINDOW = 8, 32

# For each version of Linux's control groups: the limit, the use, and the cache that can be dropped.
_GROUP_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_inactive_file"),
)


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

    @property
    def n_padded(self) -> int:
        return max(-(-self.n_rows // TILE), 1) * TILE

    @property
    def tree_bytes(self) -> int:
        """The leaf numbers of one tree."""
        return self.n_padded * self.leaf_bytes

    @property
    def resident_bytes(self) -> int:
        """All but the leaf numbers, with the codes on the device."""
        return self.fixed_bytes + self.n_padded * (self.state_bytes + self.code_bytes)


@dataclass(frozen=True)
class MemoryPlan:
    """How many trees to walk at once, and whether the codes stay on the device.

    Codes that do not stay are kept on the host, and streamed, in pages of ``page_rows`` rows.
    ``n_bytes`` is what the job then takes on the device.
    """

    trees_at_once: int
    resident: bool
    page_rows: int
    n_bytes: int


def plan_memory(demand: Demand, budget: int, can_stream: bool) -> MemoryPlan:
    """Fit a job into ``budget`` bytes, or refuse it."""
    tile_bytes = max(demand.code_bytes, 1) * TILE
    # A page costs two bytes for each of the job's rows: little beside their margins.
    page_bytes = min(max(2 * demand.n_padded, _SMALLEST_PAGE), LARGEST_PAGE)
    page_rows = max(page_bytes // tile_bytes, 1) * TILE
    per_tree = demand.tree_bytes
    streamed = resident = demand.resident_bytes
    if can_stream:
        streamed -= (demand.n_padded - 2 * page_rows) * demand.code_bytes

    def trees_beside(taken: int) -> int:
        return min((budget - taken) // per_tree, demand.n_trees)

    # Each window reads all the codes again, so streaming pays only if it allows far larger ones.
    kept, freed = trees_beside(resident), trees_beside(streamed)
    if kept >= min(_LEAST_USEFUL_WINDOW, demand.n_trees) or (kept >= 1 and freed < 32 * kept):
        # Once the window is ample, half of what is spare is left for other calls.
        kept = min(kept, max((budget - resident) // 2 // per_tree, _AMPLE_WINDOW))
        return MemoryPlan(kept, True, page_rows, resident + kept * per_tree)
    if freed >= 1:
        return MemoryPlan(freed, False, page_rows, streamed + freed * per_tree)
    raise MemoryLimitError(
        f"{demand.n_rows:,} rows need at least {min(resident, streamed) + per_tree:,} bytes, but "
        f"{max(budget, 0):,} are free or allowed. Raise memory_limit, free some memory, use fewer "
        "rows, or spread them over machines with transferboost_gpu.dask."
    )


def free_host_memory(groups: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the bytes that this process can still take: in a container, within its limit."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for limit, use, cache in _GROUP_FILES:
        with suppress(OSError, ValueError):  # No such group, or a limit of "max".
            left = int((groups / limit).read_text()) - int((groups / use).read_text())
            words = (groups / limit).with_name("memory.stat").read_text().split()
            free = min(free, left + int(words[words.index(cache) + 1]))
    return free
