"""Selection of the links that a plan uses, in networks with uneven or one-way links."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from wsnsim.consensus.tail_bounds import compute_path_round_bound
from wsnsim.network.graph import Network
from wsnsim.radio.channel import Channel, PerLink

WEAK_DELIVERY = 0.1
"""A link with a lower delivery probability delays mass too long, and gets a weight only if connectivity needs it."""
FALLBACK_FRACTION = 0.1
"""To tolerate failures, a plan accepts this fraction of the delivery probability that it otherwise requires."""
_BACKBONE_THRESHOLDS = 0.3, 0.6, 0.9


@dataclass(frozen=True, eq=False)
class LinkSubset:
    """A subset of a network's links as a `network` on the same sensors, with the loss statistics of each link."""

    network: Network
    delivery: PerLink
    persistence: PerLink
    """The probability that a frame is lost, given that the previous one was."""
    index: np.ndarray | slice
    """The indices of these links in the full network."""

    @classmethod
    def from_channel(cls, channel: Channel) -> LinkSubset:
        """Return all links of `channel` as candidates for selection, with their `link_quality` as the delivery."""
        return cls(channel.network, channel.link_quality, channel.loss_persistence, slice(None))

    def with_channel(self, channel: Channel) -> LinkSubset:
        """Return the same links with the delivery and loss persistence of `channel`."""
        delivery, persistence = _take_links(self.index, channel.delivery, channel.loss_persistence)
        return replace(self, delivery=delivery, persistence=persistence)

    @cached_property
    def max_loss_probability(self) -> float:
        """The highest probability that a frame is lost, conditional on any outcome of the previous frame."""
        return float(np.max(np.maximum(1 - np.asarray(self.delivery), self.persistence), initial=0.0))

    @property
    def component_count(self) -> int:
        return int(self.network.component.max()) + 1

    @property
    def min_delivery(self) -> float:
        return float(np.min(self.delivery, initial=1.0))

    @property
    def has_weak_link(self) -> bool:
        """Whether delivery probabilities are given per link, and one is below `WEAK_DELIVERY`."""
        return np.ndim(self.delivery) > 0 and self.min_delivery < WEAK_DELIVERY

    @property
    def weakest_link(self) -> int:
        """The index in the full network of the link with the lowest delivery probability."""
        link = np.argmin(self.delivery)
        return int(link if isinstance(self.index, slice) else self.index[link])

    def compute_spread_rounds(self, value_count: int = 1) -> int:
        """Return the rounds in which each of `value_count` values reaches every sensor, with high probability."""
        trial_count = value_count * self.network.sensor_count
        return compute_path_round_bound(self.network.diameter_bound, self.max_loss_probability, trial_count)

    def select_by_mask(self, is_selected: np.ndarray) -> LinkSubset:
        """Return the links for which `is_selected` is true."""
        if is_selected.all():
            return self
        links = np.flatnonzero(is_selected)
        delivery, persistence = _take_links(links, self.delivery, self.persistence)
        index = links if isinstance(self.index, slice) else self.index[links]
        return LinkSubset(self.network.select_links(links), delivery, persistence, index)

    def select_by_sensors(self, is_selected: np.ndarray) -> LinkSubset:
        """Return the links between sensors for which `is_selected` is true."""
        return self.select_by_mask(is_selected[self.network.source] & is_selected[self.network.target])

    def select_reliable(self, prefer_bidirectional: bool) -> LinkSubset:
        """Return the links that are not weak, and the weak ones that connectivity needs.

        Bidirectional links are preferred: with `prefer_bidirectional`, even at `FALLBACK_FRACTION` of the delivery.
        """
        if not np.any(self.delivery) or (self.network.is_symmetric and not np.ndim(self.delivery)):
            return self
        directed = self.select_directed()
        if directed.network.is_symmetric or not (prefer_bidirectional or self.network.is_symmetric):
            return directed
        min_delivery = min(WEAK_DELIVERY, directed.min_delivery * (FALLBACK_FRACTION if prefer_bidirectional else 1))
        bidirectional = self.select_bidirectional(min_delivery)
        return bidirectional if bidirectional.component_count == directed.component_count else directed

    def select_directed(self) -> LinkSubset:
        """Return the reliable links, with the two directions of a link treated independently."""
        return self._select_spanning(np.broadcast_to(self.delivery, self.network.link_count))

    def select_bidirectional(self, min_delivery: float) -> LinkSubset:
        """Return the reliable links among those with at least `min_delivery` in both directions."""
        delivery, reverse = np.broadcast_to(self.delivery, self.network.link_count), self.network.reverse_link
        quality = np.minimum(delivery, delivery[reverse])
        return self._select_spanning(quality * (reverse >= 0) * (quality >= min_delivery))

    def _select_spanning(self, quality: np.ndarray) -> LinkSubset:
        """Return the links of high `quality`, and the best bridges that restore the usable links' connectivity."""
        source, target, usable = self.network.source, self.network.target, self.select_by_mask(quality > 0)
        is_internal = (quality > 0) & (usable.network.component[source] == usable.network.component[target])
        is_strong = is_internal & (quality >= min(WEAK_DELIVERY, quality.max(initial=0)))
        strong_component = self.select_by_mask(is_strong).network.component
        is_bridge = is_internal & (strong_component[source] != strong_component[target])
        thresholds = np.unique(quality[is_bridge])[::-1]

        def add_bridges(min_quality: float) -> LinkSubset:
            return self.select_by_mask(is_strong | is_bridge & (quality >= min_quality))

        index = bisect_left(thresholds, True, key=lambda t: add_bridges(t).component_count <= usable.component_count)
        return add_bridges(thresholds[index] if index < len(thresholds) else 0.0)

    def select_backbone(self) -> LinkSubset:
        """Return the subset above a delivery threshold that keeps the connectivity and spreads a value fastest."""
        thresholds = _BACKBONE_THRESHOLDS if np.ndim(self.delivery) else ()
        subsets = (self.select_by_mask(np.asarray(self.delivery) >= threshold) for threshold in thresholds)
        spanning = list(takewhile(lambda subset: subset.component_count <= self.component_count, subsets))
        return min(self, *spanning, key=LinkSubset.compute_spread_rounds) if spanning else self


def _take_links(links: np.ndarray | slice, *quantities: PerLink) -> list[PerLink]:
    return [values[links] if isinstance(values, np.ndarray) and values.ndim else values for values in quantities]
