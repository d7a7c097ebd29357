"""A run's curve: the rounds that a sweep records and keeps, and their encoding in the journal."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from wsnsim.protocols.plugins import Plugin
from wsnsim.results.curves import PROGRESS_COLUMNS, Curve
from wsnsim.results.decimated_series import LogarithmicSeries
from wsnsim.results.recorder import Record
from wsnsim.simulation.scenario import Scenario

MAX_CURVE_ROWS = 200

type EncodedCurve = dict[str, Any]
"""`metrics`, the names of the columns after `PROGRESS_COLUMNS`, and `values`, all columns as compressed text."""


class _LogarithmicRecord(Record):
    series_type = LogarithmicSeries


def configure_recording(scenario: Scenario) -> Scenario:
    """Return `scenario` with the `record` section for a run of a sweep.

    A `metrics=` function may keep state or raise in any round, so it sees the same rounds as in a single run.
    """
    protocol = scenario.protocol
    record_type = Record if isinstance(protocol, Plugin) and type(protocol).metrics_function else _LogarithmicRecord
    return scenario.model_copy(update={"record": record_type(every=scenario.record.every)})


def select_curve_rows(rounds: np.ndarray, missing_counts: np.ndarray) -> np.ndarray:
    """Return up to `MAX_CURVE_ROWS` indices into the ascending `rounds`, including the first and the last.

    They are evenly spaced on the sum of a linear and a logarithmic scale, so neither kind of axis has a wide gap.
    Within a step of that scale, the row with the lowest of `missing_counts`, its number of NaN metrics, is chosen.
    """
    if len(rounds) <= MAX_CURVE_ROWS:
        return np.arange(len(rounds))
    positions = (rounds / rounds[-1] + np.log1p(rounds) / np.log1p(rounds[-1])) / 2
    bins = (positions * (MAX_CURVE_ROWS - 2)).astype(np.int64)
    bins[0], bins[-1] = -1, MAX_CURVE_ROWS
    order = np.lexsort((missing_counts, bins))
    return order[np.unique(bins[order], return_index=True)[1]]


def encode_curve(round_columns: Mapping[str, np.ndarray]) -> EncodedCurve:
    """Return the curve of the run whose table of rounds has `round_columns`."""
    names = list(round_columns)
    metrics = names[names.index("disagreement") :]
    table = np.array([round_columns[name] for name in (*PROGRESS_COLUMNS, *metrics)], "<f8")
    table = table.take(select_curve_rows(table[0], np.isnan(table).sum(axis=0)), axis=1)
    # Grouping the bytes by significance makes the slowly changing ones compressible.
    shuffled = table.view(np.uint8).reshape(-1, 8).T.tobytes()
    return {"metrics": metrics, "values": base64.b64encode(zlib.compress(shuffled, 1)).decode()}


def decode_curve(encoded: EncodedCurve | None) -> Curve:
    """Return the columns of `encoded`, or none for the None of a failed run."""
    if encoded is None:
        return {}
    names = [*PROGRESS_COLUMNS, *encoded["metrics"]]
    shuffled = np.frombuffer(zlib.decompress(base64.b64decode(encoded["values"])), np.uint8)
    return dict(zip(names, shuffled.reshape(8, -1).T.copy().view("<f8").reshape(len(names), -1), strict=True))
