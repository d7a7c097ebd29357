"""A network's links as the radio needs them: grouped by sender, and summed per receiver."""

from bisect import bisect_left
from functools import cached_property

import numpy as np
from scipy import sparse

from wsnsim.network.graph import Network


class Adjacency(dict[int, list[int]]):
    """Maps a sender's index to the ascending indices of its receivers. Each list is built on first use.

    *Sender order* is the order of links by sender and then by receiver.
    """

    def __init__(self, network: Network) -> None:
        self.network = network

    def __missing__(self, sender: int) -> list[int]:
        receivers = self[sender] = self.sender_targets[self.get_links(sender)].tolist()
        return receivers

    @cached_property
    def sender_order(self) -> np.ndarray:
        """The network's link indices in sender order."""
        return np.argsort(self.network.source, kind="stable")

    @cached_property
    def sender_offsets(self) -> np.ndarray:
        """For each sender, the offset of its first link in sender order, and then the link count."""
        return np.searchsorted(self.network.source[self.sender_order], np.arange(self.network.sensor_count + 1))

    @cached_property
    def sender_targets(self) -> np.ndarray:
        """The receiver of each link, in sender order."""
        return self.network.target[self.sender_order].astype(np.int32, copy=False)

    def has_link(self, sender: int, receiver: int) -> bool:
        """Return whether `receiver` is among the receivers of `sender`."""
        offsets, targets = self._views
        link = bisect_left(targets, receiver, offsets[sender], end := offsets[sender + 1])
        return link < end and targets[link] == receiver

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        return self.sender_offsets.data, self.sender_targets.data

    def get_links(self, sender: int) -> slice:
        """Return the links of `sender` in sender order."""
        return slice(self.sender_offsets.item(sender), self.sender_offsets.item(sender + 1))

    def sum_incoming(self, *quantities: np.ndarray) -> np.ndarray:
        """Return, as [quantity, sensor], the sum of each of `quantities` over the sensor's incoming links."""
        rows = np.array(quantities, float)
        if (rows == rows[:, :1]).all():
            return np.multiply(rows, self.network.degree.astype(float), out=rows)
        return (self._matrix @ rows.T).T

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        return self.network.to_matrix()
