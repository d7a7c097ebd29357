"""Similarity matrices of "Distributed Ensemble Clustering in Networked Multi-Agent Systems".

A matrix is not stored in square form: blocks are computed on demand.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from wsnsim.clustering.labeling import Labeling, canonicalize_labels
from wsnsim.data.objects.source import MISSING_LABEL


class SimilaritySpec(NamedTuple):
    """The size and the defining equation of a similarity matrix."""

    object_count: int
    is_normalized: bool
    """True for eq. (4), which divides by the indicators, and False for eq. (2)."""
    min_evidence: float = 1e-12
    """A pair whose mean indicator is below this threshold counts as unobserved."""

    @property
    def element_count(self) -> int:
        """The length of a matrix in wire format."""
        return self.object_count * (self.object_count + 1) // 2 * (1 + self.is_normalized)


@dataclass(frozen=True, eq=False)
class Similarity(ABC):
    spec: SimilaritySpec

    @abstractmethod
    def compute_block(self, rows: np.ndarray, columns: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """Return the averaged entries at `rows` and `columns`.

        Under eq. (2), a diagonal entry is the fraction of sensors that observed the object.
        """

    @property
    @abstractmethod
    def row_groups(self) -> np.ndarray:
        """A group index for each object, or MISSING_LABEL. The objects of a group have equal rows."""

    @abstractmethod
    def select_entries(self, objects: np.ndarray) -> np.ndarray:
        """Return the unclipped elements, in wire order, of the pairs of ascending `objects`."""

    def compute_matrix(self, objects: np.ndarray | None = None) -> np.ndarray:
        """Return the matrix as the paper defines it, for `objects` or by default for all."""
        objects = np.arange(self.spec.object_count) if objects is None else objects
        return self.compute_group_matrix(objects, np.ones(len(objects)), np.float64)

    def compute_group_matrix(self, objects: np.ndarray, group_sizes: np.ndarray, dtype: Any) -> np.ndarray:
        """Return the mean similarities of groups of `group_sizes` duplicates of `objects`."""
        matrix = self.compute_block(objects, objects, dtype)
        if not self.spec.is_normalized:
            np.fill_diagonal(matrix, 1 - (1 - matrix.diagonal()) * (1 - 1 / group_sizes))
        return matrix


@dataclass(frozen=True, eq=False)
class FactoredSimilarity(Similarity):
    """A linear combination of local matrices, each represented by its labeling."""

    sources: Sequence[Labeling]
    coefficients: np.ndarray

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return _stack_labelings(self.sources)

    def compute_block(self, rows: np.ndarray, columns: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        from wsnsim.clustering.similarity_kernels import fill_block_from_labels

        labels, strength = self._arrays
        out = np.empty((len(rows), len(columns)), dtype)
        fill_block_from_labels(
            labels.take(rows, axis=1),
            (strength.take(rows, axis=1) * self.coefficients[:, None]).astype(dtype),
            labels.take(columns, axis=1),
            strength.take(columns, axis=1).astype(dtype),
            self.spec.is_normalized,
            dtype(self.spec.min_evidence),
            out,
        )
        return out

    def select_entries(self, objects: np.ndarray) -> np.ndarray:
        spec = self.spec._replace(object_count=len(objects))
        sources = [
            Labeling(s.labels[objects], None if s.levels is None else s.levels[objects], s.weight) for s in self.sources
        ]
        return build_vector(spec, sources, np.array([self.coefficients]), spec.element_count)

    @property
    def row_groups(self) -> np.ndarray:
        codes = np.zeros(self.spec.object_count, np.int64)
        for source in compress(self.sources, self.coefficients):
            for digits in (source.labels + 1, source.levels):
                if digits is not None:
                    if codes.max() >= 2**31:
                        codes = np.unique(codes, return_inverse=True)[1]
                    codes = codes * (int(digits.max()) + 1) + digits
        is_seen = self.coefficients @ np.square(self._arrays[1]) >= self.spec.min_evidence
        return canonicalize_labels(np.where(is_seen, codes, MISSING_LABEL))


@dataclass(frozen=True, eq=False)
class DenseSimilarity(Similarity):
    """A matrix stored in wire format."""

    vector: np.ndarray

    def compute_block(self, rows: np.ndarray, columns: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        from wsnsim.clustering.similarity_kernels import fill_block_from_vector

        spec, out = self.spec, np.empty((len(rows), len(columns)), dtype)
        fill_block_from_vector(self.vector, rows, columns, spec.is_normalized, spec.min_evidence, out)
        return out

    def select_entries(self, objects: np.ndarray) -> np.ndarray:
        if len(objects) == self.spec.object_count:
            return self.vector
        rows, columns = (objects[indices] for indices in np.tril_indices(len(objects)))
        pairs = self.vector.reshape(-1, 1 + self.spec.is_normalized)
        return pairs[rows * (rows + 1) // 2 + columns].ravel()

    @property
    def row_groups(self) -> np.ndarray:
        objects = np.arange(self.spec.object_count)
        row_ends = (objects + 1) * (objects + 2) // 2 * (1 + self.spec.is_normalized)
        is_seen = self.vector[row_ends - 1] >= self.spec.min_evidence
        return canonicalize_labels(np.where(is_seen, objects, MISSING_LABEL))


def average_labelings(spec: SimilaritySpec, sources: Sequence[Labeling]) -> FactoredSimilarity:
    """Return the centralized matrix: the mean of the local matrices of `sources`."""
    return FactoredSimilarity(spec, sources, np.full(len(sources), 1 / len(sources)))


def build_vector(
    spec: SimilaritySpec, sources: Sequence[Labeling], coefficients: np.ndarray, elements_per_frame: int
) -> np.ndarray:
    """Return the wire format of the sum of `sources` weighted by `coefficients[frame, source]`."""
    from wsnsim.clustering.similarity_kernels import fill_vector

    labels, strength = (np.ascontiguousarray(array.T) for array in _stack_labelings(sources))
    out = np.empty(spec.element_count)
    fill_vector(labels, strength, coefficients, elements_per_frame, spec.is_normalized, out)
    return out


def _stack_labelings(sources: Sequence[Labeling]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([s.labels for s in sources]), np.array([s.strength for s in sources])
