"""Averages with `consensus.bits` below 64: running totals as fixed-point integers modulo 2^bits.

Values are counted in quanta. A sensor keeps its running total at full precision, and broadcasts it rounded and wrapped.
It subtracts exactly the increase of the rounded total, so no mass is lost. The rounding errors of consecutive increases
cancel, as in a sigma-delta modulator, and the sum over the final rounds removes most of the rest. A receiver recovers
an increase as long as it is under half the modulus, so the format reserves headroom for the longest loss burst.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from wsnsim.consensus.rule import Pair, Rule
from wsnsim.consensus.settings import DEFAULT_TOLERANCE
from wsnsim.consensus.updates.ratio import Ratio
from wsnsim.errors import InputError
from wsnsim.radio.frames import MAX_PAYLOAD_BYTES, VectorFraming

_HEADROOM_FACTOR = 2
"""A margin for mass that arrives at once after a loss burst, and raises the receiver's own total."""
_DEFAULT_TAIL_ROUNDS, _MAX_TAIL_ROUNDS = 100, 100_000
_MAX_DEFAULT_TOLERANCE = 0.01
_ERROR_FACTOR = 1.5
"""A bound on the error after a final window of t rounds, in quanta of the smallest denominator, times sqrt(t)."""


@dataclass(frozen=True)
class PackedFraming(VectorFraming):
    """A vector of `number_bits` per number. Each frame is padded to a whole byte."""

    number_bits: int = 64

    @property
    def elements_per_frame(self) -> int:
        return 8 * MAX_PAYLOAD_BYTES // self.number_bits - self.has_denominators

    @property
    def payload_bytes(self) -> int:
        full_count, remainder = divmod(self.width, self.elements_per_frame)
        full_bytes, last_bytes = (
            -(-(count + self.has_denominators) * self.number_bits // 8)
            for count in (self.elements_per_frame, remainder)
        )
        return full_count * full_bytes + (last_bytes if remainder else 0)


@dataclass(frozen=True)
class FixedPointFormat:
    """Numbers of `bits`, for totals that grow by at most `max_growth` initial denominators between two receptions.

    `min_mass` is the smallest mean denominator of any sensor, relative to the initial one.
    """

    bits: int
    max_growth: float
    min_mass: float

    @property
    def unit(self) -> float:
        """The initial denominator in quanta, and the numerator of an input at the end of the range."""
        return 2.0 ** (self.bits - 1) / (_HEADROOM_FACTOR * self.max_growth)

    @property
    def default_tolerance(self) -> float:
        """The error after `_DEFAULT_TAIL_ROUNDS`, as a fraction of the range, up to `_MAX_DEFAULT_TOLERANCE`."""
        return min(self._error_per_round / math.sqrt(_DEFAULT_TAIL_ROUNDS), _MAX_DEFAULT_TOLERANCE)

    @property
    def _error_per_round(self) -> float:
        return _ERROR_FACTOR / (2 * self.unit * self.min_mass)

    def compute_tail_rounds(self, tolerance: float) -> int:
        """Return the final rounds whose sum reaches `tolerance`. Raises InputError if they exceed the limit."""
        if (round_count := self._count_window_rounds(tolerance)) <= _MAX_TAIL_ROUNDS:
            return round_count
        formats = (replace(self, bits=bits) for bits in range(self.bits, 64))
        min_bits = next((f.bits for f in formats if f._count_window_rounds(tolerance) <= _MAX_TAIL_ROUNDS), 64)
        raise InputError(
            f"{self.bits} bits cannot reach a tolerance of {tolerance:g} on this network and radio, where "
            f"{math.log2(_HEADROOM_FACTOR * self.max_growth):.1f} of them are headroom for lost frames; "
            f"use at least {min_bits}, or raise consensus.tolerance",
            "consensus.bits",
        )

    def _count_window_rounds(self, tolerance: float) -> int:
        return max(round((self._error_per_round / tolerance) ** 2), 1)


def check_default_tolerance(tolerance: float, max_tolerance: float, protocol_name: str) -> None:
    """Raise InputError if the bits have widened the default `tolerance` past the `max_tolerance` of a protocol."""
    if tolerance > max(max_tolerance, DEFAULT_TOLERANCE):
        raise InputError(
            f"these bits give averages a tolerance of {tolerance:.1e}, and {protocol_name} needs {max_tolerance:.1e} "
            f"on this network; add {math.ceil(math.log2(tolerance / max_tolerance))} or more bits, or set that "
            "consensus.tolerance, which takes more rounds",
            "consensus.bits",
        )


def transfer_rounded_mass(value: float, memory: float, accumulator: float, outgoing_weight: float, gain: float) -> Pair:
    total = memory + value
    return value - outgoing_weight * (np.rint(total) - np.rint(memory)) + accumulator, total


@cache
def build_fixed_point_rule(bits: int) -> Rule:
    """Return the rule of `ratio` whose messages are signed integers of `bits`."""
    modulus, reciprocal = 2.0**bits, 2.0**-bits

    def send_wrapped_total(value: float, memory: float) -> float:
        total = np.rint(memory + value)
        return total - modulus * np.floor(total * reciprocal + 0.5)

    def add_unwrapped_increase(
        accumulator: float, value: float, neighbor_value: float, weight: float, received: float, link_state: float
    ) -> Pair:
        difference = (neighbor_value - link_state) * received
        increase = difference - modulus * np.rint(difference * reciprocal)
        return accumulator + weight * increase, link_state + difference

    return replace(Ratio.rule, send=send_wrapped_total, hear=add_unwrapped_increase, update=transfer_rounded_mass)
