"""The provenance of a result: library versions, and hashes of input files and code."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from wsnsim.consensus.user_rules import UserUpdate
from wsnsim.protocols.plugins import Plugin
from wsnsim.simulation.imports import find_imported_packages, get_source_path
from wsnsim.simulation.scenario import Scenario
from wsnsim.simulation.versions import get_library_versions


def collect_provenance(scenario: Scenario) -> dict[str, Any]:
    """Return the `versions`, `inputs` and `code` entries of provenance.json for `scenario`."""
    functions = {}
    if isinstance(scenario.protocol, Plugin):
        functions["protocol"] = type(scenario.protocol).function
        if metrics := type(scenario.protocol).metrics_function:
            functions["metrics"] = metrics
    if isinstance(scenario.consensus.update, UserUpdate):
        functions["update"] = scenario.consensus.update.rule.hear
    code = {role: _hash_function_source(function) for role, function in functions.items()}
    packages = set().union(*map(find_imported_packages, functions.values()))
    inputs = {str(path): hash_file(path) for path in scenario.iter_input_files()}
    return {
        "versions": get_library_versions(packages),
        "inputs": inputs,
        "code": {"wsnsim": hash_package_source()} | code,
    }


def _hash_function_source(function: Any) -> str | None:
    return hash_file(path) if (path := get_source_path(function)).is_file() else None


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def hash_package_source() -> str:
    """Return the hexadecimal SHA-256 digest of all of wsnsim's source files."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
