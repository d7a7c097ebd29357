"""The delivery ratio, latency and lifetime of each sensor of a `collection`, against its hop count."""

import numpy as np
from matplotlib.figure import Figure

from wsnsim.plots import columns, downsampling, scales, style
from wsnsim.plots.spatial import MAX_SENSORS, compute_marker_size
from wsnsim.results.result import Result

_LABELS = {"delivery_ratio": "delivery ratio", "latency_s": "mean latency (s)", "lifetime_s": "lifetime (days)"}
_TITLES = "Delivery", "Latency", "Lifetime"
_DAY_S = 86_400


def figure(result: Result) -> Figure | None:
    """Return the figure, or None unless `result` is a `collection` in which a reading arrived."""
    if columns.get_protocol_kind(result) != "collection" or result.sensors["hop_count"].isna().all():
        return None
    indices, note = downsampling.sample_randomly(len(result.sensors), MAX_SENSORS, "sensors")
    sensors = result.sensors.iloc[indices]
    hop_counts = sensors["hop_count"].fillna(sensors["depth"].astype(float)).to_numpy(float)
    names = [name for name in _LABELS if name in sensors]
    figure, axes = style.panels([1.2] * len(names), sharex=True)
    marker_style = style.get_series_style(0)
    marker_style |= {"ms": compute_marker_size(len(sensors)), "mew": 0, "alpha": 0.6}
    for ax, name in zip(axes, names, strict=True):
        values = sensors[name].to_numpy(float) / (_DAY_S if name == "lifetime_s" else 1)
        ax.plot(hop_counts, values, ls="", gid=name, rasterized=style.should_rasterize(len(values)), **marker_style)
        ax.set_ylabel(_LABELS[name])
        ax.set_ylim(0, 1.08 * np.nanmax(values[np.isfinite(values)], initial=0) or 1)
        scales.set_integer_ticks(ax.xaxis)
    axes[-1].set_xlabel("mean hop count")
    return style.annotate_figure(figure, _TITLES[: len(names)], notes=["One marker for each sensor.", note])
