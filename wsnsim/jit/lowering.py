"""Code generation for users' functions of small arrays. Like `numba_internals`, it uses Numba's private interface.

Numba allocates every temporary array on the heap, calls BLAS for every product, and copies slices by a general routine.
For a few dozen elements that overhead is most of the time. Here temporaries live on the stack, and products and copies
are plain loops, which LLVM unrolls once it has inlined the function and knows the shapes.
"""

import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, reduce
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.callconv import CPUCallConv
from numba.core.errors import UnsupportedError
from numba.core.lowering import Lower
from numba.np import arrayobj

from wsnsim.jit.vectors import emit_array_view, emit_stack_memory

_MAX_STACK_BYTES = 4096
"""For one temporary. A larger one is allocated on the heap."""
_allocate_on_heap, _return_exception = arrayobj._empty_nd_impl, CPUCallConv.return_user_exc
_FILL_VALUES = {np.zeros: 0, np.zeros_like: 0, np.ones: 1, np.ones_like: 1, np.empty: 0, np.empty_like: 0}
_PRODUCT_AXES = {(1, 1): ("k", "k"), (2, 1): ("ik", "k"), (1, 2): ("k", "kj"), (2, 2): ("ik", "kj")}
"""By the dimensions of the operands, their subscripts as in `np.einsum`."""
_ACCUMULATIONS = {operator.iadd: "fadd", operator.isub: "fsub"}
_ANY_ORDER = "reassoc", "nsz"
"""The flags with which LLVM may add the terms of a sum in SIMD lanes."""
_BASIC_INDEX_TYPES = types.Integer, types.SliceType, types.EllipsisType


class SourceLine(NamedTuple):
    """The last argument of an exception from compiled code. It stays valid if the function moves within its file."""

    function_name: str
    line_offset: int


class _Array(NamedTuple):
    """An array in generated code."""

    numba_type: Any
    value: Any
    shape: list[Any]


