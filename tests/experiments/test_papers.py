"""`wsnsim reproduce`, on the fast figures and on reduced versions of the slow ones."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wsnsim
from tests.helpers import ROOT, get_inputs, run_dense_hk
from wsnsim.experiments import papers
from wsnsim.experiments.papers import ensemble, findings, hk
from wsnsim.experiments.papers.figure_runner import FigureRunner, MissingDataError
from wsnsim.experiments.progress import ProgressListener
from wsnsim.plots import output

OUTPUT_DIRECTORY = Path("results/papers")
FAST_FIGURES = ["ensemble-1", "ensemble-2", "ensemble-5", "ensemble-6", "ensemble-7"]


def read_sections(directory=OUTPUT_DIRECTORY):
    parts = re.split(r"^## ([\w-]+): ", (directory / "table.md").read_text(), flags=re.MULTILINE)
    return {name: text.strip() for name, text in zip(parts[1::2], parts[2::2], strict=True)}


@pytest.fixture
def runner(tmp_path):
    return FigureRunner(tmp_path / "runs", tmp_path, ProgressListener(), jobs=1)


def test_fast_figures_match_the_committed_table(cli):
    assert cli("reproduce", *FAST_FIGURES).status == 0
    generated, committed = read_sections(), read_sections(ROOT / OUTPUT_DIRECTORY)
    assert generated == {name: committed[name] for name in FAST_FIGURES}
    assert "| α* | 0.22 | 0.2178 | agrees |" in generated["ensemble-6"]
    fiedler_value = 2 - 2 * np.cos(np.pi / 5)
    assert f"ring | not in its text | {(4 - fiedler_value) / (4 + fiedler_value):.4f}" in generated["ensemble-7"]
    for name in FAST_FIGURES:
        with Image.open(OUTPUT_DIRECTORY / f"{name}.png") as image:
            assert image.info["dpi"] == pytest.approx((160, 160), abs=0.1)


def test_every_figure_is_committed_and_small():
    assert list(read_sections(ROOT / OUTPUT_DIRECTORY)) == list(papers.FIGURES)
    assert sum((ROOT / OUTPUT_DIRECTORY / f"{name}.png").stat().st_size for name in papers.FIGURES) < 1.5e6


def test_committed_commands_have_distinct_output_directories():
    commands = re.findall(r"^wsnsim .*", (ROOT / OUTPUT_DIRECTORY / "table.md").read_text(), re.MULTILINE)
    assert len({command.split(" --out ")[1] for command in commands}) == len(commands) > 0


def test_reproducing_one_figure_leaves_the_others_unchanged(cli):
    cli("reproduce", "ensemble-6")
    before = read_sections()
    cli("reproduce", "ensemble-1", "--format", "pdf")
    assert list(read_sections()) == ["ensemble-1", "ensemble-6"]
    assert read_sections()["ensemble-6"] == before["ensemble-6"]
    assert (OUTPUT_DIRECTORY / "ensemble-1.pdf").read_bytes().startswith(b"%PDF")


def test_missing_data_files_are_reported_and_affect_no_other_figure(cli):
    Path("cd_labels.txt").touch()
    outcome = cli("reproduce", "ensemble-9", "ensemble-1")
    assert outcome.status == 0
    assert "ensemble-9 not made: no Corel5k-sparse.arff in" in outcome.err
    assert read_sections()["ensemble-9"] == "not made\n\nIt needs Corel5k-sparse.arff."
    assert (OUTPUT_DIRECTORY / "ensemble-1.png").exists()
    (OUTPUT_DIRECTORY / "table.md").write_bytes((ROOT / OUTPUT_DIRECTORY / "table.md").read_bytes())
    cli("reproduce", "ensemble-9")
    assert read_sections() == read_sections(ROOT / OUTPUT_DIRECTORY)


@pytest.mark.parametrize("subdirectory", ["", "set"])
def test_data_files_are_found_in_the_directory_or_its_subdirectory(runner, tmp_path, subdirectory):
    with pytest.raises(MissingDataError):
        runner.require_files("set", {"data.path": "custom.csv"})
    (tmp_path / subdirectory).mkdir(exist_ok=True)
    (tmp_path / subdirectory / "custom.csv").write_text("id,x,y\n" + "".join(f"{index},7,8\n" for index in range(200)))
    runner.require_files("set", {"data.path": "custom.csv"})
    assert (get_inputs(runner.run_scenario("hk-fig6")) == [7, 8]).all()
    assert runner.commands == ["wsnsim run hk-fig6.yaml --out results/runs-1"]


def test_figure_selectors_accept_several_spellings():
    assert papers.select_figures(["Ensemble_Fig8", "HK4", "hk-fig4"]) == ["hk-4", "ensemble-8"]
    assert papers.select_figures(["hk"]) == [f"hk-{number}" for number in range(2, 8)]
    assert len(papers.select_figures([])) == 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hk-1"], "no figure 'hk-1'; choose from"),
        (["ensamble"], "did you mean 'ensemble'?"),
        (["--data-dir", "nowhere"], "nowhere: is not a directory"),
        (["--jobs", "0"], "jobs should be 1 or more"),
    ],
)
def test_invalid_input_writes_nothing(cli, arguments, message):
    outcome = cli("reproduce", *arguments)
    assert (outcome.status, message in outcome.err, OUTPUT_DIRECTORY.exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["table.md", "ensemble-6.png"])
def test_an_unrelated_file_is_overwritten_only_with_force(cli, name):
    Path(name).write_text("user data")
    assert cli("reproduce", "ensemble-6", "--out", ".").status == 2
    assert "cannot write there" in cli("reproduce", "ensemble-6", "--out", name).err
    assert Path(name).read_text() == "user data"
    assert cli("reproduce", "ensemble-6", "--out", ".", "--force").status == 0


def test_agreement_follows_the_rules():
    samples = np.arange(101)
    assert [findings.check_sample("", published, samples).agreement for published in (1, 50, 99)] == [
        "differs",
        "agrees",
        "differs",
    ]
    assert [findings.check_claim("", samples[:100] < count, "").agreement for count in (9, 10, 89, 90)] == [
        "differs",
        "sometimes",
        "sometimes",
        "agrees",
    ]
    assert findings.check_rounded("", "0.22, 4", [0.2178, 4.2]).agreement == "agrees"
    assert findings.check_rounded("", "0.22, 4", [0.2149, 4]).agreement == "differs"


def test_opinions_match_the_dense_model(runner):
    reproduction = hk.reproduce_opinions(runner)
    assert reproduction.findings[0].measured == "9, 5, 3, 2, 1, 1"
    final_opinions = [line.get_ydata()[-1] for line in reproduction.plot_figure().axes[2].lines]
    np.testing.assert_allclose(final_opinions, run_dense_hk(np.linspace(0, 1, 100), 0.15)[0][:, 0], atol=1e-6)


@pytest.mark.parametrize(
    "reproduce_figure", [hk.reproduce_kmeans_comparison, hk.reproduce_refinement, hk.reproduce_outliers]
)
def test_the_listed_commands_reproduce_the_plotted_runs(cli, runner, monkeypatch, reproduce_figure):
    monkeypatch.setattr(hk, "REPLICATE_COUNT", 3)
    panels = reproduce_figure(runner).plot_figure().axes
    cli("init", ".")
    for ax, command in zip(panels, runner.commands, strict=True):
        assert cli(*shlex.split(command)[1:], "--no-plots").status == 0
        metrics = wsnsim.load(command.split()[-1]).summary["metrics"]
        assert f"k = {metrics['clusters']}, D = {metrics['objective']:.4g}" in ax.get_title()
        violation_artists = [artist for artist in ax.collections if artist.get_gid() == "violations"]
        assert sum(len(artist.get_segments()) for artist in violation_artists) == metrics["violations"]


def test_a_sweep_is_plotted_from_its_stored_runs(runner, monkeypatch, tmp_path):
    monkeypatch.setattr(hk, "REPLICATE_COUNT", 2)
    figure = hk.reproduce_epsilon_sweep(runner).plot_figure()
    runs = wsnsim.load(tmp_path / "runs/uniform").runs
    means = runs[runs["network.sensors"] == 200].groupby("protocol.epsilon")["clusters"].mean()
    np.testing.assert_allclose(figure.axes[1].lines[2].get_ydata(), means)
    assert output.render(figure, "png")


def test_the_ranking_of_algorithms_can_differ_from_the_papers():
    algorithm1_nmi = np.full((len(ensemble.FEATURE_FRACTIONS), len(ensemble.OBJECT_FRACTIONS)), 0.5)
    is_low = np.array(ensemble.OBJECT_FRACTIONS) <= 0.2
    published_ranking = ensemble._check_ranking(
        np.array([algorithm1_nmi, algorithm1_nmi + 0.1 * is_low]), np.where(is_low, 0.7, 0.4)
    )
    assert {finding.agreement for finding in published_ranking} == {"agrees"}
    reversed_ranking = ensemble._check_ranking(
        np.array([algorithm1_nmi, algorithm1_nmi - 0.1]), np.where(is_low, 0.3, 0.6)
    )
    assert {finding.agreement for finding in reversed_ranking} == {"differs"}
