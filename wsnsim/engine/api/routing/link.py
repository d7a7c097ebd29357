"""Messages of any length between neighbors, on top of acknowledged frames."""

import zlib
from dataclasses import replace
from itertools import islice
from typing import Any

from wsnsim.clock import NEVER, Clock, convert_to_ns
from wsnsim.engine.api.endpoint import Endpoint, Message, is_finite_timeout
from wsnsim.engine.api.routing.packets import (
    BEACON,
    FIRST_FRAGMENT,
    FRAGMENT_BYTES,
    HEADER_BYTES,
    LAST_FRAGMENT,
    PROBE,
    UNFRAGMENTED,
    RoutingPacket,
    subtract_serial_numbers,
)
from wsnsim.engine.api.routing.settings import MAX_BACKOFF_UNITS, TreeSettings
from wsnsim.engine.api.types import SensorId, Steps


class ReliableLink:
    """Fragments are sent stop-and-wait, and repeated beyond the MAC's retries.

    The MAC rejects duplicates only within one `send`, so each fragment has a sequence number of its own.
    """

    def __init__(self, sensor: Any, settings: TreeSettings) -> None:
        self._id, self._endpoint, self._clock = sensor.id, sensor._get_endpoint(), sensor._requests.clock
        self._settings, self._inbox, self._outboxes = settings, self._endpoint.inbox, sensor._requests.outboxes
        self.send_limit = settings.send_limit
        self._user_messages: list[Message] = []
        self._sequence_numbers: dict[SensorId, int] = {}
        self._latest_headers: dict[SensorId, tuple[int, int, int, int]] = {}
        self._fragments: dict[SensorId, list[bytes]] = {}
        # A NumPy generator would cost more than the rest of a call, and `sensor.rng` is the protocol's.
        self._random_state = zlib.crc32(str(sensor.id).encode()) ^ settings.random_key

    def draw_delay_ns(self, limit_ns: int) -> int:
        """Return a uniform random time below `limit_ns`, from a 64-bit linear congruential generator."""
        self._random_state = (self._random_state * 6364136223846793005 + 1442695040888963407) % 2**64
        return self._random_state * limit_ns >> 64

    def broadcast_message(self, type_: int, epoch: int, call_number: int, body: bytes = b"") -> Steps[bool]:
        """Broadcast `body`, which fits one frame, and return whether it went on air."""
        yield self._start_send(RoutingPacket(self._id, type_, epoch, call_number, body), None)
        return self._endpoint.is_sent

    def send_message(self, to: SensorId, type_: int, epoch: int, call_number: int, body: bytes = b"") -> Steps[bool]:
        """Send `body` to the neighbor `to`, and return whether it was acknowledged. It arrives at most once."""
        for start in range(0, len(body) or 1, FRAGMENT_BYTES):
            end, failure_count = start + FRAGMENT_BYTES, 0
            flags = (0 if start else FIRST_FRAGMENT) | (LAST_FRAGMENT if end >= len(body) else 0)
            sequence_number = self._sequence_numbers[to] = (self._sequence_numbers.get(to, 0) + 1) % 256
            packet = RoutingPacket(self._id, type_, epoch, call_number, body[start:end], sequence_number, flags)
            while True:
                yield self._start_send(packet, to)
                if self._endpoint.is_sent:
                    break
                if (failure_count := failure_count + 1) >= self.send_limit or self._has_newer_beacon(epoch):
                    return False
                if backoff_ns := self._settings.backoff_ns:
                    limit_ns = backoff_ns * min(2 * failure_count, MAX_BACKOFF_UNITS)
                    yield from self.listen_for(self.draw_delay_ns(limit_ns))
        return True

    def _start_send(self, packet: RoutingPacket, to: SensorId | None) -> Any:
        """Return the event that `Sensor.send` waits for, with `packet` as a broadcast or acknowledged by `to`."""
        endpoint = self._endpoint
        self._outboxes[endpoint.index] = b""
        endpoint.transport.submit_message(endpoint, packet, HEADER_BYTES + len(packet.body), to, to is not None)
        return endpoint.wake_event

    def _has_newer_beacon(self, epoch: int) -> bool:
        """Return whether the inbox shows that `epoch` has ended, so that further retries would only delay a join."""
        packets = (packet for _, packet in self._inbox if type(packet) is RoutingPacket)
        return any(packet.type == BEACON and subtract_serial_numbers(packet.epoch, epoch) > 0 for packet in packets)

    def probe_link(self, to: SensorId, epoch: int, call_number: int) -> Steps[tuple[bool, int]]:
        """Make one `send` to the neighbor `to`, and return whether it was acknowledged, and its transmission count."""
        padding, endpoint = bytes(FRAGMENT_BYTES * self._settings.has_long_probes), self._endpoint
        yield self._start_send(RoutingPacket(self._id, PROBE, epoch, call_number, padding), to)
        return endpoint.is_sent, endpoint.transport.get_retry_count(endpoint.index) + 1

    def listen_for(self, duration_ns: int) -> Steps[None]:
        """Keep the radio on for `duration_ns`. What arrives stays in the inbox."""
        if duration_ns > 0:
            yield self.start_listen(self._clock.now_ns + duration_ns)

    def start_listen(self, deadline_ns: int) -> Any:
        """Return the event of the time `deadline_ns`. It equals a loop of `receive` that only queues the messages."""
        self._endpoint.set_deadline(deadline_ns)
        return self._endpoint.wake_event

    def start_receive(self, deadline_ns: int) -> Any:
        """Return the event that `receive` waits for: the next arrival, or the time `deadline_ns`."""
        return self._endpoint.start_receive_until(deadline_ns)

    def poll_message(self) -> RoutingPacket | None:
        """Return the next complete message of the inbox, or None. Users' messages are put aside."""
        inbox = self._inbox
        while inbox:
            message = inbox.popleft()
            if type(packet := message.payload) is not RoutingPacket:
                self._user_messages.append(message)
                continue
            if packet.type <= PROBE:
                return packet
            header = packet.type, packet.epoch, packet.call_number, packet.sequence_number
            if self._latest_headers.get(packet.sender) == header:
                continue
            self._latest_headers[packet.sender] = header
            if packet.fragment_flags == UNFRAGMENTED:
                return packet
            if packet.fragment_flags & FIRST_FRAGMENT:
                self._fragments[packet.sender] = []
            self._fragments[packet.sender].append(packet.body)
            if packet.fragment_flags & LAST_FRAGMENT:
                return replace(packet, body=b"".join(self._fragments.pop(packet.sender)))
        return None

    def restore_user_messages(self) -> None:
        """Return the users' messages that `poll_message` put aside to the inbox, in their order of arrival."""
        self._inbox.extendleft(reversed(self._user_messages))
        self._user_messages.clear()

    def discard_user_messages(self) -> None:
        """Discard the users' messages that `poll_message` put aside, as a relay has no program to read them."""
        self._user_messages.clear()


def receive_user_message(endpoint: Endpoint, clock: Clock, timeout: float | None, start_ns: int) -> Steps[Any]:
    """Return the oldest message of `endpoint` that is not the tree's, or None `timeout` seconds after `start_ns`.

    The tree's packets stay in the inbox for the next call on the tree.
    """
    inbox, index = endpoint.inbox, 0
    is_finite = timeout is not None and is_finite_timeout(timeout)
    deadline_ns = start_ns + convert_to_ns(max(timeout or 0, 0)) if is_finite else NEVER
    while True:
        for offset, message in enumerate(islice(inbox, index, None)):
            if type(message.payload) is not RoutingPacket:
                del inbox[index + offset]
                return message
        if clock.now_ns >= deadline_ns:
            return None
        index = len(inbox)
        yield endpoint.start_receive_until(deadline_ns)
