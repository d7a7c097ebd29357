"""The reservations of single frames under TDMA, as `FrameKernels`. Times are integer nanoseconds."""

from typing import NamedTuple

import numpy as np

from wsnsim.clock import NS_PER_US
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.radio.adjacency import Adjacency
from wsnsim.radio.frames import ACK_BYTES, BYTE_US, FULL_FRAME_BYTES, TURNAROUND_US, compute_spacing_us
from wsnsim.radio.mac.compiled import NEVER_INT64, FrameKernels
from wsnsim.radio.mac.heap import create_heap, has_entry, pop_entry, push_entry
from wsnsim.radio.outcomes import ABSENT, ASLEEP, RECEIVED

_SPACING_NS = compute_spacing_us(np.arange(FULL_FRAME_BYTES + 1)) * NS_PER_US
_BYTE_NS = BYTE_US * NS_PER_US
_ACK_END_NS = TURNAROUND_US * NS_PER_US + ACK_BYTES * _BYTE_NS
"""From the end of a frame to the end of its acknowledgment."""
_SIZE_BITS, _SIZE_MASK = 8, 255

_RADIO = np.dtype(
    [
        *[("idle_from_ns", "i8"), ("awake_from_ns", "i8"), ("terminated_ns", "i8"), ("receive_us", "i8")],
        *[("slot", "i8"), ("first_link", "i8"), ("end_link", "i8")],
    ]
)


class TdmaState(NamedTuple):
    radios: np.ndarray
    """`idle_from_ns` is when the channel around the radio is idle again."""
    receivers: np.ndarray
    """By link in sender order."""
    outcomes: np.ndarray
    """Of each sender's latest frame, by link in sender order."""
    reservations: np.ndarray
    """A heap of each frame's end, with its sender and its size."""
    slot_order: np.ndarray
    """A heap that sorts the frames of one call by slot."""


def create_state(adjacency: Adjacency, slots: np.ndarray) -> TdmaState:
    """Return the state of the radios of `adjacency`, which have `slots`, before any frame."""
    radios, offsets, receivers = np.zeros(len(slots), _RADIO), adjacency.sender_offsets, adjacency.sender_targets
    radios["slot"], radios["first_link"], radios["end_link"] = slots, offsets[:-1], offsets[1:]
    outcomes = np.zeros(len(receivers), np.uint8)
    return TdmaState(radios, receivers, outcomes, create_heap(2 * len(slots)), create_heap(len(slots)))


@compile_short_kernel
def _enqueue_frames(state: TdmaState, frames: np.ndarray, frame_count: int, now_ns: int) -> None:
    radios, receivers = state.radios, state.receivers
    for index in range(frame_count):
        push_entry(state.slot_order, radios[frames[index].sender].slot, index)
    for _ in range(frame_count):
        frame = frames[pop_entry(state.slot_order)]
        radio, requests_ack = radios[frame.sender], frame.ack_sender >= 0
        centers = radio, radios[max(frame.ack_sender, 0)]
        start_ns = max(radio.idle_from_ns, now_ns)
        for center in range(1 + requests_ack):
            for link in range(centers[center].first_link, centers[center].end_link):
                start_ns = max(start_ns, radios[receivers[link]].idle_from_ns)
        end_ns = start_ns + frame.frame_bytes * _BYTE_NS
        spacing_ns = _ACK_END_NS + _SPACING_NS[ACK_BYTES] if requests_ack else _SPACING_NS[frame.frame_bytes]
        radio.idle_from_ns = end_ns + spacing_ns
        for center in range(1 + requests_ack):
            for link in range(centers[center].first_link, centers[center].end_link):
                radios[receivers[link]].idle_from_ns = end_ns + spacing_ns
        push_entry(state.reservations, end_ns, frame.sender << _SIZE_BITS | frame.frame_bytes)


@compile_short_kernel
def _enqueue_ack(state: TdmaState, sender: int, now_ns: int) -> None:
    push_entry(state.reservations, now_ns + _ACK_END_NS, sender << _SIZE_BITS | ACK_BYTES)


@compile_short_kernel
def _start_spacing(state: TdmaState, sender: int, size: int, now_ns: int) -> None:
    radio = state.radios[sender]
    radio.idle_from_ns = max(radio.idle_from_ns, now_ns + _SPACING_NS[size])


@compile_short_kernel
def _poll_frame(state: TdmaState, until_ns: int) -> tuple[int, int, int, int]:
    if not has_entry(state.reservations, until_ns):
        return 0, 0, 0, 0
    end_ns, value = state.reservations[1].priority, pop_entry(state.reservations)
    sender, size = value >> _SIZE_BITS, value & _SIZE_MASK
    radio, start_ns = state.radios[sender], end_ns - size * _BYTE_NS
    if radio.terminated_ns <= start_ns:
        return sender, size, -1, -1
    for link in range(radio.first_link, radio.end_link):
        receiver = state.radios[state.receivers[link]]
        if receiver.awake_from_ns <= start_ns:
            receiver.receive_us += size * BYTE_US
            state.outcomes[link] = RECEIVED
        else:
            state.outcomes[link] = ABSENT if receiver.awake_from_ns == NEVER_INT64 else ASLEEP
    return sender, size, start_ns, end_ns


FRAME_KERNELS = FrameKernels(_enqueue_frames, _enqueue_ack, _start_spacing, _poll_frame)
