"""The result of a sweep, in memory and in its directory."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsnsim.errors import InputError, format_list
from wsnsim.results import files
from wsnsim.results.curves import CurveFile
from wsnsim.results.presenter import Presentable
from wsnsim.results.result import DATA_COUNTS
from wsnsim.results.sweep_labels import label_cells
from wsnsim.scenario.temporary import HIDDEN_PREFIX

if TYPE_CHECKING:
    from pandas import DataFrame

MANIFEST_FILE, RUNS_FILE, POINTS_FILE, SCENARIOS_FILE = "sweep.json", "runs.csv", "points.csv", "scenarios.jsonl"
CURVES_FILE = "curves.parquet"
SWEEP_FILES = (RUNS_FILE, POINTS_FILE, CURVES_FILE, SCENARIOS_FILE, MANIFEST_FILE)
JOURNAL_FILE, MARKER_FILE = "journal.jsonl", f"{HIDDEN_PREFIX}sweep"
COLUMN_GROUPS = ("figures", "metrics", "outputs")
TOLERANCE_PREFIX = "tolerance_"
COST_COLUMNS = ("rounds", "bytes_sent", "time_s", "energy_j")


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult(Presentable):
    """The return value of `wsnsim.sweep`, and of `wsnsim.load` for a sweep's directory. See docs/sweeps.md."""

    manifest: dict[str, Any]
    runs: DataFrame
    points: DataFrame
    settings: Sequence[str]
    """The resolved scenario of each point, in JSON."""
    curve_file: CurveFile | None = None

    def __repr__(self) -> str:
        counts = f"points={len(self.points)}, runs={len(self.runs)}, failed={self.failed}"
        return f"SweepResult({self.name!r}, {counts}, unconverged={self.unconverged})"

    @property
    def name(self) -> str:
        return self.manifest["name"]

    @property
    def vary(self) -> dict[str, list[Any]]:
        """The values of each varied key, as they appear in the tables."""
        return self.manifest["vary"]

    @property
    def varied(self) -> list[str]:
        """The keys that have two or more values."""
        return [key for key, values in self.vary.items() if len(values) > 1]

    @property
    def dimensions(self) -> list[list[str]]:
        """The keys of each dimension of the grid of points: one key, or several that are zipped."""
        return group_keys(self.vary, self.manifest.get("zip", ()))

    @property
    def shape(self) -> list[int]:
        """The length of each of `dimensions`."""
        return [len(self.vary[keys[0]]) for keys in self.dimensions]

    @cached_property
    def curves(self) -> DataFrame | None:
        """Up to 200 rounds of each finished run, read on first use. A sweep of format 1 has none."""
        return self.curve_file.read_table() if self.curve_file else None

    @property
    def replicates(self) -> int:
        return self.manifest["replicates"]

    @property
    def failed(self) -> int:
        return int(self.points["failed"].sum())

    @property
    def failures(self) -> DataFrame:
        """The rows of `runs` that failed."""
        return self.runs[self.runs["status"] == "failed"]

    @property
    def unconverged(self) -> int:
        return int(self.points["unconverged"].sum())

    @property
    def unevaluated(self) -> int:
        """The number of runs whose `converged` is null, because nothing was checked."""
        return int(self.runs["converged"].isna().sum())

    @property
    def figures(self) -> list[str]:
        """The columns of `runs` that hold measurements."""
        return [name for group in COLUMN_GROUPS for name in self.manifest[group]]

    @property
    def headline(self) -> list[str]:
        """The main columns of `runs`: the metrics or else the outputs, and then the costs."""
        names = [*(self.manifest["metrics"] or self.manifest["outputs"])]
        names += COST_COLUMNS if "bytes_sent" in self.runs and self.runs["bytes_sent"].any() else ()
        names += [name for name in self.figures if "lifetime" in name]
        names += ["died"] if "died" in self.runs and self.runs["died"].any() else []
        return [name for name in names if name in self.runs and self.runs[name].notna().any()]

    @property
    def differing_data_counts(self) -> list[str]:
        """The `DATA_COUNTS` columns of `runs` that have more than one value."""
        return [name for name in DATA_COUNTS if name in self.runs and self.runs[name].nunique() > 1]

    @property
    def mixed_versions(self) -> list[str]:
        """The libraries that produced rows in several versions, as "name (1.0, 1.1)"."""
        return [f"{name} ({text})" for name, text in self.manifest["versions"].items() if "," in text]

    @property
    def confounders(self) -> list[str]:
        """A message for each way in which the runs differ besides their settings and seeds."""
        messages = []
        if names := self.differing_data_counts:
            messages.append(f"the runs do not use the same data: they differ in {' and '.join(names)}")
        if libraries := self.mixed_versions:
            messages.append(describe_mixed_versions(libraries))
        return messages

    def get_versions(self, row: int) -> dict[str, str]:
        """Return the library versions that produced `row` of `runs`; none if its worker died."""
        if "environment" not in self.runs:  # Format 1 has only those of the calling process.
            return self.manifest["versions"]
        index = self.runs["environment"].dropna().get(row)
        return {} if index is None else self.manifest["environments"][index]

    def labels(self, key: str) -> list[str]:
        """Return a short label for each value of `key`. A section's label lists only the settings that differ."""
        return label_cells(self.vary[key])

    def scenario(self, row: int) -> dict[str, Any]:
        """Return the scenario of `row` of `runs`, for `wsnsim.run`."""
        if not 0 <= row < len(self.runs):
            raise InputError(f"there is no row {row}; the rows are 0 to {len(self.runs) - 1}")
        overrides = {"name": f"{self.name}-row-{row}", "replicate": int(self.runs["replicate"][row])}
        return json.loads(self.settings[row // self.replicates]) | overrides


def describe_mixed_versions(libraries: Sequence[str]) -> str:
    """Return the warning's text for `libraries`, a sweep's `mixed_versions`."""
    return (
        f"the rows come from different versions of {format_list(libraries)}; the column environment "
        f"of {RUNS_FILE} indexes the environments in {MANIFEST_FILE}. To run all again, delete {JOURNAL_FILE}"
    )


def group_keys(keys: Iterable[str], zipped_keys: Iterable[Sequence[str]]) -> list[list[str]]:
    """Return `keys` as lists, in order of appearance. Those in the same list of `zipped_keys` share one."""
    leaders = {key: group[0] for group in zipped_keys for key in group}
    groups: dict[str, list[str]] = {}
    for key in keys:
        groups.setdefault(leaders.get(key, key), []).append(key)
    return list(groups.values())


def format_means_with_margins(points: DataFrame, metric: str) -> list[str]:
    """Return the mean of `metric` at each of `points` as text, with the half-width of its interval unless that is 0."""
    means, margins = points[f"{metric}_mean"], points[f"{metric}_high"] - points[f"{metric}_mean"]
    return [
        format_significant(mean) + f" ± {format_significant(margin, 2)}" * (margin > 0)
        for mean, margin in zip(means, margins, strict=True)
    ]


def format_significant(value: float, digits: int = 4) -> str:
    """Return `value` with `digits` significant digits, or with all digits of a longer integer part; NaN is "-".

    A value that is not 1 gets as many digits as show that, up to 12.
    """
    if math.isnan(value):
        return "-"
    while digits < 12 and abs(value) != 1 and f"{abs(value):.{digits}g}" == "1":
        digits += 1
    return f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e12 else f"{value:.{digits}g}"


def write_sweep(sweep: SweepResult, directory: Path) -> None:
    """Write `sweep` into the empty `directory`."""
    tables = {RUNS_FILE: sweep.runs, POINTS_FILE: sweep.points}
    types = {name: files.write_csv(table, directory / name) for name, table in tables.items()}
    with (directory / SCENARIOS_FILE).open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in sweep.settings)
    if sweep.curve_file:
        sweep.curve_file.write_copy(directory / CURVES_FILE)
    files.write_json(sweep.manifest | {"tables": types}, directory / MANIFEST_FILE)


def has_started_sweep(directory: Path) -> bool:
    """Return whether `directory` holds a sweep, finished or not."""
    has_journal = (directory / MARKER_FILE).is_file() and (directory / JOURNAL_FILE).is_file()
    return has_journal or (directory / MANIFEST_FILE).is_file()


def has_finished_sweep(directory: Path) -> bool:
    """Return whether `directory` holds a finished sweep that is newer than any single run in it."""
    paths = [path for name in (MANIFEST_FILE, files.SUMMARY_FILE) if (path := directory / name).is_file()]
    return bool(paths) and max(paths, key=lambda path: path.stat().st_mtime).name == MANIFEST_FILE


def load_sweep(directory: Path) -> SweepResult:
    """Return the sweep stored in `directory`. Raises `InputError` for a missing or bad file."""
    if not (directory / MANIFEST_FILE).is_file():
        raise InputError(f"{directory}: holds no finished sweep: it has no {MANIFEST_FILE}")
    with files.convert_read_errors(path := directory / MANIFEST_FILE):
        manifest = files.read_json(path)
        files.check_format_version(manifest, path)
        types, tables = manifest.pop("tables"), []
        point_count = len(manifest["fingerprints"])
        row_counts = {RUNS_FILE: point_count * manifest["replicates"], POINTS_FILE: point_count}
    for name, row_count in row_counts.items():
        with files.convert_read_errors(path := directory / name):
            tables.append(files.read_csv(path, types[name]))
            if len(tables[-1]) != row_count:
                raise ValueError(f"expected {row_count:,} rows, not {len(tables[-1]):,}")
    with files.convert_read_errors(path := directory / SCENARIOS_FILE):
        settings = path.read_text(encoding="utf-8").splitlines()
    with files.convert_read_errors(path := directory / CURVES_FILE):
        curve_file = CurveFile.from_path(path) if path.exists() else None
    # A table that was sorted in a spreadsheet would pair the wrong runs.
    runs = tables[0].sort_values("row", ignore_index=True)
    nullable = {"converged": "boolean", "environment": "Int64"}
    runs = runs.astype({name: dtype for name, dtype in nullable.items() if name in runs})
    return SweepResult(manifest, runs, tables[1], settings, curve_file)
