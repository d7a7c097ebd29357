"""Links, losses and collective calls on a network whose sensors move."""

from collections import defaultdict

import numpy as np
import pytest

import wsnsim
from tests.helpers import assert_same_run, get_inputs, get_outputs, get_states, run_quietly


def make_moving_network(sensor_count=25, radius=0.3, speed=(0.5, 1.0), **keys):
    mobility = {"kind": "random_waypoint", "speed": list(speed), **keys}
    return {"kind": "geometric", "sensors": sensor_count, "radius": radius, "mobility": mobility}


def link_by_brute_force(points, radius):
    return (np.linalg.norm(points[:, None] - points, axis=2) <= radius) & ~np.eye(len(points), dtype=bool)


def observe_rounds(network, round_count, **sections):
    """Return the positions at the start of each round, and which senders each sensor received in it."""
    positions, received = defaultdict(list), defaultdict(list)

    def program(sensor):
        for _ in range(round_count):
            positions[sensor.id].append(sensor.position)
            received[sensor.id].append(set((yield from sensor.exchange(1.0))))

    result = run_quietly(network, program, **sections)
    ids = sorted(positions)
    links = [[[sender in received[id_][r] for sender in ids] for id_ in ids] for r in range(round_count)]
    return np.array([positions[id_] for id_ in ids]).swapaxes(0, 1), np.array(links), result


def test_links_equal_a_distance_test_at_every_update_and_hold_in_between():
    network = make_moving_network(update_interval_s=0.3)
    positions, links, _ = observe_rounds(network, 30, radio={"round_period_s": 0.1})
    expected = np.array([link_by_brute_force(points, 0.3) for points in positions[::3]])
    assert np.array_equal(links, expected.repeat(3, axis=0))
    assert (expected[1:] != expected[:-1]).any(axis=(1, 2)).all()


def test_positions_table_has_the_positions_that_sensors_saw():
    positions, _, result = observe_rounds(make_moving_network(), 5, radio={"round_period_s": 0.1})
    table = result.positions
    assert table["time_s"].iloc[-1] == result.summary["time_s"] == 0.5
    for round_index, points in enumerate(positions):
        assert np.array_equal(table[table["time_s"] == round_index / 10][["x", "y"]], points)


def test_bursts_continue_across_link_updates():
    network = make_moving_network(12, 2.0, update_interval_s=0.1)
    _, links, _ = observe_rounds(network, 300, radio={"round_period_s": 0.1, "loss": 0.3, "burst": 8})
    is_lost = ~links[:, ~np.eye(12, dtype=bool)]
    assert is_lost.mean() == pytest.approx(0.3, abs=0.03)
    assert is_lost[1:][is_lost[:-1]].mean() == pytest.approx(1 - 1 / 8, abs=0.02)


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_single_frames_follow_a_steered_sensor(mac):
    def program(sensor):
        if sensor.id == 0:
            sensor.move_to([10, 0], 1.0)
            acknowledged = []
            for _ in range(10):
                acknowledged.append(float((yield from sensor.send(1.0, to=1, ack=True))))
                yield from sensor.sleep(1)
            return np.array(acknowledged)
        while (yield from sensor.receive(11 - sensor.now)):
            pass
        return np.zeros(10)

    network = {"kind": "geometric", "positions": [[0, 0], [5, 0]], "radius": 1.5, "mobility": "steered"}
    result = run_quietly(network, program, radio={"mac": mac})
    assert get_outputs(result)[0].tolist() == [0, 0, 0, 0, 1, 1, 1, 0, 0, 0]


def test_received_power_follows_the_distance():
    def program(sensor):
        powers = []
        if sensor.id == 0:
            sensor.move_to([-9, 0], 9.0)
            yield from sensor.send(1.0)
            yield from sensor.sleep(2)
            yield from sensor.send(1.0)
        while sensor.id and len(powers) < 2:
            powers.append((yield from sensor.receive()).rssi_dbm)
        return (powers and powers[0] - powers[1]) or 0.0

    network = {"kind": "geometric", "positions": [[0, 0], [1, 0]], "radius": 30, "mobility": "steered"}
    result = run_quietly(network, program, radio={"path_loss": {"exponent": 2.5, "shadowing_db": 1}})
    assert get_outputs(result)[1, 0] == pytest.approx(25)


