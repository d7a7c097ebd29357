"""Sensors learn of failures from their receptions alone, can be wrong, and pay for agreeing on them."""

import networkx as nx
import numpy as np
import pytest

import wsnsim
from tests.consensus.helpers import run_on_network
from tests.helpers import assert_same_run, get_inputs, get_outputs, get_states, run_quietly
from wsnsim.network.graph import LinkQuality, Network

RING = {"kind": "ring", "sensors": 10}
HOP_COUNTS = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1])
"""From sensor 0 of the ring to the others."""


def mix_by_exchange(sensor):
    x = float(sensor.reading[0])
    for _ in range(15):
        x += 0.3 * sum(value - x for value in (yield from sensor.exchange(x)).values())
        sensor.report(x)


def find_first_changes(protocol, failure_round, network=RING, **sections):
    """Return for each other sensor the first round in which the failure of sensor 0 changes its state, or infinity."""
    first, second = (
        get_states(run_quietly(network, protocol, failures=[{"sensor": 0, "at_round": at_round}], **sections))[:, 1:]
        for at_round in (failure_round, 10**9)
    )
    round_count = min(len(first), len(second))
    is_changed = ~np.isclose(first[:round_count], second[:round_count], 0, 0, equal_nan=True).all(axis=2)
    return np.where(is_changed.any(axis=0), is_changed.argmax(axis=0), np.inf)


@pytest.mark.parametrize("protocol", [mix_by_exchange, "average"])
def test_a_failure_spreads_by_one_hop_per_round(protocol, engine):
    np.testing.assert_array_equal(find_first_changes(protocol, 3, engine=engine), 3 + HOP_COUNTS - 1)


@pytest.mark.parametrize("loss", [0, 0.2])
@pytest.mark.parametrize(
    ("protocol", "consensus"),
    [
        ("average", {"tolerance": 0.01}),
        ("average", {"rounds": 60}),
        ("average", {"tolerance": 0.01, "stop": "distributed"}),
        ("maximum", {}),
        ({"kind": "average", "method": "gossip"}, {}),
    ],
    ids=str,
)
def test_a_failure_k_hops_away_changes_nothing_for_k_minus_1_rounds(protocol, consensus, loss):
    sections = {"radio": {"loss": loss}, "consensus": consensus}
    round_count = run_quietly(RING, protocol, failures=[{"sensor": 0, "at_round": 10**9}], **sections).summary["rounds"]
    for failure_round in np.linspace(1, round_count, 5).astype(int).tolist():
        assert (find_first_changes(protocol, failure_round, **sections) >= failure_round + HOP_COUNTS - 1).all()


def run_with_outage(start_s, end_s, **sections):
    """Return a run with one round per second on a 3 x 3 grid, whose corner sensor 0 has no link in the given time."""
    source, target = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)).to_directed().edges).T
    trace = np.ones((3, len(source)))
    trace[1, (source == 0) | (target == 0)] = 0
    quality = LinkQuality(np.where(trace[1], 1, 0.9), np.array([0, start_s, end_s, 1e6]), trace)
    network = Network.from_links(np.arange(9), source, target, None, quality)
    return run_on_network(network, radio={"round_period_s": 1, "battery_j": 1e9}, **sections)


@pytest.mark.parametrize("consensus", [{"tolerance": 1e-12}, {"rounds": 200}], ids=str)
def test_a_failure_is_indistinguishable_from_a_lasting_outage(consensus):
    isolated, failed = (
        run_with_outage(70, 1e5, failures=failures, consensus=consensus)
        for failures in ([], [{"sensor": 0, "at_s": 70}])
    )
    assert (isolated.summary["died"], failed.summary["died"]) == ([], [0])
    np.testing.assert_array_equal(get_outputs(isolated)[1:], get_outputs(failed)[1:])
    assert np.ptp(get_outputs(failed)[1:]) < 1e-9
    if "rounds" not in consensus:
        assert "sensor 0 is alive, but its neighbors suspect it" in isolated.summary["shortfalls"][0]


def test_a_false_suspicion_loses_no_mass():
    results = [run_with_outage(61, 200, consensus={"rounds": 500}, engine=engine) for engine in ("auto", "events")]
    assert_same_run(*results)
    np.testing.assert_allclose(get_outputs(results[0]), get_inputs(results[0]).mean(), atol=1e-9)


@pytest.mark.parametrize("end_s", [63, 75, 90, 110, 130, 180])
def test_an_outage_of_any_length_leaves_the_average_exact(end_s):
    result = run_with_outage(61, end_s, consensus={"rounds": 330})
    np.testing.assert_allclose(get_outputs(result), get_inputs(result).mean(), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_unstable_links_do_not_disturb_the_average(seed):
    source, target = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 4)).to_directed().edges).T
    times_s = np.r_[0, 70 + 20.0 * np.arange(300)]
    trace = 1.0 * (np.random.default_rng(seed).random((len(times_s) - 1, len(source))) > 0.1)
    trace[0] = 1
    network = Network.from_links(np.arange(16), source, target, None, LinkQuality(trace.mean(axis=0), times_s, trace))
    plain, checked = (
        run_on_network(network, radio={"round_period_s": 1} | battery) for battery in ({}, {"battery_j": 1e9})
    )
    np.testing.assert_allclose(get_outputs(checked), get_inputs(checked).mean(), atol=1e-6)
    # With all its links down, a sensor is suspected and then cleared, and each starts the average anew.
    assert checked.summary["rounds"] < 4 * plain.summary["rounds"]


