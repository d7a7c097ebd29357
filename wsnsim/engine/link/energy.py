"""Each radio's time in each state, the energy that follows from it, and when its battery is depleted.

Times are integer microseconds, so their sums are exact, and a battery is depleted in the same round however the
rounds are batched.
"""

import math
from typing import Any

import numpy as np

from wsnsim.clock import NEVER, NS_PER_S, NS_PER_US
from wsnsim.engine.lifecycle import Lifecycle
from wsnsim.radio.energy import RADIO_STATES
from wsnsim.radio.settings import Radio

_DEPLETION_RESOLUTION_US = 1000
_MAX_EXACT_FLOAT = 2**53


class EnergyMeter:
    """A live radio sleeps whenever it does not transmit, receive or listen."""

    def __init__(self, radio: Radio, lifecycle: Lifecycle) -> None:
        self._battery_j, self._lifecycle = radio.battery_j, lifecycle
        self._j_per_us = radio.chip_model.watts / 1e6
        self.metered_ns = 0
        """The time up to which `awake_us` is complete. Outside rounds it lags the clock."""
        self.awake_us = np.zeros((3, len(lifecycle.alive)))
        """As [transmit, receive or listen, sensor]."""
        self.listen_remainder_ns = np.zeros(len(lifecycle.alive), np.int16)

    def compute_network_j(self, awake_us: Any, duration_us: Any) -> Any:
        """Return the energy of all live radios over `duration_us`, given their summed `awake_us` in each state."""
        return self._convert_to_j(awake_us, (len(self._lifecycle.alive) - len(self._lifecycle.failed)) * duration_us)

    def compute_sensor_j(self) -> np.ndarray:
        """Return the energy that each sensor has spent."""
        transmit_us, receive_us, listen_us = self.awake_us
        awake_us = transmit_us, receive_us, listen_us + self.listen_remainder_ns / NS_PER_US
        alive_us = np.fmin(self._lifecycle.failure_us, self.metered_ns / NS_PER_US) - self._lifecycle.downtime_us
        return self._convert_to_j(awake_us, alive_us)

    def compute_single_j(self, sensor: int, pending_us: tuple[float, float, float], now_ns: int) -> float:
        """Return the energy that the live `sensor` has spent by `now_ns`, with `pending_us` on top of `awake_us`."""
        alive_us = (now_ns - self._lifecycle.downtime_ns[sensor]) / NS_PER_US
        return float(self._convert_to_j(self.awake_us[:, sensor] + pending_us, alive_us))

    def _convert_to_j(self, awake_us: Any, alive_us: Any) -> Any:
        transmit_us, receive_us, listen_us = awake_us
        transmit, receive, listen, sleep = self._j_per_us.tolist()
        sleep_us = alive_us - transmit_us - receive_us - listen_us
        return transmit * transmit_us + receive * receive_us + listen * listen_us + sleep * sleep_us

    def find_depleted(self) -> list[int]:
        """Return the indices of the live sensors that have spent their battery."""
        return np.flatnonzero(self._lifecycle.alive & (self.compute_sensor_j() >= self._battery_j)).tolist()

    def count_rounds_until_depletion(self, duration_us: int, radio_us: Any) -> float:
        """Return how many rounds of at most `duration_us` every battery lasts.

        Without the exact `radio_us` of a round, each radio is assumed to be in its most expensive state.
        """
        round_j = duration_us * self._j_per_us.max() if radio_us is None else self._convert_to_j(radio_us, duration_us)
        with np.errstate(all="ignore"):
            return ((self._battery_j - self.compute_sensor_j()) / round_j)[self._lifecycle.alive].min(initial=math.inf)

    def predict_depletion_ns(self, awake_from_ns: list[int]) -> int:
        """Return a time before which no battery is depleted, if each radio sleeps until its `awake_from_ns`."""
        alive, now_us, sleep_j_per_us = self._lifecycle.alive, self.metered_ns / NS_PER_US, self._j_per_us[-1]
        remaining_j = (self._battery_j - self.compute_sensor_j())[alive].clip(min=0)
        sleep_us = ((np.array(awake_from_ns, float) / NS_PER_US)[alive] - now_us).clip(min=0)
        with np.errstate(all="ignore"):
            sleep_us = np.fmin(sleep_us, remaining_j / sleep_j_per_us)
            awake_us = (remaining_j - sleep_us * sleep_j_per_us) / self._j_per_us.max()
        remaining_us = np.fmin.reduce(sleep_us + awake_us, initial=math.inf)
        # The last term keeps the step above the resolution of `now_us`, which energies use.
        step_us = max(remaining_us + 1, _DEPLETION_RESOLUTION_US, 2 * math.ulp(now_us))
        return self.metered_ns + int(min(step_us, NEVER)) * NS_PER_US

    def compute_state_times_s(self) -> dict[str, np.ndarray]:
        """Return each sensor's seconds in each of `RADIO_STATES`, and the end of its life, by column name."""
        # Past 2**53 ns (104 days), only Python's integers convert to seconds with one rounding.
        is_long, failure_ns = self.metered_ns >= _MAX_EXACT_FLOAT, self._lifecycle.failure_ns
        awake_ns: Any = np.frompyfunc(int, 1, 1)(self.awake_us) if is_long else self.awake_us.astype(np.int64)
        awake_ns *= NS_PER_US
        awake_ns[-1] += self.listen_remainder_ns
        alive_ns = np.full(awake_ns.shape[1], self.metered_ns, awake_ns.dtype)
        alive_ns[list(failure_ns)] = list(failure_ns.values())
        sleep_ns, downtime_ns = alive_ns - awake_ns.sum(axis=0), self._lifecycle.downtime_ns
        sleep_ns[list(downtime_ns)] -= np.array(list(downtime_ns.values()), awake_ns.dtype)
        times_s = (np.array([*awake_ns, sleep_ns, alive_ns]) / NS_PER_S).astype(float)
        return {f"{state}_s": row for state, row in zip((*RADIO_STATES, "alive"), times_s, strict=True)}

    def summarize_lifetime(self) -> dict[str, float | None]:
        """Return when the first battery was depleted, and when it would be at the run's mean power."""
        if not self._battery_j:
            return {}
        max_j = float(self.compute_sensor_j()[self._lifecycle.alive].max(initial=0))
        projected_s = self.metered_ns / NS_PER_S * self._battery_j / max_j if max_j else math.inf
        lifetime_s = self._lifecycle.first_depletion_s
        return {
            "lifetime_s": lifetime_s,
            "projected_lifetime_s": lifetime_s or (projected_s if projected_s < math.inf else None),
        }
