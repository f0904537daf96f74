"""The set-up that every public call shares: a backend, a memory budget and binned rows."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from .backends import choose_backend
from .backends.base import Backend
from .budget import Budget, open_budget
from .errors import DeviceError
from .memory import Demand
from .prepared import PreparedRows
from .rows import RowSource
from .shard import LeafFinder
from .stopwatch import Stopwatch

T = TypeVar("T")

_BYTES_PER_LEAF = 128
"""A leaf's sums, value and settings, and its share of the packed splits."""


@dataclass(frozen=True)
class Resources:
    """The keywords that say where and how a call runs, and never change its result."""

    device: str = "auto"
    n_jobs: int | None = None
    memory_limit: int | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """An active backend, with the binned rows of each input."""

    backend: Backend
    budget: Budget
    stopwatch: Stopwatch
    rows: list[PreparedRows]

    def finder(self, rows: PreparedRows) -> LeafFinder:
        return LeafFinder(self.backend, rows, self.budget, self.stopwatch)


def run_job(
    work: Callable[[Job], T],
    inputs: Sequence[RowSource],
    resources: Resources,
    state_bytes: int,
    n_leaves: int,
    stopwatch: Stopwatch | None = None,
) -> T:
    """Bin the inputs and call ``work``, whose device arrays are given back however it ends.

    ``state_bytes`` is what the work keeps per row, and ``n_leaves`` how many values it fits.
    """
    backend = _backend_for(inputs, resources)
    stopwatch = stopwatch or Stopwatch()
    stopwatch.wait = backend.wait

    demand = _demand(inputs, backend.with_temporaries(state_bytes), n_leaves)
    pages = [page for rows in inputs if rows.prepared is not None for page in rows.prepared.pages]
    held = sum(page.nbytes for page in pages if isinstance(page, backend.xp.ndarray))

    def bin_and_work(budget: Budget) -> T:
        with stopwatch.stage("bin rows"):
            rows = [source.read(backend, budget) for source in inputs]
        return work(Job(backend, budget, stopwatch, rows))

    with (
        frames_cleared(),
        backend.activate(),
        open_budget(backend, demand, held, resources.memory_limit) as budget,
    ):
        return bin_and_work(budget)


@contextmanager
def frames_cleared() -> Iterator[None]:
    """Drop the variables of the calls that an error passed through within this block.

    A notebook keeps the last traceback, and with it all that those calls held.
    """
    earlier = sys.exception()
    try:
        yield
    except BaseException as error:
        link: BaseException | None = error
        while link is not None and link is not earlier:
            traceback.clear_frames(link.__traceback__)
            link = link.__context__
        raise


def _demand(inputs: Sequence[RowSource], state_bytes: int, n_leaves: int) -> Demand:
    binning = inputs[0].binning
    return Demand(
        n_rows=sum(rows.n_rows or 0 for rows in inputs),
        code_bytes=binning.row_bytes,
        leaf_bytes=binning.leaf_dtype.itemsize,
        state_bytes=state_bytes,
        fixed_bytes=_BYTES_PER_LEAF * n_leaves * len(inputs),
        n_trees=binning.shape.n_trees,
    )


def _backend_for(inputs: Sequence[RowSource], resources: Resources) -> Backend:
    places = {source.prepared.device for source in inputs if source.prepared is not None}
    device = next(iter(places)) if places and resources.device == "auto" else resources.device
    backend = choose_backend(device, resources.n_jobs)
    if others := places - {"cpu" if backend.place == "host" else backend.place}:
        raise DeviceError(
            f"Rows that were prepared on {others.pop()} cannot be used on {device}. "
            "Pass the same device to prepare() and to this call."
        )
    return backend


def shows_progress(progress: bool | None) -> bool:
    return sys.stderr is not None and sys.stderr.isatty() if progress is None else bool(progress)


@contextmanager
def progress_bar(n_rounds: int, progress: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield the function to tell of finished rounds.

    By default the bar shows only on a terminal, and only once the work has taken a second.
    """
    if not shows_progress(progress):
        yield lambda n_rounds: None
        return
    from tqdm import tqdm

    delay = 0 if progress else 1
    with tqdm(total=n_rounds, desc="Refitting", unit="round", delay=delay, leave=False) as bar:
        yield bar.update
