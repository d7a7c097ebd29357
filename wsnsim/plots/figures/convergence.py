"""Disagreement between sensors by round, and the maximum displacement by clustering step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.clustering import hk
from wsnsim.plots import columns, downsampling, scales, style
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result

MAX_CALLS = 60
"""With more consensus calls, one panel shows their envelope and another the first calls."""
ENVELOPE_INTERVAL_COUNT = 150
_DETAIL_CALL_COUNT = 7
_VOTING_PHASES = ("election", "kmeans vote", "refine vote")
_MAX_ZERO_MARKERS = 400
_MAX_LARGE_MARKERS = 40
_ROUNDING_NOISE_RATIO = 1e-9


def figure(result: Result, x: str | None = None) -> Figure | None:
    """Return the figure against the timeline `x`, or None if `result` recorded neither disagreement nor steps."""
    # By title, a function that plots the panel and returns its footnote.
    panels: dict[str, Callable[[Axes], str]] = {}
    timeline = Timeline.from_result(result, x)
    # Voting phases exchange ids and random priorities, which are not in the units of the values.
    is_voting = result.rounds["phase"].isin(_VOTING_PHASES)
    rounds = result.rounds.assign(disagreement=result.rounds["disagreement"].mask(is_voting))
    disagreement = rounds["disagreement"].to_numpy()
    if columns.uses_gossip(result):
        if result.periods is None and result.steps is not None:
            panels["Unsettled sensors"] = partial(_plot_unsettled_count, result, timeline)
    elif result.periods is None and _has_spreading_reports(result):
        panels["Unsettled sensors"] = partial(_plot_unsettled_count, result, timeline)
    elif result.summary["rounds"] and np.isfinite(disagreement[1:]).any():
        if len(call_starts := _find_call_starts(disagreement)) > MAX_CALLS:
            first_rounds = rounds[: call_starts[_DETAIL_CALL_COUNT]]
            panels["All consensus calls"] = partial(_plot_envelope, rounds, timeline)
            panels["The first calls"] = partial(_plot_disagreement, first_rounds, timeline)
        else:
            panels["Consensus calls"] = partial(_plot_disagreement, rounds, timeline)
    if columns.has_clustering_steps(result) and result.steps is not None:
        steps, states = columns.reshape_history(columns.tabulate_steps(result), "step", len(result.sensors))
        if len(steps) > 1:
            title = "Opinions" if columns.get_protocol_kind(result) == "hk" else "Centroids"
            panels[title] = partial(_plot_displacements, result, steps, states)
    if not panels:
        return None
    figure, axes = style.panels([1.9 if len(panels) == 1 else 1.6] * len(panels))
    notes = [plot_panel(ax) for plot_panel, ax in zip(panels.values(), axes, strict=True)]
    return style.annotate_figure(figure, list(panels), panel_notes=notes)


def _has_spreading_reports(result: Result) -> bool:
    """Return whether the disagreement of `result` grows only because more sensors report, as with hop counts.

    Such states are no estimates of a common value. The disagreement of a diverging consensus still changes after every
    sensor has reported.
    """
    steps, rounds = result.steps, result.rounds
    if steps is None or "time_s" not in steps or columns.get_protocol_kind(result) in columns.STEP_LABELS:
        return False
    first_reports = steps[steps["step"] == 0]
    if first_reports["round"].min() > 1 or first_reports["time_s"].nunique() < 2:
        return False
    disagreement = rounds["disagreement"][rounds["round"] > 0].dropna()
    after_last_join = disagreement[rounds["time_s"] >= first_reports["time_s"].max()]
    return bool(disagreement.is_monotonic_increasing and after_last_join.nunique() <= 1)


def _plot_unsettled_count(result: Result, timeline: Timeline, ax: Axes) -> str:
    """Plot on `ax` how many sensors of `result` have not yet reported their final state; return the footnote."""
    steps = result.table("steps")
    values, sensor_count = steps.filter(like="value_").fillna(np.inf), len(result.sensors)
    changes = steps[values.ne(values.groupby(steps["id"]).shift()).any(axis=1)]
    final_reports = changes.groupby("id").last()
    x = np.sort(timeline.locate_rows(result, final_reports))
    counts = sensor_count - np.arange(len(x) + 1)
    ax.step(np.append(0, x), counts, where="post", color=style.COLOURS[0], gid="unsettled")
    ax.set(ylabel="sensors without\ntheir final state", ylim=np.array([-0.03, 1.05]) * sensor_count)
    scales.set_integer_ticks(ax.yaxis)
    timeline.set_up_axis(ax)
    return f"{counts[-1]:,} of {sensor_count:,} sensors never reported a state." if counts[-1] else ""


def _find_call_starts(disagreement: np.ndarray) -> np.ndarray:
    """Return the indices at which `disagreement` follows a NaN or more than doubles, above rounding noise."""
    previous, current = disagreement[:-1], disagreement[1:]
    noise_level = _ROUNDING_NOISE_RATIO * np.fmax.accumulate(previous)
    is_jump = np.isfinite(current) & ~(current <= np.maximum(2 * previous, noise_level))
    # Consecutive jumps belong to one diverging call.
    return 1 + np.flatnonzero(np.diff(is_jump.astype(int), prepend=0) > 0)


def _set_up_disagreement_axes(
    rounds: DataFrame, timeline: Timeline, ax: Axes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale and label `ax` for `rounds`; return the x and y coordinates and a mask of the zeros."""
    x, disagreement = rounds[timeline.column].to_numpy(), rounds["disagreement"].to_numpy()
    ax.set_ylabel("disagreement\n(value units)")
    timeline.set_up_axis(ax)
    ax.set_xlim(np.array([-0.02, 1.02]) * (x[-1] or 1))
    return x, scales.set_log_y_axis(ax, disagreement), disagreement == 0


