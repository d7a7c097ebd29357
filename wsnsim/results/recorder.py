"""The observer of a run, and the scenario's `record` section."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from wsnsim.clock import NS_PER_S, convert_to_ns
from wsnsim.engine.api.counters import COUNTERS, INTEGER_COUNTERS, TIME_S
from wsnsim.engine.api.reports import ReportBatch
from wsnsim.engine.observation.views import StateView
from wsnsim.protocols.base import ErrorFunction, number_columns
from wsnsim.results.decimated_series import DecimatedSeries
from wsnsim.results.report_log import ReportLog
from wsnsim.results.user_metrics import UserMetrics
from wsnsim.scenario import Section

MAX_ROUND_ROWS = 200_000
MAX_STATE_VALUES = 2_000_000
_PHASE, _DISAGREEMENT, _FIRST_METRIC = range(len(COUNTERS), len(COUNTERS) + 3)
"""The columns of a round's row after its counters."""

type Columns = dict[str, Any]


class Record(Section):
    every: int | None = Field(None, ge=1, le=10**18)
    """Record each k-th round, and the first and last. Default: every round, decimated uniformly past 200,000 rounds or
    2,000,000 state values."""
    similarity: bool = False
    """Also store each sensor's similarity matrix, in ensemble clustering."""
    trace: bool = False
    """Also store every frame, in `trace.parquet` and `trace.pcap`."""
    max_trace_rows: int = Field(default=5_000_000, ge=1, le=10**18)
    """The rows of `trace.parquet` after which both files end. A row is a frame at one receiver."""

    series_type: ClassVar[type[DecimatedSeries]] = DecimatedSeries


