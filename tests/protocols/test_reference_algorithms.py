"""The plugins of scenarios/algorithms, against their matrix forms and their known limits.

Only `test_the_compiled_step_matches_the_reference_engine` compiles, once for each step.
"""

import networkx as nx
import numpy as np
import pytest
from scipy.linalg import block_diag

from tests.helpers import ROOT, build_adjacency_matrix, get_inputs, get_outputs, get_states, run_quietly, select_columns
from wsnsim.errors import RunError
from wsnsim.protocols.plugins import load_plugin

DIRECTORY = ROOT / "scenarios" / "algorithms"
NAMES = sorted(path.stem for path in DIRECTORY.glob("*.yaml") if not path.stem.startswith("sweep-"))
NETWORK = {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0], [0, 2]]}
ROWS = np.random.default_rng(1).uniform(-1, 1, (5, 3))
FEATURES, TARGETS = ROWS[:, :-1], ROWS[:, -1]
SOLUTION = np.linalg.solve(FEATURES.T @ FEATURES, FEATURES.T @ TARGETS)


def run_algorithm(name, values=ROWS, network=NETWORK, sections=None, **parameters):
    load_plugin(DIRECTORY / f"{name}.py")
    sections = {"engine": "events", **(sections or {})}
    return run_quietly(network, {"kind": name, **parameters}, np.asarray(values).tolist(), **sections)


def build_metropolis_matrix(result):
    adjacency = build_adjacency_matrix(result) * (1 - np.eye(result.summary["sensors"]))
    degrees = adjacency.sum(axis=1)
    weights = adjacency / (1 + np.maximum.outer(degrees, degrees))
    return weights + np.diag(1 - weights.sum(axis=1))


def compute_gradients(x):
    return FEATURES * ((FEATURES * x).sum(axis=1) - TARGETS)[:, None]


def assert_close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_a_plugin_has_under_50_lines_and_a_valid_scenario(cli, name):
    assert len((DIRECTORY / f"{name}.py").read_text("utf-8").splitlines()) < 50
    assert cli("init", ".").status == 0
    outcome = cli("check", f"algorithms/{name}.yaml", "--plugin", DIRECTORY / f"{name}.py")
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {"round_count": 20}) for name in ("dgd", "gradient_tracking", "nids", "diffusion_lms")),
        ("dynamic_consensus", {"round_count": 20}),
        ("consensus_kalman", {"step_count": 3}),
    ],
)
def test_the_compiled_step_matches_the_reference_engine(name, parameters):
    compiled, expected = (
        run_algorithm(name, sections={"engine": engine, "radio": {"loss": 0.2}}, **parameters)
        for engine in ("auto", "events")
    )
    assert compiled.summary["frames_lost"] == expected.summary["frames_lost"] > 0
    assert_close(get_outputs(compiled), get_outputs(expected), 1e-9)
    assert_close(compiled.rounds["error"], expected.rounds["error"], 1e-9)


def test_dgd_reaches_the_biased_limit_of_its_linear_system():
    result = run_algorithm("dgd", step_size=0.3, round_count=750)
    laplacian = np.kron(np.eye(5) - build_metropolis_matrix(result), np.eye(2))
    hessian = block_diag(*(np.outer(row, row) for row in FEATURES))
    limit = np.linalg.solve(laplacian + 0.3 * hessian, 0.3 * (FEATURES * TARGETS[:, None]).ravel()).reshape(5, 2)
    assert_close(get_outputs(result), limit)
    assert result.summary["metrics"]["error"] == pytest.approx(abs(limit - SOLUTION).max())


def test_gradient_tracking_follows_its_matrix_form_to_the_solution():
    result = run_algorithm("gradient_tracking", step_size=0.2, round_count=700)
    weights, x = build_metropolis_matrix(result), np.zeros((5, 2))
    tracker = compute_gradients(x)
    for states in get_states(result)[1:]:
        x, previous = weights @ x - 0.2 * tracker, x
        tracker = weights @ tracker + compute_gradients(x) - compute_gradients(previous)
        assert_close(states, np.hstack([x, tracker]))
    assert_close(get_outputs(result) - SOLUTION, 0, 1e-8)
    assert result.summary["converged"]


