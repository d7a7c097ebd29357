"""Estimates of the extreme eigenvalues of large Laplacians.

`component` labels the connected component of each row. Restricted to any component, `null_vector` has eigenvalue 0.
"""

import warnings

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigs, lobpcg

MAX_DENSE_SIZE = 400
MAX_LANCZOS_SIZE = 10_000
"""Lanczos steps grow with the diameter, so larger components of a network with a large diameter use multigrid."""
_RELATIVE_TOLERANCE = 0.01
_SAFETY_FACTOR = 0.95
"""A Ritz value approaches the lowest eigenvalue from above."""


def estimate_by_lanczos(
    laplacian: sparse.csr_array, component: np.ndarray, null_vector: np.ndarray, max_steps: int = 0
) -> tuple[float, float]:
    """Return estimates from outside of the lowest non-zero and the highest eigenvalue of the symmetric `laplacian`.

    With `max_steps`, return the extreme Ritz values after that many steps.
    """
    # This three-term recurrence keeps no basis. SciPy's `eigsh` reorthogonalizes and restarts: it takes 4 to 8 times as
    # long or more, and 4 to 6 times in shift-invert mode on geometric networks. It also changes planned round counts.
    null_vector = null_vector / np.sqrt(np.bincount(component, null_vector**2))[component]
    is_disconnected = component.any()

    def deflate_null_space(vector: np.ndarray) -> np.ndarray:
        overlap = np.bincount(component, null_vector * vector)[component] if is_disconnected else null_vector @ vector
        return np.subtract(vector, null_vector * overlap, out=vector)

    vector = deflate_null_space(np.random.default_rng(0).standard_normal(len(component)))
    vector /= np.linalg.norm(vector)
    diagonal: list[float] = []
    off_diagonal, previous_vector = [0.0], np.zeros_like(vector)
    previous_low, next_check = np.inf, max_steps or 16
    while True:
        residual = laplacian @ vector - off_diagonal[-1] * previous_vector
        diagonal.append(float(residual @ vector))
        residual = deflate_null_space(residual - diagonal[-1] * vector)
        off_diagonal.append(float(np.linalg.norm(residual)))
        is_invariant = off_diagonal[-1] < 1e-10 * diagonal[0]
        if is_invariant or len(diagonal) == next_check:
            low, high = (
                float(linalg.eigvalsh_tridiagonal(diagonal, off_diagonal[1:-1], "i", (index, index))[0])
                for index in (0, len(diagonal) - 1)
            )
            if is_invariant or max_steps:
                return low, high
            if low > previous_low * (1 - _RELATIVE_TOLERANCE):
                return low * _SAFETY_FACTOR, high * (1 + 1e-6)
            previous_low, next_check = low, next_check * 3 // 2
        previous_vector, vector = vector, residual / off_diagonal[-1]


def estimate_by_multigrid(
    laplacian: sparse.csr_array, component: np.ndarray, null_vector: np.ndarray
) -> tuple[float, float]:
    """Return the estimates of `estimate_by_lanczos`, with multigrid on the components above `MAX_LANCZOS_SIZE`."""
    order = sparse.csgraph.reverse_cuthill_mckee(laplacian, symmetric_mode=True)
    sizes, estimates = np.bincount(component), []
    for label in np.flatnonzero(sizes > MAX_LANCZOS_SIZE):
        rows = order[component[order] == label]
        block = laplacian[rows][:, rows]
        highest = estimate_by_lanczos(block, np.zeros(len(rows), int), null_vector[rows], max_steps=40)[1]
        estimates.append((_estimate_lowest_eigenvalue(block, null_vector[rows]) * _SAFETY_FACTOR, highest * 1.01))
    if len(rows := np.flatnonzero((sizes[component] > 1) & (sizes[component] <= MAX_LANCZOS_SIZE))):
        labels = np.unique(component[rows], return_inverse=True)[1]
        estimates.append(estimate_by_lanczos(laplacian[rows][:, rows], labels, null_vector[rows]))
    return min(low for low, _ in estimates), max(high for _, high in estimates)


def _estimate_lowest_eigenvalue(laplacian: sparse.csr_array, null_vector: np.ndarray) -> float:
    """Return the lowest non-zero eigenvalue of a connected `laplacian`, by LOBPCG with a multigrid preconditioner."""
    from pyamg import smoothed_aggregation_solver

    matrix = sparse.csr_matrix((laplacian.data, *sparse.safely_cast_index_arrays(laplacian)))
    preconditioner = smoothed_aggregation_solver(
        matrix, null_vector[:, None], smooth=("jacobi", {"weighting": "local"}), improve_candidates=None, max_coarse=200
    ).aspreconditioner()
    start = np.random.default_rng(0).random((len(null_vector), 1))
    # Ten iterations give the eigenvalue to about 0.1 %. SciPy warns that the eigenvector has not converged.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return float(lobpcg(matrix, start, None, preconditioner, null_vector[:, None], 1e-30, 10, largest=False)[0][0])


def compute_smallest_eigenpairs(laplacian: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues and eigenvectors of an asymmetric `laplacian`: all if it is small, else those nearest 0."""
    if laplacian.shape[0] <= MAX_DENSE_SIZE:
        return np.linalg.eig(laplacian.toarray())
    return eigs(laplacian.tocsc(), k=7, sigma=-1e-7, v0=np.random.default_rng(0).random(laplacian.shape[0]), tol=1e-3)
