"""Shares a loop among threads.

These are Python threads running code that has released the GIL. Numba's own threading layers are
each unsafe either after a fork or when two callers use them at once.
"""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ...cores import count_threads
from .sharing import CLOSED, PARTS, YIELD, serve

_LEAST_NANOSECONDS = 20_000
"""Handing over less work than this costs more than it saves."""

_STARTING_NANOSECONDS = 1_000_000
"""A thread is started for each such amount of work, so that a small call starts none."""

_PART_NANOSECONDS = 200_000
"""Longer work is cut into more parts, so that a fast core can take over from a slow one."""

_MOST_PARTS_PER_THREAD = 8
_MOST_TASKS = 128
_MOST_THREADS = 1024

_MOST_NANOSECONDS = 200_000_000
"""No call runs for much longer than this, so that Ctrl-C is felt promptly."""

if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield


def count_tasks(n_rows: int, n_leaves: int) -> int:
    """Return how many runs of rows get sums of their own. The threads have no say in this."""
    # A power of two divides evenly among the usual numbers of threads.
    return min(1 << (n_rows // max(8192, 64 * n_leaves) // 2).bit_length(), _MOST_TASKS)


class Threads:
    def __init__(self, n_jobs: int | None) -> None:
        self.count = min(count_threads(n_jobs), _MOST_THREADS)
        self._board = np.zeros(PARTS + _MOST_PARTS_PER_THREAD * self.count, np.int64)
        self._board[YIELD] = ctypes.cast(_YIELD, ctypes.c_void_p).value or 0
        self._nanoseconds = 0.0
        self._pool: ThreadPoolExecutor | None = None
        self._helpers: dict[int, Future[None]] = {}

    def run(
        self,
        loop: Callable[..., None],
        n_units: int,
        nanoseconds: float,
        *arguments: Any,
        few_parts: bool = False,
    ) -> None:
        """Call a ``shared`` loop over ``range(n_units)``, given its rough cost.

        ``few_parts`` is for a loop that has much to do however few its units are.
        """
        if n_units == 1:
            loop(self._board, 0, 1, 1, 1, arguments)
            return
        self._nanoseconds += nanoseconds
        earned = min(
            nanoseconds // _LEAST_NANOSECONDS, 1 + self._nanoseconds // _STARTING_NANOSECONDS
        )
        n_threads = max(min(self.count, n_units, int(earned)), 1)
        n_calls = 1 + int(nanoseconds // (n_threads * _MOST_NANOSECONDS))
        n_calls = min(n_calls, n_units // n_threads)
        n_parts = n_threads
        if n_threads > 1 and not few_parts:
            doublings = int(nanoseconds // (2 * n_threads * _PART_NANOSECONDS)).bit_length()
            n_parts *= min(1 << doublings, _MOST_PARTS_PER_THREAD)
        for call in range(n_calls):
            first, end = n_units * call // n_calls, n_units * (call + 1) // n_calls
            self._call_helpers(n_threads)
            loop(self._board, first, end, min(n_parts, end - first), n_threads, arguments)

    def _call_helpers(self, n_threads: int) -> None:
        for seat in range(1, n_threads):
            if helper := self._helpers.get(seat):
                if not helper.done():
                    continue
                helper.result()
            self._pool = self._pool or ThreadPoolExecutor(self.count - 1, "transferboost")
            self._helpers[seat] = self._pool.submit(serve, self._board, seat)

    def close(self) -> None:
        if self._pool is not None:
            self._board[CLOSED] = 1
            self._pool.shutdown()
            self._pool, self._helpers, self._board[CLOSED] = None, {}, 0
