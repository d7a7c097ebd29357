"""The states and positions of a run's sensors over time, for the trajectories, the replay and the animation."""

from typing import NamedTuple

import numpy as np
from pandas import Index

from wsnsim.plots import columns, downsampling, periods, tracks
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result

MAX_REPORT_TIMES = 300
_MOTION_FRAME_COUNT = 150
ENSEMBLE_NOTE = "The value is the weight of the first sensor's matrix in each estimate."


class History(NamedTuple):
    unit: str
    """What `times` count: "round", "step", "period", or "time" in seconds."""
    times: np.ndarray
    values: np.ndarray
    """The states by [time, sensor, element]."""
    times_s: np.ndarray
    """The simulated time of each of `times`."""
    labels: np.ndarray | None = None
    """In a periodic clustering, the cluster numbers by [time, sensor]."""


def load_history(result: Result, prefer_steps: bool = False) -> History:
    """Return the states of `result` by time if it has no rounds, else by round or, with `prefer_steps`, by step."""
    has_rounds, sensor_count = Timeline.from_result(result).is_rounds, len(result.sensors)
    if result.steps is not None:
        # Gossiping sensors restart at different times, so their reports do not line up by step.
        is_gossip = prefer_steps and columns.uses_gossip(result)
        if is_gossip or (not has_rounds and not columns.has_clustering_steps(result)):
            return _resample_reports(result)
        if prefer_steps or not result.summary["rounds"]:
            steps, values = columns.reshape_history(columns.tabulate_steps(result), "step", sensor_count)
            # Format 1 has no time_s in its steps.
            step_times_s = result.steps.reindex(columns=["step", "time_s"]).groupby("step")["time_s"].max()
            return History("step", steps, values, step_times_s[steps].to_numpy())
    rounds, values = columns.reshape_history(result.state, "round", sensor_count)
    times_s = np.interp(rounds, result.rounds["round"], result.rounds["time_s"])
    return History("round", rounds, values, times_s) if has_rounds else History("time", times_s, values, times_s)


