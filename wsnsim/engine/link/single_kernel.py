"""What follows from the end of a single frame: its outcomes, its counts, and its acknowledgment or retransmission.

`settle_frame` and `begin_retry` are the rules for every MAC. `run_frames` applies them to a `CompiledMac`.
"""

from typing import Any, NamedTuple

import numpy as np

from wsnsim.clock import NS_PER_US
from wsnsim.engine.link.accounting import ACKS_RECEIVED, ACKS_SENT, DUPLICATES, ON_AIR, RETRANSMISSIONS
from wsnsim.engine.link.masks import FINAL_OUTCOMES
from wsnsim.jit import specialize_kernel
from wsnsim.jit.binding import compile_short_kernel
from wsnsim.jit.packing import load_packed
from wsnsim.radio.frames import ACK_BYTES, ACK_TIMEOUT_US
from wsnsim.radio.mac.compiled import FrameKernels
from wsnsim.radio.mac.heap import has_entry, pop_entry, push_entry
from wsnsim.radio.outcomes import NO_LINK, RECEIVED
from wsnsim.radio.sampling import sample_frame_losses

NO_EVENT, TIMEOUT, FRAME_END, ACCESS_FAILED, RECEPTION, ACK_RECEIVED, ACK_LOST, DUPLICATE, FRAME_LOST = range(9)
"""The events, each with a sender and a value. Those from `ACK_LOST` on resume no process.

- `TIMEOUT`: waits for acknowledgments have timed out. The value is their number.
- `FRAME_END`: a frame that requests no acknowledgment has ended. The value is the number of sensors that received it,
  or -1 if its sender failed before it started.
- `ACCESS_FAILED`, `FRAME_LOST`: a frame that requests one never went on air, or did not arrive.
- `RECEPTION`, `DUPLICATE`: it has arrived for the first time, or again. The value is its receiver.
- `ACK_RECEIVED`, `ACK_LOST`: an acknowledgment has ended. The value is the sensor that waits for it.
"""
ACK_TIMEOUT_NS = ACK_TIMEOUT_US * NS_PER_US
_FINAL_OUTCOMES = np.array(FINAL_OUTCOMES, np.uint8)

SENDER = np.dtype(
    [
        *[("ack_deadline_ns", "i8"), ("first_link", "i8"), ("end_link", "i8")],
        *[("retry_count", "i8"), ("addressee", "i4"), ("ack_addressee", "i4"), ("frame_bytes", "i4")],
        *[("requests_ack", "?"), ("was_received", "?"), ("is_acknowledging", "?"), ("reports_ack", "?")],
    ],
    align=True,
)
"""`addressee` is negative for a broadcast. `was_received` says whether it has the pending frame already. With
`reports_ack`, `run_frames` returns at the end of the sensor's acknowledgment even if that is lost."""


class LinkState(NamedTuple):
    senders: np.ndarray
    receivers: np.ndarray
    """By link in sender order."""
    counts: np.ndarray
    sent_bytes: np.ndarray
    frame_numbers: np.ndarray
    """With the previous two, the arrays of `Accounting`."""
    loss_keys: np.ndarray
    was_delivered: np.ndarray
    loss_tables: np.ndarray
    """With the previous two, `FrameLosses`."""
    outcomes: np.ndarray
    """The final outcomes of the latest frame: one for each link of a broadcast, and one for a unicast."""
    indices: np.ndarray
    """The sensors that received the latest frame, or after a `TIMEOUT` the results of `begin_retry`."""


@compile_short_kernel
def settle_frame(
    state: LinkState, mac_outcomes: np.ndarray, sender: int, size: int, is_sent: bool, is_cancelled: bool
) -> tuple[int, int]:
    """Decide and count the frame of `size` bytes from `sender`, and return its event and the event's value.

    `mac_outcomes` is by link in sender order. The frame `is_cancelled` if its sender failed before it started.
    """
    senders, receivers, counts, sent_bytes, frame_numbers, keys, was_delivered, loss_tables, outcomes, indices = state
    radio, is_ack, received_count = senders[sender], size == ACK_BYTES, 0
    addressee = radio.ack_addressee if is_ack else radio.addressee
    if not is_cancelled:
        first, end = radio.first_link, radio.end_link
        if addressee >= 0:
            while first < end and receivers[first] != addressee:
                first += 1
            end = min(first + 1, end)
        # Under bursts, a unicast advances the state of every link of its sender.
        sample_first, sample_end = (radio.first_link, radio.end_link) if len(was_delivered) else (first, end)
        if len(loss_tables):
            frame_numbers[sender] += 1
            links = loss_tables[0 if is_ack else -1, :, sample_first:sample_end]
            # Negative round numbers keep the samples of single frames apart from those of rounds.
            sample_frame_losses(keys, was_delivered, outcomes, links, -frame_numbers[sender])
        for link in range(first, end):
            has_passed = outcomes[link - sample_first] if len(loss_tables) else 1
            outcome = outcomes[link - first] = _FINAL_OUTCOMES[mac_outcomes[link], has_passed]
            counts[outcome] += 1
            indices[received_count] = receivers[link]
            received_count += outcome == RECEIVED
        if addressee >= 0 and first == end:
            outcomes[0] = NO_LINK
            counts[NO_LINK] += 1
    counts[ON_AIR] += is_sent
    sent_bytes[sender] += is_sent * size
    if is_ack:
        radio.is_acknowledging = False
        counts[ACKS_SENT] += is_sent
        counts[ACKS_RECEIVED] += received_count
        return ACK_RECEIVED if received_count else ACK_LOST, addressee
    if not radio.requests_ack:
        return FRAME_END, received_count - is_cancelled
    if not is_sent:
        return ACCESS_FAILED, 0
    counts[RETRANSMISSIONS] += radio.retry_count > 0
    is_duplicate = radio.was_received and radio.retry_count > 0
    radio.frame_bytes, radio.was_received = size, is_duplicate or received_count > 0
    if not received_count:
        return FRAME_LOST, 0
    senders[addressee].ack_addressee, senders[addressee].is_acknowledging = sender, True
    counts[DUPLICATES] += is_duplicate
    return DUPLICATE if is_duplicate else RECEPTION, addressee


