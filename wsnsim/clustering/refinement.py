"""k-means refinement of HK's clusters, accepted only if it lowers the objective and keeps the constraints: section 6 of
"Distributed Data Clustering via Opinion Dynamics"."""

from dataclasses import replace

import numpy as np

from wsnsim.clustering.communicator import Steps
from wsnsim.clustering.lloyd import MIN_RELATIVE_GAIN, Lloyd, compute_step_limit
from wsnsim.clustering.metrics import find_violations
from wsnsim.clustering.solution import OUTLIER, Solution

METRIC_NAMES = ("refined", "objective_hk", "objective_kmeans", "violations_kmeans")


def refine_solution(
    lloyd: Lloyd, complete: Solution, local: Solution, epsilon: float, min_size: int
) -> Steps[Solution]:
    """Return the refinement of `local`, the part of `complete` for the points of `lloyd`.

    Outliers are unchanged. Centroids must stay `epsilon` apart, and clusters keep `min_size`.
    """
    communicator, centroids = lloyd.communicator, complete.get_cluster_centroids()
    count, is_inlier = len(centroids), local.labels != OUTLIER
    max_count, negated_min_count = yield from communicator.reduce_max(np.array([count, -count]))
    if max_count != -negated_min_count or not max_count:
        return local._replace(metrics={"refined": 0})
    lloyd = replace(lloyd, points=lloyd.points[is_inlier], keys=lloyd.keys[is_inlier])
    step_limit = compute_step_limit(len(complete.labels))
    trial, centroids = yield from lloyd.run_iterations(centroids, step_limit)
    # Costs and cluster sizes are scaled to the readings' unit, so they share one bound.
    costs = [lloyd.compute_cost(c, epsilon) for c in (local.centroids[is_inlier], trial.centroids)]
    terms = np.append(costs, epsilon * np.bincount(trial.labels, minlength=count))
    old_cost, new_cost, *sizes = (yield from communicator.reduce_sum(terms, epsilon)).tolist()
    violation_count = len(find_violations(centroids, epsilon))
    is_better = new_cost < old_cost * (1 - MIN_RELATIVE_GAIN) - MIN_RELATIVE_GAIN * epsilon
    is_feasible = not violation_count and min(sizes) > (min_size - 0.5) * epsilon
    labels, centroids = local.labels.copy(), local.centroids.copy()
    if is_accepted := (yield from communicator.reduce_all(is_better and is_feasible)):
        labels[is_inlier], centroids[is_inlier] = trial.labels, trial.centroids
    values = int(is_accepted), old_cost * epsilon, new_cost * epsilon, violation_count
    metrics = dict(zip(METRIC_NAMES, values, strict=True))
    return local._replace(labels=labels, centroids=centroids, metrics=metrics)
