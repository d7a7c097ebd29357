"""The built-in protocols with default settings, on networks that move, fail and restart."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsnsim
from tests.helpers import compute_co_membership, compute_dense_partition, get_inputs, get_outputs, run_quietly

LOSSY = {"loss": 0.1}
HK = {"kind": "hk", "epsilon": 0.25}
PLANE = {"kind": "uniform", "dimensions": 2}


def make_waypoint_network(seed):
    """Return a random moving network, which is often disconnected at any one time."""
    rng = np.random.default_rng(seed)
    count, speed = int(rng.integers(8, 60)), 10 ** rng.uniform(-2.5, -0.5)
    mobility = {"kind": "random_waypoint", "speed": [speed, 3 * speed], "pause_s": float(rng.choice([0, 5]))}
    return {"kind": "geometric", "sensors": count, "radius": rng.uniform(0.9, 2) / count**0.5, "mobility": mobility}


@pytest.mark.parametrize("seed", range(5))
def test_average_and_hk_are_exact_under_random_waypoint_and_loss(seed):
    sections = {"radio": LOSSY, "seed": seed, "data": PLANE}
    average, hk = (run_quietly(make_waypoint_network(seed), protocol, **sections) for protocol in ("average", HK))
    assert abs(get_outputs(average) - get_inputs(average).mean(axis=0)).max() < 1e-12
    assert np.array_equal(compute_co_membership(hk.sensors["cluster"]), compute_dense_partition(get_inputs(hk), 0.25))
    assert average.summary["converged"]
    assert hk.summary["converged"]
    assert {"roster", "timeout"} <= set(hk.summary["assumptions"])


@pytest.mark.parametrize("mac", ["tdma", "csma"])
def test_maximum_size_and_kmeans_are_exact_on_a_moving_network(mac):
    network, sections = make_waypoint_network(11), {"radio": {"mac": mac}, "data": PLANE}
    maximum = run_quietly(network, "maximum", **sections)
    assert (get_outputs(maximum) == get_inputs(maximum).max(axis=0)).all()
    assert (get_outputs(run_quietly(network, "size", **sections)) == network["sensors"]).all()
    gossiped, centralized = (
        run_quietly(network, {"kind": "kmeans", "clusters": 3, **keys}, **sections)
        for keys in ({}, {"method": "centralized"})
    )
    assert np.array_equal(get_outputs(gossiped), get_outputs(centralized))


def test_a_carrier_joins_two_groups_that_never_meet(tmp_path):
    (trace := tmp_path / "carrier.movements").write_text("0 0 0\n0 100 0\n0 0 0 100 100 0 200 0 0\n")
    network = {"kind": "geometric", "radius": 5, "mobility": {"kind": "trace", "path": str(trace)}}
    result = run_quietly(network, "average", [1, 2, 9], radio=LOSSY)
    assert get_outputs(result).ravel().tolist() == [4, 4, 4]
    assert result.summary["time_s"] > 195


outages = st.builds(
    lambda sensor, start, length, unit: (
        {"sensor": sensor, "at_round": start, "recover_round": start + length}
        if unit == "round"
        else {"sensor": sensor, "at_s": start / 20, "recover_s": start / 20 + length**2 / 20}
    ),
    st.integers(0, 5),
    st.integers(0, 30),
    st.integers(1, 60),
    st.sampled_from(["round", "s"]),
)


@settings(max_examples=25)
@given(st.lists(outages, min_size=1, max_size=4), st.sampled_from([0, 0.3]))
def test_every_sensor_has_the_mean_of_all_after_any_restarts(failures, loss):
    result = run_quietly({"kind": "line", "sensors": 6}, "average", failures=failures, radio={"loss": loss})
    assert abs(get_outputs(result) - get_inputs(result).mean()).max() < 1e-12
    assert result.summary["converged"]


@pytest.mark.parametrize("at_round", [2, 4, 9, 20])
def test_hk_agrees_after_an_early_and_a_late_failure(at_round):
    failures = [{"sensor": 0, "at_round": 0}, {"sensor": 7, "at_round": at_round}]
    result = run_quietly({"kind": "grid", "rows": 5, "columns": 5}, HK, failures=failures, radio=LOSSY, data=PLANE)
    is_survivor = ~result.sensors["id"].isin([0, 7]).to_numpy()
    expected = compute_dense_partition(get_inputs(result)[1:], 0.25)[np.ix_(is_survivor[1:], is_survivor[1:])]
    assert np.array_equal(compute_co_membership(result.sensors["cluster"][is_survivor]), expected)
    assert result.summary["converged"]


def test_a_partition_is_the_stated_cause():
    result = run_quietly({"kind": "line", "sensors": 6}, HK, failures=[{"sensor": 1, "at_round": 0}])
    assert result.summary["converged"] is False
    assert "the sensors 0 were not connected to the rest, and have 1 of 5 readings" in result.summary["shortfalls"]


def test_several_blocks_of_sensors_fit_one_frame_each_round():
    network = {"kind": "grid", "rows": 10, "columns": 14}
    result = run_quietly(network, {"kind": "average", "method": "gossip"}, radio=LOSSY)
    assert abs(get_outputs(result) - get_inputs(result).mean()).max() < 1e-12
    assert result.summary["frames_sent"] == result.summary["messages_sent"]


def test_relays_forward_the_gossip(tmp_path):
    (path := tmp_path / "readings.csv").write_text("id,value\n0,1\n3,5\n")
    data = {"kind": "file", "path": str(path), "id": "id", "absent": "relay"}
    result = run_quietly({"kind": "line", "sensors": 4}, {"kind": "average", "method": "gossip"}, data=data)
    np.testing.assert_equal(get_outputs(result).ravel(), [3, np.nan, np.nan, 3])
    assert result.summary["converged"]


RESTART = [{"sensor": 1, "at_s": 0, "recover_s": 1}]


@pytest.mark.parametrize(
    ("protocol", "sections", "message"),
    [
        ({"kind": "average", "method": "consensus"}, {"failures": RESTART}, "can join only the next period"),
        ({"kind": "average", "method": "tree"}, {"failures": RESTART}, "does not work with sensors that restart"),
        ({"kind": "size", "method": "gossip"}, {"radio": {"noise": 0.1}}, "radio.noise has no bound"),
        ({"kind": "size", "period_s": 1}, {}, "needs duration_s too"),
        ({"kind": "size", "period_s": 1, "duration_s": 1e6}, {}, "the limit is 100,000"),
    ],
)
def test_unsupported_combinations_are_refused(protocol, sections, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_quietly({"kind": "ring", "sensors": 4}, protocol, **sections)
