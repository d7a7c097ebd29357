"""The interface between the engine and the observer of a run."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from wsnsim.engine.api.reports import ReportBatch


class SampleRequest(NamedTuple):
    """The rounds of a batch that the observer records, as offsets from 0, and which of them with states."""

    offsets: np.ndarray
    needs_state: np.ndarray


class StateView(NamedTuple):
    """The sensors' states in some rounds. Each part is computed only on request."""

    compute_disagreement: Callable[[], np.ndarray]
    """Returns for each round the largest range, over the sensors, of any one element."""
    get_states: Callable[[np.ndarray], np.ndarray]
    """Returns `states[round, sensor, element]` for the rounds that a mask selects."""

    @classmethod
    def from_table(
        cls, get_table: Callable[[], np.ndarray], compared: np.ndarray | slice | None = slice(None)
    ) -> StateView:
        """Return the view of one round with the states `get_table()`, whose rows `compared` should agree."""

        def compute_disagreement() -> np.ndarray:
            if compared is None or not (rows := get_table()[compared]).size:
                return np.full(1, np.nan)
            return compute_max_range(rows.min(axis=0)[None], rows.max(axis=0)[None])

        def get_states(is_selected: np.ndarray) -> np.ndarray:
            table = get_table()
            return np.broadcast_to(table, (int(is_selected.sum()), *table.shape))

        return cls(compute_disagreement, get_states)


def compute_max_range(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return each round's disagreement from `low` and `high` by [round, element]; NaN while a sensor has no value."""
    with np.errstate(all="ignore"):
        max_range = (high - low).max(axis=1)
    max_range[np.isinf(max_range)] = np.nan
    return max_range


class Observer(Protocol):
    """Sees everything, and can change nothing."""

    def select_rounds(self, first: int, end: int, final_round: int) -> range:
        """Return the rounds from `first` to `end - 1` to record, given that round `final_round` will be reached."""

    def select_state_rounds(self, rounds: np.ndarray, value_count: int, final_round: int, /) -> np.ndarray:
        """Return a mask of the selected `rounds` in which to record the states, which are `value_count` numbers."""

    def record_rounds(
        self, rounds: np.ndarray, phase: str, totals: np.ndarray, view: StateView, is_last: bool = False, /
    ) -> None:
        """Record the selected `rounds` of `phase`, or the last round of the run."""

    def record_reports(self, batch: ReportBatch, /) -> None:
        """Record the next `batch` of `report()` calls."""

    def record_logs(self, name: str, batch: ReportBatch, /) -> None:
        """Record the next `batch` of values that `log()` was given under `name`."""

    def record_totals(self, phase: str, round_index: int, totals: np.ndarray, /) -> None:
        """Attribute to `phase` all that `totals` have grown by since the previous call."""
