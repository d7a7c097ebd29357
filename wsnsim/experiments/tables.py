"""Aggregation of a sweep's rows into the runs table and the points table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from pandas import DataFrame, array

from wsnsim.experiments.curves import decode_curve
from wsnsim.experiments.grid import Grid
from wsnsim.experiments.jobs import Row
from wsnsim.results.curves import CurveFile
from wsnsim.results.statistics import compute_interval
from wsnsim.results.sweep import COLUMN_GROUPS, TOLERANCE_PREFIX


def build_tables(grid: Grid, rows: Iterable[Row]) -> tuple[DataFrame, DataFrame, dict[str, Any]]:
    """Return the runs table, the points table and the manifest entries for `rows`, given in the order of `grid`."""
    outcomes, groups, environments = _collect_columns(rows, grid.run_count)
    environment_indices, tolerances = outcomes.pop("environment"), groups.pop("tolerances")
    replicate_count = len(grid.replicates)
    points: dict[str, Any] = {
        key: [cells[point.indices[axis_index]] for point in grid.points]
        for axis_index, (key, cells) in enumerate(grid.cells.items())
    }
    runs = {
        "row": np.arange(grid.run_count),
        **{key: [cell for cell in cells for _ in range(replicate_count)] for key, cells in points.items()},
        "replicate": np.tile(grid.replicates, len(grid.points)),
        **outcomes,
    }
    is_failed = np.reshape([status == "failed" for status in outcomes["status"]], (-1, replicate_count))
    is_unconverged = np.reshape([value is False for value in outcomes["converged"]], is_failed.shape) & ~is_failed
    points |= {"runs": replicate_count, "failed": is_failed.sum(axis=1), "unconverged": is_unconverged.sum(axis=1)}
    names_by_group: dict[str, list[str]] = {group: [] for group in groups}
    for group, columns in groups.items():
        for name, column in columns.items():
            name = f"{group}_{name}" if name in runs else name
            names_by_group[group].append(name)
            runs[name] = column.to_array()
            interval = compute_interval(column.values.reshape(-1, replicate_count))
            points |= {f"{name}_{suffix}": values for suffix, values in interval._asdict().items()}
    runs |= {f"{TOLERANCE_PREFIX}{name}": column.values for name, column in tolerances.items()}
    runs["environment"] = array(environment_indices, "Int64")
    manifest_entries = {**names_by_group, "versions": _merge_versions(environments), "environments": environments}
    return DataFrame(runs).astype({"converged": "boolean"}), DataFrame(points), manifest_entries


def build_curve_file(grid: Grid, runs: DataFrame, iter_rows: Callable[[], Iterator[Row]]) -> CurveFile:
    """Return the curves of the `runs` of `grid`. `iter_rows` yields their rows, and is called twice to bound memory."""
    metrics = dict.fromkeys(name for row in iter_rows() if "curve" in row for name in row["curve"]["metrics"])
    curves = (decode_curve(row.get("curve")) for row in iter_rows())
    return CurveFile.from_curves(runs[["row", *grid.cells, "replicate"]], list(metrics), curves)


class _NumericColumn:
    """A column in which unset values are NaN."""

    def __init__(self, length: int) -> None:
        self.values = np.full(length, np.nan)
        self._integer_count = 0

    def set_value(self, index: int, value: float | None) -> None:
        self.values[index] = value
        self._integer_count += isinstance(value, int)

    def to_array(self) -> np.ndarray:
        """Return the values, as integers if every row was set to one."""
        return self.values.astype(np.int64) if self._integer_count == len(self.values) else self.values


def _collect_columns(
    rows: Iterable[Row], row_count: int
) -> tuple[dict[str, list[Any]], dict[str, dict[str, _NumericColumn]], list[dict[str, str]]]:
    """Transpose the `row_count` `rows` in one pass.

    Returns the outcome columns, the numeric columns by group, and the distinct sets of library versions, which the
    outcome column `environment` indexes.
    """
    outcomes: dict[str, list[Any]] = defaultdict(list)
    groups: dict[str, dict[str, _NumericColumn]] = {
        group: defaultdict(lambda: _NumericColumn(row_count)) for group in (*COLUMN_GROUPS, "tolerances")
    }
    environments: list[dict[str, str]] = []
    for index, row in enumerate(rows):
        for name in ("status", "message", "converged"):
            outcomes[name].append(row.get(name, False))
        if (versions := row.get("versions")) and versions not in environments:
            environments.append(versions)
        outcomes["environment"].append(environments.index(versions) if versions else None)
        for group, columns in groups.items():
            for name, value in row.get(group, {}).items():
                columns[name].set_value(index, value)
    return outcomes, groups, environments


def _merge_versions(environments: list[dict[str, str]]) -> dict[str, str]:
    """Return each library's version, or its comma-separated versions if they differ between `environments`."""
    libraries = dict.fromkeys(library for versions in environments for library in versions)
    return {
        library: ", ".join(dict.fromkeys(versions[library] for versions in environments if library in versions))
        for library in libraries
    }
