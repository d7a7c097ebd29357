"""A per-round metric against rounds, bytes, seconds or joules: a line for each point, with its interval band."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wsnsim.errors import InputError, format_list, format_suggestion
from wsnsim.plots import downsampling, scales, style
from wsnsim.plots.sweeps import lines, series
from wsnsim.results.curves import PROGRESS_COLUMNS, CurveFile
from wsnsim.results.statistics import RunningInterval
from wsnsim.results.sweep import SweepResult

_LINE_STYLES = ("-", "--", ":", "-.")
_MIN_LOG_Y_RATIO, _MIN_LOG_X_RATIO = 200, 30
_MAX_BAND_EXCESS = 1000


@dataclass
class _Extent:
    """The range of the curves of one point."""

    grid: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """The x values of the longest run."""
    first_end: float = np.inf
    """The last x value of the shortest run."""
    min_y: float = np.inf
    min_positive_y: float = np.inf
    max_y: float = -np.inf
    run_count: int = 0

    def add_run(self, x: np.ndarray, y: np.ndarray) -> None:
        finite = scales.select_finite(y)
        self.grid = x if x[-1] > self.grid[-1] else self.grid
        self.first_end, self.run_count = min(self.first_end, x[-1]), self.run_count + 1
        self.min_y, self.max_y = min(self.min_y, finite.min()), max(self.max_y, finite.max())
        self.min_positive_y = finite[finite > 0].min(initial=self.min_positive_y)


def plot_curves(
    sweep: SweepResult,
    x: str | None = None,
    y: str | None = None,
    by: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
) -> Figure | None:
    """Return a figure of the metric `y` against the column `x`, or None if no run of `sweep` has two values of `x`.

    The keys `by` select the color, and other varied keys the line style. `where` fixes keys at a value or a list of
    values. `xscale` and `yscale` are "linear" or "log".
    """
    if (curve_file := sweep.curve_file) is None:
        return None
    metrics = curve_file.list_metrics()
    x = _select_choice("x", "round" if x == "rounds" else x, PROGRESS_COLUMNS) or "bytes_sent"
    for name, scale in (("xscale", xscale), ("yscale", yscale)):
        _select_choice(name, scale, ("linear", "log"))
    candidates = _filter_points(sweep, where or {})
    points = candidates[downsampling.sample_evenly(len(candidates), 2 * series.MAX_SERIES)].tolist()
    labels, styles, keys = _style_points(sweep, points, by)
    extents: dict[int, _Extent] = {}
    for metric in [y] if _select_choice("y", y, [*metrics, *PROGRESS_COLUMNS]) and y else _rank_metrics(metrics):
        for point, *run in _iter_runs(sweep, curve_file, points, x, metric):
            extents.setdefault(point, _Extent()).add_run(*run)
        if extents:
            break
    if not extents:
        return None
    floor = _choose_log_floor(list(extents.values()), metric, yscale)
    grids = {point: np.union1d(extent.grid, extent.first_end) for point, extent in extents.items()}
    intervals = _compute_intervals(_iter_runs(sweep, curve_file, points, x, metric), grids, floor)
    bounds = np.hstack(list(intervals.values()))
    if floor is not None:  # The interval of a few runs can span many more decades than all their values.
        ceiling = _MAX_BAND_EXCESS * max(extent.max_y for extent in extents.values())
        bounds = np.where(bounds == 0, 0, bounds.clip(floor / _MAX_BAND_EXCESS, ceiling))

    figure, (ax,) = style.panels([2.1])
    all_y = lines.set_up_interval_axis(ax, bounds, metric, is_log=floor is not None)
    is_log_x = _set_up_x_axis(ax, x, np.array([grid[-1] for grid in grids.values()]), xscale)
    starts = np.cumsum([len(grid) for grid in grids.values()])[:-1]
    for (point, grid), coordinates in zip(grids.items(), np.split(all_y, starts, axis=1), strict=True):
        is_shown = grid > 0 if is_log_x else slice(None)
        _plot_band(ax, grid[is_shown], coordinates[:, is_shown], extents[point].first_end, styles[point])
    handles = [Line2D([], [], **styles[point]) for point in extents]
    series.add_legend_entries(figure, handles, [labels[point] for point in extents], keys)
    is_truncated = any(np.isnan(means[-1]) for means, _, _ in intervals.values())
    notes = _format_notes(sweep, list(extents.values()), floor, is_truncated)
    if len(extents) < len(candidates):
        notes.append(f"{len(extents)} of {len(candidates):,} points.")
    return style.annotate_figure(figure, notes=notes)


def _select_choice(option: str, value: Any, choices: Sequence[str]) -> str | None:
    """Return the `value` of `option` after checking that it is None or one of `choices`."""
    if value is not None and not (isinstance(value, str) and value in choices):
        hint = format_suggestion(str(value), choices) if choices else "the sweep has none"
        raise InputError(f"plot 'curves': unknown {option} '{value}'; {hint}")
    return value


def _rank_metrics(metrics: Sequence[str]) -> list[str]:
    """Return `metrics` in order of preference for the default y axis."""
    return sorted(metrics, key=lambda name: {"error": 0, "disagreement": 2, "converged": 3}.get(name, 1))


def _filter_points(sweep: SweepResult, where: Mapping[str, Any]) -> np.ndarray:
    """Return the indices of the points of `sweep` that have the values, or labels, in `where`."""
    if not isinstance(where, Mapping):
        raise InputError(f"plot 'curves': where should be a dict of varied keys and values, not {where!r:.60}")
    is_selected = np.ones(len(sweep.points), bool)
    for key, values in where.items():
        _select_choice("key in where", key, list(sweep.vary))
        cells, labels = sweep.vary[key], sweep.labels(key)
        cell_by_name = dict(zip([*labels, *cells], 2 * cells, strict=True))
        for value in (values := values if isinstance(values, list | tuple) else [values]):
            if value not in list(cell_by_name):
                raise InputError(f"plot 'curves': {key} has no value {value!r}; it has {format_list(labels)}")
        is_selected &= sweep.points[key].isin([cell_by_name[value] for value in values]).to_numpy()
    return np.flatnonzero(is_selected)


def _style_points(
    sweep: SweepResult, points: list[int], by: str | Sequence[str] | None
) -> tuple[dict[int, str], dict[int, dict[str, Any]], list[str]]:
    """Return the label and the line style of each of `points`, and the keys in the labels, starting with `by`."""
    by_keys: list[Any] = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    for key in by_keys:
        _select_choice("key in by", key, list(sweep.vary))
    table = sweep.points.iloc[points]
    keys = [key for key in dict.fromkeys([*by_keys, *sweep.vary]) if table[key].nunique() > 1]
    if by is None and len(points) > len(style.COLOURS):
        by_keys = sorted(keys, key=lambda key: -table[key].nunique())[:1]
    label_maps = {key: dict(zip(sweep.vary[key], sweep.labels(key), strict=True)) for key in keys}
    groups: dict[tuple[Any, ...], list[int]] = {}
    labels, styles = {}, {}
    for point in points:
        parts = {key: label_maps[key][table[key][point]] for key in keys}
        group_key = tuple(parts.get(key) for key in by_keys or keys)
        group = groups.setdefault(group_key, [])
        color_cycle, color_index = divmod(list(groups).index(group_key), len(style.COLOURS))
        cycle, style_index = divmod(len(group) + color_cycle, len(_LINE_STYLES))
        group.append(point)
        labels[point] = style.literal(", ".join(parts.values()), 44)
        styles[point] = {"color": style.COLOURS[color_index], "ls": _LINE_STYLES[style_index], "lw": 1.1 + 0.6 * cycle}
    return labels, styles, keys


def _iter_runs(
    sweep: SweepResult, curve_file: CurveFile, points: list[int], x: str, y: str
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the point and the columns `x` and `y` of each run of `points` in which `x` grows and `y` has a value."""
    for row, x_values, y_values in curve_file.iter_runs(x, y):
        if (point := row // sweep.replicates) in points and x_values[-1] > x_values[0] and np.isfinite(y_values).any():
            yield point, x_values, y_values


def _choose_log_floor(extents: list[_Extent], metric: str, yscale: str | None) -> float | None:
    """Return the smallest positive value of `metric` in `extents` if its axis is logarithmic, or else None."""
    floor, max_y = min(extent.min_positive_y for extent in extents), max(extent.max_y for extent in extents)
    is_possible = min(extent.min_y for extent in extents) >= 0 and max_y > 0
    if yscale == "log" and not is_possible:
        raise InputError(f"plot 'curves': yscale='log' needs positive values, and '{metric}' is negative or always 0")
    is_log = yscale == "log" if yscale else is_possible and max_y / _MIN_LOG_Y_RATIO >= floor
    return floor if is_log else None


def _compute_intervals(
    runs: Iterator[tuple[int, np.ndarray, np.ndarray]], grids: Mapping[int, np.ndarray], floor: float | None
) -> dict[int, np.ndarray]:
    """Return for each point the mean of its `runs` at its `grids`, and the bounds, as three rows.

    With a `floor`, the means are geometric, and 0 counts as `floor` unless all runs have it. A run that has ended keeps
    its last value, so that every mean covers the same runs. It is NaN where any run has no value yet, or no more.
    """
    accumulators = {point: RunningInterval(len(grid)) for point, grid in grids.items()}
    is_zero = {point: np.full(len(grid), floor is not None) for point, grid in grids.items()}
    for point, x, y in runs:
        is_valid, grid = np.isfinite(y), grids[point]
        has_last_value, x, y = is_valid[-1], x[is_valid], y[is_valid]
        is_zero[point] &= np.interp(grid, x, y) == 0
        y = y if floor is None else np.log(np.maximum(y, floor))
        accumulators[point].add_sample(np.interp(grid, x, y, left=np.nan, right=y[-1] if has_last_value else np.nan))
    intervals = {point: accumulator.compute_bounds() for point, accumulator in accumulators.items()}
    if floor is None:
        return intervals
    return {point: np.where(is_zero[point], 0 * rows, np.exp(rows)) for point, rows in intervals.items()}


def _set_up_x_axis(ax: Axes, column: str, ends: np.ndarray, xscale: str | None) -> bool:
    """Label the x axis for `column`; return whether it is logarithmic, by `xscale` or as the `ends` differ widely."""
    ax.set_xlabel(series.get_metric_label(column))
    if is_log := xscale == "log" if xscale else series.needs_log_scale(ends, _MIN_LOG_X_RATIO):
        series.set_log_x_axis(ax)
    elif column in ("round", "bytes_sent"):
        scales.set_integer_ticks(ax.xaxis)
    return is_log


def _plot_band(ax: Axes, x: np.ndarray, y: np.ndarray, first_end: float, line_style: dict[str, Any]) -> None:
    """Plot the mean and the bounds in `y`, and mark the mean at `first_end` if the line continues after it."""
    ax.fill_between(x, y[1], y[2], color=line_style["color"], alpha=0.2, lw=0, gid="band")
    ax.plot(x, y[0], gid="means", **line_style)
    if (is_marked := ((x == first_end) & (x < x[-1])) | downsampling.find_isolated(y[0])).any():
        ax.plot(x[is_marked], y[0][is_marked], "o", ms=3, color=line_style["color"], gid="first_end")


def _format_notes(sweep: SweepResult, extents: list[_Extent], floor: float | None, is_truncated: bool) -> list[str]:
    """Return the footnotes on the statistics of `extents`. `is_truncated` means that a line ends before its runs do."""
    counts = sorted({extent.run_count for extent in extents})
    count_text = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    statistic = "Means" if floor is None else "Geometric means"
    notes = [f"{statistic} of {count_text} runs, with 95 % intervals." if counts[-1] > 1 else "Single runs."]
    if counts[0] < sweep.replicates:
        notes.append("The other runs failed or have no value.")
    if any(extent.first_end < extent.grid[-1] for extent in extents):
        notes.append("From the dot on, runs that have ended keep their last value.")
    if floor is not None and counts[-1] > 1 and any(extent.min_y == 0 for extent in extents):
        notes.append(f"0 counts as {floor:.1g} unless all runs have it.")
    if is_truncated:
        notes.append("A line stops at a run's last finite value.")
    return notes
