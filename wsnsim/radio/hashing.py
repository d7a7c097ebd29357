"""The hash behind every keyed random sample. It runs on NumPy arrays, and `sampling` compiles it."""

from typing import Any

import numpy as np

u64 = np.uint64


def mix_key(key: Any, counter: Any) -> Any:
    """Return the `counter`-th output of a SplitMix64 generator seeded with `key`."""
    z = key + (u64(counter) + u64(1)) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


def sample_uniform(keys: np.ndarray, counter: np.ndarray | int) -> np.ndarray:
    """Return `mix_key` of `keys` and `counter` as numbers in (0, 1)."""
    # NumPy warns where a scalar wraps around, and not where an array does.
    return ((mix_key(keys, np.atleast_1d(counter)) >> u64(12)) + 0.5) / 2.0**52
