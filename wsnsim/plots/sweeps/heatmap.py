"""A heat map of one metric of a sweep over two keys."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text

from wsnsim.plots import scales, style
from wsnsim.plots.sweeps import series
from wsnsim.results.sweep import SweepResult, format_significant

_MAX_ANNOTATED_CELLS = 150
_MIN_FONT_SIZE, _MAX_FONT_SIZE = 4.0, 6.0
_CHARACTER_WIDTH_EM = 0.64
_AXES_WIDTH_CHARACTERS = 38
"""The width that the cells and the y tick labels share."""


class _CellLabel(Text):
    """Text in a cell of size 1 by 1. It is scaled for `character_count` characters to fit, and hidden if too small."""

    character_count = 1

    def draw(self, renderer: RendererBase) -> None:
        corners = self.get_transform().transform([(0, 0), (1, 1)])
        width_pt, height_pt = abs(corners[1] - corners[0]) / renderer.points_to_pixels(1)
        size = min(_MAX_FONT_SIZE, 0.92 * width_pt / (_CHARACTER_WIDTH_EM * self.character_count), 0.8 * height_pt)
        self.set(fontsize=max(size, _MIN_FONT_SIZE), visible=bool(size >= _MIN_FONT_SIZE))
        super().draw(renderer)


def plot_heatmap(sweep: SweepResult, metric: str, x: str | None = None) -> Figure:
    """Return a heat map of the means of `metric` over the two dimensions of `sweep`, with the key `x` across."""
    layout = series.SeriesLayout(sweep, x)
    x_dimension, (y_dimension,), rows = layout.x_dimension, layout.series_dimensions, layout.rows
    means = series.get_intervals(sweep, metric)[0][rows]
    is_log = series.needs_log_scale(means, 200)
    unit = scales.AxisUnit(0) if is_log else scales.AxisUnit.from_values(means)
    means, norm = unit.scale_values(means), LogNorm() if is_log else Normalize()
    figure, (ax,) = style.panels([2.1])
    x_name, y_name = ", ".join(x_dimension.keys), ", ".join(y_dimension.keys)
    ax.set(xlabel=style.literal(x_name, 40), ylabel=style.literal(y_name, 36))
    edges = (np.arange(count + 1) - 0.5 for count in means.shape[::-1])
    colormap = colormaps["viridis"].with_extremes(bad=style.LIGHT_GRAY)
    mesh = ax.pcolormesh(*edges, means, cmap=colormap, norm=norm, gid="cells")
    mesh.set_rasterized(style.should_rasterize(means.size))
    ax.figure.colorbar(mesh, ax=ax, label=unit.format_label(series.get_metric_label(metric)), aspect=25, pad=0.03)
    series.set_category_ticks(ax.yaxis, y_dimension, max_count=11)
    width = _AXES_WIDTH_CHARACTERS - max(len(label.get_text()) for label in ax.get_yticklabels())
    series.set_category_ticks(ax.xaxis, x_dimension, max_count=min(11, width // 3), width=width)
    ax.spines[:].set_visible(False)
    is_incomplete = series.find_incomplete_points(sweep, metric)[rows]
    _annotate_cells(ax, means, np.ma.filled(norm(means.ravel()), 1), is_incomplete)
    notes = series.format_notes(sweep, metric, "Dot", has_intervals=False)
    missing_note = "Gray: no value." if np.isnan(means).any() else ""
    return style.annotate_figure(figure, notes=[*notes, missing_note])


def _annotate_cells(ax: Axes, means: np.ndarray, brightnesses: np.ndarray, is_incomplete: np.ndarray) -> None:
    """Mark the `is_incomplete` cells, and print `means` in contrast to `brightnesses` (0 to 1)."""
    y, x = np.nonzero(is_incomplete)
    ax.plot(x + 0.36, y + 0.3, "o", ms=2.5, mfc="white", mec="black", mew=0.4, gid="incomplete")
    if means.size > _MAX_ANNOTATED_CELLS or not np.isfinite(means).any():
        return
    rows, columns = np.argwhere(is_finite := np.isfinite(means)).T.tolist()
    texts = _format_cells(means[is_finite])
    for row, column, text, brightness in zip(rows, columns, texts, brightnesses[is_finite.ravel()], strict=True):
        label = _CellLabel(column, row, text, ha="center", va="center", color="black" if brightness > 0.5 else "white")
        label.character_count = max(map(len, texts))
        label.set_in_layout(False)
        ax.add_artist(label)


def _format_cells(values: np.ndarray) -> list[str]:
    """Return `values` as text with 3 significant digits, or up to 6 where fewer would make them all look equal."""
    for digits in range(3, 7):
        texts = [_format_compactly(value, digits) for value in values]
        if len(set(texts)) > 1 or np.ptp(values) == 0:
            break
    return texts


def _format_compactly(value: float, digits: int) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return format_significant(value, digits).replace(",", "")
    mantissa, exponent = f"{value:.{digits - 2}e}".split("e")
    return f"{mantissa}e{int(exponent)}"
