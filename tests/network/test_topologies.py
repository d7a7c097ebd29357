"""Topologies, compared with NetworkX and brute force."""

import itertools
import math
import re

import networkx as nx
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from wsnsim.errors import InputError
from wsnsim.network.graphs import from_networkx
from wsnsim.network.topology import TOPOLOGIES
from wsnsim.randomness import Seed
from wsnsim.scenario import Document, yaml_text

few_examples = settings(derandomize=True, deadline=None, max_examples=60)
lattice_points = st.integers(2, 3).flatmap(
    lambda size: st.lists(st.tuples(*[st.integers(0, 9)] * size), min_size=1, max_size=25)
)


def validate_topology(kind, **keys):
    return Document(keys).validate(TOPOLOGIES.models[kind])


def build_topology(kind, seed=0, **keys):
    return validate_topology(kind, **keys).build_network(Seed(seed))


def get_link_set(network):
    ends = network.ids[network.source].tolist(), network.ids[network.target].tolist()
    return set(zip(*ends, strict=True))


def to_networkx(network):
    """Return `network` as a graph on its ids, with positions as `pos`; directed unless it is symmetric."""
    graph, ids = nx.Graph() if network.is_symmetric else nx.DiGraph(), network.ids.tolist()
    graph.add_nodes_from(ids)
    if network.positions is not None:
        nx.set_node_attributes(graph, dict(zip(ids, map(tuple, network.positions.tolist()), strict=True)), "pos")
    graph.add_edges_from(get_link_set(network))
    return graph


def symmetrize_pairs(pairs):
    return {link for a, b in pairs if a != b for link in [(a, b), (b, a)]}


def get_suggested_radius(**keys):
    with pytest.raises(InputError) as error_info:
        build_topology("geometric", **keys)
    return float(re.search(r"radius: ([\d.e+-]+)", str(error_info.value))[1])


@pytest.mark.parametrize("sensors", [1, 2, 3, 10])
@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("ring", nx.cycle_graph),
        ("line", nx.path_graph),
        ("complete", nx.complete_graph),
        ("star", lambda sensors: nx.star_graph(sensors - 1)),
    ],
)
def test_regular_kinds_match_networkx(kind, reference, sensors):
    network = build_topology(kind, sensors=sensors)
    assert network.ids.tolist() == list(range(sensors))
    assert get_link_set(network) == symmetrize_pairs(reference(sensors).edges)
    assert np.abs(network.positions - 0.5).max() <= 0.5
    assert len(np.unique(network.positions, axis=0)) == sensors


@pytest.mark.parametrize(
    ("keys", "rows", "columns", "sensors"),
    [
        ({"rows": 3, "columns": 5}, 3, 5, 15),
        ({"rows": 4, "columns": 1}, 4, 1, 4),
        ({"sensors": 9}, 3, 3, 9),
        ({"sensors": 10}, 3, 4, 10),
        ({"sensors": 2}, 1, 2, 2),
        ({"sensors": 1}, 1, 1, 1),
    ],
)
def test_grid_matches_networkx(keys, rows, columns, sensors):
    full = nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, columns), ordering="sorted")
    assert get_link_set(build_topology("grid", **keys)) == symmetrize_pairs(full.subgraph(range(sensors)).edges)


@few_examples
@given(lattice_points, st.integers(0, 9), st.sampled_from([0, 1e6]))
def test_radius_is_inclusive_under_rounding(points, radius, offset):
    scaled = offset + 0.1 * np.array(points)
    network = build_topology("geometric", positions=scaled, radius=radius / 10, disconnected="keep")
    pairs = itertools.combinations(range(len(points)), 2)
    expected_pairs = [(a, b) for a, b in pairs if math.dist(points[a], points[b]) <= radius + 1e-9]
    assert get_link_set(network) == symmetrize_pairs(expected_pairs)


@few_examples
@given(lattice_points)
def test_suggested_radius_is_minimum_for_connectivity(points):
    points = [*points, (10.5,) * len(points[0])]
    graph = nx.complete_graph(len(points))
    for a, b in graph.edges:
        graph[a][b]["weight"] = math.dist(points[a], points[b])
    min_radius = max(weight for *_, weight in nx.minimum_spanning_tree(graph).edges(data="weight"))
    radius = get_suggested_radius(positions=points, radius=0.1)
    assert radius == pytest.approx(min_radius, rel=1e-3)
    assert build_topology("geometric", positions=points, radius=radius).is_connected


@pytest.mark.parametrize("other_coordinates", [(0,), (0, 0)])
def test_suggested_radius_for_points_in_a_line(other_coordinates):
    points = [(x, *other_coordinates) for x in (0, 1, 2, 3, 4, 7.5, 8, 9)]
    assert get_suggested_radius(positions=points, radius=1) == 3.5


