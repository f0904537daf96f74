"""The team whose members are tasks on different workers."""

import pickle
import queue
import time
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Worker

from ..arrays import Array
from ..backends.base import Backend
from ..stopwatch import Stopwatch
from ..team import Team
from .links import End, Outbox, inbox_of
from .watching import POLL_SECONDS, PROGRESS_TOPIC, WorkerLostError

T = TypeVar("T")


@dataclass(frozen=True)
class Roster:
    """The workers of one refit, in order of rank.

    Attributes
    ----------
    name
        Differs for every refit.
    identities
        These tell a worker from one that was restarted at the same address.
    shows_progress
        Whether the client wants to hear of finished rounds.
    """

    name: str
    addresses: tuple[str, ...]
    identities: tuple[str, ...]
    shows_progress: bool


class Dismissed(Exception):
    """The refit has ended for a reason that the client hears of from elsewhere."""


class Crew(Team):
    """Gathers in log2(size) steps, in each of which a member passes on all that it has so far."""

    def __init__(self, worker: Worker, roster: Roster, rank: int, stopwatch: Stopwatch) -> None:
        if worker.id != roster.identities[rank]:
            raise WorkerLostError.of(worker.address, "was restarted")
        self.size = size = len(roster.addresses)
        self._worker, self._roster, self._rank, self._stopwatch = worker, roster, rank, stopwatch
        self._task = worker.state.tasks[worker.get_current_task()]
        self._n_rounds, self._told = 0, time.monotonic()
        self._inboxes, self._outboxes = [], []
        for step in range((size - 1).bit_length()):
            receiver = (rank - 2**step) % size
            address, link = roster.addresses[receiver], f"{roster.name}/{receiver}/{step}"
            self._outboxes.append(Outbox(worker, address, link))
            self._inboxes.append(inbox_of(f"{roster.name}/{rank}/{step}"))

    def close(self) -> None:
        for outbox in self._outboxes:
            outbox.close()

    def check(self) -> None:
        """Stop if the client has cancelled the refit or has gone, or if the worker is closing."""
        if self._worker.status.name in ("closing", "closed"):
            raise WorkerLostError.of(self._worker.address, "was shut down")
        if self._task.state not in ("executing", "long-running"):
            raise Dismissed

    def gather(self, value: T) -> list[T]:
        self.check()
        # Item i is the value of the member i ranks above this one.
        values = [pickle.dumps(value, pickle.HIGHEST_PROTOCOL)]
        for step, outbox in enumerate(self._outboxes):
            outbox.put(values[: self.size - len(values)])
            values += self._receive(step)
        return [pickle.loads(values[rank - self._rank]) for rank in range(self.size)]

    def share_sums(self, backend: Backend, sums: Array, leaves: slice) -> None:
        self.check()
        if self.size > 1:
            with self._stopwatch.stage("exchange sums"):
                super().share_sums(backend, sums, leaves)
        self._n_rounds += 1
        is_teller = self._roster.shows_progress and self._rank == 0
        if is_teller and time.monotonic() - self._told > POLL_SECONDS:
            self._worker.log_event(PROGRESS_TOPIC, (self._roster.name, self._n_rounds))
            self._told = time.monotonic()

    def _receive(self, step: int) -> Any:
        while True:
            try:
                message = self._inboxes[step].get(timeout=POLL_SECONDS)
                break
            except queue.Empty:
                self.check()
                for outbox in self._outboxes:
                    if outbox.failure is not None:
                        fate = f"cannot be reached from {self._worker.address} ({outbox.failure})"
                        raise WorkerLostError.of(outbox.address, fate) from outbox.failure
        if message is End.BROKEN:
            raise WorkerLostError.of(self._roster.addresses[(self._rank + 2**step) % self.size])
        if message is End.CLOSED:
            raise Dismissed
        return message
