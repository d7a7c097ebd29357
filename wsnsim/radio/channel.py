"""What a radio does to each link of a network, as far as it is known before a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wsnsim.errors import InputError
from wsnsim.network.graph import LinkQuality, Network
from wsnsim.radio import link_budget, survey
from wsnsim.radio.adjacency import Adjacency
from wsnsim.radio.byzantine import Byzantine, resolve_forged_values
from wsnsim.radio.failures import Failure, resolve_sensor_indices
from wsnsim.radio.frames import FULL_FRAME_BYTES, VectorFraming, count_wire_bytes
from wsnsim.radio.mac import MACS, Mac, MacContext, RadioStates
from wsnsim.radio.settings import Radio
from wsnsim.randomness import Seed

type PerLink = np.ndarray | float
"""A value for each link, or one for all."""
_MIN_TRACE_HORIZON_S = 60.0
_CONGESTED_DELIVERY = 0.25


@dataclass(frozen=True, eq=False)
class Channel:
    network: Network
    radio: Radio
    seed: Seed
    failures: Sequence[Failure] = ()
    byzantine: Sequence[Byzantine] = ()
    frame_bytes: int = FULL_FRAME_BYTES
    """The longest frame, on air, that `delivery` and `loss_persistence` allow for."""
    frame_count: int = survey.MAX_SURVEY_FRAMES
    """The frames in each message, which matter under contention."""
    _resized: dict[tuple[int, int], Channel] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.radio.path_loss:
            return
        delivery = self.measured.delivery
        if self.measured.gain_db is not None or (delivery is not None and len(set(delivery)) > 1):
            raise InputError(
                "this network's links are measured, so they need no model; leave it out", "radio.path_loss"
            )
        if self.network.positions is None:
            raise InputError(
                "needs positions, and this network has none; use network.kind: geometric", "radio.path_loss"
            )

    def create_mac(self, purpose: str, radios: RadioStates) -> Mac:
        """Return a new instance of `radio.mac` for the `radios`, with the random stream of `purpose`."""
        context = MacContext(Adjacency(self.network), self.snr, self.radio.jitter_s, self.seed.key(purpose))
        return MACS[self.radio.mac](context, radios)

    def resize(self, framing: VectorFraming) -> Channel:
        """Return the channel for messages of `framing`: `self` if their delivery is the same."""
        frame_count = framing.frame_count
        if frame_count >= survey.MAX_SURVEY_FRAMES or (
            self.is_collision_free and (frame_count > 1 or self.snr is None)
        ):
            return self
        shape = -(-count_wire_bytes(frame_count, framing.payload_bytes) // frame_count), frame_count
        if shape not in self._resized:
            self._resized[shape] = replace(self, frame_bytes=shape[0], frame_count=frame_count)
        return self._resized[shape]

    @property
    def measured(self) -> LinkQuality:
        return self.network.measurements or LinkQuality()

    @cached_property
    def rssi_dbm(self) -> np.ndarray | None:
        """Where links have gains, each one's received power."""
        return link_budget.compute_rssi_dbm(self.network, self.radio, self.seed)

    @cached_property
    def snr(self) -> np.ndarray | None:
        """Where links have gains, each one's linear signal-to-noise ratio."""
        return None if self.rssi_dbm is None else link_budget.compute_snr(self.network, self.radio, self.rssi_dbm)

    @cached_property
    def frame_errors(self) -> link_budget.FrameErrors | None:
        """Where links have gains, their error rates."""
        return None if self.snr is None else link_budget.compute_frame_errors(self.network, self.snr)

    def compute_base_delivery(self, period: int | None = None) -> PerLink:
        """Return the factor of the delivery that does not depend on a frame's size, in a trace's `period` if given."""
        delivery, trace = self.measured.delivery, self.measured.delivery_trace
        if period is not None and trace is not None:
            delivery = trace[period].astype(float)
        return (1 - self.radio.loss) * (1.0 if delivery is None else delivery)

    def _compute_frame_success(self, frame_bytes: int) -> PerLink:
        return self.frame_errors.compute_success(frame_bytes) if self.frame_errors else 1.0

    @cached_property
    def link_delivery(self) -> PerLink:
        """The long-run probability that a full frame is received while no other sensor sends."""
        return self.compute_base_delivery() * self._compute_frame_success(FULL_FRAME_BYTES)

    @cached_property
    def _channel_delivery(self) -> PerLink:
        """The delivery to plan with while no other sensor sends."""
        if (min_delivery := self._compute_trace_minimum()) is not None:
            return (1 - self.radio.loss) * min_delivery
        return self.compute_base_delivery() * self._compute_frame_success(self.frame_bytes)

    def _compute_trace_minimum(self) -> np.ndarray | None:
        """Return each link's lowest delivery, as far into a trace as stable links connect the network.

        A run is much shorter than a trace, so a link's mean says little about it.
        """
        network, measured = self.network, self.measured
        if measured.times_s is None or measured.delivery_trace is None or measured.delivery is None:
            return None

        def connects_network(is_selected: np.ndarray) -> bool:
            return network.select_links(np.flatnonzero(is_selected)).component.max() <= network.component.max()

        horizon_s = measured.times_s[-1]
        while True:
            period_count = np.searchsorted(measured.times_s, max(horizon_s, _MIN_TRACE_HORIZON_S))
            min_delivery = measured.delivery_trace[:period_count].min(axis=0).astype(float)
            if connects_network(min_delivery > measured.delivery / 2):
                return min_delivery
            if horizon_s <= _MIN_TRACE_HORIZON_S:
                return min_delivery if connects_network(min_delivery > 0) else None
            horizon_s /= 2

    @cached_property
    def delivery(self) -> PerLink:
        """The delivery to plan with: the channel's, times that under the surveyed contention."""
        return self._channel_delivery * self._mac_delivery

    @cached_property
    def link_quality(self) -> PerLink:
        """The `delivery` by which links are selected for weights.

        Under contention it is scaled up where the median link is congested, as dropping typical links gains nothing.
        It is positive for links without a reception in the survey, as shorter messages may get through.
        """
        # A delivery that underflows to 0 would drop a link that the network needs without an error.
        quality = self._channel_delivery if self.snr is None else np.maximum(self._channel_delivery, 1e-300)
        if self.is_collision_free or not self.network.link_count:
            return quality
        surveyed = self._survey.smoothed_delivery
        return quality * surveyed / min(np.median(surveyed) / _CONGESTED_DELIVERY, 1)

    @cached_property
    def _survey(self) -> survey.Survey:
        mac = self.create_mac("site survey", RadioStates(self.network.sensor_count))
        return survey.survey_links(mac, self.frame_count, self.frame_bytes)

    @cached_property
    def _mac_delivery(self) -> PerLink:
        return 1.0 if self.is_collision_free else self._survey.delivery

    def is_snr_limited(self, link: int) -> bool:
        """Return whether a weak signal costs `link` more frames than any other cause."""
        # A receiver does not lock on to a very weak signal, which the survey counts as contention.
        mac_delivery = max(self._get_value(self._mac_delivery, link), _CONGESTED_DELIVERY)
        other_delivery = min(self._get_value(self.compute_base_delivery(), link), mac_delivery)
        return self._get_value(self._compute_frame_success(self.frame_bytes), link) < other_delivery

    def is_contended(self, link: int) -> bool:
        """Return whether other senders cost `link` more frames than the channel does."""
        return self._get_value(self._mac_delivery, link) < self._get_value(self._channel_delivery, link)

    def _get_value(self, values: PerLink, link: int) -> float:
        return float(np.broadcast_to(values, self.network.link_count)[link])

    def compute_repeat_loss(self, delivery: PerLink) -> PerLink:
        """Return the probability that the frame after a lost one is lost, on links of this `delivery`."""
        burst, loss = self.radio.burst, 1 - delivery
        if burst is None:
            return loss
        if np.ndim(delivery):
            # Independent losses alone give a weak link longer bursts than were requested.
            return np.maximum(1 - 1 / burst, loss)
        return 1 - 1 / burst if 0 < loss < 1 else loss

    @cached_property
    def loss_persistence(self) -> PerLink:
        """An upper bound on the probability that a frame is lost, given that it was in the previous round."""
        delivery = self._channel_delivery
        return 1 - np.minimum(1 - self.compute_repeat_loss(delivery), delivery) * self._mac_delivery

    @property
    def is_collision_free(self) -> bool:
        return MACS[self.radio.mac].is_collision_free

    @cached_property
    def has_link_loss(self) -> bool:
        """Whether a frame can be lost while no other sensor sends."""
        return bool(np.any(self.link_delivery < 1) or (self.network.movement and self.radio.path_loss))

    @cached_property
    def is_lossy(self) -> bool:
        """Whether a frame between two live sensors can be lost."""
        return self.has_link_loss or not self.is_collision_free

    @cached_property
    def can_fail(self) -> bool:
        """Whether a sensor can fail, by schedule or by its battery."""
        return bool(self.failures or self.radio.battery_j)

    @property
    def detects_failures(self) -> bool:
        """Whether silence can mean a failure. A moving neighbor is silent whenever it is out of range."""
        return self.can_fail and not self.network.movement

    @cached_property
    def can_recover(self) -> bool:
        """Whether a sensor can restart after a failure."""
        return any(failure.has_recovery for failure in self.failures)

    @cached_property
    def failing_sensors(self) -> list[list[int]]:
        """The sensor indices of each of `failures`."""
        return resolve_sensor_indices(self.failures, self.network.ids, self.seed, "failures")

    @cached_property
    def forged_values(self) -> dict[int, float]:
        """By the index of each Byzantine sensor, the value that it sends."""
        return resolve_forged_values(self.byzantine, self.network.ids, self.seed)

    @cached_property
    def is_honest(self) -> np.ndarray:
        """A mask of the sensors that are not Byzantine."""
        is_honest = np.ones(self.network.sensor_count, bool)
        is_honest[list(self.forged_values)] = False
        return is_honest

    @property
    def is_ideal(self) -> bool:
        return not (self.is_lossy or self.can_fail or self.radio.noise)
