"""Tables of sensor readings, with one or more rows per sensor."""

import re
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from wsnsim.errors import InputError, format_list
from wsnsim.readers.formats.wide_logs import is_id_row, is_wide, join_columns
from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.reading_options import ReadingsFile
from wsnsim.readers.tables.arrays import find_first
from wsnsim.readers.tables.id_columns import check_unique_ids, find_id_column, join_rows, read_ids
from wsnsim.readers.tables.numbers import read_block, read_column
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import Table
from wsnsim.readers.tables.timestamps import (
    TIME_NAMES,
    Timestamps,
    find_time_columns,
    is_date_time_pair,
    read_timestamps,
)
from wsnsim.readers.tables.value_columns import find_value_columns

_RELAY_HINT = "to let them relay without taking part, set absent: relay"


class SensorReadings(NamedTuple):
    values: np.ndarray
    truth: np.ndarray | None
    names: tuple[str, ...]
    relays: np.ndarray | None
    """The mask of the sensors without a reading, whose values are NaN; None if there are none."""
    row_counts: np.ndarray
    """The number of rows of each sensor."""
    rows_skipped: int
    """The number of rows that `ragged: skip` and `unknown: skip` removed."""
    replayed_rows: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    """Under `replay`, each row's sensor index, simulated time in nanoseconds, and values."""


