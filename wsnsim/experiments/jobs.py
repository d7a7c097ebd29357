"""Execution of one run of a sweep inside a worker process: from a scenario to a row of metrics."""

import json
import math
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from wsnsim import api
from wsnsim.errors import InputError, RunError
from wsnsim.experiments.bundle import WorkerBundle, replace_strings
from wsnsim.experiments.curves import configure_recording, encode_curve
from wsnsim.experiments.tolerances import compute_tolerances
from wsnsim.results.result import Result
from wsnsim.scenario import Document
from wsnsim.simulation.provenance import hash_file, hash_package_source
from wsnsim.simulation.versions import get_library_versions

type Row = dict[str, Any]
"""`status` and `message`; the worker's `versions`, unless it died; and if the run finished, `converged`, `figures`,
`metrics`, `outputs`, `tolerances` and `curve`."""

_MAX_OUTPUT_COLUMNS = 8
_MAX_MESSAGE_LENGTH = 1000
_bundle: WorkerBundle


class Job(NamedTuple):
    """One replicate of one point."""

    journal_key: str
    scenario_json: str
    replicate: int


def install_bundle(bundle: WorkerBundle) -> None:
    """Set the `bundle` for all jobs of this process. Call it once, before the first job."""
    global _bundle
    _bundle = bundle


def run_job(job: Job) -> Row:
    """Return the row of `job`, with the library versions of this process."""
    return _try_job(job) | {"versions": get_library_versions(_bundle.packages)}


def _try_job(job: Job) -> Row:
    try:
        _load_user_code()
        return _create_finished_row(_simulate_job(job))
    except (InputError, RunError) as error:
        message = str(error)
    except (Exception, SystemExit) as error:
        message = f"{type(error).__name__}: {error}"
    for original_path, relocated_path in _bundle.relocated_paths.items():
        message = message.replace(relocated_path, original_path)
    return create_failed_row(message)


def create_failed_row(message: str) -> Row:
    """Return the row of a run that failed with `message`."""
    return {"status": "failed", "message": _sanitize_text(message)}


@cache
def _load_user_code() -> None:
    """Verify the bundle's digests, and register its protocols and update rules."""
    if hash_package_source() != _bundle.code_digest:
        raise RunError(
            "the worker's wsnsim differs from the one that started the sweep; "
            "install the same version everywhere, and restart the processes that run another"
        )
    digests = {path: hash_file(_bundle.resolve_path(path)) for path in _bundle.source_digests}
    _check_digests(digests, _bundle.source_digests)
    plugin_paths = list(map(_bundle.resolve_path, _bundle.plugin_paths))
    directories = [*map(_bundle.resolve_path, _bundle.import_directories), *(path.parent for path in plugin_paths)]
    # These take precedence over the directories of earlier plugins, but not over installed packages.
    position = 1 + max(index for index, entry in enumerate(sys.path) if entry.startswith((sys.prefix, sys.base_prefix)))
    sys.path[position:position] = map(str, directories)
    api.load_plugins(plugin_paths)
    for definition in _bundle.definitions:
        pickle.loads(definition)()


def _simulate_job(job: Job) -> Result:
    scenario = replace_strings(json.loads(job.scenario_json), _bundle.relocated_paths)
    document = Document(scenario | {"replicate": job.replicate})
    result = api.execute_scenario(document, configure_recording(api.validate_document(document)))
    expected = {str(_bundle.resolve_path(path)): digest for path, digest in _bundle.input_digests.items()}
    _check_digests(result.provenance["inputs"], expected)
    return result


def _check_digests(actual: Mapping[str, str], expected: Mapping[str, str]) -> None:
    for path, digest in actual.items():
        if digest != expected[path]:
            raise RunError(f"{path} changed during the sweep")


def _create_finished_row(result: Result) -> Row:
    summary, sensors = result.summary, result.sources["sensors"]()
    metrics = dict(_flatten_numbers(summary["metrics"]))
    outputs = dict(_flatten_numbers(dict(islice(_iter_mean_outputs(sensors), _MAX_OUTPUT_COLUMNS))))
    inputs = np.column_stack([sensors[name] for name in sensors if name.startswith("input_")])
    return {
        "status": "finished",
        "message": _sanitize_text("; ".join(summary["shortfalls"])),
        "converged": summary["converged"],
        "figures": dict(_flatten_numbers(result.figures)),
        "metrics": metrics,
        "outputs": outputs,
        "tolerances": compute_tolerances(result.scenario, inputs[~np.isnan(inputs).any(axis=1)], metrics | outputs),
        "curve": encode_curve(result.sources["rounds"]()),
    }


def _flatten_numbers(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    """Yield (`prefix` + name, number) for the nested `values`. A list gives its length, a non-finite number None."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_numbers(value, f"{prefix}{name}_")
        elif isinstance(value, list):
            yield prefix + name, len(value)
        elif not isinstance(value, str):
            is_finite = value is not None and math.isfinite(value)
            yield prefix + name, np.asarray(value).item() + 0 if is_finite else None


def _iter_mean_outputs(sensors: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield the name and the mean of each numeric output column of `sensors`, ignoring missing values."""
    for name, column in sensors.items():
        if name.startswith("output_") and (values := _to_floats(column)) is not None:
            values = values[~np.isnan(values)]
            with np.errstate(all="ignore"):
                yield _sanitize_text(name), float(values.mean()) if len(values) else math.nan


def _to_floats(column: Any) -> np.ndarray | None:
    """Return `column` as floats, or None if it is not numeric. Nulls are NaN or omitted."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return np.ma.filled(column.astype(float), np.nan)
    import pandas as pd

    values = pd.Series(column, dtype=object).dropna().tolist()
    if not values or not all(isinstance(value, Real | np.bool_) for value in values):
        return None
    try:
        return np.array(values, float)
    except OverflowError:  # An integer beyond the range of a float has no finite mean.
        return np.array([np.inf])


def _sanitize_text(text: str) -> str:
    """Return `text` truncated, on one line, and encodable as UTF-8."""
    return " ".join(text[:_MAX_MESSAGE_LENGTH].split()).encode(errors="backslashreplace").decode()
