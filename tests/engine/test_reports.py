"""`report()`: the rows of `steps.parquet`, and the disagreement."""

import numpy as np
import pytest

from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim.engine.api.reports import ReportBatch
from wsnsim.plots import columns
from wsnsim.plots.figures import trajectories
from wsnsim.results import recorder
from wsnsim.results.report_log import ReportLog


def test_every_report_is_kept_with_its_time():
    def protocol(sensor):
        for step in range(100):
            sensor.report(float(step))
            if step % 25 == 0:
                yield from sensor.send(1.0)
            yield from sensor.sleep(step + 1 - sensor.now)

    steps = run_quietly(make_network_section("line", 2), protocol).steps
    assert list(steps) == ["step", "id", "round", "time_s", "value_0"]
    for _, rows in steps.groupby("id"):
        for name in ("step", "time_s", "value_0"):
            assert rows[name].tolist() == list(range(100))
        assert rows["round"].tolist() == [-(-step // 25) for step in range(100)]


def test_sensors_report_at_their_own_rates_until_they_fail():
    def protocol(sensor):
        for round_index in range(4):
            for repeat in range(sensor.id):
                sensor.report([round_index, repeat] if repeat else round_index)
            yield from sensor.exchange(1.0)

    result = run_quietly(make_network_section("complete", 4), protocol, failures=[{"sensor": 1, "at_round": 2}])
    steps = result.steps
    assert steps.groupby("id").size().to_dict() == {1: 2, 2: 8, 3: 12}
    assert (steps["round"] == steps["value_0"]).all()
    assert (steps["step"] == steps["round"] * steps["id"] + steps["value_1"].fillna(0)).all()
    assert steps["time_s"].tolist() == result.rounds["time_s"][steps["round"]].tolist()
    _, values = columns.reshape_history(columns.tabulate_steps(result), "step", 4)
    np.testing.assert_array_equal(values[[0, 4, 11], :, 0].T, [[np.nan] * 3, [0, 1, 1], [0, 2, 3], [0, 1, 3]])
    assert trajectories.figure(result) is not None


def test_thinning_keeps_all_reports_of_a_sensor_that_seldom_reports(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_STATE_VALUES", 1000)

    def protocol(sensor):
        for step in range(7 if sensor.id else 100_000):
            sensor.report(step)

    steps = run_quietly(make_network_section("line", 2), protocol).steps
    kept = steps.groupby("id")["step"].agg(list).to_dict()
    assert kept == {0: [*range(0, 100_000, 128), 99_999], 1: list(range(7))}
    assert (steps["step"] == steps["value_0"]).all()


def test_the_log_stays_bounded_while_it_grows():
    log, indices = ReportLog(10, 1000), np.arange(10)
    for _ in range(2000):
        log.add_batch(ReportBatch(indices, indices, indices, np.ones((10, 2))))
        assert sum(values.size for _, values in log._chunks) <= 1600


@pytest.mark.parametrize("call", ["exchange", "send", "maximum"])
def test_disagreement_is_that_of_the_reports_of_live_sensors(call):
    def protocol(sensor):
        sensor.report(10.0**sensor.id)
        for _ in range(8):
            yield from getattr(sensor, call)(float(sensor.id))

    result = run_quietly(make_network_section("complete", 3), protocol, failures=[{"sensor": 2, "at_round": 3}])
    disagreement = result.rounds["disagreement"].tolist()
    assert disagreement == [99] * 3 + [9] * (len(disagreement) - 3)
    assert len(disagreement) > 3


def test_disagreement_ignores_the_payload_once_states_are_reported():
    def protocol(sensor):
        x = float(sensor.reading[0])
        for _ in range(100):
            received = yield from sensor.exchange((sensor.id, x))
            x += 0.3 * sum(value - x for _, value in received.values())
            sensor.report(x)
        return x

    result = run_quietly(make_network_section("ring", 6), protocol)
    assert result.rounds["disagreement"].iloc[-1] == np.ptp(get_outputs(result)) < 1e-12
