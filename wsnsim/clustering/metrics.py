"""Quality and agreement metrics of clusterings."""

import numpy as np


def compute_objective(readings: np.ndarray, centroids: np.ndarray) -> float:
    """Return D of the HK paper's eq. (1), for `readings` and the `centroids` of their clusters."""
    return float(np.square(readings - centroids).sum())


def find_violations(centroids: np.ndarray, epsilon: float) -> np.ndarray:
    """Return the index pairs of `centroids` closer than `epsilon`: the paper's constraint (II)."""
    from scipy.spatial import cKDTree

    scaled = (centroids - centroids[:1]) / epsilon
    return cKDTree(scaled).query_pairs(1 - 1e-9, output_type="ndarray")


def compute_adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """Return the adjusted Rand index of the label arrays `first` and `second`.

    It equals `sklearn.metrics.adjusted_rand_score`. Every `hk` and `kmeans` run calls it, and they need scikit-learn
    for nothing else: its import takes longer than a small run.
    """
    rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    joint, in_first, in_second = map(_count_pairs, (rows * len(first) + columns, rows, columns))
    if joint == in_first == in_second:
        return 1.0
    expected = in_first * in_second / (len(first) * (len(first) - 1) // 2)
    return (joint - expected) / ((in_first + in_second) / 2 - expected)


def _count_pairs(labels: np.ndarray) -> int:
    """Return the number of unordered pairs with equal `labels`."""
    sizes = np.unique(labels, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())
