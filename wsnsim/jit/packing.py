"""Kernels whose many arrays are converted from Python objects once, instead of in every call."""

from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import NativeValue, intrinsic, unbox

from wsnsim.jit.binding import compile_short_kernel
from wsnsim.jit.kernels import Function


@unbox(numba.types.CPointer)
def _unbox_pointer(pointer_type: Any, address: Any, unboxing: Any) -> NativeValue:
    """Let Python pass the integer `address` for a parameter of `pointer_type`."""
    pointer = unboxing.pyapi.long_as_voidptr(address)
    return NativeValue(unboxing.builder.bitcast(pointer, unboxing.context.get_value_type(pointer_type)))


@intrinsic
def load_packed(context: Any, pointer: Any) -> Any:
    """Return the tuple at `pointer`, the first argument of a kernel that `bind_packed_kernel` has bound."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, arguments[0])

    return pointer.dtype(pointer), emit_code


@intrinsic
def _store_packed(context: Any, pointer: Any, value: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.pack_value(builder, pointer.dtype, arguments[1], arguments[0])
        return context.get_dummy_value()

    return numba.types.none(pointer, pointer.dtype), emit_code


@compile_short_kernel
def _store_value(pointer: Any, value: Any) -> None:
    _store_packed(pointer, value)


def bind_packed_kernel(kernel: Any, packed: tuple[Any, ...], examples: tuple[Any, ...]) -> Function:
    """As `bind_kernel`, for a `kernel` that first takes a pointer, from which `load_packed` gets `packed`."""
    packed_type, context = numba.typeof(packed), kernel.targetctx
    pointer_type = numba.types.CPointer(packed_type)
    buffer = np.empty(context.get_abi_sizeof(context.get_data_type(packed_type)), np.uint8)
    _store_value.compile((pointer_type, packed_type))(buffer.ctypes.data, packed)
    bound: Any = partial(kernel.compile((pointer_type, *map(numba.typeof, examples))), buffer.ctypes.data)
    bound.referents = buffer, packed  # The kernel has only their addresses.
    return bound
