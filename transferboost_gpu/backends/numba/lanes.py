"""Vectors and raw pointers for Numba code, where a plain loop would not stay in registers.

A vector may have any number of lanes: LLVM maps it to the registers of the processor at hand.
Nothing here checks an index.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .compiling import inlined


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """Point at ``arguments[0][arguments[1]]``, a pointer and an index, as a vector."""
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(arguments[0], [index]), vector.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Return a vector as it is, and a number in every lane."""
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _lane(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
    return builder.shuffle_vector(first, empty, zeros)


def _lane(number: int) -> Any:
    return ir.Constant(ir.IntType(32), number)


@inlined
def aligned(size: int, dtype: Any) -> Any:
    """Allocate 8-byte numbers at the start of a cache line."""
    spare = np.empty(size + 8, dtype)
    skip = -np.int64(spare.ctypes.data) % 64 // 8
    return spare[skip : skip + size]


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The first element of a contiguous array. Indexing a pointer has no negative wraparound.

    Numba frees an array after its last mention, so take the pointer inside the loop that uses it.
    In a function that defines a closure, it may drop writes through a pointer as dead code.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), build


def address_of(array: Any) -> int:
    """Return what ``pointer_at`` takes, or 0 for None."""
    return 0 if array is None else int(array.ctypes.data)


@intrinsic
def pointer_at(_: Any, address: Any, dtype: Any) -> Any:
    result = types.CPointer(dtype.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.intp, dtype), build


@intrinsic
def advance(_: Any, start: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return start(start, types.intp), build


@intrinsic
def prefetch(_: Any, start: Any, index: Any) -> Any:
    """Start to bring an element into the second-level cache. Any address is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _lane(0), _lane(2), _lane(1)])

    return types.none(start, index), build


@intrinsic
def call_formula(_: Any, address: Any, work: Any, constants: Any, count: Any) -> Any:
    """Call a function that ``formulas.compile_formula`` made."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), arguments[1:])

    return types.none(types.intp, work, constants, types.intp), build


@intrinsic(prefer_literal=True)
def load(_: Any, start: Any, index: Any, count: Any) -> Any:
    lanes = Lanes(start.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(lanes)
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return lanes(start, index, count), build


@intrinsic(prefer_literal=True)
def filled(_: Any, value: Any, count: Any) -> Any:
    lanes = Lanes(value, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, lanes)

    return lanes(value, count), build


@intrinsic
def store(_: Any, start: Any, index: Any, lanes: Any) -> Any:
    """Store a vector of unsigned integers, widened to the pointer's type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(Lanes(start.dtype, lanes.count))
        address = _address(context, builder, signature, arguments, vector)
        builder.store(builder.zext(arguments[2], vector), address, align=1)

    return types.none(start, index, lanes), build


def _lanewise(emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> Any:
    """Define an operation on a vector of unsigned integers and another, or a number."""

    def operation(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

        return (Lanes(types.boolean, lanes.count) if compares else lanes)(left, right), build

    return intrinsic(operation)


above = _lanewise(lambda builder, a, b: builder.icmp_unsigned(">", a, b), compares=True)
both = _lanewise(lambda builder, a, b: builder.and_(a, b))
either = _lanewise(lambda builder, a, b: builder.or_(a, b))
without = _lanewise(lambda builder, a, b: builder.and_(a, builder.not_(b)))
differ = _lanewise(lambda builder, a, b: builder.xor(a, b))


@intrinsic
def replace(_: Any, lanes: Any, mask: Any, value: Any) -> Any:
    """Return ``lanes`` with a number wherever the mask is set."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        spread = _spread(context, builder, arguments[2], value, lanes)
        return builder.select(arguments[1], spread, arguments[0])

    return lanes(lanes, mask, value), build


@intrinsic
def to_bits(_: Any, mask: Any) -> Any:
    """Pack 64 comparisons into a word."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.uint64(mask), build


@intrinsic
def from_bits(_: Any, word: Any) -> Any:
    """Unpack a word into a mask of 64 lanes. A plain cast is done bit by bit without AVX-512."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte = ir.IntType(8)
        packed = builder.bitcast(arguments[0], ir.VectorType(byte, 8))
        owner = ir.Constant(ir.VectorType(ir.IntType(32), 64), [lane // 8 for lane in range(64)])
        bit = ir.Constant(ir.VectorType(byte, 64), [1 << lane % 8 for lane in range(64)])
        own = builder.and_(builder.shuffle_vector(packed, packed, owner), bit)
        return builder.icmp_unsigned("==", own, bit)

    return Lanes(types.boolean, 64)(types.uint64), build


@intrinsic
def count_reached(_: Any, edges: Any, value: Any) -> Any:
    """Count the lanes of a float vector that are at most ``value``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        spread = _spread(context, builder, arguments[1], value, edges)
        reached = builder.fcmp_ordered("<=", arguments[0], spread)
        bits = builder.zext(builder.bitcast(reached, ir.IntType(edges.count)), cgutils.intp_t)
        return builder.ctpop(bits)

    return types.intp(edges, value), build


@intrinsic
def accumulate(_: Any, start: Any, index: Any, first: Any, second: Any) -> Any:
    """Add ``(first, second, 1, 0)`` to four float64 numbers in one instruction."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), 4)
        address = _address(context, builder, signature, arguments, vector)
        terms = ir.Constant(vector, [0.0, 0.0, 1.0, 0.0])
        for lane in (0, 1):
            terms = builder.insert_element(terms, arguments[2 + lane], _lane(lane))
        builder.store(builder.fadd(builder.load(address, align=8), terms), address, align=8)

    return types.none(start, index, types.float64, types.float64), build


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of a float64 as an int64, or the reverse."""
    result = types.int64 if value == types.float64 else types.float64

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), build
