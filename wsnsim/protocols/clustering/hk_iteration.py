"""Algorithm 1 of "Distributed Data Clustering via Opinion Dynamics".

A step has one *pass* for each sensor h: a maximum broadcasts h's opinion, and two averages count and sum the opinions
within epsilon of it. Three changes make it valid for any ids, signs and units: sensors first flood their ids to number
the passes, the maximum is padded with -inf instead of 0, and the sum is of differences from h's opinion, with the count
scaled by epsilon.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsnsim.clustering import hk
from wsnsim.engine.api.sensor import Steps
from wsnsim.protocols.base import CallEstimate, Report
from wsnsim.protocols.clustering.communication import DistributedCommunicator, RedundancyPlan
from wsnsim.protocols.size import estimate_size

_MIN_NOISY_STEP_LIMIT = 50
_STEADY, _MERGING, _MOVING = range(3)
"""A sensor's status, by the distance to its farthest neighboring opinion."""


def _compute_step_limit(plan: RedundancyPlan) -> int:
    """Return the step limit. It is lower under noise, which can prevent a steady state."""
    size = plan.deployment.sensor_count
    return max(size, _MIN_NOISY_STEP_LIMIT) if plan.deployment.noise else hk.compute_step_limit(size)


def estimate_iteration_calls(plan: RedundancyPlan, fixed_steps: int | None, is_literal: bool) -> list[CallEstimate]:
    """Return the collective calls of an `HKIteration` with `fixed_steps` and this schedule."""
    size, dimension_count = plan.deployment.sensor_count, plan.deployment.dimension_count
    # Uniform readings take about log2(n) steps, and one more broadcast to detect the steady state.
    steps = _compute_step_limit(plan) if plan.error_bound > plan.length_scale else size.bit_length()
    steps, broadcasts = (steps, steps + 1) if fixed_steps is None else (fixed_steps, fixed_steps)
    check_count = broadcasts if fixed_steps is None else 0
    calls = [CallEstimate("flood", 0), CallEstimate("maximum", 1, 1 + check_count, is_integer=True)]
    width = plan.copy_count * dimension_count
    if is_literal:
        passes = [("maximum", width), ("average", 1), ("average", dimension_count)]
        return calls + [CallEstimate(*call, size * broadcasts) for call in passes]
    averages = CallEstimate("average", size * (dimension_count + 1), steps)
    return [*calls, CallEstimate("maximum", size * width, broadcasts), averages]


