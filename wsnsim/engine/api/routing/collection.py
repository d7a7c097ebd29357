"""Periodic readings to the sink. Each travels hop by hop in its own acknowledged message, and can be lost.

All radios are on in a window at the start of each period, and sleep for the rest of it. A reading is dropped when a
hop has used its `radio.max_retries`. The sink rebuilds the tree when a sensor falls silent.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wsnsim.clock import NEVER, NS_PER_S
from wsnsim.engine.api.routing import packets
from wsnsim.engine.api.routing.link import ReliableLink
from wsnsim.engine.api.routing.membership import Membership
from wsnsim.engine.api.routing.serialization import decode_payload, decode_varint, encode_payload, encode_varint
from wsnsim.engine.api.routing.settings import TreeSettings
from wsnsim.engine.api.types import SensorId, Steps

_MIN_SILENT_PERIODS = 2
_SERIAL_HOPS = 4
"""The hops of a path that interfere with each other, and so cannot send at the same time."""
_READING_HEADER_BYTES = 8
"""The body of a `READING` has the hops so far, the period and the origin's id before the reading."""


class CollectionSchedule(NamedTuple):
    period_ns: int
    period_count: int
    window_ns: int | None
    """How long the radios are on in each period. None derives it from the `TreeSettings`."""


class Delivery(NamedTuple):
    period: int
    time_ns: int
    hop_count: int
    reading: np.ndarray


@dataclass
class CollectionRecord:
    """The observer's record of one sensor, which outlasts its failure. No sensor reads it."""

    sample_times_ns: dict[int, int] = field(default_factory=dict)
    """By period."""
    deliveries: list[Delivery] = field(default_factory=list)
    """Its readings that the sink has received."""
    is_sink: bool = False
    has_finished: bool = False
    parent: SensorId | None = None
    depth: int | None = None
    """With `parent`, its position in the tree when it finished."""


