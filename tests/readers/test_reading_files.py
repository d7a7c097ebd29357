"""Readings from wide logs and pandas objects, columns that hold no readings, and ARFF syntax."""

import numpy as np
import pandas as pd
import pytest

from tests.data.test_sources import build_source
from tests.helpers import get_shared_path
from tests.network.test_topologies import build_topology
from tests.readers.test_tables import serialize_with
from wsnsim.clock import NS_PER_S
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.readers.formats.arff import read_arff
from wsnsim.scenario.yaml_text import parse_yaml

IDS = [101, 102, 103]
TIMES = pd.DatetimeIndex(["2024-03-01 00:05", "2024-03-01 00:00"], name="time")
WIDE = pd.DataFrame([[32, 12, np.nan], [30, 10, 21]], TIMES, [103, 101, 102])


def generate_readings(kind, ids=IDS, **keys):
    network = Network.from_pairs(np.array(ids, object if isinstance(ids[0], str) else int), [])
    return build_source(kind, **keys).generate_readings(network, Seed())


@pytest.fixture
def read_log(tmp_path):
    def read_content(content, ids=IDS, **keys):
        (path := tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return generate_readings("file", ids, path=path, **keys)

    return read_content


WIDE_FILES = {
    "times": WIDE.to_csv(),
    "no times": WIDE.to_csv(index=False),
    "unnamed times": WIDE.rename_axis(None).to_csv(sep=";", decimal=","),
    "row numbers": WIDE.reset_index(drop=True).to_csv(),
    "ids saved as floats": WIDE.rename(columns=float).to_csv(index=False),
    "seconds": WIDE.set_axis([300, 0]).to_csv(index_label="time_s"),
    "title and notes": "Speed in the morning\n" + WIDE.assign(note=["a", ""]).to_csv(),
    "concatenated": WIDE[:1].to_csv(index=False) + WIDE[1:].to_csv(index=False),
    "parquet": serialize_with(WIDE.rename(columns=str).to_parquet),
    "workbook": serialize_with(WIDE.to_excel, engine="openpyxl"),
}


@pytest.mark.parametrize("name", WIDE_FILES)
def test_wide_log_is_joined_by_its_header(read_log, name):
    assert read_log(WIDE_FILES[name], reduce="mean").values.tolist() == [[11], [21], [31]]


@pytest.mark.parametrize("ids", [list("abc"), [0, 1, 2], list(range(6)), list(range(1, 7))])
@pytest.mark.parametrize("index", [None, TIMES])
def test_wide_log_may_have_any_ids(read_log, ids, index):
    values = np.arange(2 * len(ids)).reshape(2, -1) + 0.5
    text = pd.DataFrame(values, index, ids).to_csv(index=index is not None)
    assert read_log(text, ids, reduce="mean").values[:, 0].tolist() == values.mean(axis=0).tolist()


def test_wide_log_takes_the_keys_of_a_long_one(read_log):
    text = WIDE.to_csv()
    assert read_log(text, reduce="last").values.tolist() == [[12], [21], [32]]
    assert read_log(text, end="2024-03-01 00:01").values.tolist() == [[10], [21], [30]]
    assert read_log(text, replay=True).log.get_values(300 * NS_PER_S).tolist() == [[12], [21], [32]]
    readings = read_log(text, [101, 102, 104], reduce="mean", unknown="skip", absent="relay")
    assert (readings.relays.tolist(), readings.rows_skipped) == ([False, False, True], 2)
    array = serialize_with(np.save, np.array([[1, 2, 3], [3, 4, 5]]))
    assert read_log(array, layout="wide", reduce="mean").values.tolist() == [[2], [3], [4]]


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        (WIDE.to_csv(), IDS, ":3: has several rows for each sensor; set reduce"),
        ("time,101,102\n0,1,2\n", IDS, "no column for the sensors 103"),
        ("step,101,102,103\n0,1,2,3\n", IDS, "not ids of the network: step; if one holds the time, set time"),
        ("time,101,102,103\n0,1,2,3\n5,1,ERR,3\n", IDS, ":3: a cell is 'ERR'"),
        (",0,1\n0,5,6\n1,7,8\n", [0, 1], "set layout to long or wide"),
    ],
)
def test_invalid_wide_log_is_rejected(read_log, text, ids, message):
    with pytest.raises(InputError, match=message):
        read_log(text, ids)


@pytest.mark.parametrize(
    "text", ["0,1,2\n1,3,4\n2,5,6\n", ",0,1\n0,1,2\n1,3,4\n2,5,6\n", "id,1,2\n0,1,2\n1,3,4\n2,5,6\n"]
)
def test_long_table_with_ids_as_values_is_not_wide(read_log, text):
    assert read_log(text, [0, 1, 2]).values.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_public_wide_log_has_known_means():
    directory = get_shared_path("data/traffic")
    network = build_topology(
        "geometric", positions=directory / "graph_sensor_locations.csv", radius=3000, disconnected="keep"
    )
    assert (network.sensor_count, network.link_count) == (207, 2 * 1838)
    mean, last = (
        generate_readings("file", network.ids, path=directory / "los_speed_first288.csv", reduce=method).values
        for method in ("mean", "last")
    )
    actual = [mean.mean(), mean[network.ids == 773869].item(), last.mean()]
    assert actual == pytest.approx([57.196497, 61.607901, 61.848617], abs=1e-6)


@pytest.mark.parametrize("cells", [("", "", ""), ("2nd floor", "lobby", "roof"), ("1st", "2nd", "12 Main Street")])
def test_empty_and_text_columns_are_not_readings(read_log, cells):
    frame = pd.DataFrame({"id": IDS, "note": cells, "temperature": [20, 21, 25]})
    for content in frame.to_csv(index=False), serialize_with(frame.replace("", np.nan).to_parquet):
        assert read_log(content).values.tolist() == [[20], [21], [25]]


def test_series_and_data_frame_are_joined_by_their_index():
    series = pd.Series({103: 3, 101: 1, 102: 2})
    for values in series, series.to_frame(), series.rename_axis("id").reset_index():
        assert generate_readings("values", values=values).values.tolist() == [[1], [2], [3]]
    with pytest.raises(InputError, match=r"ids not in the network: 0, 1, 2.*to_numpy"):
        generate_readings("values", values=series.reset_index(drop=True))


def test_arff_accepts_dates_tabs_comments_and_fractional_integers(tmp_path):
    header = "@relation r\n@attribute\tday DATE 'yyyy-MM-dd HH'\n@attribute 'a b' integer % cm\n"
    header += "@attribute class {'x % y',z}\n"
    text = header + "@data\n'2024-03-01 10'\t1.5\t'x % y' % it's new\n% a note\n'2024-03-02 10' , 2.5, z\n"
    values, names, truth = read_arff(tmp_path, text, None, None)
    assert (values.tolist(), names, truth.tolist()) == ([[1.5], [2.5]], ("a b",), ["x % y", "z"])


def test_yaml_merges_several_mappings_with_the_first_taking_precedence():
    values, _ = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", "scenario")
    assert values["c"] == {"x": 3, "y": 1, "z": 2}
