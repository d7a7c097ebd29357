"""pandas.read_csv / wsnsim, from a log to each sensor's mean reading, and from a matrix to a network"""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import format_ratio, measure_medians
from wsnsim.network.edges import Edges
from wsnsim.readers.formats.readings import read_readings
from wsnsim.readers.reading_options import ReadingsFile

ROW_COUNT = 2_000_000
SENSOR_COUNT = 54
WIDE_SHAPE = 10_000, 2_000
MATRIX_SIZE = 5_000
TWO_COLUMNS = {"columns": ["temperature", "humidity"]}
TIME_WINDOW = {"start": "2004-03-01", "end": "2004-03-20"}


def generate_log():
    """Return CSV bytes with the eight columns of the Intel lab's log. One light value in twenty is missing."""
    rng = np.random.default_rng(0)
    timestamps = pa.array(np.datetime64("2004-02-28", "us") + np.arange(ROW_COUNT) * 1_234_567)
    columns = {
        "date": timestamps.cast("date32"),
        "time": timestamps.cast("time64[us]"),
        "epoch": np.arange(ROW_COUNT) // SENSOR_COUNT,
        "moteid": rng.integers(SENSOR_COUNT, size=ROW_COUNT),
        "temperature": rng.normal(22, 3, ROW_COUNT).round(4),
        "humidity": rng.normal(40, 5, ROW_COUNT).round(4),
        "light": pa.array(rng.uniform(0, 1800, ROW_COUNT).round(2), mask=rng.random(ROW_COUNT) < 0.05),
        "voltage": rng.normal(2.6, 0.1, ROW_COUNT).round(5),
    }
    pyarrow.csv.write_csv(pa.table(columns), text := pa.BufferOutputStream())
    return text.getvalue().to_pybytes().replace(b'"', b"")


def generate_cases(text):
    """Yield for each variant of `text` a label, the file's bytes, the options for pandas, and wsnsim's keys."""
    yield "CSV, two columns", text, {}, TWO_COLUMNS
    yield "CSV, all four columns, a time window", text, {}, TIME_WINDOW
    yield "spaces, two columns", text.replace(b",", b" "), {"sep": " "}, TWO_COLUMNS
    quoted = re.sub(rb"(?m)^([^,]+),([^,]+),", rb'"\1","\2",', text)
    yield "CSV with quoted dates and times, two columns", quoted, {}, TWO_COLUMNS
    aligned = text.replace(b",,", b",NaN,").replace(b",", b"  ")
    yield "runs of spaces, two columns", aligned, {"sep": r"\s+"}, TWO_COLUMNS
    european = text.translate(bytes.maketrans(b",.", b";,")).replace(b"\n", b"\r\n")
    european = european.replace(b"temperature", "temperature (°C)".encode("cp1252"))
    pandas_options = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
    yield "Windows-1252, CRLF, decimal commas, two columns", european, pandas_options, TWO_COLUMNS


def write_wide_log(path, rng, number_format):
    """Write to `path` a log of `WIDE_SHAPE` with a time column. Its rows are 100 random ones, repeated."""
    row_count, sensor_count = WIDE_SHAPE
    rows = [",".join(number_format % x for x in row) for row in rng.normal(22, 3, (100, sensor_count))]
    times = np.datetime64("2024-03-01T00:00") + np.arange(row_count)
    header = ",".join(["time", *map(str, range(sensor_count))])
    path.write_text("\n".join([header, *(f"{time},{rows[i % 100]}" for i, time in enumerate(times))]))


def generate_rows():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log.csv"
        for label, content, pandas_options, keys in generate_cases(generate_log()):
            path.write_bytes(content)
            read_with_wsnsim = partial(
                read_readings, ReadingsFile(path=path, reduce="mean", **keys), np.arange(SENSOR_COUNT)
            )
            read_with_pandas = partial(pd.read_csv, path, **pandas_options)
            yield format_ratio(label, *measure_medians(read_with_pandas, read_with_wsnsim, repeats=3), target=0.5)
        rng = np.random.default_rng(0)
        read_with_pandas = partial(pd.read_csv, path)
        for label, number_format in ("wide log", "%.2f"), ("wide log, three decimals", "%.3f"):
            write_wide_log(path, rng, number_format)
            read_with_wsnsim = partial(read_readings, ReadingsFile(path=path, reduce="mean"), np.arange(WIDE_SHAPE[1]))
            times = measure_medians(read_with_pandas, read_with_wsnsim, repeats=3)
            yield format_ratio(f"{label}, 2,000 columns x 10,000 rows", *times, target=0.5)
        is_link = np.triu(rng.random((MATRIX_SIZE, MATRIX_SIZE)) < 0.01, 1)
        np.savetxt(path, is_link | is_link.T, "%d", ",")
        times = measure_medians(read_with_pandas, partial(Edges(path=path).draw, rng), repeats=3)
        yield format_ratio("adjacency matrix, 5,000 x 5,000", *times, target=0.5)
