"""The link layer's path for single frames: those of `send`, their acknowledgments and their retransmissions."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import compress
from typing import Any

import numpy as np

from wsnsim.clock import NEVER
from wsnsim.engine.link import single_kernel
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.link.loss import NO_FRAME_LOSSES
from wsnsim.engine.link.single_kernel import (
    ACCESS_FAILED,
    ACK_LOST,
    ACK_RECEIVED,
    ACK_TIMEOUT_NS,
    DUPLICATE,
    FRAME_LOST,
    NO_EVENT,
    RECEPTION,
    TIMEOUT,
    LinkState,
)
from wsnsim.engine.link.tracer import BROADCAST
from wsnsim.errors import RunError
from wsnsim.jit.binding import bind_kernel
from wsnsim.jit.packing import bind_packed_kernel
from wsnsim.radio.frames import ACK_BYTES
from wsnsim.radio.mac import Transmission
from wsnsim.radio.mac.compiled import FRAME_REQUEST, MAX_KERNEL_NS, NEVER_INT64, CompiledMac
from wsnsim.radio.mac.heap import create_heap
from wsnsim.radio.outcomes import ABSENT, OUTCOME_COUNT

type LinkEvent = tuple[int, int, int, bool, int]
"""An event of `single_kernel`, its sender, its value, whether its frame went on air, and the time in ns."""


class SenderTable:
    """Each sensor's pending frame. Its fields are also memory views, which are faster to index than an array."""

    def __init__(self, sensor_count: int) -> None:
        self.records = records = np.zeros(sensor_count, single_kernel.SENDER)
        records["addressee"] = BROADCAST
        self.addressees, self.requests_ack = records["addressee"].data, records["requests_ack"].data
        self.retry_counts, self.frame_bytes = records["retry_count"].data, records["frame_bytes"].data
        self.is_acknowledging, self.reports_ack = records["is_acknowledging"].data, records["reports_ack"].data
        self.indices = np.zeros(sensor_count + 1, np.int64).data
        """`LinkState.indices`."""


def create_frame_link(layer: LinkLayer, table: SenderTable) -> CompiledFrameLink | StepwiseFrameLink:
    """Return the fastest link for the senders of `table` that `layer` allows, from now to `valid_until_ns`."""
    mac, needs_each_frame = layer.mac, layer.tracer or layer.tracker or layer.has_replay
    if needs_each_frame or layer.clock.now_ns > MAX_KERNEL_NS or not isinstance(mac, CompiledMac) or mac.has_overrides:
        return StepwiseFrameLink(layer, table)
    return CompiledFrameLink(layer, mac, table)


def _build_state(layer: LinkLayer, table: SenderTable) -> LinkState:
    """Return the kernels' view of `table` on the current links of `layer`."""
    adjacency, accounting, senders = layer.mac.receivers, layer.accounting, table.records
    senders["first_link"], senders["end_link"] = adjacency.sender_offsets[:-1], adjacency.sender_offsets[1:]
    losses = NO_FRAME_LOSSES
    if layer.channel.has_link_loss:
        losses = layer.loss_model.prepare_single_frames(adjacency, layer.sender_cells, layer.clock.now_ns)
    counts = accounting.frame_counts, accounting.sent_bytes, accounting.frame_numbers
    buffers = np.zeros(len(senders), np.uint8), np.asarray(table.indices)
    return LinkState(senders, adjacency.sender_targets, *counts, *losses, *buffers)


class CompiledFrameLink:
    """Acknowledgments and retransmissions stay in one kernel with the MAC, until a sensor's process must resume."""

    valid_until_ns = MAX_KERNEL_NS

    def __init__(self, layer: LinkLayer, mac: CompiledMac, table: SenderTable) -> None:
        self._clock, sensor_count = layer.clock, len(table.records)
        requests = np.zeros(sensor_count, FRAME_REQUEST)
        self._senders, self._sizes, self._request_count = requests["sender"].data, requests["frame_bytes"].data, 0
        arguments = _build_state(layer, table), mac.frame_state, mac.frame_outcomes, requests, create_heap(sensor_count)
        self._run_frames = bind_packed_kernel(
            single_kernel.specialize_run_frames(mac.frame_kernels),
            (*arguments, layer.alive, layer.radio.max_retries),
            (0, 0, 0, 0),
        )
        has_frame_errors = layer.channel.has_link_loss and layer.channel.frame_errors
        self._load_thresholds = layer.loss_model.load_frame_thresholds if has_frame_errors else None

    @property
    def latest_sender(self) -> int:
        """The first sender of the frames that were enqueued last."""
        return self._senders[0]

    def enqueue_frames(self, frames: list[tuple[int, int]]) -> None:
        """Give the MAC the `frames`, each a sender and a size. The `SenderTable` has the rest of their headers."""
        if self._request_count:
            self.poll_event(-1, -1)
        for sender, size in frames:
            self._senders[self._request_count], self._sizes[self._request_count] = sender, size
            self._request_count += 1
            if self._load_thresholds:
                self._load_thresholds(sender, size, self._clock.now_ns)

    def poll_event(self, timer_ns: int, failure_ns: int) -> LinkEvent:
        """Return the next event up to `timer_ns` and `failure_ns`. A `TIMEOUT` comes only before `failure_ns`."""
        request_count, self._request_count = self._request_count, 0
        return self._run_frames(
            request_count,
            self._clock.now_ns,
            timer_ns if timer_ns < NEVER_INT64 else NEVER_INT64,
            failure_ns if failure_ns < NEVER_INT64 else NEVER_INT64,
        )


