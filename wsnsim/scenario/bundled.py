"""The example scenarios that ship with wsnsim."""

import filecmp
import os
import shutil
from pathlib import Path

from wsnsim.errors import InputError, format_list
from wsnsim.scenario import atomic_write


def get_directory() -> Path:
    """Return the scenarios' directory: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent / "scenarios"


def find_plugin(name: str, directory: Path) -> Path | None:
    """Return the file `name`.py in `directory`, or else that of a bundled scenario, or None. It is not executed."""
    if not name.isidentifier():
        return None
    bundled_paths = (path.with_suffix(".py") for path in get_directory().rglob(f"{name}.yaml"))
    return next(filter(os.path.isfile, (directory / f"{name}.py", *bundled_paths)), None)


def copy_scenarios(output_directory: Path, force: bool) -> list[Path]:
    """Copy the bundled files to `output_directory`, and return the paths of the copies.

    Without `force`, raises `InputError` and copies nothing if an existing file differs.
    """
    root = get_directory()
    sources = {
        output_directory / path.relative_to(root): path
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    with atomic_write.convert_write_errors(output_directory):
        modified_names = [
            target.name
            for target, source in sources.items()
            if target.exists() and not filecmp.cmp(target, source, shallow=False)
        ]
        if modified_names and not force:
            raise InputError(
                f"{output_directory}: has other versions of {format_list(modified_names)}; "
                "choose another directory, or use --force"
            )
        for target, source in sources.items():
            if not target.exists() or target.name in modified_names:
                with atomic_write.replace_file(target) as staged_path:
                    shutil.copyfile(source, staged_path)
    return list(sources)
