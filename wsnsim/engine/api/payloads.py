"""What a sensor may send, how many bytes it takes, and which of its numbers noise can reach."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from wsnsim.radio.frames import NUMBER_BYTES

_NUMPY_SCALARS = np.integer, np.floating, np.bool_
_OPTIONAL_FLOATS = {float, np.float64, type(None)}
_NON_NUMERIC = {bytes, str, type(None)}


def freeze_payload(payload: Any) -> tuple[Any, int]:
    """Return an immutable copy of `payload`, which all receivers can share, and its size in bytes."""
    if type(payload) is bytes:
        return payload, len(payload)
    if isinstance(payload, tuple):
        return _freeze_tuple(payload)
    if isinstance(payload, np.ndarray) and payload.dtype.kind in "biuf":
        return copy_read_only(payload), payload.nbytes
    if isinstance(payload, _NUMPY_SCALARS):
        return payload, payload.itemsize
    if isinstance(payload, bool):
        return payload, 1
    if isinstance(payload, int):
        return payload, max(NUMBER_BYTES, payload.bit_length() // 8 + 1)
    if isinstance(payload, float):
        return payload, NUMBER_BYTES
    if isinstance(payload, bytes | bytearray):
        return bytes(payload), len(payload)
    if isinstance(payload, str):
        return payload, len(payload.encode())
    kind = f"an array of {payload.dtype}" if isinstance(payload, np.ndarray) else f"a {type(payload).__name__}"
    raise TypeError(f"a payload is a number, bytes, text, a numeric array or a tuple of them, not {kind}")


def _freeze_tuple(payload: tuple[Any, ...]) -> tuple[Any, int]:
    items, total_bytes = [], 0
    for item in payload:
        if type(item) is float or (type(item) is int and item.bit_length() < 64):
            total_bytes += NUMBER_BYTES
        else:
            item, item_bytes = freeze_payload(item)
            total_bytes += item_bytes
        items.append(item)
    return _rebuild_tuple(payload, items), total_bytes


def _rebuild_tuple(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return tuple(items) if type(original) is tuple else getattr(original, "_make", tuple)(items)


def copy_read_only(array: np.ndarray) -> np.ndarray:
    """Return a copy of `array` over immutable memory. Unlike a flag on the array, that cannot be undone."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def extract_numbers(payload: Any, dtype_kinds: str = "biuf") -> list[float]:
    """Return the numbers in `payload` whose type is in `dtype_kinds`, in order. `"f"` selects the reals."""
    if type(payload) is float:
        return [payload]
    if payload is None or isinstance(payload, (str, bytes)):
        return []
    if isinstance(payload, tuple):
        return [number for item in payload for number in extract_numbers(item, dtype_kinds)]
    array = np.asarray(payload)
    return array.astype(float).ravel().tolist() if array.dtype.kind in dtype_kinds else []


def replace_reals(payload: Any, reals: Iterator[float]) -> Any:
    """Return `payload` with each of its real numbers replaced by the next of `reals`."""
    if isinstance(payload, float | np.floating):
        return type(payload)(next(reals))
    if isinstance(payload, tuple):
        return _rebuild_tuple(payload, [replace_reals(item, reals) for item in payload])
    if isinstance(payload, np.ndarray) and payload.dtype.kind == "f":
        return copy_read_only(np.fromiter(reals, payload.dtype, payload.size).reshape(payload.shape))
    return payload


def forge_payload(payload: Any, value: float) -> Any:
    """Return `payload` with `value` in place of each real number. A type too narrow for `value` gets an infinity."""
    with np.errstate(over="ignore"):
        return replace_reals(payload, repeat(value))


def tabulate_payloads(payloads: Sequence[Any]) -> np.ndarray:
    """Return the numbers of each of `payloads` as a row, padded with NaN."""
    types = set(map(type, payloads))
    if types == {float}:
        return np.ndarray((len(payloads), 1), float, struct.pack(f"{len(payloads)}d", *payloads))
    if types <= _OPTIONAL_FLOATS:
        return np.array(payloads, float)[:, None]
    if types <= _NON_NUMERIC:
        return np.empty((len(payloads), 0))
    if types.isdisjoint((str, bytes)):
        with suppress(ValueError):  # NumPy converts payloads of one shape at once, and refuses others.
            if (array := np.array(payloads)).dtype.kind in "biuf":
                return array.reshape(len(payloads), -1).astype(float, copy=False)
    rows = list(map(extract_numbers, payloads))
    widths = np.array(list(map(len, rows)))
    table = np.full((len(rows), widths.max()), np.nan)
    table[np.arange(widths.max()) < widths[:, None]] = list(chain.from_iterable(rows))
    return table
