"""One sensor's side of `send`, `receive` and `sleep`: its inbox, its timer and its outgoing message."""

import math
from collections import deque
from heapq import heappush
from typing import Any, NamedTuple, Protocol

import simpy

from wsnsim.clock import NEVER, compute_period_ns, convert_to_ns

_MAX_DURATION_S = 1e15
TIMER_INDEX_BITS = 30
TIMER_INDEX_MASK = 2**TIMER_INDEX_BITS - 1


def is_finite_timeout(timeout: float) -> bool:
    """Return whether the `timeout` of `receive` expires. Raises `ValueError` if it is NaN or too long."""
    if timeout != math.inf and not timeout <= _MAX_DURATION_S:
        raise ValueError(f"receive() takes a timeout in seconds or None, not {timeout!r}")
    return timeout != math.inf


class Message(NamedTuple):
    sender: int | str
    payload: Any

    @property
    def rssi_dbm(self) -> float | None:
        """The received power, or None where links have no gain."""
        return getattr(self, "_rssi_dbm", None)


class MeasuredMessage(Message):
    """A message on a link with a gain. It still unpacks as sender and payload."""

    _rssi_dbm: float


class Transport(Protocol):
    """What an endpoint needs of the `MessageTransport`."""

    timers: list[int]
    """A heap of times in ns, each with a sensor's index in its lowest `TIMER_INDEX_BITS`."""

    def submit_message(self, endpoint: Endpoint, payload: Any, size: int, to: int | str | None, ack: bool) -> None:
        """Start sending the `payload` of `size` bytes from `endpoint`, as `Sensor.send` describes."""

    def get_retry_count(self, index: int) -> int:
        """Return the retransmissions of the latest frame of sensor `index` that requested an acknowledgment."""

    def switch_off_radio(self, index: int, until_ns: int) -> None:
        """Switch off the radio of sensor `index` until `until_ns`."""


class Endpoint:
    """The sensor waits for `wake_event`, which never triggers: the transport resumes the process itself."""

    def __init__(self, transport: Transport, index: int, id: int | str, wake_event: simpy.Event) -> None:
        self.transport, self.index, self.id, self.wake_event = transport, index, id, wake_event
        self.inbox: deque[Message] = deque()
        self.is_receiving = False
        self.deadline_ns = self.queued_ns = NEVER
        """When its timer expires, and the time of its entry in the transport's `timers`, which is no later."""
        self.idle_progress = self.idle_wake_count = 0
        """The run's progress at its latest timeout, and its timeouts since the run made that progress."""
        self.message = Message(id, None)
        self.addressee: int | str | None = None
        self.requests_ack = False
        """With `addressee`, the arguments of the latest `send`, which the next need not validate again."""
        self.frames_left = self.bytes_left = 0
        """The frames that have not ended, and the bytes of those after the pending one."""
        self.is_sent = True
        """Whether every frame of the message so far went on air, and was acknowledged if it requested that."""
        self.is_delivered = False
        """Whether the receiver has the whole message that awaits its last acknowledgment."""
        self.complete_receivers: set[int] | None = None
        """The sensors that have every frame of the message so far, once it has one."""
        self._period_s, self._period_index, self._period_end_ns = 0.0, 0, 0
        """The latest timer's duration, how many equal ones ran just before it, and its end."""

    def start_receive(self, now_ns: int, timeout: float | None) -> simpy.Event:
        """Return the event to wait for until a message arrives, or `timeout` seconds after `now_ns`."""
        if timeout is not None and (timeout <= _MAX_DURATION_S or is_finite_timeout(timeout)):
            self._set_timer(now_ns, float(timeout))
        self.is_receiving = True
        return self.wake_event

    def start_receive_until(self, deadline_ns: int) -> simpy.Event:
        """Return the event to wait for until a message arrives, or until the later time `deadline_ns`."""
        self.set_deadline(deadline_ns)
        self.is_receiving = True
        return self.wake_event

    def start_sleep(self, now_ns: int, seconds: float) -> simpy.Event:
        """Switch off the radio, and return the event to wait for until `seconds` after `now_ns`."""
        if not 0 <= seconds <= _MAX_DURATION_S:
            raise ValueError(f"sleep() takes from 0 to {_MAX_DURATION_S:g} seconds, not {seconds!r}")
        self._set_timer(now_ns, float(seconds))
        if seconds:
            self.transport.switch_off_radio(self.index, self.deadline_ns)
        return self.wake_event

    def _set_timer(self, now_ns: int, seconds: float) -> None:
        """Set the timer to `seconds` after `now_ns`. A positive duration lasts at least 1 ns."""
        deadline_ns = now_ns
        if seconds > 0.0:
            if seconds == self._period_s and now_ns == self._period_end_ns:
                self._period_index += 1
                deadline_ns += compute_period_ns(seconds, self._period_index) or 1
            else:
                self._period_s, self._period_index = seconds, 0
                deadline_ns += convert_to_ns(seconds) or 1
            self._period_end_ns = deadline_ns
        self.set_deadline(deadline_ns)

    def set_deadline(self, deadline_ns: int) -> None:
        """Set the timer to expire at `deadline_ns`."""
        # An earlier heap entry is reused, so timeouts that a message cancels add no entries.
        self.deadline_ns = deadline_ns
        if deadline_ns < self.queued_ns:
            self.queued_ns = deadline_ns
            heappush(self.transport.timers, deadline_ns << TIMER_INDEX_BITS | self.index)