@pytest.mark.parametrize("round_count", [10, 300])
def test_nids_follows_its_matrix_form_to_the_solution(round_count):
    result = run_algorithm("nids", step_size=0.5, round_count=round_count)
    weights, previous = (np.eye(5) + build_metropolis_matrix(result)) / 2, np.zeros((5, 2))
    x = weights @ (previous - 0.5 * compute_gradients(previous))
    for _ in range(round_count - 1):
        x, previous = weights @ (2 * x - previous - 0.5 * (compute_gradients(x) - compute_gradients(previous))), x
    assert_close(get_outputs(result), x)
    assert result.summary["converged"] == (abs(x - SOLUTION).max() < 1e-6) == (round_count == 300)


def test_the_sweep_of_the_optimizers_is_valid(cli):
    plugins = [f"--plugin={DIRECTORY / name}.py" for name in ("dgd", "gradient_tracking", "nids")]
    assert "replicates" in cli("check", DIRECTORY / "sweep-optimizers.yaml", *plugins).out


def test_the_error_of_an_optimizer_refers_to_the_survivors():
    result = run_algorithm("dgd", sections={"failures": [{"sensor": 4, "at_round": 3}]}, round_count=10)
    expected = np.linalg.lstsq(FEATURES[:4], TARGETS[:4])[0]
    assert result.summary["metrics"]["error"] == pytest.approx(abs(get_outputs(result)[:4] - expected).max())


def test_an_optimizer_rejects_readings_without_features():
    with pytest.raises(RunError, match="at least one feature and a target"):
        run_algorithm("dgd", TARGETS)


def test_diffusion_lms_reaches_the_theoretical_mean_square_deviation():
    taps, network = np.linspace(-0.05, 0.05, 8), {"kind": "complete", "sensors": 5}
    result = run_algorithm("diffusion_lms", network=network, taps=taps.tolist(), step_size=0.02, round_count=2000)
    deviation = ((get_states(result)[200:] - taps) ** 2).sum(axis=2).mean()
    # The noise of the last local step is not yet averaged, which adds the second term.
    assert deviation == pytest.approx(0.02 * 8 * 0.1**2 / (2 * 5) + 0.02**2 * 8 * 0.1**2, rel=0.2)


def test_the_kalman_filter_tends_to_the_centralized_one():
    angles = np.linspace(0, 2.5, 5)
    directions, expected = np.column_stack([np.cos(angles), np.sin(angles)]), 0.1**2 * np.eye(2)
    for _ in range(8):
        prior = expected + 0.1**2 * np.eye(2)
        gain = prior @ directions.T @ np.linalg.inv(directions @ prior @ directions.T + 0.2**2 * np.eye(5))
        expected = prior - gain @ directions @ prior
    results = [run_algorithm("consensus_kalman", angles, exchange_count=count, step_count=8) for count in (1, 10, 60)]
    errors = [abs(select_columns(run.sensors, "output_covariance") - expected.ravel()).max() for run in results]
    assert errors[0] > 10 * errors[1] > 1e-6 > 1000 * errors[2]


def test_the_kalman_filter_reports_its_distance_from_the_target():
    parameters = {"exchange_count": 30, "step_count": 5, "drift": 1.0, "noise": 1e-3}
    result = run_algorithm("consensus_kalman", np.linspace(0, 2.5, 5), **parameters)
    target = np.random.default_rng(0).normal(size=(6, 2)).sum(axis=0)
    error = abs(select_columns(result.sensors, "output_position") - target).max()
    assert result.summary["metrics"]["error"] == pytest.approx(error)
    assert error < 3e-3


