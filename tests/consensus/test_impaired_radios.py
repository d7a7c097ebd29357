"""Consensus under noise, on uneven and one-way links, and with failures and relays."""

import re
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsnsim
from tests.consensus.helpers import add_reverse_links, run_on_links, run_on_network
from tests.helpers import (
    assert_same_run,
    compute_co_membership,
    compute_dense_partition,
    get_inputs,
    get_outputs,
    get_shared_path,
    make_network_section,
    run_quietly,
)
from wsnsim.data.values import Values
from wsnsim.network.graph import LinkQuality, Network

GEOMETRIC = make_network_section("geometric", 40, radius=0.45)


def compute_max_error(result):
    return abs(get_outputs(result) - get_inputs(result).mean(axis=0)).max()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e6, 0), (0.01, 300)])
def test_noise_and_loss_leave_little_error_in_any_unit(seed, unit, offset):
    result = run_quietly(
        GEOMETRIC,
        data={"low": offset, "high": offset + unit},
        radio={"noise": 0.01 * unit, "loss": 0.3},
        consensus={"rounds": 1000},
        seed=seed,
    )
    assert compute_max_error(result) < 3e-4 * unit
    assert result.summary["converged"]


@pytest.mark.parametrize("burst", [2, 10, 40])
@pytest.mark.parametrize(
    "network", [GEOMETRIC, make_network_section("line", 12), make_network_section("complete", 5)], ids=str
)
def test_planned_rounds_cover_loss_bursts(network, burst):
    radio = {"loss": 0.3, "burst": burst}
    assert compute_max_error(run_quietly(network, radio=radio)) < 1e-9
    assert run_quietly(network, "maximum", radio=radio).summary["metrics"]["error"] == 0


@settings(max_examples=40)
@given(st.integers(2, 30), st.floats(0, 0.3), st.sampled_from([0.02, 0.3, 1]), st.integers(0, 999))
def test_the_average_is_exact_on_any_strongly_connected_network(sensor_count, density, min_delivery, seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(sensor_count, density, seed, directed=True)
    nx.add_cycle(graph, rng.permutation(sensor_count).tolist())
    source, target = np.array(graph.edges).T
    delivery = min_delivery ** rng.random(len(source))
    network = Network.from_links(np.arange(sensor_count), source, target, None, LinkQuality(delivery))
    result = run_on_network(network, seed=seed)
    assert compute_max_error(result) <= 1e-9 * np.ptp(get_inputs(result))
    assert result.summary["converged"]


def test_directed_chain_with_a_tiny_stationary_mass_needs_balanced_weights():
    links = {(index, index + 1): 1 for index in range(59)} | {(index, 0): 1 for index in range(1, 60)}
    assert compute_max_error(run_on_links(links)) < 1e-9
    assert not run_on_links(links, consensus={"weights": "out_degree"}).summary["converged"]


def test_a_large_one_way_network():
    rng = np.random.default_rng(0)
    links = {(index, (index + hop) % 450): rng.random() for index in range(450) for hop in (1, 7, 31, 440)}
    assert compute_max_error(run_on_links(links)) < 1e-9


def test_weak_links_get_no_weight_unless_they_are_needed():
    ring = {(index, (index + hop) % 8): 0.9 for index in range(8) for hop in (1, 7)}
    strong, with_weak = run_on_links(ring), run_on_links(ring | {(0, 4): 0.001, (4, 0): 0.001})
    assert strong.summary["rounds"] == with_weak.summary["rounds"]
    assert compute_max_error(run_on_links(ring | {(8, 0): 0.01, (0, 8): 0.05})) < 1e-9


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k7/grenoble.k7.gz", {}),
        ("k7/grenoble.k7.gz", {"replay": True}),
        ("intel/connectivity.txt", {"disconnected": "largest"}),
    ],
)
def test_hk_over_measured_links(name, options):
    network = {"kind": "measured", "path": get_shared_path(f"data/{name}"), **options}
    result = run_quietly(network, {"kind": "hk", "epsilon": 0.15}, data={"dimensions": 2})
    assert (compute_co_membership(result.sensors["cluster"]) == compute_dense_partition(get_inputs(result), 0.15)).all()
    assert result.summary["converged"]


