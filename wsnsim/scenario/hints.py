"""Error messages for invalid scenario keys and values, with a hint for the likely correction."""

import re
import reprlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import ErrorDetails

from wsnsim.errors import find_closest_match, format_suggestion

_KEY_SYNONYMS = {
    "kind": ("type", "name"),
    "sensors": ("nodes", "motes", "n", "size", "count", "num_nodes"),
    "radius": ("range", "r"),
    "path": ("file", "filename"),
    "clusters": ("k", "n_clusters"),
    "probability": ("p",),
    "start": ("from", "min"),
    "stop": ("to", "end", "max"),
    "network": ("topology", "graph"),
    "protocol": ("algorithm",),
}
_NUMBER_HINTS = {
    r"[\d.,]+ ?%": "write a percentage as a fraction, such as 0.1 for 10%",
    r"-?[1-9]\d{0,2}([, ']\d{3})+": "write it without separators, and with a point for decimals",
    r"-?\d+,\d+(e-?\d+)?": "write the decimal mark as a point",
    r".*10 ?(\^|\*\*).*": "write a power of ten as in 1e-6",
    r".*[−–].*": "write the minus sign as a hyphen",
    r"-?[\d.]+ ?[^\W\d]+": "write the number without a unit",
}
_BOUND_NAMES = {"ge": "at least", "le": "at most", "gt": "above", "lt": "below"}
_REQUIREMENTS = {
    "float_parsing": "should be a valid number",
    "int_parsing": "should be a valid integer",
    "int_from_float": "should be a valid integer",
    "bool_parsing": "should be a valid boolean",
}
"""By pydantic error type, a shorter replacement for its message."""
_MAPPING_SYNTAX_HINT = "write each key as `key: value`, with a colon and a space"


def describe_unknown_key(key: str, value: Any, keys: Collection[str]) -> tuple[str, str | None]:
    """Return a hint for the unknown `key` with `value`, and the likely intended one of `keys`."""
    if value is None and re.search("[:=]", key):
        return _MAPPING_SYNTAX_HINT, None
    if value is None and key.isdecimal():
        return "a comma ends a value here, so write numbers as 0.5 or 1000", None
    section, dot, subkey = key.partition(".")
    if dot and section in keys:
        return f"in a file, write it as {section}: {{{subkey}: {format_value(value)}}}", None
    key = _expand_key(key.casefold(), keys) or key
    return format_suggestion(key, keys), find_closest_match(key, keys)


def _expand_key(word: str, keys: Collection[str]) -> str | None:
    """Return the one of `keys` of which `word` is a synonym or an unambiguous prefix, or None."""
    synonyms = [key for key in keys if word in _KEY_SYNONYMS.get(key, ())]
    completions = [key for key in keys if len(word) > 2 and key.startswith(word)]
    return synonyms[0] if synonyms else completions[0] if len(completions) == 1 else None


def describe_non_mapping(value: Any, keys: Collection[str]) -> str:
    """Return the message for a `value` given where a mapping with `keys` is expected."""
    hint = f"its keys are {', '.join(keys)}"
    if isinstance(value, str) and re.search("[:=]", value):
        hint = _MAPPING_SYNTAX_HINT
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        hint = "leave out the dash before each key"
    return f"should hold keys and values, not {format_value(value)}; {hint}"


def describe_invalid_value(error: ErrorDetails) -> str:
    """Return the message for pydantic's `error`: the requirement, the value and any hint."""
    value, context = error["input"], error.get("ctx", {})
    requirement = _REQUIREMENTS.get(error["type"], error["msg"].removeprefix("Input "))
    requirement = requirement[0].lower() + requirement[1:]
    for name in _BOUND_NAMES.keys() & context.keys():
        number_format = "," if isinstance(context[name], int) else "g"
        requirement = f"should be {_BOUND_NAMES[name]} {context[name]:{number_format}}"
    if value is None:
        return f"has no value; it {requirement}"
    hint = _suggest_value(error["type"], value, context)
    return "; ".join(filter(None, [f"{requirement}, not {format_value(value)}", hint]))


def _suggest_value(error_type: str, value: Any, context: dict[str, Any]) -> str | None:
    match error_type:
        case "literal_error":
            # Pydantic gives the allowed literals only as their joined reprs.
            match = find_closest_match(value, re.findall("'(.*?)'", context["expected"]))
            return match and f"did you mean '{match}'?"
        case "float_parsing" | "int_parsing":
            hints = (hint for form, hint in _NUMBER_HINTS.items() if re.fullmatch(form, value[:40]))
            return next(hints, None)
        case "less_than_equal" if context["le"] == 1 and isinstance(value, int | float) and 2 <= value <= 100:
            return f"for {value}%, write {value / 100:g}"
        case "bool_parsing" | "bool_type":
            return "write true or false"
        case "list_type":
            return "put it in [ ], or start each item with a dash"
    return None


def suggest_similar_file(path: Path) -> str:
    """Return a message suffix that names a similarly named sibling of `path`, or else ""."""
    try:
        names = [entry.name for entry in islice(path.parent.iterdir(), 1000) if entry.is_file()]
    except OSError, ValueError:
        return ""
    match = find_closest_match(path.name, names)
    return f"; did you mean '{match}'?" if match else ""


def format_value(value: Any) -> str:
    """Return an abbreviated repr of `value`. A float keeps its spelling in the scenario."""
    if isinstance(value, float):
        return str(value)
    return reprlib.repr(str(value) if isinstance(value, str) else value)
