"""Paired differences between the values of one varied key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wsnsim.api import AnyPath
from wsnsim.errors import InputError, format_list, format_suggestion
from wsnsim.experiments import axes
from wsnsim.experiments.tolerances import compute_tolerances
from wsnsim.results.statistics import compute_interval
from wsnsim.results.sweep import TOLERANCE_PREFIX, SweepResult, load_sweep
from wsnsim.scenario import yaml_text

_RELATIVE_ROUNDING_ERROR = 1e-14


def compare(
    sweep: SweepResult | AnyPath,
    by: str | None = None,
    *,
    baseline: Any = None,
    figures: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Return the differences between each value of the key `by` and `baseline`, paired by replicate.

    `sweep` is a result or its directory. `baseline` defaults to the key's first value. `figures` names the metrics to
    compare, which are columns of `sweep.runs`.

    The table has a row for each metric, each value except the baseline, and each combination of the other keys. A pair
    counts if both runs have the metric. `significant` is true where the 95 % interval excludes 0 and the difference
    exceeds `tolerance`.
    """
    sweep = sweep if isinstance(sweep, SweepResult) else load_sweep(Path(sweep))
    by = resolve_compared_key(sweep, by)
    metrics = _select_metrics(sweep, [figures] if isinstance(figures, str) else figures)
    baseline_index = _find_baseline_index(sweep.vary[by], by, baseline)
    dimension = next(index for index, keys in enumerate(sweep.dimensions) if by in keys)
    rows = np.moveaxis(np.arange(len(sweep.runs)).reshape(*sweep.shape, sweep.replicates), dimension, -2)
    compared_rows = np.delete(rows, baseline_index, axis=-2)
    baseline_rows = np.broadcast_to(rows[..., [baseline_index], :], compared_rows.shape).reshape(-1, sweep.replicates)
    compared_rows = compared_rows.reshape(baseline_rows.shape)
    keys = sweep.runs[list(sweep.vary)].iloc[compared_rows[:, 0]].reset_index(drop=True)
    keys["baseline"] = sweep.vary[by][baseline_index]
    tables = [keys.assign(**_compute_differences(sweep, metric, baseline_rows, compared_rows)) for metric in metrics]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _compute_differences(
    sweep: SweepResult, metric: str, baseline_rows: np.ndarray, compared_rows: np.ndarray
) -> dict[str, Any]:
    """Return the columns for `metric`. `baseline_rows` and `compared_rows` index `sweep.runs` as [point, replicate]."""
    values = sweep.runs[metric].to_numpy(float)
    baseline_values, compared_values = values[baseline_rows], values[compared_rows]
    is_unconverged = ~sweep.runs["converged"].to_numpy(bool, na_value=True)
    differences = compared_values - baseline_values
    is_paired, interval = ~np.isnan(differences), compute_interval(differences)
    # The tighter tolerance of a pair applies, so that a sweep of the tolerance shows its effect.
    tolerances = _get_tolerances(sweep, metric)
    rounding_error = _RELATIVE_ROUNDING_ERROR * np.maximum(abs(baseline_values), abs(compared_values))
    pair_tolerances = np.maximum(np.minimum(tolerances[baseline_rows], tolerances[compared_rows]), rounding_error)
    tolerance = compute_interval(pair_tolerances).mean
    return {
        "figure": metric,
        "baseline_mean": compute_interval(np.where(is_paired, baseline_values, np.nan)).mean,
        "mean": compute_interval(np.where(is_paired, compared_values, np.nan)).mean,
        "difference": interval.mean,
        "low": interval.low,
        "high": interval.high,
        "pairs": interval.n,
        "unpaired": (~is_paired).sum(axis=1),
        "unconverged": (is_paired & (is_unconverged[baseline_rows] | is_unconverged[compared_rows])).sum(axis=1),
        "tolerance": tolerance,
        "significant": ((interval.low > 0) | (interval.high < 0)) & (abs(interval.mean) > tolerance),
    }


def _get_tolerances(sweep: SweepResult, metric: str) -> np.ndarray:
    """Return the absolute tolerance of `metric` in each run of `sweep`, or 0 where it has none."""
    if (column := f"{TOLERANCE_PREFIX}{metric}") in sweep.runs:
        return sweep.runs[column].fillna(0).to_numpy(float)
    tolerances = np.zeros(len(sweep.runs))
    if sweep.manifest["format_version"] == 1:  # It records no inputs, so their spread is assumed to be 1.
        for row, sensor_count in enumerate(sweep.runs["sensors"].fillna(1).astype(int)):
            inputs, values = np.linspace(0, 1, sensor_count)[:, None], {metric: sweep.runs[metric][row]}
            tolerances[row] = compute_tolerances(sweep.scenario(row), inputs, values).get(metric, 0.0)
    return tolerances


def resolve_compared_key(sweep: SweepResult, by: str | None) -> str:
    """Return `by` after checking that `sweep` varies it, or the only varied key if `by` is None."""
    if not sweep.varied:
        raise InputError("nothing to compare: no key of this sweep has two values")
    if by is None and len(sweep.varied) > 1:
        raise InputError(f"specify the key to compare with --by: {format_list(sweep.varied)}")
    if by is not None and by not in sweep.varied:
        raise InputError(f"the sweep does not vary '{by}'; {format_suggestion(by, sweep.varied)}")
    return by or sweep.varied[0]


def _select_metrics(sweep: SweepResult, names: Sequence[str] | None) -> Sequence[str]:
    if not sweep.figures:
        raise InputError("nothing to compare: every run of this sweep failed")
    for name in names or ():
        if name not in sweep.figures:
            raise InputError(f"the sweep has no metric '{name}'; {format_suggestion(name, sweep.figures)}")
    return names or sweep.headline or sweep.figures


def _find_baseline_index(cells: list[Any], by: str, baseline: Any) -> int:
    """Return the index in `cells`, the values of `by`, of `baseline`: a value, its YAML text, or a section's kind."""
    if baseline is None:
        return 0
    if cells.count(baseline) == 1:
        return cells.index(baseline)
    value = yaml_text.parse_yaml(baseline, "--baseline")[0] if isinstance(baseline, str) else baseline
    label = axes.format_value(value)
    prefixes = f"{{kind: {label},", f"{{kind: {label}}}", f"{label}, "
    matches = [index for index, cell in enumerate(cells) if cell in (value, label) or str(cell).startswith(prefixes)]
    if len(matches) != 1:
        raise InputError(f"baseline {label} should match exactly one value of {by}: {format_list(cells)}")
    return matches[0]
