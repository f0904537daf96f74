"""Times the stages of a call."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """Seconds by stage. A stage inside another is counted only as itself.

    ``wait`` is called before each reading of the clock, so that a device's work is charged to
    the stage that asked for it.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.wait: Callable[[], None] = lambda: None
        self._stages: list[str] = []
        self._since = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._charge()
        self._stages.append(name)
        yield
        self._charge()
        self._stages.pop()

    def _charge(self) -> None:
        self.wait()
        now = time.perf_counter()
        if self._stages:
            self.seconds[self._stages[-1]] += now - self._since
        self._since = now
