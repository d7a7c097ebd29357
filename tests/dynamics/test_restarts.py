"""Failures by fraction, restarts and late joins, in users' protocols."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import get_outputs, run_quietly

LINE = {"kind": "line", "sensors": 3}


def count_receptions(sensor):
    count = 0
    for _ in range(10):
        count += len((yield from sensor.exchange(1.0)))
    return count


def test_a_restarted_sensor_runs_its_program_again():
    result = run_quietly(LINE, count_receptions, failures=[{"sensor": 2, "at_round": 3, "recover_round": 7}])
    # Sensor 2 takes part in the rounds 1, 2 and 7 to 16, and the others in 1 to 10.
    assert get_outputs(result).ravel().tolist() == [10, 10 + 2 + 4, 4]
    assert (result.summary["rounds"], result.summary["restarts"], result.summary["died"]) == (16, 1, [])


def test_overlapping_outages_end_with_the_last():
    failures = [{"sensor": 2, "at_round": 1, "recover_round": 9}, {"sensor": 2, "at_round": 2, "recover_round": 4}]
    assert get_outputs(run_quietly(LINE, count_receptions, failures=failures))[2] == 2


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_a_late_join_reaches_sensors_that_wait_and_costs_no_energy_before(mac):
    def program(sensor):
        if sensor.id == 2:
            yield from sensor.send(sensor.now)
            return 0.0
        return (yield from sensor.receive()).payload if sensor.id else 0.0

    result = run_quietly(LINE, program, radio={"mac": mac}, failures=[{"sensor": 2, "at_s": 0, "recover_s": 50}])
    assert get_outputs(result)[1] == 50
    lifetimes_s = result.sensors[["transmit_s", "receive_s", "listen_s", "sleep_s"]].sum(axis=1)
    np.testing.assert_allclose(lifetimes_s, result.summary["time_s"] - np.array([0, 0, 50]), atol=1e-9)
    assert result.sensors["listen_s"][1] >= 50
    assert result.summary["energy_j"] == pytest.approx(result.sensors["energy_j"].sum())


@pytest.mark.parametrize("mac", ["tdma", "csma"])
@pytest.mark.parametrize("outage_s", [1e-5, 1e-3, 0.02])
def test_a_restart_waits_for_the_frame_on_air(mac, outage_s):
    def program(sensor):
        for _ in range(5):
            yield from sensor.send(bytes(300), to=1 - sensor.id % 2, ack=sensor.id < 2)
        return 1.0

    failures = [{"fraction": 1, "at_s": 0.004, "recover_s": 0.004 + outage_s}]
    result = run_quietly(LINE, program, radio={"mac": mac}, failures=failures)
    assert result.summary["restarts"] == 3
    assert get_outputs(result).ravel().tolist() == [1, 1, 1]


def test_a_depleted_battery_does_not_recover():
    failures = [{"sensor": 0, "at_round": 8, "recover_round": 9}]
    result = run_quietly(LINE, count_receptions, radio={"battery_j": 2e-4}, failures=failures)
    assert (result.summary["restarts"], sorted(result.summary["died"])) == (0, [0, 1, 2])


def test_a_fraction_selects_by_the_seed():
    def get_failed(fraction, seed):
        failures = [{"fraction": fraction, "at_round": 2}]
        ring = {"kind": "ring", "sensors": 40}
        return set(run_quietly(ring, count_receptions, failures=failures, seed=seed).summary["died"])

    assert len(get_failed(0.2, 0)) == 8
    assert get_failed(0.1, 0) < get_failed(0.2, 0) != get_failed(0.2, 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"at_s": 1}, "needs either sensor or fraction"),
        ({"sensor": 0, "at_s": 5, "recover_s": 5}, "greater than at_s, 5"),
        ({"sensor": 0, "at_s": 5, "recover_round": 9}, "needs at_round"),
    ],
)
def test_invalid_entries_are_refused(entry, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_quietly(LINE, failures=[entry])


def test_a_sweep_varies_a_key_of_one_entry():
    failures = [{"fraction": 0.1, "at_round": 0}]
    protocol = {"kind": "size", "method": "gossip"}
    scenario = {"network": {"kind": "complete", "sensors": 10}, "protocol": protocol, "failures": failures}
    sweep = wsnsim.sweep(scenario, vary={"failures.0.fraction": [0.2, 0.5]}, replicates=1, jobs=1)
    assert sweep.runs["output_0"].tolist() == [8, 5]
    assert failures[0]["fraction"] == 0.1
    with pytest.raises(wsnsim.InputError, match="'failures' has no entry 1"):
        wsnsim.run(scenario, settings={"failures.1.at_round": 2})
