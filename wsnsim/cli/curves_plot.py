"""The options `--x`, `--y` and `--by` of the command `plot`."""

from pathlib import Path
from typing import Any

from wsnsim.errors import InputError
from wsnsim.plots import output
from wsnsim.results.result import Result
from wsnsim.results.sweep import CURVES_FILE, SweepResult


def write_curves_plot(result: Result | SweepResult, directory: Path, format: str, **options: Any) -> Path:
    """Write the plot "curves" of `result` under `options` to `directory/plots` in `format`, and return its path."""
    if not (isinstance(result, SweepResult) and result.curve_file):
        raise InputError(f"{directory}: --x, --y and --by need a sweep with {CURVES_FILE}")
    output.save(result.plot("curves", **options), path := directory / "plots" / f"curves.{format}")
    return path
