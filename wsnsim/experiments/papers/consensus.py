"""Figs. 5 to 7 of "Distributed Ensemble Clustering in Networked Multi-Agent Systems"."""

from functools import partial
from itertools import combinations

import numpy as np

from wsnsim.experiments.papers.figure_runner import FigureRunner
from wsnsim.experiments.papers.findings import Reproduction, check_claim, check_rounded, report_value
from wsnsim.network.graph import Network
from wsnsim.plots import constant_weights
from wsnsim.plots.figures import spectral_radius
from wsnsim.plots.figures.topologies import build_reference_topologies
from wsnsim.plots.papers import consensus as plots
from wsnsim.results.result import Result


def reproduce_network(runner: FigureRunner) -> Reproduction:
    """Return Fig. 5, the network and its Laplacian spectrum, using `runner`."""
    network = _run_averaging(runner)[1]
    eigenvalues = np.linalg.eigvalsh(_compute_laplacian(network))[::-1]
    findings = [
        check_rounded(
            "The Laplacian's eigenvalues",
            "8.1, 7.09, 5.92, 4.21, 4, 3.44, 2.77, 1.38, 1.04, 0",
            eigenvalues,
        )
    ]
    note = (
        "The links are those of eq. (18), with the paper's numbers from 1; our ids start at 0. "
        "The paper gives no positions, so the sensors are laid out from their links."
    )
    return Reproduction("The network", partial(plots.plot_network, network), findings, note)


def reproduce_optimal_weight(runner: FigureRunner) -> Reproduction:
    """Return Fig. 6, the spectral radius against the constant weight α, using `runner`."""
    result, network = _run_averaging(runner)
    optimum, laplacian = constant_weights.compute_optimal_weight(network), _compute_laplacian(network)
    centering_matrix = np.eye(network.sensor_count) - 1 / network.sensor_count
    alphas = np.linspace(0, 0.3, 301)
    radii = np.array([np.linalg.norm(centering_matrix - alpha * laplacian, 2) for alpha in alphas])
    published_diagonal = "0.35, -0.31, -0.09, -0.52, 0.35, 0.35, 0.13, 0.56, 0.56, 0.35"
    findings = [
        check_rounded("α*", "0.22", optimum.alpha),
        check_rounded("The diagonal of C, eq. (19)", published_diagonal, 1 - optimum.alpha * laplacian.diagonal()),
        check_claim("No α has a lower radius", radii >= optimum.spectral_radius, "values from 0 to 0.3"),
        report_value("The radius at α*", f"{optimum.spectral_radius:.4f}"),
    ]

    def plot_figure() -> plots.Figure:
        figure = spectral_radius.figure(result)
        assert figure is not None
        return figure

    return Reproduction("The spectral radius against α", plot_figure, findings)


def reproduce_topologies(runner: FigureRunner) -> Reproduction:
    """Return Fig. 7, the convergence rates of five topologies, using `runner`."""
    result, network = _run_averaging(runner)
    networks = build_reference_topologies(network, result) | {"geometric": network}
    edges_and_radius = {
        name: (topology.link_count // 2, constant_weights.compute_optimal_weight(topology).spectral_radius)
        for name, topology in networks.items()
    }
    is_denser_faster = {
        (sparser, denser): edges_and_radius[denser][1] < edges_and_radius[sparser][1]
        for sparser, denser in combinations(sorted(edges_and_radius, key=edges_and_radius.__getitem__), 2)
        if edges_and_radius[sparser][0] < edges_and_radius[denser][0]
    }
    exceptions = ", ".join(" beats ".join(pair) for pair, is_faster in is_denser_faster.items() if not is_faster)
    findings = [
        check_claim(
            'More links agree sooner, "loosely speaking"', list(is_denser_faster.values()), "pairs", exceptions
        ),
        *(
            report_value(f"Spectral radius: {name}", f"{radius:.4f}, with {edge_count} links")
            for name, (edge_count, radius) in edges_and_radius.items()
        ),
    ]
    note = (
        "Each network has ten sensors and its own α*. The geometric one is that of Fig. 5, and the "
        "Erdős–Rényi one is our draw. We take the paper's mesh to be a full one."
    )
    return Reproduction("Five topologies", partial(plots.plot_topologies, networks), findings, note)


def _run_averaging(runner: FigureRunner) -> tuple[Result, Network]:
    """Return an averaging run on the paper's network and weights, and that network. It skips the clustering."""
    result = runner.run_scenario("ensemble-digits", {"protocol": "average", "data": "uniform"})
    network = constant_weights.rebuild_network(result)
    assert network is not None
    return result, network


def _compute_laplacian(network: Network) -> np.ndarray:
    return np.diag(network.degree) - network.to_matrix().toarray()
