"""`average` and `maximum` of the readings: one consensus call each, two under noise, or one call on the tree."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.calls import reduce_all
from wsnsim.engine.api.routing.costs import ARRAY_HEADER_BYTES, TreeCallEstimate
from wsnsim.engine.api.sensor import Bounds, Program, Sensor, Steps
from wsnsim.engine.collectives.accuracy import describe_maximum_error
from wsnsim.protocols.base import (
    PROTOCOLS,
    CallEstimate,
    DeploymentParameters,
    Evaluation,
    RepeatableProtocol,
    Report,
    compare_states,
    get_initial_readings,
    number_columns,
)
from wsnsim.radio.frames import NUMBER_BYTES

_MAX_COPIES = 4096
_MAX_COPIED_ELEMENTS = 20_000_000
"""The total over all sensors, if every sensor floods its copies."""


class Aggregate(RepeatableProtocol):
    method: Literal["consensus", "tree", "gossip"] = "consensus"
    """Consensus among neighbors; up a routing tree and back down, which is exact but needs a sink; or gossip of all
    readings, which is the default under mobility or restarts."""

    def estimate_tree_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[TreeCallEstimate]:
        size = ARRAY_HEADER_BYTES + NUMBER_BYTES * deployment.dimension_count
        return [TreeCallEstimate(size, down_bytes=size)]

    @abstractmethod
    def compute_exact(self, values: np.ndarray) -> np.ndarray:
        """Return the exact aggregate of `values`, which are by [sensor, dimension]."""

    def run_centralized(self, readings: Readings, deployment: DeploymentParameters, report: Report) -> list[Any]:
        return [self.compute_exact(readings.values)] * len(readings.values)

    def evaluate_outputs(self, readings: Readings, deployment: DeploymentParameters, outputs: list[Any]) -> Evaluation:
        estimates, exact = np.array(outputs), self.compute_exact(readings.values)
        metrics = {"error": float(abs(estimates - exact).max())}
        shortfalls = self._list_exact_shortfalls(readings, deployment, estimates) if self.method != "consensus" else ()
        return Evaluation(
            number_columns("output", estimates), metrics, shortfalls, compute_errors=compare_states(exact)
        )

    def _list_exact_shortfalls(
        self, readings: Readings, deployment: DeploymentParameters, estimates: np.ndarray
    ) -> tuple[str, ...]:
        """Return a shortfall unless `estimates` are exact up to rounding, for the survivors' `readings` or for all."""
        for values in (readings.values, get_initial_readings(readings, deployment).values):
            rounding = len(values) * np.spacing(abs(values).max(axis=0))
            if (abs(estimates - self.compute_exact(values)) <= rounding).all():
                return ()
        return (f"the outputs are the {self.kind} of neither the survivors' readings nor all readings",)


@PROTOCOLS.add
class Average(Aggregate):
    """Every sensor outputs the mean of all readings."""

    kind: Literal["average"] = "average"

    @property
    def checks_outputs(self) -> bool:  # type: ignore[override]
        return self.method != "consensus"

    def build_program(self, deployment: DeploymentParameters) -> Program:
        if self.uses_tree:
            return lambda sensor: _reduce_on_tree(sensor, "sum", np.divide)
        bounds = _choose_bounds(deployment)
        return lambda sensor: sensor.average(sensor.reading, bounds)

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate]:
        if self.uses_tree:
            return []
        spread = None if _choose_bounds(deployment) else np.ptp(readings.values, axis=0)
        return [CallEstimate("average", deployment.dimension_count, spread=spread)]

    def compute_exact(self, values: np.ndarray) -> np.ndarray:
        return values[0] + np.ascontiguousarray((values - values[0]).T).mean(axis=1)


