"""`engine: events`: each sensor's process runs a collective round by round from its inbox."""

from typing import Any

import numpy as np
import simpy

from wsnsim.engine.api.sensor import Steps
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.kernel.state import Reception
from wsnsim.engine.processes import ProcessManager


class ReferenceEngine:
    """Runs `collective` in the sensors' `processes`, which are waiting for `barrier`."""

    def __init__(self, collective: Collective, processes: ProcessManager, barrier: simpy.Event) -> None:
        self._processes, self._barrier = processes, barrier
        self._inboxes: dict[int, list[Reception]] = {}
        processes.resume(barrier, self._receive_rounds)
        participants = np.flatnonzero(collective.is_participant)
        for relay in np.setdiff1d(participants, collective.members).tolist():
            processes.start_relay(self._receive_rounds(relay))

    def _receive_rounds(self, index: int) -> Steps[None]:
        while collective := (yield self._barrier):
            if collective.link_layer.alive[index] or collective.updates_failed_sensors:
                collective.receive_messages(index, self._inboxes[index])

    def run_round(self, collective: Collective) -> None:
        """Transmit one round of `collective`, fill the inboxes, and resume the sensors."""
        link_layer, network = collective.link_layer, collective.network
        participants = np.flatnonzero(collective.is_participant).tolist()
        bodies: list[Any] = [None] * network.sensor_count
        frame_counts, payload_bytes = np.zeros((2, network.sensor_count), np.int64)
        for i in participants:
            bodies[i], frame_counts[i], payload_bytes[i] = collective.build_message(i)
        link_layer.set_offered_load(frame_counts, payload_bytes, collective.is_participant)
        delivery_mask, cells = link_layer.transmit_rounds(1), link_layer.ordering.link_cells
        link_masks = (
            np.broadcast_to(np.uint8(1), (len(cells), int(frame_counts.max())))
            if delivery_mask is None
            else delivery_mask[0].T[cells]
        )
        noise_keys = (
            link_layer.compute_reception_keys()[cells] if link_layer.radio.noise else np.zeros(len(cells), np.uint64)
        )
        link_bodies = [bodies[sender] for sender in network.source.tolist()]
        receptions = list(zip(range(len(cells)), link_bodies, link_masks, noise_keys, strict=True))
        offsets = network.link_offsets.tolist()
        for i in participants:
            links = range(offsets[i], offsets[i + 1])
            self._inboxes[i] = [receptions[link] for link in links if link_bodies[link] is not None]
        self._processes.resume(self._barrier, collective)
