"""Detection and parsing of timestamp columns, and conversion of window bounds to their scale."""

import re
import reprlib
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.errors import InputError
from wsnsim.readers.cells import is_number
from wsnsim.readers.tables.numbers import read_column
from wsnsim.readers.tables.table import Table
from wsnsim.readers.text import convert_errors

_BASE_NAMES = ("datetime", "timestamp", "time")
TIME_NAMES = (
    *_BASE_NAMES,
    *(f"{name}_{unit}" for name in _BASE_NAMES for unit in ("utc", "local", "unix", "s", "ms")),
    *("unix_time", "unix_timestamp", "created_at", "date", "epoch"),
)
"""Names of a timestamp column, in order of preference."""
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|[A-Za-z]{3,9} \d\d?, \d{4})($|[ T,])"
)
_TIME_OF_DAY = re.compile(
    r"[012]?\d:[0-5]\d(?P<seconds>:[0-5]\d)?((?P<mark>[.,])\d+)?((?P<am_pm_space> ?)[AaPp][Mm])?"
    r"(?P<zone>(?P<zone_space> ?)((?P<zone_name>UTC|GMT)|Z|[+-]\d\d:?\d\d))?$"
)
_DATE_FORMATS = [
    *(mark.join(["%Y", "%m", "%d"]) for mark in "-/."),
    *(f"%d{mark}%m{mark}{year}" for mark in "-/." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "-/." for year in ("%Y", "%y")),
    *(mark.join(["%y", "%m", "%d"]) for mark in "-/"),
    *(f"%d{mark}%b{mark}{year}" for mark in "- " for year in ("%Y", "%y")),
    *("%d %B %Y", "%b %d, %Y", "%B %d, %Y", ""),
]
_EPOCH_FORMATS = {"unix": (1, 0, UTC), "unix_ms": (1e-3, 0, UTC), "excel": (86_400, 25_569, None)}
"""Numeric formats: the seconds per unit, the value at the Unix epoch, and the time zone."""
_DEFAULT_DATE = date(1900, 1, 1)
"""The date that `strptime` gives to a time of day."""
_DEFAULT_DATE_S = datetime.combine(_DEFAULT_DATE, time(), UTC).timestamp()
_UNIX_TIME = re.compile(r"[1-3][0-9]{9}([0-9]{3}|[.,][0-9]+)?")
_UNIX_TICKS_PER_S = (1, 1000)
_UNIX_RANGE_S = (1e9, 4e9)
"""Numbers compared with a date are Unix times if they are in this range: 2001 to 2096."""


class Timestamps(NamedTuple):
    values: np.ndarray
    """Seconds since the Unix epoch if `is_datetime`, else the numbers in the file."""
    is_datetime: bool = True
    zone: tzinfo | None = None
    """The time zone of the first row, if it has one."""

    @property
    def is_time_of_day(self) -> bool:
        """Whether these are times of day, without a date."""
        return self.is_datetime and bool(abs(self.values[0] - _DEFAULT_DATE_S) < 86_400)

    @property
    def unix_ticks_per_s(self) -> int | None:
        """1 or 1000 if `values` are in the range of Unix seconds or milliseconds."""
        (low, high), first, last = _UNIX_RANGE_S, self.values.min(), self.values.max()
        return next((rate for rate in _UNIX_TICKS_PER_S if low * rate <= first <= last <= high * rate), None)

    def convert_bound(self, bound: float | str, key: str) -> float:
        """Return a window's `bound` on the scale of `values`. Errors name the scenario `key`."""
        if isinstance(bound, str) and not self.is_datetime:
            if rate := self.unix_ticks_per_s:
                return Timestamps(self.values / rate, zone=UTC).convert_bound(bound, key) * rate
            hint = "give a number, or set time_format to unix, excel or a pattern"
            raise InputError(f"the log's times are plain numbers; {hint}", key)
        if not isinstance(bound, str):
            if self.is_datetime:
                raise InputError("the log's times are dates; give a date", key)
            return bound
        try:
            parsed = datetime.fromisoformat(bound)
        except ValueError:
            parsed = datetime.combine(_DEFAULT_DATE, time.fromisoformat(bound))
        if (parsed.date() == _DEFAULT_DATE) != self.is_time_of_day:
            raise InputError("needs a date if the log's times have one, and none otherwise", key)
        if parsed.tzinfo and not self.zone:
            raise InputError("has a time zone, but the log's times have none", key)
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=self.zone or UTC)).timestamp()


def find_time_columns(table: Table) -> list[int]:
    """Return a date and time pair, the column with a timestamp name, or all dates of `table`."""
    date_column, time_column = table.find_column(["date"]), table.find_column(["time"])
    if date_column is not None and time_column is not None:
        return [date_column, time_column]
    first_cells = {
        column: table.get_cell(0, column)
        for column, cells in enumerate(table.columns)
        if not pa.types.is_nested(cells.type) and cells.type != pa.binary()
    }
    dates = [column for column, cell in first_cells.items() if _DATE.match(cell)]
    times = [column for column, cell in first_cells.items() if _TIME_OF_DAY.fullmatch(cell)]
    named = table.find_column(TIME_NAMES)
    if is_date_time_pair(table, pair := [*dates, *times]) and named in (None, *pair):
        return pair
    unix_times = [i for i, cell in first_cells.items() if _is_unix_time(table.get_name(i), cell)]
    return (dates or unix_times) if named is None else [named]


