"""k-means on the rows of the similarity matrix, as in the paper."""

from typing import Literal

import numpy as np

from wsnsim.clustering.partitioner import PARTITIONERS, Partitioner


@PARTITIONERS.add
class KMeans(Partitioner):
    """k-means with 10 starts, on the rows of the matrix as points."""

    kind: Literal["kmeans"] = "kmeans"

    def split(
        self, matrix: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        from wsnsim.clustering.gram import fit_kmeans

        matrix *= np.sqrt(weights, dtype=np.float32)
        return fit_kmeans(matrix, weights, cluster_count, rng)

    def estimate_split_s(self, row_count: int, cluster_count: int) -> float:
        return super().estimate_split_s(row_count, cluster_count) + 6e-12 * row_count**3
