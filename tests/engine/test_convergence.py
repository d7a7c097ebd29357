"""`converged` is true only where a check has passed, and the defaults run enough rounds to pass it."""

import math

import numpy as np
import pytest

import wsnsim
from tests.helpers import assert_same_run, get_inputs, get_outputs, get_states, make_network_section, run_quietly
from wsnsim.simulation.scenario import Scenario, load_document
from wsnsim.simulation.setup import Setup

RING = make_network_section("ring", 8)


def create_directed_ring(ids):
    edges = list(zip(ids, [*ids[1:], ids[0]], strict=True))
    return {"kind": "edges", "directed": True, "edges": edges}


def get_survivor_outputs(result):
    return get_outputs(result)[result.sensors["alive"]].astype(float)


def test_a_protocol_without_checks_is_not_evaluated():
    def count_neighbors(sensor):
        return len((yield from sensor.exchange(1.0))) if sensor.id else None

    assert run_quietly(RING, count_neighbors).summary["converged"] is None


@pytest.mark.parametrize("output", [math.nan, (1, [math.inf]), {"x": np.float32([0, -math.inf])}])
def test_a_non_finite_output_is_not_converged(output):
    def return_output(sensor):
        mean = yield from sensor.average(1.0)
        return output if sensor.id == 3 else mean

    summary = run_quietly(RING, return_output).summary
    assert summary["converged"] is False
    assert summary["shortfalls"] == ["the output is not finite at sensor 3"]


@pytest.mark.parametrize("at_round", [20, 100, 185])
def test_a_failure_does_not_hide_the_bias_of_plain_under_loss(at_round):
    sections = {"consensus": {"update": "plain"}, "failures": [{"sensor": 3, "at_round": at_round}]}
    assert run_quietly(RING, radio={"loss": 0.4}, **sections).summary["converged"] is False
    assert run_quietly(RING, **sections).summary["converged"] is True


def test_a_single_survivor_needs_the_correct_value():
    failures = [{"sensor": sensor, "at_round": 4} for sensor in (0, 1)]
    result = run_quietly(make_network_section("line", 3), values=[0, 1, 9], consensus={"rounds": 5}, failures=failures)
    assert result.summary["converged"] is False


@pytest.mark.parametrize("noise", [1e-4, 0.01, 0.1, 3])
@pytest.mark.parametrize("protocol", ["average", "maximum"])
def test_the_allowance_for_noise_is_one_percent_of_the_spread(protocol, noise):
    result = run_quietly(make_network_section("ring", 12), protocol, radio={"noise": noise})
    expected = {"average": np.mean, "maximum": np.max}[protocol](get_inputs(result))
    is_within = abs(get_outputs(result) - expected).max() <= 0.01 * np.ptp(get_inputs(result))
    assert result.summary["converged"] == is_within == (noise < 1)


def test_a_plugins_noisy_maximum_has_the_same_allowance_unless_a_tolerance_is_set():
    def find_maximum(sensor):
        return (yield from sensor.maximum(sensor.reading))

    assert run_quietly(RING, find_maximum, radio={"noise": 0.02}).summary["converged"] is False
    loose = run_quietly(RING, find_maximum, radio={"noise": 0.02}, consensus={"tolerance": 0.5})
    assert loose.summary["converged"] is True


def test_equal_inputs_are_averaged_exactly_under_noise():
    result = run_quietly(RING, values=[20.3] * 8, radio={"noise": 0.1})
    assert (get_outputs(result) == 20.3).all()
    assert result.summary["converged"]


def test_a_large_network_is_counted_under_noise():
    result = run_quietly(make_network_section("erdos_renyi", 10_000, degree=16), "size", radio={"noise": 0.01}, seed=2)
    assert (get_outputs(result) == 10_000).all()


def test_integer_maxima_are_not_estimated_as_noisy_floods():
    network = make_network_section("erdos_renyi", 45_000, degree=16)
    values = {"network": network, "radio": {"noise": 1e-6}, "protocol": "size"}
    assert Setup.from_scenario(load_document(values).validate(Scenario)).memory_bytes < 2**30


def test_drained_sensors_return_finite_outputs(engine):
    sections = {"radio": {"loss": 0.3}, "failures": [{"sensor": 2, "at_round": 1}]}
    result = run_quietly(create_directed_ring([0, 1, 2, 3]), engine=engine, **sections)
    survivors = get_survivor_outputs(result)
    assert ((survivors >= get_inputs(result).min()) & (survivors <= get_inputs(result).max())).all()
    assert "sensor 1 cannot detect that 2" in result.summary["shortfalls"][0]


def test_a_failed_sensor_relays_nothing(engine):
    def count_origins(sensor):
        return len((yield from sensor.flood(b"")))

    failures = [{"sensor": 7, "at_round": 3}]
    result = run_quietly(create_directed_ring(range(9)), count_origins, failures=failures, engine=engine)
    # Sensor 8 has its own payload, and those that 7 sent in two rounds: its own and that of 6.
    assert result.sensors["output_0"][8] == 3