def _is_unix_time(name: str, cell: str) -> bool:
    return bool(re.search(r"(?i)^ts?$|time|_at$", name) and _UNIX_TIME.fullmatch(cell))


def is_date_time_pair(table: Table, columns: Sequence[int]) -> bool:
    """Return whether `columns` of `table` are a date and a time of day that form one timestamp."""
    if list(columns) == [table.find_column(["date"]), table.find_column(["time"])]:
        return True
    cells = [table.get_cell(0, column) for column in columns]
    return len(cells) == 2 and ":" not in cells[0] and _TIME_OF_DAY.fullmatch(cells[1]) is not None


def read_timestamps(table: Table, columns: Sequence[int], time_format: str | None = None) -> Timestamps:
    """Return `columns` of `table`, joined by spaces and parsed with `time_format` if given."""
    if time_format in _EPOCH_FORMATS:
        unit_s, origin, epoch_zone = _EPOCH_FORMATS[time_format]
        ticks = read_column(table, columns[0]).clip(-1e18, 1e18)
        return Timestamps(((ticks - origin) * unit_s).round(3), zone=epoch_zone)
    if not time_format and len(columns) == 1 and is_number(table.get_cell(0, columns[0])):
        return Timestamps(read_column(table, columns[0]), is_datetime=False)
    cells = pc.binary_join_element_wise(*map(table.get_strings, columns), " ")
    for zone in () if time_format else (None, "UTC"):
        try:
            cells[:1].cast(pa.timestamp("ns", zone))  # Fail fast: a failed cast is slow per row.
            times_ns = cells.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            continue
        return Timestamps(times_ns // 1000 / 1e6, zone=datetime.fromisoformat(str(cells[0])).tzinfo)
    return _parse_with_formats(table, cells, time_format)


def _parse_with_formats(table: Table, cells: pa.Array, time_format: str | None) -> Timestamps:
    """Parse `cells` with `time_format`, or with all inferred formats, which must then agree."""
    import pandas as pd

    encoded = cells.dictionary_encode()
    distinct, indices = encoded.dictionary.to_pandas(), encoded.indices.to_numpy()
    results = {}
    for pattern in [time_format] if time_format else _infer_formats(distinct[0][:80]):
        with convert_errors(table.file.path, f"time_format {pattern!r} cannot be used", (ValueError, re.error)):
            parsed = pd.to_datetime(distinct, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)
        results[pattern] = ((parsed.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))[indices]
    valid = [(pattern, times) for pattern, times in results.items() if not np.isnan(times).any()]
    if not valid:
        row = max((int(np.isnan(times).argmax()) for times in results.values()), default=0)
        hint = "set time_format to a pattern such as '%d/%m/%Y %H:%M', or unix"
        raise table.make_error(f"{reprlib.repr(str(cells[row]))} is not a time; {hint}", row)
    (pattern, times_s), *alternatives = valid
    for other, other_times_s in alternatives:
        if len(rows := np.flatnonzero(times_s != other_times_s)):
            message = f"{cells[rows[0]]} may have its day or its month first"
            message += ", or its year" * ("%y" in (pattern[:2], other[:2]))
            raise table.make_error(f"{message}; set time_format to '{pattern}' or '{other}'", rows[0])
    return Timestamps(times_s, zone=pd.to_datetime(distinct[0], format=pattern).tzinfo)


def _infer_formats(timestamp: str) -> list[str]:
    """Return the candidate `pandas.to_datetime` formats for `timestamp`."""
    date_text, suffix = timestamp, ""
    if match := _TIME_OF_DAY.search(date_text):
        prefix = date_text[: match.start()]
        date_text = prefix.rstrip(" T,")
        suffix = prefix[len(date_text) :] + _build_time_format(match)
    date_formats = [pattern for pattern in _DATE_FORMATS if _matches_format(date_text, pattern)]
    dotted = [pattern for pattern in date_formats if pattern.startswith("%d.%m.")]
    formats = [pattern + suffix for pattern in dotted or date_formats if pattern + suffix]
    if timestamp[:4].isdecimal() and timestamp[4:5] == "-":
        return ["ISO8601", *(pattern for pattern in formats if re.search(r"%p|%Z|,%f", pattern))]
    return formats or _guess_formats(timestamp)


def _build_time_format(match: re.Match[str]) -> str:
    """Return the `strptime` pattern for a `match` of `_TIME_OF_DAY`."""
    return (
        ("%H:%M" if match["am_pm_space"] is None else "%I:%M")
        + (":%S" if match["seconds"] else "")
        + (f"{match['mark']}%f" if match["mark"] else "")
        + ("" if match["am_pm_space"] is None else f"{match['am_pm_space']}%p")
        + (f"{match['zone_space']}%{'Z' if match['zone_name'] else 'z'}" if match["zone"] else "")
    )


def _matches_format(date_text: str, pattern: str) -> bool:
    try:
        datetime.strptime(date_text, pattern)
    except ValueError:
        return False
    return True


def _guess_formats(timestamp: str) -> list[str]:
    """Return pandas' guesses for a `timestamp` in a rarer format, such as one with a weekday."""
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        orders = (False,) if timestamp[:4].isdecimal() else (True, False)
        guesses = [guess_datetime_format(timestamp, dayfirst=order) for order in orders]
    return [pattern for pattern in dict.fromkeys(guesses) if pattern]
