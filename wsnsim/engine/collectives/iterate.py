"""`iterate`: in every round, each sensor mixes the states that it received, and applies the user's step."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wsnsim import jit
from wsnsim.consensus.updates.plain import add_difference
from wsnsim.engine.api.diagnostics import describe_exception
from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.kernel.iterate import ABSENT_ROW, RELAY_ROW, build_iterate_kernel
from wsnsim.engine.kernel.partition import WorkPartition
from wsnsim.engine.kernel.state import Reception
from wsnsim.engine.kernel.step_arguments import EVENTS_HINT, PackedArguments, StepArguments
from wsnsim.engine.observation.views import SampleRequest, StateView, compute_max_range
from wsnsim.errors import RunError, format_list
from wsnsim.jit.user_functions import describe_compile_error, describe_runtime_error
from wsnsim.jit.vectors import allocate_aligned
from wsnsim.radio import sampling
from wsnsim.radio.frames import VectorFraming

_MAX_STEP, _RETRY_DELAY_S = 2**62, 1e-4


class Iterate(Collective):
    """`iterate` on the compiled engine if `is_compiled`. A relay starts from zeros, and its step keeps `mixed`."""

    is_checked = False

    def __init__(
        self, call: PendingCollective, detector: FailureDetector, is_compiled: bool, caps_noise_error: bool
    ) -> None:
        super().__init__(call, detector, caps_noise_error)
        self.round_count, self.observed_width = self._read_round_count(call), self.signature.element_count
        self._framing, self._ordering = VectorFraming(self.observed_width), self.link_layer.ordering
        # Args are stored in the order in which the kernel reads them.
        sensors = self.members[np.argsort(self._ordering.positions[self.members])]
        self._inputs = [call.inputs[index] for index in sensors.tolist()]
        self._arguments = (PackedArguments if is_compiled else StepArguments)(self._inputs, self.network.ids[sensors])
        self._sensor_rows = np.where(self.is_participant, RELAY_ROW, ABSENT_ROW)
        self._sensor_rows[sensors] = np.arange(len(sensors))
        shape = 2, self._ordering.position_count, self.observed_width
        self._values = allocate_aligned(math.prod(shape), np.dtype(float)).reshape(shape)
        """The states by [parity of the round, position, element]."""
        self._values[0, self._ordering.positions[sensors]] = [entry.state for entry in self._inputs]
        for index, value in self.forged_values.items():  # A Byzantine sensor keeps this state, and runs no step.
            self._values[:, self._ordering.positions[index]], self._sensor_rows[index] = value, ABSENT_ROW
        self._step_error: RunError | None = None
        """The reference engine's first error. It is raised outside the sensor's process, which could catch it."""
        self._kernels: dict[bool, Callable[..., bool]] = {}
        self._prepared_failure_count = self._load_valid_round = -1

    def _read_round_count(self, call: PendingCollective) -> int:
        """Return the rounds of `call`. Raise RunError unless all members have passed the same."""
        counts = {call.inputs[index].round_count: index for index in self.members[::-1].tolist()}
        if len(counts) > 1:
            passed = format_list([f"{count:,} at sensor {self.network.ids[index]}" for count, index in counts.items()])
            raise RunError(f"iterate() takes the same rounds at all sensors, not {passed}")
        return next(iter(counts))

    @property
    def _current_values(self) -> np.ndarray:
        return self._values[self.completed_rounds % 2]

    @property
    def has_planned_rounds(self) -> bool:
        return False

    def adopt_links(self) -> None:
        previous, self._ordering = self._ordering, self.link_layer.ordering
        self._values[:, self._ordering.positions] = self._values[:, previous.positions]
        self._prepared_failure_count = self._load_valid_round = -1

    def prepare_batch(self) -> int:
        if self._step_error:
            raise self._step_error
        if self._prepared_failure_count != self.failure_detector.failure_count:
            self._prepared_failure_count = self.failure_detector.failure_count
            self._prepare_links()
        if self._load_valid_round != self.link_layer.round_index:
            framing, is_sender = self._framing, self.is_participant
            load = framing.frame_count * is_sender, framing.payload_bytes * is_sender
            self.link_layer.set_offered_load(*load, is_sender)
        return self._partition.batch_rounds

    def _prepare_links(self) -> None:
        """Build the arrays that depend on the links, their weights, and which sensors are alive."""
        link_layer, ordering, is_active = self.link_layer, self._ordering, self.is_participant & self.link_layer.alive
        self._link_weights = self._compute_link_weights() * is_active[self.network.source]
        offset_type = np.uint32 if self._values[0].size < 2**32 else np.uint64
        source_offsets = ordering.mask_absent_sources(is_active)[1] * offset_type(self.observed_width)
        self._links = ordering.block_start, source_offsets, ordering.to_cell_order(self._link_weights)
        self._position_rows = np.full(ordering.position_count, ABSENT_ROW)
        self._position_rows[ordering.positions[is_active]] = self._sensor_rows[is_active]
        self._partition = WorkPartition(link_layer, 1, self.observed_width, bool(link_layer.radio.noise))

    def _compute_link_weights(self) -> np.ndarray:
        """Return the plan's weights, scaled where those of one-way links would give a sensor a negative own weight."""
        plan, network = self.failure_detector.plan, self.network
        weights = self.failure_detector.link_weights
        if plan.is_balanced:
            return weights
        incoming, outgoing = (
            np.bincount(end, weights, network.sensor_count) for end in (network.target, network.source)
        )
        return weights / np.where(incoming > 1, incoming + np.maximum(1 - outgoing, 0), 1)[network.target]

    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        link_layer, partition, width = self.link_layer, self._partition, self.observed_width
        self._load_valid_round = link_layer.round_index + round_count
        mask = link_layer.transmit_rounds(round_count, partition.is_packed)
        radio = (
            np.empty((1, 1, 1), np.uint8) if mask is None else mask,
            link_layer.sample_noise(round_count, width) if link_layer.radio.noise else np.empty((1, 1, 1)),
        )
        rows = np.full((2, round_count), -1)
        for row, offsets in zip(rows, (samples.offsets, samples.offsets[samples.needs_state]), strict=True):
            row[offsets] = np.arange(len(offsets))
        states = np.empty((np.count_nonzero(samples.needs_state), self.network.sensor_count, width))
        states[:, self._position_rows[self._ordering.positions] < 0] = np.nan
        extremes = np.empty((len(samples.offsets), len(partition.tile_bounds) - 1, 2, width))
        self._run_kernel(round_count, mask is not None, radio, (*rows, extremes, states, self._ordering.sensor_indices))
        return StateView(
            lambda: compute_max_range(extremes[:, :, 0].min(axis=1), extremes[:, :, 1].max(axis=1)),
            lambda mask: states if mask.sum() == len(states) else states[mask[samples.needs_state]],
        )

    def _run_kernel(self, round_count: int, is_lossy: bool, radio: Any, sampler: Any) -> None:
        assert isinstance(self._arguments, PackedArguments)
        partition, width, step = self._partition, self.observed_width, self._inputs[0].step
        if is_lossy not in self._kernels:
            shape, is_noisy = (width, self._framing.elements_per_frame), bool(self.link_layer.radio.noise)
            has_relays = RELAY_ROW in self._sensor_rows
            self._kernels[is_lossy] = build_iterate_kernel(step, *shape, is_lossy, is_noisy, has_relays)
        kernel, threads = self._kernels[is_lossy], partition.assign_threads(round_count)
        state = self._values, self._position_rows, self._arguments.records
        parameters = (
            round_count,
            self.completed_rounds,
            int(partition.is_packed),
            partition.depth,
            partition.halo_tiles,
        )
        progress = np.zeros(len(partition.tile_bounds) - 1 if len(threads) > 1 else 0, np.int64)

        def run_thread(thread: int) -> None:
            cursor, buffers = np.full(16, -1), np.empty((2, width))  # The cursor fills its own cache line.
            arguments = self._links, state, radio, sampler, (cursor, buffers), parameters, partition.tile_bounds
            try:
                while not kernel(*arguments, threads[thread].tile_order, progress):
                    time.sleep(_RETRY_DELAY_S)
            except Exception as error:
                if cursor[0] < 0:
                    raise RunError(f"{describe_compile_error(error, step)}; {EVENTS_HINT}") from error
                index, round_index = self._ordering.sensor_indices[cursor[1]], self._load_valid_round - round_count
                raise self._build_error(
                    describe_runtime_error(error, step), index, round_index + cursor[0] + 1
                ) from error

        jit.run_in_parallel(run_thread, len(threads), cancel=lambda: progress.fill(_MAX_STEP))

    def _build_error(self, description: str, index: int, round_index: int) -> RunError:
        return RunError(f"sensor {self.network.ids[index]}, in round {round_index}: {description}")

    def build_message(self, index: int) -> tuple[Any, int, int]:
        state = self._current_values[self._ordering.positions[index]]
        return state, self._framing.frame_count, self._framing.payload_bytes

    def receive_messages(self, index: int, inbox: Sequence[Reception]) -> None:
        self._load_valid_round = round_index = self.link_layer.round_index
        position, row = self._ordering.positions[index], self._sensor_rows[index]
        if row == ABSENT_ROW or self._step_error:
            return
        state = self._current_values[position].copy()
        with np.errstate(all="ignore"):
            mixed = self._mix_inbox(state, inbox)
            try:
                if row != RELAY_ROW:
                    self._inputs[row].step(state, mixed, *self._arguments.build_args(row, self.completed_rounds + 1))
            except (Exception, SystemExit) as error:
                description = describe_exception(error, self._inputs[row].step.__code__.co_filename)
                self._step_error = self._build_error(description, index, round_index)
                self._step_error.__cause__ = error
        self._values[1 - self.completed_rounds % 2, position] = mixed if row == RELAY_ROW else state

    def _mix_inbox(self, state: Any, inbox: Sequence[Reception]) -> np.ndarray:
        """Return the weighted mean of `state` and the frames that were delivered to `inbox`."""
        elements, noise, total = np.arange(len(state)), self.link_layer.radio.noise, 0.0
        frames = elements // self._framing.elements_per_frame
        for link, message, mask, key in inbox:
            error = noise * sampling.sample_normals(np.full(len(state), key), elements) if noise else 0.0
            received: Any = np.where(mask[frames], message + error, state)
            total = add_difference(total, state, received, self._link_weights[link], 1.0, 0.0)[0]
        return state + total

    def get_view(self) -> StateView:
        if self._step_error:
            raise self._step_error
        members, table = self.observed_members, np.full((self.network.sensor_count, self.observed_width), np.nan)
        table[members] = self._current_values[self._ordering.positions[members]]
        return StateView.from_table(lambda: table, members)

    def build_result_getter(self) -> Callable[[int], Any]:
        self._arguments.write_back()
        results = self._current_values[self._ordering.positions]
        return lambda index: results[index].copy()

    def describe_shortfall(self) -> str | None:
        return None
