"""The text and tables of the report of a run or sweep, each truncated to a bounded size."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pandas import NA, DataFrame

from wsnsim.results.result import Result
from wsnsim.results.sweep import SweepResult, format_means_with_margins

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_LIST_ITEMS = 200, 40, 400, 50


class Table(NamedTuple):
    title: str
    header: list[str]
    """The column names; empty for a table of keys and values."""
    rows: list[list[str]]
    note: str = ""


class ReportContents(NamedTuple):
    """The variables of the template `page.html`."""

    name: str
    subtitle: str
    warnings: list[str]
    summary_table: Table
    """Shown above the figures."""
    detail_tables: list[Table]
    """Shown below the figures."""


def describe_run(result: Result) -> ReportContents:
    """Return the contents of the report of `result`."""
    summary = result.summary
    size = f"{summary['sensors']:,} sensors, {summary['rounds']:,} rounds"
    phases = DataFrame([{"phase": name} | totals for name, totals in summary["phases"].items()])
    provenance = {key: value for key, value in result.provenance.items() if key != "wall_time_s"}
    assumptions = {"assumptions": ", ".join(summary["assumptions"]) or "none"} if "assumptions" in summary else {}
    return ReportContents(
        result.scenario["name"],
        f"{result.scenario['protocol']['kind']}: {size}, {result.convergence_status}",
        summary["shortfalls"],
        _tabulate_mapping("Summary", summary["metrics"] | result.figures | assumptions, precision=6),
        [
            _tabulate_mapping("Settings", result.scenario),
            _tabulate_frame("Phases", phases, "summary.json"),
            _tabulate_frame("Sensors", result.sensors, "sensors.csv"),
            _tabulate_mapping("Provenance", provenance),
        ],
    )


def describe_sweep(sweep: SweepResult) -> ReportContents:
    """Return the contents of the report of `sweep`."""
    runs = sweep.runs
    counts = {"failed": sweep.failed, "did not converge, and count in the means": sweep.unconverged}
    is_unsuccessful = ~runs["converged"].fillna(True)
    unsuccessful = runs.loc[is_unsuccessful, ["row", *sweep.vary, "replicate", "status", "message"]]
    provenance = {key: sweep.manifest[key] for key in ("versions", "code", "files")}
    suffix = f", {sweep.unevaluated:,} with convergence not evaluated" if sweep.unevaluated else ""
    return ReportContents(
        sweep.name,
        f"A sweep of {len(sweep.points):,} points and {len(runs):,} runs{suffix}",
        [f"{count:,} of {len(runs):,} runs {status}." for status, count in counts.items() if count]
        + [f"{message[0].upper()}{message[1:]}." for message in sweep.confounders],
        _tabulate_points(sweep),
        [
            _tabulate_frame("Runs that failed or did not converge", unsuccessful, "runs.csv"),
            _tabulate_mapping("Varied", sweep.vary),
            _tabulate_mapping("Settings", _find_common_settings(sweep), "Equal in all runs that have the key."),
            _tabulate_frame("Runs", runs.drop(columns="message"), "runs.csv"),
            _tabulate_mapping("Provenance", provenance),
        ],
    )


def _tabulate_points(sweep: SweepResult) -> Table:
    metrics = [*sweep.headline, *sweep.differing_data_counts]
    points = sweep.points[[*sweep.vary, "runs", "failed", "unconverged"]].assign(
        **{
            key: sweep.points[key].map(dict(zip(sweep.vary[key], sweep.labels(key), strict=True))) for key in sweep.vary
        },
        **{metric: format_means_with_margins(sweep.points, metric) for metric in metrics},
    )
    table = _tabulate_frame("Points", points, "points.csv")
    return table._replace(note=f"Means ± the half-widths of their 95 % t intervals. {table.note}")


def _find_common_settings(sweep: SweepResult) -> dict[str, Any]:
    """Return the settings, by dotted key, that are equal in all runs of `sweep` that have them."""
    settings: dict[str, Any] = {}
    varying_keys = {"replicate"}
    for line in sweep.settings:
        for key, value in _flatten_mapping(json.loads(line)):
            if settings.setdefault(key, value) != value:
                varying_keys.add(key)
    return {key: value for key, value in settings.items() if key not in varying_keys}


def _flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf of the nested `mapping` as (`prefix` + dotted key, value)."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _tabulate_mapping(title: str, mapping: Mapping[str, Any], note: str = "", precision: int = 15) -> Table:
    rows = [[key, _format_cell(value, precision)] for key, value in _flatten_mapping(mapping)]
    return Table(title, [], rows[:_MAX_ROWS], note)


def _tabulate_frame(title: str, frame: DataFrame, file_name: str) -> Table:
    """Return `frame` as a table; if it is truncated, the note refers to `file_name`."""
    truncated = frame.iloc[:_MAX_ROWS, :_MAX_COLUMNS]
    sizes = zip(truncated.shape, frame.shape, ("rows", "columns"), strict=True)
    limits = [f"{count:,} of {total:,} {unit}" for count, total, unit in sizes if count < total]
    rows = [[_format_cell(value, 6) for value in row] for row in truncated.itertuples(index=False)]
    note = f"The first {' and '.join(limits)}; {file_name} has them all." if limits else ""
    return Table(title, list(truncated), rows, note)


def _format_cell(value: Any, precision: int) -> str:
    """Return `value` as text of bounded length, with floats to `precision` significant digits."""
    if isinstance(value, list):
        items = [_format_cell(item, precision) for item in value[:_MAX_LIST_ITEMS]]
        suffix = f", … ({len(value):,} in total)" if len(value) > _MAX_LIST_ITEMS else ""
        return f"[{_format_cell(', '.join(items), precision)}{suffix}]"
    if value is None or value is NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.{precision}g}"
    text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"
