"""The stages and rounds of `average`.

Its number format is in `encoding`, its response to failures in `failures.recovery`, and its convergence check in
`evaluation`.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from wsnsim.consensus import noise, number_format
from wsnsim.engine.api.factored import LinearCombination
from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.encoding import InputEncoding, select_rule
from wsnsim.engine.collectives.evaluation import describe_average_error
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.collectives.failures.recovery import LinkRecovery, SettlingBudget
from wsnsim.engine.collectives.operands import VectorOperands
from wsnsim.engine.collectives.termination import CoarseRangeCheck, RangeCheck, iterate_until_agreement
from wsnsim.engine.collectives.vector import VectorCollective
from wsnsim.engine.kernel.buffers import get_pool
from wsnsim.engine.kernel.state import ConsensusState
from wsnsim.errors import InputError, RunError
from wsnsim.radio.frames import VectorFraming


class Average(VectorCollective):
    """`average` by the plan's update rule. `allows_shortcuts` allows cheaper, equivalent computations."""

    def __init__(
        self, call: PendingCollective, detector: FailureDetector, allows_shortcuts: bool, caps_noise_error: bool
    ) -> None:
        self._update = update = detector.plan.settings.update
        super().__init__(call, detector, caps_noise_error)
        plan, settings = self.plan, self.plan.settings
        if plan.relays is not None and not update.rule.has_denominators:
            message = f"'{update.kind}' cannot average past sensors without a reading; use 'ratio'"
            raise InputError(message, "consensus.update")
        inputs, elements_per_frame = self._read_inputs(call)
        bounds, width = self.bounds, inputs.shape[1]
        # The reference engine keeps the literal rule where it can, as a check on the cheaper one.
        rule = select_rule(plan, keeps_format=bool(bounds) and not allows_shortcuts)
        self.state = ConsensusState(self.link_layer, self.is_participant, rule, width, elements_per_frame, plan.noise)
        # The value of a failed sensor follows its momentum, as in the kernel, and then shows the mass that was lost.
        self.updates_failed_sensors = not update.is_robust
        self._step_size = update.compute_step_size(plan.spectrum)
        self.state.set_weights(self.compute_link_weights())
        self.state.observed_width = self.observed_width
        self.round_count = plan.averaging_rounds if settings.stop == "planned" else 0
        self.window_rounds, self._extra_window_rounds = plan.window_rounds, 0
        self._budget = SettlingBudget(self._window_start)
        self._recovery = LinkRecovery(detector, self.state, plan, self.round_count) if detector.is_enabled else None
        self._encoding = InputEncoding(self.state, self.members, inputs)
        self._needs_range = not bounds and number_format.needs_range_measurement(plan)
        self._is_constant = np.zeros(width, bool)
        """For each element, whether the sensors have measured that all their inputs are equal."""
        if bounds and plan.fixed_point and caps_noise_error:
            self._encoding.check_bounds(bounds, self.network.ids)
        if bounds:
            self._set_range(*(np.full(width, bound) for bound in bounds))
        else:
            self._encoding.load_floats(plan, np.zeros(width), np.ones(width))  # An origin of 0.
        detector.register_framing(self.framing)

    def _make_framing(self) -> VectorFraming:
        return self.plan.make_average_framing(self.observed_width)

    @property
    def _window_start(self) -> int:
        return self.round_count - self.window_rounds

    def _read_inputs(self, call: PendingCollective) -> tuple[np.ndarray, int]:
        """Return an input row per member of `call`, and the number of elements in a frame."""
        self.operands = VectorOperands(call, self.network, self.link_layer.round_index, get_pool(self.link_layer))
        return self.operands.inputs, self.framing.elements_per_frame

    def _set_range(self, low: np.ndarray, high: np.ndarray) -> None:
        """Set the number format and the final window for elements between `low` and `high`."""
        self._encoding.load_inputs(self.plan, low, high)
        if self.round_count:
            spread, call_count = high - low, 1
            if not self.caps_noise_error:
                # Built-in protocols bound differences, whose scale is half of the width.
                spread, call_count = np.ldexp(0.25, np.frexp(spread)[1]), noise.TYPICAL_CALL_COUNT
            self._extra_window_rounds = noise.compute_extra_window_rounds(self.plan, spread, call_count)
            self.round_count += self._extra_window_rounds
            self.window_rounds += self._extra_window_rounds

    def compute_link_weights(self) -> np.ndarray:
        weights = self.failure_detector.link_weights
        return weights if self._step_size == 1 else weights * self._step_size

    def compute_gains(self, steps: np.ndarray) -> np.ndarray:
        return self._update.compute_gains(self.plan.spectrum, steps)

    def iterate_stages(self) -> Iterator[Collective]:
        is_distributed = self.plan.settings.stop == "distributed"
        if is_distributed or self._needs_range:
            revision = self.failure_detector.revision
            check = yield from self._measure_range(is_distributed)
            if self._needs_range:
                low, high = check.get_range()
                self._is_constant = low == high
                self._set_range(low, high)
                check.shift_origin(self.state.origin)
            if self.round_count and self.has_planned_rounds and self.failure_detector.revision > revision:
                self.round_count = self.replan_rounds()
        yield from iterate_until_agreement(self, check) if is_distributed else super().iterate_stages()

    def _measure_range(self, is_distributed: bool) -> Generator[Collective, None, RangeCheck]:
        """Yield the stages that find the inputs' range, and return the last check. See `stop` for `is_distributed`."""
        if self.plan.fixed_point and not is_distributed:
            yield from (coarse := CoarseRangeCheck(self, "range")).iterate_stages()
            if coarse.is_precise():
                return coarse
        yield from (check := RangeCheck(self, "stop check" if is_distributed else "range")).iterate_stages()
        return check

    @property
    def has_planned_rounds(self) -> bool:
        return not self.plan.settings.rounds

    def replan_rounds(self) -> int:
        plan = self.get_survivor_plan()
        if self._adopt_new_weights():
            self.window_rounds = plan.window_rounds + self._extra_window_rounds
        assert self._recovery
        step = self.completed_rounds
        # Another update can be tuned to the old network, so its rounds so far are not credited.
        lost_rounds = self._recovery.lost_rounds if self._update.is_robust else plan.averaging_rounds
        return step + self._budget.compute_remaining_rounds(plan, step, lost_rounds) + self.window_rounds

    def _adopt_new_weights(self) -> bool:
        """Start again from the inputs if new weights have reconnected the survivors, and return whether they have."""
        if self.failure_detector.weight_plan.link_weights is self.plan.link_weights:
            return False
        self.plan, state = self.get_survivor_plan(), self.state
        state.set_weights(self.plan.link_weights)
        self._encoding.reload_inputs()
        self._budget = SettlingBudget(0, self.completed_rounds)
        self._recovery = LinkRecovery(self.failure_detector, state, self.plan, self.round_count)
        return True

    def prepare_batch(self) -> int:
        self._adopt_new_weights()
        if self.window_rounds:
            self.state.schedule_final_window(self._window_start)
        batch_rounds = super().prepare_batch()
        return min(batch_rounds, self._recovery.prepare_batch(self.is_participant)) if self._recovery else batch_rounds

    def observe_rounds(self) -> None:
        if self._recovery:
            self._recovery.observe_rounds()

    def compute_estimates(self, width: int | None = None) -> np.ndarray:
        """Return the estimates, with a sensor's input where its mass is only rounding error."""
        estimates = super().compute_estimates(width)
        # Within a stage the kernel samples the plain ratio, and so must the reference engine.
        if self.state.rule.has_denominators and not 0 < self.completed_rounds < self.stage_end:
            has_negligible_mass = self.state.find_negligible_mass(self.live_members, self.completed_rounds, width)
            if has_negligible_mass.any():
                rows = np.searchsorted(self.members, self.live_members)
                estimates[has_negligible_mass] = self._encoding.centered_inputs.T[rows, :width][has_negligible_mass]
        return estimates

    @cached_property
    def final_estimates(self) -> np.ndarray:
        estimates = self.compute_estimates()
        estimates[:, self._is_constant] = 0
        return estimates

    def describe_shortfall(self) -> str | None:
        if self._update.is_robust and (message := self.failure_detector.describe_undetected()):
            return message
        return describe_average_error(self, self._encoding, self.has_failures)


