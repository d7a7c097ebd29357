"""`flood`: every payload reaches every sensor, which keeps the first copy that it receives.

A payload is split into fragments that fit a frame. A sensor relays each fragment in the rounds after it first receives
it: once on a lossless radio, and as often as the plan says under loss.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from wsnsim.consensus import noise
from wsnsim.engine.api import payloads
from wsnsim.engine.api.requests import SILENT, PendingCollective
from wsnsim.engine.api.sensor import SensorId
from wsnsim.engine.collectives import accuracy, flood_kernels
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.collectives.flood_memory import check_flood_memory
from wsnsim.engine.collectives.operands import VectorOperands
from wsnsim.engine.kernel.buffers import get_pool
from wsnsim.engine.kernel.state import Reception
from wsnsim.engine.observation.views import SampleRequest, StateView
from wsnsim.radio import sampling
from wsnsim.radio.frames import FLOOD_FRAGMENT_BYTES, FLOOD_HEADER_BYTES, count_flood_fragments


class Flood(Collective):
    """Fragments are numbered in order of their originating sensor, and so are reals that can change on the way."""

    def __init__(self, call: PendingCollective, detector: FailureDetector, caps_noise_error: bool) -> None:
        super().__init__(call, detector, caps_noise_error)
        plan, sensor_count = self.get_survivor_plan(), self.network.sensor_count
        inputs = [self._get_payload(call, index) for index in range(sensor_count)]
        self._payloads = [payload for payload, _ in inputs]
        self._relayed_values = np.full(sensor_count * bool(self.forged_values), np.nan)
        """What each sensor sends in place of the reals that it relays, or NaN if it is honest."""
        for index, value in self.forged_values.items():
            self._payloads[index] = payloads.forge_payload(self._payloads[index], value)
            self._relayed_values[index] = value
        self._tabulate_payloads = cache(partial(payloads.tabulate_payloads, self._payloads))
        sizes = np.array([size for _, size in inputs])
        self._fragment_counts = counts = np.where(sizes == SILENT, 0, count_flood_fragments(sizes))
        self._origins = origins = np.repeat(np.arange(sensor_count), counts)
        """For each fragment, the index of the sensor whose payload it belongs to."""
        ranks, total = _concatenate_ranges(np.zeros_like(counts), counts), len(origins)
        remaining_bytes = sizes[origins] - FLOOD_FRAGMENT_BYTES * ranks
        self._fragment_bytes = FLOOD_HEADER_BYTES + remaining_bytes.clip(max=FLOOD_FRAGMENT_BYTES)
        self.round_count = plan.compute_spread_rounds(max(total, 1), self.signature.uses_planned_rounds)
        repeat_count = min(plan.compute_repeat_count(max(total, 1)), self.round_count)
        reals = [payloads.extract_numbers(p, "f") if plan.noise or self.forged_values else [] for p in self._payloads]
        self._real_offsets = offsets = np.cumsum([0, *map(len, reals)])
        """For each sensor, the first column of its payload in `_reals`."""
        check_flood_memory(self.signature.name, sensor_count, total, int(offsets[-1]))
        self.is_known = np.zeros((sensor_count, total), bool)
        self._queues = np.empty((sensor_count, total), np.uint32)
        holders, fragments = self._list_first_holders()
        lengths = np.bincount(holders, minlength=sensor_count)
        self.is_known[holders, fragments] = True
        self._queues[holders, _concatenate_ranges(np.zeros_like(lengths), lengths)] = fragments
        self._lengths = deque([np.zeros(sensor_count, np.int64), lengths], repeat_count + 1)
        """The queue lengths after the latest rounds. A window runs from the first to the last."""
        self._reals = np.full((sensor_count, offsets[-1]), -np.inf)
        """Under noise or forgery, each sensor's copy of the real numbers of all payloads."""
        for index in np.flatnonzero(np.diff(offsets)).tolist():
            self._reals[index, offsets[index] : offsets[index + 1]] = reals[index]
        first_reals = offsets[origins] + np.diff(offsets)[origins] * ranks // counts[origins]
        self._fragment_real_offsets = np.append(first_reals, offsets[-1])

    def _get_payload(self, call: PendingCollective, index: int) -> tuple[Any, int]:
        """Return the payload of sensor `index` in `call`, and its size in bytes."""
        return call.inputs.get(index, (None, SILENT))

    def _list_first_holders(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sensors, ascending, that have a fragment from the start, and those fragments."""
        return self._origins, np.arange(len(self._origins))

    def prepare_batch(self) -> int:
        # A failed sensor's window is empty: the delivery mask has no rows for its frames.
        self._window_ends = self._lengths[-1]
        self._window_starts = np.where(self.link_layer.alive, self._lengths[0], self._window_ends)
        self._lengths.append(self._window_ends.copy())
        return 1

    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        link_layer, network, has_links = self.link_layer, self.network, self.network.degree > 0
        windows = self._queues, self._window_starts, self._window_ends
        frame_counts, payload_bytes, frame_indices, offsets = flood_kernels.pack_windows(*windows, self._fragment_bytes)
        link_layer.set_offered_load(frame_counts, payload_bytes, self.is_participant)
        mask, cells = link_layer.transmit_rounds(1), link_layer.ordering.link_cells
        if mask is None:
            mask, cells = np.ones((1, frame_counts.max(), 1), np.uint8), np.zeros_like(cells)
        link_ends = flood_kernels.enqueue_windows(
            network.link_offsets, network.source, cells, self.is_known, *windows, frame_indices, offsets, mask[0]
        )
        self._lengths[-1][has_links] = link_ends[network.link_offsets[1:][has_links] - 1]
        if self._reals.size:
            link_starts = np.roll(link_ends, 1)
            link_starts[network.link_offsets[:-1][has_links]] = self._window_ends[has_links]
            links = np.repeat(np.arange(network.link_count), link_ends - link_starts)
            fragments = self._queues[network.target[links], _concatenate_ranges(link_starts, link_ends)]
            keys = link_layer.compute_reception_keys()[link_layer.ordering.link_cells[links]]
            self._copy_reals(links, fragments, keys)
        return self.get_view()

    def build_message(self, index: int) -> tuple[Any, int, int]:
        window = self._queues[index, self._window_starts[index] : self._window_ends[index]]
        frame_indices = np.empty(len(window), np.uint32)
        frame_count, payload_bytes = flood_kernels.pack_window(window, self._fragment_bytes, frame_indices)
        return (window, frame_indices), frame_count, payload_bytes

    def receive_messages(self, index: int, inbox: Sequence[Reception]) -> None:
        is_known, queue, end = self.is_known[index], self._queues[index], int(self._window_ends[index])
        for link, (window, frame_indices), mask, noise_key in inbox:
            start, end = end, flood_kernels.enqueue_window(is_known, queue, end, window, frame_indices, mask.copy())
            if self._reals.size and (count := end - start):
                self._copy_reals(np.full(count, link), queue[start:end], np.full(count, noise_key))
        self._lengths[-1][index] = end

    def _copy_reals(self, links: np.ndarray, fragments: np.ndarray, keys: np.ndarray) -> None:
        """Copy the reals of `fragments` over `links`, and add the noise of the reception `keys`."""
        network, offsets = self.network, self._fragment_real_offsets
        starts, ends = offsets[fragments], offsets[fragments + 1]
        columns, links = _concatenate_ranges(starts, ends), links.repeat(ends - starts)
        error = self.plan.noise * sampling.sample_normals(keys.repeat(ends - starts), columns)
        senders = network.source[links]
        sent = self._reals[senders, columns]
        if self.forged_values:
            sent = np.where(self.is_honest[senders], sent, self._relayed_values[senders])
        self._reals[network.target[links], columns] = sent + error

    def get_view(self) -> StateView:
        return StateView.from_table(self._tabulate_payloads, None)

    def build_result_getter(self) -> Callable[[int], Any]:
        # Sensors that hold the same payloads share one read-only mapping.
        results: dict[int | bytes, Mapping[SensorId, Any]] = {}

        def get_result(index: int) -> Mapping[SensorId, Any]:
            key = index if self._reals.size else np.packbits(self.is_known[index]).tobytes()
            if key not in results:
                results[key] = MappingProxyType(self._reassemble_payloads(index))
            return results[key]

        return get_result

    def _reassemble_payloads(self, index: int) -> dict[SensorId, Any]:
        """Return the payloads of which sensor `index` has every fragment, by originating id."""
        counts = np.bincount(self._origins, self.is_known[index], len(self._fragment_counts))
        origins = np.flatnonzero((counts == self._fragment_counts) & (counts > 0))
        complete = [self._payloads[origin] for origin in origins.tolist()]
        if self._reals.size:
            columns = _concatenate_ranges(self._real_offsets[origins], self._real_offsets[origins + 1])
            reals = iter(self._reals[index, columns].tolist())
            with np.errstate(over="ignore"):
                complete = [payloads.replace_reals(payload, reals) for payload in complete]
        return dict(zip(self.network.ids[origins].tolist(), complete, strict=True))

    def describe_shortfall(self) -> str | None:
        members = self.observed_members
        is_known = self.is_known if len(members) == len(self.is_known) else self.is_known[members]
        # A failed sensor's fragment is required only if some survivor has it.
        is_required = self.link_layer.alive[self._origins] | is_known.any(axis=0)
        if incomplete_count := np.count_nonzero(~(is_known | ~is_required).all(axis=1)):
            return f"{incomplete_count:,} of the sensors did not receive every payload"
        return self._describe_noise_error() if self.caps_noise_error and self._reals.size and len(members) else None

    def _describe_noise_error(self) -> str | None:
        """Return how the received reals of honest sensors exceed the allowance for noise, or None."""
        origins = np.repeat(np.arange(len(self._reals)), np.diff(self._real_offsets))
        sent, received = self._reals[origins, np.arange(len(origins))], self._reals[self.observed_members]
        is_compared = np.isfinite(sent) & self.is_honest[origins] & (received > -np.inf).all(axis=0)
        if not is_compared.any():
            return None
        sent, received = sent[is_compared], received[:, is_compared]
        spread = np.ptp(sent) or abs(sent).max()
        tolerance = noise.cap_allowance(self.plan, self.plan.relay_error_bound, spread)
        message = accuracy.describe_error(received, sent, tolerance)
        return f"Byzantine sensors relayed payloads: {message}" if message and self.forged_values else message


class RelayedMaximum(Flood):
    """`maximum` under noise: flood the elements that have a value, and reduce at each receiver."""

    def __init__(self, call: PendingCollective, detector: FailureDetector, caps_noise_error: bool) -> None:
        network = detector.link_layer.network
        self._operands = VectorOperands(call, network, detector.link_layer.round_index, get_pool(detector.link_layer))
        self._inputs = np.full((network.sensor_count, call.signature.element_count), -np.inf)
        self._inputs[sorted(call.inputs)] = self._operands.inputs
        for index, value in detector.link_layer.channel.forged_values.items():
            self._inputs[index] = value if index in call.inputs else -np.inf
        super().__init__(call, detector, caps_noise_error)
        self._elements = np.nonzero(self._inputs > -np.inf)[1].astype(np.uint32)
        """For each column of `_reals`, its index in the vector."""

    def _get_payload(self, call: PendingCollective, index: int) -> tuple[Any, int]:
        row = self._inputs[index]
        elements = np.flatnonzero(row > -np.inf).astype(np.min_scalar_type(len(row)))
        if not len(elements):
            return None, SILENT
        return payloads.freeze_payload(row if len(elements) == len(row) else (elements, row[elements]))

    def _compute_estimates(self) -> np.ndarray:
        return flood_kernels.reduce_maxima(self._reals, self._elements, self._inputs.shape[1])

    def get_view(self) -> StateView:
        return StateView.from_table(cache(self._compute_estimates), self.observed_members)

    def build_result_getter(self) -> Callable[[int], Any]:
        members = self.live_members
        return self._operands.build_result_getter(members, self._compute_estimates()[members])

    def describe_shortfall(self) -> str | None:
        if not len(estimates := self._compute_estimates()[self.observed_members]):
            return None
        inputs, is_alive = self._inputs[self.is_honest], self.link_layer.alive[self.is_honest]
        tolerance = accuracy.compute_relay_tolerance(self.plan, inputs, self.caps_noise_error)
        return accuracy.describe_maximum_error(estimates, inputs, is_alive, tolerance)


def _concatenate_ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(starts[k], ends[k])` over all `k`."""
    counts = ends - starts
    return np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
