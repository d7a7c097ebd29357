"""One sensor's part of Algorithms 1, 2 and 3."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from wsnsim.clustering.labeling import Labeling
from wsnsim.clustering.prototypes import vote_on_labels
from wsnsim.clustering.similarity import (
    DenseSimilarity,
    FactoredSimilarity,
    Similarity,
    SimilaritySpec,
    average_labelings,
    build_vector,
)
from wsnsim.clustering.sparse_similarity import PairSet, SparseSimilarity
from wsnsim.data.objects.source import MISSING_LABEL, ObjectDataset
from wsnsim.engine.api.factored import FactoredVector, LinearCombination
from wsnsim.engine.api.sensor import Sensor, Steps
from wsnsim.protocols.base import DeploymentParameters
from wsnsim.protocols.ensemble.allocation import get_cluster_count
from wsnsim.protocols.ensemble.local import LocalClustering, cluster_shard
from wsnsim.protocols.ensemble.pairs import decode_proposals, draw_subsample
from wsnsim.protocols.ensemble.settings import EnsembleSettings

_MIN_EVIDENCE_FRACTION = 0.01
"""As a fraction of the contribution of one sensor's indicator to the mean."""
_MAX_ESTIMATE = 1e20
"""A mean is in [0, 1]. Far larger estimates overflow the partitioners' single precision."""
QUANTIZATION_STEPS = 2**20
"""Before partitioning, coefficients are rounded to this many steps per `1 / sensor_count`."""


@dataclass(frozen=True, eq=False)
class SensorResult:
    """One sensor's output. Its matrices are recomputed on demand instead of being stored."""

    runner: EnsembleRunner
    local: LocalClustering
    labels: np.ndarray
    build_similarity: Callable[[], Similarity]
    checkpoint_labels: Mapping[int, Callable[[], np.ndarray]] = field(default_factory=dict)
    """By checkpoint round, a function that returns the labels of the estimate at that round."""
    pairs: PairSet | None = None
    """The pairs of objects whose similarities it holds, or None for all."""
    has_diverged: bool = False
    """Whether its average was not finite or overflowed, so that it has no labels."""


