"""Public data sets, byte for byte as they are published, against their known statistics."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

import wsnsim
from tests.data.test_sources import build_source
from tests.helpers import ROOT, compute_co_membership, compute_dense_partition, get_shared_path
from tests.network.test_measured import get_link_values
from tests.network.test_topologies import build_topology
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.readers.formats.objects import read_objects
from wsnsim.readers.formats.positions import read_positions
from wsnsim.readers.position_options import PositionsFile
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.numbers import read_column
from wsnsim.readers.tables.reader import read_table

STATIONS = "messy/madrid_air_stations.csv"
BUOYS = "messy/ndbc_latest_obs.txt"


def get_data_path(name):
    return get_shared_path(f"data/{name}")


def approximate_value(value):
    return pytest.approx(value, abs=1e-6)


def compute_k7_delivery(rows, channels):
    """Return the mean over all rotations in which the records without a channel are dealt out to `channels`."""
    unknown = rows.pdr[rows.channel.isna()].to_numpy()
    if len(unknown) == len(rows):
        return unknown.mean()
    shares = np.bincount(np.arange(len(unknown)) % len(channels), minlength=len(channels))
    records = [rows.pdr.to_numpy()[rows.channel.to_numpy() == channel].tolist() for channel in channels]
    unknown_mean = unknown.sum() / max(len(unknown), 1)
    groups = [known + [unknown_mean] * share for known in records for share in shares]
    return np.mean([sum(group) / max(len(group), 1) for group in groups])


def read_sensor_values(name, ids, **keys):
    network = Network.from_pairs(np.asarray(ids), [])
    return (
        build_source("file", path=get_data_path(name), **keys)
        .generate_readings(network, Seed())
        .exclude_relays()
        .values
    )


@pytest.mark.parametrize(
    ("name", "keys", "expected_count", "means"),
    [
        ("intel/mote_locs.txt", {}, 54, [20.472222, 17.240741]),
        ("iotlab/euratech.csv", {}, 221, [2.402715, 2.833258, 6.286335]),
        ("iotlab/grenoble.csv", {}, 250, [8.847600, 33.744560, 2.843360]),
        ("iotlab/strasbourg.csv", {}, 240, [4.43, 5.48, 1.5]),
        ("cooja/rpl-udp-cooja.csc", {}, 16, [98.489818, 62.286894]),
        (STATIONS, {}, 24, [442409.012067]),
        (STATIONS, {"latitude": "latitud", "longitude": "longitud"}, 24, [40.434610]),
        (BUOYS, {}, 801, [38.220559]),
    ],
)
def test_position_files_have_known_means(name, keys, expected_count, means):
    ids, points, _ = read_positions(PositionsFile(path=get_data_path(name), **keys))
    assert len(ids) == expected_count
    assert points.mean(axis=0)[: len(means)] == approximate_value(means)


@pytest.mark.parametrize(("radius", "edges"), [(6.2, 101), (10.2, 227)])
def test_intel_lab_unit_disk(radius, edges):
    network = build_topology("geometric", positions=get_data_path("intel/mote_locs.txt"), radius=radius)
    assert (network.ids.tolist(), network.link_count) == (list(range(1, 55)), 2 * edges)


def test_intel_lab_connectivity():
    path = get_data_path("intel/connectivity.txt")
    delivery = get_link_values(build_topology("measured", path=path, disconnected="keep"))
    values = np.array(list(delivery.values()))
    assert (len(values), sum(values >= 0.5)) == (2458, 220)
    assert sum(0 not in link for link in delivery) == 2405
    statistics = values.sum() / 2970, values.max(), delivery[1, 2], delivery[2, 1]
    assert statistics == approximate_value((0.130044, 0.832661, 0.257905, 0.346100))


def test_intel_lab_log():
    name, mote_ids = "intel/readings.txt", np.arange(1, 55)
    table = read_table(TableFile(path=get_data_path(name)))
    columns = np.array([read_column(table, column, allow_missing=True) for column in range(4, 8)])
    assert (len(table), np.isnan(columns).sum()) == (11998, 587)
    assert np.nanmean(columns, axis=1) == approximate_value([24.245752, 36.139602, 1046.393214, 2.635509])
    values = read_sensor_values(name, mote_ids, id=4, columns=5, reduce="mean", absent="relay")
    assert (len(values), values[0, 0]) == (52, approximate_value(24.592198))
    with pytest.raises(InputError, match=r"sensors 5, 15\n.*no column 7 reading for the sensors 28"):
        read_sensor_values(name, mote_ids, id=4, columns=7, reduce="mean")


@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [("grenoble", 50, 477), ("sample", 44, 356), ("evalab_1", 34, 184), ("strasbourg_1", 5, 20)],
)
def test_k7_traces(name, nodes, links):
    path = get_data_path(f"k7/{name}.k7.gz")
    network = build_topology("measured", path=path, disconnected="keep")
    assert (network.sensor_count, network.link_count) == (nodes, links)
    rows = pd.read_csv(path, skiprows=1)
    channels = range(11, 25 if name == "evalab_1" else 27)
    expected = rows.groupby(["src", "dst"]).apply(compute_k7_delivery, channels)
    assert get_link_values(network) == pytest.approx(expected[expected > 0].to_dict())


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("15-15-tight-mica2-grid", (225, 50400, -90.030415, 22749)),
        ("special-topo", (6, 30, -95.8, 15)),
        ("topo", (5, 8, 0, 8)),
    ],
)
def test_tossim_gains(name, statistics):
    network = build_topology("measured", path=get_data_path(f"tossim/{name}.txt"))
    gain = network.measurements.gain_db
    assert (network.sensor_count, network.link_count, gain.mean(), sum(gain >= -90)) == approximate_value(statistics)
    assert network.sensor_count < 225 or network.measurements.noise_floor_dbm.mean() == approximate_value(-105.053956)


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("collect-tree-dense-noloss", (25, 128, 236.171687, 10.127967)),
        ("rpl-udp-cooja", (16, 38, 98.489818, 62.286894)),
        ("12-rpl-rank-error", (4, 3, 45, 0)),
    ],
)
def test_cooja_simulations(name, statistics):
    network = build_topology("measured", path=get_data_path(f"cooja/{name}.csc"))
    assert (network.sensor_count, network.link_count / 2, *network.positions.mean(axis=0)) == approximate_value(
        statistics
    )


@pytest.mark.parametrize(
    ("name", "shape", "clusters", "means"),
    [
        ("hepta", (212, 3), 7, [0.015418, 0.034183, -0.035626]),
        ("tetra", (400, 3), 4, [0.116703, -0.065265, 0.023340]),
        ("lsun", (400, 2), 3, [1.912548, 1.778565]),
        ("target", (770, 2), 6, [0.015556, 0.006572]),
        ("r15", (600, 2), 15, [9.997540, 9.979520]),
        ("d31", (3100, 2), 31, [16.739989, 17.127637]),
        ("s1", (5000, 2), 15, [514937.5566, 494709.2928]),
        ("unbalance", (6500, 2), 8, [203821.333692, 359235.680923]),
    ],
)
def test_clustering_benchmarks(name, shape, clusters, means):
    points, labels = (TableFile(path=get_data_path(f"benchmarks/{name}.{suffix}.gz")) for suffix in ("data", "labels0"))
    values, _, truth, _ = read_objects(points, truth_file=labels)
    assert (values.shape, len(set(truth))) == (shape, clusters)
    assert values.mean(axis=0) == approximate_value(means)


@pytest.mark.parametrize(
    ("name", "keys", "expected_count", "mean"),
    [
        (STATIONS, {"columns": "altitud"}, 24, 657.458333),
        ("messy/meteoswiss_VQHA80.csv", {"columns": "tre200s0"}, 149, 2.190604),
        ("messy/meteoswiss_VQHA80.csv", {"columns": "ure200s0"}, 149, 77.194631),
        (BUOYS, {"columns": "ATMP", "missing": "MM"}, 600, 17.655667),
        (BUOYS, {"columns": "WTMP", "missing": "MM"}, 479, 17.668685),
    ],
)
def test_station_tables_have_known_means(name, keys, expected_count, mean):
    ids = read_table(TableFile(path=get_data_path(name))).get_strings(0).to_pylist()
    values = read_sensor_values(name, np.array(sorted(ids), object), absent="relay", **keys)
    assert (len(values), values.mean()) == (expected_count, approximate_value(mean))


def test_madrid_pollutants_join_their_stations():
    ids = read_positions(PositionsFile(path=get_data_path(STATIONS), id="CODIGO_CORTO")).ids
    keys = {"id": "ESTACION", "columns": "H08", "where": {"MAGNITUD": 8, "V08": "V"}}
    values = read_sensor_values("messy/madrid_air_hourly.csv", ids, **keys)
    assert (len(values), values.mean()) == (24, approximate_value(58.833333))


def test_single_station_log_has_known_means():
    table = read_table(TableFile(path=get_data_path("messy/inmet_A513_ouro_branco_2024h1.csv")))
    assert (len(table), table.width) == (4368, 19)
    for name, mean in [("TEMPERATURA DO AR - BULBO SECO, HORARIA", 20.333004), (4, 900.708532)]:
        values = read_column(table, table.resolve_column(name), allow_missing=True)
        assert (np.isfinite(values).sum(), np.nanmean(values)) == (2227, approximate_value(mean))


def test_bundled_intel_scenario_matches_the_dense_reference(tmp_path):
    log = get_data_path("intel/readings.txt")
    shutil.copy(get_data_path("intel/mote_locs.txt"), tmp_path)
    invalid_rows = b"2004-03-06 09:30:00.5 21200 65407 1 2 3 4\n2004-03-06 09:30:01 21200\n"
    late_row = b"2004-03-31 03:38:15.757551 2 5 122.153 -3.91901 11.04 2.03397\n"
    (tmp_path / "data.txt.gz").write_bytes(gzip.compress(late_row + log.read_bytes() + invalid_rows))
    sensors = wsnsim.run(shutil.copy(ROOT / "scenarios" / "intel-lab.yaml", tmp_path)).sensors
    medians = pd.read_csv(log, sep=" ", header=None).groupby(3)[[4, 5]].median()
    sensing = sensors.set_index("id").loc[medians.index]
    assert sensors.id[sensors.input_0.isna()].tolist() == [5, 15]
    np.testing.assert_allclose(sensing[["input_0", "input_1"]], medians)
    expected = compute_dense_partition((medians - medians.mean()) / medians.std(ddof=0), 0.8)
    assert (compute_co_membership(sensing.cluster) == expected).all()
