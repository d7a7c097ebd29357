"""CSV columns that no Arrow type holds exactly: integers beyond int64, alone or among floats.

In a DataFrame they are object columns of Python numbers. Arrow reads and writes them as text.
"""

from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame, Series

TYPE_NAME = "number"
"""The type that the provenance lists for such a column."""


def format_columns(table: DataFrame) -> dict[str, list[str | None]]:
    """Return the text of each object column of `table` whose numbers no Arrow type holds."""
    return {
        name: [_format_number(value) for value in column]
        for name, column in table.items()
        if column.dtype == object and _needs_text(column)
    }


def _needs_text(column: Series) -> bool:
    """Return whether `column` holds only numbers, with an integer that Arrow cannot convert."""
    types = set(map(type, column)) - {type(None)}
    limit = 2**53 if float in types else 2**63 - 1
    return types <= {int, float} and any(type(cell) is int and abs(cell) > limit for cell in column)


def parse_column(column: Series) -> Series:
    """Return the object column of numbers whose text is `column`."""
    import pandas as pd

    return pd.Series([_parse_number(text) for text in column], column.index, dtype=object)


def _format_number(value: float | None) -> str | None:
    # Decimal is exempt from the limit on the digits of an int that is converted to or from text.
    return None if value is None else str(Decimal(value) if isinstance(value, int) else value)


def _parse_number(text: object) -> float | None:
    if not isinstance(text, str):
        return None
    return int(Decimal(text)) if text.removeprefix("-").isdecimal() else float(text)
