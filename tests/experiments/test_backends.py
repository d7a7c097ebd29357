"""Sweeps in real worker processes, local and on a Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest

import wsnsim
from tests.experiments.helpers import write_study
from tests.helpers import ROOT
from wsnsim import api
from wsnsim.experiments import runner
from wsnsim.experiments.grid import Grid
from wsnsim.experiments.progress import ProgressListener

pytestmark = [
    pytest.mark.filterwarnings("ignore::wsnsim.FailedRunsWarning"),
    pytest.mark.skipif(os.name != "posix", reason="uses process groups"),
]
LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@contextmanager
def start_module(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "7"}
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, env=environment, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("the condition was still false after the timeout of 120 s")


def read_lines(path):
    return path.read_text().splitlines() if path.exists() else []


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("workers") / "study")


def run_behavior_sweep(study, **options):
    vary = {"protocol.behavior": ["succeed", "raise"], "radio.loss": [0, 0.3]}
    return wsnsim.sweep(study[0], plugins=study[1:], vary=vary, replicates=2, **options)


@pytest.fixture(scope="module")
def single_worker_sweep(study):
    return run_behavior_sweep(study, jobs=1)


def read_run_entries(journal):
    return [line for line in read_lines(journal) if not line.startswith('["versions/')]


def test_rows_do_not_depend_on_the_worker_count(study, single_worker_sweep):
    assert single_worker_sweep.runs["status"].tolist() == ["finished"] * 4 + ["failed"] * 4
    assert single_worker_sweep.runs["output_sample"].nunique() == 2
    sweep = run_behavior_sweep(study, jobs=2)
    assert sweep.runs.equals(single_worker_sweep.runs)
    assert sweep.curves["row"].unique().tolist() == [0, 1, 2, 3]
    assert sweep.curves.equals(single_worker_sweep.curves)


def test_a_worker_crash_fails_only_its_run(study):
    vary = {"protocol.behavior": ["crash", "a", "b"]}
    runs = wsnsim.sweep(study[0], plugins=study[1:], vary=vary, jobs=2).runs
    assert runs["status"].tolist() == ["failed", "finished", "finished"]
    assert "its worker died" in runs["message"][0]


def test_dask_gives_the_same_rows_without_a_shared_disk(study, single_worker_sweep, tmp_path):
    pytest.importorskip("distributed")
    scheduler_file, directory = tmp_path / "scheduler.json", study[0].parent
    common_options = *LOOPBACK_OPTIONS, "--scheduler-file", scheduler_file
    # On the workers only, this distribution shadows the installed one.
    (distribution := tmp_path / "site" / "python_calamine-0.0.1.dist-info").mkdir(parents=True)
    (distribution / "METADATA").write_text("Name: python-calamine\nVersion: 0.0.1\n")
    with ExitStack() as stack:

        class WorkerStarter(ProgressListener):
            def on_message(self, message):
                """Move the input files away, and only then start the workers."""
                stack.callback(directory.rename(tmp_path / "hidden").rename, directory)
                worker_options = "--nworkers", 2, "--nthreads", 1, "--local-directory", tmp_path
                stack.enter_context(
                    start_module("dask", "worker", *common_options, *worker_options, cwd=distribution.parent)
                )

        stack.enter_context(start_module("dask", "scheduler", *common_options, "--port", 0))
        wait_until(lambda: read_lines(scheduler_file)[-1:] == ["}"])
        address = json.loads(scheduler_file.read_text())["address"]
        vary = {"protocol.behavior": ["succeed", "raise", "crash"], "radio.loss": [0, 0.3]}
        api.load_plugins(study[1:])
        grid = Grid(api.read_document(study[0], {"sweep": {"vary": vary, "replicates": 2}}))
        options = runner.SweepOptions(study[1:], scheduler=address)
        sweep = runner.execute_sweep(grid, None, options, WorkerStarter())
        assert not directory.exists()
    runs = sweep.runs
    assert sweep.manifest["versions"]["python-calamine"] == "0.0.1"
    assert sweep.get_versions(8) == {}
    assert runs[:8].equals(single_worker_sweep.runs)
    assert sweep.curves.equals(single_worker_sweep.curves)
    assert runs["message"][8:].str.contains("its worker died").all()
    assert not list(tmp_path.rglob("wsnsim-*"))


def test_an_interrupted_and_a_killed_sweep_resume(tmp_path):
    file, plugin = write_study(tmp_path / "study")
    log, journal = tmp_path / "log", tmp_path / "o" / "journal.jsonl"
    settings = {"protocol.log": str(log), "protocol.delay_s": 0.05, "radio.loss": 0.2}
    command = ["wsnsim", "sweep", file, "--plugin", plugin, "--replicates", 40, "--jobs", 1]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    command += ["--out", tmp_path / "o", "--no-plots"]
    with start_module(*command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(read_run_entries(journal)) >= 3)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[1].startswith("interrupted; finished runs are kept")
        assert process.returncode == 130
    with start_module(*command) as process:
        wait_until(lambda: len(read_run_entries(journal)) >= 20)
        process.kill()
    pids, samples, thread_counts = zip(*map(str.split, read_lines(log)), strict=True)
    wait_until(lambda: all(has_exited(int(pid)) for pid in pids))
    assert set(thread_counts) == {"1"}
    finished_count, logged_count = len(read_run_entries(journal)), len(read_lines(log))
    assert finished_count < 40
    options = {"plugins": [plugin], "replicates": 40, "jobs": 1, "plots": False}
    wsnsim.sweep(file, tmp_path / "o", settings=settings, **options)
    resumed_samples = [line.split()[1] for line in read_lines(log)[logged_count:]]
    assert len(resumed_samples) == 40 - finished_count
    assert not set(resumed_samples) & set(list(dict.fromkeys(samples))[:finished_count])
    wsnsim.sweep(file, tmp_path / "uninterrupted", settings={"radio.loss": 0.2}, **options)
    for name in ("runs.csv", "points.csv"):
        assert (tmp_path / "o" / name).read_bytes() == (tmp_path / "uninterrupted" / name).read_bytes()


def test_an_edited_local_module_invalidates_its_runs(tmp_path):
    file, plugin = write_study(tmp_path)
    for mean in (2, 4):
        sweep = wsnsim.sweep(file, tmp_path / "o", plugins=[plugin], replicates=1, plots=False)
        assert sweep.runs["output_mean"][0] == pytest.approx(mean)
        (tmp_path / "factors.py").write_text("FACTOR = 2.0\n")


SCRIPT = """\
import sys
import wsnsim

OFFSET = int(sys.argv[1])

@wsnsim.protocol("offset_average")
def offset_average(sensor):
    return OFFSET + float((yield from sensor.average(float(sensor.id))))

def accumulate(accumulator, value, number, weight, is_received, link_state):
    return accumulator + number * is_received, link_state

def update_value(value, memory, accumulator, outgoing_weight, gain):
    return accumulator, memory

wsnsim.update_rule("swap", hear=accumulate, update=update_value)
consensus = {"update": "swap", "rounds": 1}
scenario = {"network": {"kind": "star", "sensors": 4}, "protocol": "offset_average"}
sweep = wsnsim.sweep(scenario | {"consensus": consensus, "engine": "events"}, "o", plots=False)
print(sweep.runs["output_0"][0])
"""


def test_definitions_in_a_script_reach_the_workers_and_are_fingerprinted(tmp_path):
    """The hub ends with 1 + 2 + 3, and the three leaves with 0."""
    (tmp_path / "script.py").write_text(SCRIPT)
    for offset, run_count in ((10, 1), (10, 1), (20, 2)):
        with start_module("script", offset, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            assert float(process.communicate()[0]) == offset + 6 / 4
        assert len(read_run_entries(tmp_path / "o" / "journal.jsonl")) == run_count
