"""`consensus.bits`: averages of fixed-point numbers."""

import math

import numpy as np
import pytest

import wsnsim
from tests.helpers import COUNTS, get_inputs, get_outputs, make_network_section, run_quietly
from wsnsim.consensus.fixed_point import build_fixed_point_rule

GEOMETRIC = make_network_section("geometric", 40, radius=0.3)
RING = make_network_section("ring", 6)
LOSSY = {"loss": 0.3}


def make_data(dimensions):
    return {"kind": "uniform", "dimensions": dimensions}


def compute_relative_error(result):
    inputs = get_inputs(result)
    return (abs(get_outputs(result) - inputs.mean(axis=0)) / np.ptp(inputs, axis=0)).max()


def test_16_bits_average_200_numbers_under_loss_in_a_third_of_the_bytes():
    short = run_quietly(GEOMETRIC, radio=LOSSY, data=make_data(200), consensus={"bits": 16})
    full = run_quietly(GEOMETRIC, radio=LOSSY, data=make_data(200), consensus={"rounds": short.summary["rounds"]})
    assert short.summary["converged"]
    assert compute_relative_error(short) < 1e-4
    assert full.summary["bytes_sent"] > 4 * short.summary["bytes_sent"]


@pytest.mark.parametrize(("bits", "payload_sizes"), [(16, [116, 88]), (13, [116, 51])])
def test_frames_are_billed_at_their_packed_size(bits, payload_sizes):
    # 100 elements and a denominator per frame: 58 + 44 numbers of 16 bits, or 71 + 31 of 13 bits.
    summary = run_quietly(RING, radio=LOSSY, data=make_data(100), consensus={"bits": bits, "rounds": 10}).summary
    assert summary["frames_sent"] == 6 * 10 * 2
    assert summary["bytes_sent"] == 6 * 10 * (sum(payload_sizes) + 2 * 17)


@pytest.mark.parametrize("bits", [8, 13, 32, 52])
def test_a_message_is_a_signed_integer_of_the_bits_and_gives_the_increase(bits):
    rule, half, rng = build_fixed_point_rule(bits), 2 ** (bits - 1), np.random.default_rng(bits)
    total = link_state = 0.0
    for increase in (rng.uniform(-0.3, 0.9, 200) * min(half, 2**40)).tolist():
        message = rule.send(increase, total)
        assert message == int(message)
        assert -half <= message < half
        received, link_state = rule.hear(0.0, 0.0, message, 1.0, 1.0, link_state)
        assert received == round(total + increase) - round(total)
        total += increase


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": LOSSY},
        {"radio": {}},
        {"radio": LOSSY, "consensus": {"bits": 16, "stop": "distributed"}},
        {"radio": LOSSY, "failures": [{"sensor": 2, "at_round": 30}]},
    ],
)
def test_the_engines_agree(sections):
    values = np.random.default_rng(0).normal([1e9, 0], [1, 1e-6], (6, 2)).tolist()
    compiled, reference = (
        run_quietly(RING, values=values, engine=engine, **{"consensus": {"bits": 16}, **sections})
        for engine in ("auto", "events")
    )
    assert compiled.summary["converged"]
    assert [compiled.summary[key] for key in COUNTS] == [reference.summary[key] for key in COUNTS]
    np.testing.assert_array_equal(get_outputs(compiled), get_outputs(reference))
    assert "failures" in sections or compute_relative_error(compiled) < 1e-4


def test_the_headroom_covers_loss_bursts():
    result = run_quietly(GEOMETRIC, radio={"loss": 0.3, "burst": 10}, data=make_data(3), consensus={"bits": 16})
    assert result.summary["converged"]
    assert compute_relative_error(result) < 1e-3


def test_a_lower_tolerance_is_reached_with_more_rounds():
    result = run_quietly(GEOMETRIC, radio=LOSSY, data=make_data(3), consensus={"bits": 16, "tolerance": 5e-6})
    assert result.summary["converged"]
    assert compute_relative_error(result) < 5e-6


def test_the_recorded_states_are_in_the_unit_of_the_inputs():
    result = run_quietly(RING, values=[[10.0 * k, -k] for k in range(6)], radio=LOSSY, consensus={"bits": 16})
    last = result.state[result.state["round"] == result.summary["rounds"]].filter(regex=r"_\d+$")
    np.testing.assert_allclose(last, get_outputs(result), rtol=1e-12)
    assert math.isclose(result.rounds["disagreement"].iloc[-1], np.ptp(get_outputs(result), axis=0).max(), rel_tol=1e-6)


def test_equal_inputs_are_exact():
    result = run_quietly(RING, values=[0.1] * 6, radio=LOSSY, consensus={"bits": 16})
    assert result.summary["converged"]
    assert (get_outputs(result) == 0.1).all()


def test_a_range_far_wider_than_the_inputs_is_reported():
    result = run_quietly(RING, values=list(range(6)), radio=LOSSY, consensus={"bits": 16, "range": [0, 1e7]})
    assert result.summary["converged"] is False
    assert "narrow consensus.range" in result.summary["shortfalls"][0]


@pytest.mark.parametrize(
    ("radio", "consensus", "message"),
    [
        ({}, {"bits": 7}, "consensus.bits"),
        ({}, {"bits": 16, "update": "plain"}, "need update: ratio"),
        ({"noise": 0.1}, {"bits": 16}, "radio.noise applies only to real numbers"),
        (LOSSY, {"bits": 8, "tolerance": 1e-6}, r"8 bits cannot reach a tolerance of 1e-06 .* use at least \d\d,"),
        ({}, {"bits": 16, "range": [0, 3]}, "sensor 4 averages 4, which a fixed-point number from 0 to 3"),
    ],
)
def test_an_impossible_combination_is_refused(radio, consensus, message):
    with pytest.raises(wsnsim.InputError, match=message):
        run_quietly(RING, values=list(range(6)), radio=radio, consensus=consensus)


def test_moving_sensors_are_refused():
    network = GEOMETRIC | {"mobility": {"kind": "random_waypoint", "speed": [0.01, 0.02]}}
    with pytest.raises(wsnsim.InputError, match=r"network\.mobility allows none"):
        run_quietly(network, consensus={"bits": 16, "rounds": 10})


def test_the_saving_includes_the_measurement_of_the_range():
    values = np.random.default_rng(0).normal(20, 2, (40, 200)).tolist()
    short = run_quietly(GEOMETRIC, values=values, radio=LOSSY, consensus={"bits": 16})
    full = run_quietly(GEOMETRIC, values=values, radio=LOSSY, consensus={"rounds": short.summary["rounds"]})
    assert short.summary["converged"]
    assert compute_relative_error(short) < 1e-4
    assert full.summary["bytes_sent"] > 3 * short.summary["bytes_sent"]
