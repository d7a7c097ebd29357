import json
import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import wsnsim
from tests.helpers import COUNTS, get_states, make_network_section, run_quietly
from wsnsim.results import files, recorder

SCENARIO = {"network": make_network_section("ring", 5), "protocol": "average", "radio": {"loss": 0.1}}


def write_run(directory, scenario=SCENARIO, **options):
    return wsnsim.run(scenario, directory, plots=False, **options)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_history_rows_are_copies(engine):
    result = run_quietly(make_network_section("line", 2), values=[[0, 0], [4, 8]], engine=engine)
    assert get_states(result).tolist() == [[[0, 0], [4, 8]], [[2, 4], [2, 4]]]


def test_sparse_recording_keeps_last_round(engine):
    result = run_quietly(make_network_section("ring", 9), consensus={"rounds": 10}, record={"every": 4}, engine=engine)
    assert list(result.rounds["round"]) == list(result.state["round"].unique()) == [0, 4, 8, 10]
    for name in [*COUNTS[1:], "time_s", "energy_j"]:
        assert result.rounds[name].iloc[-1] == result.summary[name]


@pytest.mark.parametrize("uses_exchange", [False, True])
def test_long_runs_are_decimated_uniformly(monkeypatch, uses_exchange):
    def exchange_counter(sensor):
        for step in range(1, 1002):
            yield from sensor.exchange(step)

    arguments = make_network_section("ring", 5), exchange_counter if uses_exchange else "average"
    full = run_quietly(*arguments, consensus={"rounds": 1001})
    monkeypatch.setattr(recorder, "MAX_STATE_VALUES", 100)
    monkeypatch.setattr(recorder, "MAX_ROUND_ROWS", 300)
    decimated = run_quietly(*arguments, consensus={"rounds": 1001})
    assert list(decimated.rounds["round"]) == [*range(0, 1001, 4), 1001]
    expected_rounds = [*range(0, 1001, 64), 1001]
    assert list(decimated.state["round"].unique()) == expected_rounds
    np.testing.assert_array_equal(get_states(decimated), get_states(full)[expected_rounds])


@pytest.mark.parametrize(
    "network",
    [
        make_network_section("geometric", 8, radius=0.6),
        {"kind": "edges", "edges": [["007", "7"], ["7", "NA"], ["NA", "=1+1"], ["'a", "7"]]},
        nx.grid_2d_graph(2, 3),
    ],
    ids=["geometric", "text ids", "networkx"],
)
def test_result_round_trips_and_stored_scenario_reproduces_it(tmp_path, network):
    scenario = SCENARIO | {"network": network, "protocol": {"kind": "hk", "epsilon": 0.2}}
    result = write_run(tmp_path / "a", scenario)
    loaded = wsnsim.load(tmp_path / "a")
    assert (loaded.summary, loaded.scenario) == (result.summary, result.scenario)
    for name in ("sensors", "rounds", "state", "links", "steps"):
        pd.testing.assert_frame_equal(loaded.table(name), result.table(name), check_exact=True)
    write_run(tmp_path / "b", tmp_path / "a" / "scenario.yaml")
    for name in ("summary.json", "sensors.csv", "scenario.yaml"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert '"=' not in (tmp_path / "a" / "sensors.csv").read_text()


def test_files_have_documented_columns(tmp_path):
    write_run(tmp_path)
    header = "id,x,y,input_0,output_0,alive,messages_sent,messages_received,energy_j"
    header += ",transmit_s,receive_s,listen_s,sleep_s"
    assert ",".join(pd.read_csv(tmp_path / "sensors.csv")) == header
    assert list(pd.read_parquet(tmp_path / "links.parquet")["delivery"]) == [0.9] * 10
    assert list(pd.read_parquet(tmp_path / "state.parquet")) == ["round", "id", "value_0"]
    assert json.loads((tmp_path / "summary.json").read_text())["format_version"] == 2


def test_only_identical_result_is_replaced_without_force(tmp_path):
    write_run(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    write_run(tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(wsnsim.InputError, match=r"different result.*--force"):
        write_run(tmp_path, settings={"seed": 1})
    assert read_files(tmp_path) == before
    write_run(tmp_path, settings={"seed": 1}, force=True)
    assert wsnsim.load(tmp_path).scenario["seed"] == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_edited_protocol_counts_as_different_result(tmp_path):
    scenario = SCENARIO | {"protocol": "edited"}
    wsnsim.protocol("edited")(lambda sensor: 1)
    write_run(tmp_path, scenario)
    wsnsim.protocol("edited")(lambda sensor: 2)
    with pytest.raises(wsnsim.InputError, match="different result"):
        write_run(tmp_path, scenario)


def test_force_removes_all_files_of_previous_result(tmp_path):
    wsnsim.run(SCENARIO | {"protocol": {"kind": "hk", "epsilon": 0.2}}, tmp_path)
    assert list((tmp_path / "plots").iterdir())
    write_run(tmp_path, force=True)
    assert not (tmp_path / "steps.parquet").exists()
    assert not (tmp_path / "plots").exists()


def test_unrelated_files_and_inputs_are_not_overwritten(tmp_path):
    (tmp_path / "sensors.csv").write_text("id,x,y\n1,0,0\n2,0,1\n")
    with pytest.raises(wsnsim.InputError, match=r"other files \(sensors.csv\)"):
        write_run(tmp_path)
    network = {"kind": "geometric", "positions": tmp_path / "sensors.csv", "radius": 1}
    with pytest.raises(wsnsim.InputError, match="would replace this input"):
        write_run(tmp_path, SCENARIO | {"network": network}, force=True)
    with pytest.raises(wsnsim.InputError, match="cannot write there"):
        write_run(tmp_path / "sensors.csv" / "below")


@pytest.mark.parametrize("exception", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("stage", ["writing", "moving"])
def test_write_is_atomic(tmp_path, monkeypatch, exception, stage):
    write_run(tmp_path / "old")
    before = read_files(tmp_path)
    module, name, failing_call = (files, "write_json", 1) if stage == "writing" else (os, "replace", 9)
    original, calls = getattr(module, name), []

    def fail_on_call(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise exception
        return original(*arguments)

    monkeypatch.setattr(module, name, fail_on_call)
    with pytest.raises((KeyboardInterrupt, wsnsim.RunError)):
        write_run(tmp_path / "old", settings={"seed": 1}, force=True)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", ["summary.json", "state.parquet", "sensors.csv"])
def test_damaged_file_is_named_in_error(tmp_path, name):
    write_run(tmp_path)
    (tmp_path / name).write_text("oops")
    with pytest.raises(wsnsim.InputError, match=name):
        wsnsim.load(tmp_path)


def test_source_scenario_is_not_replaced_by_resolved_form(tmp_path):
    text = "# mine\nnetwork: {kind: ring, sensors: 4}\nprotocol: average\n"
    (tmp_path / "scenario.yaml").write_text(text)
    with pytest.raises(wsnsim.InputError, match="would replace this scenario"):
        wsnsim.run(tmp_path / "scenario.yaml", tmp_path, force=True)
    assert (tmp_path / "scenario.yaml").read_text() == text