def run_with_weak_leaf(clique_size, **sections):
    """Return the result on a clique of `clique_size` and a leaf, whose link from sensor 0 has an SNR of -3 dB."""
    gains = dict.fromkeys(nx.complete_graph(clique_size).to_directed().edges, -60)
    gains |= {(0, clique_size): -110, (clique_size, 0): -60}
    return run_on_links(gains, quantity="gain_db", radio={"noise_floor_dbm": -107}, **sections)


def draw_failures(seed, sensor_count, first_round, end_round):
    rng = np.random.default_rng(seed)
    sensors = rng.choice(sensor_count, sensor_count // 10, replace=False).tolist()
    return [{"sensor": sensor, "at_round": int(rng.integers(first_round, end_round))} for sensor in sensors]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("stop", ["planned", "distributed"])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.4}, {"loss": 0.3, "burst": 10}], ids=str)
def test_survivors_agree_within_the_inputs_range(radio, stop, seed):
    failures = draw_failures(seed, 50, 1, 40)
    network = make_network_section("geometric", 50, radius=0.33)
    result = run_quietly(network, radio=radio, failures=failures, consensus={"stop": stop}, seed=seed)
    alive, inputs = result.sensors["alive"].to_numpy(), get_inputs(result)
    outputs = get_outputs(result)[alive]
    assert sorted(result.summary["died"]) == sorted(failure["sensor"] for failure in failures)
    assert np.isnan(get_outputs(result)[~alive]).all()
    assert np.ptp(outputs) <= 1e-9 * np.ptp(inputs)
    assert abs(outputs - inputs.mean()).max() == pytest.approx(result.summary["metrics"]["shift"])
    assert result.summary["metrics"]["shift"] < 0.1
    assert result.summary["converged"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("end_round", [2, 40])
@pytest.mark.parametrize("radio", [{"mac": "csma"}, {"path_loss": {"shadowing_db": 8}}], ids=str)
def test_survivors_agree_on_uneven_links(radio, end_round, seed):
    failures = draw_failures(seed, 30, 1, end_round)
    result = run_quietly(make_network_section("geometric", 30, radius=0.42), radio=radio, failures=failures, seed=seed)
    assert np.ptp(get_outputs(result)[result.sensors["alive"]]) <= 2e-9 * np.ptp(get_inputs(result))
    assert result.summary["converged"]


@pytest.mark.parametrize("stop", ["planned", "distributed"])
@pytest.mark.parametrize("at_round", [1, 5])
def test_weak_link_replaces_a_failed_sensor(stop, at_round):
    links = add_reverse_links({(index, index + 1): 0.9 for index in range(4)} | {(1, 3): 0.08})
    sections = {"failures": [{"sensor": 2, "at_round": at_round}]}
    sections["consensus"] = {"stop": stop, "tolerance": 1e-4}
    results = [run_on_links(links, engine=engine, **sections) for engine in ("auto", "events")]
    assert_same_run(*results)
    assert np.ptp(get_outputs(results[0])[[0, 1, 3, 4]]) < 2e-4
    assert results[0].summary["converged"]


@pytest.mark.parametrize("stop", ["planned", "distributed"])
@pytest.mark.parametrize("second_failure_round", range(500, 6000, 750))
def test_survivors_agree_after_a_long_failure_timeout(stop, second_failure_round):
    # The weak link to sensor 6 makes the failure timeout far longer than the other sensors take to lose their mass.
    failures = [{"sensor": 6, "at_round": 1}, {"sensor": 5, "at_round": second_failure_round}]
    result = run_with_weak_leaf(6, failures=failures, consensus={"stop": stop})
    assert np.ptp(get_outputs(result)[result.sensors["alive"]]) < 2e-9
    assert result.summary["converged"]


def test_failure_timeout_depends_on_the_frame_size():
    # At -3 dB a short frame has a delivery probability of about 1 %, and a full one of 1e-8.
    summary = run_with_weak_leaf(3, failures=[{"sensor": 2, "at_round": 5}]).summary
    assert summary["converged"]
    assert summary["rounds"] < 50_000


def test_a_link_too_weak_to_plan_for_is_named():
    with pytest.raises(wsnsim.InputError, match="from 2 to 1, whose delivery probability is 1e-09"):
        run_on_links({(0, 1): 1, (1, 0): 1, (1, 2): 1, (2, 1): 1e-9})


def test_failures_after_agreement_add_no_rounds():
    sections = {"network": make_network_section("complete", 30), "radio": {"loss": 0.3}}

    def count_rounds(*failure_rounds):
        failures = [{"sensor": sensor, "at_round": at_round} for sensor, at_round in enumerate(failure_rounds)]
        return run_quietly(**sections, failures=failures).summary["rounds"]

    baseline_rounds = count_rounds(2)
    assert count_rounds(2, *range(baseline_rounds - 50, 3 * baseline_rounds, 20)) < 1.1 * baseline_rounds


def test_plan_uses_the_start_of_a_trace():
    # A ring, one of whose links is down for the first hour of ten.
    source = np.arange(24) % 12
    target = (source + np.repeat([1, -1], 12)) % 12
    trace = np.ones((2, 24))
    trace[0, [0, 13]] = 0
    measured = LinkQuality([0.1, 0.9] @ trace, np.array([0, 3600, 36000.0]), trace)
    assert compute_max_error(run_on_network(Network.from_links(np.arange(12), source, target, None, measured))) < 1e-9


def test_failure_that_increases_the_diameter_adds_rounds():
    failures = [{"sensor": 0, "at_round": 2}]
    assert np.nanmax(get_outputs(result := run_quietly(make_network_section("ring", 20), failures=failures))) < 1
    assert result.summary["converged"]
    highest = run_quietly(make_network_section("ring", 20), "maximum", [0, 0, 9] + [0] * 17, failures=failures)
    assert get_outputs(highest)[1:].ravel().tolist() == [9] * 19


def test_sensors_failed_at_round_zero_are_excluded():
    result = run_quietly(
        make_network_section("complete", 4), values=[100, 1, 2, 3], failures=[{"sensor": 0, "at_round": 0}]
    )
    np.testing.assert_allclose(get_outputs(result)[1:], 2, atol=1e-8)
    assert result.summary["metrics"]["shift"] == pytest.approx(24.5)


def test_failure_that_partitions_the_network_is_reported():
    assert not run_quietly(make_network_section("line", 9), failures=[{"sensor": 4, "at_round": 3}]).summary[
        "converged"
    ]


def test_undetectable_failure_on_one_way_links_is_reported():
    links = {(index, (index + hop) % 7): 1 for index in range(7) for hop in (1, 2)}
    result = run_on_links(links, failures=[{"sensor": 3, "at_round": 5}])
    assert "cannot detect that 3 has failed" in result.summary["shortfalls"][0]


@pytest.mark.parametrize("at_round", [0, 1, 4])
def test_failure_of_all_sensors_is_reported(engine, at_round):
    failures = [{"sensor": sensor, "at_round": at_round} for sensor in range(5)]
    result = run_quietly(make_network_section("ring", 5), failures=failures, engine=engine)
    assert result.summary["shortfalls"] == ["every sensor died before it had an answer"]
    assert list(result.rounds["round"]) == list(range(max(at_round, 1)))


def call_all_primitives(sensor):
    received = yield from sensor.exchange(sensor.reading)
    mean = yield from sensor.average(np.arange(20) * sensor.reading[0] + len(received))
    readings = yield from sensor.flood(sensor.reading)
    maximum = yield from sensor.maximum(sensor.reading[0])
    for _ in range(3):
        received = yield from sensor.exchange(0.0)
    return mean[:2], len(readings), maximum, len(received)


@pytest.mark.parametrize("stop", ["planned", "distributed"])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.2, "noise": 0.001}], ids=str)
@pytest.mark.parametrize("failure_rounds", [(1, 9), (20, 21), (33, 37)])
def test_engines_agree_after_failures(failure_rounds, radio, stop):
    failures = [{"sensor": sensor, "at_round": at_round} for sensor, at_round in enumerate(failure_rounds)]
    sections = {"radio": radio, "failures": failures}
    sections["consensus"] = {"stop": stop, "tolerance": 1e-3}
    network = make_network_section("geometric", 7, radius=0.8)
    assert_same_run(
        *(run_quietly(network, call_all_primitives, engine=engine, **sections) for engine in ("auto", "events"))
    )