class StepwiseFrameLink:
    """As `CompiledFrameLink`, through the methods of any `Mac`, with an event for every frame and timeout."""

    valid_until_ns = NEVER

    def __init__(self, layer: LinkLayer, table: SenderTable) -> None:
        self._layer, self._table, self._clock, self._tracer = layer, table, layer.clock, layer.tracer
        self._ack_requests = layer.radios.ack_requests
        self._ack_deadlines_ns: dict[int, int] = {}
        self._timeouts: list[tuple[int, int]] = []
        """A heap of the deadline and the sender of each frame that will get no acknowledgment."""
        self._begin_retry = bind_kernel(
            single_kernel.begin_retry, (table.records, layer.alive, layer.radio.max_retries), (0,)
        )
        self.latest_sender = 0
        self._bind_links()

    def _bind_links(self) -> None:
        layer, mac = self._layer, self._layer.mac
        self._mac, state = mac, _build_state(layer, self._table)
        mac_outcomes = np.zeros(layer.network.link_count, np.uint8)
        self._mac_outcomes, self._outcomes = mac_outcomes.data, state.outcomes.data
        self._settle_frame: Callable[..., Any] = bind_kernel(
            single_kernel.settle_frame, (state, mac_outcomes), (0, 0, False, False)
        )

    def enqueue_frames(self, frames: list[tuple[int, int]]) -> None:
        """As `CompiledFrameLink.enqueue_frames`."""
        if self._mac is not self._layer.mac:
            self._bind_links()
        table, self.latest_sender = self._table, frames[0][0]
        for sender, _ in frames:
            if table.requests_ack[sender]:
                self._ack_requests[sender] = table.addressees[sender]
        self._mac.enqueue_frames(frames, self._clock.now_ns)

    def poll_event(self, timer_ns: int, failure_ns: int) -> LinkEvent:
        """As `CompiledFrameLink.poll_event`."""
        timeouts = self._timeouts
        has_timeout = timeouts and timeouts[0][0] <= timer_ns and timeouts[0][0] < failure_ns
        until_ns = timeouts[0][0] if has_timeout else min(timer_ns, failure_ns)
        if transmission := self._mac.poll_frame(until_ns):
            return self._finish_frame(transmission)
        if not has_timeout:
            return NO_EVENT, 0, 0, False, self._clock.now_ns
        timeout_count = 0
        while timeouts and timeouts[0][0] == until_ns:
            del self._ack_requests[sender := heappop(timeouts)[1]]
            self._table.indices[timeout_count] = self._begin_retry(sender)
            timeout_count += 1
        return TIMEOUT, 0, timeout_count, False, until_ns

    def _finish_frame(self, transmission: Transmission) -> LinkEvent:
        """Return the event of `transmission`, after starting the acknowledgment or the timeout that follows it."""
        (sender, size, is_sent, start_ns, end_ns, outcomes), layer, mac = transmission, self._layer, self._mac
        now_ns = self._clock.now_ns if end_ns is None else end_ns
        if end_ns is not None:
            links = mac.receivers.get_links(sender)
            if type(outcomes) is not memoryview:
                outcomes = bytes(links.stop - links.start) if outcomes is None else bytes(map(int, outcomes))
                if len(outcomes) != links.stop - links.start or max(outcomes, default=0) >= OUTCOME_COUNT:
                    raise RunError(
                        f"the MAC {layer.radio.mac!r} returned the outcomes {list(outcomes)!r:.60}, but must return a "
                        f"code of wsnsim.radio.outcomes for each of the sender's {links.stop - links.start} receivers"
                    )
            self._mac_outcomes[links] = outcomes
            if layer.channel.has_link_loss:
                layer.loss_model.load_frame_thresholds(sender, size, start_ns)
        event, value = self._settle_frame(sender, size, is_sent, end_ns is None)
        if self._tracer and end_ns is not None:
            self._trace_frame(transmission, value if size == ACK_BYTES else self._table.addressees[sender])
        if event == ACK_RECEIVED:
            del self._ack_requests[value]
            mac.start_spacing(value, self._table.frame_bytes[value], now_ns)
        elif event == ACK_LOST:
            heappush(self._timeouts, (self._ack_deadlines_ns[value], value))
        elif event == FRAME_LOST:
            heappush(self._timeouts, (now_ns + ACK_TIMEOUT_NS, sender))
        elif event in (RECEPTION, DUPLICATE):
            self._ack_deadlines_ns[sender] = now_ns + ACK_TIMEOUT_NS
            mac.enqueue_ack(value, now_ns)
        elif event == ACCESS_FAILED:
            del self._ack_requests[sender]
        return event, sender, value, is_sent, now_ns

    def _trace_frame(self, transmission: Transmission, addressee: int) -> None:
        sender, receivers, outcomes = transmission[0], [addressee], [self._outcomes[0]]
        if addressee == BROADCAST:
            receivers = self._mac.receivers[sender]
            outcomes = list(self._outcomes[: len(receivers)])
            is_present = [outcome != ABSENT for outcome in outcomes]
            receivers, outcomes = list(compress(receivers, is_present)), list(compress(outcomes, is_present))
        requests_ack = bool(self._table.requests_ack[sender])
        header = addressee, requests_ack, requests_ack and self._table.retry_counts[sender] > 0
        assert self._tracer
        self._tracer.record_frame(transmission[:4], *header, receivers, outcomes)
