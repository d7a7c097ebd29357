"""Figs. 1, 2, 8 and 9 of the ensemble paper."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.plots import style
from wsnsim.plots.papers.panels import INTERVAL_NOTE, PAGE_WIDTH_IN, create_grid, plot_interval_band
from wsnsim.results.sweep import SweepResult


def plot_matrices(matrices: Mapping[str, np.ndarray]) -> Figure:
    """Return a row of annotated heat maps of the similarity `matrices`, keyed by title."""
    figure, axes = create_grid(1, len(matrices), min(PAGE_WIDTH_IN / len(matrices) + 0.3, 2.8))
    for ax, matrix in zip(axes, matrices.values(), strict=True):
        ticks, limit = range(1, len(matrix) + 1), len(matrix) + 0.5
        ax.imshow(matrix, "Blues", vmin=0, vmax=1, extent=(0.5, limit, limit, 0.5))
        # Adding 0 converts -0.0 to 0.0.
        for (row, column), value in np.ndenumerate(matrix.round(2) + 0):
            color = "white" if value > 0.6 else "black"
            ax.text(column + 1, row + 1, f"{value:g}", ha="center", va="center", size=7, c=color)
        ax.set(xticks=ticks, yticks=ticks, xlabel="object")
        ax.spines[:].set_visible(True)
    axes[0].set_ylabel("object")
    return style.annotate_figure(figure, list(matrices))


def plot_digits_nmi(sweep: SweepResult) -> Figure:
    """Return the NMI of `sweep` by fraction of objects, with a panel per fraction of features."""
    key, by_features = "protocol.objects", sweep.points.groupby("protocol.features")
    figure, axes = create_grid(1, len(by_features), 2.9, sharey=True)
    for ax, (_, points) in zip(axes, by_features, strict=True):
        for algorithm, group in points.groupby("protocol.algorithm"):
            plot_interval_band(ax, group, key, "nmi", algorithm - 1, f"Algorithm {algorithm}")
        _plot_centralized_nmi(ax, points[points["protocol.algorithm"] != 3], key)
        ax.set(xlabel="fraction of the objects per sensor", xlim=(0, 1.04))
    axes[0].set_ylabel("NMI")
    titles = [f"{fraction * 100:g} % of the features" for fraction, _ in by_features]
    return style.annotate_figure(figure, titles, [INTERVAL_NOTE.format(sweep.replicates)], legend_columns=4)


def plot_corel_nmi(sweep: SweepResult, ensemble_nmi: float, single_nmi: float) -> Figure:
    """Return the NMI of `sweep` by PCA dimension, with baselines `ensemble_nmi`, `single_nmi`."""
    figure, (ax,) = style.panels([2.0])
    key = "protocol.pca"
    plot_interval_band(ax, sweep.points, key, "nmi", 0, "distributed")
    _plot_centralized_nmi(ax, sweep.points, key)
    ax.axhline(ensemble_nmi, color=style.GRAY, ls="--", label="all features, ensemble")
    ax.axhline(single_nmi, color=style.GRAY, ls=":", label="all features, one k-means")
    ax.set(xscale="log", xlabel="principal components per sensor", ylabel="NMI")
    ax.set_xticks(sweep.vary[key], map(str, sweep.vary[key]))
    ax.minorticks_off()
    return style.annotate_figure(figure, legend_columns=2)


def _plot_centralized_nmi(ax: Axes, points: DataFrame, key: str) -> None:
    ax.plot(points[key], points["nmi_centralized_mean"], "ko", label="centralized", ms=6, mfc="none", mew=0.5)
