"""The documented limits match the constants, and are enforced before any large allocation."""

import importlib
import re
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

import wsnsim
from tests.helpers import ROOT, make_network_section

CONSTANTS = {
    "Scenario | File size": "scenario.document.MAX_FILE_BYTES",
    "Scenario | Levels": "scenario.yaml_text.MAX_DEPTH",
    "Scenario | Values": "scenario.yaml_text.MAX_ALIASED_VALUES",
    "Table | File size": "readers.text.MAX_FILE_BYTES",
    "Table | Size of a row": "readers.tables.lines.MAX_LINE_BYTES",
    "Table | Rows": "readers.tables.table.MAX_ROWS",
    "Table | Columns": "readers.tables.table.MAX_COLUMNS",
    "Table | Cells": "readers.tables.table.MAX_CELLS",
    "Table | Lines": "readers.tables.structure.SAMPLE_ROWS",
    "Network | Sensors": "network.limits.MAX_SENSORS",
    "Network | Links": "network.limits.MAX_LINKS",
    "Network | Size of a coordinate": "network.proximity.MAX_COORDINATE",
    "Network | Size of a Cooja": "readers.text.MAX_DOCUMENT_BYTES",
    "Network | Channels": "readers.formats.k7.MAX_CHANNELS",
    "Network | Periods": "readers.formats.k7.MAX_REPLAYED_VALUES",
    "Data | Generated values": "data.source.MAX_VALUES",
    "Data | Size of a reading": "engine.collectives.operands.MAX_REAL_MAGNITUDE",
    "Data | Size of an object": "data.objects.source.MAX_FEATURE_MAGNITUDE",
    "Consensus | Rounds": "consensus.settings.MAX_ROUNDS",
    "Consensus | Sensors": "consensus.optimal.MAX_SENSORS",
    "Consensus | Links": "consensus.optimal.MAX_LINKS",
    "Consensus | Memory": "engine.collectives.flood_memory.MAX_FLOOD_BYTES",
    "Ensemble | Frames": "protocols.ensemble.MAX_FRAMES",
    "Protocol | Rounds": "engine.scheduler._MAX_EXCHANGE_ROUNDS",
    "Protocol | Sensors under": "protocols.gossip.MAX_SENSOR_COUNT",
    "Protocol | Periods": "protocols.base.MAX_PERIOD_COUNT",
    "Result | Numbers": "results.decimated_series.MAX_RECORDED_VALUES",
    "Sweep | Points": "experiments.axes.MAX_POINTS",
    "Sweep | Runs": "experiments.axes.MAX_RUNS",
}
UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30}
LARGE_GRID = make_network_section("grid", 100_000)


def test_documented_limits_equal_constants():
    from wsnsim.data.objects.blobs import ObjectBlobs

    objects = ObjectBlobs.model_json_schema()["properties"]["objects"]["maximum"]
    actual = {"Data | Generated objects": objects}
    for row, qualified_name in CONSTANTS.items():
        module, _, name = qualified_name.rpartition(".")
        actual[row] = getattr(importlib.import_module(f"wsnsim.{module}"), name)
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*) \| (\d[\d,e+]*) ?(\w*) \|$", page, re.MULTILINE)
    documented = {
        next(prefix for prefix in actual if description.startswith(prefix)): (
            float(number.replace(",", "")) * UNITS[unit]
        )
        for description, number, unit in rows
    }
    assert documented == actual


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"network": make_network_section("ring", 5_000_001)}, "at most 5,000,000"),
        ({"network": make_network_section("complete", 100_000)}, "links .* exceed the limit"),
        ({"network": make_network_section("geometric", 100_000, radius=0.5)}, "links .* exceed the limit"),
        ({"network": make_network_section("erdos_renyi", 10**6, probability=0.5)}, "links .* exceed the limit"),
        ({"network": {"kind": "grid", "rows": 10**5, "columns": 10**5}}, "sensors exceed the limit"),
        ({"data": {"dimensions": 10**9}}, "values exceed the limit"),
        ({"network": LARGE_GRID, "protocol": {"kind": "hk", "epsilon": 0.1}}, "GiB of memory"),
        ({"network": LARGE_GRID, "protocol": {"kind": "hk", "epsilon": 1, "method": "flood"}}, "GiB"),
        ({"network": make_network_section("ring", 2000), "radio": {"loss": 0.99}}, "rounds, past the limit"),
        ({"network": make_network_section("ring", 1000), "record": {"every": 1}}, "would record over"),
    ],
)
def test_limit_is_checked_before_allocation(sections, message, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=16 * 2**30))
    scenario = {"network": make_network_section("ring", 6), "protocol": "average"}
    wsnsim.run(scenario)  # So that imports are not traced.
    tracemalloc.start()
    try:
        with pytest.raises(wsnsim.InputError, match=message):
            wsnsim.run(scenario | sections)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("protocol", "noise", "max_sensors"),
    [("{kind: hk, epsilon: 1, method: flood}", 0, 29_308), ("maximum", 0.1, 18_176)],
)
def test_check_rejects_flood_over_memory_limit(cli, monkeypatch, protocol, noise, max_sensors):
    # The largest n with 5 n^2 bytes within 4 GiB, or 13 n^2 with a noisy real number.
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * 2**30))
    sections = f"protocol: {protocol}\nradio: {{noise: {noise}}}\nnetwork: {{kind: star}}"
    Path("s.yaml").write_text(sections)
    at_limit, over_limit = (
        cli("check", "s.yaml", "--set", f"network.sensors={n}") for n in (max_sensors, max_sensors + 1)
    )
    assert (at_limit.status, over_limit.status) == (0, 2)
    assert "past the limit of 4" in over_limit.err
