"""The values that sensors gave to `log()`: their mean and range by round, or over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.plots import metric_panels, scales, style
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result

MAX_ROUNDS, MAX_TIMES = 1_000, 100


def figure(
    result: Result,
    x: str | None = None,
    y: str | Sequence[str] | None = None,
    label: str | None = None,
    yscale: str | None = None,
) -> Figure | None:
    """Return a panel for each logged name `y` of `result` against `x`, or None if nothing was logged.

    `label` is the legend entry, and `yscale` "linear" or "log".
    """
    if (logs := result.logs) is None:
        return None
    timeline, logged_names = Timeline.from_result(result, x), list(logs["name"].unique())
    names, note = metric_panels.select_names(y, logged_names, logged_names)
    if not names:
        return None
    figure, axes = style.panels([1.9 if len(names) == 1 else 1.3] * len(names))
    panel_notes = []
    for ax, name in zip(axes, names, strict=True):
        statistics, panel_note = _summarize_values(result, logs[logs["name"] == name], timeline)
        times, line_style = statistics.index.to_numpy(float), metric_panels.get_next_style(ax, "mean")
        metric_panels.add_curve(ax, times, statistics["mean"].to_numpy(), label=label, **line_style)
        for bound in ("min", "max"):
            bound_style = line_style | {"gid": bound, "lw": 0.5, "alpha": 0.45, "marker": "_"}
            metric_panels.add_curve(ax, times, statistics[bound].to_numpy(), **bound_style)
        metric_panels.fit_y_axis(ax, name, times[-1], yscale)
        timeline.set_up_axis(ax)
        panel_notes.append(panel_note)
    figure.align_ylabels()
    notes = ["The mean of the logged values, between their minimum and maximum.", note]
    return style.annotate_figure(figure, [""] * len(names), notes, panel_notes=panel_notes)


def _summarize_values(result: Result, rows: DataFrame, timeline: Timeline) -> tuple[DataFrame, str]:
    """Return the mean, min and max of the finite values in `rows`, by x on `timeline`, and a footnote."""
    x = timeline.locate_rows(result, rows)
    notes, max_count = [], MAX_ROUNDS if Timeline.from_result(result).is_rounds else MAX_TIMES
    if len(np.unique(x)) > max_count:
        width = np.ptp(x) / max_count
        x = x.min() + width * (((x - x.min()) // width).clip(max=max_count - 1) + 0.5)
        notes.append(f"Pooled in {max_count:,} intervals.")
    values = rows["value"].where(np.isfinite(rows["value"]))
    if missing_count := values.isna().sum():
        notes.append(f"Omitted as not finite: {missing_count:,}.")
    scale = 10.0 ** scales.AxisUnit.from_values(values.to_numpy()).exponent  # The sum must not overflow.
    return (values / scale).groupby(x).agg(["mean", "min", "max"]) * scale, " ".join(notes)
