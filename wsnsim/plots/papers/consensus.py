"""Figs. 5 and 7 of the ensemble paper."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wsnsim.network.graph import Network
from wsnsim.plots import style
from wsnsim.plots.figures.topologies import plot_convergence_rates
from wsnsim.plots.papers.panels import PAGE_WIDTH_IN

_ROUND_COUNT = 30


def plot_network(network: Network) -> Figure:
    """Return a drawing of `network` with its sensors numbered from 1."""
    figure, (ax,) = style.panels([2.0])
    labels = {index: index + 1 for index in range(network.sensor_count)}
    _plot_graph(ax, network, style.COLOURS[0], node_size=220, labels=labels, font_color="white", font_size=8)
    return figure


def plot_topologies(networks: dict[str, Network]) -> Figure:
    """Return drawings of `networks`, keyed by label, above a panel of their convergence rates."""
    figure = style.create_figure(3.8, PAGE_WIDTH_IN)
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[1, 1.7])[:, 0]
    axes = top.subplots(1, len(networks), squeeze=False)[0]
    for ax, color, (label, network) in zip(axes, style.COLOURS, networks.items(), strict=False):
        _plot_graph(ax, network, color, node_size=25, with_labels=False)
        ax.set_title(f"{label}, {network.link_count // 2} links", loc="center")
    plot_convergence_rates(ax := bottom.subplots(), networks, np.arange(_ROUND_COUNT + 1))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _plot_graph(ax: Axes, network: Network, color: str, **options: object) -> None:
    graph = nx.empty_graph(network.sensor_count)
    graph.add_edges_from(zip(network.source.tolist(), network.target.tolist(), strict=True))
    positions = nx.circular_layout(graph) if nx.is_regular(graph) else nx.kamada_kawai_layout(graph)
    nx.draw_networkx(graph, positions, ax=ax, node_color=color, edge_color=style.LIGHT_GRAY, width=0.8, **options)
    ax.set_axis_off()
