"""Tuples of numbers, arrays and random generators, as the records of an array that a kernel reads without a copy.

The lengths that all tuples have in common are part of the record's type, and so compile-time constants.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from wsnsim.jit.vectors import CACHE_LINE_BYTES, allocate_aligned, emit_array_view

type Column = np.ndarray | list[Any] | None

_GENERATOR = numba.typeof(np.random.default_rng(0))
_BIT_GENERATOR = numba.typeof(np.random.PCG64(0))
_BITGEN_FIELDS = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"
"""Numba's names for the first fields of NumPy's C struct `bitgen_t`."""
_MIN_ALIGNED_BYTES = 256
"""An array of this size starts at a cache line, so that few SIMD loads span two."""
_CHUNK_BYTES, _PREFETCH_BYTES = 2**18, 512


def pack_records(columns: Sequence[Column], row_count: int) -> np.ndarray:
    """Return `row_count` records, whose item i is from `columns[i]`.

    A column is a 1-D array of numbers, a list of arrays with one dtype and one number of dimensions, or a list of
    `np.random.Generator`, which the caller must keep alive. The field of an array has room for the largest, and starts
    with its elements in C order. A column of None stands for the `counter` that is passed to `unpack_record`.
    """
    formats: dict[str, np.dtype] = {}
    numbers: dict[str, Any] = {}
    for index, column in enumerate(columns):
        if column is None:
            formats[f"counter_{index}"] = np.dtype(np.uint8)
        elif isinstance(column, np.ndarray):
            formats[f"number_{index}"], numbers[f"number_{index}"] = column.dtype, column
        elif isinstance(column[0], np.random.Generator):
            formats[f"generator_{index}"] = np.dtype(np.uintp)
            numbers[f"generator_{index}"] = [rng.bit_generator.ctypes.bit_generator.value for rng in column]
        else:
            shapes = np.array(list({array.shape for array in column}), np.int64)
            for axis in np.flatnonzero(np.ptp(shapes, axis=0)).tolist():
                formats[f"length_{index}_{axis}"] = shapes.dtype
                numbers[f"length_{index}_{axis}"] = [array.shape[axis] for array in column]
            formats[f"array_{index}"] = np.dtype((column[0].dtype, tuple(shapes.max(axis=0).tolist())))
    records = allocate_aligned(row_count, _build_record_dtype(formats or {"unused": np.dtype(np.uint8)}))
    for name, content in numbers.items():
        records[name] = content
    for _, _, stored, original in _iterate_array_chunks(records, columns):
        stored[...] = original
    return records


def _build_record_dtype(formats: dict[str, np.dtype]) -> np.dtype:
    """Return the dtype of a record with the fields `formats`, each at an aligned offset."""
    offsets, end, max_alignment = [], 0, 1
    for field in formats.values():
        alignment = CACHE_LINE_BYTES if field.itemsize >= _MIN_ALIGNED_BYTES else field.alignment
        offsets.append(end + -end % alignment)
        end, max_alignment = offsets[-1] + field.itemsize, max(max_alignment, alignment)
    layout: Any = {"names": list(formats), "formats": list(formats.values()), "offsets": offsets}
    return np.dtype(layout | {"itemsize": max(end + -end % max_alignment, max_alignment)}, align=True)


def find_changed_arrays(records: np.ndarray, columns: Sequence[Column]) -> Iterator[tuple[int, int]]:
    """Yield the row and the index of each array in `records` whose bytes differ from those in `columns`."""
    for start, index, stored, original in _iterate_array_chunks(records, columns):
        is_changed = (stored.view(np.uint8) != original.view(np.uint8)).any(axis=1)
        for row in np.flatnonzero(is_changed).tolist():
            yield start + row, index


def _iterate_array_chunks(
    records: np.ndarray, columns: Sequence[Column]
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Yield the arrays of `records` in chunks that fit in cache.

    An item is the first row, the index of the column, a view of its field by [row, element], and the arrays of
    `columns` in the same shape, padded with zeros.
    """
    chunk_rows = 1 + _CHUNK_BYTES // records.itemsize
    for start in range(0, len(records), chunk_rows):
        for index, column in enumerate(columns):
            if column is None or f"array_{index}" not in (records.dtype.names or ()):
                continue
            arrays, field = column[start : start + chunk_rows], records[f"array_{index}"][start : start + chunk_rows]
            stored = field.reshape(len(field), math.prod(field.shape[1:]))
            if (elements := np.concatenate(arrays, axis=None)).size == stored.size:
                original = elements.reshape(stored.shape)
            else:
                original, sizes = np.zeros_like(stored), np.array([array.size for array in arrays])
                original[np.arange(stored.shape[1]) < sizes[:, None]] = elements
            yield start, index, stored, original


