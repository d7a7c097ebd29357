"""The delivery probabilities of the links: histogram, symmetry, and dependence on length."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import Index

from wsnsim.plots import columns, downsampling, scales, spatial, style
from wsnsim.results.result import Result

MAX_LINKS = 10_000
_DELIVERY_LABEL = "delivery probability of a full frame"
_PROBABILITY_LIMITS = (-0.04, 1.04)


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if all links of `result` have the same delivery probability."""
    delivery = result.links["delivery"].to_numpy()
    if not len(delivery) or not np.ptp(delivery):
        return None
    sensor_count, points = len(result.sensors), columns.get_positions(result)
    source, target = columns.get_link_endpoints(result)
    indices, note = downsampling.sample_randomly(len(delivery), MAX_LINKS, "links")
    has_positions = np.isfinite(points).all()
    figure, axes = style.panels([1.2, 1.6, 1.5] if has_positions else [1.2, 1.6])
    axes[0].hist(delivery, 20, range=(0, 1), color=style.COLOURS[0], rwidth=0.9)
    axes[0].set(xlabel=_DELIVERY_LABEL, ylabel="links")
    scales.set_integer_ticks(axes[0].yaxis)
    link_keys = Index(source * sensor_count + target)
    reverse_indices = link_keys.get_indexer((target * sensor_count + source)[indices])
    reverse_delivery = np.where(reverse_indices < 0, 0, delivery[reverse_indices])
    _plot_scatter(axes[1], delivery[indices], reverse_delivery, "symmetry")
    axes[1].set(xlabel=_DELIVERY_LABEL, ylabel="reverse link", xlim=_PROBABILITY_LIMITS)
    if has_positions:
        lengths = np.hypot.reduce(points[source[indices]] - points[target[indices]], axis=1)
        unit = scales.AxisUnit.from_values(lengths)
        _plot_scatter(axes[2], unit.scale_values(lengths), delivery[indices], "length")
        axes[2].set(xlabel=unit.format_label("length (position units)"), ylabel="delivery probability")
    return style.annotate_figure(
        figure,
        ["Distribution", "Symmetry", "By length"],
        ["The links at time 0." * (result.positions is not None)],
        panel_notes=["", note, note][: len(axes)],
    )


def _plot_scatter(ax: Axes, x: np.ndarray, y: np.ndarray, gid: str) -> None:
    size, is_rasterized = spatial.compute_marker_size(len(x)), style.should_rasterize(len(x))
    ax.plot(x, y, "o", ms=size, mew=0, alpha=0.6, c=style.COLOURS[0], rasterized=is_rasterized, gid=gid)
    ax.set_ylim(_PROBABILITY_LIMITS)