class Collector:
    """The program of one sensor or relay. It adds to the `records` of all sensors, by id."""

    def __init__(self, sensor: Any, schedule: CollectionSchedule, records: dict[SensorId, CollectionRecord]) -> None:
        settings: TreeSettings = sensor._requests.tree.settings
        self._sensor, self._settings, self._clock = sensor, settings, sensor._requests.clock
        self._schedule, self._records, self._is_sink = schedule, records, sensor.id == settings.sink
        self._link = ReliableLink(sensor, settings)
        self._membership = Membership(self._link, settings, self._clock)
        self._pending_readings: deque[bytes] = deque()
        self._latest_periods: dict[SensorId, int] = {}
        """At the sink: the period in which a reading of each sensor last arrived."""
        self._period = self._solicit_ns = 0
        fragment_count = -(-(_READING_HEADER_BYTES + sensor.reading.nbytes) // packets.FRAGMENT_BYTES)
        frame_count = settings.sensor_count * min(settings.depth_bound, _SERIAL_HOPS) * fragment_count
        self._window_ns = schedule.window_ns or 2 * settings.build_ns + frame_count * settings.frame_ns

    def run_periods(self) -> Steps[None]:
        """Take part in every period of the schedule."""
        schedule, membership, record = self._schedule, self._membership, self._records[self._sensor.id]
        record.is_sink = self._is_sink
        for period in range(schedule.period_count):
            self._period, start_ns = period, period * schedule.period_ns
            is_last, next_ns = period == schedule.period_count - 1, start_ns + schedule.period_ns
            if self._is_sink and (not period or self._needs_rebuild()):
                membership.start_epoch(((membership.epoch or 0) + 1) % 256, int(period > 0))
                membership.become_root()
            # Under contention, sensors sample at random times in the first half of the window.
            spread_ns = min(self._window_ns, schedule.period_ns) // 2 * bool(self._settings.backoff_ns)
            self._solicit_ns = start_ns + self._settings.build_ns * (not period)
            yield from self._serve_until(start_ns + self._link.draw_delay_ns(spread_ns))
            self._sample_reading()
            end_ns = start_ns + self._window_ns
            yield from self._serve_until(end_ns if is_last else min(end_ns, next_ns))
            # A neighbor may still be sending a frame that it began within the window.
            yield from self._link.listen_for(min(end_ns + self._settings.hop_ns, next_ns) - self._clock.now_ns)
            while message := self._link.poll_message():
                self._handle_message(message)
            if next_ns > self._clock.now_ns:
                yield from self._sensor.sleep((next_ns - self._clock.now_ns) / NS_PER_S)
        record.has_finished = True
        if membership.has_joined:
            record.parent, record.depth = membership.parent, membership.depth

    def _needs_rebuild(self) -> bool:
        """Return whether sensors can fail, and one has been silent for 2, 4, 8 or a higher power of 2 periods."""
        if not self._settings.can_fail:
            return False
        silent_counts = {self._period - 1 - period for period in self._latest_periods.values()}
        if len(self._latest_periods) < self._settings.sensor_count - 1:
            silent_counts.add(self._period)
        return any(count >= _MIN_SILENT_PERIODS and count.bit_count() == 1 for count in silent_counts)

    def _sample_reading(self) -> None:
        sensor = self._sensor
        if np.isnan(reading := sensor.read()).any():
            return
        sensor.report(reading)
        if not self._is_sink:
            self._records[sensor.id].sample_times_ns[self._period] = self._clock.now_ns
            self._pending_readings.append(
                encode_varint(1) + encode_varint(self._period) + encode_payload(sensor.id) + reading.tobytes()
            )

    def _serve_until(self, end_ns: int) -> Steps[None]:
        """Maintain the tree and forward readings until the time `end_ns`."""
        link, membership, clock = self._link, self._membership, self._clock
        while clock.now_ns < end_ns:
            solicit_ns = NEVER if membership.has_joined or membership.timer_ns < NEVER else self._solicit_ns
            if message := link.poll_message():
                self._handle_message(message)
            elif clock.now_ns >= membership.timer_ns:
                yield from membership.run_timer(0)
            elif self._pending_readings and membership.parent is not None:
                # One `send` for each fragment, so that `radio.max_retries` alone sets the reliability of a hop.
                send_limit, link.send_limit = link.send_limit, 1
                yield from link.send_message(
                    membership.parent, packets.READING, 0, self._period % 256, self._pending_readings.popleft()
                )
                link.send_limit = send_limit
            elif clock.now_ns >= solicit_ns:
                yield from link.broadcast_message(packets.SOLICIT, 0, 0)
                self._solicit_ns = clock.now_ns + 2 * self._settings.hop_ns + link.draw_delay_ns(self._settings.hop_ns)
            else:
                yield link.start_receive(min(end_ns, membership.timer_ns, solicit_ns))

    def _handle_message(self, message: packets.RoutingPacket) -> None:
        sender, type_, epoch, body = message.sender, message.type, message.epoch, message.body
        membership = self._membership
        if type_ == packets.READING:
            self._handle_reading(body)
        elif type_ == packets.SOLICIT:
            membership.request_beacon()
        elif type_ == packets.BEACON:
            if membership.is_newer_epoch(epoch) and not self._is_sink:
                membership.start_epoch(epoch, packets.BEACON_BODY.unpack_from(body)[2])
            if epoch == membership.epoch:
                membership.handle_beacon(sender, body)

    def _handle_reading(self, body: bytes) -> None:
        """Queue the reading in `body` for the parent, or record its delivery at the sink."""
        hop_count, offset = decode_varint(body, 0)
        if not self._is_sink:
            self._pending_readings.append(encode_varint(hop_count + 1) + body[offset:])
            return
        period, offset = decode_varint(body, offset)
        origin, offset = decode_payload(body, offset)
        self._latest_periods[origin] = self._period
        delivery = Delivery(period, self._clock.now_ns, hop_count, np.frombuffer(body, offset=offset))
        self._records[origin].deliveries.append(delivery)
