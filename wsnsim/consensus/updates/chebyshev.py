"""Chebyshev acceleration: of all polynomials in W of one degree, the one with the smallest spectral radius.

A sensor stores its previous value, and extrapolates from it by the round's gain. The round count falls to about its
square root.
"""

import math
from typing import ClassVar, Literal

import numpy as np

from wsnsim.consensus.rule import Pair, Rule
from wsnsim.consensus.spectrum import Spectrum
from wsnsim.consensus.update import UPDATES, Update
from wsnsim.consensus.updates.plain import add_difference

_SAFETY_FACTOR = 1.02
"""An eigenvalue above the estimated highest would be amplified instead of damped."""


def extrapolate_value(value: float, memory: float, accumulator: float, outgoing_weight: float, gain: float) -> Pair:
    return memory + gain * (value + accumulator - memory), value


@UPDATES.add
class Chebyshev(Update):
    """Far fewer rounds on a perfect radio with bidirectional links. Under loss it can diverge."""

    kind: Literal["chebyshev"] = "chebyshev"
    rule: ClassVar[Rule] = Rule(add_difference, extrapolate_value, is_weighted=True)

    def compute_step_size(self, spectrum: Spectrum) -> float:
        lowest, highest = spectrum.extremes
        return 2 / (lowest + _SAFETY_FACTOR * highest)

    def compute_round_count(self, spectrum: Spectrum, reduction: float) -> float:
        return math.acosh(1 / reduction) / math.acosh(1 / self._compute_radius(spectrum))

    def compute_gains(self, spectrum: Spectrum, round_indices: np.ndarray) -> np.ndarray:
        # 2 T(t) / (radius T(t + 1)) at 1 / radius, in a form that cannot overflow.
        radius = self._compute_radius(spectrum)
        q = radius / (1 + math.sqrt(1 - radius**2))
        gains = 2 * q / radius * (1 + q ** (2.0 * round_indices)) / (1 + q ** (2.0 * round_indices + 2))
        return np.where(round_indices == 0, 1.0, gains)

    def _compute_radius(self, spectrum: Spectrum) -> float:
        return 1 - self.compute_step_size(spectrum) * spectrum.extremes[0]
