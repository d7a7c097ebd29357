"""The kernels of a flood, for one sensor and for all sensors at once.

A sensor queues fragments in the order in which it first receives them. In each round it broadcasts a window of its
queue, packed into frames that can each be decoded alone.
"""

from typing import Any

import numpy as np

from wsnsim.jit import compile_kernel, get_pointer
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.radio.frames import MAX_PAYLOAD_BYTES


def pack_window(window: np.ndarray, fragment_bytes: np.ndarray, frame_indices: np.ndarray) -> tuple[int, int]:
    """Fill `frame_indices` for the fragments in `window`. Return the frames and payload bytes."""
    return _pack_fragments(window, len(window), fragment_bytes, frame_indices)


@compile_short_kernel
def _pack_fragments(window: Any, count: int, fragment_bytes: Any, frame_indices: Any) -> tuple[int, int]:
    """As `pack_window`, for arrays or pointers, and a `window` of `count` fragments."""
    frame_count = payload_bytes = free_bytes = 0
    for index in range(count):
        size = fragment_bytes[window[index]]
        if size > free_bytes:
            frame_count, free_bytes = frame_count + 1, MAX_PAYLOAD_BYTES
        free_bytes -= size
        payload_bytes += size
        frame_indices[index] = frame_count - 1
    return frame_count, payload_bytes


def enqueue_window(
    is_known: np.ndarray,
    queue: np.ndarray,
    length: int,
    window: np.ndarray,
    frame_indices: np.ndarray,
    delivery_mask: np.ndarray,
) -> int:
    """Append the new, delivered fragments of `window` to `queue`, and return its new `length`."""
    return _enqueue_fragments(is_known, queue, length, window, len(window), frame_indices, delivery_mask, 1)


@compile_short_kernel
def _enqueue_fragments(
    is_known: Any, queue: Any, length: int, window: Any, count: int, frame_indices: Any, mask: Any, stride: int
) -> int:
    """As `enqueue_window`, for arrays or pointers, `count` fragments, and frames that lie `stride` apart in `mask`."""
    for index in range(count):
        fragment = window[index]
        if not is_known[fragment] and mask[stride * frame_indices[index]]:
            is_known[fragment] = True
            queue[length] = fragment
            length += 1
    return length


def pack_windows(
    queues: np.ndarray, starts: np.ndarray, ends: np.ndarray, fragment_bytes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Pack the window of each sensor's queue from `starts` to `ends`.

    Return the frame counts, the payload bytes, the concatenated frame indices and their offsets.
    """
    offsets, (frame_counts, payload_bytes) = np.zeros(len(queues) + 1, np.int64), np.empty((2, len(queues)), np.int64)
    np.cumsum(ends - starts, out=offsets[1:])
    packing = frame_counts, payload_bytes, np.empty(offsets[-1], np.uint32), offsets
    _pack_queues(queues, starts, fragment_bytes, packing)
    return packing


@compile_short_kernel
def _pack_queues(queues: np.ndarray, starts: np.ndarray, fragment_bytes: np.ndarray, packing: Any) -> None:
    frame_counts, payload_bytes, frame_indices, offsets = packing
    for sensor in range(len(queues)):
        window, indices = get_pointer(queues, sensor, starts[sensor]), get_pointer(frame_indices, offsets[sensor])
        count = offsets[sensor + 1] - offsets[sensor]
        frame_counts[sensor], payload_bytes[sensor] = _pack_fragments(window, count, fragment_bytes, indices)


def enqueue_windows(
    link_offsets: np.ndarray,
    link_sources: np.ndarray,
    link_cells: np.ndarray,
    is_known: np.ndarray,
    queues: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    frame_indices: np.ndarray,
    offsets: np.ndarray,
    delivery_mask: np.ndarray,
) -> np.ndarray:
    """Deliver the output of `pack_windows`. Return the receiver's queue length after each link."""
    lengths, links = np.empty(len(link_sources), np.int64), (link_offsets, link_sources, link_cells)
    _enqueue_links(links, is_known.view(np.uint8), queues, starts, ends, frame_indices, offsets, delivery_mask, lengths)
    return lengths


@compile_short_kernel
def _enqueue_links(
    links: Any,
    is_known: np.ndarray,
    queues: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    frame_indices: np.ndarray,
    offsets: np.ndarray,
    delivery_mask: np.ndarray,
    lengths: np.ndarray,
) -> None:
    link_offsets, link_sources, link_cells = links
    for sensor in range(len(queues)):
        length = ends[sensor]
        for link in range(link_offsets[sensor], link_offsets[sensor + 1]):
            sender = link_sources[link]
            if length < is_known.shape[1] and starts[sender] < ends[sender]:
                length = _enqueue_fragments(
                    get_pointer(is_known, sensor),
                    get_pointer(queues, sensor),
                    length,
                    get_pointer(queues, sender, starts[sender]),
                    ends[sender] - starts[sender],
                    get_pointer(frame_indices, offsets[sender]),
                    get_pointer(delivery_mask, 0, link_cells[link]),
                    delivery_mask.shape[1],
                )
            lengths[link] = length


@compile_kernel
def reduce_maxima(reals: np.ndarray, elements: np.ndarray, width: int) -> np.ndarray:
    """Return [sensor, `width`] maxima of `reals`, whose columns belong to the vector's `elements`."""
    maxima = np.full((len(reals), width), -np.inf)
    for sensor in range(len(reals)):
        row, received = maxima[sensor], reals[sensor]
        for column in range(len(received)):
            if received[column] > row[elements[column]]:
                row[elements[column]] = received[column]
    return maxima
