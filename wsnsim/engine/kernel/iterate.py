"""The kernel of `iterate`: in every round, each sensor mixes the states that it received, and runs the user's step.

A step needs all elements of a sensor at once, so states are stored as [parity, position, element], and the SIMD lanes
are elements. They are mixed in chunks, which under loss are the frames. Tiles are traversed as in `rounds`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wsnsim.consensus.updates.plain import add_difference
from wsnsim.engine.kernel.rounds import wait_for_halo
from wsnsim.jit import compare_and_increment, specialize_kernel
from wsnsim.jit.records import prefetch_record, unpack_record
from wsnsim.jit.user_functions import compile_user_function
from wsnsim.jit.vectors import (
    allocate_on_stack,
    load_column,
    load_vector,
    make_zero_vector,
    select_without_branch,
    store_vector,
    widen_range,
)

f64, u64 = np.float64, np.uint64

# Compile-time constants, which `build_iterate_kernel` binds for each step, width and radio.
STEP: Any = None
HEAR: Any = None
WAIT_FOR_HALO: Any = None
IS_LOSSY = IS_NOISY = HAS_RELAYS = False
WIDTH = STACK_WIDTH = CHUNK_WIDTH = LAST_CHUNK = LAST_WIDTH = GROUP_SIZE = ODD_CHUNK_OFFSET = 0

ABSENT_ROW, RELAY_ROW = -2, -1
"""In place of a row of args: a position that does not take part, and one that only mixes."""
_LOSSLESS_CHUNK_WIDTH, _MAX_STACK_WIDTH = 16, 2048
_GROUP_ELEMENTS = 1024
"""The elements of a group of positions, which is sampled while its new states are in the first-level cache."""
_BIT_SELECTORS = 1 << np.arange(8, dtype=np.uint8)


def build_iterate_kernel(
    step: Callable[..., Any], width: int, elements_per_frame: int, is_lossy: bool, is_noisy: bool, has_relays: bool
) -> Callable[..., bool]:
    """Return `_run_rounds`, compiled for `step`, `width` elements and a radio that `is_lossy` or `is_noisy`.

    `RELAY_ROW` may occur only in a network that `has_relays`.
    """
    chunk_width = min(elements_per_frame if is_lossy else _LOSSLESS_CHUNK_WIDTH, width)
    last_chunk = (width - 1) // chunk_width
    return specialize_kernel(
        _run_rounds,
        (_sweep_positions, _mix_chunk, _sample_group, _measure_chunk),
        STEP=compile_user_function(step),
        HEAR=add_difference,
        WAIT_FOR_HALO=wait_for_halo,
        IS_LOSSY=is_lossy,
        IS_NOISY=is_noisy,
        HAS_RELAYS=has_relays,
        WIDTH=width,
        STACK_WIDTH=width if width <= _MAX_STACK_WIDTH else 0,
        CHUNK_WIDTH=chunk_width,
        ODD_CHUNK_OFFSET=chunk_width if last_chunk > 1 else 0,
        LAST_CHUNK=last_chunk,
        LAST_WIDTH=width - last_chunk * chunk_width,
        GROUP_SIZE=max(_GROUP_ELEMENTS // width, 4),
    )


def _run_rounds(
    links: Any,
    state: Any,
    radio: Any,
    sampler: Any,
    scratch: Any,
    parameters: tuple[int, ...],
    tile_bounds: np.ndarray,
    tile_order: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """Run `round_count` rounds. Return False after a long wait for another thread; the call must then be repeated.

    `cursor` holds the round and the position in progress, for the error message of a step that raises.
    """
    values, rows, records = state
    masks, noises = radio
    cursor = scratch[0]
    round_count, completed_rounds, is_packed, depth, halo_tiles = parameters
    wavefront_count = depth + len(tile_order) - 1
    for wavefront in range(-(-round_count // depth) * wavefront_count):
        traversal, front = divmod(wavefront, wavefront_count)
        for lag in range(max(front + 1 - len(tile_order), 0), min(front + 1, depth, round_count - traversal * depth)):
            step, tile = traversal * depth + lag, tile_order[front - lag]
            if len(progress):
                if not WAIT_FOR_HALO(progress, tile, halo_tiles, step):
                    return False
                if not compare_and_increment(progress, tile, 2 * step):
                    continue
            cursor[0], start, end = step, 4 * tile_bounds[tile], 4 * tile_bounds[tile + 1]
            round_index = completed_rounds + step + 1
            old, new = values[(round_index - 1) % 2], values[round_index % 2]
            mask_row, bit = (step // 8, step % 8) if is_packed else (step, 0)
            channel = masks[mask_row if IS_LOSSY else 0], _BIT_SELECTORS[bit], noises[step if IS_NOISY else 0]
            for first in range(start, end, GROUP_SIZE):
                positions = u64(first), u64(min(first + GROUP_SIZE, end))
                _sweep_positions(links, positions, old, new, rows, (records, round_index), channel, scratch)
                if sampler[0][step] >= 0:
                    _sample_group(sampler, step, tile, positions, new, rows, first == start)
            if len(progress):
                compare_and_increment(progress, tile, 2 * step + 1)
    return True


def _sweep_positions(
    links: Any,
    positions: Any,
    old: np.ndarray,
    new: np.ndarray,
    rows: np.ndarray,
    arguments: Any,
    channel: Any,
    scratch: Any,
) -> None:
    """Write the next states of the half-open range `positions` to `new`, from the states `old`."""
    (cursor, buffers), (records, round_index) = scratch, arguments
    # LLVM knows that arrays on the stack overlap no other, and keeps short ones in registers.
    state = allocate_on_stack(STACK_WIDTH) if STACK_WIDTH else buffers[0]
    mixed = allocate_on_stack(STACK_WIDTH) if STACK_WIDTH else buffers[1]
    for position in range(positions[0], positions[1]):
        row = rows[position]
        if row == ABSENT_ROW:
            continue
        for chunk in range(LAST_CHUNK):
            prefetch_record(records, row, chunk)
            if chunk % 2:
                zero = make_zero_vector(CHUNK_WIDTH, ODD_CHUNK_OFFSET)
                _mix_chunk(zero, u64(chunk), links, position, old, channel, state, mixed)
            else:
                _mix_chunk(make_zero_vector(CHUNK_WIDTH, 0), u64(chunk), links, position, old, channel, state, mixed)
        _mix_chunk(make_zero_vector(LAST_WIDTH, 0), u64(LAST_CHUNK), links, position, old, channel, state, mixed)
        if HAS_RELAYS and row == RELAY_ROW:
            for element in range(WIDTH):
                new[position, element] = mixed[element]
        else:
            cursor[1] = position
            STEP(state, mixed, *unpack_record(records, row, round_index))
            for element in range(WIDTH):
                new[position, element] = state[element]


def _mix_chunk(
    zero: Any, chunk: Any, links: Any, position: Any, old: np.ndarray, channel: Any, state: Any, mixed: Any
) -> None:
    """Fill `chunk`, which is as long as the vector `zero`, of the `state` and the `mixed` state of `position`."""
    block_start, source_offsets, weights = links
    mask, selector, noise = channel
    first, block, own_offset = chunk * u64(CHUNK_WIDTH), position >> u64(2), position * u64(WIDTH)
    own, decrement = load_vector(zero, old, own_offset + first), zero
    cell, end = block_start[block] + (position & u64(3)), block_start[block + u64(1)]
    while cell < end:
        # A lost frame is replaced by the sensor's own, so not even an infinity in it arrives.
        is_received = (mask[chunk, cell] & selector) != 0 if IS_LOSSY else True
        x = load_vector(zero, old, select_without_branch(is_received, u64(source_offsets[cell]), own_offset) + first)
        if IS_NOISY:
            x = x + load_column(zero, noise, first, cell)
        # With `x` as the subtrahend, its load and the subtraction are one x86 instruction.
        decrement = HEAR(decrement, x, own, weights[cell], f64(is_received) if IS_NOISY else 1.0, 0.0)[0]
        cell += u64(4)
    store_vector(own, state, first)
    store_vector(own - decrement, mixed, first)


def _sample_group(
    sampler: Any, step: int, tile: int, positions: Any, values: np.ndarray, rows: np.ndarray, is_first: bool
) -> None:
    """Record the range of each element of `values` in `extremes`, and the values in `states` if `step` has a row.

    The range of `tile` is reset if `positions` `is_first` in it.
    """
    sample_rows, state_rows, extremes, states, sensor_indices = sampler
    bounds = extremes[sample_rows[step], tile]
    for element in range(WIDTH if is_first else 0):
        bounds[0, element], bounds[1, element] = np.inf, -np.inf
    for chunk in range(LAST_CHUNK):
        _measure_chunk(make_zero_vector(CHUNK_WIDTH, 0), u64(chunk * CHUNK_WIDTH), positions, values, rows, bounds)
    _measure_chunk(make_zero_vector(LAST_WIDTH, 0), u64(LAST_CHUNK * CHUNK_WIDTH), positions, values, rows, bounds)
    if state_rows[step] >= 0:
        table = states[state_rows[step]]
        for position in range(positions[0], positions[1]):
            if rows[position] >= 0:
                for element in range(WIDTH):
                    table[u64(sensor_indices[position]), element] = values[position, element]


def _measure_chunk(zero: Any, first: Any, positions: Any, values: Any, rows: np.ndarray, bounds: np.ndarray) -> None:
    """Widen `bounds` to the lowest and highest `values` of the members, for the elements from `first` on."""
    low, high, not_finite = load_vector(zero, bounds, first), load_vector(zero, bounds, u64(WIDTH) + first), zero
    for position in range(positions[0], positions[1]):
        if rows[position] >= 0:
            x = load_vector(zero, values, position * u64(WIDTH) + first)
            low, high = widen_range(low, high, x)
            not_finite = not_finite + 0.0 * x  # NaN from the first infinity or NaN on.
    store_vector(low + not_finite, bounds, first)
    store_vector(high, bounds, u64(WIDTH) + first)
