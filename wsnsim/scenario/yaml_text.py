"""YAML parsing with line numbers and size limits, and without YAML 1.1's implicit types.

Only decimal numbers, `true`, `false` and `null` are typed here. Every other scalar stays a string (`no`, `010`,
`1:30`), which the model of its section converts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from wsnsim.errors import InputError

MAX_DEPTH = 32
MAX_ALIASED_VALUES = 1_000_000

type KeyPath = tuple[str | int, ...]

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_LINE_HINTS = {
    r"^ *\t": "is indented with a tab, where YAML needs spaces",
    r"(^ *|:)\xa0": "has a no-break space, where YAML needs a plain one",
    r"^```": "is a code fence, which is not part of the scenario",
}
_INDENTATION_HINT = "; the keys of one section need the same indentation"
_KEYWORDS = {"": None, "~": None} | {
    convert_case(word): value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for convert_case in (str.lower, str.title, str.upper)
}


class FloatLiteral(float):
    """A float that keeps its source text, for fields that read it as a name, such as 1.10."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return str(self.text)


def parse_yaml(text: str | bytes, origin: str) -> tuple[Any, dict[KeyPath, int]]:
    """Return the value of the YAML `text`, and the line of each key and list item in it.

    Raises an `InputError` that starts with `origin`, the file or option that `text` came from.
    """
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = _ValueBuilder(events, origin)
    try:
        return builder.build_document(), builder.lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"{origin}:{line}: not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(message + _suggest_syntax_fix(text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text[: error.position].count(b"\n") + 1 if isinstance(text, bytes) else 1
        raise InputError(f"{origin}:{line}: {error.reason}; save the file as UTF-8") from None
    except UnicodeEncodeError:
        raise InputError(f"{origin}: is not text in the terminal's encoding") from None


def _suggest_syntax_fix(text: str | bytes, error: yaml.MarkedYAMLError) -> str:
    """Return a message suffix with the likely cause of `error` in `text`, or else ""."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    for pattern, hint in _LINE_HINTS.items():
        if match := re.search(pattern, text, re.MULTILINE):
            return f"; line {text.count('\n', 0, match.start()) + 1} {hint}"
    # PyYAML has no error codes, so the hint depends on the error's class and the characters at its marks.
    if not isinstance(error, yaml.parser.ParserError):
        is_stray_colon = not error.context and _get_character(text, error.problem_mark) == ":"
        return f"{_INDENTATION_HINT}, and text with ': ' needs quotes" if is_stray_colon else ""
    is_in_block_mapping = _get_character(text, error.context_mark).isalnum()
    return _INDENTATION_HINT if is_in_block_mapping else ""


def _get_character(text: str, mark: Any) -> str:
    """Return the character of `text` at PyYAML's `mark`, or "" if there is none."""
    return "".join(text.splitlines()[mark.line : mark.line + 1])[mark.column : mark.column + 1] if mark else ""


def dump_yaml(values: Any) -> str:
    """Return YAML text from which `parse_yaml`, or any other parser, reads `values` back."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes strings such as 1e3, which YAML 1.1 does not resolve as a float."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_FLOAT.pattern}$"), None)


def _convert_scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style or event.tag:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return FloatLiteral(text) if _FLOAT.fullmatch(text) else _KEYWORDS.get(text, text)


@dataclass
class _ValueBuilder:
    """Builds values from parser events, so that the limits apply before a large value exists."""

    events: Iterator[Any]
    origin: str
    lines: dict[KeyPath, int] = field(default_factory=dict)
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    """Each anchor's value, and the count of values that it expands to."""
    value_count: int = 0
    aliased_count: int = 0

    def make_error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.origin}:{event.start_mark.line + 1}: {message}")

    def build_document(self) -> Any:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                documents.append(self.build_value(next(self.events), ()))
                if len(documents) > 1 and documents[-1] is not None:
                    raise self.make_error(event, "a second document starts here; a file holds one")
        return documents[0] if documents else None

    def build_value(self, event: Any, key: KeyPath) -> Any:
        if len(key) > MAX_DEPTH:
            raise self.make_error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self.resolve_alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.make_error(event, f"the tag {event.tag} is not allowed: a scenario is data")
        previous_count = self.value_count
        self.value_count += 1
        if isinstance(event, yaml.ScalarEvent):
            value = _convert_scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.build_sequence(key)
        else:
            value = self.build_mapping(key)
        if event.anchor:
            self.anchors[event.anchor] = value, self.value_count - previous_count
        return value

    def resolve_alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.make_error(event, f"*{event.anchor} names no anchor that ends before it")
        value, expanded_count = self.anchors[event.anchor]
        self.value_count += expanded_count
        self.aliased_count += expanded_count
        if self.aliased_count > MAX_ALIASED_VALUES:
            raise self.make_error(event, f"aliases expand past {MAX_ALIASED_VALUES:,} values")
        return value

    def build_sequence(self, key: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            if (line := event.start_mark.line + 1) != self.lines.get(key):
                self.lines[*key, len(items)] = line
            items.append(self.build_value(event, (*key, len(items))))
        return items

    def build_mapping(self, key: KeyPath) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self.make_error(event, "a key must be a scalar")
            if (name := event.value) in items:
                raise self.make_error(event, f"'{name}' is given twice (first on line {self.lines[*key, name]})")
            self.lines[*key, name] = line
            items[name] = self.build_value(next(self.events), (*key, name))
        sources = items["<<"] if isinstance(items.get("<<"), list) else [items.get("<<")]
        if not all(isinstance(source, dict) for source in sources):
            return items
        del items["<<"]
        return {name: value for source in reversed(sources) for name, value in source.items()} | items
