"""The checks of a scenario's Byzantine sensors, and their exclusion from the evaluation."""

from dataclasses import replace

from wsnsim.data.source import Readings
from wsnsim.errors import InputError
from wsnsim.protocols.base import Protocol
from wsnsim.radio.channel import Channel


def check_byzantine(protocol: Protocol, channel: Channel, readings: Readings) -> None:
    """Raise `InputError` unless `protocol` can run, on `readings`, with the Byzantine sensors of `channel`."""
    if not channel.forged_values:
        return
    if not protocol.uses_radio:
        raise InputError("has no effect on a centralized run, which sends nothing; leave it out", "byzantine")
    if not (readings.has_reading & channel.is_honest).any():
        raise InputError("leaves no honest sensor with a reading", "byzantine")


def exclude_byzantine(readings: Readings, channel: Channel) -> Readings:
    """Return `readings` with the Byzantine sensors of `channel` as relays, which are not evaluated."""
    return replace(readings, relays=~(readings.has_reading & channel.is_honest)) if channel.forged_values else readings
