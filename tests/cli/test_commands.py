"""The commands `init`, `check`, `run` and `plot`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import wsnsim
from tests.helpers import ROOT

SCENARIOS = ROOT / "scenarios"


def test_init_then_run_then_plot(cli):
    assert cli("init", "project").status == 0
    outcome = cli("run", "project/hk-demo.yaml")
    assert outcome.status == 0
    assert "hk-demo: hk, converged" in outcome.out
    assert wsnsim.load("results/hk-demo").summary["metrics"]["ari_centralized"] == 1
    assert Path("results/hk-demo/plots/network.png").is_file()
    assert cli("plot", "results/hk-demo", "--format", "PDF").status == 0
    figures = list(Path("results/hk-demo/plots").glob("*.pdf"))
    assert len(figures) >= 4
    assert not any(b"/Type3" in path.read_bytes() for path in figures)


def test_init_keeps_edited_scenarios(cli):
    cli("init", ".")
    Path("average.yaml").write_text("user data")
    assert cli("init", ".").status == 2
    assert Path("average.yaml").read_text() == "user data"


@pytest.mark.parametrize("name", ["average", "maximum", "hk-demo", "hk-fig7", "hk-opinions"])
def test_check_estimates_the_rounds_within_a_factor_of_3(cli, name):
    stdout = cli("check", SCENARIOS / f"{name}.yaml").out
    estimated_rounds = int(re.search(r"rounds +about ([\d,]+)", stdout)[1].replace(",", ""))
    assert cli("run", SCENARIOS / f"{name}.yaml", "--no-plots").status == 0
    assert 1 / 3 < estimated_rounds / wsnsim.load(f"results/{name}").summary["rounds"] < 3


def test_exit_statuses(cli):
    unconverged = cli("run", SCENARIOS / "average.yaml", "--set", "consensus.rounds=3", "--no-plots")
    assert unconverged.status == 0
    assert "warning: not converged" in unconverged.err
    invalid = cli("run", SCENARIOS / "average.yaml", "--set", "radio.loss=2")
    assert invalid.status == 2
    assert cli("run", "absent.yaml").status == cli("plot", ".").status == 2
    Path("bad.py").write_text("import wsnsim\n@wsnsim.protocol('bad')\ndef f(s):\n  s.nothing\n")
    failed = cli("run", SCENARIOS / "maximum.yaml", "--plugin", "bad.py", "--set", "protocol=bad")
    assert failed.status == 1
    assert re.search(r"sensor 0, after round 0: AttributeError.*bad.py:4", failed.err)
    assert not Path("results/maximum").exists()


def test_the_bundled_plugin(cli):
    plugin = SCENARIOS / "loudest.py"
    assert cli("run", plugin.with_suffix(".yaml"), "--plugin", plugin, "--no-plots").status == 0
    sensors = wsnsim.load("results/loudest").sensors
    assert (sensors["output_0"] == sensors["input_0"].max()).all()


@pytest.mark.parametrize(("code", "message"), [("def f(:", "p.py:1: Syntax"), ("\n1/0", "p.py:2")])
def test_a_broken_plugin_is_an_input_error(cli, code, message):
    Path("p.py").write_text(code)
    outcome = cli("check", SCENARIOS / "average.yaml", "--plugin", "p.py")
    assert outcome.status == 2
    assert message in outcome.err


def test_a_disconnected_network_is_rejected_with_its_line(cli):
    network = "network: {kind: geometric, positions: [[0, 0], [0, 1], [0, 3]], radius: 1}"
    Path("s.yaml").write_text(f"protocol: average\n{network}")
    outcome = cli("run", "s.yaml")
    assert outcome.status == 2
    assert re.search(r"s.yaml:2: .*2 components.*radius.* 2", outcome.err)


def test_a_scenario_name_is_escaped_in_output_and_paths(cli):
    name = r'name="../../[b]$x$\e[31m"'
    outcome = cli("run", SCENARIOS / "maximum.yaml", "--set", name, "--no-plots")
    assert r"../../[b]$x$\x1b[31m: maximum" in outcome.out
    assert [path.name for path in Path("results").iterdir()] == ["b-x-31m"]


@pytest.mark.parametrize("arguments", [["--help"], ["check", str(SCENARIOS / "hk-demo.yaml")]])
def test_help_and_check_load_no_kernel_or_plotting_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "wsnsim", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " typer" in imported
    assert not re.search(r"\| +(numba|matplotlib|sklearn)$", imported, re.MULTILINE)


def test_init_prints_the_absolute_directory(cli):
    assert f" files to {Path.cwd()}. Try:" in cli("init", ".").out


def test_check_reports_no_traffic_for_a_centralized_run(cli):
    out = cli("check", SCENARIOS / "hk-fig6.yaml").out
    assert re.search(r"rounds +none: nothing is sent", out)
    assert "traffic" not in out
