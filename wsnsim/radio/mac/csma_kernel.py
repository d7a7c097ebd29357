"""The state machine of unslotted CSMA/CA, with half-duplex radios that lock on to the first frame they detect.

Each sending radio has one event in a heap: the end of a clear channel assessment (CCA), or the start or the end of a
frame. An acknowledgment has an event of its own, whose sender is stored as its complement.
Times are integer microseconds, and powers are in units of the receiver's noise.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wsnsim.clock import NS_PER_US
from wsnsim.jit import compile_helper, compile_kernel
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.radio import hashing, oqpsk, tossim
from wsnsim.radio.frames import ACK_BYTES, BYTE_US, LIFS_US, SIFS_US, TURNAROUND_US, compute_spacing_us
from wsnsim.radio.mac.base import MacContext
from wsnsim.radio.mac.compiled import FrameKernels
from wsnsim.radio.outcomes import ABSENT, ACCESS_FAILURE, ASLEEP, COLLISION, HALF_DUPLEX, RECEIVED
from wsnsim.radio.sampling import mix_key
from wsnsim.randomness import compute_id_keys

u64 = np.uint64

UNIT_BACKOFF_US, CCA_US = 320, 128
MIN_BE, MAX_BE, MAX_CSMA_BACKOFFS = 3, 5, 4
_MAX_BACKOFF_PERIODS = sum(2 ** min(MIN_BE + count, MAX_BE) - 1 for count in range(MAX_CSMA_BACKOFFS + 1))
MAX_WAIT_US = LIFS_US + TURNAROUND_US + _MAX_BACKOFF_PERIODS * UNIT_BACKOFF_US + (MAX_CSMA_BACKOFFS + 1) * CCA_US
MAX_TIME_US = 2**52
_NO_SENDER = 2**62

# The thresholds of ns-3's lr-wpan.
_BUSY_POWER = oqpsk.convert_from_db(10.4)
"""From this power on, a CCA finds the channel busy."""
_LOCK_SINR = oqpsk.convert_from_db(-5.0)
"""An idle receiver locks on to a frame that starts above this ratio."""
_DEFAULT_POWER = oqpsk.convert_from_db(47.0)
"""Of every frame, where links have no gains: -60 dBm."""

# An event's priority is its time, then its kind in this order, then 8 random bits.
_FRAME_END, _CCA_END, _FRAME_START = range(3)
_TIME_SHIFT, _KIND_SHIFT = 10, 8
_CURVE_STEPS = 256
_compute_spacing_us = compile_helper(compute_spacing_us)

_RADIO = np.dtype(
    [
        *[("power", "f8"), ("signal", "f8"), ("log_success", "f8"), ("checked_us", "i8"), ("locked_link", "i4")],
        *[("overlap_count", "i4"), ("rx_disabled_until_us", "i8"), ("receive_us", "i8"), ("is_awake", "?")],
        *[("has_departed", "?"), ("single_bytes", "u1")],
        *[("backoff_count", "i4"), ("frame_index", "i8"), ("frame_count", "i8"), ("bytes_left", "i8")],
        *[("ready_us", "i8"), ("transmit_us", "i8"), ("key", "u8"), ("random_state", "u8")],
    ],
    align=True,
)
_LINK = np.dtype([("power", "f8"), ("receiver", "u8")])
_EVENT = np.dtype([("priority", "i8"), ("sender", "i8")])


class CsmaState(NamedTuple):
    radios: np.ndarray
    link_offsets: np.ndarray
    links: np.ndarray
    """In sender order: those of sender `i` are `link_offsets[i]:link_offsets[i + 1]`."""
    heap: np.ndarray
    cursor: np.ndarray
    """The time of the latest event, and the number of events in the heap."""
    dropped: np.ndarray
    """The frames that never went on air, and the bytes of those among them that failed the CCA."""
    curve: np.ndarray
    """By SINR, the log probability of reception: per µs, or per frame if `is_tossim`."""
    jitter_us: int
    is_tossim: bool
    outcomes: np.ndarray
    """Of each sender's pending single frame, as [0, link]."""


