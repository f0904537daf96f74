"""Shares a loop among threads.

These are Python threads running code that has released the GIL. Numba's own threading layers are
each unsafe either after a fork or when two callers use them at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

_LEAST_NANOSECONDS = 100_000
"""Waking a thread for less work than this costs more than it saves."""

_MOST_NANOSECONDS = 200_000_000
"""No call runs for much longer than this, so that Ctrl-C is felt promptly."""


class Threads:
    def __init__(self, n_jobs: int | None) -> None:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        self.count = (
            cores if n_jobs is None else n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
        )
        self._pool: ThreadPoolExecutor | None = None

    def run(
        self,
        loop: Callable[..., None],
        n_units: int,
        nanoseconds: float,
        *arguments: Any,
        keep: Any = None,
    ) -> None:
        """Call ``loop(first, end, *arguments)`` over ``range(n_units)``, given its rough cost.

        ``keep`` is what the loop reads by address. Each thread holds it, even after a Ctrl-C.
        """
        if n_units == 1:
            loop(0, 1, *arguments)
            return
        task = partial(_call, loop, arguments, keep)
        n_threads = max(min(self.count, n_units, int(nanoseconds // _LEAST_NANOSECONDS)), 1)
        n_parts = n_threads * (1 + int(nanoseconds // (n_threads * _MOST_NANOSECONDS)))
        if n_parts == 1:
            task(0, n_units)
            return
        pool = self._pool = self._pool or ThreadPoolExecutor(
            max(self.count - 1, 1), "transferboost"
        )
        bounds = [n_units * part // n_parts for part in range(n_parts + 1)]
        for own in range(0, n_parts, n_threads):
            others = range(own + 1, own + n_threads)
            futures = [pool.submit(task, *bounds[part : part + 2]) for part in others]
            try:
                task(*bounds[own : own + 2])
            finally:
                for future in futures:
                    future.result()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


def _call(loop: Callable[..., None], arguments: Any, kept: Any, first: int, end: int) -> None:
    loop(first, end, *arguments)
