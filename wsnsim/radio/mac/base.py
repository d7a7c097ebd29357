"""The interface between the link layer and a MAC.

A MAC decides when frames are on air and which of them interfere. Channel losses and all counting are the link
layer's. Sensors are indices, and a frame's size is its bytes on air, headers included.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wsnsim.clock import NEVER, NS_PER_US
from wsnsim.radio.adjacency import Adjacency
from wsnsim.radio.frames import BYTE_US
from wsnsim.radio.outcomes import ABSENT, ASLEEP, RECEIVED

MACS: dict[str, type[Mac]] = {}
"""The values of `radio.mac`."""

type Transmission = tuple[int, int, bool, int, int | None, Sequence[int] | None]
"""A finished frame, as a plain tuple for speed: the sender; the size; whether it went on air; the times in ns of its
start and of its end (None if the sender failed before the start); and the MAC's outcome for
each of the sender's receivers (None if all are `RECEIVED`)."""


class MacContext(NamedTuple):
    """What a MAC knows of the network."""

    adjacency: Adjacency
    snr: np.ndarray | None
    """Each link's linear signal-to-noise ratio, where links have gains."""
    jitter_s: float
    random_key: np.uint64
    """The seed of all of the MAC's random draws."""


class RadioStates:
    """The radios' states outside rounds. The engine writes them, and the MAC reads them."""

    def __init__(self, sensor_count: int) -> None:
        self.awake_from_ns = [0] * sensor_count
        """When the radio was or will be switched on; `NEVER` once its sensor has departed."""
        self.terminated_ns = [NEVER] * sensor_count
        """When the sensor returned or failed."""
        self.ack_requests: dict[int, int] = {}
        """For each sender whose pending frame requests an acknowledgment, the index of its receiver."""


class Load(NamedTuple):
    """For each sensor, the message that it broadcasts in each round, and whether it listens."""

    frame_counts: np.ndarray
    wire_bytes: np.ndarray
    is_listening: np.ndarray


class RoundProfile(NamedTuple):
    """What is known of the rounds of a `Load` before they run."""

    max_duration_us: int
    radio_us: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """Each sensor's time to transmit, receive and listen, if all rounds last `max_duration_us` without collisions."""


class RoundUsage(NamedTuple):
    """The cost of rounds with contention. Every radio that takes part is on until the round ends."""

    per_round: np.ndarray
    """As [quantity, round]: the duration and the summed reception time in µs, the dropped frames and their bytes."""
    per_sensor_us: np.ndarray
    """As [transmit or receive, sensor], over all the rounds."""
    start_us: np.ndarray | None = None
    """If the MAC `records_starts`: as [round, frame, sender], when each frame starts within its round. For a frame
    that never went on air, it is the complement (`~`) of the time at which it was dropped."""


