"""Detection of changes that may prevent a rerun from reproducing a stored row."""

from collections.abc import Iterator
from pathlib import Path

from wsnsim.results.sweep import SweepResult
from wsnsim.simulation.provenance import hash_file, hash_package_source
from wsnsim.simulation.versions import get_library_versions


def iter_changed_dependencies(sweep: SweepResult, row: int) -> Iterator[str]:
    """Yield the names of the code, libraries and files that changed since `row` of `sweep` ran."""
    if sweep.manifest["code"] != hash_package_source():
        yield "wsnsim"
    installed = get_library_versions()
    for name, version in sweep.get_versions(row).items():
        if name != "wsnsim" and installed.get(name, version) != version:
            yield f"{name} (from {version} to {installed[name]})"
    for name, digest in sweep.manifest["files"].items():
        if Path(name).is_file() and hash_file(Path(name)) != digest:
            yield name
