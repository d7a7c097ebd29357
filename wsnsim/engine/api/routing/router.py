"""One sensor's part in a call on the tree: reports travel up, and the sink's reply travels down.

A sensor passes each contribution to its one parent of the epoch, at most once, with the count of sensors in it. So
the sink's count shows whether its total is complete, whatever the timing was. If it is not, the sink starts a new
epoch, which discards all partial totals. Where a reply can be lost, a second pass confirms that every sensor has it
before any returns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from wsnsim.clock import NEVER, NS_PER_S
from wsnsim.engine.api.routing import packets
from wsnsim.engine.api.routing.link import ReliableLink
from wsnsim.engine.api.routing.membership import Membership
from wsnsim.engine.api.routing.operators import CALL_NAMES, CONCATENATE, COUNT, combine_data
from wsnsim.engine.api.routing.packets import (
    BEACON,
    JOIN,
    POLL,
    REPLY,
    REPORT,
    SOLICIT,
    RoutingPacket,
    subtract_serial_numbers,
)
from wsnsim.engine.api.routing.serialization import decode_varint, encode_payload, encode_varint
from wsnsim.engine.api.routing.settings import TreeSettings
from wsnsim.engine.api.types import SensorId, Steps
from wsnsim.errors import TreeError

MAX_WAIT_NS = 10**6 * NS_PER_S
"""The time without progress after which a call ends the run."""
_ORPHAN_TIMEOUTS = 3
"""The consecutive timeouts with an unreachable parent after which a sensor that needs no reply returns."""
_BEACON_BYTES = packets.BEACON_BODY.size
_SIGNATURE_MASK = packets.OPERATOR_MASK | packets.EXPECTS_RESULT


@dataclass(frozen=True, slots=True)
class TreeCall:
    """One sensor's arguments. Only the sink calls `respond`."""

    operator: int
    data: bytes = b""
    respond: Callable[[bytes, int], bytes] | None = None
    """Returns the result for all sensors from the combined data and the count of sensors. None sends no result."""
    is_scattered: bool = False
    """Whether that result has an equally long part for each concatenated contribution, and a sensor gets its own."""
    knows_size: bool = True
    timeout_ns: int = 0
    """The least time for which the sink waits for a missing sensor."""


class TreeMonitor(Protocol):
    """The simulator's observer. It tells a sensor nothing, and can only end the run with a `TreeError`."""

    def check_sink(self, call_count: int) -> None:
        """Raise if the sink has failed before it completed its call number `call_count`, from 0."""

    def check_coverage(self, count: int, problem: str | None = None) -> None:
        """Raise if `count` omits a live sensor, or else with `problem` if that is given."""


