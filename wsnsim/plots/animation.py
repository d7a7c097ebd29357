"""A GIF of the sensors, colored by their recorded states or their clusters."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import PillowWriter
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from wsnsim.errors import InputError
from wsnsim.plots import columns, downsampling, history, periods, scales, spatial, style
from wsnsim.results.result import Result
from wsnsim.scenario.atomic_write import replace_file

MAX_FRAMES, MAX_SENSORS, MAX_LINKS = 80, 5_000, 5_000
_DPI, _MAX_FRAMES_PER_S, _MIN_DURATION_S = 150, 10, 4


def write_animation(result: Result, path: Path) -> None:
    """Write the animation of `result` to `path`. Raises `InputError` if it has no finite state."""
    states = history.load_playback(result, prefer_steps=columns.has_clustering_steps(result))
    if not np.isfinite(states.values).any():
        raise InputError("nothing to animate: the run recorded no finite state; call sensor.report() in the protocol")
    writer = PillowWriter(fps=int(np.clip(len(states.times) // _MIN_DURATION_S, 1, _MAX_FRAMES_PER_S)))
    figure = style.create_figure(3.4, 4.0)
    with style.applied(), replace_file(path) as temporary_path, writer.saving(figure, temporary_path, _DPI):
        for _ in draw_frames(figure, result, states):
            writer.grab_frame()
            figure.set_layout_engine("none")


def draw_frames(figure: Figure, result: Result, states: history.History) -> Iterator[int]:
    """Draw each frame of the `states` of `result` in turn on the empty `figure`, and yield its index in `states`."""
    frames = history.sample_frames(states, MAX_FRAMES)
    indices, sample_note = downsampling.sample_randomly(len(result.sensors), MAX_SENSORS, "sensors")
    network, notes = history.project_network(result, states.times_s[frames], indices, MAX_LINKS)
    points = np.broadcast_to(network.points, (len(frames), len(indices), 2))
    is_spatial = history.has_spatial_states(result, states)
    length_unit = scales.AxisUnit.from_values(points)
    points = length_unit.scale_values(points)
    state_points = length_unit.scale_values(states.values[frames][:, indices, :2]) if is_spatial else points
    dimension = int(np.isfinite(states.values).any(axis=(0, 1)).argmax())
    unit = scales.AxisUnit.from_values(states.values[frames, :, dimension])
    values = unit.scale_values(states.values[frames, :, dimension])
    dead_masks = history.compute_dead_masks(result, states, frames)[:, indices]
    size = 1.3 * spatial.compute_marker_size(len(indices))

    ax = figure.add_subplot()
    ax.add_collection(links := LineCollection([], color=style.LIGHT_GRAY, lw=0.4, zorder=1, gid="links"))
    (origins,) = ax.plot([], [], "o", ms=size / 2, mew=0, color=style.LIGHT_GRAY, zorder=1.5)
    (missing,) = ax.plot([], [], "o", ms=size, mew=0.5, mfc="white", color=style.GRAY, zorder=1.5, gid="missing")
    (dead,) = ax.plot([], [], "kX", ms=size, mew=0, gid="dead")
    markers = ax.scatter([], [], size**2, [], cmap=colormaps["viridis"], lw=0, zorder=2, gid="sensors")
    if states.labels is None:
        markers.set_clim(np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None))
        label = columns.get_state_label(result, dimension, states.values.shape[2])
        figure.colorbar(markers, label=unit.format_label(label), aspect=25, pad=0.03)
    else:
        styles = periods.assign_cluster_styles(result.table("periods"))
        values = np.where(states.labels[frames] == periods.NO_OUTPUT, np.nan, states.labels[frames])
        numbers = sorted(styles)  # They are consecutive.
        markers.set_cmap(ListedColormap([styles[number]["color"] for number in numbers]))
        markers.set_clim(numbers[0] - 0.5, numbers[-1] + 0.5)
        for number in filter(lambda number: number in values, numbers):
            ax.plot([], [], "o", ms=5, mew=0, color=styles[number]["color"], label=styles[number]["label"])
        notes.append(periods.describe_legend(styles))
    values = values[:, indices]
    ax.update_datalim(points.reshape(-1, 2))
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    is_sampled = len(frames) < len(states.times) and states.unit != "time"
    notes += [
        sample_note,
        history.ENSEMBLE_NOTE * (result.local_labels is not None),
        "Gray dots are the sensors, and colored dots their states." * is_spatial,
        "Hollow: no finite value." * bool((np.isnan(values) & ~dead_masks).any()),
        "Cross: dead." * bool(dead_masks.any()),
        f"{len(frames)} of {len(states.times):,} recorded {states.unit}s." * is_sampled,
    ]
    style.annotate_figure(figure, notes=notes, legend_columns=4)
    for row, frame in enumerate(frames):
        is_dead, is_finite = dead_masks[row], np.isfinite(values[row])
        is_visible, pairs = is_finite & ~is_dead, network.pairs[row % len(network.pairs)]
        links.set_segments(list(points[row, pairs[~is_dead[pairs].any(axis=1)]]))
        origins.set_data(*points[row, is_visible].T)
        missing.set_data(*points[row, ~is_finite & ~is_dead].T)
        dead.set_data(*points[row, is_dead].T)
        markers.set(offsets=state_points[row, is_visible], array=values[row, is_visible])
        ax.set_title(history.describe_frame(states, frame))
        yield frame
