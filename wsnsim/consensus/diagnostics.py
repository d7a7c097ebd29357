"""Error messages for plans that exceed the round limit, and for networks that failures have partitioned.

`links` are the links that a plan gives weight to, and `key` is the `consensus` key that fixes the round count.
"""

import math

import numpy as np

from wsnsim.consensus.links import LinkSubset
from wsnsim.consensus.settings import MAX_ROUNDS
from wsnsim.consensus.update import Update
from wsnsim.errors import InputError
from wsnsim.radio.channel import Channel
from wsnsim.radio.frames import VectorFraming
from wsnsim.radio.link_budget import get_sensitivity_snr_db

_LINK_MARGIN_DB = 0.5
"""At this margin above the receiver's sensitivity, nearly every full frame is received."""


def build_total_loss_error(channel: Channel, links: LinkSubset, key: str) -> InputError:
    """Return the error for a plan that needs a link of `channel` with a loss probability of 1."""
    return _build_weak_signal_error(channel, links, key, MAX_ROUNDS) or InputError(
        f"no frame arrives, so no rounds suffice; {_format_loss_hint(channel, links)}, or set consensus.{key}"
        f"{_format_bottleneck(links)}",
        "radio" if links.has_weak_link else "radio.loss",
    )


def build_round_limit_error(channel: Channel, links: LinkSubset, key: str, round_count: int, limit: int) -> InputError:
    """Return the error for a plan on `channel` whose `round_count` exceeds `limit`."""
    return _build_weak_signal_error(channel, links, key, limit) or InputError(
        f"this network and radio need {round_count:,} rounds, past {_format_limit(limit)}; add links, "
        f"{_format_loss_hint(channel, links)}, raise consensus.tolerance or set consensus.{key}"
        f"{_format_bottleneck(links)}",
        "consensus",
    )


def _build_weak_signal_error(channel: Channel, links: LinkSubset, key: str, limit: int) -> InputError | None:
    """Return an error with the required transmit power if a low SNR limits the weakest link, or else None."""
    if not links.has_weak_link or channel.snr is None or not channel.is_snr_limited(links.weakest_link):
        return None
    deficit_db = get_sensitivity_snr_db(channel.network) - 10 * math.log10(channel.snr[links.weakest_link])
    required_dbm = math.ceil(channel.radio.transmit_dbm + deficit_db + _LINK_MARGIN_DB)
    return InputError(
        f"the network needs {describe_weakest_link(links)}, as "
        f"{'path loss' if channel.radio.path_loss else 'its gain'} leaves its signal {deficit_db:.1f} dB under the "
        f"receiver's sensitivity. The rounds would exceed {_format_limit(limit)}; "
        f"raise radio.transmit_dbm to {required_dbm}, add links or set consensus.{key}",
        "radio",
    )


def describe_partition(
    channel: Channel, links: LinkSubset, alive: np.ndarray, framing: VectorFraming, update: Update
) -> str | None:
    """Return why `update` with messages of `framing` leaves the `alive` sensors disconnected, or else None."""
    sensors, component = np.flatnonzero(alive), links.network.component
    separated = sensors[component[sensors] != component[sensors[:1]]]
    if not len(separated):
        return None
    first, second = sensors[0], separated[0]
    prefix = f"failures have separated sensors {channel.network.ids[first]} and {channel.network.ids[second]}"
    remaining = LinkSubset.from_channel(channel).select_by_sensors(alive).select_directed()
    if remaining.network.component[first] != remaining.network.component[second]:
        return f"{prefix}: no path of links connects them in both directions"
    if not update.is_robust:
        return f"{prefix}, and only consensus.update: ratio gives weight to the remaining links"
    if (remaining := remaining.with_channel(channel.resize(framing))).has_weak_link:
        return f"{prefix}: the survivors would need {describe_weakest_link(remaining)}"
    return f"{prefix}, and consensus.weights does not suit the remaining links"


def describe_weakest_link(links: LinkSubset) -> str:
    """Return the endpoints and the delivery probability of the weakest of `links` as text."""
    network, link = links.network, np.argmin(links.delivery)
    source, target = network.ids[[network.source[link], network.target[link]]]
    return f"the link from {source} to {target}, whose delivery probability is {links.min_delivery:.1g}"


def _format_bottleneck(links: LinkSubset) -> str:
    return f". The network needs {describe_weakest_link(links)}" if links.has_weak_link else ""


def _format_loss_hint(channel: Channel, links: LinkSubset) -> str:
    if channel.is_collision_free or (links.has_weak_link and not channel.is_contended(links.weakest_link)):
        return "lower the loss"
    jitter_s = channel.radio.jitter_s
    return f"raise radio.jitter_s from {jitter_s:g}" if jitter_s else "set radio.jitter_s (0.1, for example)"


def _format_limit(limit: int) -> str:
    return f"the limit of {limit:,}" + (
        ", beyond which running totals lose the tolerance" if limit < MAX_ROUNDS else ""
    )
