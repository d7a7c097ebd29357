"""Agglomerative clustering, with 1 - S as the distance."""

from typing import ClassVar, Literal

import numpy as np

from wsnsim.clustering.partitioner import PARTITIONERS, Partitioner


class Linkage(Partitioner):
    supports_weights: ClassVar[bool] = False
    bytes_per_pair: ClassVar[int] = 32

    def split(
        self, matrix: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        from sklearn.cluster import AgglomerativeClustering

        model = AgglomerativeClustering(cluster_count, metric="precomputed", linkage=self.kind)
        return model.fit_predict(1 - matrix)


@PARTITIONERS.add
class Average(Linkage):
    """Repeatedly merges the two clusters of the highest mean similarity."""

    kind: Literal["average"] = "average"


@PARTITIONERS.add
class Single(Linkage):
    """Repeatedly merges the clusters of the two most similar objects."""

    kind: Literal["single"] = "single"

    def compute_affinity(self, block: np.ndarray, membership: np.ndarray) -> np.ndarray:
        return np.column_stack([block[:, cluster > 0].max(axis=1) for cluster in membership.T])