def test_suggested_radius_connects_random_network():
    assert build_topology("geometric", sensors=50, radius=get_suggested_radius(sensors=50, degree=1)).is_connected


@pytest.mark.parametrize(("sensors", "degree"), [(1, 0), (2, 1), (40, 6), (5000, 7)])
def test_mean_degree_is_met(sensors, degree):
    network = build_topology("geometric", sensors=sensors, degree=degree, disconnected="keep")
    assert network.link_count == sensors * degree


def test_erdos_renyi_links_every_pair_equally_often():
    section = validate_topology("erdos_renyi", sensors=6, degree=1.5, disconnected="keep")
    frequency = sum(section.build_network(Seed(seed)).to_matrix().toarray() for seed in range(1000)) / 1000
    np.testing.assert_allclose(frequency, 0.3 * (1 - np.eye(6)), atol=4 * math.sqrt(0.21 / 1000))


@pytest.mark.parametrize(("probability", "count"), [(0, 0), (1e-300, 0), (1, 42)])
def test_erdos_renyi_at_the_extremes(probability, count):
    network = build_topology("erdos_renyi", sensors=7, probability=probability, disconnected="keep")
    assert network.link_count == count


def test_random_networks_are_redrawn_until_connected():
    keys = {"sensors": 30, "radius": 0.25}
    assert not all(build_topology("geometric", s, disconnected="keep", **keys).is_connected for s in range(9))
    assert all(nx.is_connected(to_networkx(build_topology("geometric", s, **keys))) for s in range(9))


def test_layout_follows_seed_and_replicate():
    section = validate_topology("geometric", sensors=5, radius=2)
    seeds = [Seed(1), Seed(1), Seed(2), Seed(1, replicate=1)]
    assert len({section.build_network(seed).positions.tobytes() for seed in seeds}) == 3


def test_components_are_listed_or_largest_is_selected():
    keys = {"edges": [[1, 2], [5, 7], [7, 9]], "ids": [4]}
    pattern = r"3 components: 3 sensors \(5, 7, 9\); 2 sensors \(1, 2\); 1 sensor \(4\)"
    with pytest.raises(InputError, match=pattern) as error_info:
        build_topology("edges", **keys)
    assert error_info.value.key == "network"
    largest = validate_topology("edges", disconnected="largest", **keys)
    network = largest.build_network(Seed())
    assert network.ids.tolist() == [1, 2, 4, 5, 7, 9]
    assert largest.select_participants(network).tolist() == [3, 4, 5]
    assert validate_topology("edges", disconnected="keep", **keys).select_participants(network) is None


@pytest.mark.parametrize(
    ("edges", "ids"),
    [
        ("[[10, 9], [9, '-1'], [9, 9]]", [-1, 9, 10]),
        ("[[007, 7], [7, NA]]", ["007", "7", "NA"]),
        ("[[1.10, 1.1]]", ["1.1", "1.10"]),
        ("[[1, 9223372036854775808]]", ["1", "9223372036854775808"]),
    ],
)
def test_ids_keep_their_spelling(edges, ids):
    assert build_topology("edges", edges=yaml_text.parse_yaml(edges, "")[0]).ids.tolist() == ids


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("complete", {"sensors": 10**6}),
        ("erdos_renyi", {"sensors": 10**6, "probability": 0.5}),
        ("geometric", {"sensors": 10**5, "radius": 1e300}),
        ("geometric", {"sensors": 10**5, "degree": 5000}),
        ("geometric", {"positions": [[0, 0], [1e200, 0]], "radius": 1}),
        ("grid", {"rows": 10**6, "columns": 10**6}),
    ],
)
def test_size_limits_are_enforced(kind, keys):
    with pytest.raises(InputError, match=r"exceeds? the limit"):
        build_topology(kind, **keys)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("geometric", {"sensors": 3}, "needs radius or degree"),
        ("geometric", {"sensors": 3, "radius": 1, "degree": 2}, "degree: give radius or degree"),
        ("geometric", {"positions": 3, "radius": 1}, "positions: should be a file, or a list"),
        ("geometric", {"positions": "absent.csv", "radius": 1}, "positions: there is no file"),
        ("geometric", {"positions": [[0, 0], [1]], "radius": 1}, "positions.1: has 1 number"),
        ("geometric", {"positions": [[0, "a"]], "radius": 1}, "positions.0: should be a finite"),
        ("edges", {"edges": [[0, 1, 2]]}, "edges.0: should be a pair"),
        ("edges", {"edges": [[0, None]]}, "edges.0.1: should be an integer or a string"),
        ("edges", {"edges": []}, "at least one sensor"),
        ("edges", {"edges": [[0, 1]], "positions": [[0, 0]]}, "for 2 sensors"),
        ("grid", {"rows": 3}, "rows and columns"),
    ],
)
def test_one_invalid_setting_gives_one_error(kind, keys, message):
    with pytest.raises(InputError, match=message) as error_info:
        build_topology(kind, **keys)
    assert "\n" not in str(error_info.value)


