"""Collectives that apply an update rule to a vector in every round, and max-consensus."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from wsnsim.consensus.plan import Plan
from wsnsim.consensus.rule import MAXIMUM
from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.accuracy import compute_relay_tolerance, describe_maximum_error
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.collectives.operands import VectorOperands
from wsnsim.engine.kernel.buffers import get_pool
from wsnsim.engine.kernel.state import ConsensusState, Reception
from wsnsim.engine.observation.views import SampleRequest, StateView
from wsnsim.radio.frames import NUMBER_BYTES, VectorFraming


class VectorCollective(Collective):
    """A collective in which every participant broadcasts its whole vector in every round."""

    state: ConsensusState
    operands: VectorOperands

    def __init__(self, call: PendingCollective, failure_detector: FailureDetector, caps_noise_error: bool) -> None:
        super().__init__(call, failure_detector, caps_noise_error)
        self.observed_width = self.signature.element_count
        self.framing = self._make_framing()
        self.plan = self.get_survivor_plan()
        self._load_valid_round = -1
        """The link layer still has this collective's offered load if it is at this round."""
        self._observed_mask = -1, self.is_participant
        """A failure count, and for that count the positions that hold live members."""

    def _make_framing(self) -> VectorFraming:
        return VectorFraming(self.observed_width, self.signature.integer_bytes or NUMBER_BYTES)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The configured lowest and highest input, if any."""
        return self.signature.bounds or self.plan.settings.range

    def get_survivor_plan(self) -> Plan:
        return self.failure_detector.plan.adapt_to_framing(self.framing)

    def compute_gains(self, steps: np.ndarray) -> np.ndarray:
        """Return the update rule's gain in each of `steps`, which count rounds from 0."""
        return np.ones(len(steps))

    def compute_link_weights(self) -> np.ndarray:
        """Return the weight of each current link."""
        return np.ones(self.network.link_count)

    def adopt_links(self) -> None:
        self.state.adopt_links(self.compute_link_weights())
        self._load_valid_round, self._observed_mask = -1, (-1, self.is_participant)

    def prepare_batch(self) -> int:
        framing, is_sender = self.framing, self.is_participant
        if self._load_valid_round != self.link_layer.round_index:
            load = framing.frame_count * is_sender, framing.payload_bytes * is_sender
            self.link_layer.set_offered_load(*load, is_sender)
        return self.state.partition.batch_rounds

    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        ordering, step = self.link_layer.ordering, self.completed_rounds
        self._load_valid_round = self.link_layer.round_index + round_count
        if self._observed_mask[0] != self.failure_detector.failure_count:
            is_observed = np.zeros(ordering.position_count, bool)
            is_observed[ordering.positions[self.observed_members]] = True
            self._observed_mask = self.failure_detector.failure_count, is_observed
        gains = self.compute_gains(np.arange(step, step + round_count))
        return self.state.run_rounds(step, gains, samples, self._observed_mask[1])

    def build_message(self, index: int) -> tuple[Any, int, int]:
        return self.state.build_message(index), self.framing.frame_count, self.framing.payload_bytes

    def receive_messages(self, index: int, inbox: Sequence[Reception]) -> None:
        self._load_valid_round, step = self.link_layer.round_index, self.completed_rounds
        self.state.update_sensor(index, inbox, step, float(self.compute_gains(np.array([step]))[0]))

    def compute_estimates(self, width: int | None = None) -> np.ndarray:
        """Return the first `width` elements of each live member, relative to `state.origin`."""
        return self.state.compute_estimates(self.live_members, self.completed_rounds, width)

    @cached_property
    def final_estimates(self) -> np.ndarray:
        """The estimates after the last round."""
        return self.compute_estimates()

    def get_view(self) -> StateView:
        members, width, sensor_count = self.observed_members, self.observed_width, self.network.sensor_count
        estimates, origin = self.select_honest(self.compute_estimates(width)), self.state.origin[:width]

        @cache
        def build_table() -> np.ndarray:
            table = np.full((sensor_count, width), np.nan)
            table[members] = estimates + origin
            return table

        relative_view = StateView.from_table(lambda: estimates)
        return relative_view._replace(get_states=StateView.from_table(build_table).get_states)

    def build_result_getter(self) -> Callable[[int], Any]:
        results = np.add(
            self.final_estimates, self.state.origin, out=self.state.pool.allocate_array(self.final_estimates.shape)
        )
        return self.operands.build_result_getter(self.live_members, results)


class Maximum(VectorCollective):
    """`maximum` by max-consensus. With `is_exact`, the values are sent as integers: without noise, and not forged."""

    def __init__(
        self, call: PendingCollective, failure_detector: FailureDetector, caps_noise_error: bool, is_exact: bool = False
    ) -> None:
        super().__init__(call, failure_detector, caps_noise_error)
        link_layer, signature, width = self.link_layer, self.signature, self.observed_width
        self.operands = VectorOperands(call, self.network, link_layer.round_index, get_pool(link_layer))
        self.round_count = self.plan.compute_spread_rounds(width, signature.uses_planned_rounds)
        noise = 0.0 if is_exact or signature.integer_bytes else link_layer.radio.noise
        if is_exact or signature.integer_bytes:
            self.forged_values = {}
        shape = width, self.framing.elements_per_frame
        self.state = ConsensusState(link_layer, self.is_participant, MAXIMUM, *shape, noise, bool(self.forged_values))
        self.state.set_weights(self.compute_link_weights())
        self.state.values[:] = -np.inf
        self.state.load_inputs(self.members, self.operands.inputs)

    def describe_shortfall(self) -> str | None:
        is_scored = self.is_honest[self.members] if self.forged_values else slice(None)
        inputs, is_alive = self.operands.inputs[is_scored], self.link_layer.alive[self.members][is_scored]
        if not is_alive.any():
            return None
        tolerance = compute_relay_tolerance(self.plan, inputs, self.caps_noise_error) if self.state.noise else 0.0
        return describe_maximum_error(self.select_honest(self.final_estimates), inputs, is_alive, tolerance)


class AuxiliaryMaximum(Maximum):
    """An exact `Maximum` of `call` in a pause of the collective `paused`, whose states the observer keeps seeing."""

    def __init__(self, call: PendingCollective, paused: Collective, phase: str) -> None:
        super().__init__(call, paused.failure_detector, caps_noise_error=False, is_exact=True)
        self._paused, self.phase, self.observed_width = paused, phase, paused.observed_width

    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        super().run_rounds(round_count, SampleRequest(samples.offsets[:0], samples.needs_state[:0]))
        view, sample_count = self.get_view(), len(samples.offsets)
        return StateView(lambda: view.compute_disagreement().repeat(sample_count), view.get_states)

    def get_view(self) -> StateView:
        return self._paused.get_view()
