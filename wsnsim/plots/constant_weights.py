"""Averaging with the same weight α on every link, analyzed from a stored network."""

from typing import NamedTuple

import numpy as np

from wsnsim.consensus.spectrum import Spectrum
from wsnsim.network.graph import Network
from wsnsim.plots.columns import get_link_endpoints
from wsnsim.results.result import Result


class OptimalWeight(NamedTuple):
    """The constant link weight that minimizes the spectral radius."""

    alpha: float
    spectral_radius: float
    max_eigenvalue: float
    """The largest eigenvalue of the Laplacian."""


def rebuild_network(result: Result) -> Network | None:
    """Return the network of `result`, or None unless all links had the optimal constant weight."""
    uses_constant_weight = result.scenario["consensus"].get("weights") == "best_constant"
    # If delivery probabilities differ, weights are computed for the reliable links only.
    if not uses_constant_weight or result.links["delivery"].nunique() != 1:
        return None
    network = Network.from_links(result.sensors["id"].to_numpy(), *get_link_endpoints(result))
    return network if network.is_symmetric else None


def compute_optimal_weight(network: Network) -> OptimalWeight:
    """Return the optimal constant weight of `network`, from its extreme Laplacian eigenvalues."""
    low, high = Spectrum(network, np.ones(network.link_count)).extremes
    return OptimalWeight(2 / (low + high), (high - low) / (low + high), high)
