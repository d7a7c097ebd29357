"""The values of all sensors in one `average` or `maximum`, and their update by either engine."""

import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from wsnsim import jit
from wsnsim.consensus.rule import MAXIMUM, Rule
from wsnsim.engine.api import diagnostics
from wsnsim.engine.kernel.buffers import get_pool
from wsnsim.engine.kernel.partition import WorkPartition
from wsnsim.engine.kernel.rounds import build_round_kernel
from wsnsim.engine.kernel.sweep import allocate_scratch
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.observation.views import SampleRequest, StateView, compute_max_range
from wsnsim.errors import RunError
from wsnsim.radio import sampling

type Reception = tuple[int, Any, np.ndarray, np.uint64]
"""A message in the reference engine: its link, its body, whether each frame was delivered, and its noise key."""

_MAX_STEP = 2**62
_RETRY_DELAY_S = 1e-4
_NEGLIGIBLE_MASS = 1e-10
_BUILTIN_KERNELS: WeakKeyDictionary[object, dict[tuple[Rule, bool, bool, bool], Callable[..., bool]]] = (
    WeakKeyDictionary()
)
"""For the link layer of each run, the results of `build_round_kernel` by its arguments."""


class ConsensusState:
    """The arrays on which `rule` operates, for vectors of `width` elements.

    `values[column, position]` holds frame after frame: any denominator, then the frame's elements. Denominators start
    at `unit`, and an estimate is `origin + scales * numerator / denominator`. A *step* is a round of the call, counted
    from 0. Call `set_weights` and `load_inputs` before the first step.

    A Byzantine sensor sends its forged value as its estimate. With denominators, it scales its numerators to match.
    """

    def __init__(
        self,
        link_layer: LinkLayer,
        is_participant: np.ndarray,
        rule: Rule,
        width: int,
        elements_per_frame: int,
        noise: float,
        can_forge: bool = True,
    ) -> None:
        functions = rule.send, rule.begin, rule.hear, rule.update
        # A protocol can change what a user's rule depends on between two calls, but not what a built-in one does.
        is_builtin = all(getattr(function, "__module__", "").startswith("wsnsim.") for function in functions)
        self._kernels = _BUILTIN_KERNELS.setdefault(link_layer, {}) if is_builtin else {}
        if not is_builtin:
            jit.refresh_callees(*functions)
        self._link_layer, self._network, self._ordering = link_layer, link_layer.network, link_layer.ordering
        self._is_participant, self.rule, self.noise = is_participant, rule, noise
        self._elements_per_frame = min(elements_per_frame, width)
        self._columns_per_frame = self._elements_per_frame + rule.has_denominators
        self._frame_count = -(-width // elements_per_frame)
        frames = np.arange(width) // elements_per_frame
        self._element_columns = np.arange(width) + (frames + 1) * rule.has_denominators
        self._denominator_columns = frames * self._columns_per_frame
        shape = width + self._frame_count * rule.has_denominators, self._ordering.position_count
        self.pool = get_pool(link_layer)
        self.values, self.memories = (self.pool.allocate_array(shape, is_zeroed=True) for _ in range(2))
        self.partition = WorkPartition(link_layer, self._frame_count, shape[0], bool(noise))
        self._unpacked = np.empty(self._ordering.cell_count * self.partition.is_packed, np.uint8)
        self.origin, self.scales, self.unit, self.observed_width = np.zeros(width), np.ones(width), 1.0, width
        self._window_start, self._window_sums = _MAX_STEP, np.zeros((1, 1))
        self._reference_link_states: dict[int, list[float]] = {}
        forged_values = link_layer.channel.forged_values if can_forge else {}
        self._forged_values = {sensor: value for sensor, value in forged_values.items() if is_participant[sensor]}
        self._forged_columns: dict[int, np.ndarray] = {}
        """By Byzantine sensor, the value of each column for a denominator of 1."""
        self._is_reference = False
        """Whether the reference engine updates the values."""
        self._has_current_messages = False
        """Whether the kernel's message buffer matches `values`."""

    def set_weights(self, link_weights: np.ndarray) -> None:
        """Use `link_weights`, one per link of the network, from the next step on."""
        self._link_weights = link_weights
        self._cell_weights, self.outgoing_weights = self._ordering.arrange_weights(self._network, link_weights)
        vars(self).pop("_link_arrays", None)

    def adopt_links(self, link_weights: np.ndarray) -> None:
        """Continue on the link layer's current network and ordering, with `link_weights`."""
        link_layer, previous = self._link_layer, self._ordering
        link_states = self._transfer_link_states(link_weights) if self.rule.remembers_links else None
        self._network, self._ordering = link_layer.network, link_layer.ordering
        previous_positions = previous.positions.take(self._ordering.sensor_indices)
        for array in (self.values, self.memories, *[self._window_sums] * (self._window_start < _MAX_STEP)):
            array[:, : len(previous_positions)] = array.take(previous_positions, axis=1)
        self.partition = WorkPartition(link_layer, self._frame_count, len(self.values), bool(self.noise))
        self._unpacked = np.empty(self._ordering.cell_count * self.partition.is_packed, np.uint8)
        self.set_weights(link_weights)
        self._has_current_messages = False
        vars(self).pop("_kernel_buffers", None)
        if self._forged_values:
            vars(self).pop("_forgery", None)
        if link_states is not None:
            self._kernel_buffers[1][:, self._ordering.link_cells] = link_states
            if self._is_reference:
                self._reference_link_states = dict(enumerate(link_states.T.tolist()))

    def copy_link_states(self) -> np.ndarray:
        """Return the rule's state by [column, cell]."""
        states = self._kernel_buffers[1].copy()
        for link, reference_states in self._reference_link_states.items():
            states[:, self._ordering.link_cells[link]] = reference_states
        return states

    def clear_values(self) -> None:
        """Set all values, memories and link states to 0, as before `load_inputs`."""
        self.values[:] = self.memories[:] = self._kernel_buffers[1][:] = 0
        self._reference_link_states, self._has_current_messages = {}, False

    def _transfer_link_states(self, link_weights: np.ndarray) -> np.ndarray:
        """Return the rule's state by [column, link] for the link layer's network, whose weights are `link_weights`.

        With running totals, a link that remains keeps its mass in transit, and a new one starts with none.
        """
        network, states = self._link_layer.network, self.copy_link_states()[:, self._ordering.link_cells]
        previous_links = self._network.find_links(network.source, network.target)
        if not self.rule.has_denominators:
            return np.pad(states, ((0, 0), (0, 1)))[:, previous_links]
        totals = self.memories[:, self._ordering.positions]
        in_transit = np.pad((totals[:, self._network.source] - states) * self._link_weights, ((0, 0), (0, 1)))
        return totals[:, network.source] - in_transit[:, previous_links] / np.where(link_weights, link_weights, np.inf)

    def load_inputs(self, sensors: np.ndarray, inputs: np.ndarray, limit: float = np.inf) -> None:
        """Initialize the values of `sensors` from the rows of `inputs`. Scaled forged values saturate at `limit`."""
        positions = self._ordering.positions[sensors]
        _scatter_rows(self.values, self._element_columns, positions, inputs, self.origin, self.unit / self.scales)
        if self.rule.has_denominators:
            self.values[:: self._columns_per_frame, positions] = self.unit
        for sensor, value in self._forged_values.items():
            columns = self._forged_columns[sensor] = np.ones(len(self.values))
            columns[self._element_columns] = ((value - self.origin) / self.scales).clip(-limit, limit)
            self._pin_values(sensor)

    def _pin_values(self, sensor: int) -> None:
        """Set the estimates of the Byzantine `sensor` to its forged value."""
        values = self.values[:, self._ordering.positions[sensor]]
        denominators = values[self._denominator_columns] if self.rule.has_denominators else 1.0
        values[self._element_columns] = self._forged_columns[sensor][self._element_columns] * denominators

    def add_values(self, positions: np.ndarray, increments: np.ndarray) -> None:
        """Add `increments[column, k]` to the values at `positions[k]`, which may repeat."""
        np.add.at(self.values.T, positions, increments.T)
        self._has_current_messages = False

    def schedule_final_window(self, step: int) -> None:
        """Base the estimates on the sum of the values from `step` on."""
        if step != self._window_start:
            self._window_start, self._window_sums = step, self.pool.allocate_array(self.values.shape, is_zeroed=True)

    def compute_estimates(self, sensors: np.ndarray, step: int, width: int | None = None) -> np.ndarray:
        """Return `width` elements for each of `sensors` before `step`, relative to `origin`."""
        estimates = self._read_columns(self._element_columns[:width], sensors, step)
        if self.rule.has_denominators:
            with np.errstate(all="ignore"):
                estimates /= self._read_columns(self._denominator_columns[:width], sensors, step)
                estimates *= self.scales[:width]
        return estimates

    def find_negligible_mass(self, sensors: np.ndarray, step: int, width: int | None = None) -> np.ndarray:
        """Return a mask of `compute_estimates`: true where the denominator is rounding error."""
        denominators = self._read_columns(self._denominator_columns[:width], sensors, step)
        return ~(denominators > _NEGLIGIBLE_MASS * self.unit)

    def _read_columns(self, columns: np.ndarray, sensors: np.ndarray, step: int) -> np.ndarray:
        values = self._window_sums if step > self._window_start else self.values
        result = self.pool.allocate_array((len(columns), len(sensors)))
        return _gather_columns(values, columns, self._ordering.positions[sensors], result).T

    def run_rounds(self, step: int, gains: np.ndarray, samples: SampleRequest, is_observed: np.ndarray) -> StateView:
        """Run the kernel from `step`, one round for each of `gains`.

        Return a view of the `samples`, over the positions for which `is_observed` is true.
        """
        link_layer, ordering, partition = self._link_layer, self._ordering, self.partition
        round_count, sample_count = len(gains), len(samples.offsets)
        mask = link_layer.transmit_rounds(round_count, partition.is_packed)
        radio = (
            np.empty((0, 0, 0), np.uint8) if mask is None else mask,
            link_layer.sample_noise(round_count, len(self.values)) if self.noise else np.empty((0, 0, 0)),
            self._unpacked,
            self._forgery,
        )
        state_count, rows = np.count_nonzero(samples.needs_state), np.full((2, round_count), -1)
        rows[0, samples.offsets] = np.arange(sample_count)
        rows[1, samples.offsets[samples.needs_state]] = np.arange(state_count)
        states = np.empty((state_count, link_layer.network.sensor_count, self.observed_width))
        if state_count:
            states[:, ~is_observed[ordering.positions]] = np.nan
        sampler = *rows, states, is_observed, ordering.sensor_indices, self.origin, self.scales
        parameters = (
            self._columns_per_frame,
            step % 2,
            self._window_start - step,
            -(-self.observed_width // self._elements_per_frame),
            partition.depth,
            partition.halo_tiles,
        )
        threads, tile_count = partition.assign_threads(round_count), len(partition.tile_bounds) - 1
        extremes = np.zeros((max(tile_count, len(threads)), sample_count, self._elements_per_frame, 2))
        links, arrays = self._link_arrays, (self.values, self.memories, *self._kernel_buffers, self._window_sums)
        progress = np.zeros(tile_count if len(threads) > self._frame_count else 0, np.int64)

        kernel_key = self.rule, mask is not None, bool(self.noise), bool(self._forged_values)

        def call_kernel(thread: int, gains: np.ndarray, frame_range: tuple[int, int]) -> bool:
            return self._kernels[kernel_key](
                (*links, allocate_scratch(self.rule)),
                arrays,
                radio,
                sampler,
                extremes[thread if self._frame_count > 1 else 0 :],
                gains,
                parameters,
                frame_range,
                partition.tile_bounds,
                threads[thread].tile_order,
                progress,
            )

        def run_thread(thread: int) -> None:
            while not call_kernel(thread, gains, threads[thread].frame_range):
                time.sleep(_RETRY_DELAY_S)

        try:
            if kernel_key not in self._kernels:
                self._kernels[kernel_key] = build_round_kernel(*kernel_key)
            self._has_current_messages = self._has_current_messages or call_kernel(0, gains[:0], (0, self._frame_count))
            jit.run_in_parallel(run_thread, len(threads), cancel=lambda: progress.fill(_MAX_STEP))
        except jit.CompileError as error:
            raise RunError(diagnostics.describe_compile_error(error)) from error
        except Exception as error:
            context = f"in the update rule, by round {link_layer.round_index}"
            raise RunError(f"{context}: {diagnostics.describe_exception(error, None)}") from error

        def compute_disagreement() -> np.ndarray:
            low, high = np.moveaxis(extremes, -1, 0)
            if self._frame_count == 1:
                return compute_max_range(low.min(axis=0), high.max(axis=0))
            return compute_max_range(np.hstack([*low]), np.hstack([*high]))

        return StateView(
            compute_disagreement,
            lambda mask: states if mask.sum() == state_count else states[mask[samples.needs_state]],
        )

    @cached_property
    def _link_arrays(self) -> tuple[np.ndarray, ...]:
        ordering = self._ordering
        cells = ordering.block_start, *ordering.mask_absent_sources(self._is_participant)
        return *cells, self._cell_weights, self.outgoing_weights

    @cached_property
    def _forgery(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the Byzantine sensors, ascending, and their `_forged_columns` by [column, sensor]."""
        positions = self._ordering.positions[list(self._forged_columns)]
        order = positions.argsort()
        columns = np.reshape(list(self._forged_columns.values()), (-1, len(self.values)))
        return positions[order].astype(np.int64), columns[order].T.copy()

    @cached_property
    def _kernel_buffers(self) -> tuple[np.ndarray, np.ndarray]:
        """The double buffer of messages, and the rule's state for each [column, cell]."""
        shape = (len(self.values), self._ordering.cell_count) if self.rule.remembers_links else (1, 1)
        return self.pool.allocate_array((2, self.values.size), is_zeroed=True), self.pool.allocate_array(
            shape, is_zeroed=True
        )

    def build_message(self, sensor: int) -> tuple[float, ...]:
        """Return the broadcast of `sensor` in the reference engine."""
        if sensor in self._forged_columns and not self.rule.has_denominators:
            return tuple(self._forged_columns[sensor].tolist())
        position = self._ordering.positions[sensor]
        values, memories = self.values[:, position].tolist(), self.memories[:, position].tolist()
        return tuple(map(self.rule.send, values, memories, strict=True))

    def update_sensor(self, sensor: int, inbox: Iterable[Reception], step: int, gain: float) -> None:
        """Apply the rule with `gain` to `sensor` and its `inbox` at `step`, in the reference engine."""
        rule, position, columns = self.rule, self._ordering.positions[sensor], range(len(self.values))
        values, memories = self.values[:, position].tolist(), self.memories[:, position].tolist()
        accumulators, self._is_reference = list(map(rule.begin, values)), True
        for link, message, mask, key in inbox:
            is_delivered, weight = mask[: self._frame_count].tolist(), float(self._link_weights[link])
            received = (
                [message[c] + self.noise * sampling.sample_normal(key, c) for c in columns] if self.noise else message
            )
            link_states = self._reference_link_states.setdefault(link, [0.0] * len(columns))
            for c in columns:
                delivered = float(is_delivered[c // self._columns_per_frame])
                accumulators[c], link_state = rule.hear(
                    accumulators[c], values[c], received[c], weight, delivered, link_states[c]
                )
                if rule.remembers_links:
                    link_states[c] = link_state
        outgoing_weight = float(self.outgoing_weights[position])
        for c in columns:
            values[c], memories[c] = rule.update(values[c], memories[c], accumulators[c], outgoing_weight, gain)
        self.values[:, position], self.memories[:, position] = values, memories
        if sensor in self._forged_columns and rule is not MAXIMUM:
            self._pin_values(sensor)
        if step >= self._window_start:
            with np.errstate(all="ignore"):
                self._window_sums[:, position] += values


@jit.compile_setup_kernel
def _scatter_rows(
    values: np.ndarray,
    columns: np.ndarray,
    positions: np.ndarray,
    rows: np.ndarray,
    origin: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Store `(rows - origin) * factors`, transposed, in `values` at `columns` and `positions`."""
    for element, column in enumerate(columns):
        for row, position in enumerate(positions):
            values[column, position] = (rows[row, element] - origin[element]) * factors[element]


@jit.compile_setup_kernel
def _gather_columns(values: np.ndarray, columns: np.ndarray, positions: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Fill `result` with `values[columns][:, positions]`, without the intermediate copy, and return it."""
    for element, column in enumerate(columns):
        for row, position in enumerate(positions):
            result[element, row] = values[column, position]
    return result
