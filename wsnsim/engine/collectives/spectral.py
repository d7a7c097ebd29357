"""A long `average` of many elements on a perfect radio, computed from the eigenvectors of W.

The state after t rounds is W^t x(0), a sum of eigenmodes of which most decay early. Only the sampled rounds are
computed. The link layer still accounts for every round.
"""

from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import ThreadpoolController

from wsnsim.consensus.plan import Plan
from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives import spectral_criteria
from wsnsim.engine.collectives.average import Average
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.observation.views import SampleRequest, StateView
from wsnsim.jit import compile_kernel

_TERMS_PER_RECEPTION = 4
"""This many terms of a sum of modes cost as much as one element on a link in the round kernel."""
_TRUNCATION_RATIO = 1e-14
"""A mode is dropped once it has decayed by this factor relative to the slowest mode."""
_BATCH_ROUNDS = 256


class Eigenbasis(NamedTuple):
    """The modes of W by decreasing magnitude of eigenvalue, without the constant mode."""

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    """By [mode, sensor]."""

    def count_active_modes(self, steps: np.ndarray) -> np.ndarray:
        """Return for each of `steps` the number of modes that are not yet dropped."""
        magnitudes = abs(self.eigenvalues)
        thresholds = magnitudes[0] * _TRUNCATION_RATIO ** (1 / steps)
        return np.searchsorted(-magnitudes, -thresholds, "right")


_BASIS_CACHE: WeakKeyDictionary[Plan, Eigenbasis] = WeakKeyDictionary()
# BLAS is limited to one thread, because its last digits depend on the thread count.
_get_thread_pools = cache(ThreadpoolController)


def _get_eigenbasis(plan: Plan) -> Eigenbasis:
    if plan not in _BASIS_CACHE:
        matrix = plan.network.to_matrix(plan.link_weights).toarray()
        matrix += np.diag(1 - matrix.sum(axis=1))
        with _get_thread_pools().limit(limits=1):
            values, vectors = np.linalg.eigh(matrix)
        order = np.argsort(-abs(values[:-1]), kind="stable")
        _BASIS_CACHE[plan] = Eigenbasis(values[order], np.ascontiguousarray(vectors.T[order]))
    return _BASIS_CACHE[plan]


