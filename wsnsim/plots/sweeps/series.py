"""A sweep's points as series along one key, and the axes and footnotes that its figures share."""

import math
import textwrap
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import downsampling, scales, style
from wsnsim.results.sweep import SweepResult

MAX_SERIES = 8
_METRIC_LABELS = {
    "bytes_sent": "bytes sent",
    "time_s": "time (s)",
    "energy_j": "energy (J)",
    "nmi": "NMI",
    "nmi_centralized": "NMI, centralized",
    "nmi_local": "NMI, local",
    "ari_centralized": "ARI against centralized",
    "lifetime_s": "lifetime (s)",
    "projected_lifetime_s": "projected lifetime (s)",
}


class Series(NamedTuple):
    label: str
    rows: np.ndarray
    """Row indices of `SweepResult.points`, in the order of the x axis."""


class Dimension(NamedTuple):
    """A varied key, or several zipped ones, with the values in plotting order: ascending if numeric."""

    keys: list[str]
    name: str
    labels: list[str]
    values: np.ndarray | None
    """The coordinates, if the dimension is numeric."""
    order: np.ndarray
    """The index of each value in `SweepResult.vary`."""

    @classmethod
    def from_keys(cls, sweep: SweepResult, keys: list[str], x_key: str | None) -> Self:
        """Return the dimension of `keys`. Zipped keys are numeric if all are, or by `x_key` if that is."""
        numeric_keys = [key for key in keys if not isinstance(sweep.vary[key][0], str)]
        candidates = [x_key] if x_key in numeric_keys else keys if numeric_keys == keys else []
        lead = next((key for key in candidates if len(set(sweep.vary[key])) == len(sweep.vary[key])), None)
        labels = [", ".join(parts) for parts in zip(*map(sweep.labels, keys), strict=True)]
        order = np.argsort(sweep.vary[lead]) if lead else np.arange(len(labels))
        values = np.array(sweep.vary[lead])[order] if lead else None
        return cls(keys, lead or ", ".join(keys), [labels[index] for index in order], values, order)


class SeriesLayout:
    """The assignment of a sweep's dimensions to the x axis and to series.

    Attributes:
        x_dimension: That of `x_key`, or else the one with the most values, preferring numeric ones.
        series_dimensions: The others; each combination of their values is a series.
        x: The x coordinate of each value of `x_dimension`, ascending.
        rows: Row indices of `SweepResult.points` by [series, x].
        series: Up to `MAX_SERIES` series; `note` is a footnote if there are more.
    """

    def __init__(self, sweep: SweepResult, x_key: str | None = None) -> None:
        if x_key is not None and x_key not in sweep.varied:
            raise InputError(f"x: the sweep does not vary '{x_key}'; {format_suggestion(str(x_key), sweep.varied)}")
        all_dimensions = (Dimension.from_keys(sweep, keys, x_key) for keys in sweep.dimensions)
        dimensions = [dimension for dimension in all_dimensions if len(dimension.order) > 1]
        ranks = [(x_key in item.keys, item.values is not None, len(item.order)) for item in dimensions]
        x_index = ranks.index(max(ranks))
        rows = np.arange(len(sweep.points)).reshape([len(dimension.order) for dimension in dimensions])
        rows = rows[np.ix_(*(dimension.order for dimension in dimensions))]
        self.rows = np.moveaxis(rows, x_index, -1).reshape(-1, rows.shape[x_index])
        self.x_dimension, self.series_dimensions = dimensions.pop(x_index), dimensions
        values = self.x_dimension.values
        self.is_numeric = values is not None
        self.x: np.ndarray = self.x_dimension.order if values is None else values
        self.series_keys = [key for dimension in dimensions for key in dimension.keys]
        labels = [", ".join(parts) for parts in product(*(dimension.labels for dimension in dimensions))]
        self.series = [
            Series(style.literal(labels[index], 44), self.rows[index])
            for index in downsampling.sample_evenly(len(labels), MAX_SERIES)
        ]
        self.note = f"{MAX_SERIES} of {len(labels):,} series." if len(labels) > MAX_SERIES else ""


def get_metric_label(metric: str) -> str:
    """Return the axis label of `metric`."""
    label = f"mean {metric}" if metric.startswith("output_") else metric
    return _METRIC_LABELS.get(metric) or style.literal(label.replace("_", " "), 36)


