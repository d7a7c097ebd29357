"""Networks and positions from graph files, matrices, GeoJSON and fixed-width tables."""

import gzip
import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from tests.helpers import get_shared_path
from tests.network.test_measured import COOJA, get_link_values
from tests.network.test_topologies import build_topology, get_link_set
from tests.readers.test_tables import read_points_by_id, serialize_with
from wsnsim.errors import InputError
from wsnsim.network.graphs import from_networkx
from wsnsim.readers import text as text_reader
from wsnsim.readers.skipped_rows import collect_skipped_rows

WEIGHTS = np.array([[0, 0.5, 0, 0], [0.5, 0, 0.25, 0], [0, 0.25, 0, 0.75], [0, 0, 0.75, 0]])
GRAPH = nx.from_numpy_array(WEIGHTS)
DELIVERY = dict(sparse.dok_array(WEIGHTS))
GML, GRAPHML = "\n".join(nx.generate_gml(GRAPH)), "\n".join(nx.generate_graphml(GRAPH))


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        (path := tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def build_network(write_file):
    def build_from_content(content, kind="edges", **keys):
        return build_topology(kind, path=write_file(content), disconnected="keep", **keys)

    return build_from_content


def format_matrix(matrix=WEIGHTS, labels=None, **keys):
    return pd.DataFrame(matrix, labels, labels).to_csv(**keys)


PATH_FILES = {
    "gml": GML,
    "gml with parallel edges": GML.replace("graph [", 'Creator "x"\ngraph [ edge [ source 1 target 0 weight 5e-1 ]'),
    "gml in utf-16": GML.encode("utf-16"),
    "graphml": GRAPHML,
    "compressed graphml": gzip.compress(GRAPHML.encode()),
    "matrix": format_matrix(header=False, index=False),
    "matrix with both labels": format_matrix(),
    "matrix with a header": format_matrix(index=False),
    "matrix with row labels": format_matrix(header=False),
    "matrix in another order": pd.DataFrame(WEIGHTS).iloc[[2, 0, 3, 1], ::-1].to_csv(sep=";", decimal=","),
    "upper triangle": format_matrix(np.triu(WEIGHTS), header=False, index=False, sep="\t"),
    "lower triangle with empty cells": format_matrix(np.where(np.tri(4), WEIGHTS, np.nan)),
    "npy": serialize_with(np.save, WEIGHTS),
    "workbook": serialize_with(pd.DataFrame(WEIGHTS).to_excel, engine="openpyxl"),
    "matlab": serialize_with(savemat, {"W": WEIGHTS, "N": 4, "coords": np.ones((4, 2)), "name": "path"}),
    "sparse matlab": serialize_with(savemat, {"W": sparse.csc_array(WEIGHTS)}, do_compression=True),
    "weighted edge list": "0 1 0.5\n1 2 0.25\n2 3 0.75\n",
}


@pytest.mark.parametrize("name", PATH_FILES)
def test_weight_is_a_delivery_only_on_request(build_network, name):
    network = build_network(PATH_FILES[name])
    assert (get_link_set(network), network.measurements) == (set(DELIVERY), None)
    assert get_link_values(build_network(PATH_FILES[name], delivery="weight")) == DELIVERY


@pytest.mark.parametrize("content", [PATH_FILES["matrix"], PATH_FILES["matlab"], GML.replace("weight", "delivery")])
def test_measured_networks_read_matrices_and_graphs(build_network, content):
    assert get_link_values(build_network(content, "measured")) == DELIVERY


@pytest.mark.parametrize("labels", [["d", "b", "c", "a"], [104, 7, 103, 12]])
@pytest.mark.parametrize("keys", [{}, {"index": False}, {"index_label": "node"}])
def test_matrix_labels_are_ids(build_network, labels, keys):
    expected = {(labels[source], labels[target]) for source, target in DELIVERY}
    assert get_link_set(build_network(format_matrix(labels=labels, **keys))) == expected


def test_short_edge_list_is_not_a_labeled_matrix(build_network):
    assert build_network("sink,2,3\n2,3,4\n3,1,5\n").sensor_count == 4
    assert get_link_set(build_network(",2,3\n2,0,4\n3,4,0\n")) == {(2, 3), (3, 2)}


def test_matrix_rows_are_senders(build_network):
    cycle = "0 1 0 0\n0 0 1 0\n0 0 0 1\n1 0 0 0\n"
    assert get_link_set(build_network(cycle)) == {(0, 1), (1, 2), (2, 3), (3, 0)}
    assert build_network(cycle, directed=False).link_count == 8
    assert get_link_set(build_network(PATH_FILES["upper triangle"], directed=True)) == {(0, 1), (1, 2), (2, 3)}
    assert build_network("0,1,1\n1,0,0\n1,0,0\n", layout="matrix").link_count == 4
    assert build_network("0,1,1\n1,0,0\n1,0,0\n", layout="pairs").link_count == 2


def test_graph_ids_and_positions_come_from_node_attributes(build_network, write_file):
    graph = nx.DiGraph([(30, 10)])
    nx.set_node_attributes(graph, {30: {"x": 1, "y": 2, "name": "b"}, 10: {"x": 3.5, "y": 4, "name": "a"}})
    text = "\n".join(nx.generate_gml(graph))
    network = build_network(text)
    assert (get_link_set(network), network.positions.tolist()) == ({(30, 10)}, [[3.5, 4], [1, 2]])
    assert get_link_set(build_network(text, id="name")) == {("b", "a")}
    assert get_link_set(build_network(text, id="id")) == {(0, 1)}
    assert build_topology("geometric", positions=write_file(text), radius=4).link_count == 2


def test_networkx_graph_keeps_its_delivery():
    graph = nx.DiGraph([(0, 1, {"delivery": 0.5, "weight": 0.1}), (1, 0)])
    assert get_link_values(build_topology(**from_networkx(graph))) == {(0, 1): 0.5, (1, 0): 1}
    assert "delivery" not in from_networkx(GRAPH)


@pytest.mark.parametrize("keys", [{}, {"data": False}, {"delimiter": ","}, {"data": ["weight"]}])
def test_networkx_edge_list_may_have_tuples_as_ids(build_network, keys):
    graph = nx.grid_2d_graph(2, 2)
    nx.set_edge_attributes(graph, dict.fromkeys(graph.edges, {"weight": 2, "color": "red"}))  # noqa: RUF024
    expected = {(str(source), str(target)) for source, target in graph.to_directed().edges}
    assert get_link_set(build_network(serialize_with(lambda file: nx.write_edgelist(graph, file, **keys)))) == expected


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("0,1,1\n1,0,0\n1,0,0\n", {}, "set layout to matrix or pairs"),
        ("0,0.5,0\n0.5,0,2\n0,2,0\n", {}, "set layout to matrix or pairs"),
        ("0,1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n", {}, "may be ids or weights; set header"),
        ("1 2 1 100\n2 3 1 101\n3 4 1 102\n4 1 1 103\n", {}, "a link takes 2 ids"),
        ("0 1\n1 2\n2 3\n3 4\n", {"layout": "matrix"}, "not a square matrix"),
        (format_matrix(labels=list("abcd")).replace(",d\n", ",e\n"), {}, "a row but no column for d"),
        (format_matrix(-WEIGHTS), {}, "from 0 to 1 is -0.5, not a positive weight"),
        (format_matrix(4 * WEIGHTS), {"delivery": "weight"}, "from 0 to 1 is 2, not a delivery"),
        ("0 1 0.5\n1 0 0.6\n", {"delivery": "weight"}, "several delivery ratios.*directed: true"),
        ("0 1 2 3\n1 2\n2 3 4\n3\n4\n5 1\n", {}, "Other rows differ too(?!.*ragged)"),
        (GML, {"kind": "measured"}, "no edge has the attribute delivery.*set delivery to one of weight"),
        (GML[:-9], {}, "not valid GML"),
        ("graph [" + " a [" * 5000, {}, "not valid GML"),
        (GRAPHML[:-9], {}, "not valid GraphML"),
        ('<!DOCTYPE g [<!ENTITY a "aa">]>' + GRAPHML, {}, "defines XML entities"),
        (serialize_with(savemat, {"A": WEIGHTS, "B": WEIGHTS}), {}, "set variable to one of A, B"),
        (PATH_FILES["matlab"][:200], {}, "not a valid MATLAB file"),
        (b"MATLAB 7.3 MAT-file\0", {}, "MATLAB 7.3, is not supported; save the file with the option -v7"),
        (serialize_with(np.savez, WEIGHTS), {}, "NPZ, is not supported"),
        ("\n".join(nx.generate_gexf(GRAPH)), {"ragged": "skip"}, "GEXF, is not supported"),
        ("\n".join(nx.generate_pajek(GRAPH)), {}, "Pajek, is not supported"),
        ("graph G {\n0 -- 1;\n}\n", {}, "Graphviz DOT, is not supported"),
        (json.dumps(nx.node_link_data(GRAPH)), {}, "JSON, is not supported"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_invalid_or_ambiguous_file_is_rejected(build_network, content, keys, message):
    with pytest.raises(InputError, match=message):
        build_network(content, **keys)


def test_document_size_is_checked_before_parsing(build_network, monkeypatch):
    monkeypatch.setattr(text_reader, "MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        build_network(gzip.compress(GML.encode()))


def test_cooja_directed_graph_medium_and_older_success_ratio(build_network):
    edge = "<edge><source>2</source><dest>Radio<radio>1</radio><ratio>0.9</ratio></dest></edge>"
    assert get_link_values(build_network(COOJA.replace("UDGM", "DirectedGraphMedium" + edge), "measured")) == {
        (2, 1): 0.9
    }
    older = COOJA.replace("success_ratio_tx", "success_ratio").replace("0.2", "1")
    assert get_link_values(build_network(older, "measured")) == {(1, 2): 0.5, (2, 1): 0.5}


def test_k7_record_without_a_channel_is_one_measurement(build_network):
    rows = "".join(f"2024-03-01 00:00:00,0,1,{channel},1.0\n" for channel in range(11, 15))
    text = "{}\ndatetime,src,dst,channel,pdr\n" + rows + "2024-03-01 00:00:40,0,1,,0\n2024-03-01 00:00:50,,,11,0.7\n"
    with collect_skipped_rows() as counts:
        assert get_link_values(build_network(text, "measured")) == {(0, 1): (0.5 + 1 + 1 + 1) / 4}
    assert sum(counts.values()) == 1


def test_older_k7_traces_list_channels(build_network):
    text = "{}\ndatetime,src,dst,channels,pdr\n2024-03-01,a,b,[11],0.5\n2024-03-01,b,a,[11;12],0.75\n"
    assert get_link_values(build_network(text, "measured")) == {("a", "b"): 0.25, ("b", "a"): 0.75}


def test_skipped_rows_of_links_and_positions_are_counted(build_network, tmp_path):
    (tmp_path / "p").write_text("id,x,y\n0,0,0\n1,0,1\n2,0,2\n8,0,3\n9,0,4\n")
    with collect_skipped_rows() as counts:
        build_network("0 1\n7\n1 2\n0 2\n", ragged="skip", positions={"path": tmp_path / "p", "unknown": "skip"})
    assert sum(counts.values()) == 3


def test_geojson_points_are_longitude_first(write_file):
    features = [
        {"type": "Feature", "id": 7, "properties": {"x": 0, "y": 0}, "geometry": {"type": kind, "coordinates": point}}
        for kind, point in [("Point", [13.125, 52.5, 30]), ("LineString", [[0, 0], [1, 1]])]
    ]
    path = write_file(json.dumps({"type": "FeatureCollection", "features": features}))
    assert read_points_by_id(path, where={"geometry": "Point"}) == [(7, [52.5, 13.125])]
    with pytest.raises(InputError, match=":2: the feature is no Point"):
        read_points_by_id(path)
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::25833"}}
    path = write_file(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features[:1]}))
    assert read_points_by_id(path) == [(7, [13.125, 52.5])]


STATIONS = pd.DataFrame({"name": ["North Gate", "Pier 39", "Old Town Hall"], "x": [0, 10.5, -3], "y": [1, 2, 30]})


@pytest.mark.parametrize(
    "text",
    [
        STATIONS.to_string(index=False),
        "Stations of the 2024 survey, by their names\n" + STATIONS.to_string(index=False),
        "name             x  y\n------------- ---- --\n"
        "North Gate     0.0  1\nPier 39       10.5  2\nOld Town Hall -3.0 30\n",
        "name x y\nNorth Gate     0.0  1\nPier 39       10.5  2\nOld Town Hall -3.0 30\n",
        "# name  x  y\nNorth Gate     0.0  1\nPier 39       10.5  2\nOld Town Hall -3.0 30\n",
    ],
)
def test_fixed_width_cells_may_contain_spaces(write_file, text):
    assert read_points_by_id(write_file(text)) == sorted((name, [x, y]) for name, x, y in STATIONS.to_numpy())


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("1,52.52,13.4\n2,52.52,13.407\n", ["id", "lat", "lon"], r"degrees or lengths; set names to \[id, lat, lon\]"),
        ("0 0 0\n10 0 5\n", ["x", "y", "z"], "may be id, x, y or x, y, z; set names"),
    ],
)
def test_headerless_positions_with_two_readings_need_names(write_file, text, names, message):
    with pytest.raises(InputError, match=message):
        read_points_by_id(write_file(text))
    assert len(read_points_by_id(write_file(text), names=names)) == 2