@dataclass
class HKIteration:
    """One sensor's state in the iteration."""

    communicator: DistributedCommunicator
    opinion: np.ndarray
    epsilon: float
    fixed_steps: int | None
    """The configured step count, or None to run until a steady state."""
    status: int = _MOVING
    """The maximum of all sensors' statuses in the last step."""

    def assign_rank(self, estimates_size: bool) -> Steps[None]:
        """Set `rank`, the index of this sensor's pass, and `pass_count`.

        With `estimates_size`, the count comes from the protocol `size` instead of the flooded ids.
        """
        sensor, plan = self.communicator.sensor, self.communicator.plan
        sensor.phase = "setup"
        ranks = plan.get_ranks((yield from sensor.flood(b"", assured=True)))
        self.rank, size = ranks[sensor.id], len(ranks)
        if estimates_size:
            estimate = (yield from estimate_size(sensor, plan.deployment)).size
            # The size becomes a vector length, so a failed estimate is capped at twice the id count.
            size = max(round(estimate), 1) if estimate < 2 * size else 2 * size
        sensor.phase, self.communicator.phase_prefix = "setup", "hk"
        self.pass_count = yield from sensor.maximum(size, assured=True)

    def run_steps(self, is_literal: bool, report: Report) -> Steps[tuple[int, bool]]:
        """Return the number of steps taken, and whether the opinions became steady.

        With `is_literal`, the passes of a step run one after another instead of as one vector.
        """
        plan, run_step = (self.communicator.plan, self._run_literal_step if is_literal else self._run_vector_step)
        limit = _compute_step_limit(plan) if self.fixed_steps is None else self.fixed_steps
        for step in range(limit):
            if (yield from run_step()):
                return step, True
            report(self.opinion)
        return limit, False

    def _run_vector_step(self) -> Steps[bool]:
        """Return True if the state is steady. Otherwise move to the mean of the neighbors."""
        terms, neighbor_count, max_distance = self._compute_terms(
            (yield from self._broadcast_opinions(range(self.pass_count)))
        )
        if not (is_steady := (yield from self._vote_on_steady_state(max_distance))):
            self._update_opinion(neighbor_count, (yield from self.communicator.reduce_mean(terms)))
        return is_steady

    def _run_literal_step(self) -> Steps[bool]:
        """Return as `_run_vector_step` does, but make separate calls for each pass."""
        opinions = np.empty((self.pass_count, len(self.opinion)))
        means = np.empty((self.pass_count, 1 + len(self.opinion)))
        for rank in range(self.pass_count):
            opinions[rank] = received = yield from self._broadcast_opinions(range(rank, rank + 1))
            (terms,), _, _ = self._compute_terms(received)
            means[rank, 0] = yield from self.communicator.reduce_mean(terms[0])
            means[rank, 1:] = yield from self.communicator.reduce_mean(terms[1:])
        _, neighbor_count, max_distance = self._compute_terms(opinions)
        if not (is_steady := (yield from self._vote_on_steady_state(max_distance))):
            self._update_opinion(neighbor_count, means)
        return is_steady

    def _broadcast_opinions(self, ranks: range) -> Steps[np.ndarray]:
        """Return the opinions of the sensors with these `ranks`, or -inf for a failed sensor."""
        padded = np.full((len(ranks), len(self.opinion)), -np.inf)
        if self.rank in ranks:
            padded[ranks.index(self.rank)] = self.opinion
        return self.communicator.broadcast_value(padded)

    @cached_property
    def _radius(self) -> float:
        return hk.NEIGHBOR_RADIUS + self.communicator.plan.tie_tolerance / self.epsilon

    @cached_property
    def _compute_terms(self) -> Callable[[np.ndarray], tuple[np.ndarray, int, float]]:
        """`compute_neighbor_terms` for the current opinion. Numba is imported on first use."""
        from wsnsim.clustering.neighborhood import compute_neighbor_terms

        return lambda opinions: compute_neighbor_terms(opinions, self.opinion, self.epsilon, self._radius)

    def _update_opinion(self, neighbor_count: int, means: np.ndarray) -> None:
        """Move the opinion by this sensor's row of the averaged terms `means`."""
        # An isolated opinion, its own only neighbor, would move by the averaging error alone.
        if self.rank >= self.pass_count or neighbor_count < 2:
            return
        count, *total = means[self.rank].tolist()
        # An exact mean is within the radius. Any other result comes from a failed average.
        if 0 < count < math.inf and math.hypot(*total) <= self._radius * count:
            pairs = zip(self.opinion.tolist(), total, strict=True)
            self.opinion = np.array([x + self.epsilon * (shift / count) for x, shift in pairs])

    def _vote_on_steady_state(self, max_distance: float) -> Steps[bool]:
        """Return whether every sensor's `max_distance` to a neighboring opinion is negligible.

        One step merges opinions within `MERGE_RADIUS`. Any distance that remains after it is error.
        """
        if self.fixed_steps is not None:
            return False
        sensor, previous, status = self.communicator.sensor, self.status, _MOVING
        if max_distance <= hk.MERGE_RADIUS:
            tolerance = hk.widen_tolerance(
                hk.STEADY_TOLERANCE, self.opinion, self.epsilon, self.communicator.plan.error_bound
            )
            status = _STEADY if max_distance <= tolerance else _MERGING
        sensor.phase = "steady check"
        self.status = yield from sensor.maximum(np.uint8(status), assured=True)
        return self.status == _STEADY or self.status == previous == _MERGING
