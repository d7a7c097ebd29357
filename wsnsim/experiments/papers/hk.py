"""Figs. 2 to 7 of "Distributed Data Clustering via Opinion Dynamics"."""

from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame

from wsnsim.experiments.papers.figure_runner import FigureRunner, Settings
from wsnsim.experiments.papers.findings import (
    Finding,
    Reproduction,
    check_claim,
    check_condition,
    check_rounded,
    check_sample,
    format_values,
    report_value,
)
from wsnsim.plots.papers import hk as plots
from wsnsim.results.result import Result

REPLICATE_COUNT = 100
_CENTRALIZED = {"protocol.method": "centralized"}
_UNREFINED = {"protocol.refine": False}
RESTART_COUNT = 10
_OBJECTIVE_RELATIVE_TOLERANCE = 1e-9
_PLUS_PLUS_TITLE = f"k-means++, {RESTART_COUNT} starts"
_RANDOM_START_TITLE = "k-means, 1 random start"
_BASELINES_NOTE = (
    "k-means has one start from random readings, as in the paper. k-means++ is the best of "
    f"{RESTART_COUNT} starts, a baseline that the paper does not test."
)
_REPLICATES_NOTE = f"The draws are replicates 0 to {REPLICATE_COUNT - 1}. {_BASELINES_NOTE}"


def reproduce_opinions(runner: FigureRunner) -> Reproduction:
    """Return Fig. 2, the trajectories of equidistant opinions, using `runner`."""
    epsilons = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
    runs = [runner.run_scenario("hk-opinions", {"protocol.epsilon": epsilon}) for epsilon in epsilons]
    cluster_counts = [_get_metric(run, "clusters") for run in runs]
    findings = [
        report_value(f"Clusters at ε = {format_values(epsilons)}", format_values(cluster_counts)),
        check_claim("No more clusters at a larger ε", np.diff(cluster_counts) <= 0, "steps of ε"),
    ]
    note = "The sensors run Algorithm 1 over the radio. The values of ε are our choice."
    return Reproduction("100 equidistant opinions", partial(plots.plot_opinions, runs), findings, note)


