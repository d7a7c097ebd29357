"""One sensor's clustering of the objects, and its wire format."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wsnsim.data.objects.source import MISSING_LABEL

MAX_LEVEL = 255
"""A confidence is quantized to a multiple of `1 / MAX_LEVEL`, so one byte encodes it exactly."""
_HAS_LEVELS, _HAS_WEIGHT, _BIT_COUNT_MASK = 0x80, 0x40, 0x3F
_WEIGHT = struct.Struct("<d")


def canonicalize_labels(labels: np.ndarray) -> np.ndarray:
    """Return `labels` renumbered from 0 by first occurrence, with negative ones as MISSING_LABEL."""
    is_seen = labels >= 0
    _, first, inverse = np.unique(labels[is_seen], return_index=True, return_inverse=True)
    canonical = np.full(len(labels), MISSING_LABEL, np.int32)
    canonical[is_seen] = first.argsort().argsort()[inverse]
    return canonical


@dataclass(frozen=True, eq=False)
class Labeling:
    """A label and an optional confidence for each object."""

    labels: np.ndarray
    """As returned by `canonicalize_labels`."""
    levels: np.ndarray | None = None
    """The quantized confidence in each object's label, as uint8."""
    weight: float = 1.0
    """The confidence in the clustering as a whole."""

    @property
    def strength(self) -> np.ndarray:
        """Per-object factors: the indicator of the pair (i, j) is `strength[i] * strength[j]`."""
        confidence = 1.0 if self.levels is None else self.levels / MAX_LEVEL
        return (self.labels != MISSING_LABEL) * confidence * np.sqrt(self.weight)

    @cached_property
    def packed(self) -> bytes:
        """The wire format: a header byte, bit-packed labels, optional levels, optional weight."""
        bit_count = max((int(self.labels.max()) + 1).bit_length(), 1)
        flags = _HAS_LEVELS * (self.levels is not None) | _HAS_WEIGHT * (self.weight != 1)
        bits = ((self.labels[:, None] + 1) >> np.arange(bit_count) & 1).astype(bool)
        levels = b"" if self.levels is None else self.levels[self.labels != MISSING_LABEL].tobytes()
        weight = b"" if self.weight == 1 else _WEIGHT.pack(self.weight)
        return bytes([bit_count | flags]) + np.packbits(bits).tobytes() + levels + weight

    @classmethod
    def from_bytes(cls, packed: bytes, object_count: int) -> Self:
        """Return the labeling of `object_count` objects that `packed` encodes."""
        header, body = packed[0], np.frombuffer(packed, np.uint8, offset=1)
        bit_count, levels = header & _BIT_COUNT_MASK, None
        bits = np.unpackbits(body, count=object_count * bit_count).reshape(-1, bit_count)
        labels = (bits @ (1 << np.arange(bit_count)) - 1).astype(np.int32)
        if header & _HAS_LEVELS:
            levels, is_seen = np.zeros(object_count, np.uint8), labels != MISSING_LABEL
            levels[is_seen] = body[-(-bits.size // 8) :][: is_seen.sum()]
        weight = _WEIGHT.unpack(packed[-_WEIGHT.size :])[0] if header & _HAS_WEIGHT else 1.0
        return cls(labels, levels, weight)
