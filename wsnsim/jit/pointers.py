"""Pointers to array elements, and calls of kernels by address. Neither checks bounds."""

from functools import lru_cache
from typing import Any

import numba
from numba.core.cgutils import intp_t, unpack_tuple
from numba.extending import intrinsic


@intrinsic
def get_pointer(context: Any, array: Any, *indices: Any) -> Any:
    """Return a pointer to the first element of `array[*indices]`, for a C-contiguous `array`.

    It compiles much faster than a view. A negative index does not count from the end.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields, offset = context.make_array(array)(context, builder, arguments[0]), intp_t(0)
        for axis, length in enumerate(unpack_tuple(builder, fields.shape)):
            offset = builder.mul(offset, length)
            if axis < len(indices):
                index = builder.extract_value(arguments[1], axis)
                offset = builder.add(offset, context.cast(builder, index, indices[axis], numba.intp))
        return builder.gep(fields.data, [offset])

    if array.layout != "C":
        return None
    return numba.types.CPointer(array.dtype)(array, numba.types.StarArgTuple.from_types(indices)), emit_code


class KernelInterface:
    """The `argument_types` of kernels that return None, and that a caller selects at run time.

    The caller is compiled only once for all of them. In a kernel, `call(address, *arguments)` calls the one at
    `address`, and propagates its exceptions.
    """

    def __init__(self, *argument_types: Any) -> None:
        def call(context: Any, address: Any, *actual_types: Any) -> Any:
            def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                convention, result_type = context.call_conv, numba.types.none
                function_type = convention.get_function_type(result_type, argument_types)
                function = builder.inttoptr(arguments[0], function_type.as_pointer())
                items = zip(unpack_tuple(builder, arguments[1]), actual_types, argument_types, strict=True)
                values = [context.cast(builder, *item) for item in items]
                status, _ = convention.call_function(builder, function, result_type, argument_types, values)
                with builder.if_then(status.is_error, likely=False):
                    convention.return_status_propagate(builder, status)
                return context.get_dummy_value()

            return numba.types.none(numba.intp, numba.types.StarArgTuple.from_types(actual_types)), emit_code

        self.argument_types = argument_types
        self.call = intrinsic(call)
        self.get_address = lru_cache(256)(self._compile_kernel)
        """Return the address of the machine code of a dispatcher, after compiling it for this interface."""

    def _compile_kernel(self, kernel: Any) -> int:
        kernel.compile(self.argument_types)
        result = kernel.overloads[self.argument_types]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
