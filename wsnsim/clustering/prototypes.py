"""Centroids of local clusters, silhouette confidences, and the vote of Algorithm 3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # Loads its subpackages on first use.

from wsnsim.clustering.labeling import MAX_LEVEL, Labeling, canonicalize_labels
from wsnsim.data.objects.source import MISSING_LABEL

MIN_CONFIDENCE = 0.1
_TEMPERATURE_FRACTION = 0.1


def compute_centroids(features: Any, labels: np.ndarray) -> np.ndarray:
    """Return the mean row of `features` for each cluster in `labels`."""
    rows = np.flatnonzero(labels != MISSING_LABEL)
    weights = 1 / np.bincount(labels[rows])[labels[rows]]
    shape = labels.max() + 1, len(labels)
    means = scipy.sparse.csr_array((weights, (labels[rows], rows)), shape) @ features
    return means.toarray() if scipy.sparse.issparse(means) else means


def compute_confidence_levels(features: Any, labels: np.ndarray) -> np.ndarray:
    """Return the quantized simplified silhouette of each row of `features` under `labels`."""
    from sklearn.metrics import euclidean_distances

    if labels.max() < 1:
        return np.full(len(labels), MAX_LEVEL, np.uint8)
    distances = euclidean_distances(features, compute_centroids(features, labels))
    assigned = distances[np.arange(len(labels)), labels]
    distances[np.arange(len(labels)), labels] = np.inf
    nearest_other = distances.min(axis=1)
    ratio = np.divide(assigned, nearest_other, out=np.ones(len(labels)), where=assigned < nearest_other)
    return np.ceil(MAX_LEVEL * (1 - ratio).clip(MIN_CONFIDENCE, 1)).astype(np.uint8)


def vote_on_labels(
    centroids: np.ndarray, clusterings: Sequence[tuple[Labeling, Any]], temperature: float | None
) -> np.ndarray:
    """Return each object's cluster among the local `centroids`, by the votes of `clusterings`.

    Each clustering is a labeling and its centroids. A vote for one of its clusters is distributed over the local
    clusters by a softmax of negative distances at `temperature`.
    """
    votes = np.zeros((len(clusterings[0][0].labels), len(centroids)))
    if not len(centroids):
        return np.full(len(votes), MISSING_LABEL, np.int32)
    if temperature is None:
        nearest = np.sort(scipy.spatial.distance.cdist(centroids, centroids), axis=1)[:, 1:2]
        temperature = _TEMPERATURE_FRACTION * nearest.sum() / len(centroids) or 1.0
    for labeling, remote_centroids in clusterings:
        if len(remote_centroids):
            distances = scipy.spatial.distance.cdist(remote_centroids, centroids)
            matches = scipy.special.softmax(-distances / temperature, axis=1)
            votes += matches[labeling.labels] * np.square(labeling.strength)[:, None]
    return canonicalize_labels(np.where(votes.any(axis=1), votes.argmax(axis=1), MISSING_LABEL))
