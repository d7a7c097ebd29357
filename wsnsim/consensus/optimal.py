"""The weights of Xiao and Boyd's "Fast linear iterations for distributed averaging".

They minimize s subject to -s I <= W - J <= s I, where J averages over each component of the network. A barrier method
solves this semidefinite program: each link adds a rank-one matrix to W, which makes the Newton step cheap.
"""

from itertools import count
from typing import Literal

import numpy as np

from wsnsim.consensus.weights import WEIGHTS, Metropolis, Weights
from wsnsim.errors import InputError
from wsnsim.network.graph import Network

MAX_SENSORS, MAX_LINKS = 300, 5000
_GAP_TOLERANCE = 1e-5
"""The largest duality gap, as a fraction of 1 - s."""
_MIN_NEWTON_DECREMENT, _MAX_NEWTON_STEPS = 0.01, 50
_STEP_SIZES = 0.5 ** np.arange(40)


@WEIGHTS.add
class Optimal(Weights):
    """The symmetric weights with the minimum spectral radius. Some may be negative."""

    kind: Literal["optimal"] = "optimal"

    def compute_link_weights(self, network: Network) -> np.ndarray:
        if not network.is_symmetric:
            raise InputError("optimal requires bidirectional links", "consensus.weights")
        if network.sensor_count > MAX_SENSORS or network.link_count > MAX_LINKS:
            raise InputError(
                f"optimal is limited to {MAX_SENSORS} sensors and {MAX_LINKS:,} links, and this "
                f"network has {network.sensor_count:,} and {network.link_count:,}; use best_constant",
                "consensus.weights",
            )
        weights = Metropolis().compute_link_weights(network)
        if len(links := np.flatnonzero(network.source < network.target)):
            solver = _BarrierSolver(network, links)
            weights[links] = weights[network.reverse_link[links]] = solver.optimize_weights(weights[links])
        return weights


class _BarrierSolver:
    """The solver for the `links` of `network`, one per pair of neighbors. A `point` holds their weights, then s."""

    def __init__(self, network: Network, links: np.ndarray) -> None:
        self.identity = identity = np.eye(network.sensor_count)
        self.incidence = identity[network.source[links]] - identity[network.target[links]]
        is_same_component = network.component[:, None] == network.component
        self.centering = identity - is_same_component / is_same_component.sum(axis=1)

    def optimize_weights(self, initial_weights: np.ndarray) -> np.ndarray:
        """Return the optimal weights, by following the central path from `initial_weights`."""
        point, barrier_degree = np.append(initial_weights, 1.0), 2 * len(self.identity)
        for stage in count():
            objective_scale = barrier_degree * 10.0**stage
            point = self._find_center(point, objective_scale)
            if barrier_degree / objective_scale < _GAP_TOLERANCE * max(1 - point[-1], 1e-5):
                break
        return point[:-1]

    def _find_center(self, point: np.ndarray, objective_scale: float) -> np.ndarray:
        """Return the minimizer of `objective_scale` * s + barrier, by Newton's method with a line search."""
        for _ in range(_MAX_NEWTON_STEPS):
            gradient, hessian = self._compute_derivatives(point)
            gradient[-1] += objective_scale
            step = -np.linalg.solve(hessian, gradient)
            if (decrement := -gradient @ step) < _MIN_NEWTON_DECREMENT:
                break
            barrier = self._compute_barrier(point)
            for size in _STEP_SIZES:
                decrease = barrier - self._compute_barrier(point + size * step) - objective_scale * size * step[-1]
                if decrease > 0.1 * size * decrement:
                    point = point + size * step
                    break
        return point

    def _compute_slack_matrices(self, point: np.ndarray) -> np.ndarray:
        """Return s I - (W - J) and s I + (W - J) at `point`."""
        error = self.centering - (self.incidence.T * point[:-1]) @ self.incidence
        return point[-1] * self.identity + np.array([-error, error])

    def _compute_barrier(self, point: np.ndarray) -> float:
        eigenvalues = np.linalg.eigvalsh(self._compute_slack_matrices(point))
        return -np.log(eigenvalues).sum() if eigenvalues.min() > 0 else np.inf

    def _compute_derivatives(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian of the barrier at `point`."""
        gradient, hessian = np.zeros(len(point)), np.zeros((len(point), len(point)))
        for sign, inverse in zip((1, -1), np.linalg.inv(self._compute_slack_matrices(point)), strict=True):
            left_product = self.incidence @ inverse
            gram = left_product @ self.incidence.T
            gradient -= np.append(sign * gram.diagonal(), inverse.trace())
            hessian[:-1, :-1] += np.square(gram)
            hessian[-1] += np.append(sign * np.square(left_product).sum(axis=1), np.square(inverse).sum())
        hessian[:, -1] = hessian[-1]
        return gradient, hessian
