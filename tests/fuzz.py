"""Mutation fuzzer for data files and scenarios. Any exception other than InputError is a bug.

The suite runs a few hundred cases; `python -m tests.fuzz SECONDS [SEED]` runs for longer.
"""

import gzip
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np

from tests.network.test_measured import COOJA, TRACE
from tests.readers.test_tables import IRIS, VARIANTS
from wsnsim.data.source import SOURCES
from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.network.topology import TOPOLOGIES
from wsnsim.randomness import Seed
from wsnsim.readers.formats.objects import read_objects
from wsnsim.readers.table_options import TableFile
from wsnsim.scenario import Document
from wsnsim.scenario.bundled import get_directory
from wsnsim.simulation.scenario import Scenario

LOG = "time,id,t,c\n2024-03-13 09:00,0,1.5,a\n2024-03-14 09:00,1,2,b\n2024-03-15 09:00,0,,a\n"
LOGS = [
    LOG,
    LOG.replace(":00,", ":00+02:00,"),
    re.sub(r"2024-03-(\d+)", r"\1/03/2024", LOG).replace(",", ";"),
    LOG.replace("time", "date time").replace(",", " "),
    "0 1 5\n1 2 6\n",
]
LINKS = [
    *(TRACE, COOJA, "gain 1 2 -60\ngain 2 1 -7\nnoise 1 -105 5\n"),
    *(" 1 2 0.5\n 2 1 1\n 2 3 \n", "source,target,pdr\na,b,1\nb,a,0.5\n"),
]
TOKENS = [
    *",;\t|\n\r\"'# .-+e0:/%<>{}[]&*!\0\xa0\ufeff²٣é\x1f\x85",
    *("1e308", "-1e308", "1e999", "nan", "inf", "9" * 30, "1,234", "1.234", "Total", "NA", "id"),
    *("x", "lat", "\n\n", '""', "null", "true", "0001-01-01", "9999-12-31", "Z", "-1", "1.0"),
]
TABLE_KEYS = {
    "encoding": ["utf-16", "latin-1", "ascii", "utf-7", "idna", "unicode_escape"],
    "separator": [",", "tab", "spaces", "e", "\\", "#"],
    "decimal": [".", ","],
    "header": [True, False, 1, 2, 99],
    "names": [["id", "x", "y"], ["a", "a"], [""]],
    "sheet": [1, "x"],
    "missing": [-1, ["x", "é", 1e308]],
    "where": [{1: 0}, {"x": {"min": 0}}, {2: {"exclude": []}}],
    "skip": [1, [], [2, 3, 10**30]],
    "comments": [True, False],
    "ragged": ["skip"],
}
LOG_KEYS = {
    "id": [1, 2, "id"],
    "columns": ["t", [2, 3], "²"],
    "truth": ["c", 3],
    "time": [[], 1, [1, 2]],
    "time_format": ["unix", "excel", "%d/%m/%Y %H:%M", "%Q", "%d%d", "mixed"],
    "start": [0, "2024-03-14", "09:00", "0001-01-01T00:00+05:00"],
    "end": ["2024-03-15T00:00Z", "9999-12-31"],
}


def sample_options(rng, choices, probability=0.06):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < probability}


def check_network(kind, **keys):
    network = Document({"disconnected": "keep", **keys}).validate(TOPOLOGIES.models[kind]).build_network(Seed())
    assert network.sensor_count == len(set(network.ids))
    assert network.positions is None or np.isfinite(network.positions).all()
    if network.measurements and network.measurements.delivery is not None:
        assert ((network.measurements.delivery > 0) & (network.measurements.delivery <= 1)).all()


def fuzz_positions(rng, file):
    check_network("geometric", positions=file, **rng.choice([{"radius": 3}, {"degree": 1}]))


def fuzz_edges(rng, file):
    check_network("edges", **file, directed=rng.random() < 0.5)


def fuzz_measured(rng, file):
    check_network("measured", **file, **sample_options(rng, {"replay": [True], "channels": [11, []]}, 0.2))


def fuzz_readings(rng, file):
    keys = sample_options(rng, LOG_KEYS, 0.15) | sample_options(rng, {"absent": ["relay"], "unknown": ["skip"]}, 0.6)
    keys |= sample_options(rng, {"reduce": ["mean", "median", "last"]}, 0.9)
    source = Document(file | keys).validate(SOURCES.models["file"])
    readings = source.generate_readings(Network.from_pairs(np.arange(2), []), Seed())
    assert np.isfinite(readings.exclude_relays().values).all()


def fuzz_objects(rng, file):
    table = Document(file).validate(TableFile)
    values, names, truth, _ = read_objects(table, **sample_options(rng, {"truth_file": [table]}, 0.2))
    assert np.isfinite(values).all()
    assert values.shape == (len(values if truth is None else truth), len(names))


def fuzz_scenario(rng, file):
    Document.read_file(file["path"]).validate(Scenario)


TABLES = [*VARIANTS.values(), "lat,lon\n48.1,11.5\n48.2,11.6\n", IRIS.to_csv()]
SAMPLES = {
    fuzz_positions: TABLES,
    fuzz_objects: TABLES,
    fuzz_edges: [*LINKS[3:], "a b\nb c\n", "u,v\n1,2\n"],
    fuzz_measured: LINKS,
    fuzz_readings: LOGS,
    fuzz_scenario: [path.read_bytes() for path in sorted(get_directory().glob("*.yaml"))],
}


def mutate_sample(rng, sample):
    content = sample.encode() if isinstance(sample, str) else sample
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3, 8])):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 3, 20, 999])
        if rng.random() < 0.4 and (words := list(re.finditer(rb"[\w.]+", content))):
            start, end = rng.choice(words).span()
        token = rng.choice(TOKENS).encode()
        inserted = rng.choice([token, token, token, b"", rng.randbytes(1), content[start:end] * 3])
        content = content[:start] + inserted + content[end:]
    return gzip.compress(content) if rng.random() < 0.02 else content


def run_case(seed, path):
    """Return whether the input for `seed`, written to `path`, parses. Only InputError is caught."""
    rng = random.Random(seed)
    target = rng.choice(list(SAMPLES))
    path.write_bytes(mutate_sample(rng, rng.choice(SAMPLES[target])))
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            target(rng, {"path": path, **sample_options(rng, TABLE_KEYS)})
    except InputError:
        return False
    return True


def run_fuzzer(seconds, first_seed=0):
    outcomes, deadline = Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as directory:
        for seed in count(first_seed):
            try:
                outcome = "accepted" if run_case(seed, Path(directory) / "case") else "rejected"
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                origin = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                outcome = f"{type(error).__name__} at {Path(origin.filename).name}:{origin.lineno}"
                if outcome not in outcomes:
                    print(f"seed {seed}: {outcome}: {str(error)[:200]}", flush=True)
            outcomes[outcome] += 1
            if time.monotonic() > deadline:
                break
    print(dict(outcomes))
    return bool(outcomes.keys() - {"accepted", "rejected"})


if __name__ == "__main__":
    sys.exit(run_fuzzer(*map(int, sys.argv[1:])))
