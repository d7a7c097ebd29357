"""A scenario's raw values, with the source location of each key."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wsnsim.errors import InputError
from wsnsim.scenario.section import CommandLineString, ErrorCode, Section
from wsnsim.scenario.yaml_text import KeyPath, parse_yaml

MAX_FILE_BYTES = 64 * 2**20
MAX_REPORTED_ERRORS = 20

type KeyedMessage = tuple[KeyPath, str]


@dataclass(frozen=True)
class Document:
    """Unvalidated values from a file or from Python, with any overrides applied."""

    values: Mapping[str, Any]
    path: Path | None = None
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    overrides: Mapping[KeyPath, str] = field(default_factory=dict)
    """The origin of each overridden key, such as `--set radio.loss=0.1`."""

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Return the document in the YAML file at `path`. Its `name` defaults to the stem."""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        values, lines = parse_yaml(content, str(path))
        if not isinstance(values, dict):
            raise InputError(f"{path}:1: a scenario needs the sections network and protocol")
        return cls({"name": path.stem} | values, path, lines)

    def with_value(self, dotted_key: str, value: Any, origin: str) -> Self:
        """Return a copy with `dotted_key` set to `value`. Errors in that key cite `origin`."""
        key = split_key(dotted_key)
        values = dict(self.values)
        section: Any = values
        for name, child_name in pairwise(key):
            child = section[name] if isinstance(name, int) and section is not values else section.get(name)
            if isinstance(child_name, int):
                if not (isinstance(child, list) and child_name < len(child)):
                    raise InputError(f"{origin}: '{name}' has no entry {child_name}; entries count from 0")
            elif isinstance(child := child or {}, str):  # Shorthand for a section with only a kind or a path.
                child = {"path" if Path(child).suffix else "kind": child}
            elif not isinstance(child, Mapping):
                raise InputError(f"{origin}: '{name}' holds a value, not keys")
            section[name] = list(child) if isinstance(child, list) else dict(child)
            section = section[name]
        section[key[-1]] = mark_command_line_strings(value)
        return replace(self, values=values, overrides={**self.overrides, key: origin})

    def with_option(self, option: str) -> Self:
        """Return a copy with `option`, the `KEY=VALUE` argument of `--set`, applied."""
        origin = f"--set {option}"
        dotted_key, separator, text = option.partition("=")
        if not separator or not dotted_key.strip():
            raise InputError(f"{origin}: write it as KEY=VALUE, such as radio.loss=0.1")
        return self.with_value(dotted_key.strip(), parse_yaml(text, origin)[0], origin)

    def validate[S: Section](self, model: type[S]) -> S:
        """Return the values as a `model`, or raise one `InputError` that lists every error."""
        section, errors = self._try_validate(model)
        if section is None:
            raise self.make_input_error((error["loc"], error["msg"]) for error in errors)
        return section

    def list_errors(self, model: type[Section]) -> list[KeyedMessage]:
        """Return the key and message of each error that `validate(model)` would report."""
        return [(error["loc"], error["msg"]) for error in self._try_validate(model)[1]]

    def find_unknown_keys(self, model: type[Section]) -> set[KeyPath]:
        """Return the keys that `validate(model)` would reject as unknown."""
        errors = self._try_validate(model)[1]
        return {error["loc"] for error in errors if error["type"] == ErrorCode.UNKNOWN_KEY}

    def make_input_error(self, errors: Iterable[KeyedMessage]) -> InputError:
        """Return one `InputError` with a line for each of `errors`, in file order."""
        ordered = sorted(errors, key=lambda error: self._find_line(error[0]))
        messages = [self._format_message(*error) for error in ordered[:MAX_REPORTED_ERRORS]]
        if len(ordered) > len(messages):
            messages.append(f"and {len(ordered) - len(messages):,} more errors")
        return InputError("\n".join(messages))

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the file and line to an `InputError` from the block that has a `key`."""
        try:
            yield
        except InputError as error:
            if error.key is None:
                raise
            raise InputError(self.format_error(error)) from None

    def format_error(self, error: InputError) -> str:
        """Return the message of `error`, prefixed with the location of its `key` if it has one."""
        if error.key is None:
            return str(error)
        return self._format_message(split_key(error.key), str(error))

    def _try_validate[S: Section](self, model: type[S]) -> tuple[S | None, list[ErrorDetails]]:
        context = {"base_directory": self.path.parent if self.path else Path()}
        try:
            return model.model_validate(dict(self.values), context=context), []
        except ValidationError as error:
            return None, error.errors()

    def _format_message(self, key: KeyPath, message: str) -> str:
        return ": ".join(filter(None, [self._find_origin(key), ".".join(map(str, key)), message]))

    def _find_origin(self, key: KeyPath) -> str:
        """Return the override that set `key`, or else its `file:line`, or else an empty string."""
        if origin := _find_longest_prefix(self.overrides, key):
            return origin
        for overridden_key, origin in self.overrides.items():
            if key and key not in self.lines and overridden_key[: len(key)] == key:
                return origin
        return f"{self.path}:{self._find_line(key)}" if self.path else ""

    def _find_line(self, key: KeyPath) -> int:
        return _find_longest_prefix(self.lines, key) or 1


def split_key(dotted_key: str) -> KeyPath:
    """Return the parts of `dotted_key`, with the index of a list's entry as an integer."""
    return tuple(int(part) if part.isdecimal() else part for part in dotted_key.split("."))


def _find_longest_prefix[T](by_key: Mapping[KeyPath, T], key: KeyPath) -> T | None:
    """Return the entry of `by_key` for `key`, or else for its innermost enclosing section."""
    prefixes = (key[:length] for length in range(len(key), 0, -1))
    return next((by_key[prefix] for prefix in prefixes if prefix in by_key), None)


def mark_command_line_strings(value: Any) -> Any:
    """Return `value` with its strings marked, so that paths resolve in the working directory."""
    if isinstance(value, Mapping):
        return {name: mark_command_line_strings(child) for name, child in value.items()}
    return CommandLineString(value) if isinstance(value, str) else value
