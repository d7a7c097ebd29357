import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsnsim
from tests.helpers import build_adjacency_matrix, get_inputs, get_outputs, get_states, make_network_section, run_quietly
from wsnsim.consensus.spectrum import Spectrum
from wsnsim.network.graph import Network

GEOMETRIC = make_network_section("geometric", 40, radius=0.3)
NETWORKS = [
    GEOMETRIC,
    make_network_section("ring", 25),
    make_network_section("star", 20),
    make_network_section("line", 2),
    make_network_section("complete", 7),
]


def build_weight_matrix(adjacency, kind):
    degree = adjacency.sum(axis=1)
    if kind == "metropolis":
        weights = adjacency / (1 + np.maximum.outer(degree, degree))
    elif kind == "uniform":
        weights = adjacency / len(adjacency)
    else:
        eigenvalues = np.linalg.eigvalsh(np.diag(degree) - adjacency)
        weights = adjacency * 2 / (eigenvalues[1] + eigenvalues[-1])
    return weights + np.diag(1 - weights.sum(axis=1))


@pytest.mark.parametrize("weights", ["metropolis", "uniform", "best_constant"])
@pytest.mark.parametrize("network", NETWORKS)
def test_plain_is_the_matrix_power_with_exact_counts(engine, network, weights):
    consensus = {"update": "plain", "weights": weights, "rounds": 60}
    data = {"dimensions": 3}
    result = run_quietly(network, consensus=consensus, data=data, engine=engine)
    adjacency = build_adjacency_matrix(result)
    matrix, x = build_weight_matrix(adjacency, weights), get_inputs(result)
    assert list(result.rounds["round"]) == list(range(61))
    expected = np.array([np.linalg.matrix_power(matrix, t) @ x for t in range(61)])
    np.testing.assert_allclose(get_states(result), expected, rtol=0, atol=1e-12)
    spread = np.ptp(expected, axis=1).max(axis=1)
    np.testing.assert_allclose(result.rounds["disagreement"], spread, rtol=0, atol=1e-12)
    assert list(result.rounds["messages_sent"]) == [len(x) * t for t in range(61)]
    assert result.summary["messages_received"] == 60 * adjacency.sum()
    assert result.summary["bytes_sent"] == 60 * len(x) * (24 + 17)
    assert list(result.sensors["messages_received"]) == list(60 * adjacency.sum(axis=1))


def test_plain_is_the_matrix_power_on_a_large_network():
    consensus = {"update": "plain", "rounds": 30}
    result = run_quietly(make_network_section("geometric", 1501, degree=14), consensus=consensus)
    matrix, x = build_weight_matrix(build_adjacency_matrix(result), "metropolis"), get_inputs(result)
    for recorded in get_states(result):
        np.testing.assert_allclose(recorded, x, rtol=0, atol=1e-12)
        x = matrix @ x


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("network", NETWORKS)
def test_the_default_average_is_exact_at_45_percent_loss(network, seed):
    result = run_quietly(network, radio={"loss": 0.45}, data={"dimensions": 15}, seed=seed)
    assert abs(get_outputs(result) - get_inputs(result).mean(axis=0)).max() < 1e-8
    assert result.summary["converged"]


