"""Console output for sweeps: progress, estimates, result tables and comparisons."""

import math
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from wsnsim.cli import console
from wsnsim.experiments.data_counts import describe_data_mismatch
from wsnsim.experiments.grid import Grid
from wsnsim.experiments.progress import ProgressListener
from wsnsim.results.sweep import SweepResult, format_means_with_margins, format_significant
from wsnsim.simulation.estimate import STARTUP_S, estimate_run

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_PRINTED_POINTS, _MAX_PRINTED_METRICS, _MAX_PRINTED_ERRORS = 30, 4, 5
_LOG_INTERVAL_S = 60


class _ConsoleListener(ProgressListener):
    """Shows a progress bar on a terminal, and otherwise logs one line per minute."""

    def __init__(self, bar: Progress) -> None:
        self._bar, self._task_id = bar, bar.add_task("", total=None)
        self._logged_s = time.monotonic()

    def on_message(self, message: str) -> None:
        console.print_line(message, sys.stderr)

    def on_warning(self, warning: Warning) -> None:
        console.print_warning(str(warning))

    def on_progress(self, completed_count: int, total_count: int) -> None:
        self._bar.update(self._task_id, completed=completed_count, total=total_count)
        if self._bar.disable and time.monotonic() > self._logged_s + _LOG_INTERVAL_S:
            self._logged_s = time.monotonic()
            self.on_message(f"{completed_count:,} of {total_count:,} runs")


@contextmanager
def show_sweep_progress() -> Iterator[ProgressListener]:
    """Yield a listener that reports a sweep's progress on standard error."""
    stderr = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), "runs", TimeRemainingColumn()
    with Progress(
        *columns, console=stderr, redirect_stdout=False, transient=True, disable=not stderr.is_terminal
    ) as bar:
        yield _ConsoleListener(bar)


def format_sweep_estimate(grid: Grid) -> console.Rows:
    """Return the rows that `wsnsim check` prints for `grid`, estimated from the first replicate of each point."""
    rows = [("sweep", _format_sweep_size(len(grid.points), len(grid.replicates)))]
    run_time_s, memory_bytes, invalid_points, counts_by_point = 0.0, 0.0, [], {}
    for point in grid.points:
        if (setup := grid.set_up_point(point)) is None:
            invalid_points.append(grid.describe_point(point.indices))
            continue
        memory_bytes = max(memory_bytes, setup.memory_bytes)
        counts_by_point[grid.describe_point(point.indices)] = setup.readings.summary_counts
        if setup.workload is None:
            run_time_s = math.nan
        else:
            with grid.locate_errors(point):
                run_time_s += estimate_run(setup).run_time_s - STARTUP_S
    if run_time_s > 0:
        duration = console.format_duration(run_time_s * len(grid.replicates))
        rows.append(("run time", f"about {duration} of simulation on one core"))
    if memory_bytes:
        rows.append(("memory", f"about {console.format_quantity(memory_bytes, 'B')} for each worker"))
    if message := describe_data_mismatch(counts_by_point):
        rows.append(("warning", message))
    if invalid_points:
        rows.append(("warning", f"no valid random network at {len(invalid_points):,} points: {invalid_points[0]}"))
    return rows


