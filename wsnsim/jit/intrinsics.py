"""Vector loads and atomic operations for kernels, which Numba does not provide."""

from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function, pack_array, unpack_tuple
from numba.extending import intrinsic

_LANE_INDEX = ir.IntType(32)
_FOUR_FLOATS = numba.types.UniTuple(numba.float64, 4)


@intrinsic
def load_scalar(context: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, by a load that LLVM never merges into a gather instruction.

    On AMD's Zen 5, gather instructions make the round kernel a third slower.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_emit_address(context, builder, signature, arguments), "unordered", 8)

    return array.dtype(array, numba.uint64), emit_code


@intrinsic
def load_pairs(context: Any, array: Any, indices: Any) -> Any:
    """Return the tuples of `array[2 * i]` and `array[2 * i + 1]` for four `indices`, by four loads and shuffles."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def emit_shuffle(left: Any, right: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(_LANE_INDEX, 4)(lanes))

        data = _emit_data(context, builder, signature, arguments)
        pairs = builder.bitcast(data, ir.VectorType(ir.DoubleType(), 2).as_pointer())
        a, b, c, d = (
            builder.load(builder.gep(pairs, [builder.zext(index, ir.IntType(64))]), align=8)
            for index in unpack_tuple(builder, arguments[1])
        )
        even, odd = emit_shuffle(a, c, 0, 1, 2, 3), emit_shuffle(b, d, 0, 1, 2, 3)
        vectors = emit_shuffle(even, odd, 0, 4, 2, 6), emit_shuffle(even, odd, 1, 5, 3, 7)
        return pack_array(builder, [_emit_tuple(builder, vector) for vector in vectors])

    return numba.types.UniTuple(_FOUR_FLOATS, 2)(array, indices), emit_code


@intrinsic
def load_bytes(context: Any, array: Any, index: Any) -> Any:
    """Return the bytes `array[index : index + 4]` as a tuple of floats, by one load and one conversion."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, signature, arguments)
        pointer = builder.bitcast(address, ir.VectorType(ir.IntType(8), 4).as_pointer())
        return _emit_tuple(builder, builder.uitofp(builder.load(pointer, align=1), ir.VectorType(ir.DoubleType(), 4)))

    return _FOUR_FLOATS(array, numba.uint64), emit_code


@intrinsic
def compare_and_increment(context: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Atomically increment `counters[index]` if it equals `expected`, and return whether it did.

    A thread that reads the new value with `load_acquire` also sees all earlier writes of this thread.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _emit_address(context, builder, signature, arguments), arguments[2]
        return builder.extract_value(
            builder.cmpxchg(address, old, builder.add(old, old.type(1)), "acq_rel", "acquire"), 1
        )

    return numba.boolean(counters, numba.uint64, numba.int64), emit_code


@intrinsic
def load_acquire(context: Any, counters: Any, index: Any) -> Any:
    """Return `counters[index]`, by an atomic load with acquire ordering."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_emit_address(context, builder, signature, arguments), "acquire", 8)

    return numba.int64(counters, numba.uint64), emit_code


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of element `arguments[1]` of the array `arguments[0]`."""
    return builder.gep(_emit_data(context, builder, signature, arguments), [arguments[1]])


def _emit_data(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of the first element of `arguments[0]`, which is an array or a pointer."""
    if isinstance(signature.args[0], numba.types.CPointer):
        return arguments[0]
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _emit_tuple(builder: Any, vector: Any) -> Any:
    """Return the four lanes of `vector` as a tuple. The fence stops LLVM from scalarizing the producer of `vector`."""
    fence_type = ir.FunctionType(vector.type, [vector.type])
    vector = builder.call(get_or_insert_function(builder.module, fence_type, "llvm.arithmetic.fence.v4f64"), [vector])
    return pack_array(builder, [builder.extract_element(vector, _LANE_INDEX(lane)) for lane in range(4)])
