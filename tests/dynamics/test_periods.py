"""Protocols that repeat each period, on replayed readings and changing sets of live sensors."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import compute_co_membership, compute_dense_partition, get_inputs, get_outputs, run_quietly
from wsnsim.simulation.periods import ClusterTracker

GRID = {"kind": "grid", "rows": 5, "columns": 5}
READINGS = np.random.default_rng(0).random((4, 25)).round(3)
"""By [minute, sensor]."""


@pytest.fixture
def log(tmp_path):
    rows = (f"{60 * minute},{id_},{value}\n" for (minute, id_), value in np.ndenumerate(READINGS))
    (path := tmp_path / "log.csv").write_text("time,id,value\n" + "".join(rows))
    return {"kind": "file", "path": str(path), "id": "id", "time": "time", "columns": ["value"], "replay": True}


def test_read_returns_the_latest_reading(log):
    def program(sensor):
        yield from sensor.sleep(150)
        return np.r_[sensor.reading, sensor.read()]

    assert np.array_equal(get_outputs(run_quietly(GRID, program, data=log)), READINGS[[0, 2]].T)


@pytest.mark.parametrize("method", ["consensus", "gossip", "tree"])
def test_each_period_averages_the_readings_of_its_time(log, method, engine):
    protocol = {"kind": "average", "method": method, "period_s": 90, "duration_s": 270}
    result = run_quietly(GRID, protocol, data=log, radio={"loss": 0.1}, engine=engine)
    periods, sensors = result.periods, result.sensors
    assert periods["time_s"].unique().tolist() == [0, 90, 180]
    np.testing.assert_allclose(periods["output_0"], READINGS[[0, 1, 3]].mean(axis=1).repeat(25), atol=1e-8)
    assert result.summary["converged"]
    assert result.rounds["round"].is_unique
    np.testing.assert_allclose(
        sensors[["transmit_s", "receive_s", "listen_s", "sleep_s"]].sum(axis=1), result.summary["time_s"]
    )
    assert (sensors["sleep_s"] > 100).all()


@pytest.mark.parametrize("keys", [{}, {"method": "centralized"}])
def test_each_period_has_the_centralized_partition(log, keys, tmp_path):
    protocol = {"kind": "hk", "epsilon": 0.15, "period_s": 60, "duration_s": 240, **keys}
    wsnsim.run({"network": GRID, "protocol": protocol, "data": log}, out=tmp_path / "result")
    periods = wsnsim.load(tmp_path / "result").periods
    for (_, rows), readings in zip(periods.groupby("period"), READINGS, strict=True):
        assert np.array_equal(compute_co_membership(rows["cluster"]), compute_dense_partition(readings, 0.15))


@pytest.mark.parametrize("keys", [{}, {"method": "consensus"}])
@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_periods_without_an_event_have_the_mean_of_the_live_sensors(keys, mac):
    failures = [{"fraction": 0.2, "at_s": 1000.05, "recover_s": 3000.05}]
    protocol = {"kind": "average", "period_s": 1000, "duration_s": 5000, **keys}
    network = {"kind": "geometric", "sensors": 25, "degree": 12}
    result = run_quietly(network, protocol, failures=failures, radio={"loss": 0.1, "mac": mac})
    periods, inputs = result.periods.groupby("period"), get_inputs(result).ravel()
    assert periods.size().tolist() == [25, 20, 20, 20, 25]
    for period in (0, 2, 4):
        rows = periods.get_group(period)
        np.testing.assert_allclose(rows["output_0"], inputs[rows["id"]].mean(), atol=1e-8)
    assert np.ptp(periods.get_group(1)["output_0"]) < 1e-8
    assert result.summary["converged"]


def test_position_readings_follow_the_movement(tmp_path):
    (trace := tmp_path / "pair.movements").write_text("0 0 0 100 100 0\n0 0 2 100 0 52\n")
    network = {"kind": "geometric", "radius": 200, "mobility": {"kind": "trace", "path": str(trace)}}
    periods = run_quietly(network, {"kind": "average", "period_s": 40, "duration_s": 100}, data="positions").periods
    np.testing.assert_allclose(periods[["output_0", "output_1"]][::2], [[0, 1], [20, 11], [40, 21]])

    def program(sensor):
        yield from sensor.sleep(50)
        return sensor.read()

    np.testing.assert_allclose(get_outputs(run_quietly(network, program, data="positions")), [[50, 0], [0, 27]])


def test_a_period_that_overruns_is_the_stated_cause():
    result = run_quietly(GRID, {"kind": "average", "period_s": 0.1, "duration_s": 0.3})
    assert result.summary["metrics"]["periods_converged"] == 1
    assert "2 of 3 periods missed; period 1: it was skipped" in result.summary["shortfalls"][0]


def test_a_cluster_keeps_its_number_while_most_members_stay():
    tracker, everyone = ClusterTracker(6), np.ones(6, bool)
    steps = [
        ([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1]),
        ([1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1]),  # Relabeled, and one member moves.
        ([0, 0, 1, 1, 2, 2], [0, 0, 2, 2, 3, 3]),  # An even split ends a cluster.
        ([1, 0, 0, 0, -1, -1], [4, 2, 2, 2, -1, -1]),
    ]
    for labels, expected in steps:
        assert tracker.renumber_clusters(np.array(labels), everyone).tolist() == expected


def test_a_snapshot_has_the_readings_of_its_time(log):
    @wsnsim.protocol("sampling", metrics=lambda snapshot: {"first": snapshot.readings[0, 0]})
    def sample_each_minute(sensor):
        for _ in range(3):
            yield from sensor.exchange(1.0)

    result = run_quietly(GRID, "sampling", data=log, radio={"round_period_s": 60})
    assert result.rounds["first"].tolist() == READINGS[:, 0].tolist()


def test_a_restart_keeps_the_reading_of_the_start(log):
    result = run_quietly(GRID, data=log, failures=[{"fraction": 0.2, "at_s": 0.05, "recover_s": 100}])
    np.testing.assert_allclose(get_outputs(result), READINGS[0].mean(), atol=1e-12)
    assert result.summary["converged"]
