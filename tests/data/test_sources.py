"""Data sources: generated readings and readings from files."""

import statistics
from datetime import datetime

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from wsnsim.data.source import SOURCES
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.scenario import Document, yaml_text

DAYS = "date,id,t\n01/02/2024,0,1\n03/02/2024,1,2\n"


def build_source(kind, **keys):
    return Document(keys).validate(SOURCES.models[kind])


def build_network(sensor_count, positions=None):
    return Network.from_pairs(np.arange(sensor_count), [], positions)


def generate_readings(kind, sensor_count, **keys):
    return build_source(kind, **keys).generate_readings(build_network(sensor_count), Seed())


@pytest.fixture(scope="module")
def read_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "log.csv"

    def write_and_read(text, sensor_count=2, **keys):
        path.write_text(text)
        return generate_readings("file", sensor_count, path=path, **keys)

    return write_and_read


def test_uniform_has_the_moments_of_its_interval():
    values = generate_readings("uniform", 20_000, dimensions=2, low=-2, high=4).values
    assert values.shape == (20_000, 2)
    assert -2 <= values.min() < values.max() <= 4
    assert (values.mean(), values.var()) == pytest.approx((1, 3), abs=0.06)


def test_noise_is_added_to_the_same_values():
    error = generate_readings("uniform", 20_000, noise=0.01).values - generate_readings("uniform", 20_000).values
    assert (error.mean(), error.std()) == pytest.approx((0, 0.01), abs=3e-4)


def test_equidistant_values_span_the_interval():
    assert generate_readings("equidistant", 5).values.tolist() == [[0], [0.25], [0.5], [0.75], [1]]
    assert generate_readings("equidistant", 1, low=3, high=4).values.tolist() == [[3]]


def test_noise_on_positions_moves_no_sensor():
    network = build_network(3, np.eye(3))
    assert build_source("positions").generate_readings(network, Seed()).values.tolist() == np.eye(3).tolist()
    assert build_source("positions", noise=1).generate_readings(network, Seed()).names == ("x", "y", "z")
    assert network.positions.tolist() == np.eye(3).tolist()


def test_blobs_are_distributed_around_their_centers():
    centers = np.array([[0, 0], [5, 5], [9, 0]])
    readings = generate_readings("blobs", 3000, centers=centers, spread=0.1)
    assert np.bincount(readings.truth).tolist() == [1000] * 3
    assert (readings.values - centers[readings.truth]).std() == pytest.approx(0.1, rel=0.05)
    values = generate_readings("blobs", 12, centers=4, spread=0, dimensions=5).values
    assert np.unique(values, axis=0).shape == (4, 5)


def test_file_is_joined_by_id(read_log):
    readings = read_log("Room,T,Node,H\nb,2,1,20\nc,3,2,30\na,1,0,10\n", 3, truth="room")
    assert readings.names == ("T", "H")
    selected = readings.select_sensors(np.array([0, 2]))
    assert (selected.values.tolist(), selected.truth.tolist()) == ([[1, 10], [3, 30]], ["a", "c"])


def test_default_columns_exclude_ids_times_and_text(read_log):
    text = ",id,when,room,timestamp,temp (°C)\n0,1,2024-01-01,a,5,20\n1,0,2024-01-02,b,6,30\n"
    assert read_log(text).values.tolist() == [[30], [20]]
    assert read_log(text, columns="temp").names == ("temp (°C)",)


