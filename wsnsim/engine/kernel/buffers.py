"""Reuse of array memory between collective calls, which avoids a page fault for each page of each new array."""

import math
import weakref
from collections import defaultdict

import numpy as np

_POOLED_SIZES = range(2**14, 2**19)
"""In elements. The allocator reuses smaller blocks itself, and NumPy requests huge pages for larger ones."""


class BufferPool:
    """Allocates float64 arrays, and takes their memory back once no view of it remains."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        """The unused buffers by capacity, which is a power of two."""

    def allocate_array(self, shape: tuple[int, ...], is_zeroed: bool = False) -> np.ndarray:
        """Return an array of `shape`, which is uninitialized unless `is_zeroed`."""
        if (size := math.prod(shape)) not in _POOLED_SIZES:
            return np.zeros(shape) if is_zeroed else np.empty(shape)
        free = self._free[capacity := 1 << size.bit_length()]
        buffer = free.pop() if free else np.empty(capacity)
        # The base of `array` is a memoryview, so all views of `array` keep `array` itself alive.
        array = np.frombuffer(buffer.data, count=size)
        weakref.finalize(array, free.append, buffer)
        if is_zeroed:
            array.fill(0)
        return array.reshape(shape)


_POOLS: weakref.WeakKeyDictionary[object, BufferPool] = weakref.WeakKeyDictionary()


def get_pool(owner: object) -> BufferPool:
    """Return the pool that lives as long as `owner`, which is the link layer of a run."""
    return _POOLS.get(owner) or _POOLS.setdefault(owner, BufferPool())
