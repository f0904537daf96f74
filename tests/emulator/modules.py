"""Assembles the stand-in as a tree of modules, and swaps it for CuPy."""

import contextlib
import gc
import importlib.machinery
import os
import sys
import types

from . import build, functions, memory, streams
from .kernels import RawKernel
from .state import CUDARuntimeError, machine


def getDeviceCount():
    if not machine.n_devices:
        raise CUDARuntimeError(100)
    return machine.n_devices


def getDeviceProperties(device):
    with streams.Device(device):
        return {**machine.properties, "totalGlobalMem": machine.capacity}


def _named(*members):
    return {member.__name__: member for member in members}


CONTENTS = {
    "cupy": {
        **functions.namespace(),
        **_named(RawKernel, memory.get_default_memory_pool),
        "__version__": "14.0.0",
        "is_available": lambda: machine.n_devices > 0,
    },
    "cupy.cuda": {
        **_named(streams.Device, streams.Event, streams.Stream, streams.get_current_stream),
        **_named(memory.MemoryPool, memory.using_allocator, memory.alloc_pinned_memory),
        **_named(memory.PinnedMemory, memory.PinnedMemoryPointer),
        **_named(memory.UnownedMemory, memory.MemoryPointer),
    },
    "cupy.cuda.compiler": _named(build.CompileException),
    "cupy.cuda.memory": _named(memory.OutOfMemoryError),
    "cupy.cuda.nvrtc": {"getVersion": lambda: (13, 0)},
    "cupy.cuda.runtime": {
        **_named(CUDARuntimeError, getDeviceCount, getDeviceProperties, memory.memGetInfo),
        "deviceSynchronize": lambda: streams.Device().synchronize(),
        "driverGetVersion": lambda: 13000,
        "getDevice": streams.current_device,
        "runtimeGetVersion": lambda: 13000,
    },
}


def _build_modules():
    modules = {}
    for name, contents in CONTENTS.items():
        module = modules[name] = types.ModuleType(name)
        vars(module).update(contents, __spec__=importlib.machinery.ModuleSpec(name, None))
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


_MODULES = _build_modules()
cupy = _MODULES["cupy"]


@contextlib.contextmanager
def installed():
    """Make `import cupy` give the stand-in, on a machine with default settings and no counts."""
    earlier = {name: sys.modules[name] for name in _MODULES if name in sys.modules}
    sys.modules.update(_MODULES)
    if machine.live_bytes:
        gc.collect()  # An earlier test's traceback may still hold arrays.
    machine.reset()
    machine.check_races = os.environ.get("TRANSFERBOOST_CHECK_RACES") == "1"
    streams.forget_work()
    memory.get_default_memory_pool().free_all_blocks()
    try:
        yield machine
    finally:
        for name in _MODULES:
            sys.modules.pop(name, None)
        sys.modules.update(earlier)
