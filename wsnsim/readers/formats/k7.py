"""K7 traces: a line of JSON, then the delivery ratio of each link by time and channel.

A link's delivery ratio is the mean over the channels, as for a radio that hops over them all. A channel without a
record counts as 0. A record without a channel is one measurement on an unknown channel.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wsnsim.errors import InputError, format_list
from wsnsim.readers.cells import MISSING_VALUES
from wsnsim.readers.formats.links import LinkMeasurements, convert_to_delivery
from wsnsim.readers.skipped_rows import record_skipped_rows
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.id_columns import read_ids
from wsnsim.readers.tables.numbers import match_missing, read_column
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import Table, check_shape
from wsnsim.readers.tables.timestamps import read_timestamps
from wsnsim.readers.text import convert_errors, read_text

MAX_CHANNELS = 256
MAX_REPLAYED_VALUES = 20_000_000
"""The limit on periods × links. A longer trace is downsampled to fewer periods."""
_CHANNELS = re.compile(r"\[?([0-9]{1,9}(\.0)?\b[;, ]*)*\]?")
"""A channel, or in older traces a list such as [11;12]."""


class _Records(NamedTuple):
    """One record per table row and channel to which that row applies."""

    rows: np.ndarray
    series: np.ndarray
    """link index × channel_count + channel index."""
    channel_count: int
    unknown_rows: np.ndarray
    """The rows without a channel, of the links that also have rows with one."""
    trace_channel_count: int


def read_k7(file: TableFile, channels: Sequence[int] | None, start_s: float | None) -> LinkMeasurements:
    """Return each link's mean delivery ratio in `file` over `channels` (by default all).

    With `start_s`, the time series from that offset is included.
    """
    line_number, header_channels = _read_header(file)
    table = read_table(
        file.model_copy(update={"skip": [line_number, *(file.skip or ())]}), requested_keys=("src", "dst", "pdr")
    )
    endpoint_columns = table.resolve_columns(["src", "dst"])
    has_endpoints = ~np.any([match_missing(table, table.get_strings(column)) for column in endpoint_columns], axis=0)
    record_skipped_rows(file.path, "no src or dst", np.count_nonzero(~has_endpoints))
    if not len(table := table.select_rows(has_endpoints)):
        raise table.make_error("no record has both src and dst")
    ids, (source, target) = read_ids(table, *endpoint_columns)
    link_keys, links = np.unique(source * len(ids) + target, return_inverse=True)
    column = table.resolve_column("pdr")
    pdr = convert_to_delivery(table, column, read_column(table, column, allow_missing=True))
    records = _expand_records(table, links, ~np.isnan(pdr) & (source != target), header_channels, channels)
    endpoints = np.divmod(link_keys, len(ids))
    if start_s is None:
        return LinkMeasurements(ids, *endpoints, _average_delivery(records, pdr, links))
    times_s = read_timestamps(table, [table.resolve_column("datetime")]).values
    bounds_s, replay = _build_replay(records, pdr, times_s - times_s.min(), start_s, len(link_keys))
    mean = np.average(replay, axis=0, weights=np.diff(bounds_s)).clip(0, 1)
    return LinkMeasurements(ids, *endpoints, mean, times_s=bounds_s, replayed_delivery=replay)


def _read_header(file: TableFile) -> tuple[int, list[int]]:
    """Return the number of the JSON line of `file`, and the channels that it lists."""
    blank_lines, _, text = read_text(file.path, file.encoding).partition("{")
    with convert_errors(f"{file.path}:1", "the header of a K7 trace is not JSON"):
        channels = json.loads("{" + text.partition("\n")[0]).get("channels") or []
    if not isinstance(channels, list) or not all(type(channel) is int for channel in channels):
        raise InputError(f"{file.path}:1: channels should be a list of integers")
    return blank_lines.count("\n") + 1, channels


def _expand_records(
    table: Table, links: np.ndarray, is_used: np.ndarray, header_channels: list[int], requested: Sequence[int] | None
) -> _Records:
    """Return the records of the rows with `is_used` on the `requested` channels, or on all."""
    column = table.resolve_column("channel" if table.find_column(["channels"]) is None else "channels")
    encoded = table.get_strings(column).dictionary_encode()
    cells, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    is_invalid = np.array([not _CHANNELS.fullmatch(cell) and cell.lower() not in MISSING_VALUES for cell in cells])
    table.reject_rows(
        is_invalid[codes], lambda row: f"{cells[codes[row]][:40]!r} is not a channel, or a list of channels"
    )
    channel_sets = [set(map(int, re.findall(r"(?<![.\d])\d+", cell))) for cell in cells]
    available = sorted(set(header_channels).union(*channel_sets))
    if len(available) > MAX_CHANNELS:
        raise table.make_error(f"its channels exceed the limit of {MAX_CHANNELS}")
    if available and (unknown := set(requested or ()) - set(available)):
        choices = format_list(available, max_items=16)
        raise InputError(f"the trace has {choices}, not {format_list(unknown)}", "network.channels")
    channels = sorted(set(requested or available or [0]))
    channel_counts = np.array(list(map(len, channel_sets)))[codes]
    has_channel = np.isin(links, links[is_used & (channel_counts > 0)])
    check_shape(table.file.path, int(np.where(has_channel, channel_counts, len(channels)).sum()), 1)
    masks = (np.array([channel in cell for cell in channel_sets])[codes] for channel in channels)
    groups = [np.flatnonzero(is_used & (mask | ~has_channel)) for mask in masks]
    series = np.concatenate([links[rows] * len(channels) + index for index, rows in enumerate(groups)])
    unknown_rows = np.flatnonzero(is_used & has_channel & (channel_counts == 0))
    return _Records(np.concatenate(groups), series, len(channels), unknown_rows, max(len(available), 1))


def _average_delivery(records: _Records, pdr: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return each link's expected mean over channels, if its unknown records are spread evenly over the channels."""
    link_count, unknown_links = links.max() + 1, links[records.unknown_rows]
    counts, sums = (
        np.bincount(records.series, weights, link_count * records.channel_count).reshape(link_count, -1).T
        for weights in (None, pdr[records.rows])
    )
    unknown_counts = np.bincount(unknown_links, minlength=link_count)
    unknown_means = np.bincount(unknown_links, pdr[records.unknown_rows], link_count) / unknown_counts.clip(min=1)
    share, fraction = np.divmod(unknown_counts / records.trace_channel_count, 1)
    low, high = ((sums + count * unknown_means) / (counts + count).clip(min=1) for count in (share, share + 1))
    return (low + fraction * (high - low)).mean(axis=0)


