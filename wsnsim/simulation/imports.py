"""The modules that a user's protocol or update rule imports."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any


def get_source_path(function: Callable[..., Any]) -> Path:
    """Return the absolute path of the file that defines `function`. It may not exist."""
    return Path(inspect.getfile(inspect.unwrap(function))).absolute()


def find_local_modules(file: Path) -> set[Path]:
    """Return the source files in the directory of `file` that it imports, transitively."""
    modules: set[Path] = set()
    pending = [file]
    while pending:
        for name in _parse_imports(pending.pop()) - {"wsnsim"}:
            candidates = {file.parent / f"{name}.py", *(file.parent / name).rglob("*.py")}
            unvisited = {path for path in candidates - modules if path.is_file()}
            modules |= unvisited
            pending += unvisited
    return modules


@cache
def find_imported_packages(function: Callable[..., Any]) -> frozenset[str]:
    """Return the top-level names that the file of `function` and its local modules import.

    For a function without a file, as in a notebook, they are the packages of its globals.
    """
    if (path := get_source_path(function)).is_file():
        return frozenset().union(*map(_parse_imports, {path, *find_local_modules(path)}))
    global_modules = filter(None, map(inspect.getmodule, list(inspect.unwrap(function).__globals__.values())))
    return frozenset(module.__name__.partition(".")[0] for module in global_modules)


def _parse_imports(file: Path) -> set[str]:
    """Return the top-level names of the absolute imports in `file`; none if it does not parse."""
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}
