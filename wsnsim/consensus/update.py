"""The base class of the averaging algorithms that `consensus.update` can name."""

import math
from typing import ClassVar

import numpy as np

from wsnsim.consensus.rule import Rule
from wsnsim.consensus.spectrum import Spectrum
from wsnsim.scenario import Registry, Section


class Update(Section):
    kind: str

    rule: ClassVar[Rule]
    ideal_radio_rule: ClassVar[Rule | None] = None
    """A cheaper rule with the same values on a radio without loss, noise or failures."""
    is_robust: ClassVar[bool] = False
    """Whether it tolerates loss and noise. If so, `memory` is the running total of its broadcasts, the result is
    averaged over the final rounds, and under noise maxima are relayed instead of iterated."""
    is_linear: ClassVar[bool] = True
    """Whether it is known to be linear, so that values may be shifted or represented in another basis."""

    def compute_round_count(self, spectrum: Spectrum, reduction: float) -> float:
        """Return the lossless rounds that multiply the disagreement by at most `reduction`, given `spectrum`."""
        return math.log(reduction) / math.log(min(max(spectrum.radius, 1e-16), 1 - 1e-16))

    def compute_step_size(self, spectrum: Spectrum) -> float:
        """Return the factor that scales all weights, given their `spectrum`."""
        return 1.0

    def compute_gains(self, spectrum: Spectrum, round_indices: np.ndarray) -> np.ndarray:
        """Return the `gain` for `spectrum` in each of `round_indices`, which count from 0 within one average."""
        return np.ones(len(round_indices))


UPDATES = Registry[Update](
    "wsnsim.consensus.updates",
    default="ratio",
    bare=True,
    hint=" (load your own with --plugin FILE.py)",
)
