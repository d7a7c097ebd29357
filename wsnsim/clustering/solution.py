"""The result of clustering points: all readings, or the reading of one sensor."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

OUTLIER = -1


class Solution(NamedTuple):
    labels: np.ndarray
    centroids: np.ndarray
    """For each point, the centroid of its cluster."""
    step_count: int = 0
    is_finished: bool = True
    """False if the algorithm reached its step limit before a steady state."""
    metrics: Mapping[str, float] = MappingProxyType({})
    """Metrics of the algorithm's intermediate state, which an observer cannot compute."""

    def select_point(self, row: int) -> Solution:
        """Return the solution restricted to the point at `row`."""
        return Solution(self.labels[row : row + 1], self.centroids[row : row + 1], *self[2:])

    def get_cluster_centroids(self) -> np.ndarray:
        """Return one centroid per cluster, in label order, excluding outliers."""
        labels, first = np.unique(self.labels, return_index=True)
        return self.centroids[first[labels != OUTLIER]]

    def mark_outliers(self, min_size: int) -> Solution:
        """Return the solution with clusters below `min_size` as outliers, the rest renumbered."""
        is_kept = np.bincount(self.labels) >= min_size
        return self._replace(labels=np.where(is_kept, is_kept.cumsum() - 1, OUTLIER)[self.labels])
