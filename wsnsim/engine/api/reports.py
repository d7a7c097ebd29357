"""Collects the sensors' `report()` and `log()` calls, and passes them to the observer in batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wsnsim.clock import Clock
from wsnsim.engine.api.payloads import tabulate_payloads
from wsnsim.radio.frames import NUMBER_BYTES

MAX_LOG_NAMES = 100
_BATCH_NUMBERS = 2**16
_FIELD_COUNT = 4

type State = float | bytes
"""A number, or the bytes of a float64 array, which copy and join faster than arrays do."""


class ReportBatch(NamedTuple):
    """Arrays with one row per report. Each sensor's reports are in the order it made them."""

    sensor_indices: np.ndarray
    rounds: np.ndarray
    times_s: np.ndarray
    values: np.ndarray
    """As [report, element], padded with NaN."""


class ReportBuffer:
    """Holds at most one batch for its `consumer`, however often sensors report within a round."""

    def __init__(self, clock: Clock, consumer: Callable[[ReportBatch], None]) -> None:
        self._clock, self._consumer = clock, consumer
        self.latest: dict[int, State] = {}
        """By sensor index, the last state reported since this dict was cleared."""
        self._fields: list[Any] = []
        """The fields of each report in turn. A flat list is faster to split than tuples are."""
        self.reserve_state_bytes(NUMBER_BYTES)

    def add_report(self, index: int, state: State) -> None:
        """Store `state` as the next report of sensor `index`, with the current round and time."""
        self.latest[index] = state
        self._fields += index, self._clock.round_index, self._clock.now_ns, state
        if len(self._fields) >= self._max_length:
            self.flush_reports()

    def reserve_state_bytes(self, byte_count: int) -> None:
        """Raise `max_state_bytes`, and shorten the batches to fit rows padded to `byte_count`."""
        self.flush_reports()
        self.max_state_bytes = byte_count
        self._max_length = _FIELD_COUNT * _BATCH_NUMBERS * NUMBER_BYTES // byte_count

    def flush_reports(self) -> None:
        """Pass the buffered reports to the consumer."""
        if self._fields:
            indices, rounds, times_ns, states = (self._fields[offset::_FIELD_COUNT] for offset in range(_FIELD_COUNT))
            self._fields.clear()
            times_s = np.array(times_ns, float) / 1e9
            self._consumer(ReportBatch(np.array(indices), np.array(rounds), times_s, tabulate_states(states)))


class LogBuffers(dict[str, ReportBuffer]):
    """A buffer for each name given to `log()`, which passes the name and its batches to `consumer`."""

    def __init__(self, clock: Clock, consumer: Callable[[str, ReportBatch], None]) -> None:
        self._clock, self._consumer = clock, consumer

    def __missing__(self, name: str) -> ReportBuffer:
        if len(self) == MAX_LOG_NAMES:
            raise ValueError(f"log() was given '{name}', which is past the limit of {MAX_LOG_NAMES} names")
        return self.setdefault(name, ReportBuffer(self._clock, partial(self._consumer, name)))


def tabulate_states(states: list[Any]) -> np.ndarray:
    """Return one row for each `State` in `states`, padded with NaN."""
    types = set(map(type, states))
    if types == {bytes} and len(set(map(len, states))) == 1:
        return np.frombuffer(b"".join(states)).reshape(len(states), -1)
    if bytes in types:
        states = [np.frombuffer(state) if type(state) is bytes else state for state in states]
    return tabulate_payloads(states)


def pad_columns(values: np.ndarray, width: int) -> np.ndarray:
    """Return a copy of the table `values`, extended with NaN to `width` columns."""
    padded = np.full((len(values), width), np.nan)
    padded[:, : values.shape[1]] = values
    return padded
