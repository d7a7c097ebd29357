"""`data.replay`: a log of readings in simulated time."""

import numpy as np
import pytest
from pydantic import ValidationError

from wsnsim.clock import NEVER, NS_PER_S
from wsnsim.data.file import File
from wsnsim.data.replay import ReadingLog
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed

LOG = "time,id,a,b\n30,0,3,30\n0,0,1,10\n10,1,5,50\n20,0,2,\n40,1,7,70\n5,0,-9,15\n"


@pytest.fixture
def replay_log(tmp_path):
    def replay_log(text=LOG, sensor_count=2, **keys):
        (path := tmp_path / "log.csv").write_text(text)
        network = Network.from_pairs(np.arange(sensor_count), [])
        return File(path=path, replay=True, **keys).generate_readings(network, Seed())

    return replay_log


def test_default_start_is_when_every_sensor_has_a_reading(replay_log):
    readings = replay_log()
    assert readings.values.tolist() == readings.log.get_values(0).tolist() == [[-9, 15], [5, 50]]
    assert readings.log.get_value(0, 10 * NS_PER_S - 1).tolist() == [-9, 15]
    assert readings.log.get_value(0, 10 * NS_PER_S).tolist() == [2, 15]
    assert readings.log.get_values(NEVER).tolist() == [[3, 30], [7, 70]]


def test_start_keeps_earlier_rows_and_end_drops_later_ones(replay_log):
    readings = replay_log(start=25, end=40, scale="range")
    assert readings.values.tolist() == [[2, 15], [5, 50]]
    assert readings.log.get_values(NEVER).tolist() == [[3, 30], [5, 50]]
    assert readings.scale.offset.tolist() == [2, 15]
    assert replay_log(start=25, scale="range").scale.unit.tolist() == [5, 55]


def test_sensor_without_a_reading_at_the_start(replay_log):
    with pytest.raises(InputError, match=r"no a reading at the start for the sensors 1"):
        replay_log(start=0)
    readings = replay_log(sensor_count=3, start=0, absent="relay")
    assert readings.relays.tolist() == [False, True, True]
    np.testing.assert_equal(readings.log.get_values(10 * NS_PER_S), [[-9, 15], [5, 50], [np.nan, np.nan]])


def test_noise_is_added_once_to_each_row(replay_log):
    readings = replay_log(noise=0.01)
    assert readings.values.tolist() == readings.log.get_values(0).tolist()
    assert 0 < abs(readings.values - [[-9, 15], [5, 50]]).max() < 0.1
    assert readings.log.get_value(0, 10 * NS_PER_S)[1] == readings.values[0, 1]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("time", "0.2", "0.3"),
        ("time_ms", "200", "300"),
        ("time", "1709251200200", "1709251200300"),
        ("time", "1709251200.2", "1709251200.3"),
        ("time", "2024-03-01 00:00:00.2", "2024-03-01 00:00:00.3"),
    ],
)
def test_times_convert_exactly(replay_log, name, first, second):
    log = replay_log(f"{name},id,a\n{first},0,1\n{second},0,2\n", 1).log
    assert log.times_ns.tolist() == [0, NS_PER_S // 10]


def test_replay_needs_times_and_no_reduce(replay_log):
    with pytest.raises(InputError, match="replay needs a column of times"):
        replay_log("id,a\n0,1\n1,2\n")
    with pytest.raises(ValidationError, match="cannot be used with replay"):
        replay_log(reduce="mean")


def test_lookups_match_a_scan_of_the_rows():
    rng = np.random.default_rng(0)
    sensors, times_ns = rng.choice([0, 1, 3, 4], 40), rng.integers(-5, 15, 40)
    samples = np.where(rng.random((40, 2)) < 0.4, np.nan, rng.random((40, 2)))
    log, indices = ReadingLog.from_rows(6, sensors, times_ns, samples), np.array([1, 2, 4])
    for time_ns in range(-6, 16):
        expected = np.full((6, 2), np.nan)
        for row in sorted(np.flatnonzero(times_ns <= time_ns), key=times_ns.__getitem__):
            np.copyto(expected[sensors[row]], samples[row], where=~np.isnan(samples[row]))
        expected[np.isnan(expected).any(axis=1)] = np.nan
        np.testing.assert_equal(log.get_values(time_ns), expected)
        np.testing.assert_equal([log.get_value(index, time_ns) for index in range(6)], expected)
        np.testing.assert_equal(log.select_sensors(indices).get_values(time_ns), expected[indices])
