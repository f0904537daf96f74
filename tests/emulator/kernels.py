"""RawKernel: checks a launch as the driver would, and more, then runs it on the CPU."""

import ctypes
import functools
import math
import operator

import numpy as np

from . import arguments, build, memory
from .arrays import ndarray
from .state import KernelFault, lock, machine
from .streams import enqueue

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)


class Span(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("size", ctypes.c_size_t))


class Launch(ctypes.Structure):
    """Mirrors native/runtime.h."""

    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid_size", ctypes.c_uint * 3),
        ("block_size", ctypes.c_uint * 3),
        ("static_shared", Span),
        ("dynamic_shared", Span),
        ("forbidden", ctypes.POINTER(Span)),
        ("n_forbidden", ctypes.c_size_t),
        ("seed", ctypes.c_uint64),
        ("check_races", ctypes.c_bool),
    )


class _Compiled:
    def __init__(self, code, name, options, check_races, portable):
        self.library = build.kernel_library(code, name, options, check_races, portable)
        self.parameters = arguments.read_parameters(self.library)
        self.strided = arguments.strided_positions(code, name)
        self.runtime = build.runtime(portable)
        self.runtime.static_shared_of.restype = Span
        self.runtime.run_grid.restype = ctypes.c_char_p
        if self.static_shared().size > 48 * 1024:
            raise build.CompileException(f"{name} has over 48 KiB of static shared memory")

    def static_shared(self):
        return self.runtime.static_shared_of(ctypes.c_void_p(self.library._handle))


_compile = functools.cache(_Compiled)


def _dimensions(what, given, limits):
    if not isinstance(given, tuple) or not 1 <= len(given) <= 3:
        raise TypeError(f"The {what} is {given!r}, not a tuple of one to three sizes")
    sizes = (*map(operator.index, given), 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise KernelFault(f"invalid launch: the {what} {given} is empty or over {limits}")
    return sizes


class RawKernel:
    num_regs = 64
    local_size_bytes = 0

    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("The options have to be a tuple")
        self.code, self.name, self.options = code, name, options
        self._dynamic_limit = None

    def _compiled(self):
        with lock:
            settings = machine.check_races, machine.portable_fibers
            return _compile(self.code, self.name, self.options, *settings)

    def compile(self):
        self._compiled()

    @property
    def shared_size_bytes(self):
        return self._compiled().static_shared().size

    @property
    def max_dynamic_shared_size_bytes(self):
        if self._dynamic_limit is None:
            return machine.properties["sharedMemPerBlock"] - self.shared_size_bytes
        return self._dynamic_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size + self.shared_size_bytes > machine.properties["sharedMemPerBlockOptin"]:
            raise KernelFault(f"invalid attribute: {size} bytes of shared memory is over the limit")
        self._dynamic_limit = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid = _dimensions("grid", grid, _LARGEST_GRID)
        block = _dimensions("block", block, _LARGEST_BLOCK)
        if math.prod(block) > 1024:
            raise KernelFault(f"invalid launch: the block {block} has over 1024 threads")
        if not 0 <= shared_mem <= self.max_dynamic_shared_size_bytes:
            raise KernelFault(f"invalid launch: {shared_mem} bytes of shared memory is too many")
        with lock:
            compiled = self._compiled()
            values = self._pack(compiled, args)
            arrays = [
                (argument, parameter.is_const)
                for argument, parameter in zip(args, compiled.parameters, strict=True)
                if isinstance(argument, ndarray)
            ]
            enqueue(
                reads=[array for array, is_const in arrays if is_const],
                writes=[array for array, is_const in arrays if not is_const],
            )
            allocations = [array._memory for array, _ in arrays]
            addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            run_launch(self, grid, block, addresses, allocations, int(shared_mem))

    def _pack(self, compiled, args):
        if len(args) != len(compiled.parameters):
            raise TypeError(
                f"{self.name} takes {len(compiled.parameters)} arguments, not {len(args)}"
            )
        values = []
        for position, parameter in enumerate(compiled.parameters):
            try:
                values.append(
                    arguments.pack(args[position], parameter, position in compiled.strided)
                )
            except TypeError as error:
                raise TypeError(f"Argument {position} of {self.name} {error}") from None
        return values


def run_launch(kernel, grid, block, addresses, allocations, shared_size):
    """Run a launch whose arguments are already packed, and lie at these addresses."""
    compiled = kernel._compiled()
    random = np.random.default_rng([machine.seed, machine.launches.total()])
    machine.launches[kernel.name] += 1
    block_order = random.permutation(math.prod(grid)).astype(np.uint32)
    shared = memory.Guarded(shared_size, alignment=16)
    guarded = [shared, *allocations]
    forbidden = [
        (start, size)
        for each in guarded
        for start, size in (
            (each.address - each.before.size, each.before.size),
            (each.address + each.size, each.after.size),
        )
    ]
    launch = Launch(
        ctypes.cast(compiled.library.emulated_entry, ctypes.c_void_p),
        addresses,
        grid,
        block,
        compiled.static_shared(),
        Span(shared.address, shared_size),
        (Span * len(forbidden))(*forbidden),
        len(forbidden),
        int(random.integers(2**63)),
        machine.check_races,
    )
    if fault := compiled.runtime.run_grid(ctypes.byref(launch), block_order.ctypes):
        message = build.name_source_lines(fault.decode(), compiled.library)
        raise KernelFault(f"{kernel.name}, {message}")
    if not all(each.borders_intact() for each in guarded):
        raise KernelFault(f"{kernel.name}: out of bounds: a write just outside an allocation")
