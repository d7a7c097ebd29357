"""The metrics that were recorded in each round: a built-in protocol's `error`, or those of a `metrics=` function."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from wsnsim.plots import columns, metric_panels, style
from wsnsim.plots.timeline import Timeline
from wsnsim.results.result import Result


def figure(
    result: Result,
    x: str | None = None,
    y: str | Sequence[str] | None = None,
    label: str | None = None,
    yscale: str | None = None,
) -> Figure | None:
    """Return a panel for each column `y` of `result.rounds` against `x`, or None if there is none.

    By default these are the metrics that change. `label` is the legend entry, and `yscale` "linear" or "log".
    """
    rounds, timeline = result.rounds, Timeline.from_result(result, x)
    metrics = rounds.loc[:, "disagreement":].columns[1:]
    varying = [name for name in metrics if rounds[name].nunique() > 1 and np.isfinite(rounds[name]).any()]
    names, note = metric_panels.select_names(y, varying, list(rounds.select_dtypes("number")))
    if not names or not result.summary["rounds"]:
        return None
    figure, axes = style.panels([1.9 if len(names) == 1 else 1.3] * len(names))
    # The error of a clustering falls to that of the consensus in its last step, which would flatten the others.
    panel_notes, is_clustering = [], columns.get_protocol_kind(result) in columns.STEP_LABELS
    for ax, name in zip(axes, names, strict=True):
        # A built-in protocol's error is NaN in rounds whose state was not stored. These are no gaps.
        is_unrecorded = rounds[name].isna() & ~rounds["round"].isin(result.state["round"].unique())
        times, values = rounds.loc[~is_unrecorded, [timeline.column, name]].to_numpy(float).T
        metric_panels.add_curve(ax, times, values, label=label, **metric_panels.get_next_style(ax, "metric"))
        metric_panels.fit_y_axis(ax, name, rounds[timeline.column].iloc[-1], yscale, is_clustering)
        timeline.set_up_axis(ax)
        panel_notes.append("" if np.isfinite(values).all() else "Gaps: no finite value.")
    figure.align_ylabels()
    return style.annotate_figure(figure, [""] * len(names), [note], panel_notes=panel_notes)