class SpectralAverage(Average):
    """An `Average` that uses the eigenbasis where that applies and is faster than the rounds."""

    def __init__(
        self, call: PendingCollective, detector: FailureDetector, allows_shortcuts: bool, caps_noise_error: bool
    ) -> None:
        super().__init__(call, detector, allows_shortcuts, caps_noise_error)
        allows_shortcuts &= not (self.network.movement or self.forged_values)
        is_applicable = allows_shortcuts and spectral_criteria.is_applicable(self.plan, self.observed_width)
        self._basis = self._select_basis() if is_applicable else None
        if self._basis:
            inputs = self._encoding.centered_inputs
            self._mean = inputs.mean(axis=1, keepdims=True)
            deviations = np.subtract(inputs, self._mean, out=self.state.pool.allocate_array(inputs.shape))
            self._amplitudes = self._multiply_matrices(deviations, self._basis.eigenvectors.T)
            # Of several elements that are equal at every sensor, only one needs to be sampled.
            order = np.argsort(self._mean[:, 0], kind="stable")
            ties = np.flatnonzero(np.diff(self._mean[order, 0]) == 0)
            left, right = order[ties], order[ties + 1]
            self._ranges = self._encoding.spread.copy()
            self._ranges[left[(inputs[left] == inputs[right]).all(axis=1)]] = 0

    def _select_basis(self) -> Eigenbasis | None:
        """Return the eigenbasis, or None if running the rounds is cheaper."""
        basis, steps = _get_eigenbasis(self.plan), np.arange(1, self.round_count + 1)
        term_count = self.network.sensor_count * basis.count_active_modes(steps).sum()
        reception_count = self.round_count * self.network.link_count
        return basis if term_count <= _TERMS_PER_RECEPTION * reception_count else None

    def prepare_batch(self) -> int:
        batch_rounds = super().prepare_batch()
        return _BATCH_ROUNDS if self._basis else batch_rounds

    def run_rounds(self, round_count: int, samples: SampleRequest) -> StateView:
        if not (basis := self._basis):
            return super().run_rounds(round_count, samples)
        self.link_layer.transmit_rounds(round_count)
        self._load_valid_round = self.link_layer.round_index
        steps = self.completed_rounds + 1 + samples.offsets
        disagreement = _compute_disagreement(
            *basis, self._amplitudes, steps, basis.count_active_modes(steps), self._ranges
        )
        if self.completed_rounds + round_count == self.round_count:
            positions = self.link_layer.ordering.positions
            self.state.values[:, positions] = self._compute_values(basis, self.round_count)

        def get_states(mask: np.ndarray) -> np.ndarray:
            tables = [self._compute_values(basis, step).T for step in steps[mask]]
            return np.array(tables) + self.state.origin

        return StateView(lambda: disagreement, get_states)

    def _compute_values(self, basis: Eigenbasis, step: int) -> np.ndarray:
        """Return the values after `step` rounds by [element, sensor], relative to the origin."""
        active = slice(basis.count_active_modes(np.array([step]))[0])
        amplitudes = self._amplitudes[:, active] * basis.eigenvalues[active] ** step
        values = self._multiply_matrices(amplitudes, basis.eigenvectors[active])
        return np.add(values, self._mean, out=values)

    def _multiply_matrices(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with _get_thread_pools().limit(limits=1):
            return np.matmul(left, right, out=self.state.pool.allocate_array((len(left), right.shape[1])))


@compile_kernel
def _combine_rows(offset: float, factors: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `offset + factors @ rows`. Four rows share one pass over `out`."""
    out[:] = offset
    unrolled_count = len(factors) // 4 * 4
    for row in range(0, unrolled_count, 4):
        a, b, c, d = factors[row], factors[row + 1], factors[row + 2], factors[row + 3]
        p, q, r, s = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
        for index in range(len(out)):
            out[index] += a * p[index] + b * q[index] + c * r[index] + d * s[index]
    for row in range(unrolled_count, len(factors)):
        factor, vector = factors[row], rows[row]
        for index in range(len(out)):
            out[index] += factor * vector[index]


@compile_kernel
def _compute_disagreement(
    eigenvalues: np.ndarray,
    eigenvectors: np.ndarray,
    amplitudes: np.ndarray,
    steps: np.ndarray,
    mode_counts: np.ndarray,
    ranges: np.ndarray,
) -> np.ndarray:
    """Return the largest range of any element after each of `steps`, from `mode_counts` modes.

    `ranges` caches the latest computed range of each element. A range never grows, so an element is skipped while its
    cached range is below the running maximum. Eigenvector entries are at most 1 in magnitude, so adding `offset` makes
    every value positive.
    """
    maxima, values = np.zeros(len(steps)), np.empty(eigenvectors.shape[1])
    decay, factors = np.empty((len(steps), len(eigenvalues))), np.empty(len(eigenvalues))
    for sample in range(len(steps)):
        for mode in range(mode_counts[sample]):
            decay[sample, mode] = eigenvalues[mode] ** steps[sample]
    for element in np.argsort(-ranges):
        for sample in range(len(steps)):
            if ranges[element] <= maxima[-1]:
                break
            if ranges[element] > maxima[sample]:
                offset = 0.0
                for mode in range(mode_counts[sample]):
                    factors[mode] = amplitudes[element, mode] * decay[sample, mode]
                    offset += abs(factors[mode])
                _combine_rows(offset, factors[: mode_counts[sample]], eigenvectors, values)
                ranges[element] = _compute_range(values)
                maxima[sample] = max(maxima[sample], ranges[element])
    return maxima


@compile_kernel
def _compute_range(positive_values: np.ndarray) -> float:
    # Positive floats are ordered like their bit patterns, and LLVM vectorizes integer minima.
    bits = positive_values.view(np.int64)
    low = high = bits[0]
    for index in range(len(bits)):
        low, high = min(low, bits[index]), max(high, bits[index])
    return np.int64(high).view(np.float64) - np.int64(low).view(np.float64)
