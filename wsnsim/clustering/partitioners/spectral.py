"""Normalized spectral clustering, after Ng, Jordan and Weiss."""

from typing import Literal

import numpy as np

from wsnsim.clustering.partitioner import PARTITIONERS, Partitioner

_OVERSAMPLING_COUNT = 20
_POWER_STEP_COUNT = 12
_MIN_EIGENVALUE = 1e-4


@PARTITIONERS.add
class Spectral(Partitioner):
    """k-means on the normalized rows of the leading eigenvectors of the matrix."""

    kind: Literal["spectral"] = "spectral"

    def split(
        self, matrix: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        from wsnsim.clustering.gram import fit_kmeans

        degree = matrix @ weights.astype(np.float32)
        scale = np.sqrt(weights / np.where(degree > 0, degree, np.inf), dtype=np.float32)
        matrix *= scale
        matrix *= scale[:, None]
        points = _compute_leading_eigenvectors(matrix, cluster_count, rng)
        points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-20)
        return fit_kmeans(points, weights, cluster_count, rng)


def _compute_leading_eigenvectors(matrix: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `count` eigenvectors of `matrix`, by subspace iteration.

    Unlike Lanczos iteration, it finds all eigenvectors of a repeated eigenvalue.
    """
    basis = rng.standard_normal((len(matrix), count + _OVERSAMPLING_COUNT), np.float32)
    for _ in range(_POWER_STEP_COUNT):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return basis @ vectors[:, -count:][:, values[-count:] > _MIN_EIGENVALUE]