class FactoredAverage(Average):
    """`average` of `FactoredVector`s: one coefficient per input, in each frame that can be lost."""

    def _read_inputs(self, call: PendingCollective) -> tuple[np.ndarray, int]:
        if not self.plan.is_linear:
            raise RunError("a FactoredVector needs a built-in update, planned rounds, 64 bits and no noise")
        vectors = [call.inputs[index] for index in self.members.tolist()]
        self._sources = tuple(vector.source for vector in vectors)
        self._checkpoints = deque(sorted({step for v in vectors for step in v.checkpoints}))
        self._snapshots: dict[int, dict[int, np.ndarray]] = {}
        self.observed_width = len(vectors)
        return np.tile(np.eye(len(vectors)), self._count_simulated_frames()), len(vectors)

    def _count_simulated_frames(self) -> int:
        """Return how many frames have their own coefficients in `state`."""
        return 1 if self.link_layer.channel.is_ideal else self.framing.frame_count

    def prepare_batch(self) -> int:
        self._record_checkpoints()
        batch_rounds, checkpoints = super().prepare_batch(), self._checkpoints
        return min(batch_rounds, checkpoints[0] - self.completed_rounds) if checkpoints else batch_rounds

    def _record_checkpoints(self) -> None:
        while self._checkpoints and self._checkpoints[0] <= self.completed_rounds:
            self._snapshots[self._checkpoints.popleft()] = self._compute_coefficients()

    def _compute_coefficients(self) -> dict[int, np.ndarray]:
        """Return the coefficients by [frame, source], for the index of each live member."""
        members, estimates = self.live_members, self.compute_estimates() + self.state.origin
        rows = estimates.reshape(len(members), -1, self.observed_width)
        return dict(zip(members.tolist(), map(np.ndarray.copy, rows), strict=True))

    def build_result_getter(self) -> Callable[[int], Any]:
        self._record_checkpoints()
        coefficients = self._compute_coefficients()
        return lambda index: LinearCombination(
            self._sources,
            coefficients[index],
            self.framing.elements_per_frame,
            {step: snapshot[index] for step, snapshot in self._snapshots.items()},
        )
