"""`collect`, `aggregate` and `disseminate` in users' programs."""

import networkx as nx
import numpy as np
import pytest

import wsnsim
from tests.helpers import make_network_section, run_quietly

GRID = make_network_section("grid", 16)
LINE = make_network_section("line", 5)
MOBILE = make_network_section("geometric", 5, radius=2, mobility={"kind": "random_waypoint", "speed": [1, 2]})
RADIOS = [{}, {"loss": 0.5, "noise": 1.0}, {"mac": "csma", "loss": 0.3, "burst": 4}]


def run_program(network, program, **sections):
    """Return the return value of `program` by sensor id, and the result."""
    outputs = {}

    def store_output(sensor):
        outputs[sensor.id] = yield from program(sensor)

    return outputs, run_quietly(network, store_output, **sections)


def sum_ids(sensor):
    total = yield from sensor.aggregate(sensor.id)
    return (yield from sensor.disseminate(total))


def write_readings(tmp_path, ids):
    """Return a `data` section in which only the sensors `ids` have a reading."""
    (path := tmp_path / "readings.csv").write_text("id,value\n" + "".join(f"{id_},{id_}\n" for id_ in ids))
    return {"kind": "file", "path": str(path), "absent": "relay"}


def write_links(tmp_path, deliveries):
    """Return a `network` section with the `deliveries` by (sender, receiver)."""
    rows = "".join(f"{source},{target},{delivery}\n" for (source, target), delivery in deliveries.items())
    (path := tmp_path / "links.csv").write_text("source,target,delivery\n" + rows)
    return {"kind": "measured", "path": str(path)}


@pytest.mark.parametrize("radio", RADIOS, ids=str)
def test_consecutive_calls_are_exact(radio):
    def program(sensor):
        return [
            (yield from sensor.collect((sensor.id / 3, "x" * sensor.id) if sensor.id != 2 else None)),
            (yield from sensor.aggregate(2**55 + sensor.id)),
            (yield from sensor.disseminate((sensor.id, 0.1))),
            (yield from sensor.disseminate(None)),
            (yield from sensor.aggregate(sensor.id / 7 + 1, "min")),
            np.array((yield from sensor.aggregate([[sensor.id, -sensor.id]], "max"))).tolist(),
            sensor.is_sink,
        ]

    outputs, result = run_program(GRID | {"sink": 5}, program, radio=radio)
    collected = {id_: (id_ / 3, "x" * id_) for id_ in range(16) if id_ != 2}
    assert list(outputs[5][0]) == list(collected)
    assert outputs.pop(5) == [collected, 2**59 + 120, (5, 0.1), None, 1.0, [[15, 0]], True]
    assert list(outputs.values()) == [[None, None, (5, 0.1), None, None, None, False]] * 15
    assert {"sink", "network_size", "depth_bound"} <= set(result.summary["assumptions"])
    assert "neighbors" not in result.summary["assumptions"]


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_long_payloads_arrive_at_half_loss(mac):
    payloads = np.random.default_rng(0).normal(size=(5, 500))

    def program(sensor):
        collected = yield from sensor.collect(payloads[sensor.id])
        return (yield from sensor.disseminate(collected and np.array(list(collected.values()))))

    outputs, _ = run_program(LINE, program, radio={"loss": 0.5, "mac": mac, "noise": 0.1})
    assert np.array_equal(list(outputs.values()), [payloads] * 5)


def test_traffic_on_a_line_equals_a_calculation_by_hand():
    _, result = run_program(LINE, lambda sensor: sensor.aggregate(1.0))
    header, ack = 17 + 4, 11
    beacon, parent_id, report, reply = header + 9, 2, header + 2 + 9 + ack, header + 1 + ack
    assert result.summary["bytes_sent"] == 5 * beacon + 4 * (parent_id + report + reply)
    assert result.sensors["depth"].tolist() == [0, 1, 2, 3, 4]
    assert result.sensors["parent"].tolist()[1:] == [0, 1, 2, 3]


