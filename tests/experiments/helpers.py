"""A small scenario with a plugin, and an in-process backend, for the tests of sweeps."""

from pathlib import Path

import pytest

from wsnsim.experiments import jobs, local_backend

PLUGIN = """\
import os, time
import wsnsim
from factors import FACTOR

@wsnsim.protocol("scaled")
def scaled(sensor, behavior: str = "succeed", log: str = "", delay_s: float = 0):
    sample = sensor.rng.random()
    if behavior == "raise":
        raise ValueError(f"behavior is {behavior}")
    if behavior == "crash":
        os._exit(3)
    if log and sensor.id == 0:
        with open(log, "a") as file:
            print(os.getpid(), sample, os.environ.get("OMP_NUM_THREADS"), file=file)
        time.sleep(delay_s)
    mean = yield from sensor.average(float(sensor.reading[0]))
    return {"mean": FACTOR * float(mean), "sample": sample}
"""
SCENARIO = """\
network: {kind: line, sensors: 2}
data: {kind: file, path: readings.csv}
protocol: {kind: scaled}
"""


def write_study(directory):
    """Write a scenario and a plugin to `directory`, and return their paths.

    The two sensors read 0 and 4 from a file, and the plugin imports a local module.
    """
    directory = Path(directory)
    directory.mkdir(exist_ok=True)
    contents = {
        "s.yaml": SCENARIO,
        "p.py": PLUGIN,
        "factors.py": "FACTOR = 1\n",
        "readings.csv": "id,level\n0,0\n1,4\n",
    }
    for name, text in contents.items():
        (directory / name).write_text(text)
    return directory / "s.yaml", directory / "p.py"


@pytest.fixture
def executed_jobs(monkeypatch):
    """Run sweep jobs in this process, which avoids starting workers, and return the list that records them."""
    executed = []

    def run_jobs(pending_jobs, bundle, worker_count):
        jobs.install_bundle(bundle)
        jobs._load_user_code.cache_clear()
        for job in pending_jobs:
            executed.append(job)
            yield job, jobs.run_job(job)

    monkeypatch.setattr(local_backend, "run_jobs", run_jobs)
    return executed
