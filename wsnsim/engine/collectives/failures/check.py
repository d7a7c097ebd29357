"""The failure check, by which sensors agree on who has failed before a collective call ends.

All sensors send heartbeats for a timeout. One that misses a neighbor's raises an alarm, which max-consensus spreads in
the rounds of the current plan: every sensor has a path of live sensors to the nearest failure. Only after an alarm do
they flood the ids concerned, and then the vetoes of those who have received these sensors' heartbeats. From both, each
derives the same new plan. A suspect whose heartbeat is received again is cleared in the same way.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wsnsim.consensus.plan import Plan
from wsnsim.engine.api.requests import SILENT, CollectiveSignature, PendingCollective
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.flood import Flood
from wsnsim.engine.collectives.flood_memory import check_announcement_memory
from wsnsim.engine.collectives.vector import AuxiliaryMaximum
from wsnsim.engine.observation.views import StateView
from wsnsim.radio.frames import FLOOD_HEADER_BYTES, VectorFraming

_PHASE = "failure check"


def iterate_failure_check(checked: Collective) -> Iterator[Collective]:
    """Yield the stages of a failure check among the participants of `checked`, and update its detector."""
    detector, network, alive = checked.failure_detector, checked.network, checked.link_layer.alive
    alarm = Alarm(checked)
    detector.start_interval()
    alarm.stage_end = alarm.plan.loss_burst_bound
    alarm.round_count += alarm.stage_end
    yield alarm
    detector.end_interval(checked.is_participant)
    links = detector.find_contradicting_links(checked.is_participant)
    alarm.raise_alarm(network.target[links])
    alarm.stage_end = alarm.round_count
    yield alarm
    is_alarmed = np.zeros(network.sensor_count, bool)
    sensors = np.flatnonzero(checked.is_participant & alive)
    is_alarmed[sensors] = alarm.state.compute_estimates(sensors, 0)[:, 0] > 0
    if is_alarmed.any():
        yield from _iterate_announcements(checked, links, is_alarmed)


def _iterate_announcements(checked: Collective, links: np.ndarray, is_alarmed: np.ndarray) -> Iterator[Collective]:
    """Yield the floods in which the receivers of `links` announce their senders, and others veto them.

    The floods take the rounds of the plan without all announced sensors. A real sensor would derive that plan step by
    step: the plan for the ids that it has so far lasts until it receives the nearest other one.
    """
    detector, network = checked.failure_detector, checked.network
    announced = np.unique(network.source[links])
    suspicion = detector.derive_suspicion(announced)
    yield (announcement := Announcement(checked, suspicion.plan, links))
    is_known = announcement.is_known
    is_vetoing = ~detector.is_silent & np.isin(network.source, announced[~detector.is_suspected[announced]])
    links = np.flatnonzero(is_vetoing & (checked.is_participant & checked.link_layer.alive)[network.target])
    links = links[is_known[network.target[links], np.searchsorted(announced, network.source[links])]]
    yield (veto := Announcement(checked, suspicion.plan, links))
    is_known[:, np.isin(announced, network.source[links])] &= ~veto.is_known
    sensors = np.flatnonzero(checked.is_participant & checked.link_layer.alive)
    is_accepted = _find_majority_view(is_known[sensors], detector.get_groups()[sensors])
    if is_accepted.any():
        detector.adopt_suspicion(suspicion if is_accepted.all() else detector.derive_suspicion(announced[is_accepted]))
        sensors = sensors[~detector.is_suspected[sensors]]
        detector.check_agreement(sensors, is_alarmed[sensors], "whether a sensor had failed")
        detector.check_agreement(sensors, is_known[sensors], "which sensors had failed")


def _find_majority_view(is_known: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the columns of `is_known` that are true in at least half of the rows of one of `groups`."""
    if is_known.all():
        return is_known.all(axis=0)
    return np.any([is_known[groups == group].mean(axis=0) >= 0.5 for group in np.unique(groups)], axis=0)


class Alarm(AuxiliaryMaximum):
    """Max-consensus on one byte, whose frames are the heartbeats, in a pause of the collective `checked`."""

    def __init__(self, checked: Collective) -> None:
        signature = CollectiveSignature("maximum", integer_bytes=1, uses_planned_rounds=True)
        inputs = dict.fromkeys(checked.live_members.tolist(), np.float64(0).tobytes())
        super().__init__(PendingCollective(signature, None, inputs, {np.dtype(np.uint8)}), checked, _PHASE)

    def raise_alarm(self, sensors: np.ndarray) -> None:
        """Set the value of `sensors`, which may be relays without one, to 1."""
        positions = np.unique(self.link_layer.ordering.positions[sensors])
        self.state.values[:, positions] = 0
        self.state.add_values(positions, np.ones((1, len(positions))))

    def observe_rounds(self) -> None:
        self.failure_detector.observe_rounds()


class Announcement(Flood):
    """A flood under `plan` of the senders' ids of `links`, each from its receiver, in a pause of `checked`."""

    phase = _PHASE

    def __init__(self, checked: Collective, plan: Plan, links: np.ndarray) -> None:
        self._checked, self._survivor_plan, self._reporters = checked, plan, checked.network.target[links]
        distinct, self._fragments = np.unique(checked.network.source[links], return_inverse=True)
        self._subjects = set(distinct.tolist())
        check_announcement_memory(checked.network.sensor_count, len(distinct))
        signature = CollectiveSignature("flood", uses_planned_rounds=True)
        call = PendingCollective(signature, None, dict.fromkeys(checked.live_members.tolist()))
        super().__init__(call, checked.failure_detector, caps_noise_error=False)
        self.observed_width, self.stage_end = checked.observed_width, self.round_count

    def _get_payload(self, call: PendingCollective, index: int) -> tuple[Any, int]:
        return None, 0 if index in self._subjects else SILENT

    def _list_first_holders(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort((self._fragments, self._reporters))
        return self._reporters[order], self._fragments[order]

    def get_survivor_plan(self) -> Plan:
        return self._survivor_plan.adapt_to_framing(VectorFraming(len(self._subjects) or 1, FLOOD_HEADER_BYTES))

    def get_view(self) -> StateView:
        return self._checked.get_view()
