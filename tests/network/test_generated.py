"""The random kinds `small_world`, `scale_free` and `random_regular`, and `positions` on every generated kind."""

import networkx as nx
import numpy as np
import pytest

from tests.helpers import get_inputs, run_quietly
from wsnsim.errors import InputError
from wsnsim.network.topology import TOPOLOGIES
from wsnsim.randomness import Seed

RANDOM_KINDS = ["small_world", "scale_free", "random_regular"]
GENERATED_KINDS = [*RANDOM_KINDS, "erdos_renyi", "ring", "line", "star", "complete", "grid"]


def build_network(kind, replicate=0, **keys):
    if kind == "erdos_renyi":
        keys["degree"] = 5
    return TOPOLOGIES.models[kind](**keys).build_network(Seed(0, replicate))


def to_graph(network):
    return nx.from_scipy_sparse_array(network.to_matrix())


@pytest.mark.parametrize("sensor_count", [*range(2, 13), 61])
def test_random_regular_gives_every_feasible_degree(sensor_count):
    for degree in range(1, sensor_count):
        if degree * sensor_count % 2 == 0:
            network = build_network("random_regular", sensors=sensor_count, degree=degree, disconnected="keep")
            assert (network.degree == degree).all()
            assert (network.source != network.target).all()


def test_random_regular_has_the_second_eigenvalue_of_a_random_graph():
    adjacency = build_network("random_regular", sensors=400, degree=6).to_matrix().toarray()
    assert np.linalg.eigvalsh(adjacency)[-2] == pytest.approx(2 * np.sqrt(6 - 1), abs=0.15)


def test_random_regular_of_degree_2_is_one_cycle():
    network = build_network("random_regular", sensors=100_000, degree=2)
    assert network.is_connected
    assert (network.degree == 2).all()


@pytest.mark.parametrize(("sensor_count", "degree"), [(3, 2), (5, 4), (8, 6), (50, 4), (50, 40)])
@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_small_world_keeps_the_link_count(sensor_count, degree, probability):
    network = build_network("small_world", sensors=sensor_count, degree=degree, rewire_probability=probability)
    assert network.link_count == sensor_count * degree
    assert (network.source != network.target).all()


@pytest.mark.parametrize("probability", [0, 0.1, 0.3])
def test_small_world_has_the_theoretical_clustering_coefficient(probability):
    network = build_network("small_world", sensors=1000, degree=8, rewire_probability=probability)
    expected = 3 * (8 - 2) / (4 * (8 - 1)) * (1 - probability) ** 3
    assert nx.transitivity(to_graph(network)) == pytest.approx(expected, abs=0.025)


def test_scale_free_has_the_theoretical_degree_distribution():
    fractions = np.bincount(build_network("scale_free", sensors=100_000, degree=6).degree) / 100_000
    degrees = np.arange(3, 10)
    assert not fractions[:3].any()
    np.testing.assert_allclose(fractions[degrees], 2 * 3 * 4 / (degrees * (degrees + 1) * (degrees + 2)), atol=0.005)
    assert fractions[30:].sum() == pytest.approx(3 * 4 / (30 * 31), rel=0.1)


@pytest.mark.parametrize("degree", [2, 3, 4, 7])
def test_scale_free_has_the_mean_degree(degree):
    assert build_network("scale_free", sensors=2000, degree=degree).degree.mean() == pytest.approx(degree, abs=0.02)
    assert build_network("scale_free", sensors=degree + 1, degree=degree).is_connected


@pytest.mark.parametrize("kind", RANDOM_KINDS)
def test_each_replicate_draws_another_network(kind):
    sources = [build_network(kind, replicate, sensors=60).source.tobytes() for replicate in (0, 1, 2, 0)]
    assert len(set(sources)) == 3
    assert sources[0] == sources[-1]


@pytest.mark.parametrize("kind", GENERATED_KINDS)
def test_positions_change_neither_the_links_nor_the_data(kind, tmp_path):
    ids, points = np.arange(12) * 3 + 5, np.random.default_rng(0).integers(100, size=(12, 2))
    np.savetxt(
        path := tmp_path / "positions.txt", np.column_stack([ids, points])[::-1], "%d", header="id x y", comments=""
    )
    network, expected = build_network(kind, positions=path), build_network(kind, sensors=12)
    assert (network.ids.tolist(), network.positions.tolist()) == (ids.tolist(), points.tolist())
    assert nx.utils.graphs_equal(to_graph(network), to_graph(expected))
    section = {"kind": kind, "positions": path, **({"degree": 5} if kind == "erdos_renyi" else {})}
    result = run_quietly(section, {"kind": "hk", "epsilon": 9, "method": "centralized"}, data="positions")
    assert get_inputs(result).tolist() == points.tolist()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"kind": "small_world", "sensors": 9, "degree": 3}, "should be even"),
        ({"kind": "random_regular", "sensors": 9, "degree": 3}, "should be even for an odd 9 sensors"),
        ({"kind": "scale_free", "sensors": 4, "degree": 4}, "should be less than the 4 sensors"),
        ({"kind": "scale_free", "sensors": 1_000_000, "degree": 100}, "exceed the limit"),
        ({"kind": "ring", "sensors": 2, "positions": [[0, 0], [1, 1]]}, "give sensors or positions, not both"),
        ({"kind": "grid", "rows": 2, "columns": 2, "positions": [[0, 0], [1, 1]]}, "rows times columns is 4"),
    ],
)
def test_infeasible_settings_are_refused(section, message):
    with pytest.raises(InputError, match=message):
        run_quietly(section)