def average_twice(sensor):
    yield from sensor.average(sensor.reading[0], (0, 1))
    yield from sensor.sleep(1000)
    return (yield from sensor.average(sensor.reading[0], (0, 1)))


def test_a_suspected_sensor_that_returns_takes_part_again():
    result = run_with_outage(70, 900, protocol=average_twice)
    np.testing.assert_allclose(get_outputs(result), get_inputs(result).mean(), atol=1e-9)


def test_the_failure_check_is_counted():
    def get_check(failure_round):
        summary = run_quietly(RING, "maximum", failures=[{"sensor": 0, "at_round": failure_round}]).summary
        assert summary["converged"]
        assert "topology" in summary["assumptions"]
        return summary["phases"]["failure check"]

    # One round of heartbeats and the ring's diameter of 5, in frames with 17 bytes of headers.
    assert (get_check(10**9)["rounds"], get_check(10**9)["bytes_sent"]) == (6, 6 * 10 * 18)
    # The same on 9 sensors, floods of one id and of no veto over their diameter of 8, and a second check.
    assert get_check(2)["rounds"] == 6 + 2 * 8 + 9
    assert get_check(2)["bytes_sent"] == (6 + 9) * 9 * 18 + 9 * (17 + 4)


def test_sensors_that_miss_the_alarm_are_reported():
    # On a wheel, only the hub 0 and sensor 2 hear the leaf 1. The hub fails after its heartbeat, before the alarm.
    edges = [[1, 2], *([0, other] for other in range(1, 12)), *([rim, 2 + (rim - 1) % 10] for rim in range(2, 12))]
    failures = [{"sensor": 1, "at_round": 1}, {"sensor": 0, "at_round": 4}]
    summary = run_quietly({"kind": "edges", "edges": edges}, "maximum", failures=failures).summary
    assert "disagreed on whether a sensor had failed" in summary["shortfalls"][0]


def test_too_many_announcements_are_refused_before_the_run():
    with pytest.raises(wsnsim.InputError, match="announcing 25,000 failures to each of 50,000 sensors"):
        run_quietly({"kind": "star", "sensors": 50_000}, "maximum", failures=[{"fraction": 0.5, "at_round": 1}])


SPARSE_MOVING = {
    "kind": "geometric",
    "sensors": 10,
    "radius": 0.2,
    "mobility": {"kind": "random_waypoint", "speed": 0.05},
}


@pytest.mark.parametrize("protocol", [{"kind": "hk", "epsilon": 0.2}, {"kind": "kmeans", "clusters": 2}], ids=str)
def test_consensus_among_separated_moving_sensors_reports_its_miss(protocol):
    summary = run_quietly(SPARSE_MOVING, protocol | {"method": "consensus"}).summary
    assert "the sensors move or were disconnected" in summary["shortfalls"][0]


def test_gossip_among_moving_sensors_ignores_a_weak_link_at_the_start():
    result = run_quietly(SPARSE_MOVING | {"sensors": 12, "radius": 0.35}, radio={"path_loss": {}})
    np.testing.assert_allclose(get_outputs(result), get_inputs(result).mean())


def test_moving_sensors_keep_their_weights_until_the_next_link_update():
    points = [[np.cos(angle), np.sin(angle)] for angle in np.linspace(0, 2 * np.pi, 10, endpoint=False)]
    network = {"kind": "geometric", "positions": points, "radius": 0.7, "mobility": "steered"}
    first_rounds = find_first_changes({"kind": "average", "method": "consensus"}, 3, network)
    np.testing.assert_array_equal(first_rounds, 3 + HOP_COUNTS - 1)


def test_a_deadlock_after_a_restart_names_it():
    with pytest.raises(wsnsim.RunError, match="sensor 3 has restarted, and repeats its collective calls"):
        run_quietly(RING, average_twice, failures=[{"sensor": 3, "at_round": 20, "recover_round": 50}])


@pytest.mark.parametrize("failure_round", [54, 55, 56])
def test_undoing_a_fixed_point_flow_does_not_wrap_around(failure_round):
    sections = {"consensus": {"bits": 32, "tolerance": 1e-4}, "failures": [{"sensor": 1, "at_round": failure_round}]}
    result = run_quietly({"kind": "geometric", "sensors": 12, "radius": 0.6}, seed=6, **sections)
    assert result.summary["metrics"]["shift"] < 1e-4
