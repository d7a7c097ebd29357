"""The communicator of a clustering sensor, and the redundancy that it uses against noise.

Under noise every sensor receives different values, so reals are sent in several copies, and one sensor computes the
final clustering for all.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wsnsim.clustering.communicator import Communicator
from wsnsim.clustering.lloyd import Lloyd
from wsnsim.clustering.solution import Solution
from wsnsim.engine.api.routing.calls import scatter_results
from wsnsim.engine.api.sensor import Sensor, SensorId, Steps
from wsnsim.protocols.base import CallEstimate, DeploymentParameters
from wsnsim.randomness import compute_id_keys

type Received = Mapping[SensorId, Any]
"""The result of a flood: payloads by sender, in ascending id order."""

_TARGET_PRECISION = 1e-4
"""The error that the default copy count aims for, as a fraction of the length scale."""
_MAX_COPIES, _MAX_RELAYED_ELEMENTS = 1024, 32_768
"""Limits on the default copy count, and on the elements that one sensor then relays per call."""
_MAX_REQUIRED_COPIES, _MAX_STORED_ELEMENTS = 16_384, 30_000_000
"""Higher limits for when the tolerance requires more copies. Elements are over all sensors."""
_MAX_TIE_FRACTION = 2e-3
"""The largest tie tolerance, as a fraction of the length scale. A larger one would misclassify too many near-ties,
unless there are so few sensor pairs that a near-tie is unlikely."""


class RedundancyPlan:
    """The copy count and error bounds that all sensors of a run share."""

    def __init__(
        self, deployment: DeploymentParameters, length_scale: float, copy_count: int | None, uses_averages: bool
    ) -> None:
        """Plan to resolve `length_scale`, with `copy_count` copies of each real or a default.

        `uses_averages` says whether the compared values are results of averages.
        """
        self.deployment, self.length_scale = deployment, length_scale
        self.copy_count = copy_count or _choose_copy_count(deployment, length_scale)
        self.error_bound = (
            deployment.relay_error_bound / math.sqrt(self.copy_count) + uses_averages * deployment.residual_error
        )
        """A high-probability bound on the noise in a communicated value."""
        max_tolerance = max(_MAX_TIE_FRACTION, 0.25 / deployment.sensor_count**2) * length_scale
        self.tie_tolerance = self.error_bound if self.error_bound <= max_tolerance else 0.0
        """Distances that differ by less are treated as equal."""
        self._cache: dict[tuple[int, str], tuple[Received, Any]] = {}

    def compute_once[T](self, received: Received, function: Callable[[Received], T], name: str) -> T:
        """Return the pure `function(received)`, cached by `name` and the identity of `received`."""
        if (key := (id(received), name)) not in self._cache:
            self._cache[key] = received, function(received)
        return self._cache[key][1]

    def get_ranks(self, received: Received) -> dict[SensorId, int]:
        """Return the index of each sender in `received`."""
        return self.compute_once(received, lambda ids: {id_: i for i, id_ in enumerate(ids)}, "ranks")

    def estimate_agreement_calls(self, cluster_count: int) -> list[CallEstimate]:
        """Return the collective calls of `agree_on_solution` for `cluster_count` clusters."""
        deployment, width = self.deployment, self.copy_count * self.deployment.dimension_count
        # The leader's one payload costs as much as an equal fraction of it from every sensor.
        announcement = CallEstimate("flood", 3 + cluster_count * width // deployment.sensor_count)
        return [CallEstimate("flood", width, real_count=width), *([announcement] if deployment.noise else [])]


class DistributedCommunicator(Communicator):
    """The collective operations of one sensor, implemented by consensus calls."""

    def __init__(self, plan: RedundancyPlan, sensor: Sensor) -> None:
        self.plan, self.sensor = plan, sensor
        self.node_count, self.phase_prefix = plan.deployment.sensor_count, ""

    def reduce_max(self, integers: np.ndarray) -> Steps[np.ndarray]:
        self.sensor.phase = f"{self.phase_prefix} vote"
        return self.sensor.maximum(integers, assured=True)

    def broadcast_value(self, value: np.ndarray) -> Steps[np.ndarray]:
        self.sensor.phase = f"{self.phase_prefix} maximum"
        if self.plan.copy_count == 1:
            return self.sensor.maximum(value)
        return self._broadcast_copies(value)

    def _broadcast_copies(self, value: np.ndarray) -> Steps[np.ndarray]:
        return _average_copies((yield from self.sensor.maximum(self._replicate_value(value))))

    def reduce_mean(self, value: np.ndarray, bound: float | None = None) -> Steps[np.ndarray]:
        """Return the mean of a `value` within ±`bound`, which defaults to the length scale."""
        self.sensor.phase = f"{self.phase_prefix} average"
        bound = bound or self.plan.length_scale
        return self.sensor.average(value, bounds=(-bound, bound))

    def start_lloyd(self, point: np.ndarray, phase_prefix: str) -> Lloyd:
        """Return the k-means state for this sensor's `point`, and set the `phase_prefix`."""
        self.phase_prefix, ids = phase_prefix, _to_id_array([self.sensor.id])
        return build_lloyd(self, ids, point[None], self.plan.deployment, self.plan.tie_tolerance)

    def agree_on_solution(
        self, value: np.ndarray, cluster: Callable[[np.ndarray, np.ndarray], Solution], phase: str
    ) -> Steps[tuple[Solution, int]]:
        """Flood `value`, and return `cluster(ids, values)` and this sensor's row in it."""

        def cluster_received(received: Received) -> Solution:
            values = _average_copies(np.stack(list(received.values()), axis=1))
            return cluster(_to_id_array(list(received)), values)

        sensor, plan = self.sensor, self.plan
        sensor.phase = phase
        received = yield from sensor.flood(self._replicate_value(value))
        if not plan.deployment.noise:
            solution = plan.compute_once(received, cluster_received, phase)
            return solution, plan.get_ranks(received)[sensor.id]
        # No two sensors hold the same values, so the one with the lowest id announces its solution.
        sensor.phase, row = "announcement", list(received).index(sensor.id)
        if row == 0:
            solution = cluster_received(received)
            yield from sensor.flood(self._encode_solution(tuple(received), solution))
            return solution, row
        for ids, labels, rows, centroids, *status in (yield from sensor.flood(None)).values():
            if sensor.id in ids:
                solution = Solution(labels, _average_copies(centroids)[rows], *status)
                return solution, ids.index(sensor.id)
        return cluster_received(received), row

    def _encode_solution(self, ids: tuple[SensorId, ...], solution: Solution) -> tuple[Any, ...]:
        """Return the payload that announces `solution`, with each distinct centroid once."""
        centroids, rows = np.unique(solution.centroids, axis=0, return_inverse=True)
        labels, copies = solution.labels.astype(np.int32), self._replicate_value(centroids)
        return ids, labels, rows.astype(np.int32), copies, solution.step_count, solution.is_finished

    def _replicate_value(self, value: np.ndarray) -> np.ndarray:
        return np.repeat(value[None], self.plan.copy_count, axis=0)