def test_negative_numbers_may_be_in_parentheses(write_file):
    assert read_points_by_id(write_file('id,x,y\n1,(3.5),(2)\n2,"(1,234.5)",4\n')) == [
        (1, [-3.5, -2]),
        (2, [-1234.5, 4]),
    ]


def test_data_frame_of_positions_is_joined_by_its_index():
    frame = pd.read_csv(io.StringIO("node,y,x\n7,1,2\n3,3,4\n"))
    for positions in frame, frame.set_index("node"):
        for keys in {"kind": "geometric", "radius": 9}, {"kind": "edges", "edges": [[3, 7]]}:
            network = build_topology(**keys, positions=positions)
            assert (network.ids.tolist(), network.positions.tolist()) == ([3, 7], [[4, 3], [2, 1]])


@pytest.mark.parametrize(
    ("name", "positions", "counts", "means"),
    [
        ("Abilene.gml", None, (11, 28, 5), None),
        ("ns3_adjacency_matrix.txt", "ns3_node_coordinates.txt", (27, 136, 6), [86.201111, 38.595185]),
        ("david64.mat", "david64.mat", (64, 472, 9), [0.469794, 0.532884]),
    ],
)
def test_public_graphs_have_known_sizes(name, positions, counts, means):
    directory = get_shared_path("data/graphs")
    network = build_topology("edges", path=directory / name, positions=positions and directory / positions)
    assert (network.sensor_count, network.link_count, network.diameter_bound, network.measurements) == (*counts, None)
    if means:
        assert network.positions.mean(axis=0) == pytest.approx(means, abs=1e-6)
    else:  # New York to Chicago, in meters.
        assert np.linalg.norm(network.positions[0] - network.positions[1]) == pytest.approx(1_146_000, rel=0.01)