@PROTOCOLS.add
class Maximum(Aggregate):
    """Every sensor outputs the largest reading, in each dimension."""

    kind: Literal["maximum"] = "maximum"

    def build_program(self, deployment: DeploymentParameters) -> Program:
        if self.uses_tree:
            return lambda sensor: _reduce_on_tree(sensor, "max", lambda maximum, _: maximum)
        if (copy_count := _count_copies(deployment)) > 1:
            return lambda sensor: _find_noisy_maximum(sensor, deployment, copy_count)
        return lambda sensor: sensor.maximum(sensor.reading)

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate]:
        if self.uses_tree:
            return []
        values, width = readings.values, deployment.dimension_count
        workload = [CallEstimate("maximum", width, real_count=width)]
        if (copy_count := _count_copies(deployment)) > 1:
            threshold = self.compute_exact(values) - deployment.relay_error_bound
            fraction = (values >= threshold).any(axis=1).mean()
            workload.append(CallEstimate("flood", math.ceil(fraction * copy_count * width)))
        return workload

    def compute_exact(self, values: np.ndarray) -> np.ndarray:
        return values.max(axis=0)

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        return ["data_scale", "network_size", "noise_level"] if deployment.relays_maxima and not self.uses_tree else []

    def evaluate_outputs(self, readings: Readings, deployment: DeploymentParameters, outputs: list[Any]) -> Evaluation:
        evaluation = super().evaluate_outputs(readings, deployment, outputs)
        if self.uses_tree or not deployment.noise:
            return evaluation
        initial = get_initial_readings(readings, deployment)
        # The reading of a failed sensor counts in the spread only as far as the outputs reflect it.
        reflected = np.min(outputs, axis=0).clip(max=initial.values.max(axis=0))
        survivor_spread = np.ptp(readings.values, axis=0)
        spread = survivor_spread + (reflected - self.compute_exact(readings.values)).clip(0)
        tolerance = deployment.noise_tolerance * np.where(survivor_spread, spread, spread.max())
        message = describe_maximum_error(
            np.array(outputs), initial.values, np.isin(initial.ids, readings.ids), tolerance
        )
        hint = "; set consensus.tolerance to accept that" if spread.any() else ", as all readings are equal"
        shortfalls = (f"{message} under radio.noise of {deployment.noise:g}{hint}",) if message else ()
        return replace(evaluation, shortfalls=shortfalls)


def _reduce_on_tree(sensor: Sensor, operator: str, finish: Callable[[Any, int], Any]) -> Steps[np.ndarray]:
    """Return the sink's `finish(total, sensor_count)`, where `total` is all readings combined by `operator`."""
    sensor.phase = "tree"
    sensor.report(sensor.reading)
    result = yield from reduce_all(sensor, sensor.reading, operator, finish)
    sensor.report(result)
    return result


def _choose_bounds(deployment: DeploymentParameters) -> Bounds | None:
    """Return the readings' configured bounds, unless the planned rounds need their true spread."""
    return None if deployment.noise and not deployment.has_fixed_rounds else deployment.reading_bounds


def _count_copies(deployment: DeploymentParameters) -> int:
    """Return how many copies of a reading bring a relayed maximum within the allowed error."""
    if not deployment.relays_maxima:
        return 1
    error_ratio = deployment.relay_error_bound / deployment.scale.min_range / deployment.noise_tolerance
    limit = _MAX_COPIED_ELEMENTS // (deployment.sensor_count**2 * deployment.dimension_count)
    return max(1, min(math.ceil(min(error_ratio, _MAX_COPIES) ** 2), _MAX_COPIES, limit))


def _find_noisy_maximum(sensor: Sensor, deployment: DeploymentParameters, copy_count: int) -> Steps[np.ndarray]:
    """Return the maximum from means of `copy_count` copies, flooded by its possible holders."""
    estimate = yield from sensor.maximum(sensor.reading)
    is_candidate = (sensor.reading >= estimate - deployment.relay_error_bound).any()
    sensor.phase = "copies"
    copies = np.tile(sensor.reading, (copy_count, 1)) if is_candidate else None
    received = yield from sensor.flood(copies)
    return np.mean(list(received.values()), axis=1).max(axis=0) if received else estimate
