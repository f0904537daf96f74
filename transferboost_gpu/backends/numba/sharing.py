"""Hands the parts of a loop from one thread to others, in compiled code.

A round is over in about the time that Python takes to wake a few threads. So helpers stay in
``serve`` between rounds and watch a *board*, on which the calling thread posts each loop. Any
thread takes any part that is still open, and so the caller never waits for a helper to arrive.
It returns only once every part is done, which keeps the arguments alive for all of them.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...arrays import Host
from .compiling import OPTIONS, inlined, kernel
from .lanes import pointer

YIELD, CLOSED, _TURN, _ENTRY, _ARGUMENTS, _FIRST, _END, _N_PARTS, _N_THREADS = range(9)
_FAILED, _N_DONE, PARTS = 9, 16, 32
"""The int64 slots of a board. From ``PARTS`` on, each part has one that is 1 while it is open."""

_LOOKS_PER_YIELD = 1 << 14  # a few microseconds
_IDLE_LOOKS = 1 << 19  # after which a helper leaves
_BUSY_LOOKS = 1 << 18  # before the caller yields, in case a helper is waiting for its core

_WORD = ir.IntType(64)
_LOOPS: dict[str, Any] = {}


def shared(function: Callable[..., None]) -> Any:
    """Compile ``function(first, end, *arguments)`` for ``Threads.run``."""
    # Numba's cache goes by what a closure holds, and a name is the same in every process.
    name = f"{function.__module__}.{function.__name__}"
    _LOOPS[name] = numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)

    def lead(
        board: Host, first: int, end: int, n_parts: int, n_threads: int, arguments: Any
    ) -> None:
        _lead(board, first, end, n_parts, n_threads, _package(name, arguments))

    lead.__qualname__ = function.__name__
    return kernel(lead)


@inlined
def _lead(
    board: Host, first: int, end: int, n_parts: int, n_threads: int, package: tuple[int, int]
) -> None:
    slots = pointer(board)
    slots[_ENTRY], slots[_ARGUMENTS] = package
    slots[_FIRST], slots[_END], slots[_N_DONE], slots[_FAILED] = first, end, 0, 0
    _swap(slots, _N_PARTS, n_parts)
    _swap(slots, _N_THREADS, n_threads)
    for part in range(n_parts):
        _swap(slots, PARTS + part, 1)
    _add(slots, _TURN, 1)
    _take_parts(slots, 0)
    n_looks = 0
    while _read(slots, _N_DONE) < n_parts:
        n_looks += 1
        if n_looks > _BUSY_LOOKS and n_looks % _LOOKS_PER_YIELD == 0:
            _call(slots[YIELD], ())
    if slots[_FAILED]:
        raise MemoryError("A thread could not allocate its work space. Free some memory.")


@kernel
def serve(board: Host, seat: int) -> None:
    """Help with the loops that have more than ``seat`` threads, until none has come for a while."""
    slots = pointer(board)
    turn = n_looks = 0
    while n_looks < _IDLE_LOOKS and not _read(slots, CLOSED):
        n_looks += 1
        latest = _read(slots, _TURN)
        if latest != turn:
            turn = latest
            if seat < _read(slots, _N_THREADS):
                _take_parts(slots, seat)
                n_looks = 0
        elif n_looks % _LOOKS_PER_YIELD == 0:
            _call(slots[YIELD], ())


@inlined
def _take_parts(slots: Any, seat: int) -> None:
    # A seat begins at the same rows in every round, as those are in its core's cache.
    n_parts = _read(slots, _N_PARTS)
    own = seat * n_parts // _read(slots, _N_THREADS)
    for step in range(n_parts):
        part = (own + step) % n_parts
        if _read(slots, PARTS + part) and _swap(slots, PARTS + part, 0):
            # The part may belong to a later loop. Its slots hold still until this part is done.
            first, size, count = slots[_FIRST], slots[_END] - slots[_FIRST], slots[_N_PARTS]
            start, stop = first + size * part // count, first + size * (part + 1) // count
            _add(slots, _FAILED, _call(slots[_ENTRY], (slots[_ARGUMENTS], start, stop)))
            _add(slots, _N_DONE, 1)


@intrinsic
def _read(_: Any, slots: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.gep(arguments[0], arguments[1:]), "acquire", 8)

    return types.int64(slots, types.int64), build


def _atomic(operation: str) -> Any:
    """Define an update of one slot, which returns what was there."""

    def update(_: Any, slots: Any, index: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            slot = builder.gep(arguments[0], arguments[1:2])
            return builder.atomic_rmw(operation, slot, arguments[2], "acq_rel")

        return types.int64(slots, types.int64, types.int64), build

    return intrinsic(update)


_swap, _add = _atomic("xchg"), _atomic("add")


@intrinsic
def _call(_: Any, address: Any, words: Any) -> Any:
    """Call the C function that takes these int64 numbers and returns an int."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [_WORD] * len(words))
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, arguments[1], len(words)))

    return types.int32(types.int64, words), build


@intrinsic(prefer_literal=True)
def _package(typing: Any, name: Any, kinds: Any) -> Any:
    """Return the addresses of ``entry(arguments, first, end)``, and of its arguments on the stack.

    The entry calls the named loop, and returns 1 if that raised.
    """
    loop = _LOOPS[name.literal_value]
    called = numba.typeof(loop).get_call_type(typing, (types.int64, types.int64, *kinds), {})

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled, module = loop.overloads[called.args], builder.module
        context.add_linking_libs([compiled.library])
        stored = cgutils.alloca_once_value(builder, _unowned(context, builder, kinds, arguments[1]))

        kind = ir.FunctionType(ir.IntType(32), [_WORD] * 3)
        entry = ir.Function(module, kind, module.get_unique_name("entry"))
        entry.linkage = "internal"
        body = ir.IRBuilder(entry.append_basic_block())
        values = cgutils.unpack_tuple(body, body.load(body.inttoptr(entry.args[0], stored.type)))
        status, _ = context.call_internal_no_propagate(
            body, compiled.fndesc, called, [*entry.args[1:], *values]
        )
        body.ret(body.zext(status.is_error, kind.return_type))
        return cgutils.pack_array(builder, [builder.ptrtoint(x, _WORD) for x in (entry, stored)])

    return types.UniTuple(types.int64, 2)(name, kinds), build


def _unowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Strip arrays of their reference counts, which threads would fight over."""
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return context.make_tuple(builder, kind, [_unowned(context, builder, *x) for x in items])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    return value
