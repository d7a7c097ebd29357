"""Simulated time, as an integer number of nanoseconds."""

from dataclasses import dataclass
from fractions import Fraction
from math import floor

NS_PER_US = 1_000
NS_PER_S = 1_000_000_000
NEVER = 2**128
"""Later than any time of a run. An integer, since it compares with integers faster than inf."""
_MAX_FLOAT_PRODUCT_S = 1e6
"""Up to here, the error of `seconds * 1e9` is well under half a nanosecond."""


@dataclass(slots=True)
class Clock:
    """The only clock of a run. Rounds, frames and timers all advance it."""

    now_ns: int = 0
    round_index: int = 0
    """The number of completed rounds."""

    @property
    def now_s(self) -> float:
        """The float nearest to the time in seconds."""
        return self.now_ns / NS_PER_S


def convert_to_ns(seconds: float) -> int:
    """Return `seconds` rounded to nanoseconds. A decimal with up to 9 places converts exactly."""
    if seconds < _MAX_FLOAT_PRODUCT_S:
        return floor(seconds * 1e9 + 0.5)
    # The shortest decimal that reads back as `seconds` is what the user wrote.
    return round(Fraction(repr(float(seconds))) * NS_PER_S)


def compute_period_ns(seconds: float, period_index: int) -> int:
    """Return the length of period `period_index`, from 0, of a timer that repeats each `seconds`.

    The first n lengths add up to n x `seconds` rounded once, so rounding errors do not accumulate.
    """
    period_ns = seconds * 1e9 if seconds < _MAX_FLOAT_PRODUCT_S else convert_to_ns(seconds)
    integer_ns, fraction_ns = divmod(period_ns, 1)
    carry_ns = floor((period_index + 1) * fraction_ns + 0.5) - floor(period_index * fraction_ns + 0.5)
    return int(integer_ns) + carry_ns
