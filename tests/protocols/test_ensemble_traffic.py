"""The ensemble's `neighbors`, `subsample` and `method: tree`, and its error per round."""

import math

import numpy as np
import pytest

import wsnsim
from tests.helpers import make_network_section, run_quietly
from wsnsim.clustering.labeling import Labeling
from wsnsim.clustering.similarity import SimilaritySpec, build_vector
from wsnsim.clustering.sparse_similarity import PairSet
from wsnsim.protocols.ensemble.pairs import decode_proposals, propose_neighbors

RING = make_network_section("ring", 5)
BLOBS = {"kind": "blobs", "objects": 90, "centers": [[0, 0], [1, 0], [0, 1]], "spread": 0.05}
SELECTIONS = [{"neighbors": 5}, {"subsample": 20}]


def run_ensemble(keys, data=BLOBS, **sections):
    return run_quietly(RING, {"kind": "ensemble", "objects": 0.8, **keys}, data=data, **sections)


@pytest.mark.parametrize("is_normalized", [False, True])
def test_the_vector_of_all_pairs_is_the_dense_vector(is_normalized):
    rng, spec = np.random.default_rng(0), SimilaritySpec(7, is_normalized)
    sources = [Labeling(rng.integers(-1, 3, 7), rng.integers(1, 256, 7).astype(np.uint8), 0.5) for _ in range(3)]
    pairs = PairSet.from_partners(spec, np.tile(np.arange(7), (7, 1)), 3)
    coefficients = rng.random((math.ceil(spec.element_count / 5), 3))
    np.testing.assert_allclose(
        pairs.build_vector(sources, coefficients, 5), build_vector(spec, sources, coefficients, 5)
    )


def test_proposals_hold_the_nearest_neighbors_of_the_seen_objects():
    features, rows = np.array([[0.0], [1.0], [3.0], [7.0]]), np.array([0, 2, 3, 5])
    proposals = propose_neighbors(features, rows, 6, 2, np.random.default_rng(0))
    assert decode_proposals(proposals).tolist() == [[2, 3], [-1, -1], [0, 3], [2, 0], [-1, -1], [3, 2]]


def test_a_subsample_sends_only_its_pairs():
    summary = run_ensemble({"subsample": 20}, consensus={"rounds": 3}).summary
    element_count = 2 * (20 * 21 // 2 + 70 * 20)
    frame_count = math.ceil(element_count / 13)
    assert summary["bytes_sent"] == 5 * 3 * (8 * element_count + (8 + 17) * frame_count)


def test_neighbors_send_at_most_their_pairs_and_one_maximum():
    phases = run_ensemble({"neighbors": 5}, consensus={"rounds": 3}).summary["phases"]
    proposal_bytes = 90 * 5 * 2
    assert phases["neighbors"]["bytes_sent"] == 5 * phases["neighbors"]["rounds"] * (proposal_bytes + 17 * 8)
    assert phases["similarity"]["frames_sent"] <= 5 * 3 * math.ceil(2 * 90 * 5 / 13)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"radio": {"loss": 0.3}},
        {"radio": {"loss": 0.3}, "consensus": {"bits": 16}},
        {"radio": {"noise": 0.001}},
        {"failures": [{"sensor": 2, "at_round": 0}]},
    ],
)
def test_selected_pairs_give_the_true_clusters(selection, sections):
    summary = run_ensemble(selection, **sections).summary
    assert summary["converged"], summary["shortfalls"]
    assert summary["metrics"]["agreement"] == 1
    assert summary["metrics"]["nmi"] == pytest.approx(1)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("keys", [{"algorithm": 1}, {"method": "centralized"}, {"partitioner": "average"}])
def test_selected_pairs_work_with_other_settings(selection, keys):
    result = run_ensemble(selection | keys, record={"similarity": True})
    truth = result.table("objects")["truth"].to_numpy()
    np.testing.assert_allclose(result.similarity[0], truth[:, None] == truth, atol=0.05)
    assert result.summary["metrics"]["nmi"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"neighbors": 3, "subsample": 9}, "not both"),
        ({"neighbors": 3, "method": "flood"}, "method: flood sends only labels"),
        ({"subsample": 9, "algorithm": 3}, "algorithm 3 sends only labels"),
        ({"subsample": 2}, "less than the number of clusters"),
    ],
)
def test_an_impossible_selection_is_refused(keys, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_ensemble(keys)


def test_neighbors_need_features():
    with pytest.raises(wsnsim.InputError, match="needs the features"):
        run_quietly(RING, {"kind": "ensemble", "neighbors": 1}, data={"kind": "labels", "values": [[0, 0, 1]] * 5})


def test_the_error_per_round_is_that_of_the_weight_matrix():
    errors = run_ensemble({}, consensus={"rounds": 6}).rounds["error"].to_numpy()
    matrix = (np.eye(5) + np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)) / 3
    np.testing.assert_allclose(errors[1:], [abs(np.linalg.matrix_power(matrix, t) - 0.2).max() for t in range(1, 7)])


def test_the_error_of_real_matrices_is_against_the_centralized_matrix():
    result = run_ensemble({"algorithm": 1}, consensus={"bits": 16, "rounds": 3}, record={"similarity": True})
    expected = run_ensemble({"algorithm": 1, "method": "centralized"}, record={"similarity": True}).similarity
    assert result.rounds["error"].iloc[-1] == pytest.approx(abs(result.similarity - expected).max())


@pytest.mark.parametrize("algorithm", [1, 2, 3])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.3, "noise": 0.1}, {"mac": "csma"}])
def test_the_tree_gives_every_sensor_the_centralized_labels(algorithm, radio):
    keys = {"algorithm": algorithm, "objects": 0.4, "confidence": "none" if algorithm == 1 else "silhouette"}
    result = run_ensemble(keys | {"method": "tree"}, radio=radio)
    assert result.summary["converged"]
    assert result.labels.equals(run_ensemble(keys | {"method": "centralized"}).labels)


def test_the_tree_gives_the_survivors_labels_after_a_failure():
    result = run_ensemble({"method": "tree"}, failures=[{"sensor": 1, "at_s": 0.001}])
    assert result.summary["converged"]
    assert list(result.labels) == ["object", "0", "2", "3", "4"]
    assert result.summary["metrics"]["agreement"] == 1


def test_too_few_bits_for_the_evidence_are_refused():
    with pytest.raises(wsnsim.InputError, match=r"ensemble needs 1\.0e-03 .* add 4 or more bits"):
        run_ensemble({"trust": [0.01, 1]}, radio={"loss": 0.3}, consensus={"bits": 8})