def test_endless_collective_calls_end_at_max_rounds(engine):
    def average_forever(sensor):
        while True:
            yield from sensor.average(1.0)

    with pytest.raises(wsnsim.RunError, match=r"not ended in 5 collective calls.*max_rounds"):
        run_quietly(make_network_section("line", 3), average_forever, max_rounds=5, engine=engine)


@pytest.mark.parametrize(("noise", "range_"), [(0, None), (0.01, [0, 100])])
def test_the_number_format_does_not_depend_on_a_distant_input(noise, range_):
    sections = {"radio": {"noise": noise, "loss": 0.1}, "consensus": {"rounds": 3, "range": range_}}
    near, far = (run_quietly(make_network_section("line", 6), values=[1, 2, 3, 4, 5, x], **sections) for x in (6, 1e7))
    np.testing.assert_array_equal(get_states(near)[:, 0], get_states(far)[:, 0])


@pytest.mark.parametrize("stop", ["planned", "distributed"])
def test_an_unknown_range_costs_frames(stop):
    values = 1e9 + np.arange(8) / 7
    sections = {"values": values, "radio": {"loss": 0.3}, "consensus": {"stop": stop}}
    measured = run_quietly(RING, **sections)
    assert abs(get_outputs(measured) - (1e9 + 0.5)).max() <= 2 * np.spacing(1e9)
    assert_same_run(measured, run_quietly(RING, engine="events", **sections), 1e-6)
    phase = measured.summary["phases"]["range" if stop == "planned" else "stop check"]
    assert phase["bytes_sent"] == phase["rounds"] * 8 * (17 + 2 * 8)


def test_a_configured_range_costs_no_frames():
    values = 1e9 + np.arange(8) / 7
    result = run_quietly(RING, values=values, radio={"loss": 0.3}, consensus={"range": [1e9, 1e9 + 2]})
    assert list(result.summary["phases"]) == ["average"]
    assert abs(get_outputs(result) - (1e9 + 0.5)).max() <= 2 * np.spacing(1e9)
    fixed = run_quietly(RING, values=values, radio={"loss": 0.3}, consensus={"rounds": 500})
    assert "set consensus.range" in fixed.summary["shortfalls"][0]


@pytest.mark.parametrize("range_", [[1e14, 1.2e14], [-1e14, 0], [1e17, 1.1e17]])
def test_a_wide_or_wrong_range_does_not_loosen_the_check(range_):
    result = run_quietly(make_network_section("ring", 10), values=range(10), consensus={"range": range_, "rounds": 3})
    assert result.summary["converged"] is False


def test_a_noisy_maximum_may_be_that_of_a_failed_sensor():
    sections = {"radio": {"noise": 1e-4}, "failures": [{"sensor": 5, "at_round": 3}]}
    result = run_quietly(make_network_section("ring", 6), "maximum", [1, 2, 3, 4, 5, 9], **sections)
    np.testing.assert_allclose(get_survivor_outputs(result), 9, atol=0.01)
    assert result.summary["converged"]


def test_copies_follow_the_narrowest_dimension():
    values = [[index, 100 * index, 7] for index in range(6)]
    result = run_quietly(make_network_section("ring", 6), "maximum", values, radio={"noise": 0.1})
    np.testing.assert_allclose(get_outputs(result) - [5, 500, 7], 0, atol=0.05)
    assert result.summary["converged"]


@pytest.mark.parametrize(("noise", "expected"), [(1e-5, True), (0.1, False)])
def test_a_plugins_noisy_flood_is_checked(noise, expected):
    def flood_reading(sensor):
        return len((yield from sensor.flood(sensor.reading)))

    assert run_quietly(RING, flood_reading, radio={"noise": noise}).summary["converged"] is expected


def test_a_sensor_that_never_participated_does_not_widen_the_allowance():
    sections = {"radio": {"noise": 1}, "failures": [{"sensor": 5, "at_round": 0}]}
    result = run_quietly(make_network_section("ring", 6), "maximum", [0.1, 0.2, 0.3, 0.4, 0.5, 1000], **sections)
    assert result.summary["converged"] is False


def test_fixed_rounds_under_noise_still_get_a_number_format():
    values = [100, 5000, 9000, 20_000, 40_000, 60_000]
    result = run_quietly(
        make_network_section("ring", 6), values=values, radio={"noise": 0.01}, consensus={"rounds": 500}
    )
    np.testing.assert_allclose(get_outputs(result), np.mean(values), rtol=0, atol=0.002)


def test_a_correct_count_converges_under_noise_with_a_tolerance():
    result = run_quietly(make_network_section("ring", 12), "size", radio={"noise": 0.01}, consensus={"tolerance": 0.02})
    assert result.summary["converged"]


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_spends_the_rounds_that_noise_needs(seed):
    protocol = {"kind": "kmeans", "clusters": 3}
    result = run_quietly(make_network_section("ring", 12), protocol, data="blobs", radio={"noise": 0.1}, seed=seed)
    assert result.summary["converged"]


def test_the_range_measurement_records_the_inputs_in_all_its_rounds(engine):
    values = 1000 + np.arange(8.0)
    result = run_quietly(RING, values=values, radio={"loss": 0.3}, engine=engine)
    round_count = result.summary["phases"]["range"]["rounds"]
    assert (get_states(result)[: round_count + 1, :, 0] == values).all()
