"""Waits for tasks on the client, and never for one that a lost worker would have had to run."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker

POLL_SECONDS = 0.2
PROGRESS_TOPIC = "transferboost-gpu-progress-v1"


class WorkerLostError(RuntimeError):
    """A worker that a refit needed died, left the cluster or could not be reached."""

    @classmethod
    def of(cls, address: str | None, fate: str = "was lost") -> "WorkerLostError":
        worker = "A worker" if address is None else f"The worker at {address}"
        return cls(
            f"{worker} {fate} during the refit, so no model was made. Its log may say why; "
            "running out of memory is the usual cause. Call refit again once the cluster is steady."
        )


def event_loop_of(node: Any) -> asyncio.AbstractEventLoop:
    """Return the loop, in another thread, that runs a client's or a worker's connections."""
    return node.loop.asyncio_loop


def wait_until_computed(client: Client, futures: Iterable[Future]) -> None:
    """Wait for futures that any worker may compute. Raise the first of their errors."""
    pending, had_workers = deque(futures), False
    while pending:
        with suppress(TimeoutError):
            if pending[0].status != "finished":
                pending[0].exception(timeout=POLL_SECONDS)
        if pending[0].status == "finished":
            pending.popleft()
            continue
        for future in pending:
            if future.status in ("error", "cancelled"):
                future.result()
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            raise WorkerLostError.of(None, "was lost, and none is left,")
        had_workers = has_workers


def collect(
    client: Client,
    tasks: list[Future],
    needed: Collection[str],
    tick: Callable[[], object] = lambda: None,
) -> list[Any]:
    """Return the results of tasks that are tied to the ``needed`` workers, and give them up.

    The scheduler would wait for ever for such a worker to come back, even for a finished task.
    """

    async def gather() -> list[Any]:
        return await client.gather(tasks, asynchronous=True)

    gathering = asyncio.run_coroutine_threadsafe(gather(), event_loop_of(client))
    try:
        while not wait([gathering], POLL_SECONDS).done:
            if lost := sorted(set(needed) - client.nthreads().keys()):
                raise WorkerLostError.of(lost[0])
            tick()
        return gathering.result()
    finally:
        for task in tasks:
            task.release()


@contextmanager
def losses_named() -> Iterator[None]:
    """Turn the errors by which Dask tells of a lost worker into ours."""
    try:
        yield
    except (CancelledError, KilledWorker) as error:
        raise WorkerLostError.of(None, "or its data was lost") from error
