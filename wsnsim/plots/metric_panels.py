"""What the plots of metrics and logs share: the choice of names, and a y axis that suits all curves on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import downsampling, scales, style

MAX_PANELS = 6
_MIN_LOG_RATIO = 50


def select_names(y: str | Sequence[str] | None, defaults: list[str], choices: list[str]) -> tuple[list[str], str]:
    """Return the names in `y`, which must be among `choices`, or the first `defaults`, and a footnote."""
    if y is None:
        note = f"The first {MAX_PANELS} of {len(defaults):,} names." * (len(defaults) > MAX_PANELS)
        return defaults[:MAX_PANELS], note
    names = list(y) if isinstance(y, list | tuple) else [y]
    for name in names:
        if name not in choices:
            raise InputError(f"unknown y '{name}'; {format_suggestion(str(name), choices)}")
    return list(map(str, names)), ""


class Curve(Line2D):
    """A line that keeps its unscaled `values`, so that it follows the y axis when another curve changes the scale."""

    def __init__(self, x: np.ndarray, values: np.ndarray, **line_style: Any) -> None:
        super().__init__(x, np.full(len(x), np.nan), **line_style)
        self.values = values


def get_next_style(ax: Axes, gid: str) -> dict[str, Any]:
    """Return the color and marker of the next curve with `gid` on `ax`."""
    return style.get_series_style(sum(line.get_gid() == gid for line in ax.lines)) | {"gid": gid}


def add_curve(ax: Axes, x: np.ndarray, values: np.ndarray, **line_style: Any) -> None:
    """Add `values` against `x` to `ax`, with markers where a line would be invisible. Then call `fit_y_axis`."""
    ax.add_line(Curve(x, values, markevery=list(np.flatnonzero(downsampling.find_isolated(values))), **line_style))


def fit_y_axis(ax: Axes, name: str, end: float, yscale: str | None, clip_negligible: bool = False) -> None:
    """Scale `ax` for all its curves and for x from 0 to `end`, and label the y axis `name`.

    `yscale` is "linear" or "log". By default it is "log" for non-negative values that span a factor of over 50.
    With `clip_negligible`, isolated values at the level of numerical error go below a break in a logarithmic axis.
    """
    if yscale not in (None, "linear", "log"):
        raise InputError(f"yscale must be 'linear' or 'log', not {yscale!r}")
    curves = [line for line in ax.lines if isinstance(line, Curve)]
    values = np.concatenate([curve.values for curve in curves])
    finite = scales.select_finite(values)
    positive, is_signed = finite[finite > 0], (finite < 0).any()
    if yscale == "log" and is_signed:
        raise InputError(f"yscale='log': '{name}' has negative values, down to {finite.min():.3g}")
    is_wide = not is_signed and len(positive) > 0 and positive.max() / _MIN_LOG_RATIO > positive.min()
    is_log = yscale == "log" if yscale else is_wide
    for line in [line for line in ax.lines if line.get_gid() == scales.AXIS_BREAK_GID]:
        line.remove()
    unit = scales.AxisUnit(0) if is_log else scales.AxisUnit.from_values(values)
    if is_log:
        y = scales.set_log_y_axis(ax, values, scales.find_negligible_bound(values) if clip_negligible else 0)
    else:
        y = unit.scale_values(values)
        ax.set(yscale="linear", autoscaley_on=True, axisbelow=True)
        ax.grid(axis="y")
    for curve, curve_y in zip(curves, np.split(y, np.cumsum([len(curve.values) for curve in curves])), strict=False):
        curve.set_ydata(curve_y)
    previous_end = ax.dataLim.x1
    ax.relim()
    ax.update_datalim([(0, 1), (max(end, previous_end), 1)], updatey=False)
    ax.autoscale_view()
    ax.set_ylabel(unit.format_label(style.literal(name)))