def get_intervals(sweep: SweepResult, metric: str) -> np.ndarray:
    """Return three rows: the mean, lower and upper bound of `metric` at each point of `sweep`."""
    return sweep.points[[f"{metric}_{statistic}" for statistic in ("mean", "low", "high")]].to_numpy(float).T


def needs_log_scale(values: np.ndarray, min_ratio: float) -> bool:
    """Return whether the finite `values` are positive and span a factor of `min_ratio` or more."""
    finite = scales.select_finite(values)
    return len(finite) > 1 and finite.min() > 0 and finite.max() >= min_ratio * finite.min()


def set_log_x_axis(ax: Axes) -> None:
    """Make the x axis of `ax` logarithmic, without minor tick labels."""
    ax.set_xscale("log")
    ax.xaxis.set_minor_formatter(NullFormatter())


def find_incomplete_points(sweep: SweepResult, metric: str) -> np.ndarray:
    """Return a mask of the points of `sweep` with a run that is unconverged or lacks `metric`."""
    points = sweep.points
    return ((points[f"{metric}_n"] < points["runs"]) | (points["unconverged"] > 0)).to_numpy()


def plot_means(ax: Axes, x: np.ndarray, y: np.ndarray, is_hollow: np.ndarray, index: int) -> None:
    """Plot the markers of series `index` at `x` and `y`, filled except where `is_hollow`."""
    size, marker_style = 3.5 if len(x) <= 25 else 2, style.get_series_style(index)
    ax.plot(x[~is_hollow], y[~is_hollow], ls="", ms=size, gid="means", **marker_style)
    ax.plot(x[is_hollow], y[is_hollow], ls="", ms=size + 1, mfc="white", mew=0.7, gid="incomplete", **marker_style)


def format_notes(sweep: SweepResult, metric: str, marker_name: str = "Hollow", has_intervals: bool = True) -> list[str]:
    """Return the footnotes on the replicates of `sweep` and on points incomplete in `metric`."""
    suffix = ", with 95 % intervals" if has_intervals else ""
    return [
        f"Means of {sweep.replicates:,} runs{suffix}." if sweep.replicates > 1 else "Single runs.",
        f"{marker_name}: some runs failed, did not converge or have no value."
        if find_incomplete_points(sweep, metric).any()
        else "",
    ]


def add_legend(figure: Figure, series: list[Series], keys: list[str], line_style: str) -> None:
    """Add a legend of the markers of `series` on lines of `line_style`, titled with `keys`."""
    handles = [Line2D([], [], ls=line_style, **style.get_series_style(index)) for index in range(len(series))]
    add_legend_entries(figure, handles, [label for label, _ in series], keys)


def add_legend_entries(figure: Figure, handles: list[Line2D], labels: list[str], keys: list[str]) -> None:
    """Add a legend of `handles` and `labels`, titled with `keys` if there are any, and enlarge `figure` to fit it."""
    if keys:
        widths = np.cumsum(sorted((len(label) + 7 for label in labels), reverse=True))
        row_count = math.ceil(len(labels) / max(1, int((widths <= 56).sum())))
        figure.legend(
            handles,
            labels,
            loc="outside upper center",
            ncols=math.ceil(len(labels) / row_count),
            title=textwrap.fill(", ".join(style.literal(key, 40) for key in keys), 56),
            title_fontsize=7,
            handlelength=2,
        )
        figure.set_figheight(figure.get_figheight() + 0.15 * (1.5 + row_count))


def set_category_ticks(axis: Axis, dimension: Dimension, max_count: int = 12, width: int = 44) -> None:
    """Label the positions 0, 1, ... of `axis` with up to `max_count` of the values of `dimension`.

    Labels of an x axis are rotated unless they fit side by side in `width` characters.
    """
    ticks = downsampling.sample_evenly(len(dimension.labels), max_count)
    labels = [style.literal(dimension.labels[index]) for index in ticks]
    spacing = width * np.diff(ticks).min() / len(dimension.labels)
    is_rotated = isinstance(axis, XAxis) and max(map(len, labels)) + 1 > spacing
    rotation: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    rotation = rotation if spacing >= 3 else {"rotation": 90}
    axis.set_ticks(ticks, labels, **(rotation if is_rotated else {}))
