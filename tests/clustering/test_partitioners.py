"""Partitioners and the wire format of labelings. The reference is scikit-learn on the full matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from tests.helpers import compute_co_membership
from wsnsim.clustering.gram import fit_kmeans
from wsnsim.clustering.labeling import Labeling, canonicalize_labels
from wsnsim.clustering.partitioner import PARTITIONERS
from wsnsim.clustering.similarity import SimilaritySpec, average_labelings


def build_noisy_similarity(truth, error_rate, unseen_rate=0.0, is_normalized=True, sensor_count=8):
    """Return the mean of clusterings of `truth` that each have an `error_rate` of random labels."""
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((sensor_count, len(truth))) < error_rate, rng.permutation(truth), truth)
    labels[rng.random(labels.shape) < unseen_rate] = -1
    return average_labelings(
        SimilaritySpec(len(truth), is_normalized), [Labeling(canonicalize_labels(row)) for row in labels]
    )


def run_partitioner(kind, similarity, cluster_count, sample=5000):
    partitioner = PARTITIONERS.models[kind]()
    return partitioner.assign_labels(similarity, cluster_count, sample, np.random.default_rng(0))


def compute_inertia(points, labels):
    return sum(points[labels == k].var(axis=0).sum() * (labels == k).sum() for k in set(labels))


@pytest.mark.parametrize("kind", PARTITIONERS.models)
@pytest.mark.parametrize("sample", [5000, 100])
def test_planted_clusters_are_recovered(kind, sample):
    truth = np.arange(240) % 4
    labels = run_partitioner(kind, build_noisy_similarity(truth, 0.03, 0.2, sensor_count=16), 4, sample)
    # CSPA splits a sample into equal parts, although its class proportions differ.
    assert (compute_co_membership(labels) == compute_co_membership(truth)).mean() >= (
        0.9 if kind == "cspa" and sample < 240 else 1
    )


@pytest.mark.parametrize("is_normalized", [False, True])
def test_kmeans_result_is_a_fixed_point_of_scikit_learn(is_normalized):
    similarity = build_noisy_similarity(np.arange(300) % 5, 0.5, 0.2, is_normalized, sensor_count=5)
    matrix, labels = similarity.compute_matrix(), run_partitioner("kmeans", similarity, 5)
    assert similarity.row_groups.max() < 280
    means = np.array([matrix[labels == k].mean(axis=0) for k in range(5)])
    assert (KMeans(5, init=means).fit_predict(matrix) == labels).all()
    assert compute_inertia(matrix, labels) < 1.005 * KMeans(5, n_init=10, random_state=0).fit(matrix).inertia_


def test_a_weight_is_equivalent_to_repeated_points():
    points, rng = np.array([[0.0], [4], [10]]), np.random.default_rng(0)
    assert canonicalize_labels(fit_kmeans(points, np.ones(3), 2, rng)).tolist() == [0, 0, 1]
    assert canonicalize_labels(fit_kmeans(points, np.array([50.0, 50, 1]), 2, rng)).tolist() == [0, 1, 1]


def test_sampling_keeps_a_small_cluster_of_identical_objects():
    rng, size = np.random.default_rng(0), 20_000
    local_labels = np.arange(size) % 2 * 3 + rng.integers(0, 3, (5, size))
    local_labels[:, :60] = 6
    similarity = average_labelings(
        SimilaritySpec(size, True), [Labeling(canonicalize_labels(row)) for row in local_labels]
    )
    labels = run_partitioner("spectral", similarity, 3, sample=400)
    assert np.bincount(labels).tolist() == [60, 9970, 9970]


@settings(max_examples=50)
@given(st.lists(st.integers(-1, 300), min_size=1), st.booleans(), st.sampled_from([1.0, 0.3]))
def test_a_labeling_round_trips_through_its_wire_format(values, has_levels, weight):
    labels = canonicalize_labels(np.array(values))
    levels = ((np.arange(len(labels)) * 37 + 1) * (labels >= 0)).astype(np.uint8) if has_levels else None
    sent = Labeling(labels, levels, weight)
    received = Labeling.from_bytes(sent.packed, len(labels))
    assert received.labels.tolist() == labels.tolist()
    assert received.strength.tolist() == sent.strength.tolist()
