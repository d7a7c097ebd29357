"""The optimal weights, against closed forms and a numerical search."""

import numpy as np
import pytest
from scipy.optimize import minimize

from tests.protocols.ensemble_helpers import EQ_18_NETWORK
from wsnsim import InputError
from wsnsim.consensus.optimal import Optimal
from wsnsim.consensus.weights import BestConstant, Metropolis
from wsnsim.network.graph import Network


def build_network(pairs):
    return Network.from_pairs(np.arange(np.max(pairs) + 1), np.array(pairs))


def compute_radius(network, weights):
    matrix = network.to_matrix(weights).toarray()
    return np.linalg.norm(matrix + np.diag(1 - matrix.sum(axis=1)) - 1 / network.sensor_count, 2)


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(k, k + 1) for k in range(39)], np.cos(np.pi / 40)),
        ([(0, k) for k in range(1, 9)], 8 / 10),
        ([(j, k) for j in range(6) for k in range(j)], 0),
    ],
)
def test_lines_stars_and_meshes_reach_their_known_radius(pairs, expected):
    network = build_network(pairs)
    assert compute_radius(network, Optimal().compute_link_weights(network)) == pytest.approx(
        expected, abs=1e-5 * (1 - expected)
    )


def test_radius_is_minimal_on_the_papers_network():
    network = build_network(EQ_18_NETWORK["edges"])
    assert compute_radius(network, BestConstant().compute_link_weights(network)) == pytest.approx(0.774506, abs=1e-6)
    assert compute_radius(network, Metropolis().compute_link_weights(network)) == pytest.approx(0.843508, abs=1e-6)
    # The problem is convex, so a search from a point that is not optimal finds a better one.
    optimal = Optimal().compute_link_weights(network)
    search = minimize(lambda w: compute_radius(network, (w + w[network.reverse_link]) / 2), optimal)
    assert compute_radius(network, optimal) < min(search.fun + 1e-5, 0.72)


def test_one_way_links_and_large_networks_are_rejected():
    with pytest.raises(InputError, match="bidirectional"):
        Optimal().compute_link_weights(Network.from_links(np.arange(3), [0, 1, 2], [1, 2, 0]))
    with pytest.raises(InputError, match="limited to 300 sensors"):
        Optimal().compute_link_weights(build_network([(k, k + 1) for k in range(300)]))
