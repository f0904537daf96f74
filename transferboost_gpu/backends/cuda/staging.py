"""Sends host data up through two pairs of buffers, so that copies overlap with kernels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Array, Host, starts_of
from .runtime import Runtime

_ALIGNMENT = 256
_BYTES_PER_THREAD = 1 << 20


@dataclass(eq=False)
class _Buffer:
    """Pinned and device bytes, and the events after which each may be overwritten."""

    pinned: Host = field(default_factory=lambda: np.empty(0, np.uint8))
    device: Array = None
    source: Host | None = None
    copied: Any = None
    consumed: Any = None


class Stager:
    """Lends device copies of host arrays to the kernels that are launched within a ``with``.

    While those run, the next copy is on the bus and the host prepares the one after it.
    """

    def __init__(self, runtime: Runtime, copy_threads: int) -> None:
        self._runtime, self._copy_threads = runtime, copy_threads
        self._buffers = [_Buffer(), _Buffer()]
        self._helpers: ThreadPoolExecutor | None = None

    @contextmanager
    def copies(self, *arrays: tuple[Host, Any]) -> Iterator[list[Array]]:
        """Lend flat, C-order copies of (array, dtype) pairs. The arrays are read at once."""
        sizes = [array.size * np.dtype(dtype).itemsize for array, dtype in arrays]
        starts = starts_of([size + -size % _ALIGNMENT for size in sizes]).tolist()
        places = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
        buffer = self._next_buffer(starts[-1])
        if len(buffer.pinned) < starts[-1]:
            buffer.pinned = self._runtime.staging_bytes(starts[-1])
        for (array, dtype), place in zip(arrays, places, strict=True):
            self._copy(buffer.pinned[place].view(dtype).reshape(array.shape), array)
        with self._sent(buffer, buffer.pinned[: starts[-1]]) as sent:
            yield [
                sent[place].view(dtype) for (_, dtype), place in zip(arrays, places, strict=True)
            ]

    @contextmanager
    def copy_of_pinned(self, array: Host) -> Iterator[Array]:
        """Lend a flat copy of a C-contiguous array, which must not change until ``close``."""
        with self._sent(self._next_buffer(array.nbytes), array.reshape(-1).view(np.uint8)) as sent:
            yield sent.view(array.dtype)

    def close(self) -> None:
        """Give the buffers back. Pinned ones go to other threads, so their copies must be over."""
        if any(buffer.source is not None for buffer in self._buffers):
            self._runtime.copy_stream.synchronize()
        self._buffers = [_Buffer(), _Buffer()]
        if self._helpers is not None:
            self._helpers.shutdown()
            self._helpers = None

    def _next_buffer(self, n_bytes: int) -> _Buffer:
        self._buffers.reverse()
        buffer = self._buffers[0]
        if buffer.copied is not None:
            buffer.copied.synchronize()
        if buffer.device is None or buffer.device.size < n_bytes:
            buffer.device = None
            buffer.device = self._runtime.cupy.empty(n_bytes, np.uint8)
            # The pool may hand out memory that kernels already launched have yet to read.
            buffer.consumed = self._runtime.stream.record()
        return buffer

    @contextmanager
    def _sent(self, buffer: _Buffer, source: Host) -> Iterator[Array]:
        stream, copy_stream = self._runtime.stream, self._runtime.copy_stream
        buffer.source = source
        target = buffer.device[: len(source)]
        copy_stream.wait_event(buffer.consumed)
        if len(source):
            with copy_stream:
                target.set(source)
        buffer.copied = copy_stream.record()
        stream.wait_event(buffer.copied)
        try:
            yield target
        finally:
            buffer.consumed = stream.record()

    def _copy(self, target: Host, source: Host) -> None:
        # One core copies at a fraction of the bus's speed.
        n_parts = min(self._copy_threads, target.nbytes // _BYTES_PER_THREAD)
        if n_parts < 2:
            target[...] = source
            return
        if self._helpers is None:
            self._helpers = ThreadPoolExecutor(self._copy_threads)
        axis = 0 if len(target) >= n_parts else -1
        parts = [np.array_split(array, n_parts, axis) for array in (target, source)]
        list(self._helpers.map(np.copyto, *parts))