def print_sweep(sweep: SweepResult, directory: Path, plugins: Sequence[Path]) -> None:
    """Print the points of `sweep`, and the command that reruns a row from `directory` with `plugins`."""
    counts = f"{sweep.failed:,} failed, {sweep.unconverged:,} not converged"
    if sweep.unevaluated:
        counts += f", {sweep.unevaluated:,} with convergence not evaluated"
    console.print_line(f"{sweep.name}: {_format_sweep_size(len(sweep.points), sweep.replicates)}, {counts}")
    points = sweep.points.head(_MAX_PRINTED_POINTS)
    cost_metrics = [name for name in ("bytes_sent", "energy_j") if name in sweep.headline]
    names = [name for name in sweep.headline if name not in cost_metrics][: _MAX_PRINTED_METRICS - 1] + cost_metrics[:1]
    if cost_metrics and "protocol.method" in sweep.vary:
        # Methods aim at the same answer, and differ in what it costs.
        names = list(dict.fromkeys([names[0], "bytes_sent", "time_s", "energy_j"]))
    columns = _format_key_columns(sweep, points, list(sweep.vary))
    columns |= {name: format_means_with_margins(points, name) for name in [*names, *sweep.differing_data_counts]}
    columns |= _format_nonzero_counts(points, "failed", "unconverged")
    _print_table(columns)
    if len(points) < len(sweep.points):
        console.print_line(f"  and {len(sweep.points) - len(points):,} more points in points.csv")
    command = ["wsnsim", "run", str(directory), "--row", str(next(iter(sweep.failures["row"]), 0))]
    command += [argument for path in plugins for argument in ("--plugin", str(path))]
    console.print_line(f"The tables are in {directory}. To rerun any row of runs.csv with full recording:")
    console.print_line(f"  {shlex.join(command)}")


def format_failures(sweep: SweepResult) -> str:
    """Return the error message for the failed runs of `sweep`, grouped by message."""
    failed = sweep.failures
    lines = [f"{len(failed):,} of {len(sweep.runs):,} runs failed; the same command retries them"]
    for message, rows in list(failed.groupby("message", sort=False)["row"])[:_MAX_PRINTED_ERRORS]:
        suffix = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        lines.append(f"row {rows.iloc[0]}{suffix}: {message}")
    return "\n".join(lines)


def print_comparison(sweep: SweepResult, by: str, table: DataFrame) -> None:
    """Print `table`, the comparison of `sweep` by the key `by`."""
    baseline = sweep.labels(by)[sweep.vary[by].index(table["baseline"].iloc[0])]
    console.print_line(f"Each value of {by} minus {baseline}, paired by replicate")
    columns = _format_key_columns(sweep, table, [key for key in sweep.vary if key != by] + [by])
    columns["figure"] = list(table["figure"])
    for title, name in (("baseline", "baseline_mean"), ("mean",) * 2, ("difference",) * 2):
        columns[title] = list(map(format_significant, table[name]))
    columns["95 % interval"] = [
        f"{format_significant(low)} to {format_significant(high)}{' *' * significant}" if low <= high else "-"
        for low, high, significant in table[["low", "high", "significant"]].itertuples(index=False)
    ]
    columns["pairs"] = list(map(str, table["pairs"]))
    columns |= _format_nonzero_counts(table, "unpaired", "unconverged")
    _print_table(columns)
    legend = (
        "* excludes 0, and the difference exceeds the tolerance. "
        "The intervals are not corrected for multiple comparisons."
    )
    console.print_line(legend if sweep.replicates > 1 else "Intervals need two or more replicates.")
    for message in sweep.confounders:
        console.print_warning(message)


def _format_sweep_size(point_count: int, replicate_count: int) -> str:
    counts = {"point": point_count, "replicate": replicate_count, "run": point_count * replicate_count}
    return "{} x {} = {}".format(*(f"{count:,} {unit}{'s' * (count != 1)}" for unit, count in counts.items()))


def _format_key_columns(sweep: SweepResult, table: DataFrame, keys: list[str]) -> dict[str, list[str]]:
    labels = {key: dict(zip(sweep.vary[key], sweep.labels(key), strict=True)) for key in keys}
    return {key: [labels[key][cell] for cell in table[key]] for key in keys}


def _format_nonzero_counts(table: DataFrame, *names: str) -> dict[str, list[str]]:
    return {name: list(map(str, table[name])) for name in names if table[name].any()}


def _print_table(columns: dict[str, list[str]]) -> None:
    widths = [max(map(len, [title, *cells])) for title, cells in columns.items()]
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        console.print_line("  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
