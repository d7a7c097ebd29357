"""`exchange`: one round in which each sensor broadcasts a payload of its choice."""

from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wsnsim.engine.api.requests import ABSENT, RequestTable
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.messaging.noise import add_noise
from wsnsim.engine.observation.buffer import PayloadSnapshot
from wsnsim.jit import compile_kernel
from wsnsim.network.graph import Network
from wsnsim.radio.frames import count_frames

type Inboxes = tuple[list[dict[Any, Any]], Any, list[Any], list[int]]
"""What sensors resume with, as a plain tuple for speed: a dict for each, the payloads by id, the senders whose
messages were lost, and each receiver's offset among those. Without payloads the dicts are the inboxes. Otherwise they
have a key for every neighbor, and a sensor fills in a copy of its own."""


class _LinkSelection(NamedTuple):
    """The links that delivered a message in a round, or those that did not if they are fewer."""

    is_lost: bool
    links: np.ndarray
    sources: np.ndarray
    sender_ids: list[Any]
    offsets: list[int]
    """For each receiver, the offset of its first link in `links`."""


class Exchange:
    """Delivers a round in bulk. Consecutive rounds with the same payload sizes share their set-up."""

    def __init__(self, link_layer: LinkLayer, requests: RequestTable) -> None:
        self._link_layer, self._requests = link_layer, requests
        self._is_honest = link_layer.channel.is_honest
        self._load_key: tuple[Any, ...] = ()
        """The round, network and payload sizes for which the link layer's load is still valid."""
        self._build_templates = lru_cache(1)(_build_inbox_templates)
        self.is_silent = False
        """Whether no sensor sent anything in the latest round."""
        self.first_participant = 0

    def deliver_round(self) -> tuple[Inboxes, PayloadSnapshot]:
        """Run one round, and return its inboxes and what was sent."""
        link_layer, requests, network = self._link_layer, self._requests, self._link_layer.network
        sizes, requests.payload_sizes = requests.payload_sizes, [ABSENT] * network.sensor_count
        if (link_layer.clock.round_index, network, sizes) != self._load_key:
            self._set_load(np.array(sizes))
        is_delivered = link_layer.transmit_messages()
        self._load_key = link_layer.clock.round_index, network, sizes
        selection = self._lossless_selection if is_delivered is None else self._select_links(is_delivered)
        payloads = requests.outboxes.copy()
        snapshot = PayloadSnapshot(payloads, self._is_compared)
        if not selection.is_lost:
            return (self._build_inboxes(selection, payloads), None, [], []), snapshot
        templates, ids = self._build_templates(network)
        by_id = payloads if ids is None else dict(zip(ids, payloads, strict=True))
        return (templates, by_id, selection.sender_ids, selection.offsets), snapshot

    def _set_load(self, sizes: np.ndarray) -> None:
        network, is_sending, self._is_listening = self._link_layer.network, sizes >= 0, sizes != ABSENT
        self._is_compared = self._is_listening & self._is_honest
        self.is_silent, self.first_participant = not is_sending.any(), int(self._is_listening.argmax())
        self._link_layer.set_offered_load(count_frames(sizes) * is_sending, sizes * is_sending, self._is_listening)
        if self._link_layer.is_lossless:
            is_delivered = is_sending.take(network.source) & self._is_listening.repeat(network.degree)
            self._lossless_selection = self._select_links(is_delivered)

    def _select_links(self, is_delivered: np.ndarray) -> _LinkSelection:
        network, is_noisy = self._link_layer.network, bool(self._link_layer.radio.noise)
        is_lost, links, sources, offsets = _select_fewer_links(
            is_delivered, network.link_offsets, network.source, is_noisy
        )
        return _LinkSelection(is_lost, links, sources, network.ids.take(sources).tolist(), offsets.tolist())

    def _build_inboxes(self, delivered: _LinkSelection, payloads: list[Any]) -> list[dict[Any, Any]]:
        if self._link_layer.radio.noise:
            received = add_noise(payloads, delivered.sources, partial(self._sample_noise, delivered.links))
        else:
            received = [payloads[source] for source in delivered.sources.tolist()]
        items = list(zip(delivered.sender_ids, received, strict=True))
        return [dict(items[start:end]) for start, end in pairwise(delivered.offsets)]

    def _sample_noise(self, links: np.ndarray, element_count: int) -> np.ndarray:
        cells = self._link_layer.ordering.link_cells.take(links)
        return self._link_layer.sample_noise(1, element_count)[0].T.take(cells, axis=0)


def _build_inbox_templates(network: Network) -> tuple[list[dict[Any, Any]], list[Any] | None]:
    """Return a dict of each sensor's neighbors in `network`, and all ids unless they equal the indices."""
    ids = network.ids.astype(object)
    sender_ids = ids.take(network.source).tolist()
    templates = [dict.fromkeys(sender_ids[start:end]) for start, end in pairwise(network.link_offsets.tolist())]
    return templates, None if np.array_equal(ids, range(len(ids))) else ids.tolist()


@compile_kernel
def _select_fewer_links(is_delivered: np.ndarray, link_offsets: np.ndarray, source: np.ndarray, is_noisy: bool) -> Any:
    """Return a `_LinkSelection` without its `sender_ids`. If it `is_noisy`, the delivered links are selected."""
    is_lost = not is_noisy and 2 * is_delivered.sum() > len(is_delivered)
    links, offsets = np.empty(len(is_delivered) + 1, np.intp), np.zeros(len(link_offsets), np.intp)
    count = np.uint64(0)
    for sensor in range(len(link_offsets) - 1):
        for link in range(np.uint64(link_offsets[sensor]), np.uint64(link_offsets[sensor + 1])):
            links[count] = link
            count += np.uint64(is_delivered[link] != is_lost)
        offsets[sensor + 1] = count
    return is_lost, links[:count], source[links[:count]].astype(np.intp), offsets
