"""Similarity matrices of which only some pairs are known.

The wire format has one element for each pair in Algorithm 1, and Z then I in Algorithm 2. The known entries form a
weighted graph. Its spectral embedding completes the matrix, so that every partitioner applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from wsnsim.clustering.labeling import Labeling, canonicalize_labels
from wsnsim.clustering.similarity import Similarity, SimilaritySpec
from wsnsim.data.objects.source import MISSING_LABEL

_OVERSAMPLING_COUNT = 10
_MAX_POWER_STEPS, _STEPS_PER_CHECK, _EIGENVALUE_TOLERANCE = 400, 4, 1e-5
_MIN_EIGENVALUE = 1e-6


@dataclass(frozen=True, eq=False)
class PairSet:
    """The distinct pairs (`rows[k]`, `columns[k]`) of a matrix of `spec`, to be embedded in `rank` dimensions.

    Every pair includes one of the `anchors`, and an object is embedded by its similarities to those.
    """

    spec: SimilaritySpec
    rows: np.ndarray
    columns: np.ndarray
    anchors: np.ndarray
    rank: int

    @classmethod
    def from_partners(cls, spec: SimilaritySpec, partners: np.ndarray, rank: int) -> Self:
        """Return the pairs of each object with its row of `partners`, in which MISSING_LABEL is none."""
        objects, slots = np.nonzero(partners != MISSING_LABEL)
        others = partners[objects, slots]
        keys = np.unique(np.maximum(objects, others) * spec.object_count + np.minimum(objects, others))
        rows, columns = np.divmod(keys, spec.object_count)
        return cls(spec, rows, columns, np.unique(others), rank)

    @property
    def element_count(self) -> int:
        """The length of the wire format."""
        return len(self.rows) * (1 + self.spec.is_normalized)

    def build_vector(
        self, sources: Sequence[Labeling], coefficients: np.ndarray, elements_per_frame: int
    ) -> np.ndarray:
        """Return the wire format of the sum of `sources` weighted by `coefficients[frame, source]`."""
        vector = np.zeros(self.element_count)
        frames = np.arange(len(vector)) // elements_per_frame if len(coefficients) > 1 else 0
        for source, frame_coefficients in zip(sources, coefficients.T, strict=True):
            strength = source.strength
            indicator = strength[self.rows] * strength[self.columns]
            co_membership = indicator * (source.labels[self.rows] == source.labels[self.columns])
            elements = (
                np.stack([co_membership, indicator], axis=1).ravel() if self.spec.is_normalized else co_membership
            )
            vector += frame_coefficients[frames] * elements
        return vector


@dataclass(frozen=True, eq=False)
class SparseSimilarity(Similarity):
    """The matrix that completes `vector`, which is the wire format of `pairs`."""

    pairs: PairSet
    vector: np.ndarray

    def compute_block(self, rows: np.ndarray, columns: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        points = self._embedding.astype(dtype)
        return (points[rows] @ points[columns].T).clip(0, 1)

    def select_entries(self, objects: np.ndarray) -> np.ndarray:
        is_selected = np.isin(self.pairs.rows, objects) & np.isin(self.pairs.columns, objects)
        return self.vector[is_selected.repeat(1 + self.spec.is_normalized)]

    @property
    def row_groups(self) -> np.ndarray:
        return canonicalize_labels(
            np.where(self._embedding.any(axis=1), np.arange(self.spec.object_count), MISSING_LABEL)
        )

    @cached_property
    def _embedding(self) -> np.ndarray:
        """A unit vector for each object, or zeros if it is similar to no anchor."""
        graph = self._build_graph()
        row_scale, column_scale = (np.where(d > 0, d, np.inf) ** -0.5 for d in (graph.sum(axis=1), graph.sum(axis=0)))
        normalized = sparse.diags_array(row_scale) @ graph @ sparse.diags_array(column_scale)
        points = normalized @ _compute_right_singular_vectors(normalized, self.pairs.rank)
        return points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-20)

    def _build_graph(self) -> sparse.csr_array:
        """Return the known similarities by [object, anchor], without those under `spec.min_evidence`."""
        spec, pairs = self.spec, self.pairs
        elements = self.vector.reshape(-1, 1 + spec.is_normalized)
        is_edge = (elements >= spec.min_evidence).all(axis=1)
        elements, rows, columns = elements[is_edge], pairs.rows[is_edge], pairs.columns[is_edge]
        weights = (elements[:, 0] / (elements[:, 1] if spec.is_normalized else 1)).clip(max=1)
        triangle = sparse.csr_array((weights, (rows, columns)), shape=(spec.object_count,) * 2)
        return triangle.maximum(triangle.T)[:, pairs.anchors]


def _compute_right_singular_vectors(matrix: sparse.csr_array, count: int) -> np.ndarray:
    """Return up to `count` leading right singular vectors of `matrix` over their singular values.

    Unlike Lanczos iteration, subspace iteration finds all vectors of a repeated value: one for each component.
    """
    transposed, previous = matrix.T.tocsr(), np.zeros(1)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], count + _OVERSAMPLING_COUNT))
    for _ in range(_MAX_POWER_STEPS // _STEPS_PER_CHECK):
        for _ in range(_STEPS_PER_CHECK):
            basis = transposed @ (matrix @ basis)
        basis = np.linalg.qr(basis)[0]
        image = matrix @ basis
        values, vectors = np.linalg.eigh(image.T @ image)
        values, vectors = values[-count:], vectors[:, -count:]
        if abs(values - previous).max(initial=0) < _EIGENVALUE_TOLERANCE:
            break
        previous = values
    is_nonzero = values > _MIN_EIGENVALUE
    return basis @ vectors[:, is_nonzero] / np.sqrt(values[is_nonzero])
