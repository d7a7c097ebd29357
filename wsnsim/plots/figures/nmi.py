"""The normalized mutual information (NMI) of ensemble clustering, by round and by bytes sent."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from wsnsim.plots import scales, style
from wsnsim.results.result import Result

_BASELINES = ("nmi_centralized", "centralized", "--"), ("nmi_all_features", "all features", ":")
"""The metric, legend label and line style of each horizontal reference line."""


def figure(result: Result) -> Figure | None:
    """Return the figure, or None unless `result` is of distributed ensemble clustering."""
    if "scores" not in result.sources or not (last_round := result.summary["rounds"]):
        return None
    scores, metrics = result.table("scores"), result.summary["metrics"]
    column = "nmi" if "nmi" in scores else "agreement"
    final_scores = result.sensors[[column]].assign(round=last_round)
    scores = pd.concat([scores[scores["round"] < last_round], final_scores])
    by_round = scores.groupby("round")[column]
    mean, mean_style = by_round.mean(), style.get_series_style(0)
    bytes_sent = np.interp(mean.index, result.rounds["round"], result.rounds["bytes_sent"])
    figure, axes = style.panels([1.4, 1.4])
    for ax, x in zip(axes, (mean.index, bytes_sent), strict=True):
        ax.plot(x, mean, ls="-" if len(mean) > 2 else "", label="mean", gid="mean", **mean_style)
        ax.vlines(x, by_round.min(), by_round.max(), style.COLOURS[0], label="range of sensors")
        for metric, label, line_style in _BASELINES:
            if metric in metrics:
                ax.axhline(metrics[metric], color=style.GRAY, ls=line_style, lw=0.8, label=label)
        ax.set_ylabel("NMI" if column == "nmi" else "NMI with the\ncentralized labels")
    axes[0].set_xlabel("round")
    scales.set_integer_ticks(axes[0].xaxis)
    axes[1].set_xlabel("bytes sent by all sensors")
    axes[1].xaxis.set_major_formatter(EngFormatter("B"))
    axes[1].locator_params("x", nbins=5)
    note = "Unlabeled objects count as one additional cluster."
    return style.annotate_figure(figure, notes=[note], legend_columns=2 if "nmi_all_features" in metrics else 3)