def test_absent_relay_marks_sensors_with_incomplete_readings(read_log):
    text = "id,a,b,c\n0,1,2,x\n1,3,-9999,\n3,5,6,y\n9,0,0,z\n,0,0,z\n"
    readings = read_log(text, 4, missing=-9999, absent="relay", unknown="skip", truth="c")
    assert readings.relays.tolist() == [False, True, True, False]
    assert np.isnan(readings.values[1:3]).all()
    assert readings.exclude_relays().values.tolist() == [[1, 2], [5, 6]]
    assert readings.exclude_relays().truth.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        ("%Y-%m-%d %H:%M:%S", {}),
        ("%Y-%m-%dT%H:%M:%S.%f+02:00", {}),
        ("%Y-%m-%dT%H:%MZ", {}),
        ("%Y/%m/%d %H:%M", {}),
        ("%d/%m/%Y %H:%M", {}),
        ("%m/%d/%Y %H:%M", {}),
        ("%d.%m.%Y %H:%M", {}),
        ("%d %b %Y %H:%M", {}),
        ("%m/%d/%y %I:%M %p", {}),
        ("%d.%m.%y %H:%M", {}),
        ("%d-%b-%y %H:%M", {}),
        ("%B %d, %Y %I:%M:%S %p", {}),
        ("%Y-%m-%d %H:%M:%S UTC", {}),
        ("%Y-%m-%d %H:%M:%S,000", {}),
        ("%Y%m%d%H%M", {"time_format": "%Y%m%d%H%M"}),
    ],
)
def test_time_window_includes_start_and_excludes_end(read_log, pattern, keys):
    days = [12, 14, 11, 13, 10]
    text = "time,id,t\n" + "".join(f'"{datetime(2024, 3, d, 9):{pattern}}",0,{d}\n' for d in days)
    window = {"start": "2024-03-11 09:00", "end": datetime(2024, 3, 14, 9), **keys}
    assert read_log(text, 1, reduce="mean", **window).values.tolist() == [[12]]
    assert read_log(text, 1, reduce="last", **keys).values.tolist() == [[14]]
    assert read_log(text, 1, reduce="last", time=[], columns="t").values.tolist() == [[10]]


@pytest.mark.parametrize(
    "text",
    [
        "id,Zeit,t\n0,14.03.2024 10:00,2\n0,01.03.2024 10:00,1\n",
        "id,Datum,Uhrzeit,t\n0,14.03.2024,10:00,2\n0,14.03.2024,9:00,1\n",
        "id,date,hour,t\n0,3/14/2024,1:00 PM,2\n0,3/14/2024,12:30 AM,1\n",
        "id,when,t\n0,14 May 2024,2\n0,1 Mar 2024,1\n",
        "2024-03-15,0,2\n2024-03-01,0,1\n",
        "id,ts,t\n0,1710500000,2\n0,1709300000,1\n",
        "id,timestamp_ms,t\n0,1710500000000,2\n0,1709300000000,1\n",
    ],
)
def test_time_columns_are_detected_by_content(read_log, text):
    assert read_log(text, 1, reduce="last").values.tolist() == [[2]]
    assert read_log(text, 1, reduce="mean", start="2024-03-14 09:30").values.tolist() == [[2]]


def test_windows_on_numbers_and_times_of_day(read_log):
    text = "epoch,clock,id,t\n60,09:00,0,1\n120,10:00,0,2\n180,11:00,0,4\n"
    for keys in [
        {"start": 100},
        {"start": "1970-01-01 01:02+01:00", "time_format": "unix"},
        {"start": "09:30", "time": "clock"},
    ]:
        assert read_log(text, 1, reduce="mean", **keys).values.tolist() == [[3]]


def test_where_filters_rows_of_a_long_table(read_log):
    text = "id,kind,value\n0,08,1\n1,8,2\n0,9,3\n1,9,4\n"
    assert read_log(text, where={"kind": 8}).values.tolist() == [[1], [2]]


def test_columns_are_selected_by_number_without_a_header(read_log):
    assert read_log("5 1 8\n6 0 9\n", id=2, columns=3).values.tolist() == [[9], [8]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 1), st.none() | st.integers(-99, 99))))
