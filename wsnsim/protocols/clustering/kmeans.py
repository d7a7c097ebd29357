"""Distributed k-means, the baseline of "Distributed Data Clustering via Opinion Dynamics"."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wsnsim.clustering.communicator import Steps, run_locally
from wsnsim.clustering.lloyd import Lloyd, compute_step_limit, estimate_lloyd_s
from wsnsim.clustering.solution import Solution
from wsnsim.data.source import Readings
from wsnsim.errors import InputError
from wsnsim.protocols.base import PROTOCOLS, CallEstimate, DeploymentParameters, Report
from wsnsim.protocols.clustering.base import ClusteringProtocol, estimate_lloyd_calls
from wsnsim.protocols.clustering.communication import DistributedCommunicator, RedundancyPlan
from wsnsim.readers.inline import NumberRows
from wsnsim.scenario import make_validation_error

_MAX_INITIAL_DISTANCE = 1e100
"""From an initial centroid to the readings, in units of their span."""


@PROTOCOLS.add
class KMeans(ClusteringProtocol):
    """A fixed number of clusters, each with its members' mean as its centroid."""

    kind: Literal["kmeans"] = "kmeans"
    clusters: int | None = Field(None, ge=1)
    """The number of clusters. Required unless `initial` is given."""
    initial: NumberRows | None = None
    """The initial centroids, in the readings' own units."""
    start: Literal["kmeans++", "random"] = "kmeans++"
    """Without `initial`, how readings are drawn as initial centroids. The paper's is `random`."""
    restarts: int = Field(1, ge=1, le=1000)
    """How many starts are run. The result with the lowest objective is kept."""

    @model_validator(mode="after")
    def _validate_initial(self) -> Self:
        if self.initial is None and self.clusters is None:
            raise make_validation_error("is required, unless initial is given", "clusters")
        if self.initial is not None and self.clusters not in (None, len(self.initial)):
            raise make_validation_error(
                f"has {len(self.initial)} centroids, but clusters is {self.clusters}", "initial"
            )
        if self.initial is not None and self.restarts > 1:
            raise make_validation_error("requires random starts; remove initial, or set restarts to 1", "restarts")
        return self

    def estimate_cluster_count(self, deployment: DeploymentParameters) -> int:
        return self.clusters or len(self.initial or ())

    def get_length_scale(self, deployment: DeploymentParameters) -> float:
        return deployment.scale.spread or deployment.scale.span

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        start = "shared_seed" if self.initial is None else "initial_centroids"
        return [*super().list_assumptions(readings, deployment), "cluster_count", start]

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        super().check_readings(readings, deployment)
        count, scale = self.estimate_cluster_count(deployment), deployment.scale
        if count > (distinct_count := len(np.unique(readings.values, axis=0))):
            raise InputError(
                f"requests {count:,} clusters of {distinct_count:,} distinct readings",
                "protocol.clusters" if self.clusters else "protocol.initial",
            )
        if self.initial is None:
            return
        if (width := len(self.initial[0])) != deployment.dimension_count:
            raise InputError(
                f"a centroid has {width} dimensions, but a reading has {deployment.dimension_count}", "protocol.initial"
            )
        with np.errstate(over="ignore"):
            distances = abs(self.initial - readings.values[0]) / scale.unit
        if (distances > _MAX_INITIAL_DISTANCE * scale.span).any():
            raise InputError(
                f"a centroid's distance from the readings exceeds {_MAX_INITIAL_DISTANCE:g} times their range",
                "protocol.initial",
            )

    def cluster_points(self, lloyd: Lloyd, deployment: DeploymentParameters, report: Report | None = None) -> Solution:
        if report:
            report(lloyd.points)
        return run_locally(self._run_restarts(lloyd, deployment, report))

    def estimate_clustering_s(self, points: np.ndarray, deployment: DeploymentParameters) -> float:
        cluster_count = self.estimate_cluster_count(deployment)
        return self.restarts * estimate_lloyd_s(points, cluster_count, self.steps)

    def run_consensus(
        self, communicator: DistributedCommunicator, point: np.ndarray, report: Report
    ) -> Steps[Solution]:
        lloyd = communicator.start_lloyd(point, "kmeans")
        return self._run_restarts(lloyd, communicator.plan.deployment, report)

    def _run_restarts(self, lloyd: Lloyd, deployment: DeploymentParameters, report: Report | None) -> Steps[Solution]:
        """Return the solution of the start with the lowest objective."""
        count, length = self.estimate_cluster_count(deployment), self.get_length_scale(deployment)
        is_fixed_length = self.steps is not None
        limit = compute_step_limit(deployment.sensor_count) if self.steps is None else self.steps
        best = None
        for index in range(self.restarts):
            if self.initial is None:
                centroids = yield from lloyd.draw_centroids(count, self.start == "kmeans++", index)
            else:
                centroids = deployment.scale.to_scaled(np.array(self.initial))
            trial, _ = yield from lloyd.run_iterations(centroids, limit, is_fixed_length, report)
            if best is None or (yield from lloyd.vote_on_improvement(best, trial, length)):
                best = trial
        assert best is not None
        if report and self.restarts > 1:
            report(best.centroids)
        return best

    def estimate_consensus_calls(self, readings: Readings, plan: RedundancyPlan) -> list[CallEstimate]:
        deployment, count = plan.deployment, self.estimate_cluster_count(plan.deployment)
        step_count = deployment.sensor_count.bit_length() if self.steps is None else self.steps
        draws = [
            CallEstimate("maximum", 1, count, is_integer=True),
            CallEstimate("maximum", plan.copy_count * deployment.dimension_count, count),
        ]
        steps = estimate_lloyd_calls(deployment.dimension_count, count, step_count)
        calls = [
            call._replace(call_count=call.call_count * self.restarts)
            for call in (steps if self.initial else draws + steps)
        ]
        if comparison_count := self.restarts - 1:
            calls += [
                CallEstimate("average", 2, comparison_count),
                CallEstimate("maximum", 1, comparison_count, is_integer=True),
            ]
        return calls
