"""The protocol `collection`, against closed forms on a line."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import run_quietly

PERIOD_S = 10


def run_collection(network, period_count, window_s=None, **sections):
    protocol = {"kind": "collection", "period_s": PERIOD_S, "duration_s": PERIOD_S * period_count, "window_s": window_s}
    return run_quietly(network, protocol, **sections)


def make_line(sensor_count):
    return {"kind": "edges", "edges": [[index, index + 1] for index in range(sensor_count - 1)]}


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_perfect_line_delivers_each_reading_once(mac):
    result = run_collection(make_line(4), 5, values=[1.5, 2.5, 3.5, 4.5], radio={"mac": mac, "max_retries": 20})
    sensors, deliveries = result.sensors, result.table("deliveries")
    assert result.summary["converged"]
    assert result.summary["time_s"] == pytest.approx(5 * PERIOD_S)
    assert result.summary["metrics"]["hop_count"] == 2
    assert sensors["hop_count"][1:].tolist() == sensors["depth"][1:].tolist() == [1, 2, 3]
    assert sensors["parent"][1:].tolist() == [0, 1, 2]
    expected = [(period, id_, id_ + 1.5) for period in range(5) for id_ in (1, 2, 3)]
    assert sorted(deliveries[["period", "id", "value_0"]].itertuples(index=False, name=None)) == expected


def test_latency_of_one_hop_is_the_time_of_its_frame():
    # 17 bytes of overhead, 4 of header, 1 each of hops and period, 2 of id and 8 of reading, at 32 µs each.
    latencies_s = run_collection(make_line(2), 4).table("deliveries")["latency_s"]
    assert latencies_s[1:].tolist() == pytest.approx([33 * 32e-6] * 3)


@pytest.mark.parametrize(("loss", "max_retries"), [(0.2, 0), (0.5, 1), (0.5, 3)])
def test_delivery_ratio_on_a_lossy_line(loss, max_retries):
    period_count = 500
    sensors = run_collection(make_line(4), period_count, radio={"loss": loss, "max_retries": max_retries}).sensors
    # A hop fails only if every transmission is lost. A lost acknowledgment loses nothing.
    expected = (1 - loss ** (max_retries + 1)) ** np.arange(1, 4)
    standard_errors = np.sqrt(expected * (1 - expected) / period_count)
    assert (abs(sensors["delivery_ratio"][1:] - expected) < 3.5 * standard_errors).all()


def test_lifetime_follows_from_the_duty_cycle():
    chip = {"volts": 1, "transmit_ma": 10, "receive_ma": 10, "sleep_ma": 0.1}
    sensors = run_collection(make_line(2), 4, window_s=2, radio={"chip": chip, "battery_j": 100}).sensors
    mean_w = 0.2 * 0.010 + 0.8 * 0.0001
    assert sensors["lifetime_s"].tolist() == pytest.approx([100 / mean_w] * 2, rel=0.01)


def test_tree_is_rebuilt_after_two_silent_periods():
    result = run_collection({"kind": "ring", "sensors": 6}, 10, failures=[{"sensor": 1, "at_s": 25}])
    deliveries = result.table("deliveries")
    assert result.sensors["readings_delivered"][1] == result.sensors["readings_sent"][1] == 3
    hop_counts = deliveries[deliveries["id"] == 2].set_index("period")["hop_count"].to_dict()
    # In period 5 it sends to its old parent before the new beacon arrives.
    assert hop_counts == {0: 2, 1: 2, 2: 2, 6: 4, 7: 4, 8: 4, 9: 4}


def test_failed_sink_is_a_shortfall():
    result = run_collection(make_line(3), 4, failures=[{"sensor": 0, "at_s": 15}])
    assert result.summary["metrics"]["delivery_ratio"] == 0.5
    assert result.summary["shortfalls"] == ["the sink has failed, and later readings are lost"]


def test_relay_forwards_replayed_readings(tmp_path):
    (tmp_path / "log.csv").write_text("time,id,value\n0,0,1\n0,2,5\n15,2,7\n")
    data = {"kind": "file", "path": str(tmp_path / "log.csv"), "replay": True, "absent": "relay"}
    deliveries = run_collection(make_line(3), 3, data=data).table("deliveries")
    assert deliveries[["id", "hop_count", "value_0"]].to_numpy().tolist() == [[2, 2, 5], [2, 2, 5], [2, 2, 7]]


def test_restarts_are_refused():
    with pytest.raises(wsnsim.InputError, match=r"protocol\.kind.*does not work with sensors that restart"):
        run_collection(make_line(3), 2, failures=[{"sensor": 1, "at_s": 1, "recover_s": 2}])


def test_stored_result_draws_its_tree_and_deliveries(tmp_path):
    protocol = {"kind": "collection", "period_s": 1, "duration_s": 3}
    network = {"kind": "edges", "edges": [["a", "b"], ["b", "c"]]}
    wsnsim.run({"network": network, "protocol": protocol}, tmp_path / "out", plots=False)
    result = wsnsim.load(tmp_path / "out")
    assert len(result.table("deliveries")) == 6
    (tree,) = result.plot("network").findobj(lambda artist: artist.get_gid() == "tree")
    assert len(tree.get_segments()) == 2
    (markers,) = result.plot("delivery").findobj(lambda artist: artist.get_gid() == "delivery_ratio")
    assert markers.get_xydata()[1:].tolist() == [[1, 1], [2, 1]]
