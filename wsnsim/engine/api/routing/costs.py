"""The expected traffic and time of calls on the tree, without simulating them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wsnsim.clock import NS_PER_S
from wsnsim.engine.api.routing import packets
from wsnsim.engine.api.routing.settings import TreeSettings, TreeSurvey
from wsnsim.radio.frames import ACK_BYTES, BYTE_US, OVERHEAD_BYTES

_HEADER_BYTES = OVERHEAD_BYTES + packets.HEADER_BYTES
_REPORT_BYTES, _REPLY_BYTES = 2, 1
_ID_BYTES = 3
ARRAY_HEADER_BYTES = 3
"""The tag and the shape of a short vector."""
_UNICAST_GAP_S = 0.0012
"""The turnaround, the acknowledgment and the spacing after a frame."""
_BUILD_HOPS, _WINDOW_HOPS = 0.8, 5.0
"""In units of `hop_ns`: the time per level of the tree, and the leaves' wait for children. Fitted to runs."""
_CHANNEL_SHARE = 0.5
"""The fraction of a neighborhood whose frames one hop waits for. Fitted to runs."""


class TreeCallEstimate(NamedTuple):
    """The expected calls on the tree of one kind. `collect` and `aggregate` have no `down_bytes`."""

    up_bytes: float = 0
    """The size of each sensor's payload."""
    is_concatenated: bool = False
    """Whether the payloads travel side by side, as in `collect`, instead of being combined."""
    down_bytes: float | None = None
    """The size of the result that each sensor gets."""
    is_scattered: bool = False
    """Whether each sensor gets a result of its own."""
    knows_size: bool = True
    call_count: int = 1


class TreeCost(NamedTuple):
    """Predictions of the summary keys of the same names."""

    messages_sent: float
    bytes_sent: float
    time_s: float
    energy_j: float


def estimate_tree_cost(
    calls: Sequence[TreeCallEstimate], survey: TreeSurvey, settings: TreeSettings, listen_w: float
) -> TreeCost:
    """Return the cost of building the tree of `survey` and `settings` and making `calls` on it, without failures.

    Every radio is on throughout, at about the power `listen_w`.
    """
    model = _CostModel(survey, settings)
    model.add_build(is_rebuild=False)
    for call in calls:
        if not call.knows_size:
            model.add_pass(_REPORT_BYTES, 0, 1)
            model.add_build(is_rebuild=True)
            model.time_s += 2 * settings.grace_ns / NS_PER_S
        up_bytes, down_bytes = call.up_bytes + _ID_BYTES * call.is_concatenated, call.down_bytes or 0
        for header_bytes, size, is_per_sensor in (
            (_REPORT_BYTES, up_bytes, call.is_concatenated),
            (_REPLY_BYTES, down_bytes, call.is_scattered),
        ):
            model.add_pass(header_bytes + size * (not is_per_sensor), size * is_per_sensor, call.call_count)
        if settings.needs_confirmation:
            model.add_pass(_REPORT_BYTES, 0, 2 * call.call_count * (call.down_bytes is not None))
            model.time_s += call.call_count * settings.linger_ns / NS_PER_S
    return TreeCost(model.message_count, model.byte_count, model.time_s, model.time_s * listen_w * len(survey.depths))


class _CostModel:
    def __init__(self, survey: TreeSurvey, settings: TreeSettings) -> None:
        self._survey, self._settings, self._link_count = survey, settings, len(survey.depths) - 1
        self.message_count = self.byte_count = self.time_s = 0.0

    def add_build(self, is_rebuild: bool) -> None:
        """Add the beacons, probes and joins of an epoch."""
        settings, degree = self._settings, self._survey.degree
        beacon_count = (
            2 * settings.beacon_count if is_rebuild else math.ceil(settings.beacon_count / max(1, degree / 3))
        )
        self.message_count += beacon_count * (self._link_count + 1)
        self.byte_count += beacon_count * (self._link_count + 1) * (_HEADER_BYTES + packets.BEACON_BODY.size)
        probe_count = 2 * settings.probe_count * self._link_count * (not is_rebuild)
        probe_bytes = probe_count * packets.FRAGMENT_BYTES * settings.has_long_probes
        self._add_unicasts(self._link_count * (not settings.joins_by_beacon) + probe_count, probe_bytes)
        hop_count = _BUILD_HOPS * (settings.depth_bound + beacon_count - 1) + _WINDOW_HOPS
        self.time_s += hop_count * settings.hop_ns / NS_PER_S * (self._link_count > 0)

    def add_pass(self, link_bytes: float, sensor_bytes: float, pass_count: int) -> None:
        """Add `pass_count` passes with `link_bytes` on each link, and `sensor_bytes` for each sensor below it."""
        survey, link_count = self._survey, self._link_count
        byte_count = link_count * link_bytes + sensor_bytes * survey.depths.sum()
        frame_count = link_count * math.ceil(link_bytes / packets.FRAGMENT_BYTES)
        frame_count += sensor_bytes * (survey.depths.sum() - link_count / 2) / packets.FRAGMENT_BYTES
        self._add_unicasts(pass_count * frame_count, pass_count * byte_count)
        # Neighborhoods send in parallel, but every level is passed in turn.
        serial_fraction = min(1, _CHANNEL_SHARE * survey.degree * self._settings.depth_bound / max(link_count, 1))
        air_s = (byte_count + frame_count * _HEADER_BYTES) * BYTE_US / 1e6 + frame_count * _UNICAST_GAP_S
        self.time_s += pass_count * serial_fraction * air_s * self._settings.transmission_count

    def _add_unicasts(self, frame_count: float, body_bytes: float) -> None:
        transmission_count = self._settings.transmission_count
        # A frame arrives, and is acknowledged, about as often as its acknowledgment arrives.
        ack_bytes = frame_count * math.sqrt(transmission_count) * ACK_BYTES
        self.message_count += frame_count
        self.byte_count += transmission_count * (body_bytes + frame_count * _HEADER_BYTES) + ack_bytes
