"""Atomic writing of a result directory, with checks against overwriting other files."""

import filecmp
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsnsim.errors import InputError, RunError, format_list
from wsnsim.results import files, sweep
from wsnsim.scenario import temporary, yaml_text
from wsnsim.scenario.atomic_write import (
    OVERWRITE_HINT,
    SEPARATE_DIRECTORY_HINT,
    convert_write_errors,
    describe_os_error,
)

_COMPARED_FILES = (files.SUMMARY_FILE, "sensors.csv", "labels.csv")


@dataclass(frozen=True)
class OutputDirectory:
    """The target of a result. Even with `force`, files that belong to no result are preserved."""

    path: Path
    force: bool = False
    derived_files: Collection[str] = ()
    """The optional files of a result, such as plots."""

    def check_writable(
        self, scenario: Mapping[str, Any], inputs: Mapping[str, str], scenario_path: Path | None
    ) -> None:
        """Raise `InputError` before the run if its result could not be written.

        `scenario` is the resolved form of `scenario_path`, and `inputs` maps paths to hashes.
        """
        with convert_write_errors(self.path):
            # First, as this restores a result that a killed run was replacing. Until `path`
            # exists, runs stage their files in an ancestor.
            for directory in (self.path, self.path.absolute().parent):
                temporary.remove_abandoned_directories(directory)
            if (
                scenario_path
                and scenario_path.resolve() == (self.path / files.SCENARIO_FILE).resolve()
                and not self._has_scenario(scenario)
            ):
                raise InputError(f"{scenario_path}: the result would replace this scenario; use --out")
            if self.path.exists():
                self._check_contents(scenario, inputs)
            with temporary.create_temporary_directory(self._find_existing_ancestor()):
                pass

    def _check_contents(self, scenario: Mapping[str, Any], inputs: Mapping[str, str]) -> None:
        self._check_no_sweep()
        names = sorted(path.name for path in self.path.iterdir() if not path.name.startswith(temporary.HIDDEN_PREFIX))
        for name in files.TABLE_FILES:
            if (self.path / name).resolve() in {Path(path).resolve() for path in inputs}:
                raise InputError(f"{self.path / name}: the result would replace this input file")
        if self.force or not names:
            return
        if not files.list_result_files(self.path):
            raise InputError(f"{self.path}: holds other files ({format_list(names, 4)}); {OVERWRITE_HINT}")
        stored_inputs = files.read_json(self.path / files.PROVENANCE_FILE).get("inputs")
        if not self._has_scenario(scenario) or stored_inputs != inputs:
            raise InputError(f"{self.path}: holds a different result; {OVERWRITE_HINT}")

    def _check_no_sweep(self) -> None:
        if sweep.has_started_sweep(self.path):
            raise InputError(f"{self.path}: holds a sweep; {SEPARATE_DIRECTORY_HINT}")

    def _has_scenario(self, scenario: Mapping[str, Any]) -> bool:
        path = self.path / files.SCENARIO_FILE
        return path.is_file() and path.read_bytes() == yaml_text.dump_yaml(scenario).encode()

    def _find_existing_ancestor(self) -> Path:
        return next(path for path in (self.path, *self.path.absolute().parents) if path.exists())

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty directory, and move its files to `path` if the block succeeds."""
        try:
            with temporary.create_temporary_directory(self._find_existing_ancestor()) as root:
                (staging := root / "new").mkdir()
                yield staging
                if self.path.exists():
                    self._replace_files(staging, root / "old")
                else:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    staging.rename(self.path)
        except OSError as error:
            raise RunError(f"{self.path}: nothing was written: {describe_os_error(error)}") from None

    def _replace_files(self, staging: Path, backup: Path) -> None:
        """Move the stored result to the `backup` directory, and the files in `staging` in."""
        self._check_no_sweep()  # One may have started there during the run.
        stored = files.list_result_files(self.path)
        incoming = {str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file()}
        # Equal settings can give another result, after a change to a protocol's code.
        compared = [name for name in _COMPARED_FILES if (self.path / name).exists()]
        is_identical = filecmp.cmpfiles(staging, self.path, compared, shallow=False)[0] == compared
        if not is_identical and not self.force:
            raise InputError(f"{self.path}: holds a different result; {OVERWRITE_HINT}")
        outgoing = incoming.union(stored, self.derived_files if stored and not is_identical else ())
        # The summary marks a complete result, so it is removed first and added last.
        moves = [
            (self.path / name, backup / name)
            for name in sorted(outgoing, key=lambda name: name != files.SUMMARY_FILE)
            if (self.path / name).is_file()
        ] + [
            (staging / name, self.path / name) for name in sorted(incoming, key=lambda name: name == files.SUMMARY_FILE)
        ]
        temporary.move_files(moves, staging.parent)
        for directory in {source.parent for source, _ in moves if staging not in source.parents}:
            with suppress(OSError):
                directory.rmdir()