class LogRows(NamedTuple):
    """The rows of a log that belong to sensors of the network, before they are reduced."""

    table: Table
    sensors: np.ndarray
    """The sensor index of each row of `table`. It is 0 in a wide log."""
    values: np.ndarray
    """Of shape (rows, columns), with NaN for a missing value."""
    names: tuple[str, ...]
    skipped_count: int
    column_sensors: np.ndarray | None = None
    """In a wide log, the sensor index of each column of `values`."""

    def count_rows(self, sensor_count: int) -> np.ndarray:
        """Return the number of rows of each of `sensor_count` sensors."""
        if self.column_sensors is None:
            return np.bincount(self.sensors, minlength=sensor_count)
        return np.bincount(self.column_sensors, minlength=sensor_count) * len(self.table)

    def reduce_by_sensor(self, sensor_count: int, method: str, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the rows at `order` aggregated by `method` for each sensor, or NaN where all are missing."""
        import pandas as pd

        reduced = pd.DataFrame(self.values[order], copy=False).groupby(self.sensors[order]).agg(method)
        if self.column_sensors is not None:
            reduced = reduced.reindex([0]).T.set_axis(self.column_sensors)
        return reduced.reindex(range(sensor_count)).to_numpy(copy=True)

    def to_long_form(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sensor index, the time and the values of each reading, given the `times` of the rows."""
        if (sensors := self.column_sensors) is None:
            return self.sensors, times, self.values
        return sensors.repeat(len(times)), np.tile(times, len(sensors)), self.values.T.reshape(-1, 1)


def read_readings(file: ReadingsFile, ids: np.ndarray) -> SensorReadings:
    """Return one reading from `file` for each sensor in the sorted `ids`."""
    rows, replayed_rows = read_log_rows(file, ids), None
    table, sensors = rows.table, rows.sensors
    order: np.ndarray | slice = slice(None)
    if file.replay:
        replayed_rows = rows.to_long_form(times_ns := _compute_replay_times(file, rows, len(ids)))
        order = np.argsort(times_ns, kind="stable")[: np.count_nonzero(times_ns <= 0)]
    else:
        if file.reduce is None and rows.column_sensors is not None and len(table) > 1:
            raise table.make_error("has several rows for each sensor; set reduce to mean, median or last, or replay", 1)
        if file.reduce is None:
            check_unique_ids(table, sensors, ids, "; set reduce to mean, median or last to combine a sensor's rows")
        if file.reduce == "last" and (columns := _resolve_time_columns(file, table)):
            order = np.argsort(_read_ordered_times(file, rows, columns).values, kind="stable")
    values = rows.reduce_by_sensor(len(ids), file.reduce or "last", order)
    is_relay = np.asarray(np.isnan(values).any(axis=1))
    if is_relay.all() or (is_relay.any() and not file.absent):
        raise _make_missing_readings_error(file, rows, ids, values)
    values[is_relay] = np.nan
    truth = None if file.truth is None else _read_truth(table, table.resolve_column(file.truth), sensors, ids, is_relay)
    relays = is_relay if is_relay.any() else None
    return SensorReadings(
        values, truth, rows.names, relays, rows.count_rows(len(ids)), rows.skipped_count, replayed_rows
    )


def read_log_rows(file: ReadingsFile, ids: np.ndarray) -> LogRows:
    """Return the rows of `file` that its filters keep, joined to the sorted `ids`."""
    keys = [file.id, file.truth, *(file.columns or ()), *(file.time or ())]
    if file.id is not None or file.truth is not None:
        file = file.model_copy(update={"layout": "long"})
    table = read_table(file, (*ID_NAMES, *TIME_NAMES), keys, partial(is_id_row, file, ids))
    time_columns = table.resolve_columns(file.time) or find_time_columns(table)
    if is_wide(file, table, ids, time_columns):
        columns, sensors = join_columns(file, table, ids, time_columns)
        table, is_known = _select_time_window(file, table), sensors >= 0
        values = read_block(table, list(compress(columns, is_known)))
        skipped_count = table.ragged_row_count + len(table) * int(np.count_nonzero(~is_known))
        return LogRows(table, np.zeros(len(table), int), values, ("value",), skipped_count, sensors[is_known])
    id_column = find_id_column(table) if file.id is None else table.resolve_column(file.id)
    if id_column is None:
        id_column = min(set(range(table.width)) - set(find_time_columns(table)), default=0)
    truth_column = None if file.truth is None else table.resolve_column(file.truth)
    columns = table.resolve_columns(file.columns)
    excluded = [id_column, truth_column, *time_columns]
    if not (columns := columns or find_value_columns(table, excluded, TIME_NAMES)):
        raise table.make_error("needs a column of ids and one of numbers; set id and columns", 0)
    window = _select_time_window(file, table)
    table, sensors = join_rows(window, id_column, ids, skip_unknown=bool(file.unknown))
    values = np.array([read_column(table, column, allow_missing=True) for column in columns]).T
    names = tuple(map(table.get_name, columns))
    return LogRows(table, sensors, values, names, window.ragged_row_count + len(window) - len(table))


def _compute_replay_times(file: ReadingsFile, rows: LogRows, sensor_count: int) -> np.ndarray:
    """Return the time of each of `rows` in nanoseconds since `file.start`.

    The default start is the first time at which every sensor that has readings has one.
    """
    if not (columns := _resolve_time_columns(file, rows.table)):
        raise rows.table.make_error("replay needs a column of times; set time")
    times = _read_ordered_times(file, rows, columns)
    if file.start is None:
        valid_times = np.where(np.isnan(rows.values), np.nan, times.values[:, None])
        first_times = rows._replace(values=valid_times).reduce_by_sensor(sensor_count, "min").max(axis=1)
        start = first_times[~np.isnan(first_times)].max(initial=times.values.min())
    else:
        start = times.convert_bound(file.start, "data.start")
    is_in_ms = times.unix_ticks_per_s == 1000 or re.search(r"(?i)[\W_]ms\W?$", rows.table.get_name(columns[0]))
    unit_s = 1e-3 if is_in_ms and not times.is_datetime else 1.0
    # A float resolves microseconds of a Unix time, and nanoseconds of up to 1e6 s.
    tick_ns = 1 if abs(times.values).max() * unit_s < 1e6 else 1000
    ticks = ((times.values - start) * (unit_s * 1e9 / tick_ns)).round()
    return ticks.clip(-9e18 / tick_ns, 9e18 / tick_ns).astype(np.int64) * tick_ns


def _resolve_time_columns(file: ReadingsFile, table: Table) -> list[int]:
    """Return the columns `file.time`, or the detected ones if those form a single timestamp."""
    if file.time is not None:
        return table.resolve_columns(file.time)
    columns = find_time_columns(table)
    if len(columns) > 1 and not is_date_time_pair(table, columns):
        choices = format_list([table.get_name(column) for column in columns])
        raise table.make_error(f"the time may be in any of {choices}; set time")
    return columns


def _select_time_window(file: ReadingsFile, table: Table) -> Table:
    """Return the rows of `table` from `file.start` to `file.end`. A replay needs the rows before its start too."""
    if file.start is None and file.end is None:
        return table
    if not (columns := _resolve_time_columns(file, table)):
        raise table.make_error("start and end need a column of times; set time")
    times = read_timestamps(table, columns, file.time_format)
    start = -np.inf if file.start is None else times.convert_bound(file.start, "data.start")
    end = np.inf if file.end is None else times.convert_bound(file.end, "data.end")
    if not (mask := (start <= times.values) & (times.values < end)).any():
        rows = int(times.values.argmin()), int(times.values.argmax())
        span = " to ".join(" ".join(table.get_cell(row, i) for i in columns) for row in rows)
        raise table.make_error(f"no row is between start and end; the log runs from {span}")
    return table.select_rows(times.values < end if file.replay else mask)


def _read_ordered_times(file: ReadingsFile, log_rows: LogRows, columns: list[int]) -> Timestamps:
    """Return the time in `columns` of each of `log_rows`, or raise InputError if it may not order a sensor's rows."""
    table, sensors = log_rows.table, log_rows.sensors
    times = read_timestamps(table, columns, file.time_format)
    if times.is_time_of_day and file.time is None:
        rows = np.argsort(sensors, kind="stable")
        is_decreasing = (np.diff(times.values[rows]) < 0) & (np.diff(sensors[rows]) == 0)
        if (index := find_first(is_decreasing)) is not None:
            raise table.make_error(
                "the time of day decreases, perhaps at midnight; "
                f"set time to {table.get_name(columns[0])} to sort by it, or to [] for file order",
                rows[index + 1],
            )
    return times


def _make_missing_readings_error(file: ReadingsFile, rows: LogRows, ids: np.ndarray, values: np.ndarray) -> InputError:
    """Return the error that lists the `ids` with NaN in `values`, by column."""
    has_row = rows.count_rows(len(ids)) > 0
    suffix = " that is kept" * bool(file.where or file.start is not None or file.end is not None)
    errors, noun = [], "row" if rows.column_sensors is None else "column"
    if not has_row.all():
        errors.append(rows.table.make_error(f"no {noun}{suffix} for the sensors {format_list(ids[~has_row])}"))
    for name, is_nan in zip(rows.names, np.isnan(values).T & has_row, strict=True):
        if is_nan.any() and len(errors) < 8:
            message = f"no {name} reading{' at the start' * file.replay} for the sensors {format_list(ids[is_nan])}"
            errors.append(rows.table.make_error(message, int(np.argmax(is_nan[rows.sensors]))))
    has_no_readings = np.isnan(values).any(axis=1).all()
    hint = "no sensor has a value in every column; set columns" if has_no_readings else _RELAY_HINT
    return InputError("\n".join(map(str, errors)) + f"; {hint}")


def _read_truth(table: Table, column: int, sensors: np.ndarray, ids: np.ndarray, is_relay: np.ndarray) -> np.ndarray:
    """Return the label in `column` of each sensor in `ids`. It is arbitrary where `is_relay`."""
    table, sensors = table.select_rows(~is_relay[sensors]), sensors[~is_relay[sensors]]
    labels, (row_codes,) = read_ids(table, column)
    codes = np.zeros(len(ids), np.int64)
    labeled, first_rows = np.unique(sensors, return_index=True)
    codes[labeled] = row_codes[first_rows]
    if (row := find_first(codes[sensors] != row_codes)) is not None:
        conflict = f"both {labels[codes[sensors[row]]]} and {labels[row_codes[row]]}"
        raise table.make_error(f"sensor {ids[sensors[row]]} has {conflict} as its {table.get_name(column)}", row)
    return labels[codes]
