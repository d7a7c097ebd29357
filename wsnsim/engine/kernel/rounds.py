"""The round kernel: one update rule, applied to every sensor and element for many rounds.

Arrays are [column, position] or [column, cell]: see `ConsensusState` and `SensorOrdering`. Frames are independent, so
each runs through all rounds while it is in cache. A network too large for that is split into tiles and traversed in
wavefronts: wavefront w runs the first round on tile w, the second on tile w - 1, and so on. A tile has links only to
adjacent tiles, which by then have completed the previous round.

This module is compiled once for all rules and radios. It calls the rule's kernels in `sweep` by address.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from wsnsim.consensus.rule import MAXIMUM, Rule
from wsnsim.engine.kernel import sweep
from wsnsim.jit import compare_and_increment, get_pointer, load_acquire, specialize_kernel

f64, i64, u8, u64 = np.float64, np.int64, np.uint8, np.uint64

# Compile-time constants, which `specialize_traversal` binds.
IS_FORGED = PINS_VALUES = False

_send_messages, _sweep_tile = sweep.SEND_INTERFACE.call, sweep.SWEEP_INTERFACE.call
_INFINITY_BITS = 0x7FF0000000000000
_MAX_SPINS = 1_000_000

_INTEGERS, _CELLS = types.int64[::1], types.uint64[::1]
_VECTOR, _MATRIX, _TENSOR = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]
SIGNATURE = (
    *[types.int64] * 3,
    types.Tuple((_CELLS, _CELLS, types.uint32[::1], _VECTOR, _VECTOR, _VECTOR)),
    types.UniTuple(_MATRIX, 5),
    types.Tuple((types.uint8[:, :, ::1], _TENSOR, types.uint8[::1], types.Tuple((_INTEGERS, _MATRIX)))),
    types.Tuple((_INTEGERS, _INTEGERS, _TENSOR, types.boolean[::1], types.int32[::1], _VECTOR, _VECTOR)),
    types.float64[:, :, :, ::1],
    _VECTOR,
    types.UniTuple(types.int64, 6),
    types.UniTuple(types.int64, 2),
    *[_INTEGERS] * 3,
)
"""The argument types of `_run_rounds`, for compiling it before its first call."""


def build_round_kernel(rule: Rule, is_lossy: bool, is_noisy: bool, is_forged: bool = False) -> Callable[..., bool]:
    """Return `_run_rounds`, bound to `rule` and a radio that `is_lossy`, `is_noisy` or `is_forged`."""
    traversal = specialize_traversal(is_forged, is_forged and rule is not MAXIMUM)
    return partial(traversal, *sweep.compile_rule(rule, is_lossy, is_noisy), int(rule.has_denominators))


def specialize_traversal(is_forged: bool, pins_values: bool) -> Any:
    """Return `_run_rounds`. If it `is_forged`, Byzantine sensors forge messages, and with `pins_values` values too."""
    return specialize_kernel(
        _run_rounds,
        (
            wait_for_halo,
            _unpack_mask,
            _locate_messages,
            _forge_messages,
            _get_column,
            _record_estimates,
            _get_estimate,
            _to_sort_key,
        ),
        IS_FORGED=is_forged,
        PINS_VALUES=pins_values,
    )


def _run_rounds(
    send_address: int,
    sweep_address: int,
    denominator_count: int,
    links: Any,
    state: Any,
    radio: Any,
    sampler: Any,
    extremes: np.ndarray,
    gains: np.ndarray,
    parameters: tuple[int, ...],
    frame_range: tuple[int, int],
    tile_bounds: np.ndarray,
    tile_order: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """Run one step for each of `gains` on `frame_range`, or only fill `messages` if there is none.

    Each traversal of `tile_order` advances the tiles by `depth` steps. Threads that share a frame claim tiles through
    `progress`. Return False after a long wait for another thread; the call must then be repeated. From step
    `window_start`, the values are also added to `window_sums`. A frame starts with `denominator_count` denominators.
    """
    values, memories, messages, _, window_sums = state
    masks, noises, unpacked, forgery = radio  # `masks` is bit-packed unless `unpacked` is empty.
    columns_per_frame, parity, window_start, observed_frames, depth, halo_tiles = parameters
    column_count, position_count = values.shape
    step_count, tile_count, is_shared = len(gains), len(tile_order), len(progress) > 0
    block_start, padding_start, sources, weights, outgoing, scratch = links
    link_pointers = (
        get_pointer(block_start),
        get_pointer(padding_start),
        get_pointer(sources),
        get_pointer(weights),
        get_pointer(outgoing),
        get_pointer(scratch),
    )
    for frame in range(frame_range[0], frame_range[1]):
        start, end = frame * columns_per_frame, min((frame + 1) * columns_per_frame, column_count)
        rule = send_address, denominator_count
        if not step_count:
            for column in range(start, end):
                offset, stride = _locate_messages(position_count, column, start, end)
                inputs = get_pointer(values, column), get_pointer(memories, column)
                _send_messages(
                    send_address, inputs[0], inputs[1], get_pointer(messages, parity, offset), stride, position_count
                )
            if IS_FORGED:
                _forge_messages(rule, state, parity, forgery, start, end, 0, position_count)
        wavefront_count = depth + tile_count - 1
        for wavefront in range(-(-step_count // depth) * wavefront_count):
            traversal, front = divmod(wavefront, wavefront_count)
            lag_end = min(min(front + 1, depth), step_count - traversal * depth)
            for lag in range(max(front + 1 - tile_count, 0), lag_end):
                step, tile = traversal * depth + lag, tile_order[front - lag]
                if is_shared:
                    if not wait_for_halo(progress, tile, halo_tiles, step):
                        return False
                    if not compare_and_increment(progress, tile, 2 * step):
                        continue
                blocks = tile_bounds[tile], tile_bounds[tile + 1]
                positions = u64(4 * blocks[0]), u64(4 * blocks[1])
                if len(masks) and len(unpacked):
                    mask, cells = get_pointer(unpacked), (block_start[blocks[0]], block_start[blocks[1]])
                    _unpack_mask(get_pointer(masks, step // 8, frame), step % 8, mask, cells)
                else:
                    mask = get_pointer(masks, step, frame)
                step_parity = (parity + step) % 2
                for column in range(start, end, 2):
                    left = _get_column(state, step_parity, noises, step, column)
                    right = _get_column(state, step_parity, noises, step, column + 1)
                    _sweep_tile(sweep_address, link_pointers, blocks, mask, left, right, column + 1 < end, gains[step])
                if IS_FORGED:
                    _forge_messages(rule, state, 1 - step_parity, forgery, start, end, 4 * blocks[0], 4 * blocks[1])
                for column in range(start, end if step >= window_start else start):
                    total, value = get_pointer(window_sums, column), get_pointer(values, column)
                    for position in range(positions[0], positions[1]):
                        total[position] += value[position]
                if sampler[0][step] >= 0 and frame < observed_frames:
                    result = window_sums if step >= window_start else values
                    for column in range(start + denominator_count, end):
                        columns = get_pointer(result, column), get_pointer(result, start), denominator_count > 0
                        slot, element = column - start - denominator_count, column - (frame + 1) * denominator_count
                        recorded = get_pointer(extremes, tile, sampler[0][step], slot)
                        _record_estimates(sampler, step, columns, positions, element, recorded, frame == frame_range[0])
                if is_shared:
                    compare_and_increment(progress, tile, 2 * step + 1)
    return True


def wait_for_halo(progress: np.ndarray, tile: int, halo_tiles: int, step: int) -> bool:
    """Spin until the tiles within `halo_tiles` of `tile` reach `step`. Return False on timeout.

    A tile's `progress` is twice its completed steps, plus 1 while a thread has claimed it.
    """
    spin_count = 0
    for other in range(max(tile - halo_tiles, 0), min(tile + halo_tiles + 1, len(progress))):
        while load_acquire(progress, other) < 2 * step:
            spin_count += 1
            if spin_count > _MAX_SPINS:
                return False
    return True


def _unpack_mask(packed: Any, bit: int, mask: Any, cells: Any) -> None:
    selector = u8(1 << bit)
    for cell in range(cells[0], cells[1]):
        mask[cell] = u8(packed[cell] & selector) != 0


def _locate_messages(position_count: int, column: int, start: int, end: int) -> tuple[int, int]:
    """Return the offset and the stride of the messages of `column`, in the frame from `start` to `end`."""
    pair_index = (column - start) % 2
    return (column - pair_index) * position_count + pair_index, 2 if pair_index or column + 1 < end else 1


def _forge_messages(
    rule: Any, state: Any, parity: int, forgery: Any, start: int, end: int, first: int, last: int
) -> None:
    """Apply `forgery` to the columns from `start` to `end`, at the positions from `first` to before `last`."""
    send_address, denominator_count = rule
    values, memories, messages, _, _ = state
    positions, forged = forgery
    for column in range(start + denominator_count, end):
        offset, stride = _locate_messages(values.shape[1], column, start, end)
        for index in range(np.searchsorted(positions, first), np.searchsorted(positions, last)):
            position = positions[index]
            message = get_pointer(messages, parity, offset + stride * position)
            message[0] = forged[column, index] * (values[start, position] if denominator_count else 1.0)
            if PINS_VALUES:
                values[column, position] = message[0]
            if denominator_count:
                _send_messages(send_address, message, get_pointer(memories, column, position), message, 1, 1)


def _get_column(state: Any, parity: int, noises: np.ndarray, step: int, column: int) -> Any:
    """Return pointers to the values, memories, outgoing and incoming messages, link states and noise of `column`.

    A step reads `messages[parity]` and writes the other half. Two columns that share a sweep are interleaved there.
    """
    values, memories, messages, link_states, _ = state
    start = column * values.shape[1]
    return (
        get_pointer(values, column),
        get_pointer(memories, column),
        get_pointer(messages, 1 - parity, start),
        get_pointer(messages, parity, start),
        get_pointer(link_states, column),
        get_pointer(noises, step, column),
    )


def _record_estimates(
    sampler: Any, step: int, columns: Any, positions: Any, element: int, recorded: Any, is_first: bool
) -> None:
    """Record the range of the estimates of `element` in `recorded`, and them in `states` if `step` has a row there.

    `recorded` keeps the widest range over the frames. `is_first` resets it.
    """
    _, state_rows, states, is_observed, sensor_indices, origin, scales = sampler
    scale, min_key, max_key = scales[element], _INFINITY_BITS, -_INFINITY_BITS - 1
    for position in range(positions[0], positions[1]):
        key = _to_sort_key(f64(_get_estimate(columns, position)).view(i64))
        min_key = min(min_key, key if is_observed[position] else _INFINITY_BITS)
        max_key = max(max_key, key if is_observed[position] else -_INFINITY_BITS - 1)
    low, high = i64(_to_sort_key(min_key)).view(f64) * scale, i64(_to_sort_key(max_key)).view(f64) * scale
    width = recorded[1] - recorded[0]
    if is_first or (width == width and not high - low <= width):
        recorded[0], recorded[1] = low, high
    if state_rows[step] >= 0:
        row, offset = state_rows[step], origin[element]
        for position in range(positions[0], positions[1]):
            if is_observed[position]:
                estimate = _get_estimate(columns, position) * scale + offset
                get_pointer(states, row, sensor_indices[position])[element] = estimate


def _get_estimate(columns: Any, position: Any) -> float:
    values, denominators, has_denominators = columns
    return values[position] / denominators[position] if has_denominators else values[position]


def _to_sort_key(bits: Any) -> Any:
    """Return an integer that sorts like the float with these `bits`. The map is its own inverse.

    LLVM vectorizes the minimum of integers but not of floats. A NaN sorts beyond the infinities.
    """
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
