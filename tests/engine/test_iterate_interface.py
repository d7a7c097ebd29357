"""Long states and the args of a step, the configured network size, and the hint for a plugin that is not loaded."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import assert_same_run, get_outputs, make_network_section, run_quietly
from wsnsim.jit import records
from wsnsim.scenario import bundled

NETWORK = make_network_section("ring", 5)


def add_drift(state, mixed, drift):
    state[:] = mixed + drift


def test_engines_agree_on_four_frames_and_several_groups_of_sensors():
    def drift_apart(sensor):
        state, drift = sensor.rng.normal(size=(2, 45))
        return (yield from sensor.iterate(add_drift, state, 12, (drift,)))

    network = make_network_section("geometric", 50, degree=6)
    runs = (run_quietly(network, drift_apart, radio={"loss": 0.3}, engine=engine) for engine in ("auto", "events"))
    assert_same_run(*runs, 1e-12)


def test_changed_arrays_are_found_in_every_chunk_of_ragged_records():
    rng = np.random.default_rng(0)
    matrices = [np.asfortranarray(rng.normal(size=(row % 4, 300))) for row in range(100)]
    columns = [np.arange(100), matrices, [np.array(row % 2 == 0) for row in range(100)], [np.empty(0)] * 100]
    packed = records.pack_records(columns, 100)
    assert packed.nbytes > 2 * records._CHUNK_BYTES
    for row, matrix in enumerate(matrices):
        np.testing.assert_array_equal(records.get_record_array(packed, row, 1, matrix.shape), matrix)
    records.get_record_array(packed, 99, 1, (3, 300))[2, 299] += 1
    records.get_record_array(packed, 40, 2, ())[...] = False
    assert sorted(records.find_changed_arrays(packed, columns)) == [(40, 2), (99, 1)]


def record_round(state, mixed, round_index, history):
    history[round_index - 1] += round_index


def record_two_calls(sensor):
    history = np.zeros(9)
    for round_count in (9, 3):
        yield from sensor.iterate(record_round, [0.0], round_count, (wsnsim.ROUND_INDEX, history))
    return history


@pytest.mark.parametrize("engine", ["auto", "events"])
def test_the_round_index_counts_from_one_in_each_call_and_across_batches(engine):
    failures = [{"sensor": 4, "at_round": 5}]  # It ends a batch.
    result = run_quietly(NETWORK, record_two_calls, engine=engine, failures=failures)
    assert get_outputs(result)[:4].tolist() == [[2, 4, 6, 4, 5, 6, 7, 8, 9]] * 4


def test_the_round_index_is_passed_by_all_sensors_or_none():
    def pass_different_args(sensor):
        yield from sensor.iterate(record_round, [0.0], 1, (wsnsim.ROUND_INDEX if sensor.id else 1, np.zeros(9)))

    with pytest.raises(wsnsim.RunError, match=r"sensors 0 and 1 do not both pass wsnsim.ROUND_INDEX as args\[0\]"):
        run_quietly(NETWORK, pass_different_args)


@pytest.mark.parametrize("is_read", [False, True])
def test_the_network_size_is_an_assumption_only_if_it_is_read(is_read):
    def read_size(sensor):
        yield from sensor.exchange(0.0)
        return sensor.network_size if is_read else 5

    result = run_quietly(NETWORK, read_size, failures=[{"sensor": 4, "at_round": 1}])
    assert get_outputs(result)[:4].ravel().tolist() == [5] * 4
    assert ("network_size" in result.summary["assumptions"]) == is_read


def test_an_unknown_protocol_names_its_plugin_file_without_executing_it(tmp_path):
    (tmp_path / "unloaded.py").write_text("raise SystemExit")
    (path := tmp_path / "study.yaml").write_text("network: {kind: ring, sensors: 5}\nprotocol: unloaded\n")
    with pytest.raises(wsnsim.InputError, match=r"unknown kind 'unloaded'.* --plugin \S*unloaded\.py"):
        wsnsim.run(path)


def test_a_plugin_beside_the_scenario_precedes_the_bundled_one(tmp_path):
    assert bundled.find_plugin("nids", tmp_path) == bundled.get_directory() / "algorithms" / "nids.py"
    assert bundled.find_plugin("live_error", tmp_path) is None
    (tmp_path / "nids.py").touch()
    assert bundled.find_plugin("nids", tmp_path) == tmp_path / "nids.py"
