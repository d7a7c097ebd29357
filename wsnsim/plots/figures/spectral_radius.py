"""The spectral radius of averaging as a function of the constant link weight α."""

from matplotlib.figure import Figure

from wsnsim.plots import constant_weights, style
from wsnsim.results.result import Result

_MAX_RADIUS = 1.3


def figure(result: Result) -> Figure | None:
    """Return the figure, or None unless `result` used the optimal constant weight."""
    if (network := constant_weights.rebuild_network(result)) is None:
        return None
    alpha, radius, max_eigenvalue = constant_weights.compute_optimal_weight(network)
    figure, (ax,) = style.panels([1.7])
    ax.axhline(1, color=style.GRAY, ls=":", lw=0.8, label="stability limit")
    # The radius is max(1 - α λ_2, α λ_max - 1), which is piecewise linear in α.
    vertices = [0, alpha, (1 + _MAX_RADIUS) / max_eigenvalue], [1, radius, _MAX_RADIUS]
    ax.plot(*vertices, color=style.COLOURS[0], gid="radius")
    ax.plot(alpha, radius, ls="", label=f"α* = {alpha:.4g}, ρ = {radius:.4g}", **style.get_series_style(1))
    ax.set(xlabel="weight α of each link", ylabel="spectral radius ρ")
    return style.annotate_figure(figure)
