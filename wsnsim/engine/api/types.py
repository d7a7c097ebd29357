"""Type aliases that the sensor and the programs built on it share."""

from collections.abc import Generator
from typing import Any

type SensorId = int | str
type Steps[T] = Generator[Any, Any, T]
"""Something that a sensor does over simulated time, to be used with `yield from`."""
