"""The `sweep` section: the varied keys, their values, and the number of replicates."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Self

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator, model_validator

from wsnsim.errors import InputError, format_suggestion
from wsnsim.results.sweep_labels import label_values
from wsnsim.scenario import Section, make_validation_error, yaml_text

MAX_POINTS = 100_000
MAX_RUNS = 1_000_000
FIXED_KEYS = ("name", "replicate", "record", "sweep")
_MAX_LABEL_LENGTH = 200
_NUMBER_PATTERN = r"\s*([-+.\deE]+)\s*"
SHORT_RANGE = re.compile(rf"{_NUMBER_PATTERN}:{_NUMBER_PATTERN}(?::\s*(log)?{_NUMBER_PATTERN})?")


class Range(Section):
    """Evenly spaced numbers, including both endpoints."""

    start: float
    """The first value."""
    stop: float
    """The last value, if it is a whole number of steps from `start`."""
    step: float | None = Field(None, gt=0)
    """The distance between two values. Default: 1, unless `count` is given."""
    count: int | None = Field(None, ge=2, le=MAX_POINTS)
    """The number of values, instead of `step`."""
    log: bool = False
    """Space `count` values by a constant factor."""

    @model_validator(mode="after")
    def _check_spacing(self) -> Self:
        span, step = abs(self.stop - self.start), self.step or 1
        if self.step and self.count:
            raise make_validation_error("give step or count, not both")
        if self.log and not (self.count and min(self.start, self.stop) > 0):
            raise make_validation_error("a log range needs a count, and a start and stop above 0")
        if not span or (not self.count and step > span * (1 + 1e-9)):
            raise make_validation_error(
                f"step {step:g} exceeds the span from {self.start:g} to {self.stop:g}; a range is START:STOP:STEP"
            )
        if not self.count and span / step >= MAX_POINTS:
            raise make_validation_error(f"has more than the limit of {MAX_POINTS:,} values")
        return self

    def list_values(self) -> list[float]:
        """Return the values in their shortest decimal form: 0.3 and 10, never 0.30000000000000004 or 10.0."""
        start, stop, step = (Decimal(str(number)) for number in (self.start, self.stop, self.step or 1))
        if self.log and self.count:
            decimals = [f"{value:.12g}" for value in np.geomspace(self.start, self.stop, self.count)]
        elif self.count:
            decimals = [f"{start + (stop - start) * index / (self.count - 1):.15g}" for index in range(self.count)]
        else:
            step = step.copy_sign(stop - start)
            decimals = [str(start + step * index) for index in range(int((stop - start) / step) + 1)]
        values = dict.fromkeys(map(float, decimals))
        return [int(value) if value.is_integer() and abs(value) < 1e15 else value for value in values]


def _validate_axis(axis: Any) -> list[Any] | Range:
    if isinstance(axis, str) and (match := SHORT_RANGE.fullmatch(axis)):
        start, stop, log, spacing = match.groups()
        axis = {"start": start, "stop": stop, "count" if log else "step": spacing, "log": bool(log)}
    if isinstance(axis, Mapping) and not any(isinstance(value, list) for value in axis.values()):
        return Range.model_validate(dict(axis))
    if not isinstance(axis, list):
        raise make_validation_error(
            "should be a dotted key with a list or a range, "
            "such as radio.loss: [0, 0.1] or {start: 0, stop: 0.5, step: 0.1}"
        )
    if not axis:
        raise make_validation_error("has no values")
    return axis


def find_duplicate(rows: Iterable[Sequence[Any]]) -> str | None:
    """Return as text the first of `rows`, each the values of some keys, that equals an earlier one, or else None."""
    seen = set()
    for row in rows:
        if (hashable := tuple(item if _is_number(item) else json.dumps(item, default=str) for item in row)) in seen:
            return ", ".join(map(format_value, row))[:_MAX_LABEL_LENGTH]
        seen.add(hashable)
    return None


def _nest_single_list(groups: Any) -> Any:
    is_single = isinstance(groups, list) and groups and all(isinstance(key, str) for key in groups)
    return [groups] if is_single else groups


class Sweep(Section):
    zip: Annotated[list[list[str]], BeforeValidator(_nest_single_list, list[list[str]] | list[str])] = Field([])
    """Lists of varied keys that advance together instead of forming a product. A single list needs no outer one."""
    vary: dict[str, Annotated[list[Any] | Range, PlainValidator(_validate_axis)]] = Field({})
    """The values of each dotted key or entire section. Every combination is a point."""
    replicates: int = Field(1, ge=1, le=MAX_RUNS)
    """The number of runs of each point."""

    @field_validator("vary")
    @classmethod
    def _check_axes(cls, vary: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        zipped_keys = {key for keys in info.data.get("zip", [vary]) for key in keys}
        for key, axis in vary.items():
            if key.split(".")[0] in FIXED_KEYS:
                raise make_validation_error("cannot be varied; to repeat each point, set replicates", key)
            if isinstance(axis, list) and key not in zipped_keys and (duplicate := find_duplicate(zip(axis))):
                raise make_validation_error(f"has the value {duplicate} twice", key)
        return vary

    @model_validator(mode="after")
    def _check_zipped_keys(self) -> Self:
        keys = [key for group in self.zip for key in group]
        for key in keys:
            if key not in self.vary:
                hint = format_suggestion(key, self.vary) if self.vary else "vary is empty"
                raise make_validation_error(f"'{key}' is not varied; {hint}", "zip")
            if keys.count(key) > 1:
                raise make_validation_error(f"lists '{key}' twice", "zip")
        if any(len(group) < 2 for group in self.zip):
            raise make_validation_error("each list needs two or more keys", "zip")
        return self


def parse_vary_option(option: str) -> tuple[str, Any]:
    """Return the key and the unvalidated axis of `option`, the argument of `--vary KEY=A,B,C`."""
    origin = f"--vary {option}"
    key, separator, text = option.partition("=")
    if not separator or not (key := key.strip()):
        raise InputError(f"{origin}: write it as KEY=A,B,C, such as radio.loss=0,0.1,0.2")
    if SHORT_RANGE.fullmatch(text):
        return key, text
    match values := yaml_text.parse_yaml(f"[{text}]", origin)[0]:
        case [list() | {"start": _} as axis]:
            return key, axis
    return key, values


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_value(value: Any) -> str:
    """Return `value` as one line of YAML, in the syntax of `--set`."""
    if isinstance(value, str):
        return str(value)
    plain_value = json.loads(json.dumps(value, default=str))
    text = yaml.safe_dump([plain_value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]


def to_table_cells(values: list[Any]) -> list[Any]:
    """Return the table cell of each of an axis's `values`: either all numbers, or strings that differ as they do.

    A string is the value in YAML, unless any value is long or has a `name`: then all are short labels.
    """
    if all(map(_is_number, values)):
        if not all(isinstance(value, int) for value in values):
            return [float(value) for value in values]
        if max(map(abs, values)) < 2**63:
            return values
    texts = [format_value(value) for value in values]
    exact_texts = [json.dumps(value, default=str) for value in values]
    if len(set(texts)) < len(set(exact_texts)):  # Such as the number 1 and the string "1".
        texts = exact_texts
    has_names = any(isinstance(value, dict) and value.get("name") for value in values)
    return label_values(values, texts) if has_names or max(map(len, texts)) > _MAX_LABEL_LENGTH else texts
