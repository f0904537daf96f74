"""Devices, streams and events.

Work is done at once, but each stream keeps a vector clock of the work that a GPU would be sure to
have finished. That shows when two streams, or a stream and the host, use memory in no fixed order.
"""

import itertools
import threading
import weakref

import numpy as np

from .state import CUDARuntimeError, KernelFault, lock, machine


class _Current(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = []


_current = _Current()
_numbers = itertools.count()
_streams = weakref.WeakSet()
_unfinished = {}  # Stream number -> its last tick, until the host has waited for that.
_finished = {}  # Stream number -> the last tick that the host has waited for.
_pinned_reads = []


def _merge(clock, other):
    """Advance a clock, which lists only work that the host has not seen finish."""
    for number, tick in list(other.items()):
        if tick > max(clock.get(number, 0), _finished.get(number, 0)):
            clock[number] = tick


def _wait_for(clock):
    with lock:
        machine.host_waits += 1
        _merge(_finished, clock)
        for number in [n for n, tick in _unfinished.items() if tick <= _finished.get(n, 0)]:
            del _unfinished[number]
        reads = list(_pinned_reads)
        _pinned_reads[:] = [read for read in reads if read[1] > _finished.get(read[0], 0)]
    if any(host.tobytes() != sent for _, _, host, sent in reads):
        raise KernelFault("pinned memory was changed before the copy from it was waited for")


def forget_work():
    """Treat all work as finished, so that one test's faults cannot surface in the next."""
    with lock:
        _pinned_reads.clear()
        _finished.update(_unfinished)
        _unfinished.clear()


def current_device():
    return _current.devices[-1]


def get_current_stream():
    """Return the innermost stream of the current device, as CuPy keeps one for each device."""
    own = [stream for stream, device in _current.streams if device == current_device()]
    return own[-1] if own else Stream.null


class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        if not 0 <= self.id < machine.n_devices:
            raise CUDARuntimeError(101)
        _current.devices.append(self.id)
        return self

    def __exit__(self, *exception):
        _current.devices.pop()

    def synchronize(self):
        _wait_for(_unfinished)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._clock = {}

    def record(self, stream=None):
        with lock:
            self._clock = dict((stream or get_current_stream())._catch_up())

    def synchronize(self):
        _wait_for(self._clock)


class Stream:
    null = None

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_numbers) + 16
        self.device_id = -1 if null else current_device()
        self._blocking = not non_blocking
        self._clock = {}
        with lock:
            _streams.add(self)

    def __enter__(self):
        _current.streams.append((self, current_device()))
        return self

    def __exit__(self, *exception):
        _current.streams.pop()

    def synchronize(self):
        _wait_for(self.record()._clock)

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        with lock:
            _merge(self._clock, event._clock)

    def _catch_up(self):
        """Return the clock, given that the null stream and blocking streams wait for each other."""
        if self is Stream.null:
            self._clock = {n: t for n, t in self._clock.items() if t > _finished.get(n, 0)}
            for stream in list(_streams):
                if stream._blocking:
                    _merge(self._clock, stream._clock)
        elif self._blocking:
            _merge(self._clock, Stream.null._clock)
        return self._clock

    def __del__(self):
        if self._blocking and Stream.null is not None:
            _merge(Stream.null._clock, self._clock)


Stream.null = Stream(null=True)


def enqueue(reads=(), writes=(), pinned=None):
    """Put one operation on the current stream, checking its device arrays against other streams."""
    stream = get_current_stream()
    if stream.device_id not in (-1, current_device()):
        raise KernelFault("the current stream belongs to another device")
    with lock:
        clock = stream._catch_up()
        tick = max(_unfinished.get(stream.ptr, 0), _finished.get(stream.ptr, 0)) + 1
        clock[stream.ptr] = _unfinished[stream.ptr] = tick
        if pinned is not None:
            _pinned_reads.append((stream.ptr, tick, pinned, pinned.tobytes()))
        for arrays, writing in ((reads, False), (writes, True)):
            for array in arrays:
                _note_use(array, writing, stream.ptr, clock)


def _note_use(array, writing, own_number, clock):
    view, uses = array._view, array._memory.uses
    for number in [number for number in uses if number != own_number]:
        done = max(clock.get(number, 0), _finished.get(number, 0))
        for (*_, wrote), (tick, other) in uses[number].items():
            if tick > done and (writing or wrote) and np.shares_memory(view, other):
                raise KernelFault("two streams use the same memory, and neither waits")
    key = (array._address, view.shape, view.strides, writing)
    uses.setdefault(own_number, {})[key] = (clock[own_number], view)
