"""The eigenvalues of a weighted Laplacian, which determine the convergence rate of averaging."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from wsnsim.consensus import eigensolvers
from wsnsim.network.graph import Network

_MIN_MULTIGRID_DIAMETER = 100


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The eigenvalues of I - W for the link `weights` of `network`, without the zero of each component.

    They are computed on first use.
    """

    network: Network
    weights: np.ndarray
    mass_factors: np.ndarray | None = None
    """For each sensor, its mass including that in transit on its links, per unit of local mass. Default: 1."""

    @cached_property
    def is_symmetric(self) -> bool:
        matrix = self.network.to_matrix(self.weights)
        return self.network.is_symmetric and np.array_equal(matrix.T.tocsr().data, self.weights)

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest real part: exact for a small network, and otherwise estimated from outside."""
        return float(self._eigenvalues.real.min()), float(self._eigenvalues.real.max())

    @property
    def radius(self) -> float:
        """The worst-case factor by which a round of x = W x multiplies the disagreement."""
        return float(abs(1 - self._eigenvalues).max())

    @property
    def min_stationary_mass(self) -> float:
        """The smallest mass of any sensor in the limit, if all start with 1."""
        return 1.0 if self.is_symmetric else self._asymmetric_solution[1]

    @property
    def max_stationary_mass(self) -> float:
        """The largest mass of any sensor in the limit, if all start with 1."""
        return 1.0 if self.is_symmetric else self._asymmetric_solution[2]

    @cached_property
    def _laplacian(self) -> sparse.csr_array:
        matrix = self.network.to_matrix(self.weights)
        return (sparse.diags_array(matrix.sum(axis=0)) - matrix).tocsr()

    @property
    def _masses(self) -> np.ndarray:
        return np.ones(self.network.sensor_count) if self.mass_factors is None else self.mass_factors

    @cached_property
    def _eigenvalues(self) -> np.ndarray:
        """All eigenvalues of a small network, or the extreme ones of a large network."""
        if not (network := self.network).link_count:
            return np.ones(1)
        if not self.is_symmetric:
            return self._asymmetric_solution[0]
        laplacian, null_vector = self._laplacian, np.sqrt(self._masses)
        if (null_vector != 1).any():
            laplacian = sparse.diags_array(1 / null_vector) @ laplacian @ sparse.diags_array(1 / null_vector)
        if network.sensor_count > eigensolvers.MAX_LANCZOS_SIZE and network.diameter_bound > _MIN_MULTIGRID_DIAMETER:
            return np.array(eigensolvers.estimate_by_multigrid(laplacian, network.component, null_vector))
        if network.sensor_count > eigensolvers.MAX_DENSE_SIZE:
            return np.array(eigensolvers.estimate_by_lanczos(laplacian, network.component, null_vector))
        return np.linalg.eigvalsh(laplacian.toarray())[network.component.max() + 1 :]

    @cached_property
    def _asymmetric_solution(self) -> tuple[np.ndarray, float, float]:
        """The eigenvalues and the minimum and maximum stationary mass of an asymmetric Laplacian."""
        laplacian = (self._laplacian @ sparse.diags_array(1 / (masses := self._masses))).tocsr()
        eigenvalues, min_mass, max_mass = [np.ones(1)], 1.0, 1.0
        for label in np.flatnonzero(np.bincount(self.network.component) > 1):
            members = np.flatnonzero(self.network.component == label)
            values, vectors = eigensolvers.compute_smallest_eigenpairs(laplacian[members][:, members])
            zero_index = np.argmin(abs(values))
            eigenvalues.append(np.delete(values, zero_index))
            stationary = abs(vectors[:, zero_index]) / masses[members]
            min_mass = min(min_mass, float(stationary.min() / stationary.mean()))
            max_mass = max(max_mass, float(stationary.max() / stationary.mean()))
        return np.concatenate(eigenvalues), min_mass, max_mass