@compile_short_kernel
def begin_retry(senders: np.ndarray, alive: np.ndarray, max_retries: int, sender: int) -> int:
    """Return `sender`, whose acknowledgment has timed out, if it retransmits, and else its complement (`~`)."""
    if senders[sender].retry_count >= max_retries or not alive[sender]:
        return ~sender
    senders[sender].retry_count += 1
    return sender


# `specialize_run_frames` binds these names to a MAC's kernels.
enqueue_frames: Any = None
enqueue_ack: Any = None
start_spacing: Any = None
poll_frame: Any = None


def specialize_run_frames(kernels: FrameKernels) -> Any:
    """Return `run_frames`, compiled for the MAC of `kernels`."""
    return specialize_kernel(run_frames, (), **kernels._asdict())


def run_frames(
    arguments: Any, request_count: int, now_ns: int, timer_ns: int, failure_ns: int
) -> tuple[int, int, int, bool, int]:
    """Enqueue `request_count` of `requests` at `now_ns`, and run to the next event that the transport must handle.

    Return the event, its sender, its value, whether its frame went on air, and the time. Frames end until the earlier
    of `timer_ns` and `failure_ns`. `arguments` comes from `bind_packed_kernel`. Its heap `timeouts` holds the senders
    that will get no acknowledgment.
    """
    state, mac, mac_outcomes, requests, timeouts, alive, max_retries = load_packed(arguments)
    senders, indices = state.senders, state.indices
    while True:
        if request_count:
            for index in range(request_count):
                radio = senders[requests[index].sender]
                requests[index].ack_sender = radio.addressee if radio.requests_ack else -1
            enqueue_frames(mac, requests, request_count, now_ns)
            request_count = 0
        has_timeout = has_entry(timeouts, min(timer_ns, failure_ns - 1))
        until_ns = timeouts[1].priority if has_timeout else min(timer_ns, failure_ns)
        sender, size, start_ns, end_ns = poll_frame(mac, until_ns)
        if size:
            now_ns, is_sent = max(now_ns, end_ns), start_ns < end_ns
            event, value = settle_frame(state, mac_outcomes, sender, size, is_sent, end_ns < 0)
            if event == ACK_RECEIVED:
                start_spacing(mac, value, np.int64(senders[value].frame_bytes), now_ns)
            elif event == ACK_LOST:
                push_entry(timeouts, senders[value].ack_deadline_ns, value)
            elif event == FRAME_LOST:
                push_entry(timeouts, now_ns + ACK_TIMEOUT_NS, sender)
            elif event == RECEPTION or event == DUPLICATE:  # noqa: SIM109 (a test on a tuple compiles to a loop)
                senders[sender].ack_deadline_ns = now_ns + ACK_TIMEOUT_NS
                enqueue_ack(mac, value, now_ns)
            if event < ACK_LOST or senders[sender].reports_ack or not alive[sender]:
                return event, sender, value, is_sent, now_ns
        elif has_timeout:
            now_ns, timeout_count, needs_transport = until_ns, 0, until_ns == timer_ns
            while has_entry(timeouts, now_ns):
                indices[timeout_count] = begin_retry(senders, alive, max_retries, pop_entry(timeouts))
                needs_transport |= indices[timeout_count] < 0
                timeout_count += 1
            if needs_transport:
                return TIMEOUT, 0, timeout_count, False, now_ns
            request_count = timeout_count
            for index in range(request_count):
                requests[index].sender = indices[index]
                requests[index].frame_bytes = senders[indices[index]].frame_bytes
        else:
            return NO_EVENT, 0, 0, False, now_ns
