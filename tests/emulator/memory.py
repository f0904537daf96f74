"""Device memory between guard pages, the pools that account for it, and pinned host memory."""

import collections
import contextlib
import ctypes
import mmap
import threading
import weakref

import numpy as np

from .state import lock, machine
from .streams import current_device

POISON = 0x7B
"""Fills new and freed memory: a huge number in every type, which `max` cannot drop like a NaN."""

ALIGNMENT = 256
_POOL_UNIT = 512
_LARGEST_REUSED = 2**20
_POISONED_END = 2**25
_MAP_NORESERVE = 0x4000

_spare = collections.defaultdict(list)
_pools = weakref.WeakSet()
_allocations = weakref.WeakValueDictionary()
_pinned = weakref.WeakValueDictionary()
_thread = threading.local()


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,}).")


def _round_up(size, unit):
    return -(-size // unit) * unit


def map_bytes(size):
    """Return bytes that take memory only where they are touched."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint8)


def poison(block):
    """Poison a block, or only its ends if it is so large that a test will touch little of it."""
    block[:_POISONED_END] = block[_POISONED_END:][-_POISONED_END:] = POISON


def _map_between_guards(size):
    pages = map_bytes(size + 2 * mmap.PAGESIZE)
    protect = ctypes.CDLL(None).mprotect
    for guard in (pages[: mmap.PAGESIZE], pages[-mmap.PAGESIZE :]):
        if protect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(guard.size), 0):
            raise OSError("a guard page could not be protected")
    usable = pages[mmap.PAGESIZE : -mmap.PAGESIZE]
    poison(usable)
    return usable


class Guarded:
    """Poisoned bytes that end as near to a guard page as their alignment allows."""

    _pages = None

    def __init__(self, size, alignment):
        mapped = _round_up(size, mmap.PAGESIZE)
        with lock:
            self._pages = _spare[mapped].pop() if _spare[mapped] else _map_between_guards(mapped)
        start = mapped - _round_up(size, alignment)
        self.size = size
        self.bytes = self._pages[start : start + size]
        self.address = self._pages.ctypes.data + start if size else 0
        self.before, self.after = self._pages[:start], self._pages[start + size :]

    def borders_intact(self):
        borders = self.before.tobytes() + self.after.tobytes()
        return borders == bytes([POISON]) * len(borders)

    def __del__(self):
        if self._pages is not None and self._pages.size <= _LARGEST_REUSED:
            self._pages.fill(POISON)
            _spare[self._pages.size].append(self._pages)


class Allocation(Guarded):
    """Device memory that counts against its pool for as long as an array refers to it."""

    _charged = 0

    def __init__(self, size, pool):
        super().__init__(size, ALIGNMENT)
        self.device_id = current_device()
        self.uses = {}
        self._pool = weakref.ref(pool)
        self._charge(_round_up(size, _POOL_UNIT))
        _allocations[self.address] = self

    @property
    def ptr(self):
        return self.address

    def _charge(self, size):
        with lock:
            self._charged += size
            machine.live_bytes += size
            machine.peak_bytes = max(machine.peak_bytes, machine.live_bytes)
            if pool := self._pool():
                pool._used += size
                pool._kept = max(pool._kept - size, 0)

    def __del__(self):
        if self._charged:
            self._charge(-self._charged)
        super().__del__()


class MemoryPool:
    """Keeps the memory of dead arrays until told to give it back. It never fragments."""

    def __init__(self):
        self._used = self._kept = 0
        with lock:
            _pools.add(self)

    def malloc(self, size):
        with lock:
            if size and _round_up(size, _POOL_UNIT) > self._kept + memGetInfo()[0]:
                raise OutOfMemoryError(size, self.total_bytes())
            return Allocation(size, self)

    def free_all_blocks(self):
        self._kept = 0

    def get_limit(self):
        return 0

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return self._kept

    def total_bytes(self):
        return self._used + self._kept


class UnownedMemory:
    """Stands for an allocation that only `owner` keeps alive."""

    def __init__(self, ptr, size, owner, device_id=-1):
        self._owner = owner
        self._allocation = weakref.proxy(_allocations[ptr])
        assert size == self._allocation.size and device_id in (-1, self._allocation.device_id)

    def __getattr__(self, name):
        return getattr(self._allocation, name)


def MemoryPointer(mem, offset):
    assert offset == 0, "the stand-in has no pointers into the middle of an allocation"
    return mem


_default_pool = MemoryPool()


def get_default_memory_pool():
    return _default_pool


def held_bytes():
    """Return what another process would see as used: live arrays, and what the pools keep."""
    with lock:
        return machine.live_bytes + sum(pool._kept for pool in _pools)


def memGetInfo():
    return max(machine.capacity - held_bytes(), 0), machine.capacity


@contextlib.contextmanager
def using_allocator(allocator=None):
    earlier = getattr(_thread, "allocator", None)
    _thread.allocator = allocator
    try:
        yield
    finally:
        _thread.allocator = earlier


def allocate(size):
    return (getattr(_thread, "allocator", None) or _default_pool.malloc)(size)


def allocation_at(address):
    for allocation in list(_allocations.values()):
        if allocation.address <= address < allocation.address + allocation.size:
            return allocation
    raise ValueError(f"{address:#x} is not in device memory")


class PinnedMemory:
    def __init__(self, size, flags=0):
        self.size = size
        self._bytes = np.full(size, POISON, np.uint8)
        self.ptr = self._bytes.ctypes.data
        with lock:
            _pinned[self.ptr] = self._bytes


def PinnedMemoryPointer(mem, offset):
    return memoryview(mem._bytes[offset:])


def alloc_pinned_memory(size):
    # CuPy's pool rounds sizes up, so a caller has to give `np.frombuffer` a count.
    return PinnedMemoryPointer(PinnedMemory(_round_up(size, _POOL_UNIT)), 0)


def is_pinned(host):
    with lock:
        return any(np.may_share_memory(host, buffer) for buffer in list(_pinned.values()))