class Recorder:
    """The engine's `Observer`: it records counters, states and reports, and builds the result's tables."""

    def __init__(self, settings: Record, ids: np.ndarray, metrics: UserMetrics | None = None) -> None:
        self._ids, self._metrics = ids, metrics
        self.get_alive_mask: Callable[[int], np.ndarray] = lambda round_index: np.ones(len(ids), bool)
        """Returns the live sensors of a round, for `metrics`."""
        self._logs: dict[str, ReportLog] = {}
        self._rounds = settings.series_type(settings.every, MAX_ROUND_ROWS * _FIRST_METRIC)
        self._states = settings.series_type(settings.every, MAX_STATE_VALUES)
        self._reports = ReportLog(len(ids), MAX_STATE_VALUES)
        self._phase_codes: dict[str, int] = {}
        self._phase_totals: dict[str, np.ndarray] = {}
        self._phase_ns: Counter[str] = Counter()
        self._totals = np.zeros(1 + len(COUNTERS))
        """The round index and the counters at the end of the last closed phase."""
        self._phase = ""
        self._latest_totals = 0, np.zeros(len(COUNTERS))

    def select_rounds(self, first: int, end: int, final_round: int) -> range:
        """Return the rounds from `first` to `end - 1` to record, given that round `final_round` will be reached."""
        self._rounds.reserve_capacity(final_round)
        self._states.reserve_capacity(final_round)
        return self._rounds.select_range(first, end)

    def select_state_rounds(self, rounds: np.ndarray, value_count: int, final_round: int) -> np.ndarray:
        """Return a mask of the `rounds` in which to record states of `value_count` values, up to `final_round`."""
        self._states.reserve_capacity(final_round, value_count)
        return self._states.select_indices(rounds) | bool(self._metrics)

    def record_rounds(
        self, rounds: np.ndarray, phase: str, totals: np.ndarray, view: StateView, is_last: bool = False
    ) -> None:
        """Record the counter `totals` and the `view` of `rounds` in `phase`. With `is_last`, no state is skipped."""
        rows = np.empty((len(rounds), _FIRST_METRIC))
        rows[:, :_PHASE] = totals
        rows[:, _PHASE] = self._phase_codes.setdefault(phase, len(self._phase_codes))
        rows[:, _DISAGREEMENT] = view.compute_disagreement()
        if self._metrics:
            states = view.get_states(np.ones(len(rounds), bool))
            rows = np.hstack([rows, self._metrics.compute_rows(rounds, totals[:, TIME_S], states, self.get_alive_mask)])
        self._rounds.add_records(rounds, rows)
        if (needs_state := self._states.select_indices(rounds) | is_last).any():
            self._states.add_records(rounds[needs_state], view.get_states(needs_state))

    def record_step(self, states: np.ndarray) -> None:
        """Record the `states` of a centralized step, by [sensor, element]. A relay's row of NaN is skipped."""
        indices = np.flatnonzero(~np.isnan(states).all(axis=1))
        zeros = np.zeros(len(indices), np.int64)
        self.record_reports(ReportBatch(indices, zeros, zeros, states[indices]))

    def record_reports(self, batch: ReportBatch) -> None:
        """Record the next `batch` of `report()` calls."""
        self._reports.add_batch(batch)

    def record_logs(self, name: str, batch: ReportBatch) -> None:
        """Record the next `batch` of values that `log()` was given under `name`."""
        if name not in self._logs:
            self._logs[name] = ReportLog(len(self._ids), MAX_STATE_VALUES)
        self._logs[name].add_batch(batch)

    def record_totals(self, phase: str, round_index: int, totals: np.ndarray) -> None:
        """Attribute to `phase` the growth of `round_index` and the counter `totals` since the previous call."""
        if phase != self._phase:
            self._close_phase()
        self._phase, self._latest_totals = phase, (round_index, totals)

    def _close_phase(self) -> None:
        totals = np.concatenate([[self._latest_totals[0]], self._latest_totals[1]])
        if totals[0] > self._totals[0]:
            self._phase_totals[self._phase] = self._phase_totals.get(self._phase, 0) + (totals - self._totals)
            start_ns, end_ns = (convert_to_ns(row[1 + TIME_S]) for row in (self._totals, totals))
            self._phase_ns[self._phase] += end_ns - start_ns
            self._phase_totals[self._phase][1 + TIME_S] = self._phase_ns[self._phase] / NS_PER_S
        self._totals = totals

    def summarize_counters(self) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Return the run's counters by name, and those of each phase."""
        self._close_phase()
        return _name_counters(self._totals), {phase: _name_counters(row) for phase, row in self._phase_totals.items()}

    def get_table_builders(self, compute_errors: ErrorFunction | None) -> dict[str, Any]:
        """Return, by table name, a function that builds its columns. `compute_errors` gives the column `error`."""
        tables = {"rounds": partial(self._build_round_columns, compute_errors), "state": self._build_state_columns}
        tables |= {"steps": self._build_step_columns} if self._reports else {}
        return tables | ({"logs": self._build_log_columns} if self._logs else {})

    def _build_round_columns(self, compute_errors: ErrorFunction | None) -> Columns:
        rounds, rows = self._rounds.collect_records()
        counters = {
            name: column.astype(np.int64) if name in INTEGER_COUNTERS else column
            for name, column in zip(COUNTERS, rows.T, strict=False)
        }
        phases = np.array(list(self._phase_codes), object)[rows[:, _PHASE].astype(int)]
        key_columns = {"round": rounds, "phase": phases, "time_s": counters.pop("time_s")}
        metrics = dict(zip(self._metrics.names if self._metrics else (), rows.T[_FIRST_METRIC:], strict=True))
        if compute_errors:
            state_rounds, states = self._states.collect_records()
            _, rows_with_state, kept = np.intersect1d(rounds, state_rounds, assume_unique=True, return_indices=True)
            metrics["error"] = np.full(len(rounds), np.nan)
            with np.errstate(all="ignore"):
                metrics["error"][rows_with_state] = compute_errors(states[kept], phases[rows_with_state])
        return key_columns | counters | {"disagreement": rows[:, _DISAGREEMENT]} | metrics

    def _build_log_columns(self) -> Columns:
        key_blocks, value_blocks = zip(*(log.collect_rows() for log in self._logs.values()), strict=True)
        keys, values = np.concatenate(key_blocks), np.concatenate(value_blocks)[:, 0]
        names = np.array(list(self._logs), object).repeat(list(map(len, key_blocks)))
        order = np.lexsort((keys["sensor_index"], keys["round"], keys["time_s"]))
        columns = {"round": keys["round"], "time_s": keys["time_s"], "id": self._ids[keys["sensor_index"]]}
        return {name: column[order] for name, column in (columns | {"name": names, "value": values}).items()}

    def _build_step_columns(self) -> Columns:
        keys, values = self._reports.collect_rows()
        key_columns = {"step": keys["step"], "id": self._ids[keys["sensor_index"]]}
        return key_columns | {name: keys[name] for name in ("round", "time_s")} | number_columns("value", values)

    def _build_state_columns(self) -> Columns:
        indices, records = self._states.collect_records()
        values = records.reshape(len(indices) * len(self._ids), -1)
        key_columns = {"round": indices.repeat(len(self._ids)), "id": np.tile(self._ids, len(indices))}
        return key_columns | number_columns("value", values)


def _name_counters(totals: np.ndarray) -> dict[str, Any]:
    return {
        name: int(value) if name in ("rounds", *INTEGER_COUNTERS) else value
        for name, value in zip(("rounds", *COUNTERS), totals.tolist(), strict=True)
    }
