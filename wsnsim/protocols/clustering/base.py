"""The base of `hk` and `kmeans`: their methods, unit scaling, and the evaluation."""

from abc import abstractmethod
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from wsnsim.clustering.communicator import Communicator
from wsnsim.clustering.lloyd import Lloyd
from wsnsim.clustering.metrics import compute_adjusted_rand, compute_objective, find_violations
from wsnsim.clustering.solution import OUTLIER, Solution
from wsnsim.consensus.fixed_point import check_default_tolerance
from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.costs import ARRAY_HEADER_BYTES, TreeCallEstimate
from wsnsim.engine.api.sensor import Program, Sensor, Steps
from wsnsim.errors import InputError
from wsnsim.protocols.base import (
    CallEstimate,
    DeploymentParameters,
    Evaluation,
    RepeatableProtocol,
    Report,
    compare_states,
    get_initial_readings,
    number_columns,
)
from wsnsim.protocols.clustering.communication import (
    DistributedCommunicator,
    RedundancyPlan,
    build_lloyd,
    solve_at_sink,
)
from wsnsim.radio.frames import NUMBER_BYTES

_MIN_RELATIVE_EPSILON = 1e-100
_CENTROID_TOLERANCE = 1e-3
"""As a fraction of the length scale, excluding the noise in a relayed value."""
_ROUNDING_ULPS = 4
_LABEL_BYTES = 4
"""What a label adds to a centroid on the tree."""


