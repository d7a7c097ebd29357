"""The outputs, clusters and misses of a periodic run, as arrays by period."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from pandas import DataFrame, Index

from wsnsim.clustering.solution import OUTLIER
from wsnsim.plots import columns, downsampling, style
from wsnsim.results.result import Result

MAX_PERIODS = 300
NO_OUTPUT = -2
"""The cluster label of a sensor that has no output in a period."""
_MAX_LEGEND_CLUSTERS = 12
_SHADES = [
    to_hex((1 - weight) * np.array(to_rgb(color)) + weight * level)
    for weight, level in ((0, 0), (0.55, 1), (0.45, 0))
    for color in style.COLOURS
]
"""The palette, a lighter and a darker copy. A run has more clusters over time than at one time."""
_TIME_UNITS_S = {"h": 3600, "min": 60}
_MIN_TIME_UNIT_COUNT = 10
_MISS_COLOR = "#E4001B"


class Periods(NamedTuple):
    """Up to `MAX_PERIODS` evenly spaced periods of a run, including skipped ones."""

    numbers: np.ndarray
    period_s: float
    outputs: np.ndarray
    """By [period, sensor, element], with NaN for no output."""
    labels: np.ndarray | None
    """The cluster numbers by [period, sensor], or None if the protocol does not cluster."""
    missed: np.ndarray
    """The numbers of all periods that have a shortfall or no output, sampled or not."""
    note: str

    @classmethod
    def from_result(cls, result: Result) -> Self:
        """Return the periods of `result`, which must have some."""
        table, ids, period_count = result.table("periods"), result.sensors["id"], result.summary["metrics"]["periods"]
        max_count = int(np.clip(columns.MAX_STEP_ELEMENTS // len(ids), 2, MAX_PERIODS))
        numbers = downsampling.sample_evenly(period_count, max_count)
        missed = np.setdiff1d(np.arange(period_count), table["period"][table["shortfall"].isna()])
        table = table[table["period"].isin(numbers)]
        cells = np.searchsorted(numbers, table["period"]), Index(ids).get_indexer(Index(table["id"]))
        values, labels = columns.stack_columns(table, "output"), None
        outputs = np.full((len(numbers), len(ids), values.shape[1]), np.nan)
        outputs[cells] = values
        if "cluster" in table:
            labels = np.full(outputs.shape[:2], NO_OUTPUT)
            labels[cells] = table["cluster"]
        note = f"{len(numbers):,} of {period_count:,} periods." * (len(numbers) < period_count)
        return cls(numbers, result.scenario["protocol"]["period_s"], outputs, labels, missed, note)

    def set_up_axis(self, ax: Axes) -> np.ndarray:
        """Make x of `ax` the time, and mark the missed periods. Return the periods' starts, and the last one's end."""
        edges = np.append(self.numbers, self.numbers[-1] + 1)
        end_s = edges[-1] * self.period_s
        name = next((name for name, unit_s in _TIME_UNITS_S.items() if end_s >= _MIN_TIME_UNIT_COUNT * unit_s), "s")
        period_length = self.period_s / _TIME_UNITS_S.get(name, 1)
        ax.set(xlabel=f"time ({name})", xlim=(-0.015 * edges[-1] * period_length, edges[-1] * period_length))
        if len(self.missed):
            runs = np.split(self.missed, 1 + np.flatnonzero(np.diff(self.missed) > 1))
            spans = [(run[0] * period_length, len(run) * period_length) for run in runs]
            hatch: dict[str, Any] = {"facecolor": "none", "edgecolor": _MISS_COLOR, "hatch": "////", "lw": 0.5}
            ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), label="missed", gid="missed", **hatch)
        return edges * period_length


def assign_cluster_styles(table: DataFrame) -> dict[int, dict[str, Any]]:
    """Return the color, marker and label of each cluster number in the periods `table`, and of `OUTLIER`.

    A new cluster takes the color that has been unused for longest. Only the largest clusters have a label.
    """
    clusters = table[table["cluster"] != OUTLIER].groupby("cluster")["period"].agg(["max", "size"])
    labeled = set(clusters["size"].nlargest(_MAX_LEGEND_CLUSTERS).index)
    last_uses, styles = np.full(len(_SHADES), -math.inf), {}
    for number, last_period in zip(clusters.index.tolist(), clusters["max"], strict=True):
        shade = last_uses.argmin()
        last_uses[shade] = max(last_period, last_uses[shade]) + 0.5
        label = f"cluster {number}" if number in labeled else None
        styles[number] = style.get_series_style(number) | {"color": _SHADES[shade], "label": label}
    return styles | {OUTLIER: {"color": style.GRAY, "marker": "x", "label": "outlier"}}


def describe_legend(styles: dict[int, dict[str, Any]]) -> str:
    """Return a footnote if the legend omits some of the cluster `styles`."""
    if (count := len(styles) - 1) <= _MAX_LEGEND_CLUSTERS:
        return ""
    repetition = "; colors repeat" * (count > len(_SHADES))
    return f"The legend has the {_MAX_LEGEND_CLUSTERS} largest of {count:,} clusters{repetition}."