def _build_replay(
    records: _Records, pdr: np.ndarray, times_s: np.ndarray, start_s: float, link_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the period boundaries after `start_s`, and the delivery ratio by [period, link].

    A record is valid until the next of its link and channel; the first is valid from time 0.
    """
    if start_s > times_s.max():
        raise InputError(f"is after the trace's end at {times_s.max():g} s", "network.start_s")
    order = np.lexsort((times_s[records.rows], records.series))
    rows, series, channel_count = records.rows[order], records.series[order], records.channel_count
    is_first = np.diff(series, prepend=-1) != 0
    deltas = np.where(is_first, pdr[rows], np.diff(pdr[rows], prepend=0))
    offsets_s = np.where(is_first, 0, times_s[rows] - start_s).clip(min=0)
    starts_s = np.unique(np.r_[0, offsets_s[deltas != 0]])
    starts_s = starts_s[:: -(-len(starts_s) * link_count // MAX_REPLAYED_VALUES)]
    delivery = np.zeros((len(starts_s), link_count))
    periods = np.searchsorted(starts_s, offsets_s, side="right") - 1
    np.add.at(delivery, (periods, series // channel_count), deltas / channel_count)
    np.cumsum(delivery, axis=0, out=delivery)
    intervals_s = np.diff(times_s[rows])[~is_first[1:]]
    end_s = times_s.max() - start_s + max(np.median(intervals_s) if len(intervals_s) else 0, 1)
    return np.r_[starts_s, end_s], delivery.round(9, out=delivery).clip(0, 1, out=delivery) + 0.0