def create_state(context: MacContext) -> CsmaState:
    """Return the idle state of all radios of `context`."""
    network, order = context.adjacency.network, context.adjacency.sender_order
    links = np.empty(network.link_count, _LINK)
    links["receiver"] = network.target[order]
    links["power"] = _DEFAULT_POWER if context.snr is None else context.snr[order]
    radios = np.zeros(network.sensor_count, _RADIO)
    radios["key"] = radios["random_state"] = hashing.mix_key(context.random_key, compute_id_keys(network.ids))
    radios["locked_link"] = -1
    sinr = np.arange(oqpsk.ERROR_FREE_SNR * _CURVE_STEPS + 1) / _CURVE_STEPS
    is_tossim = tossim.is_curve_used(network)
    curve = tossim.compute_log_frame_success(sinr) if is_tossim else oqpsk.compute_log_bit_success(sinr) * 8 / BYTE_US
    heap, cursor, dropped = np.zeros(2 * network.sensor_count, _EVENT), np.zeros(2, int), np.zeros(2, int)
    offsets, jitter_us = context.adjacency.sender_offsets, round(context.jitter_s * 1e6)
    outcomes = np.zeros((1, len(links)), np.uint8)
    return CsmaState(radios, offsets, links, heap, cursor, dropped, curve, jitter_us, is_tossim, outcomes)


@compile_kernel
def run_rounds(
    state: CsmaState,
    first_round: int,
    frame_counts: np.ndarray,
    wire_bytes: np.ndarray,
    outcomes: np.ndarray,
    start_us: np.ndarray,
) -> np.ndarray:
    """Fill `outcomes[round, frame, link]` and, unless it is empty, `start_us`; return `RoundUsage.per_round`.

    A round ends with its last frame.
    """
    usage, radios = np.zeros((4, len(outcomes)), np.int64), state.radios
    for step in range(len(outcomes)):
        state.cursor[0] = state.dropped[0] = state.dropped[1] = 0
        for sender in range(len(radios)):
            radio = radios[sender]
            radio.random_state = mix_key(radio.key, first_round + step)
            radio.ready_us = radio.rx_disabled_until_us = 0
            usage[1, step] -= radio.receive_us
            if frame_counts[sender]:
                enqueue_message(state, sender, 0, frame_counts[sender], wire_bytes[sender])
        run_events(state, MAX_TIME_US << _TIME_SHIFT, outcomes[step], start_us[step])
        for sender in range(len(radios)):
            usage[1, step] += radios[sender].receive_us
        usage[0, step], usage[2, step], usage[3, step] = state.cursor[0], state.dropped[0], state.dropped[1]
    return usage


@compile_helper
def enqueue_message(state: CsmaState, sender: int, now_us: int, frame_count: int, wire_bytes: int) -> None:
    """Give the idle radio of `sender` a message of `wire_bytes`, in `frame_count` frames of equal size."""
    radio = state.radios[sender]
    radio.frame_index, radio.frame_count, radio.bytes_left = 0, frame_count, wire_bytes
    _push_event(state.heap, state.cursor, _schedule_first_cca(radio, now_us, state.jitter_us), sender)