def _plot_disagreement(rounds: DataFrame, timeline: Timeline, ax: Axes) -> str:
    x, y, is_zero = _set_up_disagreement_axes(rounds, timeline, ax)
    positive = np.where(is_zero, np.nan, y)
    is_isolated = downsampling.find_isolated(positive)
    ax.plot(x, positive, color=style.COLOURS[0], gid="disagreement")
    ax.plot(x[is_isolated], positive[is_isolated], ls="", ms=2, **style.get_series_style(0))
    _plot_zeros(ax, x[is_zero], y[is_zero])
    return "Gaps: floods, votes, or no finite value." if np.isnan(y).any() else ""


def _plot_envelope(rounds: DataFrame, timeline: Timeline, ax: Axes) -> str:
    x, y, is_zero = _set_up_disagreement_axes(rounds, timeline, ax)
    positive, color = np.where(is_zero, np.nan, y), style.COLOURS[0]
    edges = downsampling.sample_evenly(len(x), ENVELOPE_INTERVAL_COUNT + 1)
    low, high = (ufunc.reduceat(positive, edges[:-1]) for ufunc in (np.fmin, np.fmax))
    ax.stairs(high, x[edges], baseline=low, fill=True, color=color, alpha=0.35, gid="band")
    for bound in (low, high):
        ax.stairs(bound, x[edges], baseline=None, color=color, linewidth=0.6)
    _plot_zeros(ax, x[is_zero], y[is_zero])
    return f"Band: range of the positive values in each of {len(edges) - 1} intervals."


def _plot_zeros(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    if len(x):
        # Of markers that would overlap, only the first is plotted.
        indices = np.unique(x * _MAX_ZERO_MARKERS // (x[-1] or 1), return_index=True)[1]
        ax.plot(x[indices], y[indices], ls="", ms=2, label="exactly 0", gid="zeros", **style.get_series_style(1))


def _compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the Euclidean norms of `vectors` along the last axis, without overflow."""
    return np.hypot.reduce(vectors, axis=-1, initial=0.0)


def _plot_displacements(result: Result, steps: np.ndarray, states: np.ndarray, ax: Axes) -> str:
    displacements = np.fmax.reduce(_compute_norms(np.diff(states, axis=0)), axis=1)
    next_displacement = _predict_next_displacement(result, states[-1])
    values = np.append(displacements, next_displacement)
    y = scales.set_log_y_axis(ax, values, scales.find_negligible_bound(values))
    is_zero, line_style = displacements == 0, style.get_series_style(0)
    if np.isfinite(y[-1]):
        hollow_style: dict[str, Any] = line_style | {"ls": ":", "mfc": "white", "markevery": [1], "gid": "next"}
        ax.plot([steps[-1], steps[-1] + 1], y[-2:], label="next step", **hollow_style)
    size = 3 if len(displacements) <= _MAX_LARGE_MARKERS else 1
    positive = np.where(is_zero, np.nan, y[:-1])
    ax.plot(steps[1:], positive, ms=size, gid="displacements", **line_style)
    _plot_zeros(ax, steps[1:][is_zero], y[:-1][is_zero])
    step_label = columns.STEP_LABELS[columns.get_protocol_kind(result)]
    ax.set(xlabel=step_label, ylabel="max. displacement\n(reading units)")
    scales.set_integer_ticks(ax.xaxis)
    stride = np.diff(steps).max()
    return f"A displacement spans up to {stride:,} steps." if stride > 1 else ""


def _predict_next_displacement(result: Result, final_states: np.ndarray) -> float:
    """Return the maximum displacement in one more centralized step from `final_states`.

    It is near 0 if `result` reached a fixed point, and NaN if no live sensor has a finite state.
    """
    is_valid = ~columns.get_dead_mask(result) & np.isfinite(final_states).all(axis=1)
    if not is_valid.any():
        return np.nan
    scale, states = columns.fit_scale(result), final_states[is_valid]
    if columns.get_protocol_kind(result) == "hk" and (epsilon := columns.get_epsilon(result)) is not None:
        opinions = scale.to_scaled(states)
        next_opinions = hk.evolve_opinions(opinions, epsilon, 1).opinions
        return _compute_norms((next_opinions - opinions) * scale.unit).max()
    residuals = DataFrame(columns.get_readings(result)[is_valid] - states)
    mean_residuals = residuals.groupby(result.sensors["cluster"].to_numpy()[is_valid]).mean()
    return _compute_norms(mean_residuals.to_numpy()).max()
