"""A SIMD vector of float64 for kernels, whose length is part of its type, and arrays on the stack.

Vectors support `+`, `-` and `*`, also with a float on the left, so a scalar function compiles for them unchanged.
A product and a sum may be fused into one instruction, which rounds once.
"""

import operator
from functools import partial
from itertools import accumulate
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

CACHE_LINE_BYTES = 64
_LANE_INDEX, _DOUBLE = ir.IntType(32), ir.DoubleType()
_ROW = numba.float64[::1]


def allocate_aligned(length: int, dtype: np.dtype) -> np.ndarray:
    """Return `length` zeros of `dtype` that start at a cache line, so that few SIMD loads span two."""
    memory = np.zeros((byte_count := length * dtype.itemsize) + CACHE_LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:byte_count].view(dtype)


class VectorType(numba.types.Type):
    """It is stored as pieces of 4, 2 and 1 numbers, because LLVM splits other lengths into scalars in a loop."""

    def __init__(self, length: int, offset: int) -> None:
        """The short pieces come first if that aligns the others in memory, where the vector starts at `offset`."""
        lane_counts = [4] * (length // 4) + [count for count in (2, 1) if length & count]
        if (offset + length) % 4 == 0:
            lane_counts.reverse()
        self.pieces = list(zip(accumulate(lane_counts, initial=0), lane_counts, strict=False))
        """The first element and the length of each piece."""
        super().__init__(f"Vector({lane_counts})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        piece_types = [ir.VectorType(_DOUBLE, count) for _, count in vector_type.pieces]
        super().__init__(manager, vector_type, ir.LiteralStructType(piece_types))


@intrinsic(prefer_literal=True)
def make_zero_vector(context: Any, length: Any, offset: Any) -> Any:
    """Return zeros of the `VectorType` with `length` and `offset`, which are compile-time constants."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return VectorType(length.literal_value, offset.literal_value)(length, offset), emit_code


@intrinsic
def load_vector(context: Any, like: Any, array: Any, index: Any) -> Any:
    """Return the vector, as long as `like`, that starts at the flat `index` of the contiguous `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _emit_pointers(context, builder, signature, arguments)
        return cgutils.make_anonymous_struct(builder, [builder.load(pointer, align=8) for pointer in pointers])

    return like(like, array, numba.uint64), emit_code


@intrinsic
def load_bits(context: Any, like: Any, array: Any, index: Any, bit: Any) -> Any:
    """As `load_vector` for an `array` of int32, with the value of `bit` in each of its elements: 0.0 or 1.0."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pieces = []
        for pointer in _emit_pointers(context, builder, signature, arguments, _LANE_INDEX):
            words = builder.load(pointer, align=4)
            shifted = builder.lshr(words, _emit_broadcast(builder, arguments[3], count := words.type.count))
            bits = builder.and_(shifted, words.type([1] * count))
            pieces.append(builder.sitofp(bits, ir.VectorType(_DOUBLE, count)))
        return cgutils.make_anonymous_struct(builder, pieces)

    return like(like, array, numba.uint64, numba.int32), emit_code


@intrinsic
def load_column(context: Any, like: Any, table: Any, row: Any, column: Any) -> Any:
    """Return the vector, as long as `like`, that starts at `table[row, column]` and runs down the column."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pieces, array = _emit_pieces(builder, arguments[0]), context.make_array(table)(context, builder, arguments[1])
        for piece, (first, count) in enumerate(like.pieces):
            for lane in range(count):
                indices = builder.add(arguments[2], arguments[2].type(first + lane)), arguments[3]
                number = builder.load(cgutils.get_item_pointer(context, builder, table, array, indices))
                pieces[piece] = builder.insert_element(pieces[piece], number, _LANE_INDEX(lane))
        return cgutils.make_anonymous_struct(builder, pieces)

    return like(like, table, numba.uint64, numba.uint64), emit_code


@intrinsic
def store_vector(context: Any, vector: Any, array: Any, index: Any) -> Any:
    """Store `vector` from the flat `index` of the contiguous `array` on."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _emit_pointers(context, builder, signature, arguments)
        for piece, pointer in zip(_emit_pieces(builder, arguments[0]), pointers, strict=True):
            builder.store(piece, pointer, align=8)
        return context.get_dummy_value()

    return numba.none(vector, array, numba.uint64), emit_code


@intrinsic
def widen_range(context: Any, low: Any, high: Any, vector: Any) -> Any:
    """Return the vectors `low` and `high`, widened to include `vector`. A NaN in `vector` changes neither."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_extreme(order: str, x: Any, bound: Any) -> Any:
            return builder.select(builder.fcmp_ordered(order, x, bound), x, bound)

        pairs = zip("<>", arguments, strict=False)
        bounds = [_map_pieces(builder, partial(emit_extreme, order), arguments[2], bound) for order, bound in pairs]
        return context.make_tuple(builder, signature.return_type, bounds)

    return numba.types.UniTuple(vector, 2)(low, high, vector), emit_code


@intrinsic
def select_without_branch(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false`, by a conditional move that LLVM does not convert to a branch."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.select(*arguments)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return if_true(numba.boolean, if_true, if_true), emit_code


@intrinsic(prefer_literal=True)
def allocate_on_stack(context: Any, length: Any) -> Any:
    """Return an uninitialized array of the constant `length`, which is valid until the calling function returns."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = emit_stack_memory(builder, 8 * length.literal_value)
        return emit_array_view(context, builder, _ROW, data, [arguments[0]])._getvalue()

    return _ROW(length), emit_code


def emit_stack_memory(builder: Any, byte_count: int) -> Any:
    """Return a pointer to `byte_count` uninitialized bytes in the frame of the function of `builder`."""
    with builder.goto_entry_block():
        builder.position_at_start(builder.block)
        memory = builder.alloca(ir.ArrayType(_DOUBLE, -(-byte_count // 8)))
    memory.align = 32
    return memory


def emit_array_view(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    """Return a contiguous array of `array_type` and `shape` at the pointer `data`, which it does not own."""
    array, item_type = context.make_array(array_type)(context, builder), context.get_data_type(array_type.dtype)
    item_size = stride = context.get_constant(numba.intp, context.get_abi_sizeof(item_type))
    strides, direction = [], 1 if array_type.layout == "F" else -1
    for length in shape[::direction]:
        strides.append(stride)
        stride = builder.mul(stride, length)
    populate_array(
        array, builder.bitcast(data, item_type.as_pointer()), shape, strides[::direction], item_size, meminfo=None
    )
    return array


def _emit_pointers(context: Any, builder: Any, signature: Any, arguments: Any, lane_type: Any = _DOUBLE) -> list[Any]:
    """Return the addresses of the pieces of a vector of `lane_type`, from the arguments (vector, array, index)."""
    start = builder.gep(context.make_array(signature.args[1])(context, builder, arguments[1]).data, [arguments[2]])
    return [
        builder.bitcast(builder.gep(start, [_LANE_INDEX(first)]), ir.VectorType(lane_type, count).as_pointer())
        for first, count in signature.args[0].pieces
    ]


def _emit_pieces(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_value(vector, index) for index in range(len(vector.type.elements))]


def _emit_broadcast(builder: Any, number: Any, count: int) -> Any:
    """Return a piece with `number` in each of `count` lanes."""
    lane = builder.insert_element(ir.VectorType(number.type, 1)(ir.Undefined), number, _LANE_INDEX(0))
    return builder.shuffle_vector(lane, lane, ir.VectorType(_LANE_INDEX, count)(None))


def _map_pieces(builder: Any, emit_operation: Any, left: Any, right: Any) -> Any:
    """Return the vector of `emit_operation` of the pieces of `left`, which may be a number, and `right`."""
    right_pieces = _emit_pieces(builder, right)
    if left.type == right.type:
        left_pieces = _emit_pieces(builder, left)
    else:
        left_pieces = [_emit_broadcast(builder, left, piece.type.count) for piece in right_pieces]
    return cgutils.make_anonymous_struct(builder, list(map(emit_operation, left_pieces, right_pieces, strict=True)))


def _define_operator(function: Any, instruction: str) -> None:
    """Make `function` of a vector, and a vector or a float before it, compile to the LLVM `instruction`."""

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, numba.types.Float, VectorType)
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _map_pieces(builder, partial(getattr(builder, instruction), flags=("contract", "nsz")), *arguments)

    @type_callable(function)
    def build_typer(context: Any) -> Any:
        return lambda left, right: right if isinstance(right, VectorType) and left in (right, numba.float64) else None


for _function, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(_function, _instruction)
