"""The protocol of "Distributed Ensemble Clustering in Networked Multi-Agent Systems".

Each sensor clusters the objects that it holds. The sensors then average their similarity matrices, and each partitions
its own estimate of the mean.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np

from wsnsim.consensus.fixed_point import check_default_tolerance
from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.costs import TreeCallEstimate
from wsnsim.engine.api.sensor import Program
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.protocols.base import (
    PROTOCOLS,
    CallEstimate,
    DeploymentParameters,
    Evaluation,
    MemoryEstimate,
    Protocol,
    Report,
    get_initial_readings,
)
from wsnsim.protocols.ensemble.algorithms import EnsembleRunner, SensorResult
from wsnsim.protocols.ensemble.allocation import DataShard, allocate_shards, get_cluster_count
from wsnsim.protocols.ensemble.cost_model import estimate_ensemble_s
from wsnsim.protocols.ensemble.evaluation import Evaluator
from wsnsim.protocols.ensemble.pairs import get_proposal_type
from wsnsim.protocols.ensemble.settings import EnsembleSettings
from wsnsim.radio.frames import NUMBER_BYTES, VectorFraming
from wsnsim.randomness import Seed

MAX_FRAMES = 10_000_000
"""The limit on frames per message, where the delivery of each frame is simulated."""
_FLOOD_HINT = "protocol.method: flood, which sends the labels and gives the exact result"


@PROTOCOLS.add
class Ensemble(EnsembleSettings, Protocol):
    """Every sensor outputs labels for all objects, from the clusterings of all sensors."""

    kind: Literal["ensemble"] = "ensemble"

    reads_objects: ClassVar[bool] = True

    @property
    def uses_radio(self) -> bool:
        return self.method != "centralized"

    @property
    def uses_tree(self) -> bool:
        return self.method == "tree"

    @property
    def memory_hint(self) -> str:
        return f"use fewer objects or sensors{f', or {_FLOOD_HINT}' * self._averages_matrices}"

    @property
    def _averages_matrices(self) -> bool:
        return self.method == "consensus" and self.algorithm != 3

    def load_readings(self, data: Any, network: Network, seed: Seed) -> Readings:
        dataset = data.load_dataset(seed)
        shards = allocate_shards(self, dataset, network.ids.tolist(), seed)
        # The recorded state is the coefficient of the first sensor's matrix in each estimate.
        values = np.eye(network.sensor_count, 1)
        return Readings(values, objects=shards, ids=network.ids, rows_skipped=dataset.rows_skipped)

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        count = "cluster_count" if self.clusters else "cluster_count_from_labels"
        return [count, "network_size", "object_ids", "shared_seed"]

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        shards = _get_shards(readings)
        dataset, columns = shards[0].dataset, shards[0].columns
        if self.algorithm == 3 and any(s.pca or not np.array_equal(s.columns, columns) for s in shards):
            raise InputError(
                "Algorithm 3 compares centroids, so all sensors must hold the same features; "
                "remove views and pca, or use algorithm 2",
                "protocol.algorithm",
            )
        count = min(get_cluster_count(self, dataset), dataset.object_count)
        for key, size in (("sample", self.sample), ("subsample", self.subsample or count)):
            if size < count:
                raise InputError(f"{size:,} is less than the number of clusters, {count:,}", f"protocol.{key}")
        if self.neighbors and (dataset.precomputed_labels is not None or max(len(s.rows) for s in shards) < 2):
            raise InputError(
                "needs the features of at least 2 objects on a sensor to find neighbors; use subsample instead",
                "protocol.neighbors",
            )
        if self._averages_matrices and deployment.has_default_tolerance:
            check_default_tolerance(deployment.tolerance, self.min_indicator / deployment.sensor_count / 2, self.kind)
        frame_count = VectorFraming(self._count_elements(readings)).frame_count
        simulates_frames = deployment.is_lossy or not deployment.is_linear
        if self._averages_matrices and simulates_frames and frame_count > MAX_FRAMES:
            raise InputError(
                f"a matrix of {dataset.object_count:,} objects needs {frame_count:.1e} frames per "
                "message. Under loss, noise, failures or a distributed stop the limit is "
                f"{MAX_FRAMES:.0e}. Use a perfect radio, fewer objects, or {_FLOOD_HINT}",
                "protocol.method",
            )

    def list_hints(self, readings: Readings) -> list[tuple[str, str]]:
        rows, columns = _get_shards(readings)[0].dataset.features.shape
        lines = [("objects", f"{rows:,}" + (f", with {columns:,} features" if columns else ""))]
        return [*lines, ("less traffic", _FLOOD_HINT)] if self._averages_matrices else lines

    def build_program(self, deployment: DeploymentParameters) -> Program:
        # All shards refer to one dataset, so all sensors share one runner and its caches.
        get_runner = cache(partial(EnsembleRunner, self, deployment))
        return lambda sensor: get_runner(sensor.objects.dataset).run_sensor(sensor)

    def run_centralized(
        self, readings: Readings, deployment: DeploymentParameters, report: Report
    ) -> list[SensorResult]:
        shards = _get_shards(readings)
        runner = EnsembleRunner(self, deployment, shards[0].dataset)
        return runner.combine_all(list(map(runner.cluster_shard, shards)))

    def evaluate_outputs(
        self, readings: Readings, deployment: DeploymentParameters, outputs: list[SensorResult]
    ) -> Evaluation:
        shards = _get_shards(readings)
        initial, survivors = _get_shards(get_initial_readings(readings, deployment)), set(shards)
        failed = [shard for shard in initial if shard not in survivors]
        return Evaluator(outputs[0].runner, shards, outputs, failed).evaluate_results()

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate]:
        if self.uses_tree or not self.uses_radio:
            return []
        if self._averages_matrices:
            element_count = self._count_elements(readings)
            calls = [CallEstimate("average", element_count, is_factored=deployment.is_linear)]
            if self.neighbors:
                size = _get_shards(readings)[0].dataset.object_count
                proposal_bytes = size * min(self.neighbors, size) * get_proposal_type(size).itemsize
                calls.append(CallEstimate("maximum", -(-proposal_bytes // NUMBER_BYTES), is_integer=True))
            return calls
        return [CallEstimate("flood", -(-self._estimate_payload_bytes(readings) // NUMBER_BYTES))]

    def estimate_tree_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[TreeCallEstimate]:
        shard, up_bytes = _get_shards(readings)[0], self._estimate_payload_bytes(readings)
        down_bytes = 1 + math.ceil(shard.dataset.object_count * get_cluster_count(self, shard.dataset).bit_length() / 8)
        if self.algorithm == 3:
            down_bytes = up_bytes * deployment.sensor_count
        return [TreeCallEstimate(up_bytes, True, down_bytes)]

    def _estimate_payload_bytes(self, readings: Readings) -> int:
        """Return the size of one sensor's labels, with its centroids in Algorithm 3, for `readings`."""
        shard = _get_shards(readings)[0]
        label_bytes = math.ceil(shard.dataset.object_count * shard.cluster_count.bit_length() / 8)
        label_bytes += 1 + len(shard.rows) * (self.confidence != "none")
        return label_bytes + NUMBER_BYTES * shard.cluster_count * len(shard.columns) * (self.algorithm == 3)

    def estimate_compute_s(self, readings: Readings, deployment: DeploymentParameters) -> float:
        return estimate_ensemble_s(self, _get_shards(readings), deployment)

    def estimate_memory(self, readings: Readings, deployment: DeploymentParameters) -> list[MemoryEstimate]:
        shards = _get_shards(readings)
        sensor_count, object_count = deployment.sensor_count, shards[0].dataset.object_count
        pair_count = min(object_count, self.sample) ** 2 * (self.algorithm != 3)
        model_bytes = [len(s.rows) ** 2 * s.clusterer.bytes_per_pair for s in shards if s.clusterer]
        recorded_bytes = 8 * sensor_count * object_count**2 * deployment.records_similarity
        estimates = [
            MemoryEstimate(max(model_bytes, default=0), "use fewer objects, or k-means as protocol.clusterer"),
            MemoryEstimate(pair_count * self.partitioner.bytes_per_pair, "lower protocol.sample"),
            MemoryEstimate(60 * sensor_count * object_count, "use fewer sensors or objects"),
            MemoryEstimate(recorded_bytes, "disable record.similarity"),
        ]
        if self.selects_pairs:
            estimates.append(
                MemoryEstimate(50 * self._count_elements(readings), "lower protocol.neighbors or subsample")
            )
        if self._averages_matrices and deployment.is_lossy and deployment.is_linear:
            framing = VectorFraming(self._count_elements(readings), has_denominators=True)
            size_bytes = 8 * framing.frame_count * sensor_count**2 * len(self.checkpoints or ())
            estimates.append(MemoryEstimate(size_bytes, "remove protocol.checkpoints"))
        return estimates

    def _count_elements(self, readings: Readings) -> int:
        """Return the length of the averaged vector for `readings`: an upper bound under `neighbors`."""
        size = _get_shards(readings)[0].dataset.object_count
        unsampled_count = max(size - (self.subsample or size), 0)
        pair_count = math.comb(size + 1, 2) - math.comb(unsampled_count + 1, 2)
        return min(pair_count, size * (self.neighbors or size)) * (1 + (self.algorithm != 1))


def _get_shards(readings: Readings) -> Sequence[DataShard]:
    return readings.objects or ()
