"""A binary min-heap of integer pairs for kernels. Entry 0 of the array holds the size, and entry 1 the minimum."""

import numpy as np

from wsnsim.jit import compile_helper
from wsnsim.jit.binding import compile_short_kernel

_ENTRY = np.dtype([("priority", "i8"), ("value", "i8")])


def create_heap(capacity: int) -> np.ndarray:
    """Return an empty heap for up to `capacity` pairs."""
    return np.zeros(capacity + 1, _ENTRY)


@compile_short_kernel
def has_entry(heap: np.ndarray, max_priority: int) -> bool:
    """Return whether `heap` has a pair whose priority is at most `max_priority`."""
    return heap[0].value > 0 and heap[1].priority <= max_priority


@compile_short_kernel
def push_entry(heap: np.ndarray, priority: int, value: int) -> None:
    """Add the pair of `priority` and `value` to `heap`."""
    heap[0].value += 1
    _sift_up(heap, heap[0].value, priority, value)


@compile_short_kernel
def pop_entry(heap: np.ndarray) -> int:
    """Remove the pair with the lowest priority, and of those the lowest value, from `heap`, and return its value."""
    value, size, index = heap[1].value, heap[0].value - 1, 1
    heap[0].value = size
    while 2 * index <= size:
        child = 2 * index
        left, right = heap[child], heap[min(child + 1, size)]
        child += (right.priority < left.priority) | ((right.priority == left.priority) & (right.value < left.value))
        heap[index], index = heap[child], child
    _sift_up(heap, index, heap[size + 1].priority, heap[size + 1].value)
    return value


@compile_helper
def _sift_up(heap: np.ndarray, index: int, priority: int, value: int) -> None:
    while index > 1:
        parent = heap[index >> 1]
        if parent.priority < priority or (parent.priority == priority and parent.value <= value):
            break
        heap[index], index = parent, index >> 1
    heap[index].priority, heap[index].value = priority, value
