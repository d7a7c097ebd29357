"""Comparisons of a paper's statements with measured values, and the criteria for agreement."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

AGREES, SOMETIMES, DIFFERS, UNSTATED = "agrees", "sometimes", "differs", ""
NMI_TOLERANCE = 0.02
_AGREES_FRACTION, _DIFFERS_FRACTION = 0.9, 0.1
AGREEMENT_RULES = f"""\
- A number from one random draw *agrees* if it lies within the middle 95 % of our draws. We give the
  draw that is pictured, then the mean and that range.
- A computed number *agrees* if ours, rounded to the paper's digits, is the same.
- A claim in words *agrees* if it holds in at least {_AGREES_FRACTION * 100:.0f} % of our cases, and
  *differs* if in under {_DIFFERS_FRACTION * 100:.0f} %. In between it holds *sometimes*.
- Two NMIs are close if they are within {NMI_TOLERANCE}. Otherwise the higher one beats the other."""


class Finding(NamedTuple):
    """One row of the table."""

    description: str
    published: str
    measured: str
    agreement: str
    """`AGREES`, `SOMETIMES`, `DIFFERS` or `UNSTATED`."""


class Reproduction(NamedTuple):
    """One figure of a paper, with its findings."""

    title: str
    plot_figure: Callable[[], Figure]
    findings: list[Finding]
    note: str = ""


def check_condition(description: str, published: str, measured: str, is_satisfied: Any) -> Finding:
    """Return the finding `description`, in which `measured` agrees with `published` if `is_satisfied`."""
    return Finding(description, published, measured, AGREES if is_satisfied else DIFFERS)


def report_value(description: str, measured: str) -> Finding:
    """Return the finding `description` for a `measured` value that the paper does not state."""
    return Finding(description, "not in its text", measured, UNSTATED)


def check_rounded(description: str, published: str, measured: Any) -> Finding:
    """Return the finding `description`: whether `measured` rounds to the comma-separated decimals `published`."""
    expected, values = [Decimal(text) for text in published.split(",")], np.atleast_1d(measured).tolist()
    rounded = [Decimal(value).quantize(decimal) for value, decimal in zip(values, expected, strict=True)]
    text = format_values((round(value, 4) + 0 for value in values), ".4g")
    return check_condition(description, published, text, rounded == expected)


def check_sample(description: str, published: float, samples: Any) -> Finding:
    """Return the finding `description`: whether `published` is in the central 95 % of `samples`.

    The first sample is the plotted one.
    """
    values = np.asarray(samples, float)
    low, high = np.quantile(values, [0.025, 0.975], method="nearest")
    measured = f"{values[0]:.3g}; mean {values.mean():.3g}, {low:.3g} to {high:.3g}"
    return check_condition(description, f"{published:g}", measured, low <= published <= high)


def check_claim(description: str, outcomes: Any, unit: str, detail: str = "") -> Finding:
    """Return the finding for the claim `description`, from its boolean `outcomes`.

    `unit` is the plural noun for what `outcomes` counts, and `detail` is appended to the count.
    """
    fraction = np.mean(np.asarray(outcomes))
    agreement = AGREES if fraction >= _AGREES_FRACTION else DIFFERS if fraction < _DIFFERS_FRACTION else SOMETIMES
    count = f"in {np.count_nonzero(outcomes):,} of {np.size(outcomes):,} {unit}"
    return Finding(description, "yes", "; ".join(filter(None, [count, detail])), agreement)


def format_values(values: Iterable[Any], format_spec: str = ".3g") -> str:
    """Return `values`, formatted by `format_spec` and separated by commas."""
    return ", ".join(format(value, format_spec) for value in values)