class ClusteringProtocol(RepeatableProtocol):
    """All points, centroids and distances in this class are in the units of `data.scale`."""

    epsilon: float | None = Field(None, gt=0, le=1e150)
    """Centroids closer than this count as `violations`."""
    method: Literal["consensus", "flood", "tree", "gossip", "centralized"] = "consensus"
    """The paper's consensus calls; one flood of the readings; their collection at a sink; their gossip; or no radio.
    Mobility, `failures` and `period_s` [change the default](dynamics.md#gossip)."""
    steps: int | None = Field(None, ge=0, le=1_000_000)
    """Run exactly this many steps. Default: until a steady state."""
    copies: int | None = Field(None, ge=1, le=1_000_000)
    """How many copies of each relayed number are sent. Default: 1, or more under noise."""

    @abstractmethod
    def get_length_scale(self, deployment: DeploymentParameters) -> float:
        """Return the distance to which errors are relative."""

    @abstractmethod
    def cluster_points(self, lloyd: Lloyd, deployment: DeploymentParameters, report: Report | None = None) -> Solution:
        """Return the clustering of the points of `lloyd`, whose single node holds all of them."""

    @abstractmethod
    def estimate_clustering_s(self, points: np.ndarray, deployment: DeploymentParameters) -> float:
        """Return the expected run time of `cluster_points` on `points`."""

    @abstractmethod
    def run_consensus(
        self, communicator: DistributedCommunicator, point: np.ndarray, report: Report
    ) -> Steps[Solution]:
        """Return the solution for one sensor's `point` under `method: consensus`."""

    @abstractmethod
    def estimate_consensus_calls(self, readings: Readings, plan: RedundancyPlan) -> list[CallEstimate]:
        """Return the collective calls that `run_consensus` is expected to make."""

    @abstractmethod
    def estimate_cluster_count(self, deployment: DeploymentParameters) -> int:
        """Return the expected number of clusters, for traffic estimates."""

    @property
    def extra_metric_names(self) -> tuple[str, ...]:
        """The metrics that this protocol reports in addition to the common ones."""
        return ()

    @property
    def uses_radio(self) -> bool:
        return self.method != "centralized"

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        if self.method == "consensus" and deployment.has_default_tolerance:
            # A centroid divides a mean by a share of 1/n or more. Errors are mostly under a tenth of the tolerance.
            check_default_tolerance(deployment.tolerance, 10 * _CENTROID_TOLERANCE / deployment.sensor_count, self.kind)
        if self.epsilon and self.epsilon < _MIN_RELATIVE_EPSILON * np.ptp(scale_readings(readings)):
            raise InputError(
                f"{self.epsilon:g} is less than {_MIN_RELATIVE_EPSILON:g} times the readings' range", "protocol.epsilon"
            )

    def build_program(self, deployment: DeploymentParameters) -> Program:
        if self.uses_tree:
            return partial(self._cluster_on_tree, deployment)
        plan, scale = self._plan_redundancy(deployment), deployment.scale

        def cluster_flooded(ids: np.ndarray, points: np.ndarray) -> Solution:
            lloyd = build_lloyd(Communicator(), ids, points, deployment, plan.tie_tolerance)
            return self.cluster_points(lloyd, deployment)

        def run_sensor(sensor: Sensor) -> Steps[Solution]:
            def report_state(state: np.ndarray) -> None:
                sensor.report(scale.to_original(state))

            communicator, point = (DistributedCommunicator(plan, sensor), scale.to_scaled(sensor.reading))
            sensor.report(sensor.reading)
            if self.method == "consensus":
                return (yield from self.run_consensus(communicator, point, report_state))
            solution, row = yield from communicator.agree_on_solution(point, cluster_flooded, "flood")
            report_state(solution.centroids[row])
            return solution.select_point(row)

        return run_sensor

    def _cluster_on_tree(self, deployment: DeploymentParameters, sensor: Sensor) -> Steps[Solution]:
        """Return the solution for `sensor`, which the sink computes from all sensors' points."""

        def cluster_collected(ids: np.ndarray, points: np.ndarray) -> Solution:
            return self.cluster_points(build_lloyd(Communicator(), ids, points, deployment, 0.0), deployment)

        sensor.report(sensor.reading)
        solution = yield from solve_at_sink(sensor, deployment.scale.to_scaled(sensor.reading), cluster_collected)
        sensor.report(deployment.scale.to_original(solution.centroids[0]))
        return solution

    def run_centralized(self, readings: Readings, deployment: DeploymentParameters, report: Report) -> list[Any]:
        solution = self._cluster_readings(
            readings, deployment, lambda states: report(deployment.scale.to_original(states))
        )
        return list(map(solution.select_point, range(len(readings.values))))

    def get_final_state(self, output: Solution, deployment: DeploymentParameters) -> np.ndarray:
        return deployment.scale.to_original(output.centroids[0])

    def evaluate_outputs(
        self, readings: Readings, deployment: DeploymentParameters, outputs: list[Solution]
    ) -> Evaluation:
        label_parts, centroid_parts, step_counts, is_finished, reported = zip(*outputs, strict=True)
        labels, centroids = np.concatenate(label_parts), np.concatenate(centroid_parts)
        actual = Solution(labels, centroids, max(step_counts), all(is_finished))
        is_inlier, distinct = labels != OUTLIER, actual.get_cluster_centroids()
        reference = self._choose_reference(actual, readings, deployment)
        metrics = {
            "clusters": len(distinct),
            "objective": compute_objective(scale_readings(readings)[is_inlier], centroids[is_inlier]),
            "violations": len(find_violations(distinct, self.epsilon)) if self.epsilon else 0,
            "steps": actual.step_count,
            "ari_centralized": compute_adjusted_rand(labels, reference.labels),
            "centroid_error": float(_measure_errors(actual, reference).max()),
        }
        if readings.truth is not None:
            metrics["ari_truth"] = compute_adjusted_rand(labels, readings.truth)
        extra = {"outliers": int((~is_inlier).sum()), **max(reported, key=len)}
        metrics |= {name: extra.get(name, np.nan) for name in self.extra_metric_names}
        columns = number_columns("output", deployment.scale.to_original(centroids))
        shortfalls = self._list_shortfalls(actual, reference, deployment)
        compute_errors = compare_states(deployment.scale.to_original(reference.centroids))
        return Evaluation(columns | {"cluster": labels}, metrics, shortfalls, compute_errors=compute_errors)

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        return ["data_scale", "network_size", *(["noise_level"] if deployment.noise and not self.uses_tree else [])]

    def estimate_tree_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[TreeCallEstimate]:
        size = ARRAY_HEADER_BYTES + NUMBER_BYTES * deployment.dimension_count
        return [TreeCallEstimate(size, True, size + _LABEL_BYTES, True)]

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate]:
        if self.uses_tree or not self.uses_radio:
            return []
        plan = self._plan_redundancy(deployment)
        if self.method == "flood":
            return plan.estimate_agreement_calls(self.estimate_cluster_count(deployment))
        return self.estimate_consensus_calls(readings, plan)

    def estimate_compute_s(self, readings: Readings, deployment: DeploymentParameters) -> float:
        # Sensors with the same flood result share one computation. The observer needs another.
        return self.estimate_clustering_s(scale_readings(readings), deployment) * (
            1 + (self.method in ("flood", "tree"))
        )

    def _plan_redundancy(self, deployment: DeploymentParameters) -> RedundancyPlan:
        length_scale, uses_averages = self.get_length_scale(deployment), self.method == "consensus"
        return RedundancyPlan(deployment, length_scale, self.copies, uses_averages)

    def _cluster_readings(
        self, readings: Readings, deployment: DeploymentParameters, report: Report | None = None
    ) -> Solution:
        lloyd = build_lloyd(Communicator(), readings.ids, scale_readings(readings), deployment, 0.0)
        return self.cluster_points(lloyd, deployment, report)

    def _choose_reference(self, actual: Solution, readings: Readings, deployment: DeploymentParameters) -> Solution:
        """Return the centralized solution with which `actual` is compared.

        It is that of the survivors' `readings`, unless `actual` matches that of all readings, as it does when sensors
        fail only after they have contributed.
        """
        if not self.uses_radio:
            return actual
        if (initial := get_initial_readings(readings, deployment)) is not readings:
            complete = self._cluster_readings(initial, deployment)
            rows = np.isin(initial.ids, readings.ids)
            complete = Solution(complete.labels[rows], complete.centroids[rows])
            if self._describe_mismatch(actual, complete, deployment) is None:
                return complete
        return self._cluster_readings(readings, deployment)

    def _describe_mismatch(self, actual: Solution, reference: Solution, deployment: DeploymentParameters) -> str | None:
        """Return how `actual` differs from `reference`, or None if it is within the tolerance."""
        suffix = " of the survivors' readings" * (len(actual.labels) < deployment.sensor_count)
        if compute_adjusted_rand(actual.labels, reference.labels) < 1:
            return f"the partition differs from the centralized partition{suffix}"
        tolerance = _CENTROID_TOLERANCE * self.get_length_scale(deployment)
        if deployment.noise and not self.uses_tree:
            tolerance = min(
                tolerance + deployment.relay_error_bound, deployment.noise_tolerance * deployment.scale.spread
            )
        errors = _measure_errors(actual, reference)
        rounding = _ROUNDING_ULPS * np.spacing(np.hypot.reduce(abs(reference.centroids), axis=1))
        if (excessive := errors[~(errors <= tolerance + rounding)]).size:
            return (
                f"centroid error {excessive.max():.2g} against the centralized solution{suffix} "
                f"exceeds the tolerance {tolerance:.2g}"
            )
        return None

    def _list_shortfalls(
        self, actual: Solution, reference: Solution, deployment: DeploymentParameters
    ) -> tuple[str, ...]:
        messages = []
        if not actual.is_finished:
            messages.append(f"{self.kind} reached no steady state in {actual.step_count:,} steps")
        if mismatch := self._describe_mismatch(actual, reference, deployment):
            messages.append(mismatch)
        if messages and deployment.noise and self.uses_radio and not self.uses_tree:
            plan = self._plan_redundancy(deployment)
            messages.append(
                f"radio.noise of {deployment.noise:g} causes distance errors of up to "
                f"{plan.error_bound:.2g} with protocol.copies at {plan.copy_count:,}"
            )
        return tuple(messages)


def estimate_lloyd_calls(dimension_count: int, cluster_count: int, step_count: int) -> list[CallEstimate]:
    """Return the collective calls of `step_count` steps of `Lloyd.run_iterations`."""
    return [
        CallEstimate("maximum", cluster_count * dimension_count + 1, step_count + 1, is_integer=True),
        CallEstimate("average", cluster_count * (dimension_count + 1), step_count),
    ]


def scale_readings(readings: Readings) -> np.ndarray:
    """Return the values of `readings` in the units of `data.scale`."""
    return readings.scale.to_scaled(readings.values)


def _measure_errors(actual: Solution, reference: Solution) -> np.ndarray:
    return np.hypot.reduce(actual.centroids - reference.centroids, axis=1, initial=0.0)
