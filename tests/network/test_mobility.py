"""The mobility models and trace readers, without the engine."""

import gzip
import math

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.spatial.distance import pdist

from tests.helpers import get_shared_path
from wsnsim.errors import InputError, RunError
from wsnsim.network.mobility.random_waypoint import RandomWaypoint
from wsnsim.network.mobility.settings import UNIT_SQUARE
from wsnsim.network.mobility.steered import Steered
from wsnsim.network.mobility.trace import Trace
from wsnsim.randomness import Seed
from wsnsim.readers.formats import mobility

MEAN_LEG_LENGTH = (2 + math.sqrt(2) + 5 * math.asinh(1)) / 15
NS2_START = "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n"


def create_waypoint_motion(ids, replicate=0, **keys):
    return RandomWaypoint(**keys).create_motion(ids, np.zeros((len(ids), 2)), Seed(0, replicate), UNIT_SQUARE)


def create_trace_motion(path, **keys):
    trace = Trace(path=path, **keys)
    return trace.create_motion(*trace.load_sensors(), Seed())


@pytest.fixture
def write_trace(tmp_path):
    def write_text(text):
        (path := tmp_path / "trace.txt").write_text(text)
        return path

    return write_text


@pytest.mark.parametrize(
    ("low", "high", "pause_s"), [(0.01, 0.2, 0), (0.1, 0.1, 0), (0.01, 0.2, 5), (0.0001, 0.2, 0)], ids=str
)
def test_random_waypoint_is_stationary_from_time_0(low, high, pause_s):
    motion = create_waypoint_motion(np.arange(100_000), speed=[low, high], pause_s=pause_s)
    moving_speed = (high - low) / math.log(high / low) if high > low else low
    paused_fraction = pause_s / (pause_s + MEAN_LEG_LENGTH / moving_speed)
    for time_s in (0, 3, 40):
        positions = motion.get_positions(time_s)
        speeds = np.linalg.norm(motion.get_positions(time_s + 1e-4) - positions, axis=1) / 1e-4
        assert abs(positions - 0.5).max() <= 0.5
        central_fraction = (abs(positions - 0.5) < 0.25).all(axis=1).mean()
        assert central_fraction == pytest.approx(0.454 * (1 - paused_fraction) + paused_fraction / 4, abs=0.006)
        assert speeds.mean() == pytest.approx(moving_speed * (1 - paused_fraction), rel=0.02)
        assert (speeds == 0).mean() == pytest.approx(paused_fraction, abs=0.006)
        assert speeds.max() <= motion.max_speed * (1 + 1e-6)


def test_random_waypoint_depends_only_on_the_seed_the_id_and_the_time():
    keys, ids = {"speed": [0.05, 0.3], "pause_s": 1}, np.arange(20)
    expected, stepped = create_waypoint_motion(ids, **keys).get_positions(100), create_waypoint_motion(ids, **keys)
    for time_s in np.linspace(0, 100, 137):
        actual = stepped.get_positions(time_s)
    assert np.array_equal(actual, expected)
    assert np.array_equal(create_waypoint_motion(ids[3::4], **keys).get_positions(100), expected[3::4])
    assert (create_waypoint_motion(ids, replicate=1, **keys).get_positions(100) != expected).all()


def test_random_waypoint_fills_the_bounding_box_of_the_positions():
    corners = np.array([[10.0, -5, 1], [30, 5, 1]])
    motion = RandomWaypoint(speed=2).create_motion(np.arange(2000), np.tile(corners, (1000, 1)), Seed())
    positions = motion.get_positions(50)
    np.testing.assert_allclose([positions.min(axis=0), positions.max(axis=0)], corners, atol=1)


