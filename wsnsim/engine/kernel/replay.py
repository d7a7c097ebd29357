"""Averaging on stored delivery masks, for very many frames on a small network. The SIMD lanes are frames."""

from typing import Any

import numpy as np

from wsnsim import jit
from wsnsim.consensus.rule import Rule
from wsnsim.jit.vectors import allocate_aligned, load_bits, load_vector, make_zero_vector, store_vector
from wsnsim.network.graph import Network

u64 = np.uint64

# Compile-time constants, which `replay_frames` binds.
SEND: Any = None
HEAR: Any = None
UPDATE: Any = None
HAS_LINK_STATE = False

_LANES = 16


def replay_frames(
    rule: Rule,
    network: Network,
    link_weights: np.ndarray,
    link_cells: np.ndarray,
    bits: np.ndarray,
    window_rounds: int,
    inputs: np.ndarray,
) -> np.ndarray:
    """Return the sums of the values in the last `window_rounds`, from `inputs`. Both are by [sensor, frame, column].

    `bits[round, frame]` is a delivery mask by cell, packed in little-endian order. The links of `network` have
    `link_weights` and `link_cells`. `rule` must compile for vectors, and start its accumulator at 0.
    """
    sensor_count, frame_count, column_count = inputs.shape
    kernel = jit.specialize_kernel(
        _replay_blocks,
        (_run_round,),
        SEND=rule.send,
        HEAR=rule.hear,
        UPDATE=rule.update,
        HAS_LINK_STATE=rule.remembers_links,
    )
    padded = np.pad(inputs, ((0, 0), (0, -frame_count % _LANES), (0, 0)))
    blocks = padded.reshape(sensor_count, -1, _LANES, column_count).transpose(1, 3, 0, 2).copy()
    outgoing_weights = np.bincount(network.source, link_weights, sensor_count).astype(float)
    links = network.link_offsets.astype(u64), network.source.astype(u64), link_weights, outgoing_weights
    cells, thread_count = link_cells.astype(u64), min(jit.get_thread_count(), len(blocks))

    def allocate_lanes(*shape: int) -> np.ndarray:
        return allocate_aligned(int(np.prod(shape)) * _LANES, np.dtype(float)).reshape(*shape, _LANES)

    def run_thread(thread: int) -> None:
        state = allocate_lanes(column_count, 3, sensor_count), allocate_lanes(column_count, len(cells))
        mask = np.empty((bits.shape[2], _LANES), np.int32), allocate_lanes(len(cells))
        block_range = tuple(len(blocks) * index // thread_count for index in (thread, thread + 1))
        kernel(links, cells, bits, len(bits) - window_rounds, blocks, block_range, state, mask)

    jit.run_in_parallel(run_thread, thread_count)
    return blocks.transpose(2, 0, 3, 1).reshape(padded.shape)[:, :frame_count]


def _replay_blocks(
    links: Any,
    cells: np.ndarray,
    bits: np.ndarray,
    window_start: int,
    blocks: np.ndarray,
    block_range: tuple[int, int],
    state: Any,
    mask: Any,
) -> None:
    """Replace the inputs in `blocks[block, column, sensor, lane]` with their sums from round `window_start` on."""
    (sensor_states, link_states), (mask_bytes, received) = state, mask
    zero, lanes = make_zero_vector(_LANES, 0), u64(_LANES)
    for block in range(block_range[0], block_range[1]):
        sensor_states.fill(0)
        link_states.fill(0)
        for step in range(len(bits)):
            for index in range(bits.shape[2]):
                for lane in range(_LANES):
                    mask_bytes[index, lane] = bits[step, u64(min(block * _LANES + lane, bits.shape[1] - 1)), index]
            for link in range(len(cells)):
                row, bit = cells[link] >> u64(3), np.int32(cells[link] & u64(7))
                store_vector(load_bits(zero, mask_bytes, row * lanes, bit), received, u64(link) * lanes)
            for column in range(len(link_states)):
                arrays = blocks[block, column], sensor_states[column], link_states[column]
                _run_round(links, received, arrays, step >= window_start)
        for column in range(len(link_states)):
            for sensor in range(blocks.shape[2]):
                for lane in range(_LANES):
                    blocks[block, column, sensor, lane] = sensor_states[column, 2, sensor, lane]


def _run_round(links: Any, received: np.ndarray, arrays: Any, is_in_window: bool) -> None:
    """Update one column's `arrays` for a round that has `received[link, lane]`, and its sums if it `is_in_window`."""
    link_offsets, sources, weights, outgoing_weights = links
    values, sensor_state, link_states = arrays
    memories, messages, sums = sensor_state[0], sensor_state[1], sensor_state[2]
    zero, lanes = make_zero_vector(_LANES, 0), u64(_LANES)
    for sensor in range(u64(len(values))):
        own = sensor * lanes
        store_vector(SEND(load_vector(zero, values, own), load_vector(zero, memories, own)), messages, own)
    for sensor in range(u64(len(values))):
        own, total = sensor * lanes, zero
        value = load_vector(zero, values, own)
        for link in range(link_offsets[sensor], link_offsets[sensor + u64(1)]):
            message, mask = (
                load_vector(zero, messages, sources[link] * lanes),
                load_vector(zero, received, link * lanes),
            )
            link_state = load_vector(zero, link_states, link * lanes)
            total, link_state = HEAR(total, value, message, weights[link], mask, link_state)
            if HAS_LINK_STATE:
                store_vector(link_state, link_states, link * lanes)
        value, memory = UPDATE(value, load_vector(zero, memories, own), total, outgoing_weights[sensor], 1.0)
        store_vector(value, values, own)
        store_vector(memory, memories, own)
        if is_in_window:
            store_vector(load_vector(zero, sums, own) + value, sums, own)
