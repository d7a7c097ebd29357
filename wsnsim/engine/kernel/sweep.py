"""The part of the round kernel that is compiled for each update rule and radio: one step on the blocks of a tile.

`rounds` calls it by address. It takes pointers, which are cheaper than arrays to pass and to compile.
"""

from typing import Any

import numpy as np
from numba import types

from wsnsim.consensus.rule import Rule
from wsnsim.jit import KernelInterface, load_bytes, load_pairs, load_scalar, specialize_kernel

u64 = np.uint64

# Compile-time constants, which `specialize_rule` binds for each rule and radio.
SEND: Any = None
BEGIN: Any = None
HEAR: Any = None
UPDATE: Any = None
IS_LOSSY = IS_NOISY = HAS_LINK_STATE = IS_WEIGHTED = False
ACCUMULATOR_FIELDS = 0
TRUE: Any = None
FALSE: Any = None

_ALL_DELIVERED = (1.0,) * 4

_FLOATS, _CELLS = types.CPointer(types.float64), types.CPointer(types.uint64)
_LINKS = types.Tuple((_CELLS, _CELLS, types.CPointer(types.uint32), _FLOATS, _FLOATS, _FLOATS))
_COLUMN = types.UniTuple(_FLOATS, 6)
SEND_INTERFACE = KernelInterface(_FLOATS, _FLOATS, _FLOATS, types.int64, types.int64)
SWEEP_INTERFACE = KernelInterface(
    _LINKS, types.UniTuple(types.int64, 2), types.CPointer(types.uint8), _COLUMN, _COLUMN, types.boolean, types.float64
)


def compile_rule(rule: Rule, is_lossy: bool, is_noisy: bool) -> tuple[int, int]:
    """Return the addresses of the kernels of `specialize_rule` for `rule`, `is_lossy` and `is_noisy`."""
    send_kernel, sweep_kernel = specialize_rule(rule, is_lossy, is_noisy)
    return SEND_INTERFACE.get_address(send_kernel), SWEEP_INTERFACE.get_address(sweep_kernel)


def specialize_rule(rule: Rule, is_lossy: bool, is_noisy: bool) -> tuple[Any, Any]:
    """Return `_send_messages` and `_sweep_tile` for `rule` and a radio that `is_lossy` or `is_noisy`."""
    # Numba compiles a helper again for each literal `True` or `False`, which takes half as long again. NumPy's are not
    # literals, but with them LLVM fails to vectorize paired columns under noise, or if the accumulator is a tuple.
    field_count = _count_accumulator_fields(rule)
    boolean = bool if field_count or is_noisy else np.bool_
    send_kernel = specialize_kernel(_send_messages, (), is_internal=True, SEND=rule.send)
    sweep_kernel = specialize_kernel(
        _sweep_tile,
        (
            _sweep_blocks,
            _begin_accumulators,
            _gather_cells,
            _receive_lanes,
            _receive_link,
            _store_vectorization_hint,
            _update_lanes,
            _load_lanes,
            _store_lanes,
        ),
        is_internal=True,
        SEND=rule.send,
        BEGIN=rule.begin,
        HEAR=rule.hear,
        UPDATE=rule.update,
        IS_LOSSY=is_lossy,
        IS_NOISY=is_noisy,
        HAS_LINK_STATE=rule.remembers_links,
        IS_WEIGHTED=rule.is_weighted,
        ACCUMULATOR_FIELDS=field_count,
        TRUE=boolean(True),
        FALSE=boolean(False),
    )
    return send_kernel, sweep_kernel


def allocate_scratch(rule: Rule) -> np.ndarray:
    """Return one thread's scratch array for `rule`, padded by a cache line."""
    return np.empty(8 * _count_accumulator_fields(rule) + 12)


def _count_accumulator_fields(rule: Rule) -> int:
    """Return the length of the accumulator tuple of `rule`, or 0 if it is a scalar."""
    return len(accumulator) if isinstance(accumulator := rule.begin(0.0), tuple) else 0


def _send_messages(values: Any, memories: Any, messages: Any, stride: int, position_count: int) -> None:
    """Store the message of each of `position_count` positions in `messages`, at intervals of `stride`."""
    for position in range(position_count):
        messages[stride * position] = SEND(values[position], memories[position])


def _sweep_tile(links: Any, blocks: Any, mask: Any, left: Any, right: Any, is_paired: bool, gain: float) -> None:
    """Run `_sweep_blocks`, inlined once for each value of `is_paired`.

    The columns `left` and `right` each hold values, memories, outgoing and incoming messages, link states and noise.
    """
    if is_paired:
        _sweep_blocks(links, blocks, mask, left, right, TRUE, gain)
    else:
        _sweep_blocks(links, blocks, mask, left, left, FALSE, gain)


