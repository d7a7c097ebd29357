"""`send`, `receive` and `sleep`: messages and timers outside rounds.

One SimPy event resumes the sender of a message and all who wait for it, and one resumes all whose timers expire
together. Within one nanosecond, frames end, then sensors fail, then timers expire, and then frames start.

A frame that requests an acknowledgment stays pending until that arrives, or until its last retransmission times out.
"""

from collections.abc import Callable, Sequence
from heapq import heappop
from typing import Any

import numpy as np

from wsnsim.clock import NEVER
from wsnsim.engine.api import payloads
from wsnsim.engine.api.endpoint import TIMER_INDEX_BITS, TIMER_INDEX_MASK, Endpoint, MeasuredMessage, Message
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.link.single import SenderTable, create_frame_link
from wsnsim.engine.link.single_kernel import ACCESS_FAILED, ACK_RECEIVED, FRAME_END, NO_EVENT, RECEPTION, TIMEOUT
from wsnsim.engine.link.tracer import BROADCAST
from wsnsim.engine.processes import ProcessManager
from wsnsim.radio.frames import MAX_PAYLOAD_BYTES, OVERHEAD_BYTES, count_wire_bytes

_create_tuple = tuple.__new__
"""It takes half the time of a named tuple's constructor."""


class MessageTransport:
    """Splits messages into frames for the link layer, and reassembles them in the receivers' inboxes."""

    def __init__(self, link_layer: LinkLayer, processes: ProcessManager) -> None:
        self._link_layer, self._clock, self._run_callbacks = link_layer, link_layer.clock, processes.run_callbacks
        self._accounting, self._table = link_layer.accounting, SenderTable(link_layer.network.sensor_count)
        self._link: Any = None
        """It is created for the first frame, so that a program that only sleeps compiles nothing."""
        self._link_end_ns = -1
        self._needs_copies = bool(
            link_layer.radio.noise or link_layer.tracker or link_layer.channel.rssi_dbm is not None
        )
        self._off_after_ack_ns: dict[int, int] = {}
        """For each sensor whose radio goes off after its acknowledgment, the time until which it stays off."""
        self._indices = {id_: index for index, id_ in enumerate(link_layer.network.ids.tolist())}
        self.endpoints = [Endpoint(self, index, id_, processes.event()) for id_, index in self._indices.items()]
        self.timers: list[int] = []
        self._ready_frames: list[tuple[int, int]] = []
        """The sender and size of each frame that the MAC has yet to get."""
        self._pending_count = self._message_count = 0
        processes.on_return = self.remove_sensor
        for index in np.flatnonzero(~link_layer.alive | processes.has_finished).tolist():
            self.remove_sensor(index)

    @property
    def is_sending(self) -> bool:
        return bool(self._ready_frames or self._pending_count)

    @property
    def latest_sender(self) -> int:
        """The first sender of the frames that the MAC got last."""
        return self._link.latest_sender

    def submit_message(self, endpoint: Endpoint, payload: Any, size: int, to: int | str | None, ack: bool) -> None:
        """Start sending the `payload` of `size` bytes from `endpoint`, as `Sensor.send` describes."""
        if to is not endpoint.addressee or ack is not endpoint.requests_ack:
            self._set_header(endpoint, to, ack)
        if ack:
            self._table.retry_counts[endpoint.index] = 0
        endpoint.message = _create_tuple(Message, (endpoint.id, payload))
        if size <= MAX_PAYLOAD_BYTES:
            endpoint.frames_left = 1
            self._ready_frames.append((endpoint.index, size + OVERHEAD_BYTES))
            return
        endpoint.frames_left = frame_count = -(-size // MAX_PAYLOAD_BYTES)
        endpoint.bytes_left = count_wire_bytes(frame_count, size)
        self._submit_fragment(endpoint)

    def _submit_fragment(self, sender: Endpoint) -> None:
        size = sender.bytes_left // sender.frames_left
        sender.bytes_left -= size
        self._ready_frames.append((sender.index, size))

    def _set_header(self, endpoint: Endpoint, to: int | str | None, ack: bool) -> None:
        """Validate `to` and `ack` of a `send` from `endpoint`, and use them for its frames from now on."""
        link_layer, index = self._link_layer, endpoint.index
        addressee = BROADCAST if to is None else self._find_neighbor(index, to)
        if ack and to is None:
            raise ValueError("send() with ack=True needs to=ID: a broadcast is not acknowledged")
        if ack and not link_layer.mac.supports_acks:
            mac_name = link_layer.radio.mac
            raise ValueError(f"send() was given ack=True, but the MAC {mac_name!r} does not implement enqueue_ack")
        self._table.addressees[index], self._table.requests_ack[index] = addressee, ack
        endpoint.addressee, endpoint.requests_ack = to, ack

    def _find_neighbor(self, sender: int, id_: Any) -> int:
        """Return the index of `id_`. It needs a link in either direction, unless the sensors move."""
        index, has_link = self._indices.get(id_), self._link_layer.mac.receivers.has_link
        if index is None or not (self._link_layer.tracker or has_link(sender, index) or has_link(index, sender)):
            raise ValueError(f"send() was given to={id_!r}, which is not the id of a neighbor")
        return index

    def get_retry_count(self, index: int) -> int:
        """Return the retransmissions of the latest frame of sensor `index` that requested an acknowledgment."""
        return self._table.retry_counts[index]

    def switch_off_radio(self, index: int, until_ns: int) -> None:
        """Switch off the radio of sensor `index` until `until_ns`, once it has sent any acknowledgment that is due."""
        if self._table.is_acknowledging[index] and self._link_layer.alive[index]:
            self._off_after_ack_ns[index], self._table.reports_ack[index] = until_ns, True
            return
        if index in self._off_after_ack_ns:
            self._off_after_ack_ns[index] = 0
        self._link_layer.switch_off_radio(index, until_ns)

    def remove_sensor(self, index: int) -> None:
        """Remove the sensor `index`, which has returned or failed. Its frame on air is completed."""
        self.switch_off_radio(index, NEVER)
        endpoint = self.endpoints[index]
        endpoint.is_receiving, endpoint.deadline_ns = False, NEVER
        endpoint.inbox.clear()

    def is_idle(self, index: int) -> bool:
        """Return whether the sensor `index` has no frame pending."""
        return not (self.endpoints[index].frames_left or self._table.is_acknowledging[index])

    def reset_endpoint(self, index: int) -> None:
        """Give the idle sensor `index`, which restarts, a new endpoint."""
        previous = self.endpoints[index]
        self.endpoints[index] = Endpoint(self, index, previous.id, previous.wake_event)
        self._set_header(self.endpoints[index], None, False)

    def group_waiting(self) -> dict[str, list[int]]:
        """Return the indices of the waiting sensors, by the call that they wait in."""
        groups: dict[str, list[int]] = {}
        for endpoint in self.endpoints:
            if endpoint.wake_event.callbacks:
                call_name = "receive" if endpoint.is_receiving else "send" if endpoint.frames_left else "sleep"
                groups.setdefault(f"in {call_name}()", []).append(endpoint.index)
        return groups

    def run_messages(self, message_count: int, max_idle_wakes: int, apply_failures: Callable[[], None]) -> bool:
        """Run until `message_count` messages are sent (for 0, until one is started), or nothing is pending.

        Return False if a sensor's timer has expired `max_idle_wakes` times since the latest message.
        """
        link_layer, clock, goal = self._link_layer, self._clock, self._message_count + message_count
        can_fail, tracker = link_layer.channel.can_fail, link_layer.tracker
        failure_ns: int | None = None if can_fail else NEVER
        timers, endpoints, link, off_after_ack_ns = self.timers, self.endpoints, self._link, self._off_after_ack_ns
        while True:
            if (frames := self._ready_frames) and (not tracker or self._refresh_links()):
                if not self._pending_count and clock.now_ns > self._link_end_ns:
                    link = self._link = create_frame_link(link_layer, self._table)
                    self._link_end_ns = link.valid_until_ns
                self._pending_count += len(frames)
                link.enqueue_frames(frames)
                self._ready_frames = []
            if not timers:
                timer_ns = NEVER
            elif (timer_ns := timers[0] >> TIMER_INDEX_BITS) != endpoints[timers[0] & TIMER_INDEX_MASK].deadline_ns:
                timer_ns = self._peek_timer()
            is_done = self._message_count >= goal if message_count else self._pending_count
            # The caller applies due failures, so all frames that end with one are delivered first.
            if (is_done and failure_ns != clock.now_ns) or not (self._pending_count or timer_ns < NEVER):
                break
            if failure_ns is None:
                failure_ns = link_layer.predict_lifecycle_ns()
            event = NO_EVENT
            if self._pending_count:
                event, index, value, is_sent, clock.now_ns = link.poll_event(timer_ns, failure_ns)
            if event > TIMEOUT:
                if can_fail and is_sent:
                    self._accounting.record_overtime(index)
                if off_after_ack_ns and index in off_after_ack_ns:
                    self._finish_switch_off(index)
                if event == RECEPTION:
                    if (sender := endpoints[index]).frames_left == 1:
                        sender.is_delivered = True
                        self._deliver_message(sender, (value,), [])
                elif event == ACK_RECEIVED:
                    self._finish_frame(endpoints[value], True)
                elif event == FRAME_END:
                    self._reassemble_message(endpoints[index], is_sent, value)
                elif event == ACCESS_FAILED:
                    self._finish_frame(endpoints[index], False)
            elif event == TIMEOUT:
                if self._expire_timers(clock.now_ns, self._table.indices[:value].tolist()) >= max_idle_wakes:
                    return False
            elif failure_ns <= timer_ns:
                clock.now_ns, failure_ns = max(failure_ns, clock.now_ns), None
                link_layer.flush_frame_counts()
                apply_failures()
            elif self._expire_timers(timer_ns, ()) >= max_idle_wakes:
                return False
        link_layer.flush_frame_counts()
        return True

    def _refresh_links(self) -> bool:
        """Update outdated links once the pending frames have ended, and return whether new frames may start."""
        if not self._pending_count:
            self._link_layer.update_links()
        return not self._link_layer.has_outdated_links

    def _finish_switch_off(self, index: int) -> None:
        """Apply the deferred `switch_off_radio` of sensor `index`, if its acknowledgment has ended."""
        if not self._table.is_acknowledging[index]:
            self._table.reports_ack[index] = False
            if (until_ns := self._off_after_ack_ns.pop(index)) > self._clock.now_ns:
                self._link_layer.switch_off_radio(index, until_ns)

    def _peek_timer(self) -> int:
        """Return the time of the next timer, after discarding or renewing the outdated heap entries before it."""
        timers = self.timers
        while timers:
            time_ns, endpoint = timers[0] >> TIMER_INDEX_BITS, self.endpoints[timers[0] & TIMER_INDEX_MASK]
            if time_ns == endpoint.deadline_ns:
                return time_ns
            heappop(timers)
            if time_ns == endpoint.queued_ns:
                endpoint.queued_ns = NEVER
                endpoint.set_deadline(endpoint.deadline_ns)
        return NEVER

    def _expire_timers(self, now_ns: int, timed_out: Sequence[int]) -> int:
        """Resume the sensors whose timers expire at `now_ns`, and return their highest count of idle wakes.

        `timed_out` has the result of `begin_retry` for each sender whose acknowledgment times out then.
        """
        callbacks, max_wakes, progress = [], 0, self._message_count + self._clock.round_index
        timers, end_key = self.timers, now_ns + 1 << TIMER_INDEX_BITS
        while timers and timers[0] < end_key:
            endpoint = self.endpoints[timers[0] & TIMER_INDEX_MASK]
            if endpoint.deadline_ns != now_ns:
                self._peek_timer()
                continue
            heappop(timers)
            if endpoint.is_receiving:
                endpoint.is_receiving = False
            elif self._link_layer.radios.awake_from_ns[endpoint.index] == now_ns:
                self._link_layer.mac.update_radio(endpoint.index, True, now_ns)
            endpoint.deadline_ns = endpoint.queued_ns = NEVER
            endpoint.idle_wake_count = endpoint.idle_wake_count + 1 if endpoint.idle_progress == progress else 1
            endpoint.idle_progress = progress
            if endpoint.idle_wake_count > max_wakes:
                max_wakes = endpoint.idle_wake_count
            callbacks.append(endpoint.wake_event.callbacks.pop())
        self._clock.now_ns = now_ns
        for index in timed_out:
            if index < 0:
                self._finish_frame(self.endpoints[~index], False)
            else:
                self._pending_count -= 1
                self._ready_frames.append((index, self._table.frame_bytes[index]))
        if callbacks:
            self._run_callbacks(callbacks)
        return 0 if self._ready_frames or self._pending_count else max_wakes

    def _reassemble_message(self, sender: Endpoint, is_sent: bool, received_count: int) -> None:
        """Take the `FRAME_END` of `sender` with `received_count`, and send the next frame or deliver the message."""
        self._pending_count -= 1
        receivers = self._table.indices[:received_count].tolist() if received_count > 0 else []
        if sender.complete_receivers is not None:
            is_sent = is_sent and sender.is_sent
            receivers = [receiver for receiver in receivers if receiver in sender.complete_receivers]
        sender.is_sent, sender.complete_receivers = is_sent, None
        sender.frames_left -= 1
        if received_count < 0 or (sender.frames_left and not self._link_layer.alive[sender.index]):
            sender.frames_left = 0
        elif sender.frames_left:
            sender.complete_receivers = set(receivers)
            self._submit_fragment(sender)
        else:
            self._message_count += 1
            callbacks, sender.wake_event.callbacks = sender.wake_event.callbacks, []
            self._deliver_message(sender, receivers, callbacks)

    def _finish_frame(self, sender: Endpoint, is_acknowledged: bool) -> None:
        """End a frame of `sender` that requested an acknowledgment. Send the next, or resume its `send`."""
        self._pending_count -= 1
        if is_acknowledged and sender.frames_left > 1:
            sender.frames_left -= 1
            self._table.retry_counts[sender.index] = 0
            self._submit_fragment(sender)
            return
        is_delivered, sender.is_delivered = sender.is_delivered, False
        sender.is_sent, sender.frames_left = is_acknowledged, 0
        if callbacks := sender.wake_event.callbacks:  # A failed sensor has none.
            self._message_count += 1
            if not is_delivered:
                self._accounting.record_message(sender.index, ())
            self._run_callbacks((callbacks.pop(),))

    def _deliver_message(self, sender: Endpoint, receivers: Sequence[int], callbacks: list[Any]) -> None:
        """Put the message of `sender` into the inboxes of `receivers`, and resume `callbacks` and those that wait."""
        self._accounting.record_message(sender.index, receivers)
        message, endpoints = sender.message, self.endpoints
        copies = self._copy_message(sender, receivers) if self._needs_copies else None
        for index in receivers:
            receiver = endpoints[index]
            receiver.inbox.append(copies[index] if copies else message)
            if receiver.is_receiving:
                receiver.is_receiving, receiver.deadline_ns = False, NEVER
                callbacks.append(receiver.wake_event.callbacks.pop())
        if callbacks:
            self._run_callbacks(callbacks)

    def _copy_message(self, sender: Endpoint, receivers: Sequence[int]) -> dict[int, Message] | None:
        """Return the message of `sender` as each of `receivers` gets it, or None if all get the original."""
        copies = self._add_noise(sender, receivers) if self._link_layer.radio.noise else None
        if self._link_layer.channel.rssi_dbm is not None:
            return self._add_rssi(sender.index, copies or dict.fromkeys(receivers, sender.message))
        return copies

    def _add_noise(self, sender: Endpoint, receivers: Sequence[int]) -> dict[int, Message] | None:
        """Return the noisy copy of the message of `sender` for each of `receivers`, or None if it has no reals."""
        payload = sender.message.payload
        if not (reals := payloads.extract_numbers(payload, "f")):
            return None
        noisy_reals = (self._link_layer.sample_message_noise(sender.index, len(reals)) + reals).tolist()
        rows = dict(zip(self._link_layer.mac.receivers[sender.index], noisy_reals, strict=True))
        return {index: Message(sender.id, payloads.replace_reals(payload, iter(rows[index]))) for index in receivers}

    def _add_rssi(self, sender: int, messages: dict[int, Message]) -> dict[int, Message]:
        """Return `messages` by receiver, each with the received power of its link from `sender`."""
        powers_dbm = self._link_layer.get_rssi_dbm(sender)
        for receiver, message in messages.items():
            messages[receiver] = measured = MeasuredMessage(*message)
            measured._rssi_dbm = powers_dbm[receiver]
        return messages
