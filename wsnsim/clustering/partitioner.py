"""Conversion of a similarity matrix to labels, in memory independent of the object count.

Above a size limit, a sample is partitioned and every other object joins the most similar cluster.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from wsnsim.clustering.labeling import canonicalize_labels
from wsnsim.clustering.similarity import Similarity
from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.scenario import Registry, Section

_BLOCK_ENTRIES = 1_000_000


class Partitioner(Section):
    kind: str

    supports_weights: ClassVar[bool] = True
    """Whether `split` uses its weights. Objects with equal rows are then passed as one row."""
    bytes_per_pair: ClassVar[int] = 16
    """The peak memory of `split` per matrix entry."""

    @abstractmethod
    def split(
        self, matrix: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a label for each row of the float32 `matrix`, which it may overwrite."""

    def estimate_split_s(self, row_count: int, cluster_count: int) -> float:
        """Return the expected run time of `split` on `row_count` rows."""
        return row_count**2 * (2e-8 + 3e-10 * cluster_count)

    def compute_affinity(self, block: np.ndarray, membership: np.ndarray) -> np.ndarray:
        """Return the affinity of each row of `block` to each cluster.

        `membership` is by [column, cluster], and sums to 1 within a cluster.
        """
        return block @ membership

    def assign_labels(
        self, similarity: Similarity, cluster_count: int, sample_size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a label for each object, or MISSING_LABEL where `similarity` has no evidence of it."""
        row_groups = similarity.row_groups
        if row_groups.max() < cluster_count:
            return row_groups
        seen = np.flatnonzero(row_groups != MISSING_LABEL)
        groups = row_groups[seen] if self.supports_weights else np.arange(len(seen))
        _, first, counts = np.unique(groups, return_index=True, return_counts=True)
        is_sampled, weights = _sample_by_priority(counts.astype(float), sample_size, rng)
        sample, remainder = seen[first[is_sampled]], seen[first[~is_sampled]]
        matrix = similarity.compute_group_matrix(sample, weights, np.float32)
        sample_labels = canonicalize_labels(self.split(matrix, weights, cluster_count, rng))
        membership = np.eye(sample_labels.max() + 1)[sample_labels] * weights[:, None]
        membership = (membership / membership.sum(axis=0)).astype(np.float32)
        labels = np.full(len(row_groups), MISSING_LABEL)
        labels[sample] = sample_labels
        stride = -(-_BLOCK_ENTRIES // len(sample))
        for start in range(0, len(remainder), stride):
            rows = remainder[start : start + stride]
            affinity = self.compute_affinity(similarity.compute_block(rows, sample), membership)
            labels[rows] = np.where(affinity.any(axis=1), affinity.argmax(axis=1), MISSING_LABEL)
        # Every object takes the label of the first object of its group.
        labels[seen] = labels[seen[first]][groups]
        return canonicalize_labels(labels)


def _sample_by_priority(
    weights: np.ndarray, sample_size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of `sample_size` items, and adjusted `weights` whose sums are unbiased."""
    if len(weights) <= sample_size:
        return np.ones(len(weights), bool), weights
    priority = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priority, -sample_size - 1)[-sample_size - 1]
    is_sampled = priority > threshold
    return is_sampled, np.maximum(weights[is_sampled], threshold)


PARTITIONERS = Registry[Partitioner]("wsnsim.clustering.partitioners", default="spectral", bare=True)
