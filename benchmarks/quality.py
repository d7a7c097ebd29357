"""The adjusted Rand index of HK, k-means and mean shift on public point sets"""

from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans, MeanShift, estimate_bandwidth

from wsnsim.clustering import hk
from wsnsim.clustering.epsilon import choose_epsilon
from wsnsim.clustering.metrics import compute_adjusted_rand

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "benchmarks"
DATASETS = ("hepta", "tetra", "lsun", "target", "r15", "d31", "s1", "unbalance")
RADIUS_FRACTIONS = np.geomspace(0.02, 0.4, 14)
"""The radii that both HK and mean shift try, as fractions of the bounding box's diagonal."""


def cluster_by_hk(points, radius):
    return hk.group_opinions(hk.evolve_opinions(points, radius).opinions, radius).labels


def cluster_by_mean_shift(points, radius):
    return MeanShift(bandwidth=radius, bin_seeding=True).fit_predict(points)


def compute_scores(points, truth):
    radii = RADIUS_FRACTIONS * np.linalg.norm(np.ptp(points, axis=0))
    for method in (cluster_by_hk, cluster_by_mean_shift):
        yield max(compute_adjusted_rand(method(points, radius), truth) for radius in radii)
    kmeans_labels = KMeans(len(set(truth)), n_init=10, random_state=0).fit_predict(points)
    yield compute_adjusted_rand(kmeans_labels, truth)
    yield compute_adjusted_rand(cluster_by_hk(points, choose_epsilon(points).best.epsilon), truth)
    yield compute_adjusted_rand(cluster_by_mean_shift(points, estimate_bandwidth(points, n_samples=1000)), truth)


def generate_rows():
    headers = "HK best", "shift best", "k-means", "HK auto", "shift auto"
    yield f"{'':<12}" + "".join(f"{header:>12}" for header in headers)
    for name in DATASETS:
        files = [DATA_DIRECTORY / f"{name}.{part}.gz" for part in ("data", "labels0")]
        if all(map(Path.exists, files)):
            yield f"{name:<12}" + "".join(f"{score:12.3f}" for score in compute_scores(*map(np.loadtxt, files)))
        else:
            yield f"{name:<12}skipped: not in {DATA_DIRECTORY}"
