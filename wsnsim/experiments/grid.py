"""Expansion of a scenario with a `sweep` section into the validated scenario of each point."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from wsnsim import api
from wsnsim.errors import InputError
from wsnsim.experiments import axes
from wsnsim.results.sweep import group_keys
from wsnsim.results.sweep_labels import label_cells
from wsnsim.scenario import Document, Section
from wsnsim.scenario.document import MAX_REPORTED_ERRORS, mark_command_line_strings, split_key
from wsnsim.scenario.yaml_text import KeyPath
from wsnsim.simulation.scenario import Scenario, to_plain_values
from wsnsim.simulation.setup import Setup

_MISSING = object()


class Point(NamedTuple):
    """One combination of the varied values."""

    indices: tuple[int, ...]
    """The index of its value on each axis."""
    scenario_json: str
    """The resolved scenario, serialized to save memory."""
    protocol_kind: str
    update_kind: str
    input_files: tuple[str, ...]


class _SweepOnlyScenario(Section):
    sweep: axes.Sweep


def add_axis(document: Document, key: str, values: Any, origin: str) -> Document:
    """Return a copy of `document` that also varies `key` over `values`. Errors in them are attributed to `origin`.

    Paths among `values` are relative to the working directory.
    """
    if ("sweep", "vary", key) in document.overrides:
        raise InputError(f"{origin}: {key} is varied twice")
    if isinstance(values, list):
        values = list(map(mark_command_line_strings, values))
    section = document.values.get("sweep")
    if not isinstance(section, Mapping) or not isinstance(section.get("vary", {}), Mapping):
        section = dict(_validate_sweep_section(document))  # Gives the defaults if it is absent, and raises otherwise.
    section = {**section, "vary": {**section.get("vary", {}), key: values}}
    overrides = {**document.overrides, ("sweep", "vary", key): origin}
    return replace(document, values={**document.values, "sweep": section}, overrides=overrides)


def build_grid(document: Document, vary: Mapping[str, Any], replicates: int | None, zipped_keys: Any = None) -> Grid:
    """Return the grid of `document`, with `vary`, `replicates` and `zipped_keys` of `wsnsim.sweep` applied."""
    for key, values in vary.items():
        document = add_axis(document, key, to_plain_values(values), "vary")
    if zipped_keys is not None:
        document = document.with_value("sweep.zip", to_plain_values(zipped_keys), "zip")
    if replicates is not None:
        document = document.with_value("sweep.replicates", to_plain_values(replicates), "replicates")
    return Grid(document)


class Grid:
    """The Cartesian product of the varied values, with the last key changing fastest. Zipped keys count as one."""

    def __init__(self, document: Document) -> None:
        section = _validate_sweep_section(document)
        self._document, self._base_document = document, api.remove_sweep_section(document)
        vary = {key: axis for key, axis in section.vary.items() if not self._is_overridden(key)}
        self.values = {key: axis.list_values() if isinstance(axis, axes.Range) else axis for key, axis in vary.items()}
        self.dimensions = group_keys(self.values, section.zip)
        self._check_zipped_lengths()
        self._check_size(section.replicates)
        self._kind_specific_keys = self._find_kind_specific_keys()
        for key, axis in vary.items():
            if isinstance(axis, axes.Range) and axis.count and self._is_integer_key(key):
                rounded = list(map(round, self.values[key]))
                self.values[key] = list(dict.fromkeys(rounded)) if [key] in self.dimensions else rounded
        self._check_distinct_points()
        self.cells = {key: axes.to_table_cells(values) for key, values in self.values.items()}
        self._labels = {key: label_cells(cells) for key, cells in self.cells.items()}
        self.points = self._validate_points()
        scenario = json.loads(self.points[0].scenario_json)
        self.name: str = scenario["name"]
        self.replicates = range(scenario["replicate"], scenario["replicate"] + section.replicates)

    @property
    def run_count(self) -> int:
        return len(self.points) * len(self.replicates)

    def describe_point(self, indices: tuple[int, ...]) -> str:
        """Return the point at `indices` as "key=value, key=value"."""
        return ", ".join(f"{key}={self._labels[key][index]}" for key, index in zip(self.cells, indices, strict=True))

    def set_up_point(self, point: Point) -> Setup | None:
        """Return the setup of the first replicate of `point`, or None if that replicate's random network is invalid."""
        scenario = self._build_document(point.indices).validate(Scenario)
        with self.locate_errors(point):
            try:
                return Setup.from_scenario(scenario)
            except InputError as error:
                if error.key == "network" and scenario.network.random:
                    return None
                raise

    @contextmanager
    def locate_errors(self, point: Point) -> Iterator[None]:
        """Add the file, the line and the values of `point` to the message of any `InputError`."""
        try:
            yield
        except InputError as error:
            message = self._build_document(point.indices).format_error(error)
            raise InputError(self._append_point(message, point.indices)) from None

    def _is_overridden(self, key: str) -> bool:
        """Return whether `--set` fixes `key`, which the scenario file varies, or a section that contains it."""
        path, overrides = split_key(key), self._document.overrides
        return ("sweep", "vary", key) not in overrides and any(path[: len(prefix)] == prefix for prefix in overrides)

    def _check_zipped_lengths(self) -> None:
        for keys in self.dimensions:
            if len({len(self.values[key]) for key in keys}) > 1:
                lengths = ", ".join(f"{key} has {len(self.values[key]):,}" for key in keys)
                with self._document.locate_errors():
                    raise InputError(f"zipped keys need equally many values, but {lengths}", "sweep.zip")

    def _check_distinct_points(self) -> None:
        for keys in self.dimensions:
            if duplicate := axes.find_duplicate(zip(*map(self.values.__getitem__, keys), strict=True)):
                with self._document.locate_errors():
                    raise InputError(f"the values of {', '.join(keys)} include {duplicate} twice", "sweep.zip")

    def _check_size(self, replicate_count: int) -> None:
        point_count = math.prod(len(self.values[keys[0]]) for keys in self.dimensions)
        if point_count > axes.MAX_POINTS or point_count * replicate_count > axes.MAX_RUNS:
            limits = f"the limits are {axes.MAX_POINTS:,} points and {axes.MAX_RUNS:,} runs"
            with self._document.locate_errors():
                raise InputError(f"{point_count:,} points of {replicate_count:,} runs; {limits}", "sweep")

    def _iter_indices(self) -> Iterator[tuple[int, ...]]:
        dimension_by_key = {key: index for index, keys in enumerate(self.dimensions) for key in keys}
        for indices in product(*(range(len(self.values[keys[0]])) for keys in self.dimensions)):
            yield tuple(indices[dimension_by_key[key]] for key in self.values)

    def _apply_values(self, indices: tuple[int, ...]) -> Document:
        """Return the base document with the varied values at `indices`.

        A section is assigned before the keys inside it, whether those are varied or overridden by `--set`.
        """
        document, varied_paths = self._base_document, list(map(split_key, self.values))
        assignments = {
            path: (_get_nested(document.values, path), origin)
            for path, origin in document.overrides.items()
            if path[0] != "sweep" and any(path[:length] in varied_paths for length in range(1, len(path)))
        }
        for (key, values), index in zip(self.values.items(), indices, strict=True):
            assignments[split_key(key)] = values[index], self._get_axis_origin(key)
        for path, (value, origin) in sorted(assignments.items(), key=lambda item: len(item[0])):
            # `with_value` would make a path from the scenario file relative to the working directory.
            document = document.with_value(".".join(map(str, path)), None, origin)
            _get_nested(document.values, path[:-1])[path[-1]] = value
        return document

    def _get_axis_origin(self, key: str) -> str:
        document, path = self._document, ("sweep", "vary", key)
        return document.overrides.get(path, f"{document.path}:{document.lines[path]}" if path in document.lines else "")

    def _find_kind_specific_keys(self) -> set[KeyPath]:
        """Return the keys that one point's kind rejects, and that another point's or the base document's accepts."""
        unknown_by_point = {
            indices: self._apply_values(indices).find_unknown_keys(Scenario) for indices in self._iter_indices()
        }
        rejected = set().union(*unknown_by_point.values())
        accepted = _filter_accepted_keys(self._base_document, rejected) - set(map(split_key, self.values))
        for indices, unknown in unknown_by_point.items():
            if candidates := rejected - accepted - unknown:
                accepted |= _filter_accepted_keys(self._apply_values(indices), candidates)
        return accepted

    def _build_document(self, indices: tuple[int, ...]) -> Document:
        """Return the document of the point at `indices`, without the keys that only other kinds accept."""
        document = self._apply_values(indices)
        for path in self._kind_specific_keys and self._kind_specific_keys & document.find_unknown_keys(Scenario):
            document = replace(document, values=_remove_nested(document.values, path))
        return document

    def _is_integer_key(self, key: str) -> bool:
        """Return whether the first value of `key` resolves to an integer, at the first point that accepts it."""
        axis_index = list(self.values).index(key)
        for indices in self._iter_indices():
            if indices[axis_index] == 0:
                with suppress(InputError):
                    resolved = self._build_document(indices).validate(Scenario).dump_resolved()
                    if (value := _get_nested(resolved, split_key(key))) is not _MISSING:
                        return isinstance(value, int)
        return False

    def _validate_points(self) -> list[Point]:
        """Return all points, or raise one `InputError` that lists each distinct error with its first point."""
        points, messages = [], dict[str, str]()
        for indices in self._iter_indices():
            try:
                scenario = self._build_document(indices).validate(Scenario)
            except InputError as error:
                for line in str(error).splitlines():
                    messages.setdefault(line, self._append_point(line, indices))
                if len(messages) >= MAX_REPORTED_ERRORS:
                    break
                continue
            points.append(
                Point(
                    indices,
                    scenario_json=json.dumps(scenario.dump_resolved()),
                    protocol_kind=scenario.protocol.kind,
                    update_kind=scenario.consensus.update.kind,
                    input_files=tuple(map(str, scenario.iter_input_files())),
                )
            )
        if messages:
            raise InputError("\n".join(messages.values()))
        return points

    def _append_point(self, message: str, indices: tuple[int, ...]) -> str:
        return f"{message} (at {self.describe_point(indices)})" if indices else message


