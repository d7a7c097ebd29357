"""Rounds of `exchange`, passed to the observer in batches.

In a small network, recording each round alone would cost as much as the sensors' own work.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from wsnsim.engine.api.payloads import tabulate_payloads
from wsnsim.engine.observation.views import Observer, StateView, compute_max_range

_MAX_BUFFERED_VALUES = 2**14


class PayloadSnapshot(NamedTuple):
    """Each sensor's latest payload after a round, and which sensors took part in it."""

    payloads: list[Any]
    is_listening: np.ndarray

    def to_view(self) -> StateView:
        """Return the payloads' numbers as the sensors' states."""
        return StateView.from_table(cache(lambda: tabulate_payloads(self.payloads)), self.is_listening)


class SampleBuffer:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._batch_key: tuple[Any, ...] = ()
        self._samples: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]] = []

    def add_sample(self, round_index: int, phase: str, totals: np.ndarray, snapshot: PayloadSnapshot) -> None:
        """Buffer the `totals` and the `snapshot` of round `round_index` of `phase`."""
        table = tabulate_payloads(snapshot.payloads)
        if self._batch_key != (phase, table.shape) or len(self._samples) * max(table.size, 16) >= _MAX_BUFFERED_VALUES:
            self.flush_samples()
        self._batch_key = phase, table.shape
        self._samples.append((round_index, totals, table, snapshot.is_listening))

    def flush_samples(self) -> None:
        """Pass the buffered rounds to the observer. It must be called before the observer sees a later round."""
        if not self._samples:
            return
        rounds, totals, tables, is_listening = map(np.array, zip(*self._samples, strict=True))
        self._samples.clear()

        def compute_disagreement() -> np.ndarray:
            if not tables.size:
                return np.full(len(rounds), np.nan)
            is_compared = bool(is_listening.all()) or is_listening[..., None]
            low = tables.min(axis=1, where=is_compared, initial=np.inf)
            return compute_max_range(low, tables.max(axis=1, where=is_compared, initial=-np.inf))

        self._observer.record_rounds(
            rounds, self._batch_key[0], totals, StateView(compute_disagreement, tables.__getitem__)
        )