def test_the_kalman_filter_is_given_the_network_size_and_needs_no_sink():
    result = run_algorithm("consensus_kalman", sections={"failures": [{"sensor": 0, "at_round": 0}]}, step_count=3)
    assert "network_size" in result.summary["assumptions"]
    assert result.summary["rounds"] == 3 * 10


def test_dynamic_consensus_follows_its_matrix_form_and_preserves_the_sum():
    result = run_algorithm("dynamic_consensus", period_rounds=40, round_count=60)
    weights, states = build_metropolis_matrix(result), get_states(result)
    inputs = ROWS + np.sin(2 * np.pi * np.arange(61)[:, None, None] / 40 + ROWS)
    assert_close(states[1:], weights @ states[:-1] + np.diff(inputs, axis=0))
    assert_close(states.sum(axis=1), inputs.sum(axis=1))
    assert_close(result.rounds["error"], abs(states - inputs.mean(axis=1, keepdims=True)).max(axis=(1, 2)))


def test_choco_gossip_with_top_k_follows_its_matrix_form():
    result = run_algorithm("choco_gossip", codec="top_k", element_count=1, step_size=0.4, round_count=30)
    weights, x, public_x = build_metropolis_matrix(result), ROWS, np.zeros_like(ROWS)
    for states in get_states(result)[1:]:
        magnitudes = abs(x - public_x)
        public_x = np.where(magnitudes == magnitudes.max(axis=1, keepdims=True), x, public_x)
        x = x + 0.4 * (weights @ public_x - public_x)
        assert_close(states, x)


@pytest.mark.parametrize("parameters", [{"bits": 3}, {"codec": "random_k", "element_count": 10, "step_size": 0.5}])
def test_choco_gossip_reaches_the_exact_mean_with_fewer_bytes(parameters):
    values = np.random.default_rng(2).normal(size=(5, 20))
    result = run_algorithm("choco_gossip", values, round_count=200, **parameters)
    assert_close(get_outputs(result) - values.mean(axis=0), 0, 1e-8)
    assert result.summary["converged"]
    assert result.summary["bytes_sent"] < 200 * values.nbytes


def run_wmsr(graph, byzantine_values, fault_count):
    byzantine = [{"sensor": sensor, "value": value} for sensor, value in enumerate(byzantine_values)]
    network = {"kind": "edges", "edges": [list(edge) for edge in graph.edges]}
    return run_algorithm("wmsr", np.arange(len(graph)) ** 2, network, {"byzantine": byzantine}, fault_count=fault_count)


@pytest.mark.parametrize("byzantine_values", [(1000, 500), (1000, -1000), (10, 20)])
def test_wmsr_agrees_on_a_robust_graph(byzantine_values):
    result = run_wmsr(nx.complete_graph(7), byzantine_values, fault_count=2)  # K7 is (3, 3)-robust.
    x = get_inputs(result)[2:, 0]
    for states in get_states(result)[1:]:
        ordered = np.sort([*byzantine_values, *x])
        x = [ordered[min(2, (ordered < own).sum()) : 7 - min(2, (ordered > own).sum())].mean() for own in x]
        assert_close(states[2:, 0], x, 1e-9)
    assert 4 <= min(x) <= max(x) < min(x) + 1e-6 <= 36
    assert result.summary["converged"]


def test_wmsr_reports_disagreement_on_a_graph_that_is_not_robust():
    cliques = nx.convert_node_labels_to_integers(nx.cartesian_product(nx.path_graph(2), nx.complete_graph(4)))
    result = run_wmsr(cliques, [], fault_count=1)  # Each sensor discards its only neighbor in the other clique.
    assert np.ptp(get_outputs(result)) >= 16 - 9
    assert result.summary["converged"] is False


def test_wmsr_reports_an_agreement_outside_the_honest_range():
    result = run_wmsr(nx.complete_graph(7), [1000, 1000], fault_count=0)
    assert result.summary["metrics"]["error"] == pytest.approx(1000 - 36)
    assert result.summary["converged"] is False