@pytest.mark.parametrize(
    ("reduce", "reference"),
    [("mean", statistics.mean), ("median", statistics.median), ("last", lambda row: row[-1])],
)
def test_reduce_skips_missing_values(read_log, reduce, reference, rows):
    rows = [(1, 7), (0, 3), *rows]
    text = "id,t\n" + "".join(f"{i},{'' if value is None else value}\n" for i, value in rows)
    expected = [reference([v for i, v in rows if i == sensor_id and v is not None]) for sensor_id in (0, 1)]
    assert read_log(text, reduce=reduce).values[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("id,t\n0,1\n1,2\n0,3\n", {}, "log.csv:4: id 0 is also on line 2.*set reduce"),
        ("id,t\n0,1\n", {}, "no row for the sensors 1"),
        ("id,t\n0,1\n01,2\n", {}, "log.csv:3: ids not in the network: 01"),
        ("id,t\n0,1\n1,\n", {}, "log.csv:3: no t reading for the sensors 1.*absent: relay"),
        ("id,t\n0,nan\n1,2\n", {}, "log.csv:2: no t reading for the sensors 0"),
        ("id,t\n0,1\n1,1e999\n", {"reduce": "mean"}, "log.csv:3: t is '1e999'"),
        ("id,t\n0,1\n1,NA\n", {"reduce": "last"}, "no t reading for the sensors 1"),
        ("id,temp\n0,1\n1,2\n", {"columns": ["tmp"]}, "did you mean 'temp'"),
        ("0,1\n1,2\n", {"columns": ["t"]}, "has no header"),
        ("id,t,t\n0,1,1\n1,2,2\n", {"columns": "t"}, "2 columns are named 't'"),
        ("id,t,c\n0,1,a\n1,2,b\n0,1,b\n", {"truth": "c", "reduce": "mean"}, "both a and b"),
        ("id,t\n0,1\n1,2 C\n", {}, "log.csv:3: t is '2 C'"),
        ("id,t\n0,\n1,\n", {"absent": "relay"}, "no sensor has a value"),
        ("id,t\n0,1\n1,2\n", {"where": {"t": 3}}, "no row meets where.t; the column has 1, 2"),
        ("id,t\n0,1\n1,2\n", {"start": 3}, "set time"),
        ("id,sensor_id,t\n0,1,5\n1,0,6\n", {}, "id or sensor_id; set id"),
        ("id,a,b\n0,1,2\nid,b,a\n1,2,1\n", {"unknown": "skip"}, "log.csv:3: is a second header"),
        ("id,time,t\n0,23:59,1\n1,23:59,1\n0,00:01,2\n", {"reduce": "last"}, ":4: .*midnight"),
        ("id,a,b,t\n0,2024-01-01,2024-01-02,1\n", {"start": "2024-01-01"}, "any of a, b; set time"),
        (DAYS, {"reduce": "last"}, "log.csv:2: .*day or its month first; set time_format"),
        (DAYS, {"start": "2025-01-01", "time_format": "%d/%m/%Y"}, "runs from 01/02/2024 to"),
        (DAYS, {"start": 5, "time_format": "%d/%m/%Y"}, "times are dates"),
        (DAYS, {"start": "2024-01-01T00:00Z", "time_format": "%d/%m/%Y"}, "has a time zone"),
        (DAYS, {"start": "1 May"}, "start: should be a number, or a time"),
        (DAYS.replace("03/02", "soon"), {"reduce": "last"}, "log.csv:3: 'soon/2024' is not a time"),
    ],
)
def test_invalid_files_raise_input_error(read_log, text, keys, message):
    with pytest.raises(InputError, match=message):
        read_log(text, **keys)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("values", {"values": [1, 2, 3]}, "3 readings for 2 sensors"),
        ("values", {"values": [1, None]}, "values.1: should be a finite number"),
        ("values", {"values": [1, float("nan")]}, "values.1: should be a finite number"),
        ("values", {"values": [1, [2, 3]]}, "values.1: has 2 numbers"),
        ("blobs", {"centers": "many"}, "centers: should be a positive integer"),
        ("blobs", {"centers": [1, 2], "dimensions": 2}, "the centers have 1"),
        ("uniform", {"low": 2}, "low: should be at most high"),
        ("uniform", {"dimensions": 10**9}, "exceed the limit"),
        ("uniform", {"low": -1e308, "high": 1e308}, "overflow"),
        ("positions", {}, "no positions"),
    ],
)
def test_one_invalid_value_gives_one_error(kind, keys, message):
    with pytest.raises(InputError, match=message) as raised:
        generate_readings(kind, 2, **keys)
    assert "\n" not in str(raised.value)


@pytest.mark.filterwarnings("error")
def test_sections_round_trip_through_yaml(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("id,t\n0,1\n1,2\n")
    for section in [
        build_source("uniform", noise=1e-9),
        build_source("blobs"),
        build_source("blobs", centers=[0, 1]),
        build_source("values", values=[0.1 * 3, 1e22]),
        build_source("file", path=str(path), id=1, columns="t"),
        build_source("file", path=str(path), where={"t": {"min": 0}, 1: [0, 1]}, header=True, missing=-1),
    ]:
        text = yaml.safe_dump(section.model_dump(mode="json", exclude_none=True))
        restored = build_source(**yaml_text.parse_yaml(text, "")[0])
        assert restored == section
        values = [
            candidate.generate_readings(build_network(2), Seed()).values.tolist() for candidate in (restored, section)
        ]
        assert values[0] == values[1]
