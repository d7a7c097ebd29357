"""The energy of each sensor by radio state, and the number of live sensors over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wsnsim.plots import downsampling, history, scales, style
from wsnsim.radio.energy import RADIO_STATES
from wsnsim.radio.settings import Radio
from wsnsim.results.result import Result

MAX_SENSORS = 200
MAX_EVENTS = 2_000
_MAX_TICK_LABELS = 12


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` consumed no energy."""
    if not result.summary["energy_j"]:
        return None
    _, starts_s, ends_s = history.list_outages(result, "s")
    figure, axes = style.panels([1.9, 1.3] if len(starts_s) else [1.9])
    note = _plot_energy_by_sensor(axes[0], result)
    if len(starts_s):
        _plot_alive_count(axes[1], result, starts_s, ends_s)
    return style.annotate_figure(figure, ["By sensor", "Alive"], legend_columns=5, panel_notes=[note, ""])


def _plot_energy_by_sensor(ax: Axes, result: Result) -> str:
    """Plot the energies of `result` on `ax`, stacked by radio state, and return the footnote."""
    radio = Radio.model_validate(result.scenario["radio"])
    order = np.argsort(-result.sensors["energy_j"].to_numpy(), kind="stable")
    ranks = downsampling.sample_evenly(len(order), MAX_SENSORS)
    sensors = result.sensors.iloc[order[ranks]]
    energies_j = sensors[[f"{state}_s" for state in RADIO_STATES]].to_numpy() * radio.chip_model.watts
    edges, total_j = np.append(ranks, len(order)) + 0.5, np.zeros(len(sensors))
    for state, state_j, color in zip(RADIO_STATES, energies_j.T, style.COLOURS, strict=False):
        if state_j.any():
            baseline_j, total_j = total_j, total_j + state_j
            ax.stairs(total_j, edges, baseline=baseline_j, fill=True, color=color, label=state)
    if radio.battery_j and radio.battery_j < 3 * total_j.max():
        ax.axhline(radio.battery_j, color="black", lw=0.8, ls=(0, (4, 2)), label="battery")
    ax.set(xlabel="sensors, by descending energy", ylabel="energy (J)", xlim=edges[[0, -1]])
    ax.set_ylim(bottom=0)
    scales.set_integer_ticks(ax.xaxis)
    labels = [style.literal(sensor_id) for sensor_id in sensors["id"]]
    if len(labels) <= _MAX_TICK_LABELS and max(map(len, labels)) <= 3:
        ax.set_xticks(ranks + 1, labels)
        ax.set_xlabel("sensor id, by descending energy")
    return f"{MAX_SENSORS} of {len(order):,} ranks." if len(order) > MAX_SENSORS else ""


def _plot_alive_count(ax: Axes, result: Result, starts_s: np.ndarray, ends_s: np.ndarray) -> None:
    """Plot on `ax` how many sensors of `result` are outside the outages from `starts_s` to `ends_s`."""
    sensor_count, event_times_s = len(result.sensors), np.concatenate([starts_s, ends_s])
    order = np.argsort(event_times_s, kind="stable")[: np.isfinite(event_times_s).sum()]
    counts = sensor_count + np.where(order < len(starts_s), -1, 1).cumsum()
    indices = downsampling.sample_evenly(len(order), MAX_EVENTS)
    times_s = [0, *event_times_s[order[indices]], result.summary["time_s"]]
    alive_counts = [sensor_count, *counts[indices]]
    ax.step(times_s, [*alive_counts, alive_counts[-1]], where="post", color=style.GRAY, gid="alive")
    ax.set(xlabel="time (s)", ylabel="sensors", ylim=(0, 1.08 * sensor_count))
    scales.set_integer_ticks(ax.yaxis)
