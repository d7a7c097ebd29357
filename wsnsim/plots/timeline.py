"""The x axis of plots over a run: its rounds or, for a protocol without rounds, its simulated time."""

from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from pandas import DataFrame

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import downsampling, scales
from wsnsim.results.result import Result

_LABELS = {"round": "round", "time_s": "time (s)", "bytes_sent": "bytes sent", "energy_j": "energy (J)"}


class Timeline(NamedTuple):
    """A cumulative `column` of `result.rounds`."""

    column: str

    @classmethod
    def from_result(cls, result: Result, x: str | None = None) -> Self:
        """Return the timeline `x`, or the default of `result`. Raises `InputError` for an unknown `x`."""
        if x is None:
            # Without synchronization, a recorded "round" is only a batch of messages. Format 1 does not tell.
            assumptions = result.summary.get("assumptions", ["round_synchronization"])
            x = "time_s" if result.summary["time_s"] and "round_synchronization" not in assumptions else "round"
        if x not in list(_LABELS):
            raise InputError(f"unknown x '{x}'; {format_suggestion(str(x), _LABELS)}")
        return cls(x)

    @property
    def is_rounds(self) -> bool:
        return self.column == "round"

    @property
    def unit_name(self) -> str:
        """The denominator of a rate on the default timeline."""
        return "round" if self.is_rounds else "second"

    @property
    def title(self) -> str:
        return "By round" if self.is_rounds else "Over time"

    def set_up_axis(self, ax: Axes) -> None:
        """Give the x axis of `ax` its label and ticks."""
        ax.set_xlabel(_LABELS[self.column])
        if self.is_rounds:
            scales.set_integer_ticks(ax.xaxis)
            return
        ax.locator_params("x", nbins=5)
        if self.column == "bytes_sent":
            ax.xaxis.set_major_formatter(EngFormatter("B"))

    def locate_rows(self, result: Result, rows: DataFrame) -> np.ndarray:
        """Return the x coordinates of `rows` of the steps or logs of `result`."""
        if self.column in rows:
            return rows[self.column].to_numpy()
        return np.interp(rows["time_s"], result.rounds["time_s"], result.rounds[self.column])

    def split_intervals(self, rounds: DataFrame, max_count: int) -> tuple[np.ndarray, DataFrame, str]:
        """Return the edges of up to `max_count` intervals of `rounds`, the rows at those edges, and a footnote.

        Every interval has a positive width, and the first and last row of `rounds` are kept.
        """
        x = rounds[self.column].to_numpy()
        is_last_at_edge = np.append(x[1:] > x[:-1], True) & (x > x[0])
        indices = np.append(0, np.flatnonzero(is_last_at_edge))
        indices = indices[downsampling.sample_evenly(len(indices), max_count + 1)]
        edges = x[indices]
        max_width = np.diff(edges).max(initial=0)
        if not self.is_rounds:
            return edges, rounds.iloc[indices], f"Means over up to {max_width:.3g} s."
        return edges, rounds.iloc[indices], f"Means over up to {max_width:,} rounds." if max_width > 1 else ""
