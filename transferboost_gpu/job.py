"""The set-up that every public call shares: a backend, a memory budget and binned rows."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from .backends import choose_backend
from .backends.base import Backend
from .errors import DeviceError
from .rows import Budget, PreparedRows, RowSource
from .shard import LeafFinder
from .stopwatch import Stopwatch

T = TypeVar("T")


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

    def bin_and_work() -> T:
        budget = Budget(backend, resources.memory_limit, list(inputs), state_bytes, n_leaves)
        with stopwatch.stage("bin rows"):
            rows = [source.read(backend, budget) for source in inputs]
        return work(Job(backend, budget, stopwatch, rows))

    with backend.activate():
        try:
            return bin_and_work()
        except BaseException as error:
            if backend.place != "host":
                # A notebook keeps the last traceback, and with it every frame's arrays.
                traceback.clear_frames(error.__traceback__)
            raise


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


@contextmanager
def progress_bar(n_rounds: int, progress: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield the function to tell of finished rounds.

    By default the bar shows only on a terminal, and only once the work has taken a second.
    """
    if not (sys.stderr is not None and sys.stderr.isatty() if progress is None else progress):
        yield lambda n_rounds: None
        return
    from tqdm import tqdm

    delay = 0 if progress else 1
    with tqdm(total=n_rounds, desc="Refitting", unit="round", delay=delay, leave=False) as bar:
        yield bar.update