def test_call_numbers_wrap_around():
    def program(sensor):
        totals = []
        for index in range(300):
            totals.append((yield from sensor.aggregate(index)))
        return totals

    outputs, _ = run_program(make_network_section("line", 3), program, radio={"loss": 0.2})
    assert outputs[0] == list(range(0, 900, 3))


def test_a_single_sensor_is_its_own_tree():
    assert run_program(make_network_section("line", 1), sum_ids)[0] == {0: 0}


def test_users_messages_are_kept_apart_from_the_trees():
    def program(sensor):
        if sensor.id == 1:  # The sink's beacon arrives during this wait.
            assert (yield from sensor.receive(0.5)) is None
            assert sensor.now == 0.5
            for text in "abc":
                yield from sensor.send(text)
        total = yield from sum_ids(sensor)
        received = []
        while message := (yield from sensor.receive(0.1)):
            received.append(message.payload)
        return total, received

    outputs, _ = run_program(LINE, program)
    assert outputs == {id_: (10, list("abc") * (id_ in (0, 2))) for id_ in range(5)}


@pytest.mark.parametrize("radio", RADIOS, ids=str)
def test_sensors_may_enter_calls_at_any_time(radio):
    def program(sensor):
        totals = []
        for _ in range(3):
            yield from sensor.sleep(sensor.rng.uniform(0, 30))
            totals.append((yield from sum_ids(sensor)))
        return totals

    assert list(run_program(GRID, program, radio=radio)[0].values()) == [[120] * 3] * 16


def test_calls_mix_with_rounds():
    def program(sensor):
        first = yield from sum_ids(sensor)
        return first, (yield from sensor.maximum(sensor.id)), (yield from sum_ids(sensor))

    assert set(run_program(GRID, program, radio={"loss": 0.2})[0].values()) == {(120, 15, 120)}


@pytest.mark.parametrize("radio", RADIOS, ids=str)
def test_relays_forward_and_contribute_nothing(tmp_path, radio):
    def program(sensor):
        yield from sensor.sleep(sensor.id / 10)
        collected = yield from sensor.collect(sensor.id)
        return collected, (yield from sum_ids(sensor))

    outputs, result = run_program(GRID, program, radio=radio, data=write_readings(tmp_path, [1, 11, 12]))
    assert outputs == {1: ({1: 1, 11: 11, 12: 12}, 24), 11: (None, 24), 12: (None, 24)}
    assert result.summary["time_s"] < 60


@pytest.mark.parametrize("at_s", [0, 0.02, 0.05, 0.08, 0.1])
def test_the_tree_avoids_a_failed_relay(tmp_path, at_s):
    ring, data = make_network_section("ring", 7), write_readings(tmp_path, [0, 3])
    outputs, _ = run_program(ring, sum_ids, data=data, failures=[{"sensor": 1, "at_s": at_s}])
    assert outputs == {0: 3, 3: 3}


def test_a_relay_that_missed_200_calls_replaces_a_failed_one(tmp_path):
    def program(sensor):
        totals = []
        for index in range(201):
            yield from sensor.sleep(100 * (index == 200))
            totals.append((yield from sensor.aggregate(1)))
        return totals

    ring, data = make_network_section("ring", 7), write_readings(tmp_path, [0, 2])
    outputs, result = run_program(ring, program, data=data, failures=[{"sensor": 1, "at_s": 50}])
    assert outputs[0] == [2] * 201
    assert result.sensors["parent"][2] == 3


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"failures": [{"sensor": 1, "at_s": 1, "recover_s": 2}]}, "restarted sensor"),
        ({"network": MOBILE}, "while sensors move"),
    ],
)
def test_changing_networks_are_refused(sections, message):
    with pytest.raises(wsnsim.RunError, match=message):
        run_quietly(**{"network": LINE, "protocol": sum_ids, **sections})


