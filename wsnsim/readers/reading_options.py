"""The scenario keys of a file of readings."""

import reprlib
from contextlib import suppress
from datetime import date, datetime, time
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from wsnsim.readers.inline import NameOrNumber
from wsnsim.readers.table_options import Columns, ScalarAsList, TableFile
from wsnsim.scenario import make_validation_error


def _parse_time_bound(value: Any) -> Any:
    if isinstance(value, Real) and abs(value) < 1e300:  # type: ignore[operator]
        return value
    text = value.isoformat() if isinstance(value, date | time) else value
    for parse in datetime.fromisoformat, time.fromisoformat:
        with suppress(ValueError, TypeError):
            parse(text)
            return text
    raise make_validation_error(f"should be a number, or a time such as 2004-03-06 09:00, not {reprlib.repr(value)}")


_TimeBound = Annotated[float | str, BeforeValidator(_parse_time_bound)]


class ReadingsFile(TableFile):
    """Rows are joined to sensors by id. A column is given by name, or by number from 1."""

    layout: Literal["long", "wide"] | None = None
    """Whether a row has one sensor's readings, or a column per sensor under its id: by default detected."""
    id: NameOrNumber | None = None
    """The id column: by default one with a name such as id or node, or else the first."""
    columns: Columns | None = None
    """The columns to read: by default all numeric ones except ids, times and `truth`."""
    reduce: Literal["mean", "median", "last"] | None = None
    """How several rows of one sensor become one reading; by default they are an error."""
    replay: bool = False
    """Replay the log in simulated time from `start`: a sensor's reading is its latest one."""
    truth: NameOrNumber | None = None
    """The column with each sensor's true cluster."""
    time: Annotated[list[NameOrNumber], ScalarAsList] | None = None
    """The timestamp column, or the columns that form a timestamp: by default detected by name."""
    time_format: str | None = None
    """The timestamp format: a `strptime` pattern, `unix`, `unix_ms` or `excel` (days)."""
    start: _TimeBound | None = None
    """Rows before this time are skipped. Under `replay`, the time in the log at which the run starts."""
    end: _TimeBound | None = None
    """Rows at or after this time are skipped."""
    absent: Literal["relay"] | None = None
    """A sensor without a reading only relays messages; by default it is an error."""
    unknown: Literal["skip"] | None = None
    """Skip the rows of ids that are not in the network; by default they are an error."""

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.replay and self.reduce:
            raise make_validation_error("cannot be used with replay, which takes each sensor's latest row", "reduce")
        for key in ("id", "truth") if self.layout == "wide" else ():
            if getattr(self, key) is not None:
                raise make_validation_error("needs a row per sensor, so it cannot be used with layout: wide", key)
        return self
