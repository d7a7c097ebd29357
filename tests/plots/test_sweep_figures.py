"""The figures of a sweep plot the values of its points table."""

from pathlib import Path

import numpy as np
import pytest

import wsnsim
from tests.experiments.helpers import executed_jobs  # noqa: F401
from tests.helpers import make_network_section
from tests.plots.helpers import find_artists
from wsnsim.plots import style, sweeps

pytestmark = [
    pytest.mark.usefixtures("executed_jobs"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
SCENARIO = {"network": make_network_section("geometric", 12, radius=0.5), "protocol": "average"}


def build_figure(sweep, name):
    with style.applied():
        figure = sweeps.get_figure_builders(sweep)[name]()
        figure.draw_without_rendering()
    return figure


def test_lines_bands_and_cells_are_the_points_table():
    vary = {"radio.loss": [0.4, 0, 0.2], "network.kind": ["ring", "geometric"]}
    sweep = wsnsim.sweep(SCENARIO, vary=vary, replicates=3)
    ax = build_figure(sweep, "energy_j").axes[0]
    cells = find_artists(build_figure(sweep, "energy_j-map").axes[0], "cells")[0].get_array()
    for index, kind in enumerate(vary["network.kind"]):
        points = sweep.points[sweep.points["network.kind"] == kind].sort_values("radio.loss")
        means = points[["radio.loss", "energy_j_mean"]]
        np.testing.assert_array_equal(find_artists(ax, "means")[index].get_xydata(), means)
        np.testing.assert_array_equal(cells[index], points["energy_j_mean"])
        outline = find_artists(ax, "band")[index].get_paths()[0].vertices[:, 1]
        assert set(outline) == {*points["energy_j_low"], *points["energy_j_high"]}
    for ax, cost in zip(build_figure(sweep, "cost").axes, ("bytes_sent", "time_s", "energy_j"), strict=True):
        plotted = np.vstack([line.get_xydata() for line in find_artists(ax, "means")])
        expected = sweep.points[[f"{cost}_mean", "error_mean"]].to_numpy()
        assert sorted(map(tuple, plotted)) == sorted(map(tuple, expected))


def test_points_with_failed_or_unconverged_runs_are_marked():
    vary = {"consensus.rounds": [2, 3000], "network.radius": [0.01, 0.5, 0.6]}
    sweep = wsnsim.sweep(SCENARIO, vary=vary, replicates=2)
    figure = build_figure(sweep, "rounds")
    hollow_counts = [np.isfinite(line.get_ydata()).sum() for line in find_artists(figure.axes[0], "incomplete")]
    assert hollow_counts == [2, 0]
    assert "Hollow" in figure.get_supxlabel()
    assert "Gray: no value" in build_figure(sweep, "rounds-map").get_supxlabel().replace("\n", " ")


def test_plot_draws_a_stored_sweep_with_embedded_fonts(cli):
    vary = {"network": [make_network_section("ring", 5), make_network_section("star", 5)]}
    wsnsim.sweep(SCENARIO, "o", vary=vary, replicates=2, plots=False)
    assert cli("plot", "o", "--format", "pdf").status == 0
    files = {path.stem: path.read_bytes() for path in Path("o/plots").iterdir()}
    assert set(files) == {"cost", "curves", "error", "rounds", "bytes_sent", "time_s", "energy_j"}
    assert all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in files.values())
    wsnsim.sweep(SCENARIO, "o", vary=vary, replicates=3, plots=False)
    assert not list(Path("o/plots").iterdir())
