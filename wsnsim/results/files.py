"""Lossless serialization of a result to and from the files of its directory."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wsnsim.errors import InputError
from wsnsim.results import exact_numbers
from wsnsim.results.result import FORMAT_VERSION, Result
from wsnsim.scenario import yaml_text

if TYPE_CHECKING:
    import pyarrow as pa
    from pandas import DataFrame

SCENARIO_FILE, SUMMARY_FILE, PROVENANCE_FILE = "scenario.yaml", "summary.json", "provenance.json"
TRACE_FILES = ("trace.parquet", "trace.pcap")
TABLE_FILES = (
    *("sensors.csv", "links.parquet", "rounds.parquet", "state.parquet", "steps.parquet"),
    *("labels.csv", "local_labels.csv", "objects.csv", "scores.parquet", "preview.parquet"),
    "deliveries.parquet",
    *("similarity.npy", "logs.parquet", "positions.parquet", "periods.parquet", *TRACE_FILES),
    "outages.parquet",
)
_FORMULA_PREFIX = r"^([=+\-@\t\r'])"


@dataclass(frozen=True)
class StoredFile:
    """The source of a table that can be too large to hold in memory, and is read from `path` on first use."""

    path: Path
    owner: object = None
    """If `path` is temporary, the object whose lifetime it has."""

    def __call__(self) -> DataFrame:
        import pandas as pd

        with convert_read_errors(self.path):
            return pd.read_parquet(self.path)


def write_result(result: Result, directory: Path) -> None:
    """Write `result` into the empty `directory`. The provenance lists the tables and CSV types."""
    tables = {name: _write_table(result, directory / name) for name in TABLE_FILES if Path(name).stem in result.sources}
    (directory / SCENARIO_FILE).write_bytes(yaml_text.dump_yaml(result.scenario).encode())
    write_json(result.provenance | {"tables": tables}, directory / PROVENANCE_FILE)
    write_json(result.summary, directory / SUMMARY_FILE)


def load_result(directory: Path) -> Result:
    """Return the result stored in `directory`. Raises `InputError` for a missing or bad file."""
    if not (path := directory / SUMMARY_FILE).is_file():
        raise InputError(f"{directory}: not a result directory: it has no {SUMMARY_FILE}")
    with convert_read_errors(path):
        check_format_version(summary := read_json(path), path)
    with convert_read_errors(path := directory / PROVENANCE_FILE):
        provenance = read_json(path)
    with convert_read_errors(path := directory / SCENARIO_FILE):
        scenario = yaml_text.parse_yaml(path.read_bytes(), str(path))[0]
    sources = {}
    for name, column_types in provenance.pop("tables", {}).items():
        with convert_read_errors(path := directory / Path(name).name):
            sources[path.stem] = _load_table(path, column_types)
    return Result(scenario, summary, provenance, sources)


def check_format_version(header: Mapping[str, Any], path: Path) -> None:
    """Raise `InputError` unless the `format_version` of `header`, read from `path`, is readable."""
    if (version := header.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: format_version is {version}, and this wsnsim reads 1 to {FORMAT_VERSION}; "
            "a later format needs a newer wsnsim"
        )


def list_result_files(directory: Path) -> set[str]:
    """Return the file names of the result in `directory`, or an empty set if it has no result."""
    try:
        tables = read_json(directory / PROVENANCE_FILE)["tables"]
    except OSError, ValueError, KeyError:
        return set()
    return {SCENARIO_FILE, SUMMARY_FILE, PROVENANCE_FILE, *(Path(name).name for name in tables)}


def write_json(values: Mapping[str, Any], path: Path) -> None:
    """Write `values` to `path` as strict, indented JSON."""
    path.write_text(json.dumps(values, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`. Raises `ValueError` for any other content."""
    if not isinstance(values := json.loads(path.read_bytes()), dict):
        raise ValueError("expected a JSON object")
    return values


def write_csv(table: DataFrame, path: Path) -> dict[str, str]:
    """Write `table` to `path`, and return the column types that `read_csv` needs to restore it.

    Text that a spreadsheet would evaluate as a formula is escaped with a leading apostrophe.
    """
    import pyarrow as pa
    from pyarrow import csv

    formatted = exact_numbers.format_columns(table)
    arrow = pa.Table.from_pandas(table.assign(**formatted), preserve_index=False)
    types = {column.name: str(column.type) for column in arrow.schema}
    types |= dict.fromkeys(formatted, exact_numbers.TYPE_NAME)
    arrow = _replace_in_text_columns(arrow, types, _FORMULA_PREFIX, r"'\1")
    csv.write_csv(arrow.rename_columns(list(map(_escape_formula, arrow.column_names))), path)
    return types


def read_csv(path: Path, types: Mapping[str, str]) -> DataFrame:
    """Return the table at `path`, whose column `types` are those that `write_csv` returned.

    Integer and boolean columns with empty cells are nullable.
    """
    import pandas as pd
    from pyarrow import csv

    convert_options = csv.ConvertOptions(
        column_types={
            _escape_formula(name): "string" if type_name == exact_numbers.TYPE_NAME else type_name
            for name, type_name in types.items()
        },
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        include_columns=list(map(_escape_formula, types)),
    )
    arrow = csv.read_csv(path, None, csv.ParseOptions(newlines_in_values=True), convert_options)
    arrow = _replace_in_text_columns(arrow.rename_columns(list(types)), types, "^'", "")
    table = arrow.to_pandas()
    nullable = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype(), "bool": pd.BooleanDtype()}
    for name, type_name in types.items():
        if type_name in nullable and arrow[name].null_count:
            table[name] = nullable[type_name].__from_arrow__(arrow[name])
        elif type_name == exact_numbers.TYPE_NAME:
            table[name] = exact_numbers.parse_column(table[name])
    return table


def _replace_in_text_columns(table: pa.Table, types: Mapping[str, str], pattern: str, replacement: str) -> pa.Table:
    """Return `table` with the first match of `pattern` replaced in each cell of a string type."""
    from pyarrow.compute import replace_substring_regex

    for index, name in enumerate(table.column_names):
        if "string" in types[name]:
            column = replace_substring_regex(table[index], pattern, replacement, max_replacements=1)
            table = table.set_column(index, name, column)
    return table


def _escape_formula(text: str) -> str:
    return re.sub(_FORMULA_PREFIX, r"'\1", text)


def _write_table(result: Result, path: Path) -> dict[str, str] | None:
    """Write the table of `result` that `path` names, and return its column types if it is CSV."""
    if path.suffix == ".csv":
        return write_csv(result.table(path.stem), path)
    if isinstance(source := result.sources[path.stem], StoredFile):
        shutil.copyfile(source.path.with_name(path.name), path)
    elif path.suffix == ".npy":
        np.save(path, getattr(result, path.stem))
    else:
        result.table(path.stem).to_parquet(path, index=False)
    return None


def _load_table(path: Path, types: Mapping[str, str] | None) -> Callable[[], Any]:
    """Read `path`, a CSV file if it has column `types`, and return a getter for its contents."""
    import pandas as pd

    if path.name in TRACE_FILES:
        return StoredFile(path.absolute().with_name(TRACE_FILES[0]))
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r").view
    table = pd.read_parquet(path) if types is None else read_csv(path, types)
    if path.stem == "local_labels":
        table = table.astype(dict.fromkeys(table.columns[1:], "Int64"))
    return table.copy


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    """Convert an I/O or parse error in the block to an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise InputError(f"{path}: missing or damaged: {error}") from None
