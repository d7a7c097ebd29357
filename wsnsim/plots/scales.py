"""Axis scales and ticks that handle extreme, zero and non-finite values."""

import math
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from wsnsim.plots import style

AXIS_BREAK_GID = "axis break"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_NEGLIGIBLE_RATIO, _MIN_GAP_RATIO = 1e-6, 1e3
_MAX_UNSCALED_EXPONENT = 12
_MIN_EXPONENT, _MAX_EXPONENT = -280, 307


def _format_power_of_ten(exponent: int) -> str:
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}"


def select_finite(values: np.ndarray) -> np.ndarray:
    """Return the finite elements of `values` as a flat array."""
    return values[np.isfinite(values)]


class AxisUnit(NamedTuple):
    """A power of ten by which values are divided, so that Matplotlib does not overflow."""

    exponent: int

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        """Return the unit for `values`, which is 1 unless their magnitude is extreme."""
        magnitude = abs(select_finite(values)).max(initial=0.0)
        exponent = math.floor(math.log10(magnitude)) if magnitude else 0
        return cls(max(exponent, _MIN_EXPONENT) if abs(exponent) > _MAX_UNSCALED_EXPONENT else 0)

    def scale_values(self, values: np.ndarray | float) -> np.ndarray:
        """Return `values` in this unit, with NaN for non-finite elements."""
        return np.where(np.isfinite(values), values / 10.0**self.exponent, np.nan)

    def format_label(self, label: str) -> str:
        """Return the axis `label`, followed by the divisor unless it is 1."""
        return f"{label} / {_format_power_of_ten(self.exponent)}" if self.exponent else label


def set_integer_ticks(*axes: Axis) -> None:
    """Give each of `axes` integer ticks with SI prefixes, such as 500, 20k or 3M."""
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axis.set_major_formatter(EngFormatter(sep=""))


def find_negligible_bound(values: np.ndarray) -> float:
    """Return the largest of the `values` at the level of numerical error, or 0 if there are none.

    These are at most `_NEGLIGIBLE_RATIO` of the maximum, and below a gap of `_MIN_GAP_RATIO`.
    """
    values = np.sort(select_finite(values[values > 0]))[::-1]
    is_negligible = (values[1:] <= _NEGLIGIBLE_RATIO * values[:1]) & (values[1:] <= values[:-1] / _MIN_GAP_RATIO)
    return float(values[1:][is_negligible].max(initial=0.0))


def set_log_y_axis(ax: Axes, values: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Give `ax` a logarithmic y axis that covers `values`, and return their y coordinates.

    Exact zeros are mapped to a separate tick, labeled 0, below a break in the axis. So are the values up to a
    positive `floor`, and the tick then gives their bound.
    """
    values = np.where(values <= floor, 0, values) if floor else values
    zero_label = f"≤{_format_power_of_ten(math.ceil(math.log10(floor)))}" if floor else "0"
    positive = select_finite(values[values > 0])
    log_range = np.log10([positive.min(), positive.max()]) if len(positive) else np.zeros(2)
    log_min, log_max = np.clip(log_range, _MIN_EXPONENT, _MAX_EXPONENT)
    low, high = math.floor(log_min), math.ceil(log_max)
    low -= low == high
    stride = math.ceil((high - low) / 5)
    ticks = {
        10.0**exponent: _format_power_of_ten(exponent)
        for exponent in range(low, high + 1)
        if exponent % stride == 0 and len(positive)
    }
    margin = min((0.12 if floor else 0.08) * (high - low), 9)
    zero_y, bottom_exponent = 10.0 ** (low - 2 * margin), low - margin / 2
    ax.set_yscale("log")
    if (values == 0).any():
        ticks[zero_y], bottom_exponent = zero_label, low - 3 * margin
        ax.axhline(10.0 ** (low - margin), color=style.GRAY, linewidth=0.6, linestyle=(0, (1, 2)), gid=AXIS_BREAK_GID)
    ax.set_ylim(10.0**bottom_exponent, 10.0 ** min(high + margin / 2, _MAX_EXPONENT + 1))
    ax.set_yticks(list(ticks), list(ticks.values()))
    minor_ticks = np.outer(10.0 ** np.arange(low, high), range(2, 10)).ravel()
    ax.set_yticks(minor_ticks if stride == 1 and len(positive) else [], minor=True)
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.grid(axis="y")
    ax.set_axisbelow(True)
    y = np.where(values == 0, zero_y, np.clip(values, 10.0**low, 10.0**high))
    return np.where(np.isfinite(values), y, np.nan)
