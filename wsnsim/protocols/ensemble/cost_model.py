"""Run-time estimates of the sensors' clustering and partitioning, for `wsnsim check`."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wsnsim.clustering.clusterer import estimate_fit_s
from wsnsim.protocols.base import DeploymentParameters
from wsnsim.protocols.ensemble.algorithms import QUANTIZATION_STEPS
from wsnsim.protocols.ensemble.allocation import DataShard, get_cluster_count
from wsnsim.protocols.ensemble.settings import EnsembleSettings

_IMPORTS_S = 1.0
_PCA_S = 3e-9
_SOURCE_PAIR_S = 1.5e-10
_DENSE_ELEMENT_S = 1.4e-9
_VOTE_S = 5e-9
_LABEL_S = 1e-6


def estimate_ensemble_s(
    settings: EnsembleSettings, shards: Sequence[DataShard], deployment: DeploymentParameters
) -> float:
    """Return the expected time to cluster all `shards` and to partition the sensors' matrices."""
    dataset, sensor_count = shards[0].dataset, len(shards)
    size, is_linear = dataset.object_count, deployment.is_linear
    clustered = list(shards) if dataset.precomputed_labels is None else []
    if settings.compare_all_features:
        clustered += [shard.with_all_features() for shard in shards]
    total_s = _IMPORTS_S + _LABEL_S * sensor_count * size + sum(map(_estimate_local_s, clustered))
    if settings.algorithm == 3:
        return total_s + 2 * _VOTE_S * sensor_count**2 * size * shards[0].cluster_count
    factored_s = _estimate_partition_s(settings, shards, _estimate_group_count(settings, shards))
    total_s += factored_s * (1 + settings.compare_all_features)
    if settings.method != "consensus":
        return total_s
    # Sensors whose quantized estimates differ cannot share a partition.
    can_differ = deployment.tolerance * sensor_count * QUANTIZATION_STEPS >= 1 or deployment.has_fixed_rounds
    partition_count = sensor_count * (can_differ + len(settings.checkpoints or ()) if is_linear else 1)
    if is_linear and not deployment.is_lossy:
        return total_s + partition_count * factored_s
    vector_s = _DENSE_ELEMENT_S * size**2 * (sensor_count if is_linear else 1)
    return total_s + partition_count * (vector_s + _estimate_partition_s(settings, shards, size))


def _estimate_local_s(shard: DataShard) -> float:
    row_count, column_count, features = len(shard.rows), len(shard.columns), shard.dataset.features
    if shard.pca and shard.pca < min(row_count, column_count):
        pca_s = _PCA_S * row_count * column_count * shard.pca
        return pca_s + estimate_fit_s(shard.clusterer, row_count, shard.pca, shard.cluster_count)
    density = features.nnz / np.prod(features.shape) if sparse.issparse(features) else 1
    return estimate_fit_s(shard.clusterer, row_count, column_count * density**0.5, shard.cluster_count)


def _estimate_group_count(settings: EnsembleSettings, shards: Sequence[DataShard]) -> int:
    """Return a heuristic count of the distinct rows of the similarity matrix of `shards`."""
    size = shards[0].dataset.object_count
    if not settings.partitioner.supports_weights or settings.confidence != "none" or settings.selects_pairs:
        return size
    growth = 1.5 + 1.5 * (settings.objects < 1 or settings.features < 1 or bool(settings.views))
    return int(min(size, shards[0].cluster_count * growth ** min(len(shards), 64)))


def _estimate_partition_s(settings: EnsembleSettings, shards: Sequence[DataShard], group_count: int) -> float:
    row_count = min(group_count, settings.sample)
    cluster_count = get_cluster_count(settings, shards[0].dataset)
    entries_s = _SOURCE_PAIR_S * group_count * row_count * (len(shards) + cluster_count)
    return entries_s + settings.partitioner.estimate_split_s(row_count, cluster_count)
