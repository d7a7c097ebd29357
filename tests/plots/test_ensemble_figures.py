"""The figures of ensemble clustering plot the values of the run."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import ROOT, make_network_section, run_quietly
from tests.protocols.ensemble_helpers import (
    BLOBS,
    EQ_18_NETWORK,
    PAPER_LABELS,
    build_local_matrices,
    run_on_data,
    run_on_labels,
)
from wsnsim.plots.figures import network, nmi, similarity, spectral_radius, topologies, trajectories


def get_lines_by_label(figure, panel=0):
    return {line.get_label(): line.get_xydata() for line in figure.axes[panel].lines}


def test_the_matrices_are_those_of_figures_1_and_2():
    figure = similarity.figure(run_on_labels(PAPER_LABELS))
    plotted = [ax.images[0].get_array() for ax in figure.axes if ax.images]
    same_cluster, both_observed = build_local_matrices(PAPER_LABELS)
    local = np.maximum(same_cluster, np.eye(7))
    ratio = same_cluster.sum(axis=0) / both_observed.sum(axis=0)
    np.testing.assert_allclose(plotted, [*local, local.mean(axis=0), ratio, ratio], atol=1e-8)


def test_nmi_is_plotted_at_the_rounds_and_bytes_of_its_checkpoints():
    result = run_on_data({"objects": 0.5, "checkpoints": [1, 4]}, consensus={"rounds": 8})
    figure = nmi.figure(result)
    by_round, by_bytes = (get_lines_by_label(figure, panel)["mean"] for panel in (0, 1))
    assert by_round[:, 0].tolist() == [0, 1, 4, 8]
    np.testing.assert_allclose(by_bytes[:, 0], by_round[:, 0] / 8 * result.summary["bytes_sent"])
    assert by_round[0, 1] < by_round[-1, 1] == pytest.approx(result.summary["metrics"]["nmi"])


def test_spectral_radius_and_convergence_rates_of_the_topologies():
    result = run_quietly(EQ_18_NETWORK, consensus={"weights": "best_constant"})
    optimum = spectral_radius.figure(result).axes[0].lines[-1].get_xydata()
    np.testing.assert_allclose(optimum, [[0.21777811, 0.774506]], atol=1e-6)
    norms_at_round_3 = {label: line[3, 1] for label, line in get_lines_by_label(topologies.figure(result)).items()}
    assert len(norms_at_round_3) == 6
    assert norms_at_round_3["this network"] == pytest.approx(0.774506**3, abs=1e-5)
    assert norms_at_round_3["star"] == pytest.approx((9 / 11) ** 3)


def test_an_ensemble_has_no_readings_to_plot():
    precomputed, clustered = run_on_labels(PAPER_LABELS), run_on_data({"features": 0.3})
    for result, expected in (precomputed, [7, 7, 7, 4]), (clustered, clustered.sensors["nmi_local"]):
        assert trajectories.figure(result) is None
        ax, colorbar_ax = network.figure(result).axes
        np.testing.assert_allclose(ax.collections[-1].get_array(), expected)
        assert "reading" not in colorbar_ax.get_ylabel()


def test_other_runs_have_none_of_these_figures():
    result = run_quietly(make_network_section("ring", 5))
    assert not any(module.figure(result) for module in (nmi, similarity, spectral_radius, topologies))
    assert nmi.figure(run_on_data({"method": "centralized"}, BLOBS)) is None


def test_the_bundled_example_is_plotted_from_its_stored_files(cli, tmp_path):
    scenario = ROOT / "scenarios" / "ensemble-seven.yaml"
    assert "method: flood" in cli("check", scenario).out
    wsnsim.run(scenario, tmp_path / "out", plots=False)
    assert cli("plot", tmp_path / "out").status == 0
    assert {"nmi", "similarity"} <= {path.stem for path in (tmp_path / "out/plots").iterdir()}