class Mac(ABC):
    """Subclass it with a `name`, as `class Aloha(Mac, name="aloha")`, to make that a value of `radio.mac`.

    `enqueue_frames` and `poll_frame` suffice for every kind of call. The round methods can be overridden for speed.
    """

    is_collision_free: ClassVar[bool] = False
    """If true, `set_load` must give `radio_us`, and plans need no site survey."""
    supports_acks: ClassVar[bool] = False
    """If true, it implements `enqueue_ack`. Otherwise `send(..., ack=True)` is an error."""

    def __init_subclass__(cls, name: str | None) -> None:
        if name is not None:
            MACS[name] = cls

    def __init__(self, context: MacContext, radios: RadioStates) -> None:
        self.context, self.radios, self.receivers = context, radios, context.adjacency
        self.network = context.adjacency.network
        self._receive_us = [0] * self.network.sensor_count
        self._round_end_ns = 0
        self.records_starts = False
        """Whether a trace needs `RoundUsage.start_us`."""

    @abstractmethod
    def enqueue_frames(self, frames: list[tuple[int, int]], now_ns: int) -> None:
        """Accept the `frames`, each a sender and a size, at `now_ns`. A sender has at most one frame pending."""

    @abstractmethod
    def poll_frame(self, until_ns: int) -> Transmission | None:
        """Return the next frame that ends by `until_ns`, or None. No frame may start at `until_ns` yet."""

    def enqueue_ack(self, sender: int, now_ns: int) -> None:
        """Start a frame of `ACK_BYTES` from `sender`, `TURNAROUND_US` after the frame that it received at `now_ns`.

        `poll_frame` returns it like any other. The sender may also have a frame of its own pending.
        """
        raise NotImplementedError

    def start_spacing(self, sender: int, size: int, now_ns: int) -> None:  # noqa: B027
        """Start the inter-frame spacing of `sender`, whose frame of `size` bytes was acknowledged at `now_ns`."""

    def update_radio(self, sensor: int, is_awake: bool, now_ns: int) -> None:  # noqa: B027
        """Take note that the radio of `sensor` was switched on or off at `now_ns`."""

    def complete_frame(
        self, sender: int, size: int, start_ns: int, end_ns: int, outcomes: Sequence[int] | None = None
    ) -> Transmission:
        """Return the `Transmission` of a frame from `start_ns` to `end_ns`, and count its receivers' time.

        `outcomes` holds the result of interference at each receiver. Those that were not awake throughout miss it.
        """
        if self.radios.terminated_ns[sender] <= start_ns:
            return sender, size, False, start_ns, None, None
        receivers = intact = self.receivers[sender]
        if outcomes is not None:
            intact = [receiver for receiver, outcome in zip(receivers, outcomes, strict=True) if outcome == RECEIVED]
        awake_from_ns, receive_us, airtime_us = self.radios.awake_from_ns, self._receive_us, size * BYTE_US
        for receiver in intact:
            if awake_from_ns[receiver] <= start_ns:
                receive_us[receiver] += airtime_us
            elif outcomes is None:
                outcomes = bytes(len(receivers))
        if outcomes is not None:
            outcomes = [
                outcome if (wake_ns := awake_from_ns[receiver]) <= start_ns else ABSENT if wake_ns == NEVER else ASLEEP
                for receiver, outcome in zip(receivers, outcomes, strict=True)
            ]
        return sender, size, True, start_ns, end_ns, outcomes

    def get_receive_us(self, sensor: int) -> int:
        """Return the entry of `sensor` that `drain_receive_us` would return."""
        return self._receive_us[sensor]

    def drain_receive_us(self) -> np.ndarray:
        """Return the time that each radio has spent receiving single frames since the previous call."""
        receive_us, self._receive_us = self._receive_us, [0] * len(self._receive_us)
        return np.array(receive_us)

    def set_load(self, load: Load) -> RoundProfile:
        """Set the `load` of the coming rounds, and return their profile. The default duration is unbounded."""
        self.load = load
        return RoundProfile(max_duration_us=2**52)

    def run_rounds(self, first_round: int, outcomes: np.ndarray) -> RoundUsage:
        """Fill the zeroed `outcomes[round, frame, link in sender order]` from `first_round` on, and return the usage.

        In each round, all sensors hand over their message at once. The default sends it frame by frame.
        """
        mac, (frame_counts, wire_bytes, is_listening) = self._round_mac, self.load
        mac.radios.awake_from_ns[:] = [0 if is_on else NEVER for is_on in is_listening | (frame_counts > 0)]
        usage = RoundUsage(np.zeros((4, len(outcomes)), np.int64), np.zeros((2, len(frame_counts)), np.int64))
        start_us = np.zeros((*outcomes.shape[:2], len(frame_counts)), np.int64)
        for round_outcomes, round_start_us, totals in zip(outcomes, start_us, usage.per_round.T, strict=True):
            start_ns, frames_left, bytes_left = self._round_end_ns, frame_counts.copy(), wire_bytes.copy()
            senders = np.flatnonzero(frames_left).tolist()
            while frames_left.any():
                frames = [(sender, int(bytes_left[sender] // frames_left[sender])) for sender in senders]
                mac.enqueue_frames(frames, self._round_end_ns)
                transmission: Any = mac.poll_frame(NEVER)
                sender, size, is_sent, frame_start_ns, self._round_end_ns, frame_outcomes = transmission
                index = frame_counts[sender] - frames_left[sender]
                round_outcomes[index, self.receivers.get_links(sender)] = frame_outcomes or RECEIVED
                offset_us = (frame_start_ns - start_ns) // NS_PER_US
                round_start_us[index, sender] = offset_us if is_sent else ~offset_us
                usage.per_sensor_us[0, sender] += is_sent * size * BYTE_US
                totals[2:] += (0, 0) if is_sent else (1, size)
                frames_left[sender], bytes_left[sender] = frames_left[sender] - 1, bytes_left[sender] - size
                senders = [sender] if frames_left[sender] else []
            receive_us = mac.drain_receive_us()
            usage.per_sensor_us[1] += receive_us
            totals[:2] = -(-(self._round_end_ns - start_ns) // NS_PER_US), receive_us.sum()
        return usage._replace(start_us=start_us)

    def compute_frame_starts_us(self, load: Load) -> np.ndarray | None:
        """Return `RoundUsage.start_us` for one round of a `load` whose profile has `radio_us`. A trace needs it."""
        return None

    @cached_property
    def _round_mac(self) -> Mac:
        """A second instance, so that rounds leave the state of single frames alone."""
        return type(self)(self.context, RadioStates(self.network.sensor_count))