def get_record_array(records: np.ndarray, row: int, index: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return a view of the array of `shape` that is item `index` of `records[row]`."""
    return records[f"array_{index}"][row, ...].reshape(-1)[: math.prod(shape)].reshape(shape)


@intrinsic
def unpack_record(context: Any, records: Any, row: Any, counter: Any) -> Any:
    """Return the tuple in `records[row]`, with the integer `counter` for each column of None. Its arrays are views."""
    record = records.dtype
    names = [name for name, _ in record.members if name.startswith(("number", "array", "generator", "counter"))]
    item_types = [_get_item_type(name, record.typeof(name)) for name in names]

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(records)(context, builder, arguments[0]).data, [arguments[1]])

        def emit_pointer(name: str) -> Any:
            return cgutils.gep_inbounds(builder, start, 0, record.offset(name))

        def emit_number(name: str) -> Any:
            number_type = record.typeof(name)
            pointer = builder.bitcast(emit_pointer(name), context.get_data_type(number_type).as_pointer())
            return context.unpack_value(builder, number_type, pointer)

        def emit_item(index: int, name: str) -> Any:
            if name.startswith("counter"):
                return arguments[2]
            if name.startswith("number"):
                return emit_number(name)
            if name.startswith("generator"):
                return _emit_generator(context, builder, emit_number(name))
            shape = [
                emit_number(field) if (field := f"length_{index}_{axis}") in record.fields else cgutils.intp_t(length)
                for axis, length in enumerate(getattr(record.typeof(name), "shape", ()))
            ]
            return emit_array_view(context, builder, item_types[index], emit_pointer(name), shape)._getvalue()

        return context.make_tuple(builder, signature.return_type, list(starmap(emit_item, enumerate(names))))

    return numba.types.Tuple(item_types)(records, numba.uint64, numba.int64), emit_code


@intrinsic
def prefetch_record(context: Any, records: Any, row: Any, part: Any) -> Any:
    """Start loading the `_PREFETCH_BYTES` number `part` from `records[row]` on into the cache. It never faults."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record = builder.gep(context.make_array(records)(context, builder, arguments[0]).data, [arguments[1]])
        start = builder.gep(
            builder.bitcast(record, cgutils.voidptr_t), [builder.mul(arguments[2], cgutils.intp_t(_PREFETCH_BYTES))]
        )
        options = [cgutils.int32_t(value) for value in (0, 3, 1)]  # For reading, into all levels, as data.
        function_type = ir.FunctionType(ir.VoidType(), [start.type, *(option.type for option in options)])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for offset in range(0, min(_PREFETCH_BYTES, records.dtype.size), CACHE_LINE_BYTES):
            builder.call(prefetch, [builder.gep(start, [cgutils.intp_t(offset)]), *options])
        return context.get_dummy_value()

    return numba.none(records, numba.intp, numba.intp), emit_code


def _get_item_type(name: str, field_type: Any) -> Any:
    """Return the Numba type of the item that is stored in the field `name` of `field_type`."""
    if name.startswith("array"):
        return numba.types.Array(getattr(field_type, "dtype", field_type), getattr(field_type, "ndim", 0), "C")
    return {"generator": _GENERATOR, "counter": numba.int64}.get(name.partition("_")[0], field_type)


def _emit_generator(context: Any, builder: Any, address: Any) -> Any:
    """Return a generator that draws from the `bitgen_t` at `address`."""
    generator, bit_generator = (context.make_helper(builder, cls) for cls in (_GENERATOR, _BIT_GENERATOR))
    fields = builder.inttoptr(address, address.type.as_pointer())
    for index, name in enumerate(_BITGEN_FIELDS):
        setattr(bit_generator, name, builder.load(cgutils.gep_inbounds(builder, fields, index)))
    generator.bit_generator = bit_generator._getvalue()
    return generator._getvalue()
