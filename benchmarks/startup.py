"""a small command / importing the libraries that it needs, and a first run / the second, in wall time (less is better)

A first run has an empty kernel cache. A new installation also lacks Matplotlib's font cache and wsnsim's bytecode.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import wsnsim
from benchmarks.measure import format_ratio, format_target, measure_command, measure_medians, measure_python
from wsnsim.scenario import bundled

SMALL_SCENARIO = {"network": {"kind": "geometric", "sensors": 40, "radius": 0.3}, "protocol": "average"}
CHECK_IMPORTS = "import typer, yaml, numpy, scipy.sparse.csgraph, scipy.spatial, pydantic.main"
RUN_IMPORTS = f"{CHECK_IMPORTS}, simpy, numba, pandas, pyarrow.parquet, rich.progress"
PLOT_IMPORTS = f"{RUN_IMPORTS}, matplotlib.figure, jinja2"
FIRST_RUN_TARGET = 2


def measure_first_runs_s(name, plugin=None, is_new_installation=False):
    """Return the wall times of the first and the second `wsnsim run` of the bundled scenario `name`, with `plugin`."""
    scenarios = bundled.get_directory()
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, NUMBA_CACHE_DIR=directory):
        for variable in ("OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE"):
            os.environ.pop(variable, None)
        if is_new_installation:
            package = Path(wsnsim.__file__).parent
            shutil.copytree(package, Path(directory, "wsnsim"), ignore=shutil.ignore_patterns("__pycache__"))
            os.environ.update(MPLCONFIGDIR=directory, PYTHONPATH=directory, PYTHONSAFEPATH="1")
            os.environ["NUMBA_CACHE_DIR"] = str(Path(directory, "cache"))
        options = "--out", Path(directory, "out"), "--force", *(("--plugin", scenarios / plugin) if plugin else ())
        return [measure_python("-m", "wsnsim", "run", scenarios / name, *options).wall_s for _ in range(2)]


def generate_first_run_rows():
    cases = {
        "hk-demo": ("hk-demo.yaml",),
        "hk-demo, new installation": ("hk-demo.yaml", None, True),
        "average": ("average.yaml",),
        "radio-csma": ("radio-csma.yaml",),
        "dgd": ("algorithms/dgd.yaml", "algorithms/dgd.py"),
    }
    for label, arguments in cases.items():
        samples = [measure_first_runs_s(*arguments) for _ in range(3)]
        first_s, second_s = map(statistics.median, zip(*samples, strict=True))
        row = format_ratio(f"first run of {label}", first_s, second_s)
        target = format_target(first_s <= FIRST_RUN_TARGET * second_s, f"at most {FIRST_RUN_TARGET}x")
        yield f"{row}  {target}" if label.startswith("hk-demo") else row


def generate_rows():
    cases = {
        "--help": (lambda: measure_python("-m", "wsnsim", "--help"), "import typer"),
        "check": (lambda: measure_command("check", SMALL_SCENARIO), CHECK_IMPORTS),
        "run --no-plots": (lambda: measure_command("run", SMALL_SCENARIO, "--no-plots"), RUN_IMPORTS),
        "run": (lambda: measure_command("run", SMALL_SCENARIO), PLOT_IMPORTS),
    }
    for label, (job, imports) in cases.items():
        job()
        jobs = job, lambda imports=imports: measure_python("-c", imports)
        yield format_ratio(f"wsnsim {label}", *measure_medians(*jobs, clock=time.perf_counter))
    yield from generate_first_run_rows()