def test_a_failure_at_any_time_gives_the_survivors_total_or_that_of_all():
    def program(sensor):
        return (yield from sum_ids(sensor)), (yield from sensor.sleep(20)), (yield from sum_ids(sensor))

    first_totals = []
    for at_s in np.linspace(0, 0.4, 21).tolist():
        outputs, _ = run_program(GRID, program, failures=[{"sensor": 5, "at_s": at_s}])
        ((first_total, _, second_total),) = set(outputs.values())
        assert len(outputs) == 15
        assert second_total == 115
        first_totals.append(first_total)
    assert first_totals == sorted(first_totals)
    assert set(first_totals) == {115, 120}


def test_parents_are_on_reliable_two_way_links(tmp_path):
    deliveries = dict.fromkeys(nx.path_graph(4).to_directed().edges, 0.95)
    deliveries |= {(0, 3): 1.0, (0, 2): 1.0, (2, 0): 0.03}
    for seed in range(5):
        outputs, result = run_program(write_links(tmp_path, deliveries), sum_ids, seed=seed)
        assert set(outputs.values()) == {6}
        assert result.sensors["parent"].tolist()[1:] == [0, 1, 2]


def test_text_ids():
    network = {"kind": "edges", "edges": [["b", "a"], ["b", "c"]], "sink": "c"}
    outputs, result = run_program(network, lambda sensor: sensor.collect(sensor.id * 2))
    assert outputs["c"] == {"a": "aa", "b": "bb", "c": "cc"}
    assert result.sensors["parent"].tolist()[:2] == ["b", "c"]


@pytest.mark.parametrize(
    ("failed_id", "message"),
    [(0, "the sink 0 has failed"), (2, "sensors 3, 4 cannot reach the sink 0 after the failure of sensor 2")],
)
@pytest.mark.parametrize("at_s", [0, 0.03])
def test_a_failure_that_leaves_no_tree_ends_the_run(failed_id, message, at_s):
    with pytest.raises(wsnsim.RunError, match=message):
        run_program(LINE, lambda sensor: sensor.collect(1), failures=[{"sensor": failed_id, "at_s": at_s}])


def test_timeout_makes_the_sink_wait_for_a_sleeping_sensor():
    def make_program(timeout):
        def program(sensor):
            yield from sensor.sleep(100 * (sensor.id == 4))
            return (yield from sensor.aggregate(1, timeout=timeout))

        return program

    with pytest.raises(wsnsim.RunError, match=r"sensor 4 did not enter the call .* timeout="):
        run_program(LINE, make_program(0), radio={"battery_j": 1000})
    assert run_program(LINE, make_program(120), radio={"battery_j": 1000})[0][0] == 5


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda sensor: sensor.aggregate(1, "mean"), "no operator 'mean'"),
        (lambda sensor: sensor.aggregate("1"), "takes a number"),
        (lambda sensor: sensor.aggregate(np.ones(sensor.id + 1)), "one shape"),
        (lambda sensor: sensor.aggregate(2**62), "overflows"),
        (lambda sensor: sensor.collect([1]), "not a list"),
        (lambda sensor: sensor.collect(1, timeout=-1), "timeout from 0"),
        (lambda sensor: sensor.collect(1) if sensor.id else sensor.aggregate(1), "different calls"),
        (lambda sensor: sensor.collect(1) if sensor.id != 4 else sensor.sleep(1), "sensor 4 did not enter"),
        (lambda sensor: sensor.collect(1) if sensor.id else sensor.sleep(1), "sensor 0 did not enter"),
        (lambda sensor: sensor.collect(1) if sensor.id != 2 else sensor.maximum(1), "sensor 2 did not enter"),
        (lambda sensor: sensor.collect(1) and (), "collect.. was called without `yield from`"),
    ],
)
def test_misuse_names_its_cause(program, message):
    with pytest.raises(wsnsim.RunError, match=message):
        run_program(LINE, program)