def _sweep_blocks(links: Any, blocks: Any, mask: Any, left: Any, right: Any, is_paired: bool, gain: float) -> None:
    """Run one step on `blocks` for the column `left`, and for `right` too if `is_paired`."""
    # The four sensors of a block do the same arithmetic, with all loads before any store, which
    # LLVM turns into SIMD lanes. Indices are unsigned, so that Numba emits no wraparound check.
    block_start, padding_start, sources, weights, outgoing, scratch = links
    for block in range(u64(blocks[0]), u64(blocks[1])):
        first = u64(4) * block
        left_values, right_values = _load_lanes(left[0], first), _load_lanes(right[0], first)
        context = sources, weights, mask, left, right, left_values, right_values
        accumulators = _begin_accumulators(left_values), _begin_accumulators(right_values)
        cell, end = block_start[block], block_start[block + u64(1)]
        # Padding cells have weight 0, so only a rule that is not weighted has to skip them.
        unchecked_end = end if IS_WEIGHTED else padding_start[block]
        while cell < unchecked_end:
            accumulators = _gather_cells(context, accumulators, cell, (TRUE, TRUE, TRUE, TRUE), is_paired)
            cell += u64(4)
        while cell < end and not IS_WEIGHTED:
            i, j, k, m = _load_lanes(sources, cell)
            is_link = i != first, j != first + u64(1), k != first + u64(2), m != first + u64(3)
            accumulators = _gather_cells(context, accumulators, cell, is_link, is_paired)
            cell += u64(4)
        _store_vectorization_hint(scratch, accumulators[0])
        a, b, c, d = _update_lanes(left, left_values, accumulators[0], first, _load_lanes(outgoing, first), gain)
        if is_paired:
            _store_vectorization_hint(scratch, accumulators[1])
            p, q, r, s = _update_lanes(right, right_values, accumulators[1], first, _load_lanes(outgoing, first), gain)
            _store_lanes(left[2], u64(2) * first, a, p, b, q)
            _store_lanes(left[2], u64(2) * first + u64(4), c, r, d, s)
        else:
            _store_lanes(left[2], first, a, b, c, d)


def _begin_accumulators(values: Any) -> Any:
    return BEGIN(values[0]), BEGIN(values[1]), BEGIN(values[2]), BEGIN(values[3])


def _gather_cells(context: Any, accumulators: Any, cell: Any, is_link: Any, is_paired: bool) -> Any:
    """Return both columns' `accumulators` after the four links from `cell` on."""
    sources, weights, mask, left, right, left_values, right_values = context
    delivered = load_bytes(mask, cell) if IS_LOSSY else _ALL_DELIVERED
    links, messages = (cell, _load_lanes(weights, cell), delivered, is_link), left[3]
    i, j, k, m = _load_lanes(sources, cell)
    if not is_paired:
        x = load_scalar(messages, i), load_scalar(messages, j), load_scalar(messages, k), load_scalar(messages, m)
        return _receive_lanes(left, left_values, accumulators[0], x, links), accumulators[1]
    x, y = load_pairs(messages, (i, j, k, m))
    return _receive_lanes(left, left_values, accumulators[0], x, links), _receive_lanes(
        right, right_values, accumulators[1], y, links
    )


def _receive_lanes(column: Any, values: Any, totals: Any, x: Any, links: Any) -> Any:
    """Return the accumulators `totals` of four sensors after they receive the numbers `x`."""
    link_states, noise = column[4:]
    cell, weights, delivered, is_link = links
    if IS_NOISY:
        error = _load_lanes(noise, cell)
        x = x[0] + error[0], x[1] + error[1], x[2] + error[2], x[3] + error[3]
    states = _load_lanes(link_states, cell) if HAS_LINK_STATE else (0.0, 0.0, 0.0, 0.0)
    a = _receive_link(is_link[0], totals[0], values[0], x[0], weights[0], delivered[0], states[0])
    b = _receive_link(is_link[1], totals[1], values[1], x[1], weights[1], delivered[1], states[1])
    c = _receive_link(is_link[2], totals[2], values[2], x[2], weights[2], delivered[2], states[2])
    d = _receive_link(is_link[3], totals[3], values[3], x[3], weights[3], delivered[3], states[3])
    if HAS_LINK_STATE:
        _store_lanes(link_states, cell, a[1], b[1], c[1], d[1])
    return a[0], b[0], c[0], d[0]


def _receive_link(is_link: bool, total: Any, value: Any, x: Any, weight: Any, delivered: Any, link_state: Any) -> Any:
    return HEAR(total, value, x, weight, delivered, link_state) if is_link else (total, link_state)


def _store_vectorization_hint(scratch: Any, accumulators: Any) -> None:
    """Store `accumulators` in `scratch`, so that LLVM vectorizes the loop that computes them.

    The SLP vectorizer works backward from adjacent stores, and stops at a branch in `UPDATE`. The gaps in `scratch`
    keep it from merging two fields into one vector.
    """
    a, b, c, d = accumulators
    if ACCUMULATOR_FIELDS:
        for field in range(ACCUMULATOR_FIELDS):
            _store_lanes(scratch, u64(8 * field), a[field], b[field], c[field], d[field])
    elif not IS_WEIGHTED:
        _store_lanes(scratch, u64(0), a, b, c, d)


def _update_lanes(column: Any, values: Any, accumulators: Any, first: Any, outgoing_weights: Any, gain: float) -> Any:
    """Update `column` at the four positions from `first` on, and return their next messages."""
    memories = _load_lanes(column[1], first)
    a = UPDATE(values[0], memories[0], accumulators[0], outgoing_weights[0], gain)
    b = UPDATE(values[1], memories[1], accumulators[1], outgoing_weights[1], gain)
    c = UPDATE(values[2], memories[2], accumulators[2], outgoing_weights[2], gain)
    d = UPDATE(values[3], memories[3], accumulators[3], outgoing_weights[3], gain)
    _store_lanes(column[1], first, a[1], b[1], c[1], d[1])
    _store_lanes(column[0], first, a[0], b[0], c[0], d[0])
    return SEND(a[0], a[1]), SEND(b[0], b[1]), SEND(c[0], c[1]), SEND(d[0], d[1])


def _load_lanes(array: Any, i: Any) -> Any:
    return array[i], array[i + u64(1)], array[i + u64(2)], array[i + u64(3)]


def _store_lanes(array: Any, i: Any, a: float, b: float, c: float, d: float) -> None:
    array[i], array[i + u64(1)], array[i + u64(2)], array[i + u64(3)] = a, b, c, d
