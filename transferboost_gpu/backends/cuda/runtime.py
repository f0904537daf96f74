"""The calls to CuPy's runtime: streams, memory and compilation on one device."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array, Host
from ...errors import MemoryLimitError
from .launch import Compiled, Kernel
from .sources import OPTIONS, Source

_REGISTERS_PER_PROCESSOR = 64 << 10
_RESERVED_SHARED_BYTES = 1 << 10  # what the driver adds to each block
_LARGEST_PINNED_UPLOAD = 16 << 20
_OUT_OF_MEMORY = 2  # a value of cudaError_t


@dataclass(frozen=True)
class Card:
    """What launch shapes need to know of a GPU."""

    index: int
    name: str
    capability: tuple[int, int]
    n_processors: int
    threads_per_processor: int
    shared_bytes_per_processor: int
    shared_bytes_per_block: int

    def resident_blocks(self, threads: int, shared_bytes: int, registers: int) -> int:
        """Return how many such blocks run at once on the whole card."""
        per_processor = min(
            self.threads_per_processor // threads,
            self.shared_bytes_per_processor // (shared_bytes + _RESERVED_SHARED_BYTES),
            _REGISTERS_PER_PROCESSOR // (threads * (registers + -registers % 8)),
        )
        return self.n_processors * max(per_processor, 1)


def read_card(cupy: Any, index: int) -> Card:
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    return Card(
        index,
        properties["name"].decode(),
        (properties["major"], properties["minor"]),
        properties["multiProcessorCount"],
        properties["maxThreadsPerMultiProcessor"],
        properties["sharedMemPerMultiprocessor"],
        properties["sharedMemPerBlockOptin"],
    )


class Runtime:
    """One call's streams and memory pool on a card, so that threads share neither."""

    def __init__(self, cupy: Any, card: Card) -> None:
        self.cupy, self.card = cupy, card
        self._pool = _Pool(cupy, card.index)
        with self.selected():
            # These order themselves with the legacy default stream, where most libraries make
            # their arrays, but not with each other.
            self.stream = cupy.cuda.Stream(non_blocking=False)
            self.copy_stream = cupy.cuda.Stream(non_blocking=False)

    def selected(self) -> Any:
        """Return a context in which this card is CuPy's current device."""
        return self.cupy.cuda.Device(self.card.index)

    def is_active(self) -> bool:
        with self.selected():
            return self.cupy.cuda.get_current_stream() is self.stream

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        """Send this thread's work here, after what it has already started."""
        with self.selected():
            if (current := self.cupy.cuda.get_current_stream()) is not self.stream:
                self.stream.wait_event(current.record())
            with self.stream:
                yield

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Send this thread's work and allocations here, and wait for that work at the end."""
        cuda = self.cupy.cuda
        with self.own_stream(), cuda.using_allocator(self._pool.allocate):
            try:
                self._pool.keeps_blocks = True
                yield
            except cuda.memory.OutOfMemoryError as error:
                raise MemoryLimitError(
                    f"{self.card.name} ran out of memory. {error} Free some, or pass a lower "
                    "memory_limit."
                ) from error
            except cuda.runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
                raise MemoryLimitError(
                    f"CUDA could not allocate or pin memory ({error}). Free some on the host "
                    f"and on {self.card.name}, or use fewer rows."
                ) from error
            finally:
                try:
                    self.wait()
                finally:
                    self._pool.keeps_blocks = False
                    self._pool.release()

    def wait(self) -> None:
        self.copy_stream.synchronize()
        self.stream.synchronize()

    def free_memory(self) -> int:
        with self.selected():
            # What CuPy's own pool merely caches is of no use to ours until it is given back.
            self.cupy.get_default_memory_pool().free_all_blocks()
            blocks = self._pool.blocks
            free = self.cupy.cuda.runtime.memGetInfo()[0] + blocks.free_bytes()
            limit = blocks.get_limit()
            return int(min(free, limit - blocks.used_bytes()) if limit else free)

    def upload(self, array: Host, dtype: Any = None) -> Array:
        array = np.ascontiguousarray(array, dtype)
        if array.nbytes <= _LARGEST_PINNED_UPLOAD:
            return self.cupy.asarray(array)
        # `asarray` would pin a copy of up to twice this size, which CuPy's pool never gives back.
        uploaded = self.cupy.empty(array.shape, array.dtype)
        uploaded.set(array)
        self.cupy.cuda.get_current_stream().synchronize()
        return uploaded

    def holds(self, array: Array) -> bool:
        return isinstance(array, self.cupy.ndarray) and array.device.id == self.card.index

    def download(self, array: Array) -> Host:
        if isinstance(array, np.ndarray):
            return array
        with self.cupy.cuda.Device(array.device.id):
            return array.get()

    def staging_bytes(self, n_bytes: int) -> Host:
        """Return pinned memory from CuPy's pool, as pinning it anew costs more than a copy."""
        return np.frombuffer(self.cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)

    def pinned_copy(self, array: Array) -> Host:
        """Copy to pinned memory of the exact size, which is given back when the copy dies."""
        if not array.size:
            return np.empty(array.shape, array.dtype)
        cuda = self.cupy.cuda
        memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(array.nbytes), 0)
        copy = np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)
        with self.own_stream():
            array.get(out=copy)
        return copy

    def kernel(self, source: Source, **arguments: Any) -> Kernel:
        return Kernel(_compile(self.cupy, self.card, source), **arguments)


@functools.lru_cache(maxsize=256)
def _compile(cupy: Any, card: Card, source: Source) -> Compiled:
    function = cupy.RawKernel(source.text, source.name, options=OPTIONS)
    with cupy.cuda.Device(card.index):
        function.compile()
        # Threads share a kernel and so this limit: it is raised once, as far as it goes.
        most_shared_bytes = card.shared_bytes_per_block - function.shared_size_bytes
        function.max_dynamic_shared_size_bytes = most_shared_bytes
        registers, spills = function.num_regs, function.local_size_bytes > 0
    return Compiled(
        source, function, registers, spills, cupy.ndarray, card.index, most_shared_bytes
    )


class _Pool:
    """Reuses memory while work goes on, and keeps none afterwards.

    Arrays may outlive the work, in prepared rows or in the traceback of an error. A plain pool
    would keep their memory when they die, so each holds a lease that gives it back.
    """

    def __init__(self, cupy: Any, index: int) -> None:
        self._cuda, self._index = cupy.cuda, index
        self.blocks = cupy.cuda.MemoryPool()
        self._default_blocks = cupy.get_default_memory_pool()
        self.keeps_blocks = False
        self._releasing, self._release_wanted = threading.Lock(), False

    def allocate(self, n_bytes: int) -> Any:
        cuda = self._cuda
        if not n_bytes or cuda.runtime.getDevice() != self._index:
            return self._default_blocks.malloc(n_bytes)
        pointer = self.blocks.malloc(n_bytes)
        memory = cuda.UnownedMemory(pointer.ptr, n_bytes, _Lease(self, pointer), self._index)
        return cuda.MemoryPointer(memory, 0)

    def release(self) -> None:
        # The garbage collector may end a lease within `free_all_blocks`, which is not reentrant.
        self._release_wanted = True
        while self._release_wanted and self._releasing.acquire(blocking=False):
            try:
                self._release_wanted = False
                with self._cuda.Device(self._index):
                    self.blocks.free_all_blocks()
            finally:
                self._releasing.release()


class _Lease:
    def __init__(self, pool: _Pool, pointer: Any) -> None:
        self._pool, self._pointer = pool, pointer

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        self._pointer = None
        if not self._pool.keeps_blocks and not is_finalizing():
            self._pool.release()
