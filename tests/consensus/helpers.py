"""Runs on networks with explicit directed links."""

from unittest.mock import patch

import numpy as np

from tests.helpers import make_network_section, run_quietly
from wsnsim.network.graph import LinkQuality, Network
from wsnsim.network.regular import Ring


def add_reverse_links(links):
    return links | {(target, source): value for (source, target), value in links.items()}


def build_network(links, quantity="delivery"):
    """Return the network of `links`, a dict `{(source, target): value}` whose values are a `quantity`."""
    source, target = np.array(list(links)).T
    quality = LinkQuality(**{quantity: np.array(list(links.values()), float)})
    return Network.from_links(np.arange(source.max() + 1), source, target, None, quality)


def run_on_network(network, protocol="average", **sections):
    """Return the result of `protocol` with the scenario `sections` on the `Network` `network`."""
    with patch.object(Ring, "draw", lambda self, rng: network):
        return run_quietly(make_network_section("ring", max(network.sensor_count, 3)), protocol, **sections)


def run_on_links(links, protocol="average", quantity="delivery", **sections):
    """Return the result of `protocol` with the scenario `sections` on `build_network(links, quantity)`."""
    return run_on_network(build_network(links, quantity), protocol, **sections)