@settings(max_examples=40)
@given(
    st.lists(st.integers(-1000, 1000), min_size=1, max_size=9),
    st.sampled_from(["line", "star", "complete"]),
    st.sampled_from([0, 0.01, 0.5, 0.9]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.sampled_from([0, -1e9]),
)
def test_the_average_holds_for_any_unit_and_offset(integers, kind, loss, unit, offset):
    values = (np.array(integers) + offset) * unit
    result = run_quietly(make_network_section(kind, len(values)), values=values, radio={"loss": loss})
    expected = (np.mean(integers) + offset) * unit
    assert abs(get_outputs(result) - expected).max() <= 1e-9 * np.ptp(values) + 4 * np.spacing(abs(expected))
    assert result.summary["converged"]


@pytest.mark.parametrize("radio", [{"loss": 0.3}, {"noise": 0.01}])
def test_plain_is_biased_and_warns(radio):
    scenario = {"network": GEOMETRIC, "protocol": "average", "radio": radio}
    with pytest.warns(wsnsim.NotConvergedWarning, match="exceeds the tolerance"):
        result = wsnsim.run(scenario, settings={"consensus.update": "plain"})
    error = abs(get_outputs(result) - get_inputs(result).mean()).max()
    assert result.summary["metrics"]["error"] == pytest.approx(error)
    assert error > 1e-4
    assert not result.summary["converged"]


def test_planned_rounds_follow_tolerance_and_loss_with_bounded_excess():
    loose, tight = (run_quietly(GEOMETRIC, consensus={"tolerance": tolerance}) for tolerance in (1e-3, 1e-9))
    lossy = run_quietly(GEOMETRIC, radio={"loss": 0.5})
    assert loose.summary["rounds"] < tight.summary["rounds"] < lossy.summary["rounds"]
    error = abs(get_states(tight) - get_inputs(tight).mean()).max(axis=(1, 2))
    needed_rounds = np.argmax(error <= 1e-9 * np.ptp(get_inputs(tight)))
    assert needed_rounds <= tight.summary["rounds"] <= 1.5 * needed_rounds


def test_too_few_rounds_are_reported():
    assert not run_quietly(make_network_section("line", 30), consensus={"rounds": 10}).summary["converged"]
    assert not run_quietly(make_network_section("line", 30), "maximum", consensus={"spread_rounds": 3}).summary[
        "converged"
    ]


def test_total_loss_is_rejected_without_fixed_rounds():
    with pytest.raises(wsnsim.InputError, match="no frame arrives, so no rounds suffice; lower"):
        run_quietly(make_network_section("ring", 4), radio={"loss": 1, "mac": "csma"})
    with pytest.raises(wsnsim.InputError, match=r"radio\.loss: no frame arrives"):
        run_quietly(make_network_section("ring", 4), radio={"loss": 1})
    assert run_quietly(make_network_section("ring", 4), radio={"loss": 1}, consensus={"rounds": 99}).summary[
        "frames_lost"
    ] == (99 * 8)


@pytest.mark.parametrize("graph", [nx.cycle_graph(700), nx.grid_2d_graph(25, 30), nx.star_graph(500)], ids=str)
def test_estimated_eigenvalues_lie_just_outside_the_true_ones(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    network = Network.from_pairs(np.arange(len(graph)), np.array(graph.edges))
    expected = nx.laplacian_spectrum(graph)
    lowest, highest = Spectrum(network, np.ones(network.link_count)).extremes
    assert 0.9 * expected[1] <= lowest <= expected[1] * (1 + 1e-9)
    assert highest == pytest.approx(expected[-1], rel=1e-4)


def test_eigenvalues_of_a_disconnected_network_with_a_large_diameter():
    edge_starts = np.delete(np.arange(30_499), [499, 12_499])
    network = Network.from_pairs(np.arange(30_500), np.column_stack([edge_starts, edge_starts + 1]))
    lowest, highest = Spectrum(network, np.ones(network.link_count)).extremes
    assert 0.9 <= lowest / (2 - 2 * np.cos(np.pi / 18_000)) <= 1
    assert 4 <= highest <= 4.05


@pytest.mark.parametrize("loss", [0, 0.6])
def test_maximum_keeps_negative_readings(engine, loss):
    values = [[-5, -1], [-3, -2], [-4, -0.5], [-9, -9]]
    result = run_quietly(make_network_section("line", 4), "maximum", values, radio={"loss": loss}, engine=engine)
    assert get_outputs(result).tolist() == [[-3, -0.5]] * 4
    assert loss or result.summary["rounds"] == 3


def test_maximum_drifts_under_noise_only_with_the_plain_update():
    settings = {"radio": {"noise": 0.01}, "consensus": {"spread_rounds": 500}}
    assert run_quietly(GEOMETRIC, "maximum", **settings).summary["metrics"]["error"] < 0.1
    settings["consensus"]["update"] = "plain"
    drifting = run_quietly(GEOMETRIC, "maximum", **settings).summary
    assert drifting["metrics"]["error"] > 1
    assert not drifting["converged"]


def test_kept_components_average_separately_and_do_not_converge(engine):
    network = {"kind": "edges", "edges": [[0, 1], [2, 3], [3, 4]], "disconnected": "keep"}
    result = run_quietly(network, values=[0, 2, 3, 6, 9], engine=engine)
    np.testing.assert_allclose(get_outputs(result).ravel(), [1, 1, 6, 6, 6], atol=1e-8)
    assert not result.summary["converged"]
    largest = run_quietly(network | {"disconnected": "largest"}, values=[0, 2, 3, 6, 9])
    assert list(largest.sensors["id"]) == [2, 3, 4]
    np.testing.assert_allclose(get_outputs(largest), 6, atol=1e-8)