def load_playback(result: Result, prefer_steps: bool = False) -> History:
    """Return the frames of a replay of `result`: by time if sensors move, else by period, else as `load_history`."""
    if result.periods is None:
        history = load_history(result, prefer_steps and result.positions is None)
    else:
        series = periods.Periods.from_result(result)
        history = History("period", series.numbers, series.outputs, series.numbers * series.period_s, series.labels)
    if result.positions is None or not (end_s := result.positions["time_s"].max()):
        return history
    max_count = int(np.clip(columns.MAX_STEP_ELEMENTS // max(history.values[0].size, 1), 2, _MOTION_FRAME_COUNT))
    times_s = np.linspace(0, end_s, max_count)
    rows = np.searchsorted(history.times_s, times_s, "right") - 1
    rows[0] = 0
    labels = None if history.labels is None else history.labels[rows]
    return History("time", times_s, history.values[rows], times_s, labels)


def _resample_reports(result: Result) -> History:
    """Return each sensor's latest report, or NaN before its first, from time 0 to the last report of `result`."""
    table, ids = result.table("steps").sort_values(["time_s", "step"]), Index(result.sensors["id"])
    report_times_s, values = table["time_s"].to_numpy(), columns.stack_columns(table, "value")
    max_count = int(np.clip(columns.MAX_STEP_ELEMENTS // (len(ids) * max(values.shape[1], 1)), 2, MAX_REPORT_TIMES))
    if len(times_s := np.union1d(0, report_times_s)) > max_count:
        times_s = np.linspace(0, times_s[-1], max_count)
    rows = np.full((len(times_s), len(ids)), -1)
    np.maximum.at(rows, (np.searchsorted(times_s, report_times_s), ids.get_indexer(table["id"])), np.arange(len(table)))
    rows = np.maximum.accumulate(rows)
    return History("time", times_s, np.where(rows[..., None] >= 0, values[rows], np.nan), times_s)


def list_outages(result: Result, unit: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sensor index, start and end of each outage of `result`, in `unit`: "round" or "s".

    The end is infinite for a sensor that is still dead, and the start is NaN if it was not recorded.
    """
    indices = np.flatnonzero(columns.get_dead_mask(result))
    starts = result.sensors.reindex(columns=[f"died_{unit}"]).to_numpy(float, na_value=np.nan)[indices, 0]
    ends = np.full(len(indices), np.inf)
    if (ended := result.outages) is None:
        return indices, starts, ends
    indices = np.append(Index(result.sensors["id"]).get_indexer(Index(ended["id"])), indices)
    return indices, np.append(ended[f"start_{unit}"], starts), np.append(ended[f"end_{unit}"], ends)


def compute_dead_masks(result: Result, history: History, frames: np.ndarray) -> np.ndarray:
    """Return which sensors of `result` are dead in the `frames` of `history`, by [frame, sensor].

    A failure after the last time of `history`, or at an unrecorded time, shows in its last frame.
    """
    indices, starts, ends = list_outages(result, "round" if history.unit == "round" else "s")
    times = np.maximum.accumulate(history.times if history.unit == "round" else history.times_s)
    starts = np.where(np.isinf(ends), np.fmin(starts, times[-1]), starts)
    is_dead = np.zeros((len(frames), len(result.sensors)), bool)
    for row, time in zip(is_dead, times[frames], strict=True):
        row[indices[(starts <= time) & (time < ends)]] = True
    is_dead[frames == len(times) - 1] |= columns.get_dead_mask(result)
    return is_dead


def has_spatial_states(result: Result, history: History) -> bool:
    """Return whether the first states of `history`, ignoring NaN, start with the x and y positions of `result`."""
    if history.values.shape[2] < 2 or result.periods is not None:
        return False
    states, positions = history.values[0, :, :2], columns.get_positions(result)[:, :2]
    is_valid = ~np.isnan(states)
    return bool(is_valid.any()) and np.array_equal(states[is_valid], positions[is_valid])


def sample_frames(history: History, max_count: int) -> np.ndarray:
    """Return up to `max_count` indices into `history`. The first rounds or steps, where states change most, stay."""
    if (count := len(history.times)) <= max_count or history.unit in ("time", "period"):
        return downsampling.sample_evenly(count, max_count)
    even_indices = downsampling.sample_evenly(count, max_count - max_count // 4)
    return np.union1d(np.arange(max_count // 4), even_indices)


def describe_frame(history: History, frame: int) -> str:
    """Return the title of the index `frame` into `history`."""
    time, end = history.times[[frame, -1]]
    if history.unit == "time":
        time, end = (float(f"{value:.4g}") for value in (time, end))
        return f"time {time:.12g} s of {end:.12g} s"
    start = f", at {history.times_s[frame]:.12g} s" * (history.unit == "period")
    return f"{history.unit} {time} of {end}{start}"


class NetworkFrames(NamedTuple):
    """A network in the plane. Each field has an entry per frame, or only one if the network is static."""

    points: np.ndarray
    """By [frame, sensor, axis]."""
    pairs: list[np.ndarray]
    """The linked pairs of sensor indices."""


def project_network(
    result: Result, times_s: np.ndarray, sensor_indices: np.ndarray, max_pair_count: int
) -> tuple[NetworkFrames, list[str]]:
    """Return the `sensor_indices` of `result` at `times_s`, with up to `max_pair_count` pairs per frame, and notes.

    A sample of the sensors has no pairs.
    """
    notes = ["Projected onto the x-y plane." * ("z" in result.sensors)]
    if result.positions is not None:
        points = tracks.interpolate_positions(result, times_s, sensor_indices)
        frame_pairs, note = tracks.find_pairs_in_range(result, points, max_pair_count)
        return NetworkFrames(points[..., :2], frame_pairs), [*notes, note]
    points, is_sampled = columns.get_positions(result), len(sensor_indices) < len(result.sensors)
    has_positions = np.isfinite(points).all()
    needs_pairs = not (has_positions and is_sampled)
    pairs = columns.find_linked_pairs(result)[0] if needs_pairs else np.empty((0, 2), int)
    if not has_positions:
        from wsnsim.plots.graph_layout import LAYOUT_NOTE, compute_layout

        points, notes = compute_layout(len(points), pairs), [LAYOUT_NOTE]
    indices, note = downsampling.sample_randomly(0 if is_sampled else len(pairs), max_pair_count, "linked pairs")
    notes.append("Links are omitted." if is_sampled else note)
    return NetworkFrames(points[None, sensor_indices, :2], [pairs[indices]]), notes