@pytest.fixture
def relay_readings(monkeypatch):
    """Make each sensor whose configured value is 99 a relay."""
    draw = Values.draw

    def draw_with_relays(self, network, rng):
        readings = draw(self, network, rng)
        relays = readings.values[:, 0] == 99
        values = np.where(relays[:, None], np.nan, readings.values)
        return replace(readings, values=values, relays=relays)

    monkeypatch.setattr(Values, "draw", draw_with_relays)


@pytest.mark.usefixtures("relay_readings")
@pytest.mark.parametrize("radio", [{}, {"loss": 0.3}], ids=str)
def test_relays_connect_sensors_without_changing_the_result(engine, radio):
    def run_protocol(protocol, **options):
        result = run_quietly(
            make_network_section("line", 5), protocol, [1, 99, 99, 2, 9], radio=radio, engine=engine, **options
        )
        assert result.summary["converged"]
        assert np.isnan(get_outputs(result)[1:3]).all()
        assert result.sensors["messages_sent"].all() or protocol.get("method")
        return get_outputs(result)[[0, 3, 4], 0]

    np.testing.assert_allclose(run_protocol({"kind": "average"}), 4, atol=1e-8)
    np.testing.assert_allclose(run_protocol({"kind": "average"}, consensus={"stop": "distributed"}), 4)
    assert run_protocol({"kind": "maximum"}).tolist() == [9, 9, 9]
    for method in ({}, {"method": "centralized"}):
        np.testing.assert_allclose(run_protocol({"kind": "hk", "epsilon": 2, **method}), [1.5, 1.5, 9])
    with pytest.raises(wsnsim.InputError, match="without a reading"):
        run_protocol({"kind": "average"}, consensus={"update": "plain"})


