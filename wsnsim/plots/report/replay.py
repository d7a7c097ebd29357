"""The recorded states of a run, downsampled and quantized for the animation in replay.js."""

import base64
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from pandas import Index

from wsnsim.plots import downsampling, history, periods
from wsnsim.plots.scales import AxisUnit
from wsnsim.results.result import Result

MAX_SENSORS, MAX_LINKS, MAX_FRAMES, MAX_ELEMENTS = 3_000, 12_000, 2_000, 400_000
_MAX_DIMENSIONS = 3
_MISSING_LEVEL = 2**16 - 1
"""The quantization level of a non-finite value; replay.js has the same constant."""


def build_replay(result: Result) -> dict[str, Any] | None:
    """Return the JSON input of replay.js, or None if `result` recorded no finite state."""
    states = history.load_playback(result)
    time_unit, times, values, times_s, labels = states
    dimension_count, values = values.shape[2], values[..., :_MAX_DIMENSIONS]
    if not np.isfinite(values).any():
        return None
    indices, sample_note = downsampling.sample_randomly(len(result.sensors), MAX_SENSORS, "sensors")
    max_frame_count = min(MAX_FRAMES, MAX_ELEMENTS // (len(indices) * values.shape[2]))
    frames = history.sample_frames(states, max_frame_count)
    max_pair_count = MAX_LINKS if result.positions is None else MAX_ELEMENTS // len(frames)
    (points, pairs), network_notes = history.project_network(result, times_s[frames], indices, max_pair_count)
    notes = [
        sample_note,
        f"{len(frames):,} of {len(times):,} recorded {time_unit}s." * (len(frames) < len(times)),
        f"The first {_MAX_DIMENSIONS} of {dimension_count:,} dimensions." * (dimension_count > _MAX_DIMENSIONS),
        *network_notes,
        history.ENSEMBLE_NOTE * (result.local_labels is not None),
    ]
    has_spatial_states = history.has_spatial_states(result, states)
    dead_masks = history.compute_dead_masks(result, states, frames)[:, indices]
    if not has_spatial_states:
        points = AxisUnit.from_values(points).scale_values(points)
    return {
        "timeUnit": time_unit,
        "times": times[frames].tolist(),
        "titles": [history.describe_frame(states, frame) for frame in frames],
        "phases": _get_phases(result, times[frames]) if time_unit == "round" else [],
        "ids": [str(sensor_id)[:60] for sensor_id in result.sensors["id"].iloc[indices]],
        "points": (np.nan_to_num(points) if len(points) == 1 else _round_coordinates(points)).tolist(),
        "links": [frame_pairs.ravel().tolist() for frame_pairs in pairs],
        "dead": base64.b64encode(np.packbits(dead_masks, bitorder="little").tobytes()).decode(),
        "clusters": None if labels is None else labels[frames][:, indices].tolist(),
        "clusterColors": {} if labels is None else _get_cluster_colors(result),
        "hasSpatialStates": has_spatial_states,
        "colors": [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, 64))],
        "note": " ".join(filter(None, notes)),
        **_quantize_values(values[frames], indices),
    }


def _round_coordinates(points: np.ndarray) -> np.ndarray:
    """Return `points` rounded to about 1e-4 of their range, which shortens their JSON."""
    return points.round(4 - int(np.log10(np.ptp(points, axis=(0, 1)).max() or 1) // 1))


def _get_cluster_colors(result: Result) -> dict[int, str]:
    styles = periods.assign_cluster_styles(result.table("periods"))
    return {number: cluster_style["color"] for number, cluster_style in styles.items()}


def _get_phases(result: Result, rounds: np.ndarray) -> list[str]:
    rows = Index(result.rounds["round"]).get_indexer(rounds)
    phases = result.rounds["phase"].to_numpy()
    return [str(phases[row])[:60] if row >= 0 else "" for row in rows]


def _quantize_values(values: np.ndarray, indices: np.ndarray) -> dict[str, Any]:
    """Return `values[:, indices]` as base64 16-bit levels, with the range of each frame.

    Each frame has its own range, so that late rounds keep their resolution.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    # Halving prevents overflow in the difference of two finite values.
    half_range = np.where(high > low, high / 2 - low / 2, 1)[:, None]
    with np.errstate(all="ignore"):
        fractions = (values[:, indices] / 2 - low[:, None] / 2) / half_range
    levels = np.round(fractions * (_MISSING_LEVEL - 1))
    levels = np.where(np.isfinite(fractions), levels, _MISSING_LEVEL).astype("<u2")
    return {
        "low": np.where(np.isnan(low), np.array(None), low).tolist(),
        "high": np.where(np.isnan(high), np.array(None), high).tolist(),
        "levels": base64.b64encode(levels.tobytes()).decode(),
    }
