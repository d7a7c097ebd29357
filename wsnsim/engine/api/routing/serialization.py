"""Payloads as bytes, so that the tree can concatenate and fragment them. Each value starts with a 1-byte tag."""

import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

_NONE, _FALSE, _TRUE, _INTEGER, _FLOAT, _BYTES, _TEXT, _TUPLE, _NAMED_TUPLE = range(9)
_SCALAR, _ARRAY = 0x40, 0x80
"""The low bits of these tags are an index into `_DTYPES`."""
_DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdg"]
_DTYPE_INDICES = {dtype: index for index, dtype in enumerate(_DTYPES)}
_DOUBLE = struct.Struct("<d")
_TUPLE_TYPES: list[Any] = []
"""The named tuples of the protocol's code, which every sensor has. A payload refers to one by its index."""


def encode_varint(value: int) -> bytes:
    """Return the non-negative `value` in 7 bits per byte, least significant first."""
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the result of `encode_varint` that starts at `offset` in `data`, and the offset of its end."""
    value = shift = 0
    while (byte := data[offset]) > 0x7F:
        value, shift, offset = value | (byte & 0x7F) << shift, shift + 7, offset + 1
    return value | byte << shift, offset + 1


def encode_payload(payload: Any) -> bytes:
    """Return the bytes of `payload`, which is None or has passed `freeze_payload`."""
    if isinstance(payload, np.ndarray | np.number | np.bool_):
        index = _DTYPE_INDICES[payload.dtype.newbyteorder("=")]
        shape = (payload.ndim, *payload.shape) if isinstance(payload, np.ndarray) else ()
        tag = bytes([(_ARRAY if shape else _SCALAR) | index])
        return b"".join([tag, *map(encode_varint, shape), np.asarray(payload, _DTYPES[index]).tobytes()])
    match payload:
        case None:
            return bytes([_NONE])
        case bool():
            return bytes([_FALSE + payload])
        case int():
            return bytes([_INTEGER]) + encode_varint(2 * payload if payload >= 0 else -2 * payload - 1)
        case float():
            return bytes([_FLOAT]) + _DOUBLE.pack(payload)
        case bytes():
            return bytes([_BYTES]) + encode_varint(len(payload)) + payload
        case str():
            return bytes([_TEXT]) + encode_payload(payload.encode())[1:]
    prefix = bytes([_TUPLE])
    if type(payload) is not tuple:
        if type(payload) not in _TUPLE_TYPES:
            _TUPLE_TYPES.append(type(payload))
        # The fixed width keeps the size independent of earlier runs in this process.
        prefix = bytes([_NAMED_TUPLE]) + _TUPLE_TYPES.index(type(payload)).to_bytes(2)
    return b"".join([prefix, encode_varint(len(payload)), *map(encode_payload, payload)])


def decode_payload(data: bytes, offset: int = 0) -> tuple[Any, int]:
    """Return the payload that starts at `offset` in `data`, and the offset of its end. Arrays are read-only."""
    tag, offset = data[offset], offset + 1
    if tag >= _SCALAR:
        return _decode_numpy(tag, data, offset)
    if tag <= _TRUE:
        return (None, False, True)[tag], offset
    if tag == _FLOAT:
        return _DOUBLE.unpack_from(data, offset)[0], offset + _DOUBLE.size
    build_tuple = tuple
    if tag == _NAMED_TUPLE:
        build_tuple, offset = _TUPLE_TYPES[int.from_bytes(data[offset : offset + 2])]._make, offset + 2
    number, offset = decode_varint(data, offset)
    if tag == _INTEGER:
        return ~(number >> 1) if number & 1 else number >> 1, offset
    if tag in (_BYTES, _TEXT):
        content = data[offset : offset + number]
        return content if tag == _BYTES else content.decode(), offset + number
    items = []
    for _ in range(number):
        item, offset = decode_payload(data, offset)
        items.append(item)
    return build_tuple(items), offset


def _decode_numpy(tag: int, data: bytes, offset: int) -> tuple[Any, int]:
    dtype, shape = _DTYPES[tag % _SCALAR], []
    if tag >= _ARRAY:
        dimension_count, offset = decode_varint(data, offset)
        for _ in range(dimension_count):
            length, offset = decode_varint(data, offset)
            shape.append(length)
    end = offset + math.prod(shape) * dtype.itemsize
    array: np.ndarray = np.ndarray(shape, dtype, data[offset:end])
    return array if tag >= _ARRAY else array[()], end


def iterate_payloads(data: bytes) -> Iterator[Any]:
    """Yield the payloads whose encodings are concatenated in `data`."""
    offset = 0
    while offset < len(data):
        payload, offset = decode_payload(data, offset)
        yield payload
