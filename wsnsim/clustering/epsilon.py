"""The choice of HK's epsilon from the readings, by the Calinski-Harabasz score of trial runs."""

import math
from typing import NamedTuple

import numpy as np

from wsnsim.clustering import hk

SAMPLE_SIZE = 10_000
"""Trials on more readings than this use a random sample of this size."""
_TRIAL_FRACTIONS = np.geomspace(0.01, 0.5, 28)
"""The values of epsilon that are tried, as fractions of the diagonal of the readings' bounding box."""
_MIN_MEAN_CLUSTER_SIZE = 5
_MAX_OUTLIER_RATIO = 3
"""If the diagonal exceeds that of the central 90 % of each dimension by more than this factor, the latter is used."""
_MAX_RANGE_RATIO = 1e90
_MIN_EPSILON, _MAX_EPSILON = 1e-300, 1e150


class EpsilonTrial(NamedTuple):
    epsilon: float
    cluster_sizes: np.ndarray
    score: float

    def count_clusters(self, min_size: int = 1) -> int:
        """Return the number of clusters with at least `min_size` members."""
        return int((self.cluster_sizes >= min_size).sum())


class EpsilonChoice(NamedTuple):
    best: EpsilonTrial
    candidates: list[EpsilonTrial]
    """The trials with an admissible cluster count, by ascending epsilon. If it is empty, `best` gives one cluster."""


def choose_epsilon(points: np.ndarray) -> EpsilonChoice:
    """Return the epsilon whose HK partition of `points` has the highest score, and the trials that it was chosen from.

    Of several values with that score, it is the lower median. Each value has three significant digits, so that it can
    be copied from printed output.
    """
    sample = _sample_points(points)
    full_range = float(np.hypot.reduce(np.ptp(points, axis=0), initial=0.0))
    max_cluster_count = max(len(sample) // _MIN_MEAN_CLUSTER_SIZE, math.isqrt(len(sample)), 2)
    trials = []
    for epsilon in _list_trial_values(sample, full_range):
        labels = hk.group_opinions(hk.evolve_opinions(sample, epsilon).opinions, epsilon).labels
        if 2 <= len(sizes := np.bincount(labels)) <= max(len(sample) // 2, 2):
            trials.append(EpsilonTrial(epsilon, sizes, _score_partition(sample, labels, epsilon)))
    if not trials:
        return EpsilonChoice(EpsilonTrial(_round_epsilon(2 * full_range or 1.0), np.array([len(sample)]), math.nan), [])
    # The score favors the many small clusters of few points, so the limit is raised only until one trial is within it.
    max_cluster_count = max(max_cluster_count, min(trial.count_clusters() for trial in trials))
    candidates = [trial for trial in trials if trial.count_clusters() <= max_cluster_count]
    best_score = max(trial.score for trial in candidates)
    tied = [trial for trial in candidates if math.isclose(trial.score, best_score)]
    return EpsilonChoice(tied[(len(tied) - 1) // 2], candidates)


def estimate_choice_s(points: np.ndarray) -> float:
    """Return the expected run time of `choose_epsilon` on `points`."""
    sample = _sample_points(points)
    return sum(hk.estimate_evolution_s(sample, epsilon) for epsilon in _list_trial_values(sample, 0.0))


def _sample_points(points: np.ndarray) -> np.ndarray:
    if len(points) <= SAMPLE_SIZE:
        return points
    return points[np.random.default_rng(0).choice(len(points), SAMPLE_SIZE, replace=False)]


def _list_trial_values(points: np.ndarray, full_range: float) -> list[float]:
    """Return the ascending values of epsilon to try on `points`, except those too small to resolve `full_range`."""
    diagonal = np.hypot.reduce(np.ptp(points, axis=0), initial=0.0)
    bounds = [np.quantile(points, 0.05, axis=0, method="higher"), np.quantile(points, 0.95, axis=0, method="lower")]
    # With the full diagonal, one gross outlier would make every trial exceed the clusters' diameter.
    if 0 < _MAX_OUTLIER_RATIO * (central := np.hypot.reduce(np.ptp(bounds, axis=0), initial=0.0)) < diagonal:
        diagonal = central
    values = sorted({_round_epsilon(diagonal * fraction) for fraction in _TRIAL_FRACTIONS}) if diagonal else []
    return [epsilon for epsilon in values if full_range / _MAX_RANGE_RATIO <= epsilon]


def _round_epsilon(epsilon: float) -> float:
    return float(f"{min(max(epsilon, _MIN_EPSILON), _MAX_EPSILON):.3g}")


def _score_partition(points: np.ndarray, labels: np.ndarray, unit: float) -> float:
    """Return the Calinski-Harabasz score of `points` under `labels`. Distances are divided by `unit` against overflow.

    In one dimension the score is divided by the cluster count k. There the within-cluster scatter of structureless data
    falls as 1 / k², so the plain score would grow with k and always select the smallest epsilon.
    """
    points, sizes = (points - np.median(points, axis=0)) / unit, np.bincount(labels)
    means = np.column_stack([np.bincount(labels, column) for column in points.T]) / sizes[:, None]
    within = float(((points - means[labels]) ** 2).sum())
    between = float(sizes @ ((means - points.mean(axis=0)) ** 2).sum(axis=1))
    if len(sizes) == len(points):
        return 0.0
    score = between / within * (len(points) - len(sizes)) / (len(sizes) - 1) if within else math.inf
    return score / len(sizes) if np.count_nonzero(np.ptp(points, axis=0)) == 1 else score
