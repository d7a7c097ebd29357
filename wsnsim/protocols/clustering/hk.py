"""Hegselmann-Krause clustering, from "Distributed Data Clustering via Opinion Dynamics"."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from wsnsim.clustering import epsilon, hk
from wsnsim.clustering.communicator import Steps, run_locally
from wsnsim.clustering.lloyd import Lloyd, estimate_lloyd_s
from wsnsim.clustering.refinement import METRIC_NAMES, refine_solution
from wsnsim.clustering.solution import Solution
from wsnsim.data.source import Readings
from wsnsim.protocols.base import PROTOCOLS, CallEstimate, DeploymentParameters, Evaluation, Report
from wsnsim.protocols.clustering.base import ClusteringProtocol, estimate_lloyd_calls, scale_readings
from wsnsim.protocols.clustering.communication import DistributedCommunicator, Received, RedundancyPlan
from wsnsim.protocols.clustering.hk_iteration import HKIteration, estimate_iteration_calls
from wsnsim.protocols.size import Size

_AUTO_LENGTH_FRACTION = 0.05
"""The fraction of the readings' spread that replaces epsilon in noise margins and estimates until it is chosen."""
_NO_PAYLOADS: Received = {}
"""The cache key of a computation that depends on no flood."""

_FixedEpsilon = Annotated[float, Field(gt=0, le=1e150, allow_inf_nan=False)]
_FIXED_EPSILON = TypeAdapter[float](_FixedEpsilon)


def _parse_epsilon(value: Any) -> Any:
    """Return `value` if it is "auto", or else as a number, so that an invalid one gives a single error."""
    if value == "auto":
        return value
    if isinstance(value, str) and value.isalpha():
        raise ValueError(f"should be a number or auto, not {value!r}")
    return _FIXED_EPSILON.validate_python(value)


