"""A run of `method: gossip`: its configuration, each sensor's computation, and the check that the sensors agree."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wsnsim.data.source import Readings
from wsnsim.engine.api.sensor import Sensor, Steps
from wsnsim.errors import format_list
from wsnsim.protocols.base import RepeatableProtocol
from wsnsim.protocols.gossip import MAX_IDLE_ROUNDS, GossipSettings, gather_readings
from wsnsim.simulation.setup import Setup

_PERIOD_MARGIN = 0.1
"""Sensors stop this fraction of a period before its end."""


def configure_gossip(setup: Setup, start_s: float) -> GossipSettings:
    """Return the settings for the network, radio and failures of `setup`, for a run that begins at `start_s`."""
    plan, scenario, count = setup.plan, setup.scenario, setup.network.sensor_count
    assert isinstance(scenario.protocol, RepeatableProtocol)
    settings = GossipSettings(count, setup.deployment.dimension_count, 0, 0)
    if setup.network.movement:
        plan = plan.exclude_weak_links()  # They are contacts that have yet to come, which `contact_timeout_s` covers.
    # A reading needs a request for its block, and the reply. Failures can stretch a path to every sensor.
    spread_rounds = plan.compute_spread_rounds(count, uses_planned_rounds=True)
    hop_rounds = 2 * settings.block_count * min(plan.loss_burst_bound, spread_rounds)
    timeout_rounds = spread_rounds + count + hop_rounds
    settings = replace(
        settings,
        timeout_rounds=min(timeout_rounds, MAX_IDLE_ROUNDS),
        linger_rounds=min(hop_rounds, MAX_IDLE_ROUNDS),
        round_period_s=scenario.radio.round_period_s,
    )
    if movement := setup.network.movement:
        motion = movement.create_motion()
        contact_s = movement.radius / (4 * motion.max_speed) if motion.max_speed else math.inf
        settings = replace(
            settings,
            contact_timeout_s=motion.estimate_mixing_s(movement.radius),
            contact_interval_s=min(contact_s, motion.max_interval_s),
        )
    if period_s := scenario.protocol.period_s:
        margin_s = max(_PERIOD_MARGIN * period_s, scenario.radio.round_period_s or 0)
        return replace(settings, deadline_s=start_s + period_s - margin_s)
    return replace(
        settings,
        restart_s=max((failure.recover_s or 0 for failure in scenario.failures), default=0),
        restart_round=max((failure.recover_round or 0 for failure in scenario.failures), default=0),
    )


class GossipRun:
    """Its `run_sensor` is the program of all sensors, relays included."""

    def __init__(self, setup: Setup, start_s: float) -> None:
        self._setup, self._settings = setup, configure_gossip(setup, start_s)
        self._ranks = {id_: rank for rank, id_ in enumerate(setup.network.ids.tolist())}
        self._outputs_by_input: dict[tuple[bytes, bytes], list[Any]] = {}
        """Sensors that have gathered the same readings share one computation."""
        self._gathered: dict[int, np.ndarray] = {}
        """For the observer: by sensor index, the indices whose readings it has used."""
        self.assumptions = {"roster", "timeout", "round_synchronization"}
        if self._settings.restart_s or self._settings.restart_round:
            self.assumptions.add("restart_deadline")

    def run_sensor(self, sensor: Sensor) -> Steps[Any]:
        """Return the output of `sensor`: the centralized one, for the readings that it has gathered."""
        sensor.phase, rank, protocol = "gossip", self._ranks[sensor.id], self._setup.scenario.protocol
        assert isinstance(protocol, RepeatableProtocol)
        sensor.reading = self._setup.readings.values[rank]  # A restart keeps the reading of the run's start.
        if is_sensing := not np.isnan(sensor.reading).any():
            sensor.report(protocol.get_initial_state(sensor.reading))
        ranks, values = yield from gather_readings(sensor, rank, self._settings)
        if not is_sensing:
            return None
        has_reading = ~np.isnan(values).any(axis=1)
        ranks, values = ranks[has_reading], values[has_reading]
        if (key := (ranks.tobytes(), values.tobytes())) not in self._outputs_by_input:
            readings = Readings(values, scale=self._setup.deployment.scale, ids=self._setup.network.ids[ranks])
            self._outputs_by_input[key] = protocol.run_centralized(readings, self._setup.deployment, lambda _: None)
        self._gathered[rank], output = ranks, self._outputs_by_input[key][np.searchsorted(ranks, rank)]
        sensor.report(protocol.get_final_state(output, self._setup.deployment))
        return output

    def check_agreement(self, has_output: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
        """Return the indices whose readings all sensors that `has_output` have used, or None and the shortfall."""
        if not (indices := np.flatnonzero(has_output).tolist()):
            return None, []
        sizes = np.array([len(self._gathered[index]) for index in indices])
        union = np.unique(np.concatenate([self._gathered[index] for index in indices]))
        if (sizes == len(union)).all():
            return union, []
        ids, settings = self._setup.network.ids[indices][sizes == sizes.min()], self._settings
        cause = "were not connected to the rest"
        cause += " in time" if settings.deadline_s < math.inf or settings.contact_timeout_s else ""
        return None, [f"the sensors {format_list(ids)} {cause}, and have {sizes.min():,} of {len(union):,} readings"]