@compile_short_kernel
def _enqueue_frames(state: CsmaState, frames: np.ndarray, frame_count: int, now_ns: int) -> None:
    for index in range(frame_count):
        sender, size = frames[index].sender, frames[index].frame_bytes
        state.radios[sender].single_bytes = size
        enqueue_message(state, sender, -(-now_ns // NS_PER_US), 1, size)


@compile_short_kernel
def _enqueue_ack(state: CsmaState, sender: int, now_ns: int) -> None:
    radio, start_us, offsets = state.radios[sender], now_ns // NS_PER_US + TURNAROUND_US, state.link_offsets
    radio.ready_us = radio.rx_disabled_until_us = start_us + ACK_BYTES * BYTE_US + SIFS_US
    _reset_outcomes(state.radios, state.links, u64(offsets[sender]), u64(offsets[sender + 1]), state.outcomes)
    _push_event(state.heap, state.cursor, _compute_priority(radio, start_us, _FRAME_START), ~sender)


@compile_short_kernel
def _start_spacing(state: CsmaState, sender: int, size: int, now_ns: int) -> None:
    state.radios[sender].ready_us = now_ns // NS_PER_US + _compute_spacing_us(size)


@compile_short_kernel
def _poll_frame(state: CsmaState, until_ns: int) -> tuple[int, int, int, int]:
    dropped, until_us = state.dropped, min(until_ns // NS_PER_US, MAX_TIME_US)
    dropped[0] = dropped[1] = 0
    last_kind = _FRAME_START if until_ns % NS_PER_US else _FRAME_END
    source = run_events(state, until_us << _TIME_SHIFT | last_kind << _KIND_SHIFT | 255, state.outcomes, None)
    if source == _NO_SENDER:
        return 0, 0, 0, 0
    sender, end_us = max(source, ~source), state.cursor[0]
    size = ACK_BYTES if source < 0 else state.radios[sender].single_bytes
    if dropped[0] and not dropped[1]:
        return sender, size, -1, -1
    return sender, size, (end_us - (0 if dropped[0] else size * BYTE_US)) * NS_PER_US, end_us * NS_PER_US


FRAME_KERNELS = FrameKernels(_enqueue_frames, _enqueue_ack, _start_spacing, _poll_frame)


@compile_helper
def run_events(state: CsmaState, max_priority: int, outcomes: np.ndarray, start_us: np.ndarray | None) -> int:
    """Run the events up to `max_priority`, and write the first cause of each loss to `outcomes[frame, link]`.

    Single frames have no `start_us`: return the source of the first that completes. Otherwise return `_NO_SENDER`.
    """
    is_single = start_us is None
    radios, link_offsets, links, heap, cursor, dropped, curve, jitter_us, is_tossim, _ = state
    while cursor[1] and heap[0].priority <= max_priority:
        priority, source = heap[0].priority, heap[0].sender
        is_ack, sender = source < 0, max(source, ~source)
        now_us, kind, radio = priority >> _TIME_SHIFT, priority >> _KIND_SHIFT & 3, radios[sender]
        size = ACK_BYTES if is_ack else radio.bytes_left // (radio.frame_count - radio.frame_index)
        first, end, frame = (
            u64(link_offsets[sender]),
            u64(link_offsets[sender + 1]),
            u64(0 if is_ack else radio.frame_index),
        )
        cursor[0], priority = now_us, -1
        if kind == _FRAME_START and (radio.is_awake or not is_ack):
            for index in range(first, end):
                link = links[index]
                outcome = _start_reception(radios[link.receiver], index, link.power, now_us, curve, is_tossim)
                if outcome != RECEIVED and outcomes[frame, index] == RECEIVED:
                    outcomes[frame, index] = outcome
            priority = _compute_priority(radio, now_us + size * BYTE_US, _FRAME_END)
        elif kind == _FRAME_END:
            for index in range(first, end):
                link = links[index]
                is_corrupt = _end_reception(radios[link.receiver], index, link.power, now_us, curve, is_tossim)
                if is_corrupt and outcomes[frame, index] == RECEIVED:
                    outcomes[frame, index] = COLLISION
            radio.transmit_us += size * BYTE_US
            radio.ready_us = now_us + _compute_spacing_us(size)
        elif not radio.is_awake:
            dropped[0] += 1
        elif now_us - CCA_US < radio.ready_us:  # The CCA overlaps the radio's own acknowledgment.
            priority = _schedule_cca(radio, radio.ready_us)
        elif radio.locked_link < 0 and radio.power < _BUSY_POWER:
            if is_single:
                _reset_outcomes(radios, links, first, end, outcomes)
            radio.rx_disabled_until_us = now_us + 2 * TURNAROUND_US + size * BYTE_US
            priority = _compute_priority(radio, now_us + TURNAROUND_US, _FRAME_START)
        elif radio.backoff_count < MAX_CSMA_BACKOFFS:
            radio.backoff_count += 1
            priority = _schedule_cca(radio, now_us)
        else:
            if is_single:
                _reset_outcomes(radios, links, first, end, outcomes)
            for index in range(first, end):
                if outcomes[frame, index] == RECEIVED:
                    outcomes[frame, index] = ACCESS_FAILURE
            dropped[0], dropped[1] = dropped[0] + 1, dropped[1] + size
        if priority < 0 and not is_ack:
            if start_us is not None:  # noqa: SIM102 (Numba prunes only a bare test for None)
                if start_us.size:
                    start_us[frame, sender] = now_us - size * BYTE_US if kind == _FRAME_END else ~now_us
            radio.frame_index += 1
            radio.bytes_left -= size
            if radio.frame_index < radio.frame_count:
                priority = _schedule_first_cca(radio, now_us, jitter_us)
        if priority >= 0:
            _replace_root(heap, cursor[1], priority, source)
        else:
            cursor[1] -= 1
            _replace_root(heap, cursor[1], heap[cursor[1]].priority, heap[cursor[1]].sender)
            if is_single:
                return source
    return _NO_SENDER


@compile_helper
def _reset_outcomes(radios: np.ndarray, links: np.ndarray, first: int, end: int, outcomes: np.ndarray) -> None:
    """Set the `outcomes` of a single frame on the links from `first` to `end`, before it starts."""
    for index in range(first, end):
        outcomes[0, index] = ABSENT if radios[links[index].receiver].has_departed else RECEIVED


@compile_helper
def _push_event(heap: np.ndarray, cursor: np.ndarray, priority: int, sender: int) -> None:
    index = cursor[1]
    cursor[1] += 1
    while index and heap[(index - 1) // 2].priority > priority:
        heap[index] = heap[(index - 1) // 2]
        index = (index - 1) // 2
    heap[index].priority, heap[index].sender = priority, sender


@compile_kernel
def switch_off(radios: np.ndarray, sensor: int, now_us: int, outcomes: np.ndarray) -> None:
    """Switch off the radio of `sensor` at `now_us`, and mark the frame that it is receiving in `outcomes`."""
    radio = radios[sensor]
    radio.is_awake = False
    if radio.locked_link >= 0:
        if outcomes[radio.locked_link] == RECEIVED:
            outcomes[radio.locked_link] = ASLEEP
        radio.receive_us += now_us - radio.checked_us
        radio.locked_link = -1


@compile_helper
def _start_reception(radio: Any, link: int, power: float, now_us: int, curve: np.ndarray, is_tossim: bool) -> int:
    """Return `RECEIVED` if `radio` locks on to the frame that starts on `link`, or else why it does not."""
    outcome = COLLISION
    if radio.locked_link >= 0:
        _accumulate_interference(radio, now_us, curve, is_tossim)
    elif not radio.is_awake:
        outcome = ASLEEP
    elif now_us < radio.rx_disabled_until_us:
        outcome = HALF_DUPLEX
    elif power > (tossim.LOCK_SINR if is_tossim else _LOCK_SINR) * (1 + radio.power):
        radio.locked_link, radio.signal, radio.checked_us, radio.log_success = link, power, now_us, 0.0
        outcome = RECEIVED
    radio.power += power
    radio.overlap_count += 1
    return outcome


@compile_helper
def _end_reception(radio: Any, link: int, power: float, now_us: int, curve: np.ndarray, is_tossim: bool) -> bool:
    """Return whether `radio` was locked on to the frame that ends on `link`, and interference has corrupted it."""
    is_corrupt = False
    if radio.locked_link >= 0:
        _accumulate_interference(radio, now_us, curve, is_tossim)
        if radio.locked_link == np.int64(link):
            radio.locked_link = -1
            if radio.log_success < 0:
                is_corrupt = _sample_bits(radio) >> u64(11) >= math.exp(radio.log_success) * 2.0**53
    radio.overlap_count -= 1
    radio.power = radio.power - power if radio.overlap_count else 0.0
    return is_corrupt


@compile_helper
def _accumulate_interference(radio: Any, now_us: int, curve: np.ndarray, is_tossim: bool) -> None:
    # Errors from noise alone are the loss model's, and are left out here.
    elapsed_us = now_us - radio.checked_us
    if radio.overlap_count > 1 and elapsed_us:
        sinr = radio.signal / (1 + radio.power - radio.signal)
        log_ratio = _interpolate_curve(sinr, curve) - _interpolate_curve(radio.signal, curve)
        if is_tossim:
            radio.log_success = min(radio.log_success, log_ratio)
        else:
            radio.log_success += elapsed_us * log_ratio
    radio.receive_us += elapsed_us
    radio.checked_us = now_us


@compile_helper
def _interpolate_curve(sinr: float, curve: np.ndarray) -> float:
    position = sinr * _CURVE_STEPS
    if not 0 <= position < len(curve) - 1:
        return 0.0
    index = u64(position)
    return curve[index] + (position - index) * (curve[index + u64(1)] - curve[index])


@compile_helper
def _sample_bits(radio: Any) -> np.uint64:
    radio.random_state = mix_key(radio.random_state, 0)
    return radio.random_state


@compile_helper
def _compute_priority(radio: Any, time_us: int, kind: int) -> np.int64:
    return time_us << _TIME_SHIFT | kind << _KIND_SHIFT | np.int64(radio.random_state & u64(255))


@compile_helper
def _schedule_first_cca(radio: Any, now_us: int, jitter_us: int) -> int:
    radio.backoff_count = 0
    delay_us = np.int64(_sample_bits(radio) % u64(jitter_us + 1)) if jitter_us else 0
    return _schedule_cca(radio, max(now_us + delay_us, radio.ready_us))


@compile_helper
def _schedule_cca(radio: Any, now_us: int) -> int:
    period_count = np.int64(_sample_bits(radio) >> u64(64 - min(MIN_BE + radio.backoff_count, MAX_BE)))
    return _compute_priority(radio, now_us + period_count * UNIT_BACKOFF_US + CCA_US, _CCA_END)


@compile_helper
def _replace_root(heap: np.ndarray, size: int, priority: int, sender: int) -> None:
    index, child = u64(0), u64(1)
    while child < u64(size):
        if child + u64(1) < u64(size):
            child += u64(heap[child + u64(1)].priority < heap[child].priority)
        if heap[child].priority >= priority:
            break
        heap[index].priority, heap[index].sender = heap[child].priority, heap[child].sender
        index, child = child, u64(2) * child + u64(1)
    heap[index].priority, heap[index].sender = priority, sender
