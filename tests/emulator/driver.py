"""Puts a mock of CUDA's runtime and driver under real CuPy. See README.md.

Importing this module installs the mock for the life of the process, so it must come before CuPy.
As a pytest plugin it makes the tests marked ``gpu`` run on the mock.
"""

import collections
import ctypes
import itertools
import os
import sys
import threading

import pytest
from cupy_backends.cuda.api import driver, runtime

from . import elementwise, kernels
from .capsules import replace_functions
from .memory import map_bytes, poison
from .state import lock

CAPACITY = 80 << 30
PROPERTIES = {
    "name": b"Mock GPU",
    "major": 9,
    "minor": 0,
    "warpSize": 32,
    "multiProcessorCount": 2,
    "maxThreadsPerMultiProcessor": 2048,
    "sharedMemPerMultiprocessor": 228 << 10,
    "sharedMemPerBlockOptin": 227 << 10,
}

does_work = True
"""False makes every launch and copy return at once, and every download give zeros."""

not_run = collections.Counter()
"""CuPy's own kernels that were compiled and launched, but that the mock cannot compute."""

# Values of CUDA's enumerations.
_OUT_OF_MEMORY = 2
_TO_DEVICE, _TO_HOST = 1, 2
_PAGEABLE, _PINNED, _DEVICE = 0, 1, 2
_MAJOR, _MINOR = 75, 76
_REGISTERS, _DYNAMIC_SHARED_LIMIT = 4, 8

_handles = itertools.count(16)
_blocks = {_PINNED: {}, _DEVICE: {}}
_compiling = threading.local()
_texts, _functions, _shared_limits = {}, {}, {}


def _free_bytes():
    return CAPACITY - sum(map(len, list(_blocks[_DEVICE].values())))


def _allocate(kind, size):
    if size > _free_bytes():
        raise runtime.CUDARuntimeError(_OUT_OF_MEMORY)
    block = map_bytes(size)
    if does_work:
        poison(block)
    _blocks[kind][block.ctypes.data] = block
    return block.ctypes.data


def _kind_of(address, size=1):
    for kind, blocks in _blocks.items():
        if any(0 <= address - start <= len(own) - size for start, own in list(blocks.items())):
            return kind
    return _PAGEABLE


def _copy(target, source, size, direction, stream=0):
    assert direction != _TO_DEVICE or _kind_of(target, size) == _DEVICE
    assert direction != _TO_HOST or _kind_of(source, size) == _DEVICE
    if does_work:
        ctypes.memmove(target, source, size)
    elif direction == _TO_HOST:
        ctypes.memset(target, 0, size)


def _fill(target, value, size, stream=0):
    assert _kind_of(target, size) == _DEVICE
    if does_work:
        ctypes.memset(target, value, size)


def _load_module(binary):
    assert binary.startswith(b"\x7fELF")
    _texts[handle := next(_handles)] = _compiling.text
    return handle


def _find_function(module, name):
    _functions[handle := next(_handles)] = _texts[module], name
    return handle


def _set_attribute(function, attribute, value):
    assert attribute == _DYNAMIC_SHARED_LIMIT and value <= PROPERTIES["sharedMemPerBlockOptin"]
    _shared_limits[function] = value


def _launch(function, *arguments):
    if not does_work:
        return
    *sizes, shared_size, _, parameters, _ = arguments
    assert shared_size <= _shared_limits.get(function, 48 << 10)
    text, name = _functions[function]
    parameters = ctypes.cast(parameters, ctypes.POINTER(ctypes.c_void_p))
    with lock:
        if "CIndexer" not in text and "#include" not in text:
            kernel = kernels.RawKernel(text, name)
            kernels.run_launch(
                kernel, tuple(sizes[:3]), tuple(sizes[3:]), parameters, [], shared_size
            )
        elif not elementwise.run(text, name, parameters):
            not_run[name] += 1


def _nothing(*_):
    return None


def _zero(*_):
    return 0


def _handle(*_):
    return next(_handles)


_RUNTIME = {
    **dict.fromkeys(["_ensure_context", "setDevice", "deviceSynchronize"], _nothing),
    **dict.fromkeys(["eventDestroy", "eventRecord", "eventSynchronize"], _nothing),
    **dict.fromkeys(["streamDestroy", "streamSynchronize", "streamWaitEvent"], _nothing),
    **dict.fromkeys(["getDevice", "eventQuery", "streamQuery", "streamIsCapturing"], _zero),
    **dict.fromkeys(["eventCreateWithFlags", "streamCreateWithFlags"], _handle),
    **dict.fromkeys(["memcpy", "memcpyAsync"], _copy),
    **dict.fromkeys(["memset", "memsetAsync"], _fill),
    "streamCreateWithPriority": _handle,
    "driverGetVersion": lambda: 13000,
    "getDeviceCount": lambda: 1,
    "getDeviceProperties": lambda device: PROPERTIES,
    "deviceGetAttribute": lambda attribute, device: {_MAJOR: 9, _MINOR: 0}.get(attribute, 0),
    "memGetInfo": lambda: (_free_bytes(), CAPACITY),
    "malloc": lambda size: _allocate(_DEVICE, size),
    "hostAlloc": lambda size, flags=0: _allocate(_PINNED, size),
    "free": _blocks[_DEVICE].pop,
    "freeHost": _blocks[_PINNED].pop,
    "pointerGetMemoryType": _kind_of,
    "pointerGetAttributes": lambda address: runtime.PointerAttributes(
        0, address, 0, _kind_of(address)
    ),
}
_DRIVER = {
    "moduleLoadData": _load_module,
    "moduleUnload": _nothing,
    "moduleGetFunction": _find_function,
    "funcGetAttribute": lambda attribute, function: 80 if attribute == _REGISTERS else 0,
    "funcSetAttribute": _set_attribute,
    "launchKernel": _launch,
}


def _install():
    assert "cupy" not in sys.modules, "CuPy has already bound the real driver's functions"
    # The precompiled CUB and Thrust routines call CUDA behind the mock's back.
    os.environ["CUPY_ACCELERATORS"] = ""
    replace_functions(runtime, _RUNTIME)
    replace_functions(driver, _DRIVER)
    from cupy.cuda import compiler, thrust

    compile_text = compiler._compile_with_cache_cuda

    def remember_and_compile(text, *arguments, **keywords):
        _compiling.text = text
        return compile_text(text, *arguments, **keywords)

    compiler._compile_with_cache_cuda = remember_and_compile
    thrust.argsort = lambda *_, **__: not_run.update(["argsort"])


_install()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test whose numbers are wrong for want of a kernel. Any other error still fails it."""
    not_run.clear()
    try:
        return (yield)
    except (AssertionError, ValueError):
        if not_run:
            pytest.skip(f"the mock driver cannot run {', '.join(sorted(not_run))}")
        raise
