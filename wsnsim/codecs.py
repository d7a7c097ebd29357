"""Lossy compression of arrays for `exchange`, `send` and `flood`.

A payload is a tuple of real numbers, bit-packed integers and the array's shape. It holds everything that `decode` needs
besides the codec's own parameters, and it is billed like any other tuple.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cache
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Quantizer", "RandomK", "TopK"]

_MAX_QUANTIZER_BITS = 32


class QuantizedPayload(NamedTuple):
    low: float
    high: float
    levels: bytes
    shape: np.ndarray


class SparsePayload(NamedTuple):
    values: np.ndarray
    indices: bytes
    shape: np.ndarray


@dataclass(frozen=True)
class Quantizer:
    """Rounds each element at random to one of 2^`bits` levels from the minimum to the maximum. It is unbiased."""

    bits: int

    def __post_init__(self) -> None:
        if not (isinstance(self.bits, Integral) and 1 <= self.bits <= _MAX_QUANTIZER_BITS):
            raise ValueError(f"Quantizer takes an integer from 1 to {_MAX_QUANTIZER_BITS} as bits, not {self.bits!r}")

    def encode(self, x: ArrayLike, rng: np.random.Generator) -> QuantizedPayload:
        """Return the payload of `x`, rounded with `rng`."""
        values, shape = _flatten_array(x)
        low, high, max_level = float(values.min()), float(values.max()), (1 << int(self.bits)) - 1
        if not math.isfinite(high - low):
            raise ValueError(f"encode() takes finite numbers with a finite range, not {low:g} to {high:g}")
        levels = (values - low) / (high - low or 1.0) * max_level + rng.random(len(values))
        # The sum can round up to the next integer.
        return QuantizedPayload(low, high, _pack_integers(np.minimum(levels, max_level), self.bits), shape)

    def decode(self, payload: QuantizedPayload) -> np.ndarray:
        """Return the array that `payload` encodes."""
        if type(payload) is not QuantizedPayload:
            raise TypeError(f"decode() takes a payload from Quantizer.encode(), not {payload!r:.60}")
        low, high, shape = payload.low, payload.high, payload.shape.tolist()
        levels = _unpack_integers(payload.levels, self.bits, math.prod(shape))
        return (low + levels * ((high - low) / ((1 << int(self.bits)) - 1))).reshape(shape)


@dataclass(frozen=True)
class _Sparsifier(ABC):
    """Sends `count` elements, or all of a smaller array, with their indices. The others decode to 0."""

    count: int

    def __post_init__(self) -> None:
        if not (isinstance(self.count, Integral) and self.count >= 1):
            raise ValueError(f"{type(self).__name__} takes a positive integer as count, not {self.count!r}")

    @abstractmethod
    def _select_elements(self, values: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of `count` of the more numerous `values`, and the numbers to send for them."""

    def encode(self, x: ArrayLike, rng: np.random.Generator | None = None) -> SparsePayload:
        """Return the payload of `x`. A random selection is drawn from `rng`."""
        values, shape = _flatten_array(x)
        if not np.isfinite(values).all():
            raise ValueError(f"encode() takes finite numbers, not {values[~np.isfinite(values)][0]:g}")
        if self.count >= len(values):
            return SparsePayload(values.copy(), b"", shape)
        indices, selected = self._select_elements(values, rng)
        return SparsePayload(selected, _pack_integers(indices, (len(values) - 1).bit_length()), shape)

    def decode(self, payload: SparsePayload) -> np.ndarray:
        """Return the array that `payload` encodes."""
        if type(payload) is not SparsePayload:
            raise TypeError(f"decode() takes a payload from {type(self).__name__}.encode(), not {payload!r:.60}")
        result, values = np.zeros(payload.shape.tolist()), payload.values
        if len(values) == result.size:
            result.flat = values
        else:
            result.put(_unpack_integers(payload.indices, (result.size - 1).bit_length(), len(values)), values)
        return result


@dataclass(frozen=True)
class TopK(_Sparsifier):
    """Sends the `count` elements of the largest magnitude."""

    def _select_elements(self, values: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        # Ties go to the lowest indices, as the order of `argpartition` depends on the processor.
        magnitudes = abs(values)
        threshold = np.partition(magnitudes, -self.count)[-self.count]
        indices = np.concatenate([(magnitudes > threshold).nonzero()[0], (magnitudes == threshold).nonzero()[0]])
        return indices[: self.count], values[indices[: self.count]]


@dataclass(frozen=True)
class RandomK(_Sparsifier):
    """Sends `count` random elements. If `unbiased`, they are multiplied by the array's size over `count`."""

    _: KW_ONLY
    unbiased: bool = True

    def _select_elements(self, values: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        if rng is None:
            raise TypeError("RandomK.encode() needs rng, such as sensor.rng")
        indices = rng.choice(len(values), self.count, replace=False, shuffle=False)
        return indices, values[indices] * (len(values) / self.count if self.unbiased else 1.0)


def _flatten_array(x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the elements of `x` as floats, and its shape in the smallest integer type."""
    array = np.asarray(x)
    if array.dtype.kind not in "biuf" or not array.size:
        raise TypeError(f"encode() takes a number or an array of numbers, not {x!r:.60}")
    shape = np.array(array.shape, np.min_scalar_type(max(array.shape, default=0)))
    return array.astype(float, copy=False).ravel(), shape


@cache
def _get_word_type(bits: int) -> np.dtype:
    return np.min_scalar_type((1 << int(bits)) - 1).newbyteorder("<")


def _pack_integers(values: np.ndarray, bits: int) -> bytes:
    """Return the integer parts of `values` in `bits` each, least significant bit first."""
    words = values.astype(_get_word_type(bits))
    if bits == 8 * words.itemsize:
        return words.tobytes()
    digits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(len(words), -1)
    return np.packbits(digits[:, :bits], bitorder="little").tobytes()


def _unpack_integers(packed: bytes, bits: int, count: int) -> np.ndarray:
    """Return the `count` integers of `bits` each in `packed`."""
    if len(packed) != -(-count * int(bits) // 8):
        raise ValueError(f"decode() expected {count:,} numbers of {bits} bits, and got {len(packed):,} bytes")
    word_type = _get_word_type(bits)
    if bits == 8 * word_type.itemsize:
        return np.frombuffer(packed, word_type)
    digits = np.zeros((count, 8 * word_type.itemsize), np.uint8)
    packed_digits = np.unpackbits(np.frombuffer(packed, np.uint8), count=count * int(bits), bitorder="little")
    digits[:, :bits] = packed_digits.reshape(count, bits)
    return np.packbits(digits, bitorder="little").view(word_type)
