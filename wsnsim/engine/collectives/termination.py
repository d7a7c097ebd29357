"""Distributed termination detection, for `stop: distributed`.

Between intervals of averaging, the sensors run max-consensus on their estimates and on the negated estimates. All
sensors then hold the same extremes, so all take the same decision.
"""

from collections.abc import Iterator

import numpy as np

from wsnsim.engine.api.requests import CollectiveSignature, PendingCollective
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.evaluation import compute_tolerance
from wsnsim.engine.collectives.operands import MAX_REAL_MAGNITUDE
from wsnsim.engine.collectives.vector import AuxiliaryMaximum, VectorCollective
from wsnsim.radio.frames import NUMBER_BYTES, VectorFraming

_COARSE_BYTES, _MIN_COARSE_STEPS = 3, 16
_COARSE_MASK = (1 << 8 * (NUMBER_BYTES - _COARSE_BYTES)) - 1
_MIN_STALL_ROUNDS = 1000
"""An average that has stopped improving runs for at least this many rounds in all."""


def iterate_until_agreement(average: VectorCollective, previous: RangeCheck) -> Iterator[Collective]:
    """Yield stages of `average` and range checks in turn, until the sensors agree or stall.

    `previous` is the completed check of the inputs.
    """
    plan, tolerance = average.plan, compute_tolerance(average, previous.compute_spread(previous))
    detector = average.failure_detector
    min_interval = max(4 * previous.round_count, 2 * average.window_rounds)
    stall_rounds = max(_MIN_STALL_ROUNDS, previous.round_count**2)
    # Mass in transit is in no estimate. It is younger than one interval, so it lies within the
    # extremes of two consecutive checks.
    needs_two_checks = not plan.channel.is_ideal or plan.relays is not None
    best_spread, best_step, interval = np.inf, 0, min_interval
    while len(average.live_members):
        average.round_count = average.stage_end = average.completed_rounds + interval
        if plan.noise and average.window_rounds:
            average.window_rounds = interval // 2
        yield average
        check, revision = RangeCheck(average, previous.phase), detector.revision
        yield from check.iterate_stages()
        members, step = average.live_members, average.completed_rounds
        # Connected sensors hold the same extremes. Groups that are not connected still share the call's rounds.
        is_done = (check.compute_spread(previous if needs_two_checks else check) <= tolerance)[members].all(axis=1)
        detector.check_agreement(members, is_done, "when to stop")
        if is_done.all():
            return
        spread = check.compute_spread(check)
        max_spread = spread[members].max()
        if max_spread < best_spread * 0.99 or detector.revision > revision:
            best_spread, best_step = max_spread, step
        elif step > max(stall_rounds, 2 * best_step):
            return
        is_confirming = (spread <= tolerance)[members].all()
        previous, interval = check, min_interval if is_confirming else max(min_interval, step // 4)


class RangeCheck(AuxiliaryMaximum):
    """The extremes of the estimates of `average`, sent as 8-byte integers that carry no noise."""

    def __init__(self, average: VectorCollective, phase: str) -> None:
        estimates = np.nan_to_num(average.compute_estimates(), nan=np.inf)
        estimates = estimates.clip(-MAX_REAL_MAGNITUDE / 2, MAX_REAL_MAGNITUDE / 2)
        rows = map(np.ndarray.tobytes, self._round_up(np.hstack([estimates, -estimates])))
        inputs = dict(zip(average.live_members.tolist(), rows, strict=True))
        signature = CollectiveSignature("maximum", (2 * estimates.shape[1],), uses_planned_rounds=True)
        super().__init__(PendingCollective(signature, None, inputs), average, phase)

    def _round_up(self, values: np.ndarray) -> np.ndarray:
        """Return the numbers to send for `values`."""
        return values

    def get_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest value of each element that the sensors received."""
        high, negated_low = np.split(self.compute_estimates().max(axis=0), 2)
        return -negated_low, high

    def shift_origin(self, origin: np.ndarray) -> None:
        """Express the extremes relative to the average's new `origin`."""
        self.state.values -= np.concatenate([origin, -origin])[:, None]

    def compute_spread(self, other: RangeCheck) -> np.ndarray:
        """Return by [sensor, element] the range that this check and `other` cover together."""
        sensors = np.arange(self.network.sensor_count)
        extremes = np.maximum(*(c.state.compute_estimates(sensors, 0) for c in (self, other)))
        return np.add(*np.hsplit(extremes, 2)).clip(0)


class CoarseRangeCheck(RangeCheck):
    """A `RangeCheck` that sends the leading `_COARSE_BYTES` of each float, rounded outward."""

    def _make_framing(self) -> VectorFraming:
        return VectorFraming(self.observed_width, _COARSE_BYTES)

    def _round_up(self, values: np.ndarray) -> np.ndarray:
        return ((values.view(np.int64) + _COARSE_MASK * (values > 0)) & ~_COARSE_MASK).view(float)

    def is_precise(self) -> bool:
        """Return whether the rounding has widened each element's range by only a small part of it."""
        low, high = self.get_range()
        step = np.spacing(np.maximum(abs(low), abs(high))) * (_COARSE_MASK + 1)
        return bool(((high == low) | (high - low >= _MIN_COARSE_STEPS * step)).all())