def solve_at_sink(
    sensor: Sensor, point: np.ndarray, cluster: Callable[[np.ndarray, np.ndarray], Solution]
) -> Steps[Solution]:
    """Send `point` up the tree, and return the row of `sensor` in the sink's `cluster(ids, points)`.

    Only a label and a centroid come back, so only the sink's solution has the step count and the metrics.
    """
    status: tuple[Any, ...] = ()

    def cluster_collected(points: Received) -> dict[SensorId, Any]:
        nonlocal status
        solution = cluster(_to_id_array(list(points)), np.stack(list(points.values())))
        status = solution[2:]
        return dict(zip(points, zip(solution.labels.tolist(), solution.centroids, strict=True), strict=True))

    sensor.phase = "tree"
    label, centroid = yield from scatter_results(sensor, point, cluster_collected)
    return Solution(np.array([label]), centroid[None], *status)


def build_lloyd(
    communicator: Communicator,
    ids: np.ndarray,
    points: np.ndarray,
    deployment: DeploymentParameters,
    tie_tolerance: float,
) -> Lloyd:
    """Return the k-means state of a node that holds the `points` of the sensors `ids`."""
    keys = compute_id_keys(ids) ^ deployment.seed.key("kmeans")
    return Lloyd(communicator, points, keys, deployment.scale.span, tie_tolerance)


def _choose_copy_count(deployment: DeploymentParameters, length_scale: float) -> int:
    """Return the copies for the target precision, or more if the noise tolerance requires them."""
    error, sensor_count = deployment.relay_error_bound, deployment.sensor_count
    element_count = sensor_count * deployment.dimension_count
    target_count = math.ceil(min(error / length_scale / _TARGET_PRECISION, _MAX_COPIES) ** 2)
    count = max(1, min(target_count, _MAX_RELAYED_ELEMENTS // element_count, _MAX_COPIES))
    tolerance = min(error, deployment.noise_tolerance * deployment.scale.spread)
    limit = min(_MAX_REQUIRED_COPIES, _MAX_STORED_ELEMENTS / (sensor_count * element_count))
    if tolerance and error / tolerance <= math.sqrt(limit):
        return max(count, math.ceil((error / tolerance) ** 2))
    return count


def _average_copies(copies: np.ndarray) -> np.ndarray:
    """Return the mean along axis 0, exactly if all `copies` are equal, however large they are."""
    if len(copies) == 1:
        return copies[0].copy()
    origin = np.where(np.isfinite(copies[0]), copies[0], 0.0)
    return origin + (copies - origin).mean(axis=0)


def _to_id_array(ids: list[SensorId]) -> np.ndarray:
    return np.array(ids, object if isinstance(ids[0], str) else np.int64)
