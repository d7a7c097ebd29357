"""The sink's part in a call on the tree: it decides when the total is complete, and when to rebuild the tree."""

from typing import Any

from wsnsim.clock import NEVER
from wsnsim.engine.api.routing import packets
from wsnsim.engine.api.routing.router import MAX_WAIT_NS, Router, TreeMonitor
from wsnsim.engine.api.routing.settings import TreeSettings
from wsnsim.engine.api.types import SensorId, Steps

_MAX_REBUILDS = 100
"""In one call. It keeps a sensor's epoch within the range of `subtract_serial_numbers`."""
_SKEW_PASSES = 5
"""An orphan returns at its third timeout, and each doubles the time that it has waited: 4 passes, and a margin."""


class SinkRouter(Router):
    """Its result is the combined data, if the call sends none."""

    def __init__(self, sensor: Any, settings: TreeSettings, monitor: TreeMonitor) -> None:
        super().__init__(sensor, settings, monitor)
        self._expected_count = settings.sensor_count
        """Less the sensors that earlier calls have found to have failed."""
        self._skew_ns = 0
        """How much later than the sink a sensor can leave the previous call, if its parent failed in the last pass."""
        self.decided_count = 0
        """The calls whose final reply it has begun to send."""

    def _start_call(self) -> None:
        self._start_ns, self._rebuild_count, self._previous_count = self._clock.now_ns, 0, 0
        assert self._call
        self._timeout_end_ns = self._start_ns + self._call.timeout_ns + self._skew_ns
        """Only an epoch that starts at this time or later can show that the missing sensors have failed."""
        self._is_epoch_late = False
        if self.membership.epoch is None:
            self._build_tree()
        else:
            self._start_pass(False)
        self._pass_ns = self._pass_timeout_ns
        if self._settings.can_fail:
            self._skew_ns = _SKEW_PASSES * (self._pass_ns + self._settings.retry_ns) + 2 * self._call.timeout_ns

    def _build_tree(self) -> None:
        self._start_epoch(((self.membership.epoch or 0) + 1) % 256, self._rebuild_count)
        self.membership.become_root()
        self._is_epoch_late = self._clock.now_ns >= self._timeout_end_ns

    def _start_pass(self, is_confirmation: bool) -> None:
        super()._start_pass(is_confirmation)
        self._grace_end_ns = NEVER
        """When it stops waiting for late reports, once all children have reported."""

    def _add_report(self, child: SensorId, body: bytes) -> None:
        super()._add_report(child, body)
        self._grace_end_ns = NEVER

    def _is_complete(self) -> bool:
        assert self._call
        return (self._call.knows_size or self._is_confirmation) and self._count >= self._expected_count

    def _get_report_ns(self) -> int:
        if self._is_complete():
            return 0
        if self._awaited:
            return NEVER
        return self.membership.window_end_ns if self._grace_end_ns == NEVER else self._grace_end_ns

    def _get_timeout_ns(self) -> int:
        return self._timeout_ns if self._awaited else NEVER

    def _can_return(self) -> bool:
        return False

    def _send_report(self) -> Steps[None]:
        """Reply if the count is complete or final. Else wait for late reports, and then rebuild the tree."""
        call, settings, now_ns = self._call, self._settings, self._clock.now_ns
        assert call
        if self._is_complete():
            yield from self._send_reply()
        elif self._grace_end_ns == NEVER and not self._is_confirmation:
            grace_ns = max(settings.grace_ns, min(2 * self._pass_ns, self._timeout_end_ns - now_ns))
            grace_ns *= not self._is_damaged
            # The wait grows with the age of the call, so a sensor that is long asleep causes few rebuilds.
            self._grace_end_ns = now_ns + max(grace_ns, (now_ns - self._start_ns) // 2 * (self._rebuild_count > 2))
        elif self._is_count_final():
            self._monitor.check_coverage(self._count)
            yield from self._send_reply()
        elif self._rebuild_count == _MAX_REBUILDS or now_ns - self._start_ns > MAX_WAIT_NS:
            self._monitor.check_coverage(self._count, f"the tree is incomplete after {self._rebuild_count} rebuilds")
        else:
            self._rebuild_count += 1
            self._previous_count = 0 if self._is_damaged else self._count
            self._build_tree()

    def _is_count_final(self) -> bool:
        """Return whether this tree and the previous one lost no report and gave the same count."""
        assert self._call
        return (
            (self._settings.can_fail or not self._call.knows_size)
            and not (self._is_confirmation or self._is_damaged)
            and self._count == self._previous_count
            and self._is_epoch_late
        )

    def _send_reply(self) -> Steps[None]:
        call, self._expected_count = self._call, self._count
        assert call
        flags, result, total = packets.IS_FINAL, b"", self._combine_parts()
        if call.respond and not self._is_confirmation:
            flags = (
                packets.IS_FINAL * (not self._settings.needs_confirmation) | packets.IS_SCATTERED * call.is_scattered
            )
            result = call.respond(total, self._count)
        self.decided_count += flags & packets.IS_FINAL
        yield from self._forward_reply(flags, result)
        if not call.respond:
            self._result = total
