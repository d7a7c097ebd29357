"""Each sensor's reported state by step or, if none was reported, its state by round. Without rounds, by time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from wsnsim.plots import columns, downsampling, history, scales, style
from wsnsim.plots.cluster_styles import StyledClusters
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result

MAX_SENSORS = 300
MAX_TIMES = 300
MAX_PANELS = 3
_MAX_LINEAR_AXIS_ROUNDS = 100


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` has no finite state, has periods, or is of ensemble clustering."""
    if result.local_labels is not None or result.periods is not None:
        return None
    kind = columns.get_protocol_kind(result)
    time_unit, times, values, *_ = history.load_history(result, prefer_steps=True)
    if kind == "size" and not columns.uses_gossip(result):
        averaging = result.rounds[result.rounds["phase"] == "size average"]
        is_selected = np.isin(times, averaging["time_s" if time_unit == "time" else "round"])
        times, values = times[is_selected], values[is_selected]
    finite_dimensions = np.flatnonzero(np.isfinite(values).any(axis=(0, 1)))
    if not len(dimensions := finite_dimensions[:MAX_PANELS]):
        return None
    is_log_time = time_unit == "round" and times[-1] > _MAX_LINEAR_AXIS_ROUNDS
    rows = _sample_times(len(times), is_log_time)
    # Without rounds a state holds until the next one, so each is also drawn at the next time.
    value_rows, time_rows = (rows.repeat(2)[:-1], rows.repeat(2)[1:]) if time_unit == "time" else (rows, rows)
    indices, note = downsampling.sample_randomly(values.shape[1], MAX_SENSORS, "sensors")
    clusters = StyledClusters(result) if "cluster" in result.sensors else None
    groups = clusters.group_by_style(indices) if clusters else [(indices, style.get_series_style(0))]
    figure, axes = style.panels([1.9 if len(dimensions) == 1 else 1.4] * len(dimensions), sharex=True)
    for ax, dimension in zip(axes, dimensions, strict=True):
        series = values[value_rows, :, dimension].T
        unit = scales.AxisUnit.from_values(series[indices])
        for group, line_style in groups:
            _plot_lines(ax, times[time_rows], unit.scale_values(series[group]), line_style, len(indices))
        ax.set_ylabel(unit.format_label(columns.get_state_label(result, dimension, values.shape[2])))
        if time_unit == "time":
            Timeline("time_s").set_up_axis(ax)
        else:
            _set_up_time_axis(ax, columns.STEP_LABELS.get(kind, time_unit), is_log_time)
        if time_unit == "step" and kind in columns.STEP_LABELS and not columns.has_clustering_steps(result):
            ax.set(xlabel="", xticks=[0, 1], xticklabels=["reading", "centroid"])
        ax.set_xlim(times[0], 1.03 * (times[-1] or 1))
    for ax in figure.axes:
        ax.label_outer()
    notes = [note, clusters.note if clusters else ""]
    if len(dimensions) < len(finite_dimensions):
        notes.append(f"The first {len(dimensions)} of {len(finite_dimensions):,} dimensions.")
    if time_unit != "time" and len(rows) < times[-1] - times[0] + 1:
        notes.append(f"Lines connect {len(rows):,} recorded {time_unit}s.")
    elif time_unit == "time":
        notes.append(f"States at {len(rows):,} times.")
    if not np.isfinite(values[rows][:, indices][..., dimensions]).all():
        notes.append("Gaps: no finite value.")
    figure.align_ylabels()
    return style.annotate_figure(figure, notes=notes, legend_columns=4)


def _sample_times(time_count: int, is_log_time: bool) -> np.ndarray:
    """Return indices below `time_count`, evenly spaced on a linear or logarithmic axis."""
    if is_log_time and time_count > MAX_TIMES:
        return np.unique(np.geomspace(1, time_count, MAX_TIMES).round().astype(int)) - 1
    return downsampling.sample_evenly(time_count, MAX_TIMES)


def _plot_lines(ax: Axes, times: np.ndarray, series: np.ndarray, line_style: dict[str, Any], total_count: int) -> None:
    """Plot each row of `series` against `times`, sized for a panel of `total_count` lines."""
    points = np.stack(np.broadcast_arrays(times, series), axis=-1)
    width = float(np.clip(5 / np.sqrt(total_count), 0.3, 1.0))
    ax.add_collection(LineCollection(list(points), color=line_style["color"], lw=width, alpha=0.75))
    has_marker = downsampling.find_isolated(series)
    has_marker[:, -1] = True
    if len(markers := np.unique(points[has_marker & np.isfinite(series)], axis=0)):
        is_rasterized = style.should_rasterize(len(markers))
        ax.plot(*markers.T, ls="", zorder=3, clip_on=False, rasterized=is_rasterized, **line_style)


def _set_up_time_axis(ax: Axes, label: str, is_log_time: bool) -> None:
    if is_log_time:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        scales.set_integer_ticks(ax.xaxis)
    ax.set_xlabel(f"{label} (logarithmic from 1)" if is_log_time else label)
