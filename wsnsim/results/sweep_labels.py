"""Short labels for the values of a varied key."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from wsnsim.errors import InputError
from wsnsim.scenario import yaml_text

_MAX_SETTING_LENGTH, _MAX_SETTING_COUNT = 24, 3


def label_cells(cells: Sequence[Any]) -> list[str]:
    """Return a label for each of `cells`, the values of a varied key as they appear in a sweep's tables."""
    texts = [cell if isinstance(cell, str) else f"{cell:.12g}" for cell in cells]
    try:
        values = [yaml_text.parse_yaml(text, "vary")[0] if text.startswith("{") else text for text in texts]
    except InputError:
        return texts
    return label_values(values, texts)


def label_values(values: Sequence[Any], texts: Sequence[str]) -> list[str]:
    """Return a label for each of `values`, whose full forms are `texts`. Different values get different labels.

    A section's label is its `name`, or else its kind and the settings that distinguish it from the others.
    """
    value_by_text = dict(zip(texts, values, strict=True))
    if any(isinstance(value, dict) for value in values):
        sections = [value if isinstance(value, dict) else {"kind": value} for value in value_by_text.values()]
        labels = _label_sections(sections)
    else:
        labels = [text if isinstance(value, str) else _shorten(value, text) for text, value in value_by_text.items()]
    counts = Counter(labels)
    label_by_text = {
        text: label if counts[label] == 1 else f"{label} #{index}"
        for index, (text, label) in enumerate(zip(value_by_text, labels, strict=True))
    }
    return [label_by_text[text] for text in texts]


def _label_sections(sections: list[dict[str, Any]]) -> list[str]:
    settings = [_flatten_settings(section) for section in sections]
    first_by_kind: dict[str, dict[str, Any]] = {}
    differing_by_kind: dict[str, set[str]] = {}
    for values in settings:
        first = first_by_kind.setdefault(kind := str(values.get("kind")), values)
        differing = differing_by_kind.setdefault(kind, set())
        differing.update(name for name in first | values if first.get(name) != values.get(name))
    labels = []
    for values in settings:
        differing = differing_by_kind[str(values.get("kind"))]
        parts = [_format_setting(name, value) for name, value in values.items() if name in differing]
        # A setting that is named like the kind, as in "78 edges", already identifies it.
        if "kind" in values and (len(first_by_kind) > 1 or not parts) and str(values["kind"]) not in differing:
            parts.insert(0, str(values["kind"]))
        labels.append(str(values.get("name") or ", ".join(parts[:_MAX_SETTING_COUNT]) or "default"))
    return labels


def _flatten_settings(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of the nested `section` by `prefix` + dotted key."""
    leaves: dict[str, Any] = {}
    for name, value in section.items():
        is_nested = isinstance(value, dict) and value
        leaves |= _flatten_settings(value, f"{prefix}{name}.") if is_nested else {f"{prefix}{name}": value}
    return leaves


def _format_setting(name: str, value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, list) and len(text) > _MAX_SETTING_LENGTH:
        return f"{len(value):,} {name}"
    return f"{name} {_shorten(value, text)}"


def _shorten(value: Any, text: str) -> str:
    """Return `text`, the full form of `value`, or if that is long, a list's length or a path's file name."""
    if len(text) <= _MAX_SETTING_LENGTH:
        return text
    return f"{len(value):,} items" if isinstance(value, list) else PurePath(text).name[-2 * _MAX_SETTING_LENGTH :]
