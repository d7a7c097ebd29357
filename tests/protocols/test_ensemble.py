"""The three algorithms against the paper's equations, and their communication costs."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score

import wsnsim
from tests.helpers import COUNTS, build_adjacency_matrix, compute_co_membership, make_network_section, run_quietly
from tests.protocols.ensemble_helpers import (
    BLOBS,
    DIGITS,
    EQ_18_NETWORK,
    PAPER_LABELS,
    build_local_matrices,
    draw_labels,
    finalize_similarity,
    get_labels,
    run_on_data,
    run_on_labels,
)
from wsnsim import api
from wsnsim.simulation.scenario import load_document
from wsnsim.simulation.setup import Setup

METHODS = ["consensus", "flood", "centralized"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("algorithm", "first_and_third"), [(1, 1 / 2), (2, 2 / 3)])
def test_the_seven_object_example_matches_the_paper(method, algorithm, first_and_third):
    result = run_on_labels(PAPER_LABELS, {"method": method, "algorithm": algorithm})
    np.testing.assert_allclose(result.similarity[:, 0, 2], first_and_third, atol=1e-8)
    np.testing.assert_allclose(result.similarity.diagonal(0, 1, 2), 1)
    assert get_labels(result).tolist() == [[0, 0, 0, 1, 1, 2, 2]] * 4
    assert result.summary["converged"]


@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize("rounds", [1, 3, 20])
def test_matrices_match_powers_of_the_weight_matrix(engine, algorithm, rounds):
    values = draw_labels(10, 12)
    consensus = {"update": "plain", "weights": "best_constant", "rounds": rounds}
    result = run_on_labels(values, {"algorithm": algorithm}, EQ_18_NETWORK, consensus=consensus, engine=engine)
    laplacian = np.diag(build_adjacency_matrix(result).sum(axis=1)) - build_adjacency_matrix(result)
    spectrum = np.linalg.eigvalsh(laplacian)
    np.testing.assert_allclose(spectrum[[1, -1]], [1.035431, 8.148228], atol=1e-6)
    alpha = 2 / (spectrum[1] + spectrum[-1])
    assert alpha == pytest.approx(0.21777811)
    power = np.linalg.matrix_power(np.eye(10) - alpha * laplacian, rounds)
    estimates = (np.tensordot(power, part, 1) for part in build_local_matrices(values))
    np.testing.assert_allclose(result.similarity, finalize_similarity(*estimates, algorithm), atol=1e-10)


@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize("update", ["plain", "ratio"])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.3}, {"loss": 0.3, "noise": 1e-6}])
def test_matrices_and_costs_match_averaging_dense_vectors(engine, algorithm, update, radio):
    values, lower = draw_labels(4, 9), np.tril_indices(9)
    vectors = np.stack([part[:, *lower] for part in build_local_matrices(values)[:algorithm]], axis=2)
    sections = {"radio": radio, "consensus": {"update": update, "rounds": 6}, "engine": engine}
    factored = run_on_labels(values, {"algorithm": algorithm}, **sections)

    def average_vector(sensor):
        return sensor.average(sensor.reading, bounds=(0, 1))

    dense = run_quietly(make_network_section("line", 4), average_vector, vectors.reshape(4, -1).tolist(), **sections)
    estimates = np.zeros((algorithm, 4, 9, 9))
    averages = dense.sensors.filter(like="output_").to_numpy().reshape(4, -1, algorithm)
    estimates[:, :, *lower] = estimates[:, :, *lower[::-1]] = averages.transpose(2, 0, 1)
    expected = finalize_similarity(estimates[0], estimates[-1], algorithm)
    np.testing.assert_allclose(factored.similarity, expected, atol=1e-9)
    for name in (*COUNTS, "time_s", "energy_j"):
        assert factored.summary[name] == pytest.approx(dense.summary[name]), name


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"loss": 0.3}},
        {"radio": {"noise": 0.01}},
        {"consensus": {"stop": "distributed"}},
        {"consensus": {"weights": "optimal"}},
    ],
)
def test_defaults_give_the_centralized_labels(sections):
    result = run_on_data({"objects": 0.6}, BLOBS | {"objects": 40}, **sections)
    assert result.summary["metrics"]["agreement"] == 1
    assert result.summary["converged"]


def test_only_surviving_sensors_have_labels():
    result = run_on_data(failures=[{"sensor": 2, "at_round": 3}], data=BLOBS | {"objects": 30})
    assert list(result.labels) == ["object", "0", "1", "3"]
    assert result.summary["metrics"]["nmi"] == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("algorithm", [1, 2])
def test_unseen_objects_get_no_label_or_similarity(method, algorithm):
    values = [[0, 0, None, None, None], [None, None, None, "a", "a"], [None] * 5]
    result = run_on_labels(values, {"method": method, "algorithm": algorithm, "clusters": 3})
    assert get_labels(result).tolist() == [[0, 0, -1, 1, 1]] * 3
    assert np.isfinite(result.similarity).all()
    assert not result.similarity[:, 0, 2:].any()


def test_an_unseen_object_does_not_lower_a_similarity():
    similarity = run_on_labels([[0, 0, 1, 1], [0, 0, 1, 1], [0, None, None, 1]]).similarity
    np.testing.assert_allclose(similarity[:, [0, 1], [1, 2]], [[1, 0]] * 3, atol=1e-9)


@settings(max_examples=20)
@given(st.integers(0, 999), st.permutations(["x", 7, -1]), st.permutations(range(4)))
def test_result_is_invariant_to_label_names_and_sensor_order(seed, names, order):
    values = draw_labels(4, 15, seed)
    renamed = [[None if label is None else names[label - index % 3] for label in values[index]] for index in order]
    original, permuted = (run_on_labels(lists, {"clusters": 3}) for lists in (values, renamed))
    assert original.labels.equals(permuted.labels)
    np.testing.assert_allclose(original.similarity, permuted.similarity, atol=1e-7)


def test_a_flood_sends_two_bits_a_label_and_is_exact_under_loss_and_noise():
    values = draw_labels(3, 400)
    result = run_on_labels(values, {"method": "flood"}, make_network_section("complete", 3), radio={})
    assert result.summary["bytes_sent"] == 3 * (1 + 400 // 4 + 4 + 17)
    degraded = run_on_labels(values, {"method": "flood"}, radio={"loss": 0.5, "noise": 1})
    assert degraded.labels.equals(run_on_labels(values, {"method": "centralized"}).labels)
    np.testing.assert_array_equal(degraded.similarity, result.similarity)


@pytest.mark.parametrize("method", METHODS)
def test_trust_weights_the_indicators(method):
    trust = [1, 0.5, 0.25, 0.1]
    equal, seen = (np.tensordot(trust, part, 1) for part in build_local_matrices(PAPER_LABELS))
    result = run_on_labels(PAPER_LABELS, {"trust": trust, "method": method})
    np.testing.assert_allclose(result.similarity[-1], equal / seen, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_is_weighted_by_the_silhouettes_of_its_objects(method, tmp_path):
    points = np.array([[0, 0], [1, 1], [4, 9], [9, 9], [11, 10]], float)
    np.save(tmp_path / "points.npy", points)
    protocol = {
        "views": {"a": 1, "b": 2},
        "confidence": "silhouette",
        "clusters": 2,
        "method": method,
    }
    data = {"kind": "file", "path": tmp_path / "points.npy"}
    result = run_on_data(protocol, data, make_network_section("line", 2), record={"similarity": True})
    equal = seen = 0
    for x, labels in zip(points.T, get_labels(result, "local_labels"), strict=True):
        assigned, other = (abs(x - [x[labels == k].mean() for k in ks]) for ks in (labels, 1 - labels))
        confidence = 1 - assigned / other
        equal, seen = (
            equal + np.outer(confidence, confidence) * compute_co_membership(labels),
            seen + np.outer(confidence, confidence),
        )
    assert 0.2 < equal[1, 2] / seen[1, 2] < 0.45
    np.testing.assert_allclose(result.similarity[0], equal / seen, atol=0.005)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_prototypes_label_every_observed_object(method, unit):
    data = BLOBS | {"centers": (unit * np.eye(3, 6)).tolist(), "spread": 0.05 * unit}
    result = run_on_data({"algorithm": 3, "objects": 0.3, "method": method}, data)
    seen = (get_labels(result, "local_labels") >= 0).any(axis=0)
    truth = result.table("objects")["truth"][seen]
    for labels in get_labels(result):
        assert (labels[~seen] == -1).all()
        assert (compute_co_membership(labels[seen]) == compute_co_membership(truth)).all()


def test_prototype_centroids_count_as_traffic():
    data = BLOBS | {"centers": np.eye(3).tolist()}
    result = run_on_data({"algorithm": 3}, data, make_network_section("complete", 4))
    assert result.summary["bytes_sent"] == 4 * (1 + 23 + 9 * 8 + 4 + 17)


@pytest.mark.parametrize("split", [{"pca": 2}, {"views": {"a": 1, "b": 2}}])
def test_prototypes_need_one_feature_space(split):
    with pytest.raises(wsnsim.InputError, match="compares centroids"):
        run_on_data({"algorithm": 3, **split})


def test_scores_match_the_stored_labels_and_shorter_runs():
    data, protocol = BLOBS | {"spread": 0.4}, {"objects": 0.4, "features": 0.5}
    short = run_on_data(protocol, data, make_network_section("line", 5), consensus={"rounds": 2})
    truth = short.table("objects")["truth"].to_numpy()
    scores = [normalized_mutual_info_score(truth, labels) for labels in get_labels(short)]
    local = [normalized_mutual_info_score(truth[a >= 0], a[a >= 0]) for a in get_labels(short, "local_labels")]
    assert np.ptp(scores) > 0.01
    assert short.summary["metrics"]["nmi"] == pytest.approx(np.mean(scores))
    assert short.summary["metrics"]["nmi_local"] == pytest.approx(np.mean(local))
    history = run_on_data(protocol | {"checkpoints": [2, 10**6]}, data, make_network_section("line", 5)).table("scores")
    assert set(history["round"]) == {0, 2}
    np.testing.assert_allclose(history.query("round == 2")["nmi"], scores)


def test_nmi_matches_one_row_of_the_digits_table():
    def compute_scores(algorithm, seed):
        changes = {"seed": seed, "protocol.algorithm": algorithm, "protocol.method": "flood"}
        metrics = wsnsim.run(DIGITS, settings=changes | {"protocol.features": 1}).summary["metrics"]
        return metrics["nmi_local"], metrics["nmi"]

    means = np.mean([[compute_scores(algorithm, seed) for algorithm in (1, 2)] for seed in range(3)], 0)
    np.testing.assert_allclose(means, [[0.746, 0.685], [0.746, 0.737]], atol=0.03)


def test_memory_is_subquadratic_in_the_object_count():
    data = BLOBS | {"objects": 30_000, "spread": 0.25}
    run_on_data()
    tracemalloc.start()
    result = run_on_data({"objects": 0.7, "features": 0.7}, data, make_network_section("ring", 8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000**2 / 2
    assert result.summary["metrics"]["nmi"] > result.summary["metrics"]["nmi_local"]
    assert result.summary["bytes_sent"] > result.summary["messages_sent"] * 8 * 30_000**2


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"radio": {"loss": 0.1}}, r"7.1e\+08 frames per message.*method: flood"),
        ({"radio": {"noise": 0.1}}, "method: flood"),
        ({"record": {"similarity": True}}, "GiB of memory.*record.similarity"),
    ],
)
def test_oversized_scenarios_are_rejected_with_a_hint(sections, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_on_data({}, BLOBS | {"objects": 100_000}, make_network_section("ring", 80), **sections)


def test_a_stored_result_loads_unchanged_and_runs_again(tmp_path):
    scenario = {
        "network": {"kind": "edges", "edges": [["=a", "object"], ["object", "$c$"]]},
        "data": BLOBS,
        "protocol": {
            "kind": "ensemble",
            "objects": 0.5,
            "clusterer": ["kmeans", "birch"],
            "checkpoints": 1,
        },
        "record": {"similarity": True},
    }
    result, loaded = wsnsim.run(scenario, tmp_path, plots=False), wsnsim.load(tmp_path)
    for name in ("labels", "local_labels", "objects", "scores", "preview"):
        assert loaded.table(name).equals(result.table(name)), name
    np.testing.assert_array_equal(np.load(tmp_path / "similarity.npy"), result.similarity)
    np.testing.assert_array_equal(loaded.similarity, result.similarity)
    assert loaded.local_labels.isna().sum().tolist() == [0, 45, 45, 45]
    assert '"=' not in (tmp_path / "labels.csv").read_text()
    assert wsnsim.run(tmp_path / "scenario.yaml").summary == result.summary


def test_a_clusterer_that_labels_nothing_is_reported():
    result = run_on_data({"clusterer": {"kind": "dbscan", "eps": 1e-9}})
    assert "every object as noise" in result.summary["shortfalls"][0]
    assert (get_labels(result) == -1).all()


@pytest.mark.parametrize("clusterer", ["agglomerative", ["kmeans", "spectral"]])
def test_a_clusterer_whose_pairwise_matrix_exceeds_memory_is_rejected(clusterer):
    with pytest.raises(wsnsim.InputError, match="or k-means as protocol"):
        run_on_data({"clusterer": clusterer, "method": "flood"}, BLOBS | {"objects": 500_000})


def test_the_estimate_counts_a_partition_for_each_sensor_that_may_differ():
    def estimate_compute_s(protocol=None, **sections):
        protocol = {"kind": "ensemble", "objects": 0.5, **(protocol or {})}
        document = load_document({"network": make_network_section("ring", 10), "protocol": protocol, **sections})
        setup = Setup.from_scenario(api.validate_document(document))
        return setup.scenario.protocol.estimate_compute_s(setup.readings, setup.deployment)

    shared, per_sensor = estimate_compute_s(), estimate_compute_s(consensus={"rounds": 3})
    assert estimate_compute_s({"method": "flood"}, consensus={"rounds": 3}) == shared < per_sensor
    assert estimate_compute_s({"checkpoints": [1, 2]}) - shared == pytest.approx(2 * (per_sensor - shared))
