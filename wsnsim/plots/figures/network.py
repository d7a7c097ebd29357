"""The links, and the sensors colored by cluster or by value."""

import numpy as np
from matplotlib.figure import Figure

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import columns, downsampling, style, tracks
from wsnsim.plots.cluster_styles import DEAD, RELAY, StyledClusters
from wsnsim.plots.scales import select_finite
from wsnsim.plots.spatial import SpatialPlot
from wsnsim.plots.tree import plot_routing_tree
from wsnsim.results.result import Result

MAX_LINKS = 15_000
_MAX_PAIRS_IN_RANGE = 2_000_000
_AGREEMENT_TOLERANCE = 1e-6
"""Outputs agree if their range is at most this fraction of the range of the readings, or of their own magnitude."""
_AGGREGATES = "average", "maximum"
_ENSEMBLE_LABELS = {"nmi_local": "NMI of the local clustering", "objects": "objects observed"}
"""Color bar labels, by column, for ensemble clustering, whose sensors have no readings."""


def figure(result: Result, color: str | None = None) -> Figure:
    """Return the network figure of `result`. `color` names the column of `result.sensors` that colors the sensors."""
    if color is not None and color not in (choices := list(result.sensors.select_dtypes(["number", "bool"]))):
        raise InputError(f"unknown color '{color}'; {format_suggestion(str(color), choices)}")
    points = tracks.get_final_positions(result)
    if result.positions is None:
        pairs, is_bidirectional = columns.find_linked_pairs(result)
        time_note = "Positions and links at time 0." * bool(result.scenario["network"].get("mobility"))
    else:
        (pairs,), links_note = tracks.find_pairs_in_range(result, points[None], _MAX_PAIRS_IN_RANGE)
        is_bidirectional = np.ones(len(pairs), bool)
        time_note = f"At the end, {result.positions['time_s'].max():.6g} s. {links_note}".strip()
    if np.isfinite(points).all():
        plot = SpatialPlot(points, columns.get_position_labels(result))
    else:
        from wsnsim.plots.graph_layout import LAYOUT_NOTE, compute_layout

        plot = SpatialPlot(compute_layout(len(points), pairs), ())
        plot.ax.set_axis_off()
        plot.notes.append(LAYOUT_NOTE)
    indices, note = downsampling.sample_randomly(len(pairs), MAX_LINKS, "linked pairs")
    plot.plot_links(pairs[indices], is_bidirectional[indices])
    plot.notes += [note, time_note, "Outputs of the last period." * (result.periods is not None)]
    plot_routing_tree(plot, result)
    if "cluster" in result.sensors and color in (None, "cluster"):
        plot.plot_clusters(clusters := StyledClusters(result))
        if columns.has_position_readings(result):
            plot.plot_centroids(clusters.centroids, columns.get_epsilon(result), columns.fit_scale(result).unit)
    else:
        plot.plot_excluded(columns.get_dead_mask(result), DEAD)
        plot.plot_excluded(columns.get_relay_mask(result), RELAY)
        _plot_sensor_values(plot, result, color)
    return plot.finish_figure()


def _plot_sensor_values(plot: SpatialPlot, result: Result, column: str | None) -> None:
    """Color the sensors of `result` by `column` or, by default, by the first numeric output that differs among them.

    If all agree, only a built-in aggregate is colored by its readings: other protocols may not use theirs.
    """
    sensors = result.sensors
    if column is None and result.local_labels is not None:
        column = "nmi_local" if "nmi_local" in sensors else "objects"
    if column is None and columns.get_protocol_kind(result) == "collection":
        column = "delivery_ratio"
    outputs = list(sensors.filter(regex="^output_").select_dtypes(["number", "bool"]))
    if column := column or next((name for name in outputs if _has_distinct_values(result, name)), None):
        plot.plot_values(_get_values(result, column), _ENSEMBLE_LABELS.get(column) or _get_label(result, column))
    elif columns.get_protocol_kind(result) in _AGGREGATES:
        plot.plot_values(columns.get_readings(result)[:, 0], columns.get_reading_label(result, 0))
    else:
        values = select_finite(_get_values(result, outputs[0])) if outputs else np.empty(0)
        plot.plot_sensors(f"{_get_label(result, outputs[0])} = {values[0]:.6g}" if len(values) else None)


def _get_values(result: Result, column: str) -> np.ndarray:
    return result.sensors[column].to_numpy(float, na_value=np.nan)


def _get_label(result: Result, column: str) -> str:
    if column == "output_0" and "output_1" not in result.sensors:
        return "output"
    return style.literal(column.replace("output_", "output ", 1))


def _has_distinct_values(result: Result, column: str) -> bool:
    """Return whether the output `column` of `result` differs among the live sensors that have a reading."""
    values = _get_values(result, column)[~(columns.get_dead_mask(result) | columns.get_relay_mask(result))]
    if not len(finite := select_finite(values)):
        return False
    is_aggregate = columns.get_protocol_kind(result) in _AGGREGATES
    scale = np.ptp(select_finite(columns.get_readings(result))) if is_aggregate else abs(finite).max()
    tolerance = 0 if result.sensors[column].dtype.kind in "biu" else _AGREEMENT_TOLERANCE * scale
    return len(finite) < len(values) or np.ptp(finite) > tolerance
