"""What a sensor knows without receiving it, and the assumptions that a result lists."""

import numpy as np
import pytest

from tests.helpers import get_outputs, make_network_section, run_quietly

CHIP = {"volts": 2, "transmit_ma": 30, "receive_ma": 20, "listen_ma": 10, "sleep_ma": 1}


def test_neighbors_and_weights_are_those_of_the_incoming_links():
    def describe_links(sensor):
        return str(sensor.neighbors), str(dict(sensor.weights))

    result = run_quietly({"kind": "edges", "edges": [["b", "c"], ["b", "a"], ["b", "d"]]}, describe_links)
    assert get_outputs(result)[:2].tolist() == [
        ["('b',)", "{'b': 0.25}"],
        ["('a', 'c', 'd')", "{'a': 0.25, 'c': 0.25, 'd': 0.25}"],
    ]
    assert {"neighbors", "weights"} <= set(result.summary["assumptions"])


def test_position_is_the_sensors_own_or_none():
    result = run_quietly(make_network_section("geometric", 9, degree=5), lambda sensor: sensor.position)
    np.testing.assert_array_equal(get_outputs(result), result.sensors[["x", "y"]])
    assert "position" in result.summary["assumptions"]
    unplaced = run_quietly(
        {"kind": "edges", "edges": [[0, 1]]}, lambda sensor: (sensor.position, sensor.battery_j) == (None, None)
    )
    assert get_outputs(unplaced).all()


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_battery_is_the_capacity_less_the_energy_spent(mac):
    def spend_energy(sensor):
        yield from sensor.exchange(1.0)
        yield from sensor.sleep(0.25 * sensor.id)
        yield from sensor.send(bytes(200))
        while sensor.now < 1:
            yield from sensor.receive(1 - sensor.now)
        return sensor.battery_j

    result = run_quietly(
        make_network_section("line", 3), spend_energy, radio={"mac": mac, "chip": CHIP, "battery_j": 5}
    )
    np.testing.assert_allclose(5 - get_outputs(result).ravel(), result.sensors["energy_j"], rtol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_rssi_is_the_transmit_power_less_the_path_loss(noise):
    def measure_rssi(sensor):
        yield from sensor.send(1.0)
        message = yield from sensor.receive()
        sender, _ = message
        return sender, -1 if message.rssi_dbm is None else message.rssi_dbm

    network = {"kind": "geometric", "positions": [[0, 0], [10, 0]], "radius": 20}
    path_loss = {"reference_db": 40, "exponent": 2, "shadowing_db": 0, "asymmetry_db": 0}
    result = run_quietly(network, measure_rssi, radio={"path_loss": path_loss, "transmit_dbm": -3, "noise": noise})
    np.testing.assert_allclose(get_outputs(result), [[1, -63], [0, -63]])
    assert get_outputs(run_quietly(network, measure_rssi))[:, 1].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("protocol", "radio", "expected"),
    [
        (lambda sensor: sensor.send(1.0), {"mac": "csma"}, ""),
        (lambda sensor: sensor.exchange(1.0), {}, "collision_free_schedule round_synchronization"),
        ("average", {"mac": "csma"}, "input_range link_quality neighbors round_budget round_synchronization weights"),
        ({"kind": "hk", "epsilon": 0.2, "method": "centralized"}, {}, "data_scale global_view network_size"),
    ],
)
def test_assumptions_list_what_the_run_used(protocol, radio, expected):
    assert (
        run_quietly(make_network_section("ring", 5), protocol, radio=radio).summary["assumptions"] == expected.split()
    )


def test_a_cluster_count_from_the_labels_is_an_assumption():
    data = {"kind": "labels", "values": [[0, 0, 1, 1]] * 2}
    result = run_quietly(make_network_section("line", 2), "ensemble", data=data)
    assert "cluster_count_from_labels" in result.summary["assumptions"]
