"""k-means by Lloyd's iteration: eqs. (4) and (5) of "Distributed Data Clustering via Opinion Dynamics". Control flow
depends only on integer reductions, so all nodes take the same branches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsnsim.clustering.communicator import Communicator, Steps
from wsnsim.clustering.solution import Solution
from wsnsim.radio.hashing import sample_uniform

MIN_RELATIVE_GAIN = 1e-6
"""A smaller relative decrease of the objective is attributed to rounding or consensus error."""
_RELATIVE_TIE_TOLERANCE = 1e-7
"""Distances within this relative difference are equal, so consensus error cannot break a tie."""
_MAX_COST = 1e250
_EMPTY_CODE = -(2**52)
"""The identity of the integer maximum: the input of a node that has no candidate."""
_DROPPED_BITS = 12
"""Low bits removed from a float64, so that its code is smaller in magnitude than `_EMPTY_CODE`."""
_MAX_DENSE_PAIRS = 100_000
_CANDIDATE_COUNT = 8


def compute_step_limit(point_count: int) -> int:
    """Return the default limit on Lloyd iterations for `point_count` points."""
    return 300 + point_count // 10


def estimate_lloyd_s(points: np.ndarray, cluster_count: int, step_count: int | None = None) -> float:
    """Return the expected run time of `Lloyd.run_iterations` on one node with all `points`."""
    step_count = 2 * len(points).bit_length() if step_count is None else step_count
    return 8e-8 * points.size * cluster_count.bit_length() * step_count


@dataclass
class Lloyd:
    """One node's part of a k-means computation."""

    communicator: Communicator
    points: np.ndarray
    """This node's points. It may have none."""
    keys: np.ndarray
    """64 random bits for each point."""
    span: float
    """An upper bound on the range of all nodes' points in any dimension."""
    tie_tolerance: float = 0.0
    """The difference between two distances that is attributed to noise and treated as a tie."""

    def draw_centroids(self, cluster_count: int, uses_kmeans_pp: bool, start_index: int = 0) -> Steps[np.ndarray]:
        """Return `cluster_count` distinct points, drawn by k-means++ or else uniformly.

        Of exponential variates with rates w, each is the minimum with probability w / sum(w).
        """
        centroids = np.empty((cluster_count, self.points.shape[1]))
        distances = np.full(len(self.points), np.inf)
        for draw in range(cluster_count):
            variates = -np.log(sample_uniform(self.keys, 1 + start_index * cluster_count + draw))
            # Compare square roots of rate / variate: beside a gross outlier, squares underflow.
            root_rates = distances if uses_kmeans_pp and draw else distances > 0
            is_selected = yield from self._select_largest(root_rates / np.sqrt(variates))
            received = yield from self.communicator.broadcast_value(
                self.points[is_selected].max(axis=0, initial=-np.inf)
            )
            centroids[draw] = received if np.isfinite(received).all() else self.points[0]
            distances = ~is_selected * np.minimum(distances, self._compute_distances(self.points, centroids[draw]))
        return centroids

    def run_iterations(
        self,
        centroids: np.ndarray,
        step_limit: int,
        is_fixed_length: bool = False,
        report: Callable[[np.ndarray], None] | None = None,
    ) -> Steps[tuple[Solution, np.ndarray]]:
        """Return the solution for the local points, and all centroids, starting from `centroids`.

        Stops at `step_limit`, or when no label changes unless `is_fixed_length`.
        """
        labels = np.full(len(self.points), -1)
        for step in range(step_limit + 1):
            previous, labels = labels, self._assign_points(centroids)
            if report and step:
                report(centroids[labels])
            origins, has_changed = yield from self._agree_on_origins(
                labels, len(centroids), bool((labels != previous).any())
            )
            if step == step_limit or not (has_changed or is_fixed_length):
                break
            members, empty = labels, np.flatnonzero(np.isnan(origins[:, 0]))
            if len(empty):
                members = yield from self._refill_clusters(labels, centroids, empty)
                origins, _ = yield from self._agree_on_origins(members, len(centroids))
            centroids = yield from self._update_centroids(members, centroids, origins)
        is_finished = is_fixed_length or not has_changed
        return Solution(labels, centroids[labels], step, is_finished), centroids

    def compute_cost(self, centroids: np.ndarray, length: float) -> float:
        """Return the local objective for per-point `centroids`, divided by `length`.

        The quotient has the unit of the points, so it is averaged with the same bounds.
        """
        return length * float(np.square((self.points - centroids) / length).sum())

    def vote_on_improvement(self, best: Solution, trial: Solution, length: float) -> Steps[bool]:
        """Return whether all nodes find the cost of `trial` lower than that of `best`."""
        old, new = (self.compute_cost(solution.centroids, length) for solution in (best, trial))
        # The difference is averaged directly: it is exactly 0 where a cluster has not changed.
        terms = np.nan_to_num([old, old - new], posinf=_MAX_COST, neginf=-_MAX_COST)
        total, gain = yield from self.communicator.reduce_sum(terms, self.span)
        min_gain = MIN_RELATIVE_GAIN * total + self.tie_tolerance * self.communicator.node_count
        return (yield from self.communicator.reduce_all(gain > min_gain))

    def _agree_on_origins(
        self, labels: np.ndarray, cluster_count: int, has_changed: bool = False
    ) -> Steps[tuple[np.ndarray, bool]]:
        """Return each cluster's origin (NaN if it is empty), and whether any node `has_changed`.

        An origin is the rounded coordinate-wise maximum of the members. Sums are taken relative to it, so their error
        scales with that cluster's extent and not with a distant outlier.
        """
        codes = np.full((cluster_count, self.points.shape[1]), _EMPTY_CODE)
        for column, point_codes in zip(codes.T, self._codes, strict=True):
            np.maximum.at(column, labels, point_codes)
        maxima = yield from self.communicator.reduce_max(np.append(codes, has_changed))
        codes = maxima[:-1].reshape(codes.shape)
        magnitudes = np.left_shift(abs(codes), _DROPPED_BITS).view(float)
        origins = np.where(codes == _EMPTY_CODE, np.nan, np.copysign(magnitudes, codes))
        return origins, bool(maxima[-1])

    @cached_property
    def _codes(self) -> np.ndarray:
        """The points by [dimension, point], truncated to order-preserving integers."""
        magnitudes = np.abs(self.points, dtype=float).view(np.int64) >> _DROPPED_BITS
        return np.where(self.points < 0, -magnitudes, magnitudes).T.copy()

    def _assign_points(self, centroids: np.ndarray) -> np.ndarray:
        """Return the index of each point's nearest of `centroids`; the lowest index wins ties."""
        count = len(centroids)
        if len(self.points) == 1 or len(self.points) * count <= _MAX_DENSE_PAIRS:
            distances = self._compute_distances(self.points[:, None], centroids)
            indices = np.arange(count)
        else:
            from scipy.spatial import cKDTree

            # Centering on a gross outlier would cancel the others' digits, so use the median.
            origin, unit = np.median(centroids, axis=0), np.sqrt(self.span)
            distances, indices = cKDTree((centroids - origin) / unit).query(
                (self.points - origin) / unit, range(1, min(count, _CANDIDATE_COUNT) + 1)
            )
            distances /= unit
        minima = distances.min(axis=1, keepdims=True)
        # Limit the margin by the centroids' extent, or a distant outlier would tie with them all.
        extent = np.ptp(centroids, axis=0).max() / self.span
        margin = _RELATIVE_TIE_TOLERANCE * np.minimum(minima, extent)
        is_tied = distances <= minima + margin + self.tie_tolerance / self.span
        return np.where(is_tied, indices, count).min(axis=1)

    def _refill_clusters(self, labels: np.ndarray, centroids: np.ndarray, empty: np.ndarray) -> Steps[np.ndarray]:
        """Return `labels` with the points farthest from their centroids moved to `empty` ones."""
        members, distances = labels.copy(), self._compute_distances(self.points, centroids[labels])
        for cluster in empty:
            is_selected = yield from self._select_largest(distances * (members == labels))
            members[is_selected] = cluster
        return members

    def _update_centroids(self, members: np.ndarray, centroids: np.ndarray, origins: np.ndarray) -> Steps[np.ndarray]:
        """Return the means of the clusters in `members`, or `centroids` where averaging failed."""
        # Counts are scaled by the span, so that noise has the same relative effect as on sums.
        terms = np.column_stack([np.full(len(members), self.span), self.points - origins[members]])
        sums = [np.bincount(members, column, len(centroids)) for column in terms.T]
        totals = yield from self.communicator.reduce_sum(np.column_stack(sums), self.span)
        with np.errstate(all="ignore"):
            counts = totals[:, :1] / self.span
            means = origins + totals[:, 1:] / counts
        # An exact mean is within the span of its origin.
        is_in_range = (abs(means - origins) <= 2 * self.span).all(axis=1, keepdims=True)
        return np.where((counts > 0.5) & is_in_range, means, centroids)

    def _select_largest(self, weights: np.ndarray) -> Steps[np.ndarray]:
        """Return a local mask of the point with the largest positive weight of all nodes."""
        is_eligible = (weights > 0) & np.isfinite(weights)
        levels = np.round(np.log(np.where(is_eligible, weights, 1.0)) * 2**20).astype(np.int64)
        codes = levels * 2**21 + (sample_uniform(self.keys, 0) * 2**21).astype(np.int64)
        local_max = np.array([codes[is_eligible].max(initial=_EMPTY_CODE)])
        return is_eligible & (codes == (yield from self.communicator.reduce_max(local_max))[0])

    def _compute_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the Euclidean distances from `points` to `others`, in units of the span."""
        with np.errstate(over="ignore"):
            return np.hypot.reduce((points - others) / self.span, axis=-1, initial=0.0)
