"""The sensors' view of failures: which links are silent, which sensors they suspect, and the plan for the others.

Only receptions change that view. The true `alive` appears here in the observer's methods, and under mobility.
"""

from typing import NamedTuple

import numpy as np

from wsnsim.consensus.links import LinkSubset
from wsnsim.consensus.plan import SCALAR_FRAMING, Plan
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.radio.frames import VectorFraming


class Suspicion(NamedTuple):
    """The sensors that are taken for failed, and the plan for the others."""

    is_suspected: np.ndarray
    plan: Plan
    """It has new weights only if the old ones would disconnect the others."""


class FailureDetector:
    """Observes the receptions on `link_layer`, and adapts `plan` to the sensors that are suspected."""

    def __init__(self, link_layer: LinkLayer, plan: Plan) -> None:
        self.link_layer = link_layer
        self.plan = plan
        """The plan for the sensors that are not suspected."""
        self.weight_plan = plan
        """The plan whose weights are in use."""
        self.is_enabled = link_layer.channel.detects_failures
        self.is_suspected = np.zeros(link_layer.network.sensor_count * self.is_enabled, bool)
        """The sensors that a failure check has announced as failed."""
        self.revision = 0
        """How often `is_suspected` has changed."""
        self.is_silent = np.zeros(link_layer.network.link_count * self.is_enabled, bool)
        """For each link, whether it delivered nothing in its receiver's latest observation interval."""
        self.disagreement: str | None = None
        """For the observer: the first decision on which connected sensors differed."""
        self.has_reopened_links = False
        """For the observer: whether a sensor has closed a link that later delivered a frame again."""
        self._is_neighbor: np.ndarray | None = None
        self._initial_plan = plan
        self._is_active = np.zeros(link_layer.ordering.cell_count * self.is_enabled, bool)
        self._longest_framing = SCALAR_FRAMING
        """The longest message of any average so far, which new weights must be able to carry."""
        self._groups: tuple[list[int], np.ndarray] | None = None
        """The failed sensors at the latest `get_groups`, and its result."""

    @property
    def failure_count(self) -> int:
        """For the engine: the number of sensors that are not alive."""
        return len(self.link_layer.lifecycle.failed)

    @property
    def link_weights(self) -> np.ndarray:
        """The weight of each current link. Those of moving sensors are among the neighbors of `update_neighbors`."""
        network, is_neighbor = self.link_layer.network, self._is_neighbor
        if not network.movement:
            return self.plan.link_weights
        if is_neighbor is None:
            return self.weight_plan.weight_scheme.compute_link_weights(network)
        weights = np.zeros(network.link_count)
        links = np.flatnonzero(is_neighbor[network.source] & is_neighbor[network.target])
        weights[links] = self.weight_plan.weight_scheme.compute_link_weights(network.select_links(links))
        return weights

    def update_neighbors(self) -> None:
        """Tell moving sensors, at no cost, which of their neighbors are alive."""
        self._is_neighbor = self.link_layer.alive.copy() if self.link_layer.tracker and self.failure_count else None

    def register_framing(self, framing: VectorFraming) -> None:
        """Require of any new weights that their links can carry an average of `framing`."""
        self._longest_framing = max(self._longest_framing, framing, key=lambda f: f.payload_bytes)

    # Each sensor's own observations

    def start_interval(self) -> None:
        """Begin an observation interval."""
        self._is_active[:] = False

    def observe_rounds(self) -> None:
        """Add the link layer's latest rounds, in which every participant has sent, to the interval."""
        self._is_active |= self.link_layer.find_active_cells()

    def end_interval(self, is_listening: np.ndarray) -> None:
        """Update `is_silent` on the links to the sensors that were `is_listening`, and begin the next interval."""
        link_layer = self.link_layer
        is_observed = (is_listening & link_layer.alive)[link_layer.network.target]
        np.copyto(self.is_silent, ~self._is_active[link_layer.ordering.link_cells], where=is_observed)
        self.start_interval()

    def find_received_links(self, links: np.ndarray) -> np.ndarray:
        """Return those of `links` that have delivered a frame in the current interval."""
        return links[self._is_active[self.link_layer.ordering.link_cells[links]]]

    def find_contradicting_links(self, is_listening: np.ndarray) -> np.ndarray:
        """Return the planned links that are silent, and the links from a suspect that are not.

        Their receiver `is_listening`. A suspect has no planned links, but can clear another.
        """
        network = self.link_layer.network
        is_contradicting = self.is_suspected[network.source] & ~self.is_silent
        is_contradicting[self.plan.links.index] = self.is_silent[self.plan.links.index]
        return np.flatnonzero(is_contradicting & (is_listening & self.link_layer.alive)[network.target])

    # What the sensors have agreed on

    def derive_suspicion(self, announced: np.ndarray) -> Suspicion:
        """Return the view in which the sensors `announced` are newly suspected, or cleared if they were suspected."""
        is_suspected = self.is_suspected.copy()
        is_suspected[announced] ^= True
        plan = self.weight_plan.restrict_to(is_included := ~is_suspected)
        is_split = len(np.unique(plan.links.network.component[is_included])) > 1
        if is_split and (reconnected := plan.reconnect_survivors(is_included, self._longest_framing)):
            return Suspicion(is_suspected, reconnected)
        return Suspicion(is_suspected, plan)

    def adopt_suspicion(self, suspicion: Suspicion) -> None:
        """Make `suspicion` the view of all sensors."""
        self.is_suspected, self.plan, self.revision = suspicion.is_suspected, suspicion.plan, self.revision + 1
        if self.plan.link_weights is not self.weight_plan.link_weights:
            self.weight_plan = self.plan
            self.is_silent[self.plan.links.index] = False  # The old timeout was too short for weaker links.

    # The observer's knowledge

    def get_groups(self) -> np.ndarray:
        """Return a label for each sensor, which is shared by the live sensors that can reach each other."""
        link_layer, failed = self.link_layer, self.link_layer.lifecycle.failed
        if link_layer.tracker:
            return np.where(link_layer.alive, 0, 1)
        if not failed:
            return self.weight_plan.links.network.component
        if not self._groups or self._groups[0] != failed:
            links = LinkSubset.from_channel(link_layer.channel).select_by_sensors(link_layer.alive).select_directed()
            self._groups = failed.copy(), links.network.component
        return self._groups[1]

    def check_agreement(self, sensors: np.ndarray, decisions: np.ndarray, subject: str) -> None:
        """Set `disagreement` if two of `sensors` in one group have different rows of `decisions` about `subject`."""
        _, first, groups = np.unique(self.get_groups()[sensors], return_index=True, return_inverse=True)
        differs = (decisions != decisions[first[groups]]).any(axis=tuple(range(1, decisions.ndim)))
        if differs.any() and not self.disagreement:
            row = differs.argmax()
            one, other = self.link_layer.network.ids[sensors[[first[groups[row]], row]]]
            self.disagreement = (
                f"sensors {one} and {other} disagreed on {subject}, and would have lost round synchronization"
            )

    def describe_partition(self) -> str | None:
        """Return how failures, false suspicions or movement have invalidated the plan, or None if they have not."""
        alive = self.link_layer.alive
        if self.link_layer.tracker:
            return "the rounds were planned for the links at time 0, and the sensors move or were disconnected"
        if self.is_enabled and (is_wrong := self.is_suspected & alive).any():
            return f"sensor {self.link_layer.network.ids[is_wrong.argmax()]} is alive, but its neighbors suspect it"
        if self.failure_count and self._initial_plan.links.component_count == 1:
            plan = self.weight_plan.restrict_to(alive)
            if message := plan.describe_partition(alive, self._longest_framing):
                return message
        return (
            "links were down for longer than the timeout of the failure detector" if self.has_reopened_links else None
        )

    def describe_undetected(self) -> str | None:
        """Return a message that names a sender that cannot detect a failure, or None."""
        if not (self.is_enabled and self.failure_count):
            return None
        network, alive = self.weight_plan.links.network, self.link_layer.alive
        is_undetected = alive[network.source] & ~alive[network.target]
        if network.is_symmetric or not (is_undetected := is_undetected & (network.reverse_link < 0)).any():
            return None
        link = is_undetected.argmax()
        sender, failed = network.ids[[network.source[link], network.target[link]]]
        return f"sensor {sender} cannot detect that {failed} has failed, and keeps sending it mass"
