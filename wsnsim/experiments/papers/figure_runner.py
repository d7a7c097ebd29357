"""Execution of the bundled scenarios for one figure, with a record of the equivalent shell commands."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from wsnsim import api
from wsnsim.errors import RunError
from wsnsim.experiments.grid import build_grid
from wsnsim.experiments.progress import ProgressListener
from wsnsim.experiments.runner import SweepOptions, describe_failures, execute_sweep
from wsnsim.results.result import Result
from wsnsim.results.sweep import SweepResult
from wsnsim.scenario import Document, bundled

type Settings = Mapping[str, Any]


class MissingDataError(Exception):
    """A figure needs the files `file_names`, which are not distributed with wsnsim."""

    def __init__(self, file_names: list[str], directories: list[Path]) -> None:
        searched = " or ".join(str(directory.absolute()) for directory in directories)
        super().__init__(f"no {' and no '.join(file_names)} in {searched}")
        self.file_names = file_names


class FigureRunner:
    """In its methods, `scenario` is the stem of a bundled scenario file, and `settings` overrides dotted keys."""

    def __init__(self, directory: Path, data_directory: Path, listener: ProgressListener, jobs: int | None) -> None:
        """Sweeps use `jobs` workers and are stored under `directory`, whose name prefixes the commands' `--out`."""
        self.commands: list[str] = []
        self._directory, self._data_directory, self._listener = directory, data_directory, listener
        self._options = SweepOptions(jobs=jobs, plots=False)
        self._data_paths: dict[str, str] = {}

    def require_files(self, subdirectory: str, file_names: Mapping[str, str]) -> None:
        """For subsequent runs, set each key of `file_names` to that file in the data directory or `subdirectory`."""
        directories = [self._data_directory, self._data_directory / subdirectory]
        for key, name in file_names.items():
            if paths := [directory / name for directory in directories if (directory / name).is_file()]:
                self._data_paths[key] = str(paths[0].absolute())
        if missing_names := [name for key, name in file_names.items() if key not in self._data_paths]:
            raise MissingDataError(missing_names, directories)

    def run_scenario(self, scenario: str, settings: Settings | None = None) -> Result:
        """Return the result of `scenario` with `settings`, and record the command."""
        self._record_command("run", scenario, settings or {})
        return self._simulate_scenario(scenario, settings or {})

    def run_replicates(self, scenario: str, settings_by_replicate: list[Settings]) -> pd.DataFrame:
        """Return the metrics of `scenario`, with a row for each replicate of `settings_by_replicate`."""
        rows = []
        for replicate, settings in enumerate(settings_by_replicate):
            rows.append(self._simulate_scenario(scenario, {**settings, "replicate": replicate}).summary["metrics"])
            self._listener.on_progress(len(rows), len(settings_by_replicate))
        return pd.DataFrame(rows)

    def run_sweep(
        self, subdirectory: str, scenario: str, settings: Settings, vary: Settings, replicates: int
    ) -> SweepResult:
        """Return the sweep of `scenario` with `settings` over `vary` and `replicates`, stored in `subdirectory`."""
        vary_options = [("--vary", f"{key}={','.join(map(str, values))}") for key, values in vary.items()]
        self._record_command("sweep", scenario, settings, *vary_options, ("--replicates", str(replicates)))
        grid = build_grid(self._read_document(scenario, settings), vary, replicates)
        sweep = execute_sweep(grid, self._directory / subdirectory, self._options, self._listener)
        if sweep.failed:
            raise RunError(f"{self._directory / subdirectory}: {describe_failures(sweep)}")
        return sweep

    def _read_document(self, scenario: str, settings: Settings) -> Document:
        return api.read_document(bundled.get_directory() / f"{scenario}.yaml", {**settings, **self._data_paths})

    def _simulate_scenario(self, scenario: str, settings: Settings) -> Result:
        document = self._read_document(scenario, settings)
        return api.execute_scenario(document, api.validate_document(document))

    def _record_command(self, command: str, scenario: str, settings: Settings, *options: tuple[str, str]) -> None:
        # JSON without quotes is valid YAML here: no string in these settings needs quoting.
        set_options = [("--set", f"{key}={json.dumps(value)}".replace('"', "")) for key, value in settings.items()]
        out_option = ("--out", f"results/{self._directory.name}-{len(self.commands) + 1}")
        arguments = [argument for option in (*set_options, *options, out_option) for argument in option]
        self.commands.append(shlex.join(["wsnsim", command, f"{scenario}.yaml", *arguments]))