def test_degenerate_random_waypoint_settings_are_refused():
    with pytest.raises(ValidationError, match="no steady state"):
        RandomWaypoint(speed=[0, 1])
    with pytest.raises(ValidationError, match="2 exceeds 1"):
        RandomWaypoint(speed=[2, 1])
    with pytest.raises(InputError, match="single point"):
        RandomWaypoint(speed=1).create_motion(np.arange(2), np.ones((2, 2)), Seed())
    with pytest.raises(RunError, match="crosses the area more than"):
        create_waypoint_motion(np.arange(2), speed=1e9).get_positions(1)


def test_the_default_interval_limits_the_distance_change_to_a_tenth_of_the_radius():
    motion = create_waypoint_motion(np.arange(300), speed=0.5)
    interval_s = RandomWaypoint(speed=0.5).choose_interval_s(motion, 0.2)
    before, after = (pdist(motion.get_positions(time_s)) for time_s in (0, interval_s))
    assert 0.019 < abs(after - before).max() <= 0.02
    assert RandomWaypoint(speed=0.5, update_interval_s=3).choose_interval_s(motion, 0.2) == 3


@pytest.mark.parametrize(
    ("time_s", "expected", "pair_count"),
    [
        (0, [(97.091752, 42.966808), (166.328552, 113.419970), (97.683321, 107.160974)], 680),
        (100, [(68.311347, 86.545246), (152.743808, 126.711298), (94.447017, 104.548524)], 624),
        (450, [(117.471725, 40.296457), (192.498933, 15.038011), (105.092562, 92.779440)], 712),
        (900, [(142.413153, 90.950368), (139.335050, 65.646602), (107.853728, 108.246950)], 746),
    ],
)
def test_public_bonnmotion_trace(time_s, expected, pair_count):
    path = get_shared_path("data/mobility/bonnmotion_scenario.movements")
    positions = create_trace_motion(path).get_positions(time_s)
    np.testing.assert_allclose([positions[0], positions[99], positions.mean(axis=0)], expected, rtol=0, atol=1e-6)
    assert (pdist(positions) <= 40).sum() == pair_count


def test_public_ns2_trace():
    motion = create_trace_motion(get_shared_path("data/mobility/ns2_example_0_3600_18_3035.txt"))
    expected = {
        10: [(727.563680, 683.223470), (277.078490, 665.548950), (368.782910, 275.748070)],
        50: [(807.175759, 580.790912), (277.078490, 665.548950), (384.508082, 188.766390)],
        1000: [(627.933280, 463.399270), (791.006308, 550.740665), (698.612798, 598.535114)],
        3600: [(434.603500, 549.169110), (289.892240, 369.486380), (284.422760, 975.007580)],
    }
    np.testing.assert_allclose(list(map(motion.get_positions, expected)), list(expected.values()), rtol=0, atol=1e-6)
    assert motion.max_interval_s == math.inf


@pytest.mark.parametrize(
    ("playback", "expected"),
    [
        ("linear", [[0, 10], [5, 10], [10, 5], [7.5, 0], [0, 0], [0, 0]]),
        ("cooja", [[0, 10], [0, 10], [10, 10], [10, 0], [0, 0], [10, 10]]),
    ],
)
def test_public_cooja_trace(playback, expected):
    motion = create_trace_motion(get_shared_path("data/mobility/cooja_positions.dat"), playback=playback)
    assert [motion.get_positions(time_s)[0].tolist() for time_s in (0, 1.5, 2.5, 3.25, 4.5, 6)] == expected


def test_ns2_commands_end_the_move_in_progress(write_trace):
    commands = [(1, "setdest 10 0 1"), (5, "setdest 4 8 2"), (7, "setdest 9 9 0"), (9, "set X_ -1")]
    text = "".join(f'$ns_ at {time_s} "$node_(0) {command}"\n' for time_s, command in commands)
    ignored = '$god_ set-dist 0 1 2\n$ns_ at 3 "$god_ set-dist 0 1 1"\n# comment\n'
    motion = create_trace_motion(path := write_trace(text + ignored + NS2_START))
    actual = [motion.get_positions(time_s)[0].tolist() for time_s in (1, 3, 6, 8.9, 9)]
    assert actual == [[0, 0], [2, 0], [4, 2], [4, 4], [-1, 4]]
    assert (motion.max_speed, Trace(path=path).choose_interval_s(motion, 100)) == (2, 0.1)


