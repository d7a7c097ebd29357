"""Figs. 2 to 7 of the HK paper."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wsnsim.clustering import metrics
from wsnsim.clustering.solution import OUTLIER
from wsnsim.plots import columns, scales, spatial, style
from wsnsim.plots.cluster_styles import StyledClusters
from wsnsim.plots.papers.panels import INTERVAL_NOTE, PAGE_WIDTH_IN, create_grid, plot_interval_band
from wsnsim.results.result import Result
from wsnsim.results.sweep import SweepResult

_UNIT_LIMITS = (-0.03, 1.03)
_PASS_COUNT = 3


def plot_opinions(results: Sequence[Result]) -> Figure:
    """Return the opinion trajectories of `results`, in two rows of panels."""
    figure, axes = create_grid(2, len(results) // 2, 3.8, sharey=True)
    titles = []
    for ax, result in zip(axes, results, strict=True):
        _plot_trajectories(ax, result, 0)
        count = result.summary["metrics"]["clusters"]
        titles.append(f"ε = {columns.get_epsilon(result):g}: {count} cluster{'s' * (count > 1)}")
    for ax in axes[:: len(results) // 2]:
        ax.set_ylabel("opinion")
    return style.annotate_figure(figure, titles)


def plot_epsilon_sweep(sweep: SweepResult) -> Figure:
    """Return the step and cluster counts of `sweep` by epsilon, with a series per network size."""
    figure, axes = create_grid(1, 2, 2.7)
    for ax, metric in zip(axes, ("steps", "clusters"), strict=True):
        for index, (sensor_count, points) in enumerate(sweep.points.groupby("network.sensors")):
            plot_interval_band(ax, points, "protocol.epsilon", metric, index, f"n = {sensor_count}")
        ax.set(xlabel="ε", ylabel=metric, ylim=(0, None))
    return style.annotate_figure(
        figure, ["Steps to a steady state", "Clusters"], [INTERVAL_NOTE.format(sweep.replicates)]
    )


def plot_solutions(results: Mapping[str, Result]) -> Figure:
    """Return a figure with the clusters of each of `results`, keyed by title."""
    row_count = 1 if len(results) <= 3 else 2
    height_in = PAGE_WIDTH_IN / len(results) + 0.7 if row_count == 1 else 6.4
    figure, axes = create_grid(row_count, len(results) // row_count, height_in, sharey=True)
    titles = [_plot_solution(ax, *item) for ax, item in zip(axes, results.items(), strict=True)]
    for ax in axes:
        ax.label_outer()
    return style.annotate_figure(figure, titles, legend_columns=4)


def plot_distributed_run(hk_result: Result, baselines: Mapping[str, Result]) -> Figure:
    """Return the network, phases, opinions and clusters of `hk_result`, beside `baselines`."""
    results = {"HK": hk_result, **baselines}
    figure = style.create_figure(4.9, PAGE_WIDTH_IN)
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[2, 2.7])[:, 0]
    network_ax, phase_ax, *opinion_axes = top.subplots(1, 4)
    points, pairs = columns.get_positions(hk_result), columns.find_linked_pairs(hk_result)[0]
    network_ax.add_collection(LineCollection(list(points[pairs]), color=style.LIGHT_GRAY, lw=0.6))
    network_ax.plot(*points.T, ls="", **style.get_series_style(0))
    _set_unit_square_axes(network_ax)
    _plot_phases(phase_ax, hk_result)
    for dimension, ax in enumerate(opinion_axes):
        _plot_trajectories(ax, hk_result, dimension)
        ax.set_ylabel("xy"[dimension])
    titles = ["Network", f"The first {_PASS_COUNT} passes", "Opinions: x", "Opinions: y"]
    for ax, (name, result) in zip(bottom.subplots(1, len(results)), results.items(), strict=True):
        titles.append(_plot_solution(ax, name, result))
    return style.annotate_figure(figure, titles, legend_columns=4)


def _plot_trajectories(ax: Axes, result: Result, dimension: int) -> None:
    steps, values = columns.reshape_history(result.table("steps"), "step", len(result.sensors))
    for group, line_style in StyledClusters(result).group_by_style(np.arange(len(result.sensors))):
        ax.plot(steps, values[:, group, dimension], color=line_style["color"], lw=0.5)
    ax.set(xlabel="HK step", xlim=(0, steps[-1]), ylim=_UNIT_LIMITS)
    scales.set_integer_ticks(ax.xaxis)


def _plot_solution(ax: Axes, name: str, result: Result) -> str:
    """Plot the readings, centroids and violations of `result`; return a title that has `name`."""
    readings, clusters = columns.get_readings(result), StyledClusters(result)
    segments = np.stack([readings, columns.stack_columns(result.sensors, "output")], axis=1)
    ax.add_collection(LineCollection(list(segments), color=style.LIGHT_GRAY, lw=0.4, zorder=1))
    for group, marker_style in clusters.group_by_style(np.arange(len(readings))):
        if clusters.labels[group[0]] != OUTLIER:
            marker_style = marker_style | {"label": None, "ms": 2.6}
        ax.plot(*readings[group].T, ls="", **marker_style)
    centroids, epsilon = clusters.centroids, columns.get_epsilon(result) or 0.0
    ax.plot(*centroids.T, "k+", ms=5, mew=0.7, zorder=3, label="centroid")
    title = f"{name}\nk = {len(centroids)}, D = {result.summary['metrics']['objective']:.4g}"
    if len(pairs := metrics.find_violations(centroids, epsilon)):
        label = f"centroids closer than ε = {epsilon:g}"
        ax.add_collection(LineCollection(list(centroids[pairs]), label=label, **spatial.VIOLATION_STYLE))
        title += f", {len(pairs)} too close"
    _set_unit_square_axes(ax)
    return title


def _set_unit_square_axes(ax: Axes) -> None:
    ax.set(xlabel="x", ylabel="y", xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS, aspect="equal")


def _plot_phases(ax: Axes, result: Result) -> None:
    """Plot the phase of each round in the first passes; a pass is a maximum and its averages."""
    rounds = result.rounds[result.rounds["phase"].isin(["hk maximum", "hk average"])]
    is_averaging = (rounds["phase"] == "hk average").to_numpy(int)
    end = np.flatnonzero(np.diff(is_averaging) < 0)[_PASS_COUNT - 1] + 1
    ax.step(rounds["round"][:end], is_averaging[:end], color=style.COLOURS[0])
    ax.set_yticks([0, 1], ["maximum", "two averages"], rotation=90, va="center")
    ax.set(xlabel=f"round, of {result.summary['rounds']:,}", ylim=(-0.5, 1.5))