class SmallArrayLowering(Lower):
    """Also checks the shapes of in-place operations, which Numba does not, and adds a `SourceLine` to exceptions."""

    def pre_lower(self) -> None:
        super().pre_lower()
        # Loops are optimized after inlining, when their lengths are constants.
        self.library._optimize_final_module = lambda: None

    def lower_inst(self, inst: Any) -> None:
        self._reject_flat_index(inst)
        self._can_use_stack = isinstance(inst, ir.Assign) and inst.target.name in self._stack_variables

        def return_located_exception(
            convention: Any, builder: Any, exc: Any, exc_args: Any = None, *rest: Any, **options: Any
        ) -> None:
            if builder is self.builder and getattr(exc, "__module__", "") == "builtins":
                code = self.func_ir.func_id.code
                exc_args = *(exc_args or ()), SourceLine(code.co_qualname, inst.loc.line - code.co_firstlineno)
            _return_exception(convention, builder, exc, exc_args, *rest, **options)

        with (
            patch.object(arrayobj, "_empty_nd_impl", self._allocate_for_numba),
            patch.object(CPUCallConv, "return_user_exc", return_located_exception),
        ):
            if not (isinstance(inst, ir.SetItem | ir.StaticSetItem) and self._lower_slice_assignment(inst)):
                super().lower_inst(inst)

    def lower_expr(self, result_type: Any, expr: Any) -> Any:
        function, operands = self._resolve_call(expr)
        operand_types = list(map(self._get_operand_type, operands))
        are_arrays = all(map(_is_numeric_array, operand_types))
        dimensions = tuple(operand.ndim for operand in operand_types) if are_arrays else ()
        if dimensions in _PRODUCT_AXES and all(operand.dtype == types.float64 for operand in operand_types):
            if function in (operator.matmul, np.dot):
                return self._emit_product(result_type, operands, _PRODUCT_AXES[dimensions])
            if function is np.outer and dimensions == (1, 1):
                return self._emit_product(result_type, operands, ("i", "j"))
        if function is np.copy and dimensions:
            return self._emit_copy(self._load_array(operands[0]), result_type).value
        if function in _FILL_VALUES and _is_numeric_array(result_type) and result_type.ndim:
            return self._emit_filled(result_type, operands[0], _FILL_VALUES[function])
        if expr.op == "inplace_binop" and dimensions:
            return self._emit_in_place(result_type, expr)
        if function in _ACCUMULATIONS and self._is_loop_sum(expr, result_type):
            operands = [self.loadvar(operand.name) for operand in operands]
            return getattr(self.builder, _ACCUMULATIONS[function])(*operands, flags=_ANY_ORDER)
        if isinstance(function, np.ufunc):
            arrays = [
                [v for v in part if _is_numeric_array(self.typeof(v.name))]
                for part in (operands, operands[function.nin :])
            ]
            for output in arrays[1]:
                for operand in arrays[0]:
                    self._emit_broadcast_check(self._load_array(output), self._load_array(operand))
        return super().lower_expr(result_type, expr)

    def _reject_flat_index(self, inst: Any) -> None:
        """Raise a compile error if `inst` indexes `array.flat`, for which Numba has no bounds check."""
        is_read = getattr(getattr(inst, "value", None), "op", "").endswith("getitem")
        if is_read or isinstance(inst, ir.SetItem | ir.StaticSetItem):
            container = inst.value.value if is_read else inst.target
            if isinstance(self.typeof(container.name), types.NumpyFlatType):
                raise UnsupportedError("an index of .flat has no bounds check; use reshape(-1)", inst.loc)

    def _resolve_call(self, expr: Any) -> tuple[Any, list[Any]]:
        """Return the function that `expr` applies, as a NumPy function if it is a method, and its operands."""
        if expr.op in ("binop", "inplace_binop"):
            return expr.fn, [expr.lhs, expr.rhs]
        if expr.op != "call" or expr.vararg or expr.kws:
            return None, []
        callee = self.typeof(expr.func.name)
        if isinstance(callee, types.BoundFunction) and isinstance(callee.this, types.Array):
            definition, *others = self.func_ir._definitions[expr.func.name]
            if not others and getattr(definition, "op", "") == "getattr" and definition.attr in ("dot", "copy"):
                return getattr(np, definition.attr), [expr.func, *expr.args]
        return (callee.typing_key if isinstance(callee, types.Function) else None), list(expr.args)

    def _is_loop_sum(self, expr: Any, result_type: Any) -> bool:
        """Return whether `expr` is the only `+=` or `-=` on a named float in a loop, as in a dot product."""
        if any(t != types.float64 for t in (result_type, self.typeof(expr.lhs.name), self.typeof(expr.rhs.name))):
            return False
        updates = [
            other
            for label in self._loop_labels
            for other in self.blocks[label].find_exprs("inplace_binop")
            if other.lhs.unversioned_name == expr.lhs.unversioned_name
        ]
        return not expr.lhs.is_temp and len(updates) == 1 and updates[0] is expr

    @cached_property
    def _loop_labels(self) -> set[int]:
        """The labels of the blocks that can run more than once in a call."""
        return {label for loop in compute_cfg_from_blocks(self.blocks).loops().values() for label in loop.body}

    # Allocation

    @cached_property
    def _stack_variables(self) -> set[str]:
        """The variables whose arrays cannot be in use when the function returns, or their statement runs again."""
        if self.func_ir.is_generator:
            return set()
        blocks, signature = self.blocks, (self.fndesc.restype, *self.fndesc.argtypes)
        statements = [statement for block in blocks.values() for statement in block.body]
        aliased = {name for statement in statements for name in self._list_aliased_names(statement)}
        names = {statement.target.name for statement in statements if isinstance(statement, ir.Assign)} - aliased
        can_escape = isinstance(signature[0], types.Array) or not all(map(_is_flat, signature))
        if can_escape or any(isinstance(statement, ir.DynamicRaise) for statement in statements):
            return names
        assigned = [set[str](), set[str]()]
        for label, block in blocks.items():
            assigned[label in self._loop_labels].update(inst.target.name for inst in block.find_insts(ir.Assign))
        return names | (assigned[False] - assigned[True])

    def _list_aliased_names(self, statement: Any) -> set[str]:
        """Return the variables to whose arrays `statement` may keep a reference, or that it both reads and assigns."""
        if isinstance(statement, ir.Del):
            return set()
        if isinstance(statement, ir.SetItem | ir.StaticSetItem) and _is_numeric_array(
            self.typeof(statement.target.name)
        ):
            return set()
        if not isinstance(statement, ir.Assign):
            return {variable.name for variable in statement.list_vars()}
        value, target = statement.value, statement.target.name
        if not isinstance(value, ir.Expr):
            return {value.name} if isinstance(value, ir.Var) else set()
        names = {variable.name for variable in value.list_vars()}
        if value.op == "inplace_binop" and _is_numeric_array(self.typeof(value.lhs.name)):
            return {value.lhs.name}
        is_new_array = value.op in ("arrayexpr", "binop") and _is_numeric_array(self.typeof(target))
        is_number = isinstance(self.typeof(target), types.Number) and value.op != "call"
        return names & {target} if is_new_array or is_number else names

    def _allocate_for_numba(self, context: Any, builder: Any, array_type: Any, shape: Any) -> Any:
        """Replace Numba's allocation of a result, except in the library functions that it compiles meanwhile."""
        if builder is not self.builder or not _is_numeric_array(array_type):
            return _allocate_on_heap(context, builder, array_type, shape)
        array = self._allocate_array(array_type, list(shape), self._can_use_stack)
        return context.make_array(array_type)(context, builder, array.value)

    def _allocate_array(self, array_type: Any, shape: list[Any], can_use_stack: bool) -> _Array:
        """Return a new reference to an uninitialized array. On the stack, it has no reference count."""
        context, builder = self.context, self.builder
        if not can_use_stack:
            return _Array(array_type, _allocate_on_heap(context, builder, array_type, shape)._getvalue(), shape)
        limit = cgutils.intp_t(_MAX_STACK_BYTES // arrayobj.get_itemsize(context, array_type))
        lengths = *shape, reduce(builder.mul, shape, cgutils.intp_t(1))
        is_small = reduce(builder.and_, [builder.icmp_unsigned("<=", length, limit) for length in lengths])
        result, memory = (
            cgutils.alloca_once(builder, context.get_value_type(array_type)),
            emit_stack_memory(builder, _MAX_STACK_BYTES),
        )
        with builder.if_else(is_small, likely=True) as (if_small, if_large):
            with if_small:
                builder.store(emit_array_view(context, builder, array_type, memory, shape)._getvalue(), result)
            with if_large:
                builder.store(_allocate_on_heap(context, builder, array_type, shape)._getvalue(), result)
        return _Array(array_type, builder.load(result), shape)

    def _emit_filled(self, array_type: Any, operand: Any, number: int) -> Any:
        """Return an array filled with `number`, whose shape is `operand` or that of the array `operand`."""
        operand_type, value = self.typeof(operand.name), self.loadvar(operand.name)
        if isinstance(operand_type, types.Array):
            shape = self._load_array(operand).shape
        else:
            shape = arrayobj._parse_shape(self.context, self.builder, operand_type, value)
        array = self._allocate_array(array_type, shape, self._can_use_stack)
        self._emit_fill(array, number)
        return array.value

    # Operations

    def _emit_product(self, result_type: Any, operands: list[Any], subscripts: tuple[str, str]) -> Any:
        """Return the product of two `operands` with `subscripts`, summed over k."""
        builder, factors = self.builder, list(zip(map(self._load_array, operands), subscripts, strict=True))
        lengths: dict[str, Any] = {}
        for array, axes in factors:
            for axis, length in zip(axes, array.shape, strict=True):
                if lengths.setdefault(axis, length) is not length:
                    self._emit_check(
                        builder.icmp_signed("==", lengths[axis], length),
                        "the shapes of a matrix product are not aligned",
                    )
        result_axes = [axis for axis in "ij" if axis in lengths]
        array_type = result_type if result_axes else types.Array(types.float64, 0, "C")
        result = self._allocate_array(
            array_type, [lengths[axis] for axis in result_axes], self._can_use_stack or not result_axes
        )
        self._emit_fill(result, 0)
        # The innermost loop runs along the memory of the last matrix. Like BLAS, a dot product sums in any order.
        matrix, axes = max(reversed(factors), key=lambda factor: len(factor[1]))
        inner_axis = axes[0 if matrix.numba_type.layout == "F" else -1]
        order = sorted(lengths, key=lambda axis: axis == inner_axis)
        with self._emit_loops([lengths[axis] for axis in order]) as indices:
            index = dict(zip(order, indices, strict=True))
            left, right = (builder.load(self._emit_pointer(array, [index[a] for a in axes])) for array, axes in factors)
            pointer = self._emit_pointer(result, [index[axis] for axis in result_axes])
            flags = "contract", *(_ANY_ORDER if inner_axis == "k" else ())
            builder.store(
                builder.fadd(builder.load(pointer), builder.fmul(left, right, flags=flags[:1]), flags=flags), pointer
            )
        return result.value if result_axes else builder.load(self._emit_pointer(result, []))

    def _lower_slice_assignment(self, inst: Any) -> bool:
        """Lower `inst` if it assigns an array to a slice, and return whether it does."""
        index = inst.index if isinstance(inst, ir.SetItem) else inst.index_var
        if index is None or not all(_is_numeric_array(self.typeof(v.name)) for v in (inst.target, inst.value)):
            return False
        target_type, index_type = self.typeof(inst.target.name), self.typeof(index.name)
        parts = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
        if not all(isinstance(part, _BASIC_INDEX_TYPES) for part in parts):
            return False
        signature = self.context.typing_context.resolve_function_type(operator.getitem, (target_type, index_type), {})
        view_type, source = signature.return_type, self._load_array(inst.value)
        if not isinstance(view_type, types.Array) or view_type.ndim < len(source.shape):
            return False
        view = self._wrap_array(view_type, self.lower_getitem(view_type, None, inst.target, index, signature))
        self._emit_broadcast_check(view, source)
        with self._emit_snapshot(source) as snapshot:
            self._emit_assignment(view, snapshot)
        self.decref(view_type, view.value)
        return True

    def _emit_in_place(self, result_type: Any, expr: Any) -> Any:
        """Return the result of an operator such as `+=` on two arrays."""
        target, source = self._load_array(expr.lhs), self._load_array(expr.rhs)
        self._emit_broadcast_check(target, source)
        function = self.context.get_function(expr.fn, self.fndesc.calltypes[expr])
        with self._emit_snapshot(source) as snapshot:
            return function(self.builder, (target.value, snapshot.value))

    @contextmanager
    def _emit_snapshot(self, source: _Array) -> Iterator[_Array]:
        """Yield a copy of `source`, so that writing to an array that overlaps it gives NumPy's result."""
        previous, self._can_use_stack = self._can_use_stack, True
        copy = self._emit_copy(source, source.numba_type.copy(layout="F" if source.numba_type.layout == "F" else "C"))
        self._can_use_stack = previous
        yield copy
        self.decref(copy.numba_type, copy.value)

    def _emit_copy(self, source: _Array, array_type: Any) -> _Array:
        copy = self._allocate_array(array_type, source.shape, self._can_use_stack)
        self._emit_assignment(copy, source)
        return copy

    def _emit_assignment(self, target: _Array, source: _Array) -> None:
        """Copy `source`, which can be broadcast to `target` and does not overlap it."""
        context, builder, one = self.context, self.builder, cgutils.intp_t(1)
        with self._emit_loops(target.shape) as indices:
            pairs = zip(source.shape, indices[len(indices) - len(source.shape) :], strict=True)
            source_indices = [
                builder.select(builder.icmp_signed("==", length, one), one.type(0), i) for length, i in pairs
            ]
            number = context.unpack_value(builder, source.numba_type.dtype, self._emit_pointer(source, source_indices))
            self._emit_store(target, indices, number, source.numba_type.dtype)

    def _emit_fill(self, array: _Array, number: int) -> None:
        with self._emit_loops(array.shape) as indices:
            self._emit_store(array, indices, cgutils.intp_t(number), types.intp)

    def _emit_store(self, array: _Array, indices: Any, number: Any, number_type: Any) -> None:
        dtype = array.numba_type.dtype
        number = self.context.cast(self.builder, number, number_type, dtype)
        self.context.pack_value(self.builder, dtype, number, self._emit_pointer(array, indices))

    def _emit_broadcast_check(self, target: _Array, source: _Array) -> None:
        builder, fits = self.builder, cgutils.bool_t(len(source.shape) <= len(target.shape))
        for length, expected in zip(source.shape[::-1], target.shape[::-1], strict=False):
            matches = (builder.icmp_signed("==", length, other) for other in (expected, length.type(1)))
            fits = builder.and_(fits, builder.or_(*matches))
        self._emit_check(fits, "an array cannot be broadcast to the shape of the array that it is written to")

    def _emit_check(self, condition: Any, message: str) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.context.call_conv.return_user_exc(self.builder, ValueError, (message,))

    @contextmanager
    def _emit_loops(self, lengths: list[Any]) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            yield [stack.enter_context(cgutils.for_range(self.builder, length)).index for length in lengths]

    def _emit_pointer(self, array: _Array, indices: Any) -> Any:
        structure = self.context.make_array(array.numba_type)(self.context, self.builder, array.value)
        return cgutils.get_item_pointer(self.context, self.builder, array.numba_type, structure, indices)

    def _load_array(self, variable: Any) -> _Array:
        return self._wrap_array(self._get_operand_type(variable), self.loadvar(variable.name))

    def _get_operand_type(self, variable: Any) -> Any:
        """Return the type of `variable`, or of its array if it is a bound method, which has the same representation."""
        numba_type = self.typeof(variable.name)
        return numba_type.this if isinstance(numba_type, types.BoundFunction) else numba_type

    def _wrap_array(self, array_type: Any, value: Any) -> _Array:
        shape = self.context.make_array(array_type)(self.context, self.builder, value).shape
        return _Array(array_type, value, cgutils.unpack_tuple(self.builder, shape, array_type.ndim))


def _is_numeric_array(numba_type: Any) -> bool:
    return type(numba_type) is types.Array and isinstance(numba_type.dtype, types.Number | types.Boolean)


def _is_flat(numba_type: Any) -> bool:
    """Return whether a value of `numba_type` cannot be given a reference to an array."""
    return isinstance(numba_type, types.Array | types.Number | types.Boolean | types.NoneType | types.Omitted)
