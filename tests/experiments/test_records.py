"""What runs and sweeps record: null `converged`, library versions, data counts and tolerances."""

import json
import shutil
import tomllib
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

import wsnsim
from tests.experiments.helpers import write_study
from tests.helpers import ROOT
from wsnsim.plots.report import contents
from wsnsim.results import files

pytestmark = pytest.mark.usefixtures("executed_jobs")
AVERAGE = {"network": {"kind": "ring", "sensors": 8}, "protocol": "average"}
FORMAT_1_SWEEP = ROOT / "tests/formats/1/sweep"
# Sensor 0 has no row, one row is truncated, and the ids 3 and 99 are outside a line of 3.
LOG = "id,level\n1,10\n1,12\n2,20\n2\n3,30\n3,32\n99,5\n"
LOG_SCENARIO = """\
network: {kind: line, sensors: 3}
data: {kind: file, path: log.csv, reduce: mean, ragged: skip, unknown: skip, absent: relay}
protocol: average
"""


@pytest.fixture
def log_scenario(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "log.yaml").write_text(LOG_SCENARIO)
    return tmp_path / "log.yaml"


@pytest.mark.parametrize("path_type", [str, Path])
def test_plugins_accepts_one_path(tmp_path, path_type):
    scenario, plugin = write_study(tmp_path)
    result = wsnsim.run(scenario, plugins=path_type(plugin))
    sweep = wsnsim.sweep(scenario, plugins=path_type(plugin), replicates=1)
    assert [result.sensors["output_mean"][0], *sweep.runs["output_mean"]] == pytest.approx([2, 2])


def test_plugins_rejects_a_function():
    with pytest.raises(wsnsim.InputError, match="plugins should be a path or a list of paths"):
        wsnsim.run(AVERAGE, plugins=print)


def test_nullable_columns_round_trip(tmp_path):
    table = pd.DataFrame({"=count": pd.array([2**62 + 1, None], "Int64"), "flag": pd.array([None, True], "boolean")})
    types = files.write_csv(table, tmp_path / "table.csv")
    pd.testing.assert_frame_equal(files.read_csv(tmp_path / "table.csv", types), table)


def test_versions_cover_every_dependency_that_affects_results():
    irrelevant_packages = {"cloudpickle", "filelock", "jinja2", "joblib", "matplotlib", "psutil", "rich"}
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {requirement.partition(">=")[0] for requirement in requirements} - irrelevant_packages - {"typer"}
    expected = {name: metadata.version(name) for name in names}
    assert expected.items() <= wsnsim.run(AVERAGE).provenance["versions"].items()


def test_versions_include_the_imports_of_a_plugin(tmp_path):
    scenario, plugin = write_study(tmp_path)
    plugin.write_text(f"import filelock\n{plugin.read_text()}")
    run_versions = wsnsim.run(scenario, plugins=plugin).provenance["versions"]
    sweep_versions = wsnsim.sweep(scenario, plugins=plugin, replicates=1).manifest["versions"]
    assert run_versions["filelock"] == sweep_versions["filelock"] == metadata.version("filelock")


def test_a_resumed_sweep_keeps_the_versions_of_each_row(cli, monkeypatch):
    installed = sklearn.__version__
    with monkeypatch.context() as patch:
        patch.setattr(sklearn, "__version__", "0.1")
        wsnsim.sweep(AVERAGE, "out", replicates=1, plots=False)
    unchanged = wsnsim.sweep(AVERAGE, "out", replicates=1, plots=False)
    assert unchanged.manifest["versions"]["scikit-learn"] == "0.1"
    with pytest.warns(wsnsim.MixedVersionsWarning, match="scikit-learn"):
        wsnsim.sweep(AVERAGE, "out", replicates=2, plots=False)
    sweep = wsnsim.load("out")
    assert [sweep.get_versions(row)["scikit-learn"] for row in (0, 1)] == ["0.1", installed]
    assert sweep.manifest["versions"]["scikit-learn"] == f"0.1, {installed}"
    assert "scikit-learn (from 0.1 to" in cli("run", "out", "--row", 0, "--no-plots").err


def test_a_format_1_sweep_is_rerun_and_its_tables_are_kept(tmp_path, executed_jobs):
    directory = shutil.copytree(FORMAT_1_SWEEP, tmp_path / "sweep")
    old = wsnsim.load(directory)
    scenario = json.loads(old.settings[0])
    new = wsnsim.sweep(scenario, directory, vary=old.vary, replicates=3, plots=False)
    assert len(executed_jobs) == len(new.runs) == 6
    assert new.manifest["format_version"] == 2
    np.testing.assert_allclose(new.runs["output_0"], 2)
    pd.testing.assert_frame_equal(wsnsim.load(directory / "earlier/1").runs, old.runs)


def test_compare_accepts_a_format_1_sweep():
    table = wsnsim.compare(FORMAT_1_SWEEP, figures=["error", "rounds"])
    assert table["significant"].tolist() == [False, True]
    assert table["tolerance"][0] == 1e-9


