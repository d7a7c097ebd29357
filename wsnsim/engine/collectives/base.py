"""The interface between the scheduler and a collective call in progress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wsnsim.consensus.plan import Plan
from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.kernel.state import Reception
from wsnsim.engine.observation.views import SampleRequest, StateView

_MAX_FAILURE_CHECKS = 32
"""The limit for one call, which sensors that keep disappearing and returning would otherwise never end."""


class Collective(ABC):
    """A collective call in progress.

    The compiled engine advances it with `run_rounds`. The reference engine calls `build_message` and `receive_messages`
    for each sensor instead.
    """

    round_count: int
    window_rounds = 0
    """The length of the final window, which cannot be extended once it has begun."""
    observed_width = 0
    """The number of elements per sensor that an observer sees."""
    is_checked = True
    """Whether `describe_shortfall` compares the results with exact ones, so that the run can count as converged."""
    updates_failed_sensors = False
    """Whether a failed sensor still gets `receive_messages`, with every frame lost."""
    needs_failure_check = False
    """Whether a failure check follows the current stage."""
    phase = ""
    """The phase under which rounds are recorded, if it differs from the call's."""

    def __init__(self, call: PendingCollective, failure_detector: FailureDetector, caps_noise_error: bool) -> None:
        self.signature = call.signature
        self.failure_detector = failure_detector
        self.caps_noise_error = caps_noise_error
        """Whether the allowance for noise is capped, as no later check covers the protocol."""
        self.link_layer = failure_detector.link_layer
        self.network = self.link_layer.network
        self.plan = failure_detector.plan
        self.members = np.sort(np.fromiter(call.inputs, np.int64, len(call.inputs)))
        """The indices of the sensors that made the call."""
        self.is_participant = np.zeros(self.network.sensor_count, bool)
        """For each sensor, whether it is a member or a relay."""
        self.is_participant[self.members] = True
        if self.plan.relays is not None:
            self.is_participant |= self.plan.relays
        channel = self.link_layer.channel
        self.is_honest = channel.is_honest
        self.forged_values = {index: x for index, x in channel.forged_values.items() if self.is_participant[index]}
        """By the index of each Byzantine participant, the value that it sends."""
        self.completed_rounds = self.stage_end = 0
        self._initial_failure_count = failure_detector.failure_count

    @property
    def live_members(self) -> np.ndarray:
        """The indices of the members that have not failed."""
        members = self.members
        return members[self.link_layer.alive[members]] if self.has_failures else members

    @property
    def observed_members(self) -> np.ndarray:
        """The indices of the live members that are honest."""
        return self.select_honest(self.live_members)

    def select_honest(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows`, which has one for each live member, that belong to honest sensors."""
        return rows[self.is_honest[self.live_members]] if self.forged_values else rows

    @property
    def has_failures(self) -> bool:
        """Whether a sensor has failed during this call."""
        return self.failure_detector.failure_count > self._initial_failure_count

    def iterate_stages(self) -> Iterator[Collective]:
        """Yield each collective that must run up to its `stage_end`. A failure check can add stages."""
        detector = self.failure_detector
        max_check_count = _MAX_FAILURE_CHECKS if detector.is_enabled and self.has_planned_rounds else 0
        for _ in range(max_check_count):
            revision, self.stage_end = detector.revision, self.round_count - self.window_rounds
            self.needs_failure_check = True
            yield self
            self.needs_failure_check = False
            if detector.revision == revision:
                break
            self.round_count = self.replan_rounds()
        self.stage_end = self.round_count
        yield self

    @property
    def has_planned_rounds(self) -> bool:
        """Whether `round_count` comes from the plan, and not from the user."""
        return self.signature.uses_planned_rounds or not self.plan.settings.spread_rounds

    def replan_rounds(self) -> int:
        """Return the round count that lets values cross the network again, without the suspected sensors."""
        plan = self.get_survivor_plan()
        return self.completed_rounds + plan.compute_spread_rounds(self.network.sensor_count, uses_planned_rounds=True)

    def get_survivor_plan(self) -> Plan:
        """Return the plan for the sensors that are not suspected."""
        return self.failure_detector.plan

    def follow_links(self) -> None:
        """Call `adopt_links` if the links of a moving network have changed."""
        if self.link_layer.network is not self.network:
            self.network = self.link_layer.network
            self.failure_detector.update_neighbors()
            self.adopt_links()

    def adopt_links(self) -> None:  # noqa: B027
        """Continue on the link layer's current network and ordering, with the detector's `link_weights`."""

    def prepare_batch(self) -> int:
        """Prepare the next round, and return how many rounds may run before the next call."""
        return 1

    def observe_rounds(self) -> None:  # noqa: B027
        """Show the failure detector the rounds that have just run, if it listens to this collective."""

    @abstractmethod
    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        """Run `round_count` rounds for all sensors, and return a view of the `samples`."""

    @abstractmethod
    def build_message(self, index: int) -> tuple[Any, int, int]:
        """Return the body, frame count and payload bytes of the broadcast of sensor `index`."""

    @abstractmethod
    def receive_messages(self, index: int, inbox: Sequence[Reception]) -> None:
        """Update sensor `index` with one round's `inbox`."""

    @abstractmethod
    def get_view(self) -> StateView:
        """Return a view of the latest round."""

    @abstractmethod
    def build_result_getter(self) -> Callable[[int], Any]:
        """Return a function from a live member's index to the value that its call returns."""

    @abstractmethod
    def describe_shortfall(self) -> str | None:
        """Return how the results miss their expected values, or None if they have converged."""
