"""TDMA slots: two sensors share none if one receives from the other, or a third receives from both."""

import numpy as np

from wsnsim.jit import compile_setup_kernel
from wsnsim.network.graph import Network

f64, u32, u64 = np.float64, np.uint32, np.uint64


def assign_slots(network: Network) -> np.ndarray:
    """Return a slot for each sensor of `network`, by greedy two-hop coloring in order of id."""
    word_count = 1 + min(int(network.degree.max()), 8 * network.link_count // network.sensor_count) // 16
    if network.is_symmetric:
        return _color_two_hops(network.link_offsets, network.source, word_count)
    by_sender = network.to_matrix().tocsc()
    return _color_two_hops(by_sender.indptr, by_sender.indices, word_count)


@compile_setup_kernel
def _color_two_hops(offsets: np.ndarray, receivers: np.ndarray, word_count: int) -> np.ndarray:
    # Each sensor stores its own slot and those that it receives in: the low ones in a bit set, and the maximum of the
    # others. Around a hub the bit set overflows, and a sensor takes the slot after the maximum.
    sensor_count = len(offsets) - 1
    slots = np.empty(sensor_count, np.int32)
    occupied = np.zeros((word_count, sensor_count), u64)
    max_slots = np.full(sensor_count, 64 * word_count - 1, np.int32)
    for sensor in range(sensor_count):
        start, end, word, bits = u64(offsets[sensor]), u64(offsets[sensor + 1]), -1, ~u64(0)
        while not ~bits and word + 1 < word_count:
            word += 1
            bits = occupied[word, sensor]
            for link in range(start, end):
                bits |= occupied[u64(word), u32(receivers[link])]
        if ~bits:
            lowest_free = ~bits & (bits + u64(1))
            slots[sensor] = 64 * word + (f64(lowest_free).view(np.int64) >> 52) - 1023  # Its exponent.
            occupied[word, sensor] |= lowest_free
            for link in range(start, end):
                occupied[u64(word), u32(receivers[link])] |= lowest_free
        else:
            slot = max_slots[sensor]
            for link in range(start, end):
                slot = max(slot, max_slots[receivers[link]])
            slots[sensor] = max_slots[sensor] = slot + 1
            for link in range(start, end):
                max_slots[receivers[link]] = slot + 1
    return slots