@pytest.mark.parametrize("spread", [1e-6, 1e12])
def test_compare_marks_only_differences_above_the_tolerance(cli, spread):
    data = {"kind": "values", "values": np.linspace(0, spread, 8).tolist()}
    scenario = AVERAGE | {"data": data, "consensus": {"update": "plain", "tolerance": 1e-6}}
    # Metropolis weights on a ring of 8 contract the error by 0.805 a round: 2e-10 after 100.
    vary = {"consensus.rounds": [100, 120, 5]}
    with pytest.warns(wsnsim.NotConvergedWarning):
        wsnsim.sweep(scenario, "out", vary=vary, replicates=2, plots=False)
    table = wsnsim.compare("out", figures=["error", "rounds"])
    assert table["high"][0] < 0
    assert table["tolerance"][0] == pytest.approx(1e-6 * spread)
    assert table["significant"].tolist() == [False, True, True, True]
    lines = cli("compare", "out", "--figure", "error").out.splitlines()
    assert ["*" in line for line in lines[2:4]] == [False, True]


def test_a_run_reports_its_data_counts(cli, log_scenario):
    output = cli("run", log_scenario, "--no-plots", "--out", "out").out
    assert "rows skipped: 4, sensors without a reading: 1" in output
    summary = wsnsim.load("out").summary
    assert (summary["rows_skipped"], summary["sensors_without_reading"]) == (4, 1)


def test_rows_of_sensors_outside_the_largest_component_count_as_skipped(log_scenario):
    (log_scenario.parent / "edges.txt").write_text("1 2\n2 0\n3 99\n")
    path = log_scenario.parent / "edges.txt"
    network = {"kind": "edges", "path": path, "disconnected": "largest"}
    assert wsnsim.run(log_scenario, settings={"network": network}).summary["rows_skipped"] == 4


def test_a_data_mismatch_warns_before_the_first_run(log_scenario, executed_jobs):
    expected = r"rows_skipped is 4 \(at network.sensors=3\), 2 \(at network.sensors=4\)\."
    with warnings.catch_warnings(action="error", category=wsnsim.DataMismatchWarning):
        with pytest.raises(wsnsim.DataMismatchWarning, match=expected):
            wsnsim.sweep(log_scenario, vary={"network.sensors": [3, 4]})
        assert not executed_jobs
        assert not wsnsim.sweep(log_scenario, vary={"radio.loss": [0, 0.1]}).confounders


def test_the_commands_report_a_data_mismatch(cli, log_scenario):
    log_scenario.write_text(LOG_SCENARIO + "sweep: {vary: {network.sensors: [3, 5]}}")
    expected = "sensors_without_reading is 1 (at network.sensors=3), 2 (at network.sensors=5)"
    assert expected in cli("check", log_scenario).out
    assert expected in cli("sweep", log_scenario, "--out", "out", "--no-plots").err
    assert "do not use the same data" in cli("compare", "out").err
    counts = pd.read_csv("out/runs.csv")[["rows_skipped", "sensors_without_reading"]]
    assert counts.to_numpy().tolist() == [[4, 1], [2, 2]]


def test_an_unevaluated_run_is_not_unconverged(cli):
    Path("plugin.py").write_text(
        "import wsnsim\n@wsnsim.protocol('unchecked')\ndef unchecked(sensor):\n"
        "    yield from sensor.exchange(1.0)\n    return 1.0\n"
    )
    Path("s.yaml").write_text("network: {kind: line, sensors: 2}\nprotocol: unchecked\n")
    options = "s.yaml", "--plugin", "plugin.py", "--no-plots"
    outcome = cli("run", *options)
    assert (outcome.status, "warning" in outcome.err) == (0, False)
    assert "convergence not evaluated" in outcome.out
    with warnings.catch_warnings(action="error", category=wsnsim.NotConvergedWarning):
        assert wsnsim.run("s.yaml").summary["converged"] is None
    for _ in range(2):  # The second call reads the rows from the journal.
        outcome = cli("sweep", *options, "--vary", "protocol=unchecked,average", "--out", "out")
        assert "0 not converged, 1 with convergence not evaluated" in outcome.out
        assert (outcome.status, "warning" in outcome.err) == (0, False)
    assert wsnsim.load("out").runs["converged"].tolist() == [pd.NA, True]
    assert not wsnsim.compare("out")["unconverged"].any()
    report = contents.describe_sweep(wsnsim.load("out"))
    assert report.subtitle.endswith("1 with convergence not evaluated")
    assert (report.warnings, report.detail_tables[0].rows) == ([], [])
    assert contents.describe_run(wsnsim.load("results/s")).subtitle.endswith("convergence not evaluated")


@pytest.mark.parametrize(("exponent", "expected"), [(1, 11), (30, 1e30), (400, np.nan)])
def test_the_mean_of_an_integer_output_skips_sensors_without_one(tmp_path, exponent, expected):
    (plugin := tmp_path / "plugin.py").write_text(
        "import wsnsim\n@wsnsim.protocol('integers')\ndef integers(sensor):\n"
        f"    return None if sensor.id == 1 else 10**{exponent} + sensor.id\n"
    )
    scenario = {"network": {"kind": "line", "sensors": 3}, "protocol": "integers"}
    runs = wsnsim.sweep(scenario, plugins=plugin, replicates=1).runs
    np.testing.assert_allclose(runs["output_0"], expected)
