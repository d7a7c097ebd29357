"""Downsampling, which bounds the time and size of a figure."""

import numpy as np


def sample_evenly(count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced indices from 0 to `count - 1` inclusive."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)


def sample_randomly(count: int, max_count: int, noun: str) -> tuple[np.ndarray, str]:
    """Return up to `max_count` sorted indices below `count`, and a footnote if any are omitted.

    `noun` names the items in the footnote. The sample has a fixed seed; it is random because a
    constant stride would cause aliasing on a grid.
    """
    if count <= max_count:
        return np.arange(count), ""
    indices = np.sort(np.random.default_rng(0).choice(count, max_count, replace=False))
    return indices, f"A sample of {max_count:,} of {count:,} {noun}."


def find_isolated(values: np.ndarray) -> np.ndarray:
    """Return a mask of the finite `values` with no finite neighbor along the last axis.

    A line plot does not show these.
    """
    is_finite = np.isfinite(values)
    is_isolated = is_finite.copy()
    is_isolated[..., 1:] &= ~is_finite[..., :-1]
    is_isolated[..., :-1] &= ~is_finite[..., 1:]
    return is_isolated