def _validate_sweep_section(document: Document) -> axes.Sweep:
    """Return the `sweep` section of `document`. If it is invalid, also report the errors of unvaried sections."""
    sweep_document = replace(document, values={"sweep": document.values.get("sweep")})
    if not (errors := sweep_document.list_errors(_SweepOnlyScenario)):
        return sweep_document.validate(_SweepOnlyScenario).sweep
    vary = _get_nested(document.values, ("sweep", "vary"))
    varied_sections = {split_key(str(key))[0] for key in vary} if isinstance(vary, Mapping) else set()
    if "protocol" in varied_sections:
        varied_sections.add("data")  # The protocol determines which kinds of data are valid.
    base_errors = api.remove_sweep_section(document).list_errors(Scenario)
    raise document.make_input_error(
        errors + [(path, message) for path, message in base_errors if varied_sections.isdisjoint(path[:1])]
    )


def _get_nested(values: Any, path: KeyPath) -> Any:
    """Return the value at `path` in the nested mappings `values`, or `_MISSING`."""
    for name in path:
        if isinstance(values, list):
            values = dict(enumerate(values))
        values = values.get(name, _MISSING) if isinstance(values, Mapping) else _MISSING
    return values


def _remove_nested(values: Any, path: KeyPath) -> dict[str, Any]:
    """Return a copy of the nested mappings `values` without `path`."""
    if len(path) > 1:
        return {**values, path[0]: _remove_nested(values[path[0]], path[1:])}
    return {name: value for name, value in values.items() if name != path[0]}


def _filter_accepted_keys(document: Document, paths: set[KeyPath]) -> set[KeyPath]:
    """Return those of `paths` that `document` sets, in a section whose kind is valid and accepts them."""
    invalid_paths = {path for path, _ in document.list_errors(Scenario)}
    return {
        path
        for path in paths - document.find_unknown_keys(Scenario)
        if _get_nested(document.values, path) is not _MISSING and (*path[:-1], "kind") not in invalid_paths
    }
