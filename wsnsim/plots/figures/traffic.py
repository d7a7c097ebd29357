"""The bytes and frames on air by round or over time, and by phase, and the messages of each sensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from pandas import DataFrame

from wsnsim.plots import downsampling, scales, style
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result

MAX_INTERVALS = 200
MAX_PHASES = 8
MAX_SENSORS = 200
_MAX_TICKS = 7
_TICK_STRIDES = (1, 2, 5, 10, 20, 50)
_PHASE_COUNTERS = "bytes_sent", "frames_sent"
_FRAME_LABELS = {"frames_sent": "sent", "frames_received": "received", "frames_lost": "lost"}
_MESSAGE_LABELS = {"messages_sent": "sent", "messages_received": "received"}


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` sent nothing."""
    summary, timeline = result.summary, Timeline.from_result(result)
    if not summary["frames_sent"]:
        return None
    phases = _aggregate_phases(summary["phases"])
    figure, axes = style.panels([1.1, 1.2, 0.5 + 0.2 * len(phases), 1.2])
    bytes_ax, frames_ax, phase_ax, sensor_ax = axes
    bytes_note = _plot_rates(bytes_ax, result.rounds, timeline, "bytes", {"bytes_sent": "sent"})
    frame_labels = {counter: label for counter, label in _FRAME_LABELS.items() if summary[counter]}
    frames_note = _plot_rates(frames_ax, result.rounds, timeline, "frames", frame_labels)
    _plot_by_phase(phase_ax, phases)
    sensor_note = " ".join(filter(None, [_plot_by_sensor(sensor_ax, result.sensors), _describe_fragments(summary)]))
    for ax in (bytes_ax, frames_ax, sensor_ax):
        ax.set_ylim(0, 1.08 * (max(ax.dataLim.y1, 0) or 1))
    scales.set_integer_ticks(phase_ax.xaxis, sensor_ax.yaxis)
    return style.annotate_figure(
        figure,
        ["Bytes on air", "Frames", "By phase", "By sensor"],
        ["A broadcast is sent once, and received or lost once per neighbor."],
        panel_notes=[bytes_note, frames_note, "", sensor_note],
    )


def _describe_fragments(summary: Mapping[str, Any]) -> str:
    """Return a footnote if the run of `summary` lost frames of messages that have several."""
    if not summary["frames_lost"] or summary["frames_sent"] <= summary["messages_sent"]:
        return ""
    delivery = summary["frames_received"] / (summary["frames_received"] + summary["frames_lost"])
    return f"Only messages with all their frames count as received; {100 * delivery:.4g} % of frames arrived."


def _plot_rates(ax: Axes, rounds: DataFrame, timeline: Timeline, noun: str, labels: Mapping[str, str]) -> str:
    """Plot on `ax` the rates of the counters in `labels`, which count `noun`, and return the footnote.

    They are differences of the cumulative counts in `rounds`, so each integral is the exact total.
    """
    edges, rounds, note = timeline.split_intervals(rounds, MAX_INTERVALS)
    for counter, label in labels.items():
        rates, color = (
            np.diff(rounds[counter]) / np.diff(edges),
            style.COLOURS[list(_FRAME_LABELS.values()).index(label)],
        )
        ax.stairs(
            rates,
            edges,
            baseline=None,
            color=color,
            lw=1,
            ls="--" if label == "lost" else "-",
            label=label,
            gid=counter,
        )
    ax.set_ylabel(f"{noun}\nper {timeline.unit_name}")
    ax.locator_params("y", nbins=4)
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    timeline.set_up_axis(ax)
    return note


def _aggregate_phases(phases: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, np.ndarray]]:
    """Return (name, counts) for `phases` in order; beyond `MAX_PHASES`, the smallest are summed."""
    rows = [(name, np.array([totals[counter] for counter in _PHASE_COUNTERS])) for name, totals in phases.items()]
    if len(rows) <= MAX_PHASES:
        return rows
    order = np.argsort([-counts[0] for _, counts in rows], kind="stable")
    largest, smallest = np.split(order, [MAX_PHASES - 1])
    remainder = f"{len(smallest):,} others", np.sum([rows[index][1] for index in smallest], axis=0)
    return [*(rows[index] for index in sorted(largest)), remainder]


def _plot_by_phase(ax: Axes, phases: list[tuple[str, np.ndarray]]) -> None:
    rows, counts = np.arange(len(phases)), np.array([counts for _, counts in phases])
    bars = ax.barh(rows, counts[:, 0], 0.7, color=style.COLOURS[0])
    ax.bar_label(bars, [f"{frame_count:,} frames" for frame_count in counts[:, 1]], padding=2, fontsize=6.5)
    ax.set_yticks(rows, [style.literal(name, 16) for name, _ in phases])
    ax.set(xlabel="bytes sent", xlim=(0, 1.85 * max(counts[:, 0].max(), 1)), ylim=(len(rows) - 0.4, -0.6))


def _plot_by_sensor(ax: Axes, sensors: DataFrame) -> str:
    """Plot the message counts of `sensors` on `ax`, and return the footnote."""
    is_ranked = len(sensors) > MAX_SENSORS
    rows = downsampling.sample_evenly(len(sensors), MAX_SENSORS)
    for index, (counter, label) in enumerate(_MESSAGE_LABELS.items()):
        counts = np.sort(sensors[counter])[::-1] if is_ranked else sensors[counter].to_numpy()
        marker_style = style.get_series_style(index)
        ax.plot(rows, counts[rows], ls="", ms=2.2, label=label, zorder=3 - index, gid=counter, **marker_style)
    ax.set(xlabel="sensors, by descending count" if is_ranked else "sensor id", ylabel="messages")
    if is_ranked:
        scales.set_integer_ticks(ax.xaxis)
        return f"{MAX_SENSORS} of {len(sensors):,} ranks; each series is sorted separately."
    ticks = rows[:: next(stride for stride in _TICK_STRIDES if stride * _MAX_TICKS >= len(rows))]
    labels = [style.literal(sensor_id, 12) for sensor_id in sensors["id"].iloc[ticks]]
    rotation: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, labels)) > 5 else {}
    ax.set_xticks(ticks, labels, **rotation)
    return ""