@pytest.mark.filterwarnings("error")
def test_sections_round_trip_through_yaml(tmp_path):
    positions_path, pairs = tmp_path / "places.csv", tmp_path / "pairs.csv"
    positions_path.write_text("id,x,y\nb,1,0\na,0,0\n")
    pairs.write_text("b,a\n")
    from_files = validate_topology("edges", path=str(pairs), positions=str(positions_path))
    assert list(from_files.iter_input_files()) == [pairs, positions_path]
    assert from_files.build_network(Seed()).positions.tolist() == [[0, 0], [1, 0]]
    for section in [
        from_files,
        validate_topology("geometric", positions=str(positions_path), radius=1),
        validate_topology("geometric", positions=[[0, 1e-9], [0.1 * 3, 1]], degree=1),
        validate_topology("geometric", sensors=20, degree=6),
        validate_topology("grid", rows=2, columns=3),
        validate_topology("edges", edges=[["007", "1e3"], ["1e3", "null"]], positions=np.eye(3)),
    ]:
        text = yaml.safe_dump(section.model_dump(mode="json", exclude_none=True))
        restored = validate_topology(**yaml_text.parse_yaml(text, "")[0])
        assert restored == section
        assert get_link_set(restored.build_network(Seed())) == get_link_set(section.build_network(Seed()))


def test_networkx_round_trip():
    graph = nx.Graph([(10, 2), (2, 7)])
    graph.add_node(5)
    nx.set_node_attributes(graph, {node: (node, -1.0) for node in graph}, "pos")
    section = yaml.safe_load(yaml.safe_dump(from_networkx(graph)))
    assert nx.utils.graphs_equal(to_networkx(build_topology(**section, disconnected="keep")), graph)


def test_networkx_node_ids_are_their_strings():
    network = build_topology(**from_networkx(nx.grid_2d_graph(1, 2)))
    assert get_link_set(network) == symmetrize_pairs([("(0, 0)", "(0, 1)")])
    assert network.positions is None


def test_nodes_with_equal_strings_are_rejected():
    with pytest.raises(InputError, match="same id"):
        from_networkx(nx.Graph([(1, "1")]))


@few_examples
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_directed_graph_selects_largest_strong_component(pairs):
    graph = nx.MultiDiGraph(pairs)
    section = validate_topology(**from_networkx(graph), disconnected="largest")
    network = section.build_network(Seed())
    assert get_link_set(network) == {(a, b) for a, b in pairs if a != b}
    assert to_networkx(network).is_directed() == (get_link_set(network) != symmetrize_pairs(pairs))
    largest = max(nx.strongly_connected_components(graph), key=lambda ids: (len(ids), -min(ids)))
    assert set(network.ids[section.select_participants(network)]) == largest


def compute_haversine_m(first, second):
    (a, b), (c, d) = np.radians([first, second])
    haversine = np.sin((a - c) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((b - d) / 2) ** 2
    return 2 * 6_371_008.8 * np.arcsin(np.sqrt(haversine))


@pytest.mark.parametrize(
    ("center", "spread", "radius"),
    [((48, 11), 0.001, 60), ((-17, 180), 0.01, 800), ((89.9, 0), 0.09, 3000), ((0, 0), 80, 5e6)],
)
def test_geographic_positions_link_by_great_circle_distance(tmp_path, center, spread, radius):
    degrees = center + np.random.default_rng(1).uniform(-spread, spread, (30, 2))
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    path = tmp_path / "sites.csv"
    np.savetxt(path, degrees[:, ::-1], delimiter=",", header="Lon,Lat", comments="")
    network = build_topology("geometric", positions=path, radius=radius, disconnected="keep")
    distances_m = {pair: compute_haversine_m(*degrees[list(pair)]) for pair in nx.complete_graph(30).edges}
    assert get_link_set(network) == symmetrize_pairs(pair for pair in distances_m if distances_m[pair] <= radius)
    graph = nx.Graph((*pair, {"weight": meters}) for pair, meters in distances_m.items())
    min_radius = max(weight for *_, weight in nx.minimum_spanning_tree(graph).edges(data="weight"))
    assert get_suggested_radius(positions=path, radius=0) == pytest.approx(min_radius, rel=1e-3)
    if spread < 1:
        projected_m = [math.dist(*network.positions[list(pair)]) for pair in distances_m]
        assert projected_m == pytest.approx(list(distances_m.values()), rel=1e-5)


def test_projection_has_x_east_and_y_north(tmp_path):
    (path := tmp_path / "sites.csv").write_text("lat,lon\n50,10\n50,10.001\n50.001,10\n")
    origin, east, north = build_topology("geometric", positions=path, radius=200).positions
    np.testing.assert_allclose([east - origin, north - origin], [[71.47, 0], [0, 111.2]], atol=0.01)
