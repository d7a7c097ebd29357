"""The mean dynamics of averaging under loss, where mass stays in transit on a link until a frame is delivered."""

import math

import numpy as np

from wsnsim.consensus.links import LinkSubset
from wsnsim.consensus.spectrum import Spectrum

_DOMINANT_MASS_FRACTION = 0.3
"""Above this fraction of all mass in transit on one link, a loss burst there depletes the whole network."""


def compute_convergence_rate(links: LinkSubset, spectrum: Spectrum, is_collision_free: bool) -> float:
    """Return -log of the factor by which a round on `links` reduces the error, given the lossless `spectrum`."""
    network, weights = links.network, spectrum.weights

    def sum_by_sender(values: np.ndarray) -> np.ndarray:
        return np.bincount(network.source, values, network.sensor_count)

    if not is_collision_free:
        gap = 1 - Spectrum(network, weights, 1 + sum_by_sender(_compute_mass_in_transit(links, weights))).radius
        # 1.05 is a margin for the survey's sampling error. The second bound covers stale mass on the weakest link.
        return max(min(gap / 1.05, 1.25 * (1 - links.max_loss_probability)), 1e-16)
    delay_rounds = (1 - links.delivery) / (1 - links.persistence)
    if np.ndim(delay_rounds):
        outgoing, in_transit = sum_by_sender(abs(weights)), sum_by_sender(abs(weights) * delay_rounds)
        gap = 1 - Spectrum(network, weights, 1 + in_transit / np.where(outgoing, outgoing, 1)).radius
    else:
        gap = (1 - spectrum.radius) / (1 + float(delay_rounds))
    # On well-connected networks the variance of the losses limits the rate: each round multiplies the mean square
    # error by about the loss probability.
    return max(min(gap, -0.4 * math.log(links.max_loss_probability)), 1e-16)


def has_dominant_link(links: LinkSubset, weights: np.ndarray) -> bool:
    """Return whether one of `links`, with `weights`, holds over `_DOMINANT_MASS_FRACTION` of all mass on average."""
    in_transit = _compute_mass_in_transit(links, weights)
    return in_transit.max(initial=0) > _DOMINANT_MASS_FRACTION * (links.network.sensor_count + in_transit.sum())


def compute_local_mass_fraction(links: LinkSubset, weights: np.ndarray) -> float:
    """Return the mean fraction of all mass that is not in transit on `links` with `weights`."""
    if links.max_loss_probability == 1:
        return 1.0
    return 1 / (1 + float(_compute_mass_in_transit(links, weights).sum()) / links.network.sensor_count)


def _compute_mass_in_transit(links: LinkSubset, weights: np.ndarray) -> np.ndarray:
    """Return the mean mass in transit on each of `links`, per unit of mass at its sender."""
    return abs(weights) * (1 - links.delivery) / (1 - links.persistence)
