"""The versions of Python and of the libraries that can change a result."""

import platform
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

_DISTRIBUTIONS = {
    **{name: name for name in ("wsnsim", "numpy", "scipy", "numba", "llvmlite", "simpy")},
    **{name: name for name in ("pandas", "pyarrow", "networkx", "pyamg", "pymetis", "pydantic")},
    "sklearn": "scikit-learn",
    "threadpoolctl": "threadpoolctl",
    "arff": "liac-arff",
    "bs4": "beautifulsoup4",
    "python_calamine": "python-calamine",
    "yaml": "pyyaml",
}
"""By import name, the dependencies that compute a result or parse its input."""

_map_packages = cache(metadata.packages_distributions)


def get_library_versions(packages: Iterable[str] = ()) -> dict[str, str]:
    """Return this process's versions, by distribution name.

    `packages` are further top-level import names. Those that no distribution provides are omitted.
    """
    versions = {name: _get_version(name, package) for package, name in _DISTRIBUTIONS.items()}
    for package in sorted(set(packages) - _DISTRIBUTIONS.keys() - sys.stdlib_module_names):
        for name in _map_packages().get(package, ()):
            versions[name] = _read_installed_version(name)
    installed = {name: version for name, version in versions.items() if version}
    return {"python": platform.python_version(), **installed}


def _get_version(distribution: str, package: str) -> str | None:
    """An imported module takes precedence: an upgrade on disk does not replace it."""
    imported = getattr(sys.modules.get(package), "__version__", None)
    return imported if isinstance(imported, str) else _read_installed_version(distribution)


@cache
def _read_installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