def average_readings(sensor):
    return sensor.average(sensor.reading)


def test_average_equals_the_product_of_the_metropolis_matrices(engine):
    network, radio = make_moving_network(update_interval_s=0.3), {"round_period_s": 0.1}
    _, links, _ = observe_rounds(network, 30, radio=radio)
    consensus = {"rounds": 30, "weights": "metropolis"}
    result = run_quietly(network, average_readings, radio=radio, consensus=consensus, engine=engine)
    values = get_inputs(result)
    for is_linked, state in zip(links, get_states(result)[1:], strict=True):
        degrees = is_linked.sum(axis=1)
        weights = is_linked / (1 + np.maximum(degrees[:, None], degrees))
        values = values + weights @ values - weights.sum(axis=1, keepdims=True) * values
        np.testing.assert_allclose(state, values, atol=1e-12)


def call_all_collectives(sensor):
    mean = yield from sensor.average(np.resize(sensor.reading, 20))
    largest = yield from sensor.maximum(sensor.reading)
    return np.array([mean[0], largest[0], len((yield from sensor.flood(1.0)))])


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"loss": 0.2}},
        {"radio": {"loss": 0.2, "burst": 3, "noise": 1e-4}},
        {"radio": {"mac": "csma", "round_period_s": 0.05}},
        {"radio": {"path_loss": {}}, "failures": [{"fraction": 0.2, "at_round": 9}]},
    ],
)
def test_engines_agree(sections):
    network, consensus = make_moving_network(10, 0.5, update_interval_s=0.2), {"rounds": 40, "spread_rounds": 15}
    results = [
        run_quietly(network, call_all_collectives, consensus=consensus, engine=engine, **sections)
        for engine in ("auto", "events")
    ]
    assert_same_run(*results)


def test_ratio_consensus_stays_exact_under_loss_while_no_link_breaks():
    network = make_moving_network(10, 2.0, update_interval_s=0.05)
    assert run_quietly(network, average_readings, radio={"loss": 0.3}).summary["converged"]


def test_consensus_reports_the_mass_that_broken_links_lose():
    result = run_quietly(make_moving_network(), average_readings, radio={"loss": 0.3})
    assert abs(get_outputs(result) - get_inputs(result).mean(axis=0)).max() > 1e-6
    assert result.summary["converged"] is False
    assert "the sensors move" in result.summary["shortfalls"][0]


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_radios_sleep_between_periodic_rounds(mac, engine):
    network, sections = {"kind": "ring", "sensors": 6}, {"consensus": {"rounds": 20}, "engine": engine}
    dense = run_quietly(network, radio={"mac": mac}, **sections)
    periodic = run_quietly(network, radio={"mac": mac, "round_period_s": 2}, **sections)
    assert periodic.rounds["time_s"].tolist() == list(range(0, 41, 2))
    awake = ["transmit_s", "receive_s", "listen_s"]
    assert periodic.sensors[awake].equals(dense.sensors[awake])
    np.testing.assert_allclose(periodic.sensors[[*awake, "sleep_s"]].sum(axis=1), 40)
    assert periodic.summary["energy_j"] == pytest.approx(periodic.sensors["energy_j"].sum())


def test_move_to_needs_steered_mobility():
    with pytest.raises(wsnsim.RunError, match="kind: steered"):
        run_quietly({"kind": "ring", "sensors": 3}, lambda sensor: sensor.move_to([0, 0], 1))


def test_metrics_see_the_readings_of_steered_sensors():
    @wsnsim.protocol("steer", metrics=lambda snapshot: {"x": snapshot.readings[0, 0]})
    def steer(sensor):
        for target in (10, -10):
            sensor.move_to([target, 0], 2.0)
            for _ in range(3):
                yield from sensor.exchange(0.0)

    network = {"kind": "geometric", "positions": [[0, 0], [1, 0]], "radius": 5, "mobility": "steered"}
    result = run_quietly(network, "steer", data={"kind": "positions"}, radio={"round_period_s": 0.5})
    np.testing.assert_allclose(result.rounds["x"], [0, 1, 2, 3, 2, 1, 0])
