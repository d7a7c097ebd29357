"""The communication graph, as arrays of sensor ids, positions and directed links."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wsnsim.network.mobility.movement import Movement

_MAX_EXACT_DIAMETER_OPERATIONS = 20_000_000


@dataclass(frozen=True, eq=False)
class LinkQuality:
    """The measurements of each link of a network: its delivery probability, or else its gain."""

    delivery: np.ndarray | None = None
    """The probability that a frame arrives; for a replayed trace, its mean over time."""
    times_s: np.ndarray | None = None
    """The start of each period of a replayed trace, from 0, followed by the end of the last."""
    delivery_trace: np.ndarray | None = None
    """The delivery probability of a replayed trace, by [period, link]."""
    gain_db: np.ndarray | None = None
    noise_floor_dbm: np.ndarray | None = None
    """The noise floor at each link's receiver, or NaN where the file gives none."""
    is_tossim: bool = False
    """Whether the gains are from a TOSSIM file, whose links follow TOSSIM's error curve."""

    def select_links(self, link_indices: np.ndarray) -> Self:
        """Return the measurements of the links at `link_indices`."""
        selected = {
            name: values[..., link_indices]
            for name, values in vars(self).items()
            if name != "times_s" and np.ndim(values)
        }
        return replace(self, **selected)


class SpatialOrder(NamedTuple):
    """An order of the sensors that keeps neighbors close. A sensor's index in it is its *rank*."""

    sensor_indices: np.ndarray
    max_linked: np.ndarray
    """No sensor up to a rank shares a link with one past the maximum of this array up to that rank."""


@dataclass(frozen=True, eq=False)
class Network:
    """Sensors in ascending order of id, and one link per direction, in CSR form by receiver."""

    ids: np.ndarray
    """int64, or objects that are all strings."""
    link_offsets: np.ndarray
    """The links into sensor `i` are `link_offsets[i]:link_offsets[i + 1]`."""
    source: np.ndarray
    """The sender's index for each link, ascending within each receiver's links."""
    positions: np.ndarray | None = None
    """Shape (sensors, 2 or 3), if the sensors have positions."""
    measurements: LinkQuality | None = None
    is_symmetric: bool = True
    """Whether every link has its reverse."""
    movement: Movement | None = None
    """If the sensors move, how. The links are then those of one moment."""
    spatial_order: SpatialOrder | None = None
    """Set if the search for the links has produced one."""

    @classmethod
    def from_pairs(cls, ids: np.ndarray, pairs: np.ndarray, positions: np.ndarray | None = None) -> Self:
        """Return the symmetric network of `pairs`, indices into `ids`. Duplicates are merged."""
        first, second = np.asarray(pairs, dtype=np.int32).reshape(-1, 2).T
        ends = np.concatenate([first, second]), np.concatenate([second, first])
        adjacency = sparse.csr_array((np.ones(2 * len(first), bool), ends), shape=(len(ids),) * 2)
        return cls(ids, adjacency.indptr, adjacency.indices, positions)

    @classmethod
    def from_movement(cls, movement: Movement, positions: np.ndarray) -> Self:
        """Return the network of the sensors of `movement` while they are at `positions`."""
        return replace(cls.from_pairs(movement.ids, movement.find_pairs(positions), positions), movement=movement)

    @classmethod
    def from_links(
        cls,
        ids: np.ndarray,
        source: np.ndarray,
        target: np.ndarray,
        positions: np.ndarray | None = None,
        measurements: LinkQuality | None = None,
    ) -> Self:
        """Return the network of distinct links from `source` to `target`, indices into `ids`."""
        source, target = (np.asarray(end, np.int64) for end in (source, target))
        keys = target * len(ids) + source
        order = np.argsort(keys, kind="stable")
        return cls(
            ids,
            link_offsets=np.searchsorted(target[order], np.arange(len(ids) + 1)).astype(np.int32),
            source=source[order].astype(np.int32),
            positions=positions,
            measurements=measurements and measurements.select_links(order),
            is_symmetric=np.array_equal(keys[order], np.sort(source * len(ids) + target)),
        )

    @property
    def sensor_count(self) -> int:
        return len(self.ids)

    @property
    def link_count(self) -> int:
        return len(self.source)

    @cached_property
    def degree(self) -> np.ndarray:
        """The in-degree of each sensor."""
        return np.diff(self.link_offsets)

    @cached_property
    def target(self) -> np.ndarray:
        """The receiver's index for each link."""
        return np.repeat(np.arange(self.sensor_count, dtype=np.int32), self.degree)

    def to_matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Return the per-link `values` (default 1) as a matrix by [receiver, sender]."""
        values = np.ones(self.link_count) if values is None else values
        return sparse.csr_array((values, self.source, self.link_offsets), shape=(self.sensor_count,) * 2)

    @cached_property
    def reverse_link(self) -> np.ndarray:
        """For each link, the index of the link in the opposite direction, or -1."""
        return self.find_links(self.target, self.source)

    def find_links(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the index of the link from each sensor index in `source` to that in `target`, or -1."""
        keys = np.append(self.target.astype(np.int64) * self.sensor_count + self.source, self.sensor_count**2)
        queries = target.astype(np.int64) * self.sensor_count + source
        indices = np.searchsorted(keys, queries)
        return np.where(keys[indices] == queries, indices, -1)

    @cached_property
    def component(self) -> np.ndarray:
        """The label, from 0, of each sensor's strongly connected component."""
        return csgraph.connected_components(self.to_matrix(), connection="strong")[1]

    @property
    def is_connected(self) -> bool:
        return not self.component.any()

    @cached_property
    def diameter_bound(self) -> int:
        """The largest component diameter in hops: exact if small, else at most twice that."""
        matrix, sensor_count = self.to_matrix(), self.sensor_count
        if sensor_count * (sensor_count + self.link_count) <= _MAX_EXACT_DIAMETER_OPERATIONS:
            distances = csgraph.shortest_path(matrix, unweighted=True)
            return int(distances[np.isfinite(distances)].max())
        roots = np.unique(self.component, return_index=True)[1]
        eccentricities = [
            csgraph.dijkstra(graph, indices=roots, unweighted=True, min_only=True).max()
            for graph in ((matrix,) if self.is_symmetric else (matrix, matrix.T))
        ]
        return min(int(eccentricities[0] + eccentricities[-1]), sensor_count - 1)

    def select_sensors(self, sensor_indices: np.ndarray) -> Self:
        """Return the subgraph induced by the ascending `sensor_indices`."""
        new_index = np.full(self.sensor_count, -1)
        new_index[sensor_indices] = np.arange(len(sensor_indices))
        source, target = new_index[self.source], new_index[self.target]
        link_indices = np.flatnonzero((source >= 0) & (target >= 0))
        return self.from_links(
            self.ids[sensor_indices],
            source[link_indices],
            target[link_indices],
            None if self.positions is None else self.positions[sensor_indices],
            self.measurements and self.measurements.select_links(link_indices),
        )

    def select_links(self, link_indices: np.ndarray) -> Self:
        """Return the network of all sensors with only the links at the ascending `link_indices`."""
        return self.from_links(
            self.ids,
            self.source[link_indices],
            self.target[link_indices],
            self.positions,
            self.measurements and self.measurements.select_links(link_indices),
        )
