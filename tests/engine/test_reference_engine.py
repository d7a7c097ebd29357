"""The compiled engine against `engine: events`, and the independence of random streams."""

import numpy as np
import pytest

from tests.helpers import assert_same_run, get_inputs, get_outputs, make_network_section, run_quietly

NETWORK = make_network_section("geometric", 11, radius=0.5)
RADIOS = [{}, {"loss": 0.3}, {"noise": 0.01}, {"loss": 0.3, "noise": 0.01}]


def run_on_both_engines(*arguments, **sections):
    return [run_quietly(*arguments, engine=engine, **sections) for engine in ("auto", "events")]


@pytest.mark.parametrize("radio", RADIOS, ids=str)
@pytest.mark.parametrize("dimensions", [1, 30])
@pytest.mark.parametrize("update", ["ratio", "plain"])
@pytest.mark.parametrize("protocol", ["average", "maximum"])
def test_engines_agree(protocol, update, dimensions, radio):
    consensus = {"update": update, "rounds": 40}
    data = {"dimensions": dimensions}
    assert_same_run(*run_on_both_engines(NETWORK, protocol, radio=radio, consensus=consensus, data=data))


def test_engines_record_the_same_states_for_unbounded_inputs_under_noise():
    sections = {"radio": {"noise": 0.01}, "consensus": {"update": "plain", "rounds": 4}}
    assert_same_run(*run_on_both_engines(NETWORK, values=range(11), **sections))


@pytest.mark.parametrize("radio", RADIOS, ids=str)
def test_engines_agree_on_a_mix_of_calls(radio):
    def call_each_primitive(sensor):
        inbox = yield from sensor.exchange(sensor.rng.random(sensor.id * 4))
        mean = yield from sensor.average(np.full((2, 9), sum(map(np.sum, inbox.values()))))
        payloads = yield from sensor.flood((sensor.id, sensor.rng.random(sensor.id * 3)))
        maximum = yield from sensor.maximum(sensor.id)
        return mean, sum(vector.sum() for _, vector in payloads.values()), len(payloads), maximum, sensor.now

    consensus = {"rounds": 25, "spread_rounds": 6}
    assert_same_run(*run_on_both_engines(NETWORK, call_each_primitive, radio=radio, consensus=consensus))


@pytest.mark.parametrize("schedule", ["vector", "literal"])
def test_engines_agree_on_hk(schedule):
    protocol = {"kind": "hk", "epsilon": 0.4, "steps": 2, "schedule": schedule}
    radio, consensus = {"loss": 0.2, "noise": 0.001}, {"rounds": 30, "spread_rounds": 12}
    sections = {"radio": radio, "consensus": consensus, "data": "positions"}
    assert_same_run(*run_on_both_engines(NETWORK, protocol, **sections))


def test_one_setting_never_shifts_the_random_stream_of_another():
    baseline = run_quietly(NETWORK, seed=3).sensors
    for other in (run_quietly(NETWORK, "maximum", seed=3), run_quietly(NETWORK, radio={"loss": 0.2}, seed=3)):
        assert baseline[["x", "y", "input_0"]].equals(other.sensors[["x", "y", "input_0"]])


def test_replicates_differ_and_repeat():
    def sum_replicate_inputs():
        return [get_inputs(run_quietly(NETWORK, replicate=index)).sum() for index in range(5)]

    assert len(set(sum_replicate_inputs())) == 5
    assert sum_replicate_inputs() == sum_replicate_inputs()


def test_recording_changes_no_result():
    sections = {"radio": {"loss": 0.3, "noise": 0.01}}
    dense, sparse = (run_quietly(NETWORK, record={"every": interval}, **sections) for interval in (1, 7))
    assert dense.summary == sparse.summary
    assert dense.sensors.equals(sparse.sensors)


def test_the_random_samples_of_a_link_depend_only_on_its_ids():
    def record_receptions(sensor):
        received = []
        for _ in range(50):
            received.append((yield from sensor.exchange(0.0)).get("m", np.nan))
        return received

    radio = {"loss": 0.5, "noise": 1}
    pair = run_quietly({"kind": "edges", "edges": [["m", "z"]]}, record_receptions, radio=radio)
    larger = run_quietly(
        {"kind": "edges", "edges": [["m", "z"], ["a", "z"], ["a", "b"]]}, record_receptions, radio=radio
    )
    np.testing.assert_array_equal(get_outputs(pair)[-1], get_outputs(larger)[-1])
    assert 10 < np.isnan(get_outputs(pair)[-1]).sum() < 40