@PROTOCOLS.add
class HK(ClusteringProtocol):
    """Clusters whose centroids are at least epsilon apart, without fixing their number."""

    kind: Literal["hk"] = "hk"
    epsilon: Annotated[_FixedEpsilon | Literal["auto"], BeforeValidator(_parse_epsilon)]  # type: ignore[assignment]
    """The confidence bound, in the readings' unit or that of `data.scale`; or `auto`, to choose it from them."""
    schedule: Literal["vector", "literal"] = "vector"
    """All passes of a step in one vector, or one after another as in the paper."""
    size: Literal["roster", "consensus"] = "roster"
    """How sensors learn the network size: by counting the flooded ids, or by the protocol `size`."""
    min_size: int = Field(1, ge=1)
    """The members of smaller clusters are outliers."""
    refine: bool = False
    """Continue with k-means, and keep its result if it is better and keeps the separation."""

    @property
    def extra_metric_names(self) -> tuple[str, ...]:
        return ("outliers", *(METRIC_NAMES if self.refine else ()))

    def get_length_scale(self, deployment: DeploymentParameters) -> float:
        return _AUTO_LENGTH_FRACTION * (deployment.scale.spread or 1.0) if self.epsilon == "auto" else self.epsilon

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        if self.epsilon != "auto":
            super().check_readings(readings, deployment)

    def estimate_cluster_count(self, deployment: DeploymentParameters) -> int:
        return math.isqrt(deployment.sensor_count)

    def list_hints(self, readings: Readings) -> list[tuple[str, str]]:
        best, candidates = epsilon.choose_epsilon(scale_readings(readings))
        if not candidates:
            return [("epsilon", f"auto is {best.epsilon:g}: no value gives several clusters of these readings")]
        line = f"auto is {best.epsilon:g}: {best.count_clusters(self.min_size)} clusters"
        line += f" in a sample of {epsilon.SAMPLE_SIZE:,}" * (len(readings.values) > epsilon.SAMPLE_SIZE)
        low, high = candidates[0], candidates[-1]
        max_count, min_count = low.count_clusters(self.min_size), high.count_clusters(self.min_size)
        if max_count != min_count:
            line += f"; try {low.epsilon:g} to {high.epsilon:g}: {max_count} to {min_count} clusters"
        return [("epsilon", line)]

    def cluster_points(self, lloyd: Lloyd, deployment: DeploymentParameters, report: Report | None = None) -> Solution:
        if self.epsilon == "auto":
            chosen = self._with_epsilon(epsilon.choose_epsilon(lloyd.points).best.epsilon)
            return chosen._report_epsilon(chosen.cluster_points(lloyd, deployment, report))
        result = hk.evolve_opinions(lloyd.points, self.epsilon + lloyd.tie_tolerance, self.steps, report)
        solution = self._group_opinions(result.opinions, hk.GROUPING_TOLERANCE)._replace(
            step_count=result.step_count, is_finished=result.is_steady or self.steps is not None
        )
        steps = refine_solution(lloyd, solution, solution, self.epsilon, self.min_size)
        return run_locally(steps) if self.refine else solution

    def estimate_clustering_s(self, points: np.ndarray, deployment: DeploymentParameters) -> float:
        refinement_s = estimate_lloyd_s(points, self.estimate_cluster_count(deployment))
        choice_s = epsilon.estimate_choice_s(points) if self.epsilon == "auto" else 0.0
        return (
            choice_s + hk.estimate_evolution_s(points, self.get_length_scale(deployment)) + refinement_s * self.refine
        )

    def run_consensus(
        self, communicator: DistributedCommunicator, point: np.ndarray, report: Report
    ) -> Steps[Solution]:
        if self.epsilon == "auto":
            chosen = self._with_epsilon((yield from _agree_on_epsilon(communicator, point)))
            plan = communicator.plan
            # Sensors with the same epsilon share one plan, and thus its cache.
            communicator.plan = plan.compute_once(
                _NO_PAYLOADS, lambda _: chosen._plan_redundancy(plan.deployment), f"plan for {chosen.epsilon}"
            )
            return chosen._report_epsilon((yield from chosen.run_consensus(communicator, point, report)))
        iteration = HKIteration(communicator, point, self.epsilon, self.steps)
        yield from iteration.assign_rank(estimates_size=self.size == "consensus")
        step_count, is_steady = yield from iteration.run_steps(self.schedule == "literal", report)
        relative_error = communicator.plan.error_bound / self.epsilon
        tolerance = hk.MERGE_RADIUS if is_steady else max(hk.GROUPING_TOLERANCE, relative_error)
        complete, row = yield from communicator.agree_on_solution(
            iteration.opinion, lambda _, values: self._group_opinions(values, tolerance), "labelling"
        )
        local = complete.select_point(row)._replace(
            step_count=step_count, is_finished=is_steady or self.steps is not None
        )
        if not self.refine:
            return local
        communicator.node_count = len(complete.labels)
        lloyd = communicator.start_lloyd(point, "refine")
        return (yield from refine_solution(lloyd, complete, local, self.epsilon, self.min_size))

    def estimate_consensus_calls(self, readings: Readings, plan: RedundancyPlan) -> list[CallEstimate]:
        deployment, cluster_count = plan.deployment, self.estimate_cluster_count(plan.deployment)
        calls = estimate_iteration_calls(plan, self.steps, self.schedule == "literal")
        calls += plan.estimate_agreement_calls(cluster_count)
        if self.epsilon == "auto":
            calls.append(CallEstimate("flood", deployment.dimension_count, real_count=deployment.dimension_count))
            calls += [CallEstimate("flood", 0)] * bool(deployment.noise)
        if self.size == "consensus":
            calls += Size.model_construct().estimate_workload(readings, deployment)
        if self.refine:
            step_count = deployment.sensor_count.bit_length()
            calls += estimate_lloyd_calls(deployment.dimension_count, cluster_count, step_count)
        return calls

    def evaluate_outputs(
        self, readings: Readings, deployment: DeploymentParameters, outputs: list[Solution]
    ) -> Evaluation:
        if self.epsilon == "auto":
            # Under noise, only the sensor that computed a flood's solution has its epsilon, and it may have failed.
            reported = next((output.metrics["epsilon"] for output in outputs if "epsilon" in output.metrics), None)
            chosen = self._with_epsilon(reported or epsilon.choose_epsilon(scale_readings(readings)).best.epsilon)
            return chosen.evaluate_outputs(readings, deployment, outputs)
        evaluation = super().evaluate_outputs(readings, deployment, outputs)
        return replace(evaluation, metrics={**evaluation.metrics, "epsilon": self.epsilon})

    def _with_epsilon(self, value: float) -> Self:
        return self.model_copy(update={"epsilon": value})

    def _report_epsilon(self, solution: Solution) -> Solution:
        """Return `solution` with the metric `epsilon`."""
        assert self.epsilon != "auto"
        return solution._replace(metrics={**solution.metrics, "epsilon": self.epsilon})

    def _group_opinions(self, opinions: np.ndarray, tolerance: float) -> Solution:
        assert self.epsilon != "auto"
        return hk.group_opinions(opinions, self.epsilon, tolerance).mark_outliers(self.min_size)


def _agree_on_epsilon(communicator: DistributedCommunicator, point: np.ndarray) -> Steps[float]:
    """Flood this sensor's `point`, and return the epsilon that is chosen from all points."""

    def choose_from_points(received: Received) -> float:
        return epsilon.choose_epsilon(np.stack(list(received.values()))).best.epsilon

    sensor, plan = communicator.sensor, communicator.plan
    sensor.phase = "epsilon"
    received = yield from sensor.flood(point)
    if plan.deployment.noise:
        # No two sensors hold the same points, so the lowest id announces its choice, as text that noise cannot change.
        is_leader = next(iter(received)) == sensor.id
        announced = yield from sensor.flood(str(choose_from_points(received)) if is_leader else None)
        if announced:
            return float(next(iter(announced.values())))
    return plan.compute_once(received, choose_from_points, "epsilon")