class Router:
    """The program of every sensor but the sink. Without a `TreeCall` it is that of a relay."""

    def __init__(self, sensor: Any, settings: TreeSettings, monitor: TreeMonitor) -> None:
        self._id, self._settings, self._monitor, self._clock = sensor.id, settings, monitor, sensor._requests.clock
        self._encoded_id = encode_payload(sensor.id)
        self.link = ReliableLink(sensor, settings)
        self.membership = Membership(self.link, settings, self._clock)
        self.call_count = 0
        """The completed calls. That of a relay is correct only modulo 256."""
        self.reported_epoch: int | None = None
        """The epoch in which it has sent its contribution to the current call."""
        self._call: TreeCall | None = None
        self._children: list[SensorId] = []
        self._result = b""
        self._is_orphan = False
        """Whether a report of this epoch went unacknowledged. Its fate is unknown, so nothing more is reported."""
        self._deferred: list[RoutingPacket] = []
        """Messages of the next call."""

    @property
    def is_in_call(self) -> bool:
        return self._call is not None

    def run_call(self, call: TreeCall | None) -> Steps[bytes]:
        """Take part in `call`, and return this sensor's result, which is empty if the call has none."""
        link, membership, clock = self.link, self.membership, self._clock
        self._call, self._is_done, self._is_active = call, False, call is not None
        self._signature = None if call is None else call.operator | packets.EXPECTS_RESULT * bool(call.respond)
        self._start_call()
        backlog, self._deferred = self._deferred[::-1], []
        while not self._is_done:
            if message := backlog.pop() if backlog else link.poll_message():
                steps = self._handle_message(message)
            elif clock.now_ns >= membership.timer_ns:
                steps = membership.run_timer(self.call_count % 256)
            elif clock.now_ns >= (report_ns := self._get_report_ns()):
                steps = self._send_report()
            elif clock.now_ns >= (timeout_ns := self._get_timeout_ns()):
                steps = self._handle_timeout()
            elif (batch_end_ns := membership.get_batch_end_ns()) < NEVER:
                yield link.start_listen(min(batch_end_ns, timeout_ns))
                continue
            else:
                yield link.start_receive(min(report_ns, timeout_ns))
                continue
            if steps:
                yield from steps
        self._deferred += reversed(backlog)
        self.call_count, self.reported_epoch, self._call = self.call_count + 1, None, None
        if call:
            link.restore_user_messages()
        result, self._result = self._result, b""
        return result

    def _start_call(self) -> None:
        self._start_pass(False)

    def _start_pass(self, is_confirmation: bool) -> None:
        """Start to gather the children's contributions, or their confirmations if `is_confirmation`."""
        call, self._is_confirmation = self._call, is_confirmation
        self._awaited = dict.fromkeys(self._children)
        self._count, self._is_damaged, self._needs_report = int(call is not None), False, True
        self._parts = [call.data] if call and not is_confirmation else []
        """With `_count`, the contributions that have not been reported."""
        self._segments: list[tuple[SensorId, int]] = []
        """The sender and the count of each report that it has received, in the order of its own reports."""
        if not is_confirmation:
            self._result = b""
            self.reported_epoch = None
        self._pass_timeout_ns = self._estimate_pass_ns()
        self._restart_timeout()

    def _start_epoch(self, epoch: int, rebuild_count: int) -> None:
        self.membership.start_epoch(epoch, rebuild_count)
        self._children, self._is_orphan = [], False
        self._start_pass(False)

    def _restart_timeout(self) -> None:
        self._wait_start_ns, self._timeout_count, self._orphan_timeouts = self._clock.now_ns, 0, 0
        self._timeout_ns = self._wait_start_ns + self._pass_timeout_ns
        self._solicit_ns = self._wait_start_ns + self._settings.build_ns

    def _estimate_pass_ns(self) -> int:
        """Return a generous time for one pass, on the assumption that all sensors' data are as long as its own."""
        settings, call, frame_count = self._settings, self._call, 0
        if call and not self._is_confirmation:
            is_concatenated = call.operator == CONCATENATE
            copy_count = 4 * (settings.sensor_count if is_concatenated else settings.depth_bound)
            frame_count = copy_count * len(call.data) // packets.FRAGMENT_BYTES
        return 3 * settings.build_ns + settings.beacon_count * settings.hop_ns + frame_count * settings.frame_ns

    def _get_report_ns(self) -> int:
        """Return when the next report is due, unless a message arrives."""
        if self._needs_report and self.membership.has_joined and not self._awaited and not self._is_orphan:
            return self.membership.window_end_ns if self._is_active else NEVER
        return NEVER

    def _get_timeout_ns(self) -> int:
        if self._call is None:
            # No timer may outlast the programs, so a relay has one only while others depend on it.
            return self._timeout_ns if self._is_active and (self._awaited or self._segments) else NEVER
        return self._timeout_ns if self.membership.has_joined else self._solicit_ns

    def _handle_message(self, message: RoutingPacket) -> Steps[Any] | None:
        """Take `message`, and return the steps that must follow, if any."""
        sender, type_, epoch, body = message.sender, message.type, message.epoch, message.body
        membership = self.membership
        if message.call_number != self.call_count % 256:
            return self._handle_other_call(message)
        if not self._is_active:
            self._is_active = True
            self._restart_timeout()
        if epoch != membership.epoch:
            is_newer = membership.is_newer_epoch(epoch)
            if type_ == SOLICIT or (type_ == POLL and not is_newer):
                membership.request_beacon()
            if type_ != BEACON or not is_newer:
                return None
            self._start_epoch(epoch, packets.BEACON_BODY.unpack_from(body)[2])
        if type_ == BEACON:
            membership.handle_beacon(sender, body)
            if len(body) > _BEACON_BYTES and body[_BEACON_BYTES:] == self._encoded_id:
                self._awaited[sender] = None
        elif type_ == JOIN and not self._is_confirmation:
            self._awaited[sender] = None
            membership.extend_window()
        elif type_ == REPORT:
            self._add_report(sender, body)
        elif type_ == REPLY and sender == membership.parent:
            return self._forward_reply(body[0], body[1:])
        elif type_ == POLL and (self._is_orphan or sender != membership.parent):
            # An empty report ends the wait of a parent that will get no other.
            return self._send(sender, REPORT, bytes([packets.IS_DAMAGED * (sender == membership.parent), 0]))
        elif type_ == SOLICIT and not body[0]:
            membership.request_beacon()
        return None

    def _handle_other_call(self, message: RoutingPacket) -> Steps[None] | None:
        """Take a `message` of an earlier or a later call. The latter shows that the sink has completed this one."""
        type_, epoch, call_number = message.type, message.epoch, message.call_number
        is_relay = self._call is None
        # An unused relay can miss so many calls that only a new epoch shows which number is the later one.
        is_rebuild = is_relay and type_ == BEACON and self.membership.is_newer_epoch(epoch)
        if subtract_serial_numbers(call_number, self.call_count) < 0 and not is_rebuild:
            if type_ in (SOLICIT, POLL):
                self.membership.request_beacon()
            return None
        self._deferred.append(message)
        if is_relay and not (self._segments or self._children):
            self._is_done, self.call_count = True, call_number - 1
            return None
        # On a perfect radio, a relay's reply is on its way and may hold a result.
        can_return = self._settings.needs_confirmation or not self._segments if is_relay else self._can_return()
        return self._forward_reply(packets.IS_FINAL, None) if can_return else None

    def _can_return(self) -> bool:
        """Return whether it has contributed, and needs nothing from the sink."""
        if self._call is None or self._call.respond:
            return self._call is None or self._is_confirmation
        return self.reported_epoch is not None

    def _add_report(self, child: SensorId, body: bytes) -> None:
        flags, (count, offset) = body[0], decode_varint(body, 1)
        if count and bool(flags & packets.IS_CONFIRMATION) != self._is_confirmation:
            return
        self._awaited.pop(child, None)
        self._is_damaged |= bool(flags & packets.IS_DAMAGED)
        self._needs_report |= bool(count) or self._is_damaged
        if not count:
            return
        signature = flags & _SIGNATURE_MASK
        if self._signature not in (None, signature):
            own, other = (CALL_NAMES[code & packets.OPERATOR_MASK] for code in (self._signature, signature))
            raise TreeError(f"sensors are in different calls on the tree: {own} at {self._id}, and {other} at {child}")
        self._signature, self._count = signature, self._count + count
        self._parts.append(body[offset:])
        self._segments.append((child, count))

    def _combine_parts(self) -> bytes:
        operator = COUNT if self._is_confirmation else (self._signature or 0) & packets.OPERATOR_MASK
        return combine_data(operator, self._parts)

    def _send_report(self) -> Steps[None]:
        """Pass the unreported contributions to the parent. Those of late children follow in further reports."""
        flags = (self._signature or 0) | packets.IS_CONFIRMATION * self._is_confirmation
        body = bytes([flags | packets.IS_DAMAGED * self._is_damaged]) + encode_varint(self._count)
        body += self._combine_parts()
        self._count, self._parts, self._needs_report, self._is_damaged = 0, [], False, False
        assert self.membership.parent is not None
        if (yield from self._send(self.membership.parent, REPORT, body)):
            self.reported_epoch = self.membership.epoch
        else:
            self._is_orphan = True
            self.membership.reject_parent()
        self._restart_timeout()

    def _forward_reply(self, flags: int, result: bytes | None) -> Steps[None]:
        """Keep this sensor's part of `result`, and pass the reply with `flags` on to its children."""
        self._children = list(dict.fromkeys(child for child, _ in self._segments))
        result = result or b""
        child_results = dict.fromkeys(self._children, result)
        if flags & packets.IS_SCATTERED:
            result, child_results = self._split_result(result)
        if not self._is_confirmation:
            self._result = result
        unreachable, linger_end_ns = [], self._clock.now_ns + self._settings.linger_ns
        for child, child_result in child_results.items():
            if not (yield from self._send(child, REPLY, bytes([flags]) + child_result)):
                unreachable.append(child)
        if flags & packets.IS_FINAL:
            self._is_done = True
            yield from self.link.listen_for(linger_end_ns - self._clock.now_ns)
            return
        self._children = [child for child in self._children if child not in unreachable]
        self._start_pass(True)
        self._is_damaged = bool(unreachable)

    def _split_result(self, result: bytes) -> tuple[bytes, dict[SensorId, bytes]]:
        """Return this sensor's part of the scattered `result`, and that of each child."""
        own_count = self._call is not None
        size = len(result) // max(1, own_count + sum(count for _, count in self._segments))
        offset, child_results = own_count * size, dict.fromkeys(self._children, b"")
        for child, count in self._segments:
            child_results[child] += result[offset : offset + count * size]
            offset += count * size
        return result[: own_count * size], child_results

    def _handle_timeout(self) -> Steps[None]:
        """Poll the children that have not reported, or else check whether this sensor has missed something."""
        membership, now_ns = self.membership, self._clock.now_ns
        if self._call:
            self._monitor.check_sink(self.call_count)
        waited_ns, self._timeout_count = now_ns - self._wait_start_ns, self._timeout_count + 1
        if waited_ns > MAX_WAIT_NS:
            self._monitor.check_coverage(0, f"sensor {self._id} has waited {MAX_WAIT_NS // NS_PER_S:,} s on the tree")
        if self._awaited:
            yield from self._poll_children()
        elif self._call is not None:
            yield from self.link.broadcast_message(
                SOLICIT, membership.epoch or 0, self.call_count % 256, bytes([membership.has_joined])
            )
        if membership.parent is not None and self._can_return() and not (self._awaited and self._call):
            is_reachable = yield from self._send(membership.parent, packets.PROBE)
            self._orphan_timeouts = 0 if is_reachable else self._orphan_timeouts + 1
            if self._orphan_timeouts >= _ORPHAN_TIMEOUTS and waited_ns >= (self._call.timeout_ns if self._call else 0):
                yield from self._forward_reply(packets.IS_FINAL, None)
        hop_ns, now_ns = self._settings.hop_ns, self._clock.now_ns
        self._timeout_ns = now_ns + waited_ns + self.link.draw_delay_ns(hop_ns)
        is_early = self._timeout_count < 2 * self._settings.beacon_count
        self._solicit_ns = now_ns + 2 * hop_ns + self.link.draw_delay_ns(hop_ns) if is_early else self._timeout_ns

    def _poll_children(self) -> Steps[None]:
        """Stop waiting for the children that no longer acknowledge."""
        for child in list(self._awaited):
            if not (yield from self._send(child, POLL)):
                del self._awaited[child]
                self._is_damaged = self._needs_report = True

    def _send(self, to: SensorId, type_: int, body: bytes = b"") -> Steps[bool]:
        return self.link.send_message(to, type_, self.membership.epoch or 0, self.call_count % 256, body)
