"""Classification of one cell's text: number, missing value, unit or column name."""

import math
import re
import reprlib
import unicodedata
from contextlib import suppress

MISSING_VALUES = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
SPREADSHEET_ERROR = r"#(N/A|NV\b|[A-Z/0]+[!?])"
_GROUPED_NUMBER = re.compile(r"[-+−]?[0-9]{1,3}([.,'\u2019\s][0-9]{3})+([.,][0-9]*)?")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°º%‰²³µμ℃].*|[a-z]{1,4}/[a-z]{1,3}\^?[23]?|deg\w*|units?|unitless"
    r"|[kcm]?m|met(er|re)s?|ft|feet|[cfk]|celsius|kelvin|fahrenheit|rh|percent|pct|lu?x"
    r"|[mk]?[vawg]|volts?|[hk]?pa|m?bar|mb|pp[mb]|db[ma]?|k?hz|m?s|sec(onds)?|min|h|k?wh"
    r"|counts?|pcs|smp|avg|max|tot",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark and no thousands separator."""
    return NUMBER.fullmatch(cell) is not None


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is a number, with or without thousands separators. (3.5) is a negative one."""
    cell = cell[1:-1] if cell.startswith("(") and cell.endswith(")") else cell
    return is_number(cell) or _GROUPED_NUMBER.fullmatch(cell) is not None


def parse_number(cell: str) -> float:
    """Return the value of a `cell` that satisfies `is_number`."""
    return float(cell.replace(",", ".").replace("−", "-"))


def parse_bounded_number(name: str, text: str | None, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `text` as a finite number from `low` to `high`, or raise a ValueError about `name`."""
    with suppress(ValueError):
        if math.isfinite(value := float(text or "")) and low <= value <= high:
            return value
    expected = "a finite number" if math.isinf(low) else f"a number from {low:g} to {high:g}"
    raise ValueError(f"{name} is {reprlib.repr(text) if text else 'missing'}, not {expected}")


def is_unit(cell: str) -> bool:
    """Return whether `cell` may be a unit of measurement."""
    return len(cell) < 40 and _UNIT.fullmatch(cell) is not None and not cell[0].isdecimal()


def normalize_name(name: str) -> str:
    """Return the column `name` case-folded, and without spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def strip_unit(name: str) -> str:
    """Return `name` without its unit: 'Temperature' for 'Temperature (°C)', 'pdr' for 'pdr%'."""
    return re.split(r"[(\[]", name)[0] if name.endswith((")", "]")) else name.removesuffix("%")
