"""Construction and checking of the network, readings and plan before the first round."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import psutil

from wsnsim.clock import NS_PER_S
from wsnsim.consensus.plan import Plan
from wsnsim.data.source import Readings
from wsnsim.engine.collectives.operands import MAX_REAL_MAGNITUDE
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.protocols.base import CallEstimate, DeploymentParameters, MemoryEstimate
from wsnsim.radio.channel import Channel
from wsnsim.randomness import Seed
from wsnsim.readers.skipped_rows import collect_skipped_rows
from wsnsim.simulation.byzantine import check_byzantine
from wsnsim.simulation.costs import check_flood_limits, estimate_memory_bytes
from wsnsim.simulation.methods import check_method
from wsnsim.simulation.scenario import Scenario
from wsnsim.simulation.tree import check_tree


@dataclass(frozen=True)
class Setup:
    """The inputs of a run, built from its scenario."""

    scenario: Scenario
    seed: Seed
    network: Network
    readings: Readings
    plan: Plan
    deployment: DeploymentParameters
    workload: list[CallEstimate] | None
    memory_bytes: float
    """The estimated peak memory of the run."""

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        """Return the setup of `scenario`. Raises `InputError` if the run is invalid or would not fit in memory."""
        seed = Seed(scenario.seed, scenario.replicate)
        with collect_skipped_rows() as skipped_counts:
            network = scenario.network.build_network(seed)
        readings = scenario.protocol.load_readings(scenario.data, network, seed)
        readings = replace(readings, rows_skipped=readings.rows_skipped + sum(skipped_counts.values()))
        if (participants := scenario.network.select_participants(network)) is not None:
            network, readings = (
                network.select_sensors(participants),
                scenario.data.fit_scale(readings.select_sensors(participants)),
            )
        source_readings = readings.exclude_relays()
        if abs(source_readings.values).max(initial=0) >= MAX_REAL_MAGNITUDE:
            raise InputError(f"readings must be under {MAX_REAL_MAGNITUDE:g} in magnitude", "data")
        channel = Channel(network, scenario.radio, seed, scenario.failures, scenario.byzantine)
        _ = channel.failing_sensors  # Raises if a failure names an unknown sensor.
        plan = Plan(scenario.consensus, channel, readings.relays)
        check_method(scenario.protocol, plan)
        check_byzantine(scenario.protocol, channel, readings)
        check_tree(scenario, channel, readings)
        deployment = _make_deployment_parameters(scenario, source_readings, plan, seed)
        scenario.protocol.check_readings(source_readings, deployment)
        uses_gossip = scenario.protocol.uses_gossip
        workload = None if uses_gossip else scenario.protocol.estimate_workload(source_readings, deployment)
        if workload and scenario.engine == "events":
            workload = [call._replace(allows_shortcuts=False) for call in workload]
        engine_memory = MemoryEstimate(estimate_memory_bytes(plan, workload or []), scenario.protocol.memory_hint)
        memory_bytes = _check_memory([engine_memory, *scenario.protocol.estimate_memory(source_readings, deployment)])
        check_flood_limits(plan, workload or [], deployment.sensor_count)
        return cls(scenario, seed, network, readings, plan, deployment, workload, memory_bytes)

    def create_replay(self) -> Callable[[int], Readings]:
        """Return a function from ascending times in ns to the readings then."""
        if not self.network.movement or self.readings.source_positions is None:
            return self.readings.replay_to
        get_positions = self.network.movement.create_replay()
        return lambda time_ns: self.readings.move_to(get_positions(time_ns / NS_PER_S))


def _make_deployment_parameters(scenario: Scenario, readings: Readings, plan: Plan, seed: Seed) -> DeploymentParameters:
    return DeploymentParameters(
        sensor_count=readings.values.shape[0],
        dimension_count=readings.values.shape[1],
        scale=readings.scale,
        seed=seed,
        tolerance=plan.tolerance,
        is_lossy=plan.channel.is_lossy or plan.channel.can_fail,
        noise=plan.noise,
        relay_error_bound=plan.relay_error_bound,
        residual_error=plan.residual_error,
        is_linear=plan.is_linear and not plan.channel.forged_values,
        records_similarity=scenario.record.similarity,
        has_fixed_rounds=plan.settings.rounds is not None,
        can_fail=plan.channel.can_fail,
        has_default_tolerance=plan.settings.tolerance is None,
        reading_bounds=None if plan.settings.range else getattr(scenario.data, "bounds", None),
        relays_maxima=plan.is_maximum_relayed,
    )


def _check_memory(estimates: list[MemoryEstimate]) -> float:
    """Return the sum of `estimates` in bytes. Raises `InputError` if it exceeds the physical memory."""
    required_bytes = sum(estimate.size_bytes for estimate in estimates)
    if required_bytes > 2**30 and required_bytes > (total_bytes := psutil.virtual_memory().total):
        raise InputError(
            f"needs about {required_bytes / 2**30:,.0f} GiB of memory, and this machine has "
            f"{total_bytes / 2**30:,.0f}; {max(estimates).hint}",
            "protocol",
        )
    return required_bytes
