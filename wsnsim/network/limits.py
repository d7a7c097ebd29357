"""The size limits of a network, which are checked before its arrays are allocated."""

from typing import Annotated

from pydantic import Field

from wsnsim.errors import InputError

MAX_SENSORS = 5_000_000
MAX_LINKS = 50_000_000

SensorCount = Annotated[int, Field(ge=1, le=MAX_SENSORS)]


def check_network_size(sensor_count: int, link_count: float = 0) -> None:
    """Raise `InputError` if `sensor_count` or `link_count` (one per direction) is too large."""
    if sensor_count > MAX_SENSORS:
        raise InputError(f"{sensor_count:,} sensors exceed the limit of {MAX_SENSORS:,}", "network")
    if link_count > MAX_LINKS:
        raise InputError(
            f"about {link_count:,.0f} links (one per direction) exceed the limit of {MAX_LINKS:,}", "network"
        )
