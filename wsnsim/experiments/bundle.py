"""The code and files that a worker needs besides a scenario, and the fingerprint of everything that affects a run."""

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import cloudpickle

from wsnsim.consensus.update import UPDATES
from wsnsim.consensus.user_rules import UserUpdate, update_rule
from wsnsim.errors import InputError
from wsnsim.experiments.grid import Point
from wsnsim.protocols.base import PROTOCOLS
from wsnsim.protocols.plugins import Plugin, protocol
from wsnsim.simulation.imports import find_imported_packages, find_local_modules, get_source_path
from wsnsim.simulation.provenance import hash_file, hash_package_source

type Function = Callable[..., Any]


@dataclass(frozen=True)
class WorkerBundle:
    """What a sweep sends to each worker process once."""

    code_digest: str
    """The hash of wsnsim's source."""
    input_digests: Mapping[str, str]
    """The hash of each data file, by path."""
    source_digests: Mapping[str, str]
    """The hash of each plugin file and of the local modules that it imports, by path."""
    plugin_paths: tuple[str, ...]
    definitions: tuple[bytes, ...]
    """Pickled calls that register the protocols and update rules defined by the calling program."""
    import_directories: tuple[str, ...]
    """The directories from which `definitions` import local modules."""
    packages: frozenset[str]
    """The top-level names that user-defined protocols and update rules import."""
    relocated_paths: Mapping[str, str] = field(default_factory=dict)
    """On a remote worker, the path of the local copy of each file and directory."""

    @classmethod
    def from_points(cls, points: Sequence[Point], plugins: Iterable[Path]) -> Self:
        """Return the bundle for running `points` with the plugin files `plugins`."""
        plugin_paths = [path.absolute() for path in plugins]
        sources = set(plugin_paths).union(*map(find_local_modules, plugin_paths))
        definitions, import_directories, packages = [], set(), set[str]()
        for kind, register, functions in _iter_user_kinds(points):
            packages.update(*map(find_imported_packages, functions))
            if defining_files := set(map(get_source_path, functions)) - sources:
                definitions.append(_pickle_registration(kind, register, functions))
                for path in filter(Path.is_file, defining_files):
                    sources |= find_local_modules(path) - {path}
                    import_directories.add(str(path.parent))
        return cls(
            code_digest=hash_package_source(),
            input_digests=_hash_files({path for point in points for path in point.input_files}),
            source_digests=_hash_files(map(str, sources)),
            plugin_paths=tuple(map(str, plugin_paths)),
            definitions=tuple(definitions),
            import_directories=tuple(sorted(import_directories)),
            packages=frozenset(packages),
        )

    @cached_property
    def _program_digests(self) -> list[str]:
        definition_digests = [hashlib.sha256(definition).hexdigest() for definition in self.definitions]
        return [self.code_digest, *self.source_digests.values(), *definition_digests]

    def compute_fingerprint(self, point: Point) -> str:
        """Return a hash of everything that determines the rows of `point`. Files count by content, not by path."""
        content_ids = {path: self.input_digests[path] + Path(path).suffix for path in point.input_files}
        scenario = replace_strings(json.loads(point.scenario_json), content_ids)
        del scenario["name"], scenario["replicate"], scenario["record"]["similarity"]
        return hashlib.sha256(json.dumps([scenario, self._program_digests]).encode()).hexdigest()[:32]

    def resolve_path(self, path: str) -> Path:
        """Return the location on this machine of `path`, a path of the process that started the sweep."""
        return Path(self.relocated_paths.get(path, path))


def replace_strings(value: Any, replacements: Mapping[str, str]) -> Any:
    """Return the JSON `value` with each string that is a key of `replacements` replaced."""
    if replacements and isinstance(value, dict):
        return {key: replace_strings(item, replacements) for key, item in value.items()}
    if replacements and isinstance(value, list):
        return [replace_strings(item, replacements) for item in value]
    return replacements.get(value, value) if isinstance(value, str) else value


def _hash_files(paths: Iterable[str]) -> dict[str, str]:
    try:
        return {path: hash_file(Path(path)) for path in sorted(paths)}
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None


def _iter_user_kinds(points: Sequence[Point]) -> Iterator[tuple[str, Function, list[Function]]]:
    """Yield (kind, registering call, user functions) for each user-defined protocol and update rule of `points`."""
    for kind in sorted({point.protocol_kind for point in points}):
        if issubclass(model := PROTOCOLS.models[kind], Plugin):
            user_functions = model.function, model.metrics_function
            yield kind, partial(_register_protocol, kind, *user_functions), list(filter(None, user_functions))
    for kind in sorted({point.update_kind for point in points}):
        if issubclass(update := UPDATES.models[kind], UserUpdate):
            keywords = list(inspect.signature(update_rule).parameters)[1:]
            arguments = {keyword: getattr(update.rule, keyword) for keyword in keywords}
            functions = [
                value for value in arguments.values() if callable(value) and not value.__module__.startswith("wsnsim.")
            ]
            yield kind, partial(update_rule, kind, **arguments), functions


def _register_protocol(kind: str, function: Function, metrics: Function | None) -> None:
    protocol(kind, metrics=metrics)(function)


def _pickle_registration(kind: str, register: Function, functions: list[Function]) -> bytes:
    """Return `register` pickled, with `functions` and their globals by value: a worker may lack their modules."""
    with ExitStack() as stack:
        for module in filter(None, {sys.modules.get(function.__module__) for function in functions}):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(register)
        except Exception as error:
            raise InputError(f"'{kind}' cannot be sent to a worker ({error}); put it in a plugin file") from None
