"""Weighted k-means on a Gram matrix.

With n points of n features, an iteration on the points costs n² k. On their inner products it costs n k, plus n for
each point that changes its cluster.
"""

import numpy as np

from wsnsim.jit import compile_kernel

_START_COUNT = 10
_MAX_ITERATIONS = 300


def fit_kmeans(points: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the labels of the best of 10 greedy k-means++ starts. Centers `points` in place."""
    points -= (weights / weights.sum()).astype(points.dtype) @ points
    gram = points @ points.T
    norms, trial_count = gram.diagonal().astype(float), 2 + int(np.log(cluster_count))
    labels = np.zeros((_START_COUNT, len(gram)), np.int64)
    distances = np.full(labels.shape, np.inf)
    for start, draws in enumerate(rng.random((_START_COUNT, cluster_count, trial_count))):
        _seed_clusters(gram, norms, weights, draws, labels[start], distances[start])
    for start, products in enumerate(_sum_cluster_products(gram, weights, labels, cluster_count)):
        _iterate_lloyd(gram, weights, products, labels[start], distances[start])
    return labels[np.argmin([weights @ row for row in distances])]


@compile_kernel
def _seed_clusters(
    gram: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Set `labels` to each point's nearest seed. Each seed is the best of one row of `draws`."""
    cumulative, updated = np.empty(len(gram)), np.empty(len(gram))
    for cluster in range(len(draws)):
        total, min_potential, best = 0.0, np.inf, 0
        for point in range(len(gram)):
            total += weights[point] * (distances[point] if cluster else 1.0)
            cumulative[point] = total
        for trial in range(draws.shape[1] if cluster else 1):
            seed = np.searchsorted(cumulative, draws[cluster, trial] * total)
            _update_distances(gram[seed], norms, norms[seed], distances, updated)
            potential = np.dot(weights, updated)
            if potential < min_potential:
                min_potential, best = potential, seed
        _update_distances(gram[best], norms, norms[best], distances, updated)
        for point in range(len(gram)):
            labels[point] = cluster if updated[point] < distances[point] else labels[point]
            distances[point] = updated[point]


@compile_kernel
def _update_distances(
    products: np.ndarray, norms: np.ndarray, norm: float, distances: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to the squared `distances` after adding a seed with these `products` and `norm`."""
    for point in range(len(out)):
        out[point] = min(distances[point], max(norms[point] + norm - 2 * products[point], 0.0))


@compile_kernel
def _iterate_lloyd(
    gram: np.ndarray, weights: np.ndarray, products: np.ndarray, labels: np.ndarray, distances: np.ndarray
) -> None:
    """Update `labels` until none changes. `products[k, i]` is point i dot the sum of cluster k."""
    previous = labels.copy()
    for _ in range(_MAX_ITERATIONS):
        _assign_points(products, weights, labels, distances)
        has_changed = False
        for point in range(len(gram)):
            if labels[point] != previous[point]:
                _add_scaled(products[labels[point]], weights[point], gram[point])
                _add_scaled(products[previous[point]], -weights[point], gram[point])
                previous[point], has_changed = labels[point], True
        if not has_changed:
            break


@compile_kernel
def _sum_cluster_products(gram: np.ndarray, weights: np.ndarray, labels: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return the initial `products` of every start (row of `labels`), in one pass over `gram`."""
    products = np.zeros((len(labels), cluster_count, len(gram)))
    for point in range(len(gram)):
        for start in range(len(labels)):
            _add_scaled(products[start, labels[start, point]], weights[point], gram[point])
    return products


@compile_kernel
def _add_scaled(total: np.ndarray, factor: float, row: np.ndarray) -> None:
    for index in range(len(row)):
        total[index] += factor * row[index]


@compile_kernel
def _assign_points(products: np.ndarray, weights: np.ndarray, labels: np.ndarray, distances: np.ndarray) -> None:
    """Set `labels` to the nearest centroids. `distances` are squared, minus the point's norm."""
    mass, square = np.zeros(len(products)), np.zeros(len(products))
    for point, label in enumerate(labels):
        mass[label] += weights[point]
        square[label] += weights[point] * products[label, point]
    distances[:] = np.inf
    for cluster in range(len(products)):
        if mass[cluster]:
            norm, factor = square[cluster] / mass[cluster] ** 2, 2 / mass[cluster]
            row = products[cluster]
            for point in range(len(labels)):
                distance = norm - factor * row[point]
                labels[point] = cluster if distance < distances[point] else labels[point]
                distances[point] = min(distance, distances[point])