class EnsembleRunner:
    """The sensors' program, with caches of its pure computations.

    All sensors partition with one seed, so those with the same matrix share one computation.
    """

    def __init__(self, settings: EnsembleSettings, deployment: DeploymentParameters, dataset: ObjectDataset) -> None:
        self.settings, self.deployment, self.dataset = settings, deployment, dataset
        contribution = settings.min_indicator / deployment.sensor_count
        rounding_error = (
            deployment.tolerance * deployment.has_default_tolerance
        )  # Over 1e-9 only with `consensus.bits`.
        threshold = max(_MIN_EVIDENCE_FRACTION * contribution, 5 * deployment.noise, rounding_error)
        self.spec = SimilaritySpec(dataset.object_count, settings.algorithm != 1, min(threshold, contribution / 2))
        self.cluster_shard = partial(cluster_shard, settings, seed=deployment.seed)
        self._cluster_count = get_cluster_count(settings, dataset)
        self._decode_labeling = cache(partial(Labeling.from_bytes, object_count=dataset.object_count))
        self._pair_sets: dict[bytes, PairSet] = {}
        self._partitions: dict[Any, np.ndarray] = {}

    def run_sensor(self, sensor: Sensor) -> Steps[SensorResult]:
        """Return the result of `sensor`, which clusters its shard and then communicates."""
        local, settings = self.cluster_shard(sensor.objects), self.settings
        if settings.method == "consensus" and settings.algorithm != 3:
            return (yield from self._average_matrices(sensor, local))
        sensor.phase, payload = (
            ("prototypes", (local.labeling.packed, local.centroids))
            if settings.algorithm == 3
            else ("labels", local.labeling.packed)
        )
        if settings.method == "tree":
            return (yield from self._combine_at_sink(sensor, local, payload))
        return self._combine_payloads(local, (yield from sensor.flood(payload)).values())

    def _combine_at_sink(self, sensor: Sensor, local: LocalClustering, payload: Any) -> Steps[SensorResult]:
        """Return the result of `sensor`, which sends `payload`, the wire format of `local`, up the tree."""
        received = yield from sensor.collect(payload)
        if self.settings.algorithm == 3:
            # Each sensor votes with its own centroids, so it needs all clusterings.
            return self._combine_payloads(local, (yield from sensor.disseminate(received and tuple(received.values()))))
        result = received and self._combine_payloads(local, received.values())
        final = self._decode_labeling((yield from sensor.disseminate(result and Labeling(result.labels).packed)))
        return result or SensorResult(self, local, final.labels, partial(average_labelings, self.spec, [final]))

    def _combine_payloads(self, local: LocalClustering, payloads: Iterable[Any]) -> SensorResult:
        """Return `combine_clusterings` of the clusterings that `payloads` encode."""
        decode = self._decode_labeling
        if self.settings.algorithm == 3:
            return self.combine_clusterings(local, [LocalClustering(decode(p), c) for p, c in payloads])
        return self.combine_clusterings(local, [LocalClustering(decode(packed)) for packed in payloads])

    def combine_clusterings(self, local: LocalClustering, clusterings: Sequence[LocalClustering]) -> SensorResult:
        """Return the result of the sensor with the clustering `local` that holds `clusterings`."""
        if local.centroids is not None:
            voters = [(clustering.labeling, clustering.centroids) for clustering in clusterings]
            labels = vote_on_labels(local.centroids, voters, self.settings.temperature)
            return SensorResult(self, local, labels, partial(average_labelings, self.spec, [Labeling(labels)]))
        sources = [clustering.labeling for clustering in clusterings]
        proposals = [c.neighbor_proposals for c in clusterings if c.neighbor_proposals is not None]
        pairs = self._select_pairs(reduce(np.maximum, proposals) if proposals else None)
        labels = self._partition_factored(pairs, sources, np.full(len(sources), 1 / len(sources)))
        return SensorResult(self, local, labels, partial(self.build_mean, pairs, sources), pairs=pairs)

    def combine_all(self, clusterings: Sequence[LocalClustering]) -> list[SensorResult]:
        """Return the centralized results: those of sensors that each hold all `clusterings`."""
        return [self.combine_clusterings(local, clusterings) for local in clusterings]

    def build_mean(self, pairs: PairSet | None, sources: Sequence[Labeling]) -> Similarity:
        """Return the exact mean of the matrices of `sources` on `pairs`, or on all pairs if it is None."""
        return self._build_similarity(pairs, sources, np.full((1, len(sources)), 1 / len(sources)))

    def _select_pairs(self, proposals: np.ndarray | None) -> PairSet | None:
        """Return the cached pairs of `subsample` or of the winning neighbor `proposals`, or None for all pairs."""
        if not self.settings.selects_pairs:
            return None
        if (key := b"" if proposals is None else proposals.tobytes()) not in self._pair_sets:
            partners = (
                draw_subsample(self.spec.object_count, self.settings.subsample or 0, self.deployment.seed)
                if proposals is None
                else decode_proposals(proposals)
            )
            self._pair_sets[key] = PairSet.from_partners(self.spec, partners, self._cluster_count)
        return self._pair_sets[key]

    def _average_matrices(self, sensor: Sensor, local: LocalClustering) -> Steps[SensorResult]:
        """Return the result of Algorithm 1 or 2 by consensus, without labels if it diverges."""
        if (proposals := local.neighbor_proposals) is not None:
            sensor.phase = "neighbors"
            proposals = yield from sensor.maximum(proposals, assured=True)
        pairs = self._select_pairs(proposals)
        sensor.phase, size = "similarity", (pairs or self.spec).element_count
        if self.deployment.is_linear:
            checkpoints = tuple(sorted(set(self.settings.checkpoints or ())))
            mean = yield from sensor.average(FactoredVector(local.labeling, size, checkpoints))
            if not _has_diverged(mean.coefficients):
                labels = self._partition_combination(pairs, mean, mean.coefficients)
                checkpoint_labels = {
                    round_index: partial(self._partition_checkpoint, pairs, mean, round_index)
                    for round_index in mean.checkpoint_coefficients
                }
                build = partial(self._build_similarity, pairs, mean.sources, mean.coefficients, mean.elements_per_frame)
                return SensorResult(self, local, labels, build, checkpoint_labels, pairs)
        else:
            vector = self.build_vector(pairs, [local.labeling], np.ones((1, 1)), size)
            vector = yield from sensor.average(vector, bounds=(0.0, 1.0))
            if not _has_diverged(vector):
                build = partial(self._wrap_vector, pairs, vector)
                return SensorResult(self, local, self._partition_matrix(build()), build, pairs=pairs)
        labels = np.full(self.spec.object_count, MISSING_LABEL, np.int32)
        build_empty = partial(average_labelings, self.spec, [Labeling(labels)])
        return SensorResult(self, local, labels, build_empty, pairs=pairs, has_diverged=True)

    def build_vector(
        self, pairs: PairSet | None, sources: Sequence[Labeling], coefficients: np.ndarray, elements_per_frame: int
    ) -> np.ndarray:
        """Return the wire format, for `pairs`, of the sum of `sources` weighted by `coefficients[frame, source]`."""
        build = pairs.build_vector if pairs else partial(build_vector, self.spec)
        return build(sources, coefficients, elements_per_frame)

    def _wrap_vector(self, pairs: PairSet | None, vector: np.ndarray) -> Similarity:
        return SparseSimilarity(self.spec, pairs, vector) if pairs else DenseSimilarity(self.spec, vector)

    def _build_similarity(
        self, pairs: PairSet | None, sources: Sequence[Labeling], coefficients: np.ndarray, elements_per_frame: int = 0
    ) -> Similarity:
        """Return the matrix of `build_vector`. One row of `coefficients` needs no `elements_per_frame`."""
        if len(coefficients) == 1 and not pairs:
            return FactoredSimilarity(self.spec, sources, coefficients[0])
        return self._wrap_vector(pairs, self.build_vector(pairs, sources, coefficients, elements_per_frame))

    def _partition_checkpoint(self, pairs: PairSet | None, mean: LinearCombination, round_index: int) -> np.ndarray:
        """Return the labels of `mean` at the checkpoint `round_index`, whose coefficients may be computed on demand."""
        return self._partition_combination(pairs, mean, mean.checkpoint_coefficients[round_index])

    def _partition_combination(
        self, pairs: PairSet | None, mean: LinearCombination, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the labels of `_build_similarity`, in factored form if all frames agree."""
        if _has_diverged(coefficients):
            return np.full(self.spec.object_count, MISSING_LABEL, np.int32)
        if _are_rows_equal(coefficients[:2]) and _are_rows_equal(coefficients):  # Two rows are a quick test.
            return self._partition_factored(pairs, mean.sources, coefficients[0])
        return self._partition_matrix(
            self._build_similarity(pairs, mean.sources, coefficients, mean.elements_per_frame)
        )

    def _partition_factored(
        self, pairs: PairSet | None, sources: Sequence[Labeling], coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the cached labels of the sum of `sources` on `pairs` with quantized `coefficients`."""
        coefficients = _quantize_coefficients(coefficients)
        key = pairs, tuple(source.packed for source in sources), coefficients.tobytes()
        if key not in self._partitions:
            self._partitions[key] = self._partition_matrix(self._build_similarity(pairs, sources, coefficients[None]))
        return self._partitions[key]

    def _partition_matrix(self, similarity: Similarity) -> np.ndarray:
        settings, rng = self.settings, self.deployment.seed.stream("partitioner")
        return settings.partitioner.assign_labels(similarity, self._cluster_count, settings.sample, rng)


def _has_diverged(estimate: np.ndarray) -> bool:
    return not -_MAX_ESTIMATE <= estimate.min() <= estimate.max() <= _MAX_ESTIMATE


def _are_rows_equal(coefficients: np.ndarray) -> bool:
    """Return whether all rows of `coefficients` are equal after quantization."""
    low, high = map(_quantize_coefficients, (coefficients.min(axis=0), coefficients.max(axis=0)))
    return np.array_equal(low, high)


def _quantize_coefficients(coefficients: np.ndarray) -> np.ndarray:
    step_count = QUANTIZATION_STEPS * len(coefficients)
    # Adding 0.0 turns -0.0 into 0.0, so that equal coefficients have equal bytes.
    return np.rint(coefficients * step_count) / step_count + 0.0
