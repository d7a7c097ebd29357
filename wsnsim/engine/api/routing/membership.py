"""One sensor's position in the tree: it joins a parent, and advertises itself by beacons.

The sink numbers each construction of the tree with an *epoch*. A sensor joins once per epoch, and only a sensor that
has joined sends beacons, so the tree has no loop.
"""

from wsnsim.clock import NEVER, Clock
from wsnsim.engine.api.routing.link import ReliableLink
from wsnsim.engine.api.routing.packets import BEACON, BEACON_BODY, JOIN, subtract_serial_numbers
from wsnsim.engine.api.routing.parents import ParentSelector
from wsnsim.engine.api.routing.serialization import encode_payload
from wsnsim.engine.api.routing.settings import TreeSettings
from wsnsim.engine.api.types import SensorId, Steps

_JOIN_WINDOW_HOPS, _BATCH_HOPS = 3, 2
"""In units of `hop_ns`: how long a sensor waits for children after the latest beacon or join that it has read, and
how often it reads its inbox meanwhile."""
_MAX_EFFORT = 4


class Membership:
    def __init__(self, link: ReliableLink, settings: TreeSettings, clock: Clock) -> None:
        self._link, self._settings, self._clock, self._selector = link, settings, clock, ParentSelector()
        self.epoch: int | None = None
        self.rebuild_count = 0
        """How often the sink has rebuilt the tree in the call that began this epoch."""
        self.has_joined = False
        self.parent: SensorId | None = None
        self.depth, self._cost = 0, 0.0
        self.timer_ns = NEVER
        """When `run_timer` is due."""
        self.window_end_ns = 0
        """Until then, more children are expected to join."""
        self._sent_count = self._received_count = 0

    def start_epoch(self, epoch: int, rebuild_count: int) -> None:
        """Leave the tree for that of `epoch`. Each of its `rebuild_count` raises the beacon count and retry limit."""
        self.epoch, self.rebuild_count, self.has_joined, self.parent = epoch, rebuild_count, False, None
        self.timer_ns, self.window_end_ns, self._sent_count, self._received_count = NEVER, NEVER, 0, 0
        self._link.send_limit = self._settings.send_limit * self._effort
        self._selector.candidates.clear()

    def is_newer_epoch(self, epoch: int) -> bool:
        """Return whether `epoch` began after this sensor's."""
        return self.epoch is None or subtract_serial_numbers(epoch, self.epoch) > 0

    @property
    def _effort(self) -> int:
        return min(1 + self.rebuild_count, _MAX_EFFORT)

    def become_root(self) -> None:
        """Join the tree as the sink."""
        self.has_joined, self.timer_ns = True, self._clock.now_ns

    def handle_beacon(self, sender: SensorId, body: bytes) -> None:
        """Take the `body` of a beacon of the current epoch from `sender`."""
        self._received_count += 1
        if self.has_joined:
            self.extend_window()
            return
        self._selector.candidates[sender] = BEACON_BODY.unpack_from(body)[:2]
        if self.timer_ns == NEVER:
            self._schedule_timer()

    def extend_window(self) -> None:
        """Restart the wait for children if it has not ended, since the neighborhood is still joining."""
        if self._clock.now_ns <= self.window_end_ns < NEVER:
            self.window_end_ns = self._clock.now_ns + _JOIN_WINDOW_HOPS * self._settings.hop_ns

    def get_batch_end_ns(self) -> int:
        """Return until when arrivals can stay unread, or `NEVER` if the sensor is not joining or awaiting children."""
        now_ns = self._clock.now_ns
        if now_ns < self.window_end_ns < NEVER:
            return min(self.timer_ns, self.window_end_ns, now_ns + _BATCH_HOPS * self._settings.hop_ns)
        return self.timer_ns

    def request_beacon(self) -> None:
        """Schedule a beacon, for a neighbor that has missed the earlier ones."""
        if self.has_joined and self.timer_ns == NEVER:
            self._schedule_timer()

    def reject_parent(self) -> None:
        """Make the parent, which has stopped acknowledging, the last choice in later epochs."""
        assert self.parent is not None
        self._selector.reject_candidate(self.parent, self._link.send_limit)

    def run_timer(self, call_number: int) -> Steps[None]:
        """Take the next step toward joining, or send a beacon, within the call `call_number`."""
        self.timer_ns = NEVER
        assert self.epoch is not None
        if not self.has_joined:
            yield from self._try_best_candidate(self.epoch, call_number)
            if not self.has_joined:
                return
        body = BEACON_BODY.pack(self._cost, self.depth, self.rebuild_count)
        if self._settings.joins_by_beacon and self.parent is not None and not self._sent_count:
            body += encode_payload(self.parent)
        self._sent_count += yield from self._link.broadcast_message(BEACON, self.epoch, call_number, body)
        # As in Trickle, neighbors' beacons suppress repetitions. A rebuild must reach every sensor, and has none.
        redundancy = 1 if self.rebuild_count else max(1, self._received_count // 2)
        if self._sent_count * redundancy < self._settings.beacon_count * self._effort:
            self._schedule_timer()
        elif self.window_end_ns == NEVER:
            self.window_end_ns = self._clock.now_ns + _JOIN_WINDOW_HOPS * self._settings.hop_ns

    def _try_best_candidate(self, epoch: int, call_number: int) -> Steps[None]:
        """Probe the best candidate once, or join it if its link has been measured."""
        selector, link = self._selector, self._link
        candidate = selector.find_best_candidate()
        ack_count, transmission_count = selector.get_measurement(candidate)
        if ack_count < self._settings.probe_count and transmission_count < link.send_limit:
            is_acknowledged, transmission_count = yield from link.probe_link(candidate, epoch, call_number)
            selector.add_measurement(candidate, is_acknowledged, transmission_count)
            # Each retransmission delays the next step, so that a better candidate has time to appear.
            self.timer_ns = self._clock.now_ns + (transmission_count - 1) * self._settings.hop_ns // 4
        elif self._settings.joins_by_beacon or (yield from link.send_message(candidate, JOIN, epoch, call_number)):
            self.has_joined, self.parent = True, candidate
            self._cost, self.depth = selector.estimate_path_cost(candidate), selector.candidates[candidate][1] + 1
            selector.candidates.clear()
        else:
            selector.reject_candidate(candidate, link.send_limit)
            if selector.candidates:
                self.timer_ns = self._clock.now_ns

    def _schedule_timer(self) -> None:
        hop_ns = self._settings.hop_ns
        self.timer_ns = self._clock.now_ns + hop_ns // 4 + self._link.draw_delay_ns(hop_ns)
