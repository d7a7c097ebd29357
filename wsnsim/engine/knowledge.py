"""What a sensor can know without receiving it, and the record of which configured knowledge a run has used."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from wsnsim.consensus.plan import Plan
from wsnsim.data.source import Readings
from wsnsim.engine.api.payloads import copy_read_only
from wsnsim.engine.api.requests import CollectiveSignature
from wsnsim.engine.api.sensor import SensorId
from wsnsim.engine.link.layer import LinkLayer


class LocalKnowledge:
    """Each getter takes a sensor's index. Those of configured knowledge add their name to `assumptions`."""

    def __init__(self, link_layer: LinkLayer, plan: Plan) -> None:
        self._link_layer, self._plan = link_layer, plan
        self.assumptions: set[str] = set()
        self.readings: Readings

    def note_collective(self, signature: CollectiveSignature) -> None:
        """Add the knowledge that the plan hands to the sensors for a call with `signature`."""
        settings, channel = self._plan.settings, self._plan.channel
        if channel.network.movement and signature.name in ("average", "iterate"):
            self.assumptions.add("neighbor_updates")
        if signature.name == "iterate":
            self.assumptions |= {"neighbors", "weights"}
            return
        self.assumptions.add("round_budget")
        if signature.name == "average":
            self.assumptions |= {"neighbors", "weights"}
            if signature.bounds or settings.range:
                self.assumptions.add("input_range")
        if not channel.is_collision_free or channel.has_link_loss:
            self.assumptions.add("link_quality")
        if channel.detects_failures:
            self.assumptions |= {"timeout", "topology"}

    def note_rounds(self, has_rounds: bool) -> None:
        """Add what the MAC relies on, in a run that `has_rounds` or only single frames."""
        if has_rounds:
            self.assumptions.add("round_synchronization")
        if self._plan.channel.is_collision_free:
            self.assumptions.add("collision_free_schedule")

    def get_neighbors(self, index: int) -> tuple[SensorId, ...]:
        """Return the ids that sensor `index` could receive from at deployment, ascending."""
        self.assumptions.add("neighbors")
        network = self._plan.network
        return tuple(network.ids[network.source[self._get_links(index)]].tolist())

    def get_weights(self, index: int) -> Mapping[SensorId, float]:
        """Return the weight that sensor `index` gives to each of its neighbors."""
        self.assumptions.add("weights")
        weights = self._plan.link_weights[self._get_links(index)].tolist()
        return MappingProxyType(dict(zip(self.get_neighbors(index), weights, strict=True)))

    def _get_links(self, index: int) -> slice:
        return slice(*self._plan.network.link_offsets[index : index + 2])

    def get_network_size(self) -> int:
        """Return the number of sensors with a reading at deployment."""
        self.assumptions.add("network_size")
        return self._network_size

    @cached_property
    def _network_size(self) -> int:
        return int(np.count_nonzero(self.readings.has_reading))

    def get_position(self, index: int) -> np.ndarray | None:
        """Return the current coordinates of sensor `index`, or None if the network has none."""
        self.assumptions.add("position")
        tracker = self._link_layer.tracker
        positions = tracker.get_positions() if tracker else self._link_layer.network.positions
        return None if positions is None else copy_read_only(positions[index])

    def move_sensor(self, index: int, position: ArrayLike, speed: float) -> None:
        """Start a straight move of sensor `index` to `position` at `speed`."""
        if not (tracker := self._link_layer.tracker):
            raise ValueError("move_to needs network.mobility: {kind: steered}")
        tracker.move_sensor(index, position, speed)

    def get_reading(self, index: int) -> np.ndarray:
        """Return the latest reading of sensor `index`."""
        if (log := self.readings.log) is None:
            return self.get_readings().values[index].copy()
        return log.get_value(index, self._link_layer.clock.now_ns)

    def get_readings(self) -> Readings:
        """Return the latest readings of all sensors."""
        if (tracker := self._link_layer.tracker) and self.readings.source_positions is not None:
            return self.readings.move_to(tracker.get_positions())
        return self.readings.replay_to(self._link_layer.clock.now_ns)

    def get_battery_j(self, index: int) -> float | None:
        """Return the energy that sensor `index` has left, or None without a battery."""
        link_layer = self._link_layer
        if not (capacity_j := link_layer.radio.battery_j):
            return None
        spent_j = link_layer.accounting.compute_current_j(index, link_layer.mac.get_receive_us(index))
        return max(capacity_j - spent_j, 0.0)
