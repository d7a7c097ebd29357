"""Frame loss by cause and by round, or over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.plots import style
from wsnsim.plots.timeline import Timeline
from wsnsim.radio.outcomes import LOSS_CAUSES
from wsnsim.results.result import Result

MAX_INTERVALS = 100


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` lost no frame."""
    summary = result.summary
    if not summary["frames_lost"]:
        return None
    figure, axes = style.panels([1.3, 1.3])
    lost_counts = np.array([summary[f"lost_{loss_cause}"] for loss_cause in LOSS_CAUSES])
    _plot_loss_by_cause(axes[0], lost_counts, summary["frames_lost"] + summary["frames_received"])
    timeline = Timeline.from_result(result)
    panel_notes = ["", _plot_loss_rate(axes[1], result.rounds, timeline)]
    notes = ["A frame counts once per destination."]
    return style.annotate_figure(figure, ["By cause", timeline.title], notes, panel_notes=panel_notes)


def _plot_loss_by_cause(ax: Axes, lost_counts: np.ndarray, total_count: int) -> None:
    percentages = 100 * lost_counts / total_count
    bars = ax.barh([loss_cause.replace("_", " ") for loss_cause in LOSS_CAUSES], percentages, color=style.COLOURS[0])
    ax.bar_label(bars, [f"{count:,}" for count in lost_counts], padding=2, fontsize=6.5)
    ax.set(xlabel="frames lost (%)", xlim=(0, 1.4 * percentages.max()))
    ax.invert_yaxis()


def _plot_loss_rate(ax: Axes, rounds: DataFrame, timeline: Timeline) -> str:
    """Plot the loss rate from the cumulative counts in `rounds` on `ax`; return the footnote."""
    edges, rounds, note = timeline.split_intervals(rounds, MAX_INTERVALS)
    lost_counts, received_counts = np.diff(rounds[["frames_lost", "frames_received"]], axis=0).T
    percentages = 100 * lost_counts / (lost_counts + received_counts)
    ax.stairs(percentages, edges, baseline=None, color=style.COLOURS[0], lw=1, gid="lost")
    ax.set(ylabel="frames lost (%)", ylim=(0, 1.15 * np.nanmax(percentages)))
    timeline.set_up_axis(ax)
    return note
