"""Keyed random streams: one independent stream per purpose, sensor and link.

A stream depends only on the seed, the replicate and its purpose, so an added draw in one stream changes no other.
Per-frame sampling is in the `radio` package.
"""

import hashlib
from dataclasses import dataclass

import numpy as np


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


@dataclass(frozen=True)
class Seed:
    """The root of all random streams in one run."""

    seed: int = 0
    replicate: int = 0

    def key(self, *purpose: object) -> np.uint64:
        """Return a 64-bit key for `purpose`, such as `("sensor", 12)`."""
        return np.uint64(_hash_text("\0".join(map(str, (self.seed, self.replicate, *purpose)))))

    def stream(self, *purpose: object) -> np.random.Generator:
        """Return a new generator, seeded with the key for `purpose`."""
        return np.random.default_rng(int(self.key(*purpose)))


def compute_id_keys(ids: np.ndarray) -> np.ndarray:
    """Return a 64-bit key for each of `ids` that depends on the id and not on its index."""
    if ids.dtype.kind == "i":
        return ids.astype(np.uint64)
    return np.array([_hash_text(str(sensor_id)) for sensor_id in ids], dtype=np.uint64)
