"""Axes, pairing, tables, output directories and comparisons. Jobs run in the test process."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import wsnsim
from tests.experiments.helpers import write_study
from tests.helpers import ROOT, make_network_section
from wsnsim.experiments import axes
from wsnsim.experiments.grid import Grid, add_axis
from wsnsim.results.output_directory import OutputDirectory
from wsnsim.results.statistics import compute_interval
from wsnsim.scenario import Document

pytestmark = pytest.mark.usefixtures("executed_jobs")
BASE_SCENARIO = {"network": make_network_section("geometric", 12, radius=0.5), "protocol": {"kind": "average"}}
SCENARIO_YAML = "network: {kind: geometric, sensors: 12, radius: 0.5}\nprotocol: {kind: average}\n"
LOSS_AXIS = {"radio.loss": [0, 0.2]}


@pytest.fixture
def run_sweep_command(cli):
    Path("s.yaml").write_text(SCENARIO_YAML)
    return lambda *options, file="s.yaml": cli("sweep", file, "--out", "o", "--no-plots", *options)


def make_grid(*options, base=BASE_SCENARIO):
    document = Document(base)
    for option in options:
        document = add_axis(document, *axes.parse_vary_option(option), f"--vary {option}")
    return Grid(document)


def get_sections(grid, name):
    return [json.loads(point.scenario_json)[name] for point in grid.points]


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("radio.loss=0,0.1, 0.2", [0, 0.1, 0.2]),
        ("radio.loss=[0, 0.5]", [0, 0.5]),
        ("radio.loss=0:0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("radio.loss=0.3:0:0.15", [0.3, 0.15, 0]),
        ("seed=1:3", [1, 2, 3]),
        ("radio.noise={start: 0, stop: 1, count: 3}", [0, 0.5, 1]),
        ("consensus.tolerance=1e-9:1e-3:log4", [1e-9, 1e-7, 1e-5, 1e-3]),
        ("network.sensors=10:1000:log5", [10, 32, 100, 316, 1000]),
        ("network.radius=1:2:log3", [1, 1.41421356237, 2]),
    ],
)
def test_lists_and_ranges(option, values):
    assert list(make_grid(option).values.values()) == [values]


@given(st.integers(0, 500), st.integers(1, 99), st.integers(1, 40))
def test_a_range_includes_both_endpoints_without_rounding_error(start, step, steps):
    axis = axes.Range(start=start / 100, stop=(start + step * steps) / 100, step=step / 100)
    assert axis.list_values() == [(start + step * index) / 100 for index in range(steps + 1)]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{vary: {radio.loss: []}}", "s.yaml:3: sweep.vary.radio.loss: has no values"),
        ("{vary: {radio.loss: [0, 0.1, 0.10]}}", "has the value 0.1 twice"),
        ("{vary: {radio.loss: [0, 1.5]}}", "s.yaml:3: radio.loss: should be at most"),
        ("{vary: {radio.los: [0, 0.1]}}", "did you mean 'loss'"),
        ("{vary: {radio: {loss: [0, 0.1]}}}", "should be a dotted key"),
        ("{vary: {radio.loss: '0:0.1:0.5'}}", "a range is START:STOP:STEP"),
        ("{vary: {radio.loss: {start: 0, stop: 1, count: 3, log: true}}}", "above 0"),
        ("{vary: {replicate: [0, 1]}}", "set replicates"),
        ("{replicate: 3}", "did you mean 'replicates'"),
        ("{vary: {seed: '1:1e12'}}", "limit of 100,000"),
        ("{vary: {seed: '1:9999'}, replicates: 999}", "1,000,000 runs"),
        ("{vary: {network.kind: [ring, star], network.radius: [1, 2]}}", "radius: unknown key"),
        ("{vary: {network: [{kind: edges, edges: [[0, 1], [2, 3]]}]}}", "2 components"),
    ],
)
def test_an_invalid_sweep_is_rejected_before_any_run(cli, run_sweep_command, executed_jobs, section, message):
    Path("s.yaml").write_text(f"{SCENARIO_YAML}sweep: {section}")
    for outcome in (run_sweep_command(), cli("check", "s.yaml")):
        assert outcome.status == 2
        assert message in outcome.err
    assert not executed_jobs
    assert not Path("o").exists()


@pytest.mark.parametrize("options", [(), ("--vary", "seed=0,1")])
@pytest.mark.parametrize("section", ["{replicate: 3}", "{vary: {seed: [0], radio.noise: []}}", "3"])
def test_sweep_errors_are_listed_with_other_errors_in_line_order(run_sweep_command, section, options):
    Path("s.yaml").write_text(f"engine: fast\n{SCENARIO_YAML}sweep: {section}\nrecord: {{evry: 2}}")
    assert [line.split(":")[2] for line in run_sweep_command(*options).err.splitlines()] == ["1", "4", "5"]


def test_keys_varied_by_an_invalid_sweep_are_not_reported_as_missing(run_sweep_command):
    text = "network: {kind: geometric, sensors: 12}\nprotocol: average\n"
    Path("s.yaml").write_text(text + "sweep: {vary: {network.radius: [1, 1]}}")
    (line,) = run_sweep_command().err.splitlines()
    assert "has the value 1 twice" in line


def test_check_names_the_point_that_exceeds_the_round_limit(cli):
    text = "network: {kind: ring, sensors: 2000}\nprotocol: average\nconsensus: {}\n"
    Path("s.yaml").write_text(text + "sweep: {vary: {radio.loss: [0, 0.99]}}")
    stderr = cli("check", "s.yaml").err
    assert stderr.startswith("error: s.yaml:3: consensus: ")
    assert stderr.endswith("(at radio.loss=0.99)\n")


def test_a_kind_specific_key_is_dropped_for_other_kinds():
    networks = get_sections(make_grid("network.kind=ring,star,complete,geometric"), "network")
    assert [section.get("radius") for section in networks] == [None, None, None, 0.5]
    assert [section["sensors"] for section in networks] == [12] * 4
    assert len(make_grid("network.kind=ring,star").points) == 2


@pytest.mark.parametrize("network", [make_network_section("ring", 9, radios=1), {"sensors": 9, "radios": 1}])
def test_a_key_unknown_to_every_kind_is_rejected(network):
    with pytest.raises(wsnsim.InputError, match="radios: unknown key"):
        make_grid("network.kind=ring,star", base=BASE_SCENARIO | {"network": network})


def test_equivalent_points_run_once(executed_jobs):
    vary = {"network.kind": ["ring", "geometric"], "network.radius": [0.5, 0.7]}
    runs = wsnsim.sweep(BASE_SCENARIO, vary=vary).runs
    assert len(executed_jobs) == 3
    assert runs["links"][0] == runs["links"][1] == 24 < runs["links"][2] < runs["links"][3]


def test_overrides_and_varied_keys_apply_inside_varied_sections(run_sweep_command):
    sections_option = "network={kind: ring, sensors: 5},{kind: star, sensors: 5}"
    assert run_sweep_command("--vary", sections_option, "--set", "network.sensors=7").status == 0
    sweep = wsnsim.load("o")
    assert sweep.runs["links"].tolist() == [14, 12]
    assert sweep.labels("network") == ["ring", "star"]
    assert [
        section["sensors"] for section in get_sections(make_grid("network.sensors=3,4", sections_option), "network")
    ] == [3, 3, 4, 4]


def test_set_overrides_a_key_that_the_file_varies(run_sweep_command):
    Path("s.yaml").write_text(SCENARIO_YAML + "sweep: {vary: {radio.loss: [0, 0.1], seed: [1, 2]}}")
    run_sweep_command("--set", "radio.loss=0.3")
    sweep = wsnsim.load("o")
    assert (sweep.vary, sweep.scenario(1)["radio"]["loss"]) == ({"seed": [1, 2]}, 0.3)


def test_varied_paths_are_relative_to_their_origin(run_sweep_command):
    write_study("study")
    Path("readings.csv").write_text("id,level\n0,0\n1,8\n")
    Path("study/s.yaml").write_text(
        "network: {kind: line, sensors: 2}\ndata: {kind: file}\nprotocol: average\n"
        "sweep: {vary: {data.path: [readings.csv]}}"
    )
    for options, mean in (([], 2), (["--vary", "data.path=readings.csv"], 4)):
        run_sweep_command(*options, file="study/s.yaml")
        assert wsnsim.load("o").runs["output_0"][0] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("parameter", "settings_text"),
    [
        ("Path", ", file: n.txt"),
        ("Path = None", ", file: n.txt"),
        ("Path = Path('n.txt')", ""),
        ("list[Path]", ", file: [n.txt]"),
    ],
)
def test_a_plugin_path_parameter_is_an_input_file_relative_to_the_scenario(
    cli, run_sweep_command, parameter, settings_text
):
    scenario, plugin = write_study("study")
    scenario.write_text(f"network: {{kind: line, sensors: 2}}\nprotocol: {{kind: reads{settings_text}}}")
    plugin.write_text(
        "from pathlib import Path\nimport wsnsim\n@wsnsim.protocol('reads')\n"
        f"def reads(sensor, file: {parameter}):\n"
        f"    return float(file{'[0]' * ('list' in parameter)}.read_text())\n"
    )
    stderr = cli("check", scenario, "--plugin", plugin).err
    assert re.search(r"s.yaml:2: protocol.file\S*: there is no", stderr)
    for number in (3, 4):
        Path("study/n.txt").write_text(str(number))
        run_sweep_command("--plugin", plugin, "--replicates", 1, file=scenario)
        assert wsnsim.load("o").runs["output_0"][0] == number


def test_replicates_are_distinct_deterministic_and_paired():
    runs = wsnsim.sweep(BASE_SCENARIO, vary=LOSS_AXIS, replicates=5).runs
    assert runs.equals(wsnsim.sweep(BASE_SCENARIO, vary=LOSS_AXIS, replicates=5).runs)
    links, means = (runs[name].to_numpy().reshape(2, 5) for name in ("links", "output_0"))
    assert len(set(means[0].round(6))) == 5
    assert len(set(links[0])) > 1
    assert (links[0] == links[1]).all()
    np.testing.assert_allclose(means[0], means[1], atol=1e-8)


def test_points_have_t_intervals_and_count_unconverged_runs():
    with pytest.warns(wsnsim.NotConvergedWarning, match="4 of 8"):
        sweep = wsnsim.sweep(BASE_SCENARIO, vary={"consensus.rounds": [2, 2000]}, replicates=4)
    assert sweep.points[["runs", "failed", "unconverged"]].values.tolist() == [[4, 0, 4], [4, 0, 0]]
    errors = sweep.runs["error"][:4]
    expected = stats.t.interval(0.95, 3, errors.mean(), stats.sem(errors))
    np.testing.assert_allclose(sweep.points.loc[0, ["error_low", "error_high"]], expected)


@given(st.lists(st.integers(-999, 999), min_size=2, unique=True), st.sampled_from([1e-200, 1, 1e200]))
def test_intervals_ignore_nan_at_any_scale(values, scale):
    interval = compute_interval(np.array([[np.nan, *values]]) * scale)
    expected = stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))
    np.testing.assert_allclose(np.r_[interval.low, interval.high] / scale, expected, atol=1e-8)
    assert interval.n == len(values)


def test_one_value_has_no_interval_and_equal_values_no_width():
    interval = compute_interval(np.array([[0.1, np.nan, np.nan], [0.1] * 3, [np.nan] * 3]))
    np.testing.assert_array_equal(interval.mean, [0.1, 0.1, np.nan])
    np.testing.assert_array_equal(interval.high, [np.nan, 0.1, np.nan])


def test_failed_runs_are_rows_and_are_retried(run_sweep_command, executed_jobs):
    file, plugin = write_study("study")
    options = "--plugin", plugin, "--vary", "protocol.behavior=raise,=1+1", "--vary", "seed=0,1"
    outcome = run_sweep_command(*options, file=file)
    assert outcome.status == 1
    assert "2 of 4 runs failed" in outcome.err
    sweep = wsnsim.load("o")
    assert sweep.runs["status"].tolist() == ["failed", "failed", "finished", "finished"]
    assert sweep.runs["message"][:2].str.contains("behavior is raise").all()
    assert sweep.points["failed"].tolist() == [1, 1, 0, 0]
    assert sweep.runs["protocol.behavior"][3] == "=1+1"
    assert pd.read_csv("o/runs.csv")["protocol.behavior"][3] == "'=1+1"
    assert run_sweep_command(*options, file=file).status == 1
    assert len(executed_jobs) == 6


def test_a_disconnected_random_network_fails_only_its_run():
    with pytest.warns(wsnsim.FailedRunsWarning, match="1 of 2 .* components"):
        sweep = wsnsim.sweep(BASE_SCENARIO, vary={"network.radius": [0.01, 0.5]})
    assert sweep.runs["status"].tolist() == ["failed", "finished"]


def test_the_printed_command_reruns_a_row_with_full_recording(cli, run_sweep_command):
    outcome = run_sweep_command("--vary", "network.kind=ring,star", "--set", "radio.loss=0.2", "--replicates", 2)
    command = shlex.split(outcome.out.splitlines()[-1])
    assert cli(*command[1:-1], 3, "--no-plots").status == 0
    row, rerun = wsnsim.load("o").runs.iloc[3], wsnsim.load("results/s-row-3")
    assert row["error"] == rerun.summary["metrics"]["error"]
    assert row["frames_lost"] == rerun.summary["frames_lost"]
    assert len(rerun.rounds) == row["rounds"] + 1
    assert "rows are 0 to 3" in cli(*command[1:-1], 4).err


def test_run_and_check_accept_a_file_with_a_sweep(cli):
    Path("s.yaml").write_text(SCENARIO_YAML + "sweep: {vary: {radio.loss: [0.1, 0.2]}, replicates: 3}")
    assert "2 points x 3 replicates = 6 runs" in cli("check", "s.yaml").out
    assert "without the sweep section" in cli("run", "s.yaml", "--no-plots").err
    assert wsnsim.load("results/s").summary["frames_lost"] == 0
    assert cli("sweep", "s.yaml", "--no-plots").status == 0


@pytest.mark.parametrize("file", sorted(ROOT.glob("scenarios/sweep-*.yaml")), ids=lambda p: p.stem)
def test_the_bundled_sweeps_are_valid(cli, file):
    assert " replicate" in cli("check", file).out


def test_a_sweep_round_trips_through_its_directory(tmp_path):
    vary = {
        "network": [make_network_section("ring", 5), make_network_section("star", 4)],
        "radio.loss": np.linspace(0, 0.2, 2),
    }
    sweep = wsnsim.sweep(BASE_SCENARIO, tmp_path, vary=vary, replicates=2, plots=False)
    loaded = wsnsim.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.runs, sweep.runs, check_exact=True)
    pd.testing.assert_frame_equal(loaded.points, sweep.points, check_exact=True)
    assert (loaded.manifest, loaded.settings) == (sweep.manifest, sweep.settings)
    (tmp_path / "sweep.json").write_text('{"format_version": 99}')
    with pytest.raises(wsnsim.InputError, match="later format"):
        wsnsim.load(tmp_path)


def test_only_missing_or_stale_runs_are_executed(run_sweep_command, executed_jobs, monkeypatch):
    def count_new_runs(*options):
        executed_jobs.clear()
        assert run_sweep_command("--vary", *options).status == 0
        return len(executed_jobs)

    assert count_new_runs("radio.loss=0,0.1") == 2
    assert count_new_runs("radio.loss=0,0.1") == 0
    assert count_new_runs("radio.loss=0.2,0,0.1", "--replicates", 2) == 4
    assert not Path("o/earlier").exists()
    assert count_new_runs("radio.loss=0,0.1", "--set", "seed=1") == 2
    assert len(wsnsim.load("o/earlier/1").runs) == 6
    for module in ("bundle", "jobs"):
        monkeypatch.setattr(f"wsnsim.experiments.{module}.hash_package_source", lambda: "a later wsnsim")
    assert count_new_runs("radio.loss=0,0.1", "--set", "seed=1") == 2


@pytest.mark.parametrize(("name", "old", "new"), [("readings.csv", "1,4", "1,8"), ("p.py", "FACTOR *", "2 * FACTOR *")])
def test_an_edited_file_invalidates_its_runs(tmp_path, name, old, new):
    file, plugin = write_study(tmp_path)
    for mean in (2, 4):
        sweep = wsnsim.sweep(file, tmp_path / "o", replicates=2, plugins=[plugin], plots=False)
        assert sweep.points["output_mean_mean"][0] == pytest.approx(mean)
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))


def test_a_truncated_journal_line_invalidates_only_its_run(run_sweep_command, executed_jobs):
    run_sweep_command("--replicates", 3)
    expected, journal = Path("o/runs.csv").read_bytes(), Path("o/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    for _ in range(2):
        run_sweep_command("--replicates", 3)
        assert (len(executed_jobs), Path("o/runs.csv").read_bytes()) == (4, expected)


def test_a_sweep_does_not_overwrite_unrelated_files(run_sweep_command):
    Path("o").mkdir()
    Path("o/runs.csv").write_text("user data")
    assert "holds other files (runs.csv)" in run_sweep_command("--vary", "seed=0,1").err
    assert run_sweep_command("--vary", "seed=0,1", "--force").status == 0
    assert Path("o/earlier/1/runs.csv").read_text() == "user data"
    assert "holds a different sweep, 's' over seed" in run_sweep_command("--vary", "radio.loss=0,0.1").err
    with FileLock("o/.wsnsim-lock"):
        assert "another sweep is running" in run_sweep_command("--vary", "seed=0,1").err
    assert list(wsnsim.load("o").vary) == ["seed"]


def test_compare_is_the_paired_t_interval():
    vary = {"consensus.update": ["ratio", "plain"], "radio.loss": [0.1, 0.2, 0.3]}
    with pytest.warns(wsnsim.NotConvergedWarning):
        sweep = wsnsim.sweep(BASE_SCENARIO, vary=vary, replicates=5)
    for by, baseline, row_count in (("consensus.update", "plain", 3), ("radio.loss", "0.30", 4)):
        table = wsnsim.compare(sweep, by, baseline=baseline, figures=["error"])
        assert len(table) == row_count
        for _, row in table.iterrows():
            point = row[list(vary)].to_dict()
            errors = sweep.runs.set_index(list(vary)).sort_index()["error"]
            compared, base = (errors[tuple(values.values())] for values in (point, point | {by: row["baseline"]}))
            expected = stats.ttest_rel(compared.to_numpy(), base.to_numpy()).confidence_interval()
            np.testing.assert_allclose([row["low"], row["high"]], expected)
            assert row["baseline"] in ("plain", 0.3)


def test_compare_counts_pairs_that_lack_a_run():
    sweep = wsnsim.sweep(BASE_SCENARIO, vary=LOSS_AXIS, replicates=3)
    sweep.runs["error"] = [1, np.nan, 2, 2, 50, 5]
    row = wsnsim.compare(sweep, figures=["error"]).iloc[0]
    assert row[["pairs", "unpaired", "mean", "difference"]].tolist() == [2, 1, 3.5, 2]


def test_the_compare_command(cli, run_sweep_command):
    run_sweep_command("--vary", "network={kind: ring, sensors: 6},{kind: star, sensors: 6}", "--replicates", 2)
    options = "--by", "network", "--baseline", "star", "--figure", "links", "--out", "c.csv"
    assert "2 to 2 *" in cli("compare", "o", *options).out
    assert pd.read_csv("c.csv")["difference"].tolist() == [12 - 10]
    assert "exists" in cli("compare", "o", *options).err
    assert "did you mean 'network'" in cli("compare", "o", "--by", "netwrk").err
    assert cli("compare", ".").status == cli("compare", "o", "--baseline", "x").status == 2


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize(
    ("first", "second", "deleted_files"),
    [("sweep", "run", []), ("sweep", "run", ["sweep.json"]), ("run", "sweep", [])],
)
def test_a_run_and_a_sweep_never_share_a_directory(cli, first, second, deleted_files, force):
    Path("my-sweep.yaml").write_text(SCENARIO_YAML + "sweep: {replicates: 2}\n")
    assert cli(first, "my-sweep.yaml", "--no-plots").status == 0
    directory = Path("results/my-sweep")
    for name in deleted_files:
        (directory / name).unlink()
    before = {path: path.read_bytes() for path in directory.iterdir()}
    outcome = cli(second, "my-sweep.yaml", "--no-plots", *force)
    assert (outcome.status, "cannot share a directory" in outcome.err) == (2, True)
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_a_run_does_not_overwrite_a_concurrently_started_sweep(run_sweep_command):
    with (
        pytest.raises(wsnsim.InputError, match="holds a sweep"),
        OutputDirectory(Path("o"), force=True).stage_files(),
    ):
        run_sweep_command("--replicates", 2)
    assert len(wsnsim.load("o").runs) == 2


def test_resuming_counts_the_finished_runs(run_sweep_command):
    run_sweep_command("--replicates", 1)
    assert "Resuming: 1 run is done, 1 to do." in run_sweep_command("--replicates", 2).err
    assert "Resuming: 2 runs are done, 1 to do." in run_sweep_command("--replicates", 3).err
