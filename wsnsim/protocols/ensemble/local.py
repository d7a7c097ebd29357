"""A sensor's local clustering of its own shard, before any communication."""

from typing import NamedTuple

import numpy as np

from wsnsim.clustering.clusterer import fit_default_labels
from wsnsim.clustering.labeling import Labeling, canonicalize_labels
from wsnsim.clustering.prototypes import compute_centroids, compute_confidence_levels
from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.protocols.ensemble.allocation import DataShard
from wsnsim.protocols.ensemble.pairs import propose_neighbors
from wsnsim.protocols.ensemble.settings import EnsembleSettings
from wsnsim.randomness import Seed


class LocalClustering(NamedTuple):
    labeling: Labeling
    centroids: np.ndarray | None = None
    """Only in Algorithm 3."""
    neighbor_proposals: np.ndarray | None = None
    """Only under `neighbors`: see `propose_neighbors`."""


def cluster_shard(settings: EnsembleSettings, shard: DataShard, seed: Seed) -> LocalClustering:
    """Return the clustering of `shard`, with MISSING_LABEL for the objects that it does not hold."""
    if shard.precomputed_labels is not None:
        labels = canonicalize_labels(shard.precomputed_labels)
        return LocalClustering(Labeling(labels, weight=shard.trust))
    rng = seed.stream("clusterer", shard.id)
    random_state = int(rng.integers(2**32))
    features = shard.measure_features(rng)
    # PCA that keeps all components is a rotation, so it is skipped.
    if shard.pca and shard.pca < min(features.shape):
        from sklearn.decomposition import PCA

        with np.errstate(invalid="ignore"):
            features = PCA(shard.pca, random_state=random_state).fit_transform(features)
    fit_labels = shard.clusterer.fit_labels if shard.clusterer else fit_default_labels
    fitted = canonicalize_labels(fit_labels(features, shard.cluster_count, random_state))
    labels, levels = np.full(shard.dataset.object_count, MISSING_LABEL, np.int32), None
    labels[shard.rows] = fitted
    if settings.confidence == "silhouette":
        levels = np.zeros(len(labels), np.uint8)
        levels[shard.rows] = compute_confidence_levels(features, fitted) * (fitted != MISSING_LABEL)
    centroids = compute_centroids(features, fitted) if settings.algorithm == 3 else None
    proposals = None
    if settings.neighbors:
        proposals = propose_neighbors(features, shard.rows, len(labels), settings.neighbors, rng)
    return LocalClustering(Labeling(labels, levels, shard.trust), centroids, proposals)
