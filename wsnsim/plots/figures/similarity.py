"""Similarity matrices of ensemble clustering: local ones, their two means, and a final estimate."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from wsnsim.clustering.labeling import Labeling
from wsnsim.clustering.similarity import SimilaritySpec, average_labelings
from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.plots import columns, style
from wsnsim.results.result import Result

MAX_LOCAL_MATRICES = 4
_MAX_OBJECTS_WITH_TICKS = 10


def figure(result: Result) -> Figure | None:
    """Return the figure, or None unless `result` is of ensemble clustering."""
    if result.local_labels is None:
        return None
    preview, objects = result.table("preview"), result.table("objects")
    rows = preview["row"].to_numpy()
    sort_column, sort_label = ("truth", "true class") if "truth" in objects else ("centralized", "cluster")
    has_ticks = len(rows) <= _MAX_OBJECTS_WITH_TICKS
    sort_keys = np.zeros(len(rows)) if has_ticks else objects[sort_column].to_numpy()[rows]
    order = np.argsort(sort_keys, stable=True)
    local_labels = result.local_labels.iloc[rows[order], 1:]
    sensor_ids = [style.literal(sensor_id, 8) for sensor_id in local_labels]
    panels = _compute_matrices(sensor_ids, local_labels.fillna(MISSING_LABEL).to_numpy(np.int32).T)
    first_id = style.literal(result.table("labels").columns[1], 8)
    final_matrix = columns.stack_columns(preview, "value")[np.ix_(order, order)]
    return style.annotate_figure(
        _plot_matrices([*panels, (f"final at {first_id}", final_matrix)], has_ticks),
        notes=[
            f"{len(rows):,} of {len(objects):,} objects." if len(rows) < len(objects) else "",
            "" if has_ticks else f"Objects sorted by {sort_label}.",
            "Each sensor has a local matrix. Eqs. (2) and (4): their exact means.",
        ],
    )


def _compute_matrices(sensor_ids: list[str], labels: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Return (title, matrix) for the first `sensor_ids` and both means of `labels[sensor]`."""
    labelings, object_count = list(map(Labeling, labels)), labels.shape[1]
    panels = [
        (f"sensor {sensor_id}", False, [labeling])
        for sensor_id, labeling in zip(sensor_ids[:MAX_LOCAL_MATRICES], labelings, strict=False)
    ]
    panels += [("eq. (2)", False, labelings), ("eq. (4)", True, labelings)]
    return [
        (title, average_labelings(SimilaritySpec(object_count, is_normalized), sources).compute_matrix())
        for title, is_normalized, sources in panels
    ]


def _plot_matrices(panels: list[tuple[str, np.ndarray]], has_ticks: bool) -> Figure:
    """Return a figure with the last three `panels` in the bottom row and the rest in the top."""
    figure = style.create_figure(3.2)
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[1, 1.75])[:, 0]
    axes = [*top.subplots(1, len(panels) - 3, squeeze=False)[0], *bottom.subplots(1, 3)]
    axes = style.substitute_target(axes)
    for ax, (title, matrix) in zip(axes, panels, strict=True):
        image = ax.imshow(matrix, "Blues", vmin=0, vmax=1, interpolation="nearest")
        ticks = range(0, len(matrix), 2) if has_ticks else ()
        ax.set(title=title, xticks=ticks, yticks=ticks)
        ax.spines[:].set_visible(True)
        if ax not in figure.axes:
            ax.figure.colorbar(image, ax=ax, label="similarity")
    bottom.colorbar(ScalarMappable(cmap="Blues"), ax=bottom.axes, location="bottom", aspect=40, label="similarity")
    return figure
