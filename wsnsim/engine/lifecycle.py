"""The only owner of which sensors are alive."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from wsnsim.clock import NEVER, NS_PER_S, NS_PER_US, Clock, convert_to_ns
from wsnsim.radio.channel import Channel


class Outage(NamedTuple):
    """The time from the failure of the index `sensor` to its restart. It misses the rounds before `end_round`."""

    sensor: int
    start_round: int
    start_s: float
    end_round: int
    end_s: float


class _Schedule:
    """The sensors that fail, or recover, at given rounds or times."""

    def __init__(self, clock: Clock, events: Iterable[tuple[int | None, float | None, list[int]]]) -> None:
        self._clock = clock
        self._by_round: list[tuple[int, list[int]]] = [(NEVER, [])]
        self._by_time = self._by_round.copy()
        for round_index, time_s, indices in events:
            if round_index is not None:
                self._by_round.append((round_index, indices))
            elif time_s is not None:
                self._by_time.append((convert_to_ns(time_s), indices))
        self._by_round.sort(reverse=True)
        self._by_time.sort(reverse=True)

    @property
    def next_round(self) -> int:
        return self._by_round[-1][0]

    @property
    def next_ns(self) -> int:
        return self._by_time[-1][0]

    def pop_due(self) -> Iterator[int]:
        """Remove the events that are due before the coming round, and yield their sensors."""
        for events, now in ((self._by_round, self._clock.round_index + 1), (self._by_time, self._clock.now_ns)):
            while events[-1][0] <= now:
                yield from events.pop()[1]


class Lifecycle:
    """Other parts read `alive`, or follow `failed` from an offset of their own, which a recovery invalidates."""

    def __init__(self, channel: Channel, clock: Clock) -> None:
        self._clock, sensor_count = clock, channel.network.sensor_count
        self.alive = np.ones(sensor_count, bool)
        self.failed: list[int] = []
        """The indices of the sensors that are not alive, in order of failure."""
        self.failure_round = np.full(sensor_count, np.nan)
        """The first round that each sensor did not complete; NaN while it is alive."""
        self.failure_us = np.full(sensor_count, np.nan)
        self.failure_ns: dict[int, int] = {}
        """The exact times of `failure_us`, by sensor index."""
        self.downtime_ns: Counter[int] = Counter()
        """By sensor index, the total length of the outages from which it has recovered."""
        self.downtime_us = np.zeros(sensor_count) if channel.can_recover else 0.0
        self.first_depletion_s: float | None = None
        entries = list(zip(channel.failures, channel.failing_sensors, strict=True))
        self.failures = _Schedule(clock, ((entry.at_round, entry.at_s, indices) for entry, indices in entries))
        self.recoveries = _Schedule(clock, ((e.recover_round, e.recover_s, indices) for e, indices in entries))
        self._outage_counts: Counter[int] = Counter()
        """By sensor index, the outages that have begun and not ended. That of a depleted battery never ends."""
        self._recoverable: set[int] = set()
        self._recovering_outages = Counter(i for entry, indices in entries if entry.has_recovery for i in indices)
        """By sensor index, the scheduled recoveries that are still to come."""
        self.outages: list[Outage] = []
        """The outages that have ended in a restart, in that order."""

    @property
    def restart_count(self) -> int:
        return len(self.outages)

    @property
    def has_pending_recovery(self) -> bool:
        """Whether a sensor that is not alive is scheduled to recover."""
        return any(self._outage_counts[index] <= self._recovering_outages[index] for index in self.failed)

    def get_alive_mask(self, round_index: int) -> np.ndarray:
        """Return which sensors completed round `round_index`. `alive` already excludes those that fail after it."""
        was_alive = ~(self.failure_round <= round_index)
        for outage in takewhile(lambda outage: outage.end_round > round_index, reversed(self.outages)):
            was_alive[outage.sensor] &= round_index < outage.start_round
        return was_alive

    def apply_failures(self, depleted: Iterable[int]) -> bool:
        """Mark the sensors whose failure is due or whose battery is `depleted`, and return whether any failed."""
        failing, coming_round = list(depleted), self._clock.round_index + 1
        if failing and self.first_depletion_s is None:
            self.first_depletion_s = self._clock.now_s
        if self.failures.next_round <= coming_round or self.failures.next_ns <= self._clock.now_ns:
            failing += self.failures.pop_due()
        if not failing:
            return False
        self._outage_counts.update(failing)
        indices = sorted({index for index in failing if self.alive[index]})
        for index in indices:
            self.alive[index], self.failure_round[index] = False, coming_round
            self.set_failure_time(index)
        self.failed += indices
        return bool(indices)

    def build_outage_columns(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of `outages.parquet` for the sensors `ids`. At least one must have restarted."""
        columns = dict(zip(Outage._fields, map(np.array, zip(*self.outages, strict=True)), strict=True))
        return {"id": ids[columns.pop("sensor")], **columns}

    def set_failure_time(self, index: int) -> None:
        """Set the time at which the sensor `index` failed to the current time."""
        self.failure_ns[index], self.failure_us[index] = self._clock.now_ns, self._clock.now_ns / NS_PER_US

    def end_outages(self) -> None:
        """End the outages whose recovery is due. Call `apply_failures` first."""
        for index in self.recoveries.pop_due():
            self._outage_counts[index] -= 1
            self._recovering_outages[index] -= 1
            self._recoverable.add(index)

    def apply_recoveries(self, is_idle: Callable[[int], bool]) -> list[int]:
        """Mark the sensors whose outages have ended as alive, if their radio `is_idle`, and return their indices."""
        if not self._recoverable:
            return []
        self._recoverable = {index for index in self._recoverable if self._outage_counts[index] <= 0}
        if not (indices := sorted(index for index in self._recoverable if not self.alive[index] and is_idle(index))):
            return []
        self._recoverable.difference_update(indices)
        for index in indices:
            start = int(self.failure_round[index]), self.failure_ns[index] / NS_PER_S
            self.outages.append(Outage(index, *start, self._clock.round_index + 1, self._clock.now_s))
            self.downtime_ns[index] += self._clock.now_ns - self.failure_ns.pop(index)
        assert isinstance(self.downtime_us, np.ndarray)
        self.downtime_us[indices] = [self.downtime_ns[index] / NS_PER_US for index in indices]
        self.alive[indices], self.failure_round[indices], self.failure_us[indices] = True, np.nan, np.nan
        self.failed = [index for index in self.failed if not self.alive[index]]
        return indices
