"""A shortcut for a lossy `average` of `FactoredVector`s with many frames.

Only the first frame, which is the recorded one, runs with all its coefficients. The delivery masks are stored, and
afterwards the frames replay them in chunks. Where the plan allows it, a frame first replays a *probe*: one random
combination of its coefficients. If the probe is far within the tolerance, the frame has converged. Every other frame
replays all coefficients. Those of a checkpoint are replayed when they are read.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.accuracy import describe_error
from wsnsim.engine.collectives.average import FactoredAverage
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.kernel import replay_criteria
from wsnsim.engine.kernel.replay import replay_frames
from wsnsim.engine.kernel.state import ConsensusState
from wsnsim.engine.link.layer import LinkLayer

_PROBE_MARGIN = 1e-3
"""The accepted error of a probe, as a fraction of the tolerance. It bounds the probability that a miss is not seen."""
_MAX_MASK_BYTES, _MAX_CHUNK_FRAMES = 2**25, 2048


class _MaskStore:
    """A proxy of `link_layer` that stores the delivery masks of `frame_count` frames in `round_count` rounds."""

    can_pack = False

    def __init__(self, link_layer: LinkLayer, round_count: int, frame_count: int) -> None:
        self._link_layer, self._cell_count = link_layer, link_layer.ordering.cell_count
        self.bits = np.empty((round_count, frame_count, -(-self._cell_count // 8)), np.uint8)
        self._step = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link_layer, name)

    def transmit_rounds(self, round_count: int, is_packed: bool) -> np.ndarray | None:
        steps, self._step = slice(self._step, self._step + round_count), self._step + round_count
        mask = self._link_layer.transmit_rounds(round_count)
        assert mask is not None
        # NumPy packs a flat array many times faster than short rows.
        padded = np.pad(mask, ((0, 0), (0, 0), (0, padding))) if (padding := -self._cell_count % 8) else mask
        self.bits[steps] = np.packbits(padded, bitorder="little").reshape(*mask.shape[:2], -1)
        return mask


@dataclass(frozen=True)
class _LazyCheckpoints(Mapping[int, np.ndarray]):
    """By each of `steps`, the `row` of the table `get_table(step)`."""

    steps: tuple[int, ...]
    get_table: Callable[[int], np.ndarray]
    row: int

    def __getitem__(self, step: int) -> np.ndarray:
        if step not in self.steps:
            raise KeyError(step)
        return self.get_table(step)[self.row]

    def __iter__(self) -> Iterator[int]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)


class ProbedAverage(FactoredAverage):
    """A `FactoredAverage` that replays its frames where `allows_shortcuts` and the plan permit it."""

    def __init__(
        self, call: PendingCollective, detector: FailureDetector, allows_shortcuts: bool, caps_noise_error: bool
    ) -> None:
        self._is_replayed = allows_shortcuts
        super().__init__(call, detector, allows_shortcuts, caps_noise_error)
        if self._is_replayed:
            self._masks = _MaskStore(self.link_layer, self.round_count, self.framing.frame_count)
            self._checkpoint_steps = tuple(step for step in self._checkpoints if step <= self.round_count)
            self._checkpoints.clear()
            self._checkpoint_tables: dict[int, np.ndarray] = {}
            link_layer, width = cast(LinkLayer, self._masks), self.observed_width
            self.state = ConsensusState(link_layer, self.is_participant, self.state.rule, width, width, 0.0)
            self.state.set_weights(self.compute_link_weights())
            self.state.load_inputs(self.members, np.eye(width))

    def _count_simulated_frames(self) -> int:
        is_applicable = replay_criteria.is_applicable(self.plan, self.framing.frame_count, self.observed_width)
        self._is_replayed = self._is_replayed and is_applicable
        return 1 if self._is_replayed else super()._count_simulated_frames()

    def prepare_batch(self) -> int:
        batch_rounds, mask_bytes = (
            super().prepare_batch(),
            self.framing.frame_count * self.link_layer.ordering.cell_count,
        )
        return min(batch_rounds, 1 + _MAX_MASK_BYTES // mask_bytes) if self._is_replayed else batch_rounds

    def _replay_frames(self, frames: np.ndarray, inputs: np.ndarray, round_count: int) -> np.ndarray:
        """Return the results by [member, frame, element] of `frames` after `round_count`, for such `inputs`."""
        rule, members = self.state.rule, self.members
        values = np.zeros((self.network.sensor_count, len(frames), rule.has_denominators + inputs.shape[-1]))
        values[members, :, 0], values[members, :, rule.has_denominators :] = 1, inputs
        links = self.network, self.compute_link_weights(), self.link_layer.ordering.link_cells
        bits = self._masks.bits[:round_count].take(frames, axis=1)
        sums = replay_frames(rule, *links, bits, max(round_count - self._window_start, 1), values)[members]
        with np.errstate(all="ignore"):
            return sums[..., 1:] / sums[..., :1] if rule.has_denominators else sums

    def _split_frames(self, frames: np.ndarray, elements_per_frame: int) -> Iterator[np.ndarray]:
        """Yield chunks of `frames` whose masks, and states of `elements_per_frame`, are small."""
        frame_bytes = self._masks.bits[:, 0].size + 32 * self.network.sensor_count * (1 + elements_per_frame)
        size = min(1 + _MAX_MASK_BYTES // frame_bytes, _MAX_CHUNK_FRAMES)
        return (frames[start : start + size] for start in range(0, len(frames), size))

    def _find_uncertain_frames(self) -> np.ndarray:
        """Return the frames whose probes are not far within the tolerance."""
        uncertain, rng = [], self.plan.channel.seed.stream("probes")
        for frames in self._split_frames(np.arange(self.framing.frame_count), 1):
            probes = rng.standard_normal((self.observed_width, len(frames), 1))
            errors = abs(self._replay_frames(frames, probes - probes.mean(axis=0), self.round_count)).max(axis=(0, 2))
            uncertain.append(frames[~(errors <= _PROBE_MARGIN * self.plan.tolerance)])
        return np.concatenate(uncertain)

    def _replay_coefficients(self, frames: np.ndarray, round_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield chunks of `frames`, each with its coefficients by [member, frame, source] after `round_count`."""
        for chunk in self._split_frames(frames, self.observed_width):
            yield chunk, self._replay_frames(chunk, np.eye(self.observed_width)[:, None], round_count)

    def _compute_table(self, round_count: int) -> np.ndarray:
        """Return the coefficients by [member, frame, source] after `round_count`."""
        count, frame_count = self.observed_width, self.framing.frame_count
        table = np.empty((count, frame_count, count))
        for frames, coefficients in self._replay_coefficients(np.arange(frame_count), round_count):
            table[:, frames[0] : frames[-1] + 1] = coefficients
        return table

    def _get_checkpoint_table(self, step: int) -> np.ndarray:
        """Return `_compute_table(step)` from a cache of one table, which is freed before the next is computed."""
        if step not in self._checkpoint_tables:
            self._checkpoint_tables.clear()
            self._checkpoint_tables[step] = self._compute_table(step)
        return self._checkpoint_tables[step]

    @cached_property
    def _final_table(self) -> np.ndarray:
        """The last round's `_compute_table`. If all probed frames have converged, it has only the first."""
        if not replay_criteria.allows_probes(self.plan):
            return self._compute_table(self.round_count)
        count, table = self.observed_width, None
        for frames, coefficients in self._replay_coefficients(self._find_uncertain_frames(), self.round_count):
            if (is_missed := ~(abs(coefficients - 1 / count).max(axis=(0, 2)) <= self.plan.tolerance)).any():
                if table is None:
                    table = np.full((count, self.framing.frame_count, count), 1 / count)
                table[:, frames[is_missed]] = coefficients[:, is_missed]
        return np.array(list(super()._compute_coefficients().values())) if table is None else table

    def _compute_coefficients(self) -> dict[int, np.ndarray]:
        if not self._is_replayed:
            return super()._compute_coefficients()
        return dict(zip(self.members.tolist(), self._final_table, strict=True))

    def build_result_getter(self) -> Callable[[int], Any]:
        get_result = super().build_result_getter()
        if not (self._is_replayed and self._checkpoint_steps):
            return get_result
        rows = self.members.tolist()
        return lambda index: replace(
            get_result(index),
            checkpoint_coefficients=_LazyCheckpoints(
                self._checkpoint_steps, self._get_checkpoint_table, rows.index(index)
            ),
        )

    def describe_shortfall(self) -> str | None:
        if not self._is_replayed:
            return super().describe_shortfall()
        rows = self._final_table.reshape(self.observed_width, -1)
        return describe_error(rows, np.full(1, 1 / self.observed_width), self.plan.tolerance)
