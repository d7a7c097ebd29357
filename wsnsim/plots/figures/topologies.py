"""The convergence rate with optimal constant weights, against other topologies of equal size."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wsnsim.network.graph import Network
from wsnsim.network.topology import TOPOLOGIES
from wsnsim.plots import constant_weights, scales, style
from wsnsim.randomness import Seed
from wsnsim.results.result import Result

SENSOR_COUNT_RANGE = range(4, 401)
_MAX_ROUNDS = 50
_MARKER_COUNT = 10
_MIN_NORM = 1e-6


def figure(result: Result) -> Figure | None:
    """Return the figure, or None unless `result` used the optimal constant weight.

    The network must also be connected, with a size in `SENSOR_COUNT_RANGE`.
    """
    network = constant_weights.rebuild_network(result)
    if network is None or not network.is_connected or network.sensor_count not in SENSOR_COUNT_RANGE:
        return None
    rounds = np.arange(min(max(result.summary["rounds"], _MARKER_COUNT), _MAX_ROUNDS) + 1)
    figure, (ax,) = style.panels([2.1])
    networks = {"this network": network, **build_reference_topologies(network, result)}
    plot_convergence_rates(ax, networks, rounds)
    note = "Lossless links, each network with its own α*. Mean degree of random networks: max(this network's, 2 ln M)."
    return style.annotate_figure(figure, notes=[note])


def plot_convergence_rates(ax: Axes, networks: dict[str, Network], rounds: np.ndarray) -> None:
    """Plot on `ax` the error norm of each of `networks`, keyed by label, after each of `rounds`."""
    for index, (label, network) in enumerate(networks.items()):
        radius = constant_weights.compute_optimal_weight(network).spectral_radius
        line_style = style.get_series_style(index) | {"markevery": len(rounds) // _MARKER_COUNT}
        ax.semilogy(rounds, np.maximum(radius**rounds, _MIN_NORM / 10), label=label, **line_style)
    ax.set(xlabel="round L", ylabel="disagreement\n‖Cᴸ − 11ᵀ/M‖", ylim=(_MIN_NORM, 1.5))
    scales.set_integer_ticks(ax.xaxis)


def build_reference_topologies(network: Network, result: Result) -> dict[str, Network]:
    """Return, by label, standard topologies of the size of `network`, seeded as `result` was."""
    # With a mean degree below 2 ln n, a random network is rarely connected.
    sensor_count = network.sensor_count
    degree = min(max(network.link_count / sensor_count, 2 * np.log(sensor_count)), sensor_count - 1)
    sections: dict[str, dict[str, Any]] = {
        "ring": {"kind": "ring"},
        "star": {"kind": "star"},
        "full mesh": {"kind": "complete"},
        "geometric": {"kind": "geometric", "degree": degree},
        "Erdős–Rényi": {"kind": "erdos_renyi", "degree": degree},
    }
    seed = Seed(result.scenario["seed"], result.scenario["replicate"])
    return {
        label: TOPOLOGIES.models[section["kind"]]
        .model_validate(section | {"sensors": sensor_count})
        .build_network(seed)
        for label, section in sections.items()
    }
