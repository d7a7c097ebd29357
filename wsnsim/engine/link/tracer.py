"""The packet trace: every frame that the link layer has decided, in order of start time."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from wsnsim.clock import NS_PER_S, NS_PER_US
from wsnsim.engine.link.masks import FINAL_OUTCOMES
from wsnsim.radio.adjacency import Adjacency
from wsnsim.radio.frames import ACK_BYTES, BYTE_US, FULL_FRAME_BYTES, split_wire_bytes
from wsnsim.radio.mac import Load
from wsnsim.radio.outcomes import RECEIVED

DATA, RETRANSMISSION, ACK = range(3)
FRAME_KINDS = ("data", "retransmission", "ack")
BROADCAST = -1
FRAME = np.dtype(
    [
        *[("time_s", "f8"), ("sender", "i8"), ("addressee", "i8"), ("size", "i8"), ("is_sent", "?")],
        *[("kind", "u1"), ("requests_ack", "?"), ("sequence", "u1"), ("row_count", "i8")],
    ]
)
_BATCH_ROWS, _BATCH_FRAMES = 2**18, 2**14
_MAX_AIRTIME_S = FULL_FRAME_BYTES * BYTE_US / 1e6


class FrameBatch(NamedTuple):
    """Each of the `frames` has its `row_count` consecutive entries of `receivers` and `outcomes`."""

    frames: np.ndarray
    receivers: np.ndarray
    outcomes: np.ndarray


class TracedRounds(NamedTuple):
    """Rounds of one `load`, as the link layer has decided them."""

    load: Load
    adjacency: Adjacency
    round_starts_s: np.ndarray
    frame_starts_us: np.ndarray
    """As `RoundUsage.start_us`, with one row if all rounds are alike."""
    mac_outcomes: np.ndarray | None
    """As [round, frame, link in sender order]; None without contention."""
    passed_channel: np.ndarray | None
    """As [round, frame, cell]; None without loss."""
    cells: np.ndarray
    """The cell of each link, in sender order."""


class Tracer:
    """Passes batches to `write_batch`, up to `max_row_count` rows. A frame without receivers counts as one row."""

    def __init__(self, sensor_count: int, max_row_count: int, write_batch: Callable[[FrameBatch], None]) -> None:
        self._rows_left, self._write_batch = max_row_count, write_batch
        self.truncated_s: float | None = None
        """The start of the first frame that is left out."""
        self._sequences = np.zeros(sensor_count, np.uint8)
        """The sequence number of each sensor's latest data frame."""
        self._buffer: list[tuple[Any, ...]] = []
        """Single frames in order of their ends: the fields of `FRAME`, the receivers and the outcomes."""

    def record_frame(
        self,
        transmission: tuple[int, int, bool, int],
        addressee: int,
        requests_ack: bool,
        is_retransmission: bool,
        receivers: Sequence[int],
        outcomes: Sequence[int],
    ) -> None:
        """Record the single frame with the first four fields of `transmission`, and its `outcomes` at `receivers`."""
        if self.truncated_s is not None:
            return
        (sender, size, is_sent, start_ns), sequences = transmission, self._sequences
        if size == ACK_BYTES:
            header = ACK, False, sequences[addressee]
        elif is_retransmission:
            header = RETRANSMISSION, requests_ack, sequences[sender]
        else:
            sequences[sender] = (sequences.item(sender) + 1) % 256
            header = DATA, requests_ack, sequences[sender]
        start_s = start_ns / NS_PER_S
        self._buffer.append((start_s, sender, addressee, size, is_sent, *header, len(receivers), receivers, outcomes))
        if not len(self._buffer) % _BATCH_FRAMES:
            self.flush_frames(start_s - _MAX_AIRTIME_S)  # No frame that is still on air has started before that.

    def flush_frames(self, before_s: float = np.inf) -> None:
        """Write the buffered single frames that start before `before_s`."""
        self._buffer.sort(key=itemgetter(0))
        count = bisect_left(self._buffer, before_s, key=itemgetter(0))
        entries, self._buffer = self._buffer[:count], self._buffer[count:]
        if len(frames := self._apply_limit(np.array([entry[:-2] for entry in entries], FRAME))):
            receivers, outcomes = (
                np.array([value for entry in entries[: len(frames)] for value in entry[column]], int)
                for column in (-2, -1)
            )
            self._write_batch(FrameBatch(frames, receivers, outcomes))

    def record_rounds(self, rounds: TracedRounds) -> None:
        """Record the frames of `rounds`."""
        if self._buffer:
            self.flush_frames()
        if self.truncated_s is not None or not rounds.load.frame_counts.any():
            return
        (frame_counts, wire_bytes, is_listening), adjacency = rounds.load, rounds.adjacency
        targets = adjacency.network.target[adjacency.sender_order]
        links = np.flatnonzero(is_listening[targets])
        link_offsets = np.searchsorted(links, adjacency.sender_offsets)
        indices, senders = np.nonzero(np.arange(frame_counts.max())[:, None] < frame_counts)
        template = np.zeros(len(senders), FRAME)
        template["sender"], template["addressee"] = senders, BROADCAST
        template["size"] = split_wire_bytes(wire_bytes[senders], frame_counts[senders], indices)[0]
        template["row_count"] = np.diff(link_offsets)[senders]
        round_count = len(rounds.round_starts_s)
        starts_us = np.broadcast_to(rounds.frame_starts_us, (round_count, *rounds.frame_starts_us.shape[1:]))
        batch_frames = max(_BATCH_ROWS // max(template["row_count"].max(), 1), 1)
        stride = max(batch_frames // len(template), 1)
        for first in range(0, round_count, stride):
            steps = np.arange(first, min(first + stride, round_count)).repeat(len(template))
            entries = np.arange(len(steps)) % len(template)
            frames, start_us = template[entries], starts_us[steps, indices[entries], senders[entries]]
            start_ns = np.rint(rounds.round_starts_s[steps] * NS_PER_S) + np.maximum(start_us, ~start_us) * NS_PER_US
            frames["time_s"], frames["is_sent"] = start_ns / NS_PER_S, start_us >= 0
            sent_counts = steps * frame_counts[frames["sender"]] + indices[entries] + 1
            frames["sequence"] = (self._sequences[frames["sender"]] + sent_counts) % 256
            order = np.argsort(start_ns, kind="stable")
            order = order[: len(self._apply_limit(frames[order]))]
            for offset in range(0, len(order), batch_frames):
                part = order[offset : offset + batch_frames]
                counts = frames["row_count"][part]
                rows = part.repeat(counts)
                ranks = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
                row_links = links[link_offsets[frames["sender"][rows]] + ranks]
                outcomes = _select_outcomes(rounds, steps[rows], indices[entries[rows]], row_links)
                self._write_batch(FrameBatch(frames[part], targets[row_links], outcomes))
            if self.truncated_s is not None:
                return
        self._sequences += (round_count * frame_counts % 256).astype(np.uint8)

    def _apply_limit(self, frames: np.ndarray) -> np.ndarray:
        """Return the leading `frames` that fit into the remaining rows, and deduct their rows."""
        if self.truncated_s is not None:
            return frames[:0]
        row_counts = np.maximum(frames["row_count"], 1)
        count = np.searchsorted(row_counts.cumsum(), self._rows_left, "right")
        self._rows_left -= int(row_counts[:count].sum())
        if count < len(frames):
            self.truncated_s = float(frames["time_s"][count])
        return frames[:count]


def _select_outcomes(rounds: TracedRounds, steps: np.ndarray, indices: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the final outcome on each of `links` of the frame `indices` in the `steps` of `rounds`."""
    mac_outcomes, passed_channel = rounds.mac_outcomes, rounds.passed_channel
    return np.array(FINAL_OUTCOMES)[
        np.full(len(links), RECEIVED) if mac_outcomes is None else mac_outcomes[steps, indices, links],
        1 if passed_channel is None else passed_channel[steps, indices, rounds.cells[links]],
    ]
