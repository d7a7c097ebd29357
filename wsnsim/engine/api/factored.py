"""Vectors that are averaged in factored form. This module must not import Numba.

Without noise, averaging is linear, and the elements of a frame are delivered or lost together. Within a frame, an
estimate is therefore a weighted sum of the inputs: one coefficient per input.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FactoredVector:
    """An input to `average` that costs as many frames as `element_count` reals."""

    source: Any
    """The data from which the vector can be computed."""
    element_count: int
    checkpoints: tuple[int, ...] = ()
    """The rounds of the call, from 1, after which to record the coefficients."""


@dataclass(frozen=True)
class LinearCombination:
    """The result of `average` for a `FactoredVector`.

    Element `k` is the sum over `m` of `coefficients[k // elements_per_frame, m]` times element `k` of the vector of
    `sources[m]`. If no frame can be lost, one row applies to all frames.
    """

    sources: Sequence[Any]
    coefficients: np.ndarray
    elements_per_frame: int
    checkpoint_coefficients: Mapping[int, np.ndarray]
    """The coefficients at each checkpoint that the call reached."""