def test_compressed_3d_bonnmotion_trace_with_a_subset_of_its_sensors(tmp_path):
    (path := tmp_path / "trace.gz").write_bytes(gzip.compress(b"#3D\r\n0 9 9 9\r\n0 0 0 0 2 4 0 6\r\n"))
    motion = Trace(path=path).create_motion(np.array([1]), np.zeros((1, 3)), Seed())
    assert motion.get_positions(1).tolist() == [[2, 0, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# comment\n", "trace.txt: the mobility trace has no waypoints"),
        ("0 1 1\n\n0 1 1 5 2\n", "trace.txt:3: has 5 fields"),
        ("0 1 1\n5 1 1 4 2 2\n", "trace.txt:2: the time of node 1 runs backwards, from 5.0 to 4.0 s"),
        ("0 1 nan\n", "trace.txt:1: y is 'nan'"),
        ("0 1e13 0\n", "trace.txt:1: x is '1e13', not a number from -1e.12 to 1e.12"),
        ("-1 0 0\n", "trace.txt:1: the time is '-1'"),
        ("0 2 0 0\n1 1 0 0\n0 1 0 0\n", "trace.txt:3: the time of node 0 runs backwards"),
        ("0 2 0 0\n1 1 0\n", "trace.txt:2: has 3 fields"),
        ("0.5 2 0 0\n", "trace.txt:1: the node index is '0.5'"),
        (NS2_START + '$ns_ at 1 "$node_(0) setdest 1 1"\n', "trace.txt:3: expected the ns-2 command"),
        (NS2_START + '$ns_ at 1 "$node_(0) setdest 1 1 -2"\n', "trace.txt:3: the speed is '-2'"),
        (NS2_START + '$ns_ at 1 "$node_(4) setdest 1 1 2"\n', "trace.txt:3: node 4 has no initial position"),
        (NS2_START + '$ns_ at 2 "$node_(0) set X_ 1"\n$ns_ at 1 "$node_(0) set X_ 1"', "trace.txt:4: .* backwards"),
        ("0 0 0\n" * 6, "trace.txt:6: the trace exceeds the limit of 5 waypoints"),
    ],
)
def test_an_invalid_trace_is_refused_with_its_line(write_trace, monkeypatch, text, message):
    monkeypatch.setattr(mobility, "MAX_WAYPOINTS", 5)
    with pytest.raises(InputError, match=message):
        Trace(path=write_trace(text)).load_sensors()


def test_a_steered_move_starts_at_the_current_position():
    motion = Steered().create_motion(np.arange(2), np.array([[0.0, 0], [7, 7]]), Seed())
    assert Steered().choose_interval_s(motion, 1) == math.inf
    motion.move_to(0, [10, 0], 2, time_s=1)
    assert motion.get_positions(2).tolist() == [[2, 0], [7, 7]]
    motion.move_to(0, [4, 2], 1, time_s=3)
    assert [motion.get_positions(time_s)[0].tolist() for time_s in (4, 5, 99)] == [[4, 1], [4, 2], [4, 2]]
    assert Steered().choose_interval_s(motion, 1) == 0.025


@pytest.mark.parametrize(
    ("position", "speed"), [([1], 1), ([1, math.nan], 1), ("north", 1), ([1, 1], 0), ([1, 1], None)], ids=str
)
def test_invalid_move_arguments_are_refused(position, speed):
    with pytest.raises(ValueError, match="position must be 2 numbers" if speed else "speed must be above 0"):
        Steered().create_motion(np.arange(1), np.zeros((1, 2)), Seed()).move_to(0, position, speed, 0)