@pytest.mark.parametrize(
    "radio",
    [
        {"path_loss": {"reference_db": 113.6}},
        {"mac": "csma", "jitter_s": 0.1, "path_loss": {"reference_db": 113.6, "shadowing_db": 6}},
    ],
)
def test_low_snr_error_names_the_link_and_a_sufficient_transmit_power(radio):
    # This reference_db puts a link of length 0.25 at the noise floor, -95.5 dBm.
    network = make_network_section("geometric", 40, radius=0.25)
    with pytest.raises(wsnsim.InputError, match=r"link from \d+ to \d+.*path loss") as error_info:
        run_quietly(network, radio=radio)
    assert "jitter_s" not in str(error_info.value)
    (power,) = re.findall(r"radio\.transmit_dbm to (\d+)", str(error_info.value))
    assert run_quietly(network, radio=radio | {"transmit_dbm": int(power)}).summary["converged"]


@pytest.mark.parametrize(
    ("radio", "hint"),
    [
        ({}, r"radio\.jitter_s \(0\.1, for example\)"),
        ({"jitter_s": 0.001}, r"raise radio\.jitter_s from 0\.001"),
        ({"jitter_s": 10, "loss": 0.9999999}, "lower the loss"),
    ],
)
def test_jitter_is_suggested_only_under_contention(radio, hint):
    with pytest.raises(wsnsim.InputError, match=hint):
        run_quietly(make_network_section("star", 200), values=[[0.0] * 13] * 200, radio={"mac": "csma", **radio})


def test_chebyshev_converges_after_a_failure(engine):
    # Its momentum changes a value even without receptions.
    sections = {"consensus": {"update": "chebyshev"}, "failures": [{"sensor": 3, "at_round": 5}], "engine": engine}
    assert run_quietly(make_network_section("geometric", 12, radius=0.6), **sections).summary["converged"]
