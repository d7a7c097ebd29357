import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from tests.helpers import (
    assert_same_run,
    compute_co_membership,
    get_inputs,
    get_outputs,
    make_network_section,
    run_quietly,
)
from wsnsim.clustering.communicator import Communicator, run_locally
from wsnsim.clustering.lloyd import Lloyd
from wsnsim.errors import InputError

METHODS = ["consensus", "flood", "centralized"]


def make_kmeans_section(**keys):
    return {"kind": "kmeans", **keys}


def assert_matches_scikit_learn(result, start, atol=1e-6):
    expected = KMeans(len(start), init=start, tol=0).fit(get_inputs(result))
    assert (compute_co_membership(result.sensors["cluster"]) == compute_co_membership(expected.labels_)).all()
    centroids = expected.cluster_centers_[expected.labels_]
    np.testing.assert_allclose(get_outputs(result), centroids, 0, atol)
    assert result.summary["converged"]
    return expected


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_equals_scikit_learn_from_the_same_start_under_loss(method, seed):
    start = np.random.default_rng(seed).random((2 + seed, 2))
    protocol, radio = make_kmeans_section(initial=start, method=method, epsilon=0.4), {"loss": 0.1 * seed}
    result = run_quietly(
        make_network_section("geometric", 40, radius=0.35), protocol, data="positions", radio=radio, seed=seed
    )
    expected, metrics = assert_matches_scikit_learn(result, start), result.summary["metrics"]
    assert list(result.sensors["cluster"]) == list(expected.labels_)
    assert metrics["objective"] == pytest.approx(expected.inertia_)
    assert metrics["violations"] == (pdist(expected.cluster_centers_) < 0.4).sum()


@pytest.mark.parametrize("method", METHODS)
def test_empty_clusters_take_the_farthest_readings(method):
    start = np.array([[0.5, 0.5], [40, 40], [-30, 9]])
    result = run_quietly(
        make_network_section("ring", 15), make_kmeans_section(initial=start, method=method), data={"dimensions": 2}
    )
    assert_matches_scikit_learn(result, start)


def test_many_points_equal_scikit_learn():
    start = np.random.default_rng(0).random((30, 2))
    protocol = make_kmeans_section(initial=start, method="centralized")
    result = run_quietly(make_network_section("line", 4000), protocol, data={"dimensions": 2})
    assert_matches_scikit_learn(result, start)


@pytest.mark.parametrize("start", ["kmeans++", "random"])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-200, 0), (1, 1e9)])
def test_all_methods_draw_the_same_start(start, unit, offset):
    values = np.random.default_rng(2).integers(0, 6, (16, 2)) * unit + offset
    ids = [f"mote {number}" for number in range(16)]
    network = {"kind": "edges", "edges": list(zip(ids, ids[1:] + ids[:1], strict=True))}
    results = [run_quietly(network, make_kmeans_section(clusters=4, start=start, method=m), values) for m in METHODS]
    for result in results:
        assert list(result.sensors["cluster"]) == list(results[-1].sensors["cluster"])
        assert (result.summary["converged"], result.summary["metrics"]["clusters"]) == (True, 4)


def test_a_start_is_drawn_in_proportion_to_squared_distance():
    points, rng = np.array([[0.0], [1], [3]]), np.random.default_rng(0)
    keys = rng.integers(0, 2**64, (3000, 3), np.uint64)
    drawn = np.array(
        [
            run_locally(Lloyd(Communicator(), points, point_keys, 4).draw_centroids(2, True)).ravel()
            for point_keys in keys
        ]
    )
    from_zero = drawn[drawn[:, 0] == 0, 1]
    assert len(from_zero) == pytest.approx(1000, abs=100)
    assert (from_zero == 3).mean() == pytest.approx(9 / 10, abs=0.04)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 9), min_size=2, max_size=9), st.integers(1, 5), st.integers(0, 99))
def test_the_result_is_a_fixed_point_despite_ties_and_duplicates(values, count, seed):
    count = min(count, len(set(values)))
    result = run_quietly(
        make_network_section("line", len(values)), make_kmeans_section(clusters=count), values, seed=seed
    )
    means = result.sensors.groupby("cluster")["input_0"].transform("mean").to_numpy()
    np.testing.assert_allclose(get_outputs(result).ravel(), means, atol=1e-6)
    assert (abs(values - means) <= abs(get_inputs(result) - means).min(axis=1) + 1e-6).all()
    assert (result.summary["converged"], result.summary["metrics"]["clusters"]) == (True, count)


@pytest.mark.parametrize("method", METHODS[:2])
def test_blobs_are_recovered_under_noise(method):
    centers = np.array([[100, 5], [101, 5], [100, 6]])
    data, radio = {"kind": "blobs", "centers": centers}, {"noise": 0.01, "loss": 0.2}
    network = make_network_section("geometric", 20, radius=0.5)
    fixed_start = run_quietly(
        network, make_kmeans_section(initial=centers + 0.2, method=method), data=data, radio=radio
    )
    assert_matches_scikit_learn(fixed_start, centers + 0.2, atol=0.005)
    drawn = run_quietly(network, make_kmeans_section(clusters=3, method=method), data=data, radio=radio)
    assert (drawn.summary["converged"], drawn.summary["metrics"]["ari_truth"]) == (True, 1)


def test_initial_centroids_are_in_unscaled_units():
    data = {"kind": "values", "values": [[0, 100], [0, 200], [1, 100], [1, 200]], "scale": "range"}
    result = run_quietly(make_network_section("ring", 4), make_kmeans_section(initial=[[0, 140], [1, 160]]), data=data)
    np.testing.assert_allclose(get_outputs(result), [[0, 150]] * 2 + [[1, 150]] * 2, atol=1e-6)
    assert result.summary["metrics"]["objective"] == pytest.approx(1)


def test_engines_agree():
    radio = {"loss": 0.2, "noise": 1e-3}
    protocol, consensus = make_kmeans_section(clusters=2, copies=3), {"rounds": 30}
    results = [
        run_quietly(make_network_section("ring", 5), protocol, radio=radio, consensus=consensus, engine=engine)
        for engine in ("auto", "events")
    ]
    assert_same_run(*results)


@pytest.mark.parametrize("consensus", [{"spread_rounds": 1}, {"rounds": 2}, {"update": "plain"}])
def test_insufficient_consensus_settings_report_nonconvergence(consensus):
    result = run_quietly(
        make_network_section("line", 8), make_kmeans_section(clusters=3), consensus=consensus, radio={"loss": 0.5}
    )
    assert not result.summary["converged"]
    assert np.isfinite(get_outputs(result)).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "clusters: is required"),
        ({"clusters": 3}, "3 clusters of 2 distinct readings"),
        ({"clusters": 1, "initial": [0, 1]}, "has 2 centroids, but clusters is 1"),
        ({"initial": [[0, 1]]}, "a centroid has 2 dimensions, but a reading has 1"),
        ({"initial": [1e300]}, "distance from the readings exceeds"),
    ],
)
def test_invalid_settings_are_rejected(keys, message):
    with pytest.raises(InputError, match=message):
        run_quietly(make_network_section("ring", 3), make_kmeans_section(**keys), [0, 0, 1])
