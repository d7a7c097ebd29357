"""Link weight schemes. A sensor's self-weight is 1 minus the sum of its outgoing weights."""

from typing import ClassVar, Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wsnsim.consensus.spectrum import Spectrum
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.scenario import Registry, Section

_MIN_STATIONARY_MASS = 1e-4
"""With less mass than this, a sensor's estimate loses digits to the rounding of the totals."""


class Weights(Section):
    kind: str

    is_balanced: ClassVar[bool] = True
    """Whether each sensor's incoming and outgoing weights have equal sums on bidirectional links."""

    def compute_link_weights(self, network: Network) -> np.ndarray:
        """Return the weight of each link of `network`."""
        raise NotImplementedError


WEIGHTS = Registry[Weights]("wsnsim.consensus", bare=True)


@WEIGHTS.add
class Metropolis(Weights):
    """1 / (1 + the larger degree of the two endpoints)."""

    kind: Literal["metropolis"] = "metropolis"

    def compute_link_weights(self, network: Network) -> np.ndarray:
        max_weights = 1 / (1 + np.maximum(network.degree, _compute_out_degree(network)))
        weights = max_weights.repeat(network.degree)
        return np.minimum(weights, max_weights[network.source], out=weights)


@WEIGHTS.add
class Uniform(Weights):
    """1 / n: eq. (17) of "Distributed Data Clustering via Opinion Dynamics"."""

    kind: Literal["uniform"] = "uniform"

    def compute_link_weights(self, network: Network) -> np.ndarray:
        return np.full(network.link_count, 1 / network.sensor_count)


@WEIGHTS.add
class BestConstant(Weights):
    """The fastest equal weight: 2 / (the lowest non-zero + the highest Laplacian eigenvalue)."""

    kind: Literal["best_constant"] = "best_constant"

    def compute_link_weights(self, network: Network) -> np.ndarray:
        if not network.is_symmetric:
            raise InputError(
                "best_constant requires bidirectional links; omit it, or use out_degree", "consensus.weights"
            )
        return np.full(network.link_count, 2 / sum(Spectrum(network, np.ones(network.link_count)).extremes))


@WEIGHTS.add
class OutDegree(Weights):
    """1 / (1 + the out-degree of the sender)."""

    kind: Literal["out_degree"] = "out_degree"
    is_balanced: ClassVar[bool] = False

    def compute_link_weights(self, network: Network) -> np.ndarray:
        return 1 / (1 + _compute_out_degree(network)[network.source])


@WEIGHTS.add
class Balanced(Weights):
    """Each sensor's incoming and outgoing weights have equal sums, even on one-way links."""

    kind: Literal["balanced"] = "balanced"

    def compute_link_weights(self, network: Network) -> np.ndarray:
        # A unit flows on every link, and returns to its sender through the first sensor of its component.
        flow = 1 + _compute_flow_to_roots(network, network.source, network.target, network.degree)
        flow += _compute_flow_to_roots(network, network.target, network.source, _compute_out_degree(network))
        return flow / (1.25 * np.bincount(network.source, flow, network.sensor_count).max(initial=1))


def _compute_flow_to_roots(network: Network, tail: np.ndarray, head: np.ndarray, supply: np.ndarray) -> np.ndarray:
    """Return the flow from `tail` to `head` on each link, if each sensor's `supply` takes a shortest path to a root."""
    reversed_graph = sparse.csr_array((np.ones(len(tail)), (head, tail)), shape=(network.sensor_count,) * 2)
    roots = np.unique(network.component, return_index=True)[1]
    depth, parent, _ = csgraph.dijkstra(
        reversed_graph, indices=roots, unweighted=True, min_only=True, return_predecessors=True
    )
    subtree_supply = supply.astype(float)
    for sensor in np.argsort(-depth)[: -len(roots)]:
        subtree_supply[parent[sensor]] += subtree_supply[sensor]
    return subtree_supply[tail] * (parent[tail] == head)


def _compute_out_degree(network: Network) -> np.ndarray:
    return network.degree if network.is_symmetric else np.bincount(network.source, None, network.sensor_count)


def choose_default_weights(network: Network) -> Weights:
    """Return the weight scheme for `network` if the scenario names none."""
    if network.is_symmetric:
        return Metropolis()
    spectrum = Spectrum(network, OutDegree().compute_link_weights(network))
    return Balanced() if spectrum.min_stationary_mass < _MIN_STATIONARY_MASS else OutDegree()