def reproduce_epsilon_sweep(runner: FigureRunner) -> Reproduction:
    """Return Fig. 3, the step and cluster counts against ε, using `runner`."""
    sensor_counts, epsilons = [50, 100, 200], [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
    vary = {"network.sensors": sensor_counts, "protocol.epsilon": epsilons}
    sweep = runner.run_sweep("uniform", "hk-fig4", {"network": {"kind": "line"}}, vary, REPLICATE_COUNT)
    clusters, steps = (
        sweep.points[f"{name}_mean"].to_numpy().reshape(len(sensor_counts), -1) for name in ("clusters", "steps")
    )
    step_bound = f"within {sweep.runs['steps'].max():.0f} steps"
    findings = [
        check_claim("A steady state is reached", sweep.runs["converged"], "runs", step_bound),
        check_claim("No more clusters at a larger ε", np.diff(clusters) <= 0, "steps of ε"),
    ]
    for index in (0, 2, 4):
        means = f"{format_values(clusters[:, index])} clusters in {format_values(steps[:, index])} steps"
        findings.append(report_value(f"Means at ε = {epsilons[index]}, for n = {format_values(sensor_counts)}", means))
    note = "The model is computed centrally, so the network plays no part."
    return Reproduction("Steps and clusters against ε", partial(plots.plot_epsilon_sweep, sweep), findings, note)


def reproduce_kmeans_comparison(runner: FigureRunner) -> Reproduction:
    """Return Fig. 4, the centroid separation of HK and k-means, using `runner`."""
    hk_result = runner.run_scenario("hk-fig4")
    kmeans_result = runner.run_scenario("kmeans-fig4", {"protocol.clusters": _get_metric(hk_result, "clusters")})
    plus_plus_result = runner.run_scenario(
        "hk-fig4", _build_kmeans_settings(_get_metric(hk_result, "clusters"), 0.06, is_plus_plus=True)
    )
    hk, kmeans, plus_plus = _run_paired_replicates(runner, "hk-fig4", {}, 0.06)
    findings = [
        check_sample("HK's clusters", 63, hk["clusters"]),
        check_sample("HK's objective D", 0.35, hk["objective"]),
        check_sample("k-means' D", 0.29, kmeans["objective"]),
        check_claim("k-means has the lower D", kmeans["objective"] < hk["objective"], "draws"),
        check_claim("k-means puts centroids closer than ε", kmeans["violations"] > 0, "draws"),
        check_claim("HK does not", hk["violations"] == 0, "draws"),
        *_compare_plus_plus(plus_plus, hk["objective"], "draws"),
    ]
    note = f"The paper's text has ε = 0.6 and its caption 0.06, which we take. {_REPLICATES_NOTE}"
    plot_figure = partial(
        plots.plot_solutions, {"HK": hk_result, _RANDOM_START_TITLE: kmeans_result, _PLUS_PLUS_TITLE: plus_plus_result}
    )
    return Reproduction("HK keeps centroids ε apart, and k-means does not", plot_figure, findings, note)


def reproduce_refinement(runner: FigureRunner) -> Reproduction:
    """Return Fig. 5, the refinement of HK's clusters by k-means, using `runner`."""
    runs = {"HK": runner.run_scenario("hk-fig5", _UNREFINED), "k-means after HK": runner.run_scenario("hk-fig5")}
    replicates = runner.run_replicates("hk-fig5", [{}] * REPLICATE_COUNT)
    findings = [
        check_sample("HK's clusters", 5, replicates["clusters"]),
        check_claim("k-means lowers D", replicates["objective_kmeans"] < replicates["objective_hk"], "draws"),
        check_claim("k-means keeps centroids ε apart", replicates["violations_kmeans"] == 0, "draws"),
    ]
    note = (
        "The pictured seed was chosen to give five clusters, and the draws are its replicates 0 to "
        f"{REPLICATE_COUNT - 1}. k-means starts from HK's centroids."
    )
    return Reproduction("k-means refines HK", partial(plots.plot_solutions, runs), findings, note)


def reproduce_outliers(runner: FigureRunner) -> Reproduction:
    """Return Fig. 6, the isolation of outliers, using `runner`."""
    hk_result = runner.run_scenario("hk-fig6", _UNREFINED | {"protocol.min_size": 1})
    settings = _build_kmeans_settings(_get_metric(hk_result, "clusters"), 0.1)
    plus_plus_settings = _build_kmeans_settings(_get_metric(hk_result, "clusters"), 0.1, is_plus_plus=True)
    baselines = _run_baselines(runner, "hk-fig6", _get_metric(hk_result, "clusters"), 0.1)
    refined_result = runner.run_scenario("hk-fig6")
    random_starts = runner.run_replicates("hk-fig6", [settings] * REPLICATE_COUNT)
    objective = _get_metric(hk_result, "objective")
    refined_objective = _get_metric(refined_result, "objective_kmeans")
    means = f"mean {random_starts['objective'].mean():.3g} against {objective:.3g}"
    improvement = f"{refined_objective:.4f} against {objective:.4f}"
    findings = [
        check_rounded("HK's clusters", "7", _get_metric(hk_result, "clusters")),
        check_rounded("Clusters of one", "2", (hk_result.sensors["cluster"].value_counts() == 1).sum()),
        check_claim("k-means has the higher D", random_starts["objective"] > objective, "starts", means),
        check_condition("Without the outliers it has the lower D", "yes", improvement, refined_objective < objective),
        *_compare_plus_plus(
            runner.run_replicates("hk-fig6", [plus_plus_settings] * REPLICATE_COUNT), objective, "runs"
        ),
    ]
    note = (
        "The paper does not give its readings. Ours were generated as five groups and two lone "
        "points, so the first two rows agree by design. Without the outliers, k-means starts from "
        f"HK's centroids. Otherwise {_BASELINES_NOTE}"
    )
    runs = {"HK": hk_result, **baselines, "k-means without outliers": refined_result}
    return Reproduction("HK isolates outliers", partial(plots.plot_solutions, runs), findings, note)


def reproduce_distributed(runner: FigureRunner) -> Reproduction:
    """Return Fig. 7, the distributed clustering of sensor positions, using `runner`."""
    hk_result = runner.run_scenario("hk-fig7")
    baselines = _run_baselines(runner, "hk-fig7", _get_metric(hk_result, "clusters"), 0.1)
    model_settings = {"protocol": {"kind": "hk", "epsilon": 0.1, "steps": 15}, **_CENTRALIZED}
    hk, kmeans, plus_plus = _run_paired_replicates(runner, "hk-fig7", model_settings, 0.1)
    phases = hk_result.summary["phases"]
    rounds = f"{phases['hk maximum']['rounds']:,} and {phases['hk average']['rounds']:,}"
    error = f"ARI {_get_metric(hk_result, 'ari_centralized'):.3g}; centroids within "
    findings = [
        check_sample("HK's clusters (21 in the caption)", 20, hk["clusters"]),
        check_sample("HK's objective D", 0.06, hk["objective"]),
        check_sample("k-means' D", 0.12, kmeans["objective"]),
        check_sample("k-means' pairs of centroids closer than ε", 5, kmeans["violations"]),
        check_claim("k-means has the higher D", kmeans["objective"] > hk["objective"], "draws"),
        *_compare_plus_plus(plus_plus, hk["objective"], "draws"),
        report_value("Rounds of maximum and of average", rounds),
        report_value("Against the centralised model", f"{error}{_get_metric(hk_result, 'centroid_error'):.2g}"),
    ]
    note = (
        "The picture and the last two rows are of Algorithm 1 with the paper's literal settings, "
        "and a radio range of our choice. Its 100 rounds fall short of an average, so `wsnsim run` "
        f"reports it as not converged. The other rows are of the centralised model. {_REPLICATES_NOTE}"
    )
    plot_figure = partial(plots.plot_distributed_run, hk_result, baselines)
    return Reproduction("Forty sensors cluster themselves by position", plot_figure, findings, note)


def _run_baselines(runner: FigureRunner, scenario: str, cluster_count: int, epsilon: float) -> dict[str, Result]:
    """Return the k-means and k-means++ runs of `scenario` with `cluster_count` and `epsilon`, by panel title."""
    return {
        title: runner.run_scenario(scenario, _build_kmeans_settings(cluster_count, epsilon, is_plus_plus))
        for title, is_plus_plus in ((_RANDOM_START_TITLE, False), (_PLUS_PLUS_TITLE, True))
    }


def _run_paired_replicates(
    runner: FigureRunner, scenario: str, settings: Settings, epsilon: float
) -> tuple[DataFrame, DataFrame, DataFrame]:
    """Return the metrics of HK (with `settings`), k-means and k-means++ on the same replicates of `scenario`.

    Both baselines use HK's cluster count, and count the centroid pairs closer than `epsilon`.
    """
    hk = runner.run_replicates(scenario, [settings] * REPLICATE_COUNT)
    kmeans, plus_plus = (
        runner.run_replicates(
            scenario, [_build_kmeans_settings(count, epsilon, is_plus_plus) for count in hk["clusters"]]
        )
        for is_plus_plus in (False, True)
    )
    return hk, kmeans, plus_plus


def _compare_plus_plus(replicates: DataFrame, hk_objective: Any, unit: str) -> list[Finding]:
    """Return the findings on the k-means++ `replicates` against `hk_objective`, which the paper does not state."""
    ratio = replicates["objective"] / hk_objective
    is_lower, is_equal = ratio < 1 - _OBJECTIVE_RELATIVE_TOLERANCE, abs(ratio - 1) <= _OBJECTIVE_RELATIVE_TOLERANCE
    total = f"of {len(replicates):,} {unit}"
    means = f"mean {replicates['objective'].mean():.3g} against {np.mean(hk_objective):.3g}"
    return [
        report_value(
            "k-means++ has a lower D than HK",
            f"in {is_lower.sum():,} {total}, and the same in {is_equal.sum():,}; {means}",
        ),
        report_value(
            "k-means++ puts centroids closer than ε",
            f"in {(replicates['violations'] > 0).sum():,} {total}",
        ),
    ]


def _build_kmeans_settings(cluster_count: int, epsilon: float, is_plus_plus: bool = False) -> Settings:
    start = {"start": "kmeans++", "restarts": RESTART_COUNT} if is_plus_plus else {"start": "random"}
    protocol = {"kind": "kmeans", "clusters": cluster_count, **start, "epsilon": epsilon}
    return {"protocol": protocol, **_CENTRALIZED}


def _get_metric(result: Result, name: str) -> Any:
    return result.summary["metrics"][name]
